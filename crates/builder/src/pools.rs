//! How clouds and installers mark their nodes, for reading a cluster with no provider.

/// Labels whose value names a node's group. The first that a node has counts.
pub const POOL_LABELS: &[&str] = &[
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "karpenter.sh/nodepool",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "hcloud/node-group",
    "worker.gardener.cloud/pool",
];
