//! How far the pods have been followed, handed from each leader to the next.
//!
//! A server's cache may lag, and a leader that went back in time would do again what the last one
//! did. A consistent list rules that out, but an etcd before 3.5.13 takes several times as long over
//! it. So the first list of pods asks only to be no older than what the last leader saw.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The resource version of the latest pods that were passed on.
#[derive(Clone, Default)]
pub(crate) struct Progress(Arc<AtomicU64>);

impl Progress {
    pub(super) fn note(&self, version: &str) {
        self.0.store(version.parse().unwrap_or(0), Ordering::Relaxed);
    }

    pub(crate) fn version(&self) -> Option<u64> {
        Some(self.0.load(Ordering::Relaxed)).filter(|version| *version > 0)
    }
}

/// What is known of the autoscaler that ran before this one.
pub(crate) enum Predecessor {
    /// It left no trace, if there was one.
    None,
    /// It had followed the pods up to this resource version.
    Saw(u64),
    Unknown,
}
