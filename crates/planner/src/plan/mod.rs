//! The planner's answer: every decision, each with its reason.

mod commands;
mod demands;
mod diagnosis;
mod pending;
mod report;
mod unremovable;

use std::sync::Arc;

use bellows_core::cluster::{NodeEdit, Write};
use bellows_core::demand::Meta;
use bellows_core::extender::Question;
use bellows_core::provider::{Failure, GroupId, InstanceRef};
use bellows_core::{Node, Pod, Sym, Time};

use crate::settings::RemovalReason;

pub use commands::{CommandReport, Stage};
pub use demands::{DemandReport, DemandState, QuotaReport};
pub use diagnosis::{Diagnosis, Fit, GroupDiagnosis, GroupFit, NodeDiagnosis, NotWorthReplacing};
pub use pending::{Obstacle, PendingPods, ScaleUpStatus};
pub use report::{
    BackoffReport, Bill, BillItem, ClusterReport, Gpus, GroupReport, NodeCounts, Price, PriceSource,
};
pub use unremovable::{Blocker, UnremovableReason, Wait};

/// What to do now, and why nothing more.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// When it was made.
    pub time: Time,
    /// The state of the cluster.
    pub cluster: ClusterReport,
    /// The state of each group, before this plan's resizes.
    pub groups: Vec<GroupReport>,
    /// Nodes to buy, at most once for each group.
    pub scale_ups: Vec<ScaleUp>,
    /// What becomes of each pending pod.
    pub pending: Vec<PendingPods>,
    /// What becomes of each node, unless only scale-up was asked for.
    pub scale_down: Option<ScaleDown>,
    /// Taints to add and remove, besides those of the drains.
    pub node_edits: Vec<(Arc<Node>, NodeEdit)>,
    /// Pods that a surge detached and no drain is seeing to. They go back to their ReplicaSets.
    pub reattachments: Vec<Arc<Pod>>,
    /// Purchases that came to nothing, to be given up.
    pub cleanups: Vec<Cleanup>,
    /// What becomes of each ProvisioningRequest, gang and CapacityBuffer.
    pub demands: Vec<DemandReport>,
    /// Pods that stand for the room that is kept for those.
    pub held: Vec<Arc<Pod>>,
    /// The CapacityQuotas.
    pub quotas: Vec<QuotaReport>,
    /// What to write to those objects.
    pub writes: Vec<(Meta, Write)>,
    /// What operators should hear of.
    pub notices: Vec<Notice>,
    /// Every pod whose extenders matter to this plan, whether or not a verdict was at hand.
    pub extender_questions: Vec<Question>,
    /// A choice that waits for the gRPC expander.
    pub expander_question: Option<Vec<ExpanderOption>>,
    /// The next time at which a pending pod stops waiting, though nothing else changes.
    pub look_again: Option<Time>,
}

/// Nodes to add to one group.
#[derive(Debug, Clone)]
pub struct ScaleUp {
    /// The group.
    pub group: GroupId,
    /// Its target size now.
    pub from: u32,
    /// How many to add.
    pub count: u32,
    /// How many of those only bring it up to its minimum. That of a zero-or-max group in use is its maximum.
    pub for_minimum: u32,
    /// The pods that they are for: those that are pending, or on a node that is being interrupted.
    /// Other replacements have none.
    pub pods: Vec<Arc<Pod>>,
    /// The ProvisioningRequests, gangs and CapacityBuffers that they are for.
    pub owners: Vec<Meta>,
    /// Whether they are of no use unless all of them come.
    pub all_or_nothing: bool,
}

/// What becomes of each node.
#[derive(Debug, Clone, Default)]
pub struct ScaleDown {
    /// Nodes to drain and delete now.
    pub removals: Vec<Removal>,
    /// Nodes whose replacements this plan buys. They are drained once those are ready.
    pub replacements: Vec<Replacement>,
    /// Every other node, with what keeps it.
    pub kept: Vec<(Arc<Node>, UnremovableReason)>,
    /// The nodes that are due to be replaced, wait for their replacements, or are being drained.
    pub commands: Vec<CommandReport>,
    /// Whether a `--scale-down-delay-after-*` flag holds up removals in some group.
    pub cooling_down: bool,
}

impl ScaleDown {
    /// The nodes that the cluster can do without, whether they go now or later.
    pub fn unneeded(&self) -> impl Iterator<Item = &Arc<Node>> {
        let waiting = self.kept.iter().filter(|(_, why)| why.is_unneeded()).map(|(node, _)| node);
        self.removals.iter().map(|removal| &removal.node).chain(waiting)
    }
}

