//! Raising and lowering the capacity.
//!
//! Capacity is written as an absolute number, and Azure meets a lower one by deleting VMs of its
//! own choice. So every write starts from a live read.
//!
//! An increase that Azure could not take now is queued, and all that is queued goes in one write.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{ErrorKind, Failure, ProviderError};
use reqwest::StatusCode;
use tokio::time::{Instant, sleep};

use super::FollowUp;
use super::group::{Group, Invalidate, Reading};
use crate::arm::{Accepted, ArmError, Outcome};
use crate::definition::Definition;
use crate::selection::Limits;

/// How long a queued increase is tried for, and the pauses between the tries.
const QUEUE_PATIENCE: Duration = Duration::from_secs(10 * 60);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

enum Growth {
    Sent(FollowUp),
    /// Nothing was changed, because another operation is under way.
    Busy,
}

impl Group {
    pub async fn increase(
        self: Arc<Self>,
        delta: u32,
        limits: Limits,
    ) -> Result<FollowUp, ProviderError> {
        let _turn = self.turn.lock().await;
        let (queued, known) = {
            let state = self.state.lock();
            (state.queued, state.unshown.or(state.target))
        };
        let must_wait = queued > 0 || self.take_update().is_err();
        if let Some(known) = known.filter(|_| must_wait) {
            self.checked_target(known.saturating_add(queued), delta, limits)?;
        } else {
            let _stale = Invalidate(&self);
            let live = self.read_live().await.map_err(ProviderError::before_write)?;
            let target = self.checked_target(live.target, delta, limits)?;
            if let Growth::Sent(follow_up) = self.grow(live, target).await? {
                return Ok(follow_up);
            }
        }
        let mut state = self.state.lock();
        (state.queued, state.failure) = (queued + delta, None);
        Ok((queued == 0).then(|| Box::pin(self.clone().send_queue(limits)) as _))
    }

    fn checked_target(&self, from: u32, delta: u32, limits: Limits) -> Result<u32, ProviderError> {
        from.checked_add(delta).filter(|target| delta > 0 && *target <= limits.max).ok_or_else(
            || {
                let max = limits.max;
                self.refusal(format!(
                    "cannot grow by {delta}: its size is {from} and its maximum {max}"
                ))
            },
        )
    }

    /// A pool needs no pacing: it takes one write at a time, and each lasts minutes.
    fn take_update(&self) -> Result<(), Duration> {
        if self.pool.is_some() { Ok(()) } else { self.updates.lock().take() }
    }

    async fn send_queue(self: Arc<Self>, limits: Limits) {
        let (give_up, mut pause) = (Instant::now() + QUEUE_PATIENCE, FIRST_PAUSE);
        let (follow_up, turn) = loop {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            while let Err(wait) = self.take_update() {
                sleep(wait).await;
            }
            let turn = self.turn.lock().await;
            let error = match self.try_queue(limits).await {
                Ok(Growth::Sent(follow_up)) => break (follow_up, turn),
                Ok(Growth::Busy) => {
                    ProviderError::new(ErrorKind::Throttled, "another operation is under way")
                }
                Err(error) => error,
            };
            let is_passing = matches!(error.kind, ErrorKind::Throttled | ErrorKind::Unreachable);
            if !is_passing || Instant::now() >= give_up {
                tracing::warn!(
                    "giving up on a scale-up of {} that was waiting for Azure to take it: {error}",
                    self.id
                );
                let mut state = self.state.lock();
                state.queued = 0;
                state.failure = Some(Failure {
                    code: "QueuedIncreaseFailed".to_owned(),
                    out_of_resources: error.kind == ErrorKind::OutOfResources,
                    message: error.message,
                });
                return;
            }
        };
        // The follow-up takes a turn of its own.
        drop(turn);
        if let Some(follow_up) = follow_up {
            follow_up.await;
        }
    }

    /// After anything but `Sent`, the queue is as it was.
    async fn try_queue(self: &Arc<Self>, limits: Limits) -> Result<Growth, ProviderError> {
        let queued = self.state.lock().queued;
        if queued == 0 {
            return Ok(Growth::Sent(None));
        }
        let live = self.read_live().await.map_err(ProviderError::before_write)?;
        if live.is_busy_pool() {
            return Ok(Growth::Busy);
        }
        // Someone else may have grown the group meanwhile.
        let target = live.target.saturating_add(queued).min(limits.max);
        if target <= live.target {
            self.state.lock().queued = 0;
            return Ok(Growth::Sent(None));
        }
        // The caller does not know of this write, so a read beside it must count it exactly once.
        let set = |queued, unshown| {
            let mut state = self.state.lock();
            (state.queued, state.unshown) = (queued, unshown);
        };
        let _stale = Invalidate(self);
        set(0, Some(target));
        let growth = self.grow(live, target).await;
        match growth {
            Ok(Growth::Sent(Some(_))) => {}
            Ok(Growth::Sent(None)) => set(0, None),
            _ => set(queued, None),
        }
        growth
    }

