//! How much may still go before a group or the cluster is too small.

use super::candidates::Candidate;
use crate::cluster_state::{ClusterState, Usage};
use crate::objections::Objections;
use crate::plan::UnremovableReason;

#[derive(Clone)]
pub(super) struct Minimums<'a> {
    cluster: &'a ClusterState<'a>,
    /// By group.
    sizes: Vec<u32>,
    usage: Usage<'a>,
}

impl<'a> Minimums<'a> {
    pub(super) fn new(cluster: &'a ClusterState<'a>) -> Self {
        // Nodes that are only on their way may never come, so they do not make up a minimum.
        let sizes = cluster.groups.iter().map(|it| it.lasting_size.saturating_sub(it.awaited));
        Self { cluster, sizes: sizes.collect(), usage: cluster.least_usage() }
    }

    /// How many nodes the group has above its minimum.
    pub(super) fn spare(&self, group: usize) -> u32 {
        self.sizes[group].saturating_sub(self.cluster.groups[group].cloud.spec.min_size)
    }

    pub(super) fn check(&self, candidate: &Candidate<'_>) -> Result<(), UnremovableReason> {
        self.check_each(candidate, &mut Err)
    }

    pub(super) fn check_each(
        &self,
        candidate: &Candidate<'_>,
        object: &mut impl Objections<UnremovableReason>,
    ) -> Result<(), UnremovableReason> {
        if self.spare(candidate.group) == 0 {
            let least = self.cluster.groups[candidate.group].cloud.spec.min_size;
            object(UnremovableReason::MinSize(least))?;
        }
        self.usage.check_removing(&candidate.member.node, object)
    }

    /// Checks the cluster's minimums alone.
    pub(super) fn check_limits(&self, candidate: &Candidate<'_>) -> Result<(), UnremovableReason> {
        self.usage.check_removing(&candidate.member.node, &mut Err)
    }

    /// Checks that a group of this many nodes fewer would be within one of every similar group that
    /// is free to shrink.
    pub(super) fn stays_level(&self, group: usize, fewer: u32) -> Result<(), UnremovableReason> {
        let groups = &self.cluster.groups;
        let is_larger = |other: &usize| {
            groups[*other].similar == groups[group].similar
                && self.spare(*other) > 0
                && self.sizes[*other] > self.sizes[group].saturating_sub(fewer) + 1
        };
        let others = (0..groups.len())
            .filter(|_| self.cluster.input.settings.scale_up.balance_similar_groups);
        let larger = others.filter(|other| *other != group).find(is_larger);
        larger.map_or(Ok(()), |other| Err(UnremovableReason::Balanced(groups[other].id().clone())))
    }

    /// Counts a node that is bought before others go.
    pub(super) fn add(&mut self, group: usize) {
        self.sizes[group] += 1;
        if let Some(template) = &self.cluster.groups[group].template {
            self.usage.add(&template.node, 1);
        }
    }

    pub(super) fn take(&mut self, candidate: &Candidate<'_>) {
        self.sizes[candidate.group] = self.sizes[candidate.group].saturating_sub(1);
        self.usage.add(&candidate.member.node, -1);
    }
}
