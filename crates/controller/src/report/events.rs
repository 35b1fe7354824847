//! Kubernetes events, under the reasons that Cluster Autoscaler's users watch for.

use std::sync::Arc;

use bellows_core::cluster::{Event, Subject};
use bellows_core::provider::ProviderError;
use bellows_core::{Node, Pod};
use bellows_planner::{
    Blocker, Cleanup, CleanupAction, DemandReport, DemandState, Notice, PRIORITY_CONFIG_MAP, Plan,
    Removal, ScaleUp, ScaleUpStatus, Stage, UnremovableReason,
};

use super::{logs, sentences};
use crate::cloud::Outage;

/// How many like pods are told the same thing at once. More would only crowd other events out.
const MOST_PODS: usize = 100;

fn normal(subject: Subject, reason: &'static str, message: String) -> Event {
    Event { subject, warning: false, reason, message }
}

fn warning(subject: Subject, reason: &'static str, message: String) -> Event {
    Event { subject, warning: true, reason, message }
}

fn to_each(
    pods: &[Arc<Pod>],
    reason: &'static str,
    message: String,
) -> impl Iterator<Item = Event> {
    pods.iter()
        .take(MOST_PODS)
        .map(move |pod| normal(Subject::Pod(pod.clone()), reason, message.clone()))
}

pub(crate) fn of_plan(plan: &Plan) -> Vec<Event> {
    let mut events: Vec<Event> = plan.notices.iter().filter_map(of_notice).collect();
    // An object that has failed is invalid only in the plan that says so in its status.
    let is_due = |it: &&DemandReport| {
        it.state == DemandState::Invalid
            && (plan.scale_down.is_some()
                || plan.writes.iter().any(|(to, _)| to.uid == it.object.uid))
    };
    let refusal = |it: &DemandReport| format!("it didn't trigger scale-up: {}", it.message);
    let invalid = plan.demands.iter().filter(is_due);
    events.extend(
        invalid.map(|it| warning(Subject::Object(it.object.clone()), "Invalid", refusal(it))),
    );
    if plan.scale_down.is_none() {
        return events;
    }
    if !plan.cluster.healthy {
        events.push(warning(Subject::Status, "ClusterUnhealthy", logs::unhealthy(plan)));
    }
    for pending in &plan.pending {
        if let ScaleUpStatus::NoGroupHelps(_)
        | ScaleUpStatus::Disputed
        | ScaleUpStatus::NotUnderstood(_)
        | ScaleUpStatus::GangWaits(_)
        | ScaleUpStatus::QueueFull(_)
        | ScaleUpStatus::ExtenderUnavailable(_) = pending.status
        {
            events.extend(to_each(
                &pending.pods,
                "NotTriggerScaleUp",
                format!("pod didn't trigger scale-up: {}", pending.status),
            ));
        }
    }
    for it in plan.demands.iter().filter(|it| it.state == DemandState::NoRoom) {
        events.push(normal(Subject::Object(it.object.clone()), "NotTriggerScaleUp", refusal(it)));
    }
    let Some(scale_down) = &plan.scale_down else { return events };
    // Only pins that stem from what we lack: the others are the pod's own choice.
    for (node, why) in &scale_down.kept {
        if let UnremovableReason::Blocked(
            pod,
            blocker @ (Blocker::UnknownFilter(_)
            | Blocker::NotUnderstood(_)
            | Blocker::CannotSurge(_)),
        ) = why
        {
            let message = format!("node {} is not removed, because this pod {blocker}", node.name);
            events.push(normal(Subject::Pod(pod.clone()), "BlocksScaleDown", message));
        }
    }
    // A rollout may have thousands of nodes in line, whose events would crowd out the others.
    let commands = scale_down.commands.iter().filter(|it| it.stage != Stage::Draining);
    let (waiting, begun): (Vec<_>, Vec<_>) = commands.partition(|it| it.stage == Stage::Waiting);
    for it in begun.into_iter().chain(waiting.into_iter().take(MOST_PODS)) {
        let reason = if it.stage == Stage::Waiting { "ReplacementWaits" } else { "Replacing" };
        events.push(normal(Subject::Node(it.node.clone()), reason, it.to_string()));
    }
    events
}

