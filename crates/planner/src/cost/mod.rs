//! Splits a plan's [bill](crate::Bill) among the pods, by what they request. The rest is idle.

mod shares;
mod workload;

use std::sync::Arc;

use bellows_core::{LabelSet, Pod, Resources, Sym};
use bellows_scheduling::Snapshot;
use rustc_hash::FxHashMap;

pub use workload::Workload;

use crate::cluster_state::ResourceWeights;
use crate::plan::Plan;

/// What to split the bill by.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum By {
    /// The pods' namespace.
    #[default]
    Namespace,
    /// The pods' [`Workload`].
    Workload,
    /// The group of the pods' node.
    Group,
    /// The value of this label of the pods.
    Label(Sym),
}

/// Who pays a part.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Payer {
    /// A namespace, a group, or a value of the label.
    Named(Sym),
    /// A workload.
    Workload(Workload),
    /// The pods that lack the label.
    Unlabelled,
}

/// A part of the bill.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Charge {
    /// The price of an hour.
    pub hourly: f64,
    /// How many pods it is for.
    pub pods: usize,
    /// Whether any price behind it is an estimate, or is missing.
    pub estimated: bool,
}

impl Charge {
    fn add(&mut self, other: Self) {
        self.hourly += other.hourly;
        self.pods += other.pods;
        self.estimated |= other.estimated;
    }
}

/// What one group's machines cost.
#[derive(Debug, Clone, Default)]
pub struct GroupCharges {
    /// Its name.
    pub id: Sym,
    /// How many machines it has, with a node or without.
    pub machines: u32,
    /// What pods request.
    pub requested: Charge,
    /// The rest.
    pub idle: Charge,
}

/// A bill, split.
pub struct Allocation<'a> {
    snapshot: &'a Snapshot,
    /// The groups that have machines.
    pub groups: Vec<GroupCharges>,
    /// What the pods pay that no [`By`] tells apart, each with one of them.
    replicas: Vec<(&'a Arc<Pod>, Charge)>,
}

impl<'a> Allocation<'a> {
    /// Splits the bill of a plan that was made from this snapshot. It looks at each pod once.
    pub fn new(snapshot: &'a Snapshot, plan: &Plan) -> Self {
        let unused = |id: &Sym| GroupCharges { id: id.clone(), ..GroupCharges::default() };
        let mut groups: Vec<_> = plan.groups.iter().map(|group| unused(&group.id)).collect();
        let (mut replicas, mut positions) = (Vec::new(), FxHashMap::default());
        for item in &plan.cluster.bill.items {
            let (group, estimated) = (&mut groups[item.group], item.estimated);
            let node = item.node.as_ref().and_then(|name| snapshot.node_id(name));
            let mut idle = item.hourly;
            for (pod, share) in node.into_iter().flat_map(|id| shares::of(snapshot, id)) {
                let charge = Charge { hourly: item.hourly * share, pods: 1, estimated };
                let mut add = || {
                    replicas.push((pod, Charge::default()));
                    replicas.len() - 1
                };
                let shared = if has_own_labels(pod) {
                    None
                } else {
                    *positions.entry(&pod.class).or_insert_with(|| has_replicas(pod).then(&mut add))
                };
                let at = shared.unwrap_or_else(add);
                replicas[at].1.add(charge);
                group.requested.add(charge);
                idle -= charge.hourly;
            }
            group.machines = group.machines.saturating_add(item.machines);
            group.idle.add(Charge { hourly: idle.max(0.0), pods: 0, estimated });
        }
        groups.retain(|group| group.machines > 0);
        Self { snapshot, groups, replicas }
    }

    /// What the pods request, the dearest part first.
    pub fn by(&self, by: &By) -> Vec<(Payer, Charge)> {
        let named = |name: &Sym| Payer::Named(name.clone());
        let mut parts = match by {
            By::Namespace => self.add_up(|pod| named(pod.namespace())),
            By::Workload => self.add_up(|pod| Payer::Workload(Workload::of(pod, self.snapshot))),
            By::Label(key) => self.add_up(|pod| pod.label(key).map_or(Payer::Unlabelled, named)),
            By::Group => self.groups.iter().map(|it| (named(&it.id), it.requested)).collect(),
        };
        parts.sort_by(|a, b| b.1.hourly.total_cmp(&a.1.hourly).then_with(|| a.0.cmp(&b.0)));
        parts
    }

    fn add_up(&self, payer: impl Fn(&Pod) -> Payer) -> Vec<(Payer, Charge)> {
        let mut parts = FxHashMap::<_, Charge>::default();
        for (pod, charge) in &self.replicas {
            parts.entry(payer(pod)).or_default().add(*charge);
        }
        parts.into_iter().collect()
    }
}

/// Whether all pods of its class are of one workload.
fn has_replicas(pod: &Pod) -> bool {
    !pod.class.is_static && pod.class.controller().is_some()
}

/// Whether its class leaves out one of its labels.
fn has_own_labels(pod: &Pod) -> bool {
    pod.remainder.as_ref().is_some_and(|it| !it.labels.is_empty())
}

/// What a machine is worth for an hour, at the list prices from which estimates are made.
pub fn list_price(capacity: &Resources) -> f64 {
    ResourceWeights::default().value(capacity)
}
