//! Follows each pending pod until it is bound, to say where its time went.

mod batches;
mod followed;
mod obstacles;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{GroupId, InstanceState, Provider};
use bellows_core::{Node, Pod, Sym, Time};
use bellows_planner::{Cloud, PendingPods, Plan, ScaleUpStatus};
use bellows_scheduling::Snapshot;
use rustc_hash::FxHashMap;

use batches::Batches;
use followed::Followed;
use obstacles::Obstacles;
use waiting::{Boot, Earlier, Phase, Waiting};

use crate::journal::{Entry, Journal};

/// No boot that is worth timing takes longer.
const BOOTS_WITHIN: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct Waits {
    pods: Followed,
    /// Whether a pod has been deleted, or may have been, since the last look for such pods.
    pub(crate) may_have_lost_pods: bool,
    /// When each instance of a growing group was first read as running, by its key.
    running: FxHashMap<Box<str>, Time>,
    /// When each node last became more usable, by its name.
    usable: FxHashMap<Sym, Time>,
    obstacles: Obstacles,
    ended: Batches,
}

impl Waits {
    /// `was_missed` says that the pod may have been pending for a while, unseen.
    pub(crate) fn pod_is_pending(&mut self, pod: &Arc<Pod>, now: Time, was_missed: bool) {
        self.pods.add(pod, Waiting::new(pod, now, was_missed));
    }

    pub(crate) fn follows(&self, pod: &Pod) -> bool {
        self.pods.contains(pod.uid)
    }

    pub(crate) fn pod_was_bound(
        &mut self,
        pod: &Pod,
        snapshot: &Snapshot,
        provider: &Provider,
        now: Time,
    ) {
        let (Some(name), Some(waiting)) = (&pod.node, self.pods.remove(pod.uid)) else { return };
        let boot = snapshot.node_id(name).map(|id| snapshot.node(id)).map(|node| {
            let running = self.running.get(&*(provider.instance_key)(&node.provider_id));
            let usable = self.usable.get(name).copied().unwrap_or(node.ready_changed);
            Boot {
                registered: node.created,
                running: running.map_or(node.created, |it| node.created.min(*it)),
                // The watch of nodes may be behind that of pods.
                usable: if node.ready { usable } else { now },
            }
        });
        let boot = boot.unwrap_or(Boot { registered: now, running: now, usable: now });
        self.ended.add(pod, &waiting, Some((name, boot)), now);
    }

    pub(crate) fn node_changed(&mut self, before: Option<&Arc<Node>>, node: &Node, now: Time) {
        let has_improved = |it: &Arc<Node>| {
            !it.ready || it.taints.len() > node.taints.len() || it.allocatable != node.allocatable
        };
        if !self.pods.is_empty() && node.ready && before.is_none_or(has_improved) {
            self.usable.insert(node.name.clone(), now);
        }
    }

    pub(crate) fn cloud_was_read(&mut self, cloud: &Cloud, plan: &Plan, provider: &Provider) {
        let growing = plan.groups.iter().filter(|it| it.upcoming > 0 && !self.pods.is_empty());
        for group in growing.filter_map(|it| cloud.position(&it.id)).map(|at| &cloud.groups[at]) {
            for it in group.spec.instances.iter().filter(|it| it.state == InstanceState::Running) {
                let key = (provider.instance_key)(&it.id);
                if !self.running.contains_key(&*key) {
                    self.running.insert(key.into(), group.read_at);
                }
            }
        }
    }

    /// Takes in what a plan says of each pod. Returns an entry for each new reason why some get no node.
    pub(crate) fn planned(&mut self, plan: &Plan, journal: &Journal) -> Vec<Entry> {
        let mut entries = Vec::new();
        for pending @ PendingPods { pods, status } in &plan.pending {
            let why = self.obstacles.reason(pending, plan.time, &mut entries);
            let phase = match status {
                ScaleUpStatus::TriggersScaleUp(_) | ScaleUpStatus::AwaitsNode => Phase::Cloud,
                ScaleUpStatus::FitsExisting => Phase::Scheduling,
                _ => Phase::Deciding,
            };
            let mut earlier = None;
            self.pods.update(pods, |waiting| {
                if waiting.was_missed() {
                    let earlier = earlier.get_or_insert_with(|| Earlier::find(&pods[0], journal));
                    waiting.catch_up(earlier, status, plan.time);
                }
                waiting.enter(phase, plan.time);
                why.iter().for_each(|why| waiting.add_reason(why));
                if let ScaleUpStatus::TriggersScaleUp(group) = status {
                    waiting.group = Some(group.clone());
                }
            });
        }
        self.obstacles.forget_old(plan.time);
        entries
    }

    pub(crate) fn scale_up_failed(&mut self, group: &GroupId, why: &str) {
        let why = Arc::from(why);
        self.pods.update_all(|waiting| {
            if waiting.group.as_ref() == Some(group) {
                waiting.add_reason(&why);
            }
        });
    }

    /// The entries for the waits that have ended since the last call.
    pub(crate) fn take_ended(&mut self, snapshot: &Snapshot, now: Time) -> Vec<Entry> {
        let is_gone =
            |it: &Pod| snapshot.pod(it.namespace(), &it.name).is_none_or(|pod| pod.uid != it.uid);
        if std::mem::take(&mut self.may_have_lost_pods) {
            for (pod, waiting) in self.pods.remove_if(is_gone) {
                self.ended.add(&pod, &waiting, None, now);
            }
        }
        if self.pods.is_empty() {
            (self.pods, self.running, self.usable) = Default::default();
        }
        self.running.retain(|_, at| now.since(*at) < BOOTS_WITHIN);
        self.usable.retain(|_, at| now.since(*at) < BOOTS_WITHIN);
        self.ended.take()
    }
}
