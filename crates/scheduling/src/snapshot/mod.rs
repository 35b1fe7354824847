//! The one store of the cluster.

mod apply;
mod checks;
mod devices;
mod mismatches;
mod occupancy;
mod pods;
mod trial;

use std::sync::Arc;

use bellows_core::demand::{DemandObjects, GangApi, Meta};
use bellows_core::pod::{Owner, Phase};
use bellows_core::{
    Budget, Filter, Kind, Labels, Namespace, Node, ObjectKey, Pod, Resources, Sym, Uid, Workload,
};
use rustc_hash::FxHashMap;

pub use trial::Mark;

use crate::Profiles;
use crate::devices::{DeviceNeeds, Devices};
use crate::index::{ClassId, Index};
use crate::nodes::{Expected, NodeId, Nodes};
use crate::objects::{Access, Objects};
use crate::storage::{self, Storage, VolumeNeeds};
use occupancy::Waiting;
use pods::Pods;

/// The cluster as the scheduler sees it. Every iteration order is the same for the same input.
pub struct Snapshot {
    pub(crate) profiles: Profiles,
    pub(crate) custom_filters: Vec<Box<dyn Filter>>,
    pub(crate) nodes: Nodes,
    pub(crate) objects: Objects,
    pub(crate) storage: Storage,
    pub(crate) devices: Devices,
    pub(crate) waiting: Waiting,
    /// Built by the first question, and dropped when it is outdated or mostly unused.
    pub(crate) index: Option<Index>,
    /// How many indexes have been built, which tells a query of an earlier one.
    pub(crate) index_epoch: u64,
    /// By class of the present index.
    rules: FxHashMap<ClassId, checks::SharedRules>,
    pods: Pods,
    /// Pods whose node is not known, by its name.
    orphans: FxHashMap<Sym, Vec<Arc<Pod>>>,
    generations: apply::Generations,
    revision: u64,
    log: Vec<trial::Undo>,
}

/// What a pod's volume claims and resource claims ask of a node.
#[derive(PartialEq, Eq, Hash)]
pub struct ClaimNeeds(VolumeNeeds, Option<DeviceNeeds>);

impl Snapshot {
    /// An empty cluster. Each of `filters` judges the pods of the profiles that enable it.
    pub fn new(profiles: Profiles, filters: Vec<Box<dyn Filter>>) -> Self {
        let mut custom_filters = filters;
        custom_filters.retain(|filter| profiles.enables(filter.name()));
        Self {
            profiles,
            custom_filters,
            nodes: Nodes::default(),
            objects: Objects::default(),
            storage: Storage::default(),
            devices: Devices::default(),
            waiting: Waiting::default(),
            index: None,
            index_epoch: 0,
            rules: FxHashMap::default(),
            pods: Pods::default(),
            orphans: FxHashMap::default(),
            generations: apply::Generations::default(),
            revision: 0,
            log: Vec::new(),
        }
    }

    /// The scheduler profiles.
    pub fn profiles(&self) -> &Profiles {
        &self.profiles
    }

