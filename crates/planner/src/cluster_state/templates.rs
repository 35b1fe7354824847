//! Each group's next node, with the pods that it will start with.

use std::cmp::Reverse;
use std::sync::Arc;

use bellows_core::pod::Detail;
use bellows_core::provider::Template;
use bellows_core::{Node, Pod, Resources, api};
use bellows_scheduling::{Availability, Expected, NodeId, Placer, Query, Refusal, Snapshot};
use rustc_hash::FxHashMap;

use super::devices::{self, capacity_with_devices};
use super::learning::{self, is_incidental, is_outdated, is_same_machine, renamed};
use super::readiness::is_passing;
use super::{ClusterState, NodeState};
use crate::state::{GroupHistory, LearnedTemplate, PlannerState};

/// What imagining a node costs, in the placer's units of work.
const OPENING_WORK: usize = 40;
/// On how many nodes a running pod of each DaemonSet is looked for.
const NODES_SAMPLED: usize = 50;

/// A group's next node, with the pods that it will start with.
pub(crate) struct NodeTemplate {
    pub(crate) node: Arc<Node>,
    pub(crate) template: Template,
    /// The node's capacity, with its devices.
    pub(crate) capacity: Resources,
    /// What is left for other pods.
    pub(crate) free: Resources,
    expected: Arc<Expected>,
}

impl NodeTemplate {
    /// Adds one such node to the placer's targets, and returns its position.
    pub(crate) fn open(&self, placer: &mut Placer<'_>, availability: Availability) -> usize {
        placer.charge(OPENING_WORK);
        let node = renamed(&self.node, &format!("{}-{}", self.node.name, placer.targets().len()));
        let id = placer.snapshot().add_node(Arc::new(node));
        placer.snapshot().expect(id, &self.expected);
        self.template.pods.iter().for_each(|pod| placer.snapshot().place(pod, id));
        placer.add_target(id, availability, self.node.name.clone())
    }

    /// Adds a booting node of the group to the targets, with all that it still lacks.
    pub(super) fn complete(&self, placer: &mut Placer<'_>, id: NodeId, group: usize) {
        let snapshot = placer.snapshot();
        let mut node = Node::clone(snapshot.node(id));
        node.labels.fill_from(&renamed(&self.node, &node.name).labels);
        for (name, amount) in self.node.allocatable.iter() {
            if node.allocatable.get(name) == 0 {
                node.allocatable.set(name, amount);
            }
        }
        node.taints.retain(|taint| self.node.taint(&taint.key).is_some());
        devices::complete(&mut node, &self.node);
        node.ready = true;
        snapshot.replace_node(id, Arc::new(node));
        snapshot.expect(id, &self.expected);
        for pod in &self.template.pods {
            if !snapshot.pods_on(id).iter().any(|present| is_same_daemon(present, pod)) {
                snapshot.place(pod, id);
            }
        }
        placer.add_target(id, Availability::Upcoming(group), self.node.name.clone());
    }

    /// The node, with each resource raised to what the next one has.
    pub(super) fn at_least(&self, node: &Node) -> Node {
        let mut node = node.clone();
        node.capacity.raise_to(&self.node.capacity);
        node.allocatable.raise_to(&self.node.allocatable);
        node.labels.fill_from(&self.node.labels);
        devices::complete(&mut node, &self.node);
        node
    }
}

