//! What Bellows needs from a cluster. Kubernetes and the simulator each implement it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::demand::Meta;
use crate::pod::Detail;
use crate::{Change, Effect, Kind, Node, ObjectKey, Pod, Sym, Taint, Time, Uid, keys};

/// The kinds that [`Cluster::sync`] takes.
pub const PROVABLE: [&Kind; 3] = [&Kind::POD, &Kind::NODE, &Kind::REPLICA_SET];

/// A cluster. Every call ends within a timeout of the implementation's.
#[async_trait]
pub trait Cluster: Send + Sync + 'static {
    /// Lists and then watches, for as long as the stream is held, recovering from every failure.
    /// Changes come in batches of bounded size, in order within each kind.
    fn watch(&self, watches: Vec<Watch>, detail: Detail) -> BoxStream<'static, Vec<Change>>;

    /// Proves the watches of these kinds current: on success, every change to them from before the
    /// call is waiting in the stream. A watch that has gone silent is replaced. Only the
    /// [`PROVABLE`] kinds can be proved. Keep reading the stream meanwhile, since it holds only a few batches.
    async fn sync(&self, kinds: &[&'static Kind]) -> Result<(), ClusterError>;

    /// Applies an edit to the live node with this UID, and returns the node as it then is. Nothing
    /// is written if nothing changes.
    async fn edit_node(
        &self,
        name: &str,
        uid: Uid,
        edit: NodeEdit,
    ) -> Result<Arc<Node>, ClusterError>;

    /// Applies an edit to this very pod, as it is live. Nothing is written if nothing changes.
    async fn edit_pod(&self, pod: &Pod, edit: PodEdit) -> Result<(), ClusterError>;

    /// Reads a node live, past every cache.
    async fn node(&self, name: &str) -> Result<Arc<Node>, ClusterError>;

    /// Reads the pods on a node live, past every cache.
    async fn pods_on(&self, node: &str) -> Result<Vec<Arc<Pod>>, ClusterError>;

    /// Asks once to evict this very pod, and not another of the same name.
    async fn evict(&self, pod: &Pod, options: &EvictionOptions) -> Result<Evicted, ClusterError>;

    /// Writes to an object, unless it has changed since that version of it was read.
    async fn write(&self, object: &Meta, write: &Write) -> Result<(), ClusterError>;

    /// Queues an event. Events are limited in rate, may be dropped, and hold up no other call.
    fn record(&self, event: Event);

    /// What was last saved, if anything.
    async fn load_status(&self) -> Result<Option<Status>, ClusterError>;

    /// Publishes the status for operators, and saves the state beside it.
    async fn save_status(&self, status: &Status) -> Result<(), ClusterError>;
}

/// What to watch. A kind that the cluster does not serve lists as empty until it does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Watch {
    /// The kind.
    pub kind: &'static Kind,
    /// The namespace and name of one object, to leave out the others.
    pub only: Option<(Sym, Sym)>,
    /// Whether it also lists as empty while the right to read it is missing.
    pub optional: bool,
}

impl Watch {
    /// For a descheduler. Its policy picks pods by the labels of their namespaces, so none may pass
    /// for unlabelled.
    pub fn for_descheduling(kind: &'static Kind) -> Self {
        Self { optional: kind.is_optional() && *kind != Kind::NAMESPACE, ..kind.into() }
    }
}

impl From<&'static Kind> for Watch {
    fn from(kind: &'static Kind) -> Self {
        Self { kind, only: None, optional: kind.is_optional() }
    }
}

/// A call to the cluster failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ClusterError {
    /// The object is gone, or another has taken its name.
    #[error("{0} no longer exists")]
    Gone(String),
    /// The service account lacks a right, named as a verb and a resource.
    #[error("missing right: {0}; add it to the service account's role")]
    Forbidden(String),
    /// Anything else. A write may still have been applied.
    #[error("could not {action}: {cause}")]
    Failed {
        /// What was being attempted.
        action: String,
        /// What went wrong.
        cause: String,
    },
}

/// The changes that Bellows makes to a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeEdit {
    /// Steers pods away from a node that has been unneeded since this time.
    MarkUnneeded(Time),
    /// Reverses [`MarkUnneeded`](Self::MarkUnneeded).
    UnmarkUnneeded,
    /// Keeps new pods off a node that is about to be drained.
    StartDrain {
        /// The current time.
        at: Time,
        /// Whether to cordon it as well.
        cordon: bool,
    },
    /// Reverses [`StartDrain`](Self::StartDrain). A cordon from before the drain stays.
    StopDrain {
        /// Whether drains cordon.
        uncordon: bool,
    },
}

