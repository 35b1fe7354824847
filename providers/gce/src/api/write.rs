//! The calls that change a group. Each returns once Compute Engine has scheduled the change.

use std::time::Duration;

use bellows_core::provider::{ErrorKind, ProviderError};
use google_cloud_compute_v1::model::{
    InstanceGroupManagersCreateInstancesRequest, InstanceGroupManagersDeleteInstancesRequest,
    Operation, PerInstanceConfig, operation,
};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{Api, call, error, is_passing, on_group};
use crate::names::{Zonal, Zone};

/// The most instances that one call may name.
const BATCH: usize = 1000;
/// The pauses between the attempts at a write. Drained nodes wait for it, so they stay short.
const WRITE_PAUSES: [Duration; 3] =
    [Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];
const PAUSE: Duration = Duration::from_millis(250);
const OPERATION_TIMEOUT: Duration = Duration::from_secs(20);

impl Api {
    pub async fn create(&self, group: &Zonal, names: &[String]) -> Result<(), ProviderError> {
        for (done, batch) in names.chunks(BATCH).enumerate() {
            let instances = batch.iter().map(|name| PerInstanceConfig::new().set_name(name));
            let body = InstanceGroupManagersCreateInstancesRequest::new().set_instances(instances);
            let request =
                on_group!(self.named(self.managers.create_instances()), group).set_body(body);
            let write = self.write(&group.zone, |id| request.clone().set_request_id(id).send());
            write.await.map_err(|error| after(done, error))?;
        }
        Ok(())
    }

    pub async fn delete(&self, group: &Zonal, instances: &[Zonal]) -> Result<(), ProviderError> {
        for (done, batch) in instances.chunks(BATCH).enumerate() {
            let body = InstanceGroupManagersDeleteInstancesRequest::new()
                .set_instances(batch.iter().map(|instance| instance.url("instances")))
                .set_skip_instances_on_validation_error(true);
            let request =
                on_group!(self.named(self.managers.delete_instances()), group).set_body(body);
            let write = self.write(&group.zone, |id| request.clone().set_request_id(id).send());
            write.await.map_err(|error| after(done, error))?;
        }
        Ok(())
    }

    pub async fn resize(&self, group: &Zonal, size: i32) -> Result<(), ProviderError> {
        let request = on_group!(self.named(self.managers.resize()), group).set_size(size);
        self.write(&group.zone, |id| request.clone().set_request_id(id).send()).await
    }

    /// Repeats a write after a passing error, under one request id, so that it applies once.
    pub(super) async fn write<F>(
        &self,
        zone: &Zone,
        send: impl Fn(String) -> F,
    ) -> Result<(), ProviderError>
    where
        F: Future<Output = google_cloud_gax::Result<Operation>>,
    {
        let (mut id, mut unclear) = (Uuid::new_v4(), 0);
        let mut pauses = WRITE_PAUSES.into_iter();
        loop {
            let error = match call(send(id.to_string())).await {
                Ok(operation) => match self.outcome(zone, operation).await {
                    // It changed nothing, and the same id would give the same operation again.
                    Err(error) if error.kind == ErrorKind::Throttled => {
                        (id, unclear) = (Uuid::new_v4(), 0);
                        error
                    }
                    outcome => return outcome,
                },
                Err(error) => error,
            };
            unclear += usize::from(error.kind == ErrorKind::Unavailable);
            match pauses.next().filter(|_| is_passing(&error)) {
                Some(pause) => sleep(pause).await,
                None => return Err(after(unclear, error)),
            }
        }
    }

    async fn outcome(&self, zone: &Zone, operation: Operation) -> Result<(), ProviderError> {
        let done = timeout(OPERATION_TIMEOUT, self.finished(zone, operation)).await;
        error::from_operation(&done.map_err(|_| {
            ProviderError::unavailable("Compute Engine accepted the operation, but it was not seen to finish: check the permission compute.zoneOperations.get")
        })?)
    }

    /// The wait call may return early, or fail, and neither says anything of the write.
    async fn finished(&self, zone: &Zone, mut operation: Operation) -> Operation {
        let request =
            self.named(self.operations.wait()).set_project(&zone.project).set_zone(&zone.name);
        let request = request.set_operation(operation.name.clone().unwrap_or_default());
        let mut pause = Duration::ZERO;
        while operation.status != Some(operation::Status::Done) {
            sleep(pause).await;
            pause += PAUSE;
            match call(request.clone().send()).await {
                Ok(later) => operation = later,
                Err(error) => tracing::debug!("waiting for an operation: {error}"),
            }
        }
        operation
    }
}

/// After other calls that may have applied, a failure no longer means that nothing changed.
fn after(earlier_calls: usize, error: ProviderError) -> ProviderError {
    if earlier_calls == 0 { error } else { ProviderError::unavailable(error.message) }
}
