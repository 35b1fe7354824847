//! Every write to a group. Each holds only if the object is still as it was read.

use std::collections::BTreeSet;
use std::time::Duration;

use bellows_core::provider::{CloudProvider, ErrorKind, GroupId, InstanceRef, ProviderError};
use kube::ResourceExt;
use parking_lot::Mutex;

use crate::api::WriteError;
use crate::cloud::ClusterApi;
use crate::group::Group;
use crate::machine::{self, DELETE_MARK, Machine, OWN_MARK};
use crate::rollout::Rollout;

const ATTEMPTS: u32 = 8;
const PAUSE: Duration = Duration::from_millis(100);

/// Runs `attempt`, which reads and then writes, until nobody else writes in between.
async fn uncontended<F>(subject: &str, attempt: impl Fn() -> F) -> Result<(), ProviderError>
where
    F: Future<Output = Result<(), WriteError>>,
{
    let mut last = None;
    for round in 0..ATTEMPTS {
        tokio::time::sleep(PAUSE * round).await;
        last = match attempt().await {
            Ok(()) => return Ok(()),
            Err(WriteError::Other(error)) => return Err(error),
            Err(WriteError::Early(error)) => Some(error),
            Err(WriteError::Outdated) => None,
        };
    }
    Err(last.unwrap_or_else(|| {
        let message = format!("{subject} is in the middle of another change");
        ProviderError::new(ErrorKind::Throttled, message)
    }))
}

/// The Machines that a deletion has marked so far, and the replicas at that time.
#[derive(Default)]
struct Marked {
    names: BTreeSet<String>,
    replicas: u32,
}

impl Marked {
    /// How many are going while their replicas remain. An AzureMachinePool deletes a marked Machine
    /// without waiting for the replicas to fall, and would then replace it.
    fn lost(&self, group: &Group) -> u32 {
        let staying = group.staying().filter(|it| self.names.contains(&it.name)).count();
        if group.replicas == self.replicas { (self.names.len() - staying) as u32 } else { 0 }
    }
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
            if !matches!(group.rollout, Rollout::None) {
                // An old MachineSet would lose running Machines.
                return refuse(format!("{id} cannot shrink, because it is rolling out"));
            }
            let (replicas, live, min) = (group.replicas, group.live(), group.min_size);
            let unmade = group.target_size().saturating_sub(live);
            match replicas.checked_sub(delta).filter(|wanted| delta <= unmade && *wanted >= min) {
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
        let marked = Mutex::default();
        let attempt = || uncontended(id, || self.mark_and_shrink(id, doomed, &marked));
        let is_unclear = |error: &ProviderError| error.kind == ErrorKind::Unavailable;
        let outcome = attempt().await;
        // The nodes are drained by now. A second try reads first, and so deletes nothing twice.
        if outcome.as_ref().is_err_and(is_unclear) && attempt().await.is_ok() {
            return Ok(());
        }
        // After an unclear answer the marks stay. If the replicas did fall, they say who is to go.
        if outcome.as_ref().is_err_and(|error| !is_unclear(error))
            && let Ok(group) = self.read(id).await
            && let Err(error) = self.mark_only(&group, &BTreeSet::new()).await
        {
            tracing::warn!(
                "a Machine of {id} keeps its delete-machine annotation until the group's next \
                 scale-down, because removing it failed: {error}"
            );
        }
        outcome
    }

    async fn mark_and_shrink(
        &self,
        id: &GroupId,
        doomed: &[InstanceRef],
        marked: &Mutex<Marked>,
    ) -> Result<(), WriteError> {
        let group = self.read(id).await?;
        let names = self.machines_named(&group, doomed).await?;
        let (replicas, live, min) = (group.replicas, group.live(), group.min_size);
        let lost = marked.lock().lost(&group);
        if names.is_empty() {
            let wanted = replicas.saturating_sub(lost).max(live);
            return if wanted < replicas { self.scale(&group, wanted).await } else { Ok(()) };
        }
        // Machines that are being deleted go before marked ones, so their replicas go too.
        let wanted = replicas.min(live.saturating_sub(names.len() as u32));
        let rival = group.rivals().find(|it| !names.contains(&it.name));
        let hold = group.hold(&self.config).or_else(|| {
            let mut named = group.staying().filter(|it| names.contains(&it.name));
            named.find_map(|machine| group.hold_on(machine, rival, &self.config))
        });
        let held = |why: &str| format!("{id} is not scaled down, because {why}");
        // For instances that never registered, the planner has settled whether the minimum holds.
        let keeps_minimum = doomed.iter().any(|instance| instance.node.is_some());
        if let Some(why) = hold {
            return refuse(held(&why));
        } else if let Some(why) = group.lag(lost) {
            return Err(WriteError::Early(ProviderError::refused(held(why))));
        } else if keeps_minimum && wanted < min.min(replicas) {
            return refuse(format!("{id} cannot shrink to {wanted}: its minimum is {min}"));
        }
        self.mark_only(&group, &names).await?;
        {
            let mut marked = marked.lock();
            marked.names.extend(names);
            marked.replicas = replicas;
        }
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
            Some(it) => refuse(format!("{} is not a Machine of {}", it.id, group.scalable.id())),
            None => Ok(names),
        }
    }

    /// Marks the named Machines, and unmarks those that an interrupted deletion left marked.
    async fn mark_only(
        &self,
        group: &Group,
        names: &BTreeSet<String>,
    ) -> Result<(), ProviderError> {
        for machine in group.staying() {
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
