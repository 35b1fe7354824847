//! Remembers which pods a purchase was for, so that they do not buy again while it is on its way.

use rustc_hash::FxHashMap;

use super::batch::{Batch, Fate};
use crate::Memory;
use crate::memory::{GroupMemory, Promise};

pub(super) fn make(memory: &mut GroupMemory, batches: &[Batch], group: usize) {
    let promise = |batch: &Batch| {
        let pods =
            || batch.pods_with(Fate::New(group)).chain(batch.pods_with(Fate::NextRound(group)));
        let created_by = pods().map(|pod| pod.created).max()?;
        Some(Promise { pods: batch.fingerprint(), count: pods().count(), created_by })
    };
    memory.promises.extend(batches.iter().filter_map(promise));
    // A group that never stops growing never sheds its promises otherwise.
    let pending: rustc_hash::FxHashSet<u64> = batches.iter().map(Batch::fingerprint).collect();
    memory.promises.retain(|promise| pending.contains(&promise.pods));
}

/// For each batch, how many of its oldest pods have been bought for.
pub(super) fn covered(memory: &Memory, batches: &[Batch]) -> Vec<usize> {
    let mut promised: FxHashMap<u64, Promise> = FxHashMap::default();
    for promise in memory.groups.values().flat_map(|group| &group.promises) {
        let total = promised.entry(promise.pods).or_insert(Promise { count: 0, ..*promise });
        total.count = total.count.saturating_add(promise.count);
        total.created_by = total.created_by.max(promise.created_by);
    }
    let cover = |batch: &Batch| {
        let Some(promise) = promised.get_mut(&batch.fingerprint()) else { return 0 };
        let count =
            batch.pods.partition_point(|pod| pod.created <= promise.created_by).min(promise.count);
        promise.count -= count;
        count
    };
    batches.iter().map(cover).collect()
}
