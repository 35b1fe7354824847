//! The status ConfigMap's text, in Cluster Autoscaler's format.

use std::collections::BTreeMap;

use bellows_core::{Sym, Time};
use bellows_planner::{GroupReport, NodeCounts, Plan};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use crate::cloud::Outage;

/// A ConfigMap holds a mebibyte, of which the saved state may take half.
const MAX_BYTES: usize = 480 << 10;
/// About what one group takes in the text, besides its name and its backoff.
const BYTES_OF_A_GROUP: usize = 760;

/// The latest status, and when each of its conditions last changed.
#[derive(Default)]
pub(crate) struct StatusReport {
    latest: Option<(String, String)>,
    /// By group, or `None` for the cluster, and by condition.
    transitions: BTreeMap<(Option<Sym>, &'static str), (&'static str, Time)>,
    /// From the last plan that looked at scale-down.
    unneeded: FxHashSet<Sym>,
}

impl StatusReport {
    /// For a cloud that has been out since the start, so that there is no plan.
    pub(crate) fn update_without_plan(&mut self, outage: &Outage, now: Time) {
        let health = self.condition(None, "health", "Unhealthy", now);
        let status = json!({"autoscalerStatus": "Initializing", "message": message(outage),
            "clusterWide": {"health": health}, "time": go_time(now)});
        self.latest = serde_saphyr::to_string(&status).ok().map(|text| (go_time(now), text));
    }

    pub(crate) fn update(&mut self, plan: &Plan, outage: Option<&Outage>) {
        let is_healthy =
            |it: &GroupReport| it.healthy && !outage.is_some_and(|out| out.hides(&it.id));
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
            plan.cluster.healthy && outage.is_none_or(|it| it.groups.is_some()),
            &plan.cluster.nodes,
            scale_up,
            self.unneeded.len(),
            plan.time,
        );
        // Where not all groups fit, those that need attention come first, and empty ones last.
        let (mut groups, mut bytes) = (Vec::from_iter(&plan.groups), 0);
        groups.sort_by_key(|it| {
            (is_healthy(it) && it.backoff.is_none(), it.upcoming == 0, it.target_size == 0)
        });
        groups.retain(|it| {
            let backoff = it
                .backoff
                .as_ref()
                .map_or(0, |it| 100 + 2 * (it.failure.code.len() + it.failure.message.len()));
            bytes += BYTES_OF_A_GROUP + it.id.len() + backoff;
            bytes <= MAX_BYTES
        });
        groups.sort_by_key(|it| &it.id);
        let omitted = plan.groups.len() - groups.len();
        let groups: Vec<Value> =
            groups.into_iter().map(|it| self.group(it, is_healthy(it), plan)).collect();
        let mut status = json!({"autoscalerStatus": "Running", "clusterWide": cluster, "nodeGroups": groups, "time": go_time(plan.time)});
        let omitted =
            (omitted > 0).then(|| format!("{omitted} node groups are left out for lack of space"));
        let messages = Vec::from_iter(outage.map(message).into_iter().chain(omitted));
        if !messages.is_empty() {
            status["message"] = json!(messages.join(". "));
        }
        self.latest = serde_saphyr::to_string(&status).ok().map(|text| (go_time(plan.time), text));
    }

    /// The time as the status spells it, and the status.
    pub(crate) fn text(&self) -> Option<(String, String)> {
        self.latest.clone()
    }

    fn group(&mut self, group: &GroupReport, healthy: bool, plan: &Plan) -> Value {
        let added: u32 =
            plan.scale_ups.iter().filter(|it| it.group == group.id).map(|it| it.count).sum();
        let scale_up = match () {
            () if !healthy => "Unhealthy",
            () if group.backoff.is_some() => "Backoff",
            () if group.upcoming + added > 0 => "InProgress",
            () => "NoActivity",
        };
        let unneeded = group.members.iter().filter(|node| self.unneeded.contains(node)).count();
        let mut status =
            self.conditions(Some(&group.id), healthy, &group.nodes, scale_up, unneeded, plan.time);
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

    fn condition(
        &mut self,
        group: Option<&Sym>,
        name: &'static str,
        status: &'static str,
        now: Time,
    ) -> Value {
        let now = Time::from_seconds(now.seconds());
        let transition = self.transitions.entry((group.cloned(), name)).or_insert((status, now));
        if transition.0 != status {
            *transition = (status, now);
        }
        json!({"status": status, "lastProbeTime": now, "lastTransitionTime": transition.1})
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
        let mut condition = |name, status| self.condition(group, name, status, now);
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

/// The cloud's own words may be of any length.
fn message(outage: &Outage) -> String {
    outage.to_string().chars().take(1000).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_of_groups_fit_and_the_unhealthy_are_listed() {
        let group = |n: u32| GroupReport {
            id: format!("team-{n:04}-{}", "x".repeat(60)).into(),
            min_size: 100,
            max_size: 1000,
            target_size: 500,
            nodes: NodeCounts { ready: 499, being_deleted: 1, ..NodeCounts::default() },
            members: Vec::new(),
            upcoming: 0,
            healthy: n != 1999,
            backoff: None,
            template: None,
            gpus: None,
            price: None,
        };
        let mut report = StatusReport::default();
        report.update(&Plan { groups: (0..2000).map(group).collect(), ..Plan::default() }, None);
        let (_, text) = report.text().unwrap();
        assert!(text.len() <= MAX_BYTES, "{} bytes", text.len());
        assert!(text.contains("team-1999") && text.contains("node groups are left out"));
    }
}
