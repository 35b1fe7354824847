//! Sends a plan's writes to the objects that ask for room or limit it.

use std::collections::hash_map::Entry;
use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use bellows_core::cluster::{ClusterError, Write};
use bellows_core::{Kind, Uid};
use bellows_planner::{Plan, Scope};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::{Control, Done};

/// Plans repeat a write until the watch shows it. It is sent again only after this long.
const RETRY_AFTER: Duration = Duration::from_secs(30);
const FORBIDDEN_FOR: Duration = Duration::from_secs(2 * 60);
/// The rest wait for a later plan, so that no write is out of date by the time that it is sent.
const MOST_UNDER_WAY: usize = 32;
/// A missing right would otherwise be logged for every object.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10 * 60);

pub(super) type Verb = (&'static Kind, Discriminant<Write>);

#[derive(Default)]
pub(super) struct Writes {
    /// For each object and kind of write: the version of the object that it was sent for, and when.
    sent: FxHashMap<(Uid, Discriminant<Write>), (Box<str>, Instant)>,
    under_way: usize,
    has_more: bool,
    /// When each kind of write to each kind of object was last refused for want of a right.
    forbidden: FxHashMap<Verb, Instant>,
    complaints: FxHashMap<String, Instant>,
}

impl Control {
    pub(super) fn start_writes(&mut self, plan: &Plan) {
        self.writes.sent.retain(|_, (_, at)| at.elapsed() < RETRY_AFTER);
        self.writes.forbidden.retain(|_, at| at.elapsed() < FORBIDDEN_FOR);
        self.writes.has_more = false;
        // Pods may be waiting for a status, and none for a deletion.
        let (deletions, others): (Vec<_>, Vec<_>) =
            plan.writes.iter().partition(|it| it.1 == Write::Delete);
        for (object, write) in others.into_iter().chain(deletions) {
            let key = (object.uid, discriminant(write));
            let verb = (object.key.kind, key.1);
            if self.writes.forbidden.contains_key(&verb)
                || self.writes.sent.get(&key).is_some_and(|it| it.0 == object.resource_version)
            {
                continue;
            }
            if self.writes.under_way >= MOST_UNDER_WAY {
                self.writes.has_more = true;
                return;
            }
            self.writes.sent.insert(key, (object.resource_version.clone(), Instant::now()));
            self.writes.under_way += 1;
            let (cluster, object, write) = (self.cluster.clone(), object.clone(), write.clone());
            self.start(async move { Done::Written(verb, cluster.write(&object, &write).await) });
        }
    }

    pub(super) fn written(&mut self, verb: Verb, result: Result<(), ClusterError>) {
        self.writes.under_way -= 1;
        if matches!(result, Err(ClusterError::Forbidden(_))) {
            self.writes.forbidden.insert(verb, Instant::now());
        }
        if self.writes.has_more && self.writes.under_way == 0 {
            self.pace.want(Scope::ScaleUp, Duration::ZERO);
        }
        self.writes.complaints.retain(|_, at| at.elapsed() < COMPLAINT_INTERVAL);
        if let Err(error @ (ClusterError::Forbidden(_) | ClusterError::Failed { .. })) = result
            && let Entry::Vacant(complaint) = self.writes.complaints.entry(error.to_string())
        {
            tracing::warn!(
                "a status or a PodTemplate stays out of date until a later try: {error}"
            );
            complaint.insert(Instant::now());
        }
    }
}
