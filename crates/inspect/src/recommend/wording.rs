//! Each change as an operator would make it, with its risk.

use bellows_core::{Pod, Sym, keys};
use bellows_files::printable;
use bellows_planner::NodeBudget;
use bellows_planner::cost::Workload;
use bellows_scheduling::Snapshot;
use serde_json::{Value, json};

use super::edit::{Annotation, Edit, pods_of};
use super::shapes::Shape;
use super::{Basis, Change};
use crate::report::counted;

/// Their pods can be changed through a template. A Job's template is immutable.
const WITH_TEMPLATES: [&str; 2] = ["Deployment", "StatefulSet"];
/// A budget can have `maxUnavailable` only if it can tell how many pods their controllers want.
const WITH_REPLICAS: [&str; 3] = ["ReplicaSet", "StatefulSet", "ReplicationController"];

pub(super) fn of(edit: &Edit, basis: &Basis) -> Change {
    let flag = |reason, description: &str, flag: &str, risk: &str| Change {
        reason,
        description: description.to_owned(),
        flag: Some(flag.to_owned()),
        risk: Some(risk.to_owned()),
        ..Change::default()
    };
    match edit {
        Edit::Pods(workload, annotation) => pods(workload, annotation, basis.snapshot),
        Edit::Node(name, key) => Change {
            reason: "NodeAnnotation",
            description: format!("let node {name} be removed"),
            command: Some(kubectl("annotate", &[format!("node/{name}"), format!("{key}-")])),
            risk: Some("Someone asked for this node to stay. Find out why first.".to_owned()),
            ..Change::default()
        },
        Edit::Budget(namespace, name) => budget(namespace, name, basis.snapshot),
        Edit::NodeBudget(at) => node_budget(*at, &basis.settings.disruption.budgets[*at]),
        Edit::Minimum(group, size) => {
            let spec = basis.cloud.position(group).map(|at| &basis.cloud.groups[at].spec);
            let (least, most) = spec.map_or((0, 0), |it| (it.min_size, it.max_size));
            flag(
                "MinSize",
                &format!("lower the minimum of group {group} from {least} to {size}"),
                &format!("--nodes={size}:{most}:{group}"),
                "New pods will wait for a node more often. If the provider discovers this group, \
                 change its minimum there instead of by the flag.",
            )
        }
        Edit::Shape(shape) => new_group(shape),
        Edit::Consolidation => flag(
            "Consolidation",
            "turn consolidation on",
            "--consolidation=true",
            "From then on, pods on busy nodes are moved too whenever that saves enough.",
        ),
        Edit::ScaleDown => flag(
            "ScaleDown",
            "turn scale-down on",
            "--scale-down-enabled=true",
            "From then on, unneeded nodes are drained and deleted.",
        ),
        Edit::LocalStorage => flag(
            "LocalVolume",
            "let all pods with local volumes be evicted",
            "--skip-nodes-with-local-storage=false",
            "Any pod that is moved loses the data in its emptyDir and hostPath volumes.",
        ),
    }
}

/// One word for a POSIX shell. A character that a terminal would obey is in no real name.
pub(super) fn quoted(word: &str) -> String {
    let word = printable(word);
    // These mean nothing to a shell after the command's name, and quotes would only be in the way.
    if word.chars().all(|it| it.is_ascii_alphanumeric() || "=,-_./:".contains(it)) {
        return word;
    }

    format!("'{}'", word.replace('\'', r"'\''"))
}

fn kubectl(verb: &str, words: &[String]) -> String {
    let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
    format!("kubectl {verb} {}", words.join(" "))
}

fn patch(kind: &str, namespace: &Sym, name: &Sym, patch: &Value) -> String {
    let (object, namespace) = (format!("{kind}/{name}"), format!("--namespace={namespace}"));
    kubectl("patch", &[object, namespace, "--type=merge".into(), "-p".into(), patch.to_string()])
}

fn pods(workload: &Workload, annotation: &Annotation, snapshot: &Snapshot) -> Change {
    let (pods, (key, value)) = (pods_of(workload, snapshot), annotation.key_and_value());
    let Workload { namespace, kind, name, is_custom } = workload;
    let mut risks = Vec::from_iter(pods.first().map(|pod| risks_of_evicting(pod, annotation)));
    let command = if !is_custom && WITH_TEMPLATES.contains(&kind.as_str()) {
        risks.push(format!("The patch itself restarts {}.", counted(pods.len(), "pod")));
        let template = json!({"metadata": {"annotations": {key: value}}});
        patch(&kind.to_lowercase(), namespace, name, &json!({"spec": {"template": template}}))
    } else {
        if pods.iter().any(|pod| pod.class.controller().is_some()) {
            risks.push(format!("Later pods need the same change, in what makes {workload}."));
        }
        let mut words: Vec<_> = pods.iter().map(|pod| format!("pod/{}", pod.name)).collect();
        words.extend([format!("--namespace={namespace}"), "--overwrite".to_owned()]);
        words.push(value.map_or_else(|| format!("{key}-"), |value| format!("{key}={value}")));
        kubectl("annotate", &words)
    };
    let (reason, description) = match annotation {
        Annotation::Remove(_) => {
            ("PodAnnotation", format!("take the annotation {key} off {workload}"))
        }
        Annotation::Volumes(_) => ("LocalVolume", format!("let {workload} lose its local volumes")),
        Annotation::Consent => ("PodAnnotation", format!("mark {workload} as safe to evict")),
    };
    let (command, risk) = (Some(command), Some(risks.join(" ")));
    Change { reason, description, command, risk, ..Change::default() }
}

