//! Resizing and deleting.
//!
//! Capacity is written as an absolute number, and Azure meets a lower one by deleting VMs of its
//! own choice. So every write starts from a live read.

use std::sync::Arc;

use bellows_core::provider::{ErrorKind, Instance, InstanceRef, InstanceState, ProviderError};
use reqwest::StatusCode;

use super::group::{Group, Reading};
use crate::arm::{Accepted, ArmError, Outcome};
use crate::config::is_plain_name;
use crate::instance;
use crate::selection::Limits;

/// What is left to do in the background once a write is accepted.
pub type FollowUp = Option<futures::future::BoxFuture<'static, ()>>;

impl Group {
    pub async fn increase(
        self: Arc<Self>,
        delta: u32,
        limits: Limits,
    ) -> Result<FollowUp, ProviderError> {
        let mut live = self.read_live().await.map_err(ProviderError::before_write)?;
        let target = live.target.saturating_add(delta);
        if delta == 0 || target > limits.max {
            let max = limits.max;
            return Err(self.refusal(format!(
                "{} + {delta} is not an increase within the maximum of {max}",
                live.target
            )));
        }
        let mut attempt = self.raise(&live, target).await;
        if attempt.as_ref().is_err_and(|e| e.status == Some(StatusCode::PRECONDITION_FAILED)) {
            live = self.read_live().await.map_err(ProviderError::before_write)?;
            if live.target >= target {
                return Ok(None);
            }
            attempt = self.raise(&live, target).await;
        }
        let accepted = attempt.map_err(|e| e.during(format!("growing {} to {target}", self.id)))?;

        let serial = {
            let mut state = self.state.lock();
            state.increases += 1;
            state.promised = Some(target);
            state.failure = None;
            state.increases
        };
        Ok(Some(Box::pin(async move { self.follow_increase(accepted, serial).await })))
    }

    async fn raise(&self, live: &Reading, target: u32) -> Result<Accepted, ArmError> {
        let capacity = live.capacity.saturating_add(target - live.target);
        if capacity < live.staying && !live.set.properties.overprovision {
            let why = format!(
                "it has {} VMs, so a capacity of {capacity} would delete some",
                live.staying
            );
            return Err(ArmError::new(ErrorKind::Refused, why));
        }
        self.arm.set_capacity(&live.set, capacity, self.behavior.etag).await
    }

    async fn follow_increase(&self, accepted: Accepted, serial: u64) {
        let outcome = self.arm.outcome(accepted).await;
        let mut state = self.state.lock();
        state.invalidate();
        if let Outcome::Failed(error) = &outcome {
            tracing::warn!("growing {} failed: {} {}", self.id, error.code, error.message);
        }
        if state.increases == serial {
            state.promised = None;
            if let Outcome::Failed(error) = outcome {
                state.failure = Some(error.into());
            }
        }
    }

    pub async fn decrease(self: Arc<Self>, delta: u32) -> Result<FollowUp, ProviderError> {
        let live = self.read_live().await.map_err(ProviderError::before_write)?;
        let unmade = live.target.saturating_sub(live.staying);
        if delta == 0 || delta > unmade {
            return Err(self.refusal(format!("{delta} cannot be withdrawn: {unmade} have no VM")));
        }
        if !live.set.is_at_rest() || live.leaving > 0 {
            return Err(
                self.refusal("Azure is still changing it, so a lower capacity could delete a VM")
            );
        }
        let capacity = live.capacity - delta;
        let accepted = self.arm.set_capacity(&live.set, capacity, true).await;
        let accepted =
            accepted.map_err(|e| e.during(format!("lowering {} to {capacity}", self.id)))?;
        self.state.lock().promised = None;
        Ok(Some(Box::pin(async move {
            self.arm.outcome(accepted).await;
            self.state.lock().invalidate();
        })))
    }

