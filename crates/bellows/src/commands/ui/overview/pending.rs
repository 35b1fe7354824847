//! The pods that have no node, with the reason that they share.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use bellows_inspect::report::Explainer;
use bellows_planner::{Plan, ScaleUpStatus};
use bellows_scheduling::Snapshot;
use schemars::JsonSchema;
use serde::Serialize;

use crate::commands::ui::explanations::Explanations;

/// Pods that wait for the same reason.
#[derive(Serialize, JsonSchema)]
pub struct Pending {
    /// As `namespace/name`.
    pub pods: Vec<String>,
    /// The `reason` of their explanations.
    pub reason: String,
    pub message: String,
}

/// Lists and explains them, those too that the plan passes over, such as pods with scheduling gates.
pub fn list(
    plan: &Plan,
    snapshot: &Snapshot,
    explainer: &Explainer<'_>,
    explanations: &mut Explanations,
) -> Vec<Pending> {
    let statuses: Vec<_> = plan.pending.iter().map(|it| describe(&it.status)).collect();
    let planned = plan.pending.iter().zip(&statuses);
    let planned = planned.flat_map(|(it, status)| it.pods.iter().map(move |pod| (pod.uid, status)));
    let planned: HashMap<_, _> = planned.collect();
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pod in snapshot.unbound_pods() {
        let explanation = explainer.pod(pod);
        explanations.add(&format!("pod/{pod}"), &explanation, &[], None);
        let message = planned.get(&pod.uid).map_or(explanation.message, |it| it.to_string());
        alike.entry((explanation.reason, message)).or_default().push(pod.to_string());
    }
    let entry = |((reason, message), mut pods): (_, Vec<_>)| {
        pods.sort();
        Pending { pods, reason, message }
    };
    let mut pending: Vec<_> = alike.into_iter().map(entry).collect();
    pending.sort_by_key(|it| Reverse(it.pods.len()));
    pending
}

fn describe(status: &ScaleUpStatus) -> String {
    match status {
        ScaleUpStatus::NoGroupHelps(_) => format!("no group can add a node for it: {status}"),
        _ => status.to_string(),
    }
}
