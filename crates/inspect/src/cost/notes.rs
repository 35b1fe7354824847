//! What a reader must know to trust the figures.

use std::collections::BTreeSet;

use bellows_core::Sym;
use bellows_files::did_you_mean;
use bellows_planner::Plan;
use bellows_scheduling::Snapshot;

use super::{By, Part};
use crate::report::counted;

pub(super) fn about(snapshot: &Snapshot, plan: &Plan, by: &By, parts: &[Part]) -> Vec<String> {
    let bill = &plan.cluster.bill;
    let mut notes = Vec::new();
    if bill.is_estimated() {
        notes.push(
            "Estimates come from CPU, memory and GPUs at general list prices. Give real prices \
             under `prices` in the --config file."
                .to_owned(),
        );
    }
    let awaited = bill.items.iter().filter(|item| item.node.is_none());
    let awaited: usize = awaited.map(|item| item.machines as usize).sum();
    if awaited > 0 {
        notes.push(format!("Idle includes {} with no node yet.", counted(awaited, "machine")));
    }
    notes.extend(outside_groups(snapshot, plan));
    if let By::Label(key) = by
        && parts.iter().all(|part| part.name.is_none())
    {
        notes.push(unknown_label(snapshot, key));
    }
    notes
}

fn outside_groups(snapshot: &Snapshot, plan: &Plan) -> Option<String> {
    let billed = plan.cluster.bill.by_node();
    let others = snapshot.nodes().filter(|id| !billed.contains_key(&snapshot.node(*id).name));
    let pods: Vec<_> = others.map(|id| snapshot.pods_on(id).len()).collect();
    (!pods.is_empty()).then(|| {
        format!(
            "The bill leaves out {} with {}. Bellows has no price for a node that is in no node \
             group, or whose machine is being deleted.",
            counted(pods.len(), "node"),
            counted(pods.iter().sum(), "pod"),
        )
    })
}

fn unknown_label(snapshot: &Snapshot, key: &Sym) -> String {
    let labels = snapshot.pods().flat_map(|pod| pod.class.labels.iter());
    let known: BTreeSet<_> = labels.map(|(known, _)| known).filter(|it| *it != key).collect();
    let hint = did_you_mean(key, known.into_iter().map(Sym::as_str));
    let end = if hint.is_empty() { "." } else { &hint };
    format!("No pod on a group's node has the label {key}{end}")
}
