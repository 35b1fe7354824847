//! Decides which nodes go. Each [reason](reasons) gives commands, and the [queue] starts those that
//! the delays, windows and budgets allow and that hold up in a simulation of the scheduler.

mod blind_spots;
mod blockers;
mod budgets;
mod candidates;
mod cooldown;
mod diagnosis;
mod drain_check;
mod due;
mod give_back;
mod held;
mod minimums;
mod pod_budgets;
mod progress;
mod queue;
mod reasons;
mod relocation;
mod replacement;
mod surge;
mod taints;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bellows_core::{Sym, Time, Uid};
use bellows_scheduling::{Placer, Snapshot};
use rustc_hash::FxHashMap;

pub(crate) use diagnosis::diagnose;
pub use drain_check::{BudgetKey, DrainCheck, DrainStep, check_drain};

use budgets::DisruptionBudgets;
use candidates::Candidate;
use due::DueNodes;
use minimums::Minimums;
use pod_budgets::PodBudgets;

use crate::cluster_state::{ClusterState, NodeState};
use crate::input::Scope;
use crate::plan::{ScaleDown, UnremovableReason};
use crate::provisioning::Orders;
use crate::settings::RemovalReason;
use crate::state::{Bought, Decision, PlannerState, workload_key};

/// The work that one step of a scan may begin, in checks of a node: about a tenth of a second.
const SLICE: u64 = 1_500_000;

/// Nodes to remove together.
struct Command {
    /// Indexes into the candidates, in the order of their drains.
    nodes: Vec<usize>,
    reason: RemovalReason,
    /// What to buy first, if anything.
    replacement: Option<replacement::Terms>,
}

/// What has been decided about a candidate so far.
#[derive(Clone)]
enum Verdict {
    /// It stays for this, unless a later reason finds a way.
    Open(UnremovableReason),
    Kept(UnremovableReason),
    Removed,
}

/// What is known of the nodes before any pod has been moved in a trial.
struct Found<'a> {
    candidates: &'a [Candidate<'a>],
    due: &'a DueNodes<'a>,
    budgets: DisruptionBudgets<'a>,
    pod_budgets: PodBudgets,
    /// The nodes that are no candidates.
    result: ScaleDown,
}

/// One look at every node.
struct Pass<'a, 's> {
    placer: Placer<'s>,
    cluster: &'a ClusterState<'a>,
    decision: &'a mut Decision,
    candidates: &'a [Candidate<'a>],
    due: &'a DueNodes<'a>,
    /// By candidate.
    verdicts: Vec<Verdict>,
    pod_budgets: PodBudgets,
    budgets: DisruptionBudgets<'a>,
    minimums: Minimums<'a>,
    /// The replacements that this plan buys, once a quote has needed it.
    orders: Option<Orders<'a>>,
    /// The last plan's timers of replaceable nodes. Those that this plan does not renew lapse.
    replaceable_since: BTreeMap<Sym, Time>,
    /// By group.
    cooldowns: Vec<Option<(&'static str, Time)>>,
    /// The CPU and memory that are free on ready nodes, less the room that is kept.
    free: [i64; 2],
    /// The price of the candidates, over the number of their pods.
    cost_of_a_pod: f64,
    scope: Scope,
    /// The placer's work at which the present step must stop.
    slice_ends: u64,
    result: ScaleDown,
}

pub(crate) fn plan(
    snapshot: &mut Snapshot,
    cluster: &ClusterState<'_>,
    scope: Scope,
    decision: &mut Decision,
) {
    review_failed_moves(snapshot, cluster, &mut decision.observed);
    give_back::follow(cluster, &mut decision.observed);
    let (pod_budgets, mut result) =
        (PodBudgets::net_of_drains(snapshot, cluster.input), ScaleDown::default());
    let budgets = DisruptionBudgets::new(cluster);
    let due = DueNodes::find(cluster, &budgets, &mut decision.observed);
    let candidates =
        candidates::find(snapshot, cluster, &due, &pod_budgets, &decision.observed, &mut result);
    let found = Found { candidates: &candidates, due: &due, budgets, pod_budgets, result };
    let mut pass = Pass::new(snapshot, cluster, found, scope, decision);
    pass.continue_replacements();
    let waits = pass.roll_out();
    pass.reopen_stalled(&waits);
    for reason in reasons::SAVINGS {
        pass.begin_slice();
        let commands = (reason.commands)(&mut pass);
        pass.begin_slice();
        commands.into_iter().for_each(|command| pass.submit(command));
    }
    pass.order_replacements();

    let (placer, verdicts, mut result) = pass.into_parts();
    for (candidate, verdict) in candidates.iter().zip(verdicts) {
        let why = match (verdict, waits.get(&candidate.member.id)) {
            (Verdict::Open(_), Some(wait)) => UnremovableReason::ReplacementWaits(wait.clone()),
            (Verdict::Open(why) | Verdict::Kept(why), _) => why,
            (Verdict::Removed, _) => continue,
        };
        result.kept.push((candidate.member.node.clone(), why));
    }
    decision.plan.extender_questions.extend(cluster.questions(placer));
    let holding = result.kept.iter().filter(|it| matches!(it.1, UnremovableReason::HoldsRoom(..)));
    decision.observed.scratch.holding_room = holding.map(|it| it.0.name.clone()).collect();
    taints::reconcile(&mut result, &due, snapshot, cluster, decision);
    decision.plan.reattachments = surge::abandoned(snapshot, cluster, &decision.observed);
    result.commands = progress::report(&result, &due, snapshot, cluster, &decision.observed);
    decision.plan.scale_down = Some(result);
}

