//! Notices when the reason that pods get no node has changed.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::{Interned, PodClass, Time};
use bellows_planner::{PendingPods, ScaleUpStatus};
use rustc_hash::{FxHashMap, FxHasher};

use crate::journal::{Entry, EntryKind, describe_pods, workloads_of};

/// A reason that comes back sooner is no news.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);

/// By class and kind of reason: its words, and when a plan last gave it.
#[derive(Default)]
pub(super) struct Obstacles(FxHashMap<(Interned<PodClass>, u64), (Arc<str>, Time)>);

impl Obstacles {
    /// Why these pods get no node, if they do not. If that is news, it adds an entry.
    pub(super) fn reason(
        &mut self,
        PendingPods { pods, status }: &PendingPods,
        now: Time,
        entries: &mut Vec<Entry>,
    ) -> Option<Arc<str>> {
        match status {
            ScaleUpStatus::FitsExisting
            | ScaleUpStatus::AwaitsNode
            | ScaleUpStatus::AwaitsAnswer
            | ScaleUpStatus::TriggersScaleUp(_) => return None,
            ScaleUpStatus::TooNew(_) => {
                return Some("it was younger than its scale-up delay".into());
            }
            ScaleUpStatus::NextRound => {
                return Some("it waited for the pods ahead of it to fill their nodes".into());
            }
            _ => {}
        }
        let key = (pods.first()?.class.clone(), kind_of(status));
        let (why, seen) = self.0.entry(key).or_insert_with(|| {
            let (why, workloads) = (status.to_string(), workloads_of(pods));
            let message = format!("no scale-up for {}: {why}", describe_pods(&workloads));
            entries.push(Entry { workloads, ..Entry::new(now, EntryKind::NoScaleUp, message) });
            (why.into(), now)
        });
        *seen = now;
        Some(why.clone())
    }

    /// Call it after a plan.
    pub(super) fn forget_old(&mut self, now: Time) {
        self.0.retain(|_, (_, seen)| now.since(*seen) < REMEMBERED_FOR);
    }
}

/// Leaves out times and quoted errors, which differ from one scan to the next.
fn kind_of(status: &ScaleUpStatus) -> u64 {
    let mut hasher = FxHasher::default();
    discriminant(status).hash(&mut hasher);
    if let ScaleUpStatus::NoGroupHelps(obstacles) = status {
        obstacles.iter().for_each(|(group, why)| (group, discriminant(why)).hash(&mut hasher));
    }
    hasher.finish()
}
