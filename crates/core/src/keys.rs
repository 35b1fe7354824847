//! Names of labels, annotations and taints that Kubernetes, its autoscalers and Bellows define.

/// Node label: the node's host name.
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// Node label: the zone.
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// Node label: the region.
pub const REGION: &str = "topology.kubernetes.io/region";
/// Node label: the older name of [`ZONE`].
pub const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
/// Node label: the older name of [`REGION`].
pub const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
/// Node label: the machine type.
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
/// Node label: the older name of [`INSTANCE_TYPE`].
pub const BETA_INSTANCE_TYPE: &str = "beta.kubernetes.io/instance-type";
/// Node label: the CPU architecture.
pub const ARCH: &str = "kubernetes.io/arch";
/// Node label: the operating system.
pub const OS: &str = "kubernetes.io/os";

/// Node labels: the node runs the control plane.
pub const CONTROL_PLANE: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

/// Resource: NVIDIA's GPUs.
pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
/// Resources: every kind of GPU.
pub const GPUS: [&str; 5] =
    [NVIDIA_GPU, "amd.com/gpu", "gpu.intel.com/xe", "habana.ai/gaudi", "microsoft.com/directx"];

/// Taint: the node is being drained and deleted. The value is Unix seconds.
pub const TO_BE_DELETED: &str = "ToBeDeletedByClusterAutoscaler";
/// Taint: the node is unneeded and may be deleted soon. The value is Unix seconds.
pub const DELETION_CANDIDATE: &str = "DeletionCandidateOfClusterAutoscaler";

/// Pod annotation: `true`, `false` or `on-completion`.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// Pod annotation: local volumes, separated by commas, that need not survive.
pub const SAFE_LOCAL_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
/// Pod annotation: how old the pod must be to cause a scale-up.
pub const SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
/// Pod annotation: `true` makes it count as a DaemonSet's.
pub(crate) const DAEMON_SET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
/// Pod annotation: whether a drain evicts this DaemonSet pod.
pub const ENABLE_DS_EVICTION: &str = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
/// Pod annotation: the pod mirrors one that the kubelet runs from a file.
pub const MIRROR: &str = "kubernetes.io/config.mirror";
/// Pod annotation: where the kubelet got the pod; anything but `api` is a static pod.
pub(crate) const CONFIG_SOURCE: &str = "kubernetes.io/config.source";

/// Pod annotations: the ProvisioningRequest that it consumes, under the newer name and the older.
pub const CONSUMED_REQUEST: [&str; 2] = [
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
];
/// Pod annotations: the class of that request.
pub const REQUEST_CLASS: [&str; 2] = [
    "autoscaling.x-k8s.io/provisioning-class-name",
    "cluster-autoscaler.kubernetes.io/provisioning-class-name",
];
/// Pod annotation: its Volcano PodGroup.
pub const VOLCANO_GROUP: &str = "scheduling.k8s.io/group-name";
/// Pod annotation: its task in a Volcano Job.
pub const VOLCANO_TASK: &str = "volcano.sh/task-spec";
/// Pod label: its PodGroup of the coscheduling plugin.
pub const COSCHEDULING_GROUP: &str = "scheduling.x-k8s.io/pod-group";

/// Node annotation: `true` keeps the node.
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// Prefix of node annotations that hold up a deletion for a while.
pub const DELAY_DELETION_PREFIX: &str = "delay-deletion.cluster-autoscaler.kubernetes.io/";
/// Node annotation: someone else had cordoned the node before its drain, so it stays cordoned.
pub const WAS_CORDONED: &str = "cluster-autoscaler.kubernetes.io/cordoned-before-drain";

/// Node annotation: `true` asks for the node to be replaced.
pub const REPLACE: &str = "bellows/replace";
/// Template annotation: how many volumes each CSI driver can attach, as `DRIVER=COUNT,DRIVER=COUNT`.
pub const VOLUME_LIMITS: &str = "bellows/volume-limits";
/// Pod annotation: `true` asks that its successor be ready before it is evicted.
pub const SURGE: &str = "bellows/surge";
/// Pod label: the pod has been detached from its ReplicaSet for a surge. It holds the value of
/// [`POD_TEMPLATE_HASH`].
pub const SURGING: &str = "bellows/surging";
/// Pod label: which of a Deployment's ReplicaSets the pod belongs to.
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
/// Karpenter's annotation: `true` keeps a node, or a pod on its node. On a pod it may be a duration.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
