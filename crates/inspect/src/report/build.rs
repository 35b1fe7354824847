//! Copies a plan into its document.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bellows_core::{Pod, Sym, Uid};
use bellows_planner::{
    self as planner, GroupReport, Plan, PriceSource, RemovalReason, ScaleUpStatus,
};

use super::remedies::{advice_on_pending, remedy};
use super::*;
use crate::API_VERSION;

type Owners<'a> = HashMap<&'a Sym, &'a GroupReport>;

impl PlanDocument {
    /// Shows a plan, with what was assumed to make it.
    pub fn new(
        plan: &Plan,
        pass: Option<&bellows_descheduler::Descheduling>,
        assumptions: &[String],
    ) -> Self {
        let members =
            plan.groups.iter().flat_map(|it| it.members.iter().map(move |name| (name, it)));
        let owners: Owners = members.collect();
        let scale_down = plan.scale_down.clone().unwrap_or_default();
        let mut kept: Vec<_> =
            scale_down.kept.iter().map(|(node, why)| kept(&node.name, why, &owners)).collect();
        let replaced = || scale_down.replacements.iter().flat_map(|it| &it.nodes);
        kept.retain(|kept| replaced().all(|node| *node.name != *kept.node));
        kept.sort_by(|a, b| a.node.cmp(&b.node));
        let mut commands: Vec<_> = scale_down.commands.iter().map(Command::new).collect();
        commands.sort_by(|a, b| a.node.cmp(&b.node));
        let running = interrupted_pods(plan, &scale_down);
        Self {
            api_version: API_VERSION.to_owned(),
            kind: "Plan".to_owned(),
            time: plan.time.to_string(),
            assumptions: assumptions.to_vec(),
            healthy: plan.cluster.healthy,
            cost: cost(plan, &scale_down),
            groups: plan.groups.iter().map(group).collect(),
            scale_ups: plan.scale_ups.iter().map(|it| scale_up(it, &running)).collect(),
            removals: scale_down.removals.iter().map(removal).collect(),
            replacements: scale_down.replacements.iter().map(replacement).collect(),
            commands,
            cleanups: plan.cleanups.iter().map(cleanup).collect(),
            pending: plan.pending.iter().map(pending).collect(),
            demands: plan.demands.iter().map(Demand::new).collect(),
            quotas: plan.quotas.iter().map(Quota::new).collect(),
            kept,
            descheduling: pass.map(descheduling),
            difference: None,
        }
    }

    /// Says of each pod that no group helps which group comes nearest, and what that lacks.
    pub fn add_nearest_misses(&mut self, diagnosis: &planner::Diagnosis) {
        for (at, pending) in self.pending.iter_mut().enumerate() {
            let fits = diagnosis.pending.get(&at).filter(|_| !pending.obstacles.is_empty());
            pending.nearest_miss =
                fits.and_then(|it| it.first()).map(Obstacle::all_of).unwrap_or_default();
        }
    }
}

/// Adding zero turns a negative zero into a plain one.
fn rounded(amount: f64) -> f64 {
    (amount * 1e4).round() / 1e4 + 0.0
}

fn names(pods: &[Arc<Pod>]) -> Vec<String> {
    let mut names: Vec<_> = pods.iter().map(|pod| pod.to_string()).collect();
    names.sort();
    names
}

fn is_estimated(group: &GroupReport) -> bool {
    group.price.is_none_or(|price| price.source == PriceSource::Estimate)
}

fn cost(plan: &Plan, scale_down: &planner::ScaleDown) -> Cost {
    let (bill, nodes) = (&plan.cluster.bill, plan.cluster.bill.by_node());
    let price_of = |node: &Sym| nodes.get(node).map_or(0.0, |item| item.hourly);
    let (now, mut estimated) = (bill.hourly(), bill.is_estimated());
    let mut after = now;
    for group in &plan.groups {
        let bought = plan.scale_ups.iter().filter(|it| it.group == group.id);
        let bought: f64 = bought.map(|it| f64::from(it.count)).sum();
        let given_up = plan.cleanups.iter().filter(|it| it.group == group.id);
        let given_up: u32 = given_up.map(|it| it.action.count()).sum();
        let added = bought - f64::from(given_up.min(group.target_size));
        after += added * group.price.map_or(0.0, |price| price.hourly);
        estimated |= bought > 0.0 && is_estimated(group);
    }
    after -= scale_down.removals.iter().map(|it| price_of(&it.node.name)).sum::<f64>();
    let replaced = scale_down.replacements.iter().flat_map(|it| &it.nodes);
    after -= replaced.map(|node| price_of(&node.name)).sum::<f64>();
    let waiting = scale_down.kept.iter().filter(|(_, why)| why.is_unneeded() && !why.is_final());
    let unneeded: f64 = waiting.map(|(node, _)| price_of(&node.name)).sum();
    let [now, after, without_unneeded] = [now, after, after - unneeded].map(rounded);
    Cost { now, after, without_unneeded, estimated }
}

