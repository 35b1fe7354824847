//! The status ConfigMap's text, in Cluster Autoscaler's format.

use std::collections::BTreeMap;

use bellows_core::{Sym, Time};
use bellows_planner::{GroupReport, NodeCounts, Plan};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

/// The latest status, and when each of its conditions last changed.
#[derive(Default)]
pub(crate) struct StatusReport {
    latest: Option<(Time, Value)>,
    /// By group, or `None` for the cluster, and by condition.
    transitions: BTreeMap<(Option<Sym>, &'static str), (&'static str, Time)>,
    /// From the last plan that looked at scale-down.
    unneeded: FxHashSet<Sym>,
}

impl StatusReport {
    pub(crate) fn update(&mut self, plan: &Plan) {
        if let Some(scale_down) = &plan.scale_down {
            self.unneeded = scale_down.unneeded().map(|node| node.name.clone()).collect();
        }
        let ids: FxHashSet<&Sym> = plan.groups.iter().map(|group| &group.id).collect();
        self.transitions
            .retain(|(group, _), _| group.as_ref().is_none_or(|group| ids.contains(group)));

        let is_growing =
            !plan.scale_ups.is_empty() || plan.groups.iter().any(|group| group.upcoming > 0);
        let scale_up = if is_growing { "InProgress" } else { "NoActivity" };
        let cluster = self.conditions(
            None,
            plan.cluster.healthy,
            &plan.cluster.nodes,
            scale_up,
            self.unneeded.len(),
            plan.time,
        );
        let groups: Vec<Value> = plan.groups.iter().map(|group| self.group(group, plan)).collect();
        let status = json!({"autoscalerStatus": "Running", "clusterWide": cluster, "nodeGroups": groups, "time": go_time(plan.time)});
        self.latest = Some((plan.time, status));
    }

    /// The time as the status spells it, and the status.
    pub(crate) fn text(&self) -> Option<(String, String)> {
        let (time, status) = self.latest.as_ref()?;
        Some((go_time(*time), serde_saphyr::to_string(status).ok()?))
    }

    fn group(&mut self, group: &GroupReport, plan: &Plan) -> Value {
        let added: u32 =
            plan.scale_ups.iter().filter(|it| it.group == group.id).map(|it| it.count).sum();
        let scale_up = match () {
            () if !group.healthy => "Unhealthy",
            () if group.backoff.is_some() => "Backoff",
            () if group.upcoming + added > 0 => "InProgress",
            () => "NoActivity",
        };
        let unneeded = group.members.iter().filter(|node| self.unneeded.contains(node)).count();
        let mut status = self.conditions(
            Some(&group.id),
            group.healthy,
            &group.nodes,
            scale_up,
            unneeded,
            plan.time,
        );
        status["name"] = json!(group.id);
        status["health"]["cloudProviderTarget"] = json!(group.target_size + added);
        status["health"]["minSize"] = json!(group.min_size);
        status["health"]["maxSize"] = json!(group.max_size);
        if let Some(backoff) = &group.backoff {
            status["scaleUp"]["backoffInfo"] =
                json!({"errorCode": backoff.failure.code, "errorMessage": backoff.failure.message});
        }
        status
    }

    fn conditions(
        &mut self,
        group: Option<&Sym>,
        healthy: bool,
        nodes: &NodeCounts,
        scale_up: &'static str,
        unneeded: usize,
        now: Time,
    ) -> Value {
        let now = Time::from_seconds(now.seconds());
        let mut condition = |name, status| {
            let transition =
                self.transitions.entry((group.cloned(), name)).or_insert((status, now));
            if transition.0 != status {
                *transition = (status, now);
            }
            json!({"status": status, "lastProbeTime": now, "lastTransitionTime": transition.1})
        };
        let mut status = json!({
            "health": condition("health", if healthy { "Healthy" } else { "Unhealthy" }),
            "scaleUp": condition("scaleUp", scale_up),
            "scaleDown": condition("scaleDown", if unneeded > 0 { "CandidatesPresent" } else { "NoCandidates" }),
        });
        status["health"]["nodeCounts"] = node_counts(nodes);
        if unneeded > 0 {
            status["scaleDown"]["candidates"] = json!(unneeded);
        }
        status
    }
}

fn node_counts(nodes: &NodeCounts) -> Value {
    let mut registered = json!({
        "total": nodes.registered(),
        "ready": nodes.ready,
        "notStarted": nodes.not_started,
        "suspended": nodes.suspended,
        "unready": {"total": nodes.unready, "resourceUnready": nodes.resource_unready},
    });
    if nodes.being_deleted > 0 {
        registered["beingDeleted"] = json!(nodes.being_deleted);
    }
    json!({"registered": registered, "unregistered": nodes.unregistered, "longUnregistered": nodes.long_unregistered})
}

/// The way that Go prints a time.
fn go_time(time: Time) -> String {
    time.timestamp().strftime("%Y-%m-%d %H:%M:%S%.f +0000 UTC").to_string()
}
