//! What names an object: its kind, its key and its UID.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Sym, api};

/// A kind of Kubernetes object. A [`Filter`](crate::Filter) may declare its own.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// The API group; empty for the core group.
    pub group: &'static str,
    /// The API version.
    pub version: &'static str,
    /// The kind, such as `Pod`.
    pub name: &'static str,
    /// The resource, such as `pods`.
    pub plural: &'static str,
}

impl Ord for Kind {
    /// In a map of objects most neighbours are of one kind, whose texts need not be compared.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let parts = |it: &Self| [it.group, it.version, it.name, it.plural];
        if std::ptr::eq(self, other) { Ordering::Equal } else { parts(self).cmp(&parts(other)) }
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[allow(missing_docs, reason = "named after the kinds")]
impl Kind {
    pub const POD: Self = Self::v1("", "Pod", "pods");
    pub const NODE: Self = Self::v1("", "Node", "nodes");
    pub const NAMESPACE: Self = Self::v1("", "Namespace", "namespaces");
    pub const SERVICE: Self = Self::v1("", "Service", "services");
    pub const CONFIG_MAP: Self = Self::v1("", "ConfigMap", "configmaps");
    pub const LIMIT_RANGE: Self = Self::v1("", "LimitRange", "limitranges");
    pub const RUNTIME_CLASS: Self = Self::v1("node.k8s.io", "RuntimeClass", "runtimeclasses");
    pub const BUDGET: Self = Self::v1("policy", "PodDisruptionBudget", "poddisruptionbudgets");
    pub const REPLICATION_CONTROLLER: Self =
        Self::v1("", "ReplicationController", "replicationcontrollers");
    pub const REPLICA_SET: Self = Self::v1("apps", "ReplicaSet", "replicasets");
    pub const STATEFUL_SET: Self = Self::v1("apps", "StatefulSet", "statefulsets");
    pub const DAEMON_SET: Self = Self::v1("apps", "DaemonSet", "daemonsets");
    pub const JOB: Self = Self::v1("batch", "Job", "jobs");
    pub const CLAIM: Self = Self::v1("", "PersistentVolumeClaim", "persistentvolumeclaims");
    pub const VOLUME: Self = Self::v1("", "PersistentVolume", "persistentvolumes");
    pub const STORAGE_CLASS: Self = Self::v1("storage.k8s.io", "StorageClass", "storageclasses");
    pub const CSI_NODE: Self = Self::v1("storage.k8s.io", "CSINode", "csinodes");
    pub const CSI_DRIVER: Self = Self::v1("storage.k8s.io", "CSIDriver", "csidrivers");
    pub const CSI_CAPACITY: Self =
        Self::v1("storage.k8s.io", "CSIStorageCapacity", "csistoragecapacities");
    pub const VOLUME_ATTACHMENT: Self =
        Self::v1("storage.k8s.io", "VolumeAttachment", "volumeattachments");
    pub const PRIORITY_CLASS: Self =
        Self::v1("scheduling.k8s.io", "PriorityClass", "priorityclasses");
    pub const LEASE: Self = Self::v1("coordination.k8s.io", "Lease", "leases");
    pub const EVENT: Self = Self::v1("", "Event", "events");
    pub const SECRET: Self = Self::v1("", "Secret", "secrets");

    pub const DEVICE_CLASS: Self = Self::v1(Self::DEVICES_GROUP, "DeviceClass", "deviceclasses");
    pub const RESOURCE_SLICE: Self =
        Self::v1(Self::DEVICES_GROUP, "ResourceSlice", "resourceslices");
    pub const RESOURCE_CLAIM: Self =
        Self::v1(Self::DEVICES_GROUP, "ResourceClaim", "resourceclaims");
    pub const RESOURCE_CLAIM_TEMPLATE: Self =
        Self::v1(Self::DEVICES_GROUP, "ResourceClaimTemplate", "resourceclaimtemplates");
    pub const DEVICE_TAINT_RULE: Self =
        Self::v1(Self::DEVICES_GROUP, "DeviceTaintRule", "devicetaintrules");
    const DEVICES_GROUP: &'static str = "resource.k8s.io";

