//! Picks out the nodes that nothing pins, and puts them in the order in which they should go.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::{Pod, Resources, Sym};
use bellows_scheduling::{DeviceUtilization, NodeId, Snapshot};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::blind_spots::BlindSpots;
use super::blockers::{self, Role};
use super::due::DueNodes;
use super::pod_budgets::PodBudgets;
use super::reasons;
use crate::cluster_state::{ClusterState, Member, NodeState, check_removable};
use crate::objections::Objections;
use crate::plan::{Blocker, Gpus, ScaleDown, UnremovableReason};
use crate::state::{PlannerState, workload_key};

/// A pod that may take longer than this to stop is waited for before the drain, which would hold up others.
const LONGEST_WAIT_IN_A_DRAIN: Duration = Duration::from_secs(2 * 60);

/// A node that could go, if its pods fit elsewhere.
pub(super) struct Candidate<'a> {
    pub(super) member: &'a Member<'a>,
    /// An index into the cluster's groups.
    pub(super) group: usize,
    pub(super) utilization: f64,
    threshold: f64,
    /// The share of its GPUs that pods have claimed.
    pub(super) claimed_gpus: f64,
    /// The pods to evict.
    pub(super) pods: Vec<Arc<Pod>>,
    /// A pod that must be left to finish.
    pub(super) finishing: Option<Arc<Pod>>,
    /// A pod whose workload needed a new node the last time that it was moved.
    pub(super) failed_move: Option<Arc<Pod>>,
    /// Changes when the node's pods do.
    pub(super) hash: u64,
}

impl Candidate<'_> {
    pub(super) fn name(&self) -> &Sym {
        &self.member.node.name
    }

    /// What the pods of a dead node ask for says nothing of its use.
    pub(super) fn is_underused(&self) -> bool {
        self.utilization <= self.threshold || !self.member.node.ready
    }

    pub(super) fn utilized(&self) -> UnremovableReason {
        UnremovableReason::Utilized { utilization: self.utilization, threshold: self.threshold }
    }
}

pub(super) struct Examiner<'a, 'e> {
    snapshot: &'e Snapshot,
    cluster: &'a ClusterState<'a>,
    due: &'e DueNodes<'a>,
    budgets: &'e PodBudgets,
    blind_spots: BlindSpots,
    state: &'e PlannerState,
    /// Nodes on which the scheduler is making room for a pod.
    nominated: FxHashSet<NodeId>,
    /// Names of the nodes that have pods past their deadline.
    with_overdue_pods: FxHashSet<&'e Sym>,
}

pub(super) fn find<'a>(
    snapshot: &Snapshot,
    cluster: &'a ClusterState<'a>,
    due: &DueNodes<'a>,
    budgets: &PodBudgets,
    state: &PlannerState,
    result: &mut ScaleDown,
) -> Vec<Candidate<'a>> {
    let examiner = Examiner::new(snapshot, cluster, due, budgets, state);
    let mut candidates = Vec::new();
    for member in &cluster.members {
        let taken = match reasons::interruption::removal(member, snapshot, cluster, state) {
            Some(removal) => removal.map(|it| result.removals.push(it)),
            None => examiner.examine(member, &mut Err).map(|it| candidates.push(it)),
        };
        result.kept.extend(taken.err().map(|why| (member.node.clone(), why)));
    }
    // Nodes whose timers are running keep their turn, or no timer might ever run out. Then come those
    // that save the most for each eviction.
    let timer = |it: &Candidate<'_>| state.unneeded_since.get(it.name()).copied();
    let urgency = |it: &Candidate<'_>| (!it.pods.is_empty(), timer(it).is_none());
    let burden = |it: &Candidate<'_>| {
        let evictions = it.pods.len().max(1) as f64 / it.member.hourly.max(f64::MIN_POSITIVE);
        ((evictions * 1e3) as i64, (it.utilization * 1e6) as i64)
    };
    candidates.sort_by_cached_key(|it| (urgency(it), timer(it), burden(it), it.name().clone()));
    if !cluster.input.settings.scale_up.balance_similar_groups {
        return candidates;
    }
    // Similar groups swap their turns among themselves, so that the largest shrinks first.
    let mut sizes: Vec<i64> = cluster.groups.iter().map(|it| it.lasting_size.into()).collect();
    let turns: Vec<_> =
        candidates.iter().map(|it| (urgency(it), cluster.groups[it.group].similar)).collect();
    let mut waiting: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (position, candidate) in candidates.into_iter().enumerate() {
        sizes[candidate.group] -= 1;
        waiting.entry(turns[position]).or_default().push((
            sizes[candidate.group],
            position,
            candidate,
        ));
    }
    waiting.values_mut().for_each(|it| it.sort_by_key(|it| (it.0, std::cmp::Reverse(it.1))));
    turns.iter().filter_map(|turn| Some(waiting.get_mut(turn)?.pop()?.2)).collect()
}

