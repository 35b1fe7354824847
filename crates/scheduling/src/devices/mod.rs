//! Dynamic Resource Allocation: the devices, the claims, and the scheduler's DynamicResources plugin.
//!
//! It models selectors, `ExactCount` and `All`, `firstAvailable`, `matchAttribute` and
//! `distinctAttribute`, admin access, shared claims, pool generations, network devices, partitions,
//! consumable capacity, device taints and extended resources. It does not model the score that
//! favours earlier `firstAvailable` entries from 1.35 on, or the time that binding conditions take.

mod allocator;
mod candidates;
mod classes;
mod effort;
mod needs;
mod pools;
mod selectors;
mod usage;

use std::sync::Arc;

use bellows_core::devices::{AllocatedDevice, ClaimSpec, Reach, ResourceClaim};
use bellows_core::{Interned, Kind, Node, ObjectKey, Pod, Sym, Uid};
use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::Shortage;
pub(crate) use allocator::Site;
pub use needs::DeviceNeeds;
pub(crate) use needs::Wanted;
pub use usage::DeviceUtilization;

use crate::NodeId;
use classes::Classes;
use effort::Effort;
use pools::Pools;
use selectors::Selectors;
use usage::Usage;

/// A namespace and a name.
pub(crate) type ClaimKey = (Sym, Sym);

/// The devices that one claim has.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocation {
    /// The devices.
    pub devices: Vec<AllocatedDevice>,
    /// A node can use them if each of these includes it.
    pub reach: Vec<Reach>,
    /// For each device, the imagined node that it is on. Those of a template all have the same names.
    imagined: Vec<Option<NodeId>>,
}

impl Allocation {
    fn reaches(&self, node: &Node) -> bool {
        self.reach.iter().all(|it| it.includes(node))
    }
}

#[derive(PartialEq)]
struct Claim {
    spec: Result<Interned<ClaimSpec>, Sym>,
    owner: Option<Uid>,
    deleting: bool,
    has_other_consumers: bool,
    allocation: Option<Arc<Allocation>>,
}

impl Claim {
    fn read(json: &Value) -> Self {
        let ResourceClaim { spec, owner, deleting, allocation, has_other_consumers } =
            ResourceClaim::from_json(json);
        let allocation = allocation.map(|(devices, nodes)| {
            let (imagined, reach) = (vec![None; devices.len()], nodes.map(Reach::Selected));
            Arc::new(Allocation { devices, reach: reach.into_iter().collect(), imagined })
        });
        Self { spec, owner, deleting, has_other_consumers, allocation }
    }
}

/// Whose allocations a trial has changed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Holder {
    Claim(ClaimKey),
    /// The claims that only this pod on this node would use, whether or not they exist yet.
    Pod(NodeId, Uid),
}

/// What a trial has allocated. Nothing, for a claim that it has deallocated.
pub(crate) type Held = Vec<Arc<Allocation>>;

#[derive(Default)]
pub(crate) struct Devices {
    pub pools: Pools,
    pub classes: Classes,
    pub effort: Effort,
    selectors: Selectors,
    claims: FxHashMap<ClaimKey, Claim>,
    templates: FxHashMap<ClaimKey, Result<Interned<ClaimSpec>, Sym>>,
    /// Cluster Autoscaler's role may not read templates. Only where they can be is a missing one gone.
    pub reads_templates: bool,
    usage: Usage,
    /// How many pods on nodes name each claim.
    users: FxHashMap<ClaimKey, usize>,
    assumed: FxHashMap<Holder, Held>,
    /// Nodes with a pod whose devices are not known, so that any of theirs may be taken.
    pub unaccounted: Vec<NodeId>,
}

impl Devices {
    /// Stores or removes a claim or a template, and says whether that changed anything.
    pub fn set_claim(&mut self, key: &ObjectKey, json: Option<&Value>) -> bool {
        let name = (key.namespace.clone(), Sym::new(&key.name));
        if *key.kind == Kind::RESOURCE_CLAIM_TEMPLATE {
            self.reads_templates = true;
            let old = self.templates.remove(&name);
            let new = json.map(|json| ClaimSpec::from_json(&json["spec"]["spec"]));
            self.templates.extend(new.clone().map(|spec| (name, spec)));
            return old != new;
        }
        let (old, new) = (self.claims.remove(&name), json.map(Claim::read));
        for (claim, sign) in [(&old, -1), (&new, 1)] {
            claim.iter().flat_map(|it| &it.allocation).for_each(|it| self.usage.add(it, sign));
        }
        let has_changed = old != new;
        self.claims.extend(new.map(|claim| (name, claim)));
        has_changed
    }

