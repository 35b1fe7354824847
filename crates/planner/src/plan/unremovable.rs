//! Why a node stays.

use std::sync::Arc;

use bellows_core::keys::{self, SAFE_TO_EVICT};
use bellows_core::{Pod, Sym, Time};

/// What keeps a node.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum UnremovableReason {
    /// It is in no node group.
    #[error("it is in no node group that Bellows manages")]
    NotAutoscaled,
    /// This flag turns its removal off.
    #[error("its removal is turned off by {0}=false")]
    DisabledByFlag(&'static str),
    /// This annotation turns its removal off.
    #[error("it has the annotation {0}=true")]
    DisabledByAnnotation(&'static str),
    /// It is being removed already.
    #[error("it is being removed already")]
    Leaving,
    /// It is still starting, or is suspended.
    #[error("it is still starting, or is suspended")]
    NotRunning,
    /// Its object could not be read.
    #[error("Bellows cannot read its Node object: {0}")]
    NotUnderstood(Sym),
    /// The cloud could not say how large its group is.
    #[error("the size of its group could not be read from the cloud")]
    GroupUnreadable,
    /// So many nodes are unready that the fault is unlikely to be theirs.
    #[error("no node is removed while too many are unready (--max-total-unready-percentage)")]
    Unhealthy,
    /// Pods ask for more of it than the threshold.
    #[error("its pods request {:.0}% of it, above the utilization threshold of {:.0}%", .utilization * 100.0, .threshold * 100.0)]
    Utilized {
        /// The share that pods ask for.
        utilization: f64,
        /// The threshold.
        threshold: f64,
    },
    /// Its group is at its minimum size.
    #[error("without it its group would be below its minimum size of {0}")]
    MinSize(u32),
    /// Without it the cluster would fall below the minimum that this flag sets.
    #[error("without it the cluster would be below the minimum of {0}")]
    Limit(&'static str),
    /// Its group is only ever empty or full, and another of its nodes is needed.
    #[error("its group scales only to zero or to its maximum, and another of its nodes is needed")]
    GroupNeeded,
    /// A pod may not be evicted.
    #[error("pod {0} {1}")]
    Blocked(Arc<Pod>, Blocker),
    /// A pod fits on no other node.
    #[error("pod {0} fits on no other node")]
    NoPlace(Arc<Pod>),
    /// It has room that is kept for an object of this kind and name, and no other node has.
    #[error("it holds room for {0} {1}")]
    HoldsRoom(Sym, Sym),
    /// A pending pod, or one from a node that goes, is counted on to land here.
    #[error("its free room is needed for pods that are pending, or that must leave other nodes")]
    Destination,
    /// Someone took the taint off it during its drain.
    #[error("its taint {} was removed during the drain", keys::TO_BE_DELETED)]
    TaintRemoved,
    /// The last attempt to drain or replace it failed, and the next waits until this time.
    #[error("the last attempt to remove it failed, and the next waits until {0}")]
    DrainFailed(Time),
    /// It is unneeded, and must stay so until this time.
    #[error("it has not been unneeded for long enough, and is not removed before {0}")]
    UnneededUntil(Time),
    /// It is unneeded, but the delay that this flag sets lasts until this time.
    #[error("scale-down is paused by {0} until {1}")]
    CoolingDown(&'static str, Time),
    /// It is unneeded, and waits for this pod to finish.
    #[error("pod {0} must finish first")]
    AwaitsCompletion(Arc<Pod>),
    /// It is unneeded, and waits for other removals to end.
    #[error("other removals must end first")]
    AwaitsTurn,
    /// It could go, but no maintenance window allows that before this time, or ever.
    #[error("no maintenance window allows its removal{}", next_window(*.0))]
    OutsideWindow(Option<Time>),
    /// A budget allows none of its group to go for its reason.
    #[error("a disruption budget of 0 nodes in --config forbids its removal")]
    Frozen,
    /// Others could take its place, and are bought if that stays so until this time.
    #[error("it looks worth replacing (--consolidation), which is not tried before {0}")]
    ReplaceableUntil(Time),
    /// It waits for its replacement, or is a replacement that waits for its pods.
    #[error("it is part of a replacement that is under way")]
    InReplacement,
    /// The cloud no longer has its machine.
    #[error("the cloud no longer has its machine")]
    InstanceGone,
    /// This other node has the same provider id, so deleting the machine could take both.
    #[error("node {0} has the same provider id")]
    SharedInstance(Sym),
    /// It runs the control plane.
    #[error("it runs the control plane")]
    ControlPlane,
    /// A pod fits elsewhere only against its preferred anti-affinity or its `ScheduleAnyway` spread.
    #[error("pod {0} fits elsewhere only against its preferred anti-affinity or spread")]
    Preference(Arc<Pod>),
    /// Its group is smaller than this similar one, and `--balance-similar-node-groups` is on.
    #[error(
        "the similar group {0} is larger, and must shrink first (--balance-similar-node-groups)"
    )]
    Balanced(Sym),
    /// The last time that this pod's workload was moved, it needed a new node.
    #[error(
        "a pod like {0} needed a new node when it was last evicted, so its workload is left alone for a while"
    )]
    MoveFailed(Arc<Pod>),
    /// This scan ran out of work before it came to the node.
    #[error("this scan had no time left to examine it")]
    NotExamined,
    /// The provider would not delete its instance, for this reason.
    #[error("its machine cannot be deleted now: {0}")]
    HeldByProvider(Sym),
    /// The notice of its interruption was withdrawn during its drain.
    #[error("it is no longer being interrupted")]
    NoticeWithdrawn,
    /// It is due to be replaced, and that cannot begin yet.
    #[error("it is to be replaced, but {0}")]
    ReplacementWaits(Wait),
}

