//! Finds the nodes that the cluster can do without, and picks those whose time has come.
//!
//! The first pass is optimistic: it asks whether each node's pods fit anywhere, and starts the
//! node's timer. The second takes the few nodes that are due, and plays their drains through as the
//! scheduler would.

mod blockers;
mod budgets;
mod candidates;
mod drain_check;
mod relocation;
mod removals;
mod taints;

use std::collections::BTreeMap;

use bellows_core::{Sym, Time, keys};

pub use drain_check::{DrainCheck, DrainStep, check_drain};

use budgets::Budgets;
use candidates::{Allowance, Candidate};
use relocation::{Relocation, Strategy};

use crate::census::{Census, Member};
use crate::room::Trial;
use crate::{Blocker, Input, Kept, Memory, Plan, ScaleDown};

pub(crate) fn plan(
    trial: &mut Trial<'_>,
    census: &Census<'_>,
    memory: &mut Memory,
    input: &Input<'_>,
    plan: &mut Plan,
) {
    let mut result = ScaleDown::default();
    let mut budgets = Budgets::net_of_drains(trial.snapshot, census, input);
    let mut relocation = Relocation::new(census, input);
    relocation.reserve_for_unbound_pods(trial);
    relocation.reserve_for_drains(trial);

    let candidates = candidates::find(trial, census, &budgets, memory, input, &mut result.kept);
    relocation.avoid(&candidates);
    let unneeded =
        find_unneeded(candidates, trial, census, relocation.clone(), memory, input, &mut result);

    let previous = std::mem::take(&mut memory.unneeded_since);
    memory.unneeded_since = unneeded
        .iter()
        .map(|candidate| {
            let node = &candidate.member.node;
            let since =
                previous.get(&node.name).copied().or_else(|| marked_since(candidate.member, input));
            (node.name.clone(), since.unwrap_or(input.now))
        })
        .collect();
    keep_timers_through_own_drains(&previous, &result, memory, input);
    removals::choose(
        unneeded,
        trial,
        census,
        &mut relocation,
        &mut budgets,
        memory,
        input,
        &mut result,
    );

    plan.node_edits = taints::edits(&result, trial.snapshot, census, memory, input);
    plan.scale_down = Some(result);
}

/// A drain uses up budgets until its pods' successors are ready. If that restarted the timers of other
/// nodes, each would wait its full time after the one before.
fn keep_timers_through_own_drains(
    previous: &BTreeMap<Sym, Time>,
    result: &ScaleDown,
    memory: &mut Memory,
    input: &Input<'_>,
) {
    let patience = input.settings.group_defaults.max_provision_time;
    let last_removal = memory.groups.values().filter_map(|group| group.last_scale_down).max();
    if !input.drains.is_empty() || last_removal.is_some_and(|at| input.now.since(at) < patience) {
        let waiting = result
            .kept
            .iter()
            .filter(|(_, why)| matches!(why, Kept::Blocked(_, Blocker::Budget(_))));
        let timers = waiting.filter_map(|(node, _)| previous.get_key_value(&node.name));
        memory.unneeded_since.extend(timers.map(|(name, since)| (name.clone(), *since)));
    }
}

/// The candidates that could all go together.
fn find_unneeded<'a>(
    candidates: Vec<Candidate<'a>>,
    trial: &mut Trial<'_>,
    census: &Census<'_>,
    mut relocation: Relocation<'_>,
    memory: &mut Memory,
    input: &Input<'_>,
    result: &mut ScaleDown,
) -> Vec<Candidate<'a>> {
    let start = trial.snapshot.mark();
    let mut allowance = Allowance::new(census, input);
    let mut unneeded = Vec::new();
    for candidate in candidates {
        let node = &candidate.member.node;
        let moved = allowance
            .check(&candidate)
            .and_then(|()| relocation.empty(trial, &candidate, Strategy::FirstFit));
        match moved {
            Ok(_) => {
                allowance.take(&candidate);
                unneeded.push(candidate);
            }
            Err(why) => {
                memory.remember_if_unremovable(&node.name, &why, input);
                result.kept.push((node.clone(), why));
            }
        }
    }
    trial.snapshot.rollback(start);

    let whole = removals::whole_groups(&unneeded, census);
    let (unneeded, partial): (Vec<_>, Vec<_>) =
        unneeded.into_iter().partition(|candidate| whole[candidate.group]);
    result
        .kept
        .extend(partial.iter().map(|candidate| (candidate.member.node.clone(), Kept::GroupNeeded)));
    unneeded
}

/// A soft taint carries its node's timer across the loss of the saved state, and from Cluster Autoscaler.
fn marked_since(member: &Member<'_>, input: &Input<'_>) -> Option<Time> {
    let seconds = member.node.taint(keys::DELETION_CANDIDATE)?.value.parse().ok()?;
    // One that is older was left by an autoscaler that was not watching for long.
    let limit = input.settings.group_defaults.unneeded_time;
    Some(Time::from_seconds(seconds))
        .filter(|since| *since <= input.now && input.now.since(*since) < limit)
}

impl Memory {
    /// Spares the next plans a search that has just failed.
    fn remember_if_unremovable(&mut self, node: &Sym, why: &Kept, input: &Input<'_>) {
        if matches!(why, Kept::NoPlace(_)) {
            let until = input.now + input.settings.scale_down.unremovable_recheck;
            self.scratch.unremovable.insert(node.clone(), (until, why.clone()));
        }
    }
}
