//! The state of the cluster and its groups, as the planner found it.

use std::sync::Arc;

use bellows_core::provider::{Failure, GroupId};
use bellows_core::{LabelSet, Node, Sym, Time, keys};
use rustc_hash::FxHashMap;

/// The cluster as a whole.
#[derive(Debug, Clone, Default)]
pub struct ClusterReport {
    /// Whether few enough nodes are unready for scaling to go on.
    pub healthy: bool,
    /// Its nodes, those outside all groups included.
    pub nodes: NodeCounts,
    /// The CPU capacity of its nodes, in millicores.
    pub cpu: i64,
    /// The memory capacity of its nodes, in bytes.
    pub memory: i64,
    /// What the groups' machines cost.
    pub bill: Bill,
}

/// The machines that are paid for: those that the groups have, or have been asked for.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Bill {
    /// One for each node, and one for each group's machines that have no node yet.
    pub items: Vec<BillItem>,
}

/// One node, or the machines of a group that have none.
#[derive(Debug, Clone, PartialEq)]
pub struct BillItem {
    /// An index into the plan's groups.
    pub group: usize,
    /// The node's name.
    pub node: Option<Sym>,
    /// How many machines.
    pub machines: u32,
    /// The price of an hour of them all. It is zero if nothing is known of their group.
    pub hourly: f64,
    /// Whether that is an estimate, or is missing.
    pub estimated: bool,
}

impl Bill {
    /// The price of an hour.
    pub fn hourly(&self) -> f64 {
        self.items.iter().fold(0.0, |sum, item| sum + item.hourly)
    }

    /// Whether any price is an estimate, or is missing.
    pub fn is_estimated(&self) -> bool {
        self.items.iter().any(|item| item.estimated)
    }

    /// The items of the nodes, by name.
    pub fn by_node(&self) -> FxHashMap<&Sym, &BillItem> {
        self.items.iter().filter_map(|item| Some((item.node.as_ref()?, item))).collect()
    }
}

/// One node group.
#[derive(Debug, Clone)]
pub struct GroupReport {
    /// Its name.
    pub id: GroupId,
    /// The smallest size allowed.
    pub min_size: u32,
    /// The largest size allowed.
    pub max_size: u32,
    /// The size that the cloud aims for.
    pub target_size: u32,
    /// Its nodes.
    pub nodes: NodeCounts,
    /// The names of its nodes.
    pub members: Vec<Sym>,
    /// How many nodes are on their way, registered or not.
    pub upcoming: u32,
    /// Whether few enough of its nodes are unready.
    pub healthy: bool,
    /// Why it is not being grown for now.
    pub backoff: Option<BackoffReport>,
    /// What its next node should look like.
    pub template: Option<Arc<Node>>,
    /// The GPUs of each node.
    pub gpus: Option<Gpus>,
    /// What each node costs.
    pub price: Option<Price>,
}

/// Nodes and instances by state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct NodeCounts {
    /// Nodes that can run pods.
    pub ready: u32,
    /// Young nodes that cannot yet.
    pub not_started: u32,
    /// Older nodes that cannot.
    pub unready: u32,
    /// Those of the unready that only lack their GPUs.
    pub resource_unready: u32,
    /// Suspended nodes.
    pub suspended: u32,
    /// Nodes that are being removed.
    pub being_deleted: u32,
    /// Instances that have no node yet.
    pub unregistered: u32,
    /// Instances that have had no node for too long.
    pub long_unregistered: u32,
}

impl NodeCounts {
    /// How many Node objects there are.
    pub fn registered(&self) -> u32 {
        self.ready + self.not_started + self.unready + self.suspended + self.being_deleted
    }
}

/// A pause in growing a group, after a failure.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BackoffReport {
    /// When it ends.
    pub until: Time,
    /// The failure.
    pub failure: Failure,
}

/// The GPUs of a node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gpus {
    /// The resource that pods ask for, or the driver that they claim from.
    pub resource: Sym,
    /// The value of the provider's GPU label. Without one it is that driver, or else empty.
    pub model: String,
    /// How many. Zero on a labelled node whose driver has not started.
    pub count: i64,
}

impl Gpus {
    pub(crate) fn of(node: &Node, label: Option<&Sym>) -> Option<Self> {
        let model = label.and_then(|label| node.labels.label(label)).map(Sym::as_str);
        let offered =
            node.allocatable.extended().iter().find(|it| keys::GPUS.contains(&it.0.as_str()));
        let mut pools =
            node.devices.iter().filter(|pool| pool.has_gpus() && pool.units() > 0).peekable();
        let (resource, count, model) = match (offered, pools.peek().copied()) {
            (Some((name, count)), _) => (name.clone(), *count, model.unwrap_or_default()),
            (None, Some(first)) => (
                first.driver.clone(),
                pools.map(|it| it.units() as i64).sum(),
                model.unwrap_or(&first.driver),
            ),
            (None, None) => {
                let model = model?;
                (keys::NVIDIA_GPU.into(), 0, model)
            }
        };
        Some(Self { resource, model: model.to_owned(), count })
    }
}

/// What a node costs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Price {
    /// The price of an hour.
    pub hourly: f64,
    /// Who says so.
    pub source: PriceSource,
}

/// Where a price comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PriceSource {
    /// The cloud provider.
    Provider,
    /// The user's `--config` file.
    Config,
    /// An estimate from the node's resources.
    Estimate,
}