pub(super) fn assign(
    cluster: &mut ClusterState<'_>,
    snapshot: &mut Snapshot,
    state: &mut PlannerState,
) {
    let input = cluster.input;
    let mut samples = Vec::new();
    for (index, group) in cluster.groups.iter().enumerate() {
        let history = state.group(group.id());
        samples.push(learning::learn(cluster, index, snapshot, history).map(|member| member.id));
        if history.template.is_none() && group.cloud.declared.is_none() {
            learn_provisionally(cluster, index, snapshot, history);
        }
    }
    let (daemons, state) = (daemons(cluster, &samples, snapshot), &*state);
    // By what the provider declares: the groups whose real nodes show what such a machine offers.
    let mut twins: FxHashMap<_, Vec<(&Template, &LearnedTemplate)>> = FxHashMap::default();
    for group in &input.cloud.groups {
        let learned = state.groups.get(&group.spec.id).and_then(|it| it.template.as_ref());
        if let Some((declared, learned)) = group.declared.as_deref().zip(learned)
            && is_same_machine(&learned.node, &declared.node)
        {
            let machine = (&declared.node.capacity, &declared.node.allocatable);
            twins.entry(machine).or_default().push((declared, learned));
        }
    }
    // Providers promise a little more than real nodes offer, which must not decide between groups.
    let corrected = |declared: &Template| {
        let twins = twins.get(&(&declared.node.capacity, &declared.node.allocatable));
        let is_similar = |it: &&(&Template, _)| input.provider.comparator.similar(declared, it.0);
        let real = twins.into_iter().flatten().find(is_similar);
        let Template { node, pods } =
            real.map_or_else(|| declared.clone(), |it| from_learned(it.1));
        let (capacity, allocatable) = (node.capacity, node.allocatable);
        Template {
            node: Node { capacity, allocatable, devices: Vec::new(), ..declared.node.clone() },
            pods,
        }
    };

    for (index, sample) in samples.into_iter().enumerate() {
        let group = &cluster.groups[index];
        let (history, declared) = (&state.groups[group.id()], group.cloud.declared.as_deref());
        let mut template = match (&history.template, declared) {
            (Some(old), Some(new)) if is_outdated(old, Some(&new.node)) => {
                updated(old, corrected(new))
            }
            (Some(learned), _) => from_learned(learned),
            (None, Some(declared)) => corrected(declared),
            (None, None) => match &history.provisional_template {
                Some(learned) => from_learned(learned),
                None => continue,
            },
        };
        devices::fill(&mut template.node.devices, &group.declared_devices(input));
        input
            .provider
            .template_processors
            .iter()
            .for_each(|it| it.process(&mut template, declared));
        template.node.taints.retain(|taint| !is_passing(taint, input.settings));
        template.node = renamed(&template.node, &format!("template-node-for-{}", group.id()));
        let expected = Arc::new(expected_storage(cluster, index, snapshot));
        cluster.groups[index].template =
            Some(with_daemons(template, &daemons, sample, expected, snapshot));
    }
}

/// For want of anything better, any node of the group. It is remembered for as long as others are on
/// their way, which would otherwise count for nothing once it has gone, and be bought again.
fn learn_provisionally(
    cluster: &ClusterState<'_>,
    group: usize,
    snapshot: &Snapshot,
    history: &mut GroupHistory,
) {
    let newest =
        cluster.members_of(group).max_by_key(|it| (it.state == NodeState::Ready, it.node.created));
    let is_in_use = cluster.groups[group].cloud.spec.target_size > 0;
    let earlier = history.provisional_template.take().filter(|_| is_in_use);
    history.provisional_template =
        newest.map(|member| learning::copy_of(member, snapshot, cluster.input)).or(earlier);
}

fn from_learned(learned: &LearnedTemplate) -> Template {
    let static_pods = (learned.reserved.pods > 0).then(|| {
        let mut source = api::Pod::default();
        source.metadata.name = "static-pods".to_owned();
        Arc::new(Pod::from_api(&source, Detail::Compact).with_class(|class| {
            (class.requests, class.scoring_requests, class.is_static) =
                (learned.reserved.clone(), learned.reserved.clone(), true);
        }))
    });
    let node = Node { devices: learned.devices.clone(), ..Node::clone(&learned.node) };
    Template { node, pods: static_pods.into_iter().collect() }
}

/// What the provider now declares, with what only the old nodes could tell.
fn updated(old: &LearnedTemplate, declared: Template) -> Template {
    let (mut template, mut new) = (from_learned(old), declared.node);
    let node = &mut template.node;
    if !is_same_machine(node, &new) {
        node.labels.retain(|key, _| !key.ends_with("/instance-type"));
        (node.capacity, node.allocatable) = (new.capacity, new.allocatable);
        node.devices.clear();
    }
    if old.reconfigured.is_some() {
        node.taints = new.taints;
    }
    new.labels.retain(|key, _| !is_incidental(key));
    new.labels.fill_from(&node.labels);
    node.labels = new.labels;
    template
}

