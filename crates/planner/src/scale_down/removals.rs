//! Picks the unneeded nodes that go now.

use bellows_core::Time;

use super::budgets::Budgets;
use super::candidates::Candidate;
use super::relocation::{Relocation, Strategy};
use crate::census::{Census, NodeState};
use crate::memory::GroupMemory;
use crate::room::Trial;
use crate::{Input, Kept, Memory, Removal, RemovalReason, ScaleDown};

/// Scoring looks at every node for every pod, so one plan gives up on only so many drains.
const MOST_FAILED_REHEARSALS: usize = 20;

#[allow(clippy::too_many_arguments, reason = "the second half of `plan`, with its locals")]
pub(super) fn choose(
    unneeded: Vec<Candidate<'_>>,
    trial: &mut Trial<'_>,
    census: &Census<'_>,
    relocation: &mut Relocation<'_>,
    budgets: &mut Budgets,
    memory: &mut Memory,
    input: &Input<'_>,
    result: &mut ScaleDown,
) {
    let cooldowns: Vec<_> = census
        .groups
        .iter()
        .map(|group| cooldown(memory, memory.groups.get(group.id()), input))
        .collect();
    result.cooling_down = cooldowns.iter().any(Option::is_some);
    let mut due = Vec::new();
    for candidate in unneeded {
        match waits_for(&candidate, census, memory, input)
            .or_else(|| cooldowns[candidate.group].clone())
        {
            Some(why) => result.kept.push((candidate.member.node.clone(), why)),
            None => due.push(candidate),
        }
    }

    let whole = whole_groups(&due, census);
    let mut turns = Turns::new(input);
    let mut failures = 0;
    let mut removals = Vec::new();
    for candidate in due {
        let (node, group) = (&candidate.member.node, &census.groups[candidate.group]);
        // The nodes of a zero-or-max group go together, however many that is.
        let has_turn = whole[candidate.group]
            && (group.cloud.spec.options.zero_or_max || turns.is_free(&candidate));
        let may_start = has_turn
            && failures < MOST_FAILED_REHEARSALS
            && candidate.pods.iter().all(|pod| budgets.can_spare(trial.snapshot, pod));
        match if may_start {
            relocation.empty(trial, &candidate, Strategy::Scored)
        } else {
            Err(Kept::AwaitsTurn)
        } {
            Ok(moves) => {
                turns.take(&candidate);
                budgets.claim(trial.snapshot, candidate.pods.iter());
                let removal = Removal {
                    node: node.clone(),
                    group: group.id().clone(),
                    instance: candidate.member.instance_id().clone(),
                    reason: reason(&candidate),
                    utilization: candidate.utilization,
                    unneeded_since: since(&candidate, memory, input),
                    moves,
                };
                removals.push((candidate, removal));
            }
            // Its timer runs on: the pods that were expected may land elsewhere.
            Err(Kept::Destination) => result.kept.push((node.clone(), Kept::AwaitsTurn)),
            Err(why) => {
                failures += usize::from(why != Kept::AwaitsTurn);
                memory.remember_if_unremovable(&node.name, &why, input);
                result.kept.push((node.clone(), why));
            }
        }
    }

    let (candidates, removals): (Vec<_>, Vec<_>) = removals.into_iter().unzip();
    let whole = whole_groups(&candidates, census);
    for (candidate, removal) in candidates.iter().zip(removals) {
        if whole[candidate.group] {
            result.removals.push(removal);
        } else {
            result.kept.push((removal.node, Kept::AwaitsTurn));
        }
    }
}

/// By group: false for a zero-or-max group of which some staying node is not among the candidates.
pub(super) fn whole_groups(candidates: &[Candidate<'_>], census: &Census<'_>) -> Vec<bool> {
    let mut counts = vec![0; census.groups.len()];
    candidates.iter().for_each(|candidate| counts[candidate.group] += 1);
    census
        .groups
        .iter()
        .zip(counts)
        .map(|(group, count)| !group.cloud.spec.options.zero_or_max || count >= group.lasting_size)
        .collect()
}

fn since(candidate: &Candidate<'_>, memory: &Memory, input: &Input<'_>) -> Time {
    memory.unneeded_since.get(&candidate.member.node.name).copied().unwrap_or(input.now)
}

fn waits_for(
    candidate: &Candidate<'_>,
    census: &Census<'_>,
    memory: &Memory,
    input: &Input<'_>,
) -> Option<Kept> {
    let group = &census.groups[candidate.group];
    let is_ready = candidate.member.state == NodeState::Ready;
    let until = since(candidate, memory, input)
        + if is_ready { group.settings.unneeded_time } else { group.settings.unready_time };
    if input.now < until {
        return Some(Kept::UnneededUntil(until));
    }
    candidate.finishing.clone().map(Kept::AwaitsCompletion)
}

fn cooldown(memory: &Memory, own: Option<&GroupMemory>, input: &Input<'_>) -> Option<Kept> {
    let settings = &input.settings.scale_down;
    let latest = |event: fn(&GroupMemory) -> Option<Time>| {
        if settings.delays_per_group {
            own.and_then(event)
        } else {
            memory.groups.values().filter_map(event).max()
        }
    };
    [
        (
            "--scale-down-delay-after-add",
            latest(|group| group.last_scale_up),
            settings.delay_after_add,
        ),
        (
            "--scale-down-delay-after-delete",
            latest(|group| group.last_scale_down),
            settings.delay_after_delete,
        ),
        (
            "--scale-down-delay-after-failure",
            latest(|group| group.last_drain_failure),
            settings.delay_after_failure,
        ),
    ]
    .into_iter()
    .filter_map(|(flag, at, delay)| Some((flag, at? + delay)))
    .filter(|(_, until)| input.now < *until)
    .max_by_key(|(_, until)| *until)
    .map(|(flag, until)| Kept::CoolingDown(flag, until))
}

fn reason(candidate: &Candidate<'_>) -> RemovalReason {
    match candidate.member.state {
        NodeState::Ready if candidate.pods.is_empty() => RemovalReason::Empty,
        NodeState::Ready => RemovalReason::Underutilized,
        _ => RemovalReason::Unready,
    }
}

/// How many more removals may run beside those that are under way.
struct Turns {
    any: usize,
    empty: usize,
    occupied: usize,
}

impl Turns {
    fn new(input: &Input<'_>) -> Self {
        let settings = &input.settings.scale_down;
        let empty = input.drains.iter().filter(|drain| drain.empty).count();
        Self {
            any: settings.max_parallel_removals.saturating_sub(input.drains.len()),
            empty: settings.max_parallel_empty.unwrap_or(usize::MAX).saturating_sub(empty),
            occupied: settings.max_parallel_drains.saturating_sub(input.drains.len() - empty),
        }
    }

    fn is_free(&self, candidate: &Candidate<'_>) -> bool {
        self.any > 0 && (if candidate.pods.is_empty() { self.empty } else { self.occupied }) > 0
    }

    fn take(&mut self, candidate: &Candidate<'_>) {
        self.any = self.any.saturating_sub(1);
        let own = if candidate.pods.is_empty() { &mut self.empty } else { &mut self.occupied };
        *own = own.saturating_sub(1);
    }
}
