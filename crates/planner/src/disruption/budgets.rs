//! How many more nodes may be disrupted beside those that are: by the flags, and by the budgets of
//! the `--config` file. And when, by its windows.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use bellows_core::Time;

use super::candidates::Candidate;
use crate::cluster_state::{ClusterState, NodeState};
use crate::settings::RemovalReason;

/// A boot takes about as long as this many drains. More replacements at once would only stand idle.
const REPLACEMENTS_PER_DRAIN: usize = 4;

/// The group of a node, and why it goes if that is known.
type Disrupted = (usize, Option<RemovalReason>);

/// By group and reason: when a removal may next begin.
type Openings = BTreeMap<(usize, RemovalReason), Option<Time>>;

#[derive(Clone)]
pub(super) struct DisruptionBudgets<'a> {
    cluster: &'a ClusterState<'a>,
    /// How many more removals may begin: in all, of empty nodes, and of others.
    any: usize,
    empty: usize,
    occupied: usize,
    leaving: Vec<Disrupted>,
    /// The nodes that wait for their replacements.
    waiting: Vec<Disrupted>,
    openings: Rc<RefCell<Openings>>,
}

impl<'a> DisruptionBudgets<'a> {
    pub(super) fn new(cluster: &'a ClusterState<'a>) -> Self {
        let (drains, settings) = (cluster.input.drains, &cluster.input.settings.scale_down);
        // The drain of an interrupted node may last until the cloud ends it, and must hold up no other.
        let chosen = drains.iter().filter(|drain| drain.reason != RemovalReason::Interrupted);
        let (all, empty) = (chosen.clone().count(), chosen.filter(|drain| drain.empty).count());
        let leaving = cluster.members_in(NodeState::Leaving).filter_map(|member| {
            let drain = drains.iter().find(|drain| drain.node == member.node.name);
            let interrupted = member.interrupted.as_ref().map(|_| RemovalReason::Interrupted);
            // A drain goes on for a moment after its group has left the listing.
            let group = member.group.or(drain.map(|_| usize::MAX))?;
            Some((group, drain.map(|drain| drain.reason).or(interrupted)))
        });
        Self {
            cluster,
            any: settings.max_parallel_removals.saturating_sub(all),
            empty: settings.max_parallel_empty.unwrap_or(usize::MAX).saturating_sub(empty),
            occupied: settings.max_parallel_drains.saturating_sub(all - empty),
            leaving: leaving.collect(),
            waiting: Vec::new(),
            openings: Rc::default(),
        }
    }

    /// Whether a window lets a node of the group go now. The error is when one next does.
    pub(super) fn check_window(
        &self,
        group: usize,
        reason: RemovalReason,
    ) -> Result<(), Option<Time>> {
        let (input, id) = (self.cluster.input, self.cluster.groups[group].id());
        let find = || input.settings.disruption.next_removal(input.now, id, reason);
        let next = *self.openings.borrow_mut().entry((group, reason)).or_insert_with(find);
        if next == Some(input.now) { Ok(()) } else { Err(next) }
    }

    /// Whether the node's drain may begin. The nodes of a zero-or-max group go together, however many.
    pub(super) fn may_drain(&self, candidate: &Candidate<'_>, reason: RemovalReason) -> bool {
        let own = if candidate.pods.is_empty() { self.empty } else { self.occupied };
        (self.any.min(own) > 0 || self.cluster.groups[candidate.group].is_zero_or_max())
            && self.allow(candidate.group, reason, self.leaving.iter())
    }

    /// Whether a replacement may be bought for the node.
    pub(super) fn may_replace(&self, candidate: &Candidate<'_>, reason: RemovalReason) -> bool {
        let settings = &self.cluster.input.settings.scale_down;
        let most = settings.max_parallel_drains.saturating_mul(REPLACEMENTS_PER_DRAIN);
        // Nodes that must go do not queue behind those of a group whose replacements never come.
        let is_rival = |it: &&Disrupted| !reason.is_rollout() || it.0 == candidate.group;
        self.waiting.iter().filter(is_rival).count() < most
            && self.waiting.len() < settings.max_parallel_removals
            && self.allow(candidate.group, reason, self.leaving.iter().chain(&self.waiting))
    }

    /// Whether the budgets would let a node of the group go if nothing else did.
    pub(super) fn could_ever_allow(&self, group: usize, reason: RemovalReason) -> bool {
        self.allow(group, reason, [].iter())
    }

    fn allow<'d>(
        &self,
        group: usize,
        reason: RemovalReason,
        used: impl Iterator<Item = &'d Disrupted> + Clone,
    ) -> bool {
        let groups = &self.cluster.groups;
        self.cluster.input.settings.disruption.budgets.iter().all(|budget| {
            let counts_reason =
                |reason| budget.reasons.is_empty() || budget.reasons.contains(&reason);
            let counts_group = |other: usize| budget.groups.is_empty() || other == group;
            let is_named = budget.groups.is_empty()
                || budget.groups.iter().any(|it| it.matches(groups[group].id()));
            let total = (0..groups.len())
                .filter(|other| counts_group(*other))
                .map(|other| groups[other].members.len());
            let used = used
                .clone()
                .filter(|(other, why)| counts_group(*other) && why.is_none_or(counts_reason));
            !(is_named && counts_reason(reason)) || used.count() < budget.nodes.of(total.sum())
        })
    }

    pub(super) fn drain(&mut self, candidate: &Candidate<'_>, reason: RemovalReason) {
        self.any = self.any.saturating_sub(1);
        let own = if candidate.pods.is_empty() { &mut self.empty } else { &mut self.occupied };
        *own = own.saturating_sub(1);
        self.leaving.push((candidate.group, Some(reason)));
    }

    pub(super) fn wait(&mut self, candidate: &Candidate<'_>, reason: RemovalReason) {
        self.waiting.push((candidate.group, Some(reason)));
    }
}
