//! What happened in a simulation.

mod comparison;
mod html;
mod text;
mod violation;

use std::time::Duration;

use bellows_core::Sym;
use bellows_planner::Plan;
use serde::{Serialize, Serializer};

pub use comparison::Comparison;
pub use html::Page;
pub(crate) use text::counted;
pub use violation::{Rule, Violation};

/// The result of a simulation. It displays as text for people, with every detail under `{:#}`.
/// In JSON each time is in seconds.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    pub(crate) api_version: &'static str,
    pub(crate) kind: &'static str,
    /// The totals.
    pub summary: Summary,
    /// Each node group, in the scenario's order.
    pub groups: Vec<GroupSummary>,
    /// Breaches of the safety rules.
    pub violations: Vec<Violation>,
    /// What happened, in order.
    pub timeline: Vec<Entry>,
    /// The state after each change.
    pub samples: Vec<Sample>,
    /// The last plan that judged every node.
    #[serde(skip)]
    pub last_plan: Option<Plan>,
    /// The status ConfigMap, as it is at the end.
    #[serde(skip)]
    pub status: Option<bellows_core::cluster::Status>,
    /// The objects that ask for room or limit it, as they are at the end.
    #[serde(skip)]
    pub objects: Vec<serde_json::Value>,
    #[serde(skip)]
    pub(crate) nodes: Vec<NodeHistory>,
}

/// How full one node was, over its life.
#[derive(Debug, Clone)]
pub(crate) struct NodeHistory {
    pub(crate) name: Sym,
    /// After each change, the percentage of its fullest resource that pods ask for.
    pub(crate) fullness: Vec<(Duration, u8)>,
    pub(crate) gone: Option<Duration>,
}

/// The totals of a simulation.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// The time simulated.
    #[serde(serialize_with = "seconds")]
    pub duration: Duration,
    /// The price of the machines that have one, from each request to each shutdown.
    pub cost: f64,
    /// Nodes that the cloud agreed to add, whether or not they came.
    pub nodes_bought: u32,
    /// Those that never came.
    pub nodes_given_up: u32,
    /// Nodes that were deleted.
    pub nodes_removed: u32,
    /// Pods that were evicted, besides those of DaemonSets.
    pub evictions: u32,
    /// The time that pods spent without a node, added up.
    #[serde(serialize_with = "seconds")]
    pub pending_time: Duration,
    /// The longest time that one did.
    #[serde(serialize_with = "seconds")]
    pub longest_wait: Duration,
    /// Pods that have no node at the end.
    pub pending_pods: u32,
}

/// One node group over a simulation.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupSummary {
    /// Its name.
    pub name: String,
    /// The most machines that it had.
    pub peak: u32,
    /// Its target size at the end.
    pub size: u32,
    /// The hours of all its machines.
    pub node_hours: f64,
    /// Their price, if the group has one.
    pub cost: Option<f64>,
}

/// One thing that happened.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// When, since the start.
    #[serde(serialize_with = "seconds")]
    pub at: Duration,
    /// What.
    pub kind: EntryKind,
    /// The name of what it happened to.
    pub subject: String,
    /// How many nodes or pods it concerns.
    pub count: u32,
    /// What and why, for people.
    pub text: String,
}

/// A kind of [`Entry`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum EntryKind {
    /// A workload was resized.
    Workload,
    /// A fault began or ended.
    Fault,
    /// A group was grown.
    Bought,
    /// A group's new nodes can run pods.
    Ready,
    /// A group's node was deleted.
    Removed,
    /// A group's machines that never became nodes were given up.
    GivenUp,
    /// Growing a group or removing a node failed.
    Failed,
    /// A workload's pods get no node.
    Waiting,
    /// The autoscaler warns of something.
    Notice,
    /// A replay met a question that has no recorded answer, and goes on like this.
    Assumed,
    /// A node's soft taint was added or removed.
    Marked,
    /// A node's drain began.
    Tainted,
    /// A node's drain was undone.
    Untainted,
    /// A pod was evicted from a node.
    Evicted,
    /// The descheduler policy has had a pod evicted, for this reason.
    Descheduled,
    /// A DaemonSet's pod was evicted from a node.
    DaemonEvicted,
    /// A Kubernetes event was recorded for an object, unlike the last of its reason.
    Event,
    /// A safety rule was broken.
    Violation,
    /// The autoscaler changed the status of an object that asks for room or limits it, or deleted it.
    Status,
    /// A pod was detached from its ReplicaSet for a surge, or given back.
    Surge,
    /// The replacement of a node cannot begin, for this reason.
    Postponed,
}

/// The state of the cluster from one moment until the next sample.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sample {
    /// When, since the start.
    #[serde(serialize_with = "seconds")]
    pub at: Duration,
    /// The machines of each group, booting and stopping ones included.
    pub nodes: Vec<u32>,
    /// What they cost an hour.
    pub hourly_cost: f64,
    /// Pods with no node.
    pub pending_pods: u32,
    /// Pods with one.
    pub bound_pods: u32,
    /// The share of the nodes' CPU that pods ask for.
    pub cpu_requested: f64,
    /// The share of the nodes' memory that pods ask for.
    pub memory_requested: f64,
}

pub(crate) fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_millis() as f64 / 1000.0)
}
