//! The plan as a document. Its JSON is stable: fields and reasons may be added, and none is removed
//! or given another meaning. Messages are for people, and may change.

mod build;
mod commands;
mod demands;
mod difference;
mod explain;
mod obstacles;
mod reasons;
mod remedies;
mod text;
mod unmatched;
mod warnings;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use commands::Command;
pub use commands::add_running_drains;
pub(crate) use demands::flag_for;
use demands::{Demand, ObjectName, Quota};
use difference::Difference;
pub use explain::{ExplainError, Explainer, Explanation, Subject};
use obstacles::Obstacle;
pub use reasons::{
    CleanupKind, CommandStage, DemandReason, KeptReason, ObstacleReason, PendingReason, RemovalKind,
};
pub use text::counted;
pub(crate) use text::{section, some_of};
pub use unmatched::{unmatched, unmatched_groups};
pub use warnings::warnings;

/// What the autoscaler would do now, and why nothing more.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanDocument {
    /// `bellows/v1`.
    api_version: String,
    /// `Plan`.
    kind: String,
    /// When it was made, in RFC 3339.
    time: String,
    /// What was taken for granted where the input was silent.
    assumptions: Vec<String>,
    /// Whether few enough nodes are unready for scaling to go on.
    healthy: bool,
    cost: Cost,
    /// The node groups, before this plan.
    groups: Vec<Group>,
    /// Nodes to buy, replacements included.
    scale_ups: Vec<ScaleUp>,
    /// Nodes to drain and delete.
    removals: Vec<Removal>,
    /// Nodes to drain once those that are bought for them are ready.
    replacements: Vec<Replacement>,
    /// How far each node has come that is due to be replaced, waits for its replacement, or is being drained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    commands: Vec<Command>,
    /// Purchases that came to nothing, to be given up.
    cleanups: Vec<Cleanup>,
    /// What becomes of each pending pod.
    pending: Vec<Pending>,
    /// What becomes of each ProvisioningRequest, gang that has yet to start, and CapacityBuffer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    demands: Vec<Demand>,
    /// The CapacityQuotas, before this plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    quotas: Vec<Quota>,
    /// Every other node, with what keeps it.
    kept: Vec<Kept>,
    /// One pass of the descheduler policy, if there is one and it may run now.
    #[serde(skip_serializing_if = "Option::is_none")]
    descheduling: Option<Descheduling>,
    /// If files change a cluster that other files or `--live` give: what that change does.
    #[serde(skip_serializing_if = "Option::is_none")]
    difference: Option<Difference>,
}

/// One pass of a descheduler policy.
#[derive(Serialize, JsonSchema)]
struct Descheduling {
    /// The pods to evict, in order.
    evictions: Vec<Selected>,
    /// The pods that a plugin would evict, but that stay.
    spared: Vec<Selected>,
    /// Why a plugin or the whole pass could not run.
    warnings: Vec<String>,
}

/// A pod that a plugin of the policy has picked.
#[derive(Serialize, JsonSchema)]
struct Selected {
    /// As `namespace/name`.
    pod: String,
    profile: String,
    plugin: String,
    /// Why it goes, or why it stays.
    message: String,
    /// The node where its replacement should land.
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<String>,
}

/// The price of an hour of the node groups, at their target sizes.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Cost {
    /// Before this plan.
    now: f64,
    /// Once this plan is carried out, and the nodes that it replaces are gone.
    after: f64,
    /// Once the unneeded nodes that still wait have gone too.
    without_unneeded: f64,
    /// Whether any part is an estimate from CPU, memory and GPUs, or is missing.
    estimated: bool,
}

/// A node group.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Group {
    name: String,
    min: u32,
    max: u32,
    /// The size that the cloud aims for.
    target: u32,
    /// Nodes that can run pods.
    ready: u32,
    /// The price of one node for an hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<f64>,
    /// Whether that price is an estimate, or is missing.
    price_estimated: bool,
    /// Until when it is not grown, after a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    backed_off_until: Option<String>,
}

/// Nodes to add to one group.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ScaleUp {
    group: String,
    from: u32,
    to: u32,
    /// How many of them only bring it up to its minimum.
    for_minimum: u32,
    /// The pending pods that they are for, as `namespace/name`.
    pods: Vec<String>,
    /// The pods that they are for which still run, on nodes that are being interrupted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    interrupted_pods: Vec<String>,
    /// The ProvisioningRequests, gangs and CapacityBuffers that they are for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    owners: Vec<ObjectName>,
}

/// A node to drain and delete.
#[derive(Serialize, JsonSchema)]
struct Removal {
    node: String,
    group: String,
    reason: RemovalKind,
    /// The share of it that pods ask for, from 0 to 1.
    utilization: f64,
    /// What it saves an hour, net of its share of any replacements.
    saving: f64,
    evictions: Vec<Eviction>,
}

/// Nodes to swap for others.
#[derive(Serialize, JsonSchema)]
struct Replacement {
    nodes: Vec<String>,
    /// How many nodes of each group take their place. There are none if the pods fit elsewhere.
    with: BTreeMap<String, u32>,
    reason: RemovalKind,
    /// What it saves an hour. Only consolidation must save: another reason may cost more.
    saving: f64,
}

/// A pod to evict.
#[derive(Serialize, JsonSchema)]
struct Eviction {
    /// As `namespace/name`.
    pod: String,
    /// The node where its replacement should land.
    to: String,
}

/// A part of a group's target size that will never become a node.
#[derive(Serialize, JsonSchema)]
struct Cleanup {
    group: String,
    kind: CleanupKind,
    count: u32,
}

/// Pending pods that share a fate.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Pending {
    /// As `namespace/name`.
    pods: Vec<String>,
    reason: PendingReason,
    message: String,
    /// If no group can help, what stands in the way of each.
    obstacles: Vec<Obstacle>,
    /// All that stands in the way of the group that comes nearest to helping.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    nearest_miss: Vec<Obstacle>,
    /// What would help.
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
}

/// A node that stays.
#[derive(Serialize, JsonSchema)]
struct Kept {
    node: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    reason: KeptReason,
    message: String,
    /// Whether it only waits to be removed.
    unneeded: bool,
    /// The pod that keeps it, as `namespace/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<String>,
    /// What would free it.
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}
