//! How long nodes stay after they have been unneeded for long enough.

use std::collections::HashMap;

use bellows_core::{Time, Uid};
use bellows_planner::{ScaleDown, UnremovableReason};
use prometheus::HistogramVec;

#[derive(Default)]
pub(super) struct RemovalLatency {
    /// By unneeded node.
    waits: HashMap<Uid, Wait>,
}

#[derive(Clone, Copy)]
struct Wait {
    /// When the node's own timer runs out.
    due: Time,
    /// What has last held it up beyond that.
    reason: &'static str,
}

impl RemovalLatency {
    pub(super) fn observe(&mut self, plan: &ScaleDown, now: Time, histogram: &HistogramVec) {
        let before = std::mem::take(&mut self.waits);
        let wait_of = |uid| before.get(uid).copied().unwrap_or(Wait { due: now, reason: "none" });
        let record = |deleted, Wait { due, reason }| {
            histogram.with_label_values(&[deleted, reason]).observe(now.since(due).as_secs_f64());
        };
        plan.removals.iter().for_each(|removal| record("true", wait_of(&removal.node.uid)));
        for (node, why) in &plan.kept {
            let mut wait = wait_of(&node.uid);
            match why {
                UnremovableReason::UnneededUntil(until) => wait.due = *until,
                // Cluster Autoscaler has no name for these delays.
                UnremovableReason::CoolingDown(..)
                | UnremovableReason::AwaitsTurn
                | UnremovableReason::Frozen
                | UnremovableReason::OutsideWindow(_) => {}
                _ => wait.reason = super::unremovable::label(why),
            }
            if why.is_unneeded() {
                self.waits.insert(node.uid, wait);
            } else if wait.due < now {
                record("false", wait);
            }
        }
    }
}