    /// Notes that a pod has come to a node, or with a `change` of -1 has left it.
    #[inline]
    pub fn count_user(&mut self, pod: &Pod, change: i32) {
        for key in shared_claims(pod) {
            let users = self.users(&key).saturating_add_signed(change as isize);
            match users {
                0 => self.users.remove(&key),
                _ => self.users.insert(key, users),
            };
        }
    }

    pub fn users(&self, key: &ClaimKey) -> usize {
        self.users.get(key).copied().unwrap_or(0)
    }

    /// A claim's allocation, as the trial has it.
    pub fn allocation(&self, key: &ClaimKey) -> Option<&Arc<Allocation>> {
        let assumed =
            (!self.assumed.is_empty()).then(|| self.assumed.get(&Holder::Claim(key.clone())));
        match assumed.flatten() {
            Some(held) => held.first(),
            None => self.claims.get(key)?.allocation.as_ref(),
        }
    }

    pub fn assumed(&self, holder: &Holder) -> Option<&Held> {
        self.assumed.get(holder)
    }

    /// Changes what a holder has in the trial, and returns what undoes that. `None` is reality.
    pub fn assume(&mut self, holder: &Holder, held: Option<Held>) -> Option<Held> {
        let old = match &held {
            Some(held) => self.assumed.insert(holder.clone(), held.clone()),
            None => self.assumed.remove(holder),
        };
        let real = match holder {
            Holder::Claim(key) => {
                self.claims.get(key).map_or(&[][..], |it| it.allocation.as_slice())
            }
            Holder::Pod(..) => &[],
        };
        for (held, sign) in [(&old, -1), (&held, 1)] {
            held.as_deref().unwrap_or(real).iter().for_each(|it| self.usage.add(it, sign));
        }
        old
    }

    /// Those of a pod's claims that are deallocated now that it has left this node.
    pub fn abandoned(&self, pod: &Pod, id: NodeId) -> Vec<Holder> {
        let is_unused = |key: &ClaimKey| {
            self.users(key) == 0 && self.claims.get(key).is_some_and(|it| !it.has_other_consumers)
        };
        let claims = own_claims(pod).chain(shared_claims(pod).filter(is_unused));
        let claims = claims.filter(|key| self.allocation(key).is_some()).map(Holder::Claim);
        claims
            .chain(Some(Holder::Pod(id, pod.uid)).filter(|it| self.assumed.contains_key(it)))
            .collect()
    }

    /// All that a pod on a node has been allocated.
    pub fn allocations_of<'a>(
        &'a self,
        pod: &'a Pod,
        id: NodeId,
    ) -> impl Iterator<Item = &'a Arc<Allocation>> {
        let claims =
            own_claims(pod).chain(shared_claims(pod)).filter_map(|key| self.allocation(&key));
        claims.chain(self.assumed.get(&Holder::Pod(id, pod.uid)).into_iter().flatten())
    }

    /// Whether every claim of a pod is known to be allocated, as a bound pod's must be.
    pub fn is_accounted_for(&self, pod: &Pod) -> bool {
        let has_status =
            |name| pod.generated_claims().iter().any(|it| it.entry.as_ref() == Some(name));
        pod.class.resource_claims.iter().all(|it| !it.is_template || has_status(&it.name))
            && own_claims(pod).chain(shared_claims(pod)).all(|key| self.allocation(&key).is_some())
    }

    /// Whether nothing is known of any device or claim, so that no pod's placement involves one.
    #[inline]
    pub fn is_unused(&self) -> bool {
        self.claims.is_empty() && self.classes.is_empty()
    }
}

/// The claims that a pod names, and that other pods may name too.
pub(crate) fn shared_claims(pod: &Pod) -> impl Iterator<Item = ClaimKey> {
    let named = pod.class.resource_claims.iter().filter(|it| !it.is_template);
    named.map(|it| (pod.namespace().clone(), it.source.clone()))
}

/// The claims that were made for this very pod.
fn own_claims(pod: &Pod) -> impl Iterator<Item = ClaimKey> {
    let existing = pod.generated_claims().iter().filter(|it| !it.to_be_created);
    existing.filter_map(|it| Some((pod.namespace().clone(), it.name.clone()?)))
}
