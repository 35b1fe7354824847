//! Learns from a group's nodes what its next one will be.
//!
//! A new node is the best evidence. An old one has picked up labels and taints, and may be of a
//! machine type that the group no longer launches. In doubt the guess is the one that lets a pod buy
//! a node, because that node then corrects it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::{LabelSet, Labels, Node, Resources, Sym, Taint, Uid, keys};
use bellows_scheduling::Snapshot;

use super::devices;
use super::readiness::{LABEL_AND_TAINT_PATIENCE, is_passing};
use super::{ClusterState, Member, NodeState};
use crate::input::Input;
use crate::state::{GroupHistory, LearnedTemplate};

/// How long an old node must have been ready again before it is taken to offer all its devices.
const STABLE_AFTER: Duration = Duration::from_secs(60);
/// A node is new for this long.
const NEW_FOR: Duration = Duration::from_secs(15 * 60);
const MOST_WITNESSES: usize = 10;
/// Firmware and the kernel take up to this share of a machine's memory.
const MEMORY_TOLERANCE: f64 = 0.2;

/// Updates the group's learned template, and returns the node that best shows its DaemonSets' pods.
pub(super) fn learn<'c>(
    cluster: &'c ClusterState<'_>,
    group: usize,
    snapshot: &Snapshot,
    history: &mut GroupHistory,
) -> Option<&'c Member<'c>> {
    let (input, now) = (cluster.input, cluster.input.now);
    let declared = cluster.groups[group].cloud.declared.as_ref().map(|it| &it.node);
    let witnesses = witnesses(cluster, group, history.template.is_some());
    if witnesses.is_empty() && history.template.is_none() {
        return None;
    }
    let hash = declared.map(hash_of);
    if let Some(known) = &mut history.template {
        if hash.zip(known.declared).is_some_and(|(now, then)| now != then) {
            known.reconfigured = Some(now);
        }
        known.declared = hash.or(known.declared);
    }
    let Some(&newest) = witnesses.first() else {
        let has_nodes = !cluster.groups[group].members.is_empty();
        history.template.take_if(|known| {
            (known.reconfigured.is_some() && !has_nodes)
                || now.since(known.seen) > input.settings.scale_up.template_lifetime
        });
        return None;
    };
    history.provisional_template = None;
    let age = now.since(newest.node.created);
    let known = history.template.take();
    let devices = devices_of(&witnesses, known.as_ref(), age < NEW_FOR, snapshot);
    let is_settled = |known: &LearnedTemplate| {
        let (then, now) = (known.node.created, newest.node.created);
        known.from_new_node && (then > now || (then == now && age >= NEW_FOR))
    };
    if let Some(known) = known.clone().filter(is_settled) {
        let reserved = reserved_on(newest, snapshot);
        history.template = Some(LearnedTemplate { seen: now, reserved, devices, ..known });
        return Some(newest);
    }

    let mut learned = copy_of(newest, snapshot, input);
    let node = Arc::make_mut(&mut learned.node);
    node.labels.retain(|key, _| {
        declared.is_some_and(|it| it.labels.label(key).is_some())
            || witnesses.iter().all(|it| it.node.labels.label(key).is_some())
    });
    // A taint that was seen from a node's start is the group's, whoever tolerates it.
    let earlier = known.as_ref().filter(|it| it.from_new_node && it.node.name == node.name);
    node.taints.retain(|taint| {
        declared.is_some_and(|it| it.taint(&taint.key).is_some())
            || (earlier.is_none_or(|it| it.node.taint(&taint.key).is_some())
                && witnesses.iter().all(|it| it.node.taint(&taint.key).is_some())
                && is_the_groups(taint, &witnesses, age < NEW_FOR || declared.is_none(), snapshot))
    });
    if age < LABEL_AND_TAINT_PATIENCE {
        let expected = known.as_ref().filter(|it| !is_outdated(it, declared)).map(|it| &*it.node);
        expected.or(declared).inspect(|it| node.labels.fill_from(&renamed(it, &node.name).labels));
    } else if let Some(earlier) = earlier {
        node.labels.retain(|key, _| earlier.node.labels.label(key).is_some());
    } else if let Some(declared) = declared.filter(|_| age >= NEW_FOR) {
        // Anyone may relabel a node, but the kubelet knows its own labels better than a provider.
        let is_the_kubelets = |key: &Sym| key.contains("kubernetes.io/") || is_incidental(key);
        for (key, value) in declared.labels.iter().filter(|(key, _)| !is_the_kubelets(key)) {
            if witnesses.len() == 1 || node.labels.label(key).is_some() {
                node.labels.insert(key.clone(), value.clone());
            }
        }
    }
    let reconfigured = known.and_then(|it| it.reconfigured).filter(|at| node.created < *at);
    history.template = Some(LearnedTemplate {
        from_new_node: age < NEW_FOR,
        declared: hash,
        reconfigured,
        devices,
        ..learned
    });
    Some(newest)
}

