//! Plans and acts in turn, in memory, until the cluster comes to rest.
//!
//! Timers, windows and limits on parallel drains decide when a node goes, and not whether. A trial
//! lifts them, and so needs few plans.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bellows_controller::Preview;
use bellows_core::{Budget, Change, Object, Sym};
use bellows_planner::{
    Cloud, Decision, Input, Plan, PlannerState, PriceSource, RemovalReason, ScaleDownSettings,
    Scope, Settings, Stage, UnremovableReason,
};
use bellows_scheduling::Snapshot;

use super::Basis;
use super::edit::Edits;

/// A timer runs for one plan, which marks its node as unneeded and so keeps moving pods off it.
const TIMER: Duration = Duration::from_secs(1);
/// Enough for a timer to run out, and for a purchase to settle.
const BETWEEN_PLANS: Duration = Duration::from_secs(3);
const UNLIMITED: u32 = 1_000_000;
/// Consolidation searches over several plans, so one in which nothing happens is not yet rest.
const QUIET_PLANS: usize = 3;

pub(super) struct Trial<'a> {
    pub(super) preview: Preview<'a>,
    pub(super) settings: Settings,
    pub(super) cloud: Cloud,
    /// How many nodes have been bought.
    pub(super) bought: usize,
}

/// Where a trial ends.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) groups: BTreeMap<Sym, GroupOutcome>,
    /// The groups' nodes, each with its group and its price.
    pub(super) nodes: BTreeMap<Sym, (Sym, f64)>,
    pub(super) evictions: usize,
    /// How many pods have no node.
    pub(super) pending: usize,
    pub(super) at_rest: bool,
    pub(super) plans: usize,
    /// How many of those moved pods or bought nodes.
    pub(super) busy_plans: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct GroupOutcome {
    pub(super) size: u32,
    pub(super) hourly: f64,
    pub(super) estimated: bool,
}

impl<'a> Trial<'a> {
    pub(super) fn new(basis: &Basis<'a>) -> Self {
        let (settings, cloud) = (basis.settings.clone(), basis.cloud.clone());
        Self { preview: (basis.copy)(), settings, cloud, bought: 0 }
    }

    pub(super) fn run(basis: &Basis<'a>, edits: &Edits, most_plans: usize) -> Outcome {
        let mut trial = Self::new(basis);
        edits.iter().for_each(|edit| edit.apply(&mut trial));
        trial.hasten();
        let (mut outcome, mut quiet) = (Outcome::default(), 0);
        loop {
            let plan = trial.plan();
            let scale_down = plan.scale_down.iter();
            let is_busy = !plan.scale_ups.is_empty()
                || scale_down.clone().any(|it| it.removals.len() + it.replacements.len() > 0);
            let may_go_on = trial.settings.consolidation.enabled
                || scale_down.flat_map(|it| &it.kept).any(|(_, why)| is_passing(why));
            quiet = if is_busy { 0 } else { quiet + 1 };
            outcome.plans += 1;
            outcome.busy_plans += usize::from(is_busy);
            outcome.at_rest = quiet >= if may_go_on { QUIET_PLANS } else { 1 };
            if outcome.at_rest || outcome.plans >= most_plans {
                trial.conclude(&plan, &mut outcome);
                return outcome;
            }
            outcome.evictions += trial.carry_out(&plan);
        }
    }