    pub async fn delete(
        self: Arc<Self>,
        instances: &[InstanceRef],
        limits: Limits,
    ) -> Result<FollowUp, ProviderError> {
        let live = self.read_live().await.map_err(ProviderError::before_write)?;
        let doomed = self.resolve(&live, instances).await.map_err(ProviderError::before_write)?;
        if doomed.is_empty() {
            return Ok(None);
        }
        let left = live.target.saturating_sub(doomed.len() as u32);
        let failed = |instance: &&Instance| matches!(instance.state, InstanceState::Failed(_));
        if left < limits.min && !doomed.iter().all(failed) {
            let min = limits.min;
            return Err(self.refusal(format!("{left} VMs would be below the minimum of {min}")));
        }

        let names: Vec<_> = doomed.iter().map(|vm| instance::name(&vm.id).to_owned()).collect();
        let accepted = self.send_delete(&names).await;
        let accepted = accepted.map_err(|e| e.during(format!("deleting VMs of {}", self.id)))?;
        {
            let mut state = self.state.lock();
            state.deleting.extend(names.iter().map(|name| name.to_lowercase()));
            state.promised = state.promised.map(|_| left);
        }
        Ok(Some(Box::pin(async move { self.follow_delete(accepted, &names).await })))
    }

    /// The listed instances that are meant, each once, without those that are going or gone.
    async fn resolve<'a>(
        &self,
        live: &'a Reading,
        instances: &[InstanceRef],
    ) -> Result<Vec<&'a Instance>, ProviderError> {
        let same = |a: &str, b: &str| a.eq_ignore_ascii_case(b);
        for InstanceRef { id, .. } in instances {
            let listed = live.instances.iter().any(|instance| same(&instance.id, id));
            if !listed && !self.is_gone(live, id).await? {
                return Err(self.refusal(format!("{id} is not one of its VMs")));
            }
        }
        let meant = |instance: &&Instance| {
            instance.state != InstanceState::Deleting
                && instances.iter().any(|named| same(&named.id, &instance.id))
        };
        Ok(live.instances.iter().filter(meant).collect())
    }

    /// Whether a VM that the set does not list is gone, and not a stranger.
    async fn is_gone(&self, live: &Reading, id: &str) -> Result<bool, ProviderError> {
        let name = instance::name(id);
        if !instance::could_be_in(&live.set, id) || !is_plain_name(name) {
            return Ok(false);
        }
        if !live.set.is_flexible() {
            return Ok(true);
        }
        let exists = self.arm.has_vm(name).await;
        exists.map(|exists| !exists).map_err(|error| error.during(format!("reading VM {name}")))
    }

    /// Deleting by name is safe to repeat, and each repeat here follows a clear refusal.
    async fn send_delete(&self, names: &[String]) -> Result<Accepted, ArmError> {
        let (mut force, mut preempted) = (self.behavior.force_delete, false);
        loop {
            let error = match self.arm.delete_vms(&self.id, names, force).await {
                Err(error) if error.kind == ErrorKind::Refused => error,
                other => return other,
            };
            match error.code.as_str() {
                "OperationNotAllowed" if force => force = false,
                "OperationPreempted" if !preempted => preempted = true,
                _ => return Err(error),
            }
        }
    }

    async fn follow_delete(&self, accepted: Accepted, names: &[String]) {
        let mut outcome = self.arm.outcome(accepted).await;
        if matches!(outcome, Outcome::Superseded) {
            match self.send_delete(names).await {
                Ok(again) => outcome = self.arm.outcome(again).await,
                Err(error) => {
                    tracing::warn!("deleting VMs of {} again: {}", self.id, error.message)
                }
            }
        }
        if let Outcome::Failed(error) = outcome {
            tracing::warn!("deleting VMs of {} failed: {} {}", self.id, error.code, error.message);
        }
        let mut state = self.state.lock();
        state.invalidate();
        for name in names {
            state.deleting.remove(&name.to_lowercase());
        }
    }

    fn refusal(&self, why: impl std::fmt::Display) -> ProviderError {
        ProviderError::refused(format!("scale set {}: {why}", self.id))
    }
}
