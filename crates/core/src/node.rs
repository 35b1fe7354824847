//! The compact record of a node.

use std::sync::Arc;

use crate::devices::DevicePool;
use crate::{Labels, Resources, Sym, Taint, Time, Uid, api, keys};

/// A node, real or imagined. Heartbeats are left out, so they change nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Node {
    /// The name.
    pub name: Sym,
    /// The UID.
    pub uid: Uid,
    /// `spec.providerID`, which may be empty.
    pub provider_id: Sym,
    /// The labels.
    pub labels: Labels,
    /// The annotations.
    pub annotations: Labels,
    /// The taints.
    pub taints: Vec<Taint>,
    /// Whether it is cordoned.
    pub unschedulable: bool,
    /// What the machine has.
    pub capacity: Resources,
    /// What pods may use.
    pub allocatable: Resources,
    /// Extended resources that it lists as zero, as it does once their device plugin has gone.
    pub zero_resources: Vec<Sym>,
    /// The pools of devices that it has to itself, by driver and name. A snapshot fills in a real
    /// node's from the ResourceSlices, and a template has those that a new node will publish.
    pub devices: Vec<Arc<DevicePool>>,
    /// When it registered.
    pub created: Time,
    /// Whether the Node object is being deleted.
    pub deleting: bool,
    /// Whether its `Ready` condition is true.
    pub ready: bool,
    /// When `Ready` last changed.
    pub ready_changed: Time,
    /// Whether it reports disk pressure or an unavailable network.
    pub impaired: bool,
    /// Whether its `Suspended` condition is true.
    pub suspended: bool,
    /// Its conditions.
    pub conditions: Vec<NodeCondition>,
    /// What could not be read, if anything. Such a node is neither removed nor counted on.
    pub not_understood: Option<Sym>,
}

/// One of a node's `status.conditions`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeCondition {
    /// Its type.
    pub kind: Sym,
    /// `True`, `False` or `Unknown`.
    pub status: Sym,
    /// When that last changed, if it says.
    pub changed: Option<Time>,
}

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl Node {
    /// Reduces a Kubernetes node.
    pub fn from_api(source: &api::Node) -> Self {
        let api::Node { metadata, spec, status } = source;
        let condition =
            |kind: &str| status.conditions.iter().find(|condition| condition.kind == kind);
        let holds =
            |kind: &str| condition(kind).is_some_and(|condition| condition.status == "True");
        let created = api::Time::instant(metadata.creation_timestamp).unwrap_or_default();
        let mut not_understood = None;
        let mut read = |list| {
            Resources::from_api(list)
                .inspect_err(|error| not_understood = Some(error.to_string().into()))
                .unwrap_or_default()
        };
        let capacity = read(&status.capacity);
        let allocatable = if status.allocatable.is_empty() {
            capacity.clone()
        } else {
            read(&status.allocatable)
        };
        let listed = status.allocatable.keys().filter(|name| name.contains('/'));
        let zero_resources =
            listed.filter(|name| allocatable.get(name) == 0).map(Sym::from).collect();
        Self {
            name: Sym::new(&metadata.name),
            uid: Uid::of(metadata),
            provider_id: Sym::new(&spec.provider_id),
            labels: metadata.labels.iter().collect(),
            annotations: metadata
                .annotations
                .iter()
                .filter(|(key, _)| *key != LAST_APPLIED)
                .collect(),
            taints: spec.taints.iter().map(Taint::from_api).collect(),
            unschedulable: spec.unschedulable,
            capacity,
            allocatable,
            zero_resources,
            devices: Vec::new(),
            created,
            deleting: api::Time::instant(metadata.deletion_timestamp).is_some(),
            ready: holds("Ready"),
            ready_changed: condition("Ready")
                .and_then(|ready| api::Time::instant(ready.last_transition_time))
                .unwrap_or(created),
            impaired: holds("DiskPressure") || holds("NetworkUnavailable"),
            suspended: holds("Suspended"),
            conditions: (status.conditions.iter())
                .map(|it| NodeCondition {
                    kind: Sym::new(&it.kind),
                    status: Sym::new(&it.status),
                    changed: api::Time::instant(it.last_transition_time),
                })
                .collect(),
            not_understood,
        }
    }

    /// Writes the node as Kubernetes would, for services that are asked about it.
    pub fn to_api(&self) -> api::Node {
        let ready = api::NodeCondition {
            kind: "Ready".to_owned(),
            status: if self.ready { "True" } else { "False" }.to_owned(),
            last_transition_time: Some(self.ready_changed.into()),
        };
        api::Node {
            metadata: api::ObjectMeta {
                name: self.name.to_string(),
                uid: self.uid.to_string(),
                creation_timestamp: Some(self.created.into()),
                labels: self.labels.to_api(),
                annotations: self.annotations.to_api(),
                ..Default::default()
            },
            spec: api::NodeSpec {
                provider_id: self.provider_id.to_string(),
                unschedulable: self.unschedulable,
                taints: self.taints.iter().map(Taint::to_api).collect(),
            },
            status: api::NodeStatus {
                capacity: self.capacity.to_api(),
                allocatable: self.allocatable.to_api(),
                conditions: vec![ready],
            },
        }
    }

    /// The first taint with this key.
    pub fn taint(&self, key: &str) -> Option<&Taint> {
        self.taints.iter().find(|taint| taint.key == key)
    }

    /// Its machine type, by the current label or else the older one.
    pub fn instance_type(&self) -> Option<&str> {
        self.labels.get(keys::INSTANCE_TYPE).or_else(|| self.labels.get(keys::BETA_INSTANCE_TYPE))
    }

    /// Its zone, by the current label or else the older one.
    pub fn zone(&self) -> Option<&str> {
        self.labels.get(keys::ZONE).or_else(|| self.labels.get(keys::BETA_ZONE))
    }

    /// Whether it runs the control plane.
    pub fn is_control_plane(&self) -> bool {
        keys::CONTROL_PLANE.iter().any(|key| self.labels.get(key).is_some())
    }

    /// Whether an autoscaler is draining it, or its object is being deleted.
    pub fn is_leaving(&self) -> bool {
        self.deleting || self.taint(keys::TO_BE_DELETED).is_some()
    }

    /// Whether it has the soft taint that asks the scheduler to use it last.
    pub fn is_deletion_candidate(&self) -> bool {
        self.taint(keys::DELETION_CANDIDATE).is_some()
    }
}
