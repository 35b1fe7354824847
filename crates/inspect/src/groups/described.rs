//! The `NodeGroups` file, which adds groups and changes known ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bellows_core::provider::Template;
use bellows_core::{Labels, Node, Resources, Taint, Time, keys};
use bellows_files::{Devices, Document, Error, did_you_mean};
use bellows_planner::{Cloud, Group, PlannerState};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::group_of;
use crate::World;

const DEFAULT_PODS: i64 = 110;
/// Firmware and the kernel keep some of the memory that a machine is sold with: up to this share.
const HIDDEN_MEMORY: f64 = 0.1;

/// Node groups, for planning with no provider.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeGroupsFile {
    /// These two were checked when the file was taken in.
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    /// The groups. One whose name is known already changes that group, in the fields that it gives.
    node_groups: Vec<GroupEntry>,
}

#[derive(Deserialize)]
pub(super) struct GroupEntry {
    /// The group's name.
    pub name: String,
    /// Its smallest size; by default 0.
    min: Option<u32>,
    /// Its largest size; by default 1000.
    max: Option<u32>,
    /// The price of one node for an hour.
    price: Option<f64>,
    /// The labels of its nodes. A node that has them all belongs to it.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// What a new node has. Only a group with no node needs it.
    capacity: Option<BTreeMap<String, String>>,
    /// What is left of that for pods, where it is less.
    #[serde(default)]
    allocatable: BTreeMap<String, String>,
    /// The taints of a new node, each as `KEY[=VALUE]:EFFECT`.
    taints: Option<Vec<String>>,
    /// The devices that a new node will publish, for each driver.
    devices: Option<Vec<Devices>>,
}

impl World {
    /// The entries of the files that can be read. Applying the others reports what is wrong.
    pub(super) fn described_groups(&self) -> Vec<GroupEntry> {
        let files = self.group_files.iter().filter_map(|it| it.decode::<NodeGroupsFile>().ok());
        files.flat_map(|file| file.node_groups).collect()
    }

    /// Adds the groups of the `NodeGroups` files, and applies their changes to known ones.
    pub fn add_described_groups(
        &self,
        cloud: &mut Cloud,
        state: &mut PlannerState,
        now: Time,
    ) -> Result<(), Error> {
        for document in &self.group_files {
            let entries = document.decode::<NodeGroupsFile>()?.node_groups;
            let mut names = BTreeSet::new();
            for (index, entry) in entries.iter().enumerate() {
                let place = Place { document, index };
                if entry.name.is_empty() || !names.insert(&entry.name) {
                    return Err(place.error("name", "each group needs a name of its own"));
                }
                let known = cloud.groups.iter().position(|group| *group.spec.id == *entry.name);
                let mut group = match known {
                    Some(at) => cloud.groups.remove(at),
                    None => self.new_group(entry, cloud, &place, now)?,
                };
                let members = self.members_of(&group);
                let newest = members.iter().map(|node| node.created).fold(now, Time::max);
                if let Some(next) = entry.declare_node(&mut group, &members, &place)? {
                    state.expect_next_node(&group.spec.id, next, newest);
                }
                entry.apply(&mut group, &place)?;
                cloud.groups.push(group);
            }
        }
        cloud.groups.sort_by(|a, b| a.spec.id.cmp(&b.spec.id));
        Ok(())
    }

    /// A group of the nodes that have the entry's labels and are in no other.
    fn new_group(
        &self,
        entry: &GroupEntry,
        cloud: &Cloud,
        place: &Place,
        now: Time,
    ) -> Result<Group, Error> {
        let instances = cloud.groups.iter().flat_map(|group| &group.spec.instances);
        let taken: BTreeSet<_> = instances.map(|instance| &instance.id).collect();
        let is_free = |node: &&Node| {
            entry.selects(node)
                && !node.provider_id.is_empty()
                && !taken.contains(&node.provider_id)
                && !cloud.claimed_nodes.contains_key(&node.name)
        };
        let nodes: Vec<_> = self.nodes().map(Arc::as_ref).filter(is_free).collect();
        if nodes.is_empty() && entry.capacity.is_none() {
            let hint = did_you_mean(&entry.name, cloud.groups.iter().map(|it| it.spec.id.as_str()));
            let why = "no group has this name, and no node has this group's labels";
            return Err(place.error("capacity", format!("is needed, since {why}{hint}")));
        }
        Ok(group_of(&entry.name, &nodes, now))
    }

    fn members_of(&self, group: &Group) -> Vec<&Node> {
        let ids: BTreeSet<_> = group.spec.instances.iter().map(|instance| &instance.id).collect();
        self.nodes().map(Arc::as_ref).filter(|node| ids.contains(&node.provider_id)).collect()
    }
}

struct Place<'a> {
    document: &'a Document,
    index: usize,
}

impl Place<'_> {
    fn error(&self, field: &str, message: impl ToString) -> Error {
        self.document.error(&format!("nodeGroups[{}].{field}", self.index), message.to_string())
    }

    fn amount(&self, list: &str, name: &str, text: &str) -> Result<i64, Error> {
        let (mut given, field) = (Resources::default(), format!("{list}.{name}"));
        given.set_quantity(name, text).map_err(|why| self.error(&field, why))?;
        let negative = || self.error(&field, format!("{text:?} is negative: give 0 or more"));
        Some(given.get(name)).filter(|amount| *amount >= 0).ok_or_else(negative)
    }
}

