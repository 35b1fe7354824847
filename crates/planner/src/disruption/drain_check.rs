//! Decides a running drain's next step afresh, from the cluster as it now is.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::{Node, Pod, Sym, keys};
use bellows_scheduling::Snapshot;

use super::blockers::{self, Role};
use super::pod_budgets::{self, PodBudgets};
use super::relocation::{self, Strategy};
use super::{candidates, surge};
use crate::cluster_state::{ClusterState, GroupState, Member, is_removable};
use crate::input::Input;
use crate::plan::{Blocker, UnremovableReason};
use crate::settings::RemovalReason;
use crate::state::PlannerState;

/// How long before an interruption's deadline its pods should have stopped.
const MARGIN: Duration = Duration::from_secs(10);

/// The namespace and name of a PodDisruptionBudget.
pub type BudgetKey = (Sym, Sym);

/// A drain's question.
pub struct DrainCheck {
    /// The node's name.
    pub node: Sym,
    /// The node and its pods as just read from the API server. Without them, the snapshot's are used.
    pub live: Option<(Arc<Node>, Vec<Arc<Pod>>)>,
    /// Whether no pod has been evicted yet, so that a spent budget is a reason not to start.
    pub is_first: bool,
}

/// What is on a node that is being drained.
#[derive(Debug, Clone, Default)]
pub struct DrainStep {
    /// Pods that have a place elsewhere, in the order to evict them, each with the budget that it draws on.
    pub evict: Vec<(Arc<Pod>, Option<BudgetKey>)>,
    /// Pods to detach from their ReplicaSets, so that their successors start.
    pub detach: Vec<Arc<Pod>>,
    /// Pods that may not be evicted yet: for a surge, or on an interrupted node.
    pub waiting: Vec<Arc<Pod>>,
    /// Whether the node is being interrupted, whatever its drain began for.
    pub is_dying: bool,
    /// Whether an interrupted node is left for the cloud to delete, once it has been emptied.
    pub is_left: bool,
    /// Pods that are terminating.
    pub stopping: Vec<Arc<Pod>>,
    /// DaemonSet pods.
    pub daemons: Vec<Arc<Pod>>,
    /// The node.
    pub node: Arc<Node>,
}

impl DrainStep {
    /// Whether nothing is left to do but to stop the DaemonSet pods and delete the node.
    pub fn is_empty(&self) -> bool {
        self.evict.is_empty()
            && self.detach.is_empty()
            && self.waiting.is_empty()
            && self.stopping.is_empty()
            && !self.is_left
    }
}

