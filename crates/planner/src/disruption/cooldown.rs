//! The `--scale-down-delay-after-*` flags.

use bellows_core::Time;

use crate::cluster_state::ClusterState;
use crate::state::{Decision, GroupHistory};

/// By group: the delay that lasts longest, as its flag and its end, if any is running.
pub(super) fn by_group(
    cluster: &ClusterState<'_>,
    decision: &Decision,
) -> Vec<Option<(&'static str, Time)>> {
    let (now, settings) = (cluster.input.now, &cluster.input.settings.scale_down);
    let delays = [
        ("--scale-down-delay-after-add", settings.delay_after_add),
        ("--scale-down-delay-after-delete", settings.delay_after_delete),
        ("--scale-down-delay-after-failure", settings.delay_after_failure),
    ];
    let nothing = GroupHistory::default();
    let ends = cluster.groups.iter().map(|group| {
        let history = decision.observed.groups.get(group.id()).unwrap_or(&nothing);
        let grows = !cluster.input.settings.dry_run
            && decision.plan.scale_ups.iter().any(|it| it.group == *group.id());
        let events = [
            grows.then_some(now).or(history.scaled_up()),
            history.last_scale_down,
            history.last_drain_failure,
        ];
        let ends = delays
            .into_iter()
            .zip(events)
            .filter_map(|((flag, delay), at)| Some((flag, at? + delay)));
        ends.filter(|(_, until)| now < *until).max_by_key(|(_, until)| *until)
    });
    if settings.delays_per_group {
        return ends.collect();
    }
    vec![ends.flatten().max_by_key(|(_, until)| *until); cluster.groups.len()]
}
