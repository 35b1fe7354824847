//! Removes nodes that are empty, underutilized or unready, once their pods have fitted elsewhere for
//! long enough. With consolidation, any node whose pods do is unneeded.
//!
//! This is optimistic, and asks only whether the pods fit somewhere. The queue then plays the few
//! drains that are due as the scheduler would.

use std::collections::BTreeMap;

use bellows_core::{Time, keys};

use super::Reason;
use crate::cluster_state::NodeState;
use crate::disruption::candidates::Candidate;
use crate::disruption::relocation::{self, Strategy};
use crate::disruption::{Command, Pass, Verdict, held};
use crate::input::{Input, Scope};
use crate::objections::Objections;
use crate::plan::{Blocker, UnremovableReason};
use crate::settings::RemovalReason;
use crate::state::{Decision, workload_key};

pub(super) const REASON: Reason = Reason { concerns, commands };

fn concerns(candidate: &Candidate<'_>, input: &Input<'_>) -> bool {
    if candidate.member.state == NodeState::Ready {
        candidate.is_underused() || input.settings.consolidation.enabled
    } else {
        candidate.is_underused() && input.settings.scale_down.unready_enabled
    }
}

fn commands(pass: &mut Pass<'_, '_>) -> Vec<Command> {
    let (all, cluster) = (pass.candidates, pass.cluster);
    for (_, free, _) in pass.decision.observed.scratch.unremovable.values_mut() {
        free.get_or_insert(pass.free);
    }
    let mut open = pass.open();
    open.retain(|at| concerns(&all[*at], cluster.input));
    let unneeded = pass.find_unneeded(open);
    pass.run_timers(&unneeded);

    let (mut commands, mut together) = (Vec::new(), BTreeMap::<usize, Vec<usize>>::new());
    let command = |nodes: Vec<usize>| Command {
        reason: all[nodes[0]].reason_if_unneeded(),
        nodes,
        replacement: None,
    };
    for at in unneeded {
        match pass.waits_for(&all[at]) {
            Some(why) => pass.verdicts[at] = Verdict::Kept(why),
            None if cluster.groups[all[at].group].is_zero_or_max() => {
                together.entry(all[at].group).or_default().push(at)
            }
            None => commands.push(command(vec![at])),
        }
    }
    for (group, nodes) in together {
        if nodes.len() >= cluster.groups[group].lasting_size as usize {
            commands.push(command(nodes));
        } else {
            nodes
                .into_iter()
                .for_each(|at| pass.verdicts[at] = Verdict::Kept(UnremovableReason::AwaitsTurn));
        }
    }
    commands
}

impl Candidate<'_> {
    pub(in crate::disruption) fn reason_if_unneeded(&self) -> RemovalReason {
        match self.member.state {
            NodeState::Ready if self.pods.is_empty() => RemovalReason::Empty,
            NodeState::Ready if self.is_underused() => RemovalReason::Underutilized,
            NodeState::Ready => RemovalReason::Consolidated,
            _ => RemovalReason::Unready,
        }
    }
}

impl Pass<'_, '_> {
    /// Those of these candidates that could all go together.
    fn find_unneeded(&mut self, mut open: Vec<usize>) -> Vec<usize> {
        let (all, groups) = (self.candidates, &self.cluster.groups);
        let (start, minimums) = (self.placer.checkpoint(), self.minimums.clone());
        let mut unneeded = Vec::new();
        for &at in &open {
            match self.try_emptying(at) {
                Ok(()) => unneeded.push(at),
                Err(why) => self.verdicts[at] = Verdict::Open(why),
            }
        }
        self.placer.rollback(start);
        self.minimums = minimums;

        let mut counts = vec![0; groups.len()];
        unneeded.iter().for_each(|at| counts[all[*at].group] += 1);
        let is_partial = |at: &usize| {
            let group = all[*at].group;
            groups[group].is_zero_or_max() && counts[group] < groups[group].lasting_size
        };
        if !unneeded.iter().any(is_partial) {
            return unneeded;
        }
        // A zero-or-max group stays whole, and has used up room that others may need.
        let partial = unneeded.into_iter().filter(is_partial);
        partial.for_each(|at| self.verdicts[at] = Verdict::Kept(UnremovableReason::GroupNeeded));
        open.retain(|at| !is_partial(at));
        self.find_unneeded(open)
    }

    /// What keeps a candidate, whether or not its pods fit elsewhere.
    pub(in crate::disruption) fn check_before_moving(
        &self,
        at: usize,
        object: &mut impl Objections<UnremovableReason>,
    ) -> Result<(), UnremovableReason> {
        let (candidate, input) = (&self.candidates[at], self.cluster.input);
        self.minimums.check_each(candidate, object)?;
        // Room that was moved once and had to be bought again stays where it is.
        let (failed, pods) =
            (&self.decision.observed.failed_moves, self.placer.pods_on(candidate.member.id));
        let mut stand_ins = pods.iter().filter(|pod| !failed.is_empty() && pod.class.is_stand_in);
        if let Some(pod) = stand_ins.find(|pod| failed.holds(workload_key(pod), input.now)) {
            object(held::holds_room(pod))?;
        }
        // So does a node that was bought for it, though the room seems to be elsewhere: it may not be,
        // or the pods that move may take it.
        let Decision { plan, observed, .. } = &*self.decision;
        let mut purchases = observed.demands.values().filter_map(|it| it.bought.as_ref());
        if !failed.is_empty()
            && candidate.member.state == NodeState::Ready
            && purchases.any(|it| self.is_from(it, candidate))
        {
            let mut held =
                plan.held.chunk_by(|a, b| a.class == b.class).map(|replicas| &replicas[0]);
            if let Some(pod) = held.find(|pod| failed.holds(workload_key(pod), input.now)) {
                object(held::holds_room(pod))?;
            }
        }
        if !candidate.pods.is_empty() && candidate.member.node.ready {
            self.minimums.stays_level(candidate.group, 1).or_else(&mut *object)?;
            if let Some(pod) = &candidate.failed_move {
                object(UnremovableReason::MoveFailed(pod.clone()))?;
            }
            if !candidate.is_underused() && candidate.member.hourly < self.least_saving(&[at]) {
                object(candidate.utilized())?;
            }
        }
        Ok(())
    }

