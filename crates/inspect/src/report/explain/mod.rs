//! The part of a plan that is about one thing, with all that stands in its way.

mod group;
mod node;
mod object;
mod pod;
mod subject;
mod text;
mod workload;

use std::collections::{BTreeMap, HashMap};

use bellows_core::Resources;
use bellows_planner::Diagnosis;
use bellows_scheduling::Snapshot;
use schemars::JsonSchema;
use serde::Serialize;

pub use subject::{ExplainError, Subject};

use super::demands::QuotaUse;
use super::{
    Command, Eviction, Group, Kept, KeptReason, Obstacle, PlanDocument, Removal, Replacement,
    Selected,
};
use subject::Found;

/// What becomes of one pod, node, workload, node group or other object, and why.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// `bellows/v1`.
    api_version: String,
    /// `Explanation`.
    kind: String,
    /// When the plan was made, in RFC 3339.
    time: String,
    /// What was taken for granted where the input was silent.
    pub assumptions: Vec<String>,
    /// Such as `pod/NAMESPACE/NAME`, `deployment/NAMESPACE/NAME`, `node/NAME` or `group/NAME`.
    subject: String,
    /// One of the plan's reasons, or `Removed`, `Replaced`, `Evicted`, `Scheduled`, `Finished`,
    /// `NotPending`, `NotServed`, `Enforced`, `NoPods`, `Grows`, `Shrinks` or `Steady`. More values
    /// may be added.
    pub reason: String,
    /// The same for people. It reads on from the subject.
    pub message: String,
    /// What the pod asks for, or the pods of the node or workload together.
    requests: BTreeMap<String, String>,
    /// If no group can help the pod, all that stands in the way of each, the nearest miss first. For
    /// a group, all that keeps it from growing further.
    obstacles: Vec<Obstacle>,
    /// All that keeps the node, or makes the pod keep its node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    blockers: Vec<Blocker>,
    /// Why consolidation does not replace the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    not_replaced: Option<String>,
    /// Whether there may be more blockers, which there was no time to look for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    /// How far the node, or the pod's node, has come if it is to go.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Command>,
    /// What would lift the first blocker.
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
    /// What would help the pending pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
    /// The limits of the CapacityQuota, by resource.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    quota: BTreeMap<String, QuotaUse>,
    /// The node group, before this plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<Group>,
    /// What the group's next node will look like.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_node: Option<NextNode>,
    /// The workload's pods, or the pending pods that the group gets a node for or cannot help.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pods: Vec<Alike>,
    /// The group's nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    nodes: Vec<Alike>,
}

/// One thing that keeps a node.
#[derive(Clone, Serialize, JsonSchema)]
struct Blocker {
    reason: KeptReason,
    message: String,
    /// The pod at fault, as `namespace/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<String>,
    /// If that pod has no place: the node that comes nearest to taking it, and what that lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    details: Vec<String>,
    /// When the delay ends or the next window opens, in RFC 3339.
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<String>,
    /// What would lift it.
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

/// Pods or nodes that fare alike. The particulars are those of the first.
#[derive(Serialize, JsonSchema)]
struct Alike {
    /// Pods as `namespace/name`, or nodes.
    names: Vec<String>,
    /// The nodes that those pods are on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    nodes: Vec<String>,
    /// As in the explanation of the first.
    reason: String,
    message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    obstacles: Vec<Obstacle>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    blockers: Vec<Blocker>,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
}

/// A group's template.
#[derive(Serialize, JsonSchema)]
struct NextNode {
    /// What it has left for pods, beside those of DaemonSets.
    free: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    taints: Vec<String>,
}

/// Explains any number of things in one plan, each without a search of the others.
pub struct Explainer<'a> {
    plan: &'a PlanDocument,
    snapshot: &'a Snapshot,
    diagnosis: &'a Diagnosis,
    /// By pod: its position among the plan's pending pods.
    pending: HashMap<&'a str, usize>,
    evictions: HashMap<&'a str, &'a Eviction>,
    descheduled: HashMap<&'a str, &'a Selected>,
    spared: HashMap<&'a str, &'a Selected>,
    /// By pod of an interrupted node: the group that grows for it.
    bought_for: HashMap<&'a str, &'a str>,
    /// These are by node.
    removals: HashMap<&'a str, &'a Removal>,
    replacements: HashMap<&'a str, &'a Replacement>,
    commands: HashMap<&'a str, &'a Command>,
    kept: HashMap<&'a str, &'a Kept>,
}

impl<'a> Explainer<'a> {
    /// The diagnosis must answer the questions of all that is to be explained.
    pub fn new(plan: &'a PlanDocument, snapshot: &'a Snapshot, diagnosis: &'a Diagnosis) -> Self {
        fn each<T: Copy>(names: &[String], value: T) -> impl Iterator<Item = (&str, T)> {
            names.iter().map(move |name| (name.as_str(), value))
        }
        let pass = || plan.descheduling.iter();
        let evictions = plan.removals.iter().flat_map(|it| &it.evictions);
        Self {
            plan,
            snapshot,
            diagnosis,
            pending: plan.pending.iter().zip(0..).flat_map(|(it, at)| each(&it.pods, at)).collect(),
            evictions: evictions.map(|it| (&*it.pod, it)).collect(),
            descheduled: pass().flat_map(|it| &it.evictions).map(|it| (&*it.pod, it)).collect(),
            spared: pass().flat_map(|it| &it.spared).map(|it| (&*it.pod, it)).collect(),
            bought_for: plan
                .scale_ups
                .iter()
                .flat_map(|it| each(&it.interrupted_pods, &*it.group))
                .collect(),
            removals: plan.removals.iter().map(|it| (&*it.node, it)).collect(),
            replacements: plan.replacements.iter().flat_map(|it| each(&it.nodes, it)).collect(),
            commands: plan.commands.iter().map(|it| (&*it.node, it)).collect(),
            kept: plan.kept.iter().map(|it| (&*it.node, it)).collect(),
        }
    }

    /// Explains what the user has named, with the plan's assumptions.
    pub fn explain(&self, subject: &Subject) -> Explanation {
        let explanation = match &subject.0 {
            Found::Node(id) => self.node(*id),
            Found::Pod(pod) => self.pod(pod),
            Found::Workload(name, pods) => self.workload(name, pods),
            Found::Group(name, _) => self.group(name),
            Found::Object(meta) => self.object(meta),
        };
        Explanation { assumptions: self.plan.assumptions.clone(), ..explanation }
    }

    fn about(&self, subject: String, reason: &str, message: String) -> Explanation {
        Explanation {
            api_version: self.plan.api_version.clone(),
            kind: "Explanation".to_owned(),
            time: self.plan.time.clone(),
            subject,
            reason: reason.to_owned(),
            message,
            ..Explanation::default()
        }
    }

    fn command_of(&self, node: &str) -> Option<Command> {
        self.commands.get(node).map(|it| Command::clone(it))
    }
}

impl Alike {
    fn new(names: Vec<String>, first: Explanation) -> Self {
        let Explanation { reason, message, obstacles, blockers, advice, .. } = first;
        Self { names, nodes: Vec::new(), reason, message, obstacles, blockers, advice }
    }
}

fn quantities(resources: &Resources) -> BTreeMap<String, String> {
    let amounts = resources.iter().filter(|(name, amount)| *amount != 0 && *name != "pods");
    amounts.map(|(name, it)| (name.into(), Resources::format(name, it))).collect()
}
