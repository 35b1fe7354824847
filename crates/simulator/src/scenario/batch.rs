//! Gangs, ProvisioningRequests, CapacityBuffers and CapacityQuotas, as a scenario describes them.

use std::collections::BTreeMap;

use bellows_core::Kind;
use bellows_core::devices::{Amount, Named};
use bellows_schema::TextOrNumber;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::values::{Amounts, Name};

/// Makes a workload's replicas a gang.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GangSpec {
    /// How many must be bound together.
    pub minimum: u32,
    /// By default `Kubernetes`.
    #[serde(default)]
    pub api: GangFlavor,
    /// All members must run in one zone.
    #[serde(default)]
    pub one_zone: bool,
    /// The capability of a Volcano queue of its own.
    pub queue_capability: Option<Amounts>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(transform = bellows_schema::open)]
pub enum GangFlavor {
    #[default]
    Kubernetes,
    /// Kubernetes 1.35.
    Workload,
    Coscheduling,
    Volcano,
    /// It makes no pods until the cluster could hold its minimum.
    VolcanoJob,
}

impl GangFlavor {
    pub fn is_volcano(self) -> bool {
        matches!(self, Self::Volcano | Self::VolcanoJob)
    }
}

/// Holds a workload's pods back until a ProvisioningRequest for them is provisioned, as Kueue does.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RequestSpec {
    /// By default `Atomic`.
    #[serde(default)]
    pub class: RequestClass,
    #[serde(default)]
    pub no_retry: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(transform = bellows_schema::open)]
pub enum RequestClass {
    #[default]
    Atomic,
    CheckCapacity,
}

impl RequestClass {
    pub fn name(self) -> &'static str {
        match self {
            Self::Atomic => "best-effort-atomic-scale-up.autoscaling.x-k8s.io",
            Self::CheckCapacity => "check-capacity.autoscaling.x-k8s.io",
        }
    }
}

/// A CapacityBuffer.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct BufferSpec {
    pub name: Name,
    /// Its `scalableRef`.
    pub workload: Option<Name>,
    /// Those of the pod in its PodTemplate.
    pub requests: Option<Amounts>,
    pub replicas: Option<u32>,
    pub percentage: Option<u32>,
    pub limits: Option<Amounts>,
}

/// A CapacityQuota.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct QuotaSpec {
    pub name: Name,
    #[serde(default)]
    pub node_selector: BTreeMap<String, String>,
    #[schemars(with = "BTreeMap<String, TextOrNumber>")]
    pub limits: Named<Amount>,
}

/// The kinds that ask for room or limit it, and those that they refer to.
pub fn batch_kinds() -> impl Iterator<Item = &'static Kind> {
    Kind::GANGS.into_iter().chain(Kind::BY_FLAG)
}

/// The kind of a manifest, if it is one of those.
pub fn kind_of(manifest: &Value) -> Option<&'static Kind> {
    let group = manifest["apiVersion"].as_str()?.rsplit_once('/').map_or("", |it| it.0);
    batch_kinds().find(|kind| kind.group == group && manifest["kind"] == kind.name)
}
