//! The scenario format.

mod batch;
mod captured;
mod fault;
mod group;
mod plain;
mod read;
mod validate;
mod values;
mod workload;

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use batch::{
    BufferSpec, GangFlavor, GangSpec, QuotaSpec, RequestClass, RequestSpec, batch_kinds, kind_of,
};
pub(crate) use fault::{Fault, FaultKind};
pub(crate) use group::GroupSpec;
pub use read::ScenarioError;
pub(crate) use validate::MOST_NODES;
pub(crate) use workload::{BudgetSpec, LimitRangeSpec, WorkloadKind, WorkloadSpec};

/// Node groups, workloads and faults over time.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Scenario {
    #[serde(rename = "apiVersion")]
    _version: Version,
    #[serde(rename = "kind")]
    _kind: ScenarioKind,
    /// Decides everything that is left to chance.
    #[serde(default)]
    pub seed: u64,
    /// The autoscaler's flags. Whoever runs the scenario turns them into settings.
    #[serde(default)]
    pub flags: Vec<String>,
    /// How long it lasts, up to 168 hours.
    #[serde(with = "bellows_core::duration")]
    #[schemars(with = "String")]
    pub(crate) duration: Duration,
    /// The priority expander's ConfigMap.
    #[serde(default)]
    pub(crate) priorities: BTreeMap<String, Vec<String>>,
    /// Left out of a scenario that is played on a dump or a snapshot.
    #[serde(default)]
    pub(crate) node_groups: Vec<GroupSpec>,
    #[serde(default)]
    pub(crate) workloads: Vec<WorkloadSpec>,
    /// PodDisruptionBudgets.
    #[serde(default)]
    pub(crate) budgets: Vec<BudgetSpec>,
    /// Pods get the requests that they lack. Their controllers' templates do not.
    #[serde(default)]
    pub(crate) limit_ranges: Vec<LimitRangeSpec>,
    #[serde(default)]
    pub(crate) buffers: Vec<BufferSpec>,
    #[serde(default)]
    pub(crate) quotas: Vec<QuotaSpec>,
    /// Manifests of the kinds that ask for room or limit it, which exist from the start.
    #[serde(default)]
    pub(crate) objects: Vec<serde_json::Map<String, serde_json::Value>>,
    #[serde(default)]
    pub(crate) faults: Vec<Fault>,
    /// The file, and the line of its flags.
    #[serde(skip)]
    origin: ScenarioError,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[schemars(transform = bellows_schema::open)]
enum Version {
    #[serde(rename = "bellows/v1")]
    V1,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[schemars(transform = bellows_schema::closed)]
enum ScenarioKind {
    Scenario,
}

impl Scenario {
    /// The text of the scenario that runs when none is given.
    pub const BUILT_IN: &str = include_str!("built-in.yaml");

    /// The names of its own node groups.
    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        self.node_groups.iter().map(|group| &*group.name)
    }

    /// Makes it last so long instead. What was to happen later does not.
    pub fn set_duration(&mut self, duration: Duration) -> Result<(), ScenarioError> {
        self.duration = duration;
        self.validate_duration()
            .map_err(|it| ScenarioError { message: it.message, ..Default::default() })
    }
}
