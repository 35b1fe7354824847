//! Picks the pairs of nodes that are most worth a quote.

use bellows_core::Resources;

use super::proposals::names;
use crate::Kept;
use crate::prices::Tariff;
use crate::scale_down::{Candidate, Pass};

const MOST_PAIRS: usize = 28;
/// So that one hopeless node does not use up the tries.
const MOST_PAIRS_OF_A_NODE: usize = 4;

/// Pairs among these of the needed nodes, which come with the share of their price that they waste.
/// The best are those that waste the most for each eviction, and above all those of which one has to
/// spare what the other lacks. A pair that came to nothing is passed over.
pub(super) fn best(
    pass: &Pass<'_, '_>,
    needed: &[(Candidate<'_>, Kept)],
    among: &[(usize, f64)],
) -> Vec<Vec<usize>> {
    let node = |at: usize| &needed[among[at].0].0;
    let wastes: Vec<[f64; 3]> = (0..among.len()).map(|at| waste(pass, node(at))).collect();
    let promise = |(a, b): (usize, usize)| {
        let evictions = (node(a).pods.len() + node(b).pods.len()).max(1) as f64;
        let dot =
            |a: usize, b: usize| -> f64 { (0..3).map(|at| wastes[a][at] * wastes[b][at]).sum() };
        let likeness = dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f64::EPSILON);
        wastes[a].iter().chain(&wastes[b]).sum::<f64>() * (1.0 - likeness / 2.0) / evictions
    };
    let pairs = (0..among.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
    let could_save = |&(a, b): &(usize, usize)| {
        let price = |at: usize| pass.census.groups[node(at).group].hourly();
        let least = pass.input.settings.consolidation.min_saving * (price(a) + price(b));
        among[a].1 * price(a) + among[b].1 * price(b) >= least
    };
    // Pairs whose timers are running keep their turn, or no timer might ever run out.
    let is_timed =
        |at: usize| pass.memory.replaceable_since.contains_key(&node(at).member.node.name);
    let is_timed: Vec<bool> = (0..among.len()).map(is_timed).collect();
    let rated = |(a, b): (usize, usize)| (is_timed[a] && is_timed[b], promise((a, b)), (a, b));
    let mut pairs: Vec<_> = pairs.filter(could_save).map(rated).collect();
    pairs.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));

    let (mut best, mut uses) = (Vec::new(), vec![0; among.len()]);
    for (.., (a, b)) in pairs {
        if best.len() < MOST_PAIRS
            && uses[a].max(uses[b]) < MOST_PAIRS_OF_A_NODE
            && !pass.memory.scratch.failed_sets.contains_key(&names(&[node(a), node(b)]))
        {
            (uses[a], uses[b]) = (uses[a] + 1, uses[b] + 1);
            best.push(vec![among[a].0, among[b].0]);
        }
    }
    best
}

/// What the node's unused CPU, memory and GPUs are worth.
fn waste(pass: &Pass<'_, '_>, candidate: &Candidate<'_>) -> [f64; 3] {
    let mut free = candidate.member.node.allocatable.clone();
    free -= pass.trial.snapshot.requested(candidate.member.id);
    let (mut cpu, mut memory) = (Resources::default(), Resources::default());
    (cpu.cpu, memory.memory) = (std::mem::take(&mut free.cpu), std::mem::take(&mut free.memory));
    [cpu, memory, free].map(|part| Tariff::default().value(&part).max(0.0))
}
