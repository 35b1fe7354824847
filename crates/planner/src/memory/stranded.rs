//! Notices when a drain's pod found no place after all and had a node bought for it. Ties and races
//! in the scheduler can do that, and without a growing pause it would repeat for ever.

use std::time::Duration;

use bellows_core::{Interned, Pod, PodClass, Time};
use rustc_hash::FxHashMap;

use super::{Backoff, LONGEST_DRAIN_PAUSE};
use crate::Settings;

#[derive(Debug, Clone, Default)]
pub(crate) struct Stranded {
    /// When a drain last began to move a pod of each class.
    moved: FxHashMap<Interned<PodClass>, Time>,
    pauses: FxHashMap<Interned<PodClass>, Backoff>,
}

impl Stranded {
    pub(crate) fn moving(&mut self, pod: &Pod, now: Time) {
        self.moved.insert(pod.class.clone(), now);
    }

    pub(crate) fn bought_for(&mut self, pod: &Pod, now: Time, settings: &Settings) {
        // A successor may appear only once its pod has stopped.
        let grace = Duration::from_secs(pod.class.grace_seconds.clamp(0, 3600).unsigned_abs());
        if self
            .moved
            .remove(&pod.class)
            .is_some_and(|at| now.since(at) < grace + Duration::from_secs(60))
        {
            let (previous, first) =
                (self.pauses.get(&pod.class).copied(), settings.health.initial_backoff);
            self.pauses.insert(
                pod.class.clone(),
                Backoff::after(previous, now, first, LONGEST_DRAIN_PAUSE),
            );
        }
    }

    /// Whether pods like this one are to stay where they are for now.
    pub(crate) fn holds(&self, pod: &Pod, now: Time) -> bool {
        self.pauses.get(&pod.class).is_some_and(|pause| now < pause.until())
    }

    pub(crate) fn forget_old(&mut self, now: Time) {
        self.moved.retain(|_, at| now.since(*at) < LONGEST_DRAIN_PAUSE);
        self.pauses.retain(|_, pause| now.since(pause.until()) < LONGEST_DRAIN_PAUSE);
    }
}
