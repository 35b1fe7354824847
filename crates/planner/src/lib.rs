//! Turns a picture of the cluster into a [`Plan`].
//!
//! [`plan`] does no I/O, reads no clock and changes nothing. It tries placements on the snapshot and
//! undoes them before it returns.

mod cluster_state;
pub mod cost;
mod demand;
mod diagnosis;
mod disruption;
mod input;
mod objections;
mod plan;
mod provisioning;
mod settings;
mod state;

use bellows_core::Kind;
use bellows_core::provider::Template;
use bellows_scheduling::Snapshot;

pub use cluster_state::PRIORITY_CONFIG_MAP;
pub use diagnosis::{Questions, diagnose};
pub use disruption::{BudgetKey, DrainCheck, DrainStep, check_drain};
pub use input::{Cloud, Drain, ExpanderAnswer, Group, Input, Scope};
pub use plan::*;
pub use settings::*;
pub use state::{Decision, Intent, PlannerState, StateError, UnconfirmedIncrease};

use cluster_state::ClusterState;

/// Decides what to buy and what to remove.
pub fn plan(
    snapshot: &mut Snapshot,
    state: &PlannerState,
    input: &Input<'_>,
    scope: Scope,
) -> Decision {
    let plan = Plan { time: input.now, ..Plan::default() };
    let mut decision = Decision { plan, observed: state.clone(), intents: Vec::new() };
    let cluster = ClusterState::new(snapshot, &mut decision.observed, input, &mut decision.plan);
    provisioning::plan(demand::SOURCES, snapshot, &cluster, scope, &mut decision);
    provisioning::hide_successors(snapshot, &cluster, &mut decision.plan);
    // An object that could not be listed has not gone.
    let is_blind = Kind::GANGS.iter().chain(&Kind::BY_FLAG).any(|kind| snapshot.is_failing(kind));
    decision.observed.demands.retain(|_, it| std::mem::take(&mut it.is_seen) || is_blind);
    let is_buying = !decision.plan.scale_ups.is_empty();
    if scope == Scope::Everything || (scope == Scope::Scan && !is_buying) {
        disruption::plan(snapshot, &cluster, scope, &mut decision);
        provisioning::plan(demand::AFTER_DISRUPTION, snapshot, &cluster, scope, &mut decision);
    }
    cluster.expect(&decision.plan.scale_ups, &mut decision.observed);
    let questions = &mut decision.plan.extender_questions;
    questions.sort_by_key(|question| question.pod.uid);
    questions.dedup_by_key(|question| question.pod.uid);
    decision
}

/// For each group, the next node that a plan would count on, with the pods that it starts with.
pub fn templates(
    snapshot: &mut Snapshot,
    state: &PlannerState,
    input: &Input<'_>,
) -> Vec<Option<Template>> {
    let cluster = ClusterState::new(snapshot, &mut state.clone(), input, &mut Plan::default());
    cluster.groups.into_iter().map(|group| Some(group.template?.template)).collect()
}
