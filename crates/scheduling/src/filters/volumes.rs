//! The plugins that read claims and volumes.

use super::{Check, Verdict};
use crate::Refusal;
use crate::profiles::Plugin;
use crate::storage::{Site, Storage, Trials};

/// VolumeBinding and VolumeZone.
pub(super) fn check_topology(check: &Check, storage: &Storage, trials: Trials) -> Verdict {
    let Check { query, id, state, .. } = *check;
    if check.runs(Plugin::VolumeBinding) {
        storage.bind(Site { pod: &query.pod, id, state, trials })?;
    }
    if check.runs(Plugin::VolumeZone) {
        storage.check_zones(&query.pod, &state.node)?;
    }
    Ok(())
}

#[inline]
pub(super) fn check(check: &Check, storage: &Storage) -> Verdict {
    let pod = &check.query.pod;
    if pod.claims().is_empty() && pod.class.disks.is_empty() {
        return Ok(());
    }
    check_topology(check, storage, Trials::Heed)?;
    if check.runs(Plugin::VolumeRestrictions)
        && let Some(claim) = storage.contested_claim(pod, check.nominated)
    {
        return Err(Refusal::ClaimInUse(claim.clone()));
    }
    if check.runs(Plugin::NodeVolumeLimits)
        && let Some(driver) = storage.exhausted_driver(pod, check.state, check.neighbours())
    {
        return Err(Refusal::VolumeLimit(driver.clone()));
    }
    Ok(())
}
