//! Keeps the snapshot and the view of the cloud current, and notices what calls for a plan.

use std::time::Duration;

use bellows_core::cluster::Watch;
use bellows_core::{Change, Kind, Node, Object};
use bellows_planner::{Expander, PRIORITY_CONFIG_MAP, RemovalReason, Scope};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::{Control, Done};
use crate::Outcome;
use crate::cloud::Reading;
use crate::drain::SUCCESSORS_APPEAR;

/// The least time between the beginnings of two readings of the cloud.
const READING_GAP: Duration = Duration::from_secs(1);
/// Nodes arrive in crowds, and the scheduler needs a moment to use them.
const AFTER_NODE_CHANGE: Duration = Duration::from_millis(500);
/// A request and its templates are made together, and interruptions come in waves.
const AFTER_DEMAND_CHANGE: Duration = Duration::from_millis(200);
const MOST_BATCHES_BEFORE_A_PLAN: usize = 1000;

/// Whether the watch of nodes is known to have missed nothing.
pub(super) enum Proof {
    None,
    Asked,
    At(Instant),
}

pub(super) struct Readings {
    pub(super) next_scan: Instant,
    not_before: Instant,
    /// Whether all groups are to be read, and whether scale-down is then to be planned.
    all: Option<Scope>,
    /// The same for the groups that are changing.
    changing: Option<Scope>,
    /// Since when all groups are being read.
    pub(super) running_since: Option<Instant>,
}

impl Readings {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self { next_scan: now, not_before: now, all: None, changing: None, running_since: None }
    }

    pub(super) fn want(&mut self, then: Scope) {
        self.changing = self.changing.max(Some(then));
    }

    pub(super) fn due(&self) -> Option<Instant> {
        (self.changing.is_some() || (self.all.is_some() && self.running_since.is_none()))
            .then_some(self.not_before)
    }
}

impl Control {
    pub(super) fn watches(&self) -> Vec<Watch> {
        let mut kinds = self.snapshot.watches();
        let asked = self.settings.planner.watches().into_iter();
        kinds.extend(Vec::from_iter(asked.filter(|kind| !kinds.contains(kind))));
        self.descheduling.iter().for_each(|it| it.passes.policy().add_watches(&mut kinds));
        let watch = if self.descheduling.is_some() { Watch::for_descheduling } else { Watch::from };
        let mut watches: Vec<Watch> = kinds.into_iter().map(watch).collect();
        if self.settings.planner.scale_up.expanders.contains(Expander::Priority) {
            let only = Some((self.settings.namespace.as_str().into(), PRIORITY_CONFIG_MAP.into()));
            watches.push(Watch { only, ..Watch::from(&Kind::CONFIG_MAP) });
        }
        watches
    }

    pub(super) fn catch_up(&mut self, changes: &mut BoxStream<'static, Vec<Change>>) {
        for _ in 0..MOST_BATCHES_BEFORE_A_PLAN {
            // Tokio would report a channel as empty once this task has used up its turn.
            let Some(Some(batch)) = tokio::task::unconstrained(changes.next()).now_or_never()
            else {
                return;
            };
            self.apply(batch);
        }
    }