/// Why the replacement of a node has not begun.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Wait {
    /// It is not due until this time.
    #[error("not before {0}")]
    Until(Time),
    /// Other removals use up a budget, or the parallelism that the flags allow.
    #[error("other removals must end first")]
    Turn,
    /// A budget allows none of its group to go for its reason.
    #[error("a disruption budget of 0 nodes in --config forbids that")]
    Frozen,
    /// No window allows it before this time, or ever.
    #[error("no maintenance window allows that{}", next_window(*.0))]
    Window(Option<Time>),
    /// Pending pods get their nodes first.
    #[error("pending pods get their nodes first")]
    ScaleUp,
    /// Nothing that can be bought would take its pods. Its own group cannot, for this reason.
    #[error("no group can take its pods; its own cannot: {0}")]
    NoGroup(String),
    /// So many nodes are sick that the cause is unlikely to be their machines.
    #[error(
        "{sick} of the {total} nodes of {among} are unhealthy, which is too many to repair any"
    )]
    Epidemic {
        /// How many are sick.
        sick: usize,
        /// Out of how many.
        total: usize,
        /// The group, or the cluster.
        among: Sym,
    },
    /// It is newer than the last replacements in its group for the same reason, which may not have helped.
    #[error("it is new itself, and its group's replacements are backed off until {0}")]
    BackedOff(Time),
    /// It is not ready, and is left to `--scale-down-unready-time`.
    #[error("it is not ready")]
    Unready,
    /// Its group cannot swap one node for another.
    #[error("its group scales only to zero or to its maximum")]
    ZeroOrMax,
    /// This pod must be left to finish.
    #[error("pod {0} must finish first")]
    Completion(Arc<Pod>),
    /// The cluster is below the minimum that this flag sets, so that no node may be deleted.
    #[error("even with its replacement the cluster would be below the minimum of {0}")]
    Limit(&'static str),
    /// No extender has said where this pod may go.
    #[error("pod {0} {why}", why = Blocker::NoVerdict)]
    Verdict(Arc<Pod>),
}

fn next_window(opens: Option<Time>) -> String {
    opens.map_or(" on any day of the week".to_owned(), |at| {
        format!(" until the next opens, at {at}")
    })
}

