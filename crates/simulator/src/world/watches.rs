//! Watches, which may run late, break or expire.

use std::time::Duration;

use bellows_core::cluster::Watch;
use bellows_core::{Change, Kind, ObjectKey, Time};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};

use super::World;
use crate::scenario::FaultKind;

const BATCH: usize = 500;
const USUAL_LAG: Duration = Duration::from_millis(10);

/// Changes, and when they arrive.
pub type Delivery = (Time, Vec<Change>);

pub struct Watcher {
    watch: Watch,
    sender: UnboundedSender<Delivery>,
    unsent: Vec<Change>,
    interrupted: bool,
    must_list: bool,
}

impl Watcher {
    pub fn tell(&mut self, kind: &Kind, change: &Change) {
        let wanted = || match change {
            Change::Upsert(object) => self.covers(&object.key()),
            Change::Remove(key) => self.covers(key),
            _ => true,
        };
        if self.watch.kind == kind && wanted() {
            self.unsent.push(change.clone());
        }
    }

    fn covers(&self, key: &ObjectKey) -> bool {
        let only = self.watch.only.as_ref();
        self.watch.kind == key.kind
            && only
                .is_none_or(|(namespace, name)| key.namespace == *namespace && *name == &*key.name)
    }
}

impl World {
    pub fn watch(&mut self, watch: Watch) -> UnboundedReceiver<Delivery> {
        let (sender, receiver) = unbounded();
        let unsent = Vec::new();
        self.watchers.push(Watcher { watch, sender, unsent, interrupted: false, must_list: true });
        receiver
    }

    /// Sends each watcher what it has not heard yet.
    pub fn deliver(&mut self) {
        let mut watchers = std::mem::take(&mut self.watchers);
        watchers.retain(|watcher| !watcher.sender.is_closed());
        let calm = self.faults.is_empty();
        for watcher in &mut watchers {
            if !calm || watcher.must_list || watcher.interrupted || !watcher.unsent.is_empty() {
                self.serve(watcher);
            }
        }
        self.watchers = watchers;
    }

    fn serve(&self, watcher: &mut Watcher) {
        let kind = watcher.watch.kind;
        let striking = |fault| self.in_force(fault).filter(|fault| fault.strikes_watch(kind));
        let strikes = |fault| striking(fault).next().is_some();
        let expired = strikes(FaultKind::ExpiredWatch);
        let broken = expired || strikes(FaultKind::BrokenWatch) || strikes(FaultKind::ApiOutage);
        let was_broken = std::mem::replace(&mut watcher.interrupted, broken);
        watcher.must_list |= expired;
        let mut changes = Vec::new();
        if broken {
            changes.extend((!was_broken).then_some(Change::Interrupted(kind)));
        } else if std::mem::take(&mut watcher.must_list) {
            watcher.unsent.clear();
            let listed = self.objects.iter().filter(|(key, _)| watcher.covers(key));
            changes.push(Change::ListStarted(kind));
            changes.extend(listed.map(|(_, object)| Change::Upsert(object.clone())));
            changes.push(Change::ListEnded(kind));
        } else {
            changes.extend(was_broken.then_some(Change::Resumed(kind)));
            changes.append(&mut watcher.unsent);
        }
        let lag = striking(FaultKind::LateWatch).filter_map(|fault| fault.delay).max();
        for batch in changes.chunks(BATCH) {
            // Sending fails only if the watch was just dropped.
            _ = watcher
                .sender
                .unbounded_send((self.now + lag.unwrap_or(USUAL_LAG), batch.to_vec()));
        }
    }
}
