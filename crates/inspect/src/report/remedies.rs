//! What an operator can do about each of the planner's reasons.

use bellows_core::keys;
use bellows_planner::{Blocker, Obstacle, ScaleUpStatus, UnremovableReason, Wait};
use bellows_scheduling::{Gap, Refusal};

pub(super) fn advice_on_pending(status: &ScaleUpStatus) -> Option<String> {
    Some(match status {
        ScaleUpStatus::GangWaits(_) => {
            "create all of its gang's members and make room for them, or lower the gang's minimum"
                .into()
        }
        ScaleUpStatus::ClusterUnhealthy => {
            "repair the unready nodes, or raise --max-total-unready-percentage".into()
        }
        ScaleUpStatus::Disputed => {
            "read the pod's FailedScheduling event, and check that --scheduler-config-file is the scheduler's".into()
        }
        ScaleUpStatus::ExtenderUnavailable(_) => "check that Bellows can reach the extender".into(),
        ScaleUpStatus::NoGroupHelps(groups) if groups.is_empty() => {
            "give the provider's flags, or describe the groups in a NodeGroups file".into()
        }
        ScaleUpStatus::QueueFull(_) => {
            "open its queue or raise the capability, or wait for the queue's other pods to finish"
                .into()
        }
        _ => return None,
    })
}

pub(super) fn advice_on_obstacle(group: &str, obstacle: &Obstacle) -> Option<String> {
    Some(match obstacle {
        Obstacle::Refused(refusal) => return advice_on_refusal(group, refusal, None),
        Obstacle::Quota(quota, resource) => {
            format!("raise the limit on {resource} of CapacityQuota {quota}")
        }
        Obstacle::MaxSize(_) => format!("raise the maximum size of {group}"),
        Obstacle::Limit(flag) => format!("raise {flag}"),
        Obstacle::BackedOff(_) => format!("mend what made the scale-up of {group} fail, or wait"),
        Obstacle::Unhealthy => format!("repair or delete the unready nodes of {group}"),
        Obstacle::Unreadable(_) => format!("check that Bellows can read {group} from the cloud"),
        Obstacle::NoTemplate => {
            format!("add one node to {group} by hand, so that Bellows can copy it")
        }
        Obstacle::AtZero => "set --scale-up-from-zero=true".into(),
        _ => return None,
    })
}

pub(super) fn advice_on_refusal(
    group: &str,
    refusal: &Refusal,
    gap: Option<&Gap>,
) -> Option<String> {
    Some(match (refusal, gap) {
        (Refusal::VolumeAffinity(claim) | Refusal::VolumeZone(claim), _) => {
            format!("add a group where the volume of claim {claim} is")
        }
        (Refusal::TooManyPods, _) => format!("let the nodes of {group} run more pods"),
        (_, Some(Gap::Amount { resource, free: 0, .. })) => {
            format!("add a group whose nodes have {resource}")
        }
        (_, Some(Gap::Amount { resource, .. })) => {
            format!("lower the pod's request for {resource}, or add a group of larger nodes")
        }
        (Refusal::NodeAffinity, Some(Gap::Label { required, .. })) => format!(
            "change what the pod requires of {}, or add a group whose nodes match it",
            required.key
        ),
        (Refusal::Taint(taint), _) => format!("give the pod a toleration for {taint}"),
        (Refusal::ClaimMissing(claim), _) => format!("create the PersistentVolumeClaim {claim}"),
        (Refusal::SpreadKeyMissing(key), _) => format!("give the nodes of {group} the label {key}"),
        (Refusal::SpreadSkew(key), _) => {
            format!("let a group grow in the emptiest {key}, or loosen the pod's topology spread")
        }
        _ => return None,
    })
}

