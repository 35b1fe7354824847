//! The nodes that a plan orders, held against every limit.

use bellows_core::Node;

use crate::cluster_state::{ClusterState, Usage};
use crate::objections::Objections;
use crate::plan::Obstacle;

#[derive(Clone)]
pub(crate) struct Orders<'a> {
    cluster: &'a ClusterState<'a>,
    /// By group: how many nodes, and how many of those for no pod.
    counts: Vec<(u32, u32)>,
    usage: Usage<'a>,
}

impl<'a> Orders<'a> {
    pub(crate) fn new(cluster: &'a ClusterState<'a>) -> Self {
        Self { cluster, counts: vec![(0, 0); cluster.groups.len()], usage: cluster.most_usage() }
    }

    pub(crate) fn count(&self, group: usize) -> u32 {
        self.counts[group].0
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counts.iter().all(|it| it.0 == 0)
    }

    pub(super) fn for_minimum(&self, group: usize) -> u32 {
        self.counts[group].1
    }

    /// The group's target size, with what has been ordered.
    pub(crate) fn size(&self, group: usize) -> u32 {
        self.cluster.groups[group].cloud.spec.target_size.saturating_add(self.count(group))
    }

    pub(crate) fn add(&mut self, group: usize, count: u32) {
        self.counts[group].0 += count;
        if let Some(template) = &self.cluster.groups[group].template {
            self.usage.add(&template.node, count.into());
        }
    }

    /// Imagines a node gone, as far as the cluster's limits go.
    pub(super) fn release(&mut self, node: &Node) {
        self.usage.add(node, -1);
    }

    /// The groups that have grown since `before`, and what that costs an hour.
    pub(super) fn since(&self, before: &Self) -> (Vec<usize>, f64) {
        let added = |group: usize| self.count(group) - before.count(group);
        let grown: Vec<_> = (0..self.counts.len()).filter(|it| added(*it) > 0).collect();
        let cost =
            grown.iter().map(|it| self.cluster.groups[*it].hourly() * f64::from(added(*it))).sum();
        (grown, cost)
    }

    pub(super) fn add_for_minimum(&mut self, group: usize, count: u32) {
        self.add(group, count);
        self.counts[group].1 += count;
    }

    /// How many nodes the group grows by at a time, or why it may grow no further.
    pub(crate) fn next_step(&self, index: usize) -> Result<u32, Obstacle> {
        self.check_step(index, &mut Err)
    }

    pub(crate) fn check_step(
        &self,
        index: usize,
        object: &mut impl Objections<Obstacle>,
    ) -> Result<u32, Obstacle> {
        let (group, settings) =
            (&self.cluster.groups[index], &self.cluster.input.settings.scale_up);
        let spec = &group.cloud.spec;
        if let Some(why) = &group.cloud.unreadable {
            object(Obstacle::Unreadable(why.clone()))?;
        }
        let template = group.template.as_ref().ok_or(Obstacle::NoTemplate)?;
        if let Some(backoff) = &group.backoff {
            object(Obstacle::BackedOff(Box::new(backoff.clone())))?;
        }
        if !group.may_grow {
            object(Obstacle::Unhealthy)?;
        }
        if spec.target_size == 0 && !settings.from_zero {
            object(Obstacle::AtZero)?;
        }
        let headroom = spec.max_size.saturating_sub(self.size(index));
        if headroom == 0 {
            object(Obstacle::MaxSize(spec.max_size))?;
        }
        // The increase would land on another size than the one that was read, and miss the maximum.
        if group.is_zero_or_max() && group.cloud.changing {
            object(Obstacle::Unreadable("a change to it is under way".into()))?;
        }
        let (step, most) =
            (if group.is_zero_or_max() { headroom } else { 1 }, settings.max_nodes_per_scale_up);
        if most > 0 && self.count(index).saturating_add(step) > most {
            object(Obstacle::Limit("--max-nodes-per-scaleup"))?;
        }
        self.usage.check_adding(&template.node, step, object).map(|()| step)
    }
}