    pub const POD_TEMPLATE: Self = Self::v1("", "PodTemplate", "podtemplates");
    pub const RESOURCE_QUOTA: Self = Self::v1("", "ResourceQuota", "resourcequotas");
    pub const DEPLOYMENT: Self = Self::v1("apps", "Deployment", "deployments");
    pub const PROVISIONING_REQUEST: Self =
        Self::v1("autoscaling.x-k8s.io", "ProvisioningRequest", "provisioningrequests");
    pub const CAPACITY_BUFFER: Self = Self {
        version: "v1beta1",
        ..Self::v1("autoscaling.x-k8s.io", "CapacityBuffer", "capacitybuffers")
    };
    pub const CAPACITY_QUOTA: Self =
        Self { name: "CapacityQuota", plural: "capacityquotas", ..Self::CAPACITY_BUFFER };
    pub const POD_GROUP: Self =
        Self { version: "v1beta1", ..Self::v1("scheduling.k8s.io", "PodGroup", "podgroups") };
    pub const WORKLOAD: Self =
        Self { version: "v1alpha1", ..Self::v1("scheduling.k8s.io", "Workload", "workloads") };
    pub const COSCHEDULING_POD_GROUP: Self =
        Self { group: "scheduling.x-k8s.io", version: "v1alpha1", ..Self::POD_GROUP };
    pub const VOLCANO_POD_GROUP: Self = Self { group: "scheduling.volcano.sh", ..Self::POD_GROUP };
    pub const VOLCANO_QUEUE: Self =
        Self { name: "Queue", plural: "queues", ..Self::VOLCANO_POD_GROUP };
    pub const VOLCANO_JOB: Self =
        Self { group: "batch.volcano.sh", version: "v1alpha1", ..Self::JOB };

    /// The kinds that describe gangs.
    pub const GANGS: [&'static Self; 6] = [
        &Self::VOLCANO_POD_GROUP,
        &Self::VOLCANO_QUEUE,
        &Self::VOLCANO_JOB,
        &Self::COSCHEDULING_POD_GROUP,
        &Self::POD_GROUP,
        &Self::WORKLOAD,
    ];

    /// The kinds that are read only if ProvisioningRequests, buffers, quotas or surges are turned on.
    pub const BY_FLAG: [&'static Self; 6] = [
        &Self::PROVISIONING_REQUEST,
        &Self::POD_TEMPLATE,
        &Self::CAPACITY_BUFFER,
        &Self::DEPLOYMENT,
        &Self::RESOURCE_QUOTA,
        &Self::CAPACITY_QUOTA,
    ];

    /// The kinds of Dynamic Resource Allocation.
    pub const DEVICES: [&'static Self; 5] = [
        &Self::DEVICE_CLASS,
        &Self::RESOURCE_SLICE,
        &Self::RESOURCE_CLAIM,
        &Self::RESOURCE_CLAIM_TEMPLATE,
        &Self::DEVICE_TAINT_RULE,
    ];

    /// The kinds that become a [`Workload`].
    pub const WORKLOADS: [&'static Self; 5] = [
        &Self::REPLICATION_CONTROLLER,
        &Self::REPLICA_SET,
        &Self::STATEFUL_SET,
        &Self::DAEMON_SET,
        &Self::JOB,
    ];

    /// Whether scaling goes on without the right to read it.
    pub fn is_optional(&self) -> bool {
        self.if_unreadable().is_some()
    }

    /// What is lost without the right to read it. `None` if nothing is scaled without that right.
    pub fn if_unreadable(&self) -> Option<&'static str> {
        Some(match *self {
            Self::JOB => "the Job of a pod is taken to be gone, which keeps the pod's node",
            Self::LIMIT_RANGE | Self::RUNTIME_CLASS => {
                "a new pod is taken to request what its running replicas do"
            }
            Self::VOLUME_ATTACHMENT => "only the volumes of a node's pods count toward its limit",
            Self::CSI_NODE | Self::CSI_DRIVER => "a pod with a volume claim keeps its node",
            Self::NAMESPACE => {
                "no pod is moved while any pod's affinity selects namespaces by label"
            }
            Self::CSI_CAPACITY => {
                "drivers that publish their capacity are taken to have no room for a new volume"
            }
            Self::DEVICE_CLASS | Self::RESOURCE_SLICE | Self::RESOURCE_CLAIM => {
                "a pod with resource claims triggers no scale-up, and its node is never removed"
            }
            Self::RESOURCE_CLAIM_TEMPLATE => "a running pod's claim stands in for its template",
            Self::DEVICE_TAINT_RULE => "only the device taints that drivers publish count",
            Self::PROVISIONING_REQUEST => "ProvisioningRequests are not served",
            Self::CAPACITY_BUFFER => "CapacityBuffers are not served",
            Self::POD_TEMPLATE => "ProvisioningRequests and CapacityBuffers are not served",
            Self::CAPACITY_QUOTA => "CapacityQuotas are not enforced",
            Self::RESOURCE_QUOTA => "ResourceQuotas do not limit CapacityBuffers",
            Self::DEPLOYMENT => "no pod surges, and no CapacityBuffer can follow a Deployment",
            Self::VOLCANO_QUEUE => "Volcano's queues do not limit scale-up",
            Self::VOLCANO_JOB => "a Volcano Job gets no node until it has pods",
            _ if Self::GANGS.contains(&self) => "the gangs of this API get nodes pod by pod",
            _ => return None,
        })
    }