/// A new node will publish the CSI drivers and the storage capacity that its group's others do.
fn expected_storage(cluster: &ClusterState<'_>, group: usize, snapshot: &Snapshot) -> Expected {
    let is_unused = |id| snapshot.pods_on(id).iter().all(|pod| pod.volume_claims().is_empty());
    let members = cluster.members_of(group);
    let ready = members.clone().filter(|it| it.state == NodeState::Ready).take(NODES_SAMPLED);
    let unused =
        ready.clone().find(|it| snapshot.has_own_storage_capacity(it.id) && is_unused(it.id));
    let like = unused.into_iter().chain(ready).chain(members).next();
    let declared = cluster.groups[group].cloud.declared.as_deref();
    Expected {
        like: like.map(|it| it.node.clone()),
        is_unused: unused.is_some(),
        volume_limits: declared.map(Template::volume_limits).unwrap_or_default(),
    }
}

/// A pod of each DaemonSet, the most important first. One that runs somewhere shows what webhooks
/// have added to the DaemonSet's template.
fn daemons(
    cluster: &ClusterState<'_>,
    samples: &[Option<NodeId>],
    snapshot: &mut Snapshot,
) -> Vec<Query> {
    let nodes = samples.iter().flatten().copied().chain(cluster.members.iter().map(|it| it.id));
    let running = nodes.take(NODES_SAMPLED).flat_map(|id| snapshot.pods_on(id));
    let running: Vec<_> = running.filter(|pod| pod.class.is_daemon()).collect();
    let as_admitted = |daemon: &Arc<Pod>| {
        let mut daemon = snapshot.admitted(daemon);
        if let Some(pod) = running.iter().find(|pod| is_same_daemon(pod, &daemon))
            && pod.class.requests != daemon.class.requests
        {
            daemon = Arc::new(daemon.with_class(|it| it.requests.raise_to(&pod.class.requests)));
        }
        daemon
    };
    let mut daemons: Vec<_> = snapshot.daemon_pods().map(as_admitted).collect();
    daemons.sort_by_key(|pod| Reverse(pod.class.priority));
    daemons.iter().map(|pod| snapshot.prepare(pod)).collect()
}

/// Adds a pod of every DaemonSet that would run there, as it runs on `sample` if it does.
fn with_daemons(
    mut template: Template,
    daemons: &[Query],
    sample: Option<NodeId>,
    expected: Arc<Expected>,
    snapshot: &mut Snapshot,
) -> NodeTemplate {
    let node = Arc::new(template.node.clone());
    if !daemons.is_empty() {
        let start = snapshot.mark();
        let id = snapshot.add_node(node.clone());
        snapshot.expect(id, &expected);
        template.pods.iter().for_each(|pod| snapshot.place(pod, id));
        for daemon in daemons {
            let mut running = sample.into_iter().flat_map(|id| snapshot.pods_on(id));
            let running = running.find(|pod| is_same_daemon(pod, daemon.pod()));
            let own = running.map(|it| Arc::new(it.replica()));
            let own = own.map(|pod| snapshot.prepare(&snapshot.admitted(&pod)));
            let query = own.as_ref().unwrap_or(daemon);
            let pod = match snapshot.check(query, id) {
                Ok(()) => query.pod().clone(),
                // It will run there, whatever it claims.
                Err(Refusal::ClaimTemplateMissing(_)) => {
                    Arc::new(query.pod().with_class(|it| it.resource_claims.clear()))
                }
                Err(_) => continue,
            };
            snapshot.place(&pod, id);
            template.pods.push(pod);
        }
        snapshot.rollback(start);
    }
    NodeTemplate {
        capacity: capacity_with_devices(&node),
        node,
        free: template.free(),
        template,
        expected,
    }
}

fn is_same_daemon(a: &Pod, b: &Pod) -> bool {
    let (owner_a, owner_b) = (a.class.controller(), b.class.controller());
    (a.class.is_static && b.class.is_static)
        || (a.namespace() == b.namespace()
            && owner_a.zip(owner_b).is_some_and(|(a, b)| a.kind == b.kind && a.name == b.name))
}
