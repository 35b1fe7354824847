//! The reasons to remove nodes. Each is one file.

pub(super) mod consolidation;
mod drift;
mod expiry;
pub(super) mod interruption;
mod repair;
mod requested;
mod sets;
mod unneeded;

use super::candidates::Candidate;
use super::due::Due;
use super::{Command, Pass};
use crate::cluster_state::ClusterState;
use crate::input::Input;
use crate::state::PlannerState;

/// A reason that looks for savings, and gives commands.
pub(super) struct Reason {
    /// Whether it may want this node gone, judged before the node's pods have been looked at.
    pub(super) concerns: fn(&Candidate<'_>, &Input<'_>) -> bool,
    /// Its commands for the candidates that are still open, the most urgent first.
    pub(super) commands: fn(&mut Pass<'_, '_>) -> Vec<Command>,
}

/// A reason that names nodes which must go, whatever that costs. Each becomes a command.
pub(super) type Rollout = for<'a> fn(&'a ClusterState<'a>, &mut PlannerState) -> Vec<Due<'a>>;

/// Earlier ones have first call on the nodes, on free room and on the budgets.
pub(super) const ROLLOUTS: &[Rollout] = &[requested::due, repair::due, drift::due, expiry::due];

/// These follow, in this order.
pub(super) const SAVINGS: &[Reason] = &[unneeded::REASON, consolidation::REASON];
