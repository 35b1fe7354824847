//! The simulated cloud's provider.

use async_trait::async_trait;
use bellows_core::Node;
use bellows_core::provider::{
    CloudProvider, ErrorKind, GroupId, GroupListing, GroupOptions, Instance, InstanceRef,
    NodeGroup, ProviderError, Template,
};

use crate::link::{Access, Link, NoAnswer, Service};
use crate::report::EntryKind;
use crate::scenario::FaultKind;
use crate::world::{MachineId, World};

/// The node label that names a kind of GPU, for `--gpu-total`.
pub const GPU_LABEL: &str = "accelerator";

const CLOUD: Service = Service {
    slow: FaultKind::SlowCloud,
    outage: FaultKind::CloudOutage,
    lost_replies: FaultKind::LostCloudReplies,
};

impl From<NoAnswer> for ProviderError {
    fn from(NoAnswer(cause): NoAnswer) -> Self {
        Self::unavailable(format!("the cloud did not answer: {cause}"))
    }
}

fn admit(world: &mut World) -> Result<(), ProviderError> {
    if world.strikes_call(FaultKind::Throttling) {
        return Err(ProviderError::new(ErrorKind::Throttled, "too many requests"));
    }
    Ok(())
}

fn reach(world: &World, group: usize) -> Result<(), ProviderError> {
    if world.strikes(FaultKind::CloudOutage, group) {
        return Err(NoAnswer("the group's service is down").into());
    }
    let unreadable = world.groups[group].unreadable.as_ref();
    unreadable.map_or(Ok(()), |why| Err(ProviderError::unavailable(why.to_string())))
}

fn describe(world: &World, index: usize) -> NodeGroup {
    let group = &world.groups[index];
    let instances = (world.machines_of(index)).map(|(_, machine)| Instance {
        id: machine.instance.clone(),
        state: machine.state.clone(),
    });
    NodeGroup {
        id: group.id.clone(),
        min_size: group.spec.min,
        max_size: group.spec.max,
        target_size: world.target_size(index),
        instances: instances.collect(),
        options: GroupOptions {
            zero_or_max: group.spec.zero_or_max,
            ..group.spec.options.0.clone()
        },
        failure: group.failure.clone(),
    }
}

impl Link {
    async fn call_group<T>(
        &self,
        id: &GroupId,
        access: Access,
        serve: impl FnOnce(&mut World, usize) -> Result<T, ProviderError>,
    ) -> Result<T, ProviderError> {
        let serve = |world: &mut World| {
            admit(world)?;
            let index =
                world.groups.iter().position(|group| group.id == *id && group.spec.autoscaled);
            let index =
                index.ok_or_else(|| ProviderError::refused(format!("no group is named {id}")))?;
            reach(world, index)?;
            serve(world, index)
        };
        self.call(&CLOUD, access, serve).await
    }
}

#[async_trait]
impl CloudProvider for Link {
    async fn groups(&self) -> Result<GroupListing, ProviderError> {
        let serve = |world: &mut World| {
            admit(world)?;
            let mut listing =
                GroupListing { gpu_label: world.gpu_label.clone(), ..Default::default() };
            for (index, group) in world.groups.iter().enumerate().filter(|it| it.1.spec.autoscaled)
            {
                match reach(world, index) {
                    Ok(()) => listing.groups.push(describe(world, index)),
                    Err(error) => listing.unreadable.push((group.id.clone(), error)),
                }
            }
            Ok(listing)
        };
        self.call(&CLOUD, Access::Read, serve).await
    }

    async fn template(&self, id: &GroupId) -> Result<Option<Template>, ProviderError> {
        let serve = |world: &mut World, index: usize| Ok(world.groups[index].declared.clone());
        self.call_group(id, Access::Read, serve).await
    }

    async fn increase_size(&self, id: &GroupId, delta: u32) -> Result<(), ProviderError> {
        let serve = |world: &mut World, group: usize| {
            world.check_increase(group, delta);
            if world.target_size(group).saturating_add(delta) > world.groups[group].spec.max {
                return Err(ProviderError::refused(format!("{id} would exceed its maximum size")));
            }
            if world.strikes(FaultKind::QuotaExceeded, group) {
                return Err(ProviderError::new(ErrorKind::OutOfResources, "the quota is used up"));
            }
            world.grow(group, delta);
            let text = format!("{delta} x {id}{}", world.recorder.reason_for(id));
            world.note(EntryKind::Bought, id, delta, text);
            Ok(())
        };
        self.call_group(id, Access::Write, serve).await
    }

    async fn decrease_target_size(&self, id: &GroupId, delta: u32) -> Result<(), ProviderError> {
        let serve = |world: &mut World, index: usize| {
            let group = &mut world.groups[index];
            if delta > group.abandoned + group.stalled {
                return Err(ProviderError::refused(format!(
                    "shrinking {id} would delete a machine"
                )));
            }
            group.stalled -= delta.saturating_sub(group.abandoned);
            group.abandoned = group.abandoned.saturating_sub(delta);
            world.note(EntryKind::GivenUp, id, delta, format!("{delta} x {id}: never created"));
            world.check_decrease(index);
            Ok(())
        };
        self.call_group(id, Access::Write, serve).await
    }

    async fn delete_instances(
        &self,
        id: &GroupId,
        instances: &[InstanceRef],
    ) -> Result<(), ProviderError> {
        let serve = |world: &mut World, group: usize| {
            let named = world.machines.iter().filter(|(_, machine)| {
                !machine.is_deleting() && instances.iter().any(|it| it.id == machine.instance)
            });
            let named: Vec<MachineId> = named.map(|(id, _)| *id).collect();
            if named.iter().any(|machine| machine.0 != group) {
                return Err(ProviderError::refused(format!("an instance is not in {id}")));
            }
            let mut failed = 0;
            for machine in named {
                match world.node_of(machine).map(|node| node.name.clone()) {
                    Some(name) => {
                        let text =
                            format!("{name}{}", world.recorder.reason_for(&format!("node {name}")));
                        world.note(EntryKind::Removed, id, 1, text);
                    }
                    None => failed += 1,
                }
                world.check_deletion(machine);
                world.delete_machine(machine);
            }
            if failed > 0 {
                world.note(
                    EntryKind::GivenUp,
                    id,
                    failed,
                    format!("{failed} x {id}: never joined the cluster"),
                );
            }
            Ok(())
        };
        self.call_group(id, Access::Write, serve).await
    }

    async fn hourly_price(&self, id: &GroupId, _: &Node) -> Result<Option<f64>, ProviderError> {
        self.call_group(id, Access::Read, |world, group| Ok(world.groups[group].quoted_price)).await
    }
}
