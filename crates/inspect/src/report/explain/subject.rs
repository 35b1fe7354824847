//! Finds what the user has named, as kubectl would, or else the nearest that exists.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bellows_core::demand::Meta;
use bellows_core::pod::Owner;
use bellows_core::{Kind, LabelSet, Pod, Sym};
use bellows_files::{did_you_mean, printable};
use bellows_planner::{Plan, Questions};
use bellows_scheduling::{NodeId, Snapshot};

use super::object;
use crate::report::text::some_of;

/// Kinds of workload that are known though the cluster has none, with their short names.
const WORKLOADS: [(&str, &[&str]); 8] = [
    ("Deployment", &["deploy"]),
    ("StatefulSet", &["sts"]),
    ("ReplicaSet", &["rs"]),
    ("DaemonSet", &["ds"]),
    ("Job", &["vcjob", "vj"]),
    ("CronJob", &["cj"]),
    ("ReplicationController", &["rc"]),
    ("Rollout", &["ro"]),
];

/// The question names nothing, or more than one thing.
#[derive(Debug, thiserror::Error)]
#[error("{}", printable(.0))]
pub struct ExplainError(pub(super) String);

/// Something that can be explained.
pub struct Subject(pub(super) Found);

pub(super) enum Found {
    Node(NodeId),
    Pod(Arc<Pod>),
    /// Its `kind/namespace/name`, and its pods.
    Workload(String, Vec<Arc<Pod>>),
    /// Its name, and its nodes.
    Group(String, Vec<NodeId>),
    Object(Meta),
}

/// A kind, a namespace and a name.
type WorkloadKey = (Sym, Sym, Sym);

impl Subject {
    /// Finds a thing of a kind, which may be a plural or a short name. Its `name` may begin with
    /// `NAMESPACE/`, which outranks `namespace`. With neither, every namespace is searched.
    pub fn find(
        kind: &str,
        name: &str,
        namespace: Option<&str>,
        snapshot: &Snapshot,
        plan: &Plan,
    ) -> Result<Self, ExplainError> {
        let (namespace, bare) =
            name.split_once('/').map_or((namespace, name), |(a, b)| (Some(a), b));
        let word = kind.to_lowercase();
        let objects = object::kinds_named(&word);
        Ok(Self(match &*word {
            "node" | "nodes" | "no" => {
                let nodes = snapshot.nodes().map(|id| ("", &*snapshot.node(id).name, id));
                Found::Node(pick("node", None, name, nodes)?)
            }
            "group" | "groups" | "nodegroup" | "nodegroups" | "node-group" | "ng" => {
                let group =
                    pick("group", None, name, plan.groups.iter().map(|it| ("", &*it.id, it)))?;
                let nodes = group.members.iter().filter_map(|it| snapshot.node_id(it));
                Found::Group(group.id.to_string(), nodes.collect())
            }
            "pod" | "pods" | "po" => {
                let pods = snapshot.pods().map(|pod| (pod.namespace().as_str(), &*pod.name, pod));
                Found::Pod(pick("pod", namespace, bare, pods)?.clone())
            }
            _ if !objects.is_empty() => {
                Found::Object(object::find(&objects, namespace, bare, snapshot)?.clone())
            }
            _ => find_workload(&word, namespace, bare, snapshot)?,
        }))
    }

    /// What the planner must be asked for its explanation.
    pub fn questions(&self, snapshot: &Snapshot) -> Questions {
        let of_pods = |pods: &[Arc<Pod>]| Questions {
            nodes: pods.iter().filter_map(|pod| snapshot.node_id(pod.node.as_ref()?)).collect(),
            pods: pods.iter().map(|pod| pod.uid).collect(),
        };
        match &self.0 {
            Found::Node(id) => Questions { nodes: vec![*id], ..Questions::default() },
            Found::Pod(pod) => of_pods(std::slice::from_ref(pod)),
            Found::Workload(_, pods) => of_pods(pods),
            Found::Group(_, nodes) => {
                Questions { nodes: nodes.clone(), ..Questions::everything(snapshot) }
            }
            Found::Object(_) => Questions::default(),
        }
    }
}

/// The one of these, each after its namespace and name, that has this name.
fn pick<'a, T>(
    kind: &str,
    namespace: Option<&str>,
    name: &str,
    all: impl Iterator<Item = (&'a str, &'a str, T)>,
) -> Result<T, ExplainError> {
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|it| (it.0, it.1));
    let is_within = |own: &str| namespace.is_none_or(|it| it == own);
    let named: Vec<_> = (0..all.len()).filter(|at| all[*at].1 == name).collect();
    let found: Vec<_> = named.iter().copied().filter(|at| is_within(all[*at].0)).collect();
    let in_full = |at: &usize| format!("{kind}/{}/{name}", all[*at].0);
    let hint = match (&found[..], named.first()) {
        ([at], _) => return Ok(all.swap_remove(*at).2),
        ([a, b, ..], _) => {
            let (a, b) = (in_full(a), in_full(b));
            return Err(ExplainError(format!(
                "several {kind}s are named {name:?}: say {a} or {b}"
            )));
        }
        ([], Some(elsewhere)) => format!("; did you mean {}?", in_full(elsewhere)),
        ([], None) => nearest(name, all.iter().filter(|it| is_within(it.0)).map(|it| it.1)),
    };
    let place = namespace.map(|it| format!(" in namespace {it}")).unwrap_or_default();
    Err(ExplainError(format!("there is no {kind} {name:?}{place}{hint}")))
}

