//! A managed instance's `providerID` and state.

use bellows_core::provider::{Failure, Instance, InstanceState};
use google_cloud_compute_v1::model::ManagedInstance;
use google_cloud_compute_v1::model::managed_instance::{
    CurrentAction, InstanceStatus, TargetStatus,
};

use crate::names::{Zonal, Zone};

pub fn is_out_of_resources(code: &str) -> bool {
    code.contains("RESOURCE_POOL_EXHAUSTED")
        || code.contains("QUOTA")
        || code == "INSUFFICIENT_CAPACITY"
}

/// A stopped standby VM is not part of the target size, and must not look like a failed node.
pub fn is_standby(listed: &ManagedInstance) -> bool {
    listed.target_status == Some(TargetStatus::Stopped)
}

pub fn read(listed: &ManagedInstance, zone: &Zone) -> Option<Instance> {
    let name = match &listed.instance {
        Some(url) => Zonal::from_url(url, "instances")?,
        None => Zonal::new(&zone.project, &zone.name, listed.name.as_ref()?)?,
    };
    let state = match listed.current_action {
        Some(
            CurrentAction::Creating
            | CurrentAction::CreatingWithoutRetries
            | CurrentAction::Recreating,
        ) => failure(listed).map_or(InstanceState::Creating, InstanceState::Failed),
        Some(CurrentAction::Deleting | CurrentAction::Abandoning) => InstanceState::Deleting,
        _ => InstanceState::Running,
    };
    Some(Instance { id: name.provider_id().into(), state })
}

/// The last attempt's errors stay listed while a later one succeeds. So an error that is not known
/// to last counts only until the VM runs.
fn failure(listed: &ManagedInstance) -> Option<Failure> {
    let starting = matches!(
        listed.instance_status,
        None | Some(InstanceStatus::Provisioning | InstanceStatus::Staging)
    );
    let errors = &listed.last_attempt.as_ref()?.errors.as_ref()?.errors;
    let failures = errors.iter().map(|error| {
        let code = error.code.clone().unwrap_or_default();
        let message = error.message.clone().unwrap_or_default();
        Failure { out_of_resources: is_out_of_resources(&code), code, message }
    });
    let running = listed.instance_status == Some(InstanceStatus::Running);
    let counted = failures.filter(|failure| starting || !running && is_lasting(failure));
    counted.min_by_key(|failure| (!failure.out_of_resources, !is_lasting(failure)))
}

fn is_lasting(Failure { code, message, out_of_resources }: &Failure) -> bool {
    let says = |words: &str| message.to_lowercase().contains(words);
    *out_of_resources
        || code.contains("IP_SPACE_EXHAUSTED")
        || code.contains("PERMISSIONS_ERROR")
        || code.contains("CONDITION_NOT_MET") && (says("vmexternalipaccess") || says("tpu"))
        || says("reservation")
}
