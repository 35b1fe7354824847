//! One node group: what was last read of it, and the writes that Azure is still working on.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{
    Drift, Failure, GroupId, Hold, Instance, InstanceState, NodeGroup, ProviderError,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::bucket::Bucket;
use crate::arm::Arm;
use crate::arm::model::Vm;
use crate::config::Behavior;
use crate::definition::{Definition, PoolSize};
use crate::selection::Limits;
use crate::{drift, instance, template};

/// How long a list of VMs is trusted while some are coming or going.
const BUSY_VM_TTL: Duration = Duration::from_secs(15);

/// Something read, and when the read began.
pub struct Dated<T> {
    pub value: Arc<T>,
    pub at: Instant,
}

impl<T> Clone for Dated<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), at: self.at }
    }
}

pub struct Group {
    pub id: GroupId,
    /// `None` for a scale set.
    pub pool: Option<PoolSize>,
    pub arm: Arc<Arm>,
    pub behavior: Behavior,
    pub state: Mutex<State>,
    /// Held for each write. The sizes of one agent pool share it.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    pub updates: Mutex<Bucket>,
    pub reads: Mutex<Bucket>,
}

#[derive(Default)]
pub struct State {
    /// Reads that began before this are stale.
    changed: Option<Instant>,
    pub definition: Option<Dated<Definition>>,
    /// With the capacity at the time.
    pub vms: Option<(u32, Dated<Vec<Vm>>)>,
    /// By lower-case name, the standalone VMs that are known to be the group's.
    pub members: HashSet<String>,
    /// By lower-case name, the VMs whose deletion was accepted. Lists are slow to show that.
    pub deleting: HashSet<String>,
    /// Counts increases, to tell the latest one's outcome from an older one's.
    pub increases: u64,
    /// The target of an increase that is under way.
    pub promised: Option<u32>,
    /// The target at the latest read or write, without what is queued.
    pub target: Option<u32>,
    /// VMs that were asked for, and that Azure cannot take an order for yet.
    pub queued: u32,
    /// The target that sending the queue has made, until a read shows it.
    pub unshown: Option<u32>,
    pub failure: Option<Failure>,
    /// Until when, and why, the refusal of a deletion is taken to stand.
    pub refused: Option<(Instant, String)>,
    /// Why the caller's roles do not let it delete VMs, and when to ask about that again.
    pub denied: Option<String>,
    pub rights_due: Option<Instant>,
    faults: Vec<String>,
}

/// The group and its VMs at one time.
pub struct Reading {
    pub definition: Arc<Definition>,
    /// Azure's own figure.
    pub capacity: u32,
    /// The capacity without VMs that are being deleted.
    pub target: u32,
    /// The VMs that have an id yet.
    pub instances: Vec<Instance>,
    /// How many VMs are not being deleted, with or without an id.
    pub staying: u32,
    /// How many of those Azure failed to bring up.
    pub broken: u32,
    pub leaving: u32,
}

impl Reading {
    /// AKS runs one operation on a pool at a time, and refuses any other.
    pub fn is_busy_pool(&self) -> bool {
        matches!(*self.definition, Definition::Pool(_))
            && (!self.definition.is_at_rest() || self.leaving > 0)
    }
}

impl State {
    pub fn invalidate(&mut self) {
        self.changed = Some(Instant::now());
    }

    fn trusts<T>(&self, read: &Dated<T>, ttl: Duration) -> bool {
        read.at.elapsed() < ttl && self.changed.is_none_or(|changed| read.at > changed)
    }
}

impl Group {
    pub fn new(id: GroupId, arm: Arc<Arm>, behavior: Behavior) -> Self {
        Self {
            id,
            pool: None,
            arm,
            behavior,
            state: Mutex::default(),
            turn: Arc::default(),
            updates: Mutex::new(Bucket::of_updates()),
            reads: Mutex::new(Bucket::of_reads()),
        }
    }

