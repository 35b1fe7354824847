//! Follows the queue in the background, and keeps its notices.
//!
//! A message stays on the queue for as long as its instance is in a group. So the next leader finds
//! it, and another reader, such as `bellows plan`, takes none away.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::ProviderError;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Queue;
use super::events::{self, Notice, Report};
use crate::sdk::Sdk;

/// Auto Scaling lists a new instance within this time. No younger reader deletes anything.
const SETTLING_TIME: Duration = Duration::from_secs(60);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
const PAUSE_WHEN_EMPTY: Duration = Duration::from_millis(200);

/// The Health event that a notice is from, if any.
type Event = Option<String>;

#[derive(Default)]
pub(super) struct Inbox {
    /// By EC2 instance: each notice, and when it first came.
    notices: BTreeMap<String, BTreeMap<(Notice, Event), Instant>>,
    /// By EC2 instance: the maintenance that EC2 itself lists.
    pub scheduled: BTreeMap<String, Notice>,
    /// The events that are over for an instance, and when that was first heard. Messages come in
    /// any order, and more than once.
    withdrawn: BTreeMap<(String, Event), Instant>,
    /// The EC2 instances of the groups, and when the reading of them began.
    members: Option<(HashSet<String>, Instant)>,
    /// Why the latest receive failed, if it did.
    pub failure: Option<ProviderError>,
}

impl Inbox {
    pub fn set_members(&mut self, ids: HashSet<String>, read_at: Instant) {
        // The message of a stranger must come round once more, to be deleted.
        let keeps =
            |id: &str, heard: Instant| ids.contains(id) || read_at < heard + 10 * SETTLING_TIME;
        self.notices.retain(|id, notices| {
            notices.retain(|(it, _), heard| !it.has_lapsed() && keeps(id, *heard));
            !notices.is_empty()
        });
        self.withdrawn.retain(|(id, _), heard| keeps(id, *heard));
        self.members = Some((ids, read_at));
    }

    pub fn concerns_a_member(&self) -> bool {
        let Some((members, _)) = &self.members else { return false };
        let mut ids = self.notices.keys().chain(self.scheduled.keys());
        ids.any(|id| members.contains(id) && self.notice_for(id).is_some())
    }

    /// The one that counts, of those that call for a drain now.
    pub fn notice_for(&self, instance: &str) -> Option<Notice> {
        self.notices_for(instance).filter(|notice| !notice.is_far_off()).min()
    }

    pub fn notices_for(&self, instance: &str) -> impl Iterator<Item = Notice> {
        let queued = self.notices.get(instance).into_iter().flatten().map(|((it, _), _)| *it);
        queued.chain(self.scheduled.get(instance).copied().filter(|it| !it.has_lapsed()))
    }

    /// Returns whether the message may still matter.
    fn take(&mut self, body: &str) -> bool {
        let mut matters = false;
        for report in events::read(body).unwrap_or_default() {
            let id = report.instance.clone();
            let Some(heard) = self.record(report) else { continue };
            matters |= self.members.as_ref().is_none_or(|(members, read_at)| {
                members.contains(&id) || *read_at < heard + SETTLING_TIME
            });
        }
        matters
    }

    /// Returns when this was first heard, unless it is a notice that no longer stands.
    fn record(&mut self, Report { instance, event, notice }: Report) -> Option<Instant> {
        let key = (instance, event);
        let Some(notice) = notice else {
            if let Some(notices) = self.notices.get_mut(&key.0) {
                notices.retain(|(_, event), _| *event != key.1);
            }
            return Some(*self.withdrawn.entry(key).or_insert_with(Instant::now));
        };
        if notice.has_lapsed() || self.withdrawn.contains_key(&key) {
            return None;
        }
        let notices = self.notices.entry(key.0).or_default();
        if key.1.is_some() {
            // Maintenance can be rescheduled, and then only the event's latest update stands.
            notices.retain(|(old, event), _| *event != key.1 || old.sent >= notice.sent);
            if notices.keys().any(|(old, event)| *event == key.1 && old.sent > notice.sent) {
                return None;
            }
        }
        Some(*notices.entry((notice, key.1)).or_insert_with(Instant::now))
    }
}

pub(super) async fn follow(sdk: Arc<Sdk>, queue: Queue, inbox: Arc<Mutex<Inbox>>) {
    let deletes_from = Instant::now() + SETTLING_TIME;
    loop {
        let Err(error) = receive(&sdk, &queue, &inbox, deletes_from).await;
        inbox.lock().failure = Some(error);
        sleep(PAUSE_AFTER_FAILURE).await;
    }
}

async fn receive(
    sdk: &Sdk,
    queue: &Queue,
    inbox: &Mutex<Inbox>,
    deletes_from: Instant,
) -> Result<Infallible, ProviderError> {
    let url = sdk.queue_url(queue).await?;
    loop {
        let mut messages = sdk.receive(&url).await?;
        inbox.lock().failure = None;
        if messages.is_empty() {
            // SQS may answer before the wait is over.
            sleep(PAUSE_WHEN_EMPTY).await;
        }
        messages.retain(|message| !inbox.lock().take(message.body().unwrap_or_default()));
        if Instant::now() >= deletes_from {
            let outcomes = join_all(messages.iter().map(|it| sdk.discard(&url, it))).await;
            if let Some(error) = outcomes.into_iter().find_map(Result::err) {
                sdk.warnings
                    .lost("old messages stay on the interruption queue until they expire", &error);
            }
        }
    }
}
