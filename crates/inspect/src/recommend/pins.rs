//! Finds the changes that would free each pinned node.

use std::collections::BTreeMap;

use bellows_core::{Pod, Sym, keys};
use bellows_planner::cost::Workload;
use bellows_planner::{Blocker, Diagnosis, Questions, RemovalReason, Settings, UnremovableReason};
use bellows_scheduling::Snapshot;

use super::Basis;
use super::edit::{Annotation, Edit, Edits};
use super::trial::{Outcome, Trial, spares_system_pods_briefly};

const SCALE_DOWN_FLAG: &str = "--scale-down-enabled";
/// With this many workloads that pin nodes by their volumes, the flag for all of them is tried too.
const WORKLOADS_FOR_A_FLAG: usize = 3;

/// All that keeps each node that the plan keeps for something that an operator could change.
fn diagnose(basis: &Basis) -> Diagnosis {
    use UnremovableReason::{Blocked, DisabledByAnnotation, DisabledByFlag, Frozen};
    let kept = basis.plan.scale_down.iter().flat_map(|it| &it.kept);
    let pinned = kept.filter(|(_, why)| {
        matches!(
            why,
            Blocked(..) | DisabledByAnnotation(_) | DisabledByFlag(SCALE_DOWN_FLAG) | Frozen
        )
    });
    if pinned.clone().next().is_none() {
        return Diagnosis::default();
    }
    Trial::new(basis).decide(|snapshot, state, input| {
        let nodes = pinned.filter_map(|(node, _)| snapshot.node_id(&node.name)).collect();
        let questions = Questions { nodes, ..Questions::default() };
        bellows_planner::diagnose(snapshot, state, input, basis.plan, &questions)
    })
}

/// For each set of changes, the nodes that need just those. A group at its minimum pins all its nodes.
pub(super) fn find(basis: &Basis, baseline: &Outcome) -> BTreeMap<Edits, Vec<Sym>> {
    let diagnosis = diagnose(basis);
    let mut pins: BTreeMap<Edits, Vec<Sym>> = BTreeMap::new();
    for (node, (group, _)) in &baseline.nodes {
        let blockers = diagnosis.nodes.get(node).map_or(&[][..], |it| &it.blockers);
        let Some(mut edits) = remedies(node, group, blockers, basis) else { continue };
        let least =
            basis.cloud.position(group).map_or(0, |at| basis.cloud.groups[at].spec.min_size);
        if baseline.groups.get(group).is_some_and(|it| it.size <= least) {
            edits.insert(Edit::Minimum(group.clone(), 0));
        }
        if !edits.is_empty() {
            pins.entry(edits).or_default().push(node.clone());
        }
    }
    let is_of_volumes = |edit: &Edit| matches!(edit, Edit::Pods(_, Annotation::Volumes(_)));
    let by_volumes = pins.iter().filter(|(edits, _)| edits.iter().all(is_of_volumes));
    let workloads: Edits = by_volumes.clone().flat_map(|it| it.0.clone()).collect();
    if workloads.len() >= WORKLOADS_FOR_A_FLAG {
        let nodes = by_volumes.flat_map(|it| it.1.clone()).collect();
        pins.insert([Edit::LocalStorage].into(), nodes);
    }
    pins
}

/// `None` if something would still keep the node.
fn remedies(
    node: &Sym,
    group: &Sym,
    blockers: &[UnremovableReason],
    basis: &Basis,
) -> Option<Edits> {
    let is_brief = spares_system_pods_briefly(&basis.settings.scale_down);
    let mut edits = Edits::new();
    for why in blockers {
        edits.insert(match why {
            UnremovableReason::Blocked(_, Blocker::SystemPod) if is_brief => continue,
            UnremovableReason::Blocked(pod, blocker) => remedy(pod, blocker, basis.snapshot)?,
            UnremovableReason::DisabledByAnnotation(key) => Edit::Node(node.clone(), key),
            UnremovableReason::DisabledByFlag(SCALE_DOWN_FLAG) => Edit::ScaleDown,
            UnremovableReason::Utilized { .. } | UnremovableReason::ControlPlane => return None,
            UnremovableReason::Frozen => {
                edits.extend(freezing(group, basis.settings).map(Edit::NodeBudget));
                continue;
            }
            // The trial shows whether the rest still holds.
            _ => continue,
        });
    }
    // Consent overwrites a refusal, and covers the volumes.
    let all = edits.clone();
    edits.retain(|edit| match edit {
        Edit::Pods(workload, Annotation::Remove(keys::SAFE_TO_EVICT) | Annotation::Volumes(_)) => {
            !all.contains(&Edit::Pods(workload.clone(), Annotation::Consent))
        }
        _ => true,
    });
    Some(edits)
}

/// The positions of the budgets that let no node of the group go to save money.
fn freezing(group: &Sym, settings: &Settings) -> impl Iterator<Item = usize> {
    let saves = |reason: &RemovalReason| match reason {
        RemovalReason::Consolidated => settings.consolidation.enabled,
        other => !other.is_rollout(),
    };
    let budgets = settings.disruption.budgets.iter().enumerate().filter(move |(_, it)| {
        it.nodes.is_zero()
            && (it.reasons.is_empty() || it.reasons.iter().any(saves))
            && (it.groups.is_empty() || it.groups.iter().any(|pattern| pattern.matches(group)))
    });
    budgets.map(|(at, _)| at)
}

fn remedy(pod: &Pod, blocker: &Blocker, snapshot: &Snapshot) -> Option<Edit> {
    let annotation = match blocker {
        Blocker::Budget(name) => return Some(Edit::Budget(pod.namespace().clone(), name.clone())),
        // Without the annotation, such a pod would keep its node for another reason.
        Blocker::NotSafeToEvict if needs_consent(pod, snapshot) => Annotation::Consent,
        Blocker::NotSafeToEvict => Annotation::Remove(keys::SAFE_TO_EVICT),
        Blocker::DoNotDisrupt => Annotation::Remove(keys::DO_NOT_DISRUPT),
        Blocker::LocalStorage(_) => {
            let names: Vec<_> = pod.class.local_volumes.iter().map(Sym::as_str).collect();
            Annotation::Volumes(names.join(","))
        }
        Blocker::NoController
        | Blocker::CustomController(_)
        | Blocker::SystemPod
        | Blocker::UnknownFilter(_) => Annotation::Consent,
        _ => return None,
    };
    Some(Edit::Pods(Workload::of(pod, snapshot), annotation))
}

fn needs_consent(pod: &Pod, snapshot: &Snapshot) -> bool {
    let controller = pod.class.controller().and_then(|it| snapshot.workload(pod.namespace(), it));
    controller.is_none() || !pod.class.local_volumes.is_empty()
}
