//! The parts of a pod's status that only descheduling reads.

use crate::{Sym, Time, api};

/// How much of each pod to keep.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Detail {
    /// What scaling needs.
    #[default]
    Compact,
    /// A [`PodDetail`] as well.
    Full,
}

/// A pod's history and health.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PodDetail {
    /// When the kubelet took it on.
    pub started: Option<Time>,
    /// `status.reason`.
    pub reason: Option<Sym>,
    /// `status.qosClass`.
    pub qos_class: Option<Sym>,
    /// The images of its regular containers.
    pub images: Vec<Sym>,
    /// Its conditions.
    pub conditions: Vec<Condition>,
    /// The containers that have restarted, are waiting or have ended.
    pub containers: Vec<ContainerDetail>,
}

/// A pod condition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition {
    /// The type.
    pub kind: Sym,
    /// `True`, `False` or `Unknown`.
    pub status: Sym,
    /// The reason.
    pub reason: Option<Sym>,
    /// When the status last changed.
    pub changed: Option<Time>,
}

/// The state of one container.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContainerDetail {
    /// Which list of the pod it is in.
    pub role: ContainerRole,
    /// How often it has restarted.
    pub restarts: i32,
    /// Why it is waiting, if it is.
    pub waiting: Option<Sym>,
    /// The reason and exit code, if it has ended.
    pub terminated: Option<(Sym, i32)>,
}

/// Which list of a pod a container is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ContainerRole {
    /// `containers`.
    Regular,
    /// `initContainers`.
    Init,
    /// `ephemeralContainers`.
    Ephemeral,
}

impl PodDetail {
    pub(super) fn from_api(api::Pod { spec, status, .. }: &api::Pod) -> Self {
        let conditions = status.conditions.iter().map(|condition| Condition {
            kind: Sym::new(&condition.kind),
            status: Sym::new(&condition.status),
            reason: Sym::non_empty(&condition.reason),
            changed: api::Time::instant(condition.last_transition_time),
        });
        let lists = [
            (ContainerRole::Regular, &status.container_statuses),
            (ContainerRole::Init, &status.init_container_statuses),
            (ContainerRole::Ephemeral, &status.ephemeral_container_statuses),
        ];
        let containers = lists.into_iter().flat_map(|(role, list)| {
            list.iter().map(move |container| ContainerDetail {
                role,
                restarts: container.restart_count,
                waiting: container.state.waiting.as_ref().map(|waiting| Sym::new(&waiting.reason)),
                terminated: container
                    .state
                    .terminated
                    .as_ref()
                    .map(|ended| (Sym::new(&ended.reason), ended.exit_code)),
            })
        });
        Self {
            started: api::Time::instant(status.start_time),
            reason: Sym::non_empty(&status.reason),
            qos_class: Sym::non_empty(&status.qos_class),
            images: spec.containers.iter().map(|container| Sym::new(&container.image)).collect(),
            conditions: conditions.collect(),
            containers: containers
                .filter(|it| it.restarts > 0 || it.waiting.is_some() || it.terminated.is_some())
                .collect(),
        }
    }
}