pub(super) fn remedy(why: &UnremovableReason) -> Option<String> {
    let safe = keys::SAFE_TO_EVICT;
    Some(match why {
        UnremovableReason::NotAutoscaled => {
            "if it is meant to be autoscaled, add its group to those that the provider manages".into()
        }
        UnremovableReason::DisabledByFlag(flag) => format!("set {flag}=true"),
        UnremovableReason::DisabledByAnnotation(key) => format!("remove its annotation {key}"),
        UnremovableReason::HeldByProvider(_) => {
            "lift that hold in the cloud, or grant the provider the right that it lacks".into()
        }
        UnremovableReason::ReplacementWaits(wait) => remedy_for_wait(wait)?,
        UnremovableReason::Unhealthy => {
            "repair the unready nodes, or raise --max-total-unready-percentage".into()
        }
        UnremovableReason::Utilized { .. } => {
            "lower its pods' requests, or raise --scale-down-utilization-threshold (for GPUs, --scale-down-gpu-utilization-threshold)".into()
        }
        UnremovableReason::MinSize(_) => "lower its group's minimum size".into(),
        UnremovableReason::Limit(flag) => format!("lower the minimum of {flag}"),
        UnremovableReason::NoPlace(pod) => {
            format!("make room for {pod} elsewhere, or loosen its constraints")
        }
        UnremovableReason::Preference(pod) => {
            format!("loosen the preferred anti-affinity or spread of {pod}")
        }
        UnremovableReason::HoldsRoom(kind, name) => {
            format!("make room for {kind} {name} elsewhere, or shrink or delete it")
        }
        UnremovableReason::InstanceGone => "delete the Node object".into(),
        UnremovableReason::SharedInstance(_) => "delete the Node object that is left over".into(),
        UnremovableReason::Frozen => remedy_for_wait(&Wait::Frozen)?,
        UnremovableReason::AwaitsTurn => remedy_for_wait(&Wait::Turn)?,
        UnremovableReason::AwaitsCompletion(pod) => remedy_for_wait(&Wait::Completion(pod.clone()))?,
        UnremovableReason::GroupUnreadable => "check that Bellows can reach the cloud".into(),
        UnremovableReason::OutsideWindow(next) => {
            remedy_for_wait(&Wait::Window(*next))?
        }
        UnremovableReason::UnneededUntil(_) | UnremovableReason::ReplaceableUntil(_) => {
            "wait, or shorten --scale-down-unneeded-time (for an unready node, --scale-down-unready-time)".into()
        }
        UnremovableReason::CoolingDown(flag, _) => format!("wait, or shorten {flag}"),
        UnremovableReason::Blocked(pod, blocker) => match blocker {
            Blocker::Budget(name) => {
                format!("add ready replicas, or let the PodDisruptionBudget {name} allow a disruption")
            }
            Blocker::Gang(name) => format!("wait for the gang {name} to finish, or stop it"),
            Blocker::SharedClaim(claim) => {
                format!("stop the pods that share resource claim {claim}, or give each its own")
            }
            Blocker::DoNotDisrupt => {
                format!("remove the annotation {} from {pod}", keys::DO_NOT_DISRUPT)
            }
            Blocker::CannotSurge(_) => format!(
                "let a second pod run beside {pod}, or remove its annotation {} and accept the downtime",
                keys::SURGE
            ),
            Blocker::Surging => format!("wait, or check that Bellows may update {pod}"),
            Blocker::SeveralBudgets => format!("leave only one budget that selects {pod}"),
            Blocker::ControllerGone => format!("delete {pod}"),
            Blocker::TooFewReplicas => "add replicas, or lower --min-replica-count".into(),
            Blocker::SystemPod => format!("give {pod} a disruption budget"),
            // The annotation takes one list, so it must name the volumes that it names already too.
            Blocker::LocalStorage(_) => {
                let volumes = Vec::from_iter(pod.class.local_volumes.iter().map(|it| it.as_str()));
                let key = keys::SAFE_LOCAL_VOLUMES;
                format!("if that data may be lost, annotate {pod} with {key}={}", volumes.join(","))
            }
            Blocker::NotSafeToEvict
            | Blocker::NoController
            | Blocker::CustomController(_)
            | Blocker::UnknownFilter(_) => format!("annotate {pod} with {safe}=true, or delete it"),
            _ => return None,
        },
        _ => return None,
    })
}

fn remedy_for_wait(wait: &Wait) -> Option<String> {
    Some(match wait {
        Wait::Until(_) => "wait, or use `bellows replace` to have it replaced now".into(),
        Wait::Turn => {
            "wait, or raise --max-drain-parallelism or the disruption budgets of --config".into()
        }
        Wait::Frozen => "raise the disruption budget of 0 nodes in --config".into(),
        Wait::Window(None) => "widen the disruption windows of --config".into(),
        Wait::Window(_) => "wait, or widen the disruption windows of --config".into(),
        Wait::NoGroup(_) => {
            "let a group that suits its pods grow by a node, or make room for them elsewhere".into()
        }
        Wait::Epidemic { among, .. } => {
            format!(
                "find what is wrong with the nodes of {among}, or use `bellows replace` on some of them"
            )
        }
        Wait::BackedOff(_) => {
            "find why its group's new nodes have the same fault, or use `bellows replace` on it"
                .into()
        }
        Wait::Unready => "wait until it is ready, or use `bellows replace` on it".into(),
        Wait::ZeroOrMax => "let its group scale to zero, so that it gets new nodes".into(),
        Wait::Verdict(_) => "wait, or check that the scheduler's extenders answer".into(),
        Wait::Limit(flag) => format!("lower the minimum of {flag}"),
        Wait::Completion(pod) => format!("wait for {pod} to finish, or delete it"),
        _ => return None,
    })
}
