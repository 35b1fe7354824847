//! The changes that are tried, and how each is made in a trial.

use std::collections::BTreeSet;
use std::sync::Arc;

use bellows_core::{Budget, Change, Node, Object, Pod, PodClass, Sym, keys};
use bellows_planner::Amount;
use bellows_planner::cost::Workload;
use bellows_scheduling::Snapshot;

use super::shapes::Shape;
use super::trial::Trial;

/// Changes that are tried together.
pub(super) type Edits = BTreeSet<Edit>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Edit {
    /// Changes an annotation of a workload's pods.
    Pods(Workload, Annotation),
    /// Takes this annotation off a node.
    Node(Sym, &'static str),
    /// Lets the budget of this namespace and name allow an eviction.
    Budget(Sym, Sym),
    /// Lets the budget at this position in the `--config` file allow one node.
    NodeBudget(usize),
    /// Gives a group this minimum size.
    Minimum(Sym, u32),
    /// Adds a group.
    Shape(Shape),
    /// `--consolidation=true`.
    Consolidation,
    /// `--scale-down-enabled=true`.
    ScaleDown,
    /// `--skip-nodes-with-local-storage=false`.
    LocalStorage,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Annotation {
    /// Takes this one off.
    Remove(&'static str),
    /// Says that these local volumes, separated by commas, need not survive.
    Volumes(String),
    /// Says that the pods are safe to evict.
    Consent,
}

impl Annotation {
    pub(super) fn key_and_value(&self) -> (&'static str, Option<&str>) {
        match self {
            Self::Remove(key) => (key, None),
            Self::Volumes(names) => (keys::SAFE_LOCAL_VOLUMES, Some(names)),
            Self::Consent => (keys::SAFE_TO_EVICT, Some("true")),
        }
    }

    fn apply(&self, class: &mut PodClass) {
        match self.key_and_value() {
            (key, Some(value)) => class.annotations.insert(key, value),
            (key, None) => class.annotations.remove(key),
        }
    }
}

impl Edit {
    pub(super) fn apply(&self, trial: &mut Trial) {
        let (snapshot, settings) = (&mut trial.preview.snapshot, &mut trial.settings);
        let objects = match self {
            Self::Pods(workload, annotation) => {
                let pods = pods_of(workload, snapshot).into_iter();
                let edited = pods.map(|pod| pod.with_class(|class| annotation.apply(class)));
                edited.map(|pod| Object::Pod(Arc::new(pod))).collect()
            }
            Self::Node(name, key) => Vec::from_iter(snapshot.node_id(name).map(|id| {
                let mut node = Node::clone(snapshot.node(id));
                node.annotations.remove(key);
                Object::Node(Arc::new(node))
            })),
            Self::Budget(namespace, name) => {
                let budget = snapshot.budget(namespace, name);
                let opened = |it: &Arc<Budget>| Budget {
                    disruptions_allowed: 1,
                    is_short: false,
                    ..Budget::clone(it)
                };
                Vec::from_iter(budget.map(|it| Object::Budget(Arc::new(opened(it)))))
            }
            Self::Minimum(group, size) => {
                if let Some(at) = trial.cloud.position(group) {
                    trial.cloud.groups[at].spec.min_size = *size;
                }
                return;
            }
            Self::NodeBudget(at) => {
                return settings.disruption.budgets[*at].nodes = Amount::Count(1);
            }
            Self::Shape(shape) => return shape.add_to(&mut trial.cloud),
            Self::Consolidation => return settings.consolidation.enabled = true,
            Self::ScaleDown => return settings.scale_down.enabled = true,
            Self::LocalStorage => return settings.scale_down.skip_local_storage = false,
        };
        objects.into_iter().for_each(|object| _ = snapshot.apply(Change::Upsert(object)));
    }
}

/// The pods that are running or waiting to, by name.
pub(super) fn pods_of<'a>(workload: &Workload, snapshot: &'a Snapshot) -> Vec<&'a Arc<Pod>> {
    let near = snapshot.pods().filter(|pod| *pod.namespace() == workload.namespace);
    let active = near.filter(|pod| !pod.is_finished() && !pod.is_terminating());
    let mut pods: Vec<_> = active.filter(|pod| Workload::of(pod, snapshot) == *workload).collect();
    pods.sort_by_key(|pod| &pod.name);
    pods
}
