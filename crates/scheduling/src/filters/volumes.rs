//! The plugins that read claims and volumes.

use super::exclusive::has_exclusive_disk;
use super::{Check, Refuse, Verdict};
use crate::Refusal;
use crate::profiles::Plugin;
use crate::storage::{Site, Storage, Trials};

/// VolumeBinding and VolumeZone.
pub(crate) fn check_topology(
    check: &Check,
    storage: &Storage,
    trials: Trials,
    refuse: &mut impl Refuse,
) -> Verdict {
    let Check { query, id, state, .. } = *check;
    if check.runs(Plugin::VolumeBinding) {
        storage
            .bind(Site { pod: &query.pod, id, state, trials })
            .map(drop)
            .or_else(&mut *refuse)?;
    }
    if check.runs(Plugin::VolumeZone) {
        storage.check_zones(&query.pod, &state.node).or_else(refuse)?;
    }
    Ok(())
}

#[inline]
pub(crate) fn check(check: &Check, storage: &Storage, refuse: &mut impl Refuse) -> Verdict {
    let pod = &check.query.pod;
    if pod.volume_claims().is_empty() && pod.class.disks.is_empty() {
        return Ok(());
    }
    check_topology(check, storage, Trials::Heed, refuse)?;
    if check.runs(Plugin::VolumeRestrictions) {
        for mount in pod.volume_claims().iter().filter(|mount| !mount.ephemeral) {
            storage.claim_of(pod, mount).map(drop).or_else(&mut *refuse)?;
        }
        // Without such a disk, the scheduler is done with the plugin before it looks at nominated pods.
        let nominated = if has_exclusive_disk(pod) { check.nominated } else { &[] };
        if let Some(claim) = storage.contested_claim(pod, nominated) {
            refuse(Refusal::ClaimInUse(claim.clone()))?;
        }
    }
    if check.runs(Plugin::NodeVolumeLimits) {
        for mount in pod.volume_claims().iter().filter(|mount| !mount.to_be_created) {
            storage.claim_of(pod, mount).map(drop).or_else(&mut *refuse)?;
        }
        // A nominated pod takes up attachments, but is not relied on to share one.
        let without_nominated = || {
            let present = check.state.users_of_ports_or_volumes.iter();
            (!check.nominated.is_empty())
                .then(|| storage.exhausted_driver(pod, check.state, present))?
        };
        let exhausted = storage.exhausted_driver(pod, check.state, check.neighbours());
        if let Some(driver) = exhausted.or_else(without_nominated) {
            refuse(Refusal::VolumeLimit(driver.clone()))?;
        }
    }
    Ok(())
}