/// Nodes to replace with others.
#[derive(Debug, Clone)]
pub struct Replacement {
    /// The nodes that will go.
    pub nodes: Vec<Arc<Node>>,
    /// How many nodes of which groups take their place. The plan's scale-ups include them. There are
    /// none if the pods fit on nodes that exist or are on their way.
    pub bought: Vec<(GroupId, u32)>,
    /// Why.
    pub reason: RemovalReason,
    /// What it saves an hour. Only consolidation must save.
    pub saving: f64,
}

/// A node to drain and delete.
#[derive(Debug, Clone)]
pub struct Removal {
    /// The node.
    pub node: Arc<Node>,
    /// Its group.
    pub group: GroupId,
    /// Its instance.
    pub instance: Sym,
    /// Why it goes.
    pub reason: RemovalReason,
    /// The share of it that pods ask for.
    pub utilization: f64,
    /// What it saves an hour, net of its share of any replacements.
    pub saving: f64,
    /// Since when it has been unneeded.
    pub unneeded_since: Time,
    /// The pods to evict, each with the node where its replacement should land, if one was found.
    pub moves: Vec<(Arc<Pod>, Option<Sym>)>,
}

/// A part of a group's target size that will never become a node.
#[derive(Debug, Clone)]
pub struct Cleanup {
    /// The group.
    pub group: GroupId,
    /// What to give up.
    pub action: CleanupAction,
}

/// What to give up.
#[derive(Debug, Clone)]
pub enum CleanupAction {
    /// Instances that the cloud could not create.
    DeleteFailed(Vec<InstanceRef>),
    /// Instances that have had no node for too long.
    DeleteUnregistered(Vec<InstanceRef>),
    /// This many instances that the cloud never began.
    DecreaseTarget(u32),
}

impl CleanupAction {
    /// By how much it lowers the target size.
    pub fn count(&self) -> u32 {
        match self {
            Self::DeleteFailed(instances) | Self::DeleteUnregistered(instances) => {
                instances.len() as u32
            }
            Self::DecreaseTarget(count) => *count,
        }
    }
}

/// Something that operators should hear of.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Notice {
    /// The cloud accepted an increase and then failed it. The group is now backed off.
    ScaleUpFailed(GroupId, Failure),
    /// Nodes did not arrive within the provision time. The group is now backed off.
    ScaleUpTimedOut(GroupId),
    /// `--max-nodes-total` keeps pods pending.
    MaxNodesReached(u32),
    /// The priority expander's ConfigMap cannot be used, for this reason.
    InvalidPriorities(String),
    /// The priority expander's ConfigMap does not mention this group.
    NoPriority(GroupId),
    /// The priority expander's ConfigMap mentions none of the groups that could help.
    NoPriorityMatches,
    /// No scheduler configuration has a profile of this name. Reported once.
    UnknownScheduler(Sym),
}

/// A group that could help, as the gRPC expander is told of it.
#[derive(Debug, Clone)]
pub struct ExpanderOption {
    /// The group.
    pub group: GroupId,
    /// What its nodes look like.
    pub template: Arc<Node>,
    /// About how many it would take.
    pub node_count: u32,
    /// The pods that it could take.
    pub pods: Vec<Arc<Pod>>,
}

impl Plan {
    /// The scale-ups that are for pending pods or minimum sizes. A plan that buys replacements has none.
    pub fn growth(&self) -> &[ScaleUp] {
        let mut replacements = self.scale_down.iter().flat_map(|it| &it.replacements);
        if replacements.any(|it| !it.bought.is_empty()) { &[] } else { &self.scale_ups }
    }

    /// Reports a pending pod that gets no node for a reason of its own.
    pub(crate) fn set_aside(&mut self, pod: &Arc<Pod>, status: ScaleUpStatus) {
        if let ScaleUpStatus::TooNew(until) = status {
            self.wake_at(until);
        }
        match self.pending.last_mut() {
            Some(last) if last.status == status && last.pods[0].class == pod.class => {
                last.pods.push(pod.clone())
            }
            _ => self.pending.push(PendingPods { pods: vec![pod.clone()], status }),
        }
    }

    pub(crate) fn report(
        &mut self,
        object: &Meta,
        pods: usize,
        state: DemandState,
        message: impl Into<String>,
    ) {
        self.demands.push(DemandReport {
            object: object.clone(),
            pods,
            state,
            message: message.into(),
        });
    }

    pub(crate) fn wake_at(&mut self, time: Time) {
        self.look_again = Some(self.look_again.map_or(time, |known| known.min(time)));
    }
}
