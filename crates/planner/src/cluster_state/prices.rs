//! What nodes cost, and what resources are worth where no one has said.

use bellows_core::{Node, Resources, Sym, keys};

use super::devices::{CLAIMED_GPUS, capacity_with_devices};
use super::learning::is_same_machine;
use super::{ClusterState, GroupState};
use crate::plan::{Bill, BillItem, Price, PriceSource};
use crate::settings::PriceList;

// Hourly list prices of a general-purpose cloud machine, in dollars. Only their ratios affect a choice.
const PER_CORE: f64 = 0.033_174;
const PER_GIB: f64 = 0.004_446;
const PER_GPU: f64 = 0.7;
/// Clouds advertise 60 to 90% off for spot machines. This is the cautious end.
const SPOT_SHARE: f64 = 0.4;

impl ClusterState<'_> {
    pub(super) fn bill(&self) -> Bill {
        let mut items = Vec::with_capacity(self.members.len());
        for (index, group) in self.groups.iter().enumerate() {
            let is_real = group.has_real_price();
            let running = self.members_of(index).filter(|it| !it.is_being_deleted());
            items.extend(running.map(|member| BillItem {
                group: index,
                node: Some(member.node.name.clone()),
                machines: 1,
                hourly: member.hourly,
                estimated: is_real != member.is_priced_like_its_group,
            }));
            items.extend((group.without_node > 0).then(|| BillItem {
                group: index,
                node: None,
                machines: group.without_node,
                hourly: group.hourly() * f64::from(group.without_node),
                estimated: !is_real,
            }));
        }
        Bill { items }
    }
}

impl GroupState<'_> {
    /// The price of its next node.
    pub(super) fn find_price(&self, list: &PriceList) -> Option<Price> {
        let node = self.template.as_ref().map(|template| &*template.node);
        let priced = |source| move |hourly| Price { hourly, source };
        let estimate = |node: &Node| {
            let share = if list.is_spot(self.id(), node) { SPOT_SHARE } else { 1.0 };
            ResourceWeights::default().value(&capacity_with_devices(node)) * share
        };
        let quoted = self.cloud.price.filter(|price| price.is_finite() && *price >= 0.0);
        (list.of(self.id(), node).map(priced(PriceSource::Config)))
            .or_else(|| quoted.map(priced(PriceSource::Provider)))
            .or_else(|| node.map(estimate).map(priced(PriceSource::Estimate)))
    }

    /// The price of a node and an hour; zero for a group of which nothing is known.
    pub(crate) fn hourly(&self) -> f64 {
        self.price.map_or(0.0, |price| price.hourly)
    }

    pub(crate) fn has_real_price(&self) -> bool {
        self.price.is_some_and(|it| it.source != PriceSource::Estimate)
    }

    /// The price of one of its nodes, which may be of another machine type than the next, and whether
    /// that is as real, or as much an estimate, as the group's.
    pub(super) fn hourly_of(&self, node: &Node, list: &PriceList) -> (f64, bool) {
        if self.template.as_ref().is_none_or(|it| is_same_machine(node, &it.node)) {
            return (self.hourly(), true);
        }
        let by_type = list.of(self.id(), Some(node));
        if let Some(hourly) = by_type.filter(|_| !list.groups.contains_key(self.id().as_str())) {
            return (hourly, self.has_real_price());
        }
        let size = ResourceWeights::default().value(&capacity_with_devices(node));
        (self.hourly() * size / self.node_size().max(f64::MIN_POSITIVE), !self.has_real_price())
    }

    /// What a node's CPU, memory and GPUs add up to.
    pub(crate) fn node_size(&self) -> f64 {
        self.template.as_ref().map_or(0.0, |it| ResourceWeights::default().value(&it.capacity))
    }
}

/// A price for each resource, so that amounts of different ones can be added up.
#[derive(Default)]
pub(crate) struct ResourceWeights {
    scarce: Vec<(Sym, f64)>,
}

impl ResourceWeights {
    /// Weights that also value devices which are wanted, or which only some of these machines have.
    /// The most that any one machine has of such a device is worth as much as its CPU and memory.
    pub(crate) fn for_machines<'a>(
        machines: impl Iterator<Item = &'a Resources> + Clone,
        is_wanted: impl Fn(&Sym) -> bool,
    ) -> Self {
        let mut weights = Self::default();
        for (name, _) in machines.clone().flat_map(Resources::extended) {
            let amounts = machines.clone().map(|machine| (machine.extended_amount(name), machine));
            let is_known = is_gpu(name) || weights.scarce.iter().any(|(known, _)| known == name);
            if !is_known
                && (is_wanted(name) || amounts.clone().any(|(amount, _)| amount == 0))
                && let Some((amount, machine)) = amounts.max_by_key(|(amount, _)| *amount)
            {
                weights.scarce.push((name.clone(), cpu_and_memory(machine) / amount.max(1) as f64));
            }
        }
        weights
    }

    /// What a node's CPU, memory and GPUs are each worth for an hour.
    pub(crate) fn parts(node: &Node) -> [f64; 3] {
        let capacity = capacity_with_devices(node);
        let cpu = capacity.cpu as f64 / 1000.0 * PER_CORE;
        let gpus = capacity.extended().iter().filter(|(name, _)| is_gpu(name));
        [cpu, cpu_and_memory(&capacity) - cpu, gpus.map(|it| it.1 as f64 * PER_GPU).sum()]
    }

    /// What these amounts are worth for an hour.
    pub(crate) fn value(&self, amounts: &Resources) -> f64 {
        let unit_price = |name: &Sym| match self.scarce.iter().find(|(known, _)| known == name) {
            Some((_, price)) => *price,
            None if is_gpu(name) => PER_GPU,
            None => 0.0,
        };
        let devices =
            amounts.extended().iter().map(|(name, amount)| unit_price(name) * *amount as f64);
        cpu_and_memory(amounts) + devices.sum::<f64>()
    }
}

fn is_gpu(name: &Sym) -> bool {
    keys::GPUS.contains(&name.as_str()) || *name == CLAIMED_GPUS
}

fn cpu_and_memory(amounts: &Resources) -> f64 {
    amounts.cpu as f64 / 1000.0 * PER_CORE + amounts.memory as f64 / f64::from(1 << 30) * PER_GIB
}
