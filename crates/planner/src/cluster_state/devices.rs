//! The devices that a group's next node will publish.
//!
//! What its nodes have published comes first, then what the user declares, then what the provider does.
//!
//! Of several nodes, the one with the most devices is the model. A device taint is left out unless
//! every device has it. Attributes with `uuid` or `serial` in their names get new values, so a
//! claim for one particular device buys no node.

use std::sync::Arc;

use bellows_core::devices::{Attribute, Device, DevicePool};
use bellows_core::{Node, Resources, Sym, Taint};
use bellows_scheduling::free_capacity::amounts;

use super::GroupState;
use crate::input::Input;
use crate::settings::DeclaredDevices;

pub(super) type Pools = Vec<Arc<DevicePool>>;

/// The name under which the GPUs of every driver count toward a node's worth.
pub(super) const CLAIMED_GPUS: &str = "claimed GPUs";
/// Attributes with these in their names identify one piece of hardware.
const IDENTIFYING: [&str; 2] = ["uuid", "serial"];

/// The pools of whichever of these nodes has the most devices, since a driver leaves out a broken
/// one. A taint stays only if it cannot be about one device's health: all of them have it.
pub(super) fn learn(witnesses: &[&Node], is_new: bool) -> Pools {
    let count = |node: &&&Node| usable(node).map(|pool| pool.devices.len()).sum::<usize>();
    let Some(richest) = witnesses.iter().rev().max_by_key(count) else { return Pools::new() };
    let as_new = |(index, pool): (usize, &Arc<DevicePool>)| {
        let pools =
            witnesses.iter().flat_map(|it| usable(it)).filter(|it| it.driver == pool.driver);
        let is_everywhere = |taint: &&Taint| {
            (is_new || witnesses.len() > 1)
                && pools.clone().flat_map(|it| &it.devices).all(|it| it.taints.contains(taint))
        };
        let device = |old: &Arc<Device>| Device {
            attributes: old
                .attributes
                .iter()
                .map(|(name, it)| (name.clone(), anonymous(name, it)))
                .collect(),
            taints: old.taints.iter().filter(is_everywhere).cloned().collect(),
            reach: Default::default(),
            ..Device::clone(old)
        };
        let devices = pool.devices.iter().map(device).collect();
        let mut new = DevicePool::new(&pool.driver, devices, pool.shared_counters.clone());
        new.name = format!("new-{index:03}").into();
        Arc::new(new)
    };
    usable(richest).enumerate().map(as_new).collect()
}

/// A claim for one particular device must not buy a node. Values that were equal stay so.
fn anonymous(name: &Sym, attribute: &Attribute) -> Attribute {
    match attribute {
        Attribute::String(id) if IDENTIFYING.iter().any(|it| name.to_lowercase().contains(it)) => {
            Attribute::String(format!("new-{id}").into())
        }
        other => other.clone(),
    }
}

fn usable(node: &Node) -> impl Iterator<Item = &Arc<DevicePool>> + Clone {
    node.devices.iter().filter(|pool| pool.problem.is_none() && !pool.devices.is_empty())
}

/// Adds the pools of the drivers that have none among `pools` yet.
pub(super) fn fill<'a>(pools: &mut Pools, others: impl IntoIterator<Item = &'a Arc<DevicePool>>) {
    let known = pools.len();
    for other in others {
        if pools[..known].iter().all(|it| it.driver != other.driver) {
            pools.push(other.clone());
        }
    }
}

/// Gives a node that is starting the pools that its drivers have yet to publish in full.
pub(super) fn complete(node: &mut Node, template: &Node) {
    let pending: Vec<_> =
        template.devices.iter().filter(|it| lacks(node, template, &it.driver)).cloned().collect();
    node.devices.retain(|own| pending.iter().all(|it| it.driver != own.driver));
    node.devices.extend(pending);
}

/// Whether the node has fewer complete pools of a driver than the other.
pub(super) fn lacks(node: &Node, other: &Node, driver: &Sym) -> bool {
    let pools = |it: &Node| usable(it).filter(|pool| pool.driver == *driver).count();
    pools(node) < pools(other)
}

impl GroupState<'_> {
    /// The user's pools for the group, and the provider's for other drivers.
    pub(super) fn declared_devices(&self, input: &Input<'_>) -> Pools {
        let names_it = |it: &&DeclaredDevices| it.groups.iter().any(|it| it.matches(self.id()));
        let mut pools: Pools =
            input.settings.devices.iter().filter(names_it).map(|it| it.pool.clone()).collect();
        fill(&mut pools, self.cloud.declared.iter().flat_map(|it| &it.node.devices));
        // Allocations tell the pools of one driver apart by name.
        for index in 1..pools.len() {
            if pools[..index]
                .iter()
                .any(|it| (&it.driver, &it.name) == (&pools[index].driver, &pools[index].name))
            {
                Arc::make_mut(&mut pools[index]).name = format!("declared-{index:03}").into();
            }
        }
        pools
    }
}

/// A node's capacity, with each driver's devices as one more resource, so that they count in its worth.
pub(crate) fn capacity_with_devices(node: &Node) -> Resources {
    let mut capacity = node.capacity.clone();
    // GPUs that a device plugin offers too are in the capacity already.
    let has_plugin = amounts(&capacity)[2] > 0;
    for pool in node.devices.iter().filter(|pool| !(has_plugin && pool.has_gpus())) {
        let name = if pool.has_gpus() { CLAIMED_GPUS } else { &pool.driver };
        capacity.set(name, capacity.get(name).saturating_add(pool.units() as i64));
    }
    capacity
}
