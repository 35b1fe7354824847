//! Picks pods to fill one empty node, by arithmetic alone. The real filters have the last word.

use std::cmp::Ordering;

use bellows_core::Resources;

use super::batch::Batch;

/// A way to fill one node.
#[derive(Clone, Default)]
pub(super) struct Fill {
    /// How many pods of which batches.
    pub(super) takes: Vec<(usize, usize)>,
    /// What they are worth.
    pub(super) value: f64,
    /// The highest priority among them.
    pub(super) priority: i32,
}

/// The order in which batches get their pick. After priority come pods that need many nodes
/// whatever their size, so that others fill in around them; then the largest.
pub(super) fn by_urgency(a: &Batch, b: &Batch) -> Ordering {
    let nodes_needed =
        |batch: &Batch| batch.per_node.map_or(0, |limit| batch.remaining().div_ceil(limit));
    (b.priority(), nodes_needed(b))
        .cmp(&(a.priority(), nodes_needed(a)))
        .then(b.value.total_cmp(&a.value))
}

/// Takes as many as fit of each batch that `next` gives, up to the number given with it. `next` is told
/// what is still free.
pub(super) fn first_fit(
    free: &Resources,
    smallest: &Resources,
    batches: &[Batch],
    mut next: impl FnMut(&Resources) -> Option<(usize, usize)>,
) -> Fill {
    let (mut free, mut fill) = (free.clone(), Fill { priority: i32::MIN, ..Fill::default() });
    while let Some((index, available)) = next(&free) {
        let batch = &batches[index];
        let room = usize::try_from(free.holds(batch.requests())).unwrap_or(usize::MAX);
        let count = room.min(available).min(batch.per_node.unwrap_or(usize::MAX));
        if count > 0 {
            free.add_times(batch.requests(), -(count as i64));
            fill.takes.push((index, count));
            fill.value += batch.value * count as f64;
            fill.priority = fill.priority.max(batch.priority());
            if free.holds(smallest) == 0 {
                break;
            }
        }
    }
    fill
}