    pub(super) fn apply(&mut self, batch: Vec<Change>) {
        let now = self.clock.now();
        let bypassed = &self.settings.planner.pods.bypassed_schedulers;
        for change in batch {
            let (mut is_pending, mut may_settle, mut may_ask) = (false, false, false);
            self.waits.may_have_lost_pods |=
                matches!(change, Change::Remove(_) | Change::ListEnded(_));
            match &change {
                Change::Interrupted(kind) => {
                    self.stale.insert(kind);
                    self.interrupted.insert(kind);
                    // Pods do not wait for a kind that they could do without, unless it is a limit.
                    if kind.is_optional() && **kind != Kind::CAPACITY_QUOTA {
                        self.unlisted.remove(kind);
                    }
                }
                Change::ListEnded(kind) | Change::Resumed(kind) => {
                    self.unlisted.remove(kind);
                    if self.stale.remove(kind) {
                        self.pace.want(Scope::ScaleUp, Duration::ZERO);
                    }
                }
                Change::Upsert(Object::Pod(pod)) => {
                    let is_bypassed =
                        || bypassed.iter().any(|name| pod.class.scheduler_name == name.as_str());
                    is_pending = pod.node.is_none()
                        && !pod.is_terminating()
                        && (pod.unschedulable
                            || is_bypassed()
                            || self.snapshot.gang_of(pod).is_some());
                    if is_pending && !self.settings.dry_run {
                        self.waits.pod_is_pending(pod, now, self.stale.contains(&Kind::POD));
                    } else if pod.node.is_some() && self.waits.follows(pod) {
                        self.waits.pod_was_bound(pod, &self.snapshot, &self.provider, now);
                    }
                    // The scheduler is filling new nodes, and the pods that it leaves over may buy.
                    may_settle = pod.node.is_some() && self.look_again.is_some();
                }
                Change::Upsert(Object::Node(node)) => {
                    may_settle = true;
                    let has_notice = |node: &Node| {
                        self.settings.planner.interruption.notice_on(node, &self.provider).is_some()
                    };
                    let before = self.snapshot.node_id(&node.name).map(|id| self.snapshot.node(id));
                    if has_notice(node) && !before.is_some_and(|it| has_notice(it)) {
                        self.pace.want(Scope::Scan, AFTER_DEMAND_CHANGE);
                    }
                    if !self.stale.contains(&Kind::NODE) {
                        self.waits.node_changed(before, node, now);
                    }
                    let is_known = before.is_some_and(|it| it.provider_id == node.provider_id);
                    if self.groups.is_newcomer(node) && !is_known {
                        self.groups.node_appeared();
                        self.readings.want(Scope::ScaleUp);
                    }
                }
                Change::Upsert(Object::Raw(raw)) => {
                    // A driver has started, or a claim has been made or has let go of its devices.
                    may_settle = Kind::DEVICES.contains(&raw.key.kind);
                    may_ask = Kind::GANGS.contains(&raw.key.kind)
                        || Kind::BY_FLAG.contains(&raw.key.kind);
                }
                Change::Remove(key) if *key.kind == Kind::POD && self.are_evictions_piecemeal() => {
                    let pod = self.snapshot.pod(&key.namespace, &key.name);
                    let pod = pod.filter(|it| it.class.is_replaced_only_when_gone());
                    let node = pod.and_then(|it| it.node.as_ref());
                    if self.draining.iter().any(|drain| Some(&drain.node) == node) {
                        self.successor_due = Some(Instant::now() + SUCCESSORS_APPEAR);
                    }
                }
                Change::Upsert(_)
                | Change::Remove(_)
                | Change::ListStarted(_)
                | Change::Forbidden(_) => {}
            }
            if self.snapshot.apply(change) && self.unlisted.is_empty() {
                if is_pending {
                    self.pace.pod_became_pending();
                } else if may_ask {
                    self.pace.want(Scope::ScaleUp, AFTER_DEMAND_CHANGE);
                } else if may_settle && self.has_pending_pods {
                    self.pace.want(Scope::ScaleUp, AFTER_NODE_CHANGE);
                }
            }
        }
    }

    /// Whether some pods of a drain may be evicted while the successors of others are being made.
    fn are_evictions_piecemeal(&self) -> bool {
        self.draining.len() > 1
            || self.draining.iter().any(|it| it.reason == RemovalReason::Interrupted)
    }

    pub(super) fn scan(&mut self) {
        self.readings.next_scan = Instant::now() + self.settings.scan_interval.max(READING_GAP);
        self.readings.all = Some(Scope::Scan);
        let stale: Vec<_> = self.missed().map(|kind| kind.plural).collect();
        let unseen = (!stale.is_empty()).then(|| format!("not yet watching {}", stale.join(", ")));
        self.observer.happened(&Outcome::Scanned(
            unseen.or_else(|| self.groups.problem()).map_or(Ok(()), Err),
        ));
        if self.missed().any(|kind| self.interrupted.contains(kind)) {
            self.observer.happened(&Outcome::WatchFailed);
        }
        if self.find_outage().is_some() {
            self.observer.happened(&Outcome::CloudFailed);
        }
        self.follow_outage();
        self.report_outage();
        if self.state.is_some() {
            self.tell_waits();
        }
    }

    pub(super) fn read_cloud(&mut self) {
        let (now, mut changing) = (self.clock.now(), self.readings.changing.take());
        self.readings.not_before = Instant::now() + READING_GAP;
        // The groups that are changing do not wait for a reading of all.
        if let Some(scope) = changing
            && let Some(calls) = self.groups.read_changing(now)
        {
            changing = None;
            calls
                .into_iter()
                .for_each(|call| self.start(call.map(move |it| Done::Read(Box::new(it), scope))));
        }
        self.readings.all = self.readings.all.max(changing);
        if self.readings.running_since.is_none()
            && let Some(scope) = self.readings.all.take()
        {
            self.readings.running_since = Some(Instant::now());
            let reading = self.groups.read(&self.snapshot, now);
            self.start(reading.map(move |reading| Done::Read(Box::new(reading), scope)));
        }
    }

    pub(super) fn cloud_was_read(&mut self, reading: Reading, scope: Scope) {
        self.readings.running_since.take_if(|_| reading.is_full());
        for call in self.groups.adopt(reading, &self.snapshot, self.clock.now()) {
            self.start(call.map(|it| Done::Read(Box::new(it), Scope::ScaleUp)));
        }
        self.follow_outage();
        self.pace.want(scope, Duration::ZERO);
    }
}
