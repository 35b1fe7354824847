//! Notices when a drain led to a purchase after all: its pod found no place, or preempted another.
//! Ties and races in the scheduler can do that, and without a growing pause it would repeat for ever.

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
        let may_be_the_cause = |class: &Interned<PodClass>, at: &mut Time| {
            let may_have_preempted =
                class.preempts && class.priority > pod.class.priority && pod.created >= *at;
            (*class == pod.class || may_have_preempted) && now.since(*at) < shows_within(class)
        };
        for (class, _) in self.moved.extract_if(may_be_the_cause) {
            let (previous, first) =
                (self.pauses.get(&class).copied(), settings.health.initial_backoff);
            self.pauses.insert(class, Backoff::after(previous, now, first, LONGEST_DRAIN_PAUSE));
        }
    }

    /// Whether pods like this one are to stay where they are for now.
    pub(crate) fn holds(&self, pod: &Pod, now: Time) -> bool {
        self.pauses.get(&pod.class).is_some_and(|pause| now < pause.until())
    }

    pub(crate) fn forget_old(&mut self, now: Time) {
        self.moved.retain(|class, at| now.since(*at) < shows_within(class));
        self.pauses.retain(|_, pause| now.since(pause.until()) < LONGEST_DRAIN_PAUSE);
    }
}

/// How long after a drain began its effects may show. A successor may appear only once its pod has stopped.
fn shows_within(class: &PodClass) -> Duration {
    Duration::from_secs(class.grace_seconds.clamp(0, 3600).unsigned_abs() + 60)
}
