//! Plays the scheduler on a set of new nodes: pods in queue order, each to its best-scored node.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use bellows_scheduling::NodeId;
use rustc_hash::FxBuildHasher;

use crate::room::Trial;
use crate::scale_up::batch::{Batch, Place};

/// In how many steps nodes arrive, when they do not all come at once.
const WAVES: usize = 8;

/// How the nodes of a purchase arrive. Which it will be cannot be known, so both are rehearsed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Arrival {
    /// The scheduler has them all to choose from, and spreads pods over them.
    Together,
    /// They come while it works through the first half of its queue, and the first fill up.
    Gradual,
}

/// Pods of one batch that follow each other in the scheduler's queue.
#[derive(Clone, Copy)]
struct Run {
    batch: usize,
    count: usize,
}

pub(super) struct Rehearsal {
    arrival: Arrival,
    queue: Vec<Run>,
}

impl Rehearsal {
    /// For `wanted` pods of each batch, after the `placed` ones.
    pub(super) fn new(
        arrival: Arrival,
        batches: &[Batch],
        placed: &[usize],
        wanted: &[usize],
    ) -> Self {
        let mut runs = Vec::new();
        for (index, batch) in batches.iter().enumerate() {
            for run in
                batch.pods[placed[index]..][..wanted[index]].chunk_by(|a, b| a.created == b.created)
            {
                // Creation times are whole seconds, within which the order is anyone's guess.
                let guess = FxBuildHasher.hash_one((index, arrival, run[0].created));
                runs.push((
                    (Reverse(batch.priority()), run[0].created, guess),
                    Run { batch: index, count: run.len() },
                ));
            }
        }
        runs.sort_by_key(|(order, _)| *order);
        Self { arrival, queue: runs.into_iter().map(|(_, run)| run).collect() }
    }

    /// About how much one play takes, in nodes scored.
    pub(super) fn work(&self, batches: &[Batch], nodes: usize) -> usize {
        let placing = 5 + nodes / 100;
        let looks = |run: &Run| {
            placing * run.count + nodes * if batches[run.batch].is_plain() { 1 } else { run.count }
        };
        self.queue.iter().map(looks).sum()
    }

    /// Places the pods, and leaves them placed. The last `new` of the places are yet to arrive.
    pub(super) fn play(
        &self,
        trial: &mut Trial<'_>,
        batches: &mut [Batch],
        places: &[Place],
        new: usize,
    ) {
        let wave_length = self.queue.iter().map(|run| run.count).sum::<usize>().div_ceil(2 * WAVES);
        let (mut tried, mut waiting) = (0, Vec::new());
        for run in &self.queue {
            let mut left = run.count;
            while left > 0 {
                let wave = if self.arrival == Arrival::Together {
                    WAVES
                } else {
                    (tried / wave_length + 1).min(WAVES)
                };
                let count =
                    if wave == WAVES { left } else { left.min(wave_length - tried % wave_length) };
                let arrived = &places[..places.len() - new + (new * wave).div_ceil(WAVES)];
                let placed = schedule(trial, &mut batches[run.batch], arrived, count);
                waiting.extend(
                    (placed < count).then_some(Run { batch: run.batch, count: count - placed }),
                );
                (left, tried) = (left - count, tried + count);
            }
        }
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            waiting.retain_mut(|run| {
                let batch = &mut batches[run.batch];
                let placed = schedule(trial, batch, places, run.count);
                has_moved |= placed > 0 && !batch.is_plain();
                run.count -= placed;
                run.count > 0
            });
        }
    }
}

/// Places up to `count` pods of a batch, and says how many that was.
fn schedule(trial: &mut Trial<'_>, batch: &mut Batch, places: &[Place], count: usize) -> usize {
    let is_plain = batch.is_plain();
    let mut scored: Vec<(i64, &Place)> = Vec::new();
    for placed in 0..count {
        if placed == 0 || !is_plain {
            let feasible: Vec<&Place> =
                places.iter().filter(|place| batch.fits(trial, place)).collect();
            let ids: Vec<NodeId> = feasible.iter().map(|place| place.slot.id).collect();
            scored = trial.snapshot.scores(&batch.query, &ids).into_iter().zip(feasible).collect();
        }
        let Some(best) = (0..scored.len()).max_by_key(|at| scored[*at].0) else { return placed };
        let place = scored[best].1;
        // Only this node's score changes, and by what its own resources say.
        let alone = |trial: &Trial<'_>, batch: &Batch| {
            trial.snapshot.scores(&batch.query, &[place.slot.id])[0]
        };
        let before = (is_plain && placed + 1 < count).then(|| alone(trial, batch));
        if batch.place_on(trial, place, 1) == 0 {
            return placed;
        }
        match before {
            Some(before) if batch.fits(trial, place) => {
                scored[best].0 += alone(trial, batch) - before
            }
            _ => _ = scored.swap_remove(best),
        }
    }
    count
}