/// Nodes whose driver has failed do not show that the next will have no devices. Several that do
/// other work without them show that the driver was removed.
fn devices_of(
    witnesses: &[&Member<'_>],
    known: Option<&LearnedTemplate>,
    is_new: bool,
    snapshot: &Snapshot,
) -> devices::Pools {
    let nodes: Vec<_> = witnesses.iter().map(|it| &*it.node).collect();
    let mut pools = devices::learn(&nodes, is_new);
    let does_other_work = |it: &&Member<'_>| {
        let mut pods = snapshot.pods_on(it.id).iter();
        !it.is_idle(snapshot)
            && pods.all(|pod| {
                pod.class.resource_claims.is_empty() && pod.generated_claims().is_empty()
            })
    };
    if let Some(known) = known.filter(|it| is_same_machine(nodes[0], &it.node))
        && (nodes.len() < 2 || !witnesses.iter().all(does_other_work))
    {
        devices::fill(&mut pools, &known.devices);
    }
    // What selectors said of a device is remembered for as long as it stays the same one.
    known.map(|it| &it.devices).filter(|it| **it == pools).cloned().unwrap_or(pools)
}

/// The newest nodes that are fit to learn from, newest first: at least two, to tell what one of them
/// alone has picked up. A cordoned one serves only if nothing else is known.
fn witnesses<'c>(
    cluster: &'c ClusterState<'_>,
    group: usize,
    is_known: bool,
) -> Vec<&'c Member<'c>> {
    let input = cluster.input;
    let is_new = |it: &Member<'_>| input.now.since(it.node.created) < NEW_FOR;
    let is_fit = |it: &&Member<'_>| {
        it.state == NodeState::Ready
            && it.node.not_understood.is_none()
            && (is_new(it) || input.now.since(it.node.ready_changed) >= STABLE_AFTER)
    };
    let mut fit: Vec<_> = cluster.members_of(group).filter(is_fit).collect();
    if !input.settings.scale_up.from_unschedulable
        && (is_known || fit.iter().any(|it| !it.node.unschedulable))
    {
        fit.retain(|it| !it.node.unschedulable);
    }
    if fit.iter().any(|it| is_new(it)) {
        fit.retain(|it| is_new(it));
    }
    let newest_first = |it: &&'c Member<'c>| Reverse((it.node.created, &it.node.name));
    if fit.len() > MOST_WITNESSES {
        fit.select_nth_unstable_by_key(MOST_WITNESSES, newest_first);
        fit.truncate(MOST_WITNESSES);
    }
    fit.sort_by_key(newest_first);
    if let Some(second) = fit.get(1).map(|it| it.node.created) {
        fit.retain(|it| second.since(it.node.created) < NEW_FOR);
    }
    fit
}