    /// Every kind of object that it needs to be told of.
    pub fn watches(&self) -> Vec<&'static Kind> {
        let mut kinds =
            vec![&Kind::POD, &Kind::NODE, &Kind::NAMESPACE, &Kind::BUDGET, &Kind::SERVICE];
        kinds.extend([&Kind::LIMIT_RANGE, &Kind::RUNTIME_CLASS]);
        kinds.extend(
            Kind::WORKLOADS
                .into_iter()
                .chain(storage::KINDS)
                .chain(Kind::DEVICES)
                .chain(Kind::GANGS),
        );
        for kind in self.custom_filters.iter().flat_map(|filter| filter.watches()) {
            if !kinds.contains(kind) {
                kinds.push(kind);
            }
        }
        kinds
    }

    /// The nodes, those of trials included.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.nodes.ids()
    }

    /// A node.
    #[inline]
    pub fn node(&self, id: NodeId) -> &Arc<Node> {
        &self.nodes[id].node
    }

    /// The node of this name.
    pub fn node_id(&self, name: &Sym) -> Option<NodeId> {
        self.nodes.id(name)
    }

    /// The pods that hold room on a node: terminating ones, but not finished ones.
    #[inline]
    pub fn pods_on(&self, id: NodeId) -> &[Arc<Pod>] {
        &self.nodes[id].pods
    }

    /// What the pods on a node request in all.
    #[inline]
    pub fn requested(&self, id: NodeId) -> &Resources {
        &self.nodes[id].requested
    }

    /// All real pods, finished ones too.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter()
    }

    /// The real pods that have no node and are not finished.
    pub fn unbound_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.unbound()
    }

    /// The real pods that hold room on a node and are being deleted.
    pub fn terminating_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.terminating()
    }

    /// The pod as it would be stored if it were created now.
    pub fn admitted(&self, pod: &Arc<Pod>) -> Arc<Pod> {
        self.objects.admission.admit(pod)
    }

    /// The pod that its controller would create in its place.
    pub fn successor(&self, pod: &Arc<Pod>) -> Arc<Pod> {
        // Without a remainder the two differ in nothing that scheduling reads.
        if pod.remainder.is_none() {
            self.admitted(pod)
        } else {
            self.admitted(&Arc::new(pod.replacement()))
        }
    }

    /// A pod like this one, as it would be created now, that stands for room which `owner` wants.
    pub fn stand_in(&self, like: &Pod, owner: &Meta) -> Arc<Pod> {
        let (kind, name) = (owner.key.kind.name.into(), Sym::new(&owner.key.name));
        let controller =
            Owner { api_version: owner.api_version.clone(), kind, name, controller: true };
        // A template's volumes are those of all its pods. A running pod's may be its own.
        let mut pod = like.replica();
        for claim in
            like.volume_claims().iter().filter(|it| like.class.owners.is_empty() && !it.ephemeral)
        {
            pod.remainder.get_or_insert_default().volume_claims.push(claim.clone());
        }
        let pod = pod.with_class(|class| {
            (class.owners, class.is_stand_in, class.gated, class.gang) =
                (vec![controller], true, false, None);
            class.annotations = Labels::default();
        });
        let uid = Uid::of_parts([owner.uid, like.uid]);
        self.admitted(&Arc::new(Pod {
            name: owner.key.name.clone(),
            uid,
            created: owner.created,
            ..pod
        }))
    }

    /// Whether any real pod has a priority below this.
    pub fn has_pods_below(&self, priority: i32) -> bool {
        self.pods.lowest_priority().is_some_and(|lowest| lowest < priority)
    }

    /// A real pod.
    pub fn pod(&self, namespace: &Sym, name: &str) -> Option<&Arc<Pod>> {
        self.pods.get(namespace, name)
    }

    /// The namespaces, by name.
    pub fn namespaces(&self) -> impl Iterator<Item = &Arc<Namespace>> {
        self.objects.namespaces.values()
    }

    /// The disruption budgets, by namespace and name.
    pub fn budgets(&self) -> impl Iterator<Item = &Arc<Budget>> {
        let mut budgets: Vec<_> = self.objects.budgets.all().collect();
        budgets.sort_unstable_by_key(|budget| (&budget.namespace, &budget.name));
        budgets.into_iter()
    }

    /// A disruption budget.
    pub fn budget(&self, namespace: &Sym, name: &Sym) -> Option<&Arc<Budget>> {
        self.objects.budgets.get(namespace, name)
    }

    /// The disruption budgets that select a pod.
    pub fn budgets_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Budget>> {
        let candidates = self.objects.budgets.candidates(pod.namespace(), &pod.class.labels);
        candidates.filter(|budget| budget.covers(pod))
    }

    /// Those of them that the API server consults, which is none for a pod that is not running.
    pub fn budgets_guarding<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Budget>> {
        let is_running = !pod.is_finished() && pod.phase != Phase::Pending;
        self.budgets_of(pod).take(if is_running { usize::MAX } else { 0 })
    }

    /// The workloads of a kind, by namespace and name.
    pub fn workloads(&self, kind: &Kind) -> impl Iterator<Item = &Arc<Workload>> + use<'_> {
        self.objects.workloads(kind)
    }

    /// The workload that an owner reference names.
    pub fn workload(&self, namespace: &Sym, owner: &Owner) -> Option<&Arc<Workload>> {
        self.objects.workload(namespace, owner)
    }

    /// For each DaemonSet, the pod that it would put on a new node.
    pub fn daemon_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.objects.workloads(&Kind::DAEMON_SET).filter_map(|set| set.daemon_pod.as_ref())
    }

    /// The objects that ask for room or limit it.
    pub fn demand(&self) -> &DemandObjects {
        &self.objects.demand
    }

    /// Whether the objects of a kind are known: no right to it is missing, and its first list did not fail.
    pub fn can_read(&self, kind: &Kind) -> bool {
        self.objects.access.get(kind).is_none_or(|it| *it == Access::Listed)
    }

    /// Whether a kind may have objects that it has not been possible to list yet.
    pub fn is_failing(&self, kind: &Kind) -> bool {
        self.objects.access.get(kind) == Some(&Access::Failing)
    }

    /// Whether some pod's place or fate depends on the objects of a kind.
    pub fn depends_on(&self, kind: &Kind) -> bool {
        if Kind::GANGS.contains(&kind) {
            !self.objects.demand.jobs.is_empty() || self.pods().any(|pod| pod.class.gang.is_some())
        } else if Kind::DEVICES.contains(&kind) {
            self.pods()
                .any(|pod| !pod.generated_claims().is_empty() || self.devices.needs(pod).is_some())
        } else {
            true
        }
    }

    /// The name of the gang that a pod belongs to. If that cannot be read, the pod's word for it counts,
    /// but for Volcano, which gives every pod a group.
    pub fn gang_of<'a>(&self, pod: &'a Pod) -> Option<&'a Sym> {
        let member = pod.class.gang.as_deref()?;
        let group = self.objects.demand.pod_group(pod.namespace(), member);
        group.map_or(member.api != GangApi::Volcano, |it| it.is_gang()).then_some(&member.object)
    }

    /// An object of a kind that is not reduced, such as a ConfigMap.
    pub fn raw(&self, key: &ObjectKey) -> Option<&serde_json::Value> {
        self.objects.raw.get(key).map(|raw| &raw.json)
    }

    /// Whether a CSI driver publishes storage capacity for this node alone.
    pub fn has_own_storage_capacity(&self, id: NodeId) -> bool {
        self.storage.own_capacities(self.node(id)).next().is_some()
    }

    /// What a pod's volume claims and resource claims ask of a node. Pods with equal needs suit the
    /// same nodes. `None` if a volume claim is in a state that sets it apart.
    pub fn claim_needs(&self, pod: &Pod) -> Option<ClaimNeeds> {
        Some(ClaimNeeds(self.storage.needs(pod)?, self.devices.needs(pod)))
    }

    /// Whether two pods mount one claim whose volume will be on a single node.
    pub fn share_a_local_volume(&self, a: &Pod, b: &Pod) -> bool {
        let mut shared = a.volume_claims().iter().filter(|it| b.volume_claims().contains(it));
        shared.any(|mount| self.storage.awaits_single_node_volume(a, mount))
    }

    /// A volume claim that the pod's replicas share, and that only one node can mount at a time.
    pub fn single_node_claim<'a>(&self, pod: &'a Pod) -> Option<&'a Sym> {
        let shared = pod.volume_claims().iter().filter(|it| !it.ephemeral);
        let mut single = shared
            .filter(|it| !self.storage.claim_of(pod, it).is_ok_and(|it| it.is_for_many_nodes()));
        single.next().map(|it| &it.name)
    }

    /// The storage class of a volume claim.
    pub fn storage_class_of(&self, namespace: &Sym, claim: &Sym) -> Option<Sym> {
        self.storage.class_of(namespace, claim)
    }
}