    /// The group, from reads that are recent and later than every write.
    pub async fn observe(
        &self,
        listed: Option<Dated<Definition>>,
        limits: Limits,
    ) -> Result<NodeGroup, ProviderError> {
        let definition = self.recent_definition(listed).await?;
        let (vms, ()) =
            tokio::join!(self.recent_vms(&definition), self.check_right_to_delete(&definition));
        let reading = self.reading(definition, &vms?)?;

        let (options, faults) = template::options(&reading.definition);
        let mut state = self.state.lock();
        if faults != state.faults {
            faults.iter().for_each(|fault| tracing::warn!("node group {}: {fault}", self.id));
            state.faults = faults;
        }
        let failed = |instance: &Instance| matches!(instance.state, InstanceState::Failed(_));
        if reading.instances.iter().any(failed) && reading.target <= reading.staying {
            // The instances carry it. It must not be reported again once they are gone.
            state.failure = None;
        }
        state.unshown.take_if(|unshown| *unshown <= reading.target);
        state.refused.take_if(|(until, _)| *until <= Instant::now());
        let busy = reading.is_busy_pool().then_some("AKS is running another operation on its pool");
        let refused = state.refused.as_ref().map(|(_, why)| why.as_str());
        let hold = state.denied.as_deref().or(refused).or(busy);
        Ok(NodeGroup {
            id: self.id.clone(),
            min_size: limits.min,
            max_size: limits.max,
            target_size: state.unshown.unwrap_or(reading.target).saturating_add(state.queued),
            instances: reading.instances,
            options,
            failure: state.failure.clone(),
            holds: hold.map(|why| Hold::new(None, why.into())).into_iter().collect(),
        })
    }

    /// Reads past every cache, as each write of a capacity does first.
    pub async fn read_live(&self) -> Result<Reading, ProviderError> {
        let definition = self.read_definition().await?;
        let vms = self.read_vms(&definition).await?;
        self.reading(definition, &vms)
    }

    /// The same for all else, which can do with a capacity that lags a little.
    pub async fn read_afresh(&self) -> Result<Reading, ProviderError> {
        let definition = self.read_definition_sparingly().await?;
        let vms = self.read_vms(&definition).await?;
        self.reading(definition, &vms)
    }

    pub async fn drifted(
        &self,
        listed: Option<Dated<Definition>>,
    ) -> Result<Vec<Drift>, ProviderError> {
        let find = |definition: &Definition, vms: &[Vm]| match definition {
            Definition::Set(set) if !drift::is_rolled_out_by_azure(set) => drift::find(set, vms),
            _ => Vec::new(),
        };
        let definition = self.recent_definition(listed).await?;
        if find(&definition, &self.recent_vms(&definition).await?).is_empty() {
            return Ok(Vec::new());
        }
        // The two caches differ in age. The model is read last, so that no VM is newer than it.
        let vms = self.read_vms(&definition).await?;
        Ok(find(&*self.read_definition_sparingly().await?, &vms))
    }

    /// `listed` is what the list of scale sets showed.
    pub async fn recent_definition(
        &self,
        listed: Option<Dated<Definition>>,
    ) -> Result<Arc<Definition>, ProviderError> {
        match self.cached_definition(listed) {
            Some(definition) => Ok(definition),
            None => self.read_definition_sparingly().await,
        }
    }

    fn cached_definition(&self, listed: Option<Dated<Definition>>) -> Option<Arc<Definition>> {
        let Behavior { set_ttl, spot_set_ttl, .. } = self.behavior;
        let state = self.state.lock();
        let is_spot = listed.as_ref().or(state.definition.as_ref())?.value.is_spot();
        let (definition, ttl) = match (state.definition.clone(), listed) {
            // The list of sets is slow to show evictions.
            (own, _) if is_spot => (own?, spot_set_ttl.min(set_ttl)),
            (Some(own), Some(listed)) if own.at > listed.at => (own, set_ttl),
            (_, Some(listed)) => (listed, Duration::MAX),
            (own, None) => (own?, set_ttl),
        };
        state.trusts(&definition, ttl).then_some(definition.value)
    }

