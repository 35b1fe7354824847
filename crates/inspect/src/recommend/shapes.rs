//! Machine shapes that might suit a group's pods better than its own.
//!
//! No provider lists the machines that it could have, so these are the usual sizes around the
//! group's, and their prices are estimates.

use std::cmp::Ordering;
use std::fmt::Write;
use std::sync::Arc;

use bellows_core::provider::{NodeGroup, Template};
use bellows_core::{Node, Resources, Sym, keys};
use bellows_planner::cost::list_price;
use bellows_planner::{Cloud, Group, GroupReport, PriceSource};
use bellows_scheduling::Snapshot;
use serde_json::json;

use super::Basis;
use crate::cost::Units;

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
/// Those of compute-optimized, general-purpose and memory-optimized machines.
const GIB_PER_CORE: [i64; 3] = [2, 4, 8];
const CORES: [i64; 6] = [2, 4, 8, 16, 32, 64];
/// A shape has at most this many times as many cores as the group's, or as few.
const MOST_RESIZE: i64 = 4;
const SHAPES_OF_A_GROUP: usize = 2;
/// A shape is tried only if its pods' requests add up to less than this share of the present cost.
const WORTH_TRYING: f64 = 0.95;
/// A machine shows at least this share of the memory that it is sold with.
const VISIBLE_MEMORY: f64 = 0.85;
const DEFAULT_MAX: u32 = 1000;

/// A group that does not exist.
#[derive(Debug, Clone)]
pub(super) struct Shape {
    pub(super) name: Sym,
    /// The group whose labels, taints and rate it has.
    pub(super) like: Sym,
    pub(super) cores: i64,
    pub(super) gib: i64,
    /// The group's real price, scaled. Without one, the planner estimates both alike.
    pub(super) price: Option<f64>,
    node: Box<Node>,
}

/// What a group's pods ask for.
#[derive(Default)]
struct Needs {
    all: Resources,
    largest: Resources,
    /// The most that any one node's DaemonSets take, and its static pods.
    daemons: Resources,
    static_pods: Resources,
}

/// The best few for each group, by adding up requests. Those that could save the most come first.
pub(super) fn promising(basis: &Basis) -> Vec<Shape> {
    let of_group = |group| for_group(group, basis).unwrap_or_default();
    let mut shapes: Vec<_> = basis.plan.groups.iter().flat_map(of_group).collect();
    shapes.sort_by(|a, b| b.0.total_cmp(&a.0));
    shapes.into_iter().map(|(_, shape)| shape).collect()
}

fn for_group(group: &GroupReport, basis: &Basis) -> Option<Vec<(f64, Shape)>> {
    let (node, price) = (group.template.as_deref()?, group.price?);
    let needs = Needs::of(group, basis.snapshot);
    // Machines with devices come in few shapes, whose prices do not follow from their size.
    let is_special = |it: &(Sym, i64)| needs.all.extended_amount(&it.0) > 0;
    if group.gpus.is_some()
        || !node.devices.is_empty()
        || node.capacity.extended().iter().any(is_special)
    {
        return None;
    }
    let rate = price.hourly / list_price(&node.capacity).max(f64::MIN_POSITIVE);
    let now = needs.nodes(&usable(node, &needs.static_pods))? * price.hourly;
    let own = node.capacity.cpu / 1000;
    let near = CORES.into_iter().filter(|it| *it * MOST_RESIZE >= own && *it / MOST_RESIZE <= own);
    let sizes = near.flat_map(|cores| GIB_PER_CORE.map(|ratio| (cores, cores * ratio)));
    let mut shapes = Vec::new();
    for (cores, gib) in sizes {
        let mut new = resized(node, cores, gib);
        new.allocatable = usable(&new, &needs.static_pods);
        let hourly = Units::of(rate * list_price(&new.capacity)).amount();
        let name = Sym::from(format!("{}-{cores}cpu-{gib}gib", group.id));
        let cost = needs.nodes(&new.allocatable).map(|nodes| nodes * hourly);
        if let Some(cost) = cost.filter(|cost| *cost < now * WORTH_TRYING)
            && basis.cloud.position(&name).is_none()
        {
            let price = (price.source != PriceSource::Estimate).then_some(hourly);
            shapes.push((
                now - cost,
                Shape { name, like: group.id.clone(), cores, gib, price, node: new.into() },
            ));
        }
    }
    // Of two that cost the same, the larger packs better.
    shapes.sort_by_key(|(saving, shape)| (-(saving * 1e4).round() as i64, -shape.cores));
    shapes.truncate(SHAPES_OF_A_GROUP);
    Some(shapes)
}

/// A NodeGroups file cannot list static pods, so their room is taken off what is allocatable.
fn usable(node: &Node, static_pods: &Resources) -> Resources {
    let mut usable = node.allocatable.clone();
    usable -= static_pods;
    usable
}

