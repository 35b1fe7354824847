//! Drains the nodes that the cloud is about to take away, at once and outside budgets and windows.
//! Room for their pods is bought as it is for pending ones, so that it waits for nothing.

use bellows_scheduling::Snapshot;

use crate::cluster_state::{ClusterState, Member, is_removable};
use crate::disruption::blockers::{self, Role};
use crate::disruption::candidates::removable_group;
use crate::plan::{Removal, UnremovableReason};
use crate::settings::RemovalReason;
use crate::state::PlannerState;

/// The removal to start, or why there is none. `None` for a node with no notice.
pub(in crate::disruption) fn removal(
    member: &Member<'_>,
    snapshot: &Snapshot,
    cluster: &ClusterState<'_>,
    state: &PlannerState,
) -> Option<Result<Removal, UnremovableReason>> {
    let input = cluster.input;
    let retry = state.failed_drains.get(&member.node.name).map(|pause| pause.until());
    let removal = || {
        let group = removable_group(member)?;
        is_removable(&member.node)?;
        if input.drains.iter().any(|it| it.node == member.node.name) || member.is_being_deleted() {
            return Err(UnremovableReason::Leaving);
        } else if !input.settings.scale_down.enabled {
            return Err(UnremovableReason::DisabledByFlag("--scale-down-enabled"));
        } else if let Some(until) = retry.filter(|until| input.now < *until) {
            return Err(UnremovableReason::DrainFailed(until));
        }
        let pods = snapshot.pods_on(member.id).iter().filter(|pod| {
            match blockers::role(pod, snapshot, input) {
                Role::Blocks(blocker) => blocker.yields_to_interruption(),
                role => role == Role::Moves,
            }
        });
        Ok(Removal {
            node: member.node.clone(),
            group: cluster.groups[group].id().clone(),
            instance: member.instance_id().clone(),
            reason: RemovalReason::Interrupted,
            utilization: 0.0,
            saving: 0.0,
            unneeded_since: state.interrupted.get(&member.node.uid).copied().unwrap_or(input.now),
            moves: pods.map(|pod| (pod.clone(), None)).collect(),
        })
    };
    member.interrupted.is_some().then(removal)
}