impl UnremovableReason {
    /// The pod that keeps the node, if one does.
    pub fn pod(&self) -> Option<&Arc<Pod>> {
        match self {
            Self::Blocked(pod, _)
            | Self::NoPlace(pod)
            | Self::AwaitsCompletion(pod)
            | Self::MoveFailed(pod)
            | Self::Preference(pod)
            | Self::ReplacementWaits(Wait::Completion(pod) | Wait::Verdict(pod)) => Some(pod),
            _ => None,
        }
    }

    /// Whether an unneeded node would wait for ever, unless the config changes.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Frozen | Self::OutsideWindow(None))
    }

    /// When it ends by itself, if that is known.
    pub fn until(&self) -> Option<Time> {
        match self {
            Self::UnneededUntil(at)
            | Self::ReplaceableUntil(at)
            | Self::CoolingDown(_, at)
            | Self::DrainFailed(at)
            | Self::ReplacementWaits(Wait::Until(at) | Wait::BackedOff(at)) => Some(*at),
            Self::OutsideWindow(at) | Self::ReplacementWaits(Wait::Window(at)) => *at,
            _ => None,
        }
    }

    /// Whether the node only waits to be removed.
    pub fn is_unneeded(&self) -> bool {
        matches!(
            self,
            Self::UnneededUntil(_)
                | Self::CoolingDown(..)
                | Self::AwaitsCompletion(_)
                | Self::AwaitsTurn
                | Self::OutsideWindow(_)
                | Self::Frozen
        )
    }
}

/// Why a pod may not be evicted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Blocker {
    /// Nothing would recreate it.
    #[error("has no controller to recreate it; {SAFE_TO_EVICT}=true would let it go")]
    NoController,
    /// Its controller is of this kind, which may not recreate it.
    #[error(
        "belongs to a {0}, which may not recreate it (--skip-nodes-with-custom-controller-pods)"
    )]
    CustomController(Sym),
    /// Its controller is gone.
    #[error("belongs to a controller that no longer exists")]
    ControllerGone,
    /// Its controller has fewer replicas than `--min-replica-count`.
    #[error("belongs to a controller with fewer replicas than --min-replica-count")]
    TooFewReplicas,
    /// It is in kube-system and has no disruption budget.
    #[error("is in kube-system and has no disruption budget (--skip-nodes-with-system-pods)")]
    SystemPod,
    /// Its annotation forbids it.
    #[error("has the annotation {SAFE_TO_EVICT}=false")]
    NotSafeToEvict,
    /// Karpenter's annotation forbids it.
    #[error("has the annotation {}", keys::DO_NOT_DISRUPT)]
    DoNotDisrupt,
    /// It asks for a surge, which cannot work for this reason.
    #[error("has the annotation {surge}, but {0}", surge = keys::SURGE)]
    CannotSurge(Sym),
    /// An earlier surge left it detached from its ReplicaSet.
    #[error("is being given back to its ReplicaSet, after a surge that did not finish")]
    Surging,
    /// It keeps data in this volume, on the node.
    #[error("keeps data on the node, in volume {0} (--skip-nodes-with-local-storage)")]
    LocalStorage(Sym),
    /// This disruption budget allows no eviction.
    #[error("is protected by disruption budget {0}, which allows no eviction")]
    Budget(Sym),
    /// Several disruption budgets cover it, so the API server refuses every eviction.
    #[error("is covered by several disruption budgets, so it cannot be evicted")]
    SeveralBudgets,
    /// Its scheduler runs this filter, which is not modelled.
    #[error(
        "is scheduled with the filter {0}, which Bellows cannot simulate; {SAFE_TO_EVICT}=true would let it go"
    )]
    UnknownFilter(Sym),
    /// Its scheduler's extenders have not said where it may go.
    #[error("needs the verdict of a scheduler extender, which has not answered")]
    NoVerdict,
    /// It is a member of this gang, whose other members would stop too.
    #[error("is a member of the gang {0}, which its eviction would stop")]
    Gang(Sym),
    /// It shares this resource claim with other pods, and they might not all move.
    #[error("shares resource claim {0} with pods that might not all be able to follow it")]
    SharedClaim(Sym),
    /// We cannot tell where it fits.
    #[error("is not evicted, since Bellows cannot tell where it would fit: {0}")]
    NotUnderstood(Sym),
}
