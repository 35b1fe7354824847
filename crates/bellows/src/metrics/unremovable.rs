//! What keeps the nodes, by our names and by Cluster Autoscaler's.

use std::collections::BTreeMap;
use std::sync::Arc;

use bellows_core::Node;
use bellows_inspect::report::KeptReason;
use bellows_planner::{Blocker, UnremovableReason, Wait};
use prometheus::GaugeVec;

/// Counts the nodes by the reason that `explain` gives, and by what pins their pod.
pub(super) fn observe(kept: &[(Arc<Node>, UnremovableReason)], gauge: &GaugeVec) {
    let mut counts = BTreeMap::<_, u32>::new();
    for (_, why) in kept {
        let pinned =
            if let UnremovableReason::Blocked(_, it) = why { Some(blocker(it)) } else { None };
        *counts.entry((KeptReason::from(why), pinned)).or_default() += 1;
    }
    gauge.reset();
    for ((reason, blocker), count) in counts {
        let reason = serde_json::json!(reason);
        let labels = [reason.as_str(), blocker].map(Option::unwrap_or_default);
        gauge.with_label_values(&labels).set(count.into());
    }
}

fn blocker(blocker: &Blocker) -> &'static str {
    match blocker {
        Blocker::Budget { .. } | Blocker::SeveralBudgets => "DisruptionBudget",
        Blocker::NotSafeToEvict | Blocker::DoNotDisrupt => "Annotation",
        Blocker::LocalStorage(_) => "LocalStorage",
        Blocker::SystemPod => "SystemPod",
        Blocker::NoController | Blocker::ControllerGone => "NoController",
        Blocker::CustomController(_) => "CustomController",
        Blocker::TooFewReplicas => "TooFewReplicas",
        _ => "Other",
    }
}

/// The nearest name, for the `unremovable_nodes_count` metric, or our own where none is near.
pub(super) fn label(why: &UnremovableReason) -> &'static str {
    use UnremovableReason::*;
    match why {
        NotAutoscaled | InstanceGone | ControlPlane => "NotAutoscaled",
        SharedInstance(_) => "UnexpectedError",
        DisabledByFlag(_) => "ScaleDownUnreadyDisabled",
        DisabledByAnnotation(_) => "ScaleDownDisabledAnnotation",
        Leaving => "CurrentlyBeingDeleted",
        NotUnderstood(_) | GroupUnreadable | Unhealthy => "UnexpectedError",
        Utilized { .. } | Destination | InReplacement => "NotUnderutilized",
        MinSize(_) | Balanced(_) => "NodeGroupMinSizeReached",
        Limit(_) | ReplacementWaits(Wait::Limit(_)) => "MinimalResourceLimitExceeded",
        GroupNeeded | ReplacementWaits(Wait::ZeroOrMax) => "AtomicScaleDownFailed",
        Blocked(..)
        | AwaitsCompletion(_)
        | ReplacementWaits(Wait::Completion(_) | Wait::Verdict(_)) => "BlockedByPod",
        NoPlace(_) | Preference(_) | HoldsRoom(..) | ReplacementWaits(Wait::NoGroup(_)) => {
            "NoPlaceToMovePods"
        }
        DrainFailed(_) | TaintRemoved | MoveFailed(_) | NoticeWithdrawn => "RecentlyUnremovable",
        HeldByProvider(_) => "HeldByProvider",
        ReplacementWaits(_) => "ReplacementWaits",
        _ => "NotUnneededLongEnough",
    }
}