    async fn recent_vms(&self, definition: &Definition) -> Result<Arc<Vec<Vm>>, ProviderError> {
        match self.cached_vms(self.capacity(definition)?) {
            Some(vms) => Ok(vms),
            None => self.read_vms(definition).await,
        }
    }

    fn cached_vms(&self, capacity: u32) -> Option<Arc<Vec<Vm>>> {
        let state = self.state.lock();
        let (_, vms) = state.vms.as_ref().filter(|(then, _)| *then == capacity)?;
        let at_work =
            |vm: &Vm| !vm.id.is_empty() && instance::state(vm, false) == InstanceState::Running;
        let settled = vms.value.len() == capacity as usize && vms.value.iter().all(at_work);
        let ttl = self.behavior.vm_ttl.min(if settled { Duration::MAX } else { BUSY_VM_TTL });
        state.trusts(vms, ttl).then(|| vms.value.clone())
    }

    pub fn capacity(&self, definition: &Definition) -> Result<u32, ProviderError> {
        let id = &self.id;
        match definition {
            Definition::Set(set) if set.is_flexible() && !self.behavior.flexible => {
                Err(ProviderError::config(format!(
                    "scale set {id} is flexible: set enableVmssFlex (AZURE_ENABLE_VMSS_FLEX) to use it"
                )))
            }
            Definition::Pool(pool) if pool.wanted().is_none() => Err(ProviderError::config(
                format!("{id}: the agent pool has no manual scale profile for that size"),
            )),
            _ => definition.capacity().filter(|_| !definition.resource_id().is_empty()).ok_or_else(
                || ProviderError::unavailable(format!("Azure gave no capacity or id for {id}")),
            ),
        }
    }

    fn reading(&self, definition: Arc<Definition>, vms: &[Vm]) -> Result<Reading, ProviderError> {
        let mut capacity = self.capacity(&definition)?;
        let mut known = self.state.lock();
        let (mut instances, mut staying, mut broken, mut leaving) = (Vec::new(), 0, 0, 0);
        for vm in vms {
            let state = if known.deleting.contains(&instance::name(&vm.id).to_lowercase()) {
                InstanceState::Deleting
            } else {
                instance::state(vm, self.behavior.fast_delete)
            };
            if state == InstanceState::Deleting {
                leaving += 1;
            } else {
                staying += 1;
                broken += u32::from(instance::is_broken(vm));
            }
            if !vm.id.is_empty() {
                instances.push(Instance { id: instance::provider_id(&vm.id).into(), state });
            }
        }
        let promised = known.promised.unwrap_or(0);
        if self.pool.is_some() {
            // A pool is at least its VMs, and while some are being deleted it makes none.
            let is_shrinking = leaving > 0 || !known.deleting.is_empty();
            capacity = staying.max(promised).max(if is_shrinking { 0 } else { capacity }) + leaving;
        }
        // Azure does not say when a deletion leaves the capacity. Whether it has yet or not, the
        // target is no lower than the VMs that stay, or than an increase under way has made it.
        let target = capacity.saturating_sub(leaving).max(promised.max(staying).min(capacity));
        known.target = Some(target);
        Ok(Reading { definition, capacity, target, instances, staying, broken, leaving })
    }

    pub fn refusal(&self, why: impl std::fmt::Display) -> ProviderError {
        ProviderError::refused(format!("node group {}: {why}", self.id))
    }
}

/// Makes earlier reads stale however a write ends: one that failed or was dropped may have landed.
pub struct Invalidate<'a>(pub &'a Group);

impl Drop for Invalidate<'_> {
    fn drop(&mut self) {
        self.0.state.lock().invalidate();
    }
}
