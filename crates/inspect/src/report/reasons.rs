//! The stable names of the planner's reasons.

use bellows_planner::{
    Blocker, CleanupAction, DemandState, Obstacle, RemovalReason, ScaleUpStatus, Stage,
    UnremovableReason, Wait,
};
use schemars::JsonSchema;
use serde::Serialize;

/// Declares a string whose set of values may grow, each named after a variant of the planner's.
macro_rules! open_enums {
    ($($(#[$doc:meta])* $name:ident from $source:ident: $($variant:ident $({$field:tt: $only:pat})? $value:literal)*;)*) => {$(
        $(#[$doc])*
        /// More values may be added.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
        #[schemars(extend("x-extensible-enum" = [$($value,)* "Other"]))]
        pub struct $name(pub(super) &'static str);

        impl From<&$source> for $name {
            fn from(source: &$source) -> Self {
                #[allow(unreachable_patterns, reason = "only some sources are non-exhaustive")]
                Self(match source {
                    $($source::$variant { $($field: $only,)? .. } => $value,)*
                    _ => "Other",
                })
            }
        }
    )*};
}

open_enums! {
    /// Why a node goes.
    RemovalKind from RemovalReason:
        Empty "Empty" Underutilized "Underutilized" Unready "Unready"
        Consolidated "Consolidated" Expired "Expired" Requested "Requested" Drifted "Drifted"
        Unhealthy "Unhealthy" Interrupted "Interrupted";
    /// How far a node that is to go has come.
    CommandStage from Stage:
        Waiting "Waiting" Launching "Launching" Ready "Ready" Draining "Draining";
    /// How a purchase is given up.
    CleanupKind from CleanupAction:
        DeleteFailed "DeleteFailed" DeleteUnregistered "DeleteUnregistered"
        DecreaseTarget "DecreaseTarget";
    /// What becomes of a pending pod.
    PendingReason from ScaleUpStatus:
        FitsExisting "FitsExisting" AwaitsNode "AwaitsNode" TriggersScaleUp "TriggersScaleUp"
        TooNew "TooNew" AwaitsAnswer "AwaitsAnswer" ExtenderUnavailable "ExtenderUnavailable"
        Disputed "Disputed" Ignored "Ignored" NotUnderstood "NotUnderstood"
        ClusterUnhealthy "ClusterUnhealthy" NoGroupHelps "NoGroupHelps" NextRound "NextRound"
        GangWaits "GangWaits" QueueFull "QueueFull";
    /// What becomes of an object that asks for room.
    DemandReason from DemandState:
        HasRoom "HasRoom" TriggersScaleUp "TriggersScaleUp" AwaitsNodes "AwaitsNodes"
        NoRoom "NoRoom" Waiting "Waiting" Invalid "Invalid" Finished "Finished";
    /// Why a group does not grow for a pod.
    ObstacleReason from Obstacle:
        Refused "DoesNotFit" Extender "Extender" MaxSize "MaxSize" Limit "Limit"
        BackedOff "BackedOff" Unhealthy "Unhealthy" Unreadable "Unreadable"
        NoTemplate "NoTemplate" AtZero "AtZero" NotChosen "NotChosen" Quota "Quota";
    /// What keeps a node.
    KeptReason from UnremovableReason:
        NotAutoscaled "NotAutoscaled" DisabledByFlag "DisabledByFlag"
        DisabledByAnnotation "DisabledByAnnotation" Leaving "Leaving" NotRunning "NotRunning"
        NotUnderstood "NotUnderstood" GroupUnreadable "GroupUnreadable"
        Unhealthy "ClusterUnhealthy" Utilized "Utilized" MinSize "MinSize" Limit "Limit"
        Blocked {1: Blocker::Gang(_)} "GangMember" Blocked {1: Blocker::SharedClaim(_)} "SharedClaim"
        Blocked {1: Blocker::DoNotDisrupt} "DoNotDisrupt"
        Blocked {1: Blocker::CannotSurge(_)} "CannotSurge" Blocked {1: Blocker::Surging} "Surging"
        GroupNeeded "GroupNeeded" Blocked "BlockedByPod" NoPlace "NoPlace"
        Destination "Destination" TaintRemoved "TaintRemoved" DrainFailed "DrainFailed"
        UnneededUntil "Unneeded" CoolingDown "CoolingDown" AwaitsCompletion "AwaitsCompletion"
        AwaitsTurn "AwaitsTurn" OutsideWindow "OutsideWindow" ReplaceableUntil "Replaceable"
        Frozen "Frozen"
        InReplacement "InReplacement" InstanceGone "InstanceGone" SharedInstance "SharedInstance"
        ControlPlane "ControlPlane" Preference "Preference" Balanced "Balanced"
        MoveFailed "MoveFailed" NotExamined "NotExamined" HoldsRoom "HoldsRoom"
        HeldByProvider "HeldByProvider" NoticeWithdrawn "NoticeWithdrawn"
        ReplacementWaits {0: Wait::Until(_)} "ReplacementNotDue"
        ReplacementWaits {0: Wait::Turn | Wait::ScaleUp} "ReplacementAwaitsTurn"
        ReplacementWaits {0: Wait::Frozen} "ReplacementFrozen"
        ReplacementWaits {0: Wait::Window(_)} "ReplacementOutsideWindow"
        ReplacementWaits {0: Wait::NoGroup(_)} "ReplacementHasNoGroup"
        ReplacementWaits {0: Wait::Epidemic { .. }} "TooManySick"
        ReplacementWaits {0: Wait::BackedOff(_)} "ReplacementBackedOff"
        ReplacementWaits {0: Wait::Unready} "ReplacementAwaitsReadiness"
        ReplacementWaits {0: Wait::ZeroOrMax} "ReplacementInZeroOrMaxGroup"
        ReplacementWaits {0: Wait::Completion(_)} "ReplacementAwaitsCompletion"
        ReplacementWaits {0: Wait::Verdict(_)} "ReplacementAwaitsExtender"
        ReplacementWaits {0: Wait::Limit(_)} "ReplacementBelowLimit"
        ReplacementWaits "ReplacementWaits";
}
