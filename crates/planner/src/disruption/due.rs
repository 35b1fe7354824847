//! The nodes that must be replaced whatever that costs, and the order of their commands.
//!
//! While a node is about to be replaced it takes no pods: it is closed in the trial, and has the soft
//! taint. So each pod moves once in a rollout.

use std::time::Duration;

use bellows_core::Sym;
use bellows_scheduling::{Availability, ExtenderVerdict, NodeId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::budgets::DisruptionBudgets;
use super::replacement::Terms;
use super::{Command, Pass, Verdict, reasons};
use crate::cluster_state::{ClusterState, Member, NodeState, is_removable};
use crate::plan::{Blocker, Obstacle, UnremovableReason, Wait};
use crate::settings::RemovalReason;
use crate::state::{Action, Backoff, Intent, LONGEST_BACKOFF, PlannerState};

/// The first pause before a replacement is itself replaced, for the same fault.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(10 * 60);
/// The most soft taints that one scan gives to such nodes.
pub(super) const MOST_MARKS: usize = 100;

pub(super) struct Due<'a> {
    pub(super) member: &'a Member<'a>,
    /// An index into the cluster's groups.
    pub(super) group: usize,
    pub(super) reason: RemovalReason,
    pub(super) cause: Sym,
    /// What keeps its command from beginning, whatever other commands do.
    pub(super) wait: Option<Wait>,
}

impl<'a> Due<'a> {
    /// `None` for a node that is in no group, or is going already.
    pub(super) fn new(
        member: &'a Member<'a>,
        reason: RemovalReason,
        cause: impl Into<Sym>,
    ) -> Option<Self> {
        let group = member.group.filter(|_| member.state != NodeState::Leaving)?;
        Some(Self { member, group, reason, cause: cause.into(), wait: None })
    }

    /// Whether it should take no more pods.
    pub(super) fn is_imminent(&self) -> bool {
        matches!(self.wait, None | Some(Wait::Until(_)))
    }

    /// The latest round of replacements in its group, and whether the node is newer than that. Only
    /// drift and sickness can come back with a new node.
    fn round(&self, cluster: &ClusterState<'_>, state: &PlannerState) -> Option<(Backoff, bool)> {
        let round = *state.groups.get(cluster.groups[self.group].id())?.rounds.get(&self.reason)?;
        Some((round, self.member.is_created_since(round.since)))
    }

    fn find_wait(
        &self,
        cluster: &ClusterState<'_>,
        budgets: &DisruptionBudgets<'_>,
        state: &PlannerState,
    ) -> Option<Wait> {
        let (now, group) = (cluster.input.now, &cluster.groups[self.group]);
        let pause =
            self.round(cluster, state).filter(|(round, is_new)| *is_new && now < round.until());
        if group.is_zero_or_max() {
            Some(Wait::ZeroOrMax)
        } else if !budgets.could_ever_allow(self.group, self.reason) {
            Some(Wait::Frozen)
        } else if let Some(Wait::Epidemic { .. }) = self.wait {
            self.wait.clone()
        } else if let Err(next) = budgets.check_window(self.group, self.reason) {
            Some(Wait::Window(next))
        } else if !self.reason.suits(self.member) {
            Some(Wait::Unready)
        } else {
            pause.map(|(round, _)| Wait::BackedOff(round.until())).or(self.wait.clone())
        }
    }
}

impl RemovalReason {
    /// Whether a node in this state is replaced for it. One that is unready may be back in a moment.
    pub(super) fn suits(self, member: &Member<'_>) -> bool {
        member.state == NodeState::Ready || matches!(self, Self::Requested | Self::Unhealthy)
    }
}

/// Each node once, for the first of its reasons that nothing holds up.
#[derive(Default)]
pub(super) struct DueNodes<'a> {
    /// In the order of their turns.
    pub(super) all: Vec<Due<'a>>,
    positions: FxHashMap<NodeId, usize>,
    /// Every reason of each.
    reasons: FxHashSet<(NodeId, u8)>,
}

impl<'a> DueNodes<'a> {
    pub(super) fn find(
        cluster: &'a ClusterState<'a>,
        budgets: &DisruptionBudgets<'_>,
        state: &mut PlannerState,
    ) -> Self {
        let mut due = Self::default();
        for reason in reasons::ROLLOUTS {
            let mut found = reason(cluster, state);
            found.sort_by_key(|it| (it.member.node.created, &it.member.node.name));
            due.all.append(&mut found);
        }
        for it in &mut due.all {
            it.wait = it.find_wait(cluster, budgets, state);
        }
        let goes_on =
            |it: &&Due<'_>| !matches!(it.wait, Some(Wait::Epidemic { .. } | Wait::Frozen));
        due.reasons =
            due.all.iter().filter(goes_on).map(|it| (it.member.id, it.reason as u8)).collect();
        // A node whose replacement has failed before goes last, so that it starves no other.
        let has_failed = |it: &Due<'_>| state.failed_drains.contains_key(&it.member.node.name);
        due.all.sort_by_key(|it| (it.wait.is_some(), !it.is_imminent(), has_failed(it)));
        due.all.retain(|it| {
            let next = due.positions.len();
            *due.positions.entry(it.member.id).or_insert(next) == next
        });
        due
    }

