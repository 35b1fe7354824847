//! Every write to a group.
//!
//! AWS has no conditional write, and when the desired capacity is below the number of instances it
//! picks some to terminate, undrained. So each write follows a fresh read and is checked by another.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bellows_core::Sym;
use bellows_core::provider::{ErrorKind, InstanceRef, InstanceState, ProviderError};

use crate::cloud::Aws;
use crate::group::{self, Group, instance_id};
use crate::sdk::{has_code, is_denied, send};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const CONFIRMING_READS: u32 = 5;
/// A second termination could lower the size again, so reads get about 4 s to show the first.
const READS_BEFORE_TERMINATING_AGAIN: u32 = 4;
const IDS_PER_CALL: usize = 50;

fn pause(round: u32) -> tokio::time::Sleep {
    tokio::time::sleep(FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(round)).min(LONGEST_PAUSE))
}

/// Outdates the listing however a write ends, even if its future is dropped.
struct Writing<'a>(&'a Aws);

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.outdate_listing();
    }
}

impl Aws {
    /// Runs `attempt`, which reads and then writes. It is run again after an answer that says for
    /// sure both that nothing changed and that it is worth asking again.
    pub async fn write<F>(&self, attempt: impl Fn() -> F) -> Result<(), ProviderError>
    where
        F: Future<Output = Result<(), ProviderError>>,
    {
        let _writing = Writing(self);
        for round in 1..self.sdk.attempts {
            match attempt().await {
                Err(error) if is_busy(&error) => pause(round).await,
                outcome => return outcome,
            }
        }
        attempt().await
    }

