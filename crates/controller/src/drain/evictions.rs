//! The evictions of one drain: their order, their grace periods, and how long to keep asking.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::cluster::{Evicted, EvictionOptions};
use bellows_core::{Interned, Pod, PodClass, Uid, keys};
use bellows_planner::{BudgetKey, DrainStep, Removal, RemovalReason};
use rustc_hash::FxHashSet;
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep};

use super::{DrainError, Drains};
use crate::Outcome;
use crate::descheduling::PROOF_LASTS;
use crate::report::events;

const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(5);
/// Time for controllers to create the successors of evicted pods, and for the watch to show them.
pub(crate) const SUCCESSORS_APPEAR: Duration = Duration::from_secs(1);
/// How long DaemonSet pods are waited for, unless `--drain-priority-config` gives them a time.
const DAEMON_SECONDS: i64 = 30;

pub(super) struct Evictions<'a> {
    drains: &'a Drains,
    removal: &'a Removal,
    /// The pods that have been seen to need evicting.
    expected: FxHashSet<Uid>,
    evicted: FxHashSet<Uid>,
    /// The classes of the evicted pods.
    classes: FxHashSet<Interned<PodClass>>,
    /// The budgets that this drain has drawn on.
    budgets: FxHashSet<BudgetKey>,
    last_progress: Instant,
    /// Whether the node is being interrupted, whatever its drain began for.
    is_dying: bool,
    /// The pod that was last refused, when, and whether for want of what this drain has used up.
    refusal: Option<(Arc<Pod>, Instant, bool)>,
    /// The DaemonSet pods that were evicted, and until when to wait for them.
    daemons: Option<(FxHashSet<Uid>, Instant)>,
}