/// The drain's next step, or why it must not take one.
pub fn check_drain(
    snapshot: &mut Snapshot,
    state: &PlannerState,
    input: &Input<'_>,
    check: &DrainCheck,
) -> Result<DrainStep, UnremovableReason> {
    let id = snapshot.node_id(&check.node).ok_or(UnremovableReason::Leaving)?;
    let (node, mut pods) = check
        .live
        .clone()
        .unwrap_or_else(|| (snapshot.node(id).clone(), snapshot.pods_on(id).to_vec()));
    // The watch may have shown a pod since the live read.
    let unlisted =
        snapshot.pods_on(id).iter().filter(|seen| pods.iter().all(|pod| pod.uid != seen.uid));
    pods.extend(unlisted.cloned().collect::<Vec<_>>());
    is_removable(&node)?;
    if check.live.is_some() && node.taint(keys::TO_BE_DELETED).is_none() {
        return Err(UnremovableReason::TaintRemoved);
    }

    let is_dying = state.interrupted.contains_key(&node.uid)
        || input
            .drains
            .iter()
            .any(|it| it.node == node.name && it.reason == RemovalReason::Interrupted);
    let mut step = DrainStep { node, is_dying, ..DrainStep::default() };
    let (mut moving, mut is_surging) = (Vec::new(), false);
    for pod in pods {
        match blockers::role(&pod, snapshot, input) {
            Role::Exempt => {}
            Role::Daemon => step.daemons.push(pod),
            Role::Stopping => step.stopping.push(pod),
            Role::Moves => moving.push(pod),
            Role::Blocks(Blocker::Surging) if surge::is_replaced(&pod, snapshot) => {
                step.evict.push(with_budget(pod, snapshot));
            }
            Role::Blocks(Blocker::Surging) => {
                step.waiting.push(pod);
                is_surging = true;
            }
            Role::Blocks(blocker) if is_dying && blocker.yields_to_interruption() => {
                moving.push(pod)
            }
            Role::Finishes | Role::Blocks(_) if is_dying => step.waiting.push(pod),
            Role::Finishes => return Err(UnremovableReason::AwaitsCompletion(pod)),
            Role::Blocks(blocker) => return Err(UnremovableReason::Blocked(pod, blocker)),
        }
    }
    // Nothing is evicted until every surge has worked, so that giving up leaves all as it was.
    if is_surging && !is_dying && !moving.iter().any(|pod| input.surges(pod)) {
        step.waiting.extend(moving.into_iter().chain(step.evict.drain(..).map(|it| it.0)));
        return Ok(step);
    }
    if moving.is_empty() && check.live.is_none() && !is_dying {
        return Ok(step);
    }

    let cluster = ClusterState::of_nodes(snapshot, &mut state.clone(), input);
    let member = cluster.members.iter().find(|it| it.id == id).ok_or(UnremovableReason::Leaving)?;
    let group = &cluster.groups[candidates::removable_group(member)?];
    let deadline = member.interrupted.as_ref().map(|it| it.deadline).filter(|_| is_dying);
    if is_dying && deadline.is_none() {
        return Err(UnremovableReason::NoticeWithdrawn);
    }
    if is_dying {
        step.is_left = is_left_to_the_cloud(member, group);
    } else {
        may_delete(member, group, group.lasting_size)?;
    }
    // The other nodes of a zero-or-max group may have spent the budget, and this one must follow them.
    for pod in moving.iter().filter(|_| check.is_first && !group.is_zero_or_max() && !is_dying) {
        if let Some(blocker) = PodBudgets::default().blocker(snapshot, pod, input) {
            return Err(UnremovableReason::Blocked(pod.clone(), blocker));
        }
    }
    if moving.is_empty() {
        return Ok(step);
    }

    let mut placer = cluster.placer(snapshot, |member| member.node.is_deletion_candidate());
    let (is_predictable, refused) =
        (state.is_predictable(), cluster.gangs.refused(state, input.now));
    cluster.reserve(
        &mut placer,
        |pod| is_predictable(pod) && !refused.contains(&pod.uid),
        Some(member),
    );
    let strategy = if is_dying { Strategy::Dying } else { Strategy::Draining };
    for (pod, place) in relocation::empty(&mut placer, id, &moving, strategy, input)? {
        // A pod with no place serves for as long as it can, and is then given its time to stop.
        let grace = Duration::from_secs(pod.class.grace_seconds.clamp(0, 86_400).unsigned_abs());
        let has_time = deadline.is_some_and(|at| input.now + grace + MARGIN < at);
        let can_surge =
            input.surges(&pod) && step.node.ready && surge::refusal(&pod, &placer).is_none();
        if has_time && place.is_none() {
            step.waiting.push(pod);
        } else if can_surge {
            step.detach.push(pod);
        } else {
            step.evict.push(with_budget(pod, &placer));
        }
    }
    if !(step.detach.is_empty() || is_dying) {
        step.waiting.extend(step.evict.drain(..).map(|it| it.0));
    }
    Ok(step)
}

/// Whether the group, which will then have this size, lets the node's instance be deleted.
fn may_delete(
    member: &Member<'_>,
    group: &GroupState<'_>,
    size: u32,
) -> Result<(), UnremovableReason> {
    if group.cloud.unreadable.is_some() {
        return Err(UnremovableReason::GroupUnreadable);
    }
    group.hold_on(member)?;
    let least = group.cloud.spec.min_size;
    if size < least { Err(UnremovableReason::MinSize(least)) } else { Ok(()) }
}

/// Whether an interrupted node is only emptied, and not deleted.
fn is_left_to_the_cloud(member: &Member<'_>, group: &GroupState<'_>) -> bool {
    // No plan has checked the minimum for it, and an increase may yet come to nothing.
    let staying = group.counts.registered().saturating_sub(group.counts.being_deleted);
    let size =
        if group.cloud.changing { staying.min(group.lasting_size) } else { group.lasting_size };
    may_delete(member, group, size).is_err()
        || member.interrupted.as_ref().is_some_and(|it| it.is_replaced_by_cloud)
}

fn with_budget(pod: Arc<Pod>, snapshot: &Snapshot) -> (Arc<Pod>, Option<BudgetKey>) {
    let budget = pod_budgets::charged(snapshot, &pod).map(|budget| budget.key());
    (pod, budget)
}
