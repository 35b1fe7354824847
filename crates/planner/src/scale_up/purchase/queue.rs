//! The batches that have pods left, most urgent first.

use crate::scale_up::batch::Batch;
use crate::scale_up::fill;
use crate::sieve::{Amounts, Sieve};

pub(super) struct Queue {
    /// Those that have no pods left stay too, so that few entries ever move.
    entries: Vec<Entry>,
    /// By batch.
    positions: Vec<usize>,
    /// The requests of those with pods left, negated, so that the sieve finds the small enough.
    sizes: Sieve,
    remaining: usize,
    /// No batch from here on has a limit for each node.
    limited: usize,
}

struct Entry {
    batch: usize,
    remaining: usize,
}

impl Queue {
    /// The batches are in order already.
    pub(super) fn new(batches: &[Batch]) -> Self {
        let entries = (0..batches.len()).map(|batch| Entry { batch, remaining: 0 }).collect();
        let positions = (0..batches.len()).collect();
        let limited = batches.iter().rposition(|it| it.per_node.is_some()).map_or(0, |at| at + 1);
        let mut queue = Self { entries, positions, sizes: Sieve::default(), remaining: 0, limited };
        queue.update(0..batches.len(), batches);
        queue
    }

    /// How many pods are left.
    pub(super) fn remaining(&self) -> usize {
        self.remaining
    }

    pub(super) fn batches(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().filter(|entry| entry.remaining > 0).map(|entry| entry.batch)
    }

    /// Moves `cursor` past the next batch whose pods ask for no more than `room`, and returns it.
    #[inline]
    pub(super) fn next_within(&self, cursor: &mut usize, room: Amounts) -> Option<usize> {
        let at = self.sizes.next(*cursor, room.map(|amount| -amount.max(0)))?;
        *cursor = at + 1;
        Some(self.entries[at].batch)
    }

    /// Takes note that pods of these batches may have been placed.
    pub(super) fn update(&mut self, changed: impl Iterator<Item = usize>, batches: &[Batch]) {
        let mut has_lost_urgency = false;
        for index in changed {
            let (at, batch) = (self.positions[index], &batches[index]);
            let before = std::mem::replace(&mut self.entries[at].remaining, batch.remaining());
            self.remaining = self.remaining + batch.remaining() - before;
            has_lost_urgency |=
                batch.per_node.is_some() && (1..before).contains(&batch.remaining());
            note_size(&mut self.sizes, at, batch);
        }
        if has_lost_urgency {
            self.sort(batches);
        }
    }

    /// Only batches with a limit for each node change in urgency, and none falls behind the last of them.
    fn sort(&mut self, batches: &[Batch]) {
        self.entries[..self.limited].sort_by(|a, b| match (a.remaining > 0, b.remaining > 0) {
            (true, true) => fill::by_urgency(&batches[a.batch], &batches[b.batch]),
            (a, b) => a.cmp(&b),
        });
        for (at, entry) in self.entries[..self.limited].iter().enumerate() {
            if std::mem::replace(&mut self.positions[entry.batch], at) != at {
                note_size(&mut self.sizes, at, &batches[entry.batch]);
            }
        }
    }
}

fn note_size(sizes: &mut Sieve, at: usize, batch: &Batch) {
    match batch.remaining() {
        0 => sizes.clear(at),
        _ => {
            sizes.set(at, [batch.requests().cpu, batch.requests().memory].map(i64::saturating_neg))
        }
    }
}