    /// The resource as `kubectl auth can-i` names it, such as `jobs.batch`.
    pub fn resource(&self) -> String {
        match self.group {
            "" => self.plural.to_owned(),
            group => format!("{}.{group}", self.plural),
        }
    }

    /// The versions to try, in order, where a cluster does not serve [`version`](Self::version).
    pub fn older_versions(&self) -> &'static [&'static str] {
        match *self {
            Self::DEVICE_TAINT_RULE => &["v1beta2", "v1alpha3"],
            Self::PROVISIONING_REQUEST => &["v1beta1"],
            Self::CAPACITY_BUFFER | Self::CAPACITY_QUOTA => &["v1alpha1"],
            Self::POD_GROUP => &["v1alpha2"],
            _ if self.group == Self::DEVICES_GROUP => &["v1beta2", "v1beta1"],
            _ => &[],
        }
    }

    const fn v1(group: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { group, version: "v1", name, plural }
    }

    /// The `apiVersion` of its objects.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.to_owned()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }
}

/// An object's UID, in 16 bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Uid([u64; 2]);

impl Uid {
    /// Reads a UUID. Any other text gives a stable hash of itself.
    pub fn new(text: &str) -> Self {
        let hex = |bits: u128, c: char| Some(bits << 4 | u128::from(c.to_digit(16)?));
        let uuid = (text.len() == 36)
            .then(|| text.chars().filter(|c| *c != '-').try_fold(0, hex))
            .flatten();
        let fnv = |hash: u128, byte: u8| {
            (hash ^ u128::from(byte)).wrapping_mul(0x0100_0000_0000_0000_0000_013b)
        };
        let bits = uuid
            .unwrap_or_else(|| text.bytes().fold(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d, fnv));
        Self([(bits >> 64) as u64, bits as u64])
    }

    /// A hash of these texts that is the same in every release, and so may be saved.
    pub fn of_parts<T: fmt::Display>(parts: impl IntoIterator<Item = T>) -> Self {
        Self::new(&parts.into_iter().map(|part| format!("{part}\0")).collect::<String>())
    }

    /// An object from a manifest has no UID yet, and gets one from its name.
    pub(crate) fn of(metadata: &api::ObjectMeta) -> Self {
        match metadata.uid.as_str() {
            "" => Self::new(&format!("{}/{}", metadata.namespace, metadata.name)),
            uid => Self::new(uid),
        }
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [high, low] = self.0;
        let node = low & 0xffff_ffff_ffff;
        write!(
            f,
            "{:08x}-{:04x}-{:04x}-{:04x}-{node:012x}",
            high >> 32,
            (high >> 16) as u16,
            high as u16,
            low >> 48
        )
    }
}

impl fmt::Debug for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<String> for Uid {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl From<Uid> for String {
    fn from(uid: Uid) -> Self {
        uid.to_string()
    }
}

/// What names an object.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    /// The kind.
    pub kind: &'static Kind,
    /// The namespace; empty for an object of the whole cluster.
    pub namespace: Sym,
    /// The name.
    pub name: Box<str>,
}

impl ObjectKey {
    /// A key.
    pub fn new(kind: &'static Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    /// The key of an object in JSON.
    pub fn of_json(kind: &'static Kind, object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        Self::new(kind, text("namespace"), text("name"))
    }
}
