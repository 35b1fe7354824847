//! Each node: where it is, how full it is, and what becomes of it.

use std::collections::HashMap;

use bellows_core::{Resources, Sym, keys};
use bellows_inspect::report::Explainer;
use bellows_planner::{Plan, ScaleDown, Stage, UnremovableReason};
use bellows_scheduling::Snapshot;
use schemars::JsonSchema;
use serde::Serialize;

use crate::commands::ui::explanations::{Explanations, Section};

/// A node.
#[derive(Serialize, JsonSchema)]
pub struct Node {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// `Needed`, `Blocked`, `Unneeded`, `Leaving`, `Unready` or `Unmanaged`. More values may be added.
    #[schemars(with = "String")]
    pub state: NodeState,
    /// The share of its allocatable CPU that pods request, where 1 is all of it.
    pub cpu: f64,
    /// The same of its memory.
    pub memory: f64,
    /// How many pods it has.
    pub pods: usize,
    /// The `reason` of its explanation.
    pub reason: String,
    pub message: String,
}

/// What the colour of a node's bar says.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum NodeState {
    Needed,
    Blocked,
    Unneeded,
    Leaving,
    Unready,
    Unmanaged,
}

/// Lists the nodes, and explains each with its pods.
pub fn list(
    plan: &Plan,
    snapshot: &Snapshot,
    explainer: &Explainer<'_>,
    explanations: &mut Explanations,
) -> Vec<Node> {
    let members = plan.groups.iter().flat_map(|it| it.members.iter().map(|name| (name, &it.id)));
    let groups: HashMap<_, _> = members.collect();
    let planned: HashMap<_, _> = plan.scale_down.iter().flat_map(planned_states).collect();
    let mut nodes = Vec::new();
    for id in snapshot.nodes() {
        let (node, requested) = (snapshot.node(id), snapshot.requested(id));
        let (group, explanation) = (groups.get(&node.name), explainer.node(id));
        let state = match planned.get(&node.name).copied().unwrap_or(NodeState::Needed) {
            state if state == NodeState::Leaving || node.is_leaving() => NodeState::Leaving,
            _ if !node.ready => NodeState::Unready,
            _ if group.is_none() => NodeState::Unmanaged,
            state => state,
        };
        let zone = node.labels.get(keys::ZONE).or(node.labels.get(keys::BETA_ZONE));
        let facts = facts(node, group.copied());
        let place = explanations.add(&format!("node/{}", node.name), &explanation, &facts, None);
        for pod in snapshot.pods_on(id) {
            explanations.add(&format!("pod/{pod}"), &explainer.pod(pod), &[], Some(place));
        }
        nodes.push(Node {
            name: node.name.to_string(),
            group: group.map(ToString::to_string),
            zone: zone.map(str::to_owned),
            state,
            cpu: share(requested.cpu, node.allocatable.cpu),
            memory: share(requested.memory, node.allocatable.memory),
            pods: snapshot.pods_on(id).len(),
            reason: explanation.reason,
            message: explanation.message,
        });
    }
    nodes.sort_by(|a, b| (&a.group, &a.zone, &a.name).cmp(&(&b.group, &b.zone, &b.name)));
    nodes
}

/// A later entry overrules an earlier one.
fn planned_states(plan: &ScaleDown) -> impl Iterator<Item = (&Sym, NodeState)> {
    use UnremovableReason::{AwaitsCompletion, Blocked, DisabledByAnnotation, MoveFailed};
    let kept = plan.kept.iter().map(|(node, why)| match why {
        _ if why.is_unneeded() => (&node.name, NodeState::Unneeded),
        Blocked(..) | AwaitsCompletion(_) | DisabledByAnnotation(_) | MoveFailed(_) => {
            (&node.name, NodeState::Blocked)
        }
        _ => (&node.name, NodeState::Needed),
    });
    let begun = plan.commands.iter().filter(|it| it.stage != Stage::Waiting).map(|it| &it.node);
    let leaving = begun
        .chain(plan.removals.iter().map(|it| &it.node))
        .chain(plan.replacements.iter().flat_map(|it| &it.nodes));
    kept.chain(leaving.map(|node| (&node.name, NodeState::Leaving)))
}

fn share(requested: i64, allocatable: i64) -> f64 {
    if allocatable > 0 { (requested as f64 / allocatable as f64 * 1e4).round() / 1e4 } else { 0.0 }
}

fn facts(node: &bellows_core::Node, group: Option<&Sym>) -> [Section; 4] {
    let amounts = node.allocatable.iter().filter(|(_, amount)| *amount != 0);
    let amounts = amounts.map(|(name, it)| format!("{name}: {}", Resources::format(name, it)));
    [
        ("Allocatable", amounts.collect()),
        ("Group", group.map(ToString::to_string).into_iter().collect()),
        ("Taints", node.taints.iter().map(ToString::to_string).collect()),
        ("Labels", node.labels.iter().map(|(key, value)| format!("{key}={value}")).collect()),
    ]
}
