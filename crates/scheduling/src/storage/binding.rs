//! VolumeBinding and VolumeZone: can each claim of a pod be had on a node?

use std::sync::Arc;

use bellows_core::pod::VolumeClaim as Mount;
use bellows_core::{LabelSet, Node, NodeSelector, Operator, Pod, Requirement, Sym, keys};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::records::{Claim, Volume};
use super::{ClaimKey, Storage, claim_key};
use crate::nodes::NodeState;
use crate::{NodeId, Refusal};

/// A claim. One that is yet to be created belongs to one placement, and so has its node too.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct AssumptionKey(ClaimKey, Option<NodeId>);

/// What a trial placement did with an unbound claim.
#[derive(Clone)]
pub(crate) enum Assumption {
    BoundTo(Arc<Volume>),
    ProvisionedFor(Sym),
}

#[derive(Default)]
pub(super) struct Assumptions {
    claims: FxHashMap<AssumptionKey, Assumption>,
    taken_volumes: FxHashSet<Sym>,
}

/// Whether to heed what trial placements have done with claims and volumes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trials {
    Heed,
    Ignore,
}

/// A pod on a node.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub pod: &'a Pod,
    pub id: NodeId,
    pub state: &'a NodeState,
    pub trials: Trials,
}

impl Site<'_> {
    fn key(&self, mount: &Mount) -> AssumptionKey {
        AssumptionKey(claim_key(self.pod, mount), mount.to_be_created.then_some(self.id))
    }
}

/// A claim that waits for its first consumer.
struct Unbound<'a> {
    mount: &'a Mount,
    claim: &'a Claim,
    /// Whether its volume is already being made for this node.
    provisioning: bool,
}

type Bindings = SmallVec<[(AssumptionKey, Assumption); 2]>;

impl Storage {
    /// How the pod's unbound claims would be met on the node, or why a claim cannot be.
    pub fn bind(&self, site: Site) -> Result<Bindings, Refusal> {
        let mut unbound = SmallVec::<[Unbound; 2]>::new();
        // As in the scheduler, a claim that is mounted twice must be met twice.
        for mount in site.pod.volume_claims() {
            unbound.extend(self.examine(site, mount)?);
        }
        // Small claims choose first, so that they leave the large volumes.
        unbound.sort_by_key(|it| it.claim.size);
        let mut bindings = Bindings::new();
        for it in unbound {
            let existing = (!it.provisioning).then(|| self.find_volume(site, &it, &bindings));
            let assumption = match existing.flatten() {
                Some(volume) => Assumption::BoundTo(volume.clone()),
                None => self.provision(&it, site.state)?,
            };
            bindings.push((site.key(it.mount), assumption));
        }
        Ok(bindings)
    }

    /// Checks a claim as far as its state decides, and returns it if it still needs a volume.
    fn examine<'a>(&'a self, site: Site, mount: &'a Mount) -> Result<Option<Unbound<'a>>, Refusal> {
        let name = || mount.name.clone();
        if mount.to_be_created {
            let claim = self.claims.get(&claim_key(site.pod, mount));
            // It will ask for what its predecessor did. Without one, nothing is known of it.
            return Ok(claim.map(|claim| Unbound { mount, claim, provisioning: false }));
        }
        let claim = self.claim_of(site.pod, mount)?;
        if claim.unusable {
            return Err(Refusal::ClaimUnusable(name()));
        }
        let heeded = site.trials == Trials::Heed && claim.volume.is_none();
        let assumed = heeded.then(|| self.assumed.claims.get(&site.key(mount))).flatten();
        let volume = match (&claim.volume, assumed) {
            (Some(volume), _) if claim.bind_completed => self.volumes.get(volume),
            (None, Some(Assumption::BoundTo(volume))) => Some(volume),
            (None, _) if self.class(claim).is_some_and(|class| class.waits_for_consumer) => {
                let selected = match assumed {
                    Some(Assumption::ProvisionedFor(node)) => Some(node),
                    _ => claim.selected_node.as_ref(),
                };
                if selected.is_some_and(|node| *node != site.state.node.name) {
                    return Err(Refusal::NoVolume(name()));
                }
                return Ok(Some(Unbound { mount, claim, provisioning: selected.is_some() }));
            }
            _ => None,
        };
        let volume = volume.ok_or_else(|| Refusal::ClaimUnbound(name()))?;
        if allows(self.affinity_on(volume, site.state), &site.state.node) {
            Ok(None)
        } else {
            Err(Refusal::VolumeAffinity(name()))
        }
    }

    fn volume_of(&self, namespace: &Sym, claim: &Sym) -> Option<&Arc<Volume>> {
        self.volumes.get(self.claims.get(&(namespace.clone(), claim.clone()))?.volume.as_ref()?)
    }

    /// The affinity of a claim's volume, as this node is held to it.
    pub fn affinity_of(
        &self,
        namespace: &Sym,
        claim: &Sym,
        state: &NodeState,
    ) -> Option<&NodeSelector> {
        self.affinity_on(self.volume_of(namespace, claim)?, state).as_ref()
    }

    /// What the zone and region labels of a claim's volume ask of a node.
    pub fn zones_of(&self, namespace: &Sym, claim: &Sym) -> Vec<Requirement> {
        let zones = self.volume_of(namespace, claim).into_iter().flat_map(|it| &it.zones);
        zones.map(|(key, all)| Requirement::new(key.clone(), Operator::In, all.clone())).collect()
    }