impl NodeEdit {
    /// Applies the edit. Only taints, the cordon and [`keys::WAS_CORDONED`] ever change.
    pub fn apply(self, node: &mut Node) {
        let taint = |key, at: Time, effect| Taint::new(key, &at.seconds().to_string(), effect);
        let draining = node.taint(keys::TO_BE_DELETED).is_some();
        match self {
            Self::MarkUnneeded(at) if node.taint(keys::DELETION_CANDIDATE).is_none() => {
                node.taints.push(taint(keys::DELETION_CANDIDATE, at, Effect::PreferNoSchedule));
            }
            Self::UnmarkUnneeded => {
                node.taints.retain(|taint| taint.key != keys::DELETION_CANDIDATE)
            }
            Self::StartDrain { at, cordon } if !draining => {
                node.taints.push(taint(keys::TO_BE_DELETED, at, Effect::NoSchedule));
                if node.unschedulable {
                    node.annotations.insert(keys::WAS_CORDONED, "true");
                }
                node.unschedulable |= cordon;
            }
            Self::StopDrain { uncordon } if draining => {
                node.taints.retain(|taint| taint.key != keys::TO_BE_DELETED);
                if uncordon && node.annotations.get(keys::WAS_CORDONED).is_none() {
                    node.unschedulable = false;
                }
                node.annotations.remove(keys::WAS_CORDONED);
            }
            Self::MarkUnneeded(_) | Self::StartDrain { .. } | Self::StopDrain { .. } => {}
        }
    }
}

/// The changes that Bellows makes to a pod of a Deployment, for a surge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PodEdit {
    /// Takes it out of its ReplicaSet, which then makes a successor. Services and disruption budgets
    /// still select it. The ReplicaSet stays an owner, so that the pod is deleted with it.
    Detach,
    /// Reverses [`Detach`](Self::Detach). The ReplicaSet then deletes the pod that it has too many,
    /// and picks one that is not ready first.
    Reattach,
}

impl PodEdit {
    /// The label to rename, and its new name.
    pub fn renames(self) -> (&'static str, &'static str) {
        match self {
            Self::Detach => (keys::POD_TEMPLATE_HASH, keys::SURGING),
            Self::Reattach => (keys::SURGING, keys::POD_TEMPLATE_HASH),
        }
    }
}

/// A write to an object that asks for room or limits it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Write {
    /// Merges these fields into its status. A null removes a field, and a list is replaced whole.
    Status(serde_json::Value),
    /// Deletes it.
    Delete,
    /// Creates or replaces a PodTemplate that it owns.
    PodTemplate {
        /// The PodTemplate's name.
        name: Sym,
        /// The pod, or the workload whose template, to copy.
        from: ObjectKey,
    },
}

/// How to evict.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct EvictionOptions {
    /// Seconds to stop, in place of the pod's own.
    pub grace_seconds: Option<i64>,
    /// Annotations on the Eviction object, for admission webhooks.
    pub annotations: Vec<(String, String)>,
}

/// The API server's answer to an eviction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Evicted {
    /// The pod is terminating.
    Started,
    /// The pod was gone already.
    Gone,
    /// Not now, with the server's message: a budget forbids it, or the server is busy.
    Refused(String),
}

/// The reason of the event that says why a node stays. It comes only when that changes, so it is
/// never taken for a repeat, and it waits for all other events.
pub const NOT_SCALED_DOWN: &str = "NotScaledDown";

/// A Kubernetes event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    /// What it is about.
    pub subject: Subject,
    /// Whether it is a warning.
    pub warning: bool,
    /// A word for machines, such as `TriggeredScaleUp`.
    pub reason: &'static str,
    /// A sentence for people.
    pub message: String,
}

/// What an event is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    /// A pod.
    Pod(Arc<Pod>),
    /// A node.
    Node(Arc<Node>),
    /// An object that asks for room or limits it.
    Object(Meta),
    /// The status ConfigMap, which stands for the autoscaler as a whole.
    Status,
    /// Another ConfigMap in the autoscaler's namespace.
    ConfigMap(&'static str),
}

/// The contents of the status ConfigMap. A part that it lacks is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Status {
    /// When it was made, as the status itself spells it.
    pub updated: String,
    /// YAML for operators.
    pub status: String,
    /// What must survive a restart.
    pub state: String,
    /// The journal of decisions.
    pub history: String,
    /// The settings that decide, for commands that plan as the autoscaler does.
    pub settings: String,
    /// The node groups, for the same.
    pub groups: String,
}

impl Status {
    /// The annotation that holds [`updated`](Self::updated).
    pub const UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";
    /// The key of [`history`](Self::history).
    pub const HISTORY: &str = "bellows-history";
    const KEYS: [&str; 5] =
        ["status", "bellows-state", Self::HISTORY, "bellows-settings", "bellows-groups"];

    /// Reads the ConfigMap.
    pub fn from_json(map: &serde_json::Value) -> Self {
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let [status, state, history, settings, groups] =
            Self::KEYS.map(|it| text(&map["data"][it]));
        let updated = text(&map["metadata"]["annotations"][Self::UPDATED]);
        Self { updated, status, state, history, settings, groups }
    }

    /// Each key of the ConfigMap's data, with its text.
    pub fn data(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let Self { status, state, history, settings, groups, .. } = self;
        Self::KEYS.into_iter().zip([status, state, history, settings, groups])
    }
}
