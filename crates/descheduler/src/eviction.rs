//! One planned eviction: the last check before it, its request, and the meaning of the reply.

use std::sync::Arc;

use bellows_core::cluster::{ClusterError, Event, Evicted, EvictionOptions, Subject};
use bellows_core::extender::Verdicts;
use bellows_core::{Pod, Sym, Taint, Time, Uid};
use bellows_scheduling::{Snapshot, Target};
use rustc_hash::FxHashSet;

use crate::capacity::{self, WORK_LIMIT};
use crate::node_set::NodeSet;

/// Pod annotation: evicting the pod starts a migration, which deletes the pod later.
pub(crate) const REQUEST_EVICT_ONLY: &str = "descheduler.alpha.kubernetes.io/request-evict-only";
/// What a webhook's refusal says when it has started such a migration.
const MIGRATION_STARTED: &str = "Eviction triggered evacuation";
/// Admission webhooks know the descheduler by this name.
const REQUESTER: &str = "sigs.k8s.io/descheduler";

/// A pod to evict.
#[derive(Debug, Clone)]
pub struct Eviction {
    /// The pod.
    pub pod: Arc<Pod>,
    /// The profile.
    pub profile: Sym,
    /// The plugin.
    pub plugin: &'static str,
    /// Why, for people.
    pub reason: String,
    /// The node predicted for its replacement. `None` if the pod has finished, or if the policy
    /// evicts it although no node is known to fit.
    pub destination: Option<Sym>,
    pub(crate) grace_seconds: Option<i64>,
    pub(crate) in_background: bool,
    /// `None` if the pod is evicted whether or not its replacement fits.
    pub(crate) required_fit: Option<RequiredFit>,
    /// `None` if the pod is evicted for its age or health, and not to move it.
    pub(crate) expectation: Option<Expectation>,
}

/// Where the replacement must still fit for the eviction to go ahead.
#[derive(Debug, Clone)]
pub(crate) struct RequiredFit {
    /// The nodes that the plugin, DefaultEvictor and the scheduler's extenders all accepted.
    pub nodes: NodeSet,
    /// Whether it must fit while the evicted pod is still terminating.
    pub while_terminating: bool,
}

/// What a later pass needs to tell whether the eviction moved the pod to a better node.
#[derive(Debug, Clone)]
pub(crate) struct Expectation {
    pub better: NodeSet,
    /// The workload's pods at the time of the eviction. Any other pod is a replacement.
    pub siblings: Arc<FxHashSet<Uid>>,
}

/// How an eviction turned out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// The pod is terminating or gone.
    Evicted,
    /// A migration has started, which will remove the pod.
    InBackground,
    /// It was refused or failed, for this reason.
    Failed(String),
}

impl Eviction {
    /// Checks a queued eviction against the current cluster, and leaves the snapshot as it was.
    ///
    /// The pod must be unchanged and not terminating, and its predicted node must still accept pods.
    /// If the eviction was planned because the replacement fits, it must still fit once pending pods
    /// and drains have their capacity. `leaving` names nodes that are being removed but may not be
    /// tainted yet.
    pub fn may_proceed(
        &self,
        snapshot: &mut Snapshot,
        now: Time,
        leaving: &dyn Fn(&Sym) -> bool,
    ) -> bool {
        self.is_unchanged(snapshot)
            && !self.destination.as_ref().is_some_and(leaving)
            && (self.required_fit.as_ref())
                .is_none_or(|fit| self.replacement_fits(fit, snapshot, now, leaving))
    }

    fn replacement_fits(
        &self,
        fit: &RequiredFit,
        snapshot: &mut Snapshot,
        now: Time,
        leaving: &dyn Fn(&Sym) -> bool,
    ) -> bool {
        let Some(home) = self.pod.node.as_ref().and_then(|name| snapshot.node_id(name)) else {
            return false;
        };
        // Extenders are not asked again: `fit.nodes` has only nodes that they accepted.
        let verdicts = Verdicts::default();
        let (mut placer, draining) = capacity::start_trial(snapshot, &verdicts, leaving);
        // The drain evicts the pod, and has reserved capacity for it.
        if draining.contains(&home)
            || capacity::reserve(&mut placer, &draining, &[], now, WORK_LIMIT).is_err()
        {
            return false;
        }
        if fit.while_terminating {
            capacity::start_terminating(&mut placer, &self.pod, home, now);
        } else {
            placer.unplace(&self.pod, home);
        }
        let is_allowed = |target: &&Target| {
            let node = placer.node(target.id);
            fit.nodes.contains(&node.name) && !node.is_deletion_candidate()
        };
        let allowed: FxHashSet<_> =
            placer.targets().iter().filter(is_allowed).map(|target| target.id).collect();
        let replacement = placer.successor(&self.pod);
        let request = placer.request(&replacement);
        placer.first_fit(&request, 0, |target| allowed.contains(&target.id)).is_some()
    }

    /// Whether the pod is as the pass saw it, and its predicted node still accepts pods.
    fn is_unchanged(&self, snapshot: &Snapshot) -> bool {
        let is_open = |name: &Sym| {
            let node = snapshot.node_id(name).map(|id| snapshot.node(id));
            let tolerates =
                |taint: &Taint| !taint.repels() || self.pod.class.placement.tolerates(taint);
            node.is_some_and(|node| {
                node.ready
                    && !node.is_leaving()
                    && !node.unschedulable
                    && node.taints.iter().all(tolerates)
            })
        };
        let pod = snapshot.pod(self.pod.namespace(), &self.pod.name);
        pod.is_some_and(|pod| {
            pod.uid == self.pod.uid && pod.class == self.pod.class && !pod.is_terminating()
        }) && self.destination.as_ref().is_none_or(is_open)
    }

    /// The options of the eviction request.
    pub fn options(&self) -> EvictionOptions {
        let reason = trigger(&self.profile, self.plugin) + &self.reason;
        let annotations =
            vec![("reason".to_owned(), reason), ("requested-by".to_owned(), REQUESTER.to_owned())];
        EvictionOptions { grace_seconds: self.grace_seconds, annotations }
    }

    /// What the API server's reply means.
    pub fn answer(&self, reply: Result<Evicted, ClusterError>) -> Answer {
        match reply {
            Ok(Evicted::Started | Evicted::Gone) => Answer::Evicted,
            Ok(Evicted::Refused(why)) if self.in_background && why.contains(MIGRATION_STARTED) => {
                Answer::InBackground
            }
            Ok(Evicted::Refused(why)) => Answer::Failed(why),
            Err(error) => Answer::Failed(error.to_string()),
        }
    }

    /// The event for an eviction that was accepted.
    pub fn event(&self) -> Event {
        let node = self.pod.node.clone().unwrap_or_default();
        let mut message =
            format!("evicted from {node} by profile {}: {}", self.profile, self.reason);
        if let Some(destination) = &self.destination {
            message += &format!("; its replacement should land on {destination}");
        }
        Event {
            subject: Subject::Pod(self.pod.clone()),
            warning: false,
            reason: self.plugin,
            message,
        }
    }
}

/// How the annotation that gives an eviction's reason begins.
pub(crate) fn trigger(profile: &str, plugin: &str) -> String {
    format!("triggered by {profile}/{plugin}: ")
}