impl<'a, 's> Pass<'a, 's> {
    fn new<'c: 'a + 's>(
        snapshot: &'s mut Snapshot,
        cluster: &'a ClusterState<'c>,
        found: Found<'a>,
        scope: Scope,
        decision: &'a mut Decision,
    ) -> Self {
        let Found { candidates, due, budgets, pod_budgets, mut result } = found;
        // Nodes that are staying take pods first, and the first to go last of all.
        let turns: FxHashMap<_, usize> =
            candidates.iter().map(|it| it.member.id).zip(0..).collect();
        let has_nothing_to_move = scope == Scope::Scan
            && candidates.is_empty()
            && decision.observed.scratch.unremovable.is_empty();
        let mut placer = if has_nothing_to_move {
            cluster.placer_without_targets(snapshot)
        } else {
            cluster.placer(snapshot, |it| {
                let turn = turns.get(&it.id).copied().unwrap_or(usize::MAX);
                (due.get(it.id).is_some_and(|it| it.is_imminent()), Reverse(turn))
            })
        };
        let free = (0..placer.targets().len()).map(|at| placer.free(at));
        let free = free.fold([0_i64; 2], |sum, it| {
            [sum[0].saturating_add(it[0]), sum[1].saturating_add(it[1])]
        });
        let held = decision.plan.held.iter().map(|pod| &pod.class.requests);
        let free = held.fold(free, |free, it| {
            [free[0].saturating_sub(it.cpu), free[1].saturating_sub(it.memory)]
        });
        if !candidates.is_empty() {
            cluster.reserve(&mut placer, decision.observed.is_predictable(), None);
            held::take(&mut placer, &decision.plan.held);
        }
        due.imminent(cluster).for_each(|it| placer.close(it.member.id));
        let pods = candidates.iter().map(|it| it.pods.len()).sum::<usize>().max(1);
        let cooldowns = cooldown::by_group(cluster, decision);
        result.cooling_down = cooldowns.iter().any(Option::is_some);
        Self {
            cooldowns,
            free,
            cost_of_a_pod: candidates.iter().map(|it| it.member.hourly).sum::<f64>() / pods as f64,
            placer,
            cluster,
            candidates,
            verdicts: candidates.iter().map(|it| Verdict::Open(it.utilized())).collect(),
            pod_budgets,
            budgets,
            due,
            minimums: Minimums::new(cluster),
            orders: None,
            replaceable_since: std::mem::take(&mut decision.observed.replaceable_since),
            decision,
            scope,
            slice_ends: 0,
            result,
        }
    }

    fn into_parts(self) -> (Placer<'s>, Vec<Verdict>, ScaleDown) {
        (self.placer, self.verdicts, self.result)
    }

    fn state(&mut self) -> &mut PlannerState {
        &mut self.decision.observed
    }

    fn now(&self) -> Time {
        self.cluster.input.now
    }

    /// The candidates that no command has settled yet.
    fn open(&self) -> Vec<usize> {
        (0..self.candidates.len())
            .filter(|at| matches!(self.verdicts[*at], Verdict::Open(_)))
            .collect()
    }

    /// Whether a node may be of this purchase.
    fn is_from(&self, bought: &Bought, it: &Candidate<'_>) -> bool {
        bought.groups.contains(self.cluster.groups[it.group].id())
            && it.member.is_created_since(bought.first)
    }

    fn begin_slice(&mut self) {
        self.slice_ends = self.placer.work() + SLICE;
    }

    fn has_work_left(&self) -> bool {
        self.placer.work() < self.slice_ends
    }
}

/// Lets moves that have failed be tried again, if the cluster has come to rest in another shape.
fn review_failed_moves(snapshot: &Snapshot, cluster: &ClusterState<'_>, state: &mut PlannerState) {
    let is_at_rest = || {
        cluster.members_in(NodeState::Leaving).next().is_none()
            && cluster.groups.iter().all(|group| group.upcoming() == 0)
            && state.replacing.is_empty()
            && state.unneeded_since.is_empty()
    };
    if state.failed_moves.is_empty() || !is_at_rest() {
        return;
    }
    let mut classes = FxHashMap::default();
    for pod in snapshot
        .pods()
        .filter(|it| !(it.class.is_node_bound() || it.is_terminating() || it.is_finished()))
    {
        classes.entry(&pod.class).or_insert_with(|| (workload_key(pod), 0_usize)).1 += 1;
    }
    let mut workloads: Vec<_> =
        classes.values().map(|(key, count)| format!("{key} {count}")).collect();
    workloads.sort_unstable();
    let groups = cluster.groups.iter().map(|it| format!("{} {}", it.id(), it.counts.ready));
    state.failed_moves.compare(Uid::of_parts(groups.chain(workloads)), cluster.input.now);
}