    pub(super) fn get(&self, id: NodeId) -> Option<&Due<'a>> {
        self.positions.get(&id).map(|at| &self.all[*at])
    }

    /// Whether a command that has begun still has its reason.
    pub(super) fn has_reason(&self, id: NodeId, reason: RemovalReason) -> bool {
        self.reasons.contains(&(id, reason as u8))
    }

    /// Those that are about to be replaced, unless their pods forbid it.
    pub(super) fn imminent(
        &self,
        cluster: &ClusterState<'_>,
    ) -> impl Iterator<Item = &Due<'a>> + Clone {
        let is_enabled = cluster.input.settings.scale_down.enabled;
        self.all.iter().filter(move |it| {
            is_enabled && it.is_imminent() && is_removable(&it.member.node).is_ok()
        })
    }
}

impl Pass<'_, '_> {
    /// Starts the commands that may start, and returns what each other candidate that is due waits for.
    pub(super) fn roll_out(&mut self) -> FxHashMap<NodeId, Wait> {
        let (due, mut waits) = (self.due, FxHashMap::default());
        if due.all.is_empty() {
            return waits;
        }
        let open: FxHashMap<_, _> =
            self.open().into_iter().map(|at| (self.candidates[at].member.id, at)).collect();
        // Until the soft taints are on, the scheduler would use those nodes.
        let unmarked =
            due.imminent(self.cluster).filter(|it| !it.member.node.is_deletion_candidate());
        let must_mark = self.cluster.input.settings.scale_down.max_soft_taints > 0
            && unmarked.count() > MOST_MARKS;
        self.begin_slice();
        for it in &due.all {
            let Some(&at) = open.get(&it.member.id) else { continue };
            let wait = it.wait.clone().or(must_mark.then_some(Wait::Turn));
            waits.extend(
                wait.or_else(|| self.replace(it, at).err()).map(|wait| (it.member.id, wait)),
            );
        }
        waits
    }

    /// Lets scale-down use the nodes that are due and cannot be replaced, since they may stay for long.
    pub(super) fn reopen_stalled(&mut self, waits: &FxHashMap<NodeId, Wait>) {
        let is_pinned = |why: &UnremovableReason| matches!(why, UnremovableReason::Blocked(_, blocker) if !matches!(blocker, Blocker::Budget(_)));
        let pinned = self.result.kept.iter().take_while(|_| !self.due.all.is_empty());
        let pinned: FxHashSet<_> =
            pinned.filter(|it| is_pinned(&it.1)).map(|it| it.0.uid).collect();
        for Due { member, .. } in self.due.imminent(self.cluster) {
            if pinned.contains(&member.node.uid)
                || matches!(waits.get(&member.id), Some(Wait::NoGroup(_) | Wait::Limit(_)))
            {
                self.placer.reopen(member.id);
            }
        }
    }

    fn replace(&mut self, due: &Due<'_>, at: usize) -> Result<(), Wait> {
        let (candidate, reason) = (&self.candidates[at], due.reason);
        if let Some(pod) = &candidate.finishing {
            return Err(Wait::Completion(pod.clone()));
        }
        let command = Command { nodes: vec![at], reason, replacement: Some(Terms::AtAnyPrice) };
        self.prepare_quotes();
        if self.known_saving(&command) != Some(None) && self.wait_to_launch(&command).is_none() {
            if let Some(pod) = self.awaits_verdict(&command, ExtenderVerdict::is_missing) {
                return Err(Wait::Verdict(pod));
            }
            self.launch(&command);
        }
        if matches!(self.verdicts[at], Verdict::Kept(_)) {
            self.begin_round(due);
            return Ok(());
        }
        if self.known_saving(&command) != Some(None) {
            return Err(Wait::Turn);
        }
        let mut minimums = self.minimums.clone();
        minimums.add(due.group);
        if let Err(UnremovableReason::Limit(flag)) = minimums.check_limits(&self.candidates[at]) {
            return Err(Wait::Limit(flag));
        }
        let closed = self.orders.as_ref().and_then(|it| it.next_step(due.group).err());
        let why = closed.or_else(|| self.refusal_by_own_group(at));
        Err(Wait::NoGroup(
            why.map_or("its pods would not all fit on a new node".to_owned(), |it| it.to_string()),
        ))
    }

    /// Why one of a node's pods would not run on a new node of the same group.
    fn refusal_by_own_group(&mut self, at: usize) -> Option<Obstacle> {
        let (candidate, start) = (&self.candidates[at], self.placer.checkpoint());
        let template = self.cluster.groups[candidate.group].template.as_ref()?;
        let new = template.open(&mut self.placer, Availability::New(candidate.group));
        let refusal = candidate.pods.iter().find_map(|pod| {
            let successor = self.placer.successor(pod);
            let request = self.placer.request(&successor);
            self.placer.check_static(&request.query, self.placer.targets()[new].id).err()
        });
        self.placer.rollback(start);
        refusal.map(Obstacle::Refused)
    }

    /// Replacing a node that came in the last round begins the next, with a pause twice as long.
    fn begin_round(&mut self, due: &Due<'_>) {
        let (now, round) = (self.now(), due.round(self.cluster, &self.decision.observed));
        let is_recent = |round: &Backoff| now.since(round.until()) < LONGEST_BACKOFF;
        let can_recur = matches!(due.reason, RemovalReason::Drifted | RemovalReason::Unhealthy);
        if can_recur && round.is_none_or(|(round, is_new)| is_new || !is_recent(&round)) {
            let next = Backoff::after(round.map(|it| it.0).filter(is_recent), now, BETWEEN_ROUNDS);
            let group = self.cluster.groups[due.group].id().clone();
            self.decision.intents.push(Intent(Action::Round(group, due.reason, next)));
        }
    }
}