fn group(group: &GroupReport) -> Group {
    Group {
        name: group.id.to_string(),
        min: group.min_size,
        max: group.max_size,
        target: group.target_size,
        ready: group.nodes.ready,
        price: group.price.map(|price| rounded(price.hourly)),
        price_estimated: is_estimated(group),
        backed_off_until: group.backoff.as_ref().map(|backoff| backoff.until.to_string()),
    }
}

/// The pods that nodes are bought for before they are pending.
fn interrupted_pods(plan: &Plan, scale_down: &planner::ScaleDown) -> HashSet<Uid> {
    if scale_down.commands.iter().all(|it| it.reason != RemovalReason::Interrupted) {
        return HashSet::new();
    }
    let pending: HashSet<_> =
        plan.pending.iter().flat_map(|it| &it.pods).map(|pod| pod.uid).collect();
    let served = plan.scale_ups.iter().flat_map(|it| &it.pods).map(|pod| pod.uid);
    served.filter(|uid| !pending.contains(uid)).collect()
}

fn scale_up(it: &planner::ScaleUp, running: &HashSet<Uid>) -> ScaleUp {
    let (running, pending): (Vec<_>, Vec<_>) =
        it.pods.iter().cloned().partition(|pod| running.contains(&pod.uid));
    ScaleUp {
        group: it.group.to_string(),
        from: it.from,
        to: it.from + it.count,
        for_minimum: it.for_minimum,
        pods: names(&pending),
        interrupted_pods: names(&running),
        owners: it.owners.iter().map(ObjectName::new).collect(),
    }
}

fn removal(it: &planner::Removal) -> Removal {
    // The pods of an interrupted node get their places only as it is drained.
    let is_interrupted = it.reason == planner::RemovalReason::Interrupted;
    let unknown = if is_interrupted { "another node" } else { "a new node" };
    let eviction = |(pod, to): &(Arc<Pod>, Option<Sym>)| Eviction {
        pod: pod.to_string(),
        to: to.as_deref().unwrap_or(unknown).to_owned(),
    };
    Removal {
        node: it.node.name.to_string(),
        group: it.group.to_string(),
        reason: (&it.reason).into(),
        utilization: rounded(it.utilization),
        saving: rounded(it.saving),
        evictions: it.moves.iter().map(eviction).collect(),
    }
}

fn descheduling(pass: &bellows_descheduler::Descheduling) -> Descheduling {
    let evicted = |it: &bellows_descheduler::Eviction| Selected {
        pod: it.pod.to_string(),
        profile: it.profile.to_string(),
        plugin: it.plugin.to_owned(),
        message: it.reason.clone(),
        to: it.destination.as_ref().map(Sym::to_string),
    };
    let spared = |it: &bellows_descheduler::Spared| Selected {
        pod: it.pod.to_string(),
        profile: it.profile.to_string(),
        plugin: it.plugin.to_owned(),
        message: it.obstacle.to_string(),
        to: None,
    };
    Descheduling {
        evictions: pass.evictions.iter().map(evicted).collect(),
        spared: pass.spared.iter().map(spared).collect(),
        warnings: pass.warnings.clone(),
    }
}

fn replacement(it: &planner::Replacement) -> Replacement {
    Replacement {
        nodes: it.nodes.iter().map(|node| node.name.to_string()).collect(),
        with: it.bought.iter().map(|(group, count)| (group.to_string(), *count)).collect(),
        reason: (&it.reason).into(),
        saving: rounded(it.saving),
    }
}

fn cleanup(it: &planner::Cleanup) -> Cleanup {
    Cleanup { group: it.group.to_string(), kind: (&it.action).into(), count: it.action.count() }
}

fn pending(it: &planner::PendingPods) -> Pending {
    let obstacles =
        if let ScaleUpStatus::NoGroupHelps(obstacles) = &it.status { &obstacles[..] } else { &[] };
    Pending {
        pods: names(&it.pods),
        reason: (&it.status).into(),
        message: it.status.to_string(),
        obstacles: obstacles.iter().map(|(group, why)| Obstacle::new(group, why)).collect(),
        nearest_miss: Vec::new(),
        advice: advice_on_pending(&it.status),
    }
}

fn kept(node: &Sym, why: &planner::UnremovableReason, owners: &Owners) -> Kept {
    Kept {
        node: node.to_string(),
        group: owners.get(node).map(|group| group.id.to_string()),
        reason: why.into(),
        message: why.to_string(),
        unneeded: why.is_unneeded(),
        pod: why.pod().map(ToString::to_string),
        remedy: remedy(why),
    }
}
