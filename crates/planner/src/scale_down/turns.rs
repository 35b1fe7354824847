//! How many more removals may begin beside those that are under way: by the flags, and by the
//! budgets of the `--config` file.

use super::candidates::Candidate;
use crate::census::{Census, NodeState};
use crate::{Input, NodeBudget, RemovalReason};

#[derive(Clone)]
pub(crate) struct Turns<'a> {
    census: &'a Census<'a>,
    budgets: &'a [NodeBudget],
    any: usize,
    empty: usize,
    occupied: usize,
    /// The group of each node that is leaving, and the reason if it is known.
    leaving: Vec<(usize, Option<RemovalReason>)>,
}

impl<'a> Turns<'a> {
    pub(crate) fn new(census: &'a Census<'a>, input: &Input<'a>) -> Self {
        let settings = &input.settings.scale_down;
        let empty = input.drains.iter().filter(|drain| drain.empty).count();
        let leaving =
            census.members.iter().filter(|member| member.state == NodeState::Leaving).filter_map(
                |member| {
                    let drain = input.drains.iter().find(|drain| drain.node == member.node.name);
                    Some((member.group?, drain.map(|drain| drain.reason)))
                },
            );
        Self {
            census,
            budgets: &input.settings.disruption.budgets,
            any: settings.max_parallel_removals.saturating_sub(input.drains.len()),
            empty: settings.max_parallel_empty.unwrap_or(usize::MAX).saturating_sub(empty),
            occupied: settings.max_parallel_drains.saturating_sub(input.drains.len() - empty),
            leaving: leaving.collect(),
        }
    }

    /// Whether the flags let one more such removal begin.
    pub(crate) fn is_free(&self, candidate: &Candidate<'_>) -> bool {
        self.any > 0 && (if candidate.pods.is_empty() { self.empty } else { self.occupied }) > 0
    }

    /// Whether every budget does.
    pub(crate) fn is_within_budgets(&self, group: usize, reason: RemovalReason) -> bool {
        self.budgets_allow(group, reason, &self.leaving)
    }

    /// Whether they would with nothing else leaving.
    pub(crate) fn could_ever_allow(&self, group: usize, reason: RemovalReason) -> bool {
        self.budgets_allow(group, reason, &[])
    }

    fn budgets_allow(
        &self,
        group: usize,
        reason: RemovalReason,
        leaving: &[(usize, Option<RemovalReason>)],
    ) -> bool {
        let groups = &self.census.groups;
        self.budgets.iter().all(|budget| {
            let counts_reason =
                |reason| budget.reasons.is_empty() || budget.reasons.contains(&reason);
            let counts_group = |other: usize| budget.groups.is_empty() || other == group;
            let is_named = budget.groups.is_empty()
                || budget.groups.iter().any(|it| it.matches(groups[group].id()));
            let total = (0..groups.len())
                .filter(|other| counts_group(*other))
                .map(|other| groups[other].members.len());
            let used = leaving
                .iter()
                .filter(|(other, why)| counts_group(*other) && why.is_none_or(counts_reason));
            !(is_named && counts_reason(reason)) || used.count() < budget.nodes.of(total.sum())
        })
    }

    pub(crate) fn take(&mut self, candidate: &Candidate<'_>, reason: RemovalReason) {
        self.any = self.any.saturating_sub(1);
        let own = if candidate.pods.is_empty() { &mut self.empty } else { &mut self.occupied };
        *own = own.saturating_sub(1);
        self.leaving.push((candidate.group, Some(reason)));
    }
}