impl<'a> Evictions<'a> {
    pub(super) fn new(drains: &'a Drains, removal: &'a Removal) -> Self {
        let (expected, evicted, classes, budgets) = Default::default();
        let last_progress = Instant::now() + drains.settings.drain.delay_after_taint;
        Self {
            drains,
            removal,
            expected,
            evicted,
            classes,
            budgets,
            last_progress,
            is_dying: removal.reason == RemovalReason::Interrupted,
            refusal: None,
            daemons: None,
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        !self.evicted.is_empty()
    }

    /// A drain that has used up a budget itself waits as long for the successor to become ready as
    /// it would for a new node. To give up would only repeat the disruption later.
    pub(super) fn is_out_of_patience(&self) -> bool {
        let settings = &self.drains.settings;
        let own_doing = self.refusal.as_ref().is_some_and(|(.., own_doing)| *own_doing);
        let extra = if own_doing {
            settings.planner.group_defaults.max_provision_time
        } else {
            Duration::ZERO
        };
        // There is nothing to go back to on a node that is being interrupted.
        !self.is_dying && self.last_progress.elapsed() >= settings.drain.max_eviction_time + extra
    }

    /// Whether [`advance`](Self::advance) would ask for an eviction.
    pub(super) fn would_evict(&self, step: &DrainStep) -> bool {
        self.due(step).next().is_some()
    }

    /// The pods of the lowest priority step that have not been evicted, unless one was just refused.
    fn due<'s>(
        &self,
        step: &'s DrainStep,
    ) -> impl Iterator<Item = &'s (Arc<Pod>, Option<BudgetKey>)> {
        let is_paused = self.is_paused();
        let remaining = step.evict.iter().map(|(pod, _)| pod).chain(&step.stopping);
        let lowest = remaining.map(|pod| self.priority_step(pod)).min();
        let is_due = move |pod: &Pod| {
            !self.evicted.contains(&pod.uid) && Some(self.priority_step(pod)) == lowest
        };
        step.evict.iter().filter(move |(pod, _)| !is_paused && is_due(pod))
    }

    fn is_paused(&self) -> bool {
        self.refusal.as_ref().is_some_and(|(_, at, _)| at.elapsed() < RETRY_AFTER_REFUSAL)
    }

    /// Evicts what may be evicted now. An error is what the drain is waiting on.
    pub(super) async fn advance(
        &mut self,
        step: &DrainStep,
        is_proved: bool,
        turn: Option<MutexGuard<'_, ()>>,
    ) -> Result<(), DrainError> {
        self.is_dying = step.is_dying;
        // A successor that came straight back, as one with a fixed `nodeName` does, would do so for ever.
        let has_returned = |pod: &&Arc<Pod>| {
            !self.expected.contains(&pod.uid) && self.classes.contains(&pod.class)
        };
        if let Some(pod) = step.evict.iter().map(|(pod, _)| pod).find(has_returned) {
            return Err(DrainError::Returned(pod.to_string()));
        }
        let staying = step.waiting.iter().chain(&step.detach);
        self.expected
            .extend(step.evict.iter().map(|(pod, _)| pod).chain(staying).map(|pod| pod.uid));
        let is_waiting =
            !(step.stopping.is_empty() && step.waiting.is_empty() && step.detach.is_empty());
        if is_waiting {
            self.last_progress = Instant::now();
        }
        if self.is_paused() || (!is_proved && self.would_evict(step)) {
            return Ok(());
        }
        let mut spent: Vec<&BudgetKey> = Vec::new();
        let (mut result, before, began) = (Ok(()), self.evicted.len(), Instant::now());
        for (pod, budget) in self.due(step).collect::<Vec<_>>() {
            if began.elapsed() > PROOF_LASTS {
                break;
            }
            if budget.as_ref().is_some_and(|budget| spent.contains(&budget)) {
                continue;
            }
            match self.evict(pod).await {
                Ok(()) => {
                    self.evicted.insert(pod.uid);
                    self.classes.insert(pod.class.clone());
                    self.budgets.extend(budget.clone());
                    self.last_progress = Instant::now();
                    self.drains.cluster.record(events::evicting(pod, self.removal));
                    self.drains.observer.happened(&Outcome::Evicted(pod.clone(), Ok(())));
                }
                Err(why) => {
                    spent.extend(budget);
                    self.refusal = Some((
                        pod.clone(),
                        Instant::now(),
                        budget.as_ref().is_some_and(|it| self.budgets.contains(it)),
                    ));
                    result = Err(DrainError::NotEvicted { pod: pod.to_string(), why });
                }
            }
        }
        if result.is_ok() {
            self.refusal = None;
        }
        if self.evicted.len() > before {
            sleep(SUCCESSORS_APPEAR).await;
        } else if result.is_ok() && !is_waiting {
            // All that is left was evicted already, and the watch has yet to show it.
            result = Err(DrainError::Stale);
        }
        drop(turn);
        result
    }

    /// Evicts DaemonSet pods, as a courtesy and only once the pods that may need them have stopped.
    /// Tells whether they have been waited for long enough.
    pub(super) async fn stop_daemons(&mut self, step: &DrainStep) -> bool {
        let settings = &self.drains.settings.drain;
        if self.daemons.is_none() {
            let by_default = if self.removal.moves.is_empty() {
                settings.evict_daemons_on_empty
            } else {
                settings.evict_daemons_on_occupied
            };
            let (mut evicted, mut seconds) = (FxHashSet::default(), 0);
            for pod in &step.daemons {
                let is_wanted = pod
                    .class
                    .annotations
                    .get(keys::ENABLE_DS_EVICTION)
                    .map_or(by_default, |value| value == "true");
                if is_wanted && self.evict(pod).await.is_ok() {
                    evicted.insert(pod.uid);
                    seconds = seconds.max(self.grace_seconds(pod));
                }
            }
            let seconds = if settings.priority_steps.is_empty() {
                seconds.min(DAEMON_SECONDS)
            } else {
                seconds
            };
            self.daemons = Some((
                evicted,
                Instant::now() + Duration::from_secs(seconds.clamp(0, 86_400).unsigned_abs()),
            ));
        }
        self.daemons.as_ref().is_none_or(|(evicted, until)| {
            Instant::now() >= *until || !step.daemons.iter().any(|pod| evicted.contains(&pod.uid))
        })
    }

    pub(super) fn give_up(&self, error: &DrainError) {
        if let (DrainError::NotEvicted { why, .. }, Some((pod, ..))) = (error, &self.refusal) {
            self.drains.cluster.record(events::not_evicted(pod, why));
            self.drains.observer.happened(&Outcome::Evicted(pod.clone(), Err(why.clone())));
        }
    }

    async fn evict(&self, pod: &Pod) -> Result<(), String> {
        let options = EvictionOptions {
            grace_seconds: Some(self.grace_seconds(pod)),
            annotations: Vec::new(),
        };
        match self.drains.cluster.evict(pod, &options).await {
            Ok(Evicted::Started | Evicted::Gone) => Ok(()),
            Ok(Evicted::Refused(why)) => Err(why),
            Err(error) => Err(error.to_string()),
        }
    }

    /// The step of `--drain-priority-config` that the pod falls in: its priority and grace period.
    fn priority_step(&self, pod: &Pod) -> Option<(i32, i64)> {
        let steps = self.drains.settings.drain.priority_steps.iter().copied();
        steps
            .clone()
            .filter(|(priority, _)| *priority <= pod.class.priority)
            .max()
            .or_else(|| steps.min())
    }

    fn grace_seconds(&self, pod: &Pod) -> i64 {
        let most = self
            .priority_step(pod)
            .map_or(self.drains.settings.drain.max_grace_seconds, |(_, seconds)| seconds);
        // With no grace at all the pod's object would vanish before its containers have stopped.
        pod.class.grace_seconds.min(most).max(1)
    }
}
