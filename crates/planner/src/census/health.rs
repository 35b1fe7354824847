//! Whether so many nodes are unready that buying or deleting more would do harm.

use super::{GroupState, Member, NodeState};
use crate::HealthSettings;

/// Marks the sick groups, and tells whether the cluster is well enough to scale.
pub(super) fn judge(
    members: &[Member<'_>],
    groups: &mut [GroupState<'_>],
    settings: &HealthSettings,
) -> bool {
    let is_well = |unready: u32, total: u32| {
        unready <= settings.ok_unready_count
            || f64::from(unready) * 100.0 <= f64::from(total) * settings.max_unready_percentage
    };
    for group in groups.iter_mut() {
        group.healthy = is_well(group.counts.unready, group.counts.registered());
    }
    let counted =
        members.iter().filter(|member| member.group.is_some() || !settings.ignore_unmanaged_nodes);
    let (unready, total) = counted.fold((0, 0), |(unready, total), member| {
        (
            unready + u32::from(matches!(member.state, NodeState::Unready | NodeState::LacksGpus)),
            total + 1,
        )
    });
    // One sick group must not stop the others: it is their turn to take its pods. That needs a
    // working node elsewhere, to show that the fault is not the cluster's own.
    let sickest =
        groups.iter().filter(|group| !group.healthy).max_by_key(|group| group.counts.unready);
    is_well(unready, total)
        || sickest.is_some_and(|sick| {
            let others_ready =
                members.iter().filter(|member| member.state == NodeState::Ready).count()
                    > sick.counts.ready as usize;
            groups.len() > 1
                && others_ready
                && is_well(unready - sick.counts.unready, total - sick.counts.registered())
        })
}
