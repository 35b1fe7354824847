//! Every write to a group. Each holds only if the object is still as it was read.

use std::collections::BTreeSet;
use std::time::Duration;

use bellows_core::provider::{CloudProvider, ErrorKind, GroupId, InstanceRef, ProviderError};
use kube::ResourceExt;

use crate::api::WriteError;
use crate::cloud::ClusterApi;
use crate::group::Group;
use crate::machine::{self, DELETE_MARK, Machine, OWN_MARK};

const ATTEMPTS: u32 = 6;
const PAUSE: Duration = Duration::from_millis(100);

/// Runs `attempt`, which reads and then writes, until nobody else writes in between.
async fn uncontended<F>(subject: &str, attempt: impl Fn() -> F) -> Result<(), ProviderError>
where
    F: Future<Output = Result<(), WriteError>>,
{
    for round in 0..ATTEMPTS {
        match attempt().await {
            Ok(()) => return Ok(()),
            Err(WriteError::Other(error)) => return Err(error),
            Err(WriteError::Outdated) => tokio::time::sleep(PAUSE * round).await,
        }
    }
    Err(ProviderError::new(
        ErrorKind::Throttled,
        format!("{subject} is in the middle of another change"),
    ))
}

fn refuse<T>(message: String) -> Result<T, WriteError> {
    Err(ProviderError::refused(message).into())
}

impl ClusterApi {
    pub async fn grow(&self, id: &GroupId, delta: u32) -> Result<(), ProviderError> {
        uncontended(id, || async {
            let group = self.read(id).await?;
            let Group { replicas, max_size, .. } = group;
            if replicas.saturating_add(delta) > max_size {
                return refuse(format!(
                    "{id} cannot grow by {delta}: its size is {replicas} and its maximum {max_size}"
                ));
            }
            // The new replica would be that Machine, kept with its node already drained.
            if group.awaits_deletion {
                return Err(WriteError::Outdated);
            }
            self.scale(&group, replicas + delta).await
        })
        .await
    }

    pub async fn withdraw(&self, id: &GroupId, delta: u32) -> Result<(), ProviderError> {
        uncontended(id, || async {
            let group = self.read(id).await?;
            let (replicas, live, min) = (group.replicas, group.live(), group.min_size);
            match replicas.checked_sub(delta).filter(|wanted| *wanted >= live.max(min)) {
                Some(wanted) => self.scale(&group, wanted).await,
                None => refuse(format!(
                    "{id} cannot shrink by {delta} from {replicas}: it has {live} instances and a \
                     minimum of {min}"
                )),
            }
        })
        .await
    }

    pub async fn delete(&self, id: &GroupId, doomed: &[InstanceRef]) -> Result<(), ProviderError> {
        let outcome = uncontended(id, || self.mark_and_shrink(id, doomed)).await;
        // After an unclear answer the marks stay. If the replicas did fall, they say who is to go.
        if outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::Unavailable)
            && let Ok(group) = self.read(id).await
            && let Err(error) = self.mark_only(&group, &BTreeSet::new()).await
        {
            tracing::warn!(group = %id, "a Machine stays marked for deletion: {error}");
        }
        outcome
    }

    async fn mark_and_shrink(
        &self,
        id: &GroupId,
        doomed: &[InstanceRef],
    ) -> Result<(), WriteError> {
        let group = self.read(id).await?;
        let names = self.machines_named(&group, doomed).await?;
        if names.is_empty() {
            return Ok(());
        }
        let (replicas, live, min) = (group.replicas, group.live(), group.min_size);
        let wanted = replicas.min(live.saturating_sub(names.len() as u32));
        let rival = group.machines.iter().find(|it| {
            let marked = it.mark.as_ref().is_some_and(|mark| mark != OWN_MARK);
            marked && it.is_staying() && !names.contains(&it.name)
        });
        if let Some(why) = group.hold() {
            return refuse(format!("{id} is not scaled down while {why}"));
        } else if live < replicas {
            return refuse(format!("{id} is not scaled down while it has Machines yet to make"));
        } else if wanted < min.min(replicas) {
            return refuse(format!("{id} cannot shrink to {wanted}: its minimum is {min}"));
        } else if let Some(Machine { name, .. }) = rival {
            return refuse(format!(
                "{id} might lose {name} instead: delete that Machine, or its annotation {}",
                self.config.key(DELETE_MARK)
            ));
        }
        self.mark_only(&group, &names).await?;
        self.scale(&group, wanted).await
    }

    /// The Machines that these instances are, less those that are going or gone.
    async fn machines_named(
        &self,
        group: &Group,
        instances: &[InstanceRef],
    ) -> Result<BTreeSet<String>, WriteError> {
        let (mut names, mut unknown) = (BTreeSet::new(), BTreeSet::new());
        for InstanceRef { id, .. } in instances {
            match group.machines.iter().find(|it| it.has_provider_id(id) || it.has_stand_in(id)) {
                Some(machine) if !machine.is_staying() => {}
                Some(machine) if machine.has_node && !machine.has_provider_id(id) => {
                    return refuse(format!(
                        "{} has a node now, which is not drained",
                        machine.name
                    ));
                }
                Some(machine) => drop(names.insert(machine.name.clone())),
                None => drop(unknown.insert(machine::key(id))),
            }
        }
        if unknown.is_empty() {
            return Ok(names);
        }
        let listing = self.groups().await?;
        let mut known = listing.groups.iter().flat_map(|group| &group.instances);
        match known.find(|instance| unknown.contains(&machine::key(&instance.id))) {
            Some(it) => refuse(format!("{} is no Machine of {}", it.id, group.scalable.id())),
            None => Ok(names),
        }
    }

    /// Marks the named Machines, and unmarks those that an interrupted deletion left marked.
    async fn mark_only(
        &self,
        group: &Group,
        names: &BTreeSet<String>,
    ) -> Result<(), ProviderError> {
        for machine in group.machines.iter().filter(|machine| machine.is_staying()) {
            match (names.contains(&machine.name), machine.mark.as_deref()) {
                (true, None) => self.set_mark(machine, true).await?,
                (false, Some(OWN_MARK)) => self.set_mark(machine, false).await?,
                _ => {}
            }
        }
        Ok(())
    }

    /// By `update`, since the usual role grants no `patch` on Machines.
    async fn set_mark(&self, machine: &Machine, marked: bool) -> Result<(), ProviderError> {
        let Machine { namespace, name, uid, .. } = machine;
        let resource = self.required("Machine").await?;
        uncontended(name, || async {
            let mut object = self.api.get(&resource, namespace, name).await?;
            if object.metadata.uid != *uid {
                return refuse(format!("the Machine {namespace}/{name} was replaced"));
            }
            let key = self.config.key(DELETE_MARK);
            if marked {
                object.annotations_mut().insert(key, OWN_MARK.to_owned());
            } else {
                object.annotations_mut().remove(&key);
            }
            self.api.update(&resource, &object).await
        })
        .await
    }

    async fn scale(&self, group: &Group, replicas: u32) -> Result<(), WriteError> {
        self.api.scale(&group.scalable.resource, &group.scalable.object, replicas).await
    }
}