/// The system keeps as much of it as of the present machine, or the same share if that is more.
fn resized(node: &Node, cores: i64, gib: i64) -> Node {
    let (has, usable) = (&node.capacity, &node.allocatable);
    let own_cores = (has.cpu as f64 / 1000.0).max(1.0);
    let per_core = has.memory as f64 / GIB as f64 / own_cores;
    let visible =
        Some(per_core / per_core.ceil()).filter(|it| *it >= VISIBLE_MEMORY).unwrap_or(1.0);
    let (cpu, memory) = (cores * 1000, ((gib * GIB) as f64 * visible) as i64 / MIB * MIB);
    let left = |new: i64, old: i64, usable: i64| {
        let growth = (new as f64 / old.max(1) as f64).max(1.0);
        new.saturating_sub((old.saturating_sub(usable).max(0) as f64 * growth).ceil() as i64)
    };
    let mut new = node.clone();
    (new.capacity.cpu, new.capacity.memory) = (cpu, memory);
    new.allocatable.cpu = left(cpu, has.cpu, usable.cpu);
    new.allocatable.memory = left(memory, has.memory, usable.memory) / MIB * MIB;
    new.labels.retain(|key, _| *key != keys::HOSTNAME && !key.ends_with("/instance-type"));
    new.labels.insert(keys::INSTANCE_TYPE, format!("{cores}cpu-{gib}gib"));
    new
}

impl Needs {
    fn of(group: &GroupReport, snapshot: &Snapshot) -> Self {
        let mut needs = Self::default();
        for id in group.members.iter().filter_map(|name| snapshot.node_id(name)) {
            let (mut daemons, mut static_pods) = (Resources::default(), Resources::default());
            for class in snapshot.pods_on(id).iter().map(|pod| &pod.class) {
                if class.is_static {
                    static_pods += &class.requests;
                } else if class.is_daemon() {
                    daemons += &class.requests;
                } else {
                    needs.all += &class.requests;
                    needs.largest.raise_to(&class.requests);
                }
            }
            needs.daemons.raise_to(&daemons);
            needs.static_pods.raise_to(&static_pods);
        }
        needs
    }

    /// How many such nodes the pods need at the least. `None` if one of them fits on none.
    fn nodes(&self, allocatable: &Resources) -> Option<f64> {
        let mut free = allocatable.clone();
        free -= &self.daemons;
        let pairs =
            [(self.all.cpu, free.cpu), (self.all.memory, free.memory), (self.all.pods, free.pods)];
        let counts = pairs.into_iter().map(|(needed, free)| needed as f64 / free.max(1) as f64);
        (free.holds(&self.largest) > 0).then(|| counts.fold(0.0, f64::max).ceil())
    }
}

impl Shape {
    /// Adds the group as its [`yaml`](Self::yaml) would.
    pub(super) fn add_to(&self, cloud: &mut Cloud) {
        let Node { labels, taints, capacity, allocatable, .. } = Node::clone(&self.node);
        let mut template = Template::new(labels, taints, capacity);
        template.node.allocatable = allocatable;
        cloud.groups.push(Group {
            spec: NodeGroup {
                id: self.name.clone(),
                max_size: DEFAULT_MAX,
                ..NodeGroup::default()
            },
            declared: Some(Arc::new(template)),
            price: self.price,
            ..Group::default()
        });
        cloud.groups.sort_by(|a, b| a.spec.id.cmp(&b.spec.id));
    }

    /// A NodeGroups file. Every value is JSON, which YAML reads as it is.
    pub(super) fn yaml(&self) -> String {
        let amounts = |it: &Resources| -> serde_json::Value {
            it.iter().map(|(name, amount)| (name, Resources::format(name, amount))).collect()
        };
        let taints: Vec<_> = self.node.taints.iter().map(ToString::to_string).collect();
        let mut fields: Vec<(&str, serde_json::Value)> = vec![
            ("capacity", amounts(&self.node.capacity)),
            ("allocatable", amounts(&self.node.allocatable)),
            ("labels", json!(self.node.labels.to_api())),
        ];
        fields.extend((!taints.is_empty()).then(|| ("taints", json!(taints))));
        fields.extend(self.price.map(|price| ("price", json!(price))));
        let mut yaml = "apiVersion: bellows/v1\nkind: NodeGroups\nnodeGroups:\n".to_owned();
        _ = writeln!(yaml, "- name: {}", json!(self.name));
        fields.into_iter().for_each(|(field, value)| _ = writeln!(yaml, "  {field}: {value}"));
        yaml
    }
}

/// The name tells shapes apart.
impl Ord for Shape {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name.cmp(&other.name)
    }
}

impl PartialOrd for Shape {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Shape {}