impl<'a, 'e> Examiner<'a, 'e> {
    pub(super) fn new(
        snapshot: &'e Snapshot,
        cluster: &'a ClusterState<'a>,
        due: &'e DueNodes<'a>,
        budgets: &'e PodBudgets,
        state: &'e PlannerState,
    ) -> Self {
        let now = cluster.input.now;
        let nominated =
            snapshot.unbound_pods().filter_map(|pod| snapshot.nomination(pod, now)).collect();
        let overdue = snapshot.terminating_pods().filter(|pod| pod.deletion_deadline() < Some(now));
        let with_overdue_pods = overdue.filter_map(|pod| pod.node.as_ref()).collect();
        Self {
            blind_spots: BlindSpots::of(snapshot),
            snapshot,
            cluster,
            due,
            budgets,
            state,
            nominated,
            with_overdue_pods,
        }
    }

    /// The candidate that the node is, but for what keeps it, which goes to `object`.
    pub(super) fn examine(
        &self,
        member: &'a Member<'a>,
        object: &mut impl Objections<UnremovableReason>,
    ) -> Result<Candidate<'a>, UnremovableReason> {
        let (snapshot, input) = (self.snapshot, self.cluster.input);
        let group = self.may_go(member, object)?;
        // A device that a DaemonSet holds goes with its node, and keeps none.
        let devices = snapshot.device_utilization(member.id, |pod| {
            !(pod.class.is_node_bound()
                || input.is_expendable(pod)
                || pod.is_stuck_terminating(input.now))
        });
        let (utilization, threshold) = self.utilization(member, group, devices);
        let claimed_gpus = devices.gpus.unwrap_or(0.0);
        let (pods, finishing, failed_move, hash) = Default::default();
        let mut candidate = Candidate {
            member,
            group,
            utilization,
            threshold,
            claimed_gpus,
            pods,
            finishing,
            failed_move,
            hash,
        };
        let could_save = reasons::SAVINGS.iter().any(|reason| (reason.concerns)(&candidate, input));
        if !could_save && self.due.get(member.id).is_none() {
            object(candidate.utilized())?;
        }
        let failed = &self.state.failed_moves;
        for pod in snapshot.pods_on(member.id) {
            let blocked = |blocker| UnremovableReason::Blocked(pod.clone(), blocker);
            let mut block = |it: Blocker| object(blocked(it.clone())).map_err(|_| it);
            match blockers::check_role(pod, snapshot, input, &mut block)
                .unwrap_or_else(Role::Blocks)
            {
                Role::Stopping
                    if pod.deletion_deadline() > Some(input.now + LONGEST_WAIT_IN_A_DRAIN) =>
                {
                    candidate.finishing = Some(pod.clone());
                }
                Role::Exempt | Role::Daemon | Role::Stopping => {}
                Role::Finishes => candidate.finishing = Some(pod.clone()),
                Role::Blocks(blocker) => object(blocked(blocker))?,
                Role::Moves => {
                    if let Some(unknown) =
                        self.blind_spots.blocker(pod).filter(|_| member.node.ready)
                    {
                        object(blocked(unknown))?;
                    }
                    if let Some(budget) = self.budgets.blocker(snapshot, pod, input) {
                        object(blocked(budget))?;
                    }
                    if !failed.is_empty()
                        && member.node.ready
                        && failed.holds(workload_key(pod), input.now)
                    {
                        candidate.failed_move = Some(pod.clone());
                    }
                    candidate.hash ^= FxBuildHasher.hash_one(pod.uid);
                    candidate.pods.push(pod.clone());
                }
            }
        }
        candidate.hash ^= FxBuildHasher.hash_one(member.node.uid);
        Ok(candidate)
    }

    /// The node's group, or what keeps the node whatever runs on it.
    fn may_go(
        &self,
        member: &Member<'_>,
        object: &mut impl Objections<UnremovableReason>,
    ) -> Result<usize, UnremovableReason> {
        let (input, settings) = (self.cluster.input, &self.cluster.input.settings.scale_down);
        let group = removable_group(member)?;
        match member.state {
            NodeState::Leaving | NodeState::Gone => return Err(UnremovableReason::Leaving),
            NodeState::Booting | NodeState::Suspended => return Err(UnremovableReason::NotRunning),
            NodeState::Unready | NodeState::LacksGpus
                if !settings.unready_enabled && self.due.get(member.id).is_none() =>
            {
                object(UnremovableReason::DisabledByFlag("--scale-down-unready-enabled"))?;
            }
            NodeState::Ready | NodeState::Unready | NodeState::LacksGpus => {}
        }
        if !settings.enabled {
            object(UnremovableReason::DisabledByFlag("--scale-down-enabled"))?;
        }
        check_removable(&member.node, object)?;
        self.cluster.groups[group].hold_on(member).or_else(&mut *object)?;
        if self.cluster.groups[group].cloud.unreadable.is_some() {
            object(UnremovableReason::GroupUnreadable)?;
        }
        if !self.cluster.healthy {
            object(UnremovableReason::Unhealthy)?;
        }
        let retry = self.state.failed_drains.get(&member.node.name).map(|pause| pause.until());
        if let Some(until) = retry.filter(|until| input.now < *until) {
            object(UnremovableReason::DrainFailed(until))?;
        }
        if self.nominated.contains(&member.id) {
            object(UnremovableReason::Destination)?;
        }
        Ok(group)
    }

    /// The share of the node that pods ask for, and the threshold for it. On a GPU node only
    /// GPUs count. On any other, a device can make it busy but never idle.
    fn utilization(
        &self,
        member: &Member<'_>,
        group: usize,
        devices: DeviceUtilization,
    ) -> (f64, f64) {
        let (snapshot, input, settings) =
            (self.snapshot, self.cluster.input, &self.cluster.groups[group].settings);
        let ignores_daemons = settings.ignore_daemon_sets_utilization;
        let ignores_static = input.settings.scale_down.ignore_mirror_pods_utilization;
        let (mut used, mut available) =
            (snapshot.requested(member.id).clone(), member.node.allocatable.clone());
        if ignores_daemons
            || ignores_static
            || snapshot.has_pods_below(input.settings.pods.expendable_below)
            || self.with_overdue_pods.contains(&member.node.name)
        {
            for pod in snapshot.pods_on(member.id) {
                if (ignores_daemons && pod.class.is_daemon())
                    || (ignores_static && pod.class.is_static)
                {
                    used -= &pod.class.requests;
                    available -= &pod.class.requests;
                } else if input.is_expendable(pod)
                    || pod.deletion_deadline().is_some_and(|it| it < input.now)
                {
                    used -= &pod.class.requests;
                }
            }
        }
        let share = |amount: &dyn Fn(&Resources) -> i64| match amount(&available) {
            ..=0 => 0.0,
            available => amount(&used) as f64 / available as f64,
        };
        let gpus = Gpus::of(&member.node, input.cloud.gpu_label.as_ref()).filter(|it| it.count > 0);
        let Some(gpus) = gpus else {
            let fullest = share(&|it| it.cpu).max(share(&|it| it.memory)).max(devices.others);
            return (fullest, settings.utilization_threshold);
        };
        let busy = share(&|it| it.get(&gpus.resource)).max(devices.gpus.unwrap_or(0.0));
        // Like Cluster Autoscaler, which knows claimed GPUs for such only by the provider's label.
        let is_unlabelled = gpus.resource == gpus.model.as_str();
        (
            busy,
            if is_unlabelled {
                settings.utilization_threshold
            } else {
                settings.gpu_utilization_threshold
            },
        )
    }
}

/// The node's group, if deleting its instance there would remove this node and no other.
pub(super) fn removable_group(member: &Member<'_>) -> Result<usize, UnremovableReason> {
    match (&member.shares_instance_with, member.state) {
        (Some(other), _) => Err(UnremovableReason::SharedInstance(other.clone())),
        (None, NodeState::Gone) => Err(UnremovableReason::InstanceGone),
        (None, _) => member.group.ok_or(UnremovableReason::NotAutoscaled),
    }
}
