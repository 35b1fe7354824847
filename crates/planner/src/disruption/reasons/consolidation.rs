//! Replaces nodes with cheaper ones, or with those of a group that is preferred.

use bellows_core::Node;

use rustc_hash::FxHashMap;

use super::{Reason, sets};
use crate::cluster_state::{NodeState, ResourceWeights, capacity_with_devices};
use crate::disruption::candidates::Candidate;
use crate::disruption::relocation::{self, Strategy};
use crate::disruption::replacement::Terms;
use crate::disruption::{Command, Pass, Verdict};
use crate::input::Input;
use crate::settings::RemovalReason;
use crate::state::SetSearch;

pub(super) const REASON: Reason = Reason { concerns, commands };

/// How many sets of several nodes are quoted before an unchanged cluster is left alone.
const MOST_SETS: usize = 300;
/// The search pauses while this many wait for their turn.
const ENOUGH_SETS: usize = 16;

fn concerns(candidate: &Candidate<'_>, input: &Input<'_>) -> bool {
    input.settings.consolidation.enabled && candidate.member.state == NodeState::Ready
}

/// Those that save the most for each eviction come first.
fn commands(pass: &mut Pass<'_, '_>) -> Vec<Command> {
    let (all, now) = (pass.candidates, pass.now());
    let mut nodes = replaceable(pass);
    nodes.retain(|at| !pass.decision.observed.failed_moves.holds(all[*at].member.node.uid, now));
    if nodes.is_empty() {
        return Vec::new();
    }
    let (wasteful, mut search) =
        (wasteful(pass, &nodes), std::mem::take(&mut pass.state().scratch.set_search));
    let hash = nodes.iter().fold(0, |hash, at| hash ^ all[*at].hash);
    if std::mem::replace(&mut search.nodes, hash) != hash {
        search.tried = 0;
    }

    let mut worthwhile: Vec<(f64, Command)> = Vec::new();
    let mut consider = |pass: &mut Pass<'_, '_>, command: Command| {
        let saving = pass.saving(&command)?;
        let evictions: usize = command.nodes.iter().map(|at| all[*at].pods.len()).sum();
        worthwhile.extend(saving.map(|saving| (saving / evictions.max(1) as f64, command)));
        Some(saving.is_some())
    };
    let positions: FxHashMap<_, _> = nodes.iter().map(|at| (all[*at].name(), *at)).collect();
    search.found.retain(|names| {
        let nodes: Option<Vec<_>> = names.iter().map(|name| positions.get(name).copied()).collect();
        nodes.is_some_and(|nodes| consider(pass, command(nodes)) != Some(false))
    });
    wasteful.iter().for_each(|at| _ = consider(pass, command(vec![*at])));
    let goes_on = |search: &SetSearch| search.tried < MOST_SETS && search.found.len() < ENOUGH_SETS;
    if goes_on(&search) {
        pass.begin_slice();
        let mut untried = sets::promising(pass, &wasteful).into_iter().map(command);
        while goes_on(&search) && pass.has_work_left() {
            let Some(command) = untried.find(|it| pass.known_saving(it).is_none()) else {
                search.tried = MOST_SETS;
                break;
            };
            let names = command.nodes.iter().map(|at| all[*at].name().clone()).collect();
            search.found.extend((consider(pass, command) == Some(true)).then_some(names));
            search.tried += 1;
        }
    }
    pass.state().scratch.set_search = search;
    worthwhile.sort_by(|a, b| b.0.total_cmp(&a.0));
    worthwhile.into_iter().map(|(_, command)| command).collect()
}

/// The open candidates that could be replaced. Nodes that are unneeded are first emptied in the trial,
/// so that no quote counts on them.
fn replaceable(pass: &mut Pass<'_, '_>) -> Vec<usize> {
    let (all, cluster, mut open) = (pass.candidates, pass.cluster, pass.open());
    open.retain(|at| may_consider(pass, &all[*at]));
    if open.is_empty() {
        return open;
    }
    pass.prepare_quotes();
    for (it, verdict) in all.iter().zip(&pass.verdicts) {
        if matches!(verdict, Verdict::Kept(why) if why.is_unneeded()) {
            drop(relocation::empty(
                &mut pass.placer,
                it.member.id,
                &it.pods,
                Strategy::FirstFit,
                cluster.input,
            ));
        }
    }
    open.retain(|at| !pass.placer.is_destination(all[*at].member.id));
    open
}

/// Whether nothing rules a replacement out before it has been quoted.
pub(in crate::disruption) fn may_consider(pass: &Pass<'_, '_>, it: &Candidate<'_>) -> bool {
    concerns(it, pass.cluster.input)
        && it.failed_move.is_none()
        && it.finishing.is_none()
        && !pass.due.get(it.member.id).is_some_and(|it| it.is_imminent())
        && !pass.cluster.groups[it.group].is_zero_or_max()
        && pass.budgets.could_ever_allow(it.group, RemovalReason::Consolidated)
}

pub(in crate::disruption) fn command(nodes: Vec<usize>) -> Command {
    Command { nodes, reason: RemovalReason::Consolidated, replacement: Some(Terms::MustPay) }
}

/// The nodes that cost more than their pods' requests would at the best rate on offer, or that are
/// not of the most preferred group. Those that waste the most for each pod come first.
fn wasteful(pass: &Pass<'_, '_>, nodes: &[usize]) -> Vec<usize> {
    let (groups, weights) = (&pass.cluster.groups, ResourceWeights::default());
    let growable = || {
        groups.iter().filter(|group| group.backoff.is_none() && group.may_grow && !group.is_avoided)
    };
    let devices =
        |node: &Node| weights.value(&capacity_with_devices(node)) - weights.value(&node.capacity);
    let rates = growable().filter_map(|it| {
        let template = it.template.as_ref()?;
        Some(it.hourly() / (weights.value(&template.free) + devices(&template.node)))
    });
    let best_rate = rates.filter(|rate| *rate >= 0.0).fold(f64::INFINITY, f64::min);
    let best_priority = growable().map(|group| group.priority).max();
    let waste = |at: &usize| {
        let it = &pass.candidates[*at];
        let needs: f64 = it.pods.iter().map(|pod| weights.value(&pod.class.requests)).sum();
        let claimed = it.claimed_gpus * devices(&it.member.node);
        let waste = it.member.hourly - (needs + claimed) * best_rate;
        let is_outranked = Some(groups[it.group].priority) < best_priority;
        (is_outranked || waste > 0.0).then_some((waste / it.pods.len().max(1) as f64, *at))
    };
    let mut wasteful: Vec<_> = nodes.iter().filter_map(waste).collect();
    wasteful.sort_by(|a, b| b.0.total_cmp(&a.0));
    wasteful.into_iter().map(|(_, at)| at).collect()
}
