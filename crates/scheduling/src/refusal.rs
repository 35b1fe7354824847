//! Why a pod may not run on a node.

use bellows_core::{Sym, Taint};

use crate::{DeviceShortage, Shortage};

/// Why a pod may not run on a node. When several filters object, this is the reason of one of them.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
#[allow(missing_docs, reason = "each message says it")]
pub enum Refusal {
    #[error("Bellows cannot read the pod: {0}")]
    PodNotUnderstood(Sym),
    #[error("Bellows cannot read the node: {0}")]
    NodeNotUnderstood(Sym),
    #[error("the cluster has changed since the pod was examined")]
    Outdated,
    #[error("too many pods")]
    TooManyPods,
    #[error("insufficient cpu")]
    InsufficientCpu,
    #[error("insufficient memory")]
    InsufficientMemory,
    #[error("insufficient ephemeral-storage")]
    InsufficientEphemeralStorage,
    #[error("insufficient {0}")]
    InsufficientExtended(Sym),
    #[error("node is cordoned")]
    Cordoned,
    #[error("untolerated taint {0}")]
    Taint(Taint),
    #[error("node does not match the pod's node selector or affinity")]
    NodeAffinity,
    #[error("node does not match the affinity that the scheduler profile adds")]
    AddedAffinity,
    #[error("host port {0} is in use")]
    HostPort(i32),
    #[error("node lacks the label {0}, which the pod's topology spread needs")]
    SpreadKeyMissing(Sym),
    #[error("the pod's topology spread over {0} would exceed its maxSkew")]
    SpreadSkew(Sym),
    #[error("pod affinity finds no matching pod with the same {0}")]
    PodAffinity(Sym),
    #[error("pod anti-affinity rules out a pod with the same {0}")]
    PodAntiAffinity(Sym),
    #[error("a pod with the same {0} has an anti-affinity against this one")]
    ExistingAntiAffinity(Sym),
    #[error("disk {0} is in use on the node")]
    DiskConflict(Sym),
    #[error("volume claim {0} is ReadWriteOncePod and another pod uses it")]
    ClaimInUse(Sym),
    #[error("volume claim {0} does not exist")]
    ClaimMissing(Sym),
    #[error("volume claim {0} is being deleted, has lost its volume or belongs to another pod")]
    ClaimUnusable(Sym),
    #[error("volume claim {0} is not bound to a volume")]
    ClaimUnbound(Sym),
    #[error("node does not match the node affinity of the volume of claim {0}")]
    VolumeAffinity(Sym),
    #[error("no volume can be bound or provisioned here for volume claim {0}")]
    NoVolume(Sym),
    #[error("insufficient storage capacity for volume claim {0}")]
    InsufficientStorage(Sym),
    #[error("the volume of claim {0} is in another zone")]
    VolumeZone(Sym),
    #[error("node would exceed its max volume count for the driver {0}")]
    VolumeLimit(Sym),
    #[error("resource claim {0} does not exist, or Bellows may not read it")]
    ResourceClaimMissing(Sym),
    #[error("resource claim template {0} does not exist, or Bellows may not read it")]
    ClaimTemplateMissing(Sym),
    #[error("resource claim {0} is being deleted or belongs to another pod")]
    ResourceClaimUnusable(Sym),
    #[error("resource claim {0} has devices that this node cannot reach")]
    ResourceClaimElsewhere(Sym),
    #[error("resource claim {0} is in use by as many pods as it can be")]
    ResourceClaimFull(Sym),
    #[error("a pod on the node has devices that Bellows has yet to see allocated")]
    DevicesUnaccounted,
    #[error("{0}")]
    Devices(Box<DeviceShortage>),
    #[error("{filter}: {message}")]
    Custom { filter: &'static str, message: Sym },
}

impl Refusal {
    /// The name of the scheduler plugin that refuses, or `Bellows` where the model itself declines.
    pub fn filter(&self) -> &'static str {
        match self {
            Self::PodNotUnderstood(_) | Self::NodeNotUnderstood(_) | Self::Outdated => "Bellows",
            Self::ResourceClaimMissing(_)
            | Self::ClaimTemplateMissing(_)
            | Self::ResourceClaimUnusable(_)
            | Self::ResourceClaimElsewhere(_)
            | Self::ResourceClaimFull(_)
            | Self::DevicesUnaccounted
            | Self::Devices(_) => "DynamicResources",
            Self::TooManyPods
            | Self::InsufficientCpu
            | Self::InsufficientMemory
            | Self::InsufficientEphemeralStorage
            | Self::InsufficientExtended(_) => "NodeResourcesFit",
            Self::Cordoned => "NodeUnschedulable",
            Self::Taint(_) => "TaintToleration",
            Self::NodeAffinity | Self::AddedAffinity => "NodeAffinity",
            Self::HostPort(_) => "NodePorts",
            Self::SpreadKeyMissing(_) | Self::SpreadSkew(_) => "PodTopologySpread",
            Self::PodAffinity(_) | Self::PodAntiAffinity(_) | Self::ExistingAntiAffinity(_) => {
                "InterPodAffinity"
            }
            Self::DiskConflict(_) | Self::ClaimInUse(_) => "VolumeRestrictions",
            Self::ClaimMissing(_)
            | Self::ClaimUnusable(_)
            | Self::ClaimUnbound(_)
            | Self::VolumeAffinity(_)
            | Self::NoVolume(_)
            | Self::InsufficientStorage(_) => "VolumeBinding",
            Self::VolumeZone(_) => "VolumeZone",
            Self::VolumeLimit(_) => "NodeVolumeLimits",
            Self::Custom { filter, .. } => filter,
        }
    }
}

impl Shortage {
    pub(crate) fn of(self, claim: &Sym, request: &Sym) -> Refusal {
        let (claim, request) = (claim.clone(), request.clone());
        Refusal::Devices(Box::new(DeviceShortage { claim, request, shortage: self }))
    }
}
