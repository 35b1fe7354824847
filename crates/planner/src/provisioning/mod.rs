//! Turns demand into scale-ups. Pods go to ready nodes, then to upcoming ones, then to new ones.

mod device_room;
mod equivalence;
mod expander;
mod fill;
mod in_flight;
mod mispredictions;
mod options;
mod orders;
mod owned;
mod purchase;
mod yielding;

use std::sync::Arc;
use std::time::Duration;

use bellows_core::demand::Meta;
use bellows_core::{Pod, Time};
use bellows_scheduling::{NodeId, Placer, Snapshot};
use rustc_hash::FxHashSet;

pub(crate) use equivalence::per_node_limit;
pub(crate) use orders::Orders;

use equivalence::{Placement, PodEquivalenceGroup};
use options::ExpansionOption;
use purchase::{Occasion, Purchase};

use crate::cluster_state::eligibility::waits_for_request;
use crate::cluster_state::{ClusterState, GroupState};
use crate::demand::{Demand, Outcome, Source, Turn};
use crate::input::Scope;
use crate::plan::{DemandState, Plan, ScaleUp, ScaleUpStatus};
use crate::settings::Expander;
use crate::state::{Action, Decision, Intent, PlannerState};

/// How long a node is taken to boot, until one has been timed.
const USUAL_BOOT_TIME: Duration = Duration::from_secs(60);
/// How long after a pod's deadline its kubelet reports that it has stopped.
const KUBELET_REPORTS_WITHIN: Duration = Duration::from_secs(2);
/// The work after which new demands wait for the next plan: about a tenth of a second, and a quarter
/// of that if pods wait for this plan's purchase.
const SLICE: u64 = 1_500_000;

/// One round of purchases.
struct Provisioner<'a, 'd, 's> {
    placer: Placer<'s>,
    cluster: &'a ClusterState<'a>,
    orders: Orders<'a>,
    decision: &'d mut Decision,
    served: Vec<PodEquivalenceGroup>,
    /// The groups that grow for an object, and whether it needs all of its nodes.
    owners: Vec<(usize, Meta, bool)>,
}

pub(crate) fn plan(
    sources: &[Source],
    snapshot: &mut Snapshot,
    cluster: &ClusterState<'_>,
    scope: Scope,
    decision: &mut Decision,
) {
    let input = cluster.input;
    mispredictions::forget_settled(&mut decision.observed, snapshot, input.now);
    let mut demands: Vec<_> =
        sources.iter().flat_map(|it| it(snapshot, cluster, decision)).collect();
    demands.retain(|it| !(it.pods.is_empty() && it.nodes.is_empty() && it.owner.is_none()));
    demands.sort_by_key(|demand| demand.owner.as_ref().map(|it| it.turn));
    if demands.is_empty() {
        return;
    }
    if !cluster.healthy && !cluster.groups.iter().any(|group| group.may_grow) {
        let pods =
            demands.iter().flat_map(|demand| &demand.pods).filter(|pod| !pod.class.is_stand_in);
        return pods.for_each(|pod| decision.plan.set_aside(pod, ScaleUpStatus::ClusterUnhealthy));
    }

    let is_about_to_land = |pod: &Pod| !pod.unschedulable && !input.is_unschedulable(pod);
    let mut consumers = FxHashSet::default();
    if input.settings.demand.requests {
        let waiting = snapshot.unbound_pods().filter(|pod| waits_for_request(pod, snapshot, input));
        consumers.extend(waiting.map(|pod| pod.uid));
    }
    let mut placer = cluster.placer(snapshot, |_| 0);
    cluster.add_upcoming(&mut placer, |_| true);
    // Their successors are demand, and so need no reservation.
    let interrupted = cluster.interrupted_pods(&placer);
    interrupted.iter().for_each(|(pod, id)| placer.unplace(pod, *id));
    cluster.reserve(
        &mut placer,
        |pod| is_about_to_land(pod) && !consumers.contains(&pod.uid),
        None,
    );
    for command in &decision.observed.replacing {
        let nodes: Vec<_> = command.nodes.iter().filter_map(|name| placer.node_id(name)).collect();
        nodes.into_iter().for_each(|id| cluster.reserve_for_replaced(&mut placer, id, command));
    }
    let freeing = count_on_stopping_pods(&mut placer, cluster, decision);
    let is_upkeep = demands.iter().all(|demand| demand.is_upkeep);
    let (orders, served, owners) = (Orders::new(cluster), Vec::new(), Vec::new());
    let mut provisioner = Provisioner { placer, cluster, orders, decision, served, owners };
    provisioner.meet_all(demands, scope);
    let Provisioner { placer, orders, served, owners, .. } = provisioner;
    mispredictions::review(&served, &freeing, cluster, decision);
    write_scale_ups(&served, &owners, &orders, is_upkeep, cluster, decision);
    decision.plan.extender_questions.extend(cluster.questions(placer));
}

