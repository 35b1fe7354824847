//! What becomes of a node group: whether it grows or shrinks, and what keeps it from either.

use std::collections::BTreeMap;

use bellows_core::{Node, Resources, Sym, keys};
use bellows_planner::ScaleUpStatus;

use super::{Alike, Explainer, Explanation, NextNode, quantities};
use crate::report::Obstacle;
use crate::report::text::counted;

impl Explainer<'_> {
    /// Explains a node group.
    pub fn group(&self, name: &str) -> Explanation {
        let about = |reason, message| self.about(format!("group/{name}"), reason, message);
        let mut groups = self.plan.groups.iter().zip(&self.diagnosis.groups);
        let Some((group, diagnosis)) = groups.find(|it| it.0.name == name) else {
            return about("NotExamined", "was not examined".into());
        };
        let goes = |node: &&Sym| {
            self.removals.contains_key(node.as_str())
                || self.replacements.contains_key(node.as_str())
        };
        let going = diagnosis.members.iter().filter(goes).count();
        let loses = format!("loses {}", counted(going, "node"));
        let explanation = match self.plan.scale_ups.iter().find(|it| it.group == name) {
            Some(growth) if going > 0 => {
                about("Grows", format!("grows {}, and {loses}", growth.purpose()))
            }
            Some(growth) => about("Grows", format!("grows {}", growth.purpose())),
            None if going > 0 => about("Shrinks", loses),
            None => about("Steady", "neither grows nor shrinks now".into()),
        };
        Explanation {
            group: Some(group.clone()),
            next_node: diagnosis.next_node.as_ref().map(|(node, free)| NextNode::new(node, free)),
            obstacles: diagnosis.obstacles.iter().map(|why| Obstacle::new(name, why)).collect(),
            pods: self.pending_for(name),
            nodes: self.members(&diagnosis.members),
            ..explanation
        }
    }

    /// The pods that the group grows for, then those that nothing helps, the nearest miss first.
    fn pending_for(&self, group: &str) -> Vec<Alike> {
        let served = ScaleUpStatus::TriggersScaleUp(group.into()).to_string();
        let mut found = Vec::new();
        for (at, pending) in self.plan.pending.iter().enumerate() {
            let fits = self.diagnosis.pending.get(&at).filter(|_| !pending.obstacles.is_empty());
            let own = fits.into_iter().flatten().find(|it| it.group == group);
            let (distance, message) = match own {
                Some(own) => (
                    own.fit.as_ref().map_or(0.0, |it| it.distance()),
                    "is pending: no group can add a node for it".to_owned(),
                ),
                None if pending.message == served => (-1.0, format!("is pending: {served}")),
                None => continue,
            };
            let obstacles = own.map(Obstacle::all_of).unwrap_or_default();
            let explanation =
                Explanation { obstacles, ..self.about(String::new(), pending.reason.0, message) };
            found.push((distance, Alike::new(pending.pods.clone(), explanation)));
        }
        found.sort_by(|a, b| a.0.total_cmp(&b.0));
        found.into_iter().map(|it| it.1).collect()
    }

    /// The nodes that are nearest to going come first.
    fn members(&self, names: &[Sym]) -> Vec<Alike> {
        let (mut alike, mut names) = (BTreeMap::new(), Vec::from_iter(names));
        names.sort();
        for (name, id) in names.into_iter().filter_map(|it| Some((it, self.snapshot.node_id(it)?)))
        {
            let node = self.node(id);
            let is_needed = self.kept.get(name.as_str()).is_some_and(|it| !it.unneeded);
            let blockers = Vec::from_iter(node.blockers.iter().map(|it| it.message.clone()));
            let key = (is_needed, blockers.len(), node.message.clone(), blockers);
            alike
                .entry(key)
                .or_insert_with(|| Alike::new(Vec::new(), node))
                .names
                .push(name.to_string());
        }
        alike.into_values().collect()
    }
}

impl NextNode {
    fn new(node: &Node, free: &Resources) -> Self {
        let mut labels = node.labels.to_api();
        labels.remove(keys::HOSTNAME);
        Self {
            free: quantities(free),
            labels,
            taints: node.taints.iter().map(ToString::to_string).collect(),
        }
    }
}