/// Whether a taint that the provider does not declare is one that the group's nodes start with. A
/// pod that does not tolerate it was there before it, and one that names it was meant for it.
fn is_the_groups(
    taint: &Taint,
    witnesses: &[&Member<'_>],
    by_default: bool,
    snapshot: &Snapshot,
) -> bool {
    let pods = witnesses.iter().flat_map(|member| snapshot.pods_on(member.id));
    let mut pods = pods.filter(|pod| !pod.class.is_node_bound()).map(|pod| &pod.class.placement);
    let names_it = |it: &bellows_core::Toleration| it.key.is_some() && it.tolerates(taint);
    (by_default || pods.clone().any(|pod| pod.tolerations.iter().any(names_it)))
        && (!taint.repels() || pods.all(|pod| pod.tolerates(taint)))
}

/// Whether the provider's template is the better guide, because it has changed since.
pub(super) fn is_outdated(learned: &LearnedTemplate, declared: Option<&Node>) -> bool {
    declared.is_some_and(|declared| {
        learned.reconfigured.is_some()
            || (!learned.from_new_node && !is_same_machine(&learned.node, declared))
    })
}

/// Whether a node could be of the template's machine type. What the template leaves out is no difference.
pub(super) fn is_same_machine(node: &Node, template: &Node) -> bool {
    let (has, said) = (&node.capacity, &template.capacity);
    let gap = has.memory.abs_diff(said.memory) as f64;
    let has_gpus = |(name, _): &(Sym, i64)| {
        let vendor = name.split_inclusive('/').next().unwrap_or_default();
        !keys::GPUS.contains(&name.as_str())
            || has.extended().iter().any(|it| it.0.starts_with(vendor))
    };
    let types = node.instance_type().zip(template.instance_type());
    match types {
        Some((own, theirs)) if own != theirs => false,
        _ => {
            (said.cpu == 0 || has.cpu == said.cpu)
                && (said.memory == 0 || gap <= said.memory as f64 * MEMORY_TOLERANCE)
                && said.extended().iter().all(has_gpus)
        }
    }
}

pub(super) fn copy_of(
    member: &Member<'_>,
    snapshot: &Snapshot,
    input: &Input<'_>,
) -> LearnedTemplate {
    let mut node = Node {
        created: member.node.created,
        devices: Vec::new(),
        ..renamed(&member.node, &member.node.name)
    };
    node.taints.retain(|taint| !is_passing(taint, input.settings));
    LearnedTemplate {
        node: Arc::new(node),
        reserved: reserved_on(member, snapshot),
        devices: devices::learn(&[&member.node], false),
        seen: input.now,
        from_new_node: false,
        declared: None,
        reconfigured: None,
    }
}

/// What the pods ask for that every node runs and that no DaemonSet describes.
fn reserved_on(member: &Member<'_>, snapshot: &Snapshot) -> Resources {
    let mut reserved = Resources::default();
    for pod in snapshot.pods_on(member.id).iter().filter(|pod| pod.class.is_node_bound()) {
        let owner = pod.class.controller().and_then(|it| snapshot.workload(pod.namespace(), it));
        if (pod.class.is_static || owner.is_none()) && !pod.is_terminating() {
            reserved += &pod.class.requests;
        }
    }
    reserved
}

/// A fresh, ready node of the same shape. A label that held the old name holds the new.
pub(super) fn renamed(node: &Node, name: &str) -> Node {
    let (name, mut labels) = (Sym::new(name), node.labels.clone());
    let is_own = |(key, value): &(&Sym, &Sym)| {
        **value == node.name
            && ["node", "nodename", "node-name", "hostname"].iter().any(|it| key.ends_with(it))
    };
    node.labels.iter().filter(is_own).for_each(|(key, _)| labels.insert(key.clone(), name.clone()));
    labels.insert(keys::HOSTNAME, name.clone());
    Node {
        uid: Uid::new(&name),
        name,
        labels,
        annotations: Labels::default(),
        taints: node.taints.clone(),
        capacity: node.capacity.clone(),
        allocatable: node.allocatable.clone(),
        devices: node.devices.clone(),
        ready: true,
        ..Node::default()
    }
}

/// Some providers give each template a new host name, or one of the group's zones at random.
pub(super) fn is_incidental(key: &Sym) -> bool {
    *key == keys::HOSTNAME || key.ends_with("/zone")
}

fn hash_of(declared: &Node) -> Uid {
    let labels = declared.labels.iter().filter(|(key, _)| !is_incidental(key));
    let labels = labels.map(|(key, value)| format!("{key}={value}"));
    let taints = declared.taints.iter().map(Taint::to_string);
    Uid::of_parts(labels.chain(taints).chain([declared.capacity.to_string()]))
}
