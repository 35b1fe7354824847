//! Pods that their scheduler has found no node for, and those that soon will be: the successors of
//! the pods of interrupted nodes. They are one demand, so that a pod which turns from the one kind
//! into the other is not bought for again.

use std::sync::Arc;

use bellows_core::Pod;
use bellows_scheduling::Snapshot;

use super::{Demand, within};
use crate::cluster_state::ClusterState;
use crate::cluster_state::eligibility::why_not;
use crate::plan::{Notice, ScaleUpStatus};
use crate::state::Decision;

const MOST_SCHEDULERS_REPORTED: usize = 100;

pub(super) fn demand(
    snapshot: &Snapshot,
    cluster: &ClusterState<'_>,
    decision: &mut Decision,
) -> Vec<Demand> {
    let (input, Decision { plan, observed, .. }) = (cluster.input, decision);
    let is_pending = |pod: &Pod| {
        input.is_unschedulable(pod)
            && !pod.class.gated
            && !cluster.gangs.speaks_for(pod)
            && !pod.is_terminating()
            && snapshot.nomination(pod, input.now).is_none()
    };
    let mut pods = Vec::new();
    for pod in snapshot.unbound_pods().filter(|pod| is_pending(pod)) {
        let (name, reported) =
            (&pod.class.scheduler_name, &mut observed.scratch.reported_schedulers);
        if !snapshot.profiles().knows(name)
            && reported.len() < MOST_SCHEDULERS_REPORTED
            && reported.insert(name.clone())
        {
            plan.notices.push(Notice::UnknownScheduler(name.clone()));
        }
        let over =
            cluster.gangs.over_capability.get(&pod.uid).cloned().map(ScaleUpStatus::QueueFull);
        let status = over.or_else(|| why_not(pod, snapshot, input));
        let domain = cluster.gangs.domains.get(&pod.uid);
        let confined =
            domain.and_then(|(key, value)| within(std::slice::from_ref(pod), key, value).pop());
        pods.push((pod.created, status.map(Box::new), confined.unwrap_or_else(|| pod.clone())));
    }
    // Pods of one second go by name, as they were listed, so that later passes read memory in order.
    pods.sort_by(|(a_created, _, a), (b_created, _, b)| {
        a_created
            .cmp(b_created)
            .then_with(|| (a.namespace(), &a.name).cmp(&(b.namespace(), &b.name)))
    });
    let pods = pods.into_iter().filter_map(|(_, status, pod)| {
        status.map(|status| plan.set_aside(&pod, *status)).is_none().then_some(pod)
    });
    // The real successors will have been created by the deadline, so this purchase counts for them.
    let successors = cluster.interrupted_pods(snapshot).into_iter().map(|(pod, _)| {
        let created = input.now + input.settings.interruption.notice_period;
        Arc::new(Pod { created, ..Pod::clone(&snapshot.successor(&pod)) })
    });
    vec![Demand { pods: pods.chain(successors).collect(), ..Demand::default() }]
}