    /// Sends a write. After no clear answer it sends it again, if so many `reads` all show that the
    /// group is still as it was `before`.
    async fn insist<F>(
        &self,
        before: &Group,
        reads: u32,
        write: impl Fn() -> F,
    ) -> Result<(), ProviderError>
    where
        F: Future<Output = Result<(), ProviderError>>,
    {
        let mut outcome = write().await;
        for _ in 1..self.sdk.attempts {
            if !outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
                break;
            }
            for round in 0..reads {
                pause(round).await;
                if !self.read(&before.name).await.is_ok_and(|after| after.is_unchanged(before)) {
                    return outcome;
                }
            }
            // Whatever is said now, the first may yet be applied.
            outcome = write().await.map_err(|error| ProviderError::unavailable(error.message));
        }
        outcome
    }

    pub async fn grow(&self, name: &str, delta: u32) -> Result<(), ProviderError> {
        // The size is read last, to be as fresh as it can be.
        let activities = self.sdk.activities(name).await;
        let group = self.read(name).await.map_err(ProviderError::before_write)?;
        let Group { desired, max_size, .. } = group;
        if delta == 0 || desired.saturating_add(delta) > max_size {
            return Err(ProviderError::refused(format!(
                "{name} cannot grow by {delta}: its size is {desired} and its maximum {max_size}"
            )));
        }
        if group.suspends("Launch") {
            let problem = format!("{name} cannot grow: resume its Launch process");
            return Err(ProviderError::refused(problem));
        }
        if let Ok(activities) = activities {
            self.increased_after.insert(group.name.clone(), activities.latest_start());
        }
        self.set_desired(&group, desired + delta).await.map(drop)
    }

    /// Gives up as many missing instances as `count` says, given the group as it now is. That also
    /// gives the minimum size to keep.
    pub async fn withdraw(
        &self,
        name: &str,
        count: impl Fn(&Group) -> (u32, u32),
    ) -> Result<(), ProviderError> {
        // In this order, a launch that ends between the two reads shows in one of them.
        let activities = match self.sdk.activities(name).await {
            Err(error) if is_denied(&error) => {
                self.sdk.warnings.lost("a group's desired capacity is lowered without first checking for launches under way", &error);
                None
            }
            answer => Some(answer.map_err(ProviderError::before_write)?),
        };
        let group = self.read(name).await.map_err(ProviderError::before_write)?;
        let ((delta, min_size), desired, live) = (count(&group), group.desired, group.live());
        if delta == 0 {
            return Ok(());
        }
        let floor = live.max(min_size);
        let Some(wanted) = desired.checked_sub(delta).filter(|wanted| *wanted >= floor) else {
            return Err(ProviderError::refused(format!(
                "{name} cannot shrink by {delta} from {desired}: it has {live} instances and a \
                 minimum of {min_size}"
            )));
        };
        if activities.is_some_and(|it| it.has_unlisted_launch(&group)) {
            return Err(ProviderError::refused(format!(
                "{name} cannot shrink while a launch is under way: AWS would terminate a node"
            )));
        }
        let after = self.set_desired(&group, wanted).await?;
        let Some(after) = after.filter(|after| after.live() > after.desired) else { return Ok(()) };
        let needed = after.live().min(desired);
        if needed > after.desired {
            tracing::warn!(
                "an instance joined {name} as its desired capacity was lowered: raising that to \
                 {needed}, so that AWS terminates no node"
            );
            let restored =
                self.write(|| async { self.set_desired(&after, needed).await.map(drop) });
            restored.await.map_err(partly_done)?;
        }
        Ok(())
    }

    /// Returns the group as read after the write, if it could be read.
    async fn set_desired(&self, before: &Group, size: u32) -> Result<Option<Group>, ProviderError> {
        let name = &before.name;
        let call = self
            .sdk
            .writer
            .set_desired_capacity()
            .auto_scaling_group_name(name)
            .desired_capacity(size.cast_signed())
            .honor_cooldown(false);
        let write = || async {
            send("autoscaling:SetDesiredCapacity", name, call.clone().send()).await.map(drop)
        };
        // A decrease is not repeated, since a launch may have begun meanwhile.
        let outcome =
            if size > before.desired { self.insist(before, 1, write).await } else { write().await };
        match outcome {
            Ok(()) => self.await_new_size(before).await,
            Err(error) if error.kind == ErrorKind::Unavailable => {
                let after = self.read(name).await.ok();
                after.filter(|after| after.desired == size).map(Some).ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Waits until reads show an accepted write, so that the next one does not build on the old size.
    async fn await_new_size(&self, before: &Group) -> Result<Option<Group>, ProviderError> {
        for round in 0..CONFIRMING_READS {
            match self.read(&before.name).await {
                Ok(after) if after.desired != before.desired => return Ok(Some(after)),
                Err(error) if error.kind != ErrorKind::Throttled => return Ok(None),
                _ => pause(round).await,
            }
        }
        let name = &before.name;
        Err(ProviderError::unavailable(format!(
            "AWS accepted a new desired capacity for {name}, but does not show it yet"
        )))
    }

    pub async fn delete(&self, name: &str, doomed: &[InstanceRef]) -> Result<(), ProviderError> {
        let group = self.read(name).await.map_err(ProviderError::before_write)?;
        let (mut placeholders, mut machines) = (BTreeSet::new(), BTreeMap::new());
        let mut unlisted = Vec::new();
        for InstanceRef { id, node } in doomed {
            if let Some(index) = group.placeholder_index(id) {
                placeholders.insert(index);
            } else if group.is_live(id) {
                machines.insert(id, node.is_some());
            } else if !group.instances.iter().any(|instance| instance.id == *id) {
                unlisted.push(instance_id(id).ok_or_else(|| not_a_member(id, name))?);
            }
        }
        self.require_gone(name, &unlisted).await.map_err(ProviderError::before_write)?;
        // A placeholder below the count of instances has become one of them.
        let still_missing = |group: &Group| -> u32 {
            placeholders.iter().map(|index| u32::from(group.missing().contains(index))).sum()
        };
        // For what never registered, the planner has decided whether the minimum holds.
        if machines.values().any(|has_node| *has_node) {
            let surplus = group.live().saturating_sub(group.desired) as usize;
            let decrements =
                machines.len().saturating_sub(surplus) + still_missing(&group) as usize;
            require_room(&group, decrements)?;
        }
        let withdrawn = |group: &Group| {
            let room = group.desired.saturating_sub(group.own_min_size);
            (still_missing(group).min(room), group.own_min_size)
        };

        let mut changed = false;
        if withdrawn(&group).0 > 0 {
            self.write(|| self.withdraw(name, withdrawn)).await?;
            changed = true;
        } else if still_missing(&group) > 0 && machines.is_empty() {
            return Err(ProviderError::refused(format!(
                "{name} cannot give up a missing instance: its MinSize is {}",
                group.own_min_size
            )));
        }
        for (id, has_node) in machines {
            let outcome = self.write(|| self.terminate(name, id, has_node)).await;
            outcome.map_err(|error| if changed { partly_done(error) } else { error })?;
            changed = true;
        }
        Ok(())
    }

    /// An instance that the group does not list is gone, unless it is another group's, in standby
    /// or in the warm pool.
    async fn require_gone(&self, name: &str, ids: &[&str]) -> Result<(), ProviderError> {
        for ids in ids.chunks(IDS_PER_CALL) {
            let found = match self.sdk.describe_instances(name, ids).await {
                Err(error) if is_denied(&error) => {
                    self.sdk
                        .warnings
                        .lost("an instance that left its group is taken to be gone", &error);
                    self.require_in_no_other_group(name, ids)?;
                    continue;
                }
                answer => answer?,
            };
            for instance in found {
                let state = group::state(instance.lifecycle_state().unwrap_or_default());
                if state != Some(InstanceState::Deleting) {
                    return Err(not_a_member(instance.instance_id().unwrap_or_default(), name));
                }
            }
        }
        Ok(())
    }

    fn require_in_no_other_group(&self, name: &str, ids: &[&str]) -> Result<(), ProviderError> {
        let is_anothers = |id: &&&str| {
            let has =
                |group: &Group| group.instances.iter().any(|it| instance_id(&it.id) == Some(**id));
            self.last_read(|group| group.name != name && has(group)).is_some()
        };
        ids.iter().find(is_anothers).map_or(Ok(()), |id| Err(not_a_member(id, name)))
    }

    async fn terminate(&self, name: &str, id: &Sym, has_node: bool) -> Result<(), ProviderError> {
        let group = self.read(name).await.map_err(ProviderError::before_write)?;
        if !group.is_live(id) {
            return Ok(());
        }
        // During a rebalance or a refresh there are more instances than desired. Lowering the size
        // then would keep the surplus, and AWS would take it out of the healthy nodes.
        let mut decrement = group.live() <= group.desired;
        if has_node {
            require_room(&group, decrement.into())?;
        } else if group.desired <= group.own_min_size {
            // AWS goes no lower, so it replaces the instance that never registered.
            decrement = false;
        }
        let call = self
            .sdk
            .writer
            .terminate_instance_in_auto_scaling_group()
            .instance_id(instance_id(id).ok_or_else(|| not_a_member(id, name))?)
            .should_decrement_desired_capacity(decrement);
        let write = || async {
            send("autoscaling:TerminateInstanceInAutoScalingGroup", id, call.clone().send())
                .await
                .map(drop)
        };
        if let Err(error) = self.insist(&group, READS_BEFORE_TERMINATING_AGAIN, write).await {
            if is_denied(&error) {
                self.may_not_terminate.insert(group.name.clone(), ());
            }
            // The reply may be lost, and one code covers both "unknown instance" and "at minimum".
            let gone = error.kind != ErrorKind::Throttled
                && self.read(name).await.is_ok_and(|after| !after.is_live(id));
            return if gone { Ok(()) } else { Err(error) };
        }
        self.terminated.insert(id.clone(), ());
        if decrement && let Err(error) = self.await_new_size(&group).await {
            tracing::warn!(
                "{id} is terminating, but its group's lower size is unconfirmed: {error}"
            );
        }
        Ok(())
    }
}

fn is_busy(error: &ProviderError) -> bool {
    error.kind == ErrorKind::Throttled
        || (error.kind == ErrorKind::Refused && has_code(error, "ScalingActivityInProgress"))
}

fn require_room(group: &Group, decrements: usize) -> Result<(), ProviderError> {
    let Group { name, desired, min_size, .. } = group;
    if decrements > desired.saturating_sub(*min_size) as usize {
        return Err(ProviderError::refused(format!(
            "{name} cannot shrink by {decrements}: its size is {desired} and its minimum {min_size}"
        )));
    }
    Ok(())
}

fn not_a_member(instance: &str, group: &str) -> ProviderError {
    ProviderError::refused(format!("{instance} is not an instance in service in {group}"))
}

/// Every other kind of error promises that nothing changed.
fn partly_done(error: ProviderError) -> ProviderError {
    ProviderError::unavailable(format!("the change was only partly made: {error}"))
}
