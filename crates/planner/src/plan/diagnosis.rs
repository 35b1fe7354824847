//! All that stands in the way of a node or a pod, where a plan gives only the first.

use std::sync::Arc;

use bellows_core::provider::GroupId;
use bellows_core::{Node, Resources, Sym, Uid};
use bellows_scheduling::Mismatch;
use rustc_hash::FxHashMap;

use super::{Obstacle, UnremovableReason};

/// The answers of [`diagnose`](crate::diagnose).
#[derive(Debug, Clone, Default)]
pub struct Diagnosis {
    /// The nodes that were asked about and that stay, by name.
    pub nodes: FxHashMap<Sym, NodeDiagnosis>,
    /// By position among the plan's pending pods: each group, the nearest miss first. Only for pods
    /// that were asked about and get no room.
    pub pending: FxHashMap<usize, Vec<GroupFit>>,
    /// In the order of the plan's groups.
    pub groups: Vec<GroupDiagnosis>,
}

/// What keeps one node.
#[derive(Debug, Clone, Default)]
pub struct NodeDiagnosis {
    /// Every blocker. The first is the plan's own, unless a closer look has found a graver one.
    pub blockers: Vec<UnremovableReason>,
    /// For each pod that has no place, the other node that it comes nearest to fitting, if there is any.
    pub nearest: FxHashMap<Uid, Option<Fit>>,
    /// Why consolidation does not replace it either, if that is on and was tried.
    pub not_replaced: Option<NotWorthReplacing>,
    /// Whether the work ran out before places were sought for its pods.
    pub is_partial: bool,
}

/// How a pod would fit a node.
#[derive(Debug, Clone)]
pub struct Fit {
    /// The node, or a group's template.
    pub node: Arc<Node>,
    /// What keeps the pod off it.
    pub mismatches: Vec<Mismatch>,
}

impl Fit {
    /// How far the node is from taking the pod.
    pub fn distance(&self) -> f64 {
        self.mismatches.iter().map(Mismatch::distance).sum()
    }
}

/// All that keeps a group from adding a node for a pod.
#[derive(Debug, Clone)]
pub struct GroupFit {
    /// The group.
    pub group: GroupId,
    /// How the pod would fit its next node, if that is known.
    pub fit: Option<Fit>,
    /// What is in the way besides the scheduler's filters.
    pub obstacles: Vec<Obstacle>,
}

impl GroupFit {
    /// Whether the pod would run on the group's next node.
    pub fn suits(&self) -> bool {
        self.fit.as_ref().is_some_and(|it| it.mismatches.is_empty())
    }
}

/// What a group can do once the plan has been carried out.
#[derive(Debug, Clone)]
pub struct GroupDiagnosis {
    /// All that keeps it from growing further, for any pod.
    pub obstacles: Vec<Obstacle>,
    /// Its next node, and what that has left for pods beside those of DaemonSets.
    pub next_node: Option<(Arc<Node>, Resources)>,
    /// The names of its nodes.
    pub members: Vec<Sym>,
}

/// Why consolidation buys nothing in place of a node.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum NotWorthReplacing {
    /// No group may be bought that would take them all.
    #[error(
        "nothing cheaper holds its pods: no group that may grow, and whose priority and kind of price allow a swap, takes them all"
    )]
    NoGroup,
    /// The cheapest nodes that take them save too little, or nothing.
    #[error("{}", too_dear(.bought, *.price, *.saving, *.least))]
    TooDear {
        /// Their groups, one for each node.
        bought: Vec<GroupId>,
        /// What the nodes that would go cost an hour.
        price: f64,
        /// What the swap would save of that.
        saving: f64,
        /// What it must save.
        least: f64,
    },
    /// Nothing needs to be bought, or only from a group that has had an interruption lately.
    #[error(
        "the cheapest home for its pods is room that exists, or a group that was interrupted lately"
    )]
    NoPurchase,
    /// Its price cannot be set against those of the groups.
    #[error("its machine is not the one that its group's price is for, so no saving is certain")]
    PriceUnknown,
    /// The swap would break a minimum, or the balance of similar groups.
    #[error("{0}")]
    Kept(UnremovableReason),
    /// The new nodes would hold its pods, but the scheduler would not put them all there.
    #[error(
        "cheaper nodes have room for its pods, but the scheduler would leave one without a place"
    )]
    Unconfirmed,
    /// An earlier swap failed.
    #[error("an earlier attempt to replace it failed, and nothing has changed since")]
    FailedBefore,
}

fn too_dear(bought: &[GroupId], price: f64, saving: f64, least: f64) -> String {
    let counted = bought.chunk_by(|a, b| a == b).map(|it| format!("{} of {}", it.len(), it[0]));
    let (nodes, cost) = (Vec::from_iter(counted).join(" and "), price - saving);
    if saving < 0.0005 {
        format!(
            "nothing cheaper holds its pods: the cheapest that does is {nodes}, at {cost:.3} an hour against its own {price:.3}"
        )
    } else {
        format!(
            "replacing it with {nodes} would save {saving:.3} an hour, less than the {least:.3} that a move must save"
        )
    }
}
