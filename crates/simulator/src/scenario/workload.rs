//! Workloads and their disruption budgets, as a scenario describes them.

use std::collections::BTreeMap;
use std::time::Duration;

use bellows_core::devices::{Amount, Named};
use bellows_core::{duration, keys};
use bellows_schema::TextOrNumber;
use schemars::JsonSchema;
use serde::Deserialize;

use super::batch::{GangFlavor, GangSpec, RequestSpec};
use super::values::{Amounts, Name, PodCount, number, seconds, some_duration};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub name: Name,
    /// By default `default`.
    #[serde(default = "Name::default_namespace")]
    pub namespace: Name,
    /// By default a ReplicaSet.
    #[serde(default)]
    pub kind: WorkloadKind,
    /// At the start.
    #[serde(default)]
    pub replicas: u32,
    /// New numbers of replicas, each `at` a time.
    #[serde(default)]
    pub changes: Vec<Resize>,
    /// The first replicas run already, dealt out in turn to the nodes of these groups.
    #[serde(default)]
    pub start_on: Vec<Name>,
    #[serde(default)]
    pub requests: Amounts,
    /// The devices that each pod needs.
    #[serde(default)]
    pub claims: Vec<ClaimSpec>,
    #[serde(default)]
    pub node_selector: BTreeMap<String, String>,
    /// Keys of taints.
    #[serde(default)]
    pub tolerations: Vec<String>,
    #[serde(default)]
    pub spread: Vec<Spread>,
    /// No two replicas share a value of this node label.
    pub one_per: Option<String>,
    /// The replicas prefer not to share a value of this node label.
    pub prefer_one_per: Option<String>,
    /// The replicas must all run on one node.
    #[serde(default)]
    pub share_node: bool,
    pub host_port: Option<u16>,
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
    /// Its pods have an `emptyDir`.
    #[serde(default)]
    pub local_storage: bool,
    /// Its pods hold a value that only a newer Kubernetes knows.
    #[serde(default)]
    pub not_understood: bool,
    #[serde(default)]
    pub scheduler: Scheduler,
    /// The scheduler binds its minimum or none. It is a new job each time that it grows from no
    /// replicas.
    pub gang: Option<GangSpec>,
    pub provisioning_request: Option<RequestSpec>,
    /// From when a pod is bound until it is ready.
    #[serde(default = "seconds::<5>", with = "duration")]
    #[schemars(with = "String")]
    pub start_time: Duration,
    /// From when a pod is deleted until it has stopped.
    #[serde(default = "seconds::<2>", with = "duration")]
    #[schemars(with = "String")]
    pub stop_time: Duration,
    #[serde(default = "seconds::<30>", with = "duration")]
    #[schemars(with = "String")]
    pub grace_period: Duration,
    /// A deleted pod stays, and holds its room, for this long after its grace period.
    #[serde(default, deserialize_with = "some_duration")]
    #[schemars(with = "Option<String>")]
    pub stuck_terminating: Option<Duration>,
    /// Its pods run, but never become ready.
    #[serde(default)]
    pub never_ready: bool,
    /// The same, for the pods that are created from this time on.
    #[serde(default, deserialize_with = "some_duration")]
    #[schemars(with = "Option<String>")]
    pub never_ready_from: Option<Duration>,
    /// That of its Deployment.
    #[serde(default)]
    pub strategy: Strategy,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(transform = bellows_schema::open)]
pub enum Strategy {
    #[default]
    RollingUpdate,
    Recreate,
}

impl WorkloadSpec {
    /// Whether a Deployment owns its ReplicaSet. Only a surge can tell.
    pub fn has_deployment(&self) -> bool {
        self.kind == WorkloadKind::ReplicaSet && self.annotations.contains_key(keys::SURGE)
    }

    pub fn recreates(&self) -> bool {
        self.strategy == Strategy::Recreate
    }

    pub fn is_volcano_job(&self) -> bool {
        self.gang.as_ref().is_some_and(|it| it.api == GangFlavor::VolcanoJob)
    }

    /// Whether it makes pods only once there is room for them.
    pub fn awaits_admission(&self) -> bool {
        self.is_volcano_job() || self.provisioning_request.is_some()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(transform = bellows_schema::open)]
pub enum WorkloadKind {
    /// Also spelt `Deployment`.
    #[default]
    #[serde(alias = "Deployment")]
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    /// Pods that nothing recreates.
    Pod,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resize {
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub at: Duration,
    pub replicas: u32,
}

/// A ResourceClaim with one request.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClaimSpec {
    /// Also the name of the DeviceClass that holds all of this driver's devices.
    pub driver: Name,
    #[serde(default = "number::<1>")]
    pub count: u32,
    /// A CEL expression that each device must satisfy.
    pub selector: Option<String>,
    /// What it needs of each device's capacities.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, TextOrNumber>")]
    pub capacity: Named<Amount>,
    /// All replicas use one claim. If not, each gets its own from a template.
    #[serde(default)]
    pub shared: bool,
}

/// A topology spread constraint over the workload's own pods.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Spread {
    pub topology_key: String,
    #[serde(default = "number::<1>")]
    pub max_skew: u32,
    #[serde(default = "number::<1>")]
    pub min_domains: u32,
    #[serde(default)]
    pub honor_taints: bool,
    /// It is only a preference.
    #[serde(default)]
    pub schedule_anyway: bool,
}

/// The scheduler of a workload's pods, and its habits.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Scheduler {
    pub name: Option<Name>,
    /// It leaves a pod that fits nowhere unmarked.
    pub silent: bool,
    /// It refuses every node, for a reason that the autoscaler cannot see.
    pub refuses: bool,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct BudgetSpec {
    pub workload: Name,
    /// A count, or a percentage such as `10%`, which rounds up.
    #[schemars(with = "Option<u32>", transform = PodCount::or_percent)]
    pub max_unavailable: Option<PodCount>,
    /// A count, or a percentage such as `50%`, which rounds up.
    #[schemars(with = "Option<u32>", transform = PodCount::or_percent)]
    pub min_available: Option<PodCount>,
    #[serde(default)]
    pub unhealthy_pod_eviction_policy: UnhealthyPodEvictionPolicy,
}

/// The requests that admission gives a namespace's pods, where they ask for none.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LimitRangeSpec {
    #[serde(default = "Name::default_namespace")]
    pub namespace: Name,
    pub default_request: Amounts,
}

/// When a running pod that is not ready may be evicted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(transform = bellows_schema::open)]
pub enum UnhealthyPodEvictionPolicy {
    #[default]
    IfHealthyBudget,
    AlwaysAllow,
}

impl BudgetSpec {
    pub fn always_allows_unready(&self) -> bool {
        self.unhealthy_pod_eviction_policy == UnhealthyPodEvictionPolicy::AlwaysAllow
    }

    /// How many of so many replicas must stay ready.
    pub fn desired(&self, replicas: u32) -> u32 {
        let spared = self.max_unavailable.map_or(0, |it| it.of(replicas));
        self.min_available.map_or(replicas.saturating_sub(spared), |it| it.of(replicas))
    }
}
