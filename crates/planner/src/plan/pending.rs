//! What becomes of pending pods.

use std::fmt;
use std::sync::Arc;

use bellows_core::provider::GroupId;
use bellows_core::{Pod, Sym, Time};
use bellows_scheduling::Refusal;

use super::BackoffReport;

/// Pending pods that are alike and have the same status.
#[derive(Debug, Clone)]
pub struct PendingPods {
    /// The pods.
    pub pods: Vec<Arc<Pod>>,
    /// What becomes of them.
    pub status: ScaleUpStatus,
}

/// What becomes of a pending pod.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum ScaleUpStatus {
    /// It fits on a node that is ready.
    FitsExisting,
    /// It waits for a node that is on its way.
    AwaitsNode,
    /// This plan buys a node for it.
    TriggersScaleUp(GroupId),
    /// The scheduler is expected to give the room that is being bought to other pods first. A node
    /// for it is bought once that has happened, when they can no longer take or waste its room.
    NextRound,
    /// It is too young to buy a node until this time.
    TooNew(Time),
    /// It waits for the answer of a scheduler extender or the gRPC expander.
    AwaitsAnswer,
    /// One of its scheduler's extenders does not answer.
    ExtenderUnavailable(Sym),
    /// The scheduler keeps refusing it where we predict that it fits.
    Disputed,
    /// It is of a kind that buys no node.
    Ignored(&'static str),
    /// We cannot tell where it fits.
    NotUnderstood(Sym),
    /// Its gang gets no nodes, for this reason.
    GangWaits(Sym),
    /// Its Volcano queue has no room for it, for this reason.
    QueueFull(Sym),
    /// Too many nodes are unready to scale.
    ClusterUnhealthy,
    /// No group can help, each for its own reason.
    NoGroupHelps(Vec<(GroupId, Obstacle)>),
}

impl ScaleUpStatus {
    /// Whether a node for the pod exists or is bought, or a group that suits it has been found.
    pub fn has_room(&self) -> bool {
        matches!(
            self,
            Self::FitsExisting | Self::AwaitsNode | Self::TriggersScaleUp(_) | Self::NextRound
        )
    }
}

impl fmt::Display for ScaleUpStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FitsExisting => f.write_str("fits on an existing node"),
            Self::AwaitsNode => f.write_str("waits for a node that is on its way"),
            Self::TriggersScaleUp(group) => write!(f, "gets a new node in {group}"),
            Self::NextRound => f.write_str("needs a later scale-up, since other pods are expected to take the nodes of this one"),
            Self::TooNew(until) => write!(f, "triggers no scale-up before {until}, since it is new (--new-pod-scale-up-delay, or its annotation)"),
            Self::AwaitsAnswer => f.write_str("waits for the answer of a scheduler extender or the gRPC expander"),
            Self::ExtenderUnavailable(why) => write!(f, "its scheduler's extender is unavailable: {why}"),
            Self::Disputed => f.write_str(
                "the scheduler and the autoscaler disagree: the pod should fit but stays pending, so buying is backed off",
            ),
            Self::Ignored(why) => f.write_str(why),
            Self::NotUnderstood(what) => write!(f, "Bellows cannot tell where it would fit: {what}"),
            Self::GangWaits(why) => write!(f, "its gang gets no nodes: {why}"),
            Self::QueueFull(why) => f.write_str(why),
            Self::ClusterUnhealthy => f.write_str("no group grows while too many nodes are unready (--max-total-unready-percentage)"),
            Self::NoGroupHelps(obstacles) if obstacles.is_empty() => f.write_str("there are no node groups"),
            Self::NoGroupHelps(obstacles) => {
                let mut by_obstacle: Vec<(&Obstacle, Vec<&str>)> = Vec::new();
                for (group, obstacle) in obstacles {
                    match by_obstacle.iter_mut().find(|(known, _)| *known == obstacle) {
                        Some((_, groups)) => groups.push(group),
                        None => by_obstacle.push((obstacle, vec![group])),
                    }
                }
                let parts = by_obstacle.iter().map(|(obstacle, groups)| match groups.len() {
                    1..=3 => format!("{}: {obstacle}", groups.join(", ")),
                    count => format!("{count} groups: {obstacle}"),
                });
                f.write_str(&parts.collect::<Vec<_>>().join("; "))
            }
        }
    }
}

/// Why a group does not grow for a pod.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Obstacle {
    /// The scheduler would not put the pod on its next node.
    #[error("{0}")]
    Refused(Refusal),
    /// A scheduler extender would not.
    #[error("refused by a scheduler extender: {0}")]
    Extender(Sym),
    /// It is at its maximum size.
    #[error("max node group size reached ({0})")]
    MaxSize(u32),
    /// One more node would cross the limit that this flag sets.
    #[error("the limit of {0} is reached")]
    Limit(&'static str),
    /// One more node would cross this CapacityQuota's limit on this resource.
    #[error("CapacityQuota {0} allows no more {1}")]
    Quota(Sym, Sym),
    /// It failed recently.
    #[error("in backoff after failed scale-up until {} ({})", .0.until, .0.failure.message)]
    BackedOff(Box<BackoffReport>),
    /// Too many of its nodes are unready.
    #[error("too many of its nodes are unready")]
    Unhealthy,
    /// The cloud could not say how large it is.
    #[error("its size could not be read: {0}")]
    Unreadable(Sym),
    /// Nothing says what its nodes look like.
    #[error("it has no ready node, and the provider gives no template")]
    NoTemplate,
    /// It is empty, and `--scale-up-from-zero` is off.
    #[error("it is empty and --scale-up-from-zero is off")]
    AtZero,
    /// It suits the pod alone, and was passed over.
    #[error(
        "the gRPC expander did not choose it, or the pods that must share a node do not fit on one"
    )]
    NotChosen,
}