    /// Calls the planner with all that is known.
    pub(super) fn decide<T>(
        &mut self,
        decide: impl FnOnce(&mut Snapshot, &PlannerState, &Input<'_>) -> T,
    ) -> T {
        let preview = &mut self.preview;
        let input = Input {
            now: preview.now,
            settings: &self.settings,
            namespace: &preview.settings.namespace,
            provider: &preview.provider,
            cloud: &self.cloud,
            drains: &[],
            verdicts: &preview.verdicts,
            expander_answer: preview.expander_answer.as_ref(),
        };
        decide(&mut preview.snapshot, &preview.state, &input)
    }

    fn plan(&mut self) -> Plan {
        let Decision { plan, mut observed, intents } = self.decide(|snapshot, state, input| {
            bellows_planner::plan(snapshot, state, input, Scope::Everything)
        });
        observed.intend(intents, plan.time, &self.settings);
        (self.preview.state, self.preview.now) = (observed, plan.time + BETWEEN_PLANS);
        plan
    }

    fn hasten(&mut self) {
        let Settings { scale_down, group_defaults, disruption, .. } = &mut self.settings;
        (group_defaults.unneeded_time, group_defaults.unready_time) = (TIMER, TIMER);
        for options in self.cloud.groups.iter_mut().map(|group| &mut group.spec.options) {
            (options.unneeded_time, options.unready_time) = (None, None);
        }
        scale_down.delay_after_add = Duration::ZERO;
        scale_down.delay_after_delete = Duration::ZERO;
        scale_down.delay_after_failure = Duration::ZERO;
        scale_down.unremovable_recheck = TIMER;
        if spares_system_pods_briefly(scale_down) {
            scale_down.system_pod_timeout = Duration::ZERO;
        }
        // Zero turns each of these off, which stays so.
        let limits = [
            &mut scale_down.max_soft_taints,
            &mut scale_down.max_parallel_removals,
            &mut scale_down.max_parallel_drains,
        ];
        let limits = limits.into_iter().chain(&mut scale_down.max_parallel_empty);
        limits.filter(|limit| **limit > 0).for_each(|limit| *limit = UNLIMITED as usize);
        disruption.budgets.retain(|it| it.nodes.is_zero());
        disruption.windows.retain(|it| !it.allows && it.days.is_empty() && it.start == it.end);
        // Swapping a node for one like it saves nothing.
        (self.settings.drift, self.settings.consolidation.max_node_age) = (false, None);
        self.settings.repair.clear();

        // A budget that allows one eviction allows the next, once that pod's successor is ready.
        let open = self.preview.snapshot.budgets().filter(|it| it.disruptions_allowed > 0);
        let widened = |it: &Arc<Budget>| Budget {
            disruptions_allowed: UNLIMITED.into(),
            ..Budget::clone(it)
        };
        for budget in open.map(widened).collect::<Vec<_>>() {
            self.preview.snapshot.apply(Change::Upsert(Object::Budget(Arc::new(budget))));
        }
    }

    /// Notes what the last plan leaves. Short of rest, the nodes that are on their way out count as gone.
    fn conclude(&self, plan: &Plan, outcome: &mut Outcome) {
        let going = if outcome.at_rest { BTreeMap::new() } else { self.going(plan) };
        let mut groups = vec![GroupOutcome::default(); plan.groups.len()];
        for item in &plan.cluster.bill.items {
            let (group, id) = (&mut groups[item.group], &plan.groups[item.group].id);
            group.estimated |= item.estimated;
            let gone = item.node.as_ref().and_then(|node| going.get(node));
            // The only windows that are left never open.
            let windows = &self.settings.disruption;
            if let Some(pods) =
                gone.filter(|_| windows.allows_removal(plan.time, id, RemovalReason::Underutilized))
            {
                outcome.evictions += pods;
                continue;
            }
            group.size = group.size.saturating_add(item.machines);
            group.hourly += item.hourly;
            outcome.nodes.extend(item.node.clone().map(|node| (node, (id.clone(), item.hourly))));
        }
        for (report, mut group) in plan.groups.iter().zip(groups) {
            for bought in plan.scale_ups.iter().filter(|it| it.group == report.id) {
                group.size = group.size.saturating_add(bought.count);
                group.hourly += report.price.map_or(0.0, |it| it.hourly) * f64::from(bought.count);
                group.estimated |= report.price.is_none_or(|it| it.source == PriceSource::Estimate);
            }
            outcome.groups.insert(report.id.clone(), group);
        }
        outcome.pending = self.preview.snapshot.unbound_pods().count();
    }

    /// The nodes that are on their way out, each with how many pods must move.
    fn going<'p>(&self, plan: &'p Plan) -> BTreeMap<&'p Sym, usize> {
        let Some(it) = &plan.scale_down else { return BTreeMap::new() };
        let unneeded = it.kept.iter().filter(|(_, why)| why.is_unneeded() && !why.is_final());
        let nodes = (unneeded.map(|(node, _)| node))
            .chain(it.removals.iter().map(|it| &it.node))
            .chain(it.replacements.iter().flat_map(|it| &it.nodes))
            .chain(it.commands.iter().filter(|it| it.stage > Stage::Waiting).map(|it| &it.node));
        let snapshot = &self.preview.snapshot;
        let moving = |name: &Sym| {
            let pods = snapshot.node_id(name).map_or(&[][..], |id| snapshot.pods_on(id));
            pods.iter().filter(|pod| pod.has_successor_to_come(plan.time)).count()
        };
        nodes.map(|node| (&node.name, moving(&node.name))).collect()
    }
}

/// Whether pods in kube-system keep their nodes only for a while, which makes that one more timer.
pub(super) fn spares_system_pods_briefly(settings: &ScaleDownSettings) -> bool {
    settings.system_pod_timeout <= Duration::from_secs(24 * 3600)
}

/// Whether a later plan may let the node go, though nothing else changes.
fn is_passing(why: &UnremovableReason) -> bool {
    why.is_unneeded()
        || matches!(why, UnremovableReason::Destination | UnremovableReason::InReplacement)
}

impl Outcome {
    pub(super) fn hourly(&self) -> f64 {
        self.groups.values().fold(0.0, |sum, group| sum + group.hourly)
    }

    /// The nodes that are gone here, and that the other keeps.
    pub(super) fn gone_unlike<'o>(&'o self, other: &'o Self) -> impl Iterator<Item = &'o Sym> {
        other.nodes.keys().filter(|node| !self.nodes.contains_key(*node))
    }
}