impl GroupEntry {
    pub(super) fn selects(&self, node: &Node) -> bool {
        !self.labels.is_empty()
            && self.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value))
    }

    fn apply(&self, group: &mut Group, place: &Place) -> Result<(), Error> {
        let spec = &mut group.spec;
        spec.min_size = self.min.unwrap_or(spec.min_size);
        spec.max_size = self.max.unwrap_or(spec.max_size);
        if spec.min_size > spec.max_size {
            return Err(place.error("min", format!("is above the maximum, {}", spec.max_size)));
        }
        if self.price.is_some_and(|price| price < 0.0) {
            return Err(place.error("price", "is negative"));
        }
        group.price = self.price.or(group.price);
        let Some(devices) = &self.devices else { return Ok(()) };
        let message = "needs capacity too: without it, a new node is a copy of an existing one";
        let template = group.declared.as_mut().ok_or_else(|| place.error("devices", message))?;
        let pools = &mut Arc::make_mut(template).node.devices;
        *pools = devices.iter().map(|it| it.0.clone()).collect();
        pools.sort_by(|a, b| a.driver.cmp(&b.driver));
        Ok(())
    }

    /// Gives the group the entry's template. Returns its node if that is unlike those it has had.
    fn declare_node(
        &self,
        group: &mut Group,
        members: &[&Node],
        place: &Place,
    ) -> Result<Option<Node>, Error> {
        let present = present_template(group, members);
        if present.is_none() && self.capacity.is_none() {
            return Ok(None);
        }
        let mut template = present.clone().unwrap_or_else(blank_template);
        let node = &mut template.node;
        if self.resize(node, place)? {
            // It is another machine, at another price.
            node.labels.remove(keys::INSTANCE_TYPE);
            node.labels.remove(keys::BETA_INSTANCE_TYPE);
            group.price = None;
        }
        self.reserve(node, place)?;
        self.labels.iter().for_each(|(key, value)| node.labels.insert(key, value));
        if let Some(taints) = &self.taints {
            let taints = taints.iter().map(|text| text.parse::<Taint>());
            node.taints =
                taints.collect::<Result<_, _>>().map_err(|it| place.error("taints", it))?;
        }
        let changed = present.filter(|present| present.node != *node).map(|_| node.clone());
        if changed.is_some() || self.capacity.is_some() {
            group.declared = Some(Arc::new(template));
        }
        Ok(changed)
    }

    /// Sets the amounts that the entry gives, and says whether the CPU, memory or GPUs changed.
    fn resize(&self, node: &mut Node, place: &Place) -> Result<bool, Error> {
        let Some(amounts) = &self.capacity else { return Ok(false) };
        let mut is_other_machine = false;
        for (name, text) in amounts {
            let (amount, has) = (place.amount("capacity", name, text)?, node.capacity.get(name));
            let hidden = if name == "memory" { (amount as f64 * HIDDEN_MEMORY) as i64 } else { 0 };
            if !(node.allocatable.get(name)..=has.saturating_add(hidden)).contains(&amount) {
                node.capacity.set(name, amount);
                node.allocatable.set(name, amount);
                is_other_machine |=
                    ["cpu", "memory"].iter().chain(&keys::GPUS).any(|it| it == name);
            }
        }
        if node.capacity.cpu <= 0 || node.capacity.memory <= 0 {
            return Err(place.error("capacity", "needs cpu and memory above 0"));
        }
        Ok(is_other_machine)
    }

    fn reserve(&self, node: &mut Node, place: &Place) -> Result<(), Error> {
        for (name, text) in &self.allocatable {
            let amount = place.amount("allocatable", name, text)?;
            if amount > node.capacity.get(name) {
                return Err(
                    place.error(&format!("allocatable.{name}"), "is more than the capacity")
                );
            }
            node.allocatable.set(name, amount);
        }
        Ok(())
    }
}

fn blank_template() -> Template {
    let mut capacity = Resources::default();
    capacity.pods = DEFAULT_PODS;
    Template::new([(keys::OS, "linux")].into_iter().collect(), Vec::new(), capacity)
}

/// What the group launches so far: its template, with what its nodes have in common, or else that.
fn present_template(group: &Group, members: &[&Node]) -> Option<Template> {
    let declared = group.declared.as_deref().cloned();
    let Some(newest) = members.iter().max_by_key(|node| node.created) else { return declared };
    let mut labels: Labels = newest.labels.clone();
    labels.retain(|key, _| members.iter().all(|node| node.labels.get(key).is_some()));
    let mut template = declared.unwrap_or_else(|| {
        let mut taints = newest.taints.clone();
        taints.retain(|taint| members.iter().all(|node| node.taint(&taint.key).is_some()));
        let mut template = Template::new(Labels::default(), taints, newest.capacity.clone());
        template.node.allocatable.clone_from(&newest.allocatable);
        template
    });
    template.node.labels.fill_from(&labels);
    Some(template)
}
