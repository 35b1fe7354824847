//! Node groups where no provider tells of them: from a file, or from the nodes' labels.

mod described;

use std::collections::{BTreeMap, BTreeSet};

use bellows_core::provider::{GroupSpec, Instance, InstanceState, NodeGroup};
use bellows_core::{Node, Time};
use bellows_files::did_you_mean;
use bellows_planner::{Cloud, Group};

use crate::World;

const DEFAULT_MAX: u32 = 1000;

impl World {
    /// Makes groups of the nodes' labels. A node with the labels of a described group is that one's.
    pub fn infer_groups(&mut self, pool_labels: &[&str], now: Time) -> Cloud {
        self.identify_nodes();
        let described = self.described_groups();
        let mut pools = self.pools(pool_labels);
        let mut groups: BTreeMap<String, Vec<&Node>> = BTreeMap::new();
        for node in self.nodes() {
            let entry = described.iter().find(|entry| entry.selects(node));
            let name = entry.map(|it| it.name.clone()).or_else(|| pools.remove(node.name.as_str()));
            name.into_iter().for_each(|name| groups.entry(name).or_default().push(node));
        }
        let is_inferred = |name: &String| described.iter().all(|entry| entry.name != *name);
        let assumption = if groups.keys().any(is_inferred) {
            Some(format!(
                "Groups are inferred from node labels, with sizes 0 to {DEFAULT_MAX} unless --nodes says otherwise."
            ))
        } else {
            let none =
                "No node has a label that names a group. Describe the groups in a NodeGroups file.";
            described.is_empty().then(|| none.to_owned())
        };
        let groups = groups.iter().map(|(name, nodes)| group_of(name, nodes, now)).collect();
        self.assumptions.extend(assumption);
        Cloud { groups, ..Cloud::default() }
    }

    /// The group that each node's labels name, by the node's name.
    fn pools(&self, pool_labels: &[&str]) -> BTreeMap<&str, String> {
        let mut pools: BTreeMap<&str, BTreeMap<[&str; 2], Vec<&Node>>> = BTreeMap::new();
        for node in self.nodes().filter(|node| !node.is_control_plane()) {
            let pool = pool_labels.iter().find_map(|key| node.labels.get(key));
            if let Some(pool) = pool.or(node.instance_type()) {
                let shape = [node.instance_type(), node.zone()].map(Option::unwrap_or_default);
                pools.entry(pool).or_default().entry(shape).or_default().push(node);
            }
        }
        let mut names = BTreeMap::new();
        for (pool, shapes) in &pools {
            // The nodes of one group must be alike, so a mixed pool is split by what differs.
            let differs =
                |at: &usize| shapes.keys().map(|it| it[*at]).collect::<BTreeSet<_>>().len() > 1;
            for (shape, nodes) in shapes {
                let parts = (0..2).filter(differs).map(|at| format!("/{}", shape[at]));
                let name = format!("{pool}{}", parts.collect::<String>());
                names.extend(nodes.iter().map(|node| (node.name.as_str(), name.clone())));
            }
        }
        names
    }
}

/// Gives groups the sizes of `--nodes`, of which the last holds. Returns a complaint for each
/// name that no group has.
pub fn limit_groups(cloud: &mut Cloud, limits: &[GroupSpec]) -> Vec<String> {
    let mut complaints = Vec::new();
    for GroupSpec { min_size, max_size, name } in limits {
        match cloud.groups.iter_mut().find(|group| *group.spec.id == **name) {
            Some(Group { spec, .. }) => (spec.min_size, spec.max_size) = (*min_size, *max_size),
            None => {
                let hint = did_you_mean(name, cloud.groups.iter().map(|it| it.spec.id.as_str()));
                complaints.push(format!("--nodes: no group is named {name:?}{hint}"));
            }
        }
    }
    complaints
}

fn group_of(name: &str, nodes: &[&Node], now: Time) -> Group {
    let instance =
        |node: &&Node| Instance { id: node.provider_id.clone(), state: InstanceState::Running };
    // Two nodes with one provider id are one machine.
    let mut ids = BTreeSet::new();
    let instances: Vec<_> =
        nodes.iter().filter(|it| ids.insert(&it.provider_id)).map(instance).collect();
    let spec = NodeGroup {
        id: name.into(),
        max_size: DEFAULT_MAX.max(instances.len() as u32),
        target_size: instances.len() as u32,
        instances,
        ..NodeGroup::default()
    };
    Group { spec, read_at: now, ..Group::default() }
}