fn risks_of_evicting(pod: &Pod, annotation: &Annotation) -> String {
    let mut risks = vec![];
    let refuses = pod.class.annotations.get(keys::SAFE_TO_EVICT) == Some("false");
    if refuses || matches!(annotation, Annotation::Remove(_)) {
        risks.push(
            "Someone asked that these pods not be interrupted. Find out why first.".to_owned(),
        );
    }
    match pod.class.controller() {
        None => risks.push("Nothing recreates this pod: once evicted, it is gone.".to_owned()),
        Some(owner) if owner.group().contains('.') => {
            risks.push(format!("Check that its {} recreates an evicted pod.", owner.kind));
        }
        Some(_) => {}
    }
    if !pod.class.local_volumes.is_empty() {
        let names: Vec<_> = pod.class.local_volumes.iter().map(Sym::as_str).collect();
        risks.push(format!(
            "A pod that is moved loses the data in its local volumes: {}.",
            names.join(", ")
        ));
    }
    risks.join(" ")
}

fn budget(namespace: &Sym, name: &Sym, snapshot: &Snapshot) -> Change {
    let budget = snapshot.budget(namespace, name);
    let covered = snapshot.pods().filter(|pod| budget.is_some_and(|it| it.covers(pod)));
    let pods: Vec<_> = covered.filter(|pod| !pod.is_finished() && !pod.is_terminating()).collect();
    let ready = pods.iter().filter(|pod| pod.ready).count();
    let has_replicas = |pod: &Pod| {
        pod.class.controller().is_some_and(|it| WITH_REPLICAS.contains(&it.kind.as_str()))
    };
    let is_whole = ready == pods.len() && budget.is_some_and(|it| !it.is_short);
    let spec = match is_whole && pods.iter().all(|pod| has_replicas(pod)) {
        true => json!({"maxUnavailable": 1, "minAvailable": null}),
        false => json!({"maxUnavailable": null, "minAvailable": ready.saturating_sub(1)}),
    };
    let mut risk = match ready {
        0 | 1 => "It has no second ready pod, so its service is down while a pod moves.".to_owned(),
        _ => format!(
            "While a pod moves, it has {} instead of {ready}.",
            counted(ready - 1, "ready pod")
        ),
    };
    if !is_whole {
        risk += " Some of its pods are missing or not ready: mending those may be enough.";
    }
    Change {
        reason: "DisruptionBudget",
        description: format!("let disruption budget {namespace}/{name} allow one eviction"),
        command: Some(patch("poddisruptionbudget", namespace, name, &json!({"spec": spec}))),
        risk: Some(risk),
        ..Change::default()
    }
}

fn node_budget(at: usize, budget: &NodeBudget) -> Change {
    let groups: Vec<_> = budget.groups.iter().map(|it| it.as_str()).collect();
    let entry = json!({"nodes": 1, "groups": groups, "reasons": budget.reasons});
    Change {
        reason: "NodeBudget",
        description: "raise a budget of the --config file from 0 nodes to 1".to_owned(),
        yaml: Some(format!("# In place of disruption.budgets[{at}]:\n- {entry}\n")),
        risk: Some("Someone has stopped these removals. Find out why first.".to_owned()),
        ..Change::default()
    }
}

fn new_group(shape: &Shape) -> Change {
    let Shape { like, cores, gib, .. } = shape;
    let price = match shape.price {
        Some(price) => format!(
            "Its price of {price:.4} is an estimate, scaled by size from the real price of {like}."
        ),
        None => format!("Its price is an estimate from its size, as is that of {like}."),
    };
    Change {
        reason: "MachineShape",
        description: format!("add a group like {like} with machines of {cores} CPUs and {gib} GiB"),
        yaml: Some(shape.yaml()),
        risk: Some(format!(
            "{price} Put your cloud's machine and price in this file and give it to `bellows plan \
             -f` before you create the group."
        )),
        ..Change::default()
    }
}