    fn affinity_on<'a>(&self, volume: &'a Volume, state: &NodeState) -> &'a Option<NodeSelector> {
        let has_moved = |plugin: &str| {
            self.csi_node(state)
                .is_some_and(|it| it.migrated_plugins.iter().any(|it| *it == plugin))
        };
        match &volume.migrated {
            Some((plugin, affinity)) if has_moved(plugin) => affinity,
            _ => &volume.affinity,
        }
    }

    /// The volume that is reserved for the claim, or else the smallest free one that suits it.
    fn find_volume(&self, site: Site, it: &Unbound, chosen: &Bindings) -> Option<&Arc<Volume>> {
        let (claim, node) = (it.claim, &site.state.node);
        let suits = |volume: &&Arc<Volume>| {
            let (asked, offered) = (&claim.terms, &volume.terms);
            !volume.deleting
                && volume.size >= claim.size.unwrap_or(0)
                && offered.class == asked.class
                && offered.block == asked.block
                && offered.attributes_class == asked.attributes_class
        };
        let is_for_claim = |volume: &&Arc<Volume>| {
            let uid = volume.claimed_by.as_ref().and_then(|(_, uid)| *uid);
            uid.is_none() || (uid == claim.uid && !it.mount.to_be_created)
        };
        let reserved = self.claimed_volumes.get(&claim_key(site.pod, it.mount)).iter();
        if let Some(volume) = reserved.filter(is_for_claim).filter(suits).min_by_key(|it| &it.name)
        {
            return allows(&volume.affinity, node).then_some(volume);
        }
        let is_taken = |volume: &Arc<Volume>| {
            let is_it =
                |it: &Assumption| matches!(it, Assumption::BoundTo(it) if it.name == volume.name);
            chosen.iter().any(|(_, assumption)| is_it(assumption))
                || (site.trials == Trials::Heed
                    && self.assumed.taken_volumes.contains(&volume.name))
        };
        let is_open = |volume: &&Arc<Volume>| {
            claim.terms.access_modes.iter().all(|mode| volume.terms.access_modes.contains(mode))
                && claim.selector.as_ref().is_some_and(|selector| selector.matches(&volume.labels))
                && allows(&volume.affinity, node)
                && !is_taken(volume)
        };
        self.free_volumes
            .near(node)
            .filter(suits)
            .filter(is_open)
            .min_by_key(|it| (it.size, &it.name))
    }

    fn provision(&self, it: &Unbound, state: &NodeState) -> Result<Assumption, Refusal> {
        let node = &state.node;
        let provisioner = (self.class(it.claim).filter(|class| allows(&class.topologies, node)))
            .and_then(|class| class.provisioner.as_ref())
            .ok_or_else(|| Refusal::NoVolume(it.mount.name.clone()))?;
        if let Some(size) = it.claim.size
            && self.capacity_drivers.contains_key(provisioner)
            && !it.claim.terms.class.as_ref().is_some_and(|it| self.has_capacity(it, size, state))
        {
            return Err(Refusal::InsufficientStorage(it.mount.name.clone()));
        }
        Ok(Assumption::ProvisionedFor(node.name.clone()))
    }

    /// The assumptions that only this placement of the pod needed, once it has left the node.
    pub fn abandoned(&self, site: Site) -> Vec<AssumptionKey> {
        let keys = site.pod.volume_claims().iter().map(|mount| site.key(mount));
        keys.filter(|key| self.assumed.claims.contains_key(key) && !self.users.contains_key(&key.0))
            .collect()
    }

    /// Makes an assumption, or with `None` withdraws it, and returns the one before.
    pub fn assume(&mut self, key: AssumptionKey, new: Option<Assumption>) -> Option<Assumption> {
        let old = self.assumed.claims.remove(&key);
        if let Some(Assumption::BoundTo(volume)) = &old {
            self.assumed.taken_volumes.remove(&volume.name);
        }
        if let Some(Assumption::BoundTo(volume)) = &new {
            self.assumed.taken_volumes.insert(volume.name.clone());
        }
        self.assumed.claims.extend(new.map(|new| (key, new)));
        old
    }

    /// Checks the zone and region labels of the pod's bound volumes. A node with none suits any.
    pub fn check_zones(&self, pod: &Pod, node: &Node) -> Result<(), Refusal> {
        let zone_of = |key: &Sym| {
            let newer = match key.as_str() {
                keys::BETA_ZONE => keys::ZONE,
                keys::BETA_REGION => keys::REGION,
                key => key,
            };
            node.labels.label(key).map(Sym::as_str).or_else(|| node.labels.get(newer))
        };
        let is_zoned = || {
            let keys = [keys::ZONE, keys::REGION, keys::BETA_ZONE, keys::BETA_REGION];
            keys.iter().any(|key| node.labels.get(key).is_some())
        };
        for mount in pod.volume_claims().iter().filter(|mount| !mount.ephemeral) {
            let name = || mount.name.clone();
            let claim = self.claim_of(pod, mount)?;
            if claim.volume.is_none() && self.class(claim).is_some_and(|it| it.waits_for_consumer) {
                continue;
            }
            let volume = claim.volume.as_ref().and_then(|volume| self.volumes.get(volume));
            let mut zones = volume.ok_or_else(|| Refusal::ClaimUnbound(name()))?.zones.iter();
            if zones.any(|(key, all)| all.iter().all(|it| Some(it.as_str()) != zone_of(key)))
                && is_zoned()
            {
                return Err(Refusal::VolumeZone(name()));
            }
        }
        Ok(())
    }
}

/// For storage the scheduler looks at a node's labels alone, so any `matchFields` hold.
fn allows(affinity: &Option<NodeSelector>, node: &Node) -> bool {
    affinity.as_ref().is_none_or(|affinity| {
        affinity.0.iter().any(|it| *it != Default::default() && it.labels.matches(&node.labels))
    })
}