    async fn grow(
        self: &Arc<Self>,
        mut live: Reading,
        target: u32,
    ) -> Result<Growth, ProviderError> {
        let mut attempt = self.raise(&live, target).await;
        if let Err(raced) = &attempt
            && raced.status == Some(StatusCode::PRECONDITION_FAILED)
        {
            // The change may be this very write, from an attempt whose answer was lost.
            let may_have_landed = raced.kind == ErrorKind::Unavailable;
            live = self.read_live().await.map_err(|error| {
                if may_have_landed {
                    ProviderError::unavailable(error.message)
                } else {
                    error.before_write()
                }
            })?;
            if live.target >= target {
                return Ok(Growth::Sent(None));
            }
            attempt = self.raise(&live, target).await;
        }
        let attempt = attempt.map_err(|e| e.during(format!("growing {} to {target}", self.id)))?;
        let Some(accepted) = attempt else { return Ok(Growth::Busy) };

        let mut state = self.state.lock();
        state.increases += 1;
        (state.promised, state.target, state.failure) = (Some(target), Some(target), None);
        Ok(Growth::Sent(Some(Box::pin(self.clone().follow_increase(accepted, state.increases)))))
    }

    /// `None` if AKS is busy with the pool.
    async fn raise(&self, live: &Reading, target: u32) -> Result<Option<Accepted>, ArmError> {
        let refused = |why: String| Err(ArmError::new(ErrorKind::Refused, why));
        match &*live.definition {
            Definition::Set(set) => {
                let capacity = live.capacity.saturating_add(target - live.target);
                if capacity < live.staying && !set.properties.overprovision {
                    let vms = live.staying;
                    return refused(format!(
                        "it has {vms} VMs, so a capacity of {capacity} would delete some"
                    ));
                }
                self.arm.set_capacity(set, capacity, self.behavior.etag).await.map(Some)
            }
            // That can take hours, and another group may have room.
            upgrading if upgrading.provisioning_state().starts_with("Upgrading") => {
                refused("AKS is upgrading its pool".to_owned())
            }
            Definition::Pool(_) if live.is_busy_pool() => Ok(None),
            Definition::Pool(pool) => {
                // Or else this write would buy what another size of the pool has given up on.
                let mut vms = None;
                if pool.has_failed() {
                    vms = Some(self.arm.standalone_vms().await.map_err(ArmError::never_sent)?);
                }
                let profile = pool.profile_with(target, vms.as_deref());
                let (name, etag) = (&pool.spec.name, self.behavior.etag);
                match self.arm.set_profile(name, &pool.model, profile, etag).await {
                    Err(error) if error.is_conflict_of_operations() => Ok(None),
                    other => other.map(Some),
                }
            }
        }
    }

    async fn follow_increase(self: Arc<Self>, accepted: Accepted, serial: u64) {
        let mut failure = None;
        if let Outcome::Failed(error) = self.arm.outcome(accepted).await {
            tracing::warn!(
                "Azure accepted a scale-up of {}, and then reported a failure: {} {}",
                self.id,
                error.code,
                error.message
            );
            failure = Some(Failure::from(error));
        }
        // One extension on any VM of the set fails the whole operation, even if all VMs came.
        if failure.as_ref().is_some_and(|failure| !failure.out_of_resources)
            && let Ok(read) = self.read_afresh().await
            && self.state.lock().promised.is_some_and(|all| read.staying - read.broken >= all)
        {
            failure = None;
        }
        self.state.lock().invalidate();
        // A write in flight owns `unshown` and the queue, but is not yet counted in `increases`.
        let _turn = self.turn.lock().await;
        let mut state = self.state.lock();
        if state.increases == serial {
            (state.promised, state.unshown) = (None, None);
            if failure.is_some() {
                // What is queued would fail alike, and the caller gives up on all that has no VM.
                (state.failure, state.queued) = (failure, 0);
            }
        }
    }

    pub async fn decrease(self: Arc<Self>, delta: u32) -> Result<FollowUp, ProviderError> {
        let _turn = self.turn.lock().await;
        {
            let mut state = self.state.lock();
            if (1..=state.queued).contains(&delta) {
                state.queued -= delta;
                return Ok(None);
            }
        }
        let _stale = Invalidate(&self);
        if self.take_update().is_err() {
            let why = format!("{} has had as many updates as Azure allows for now", self.id);
            return Err(ProviderError::new(ErrorKind::Throttled, why));
        }
        let live = self.read_live().await.map_err(ProviderError::before_write)?;
        let unmade = live.target.saturating_sub(live.staying);
        if delta == 0 || delta > unmade {
            return Err(self.refusal(format!(
                "cannot lower its capacity by {delta}: only {unmade} VMs are yet to be created"
            )));
        }
        // A pool's target falls to its VMs by itself when the operation ends.
        let set = match &*live.definition {
            Definition::Set(set) if live.definition.is_at_rest() && live.leaving == 0 => set,
            _ => {
                let why = "Azure is still changing it, so a lower capacity could delete a VM";
                return Err(self.refusal(why));
            }
        };
        let capacity = live.capacity - delta;
        let accepted = self.arm.set_capacity(set, capacity, true).await;
        let accepted =
            accepted.map_err(|e| e.during(format!("lowering {} to {capacity}", self.id)))?;
        {
            let mut state = self.state.lock();
            (state.promised, state.unshown, state.target) = (None, None, Some(capacity));
        }
        let group = self.clone();
        Ok(Some(Box::pin(async move {
            group.arm.outcome(accepted).await;
            group.state.lock().invalidate();
        })))
    }
}
