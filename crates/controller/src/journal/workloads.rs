//! Sums pods up by workload, so that an entry stays small however many it concerns.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use bellows_core::demand::Meta;
use bellows_core::{Pod, PodClass, keys};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many pods of one workload, or nodes that they landed on, an entry names.
pub(crate) const MOST_NAMES: usize = 10;
/// How many things a sentence names.
const MOST_LISTED: usize = 3;
const NO_CONTROLLER: &str = "Namespace";

/// Pods of one workload.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadPods {
    /// Such as `Deployment` or `ProvisioningRequest`. `Namespace` for pods that have no controller.
    pub kind: String,
    /// `NAMESPACE/NAME`, or the name of the namespace.
    pub name: String,
    /// How many pods. None for an object that only asks for room.
    pub count: usize,
    /// The names of up to 10 of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
}

impl WorkloadPods {
    /// The workload of these pods, with none counted yet.
    pub(crate) fn of_class(class: &PodClass) -> Self {
        let namespace = &class.namespace;
        let (kind, name) = match class.controller() {
            None => (NO_CONTROLLER, namespace.to_string()),
            Some(owner) => {
                let hash = class.labels.get(keys::POD_TEMPLATE_HASH);
                match hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-')) {
                    Some(deployment) => ("Deployment", format!("{namespace}/{deployment}")),
                    None => (owner.kind.as_str(), format!("{namespace}/{}", owner.name)),
                }
            }
        };
        Self { kind: kind.to_owned(), name, ..Self::default() }
    }

    pub(crate) fn of_object(Meta { key, .. }: &Meta) -> Self {
        let name = format!("{}/{}", key.namespace, key.name);
        Self { kind: key.kind.name.to_owned(), name, ..Self::default() }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.name == other.name && self.kind == other.kind
    }

    pub(crate) fn add(&mut self, pod: &Pod) {
        self.count += 1;
        if self.pods.len() < MOST_NAMES {
            self.pods.push(pod.name.to_string());
        }
    }

    fn describe(&self) -> String {
        match &self.pods[..] {
            [pod] if self.kind == NO_CONTROLLER => format!("pod {}/{pod}", self.name),
            _ if self.kind == NO_CONTROLLER => {
                format!("{} in namespace {}", counted(self.count, "pod"), self.name)
            }
            _ => format!("{} of {}", counted(self.count, "pod"), self.name),
        }
    }
}

/// The workloads of these pods, those with the most first.
pub(crate) fn workloads_of<'a>(pods: impl IntoIterator<Item = &'a Arc<Pod>>) -> Vec<WorkloadPods> {
    let (mut workloads, mut by_name, mut by_class) =
        (Vec::new(), BTreeMap::new(), FxHashMap::default());
    for pod in pods {
        let index = *by_class.entry(&pod.class).or_insert_with(|| {
            let workload = WorkloadPods::of_class(&pod.class);
            *by_name.entry((workload.name.clone(), workload.kind.clone())).or_insert_with(|| {
                workloads.push(workload);
                workloads.len() - 1
            })
        });
        workloads[index].add(pod);
    }
    workloads.sort_by(|a, b| (b.count, &a.name).cmp(&(a.count, &b.name)));
    workloads
}

/// `12 pods of shop/web and 1 pod of shop/api`.
pub(crate) fn describe_pods(workloads: &[WorkloadPods]) -> String {
    let (first, rest) = workloads.split_at(workloads.len().min(MOST_LISTED));
    let others: usize = rest.iter().map(|it| it.count).sum();
    let others = (others > 0).then(|| counted(others, "other pod"));
    joined(first.iter().map(WorkloadPods::describe).chain(others).collect())
}

/// `a, b, c and 4 more`.
pub(crate) fn listed(things: impl IntoIterator<Item = impl Display>) -> String {
    let mut things = things.into_iter();
    let mut parts: Vec<_> = things.by_ref().take(MOST_LISTED).map(|it| it.to_string()).collect();
    parts.extend(Some(things.count()).filter(|more| *more > 0).map(|more| format!("{more} more")));
    joined(parts)
}

fn joined(parts: Vec<String>) -> String {
    match &parts[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => parts.concat(),
    }
}

/// `1 pod`, `2 pods`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
