//! Deleting VMs by name.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{ErrorKind, Instance, InstanceRef, InstanceState, ProviderError};
use reqwest::StatusCode;
use tokio::time::Instant;

use super::FollowUp;
use super::group::{Group, Invalidate, Reading};
use crate::arm::{Accepted, ArmError, Outcome};
use crate::config::is_plain_name;
use crate::instance;
use crate::selection::Limits;

/// For how long no node is drained after Azure has refused a deletion in a way that will repeat.
const HOLD_AFTER_DENIAL: Duration = Duration::from_secs(30 * 60);
const HOLD_AFTER_THROTTLING: Duration = Duration::from_secs(60);

impl Group {
    pub async fn delete(
        self: Arc<Self>,
        instances: &[InstanceRef],
        limits: Limits,
    ) -> Result<FollowUp, ProviderError> {
        let _turn = self.turn.lock().await;
        let _stale = Invalidate(&self);
        let live = self.read_afresh().await.map_err(ProviderError::before_write)?;
        let doomed = self.resolve(&live, instances).await.map_err(ProviderError::before_write)?;
        if doomed.is_empty() {
            return Ok(None);
        }
        let left = live.target.saturating_sub(doomed.len() as u32);
        // For a VM that never had a node, the caller has weighed the minimum.
        let is_exempt = |vm: &&Instance| {
            matches!(vm.state, InstanceState::Failed(_))
                || instances
                    .iter()
                    .any(|it| it.node.is_none() && it.id.eq_ignore_ascii_case(&vm.id))
        };
        if left < limits.min && !doomed.iter().all(is_exempt) {
            let min = limits.min;
            return Err(self.refusal(format!("{left} VMs would be below the minimum of {min}")));
        }

        let names: Vec<_> = doomed.iter().map(|vm| instance::name(&vm.id).to_owned()).collect();
        let accepted = self.send_delete(&names).await.inspect_err(|error| self.hold_after(error));
        let accepted = accepted.map_err(|e| e.during(format!("deleting VMs of {}", self.id)))?;
        {
            let mut state = self.state.lock();
            state.deleting.extend(names.iter().map(|name| name.to_lowercase()));
            state.promised = state.promised.map(|_| left);
            state.unshown = state.unshown.map(|it| it.saturating_sub(names.len() as u32));
            (state.target, state.refused) = (Some(left), None);
        }
        let group = self.clone();
        Ok(Some(Box::pin(async move { group.follow_delete(accepted, &names).await })))
    }

    fn hold_after(&self, error: &ArmError) {
        let hold = match error.status {
            Some(StatusCode::FORBIDDEN) => HOLD_AFTER_DENIAL,
            Some(_) if error.code == "ScopeLocked" => HOLD_AFTER_DENIAL,
            _ if error.kind == ErrorKind::Throttled => HOLD_AFTER_THROTTLING,
            _ => return,
        };
        let why = format!("Azure refused the last deletion: {}", error.message);
        self.state.lock().refused = Some((Instant::now() + hold, why));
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

    /// Whether a VM that the group does not list is gone, and not a stranger.
    async fn is_gone(&self, live: &Reading, id: &str) -> Result<bool, ProviderError> {
        let name = instance::name(id);
        if !live.definition.could_hold(id) || !is_plain_name(name) {
            return Ok(false);
        }
        if !live.definition.has_standalone_vms() {
            return Ok(true);
        }
        let vm = self.arm.standalone_vm(name).await;
        vm.map(|vm| vm.is_none()).map_err(|error| error.during(format!("reading VM {name}")))
    }

    /// Deleting by name is safe to repeat, and each repeat here follows a clear refusal.
    async fn send_delete(&self, names: &[String]) -> Result<Accepted, ArmError> {
        if let Some(pool) = &self.pool {
            return self.arm.delete_machines(&pool.name, names).await;
        }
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
                    tracing::warn!(
                        "another operation cancelled the deletion of VMs of {}, and repeating it \
                         failed: {}",
                        self.id,
                        error.message
                    )
                }
            }
        }
        if let Outcome::Failed(error) = outcome {
            tracing::warn!(
                "Azure could not delete the VMs {} of {}: {} {}",
                names.join(", "),
                self.id,
                error.code,
                error.message
            );
        }
        let mut state = self.state.lock();
        state.invalidate();
        for name in names {
            state.deleting.remove(&name.to_lowercase());
        }
    }
}