/// The name that was probably meant, or else some of those that exist.
pub(super) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: BTreeSet<_> = known.collect();
    let longer = known.iter().find(|it| !name.is_empty() && it.starts_with(name));
    match (did_you_mean(name, known.iter().copied()), longer) {
        (hint, _) if !hint.is_empty() || known.is_empty() => hint,
        (_, Some(longer)) => format!("; did you mean {longer:?}?"),
        _ => format!(
            "; the names that exist are {}",
            some_of(&Vec::from_iter(known.into_iter().map(String::from)))
        ),
    }
}

fn find_workload(
    word: &str,
    namespace: Option<&str>,
    name: &str,
    snapshot: &Snapshot,
) -> Result<Found, ExplainError> {
    let word = word.split('.').next().unwrap_or(word);
    let all = workloads(snapshot);
    let present = all.keys().map(|key| key.0.as_str());
    let kinds: BTreeSet<_> = WORKLOADS.iter().map(|it| it.0).chain(present).collect();
    let Some(kind) = kinds.iter().copied().find(|kind| is_named(kind, word)) else {
        let words: Vec<_> = kinds.iter().map(|it| it.to_lowercase()).collect();
        let hint =
            did_you_mean(word, words.iter().map(String::as_str).chain(["pod", "node", "group"]));
        return Err(ExplainError(format!(
            "no pod belongs to a {word:?}, and `bellows explain --help` lists no such kind{hint}"
        )));
    };
    let (what, own) = (kind.to_lowercase(), all.iter().filter(|(key, _)| key.0 == kind));
    let found = pick(&what, namespace, name, own.map(|it| (it.0.1.as_str(), it.0.2.as_str(), it)));
    let ((_, namespace, name), pods) = found.map_err(|error| {
        let is_named = |key: &&WorkloadKey| key.2 == name && namespace.is_none_or(|it| key.1 == it);
        let named: Vec<_> = all.keys().filter(is_named).collect();
        match named.first().filter(|_| named.iter().all(|key| key.0 != kind)) {
            Some((other, namespace, _)) => ExplainError(format!(
                "there is no {what} {name:?}; did you mean {}/{namespace}/{name}?",
                other.to_lowercase()
            )),
            None => error,
        }
    })?;
    let mut pods: Vec<_> = pods.iter().map(|pod| Arc::clone(pod)).collect();
    pods.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Found::Workload(format!("{what}/{namespace}/{name}"), pods))
}

fn is_named(kind: &str, word: &str) -> bool {
    let lower = kind.to_lowercase();
    let is_plural = word.strip_prefix(&lower).is_some_and(|end| ["", "s", "es"].contains(&end))
        || lower.strip_suffix('y').is_some_and(|stem| word.strip_suffix("ies") == Some(stem));
    is_plural || WORKLOADS.iter().any(|(name, short)| *name == kind && short.contains(&word))
}

/// Everything that owns pods or could, with its pods and those of the workloads that it owns.
fn workloads(snapshot: &Snapshot) -> BTreeMap<WorkloadKey, Vec<&Arc<Pod>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    let key = |namespace: &Sym, it: &Owner| (it.kind.clone(), namespace.clone(), it.name.clone());
    for it in Kind::WORKLOADS.into_iter().flat_map(|kind| snapshot.workloads(kind)) {
        all.entry((it.kind.name.into(), it.namespace.clone(), it.name.clone())).or_default();
        all.extend(it.owner.as_ref().map(|owner| (key(&it.namespace, owner), Vec::new())));
    }
    for (namespace, name) in snapshot.demand().deployments.keys() {
        all.entry((Kind::DEPLOYMENT.name.into(), namespace.clone(), name.clone())).or_default();
    }
    for pod in snapshot.pods() {
        let Some(owner) = pod.class.controller() else { continue };
        let known = snapshot.workload(pod.namespace(), owner);
        // One with no selector was not read, and is only taken to exist.
        let above = match known.filter(|it| it.owner.is_some() || it.selector.is_some()) {
            Some(workload) => workload.owner.as_ref().map(|it| key(pod.namespace(), it)),
            None => likely_owner(pod, owner),
        };
        for key in above.into_iter().chain([key(pod.namespace(), owner)]) {
            all.entry(key).or_default().push(pod);
        }
    }
    all
}

/// What the name of a ReplicaSet or Job says of its owner, in a dump that lacks the object itself.
fn likely_owner(pod: &Pod, controller: &Owner) -> Option<WorkloadKey> {
    let (name, suffix) = controller.name.rsplit_once('-')?;
    let kind = match controller.kind.as_str() {
        "ReplicaSet" if pod.label(&"rollouts-pod-template-hash".into()).is_some() => "Rollout",
        "ReplicaSet" => "Deployment",
        // The minute of its run, counted from 1970.
        "Job" if suffix.len() >= 8 && suffix.bytes().all(|it| it.is_ascii_digit()) => "CronJob",
        _ => return None,
    };
    Some((kind.into(), pod.namespace().clone(), name.into()))
}