/// Takes out of the plan's pending pods those that only stand for the pods of interrupted nodes.
pub(crate) fn hide_successors(snapshot: &Snapshot, cluster: &ClusterState<'_>, plan: &mut Plan) {
    let running: FxHashSet<_> =
        cluster.interrupted_pods(snapshot).iter().map(|it| it.0.uid).collect();
    if !running.is_empty() {
        plan.pending.retain_mut(|it| {
            it.pods.retain(|pod| !running.contains(&pod.uid));
            !it.pods.is_empty()
        });
    }
}

impl Provisioner<'_, '_, '_> {
    fn meet_all(&mut self, demands: Vec<Demand>, scope: Scope) {
        let (input, mut slice_ends) = (self.cluster.input, None);
        let is_spare = |it: &Demand| {
            it.owner.as_ref().is_some_and(|it| it.turn == Turn::Spare && it.pods.count() > 0)
        };
        let has_buffers = demands.iter().any(is_spare);
        for Demand { nodes, pods, all_or_nothing, owner, .. } in demands {
            let Some(owner) = owner else {
                let served = self.meet(&nodes, pods);
                let unplaced = served.iter().flat_map(|it| &it.pods[it.placements.len()..]);
                let left: Vec<_> =
                    if has_buffers { unplaced.cloned().collect() } else { Vec::new() };
                self.served.extend(served);
                if !left.is_empty() {
                    self.ask_buffers_to_yield(left, false, input.now);
                }
                continue;
            };
            let waits = |why: &str| Outcome {
                state: DemandState::Waiting,
                message: why.into(),
                pods: Vec::new(),
            };
            let slice = if self.orders.is_empty() { SLICE } else { SLICE / 4 };
            let outcome = match owner.turn {
                Turn::New
                    if scope != Scope::Everything
                        && self.placer.work()
                            > *slice_ends.get_or_insert(self.placer.work() + slice) =>
                {
                    self.decision.plan.wake_at(input.now);
                    waits("it waits for its turn")
                }
                Turn::Spare
                    if Some(input.now) < self.decision.observed.scratch.buffers_yield_until =>
                {
                    waits("its nodes take up a limit that pending pods need")
                }
                _ => self.meet_for(&owner, all_or_nothing),
            };
            let is_refused =
                outcome.state == DemandState::NoRoom && owner.may_buy && owner.turn != Turn::Spare;
            let refused = (has_buffers && is_refused).then(|| outcome.pods.clone());
            self.decision.plan.report(
                &owner.object,
                owner.pods.count() + owner.more_pods.count(),
                outcome.state,
                &outcome.message,
            );
            (owner.settle)(outcome, input, self.decision);
            if let Some(pods) = refused {
                let next_try = self.decision.observed.demand(owner.key).paused_until(input.now);
                self.ask_buffers_to_yield(pods, true, next_try.unwrap_or(input.now));
            }
        }
    }

    /// Orders nodes for a demand that has no owner, and writes the status of its pods.
    fn meet(&mut self, nodes: &[(usize, u32)], pods: Vec<Arc<Pod>>) -> Vec<PodEquivalenceGroup> {
        let (placer, Decision { plan, observed, .. }) = (&mut self.placer, &mut *self.decision);
        let mut pods = equivalence::group(pods, placer, |pod, status| plan.set_aside(pod, status));
        mispredictions::hold_back(&mut pods, placer, observed, plan);
        let mut purchase =
            Purchase::new(placer, self.cluster, &mut self.orders, Occasion::Pending, pods, 0);
        purchase.grow(nodes);
        purchase.use_existing_room(Some(observed));
        buy(&mut purchase, true, self.cluster, self.decision);
        purchase.finish(&mut self.decision.plan)
    }
}

/// Buys for the pods that are left, by the user's expanders. Tells whether they wait for the gRPC expander.
fn buy<'a>(
    purchase: &mut Purchase<'_, 'a, '_, '_>,
    may_ask: bool,
    cluster: &'a ClusterState<'a>,
    Decision { plan, observed, .. }: &mut Decision,
) -> bool {
    if !purchase.has_pods_left() {
        return false;
    }
    let (mut options, chain) = (purchase.options(), &cluster.input.settings.scale_up.expanders);
    if may_ask
        && chain.contains(Expander::Grpc)
        && !expander::consult(&mut options, &purchase.pods, cluster.input, plan)
    {
        return true;
    }
    if !options.is_empty() {
        plan.notices.extend_from_slice(&cluster.priority_notices);
        let ordered = purchase.ordered();
        buy_avoiding_interruptions(purchase, options, &chain.0, observed);
        // Other pods keep these off the groups that the gRPC expander chose, and it would choose them again.
        if chain.contains(Expander::Grpc) && purchase.ordered() == ordered {
            let options = purchase.options();
            purchase.buy(options, &chain.0, observed);
        }
    }
    false
}

