//! What nodes count against each CapacityQuota, and the quotas' status.

use std::rc::Rc;
use std::sync::Arc;

use bellows_core::cluster::Write;
use bellows_core::demand::CapacityQuota;
use bellows_core::devices::{Amount, Named};
use bellows_core::{Node, Sym};
use serde_json::{Value, json};

use super::{ClusterState, NodeState};
use crate::plan::{Gpus, Obstacle, Plan, QuotaReport};

/// How much of each quota is used.
#[derive(Clone, Default)]
pub(super) struct QuotaUsage {
    quotas: Rc<[Arc<CapacityQuota>]>,
    /// For each limit of each valid quota, in order.
    used: Vec<Amount>,
}

impl QuotaUsage {
    pub(super) fn new(quotas: Rc<[Arc<CapacityQuota>]>) -> Self {
        let limits = quotas.iter().flat_map(|it| &it.spec).flat_map(|(_, limits)| limits.iter());
        Self { used: vec![Amount(0); limits.count()], quotas }
    }

    pub(super) fn add(&mut self, node: &Node, count: i64) {
        for ((.., share), used) in shares(&self.quotas, node).zip(&mut self.used) {
            used.0 = used.0.saturating_add(share.saturating_mul(count));
        }
    }

    /// The limits that are crossed, and that such a node counts toward.
    pub(super) fn crossed<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = Obstacle> {
        let limits = shares(&self.quotas, node).zip(&self.used);
        limits.filter(|((.., limit, share), used)| *share > 0 && *used > limit).map(
            |((quota, resource, ..), _)| {
                Obstacle::Quota(Sym::new(&quota.meta.key.name), resource.clone())
            },
        )
    }
}

/// For each limit: its quota, its resource, its amount, and what the node counts toward it.
fn shares<'a>(
    quotas: &'a [Arc<CapacityQuota>],
    node: &'a Node,
) -> impl Iterator<Item = (&'a CapacityQuota, &'a Sym, Amount, i64)> {
    let valid = quotas.iter().filter_map(|it| Some((&**it, it.spec.as_ref().ok()?)));
    valid.flat_map(move |(quota, (selector, limits))| {
        let is_selected = selector.matches(&node.labels);
        limits.iter().map(move |(name, limit)| {
            (quota, name, *limit, if is_selected { amount(node, name).0 } else { 0 })
        })
    })
}

/// GPUs that pods claim go by the name of their driver.
fn amount(node: &Node, resource: &Sym) -> Amount {
    let claimed =
        || Gpus::of(node, None).filter(|it| it.resource == *resource).map_or(0, |it| it.count);
    Amount::of_resource(
        resource,
        match node.capacity.get(resource) {
            _ if *resource == "nodes" => 1,
            0 => claimed(),
            amount => amount,
        },
    )
}

impl ClusterState<'_> {
    pub(super) fn report_quotas(&self, plan: &mut Plan) {
        let mut usage = self.no_usage();
        let members =
            self.members.iter().filter(|it| !self.quotas.is_empty() && it.state != NodeState::Gone);
        members.for_each(|it| usage.add(&it.node, 1));
        let mut amounts = usage.quotas.used.into_iter();
        for quota in self.quotas.iter() {
            let resources = quota.spec.as_ref().map_err(Sym::clone).map(|(_, limits)| {
                Vec::from_iter(
                    limits
                        .iter()
                        .zip(&mut amounts)
                        .map(|((name, limit), used)| (name.clone(), used, *limit)),
                )
            });
            let report = QuotaReport { object: quota.meta.clone(), resources };
            let status = status(quota, &report, plan);
            plan.writes.extend(status.map(|it| (quota.meta.clone(), Write::Status(it))));
            plan.quotas.push(report);
        }
    }
}

/// The quota's status, if it has changed.
fn status(quota: &CapacityQuota, report: &QuotaReport, plan: &Plan) -> Option<Value> {
    let (meta, mut conditions) = (&quota.meta, quota.conditions.clone());
    let valid = if meta.api_version.ends_with("/v1alpha1") {
        "Valid"
    } else {
        "cluster-autoscaler.kubernetes.io/valid"
    };
    let (reasons, message) = match &report.resources {
        Ok(_) => (["ValidationSucceeded", "ReconciliationSucceeded"], "It is enforced.".to_owned()),
        Err(why) => {
            (["ValidationFailed", "ReconciliationFailed"], format!("It is not enforced: {why}"))
        }
    };
    for (kind, reason) in [valid, "Reconciled"].into_iter().zip(reasons) {
        conditions.set((kind, report.resources.is_ok()), reason, &message, meta, plan.time);
    }
    let used: Named<Amount> =
        report.resources.iter().flatten().map(|(name, used, _)| (name.clone(), *used)).collect();
    if used == quota.used && conditions == quota.conditions {
        return None;
    }
    let gone = quota.used.iter().map(|(name, _)| (name.to_string(), Value::Null));
    let resources: Value = gone
        .chain(used.iter().map(|(name, it)| (name.to_string(), it.format_as(name).into())))
        .collect();
    Some(
        json!({"used": {"resources": resources}, "conditions": conditions, "observedGeneration": meta.generation}),
    )
}
