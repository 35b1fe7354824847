//! What a drain does with each pod, and which pods forbid one.

use bellows_core::pod::Owner;
use bellows_core::{Pod, keys};
use bellows_scheduling::Snapshot;

use super::surge;
use crate::input::Input;
use crate::objections::Objections;
use crate::plan::Blocker;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Role {
    /// It dies with the node.
    Exempt,
    /// It dies with the node, but may be evicted first to stop cleanly.
    Daemon,
    /// It is terminating, and must be waited for.
    Stopping,
    /// It must be evicted, and needs a place.
    Moves,
    /// It must be left to finish.
    Finishes,
    Blocks(Blocker),
}

pub(super) fn role(pod: &Pod, snapshot: &Snapshot, input: &Input<'_>) -> Role {
    check_role(pod, snapshot, input, &mut Err).unwrap_or_else(Role::Blocks)
}

/// The role that the pod has but for its blockers, which go to `object`.
pub(super) fn check_role(
    pod: &Pod,
    snapshot: &Snapshot,
    input: &Input<'_>,
    object: &mut impl Objections<Blocker>,
) -> Result<Role, Blocker> {
    let class = &pod.class;
    if class.is_static || pod.is_finished() || pod.is_stuck_terminating(input.now) {
        return Ok(Role::Exempt);
    }
    if class.is_daemon() {
        return Ok(Role::Daemon);
    }
    if let Some(what) = &class.not_understood {
        return Err(Blocker::NotUnderstood(what.clone()));
    }
    if input.is_expendable(pod) {
        return Ok(Role::Exempt);
    }
    if pod.is_terminating() {
        return Ok(Role::Stopping);
    }
    if class.is_surging() {
        return Err(Blocker::Surging);
    }
    // On a node that is down it has stopped already.
    let is_running = || {
        pod.node
            .as_ref()
            .and_then(|it| snapshot.node_id(it))
            .is_some_and(|id| snapshot.node(id).ready)
    };
    if let Some(gang) = snapshot.gang_of(pod).filter(|_| is_running()) {
        object(Blocker::Gang(gang.clone()))?;
    }
    if let Err(refusal) = snapshot.check_claims_of_successor(pod) {
        object(Blocker::NotUnderstood(refusal.to_string().into()))?;
    }
    if pod.is_do_not_disrupt(input.now) {
        object(Blocker::DoNotDisrupt)?;
    }
    let consent = class.annotations.get(keys::SAFE_TO_EVICT);
    match consent {
        Some("on-completion") => return Ok(Role::Finishes),
        Some("false") => object(Blocker::NotSafeToEvict)?,
        _ => {}
    }
    lost_controller(pod, snapshot, input).map_or(Ok(()), &mut *object)?;
    if !matches!(consent, Some("true" | "false")) {
        check_without_consent(pod, snapshot, input, object)?;
    }
    if input.surges(pod)
        && is_running()
        && let Some(why) = surge::refusal(pod, snapshot)
    {
        object(Blocker::CannotSurge(why))?;
    }
    Ok(Role::Moves)
}

impl Blocker {
    /// Whether it only guards against a disruption that could be avoided, which an interruption cannot.
    pub(super) fn yields_to_interruption(&self) -> bool {
        matches!(
            self,
            Self::CustomController(_)
                | Self::TooFewReplicas
                | Self::SystemPod
                | Self::LocalStorage(_)
                | Self::UnknownFilter(_)
                | Self::CannotSurge(_)
        )
    }
}

fn is_built_in(owner: &Owner) -> bool {
    matches!(
        (owner.api_version.as_str(), owner.kind.as_str()),
        ("v1", "ReplicationController")
            | ("apps/v1", "ReplicaSet" | "StatefulSet")
            | ("batch/v1", "Job")
    )
}

fn lost_controller(pod: &Pod, snapshot: &Snapshot, input: &Input<'_>) -> Option<Blocker> {
    let settings = &input.settings.scale_down;
    let owner = pod
        .class
        .controller()
        .filter(|owner| settings.skip_custom_controller_pods && is_built_in(owner))?;
    let Some(workload) = snapshot.workload(pod.namespace(), owner) else {
        return Some(Blocker::ControllerGone);
    };
    let is_too_small = owner.kind != "StatefulSet"
        && workload.replicas.is_some_and(|replicas| replicas < settings.min_replicas);
    is_too_small.then_some(Blocker::TooFewReplicas)
}

/// What `safe-to-evict: "true"` overrides.
fn check_without_consent(
    pod: &Pod,
    snapshot: &Snapshot,
    input: &Input<'_>,
    object: &mut impl Objections<Blocker>,
) -> Result<(), Blocker> {
    let (class, settings) = (&pod.class, &input.settings.scale_down);
    match class.controller() {
        None => object(Blocker::NoController)?,
        Some(owner) if settings.skip_custom_controller_pods && !is_built_in(owner) => {
            object(Blocker::CustomController(owner.kind.clone()))?;
        }
        Some(_) => {}
    }
    if settings.skip_system_pods
        && class.namespace == "kube-system"
        && input.now.since(pod.created) < settings.system_pod_timeout
        && snapshot.budgets_of(pod).next().is_none()
    {
        object(Blocker::SystemPod)?;
    }
    let disposable = class.annotations.get(keys::SAFE_LOCAL_VOLUMES).unwrap_or_default();
    for volume in class.local_volumes.iter().filter(|_| settings.skip_local_storage) {
        if !disposable.split(',').any(|name| *volume == name.trim()) {
            object(Blocker::LocalStorage(volume.clone()))?;
        }
    }
    let mut missing = snapshot.profiles().missing_filters(class).iter();
    missing.try_for_each(|filter| object(Blocker::UnknownFilter(filter.clone())))
}