    fn try_emptying(&mut self, at: usize) -> Result<(), UnremovableReason> {
        let (candidate, input) = (&self.candidates[at], self.cluster.input);
        self.check_before_moving(at, &mut Err)?;
        if !candidate.pods.is_empty() && candidate.member.node.ready {
            self.known_to_be_unremovable(candidate)?;
            // A running timer is never dropped for want of time, and failures are remembered, so
            // each scan gets further.
            let is_timed = self.decision.observed.unneeded_since.contains_key(candidate.name());
            if self.scope == Scope::Scan && !is_timed && !self.has_work_left() {
                return Err(UnremovableReason::NotExamined);
            }
        }
        relocation::empty(
            &mut self.placer,
            candidate.member.id,
            &candidate.pods,
            Strategy::FirstFit,
            input,
        )
        .inspect_err(|why| self.remember_if_unremovable(at, why))?;
        self.minimums.take(candidate);
        Ok(())
    }

    /// Spares the next plans a search that has just failed.
    pub(in crate::disruption) fn remember_if_unremovable(
        &mut self,
        at: usize,
        why: &UnremovableReason,
    ) {
        if matches!(why, UnremovableReason::NoPlace(_) | UnremovableReason::Preference(_)) {
            let until = self.now() + self.cluster.input.settings.scale_down.unremovable_recheck;
            let (name, entry) =
                (self.candidates[at].name().clone(), (until, Some(self.free), why.clone()));
            self.state().scratch.unremovable.insert(name, entry);
        }
    }

    /// A failure stands until its pod has gone, or the cluster has gained as much room as it asks for.
    /// That of a drain is remembered for longer, and any change ends it.
    fn known_to_be_unremovable(&self, candidate: &Candidate<'_>) -> Result<(), UnremovableReason> {
        let known = self.decision.observed.scratch.unremovable.get(candidate.name());
        let Some((until, Some(then), why)) = known else { return Ok(()) };
        let (UnremovableReason::NoPlace(pod) | UnremovableReason::Preference(pod)) = why else {
            return Ok(());
        };
        let is_recent =
            until.since(self.now()) <= self.cluster.input.settings.scale_down.unremovable_recheck;
        let needs = [pod.class.requests.cpu, pod.class.requests.memory];
        let has_gained = (0..2).any(|at| self.free[at] - then[at] >= needs[at].max(1));
        let stands = *then == self.free || (is_recent && !has_gained);
        if stands && candidate.pods.iter().any(|own| own.uid == pod.uid) {
            Err(why.clone())
        } else {
            Ok(())
        }
    }

    fn run_timers(&mut self, unneeded: &[usize]) {
        let (input, state) = (self.cluster.input, &mut self.decision.observed);
        let previous = std::mem::take(&mut state.unneeded_since);
        for candidate in unneeded.iter().map(|at| &self.candidates[*at]) {
            let since =
                previous.get(candidate.name()).copied().or_else(|| marked_since(candidate, input));
            state.unneeded_since.insert(candidate.name().clone(), since.unwrap_or(input.now));
        }
        // A drain uses up budgets until its pods' successors are ready. If that restarted the timers
        // of other nodes, each would wait its full time after the one before.
        let patience = input.settings.group_defaults.max_provision_time;
        let last_removal = state.groups.values().filter_map(|group| group.last_scale_down).max();
        if !input.drains.is_empty() || last_removal.is_some_and(|at| input.now.since(at) < patience)
        {
            let waiting = self
                .result
                .kept
                .iter()
                .filter(|it| matches!(it.1, UnremovableReason::Blocked(_, Blocker::Budget(_))));
            let timers = waiting.filter_map(|(node, _)| previous.get_key_value(&node.name));
            state.unneeded_since.extend(timers.map(|(name, since)| (name.clone(), *since)));
        }
    }

    fn waits_for(&self, candidate: &Candidate<'_>) -> Option<UnremovableReason> {
        if !self.budgets.could_ever_allow(candidate.group, candidate.reason_if_unneeded()) {
            return Some(UnremovableReason::Frozen);
        }
        let settings = &self.cluster.groups[candidate.group].settings;
        let is_ready = candidate.member.state == NodeState::Ready;
        let since = self
            .decision
            .observed
            .unneeded_since
            .get(candidate.name())
            .copied()
            .unwrap_or(self.now());
        let until = since + if is_ready { settings.unneeded_time } else { settings.unready_time };
        if self.now() < until && !self.is_given_back(candidate) {
            return Some(UnremovableReason::UnneededUntil(until));
        }
        candidate.finishing.clone().map(UnremovableReason::AwaitsCompletion)
    }
}

/// A soft taint carries its node's timer across the loss of the saved state, and from Cluster Autoscaler.
fn marked_since(candidate: &Candidate<'_>, input: &Input<'_>) -> Option<Time> {
    let seconds = candidate.member.node.taint(keys::DELETION_CANDIDATE)?.value.parse().ok()?;
    // One that is older was left by an autoscaler that was not watching for long.
    let limit = input.settings.group_defaults.unneeded_time;
    Some(Time::from_seconds(seconds))
        .filter(|since| *since <= input.now && input.now.since(*since) < limit)
}