/// A group that has had an interruption lately gets only the pods that no other option takes.
fn buy_avoiding_interruptions<'a>(
    purchase: &mut Purchase<'_, 'a, '_, '_>,
    options: Vec<ExpansionOption<'a>>,
    chain: &[Expander],
    state: &PlannerState,
) {
    let (avoided, others): (Vec<_>, Vec<_>) =
        options.into_iter().partition(|it| it.group.is_avoided);
    if avoided.is_empty() || others.is_empty() {
        return purchase.buy(avoided.into_iter().chain(others).collect(), chain, state);
    }
    purchase.buy(others, chain, state);
    let mut rest = purchase.options();
    rest.retain(|it| avoided.iter().any(|other| other.index == it.index));
    if purchase.has_pods_left() && !rest.is_empty() {
        purchase.buy(rest, chain, state);
    }
}

/// The group of each node that would meet a demand of running pods in full: of the highest priority,
/// then the cheapest. It leaves them in the trial, and orders nothing.
pub(crate) fn quote(
    demand: Demand,
    uses_old_room: bool,
    may_buy: impl Fn(&GroupState<'_>) -> bool,
    placer: &mut Placer<'_>,
    cluster: &ClusterState<'_>,
    before: &Orders<'_>,
    state: &PlannerState,
) -> Option<Vec<usize>> {
    let (mut orders, mut has_verdicts) = (before.clone(), true);
    let pods = equivalence::group(demand.pods, placer, |_, _| has_verdicts = false);
    let first = if uses_old_room { 0 } else { placer.targets().len() };
    let mut purchase = Purchase::new(placer, cluster, &mut orders, Occasion::Moving, pods, first);
    if !has_verdicts || !purchase.grow(&demand.nodes) {
        return None;
    }
    purchase.use_existing_room(None);
    if purchase.has_pods_left() {
        let mut options = purchase.options();
        options.retain(|it| may_buy(it.group) && !it.group.is_zero_or_max());
        buy_avoiding_interruptions(
            &mut purchase,
            options,
            &[Expander::Priority, Expander::Price],
            state,
        );
    }
    let is_met = purchase.has_placed_all();
    let added = |group| (orders.count(group) - before.count(group)) as usize;
    is_met.then(|| {
        (0..cluster.groups.len()).flat_map(|it| std::iter::repeat_n(it, added(it))).collect()
    })
}

/// Takes off their nodes the terminating pods that will have stopped before a node could boot, and
/// returns those nodes.
fn count_on_stopping_pods(
    placer: &mut Placer<'_>,
    cluster: &ClusterState<'_>,
    Decision { plan, observed, .. }: &mut Decision,
) -> FxHashSet<NodeId> {
    let now = cluster.input.now;
    let boot_time = observed.boot_time();
    let is_soon = |it: &Time| now < *it && it.since(now) <= boot_time.unwrap_or(USUAL_BOOT_TIME);
    let stopping = placer.terminating_pods().filter_map(|pod| {
        // These come back, and want their room again.
        let returns = pod
            .class
            .controller()
            .is_some_and(|it| it.kind == "StatefulSet" || it.kind == "DaemonSet");
        let stops = Some(pod.deletion_deadline()? + KUBELET_REPORTS_WITHIN).filter(is_soon)?;
        let id = placer.node_id(pod.node.as_ref()?).filter(|id| placer.position(*id).is_some())?;
        (!returns).then(|| (pod.clone(), id, stops))
    });
    let stopping: Vec<_> = stopping.collect();
    let lift = |(pod, id, stops)| {
        placer.unplace(&pod, id);
        plan.wake_at(stops);
        id
    };
    stopping.into_iter().map(lift).collect()
}

fn write_scale_ups(
    served: &[PodEquivalenceGroup],
    owners: &[(usize, Meta, bool)],
    orders: &Orders<'_>,
    is_upkeep: bool,
    cluster: &ClusterState<'_>,
    Decision { plan, observed, intents }: &mut Decision,
) {
    let mut grown: Vec<usize> =
        (0..cluster.groups.len()).filter(|it| orders.count(*it) > 0).collect();
    // Small nodes are asked for first. Fewer pods fit them, so they should have the first pick.
    grown.sort_by(|a, b| cluster.groups[*a].node_size().total_cmp(&cluster.groups[*b].node_size()));
    for index in grown {
        let (group, count) = (&cluster.groups[index], orders.count(index));
        let pods = served.iter().flat_map(|it| it.pods_with(Placement::New(index)));
        let owners = owners.iter().filter(|it| it.0 == index);
        let pods: Vec<_> = pods.filter(|pod| !pod.class.is_stand_in).cloned().collect();
        plan.scale_ups.push(ScaleUp {
            group: group.id().clone(),
            from: group.cloud.spec.target_size,
            count,
            for_minimum: orders.for_minimum(index),
            // An ordinary pod must not wait for a cloud to find all the nodes of a gang.
            all_or_nothing: owners.clone().next().is_some()
                && owners.clone().all(|it| it.2)
                && orders.for_minimum(index) == 0
                && pods.iter().all(|pod| cluster.gangs.speaks_for(pod)),
            pods,
            owners: owners.map(|it| it.1.clone()).collect(),
        });
        let in_flight =
            (!is_upkeep).then(|| in_flight::after(served, index, group, count, observed));
        intents.push(Intent(Action::Increase { group: group.id().clone(), in_flight }));
    }
}