fn of_notice(notice: &Notice) -> Option<Event> {
    let priorities = Subject::ConfigMap(PRIORITY_CONFIG_MAP);
    Some(match notice {
        Notice::ScaleUpFailed(group, failure) => warning(
            Subject::Status,
            "ScaleUpFailed",
            format!("Failed adding nodes to group {group}, so it is backed off: {}: {}", failure.code, failure.message),
        ),
        Notice::ScaleUpTimedOut(group) => warning(
            Subject::Status,
            "ScaleUpTimedOut",
            format!("Nodes added to group {group} did not register within --max-node-provision-time, so it is backed off; check that its instances can join the cluster"),
        ),
        Notice::MaxNodesReached(limit) => warning(
            Subject::Status,
            "MaxNodesTotalReached",
            format!("Max total nodes in cluster reached: {limit}; pods stay pending until --max-nodes-total is raised"),
        ),
        Notice::InvalidPriorities(why) => {
            warning(priorities, "PriorityConfigMapInvalid", format!("The priority expander treats all groups alike until this is corrected: {why}"))
        }
        Notice::NoPriority(group) => warning(
            priorities,
            "PriorityConfigMapNotMatchedGroup",
            format!("Group {group} matches no pattern, so it is tried last; add a pattern to rank it"),
        ),
        Notice::NoPriorityMatches => warning(
            priorities,
            "PriorityConfigMapNoGroupMatched",
            "No group that could help matches a pattern, so all are treated alike; add a pattern to rank them".to_owned(),
        ),
        _ => return None,
    })
}

pub(crate) fn of_scale_up(
    scale_up: &ScaleUp,
    max_size: u32,
    sentence: &str,
    result: &Result<(), ProviderError>,
) -> Vec<Event> {
    let (ScaleUp { group, from, pods, .. }, to) = (scale_up, scale_up.from + scale_up.count);
    if let Err(error) = result {
        return vec![warning(
            Subject::Status,
            "FailedToScaleUpGroup",
            format!("Scale-up failed for group {group}, so it is backed off: {error}"),
        )];
    }
    let done = normal(
        Subject::Status,
        "ScaledUpGroup",
        format!(
            "Scale-up: group {group} size set to {to} instead of {from} (max: {max_size}); {sentence}"
        ),
    );
    let triggered = to_each(
        pods,
        "TriggeredScaleUp",
        format!("pod triggered scale-up: [{{{group} {from}->{to} (max: {max_size})}}]; {sentence}"),
    );
    let owners = scale_up.owners.iter().map(|owner| {
        let message = format!(
            "it triggered scale-up: [{{{group} {from}->{to} (max: {max_size})}}]; {sentence}"
        );
        normal(Subject::Object(owner.clone()), "TriggeredScaleUp", message)
    });
    std::iter::once(done).chain(triggered).chain(owners).collect()
}

pub(crate) fn of_cleanup(cleanup: &Cleanup, result: &Result<(), ProviderError>) -> Event {
    let reason_if_failed = match cleanup.action {
        CleanupAction::DecreaseTarget(_) => "FailedToRevertScaleUp",
        _ => "DeleteUnregisteredFailed",
    };
    let instances = sentences::instances(cleanup);
    match result {
        Ok(()) => normal(Subject::Status, "DeleteUnregistered", format!("Removed {instances}")),
        Err(error) => warning(
            Subject::Status,
            reason_if_failed,
            format!("Failed to remove {instances}: {error}"),
        ),
    }
}

pub(crate) fn of_removal(removal: &Removal, sentence: &str) -> [Event; 2] {
    let message = format!("Scale-down: {sentence}");
    let reason = if removal.moves.is_empty() { "ScaleDownEmpty" } else { "ScaleDown" };
    let on_node = normal(Subject::Node(removal.node.clone()), "ScaleDown", message.clone());
    [normal(Subject::Status, reason, message), on_node]
}

pub(crate) fn not_removed(removal: &Removal, sentence: String) -> Event {
    warning(Subject::Node(removal.node.clone()), "ScaleDownFailed", sentence)
}

pub(crate) fn of_outage(outage: &Outage) -> Event {
    warning(Subject::Status, "CloudProviderUnavailable", outage.to_string())
}

pub(crate) fn evicting(pod: &Arc<Pod>, Removal { node, reason, .. }: &Removal) -> Event {
    let message = format!("evicted, because its node {} is being removed as {reason}", node.name);
    normal(Subject::Pod(pod.clone()), "ScaleDown", message)
}

pub(crate) fn not_evicted(pod: &Arc<Pod>, why: &str) -> Event {
    warning(
        Subject::Pod(pod.clone()),
        "ScaleDownFailed",
        format!("could not be evicted for scale-down: {why}"),
    )
}

pub(crate) fn untainted(node: Arc<Node>) -> Event {
    normal(
        Subject::Node(node),
        "ClusterAutoscalerCleanup",
        "the node takes pods again: its drain was not finished, so its taint was removed"
            .to_owned(),
    )
}

pub(crate) fn surging(pod: &Arc<Pod>) -> Event {
    let message = "detached from its ReplicaSet, because its node is being removed; it is evicted once its successor is ready";
    normal(Subject::Pod(pod.clone()), "Surge", message.to_owned())
}

pub(crate) fn surge_given_up(pod: &Arc<Pod>) -> Event {
    let message = "given back to its ReplicaSet, because the drain of its node did not finish";
    warning(Subject::Pod(pod.clone()), "SurgeGivenUp", message.to_owned())
}
