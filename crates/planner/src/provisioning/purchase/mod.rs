//! Buys one node at a time, each from the group that ranks best for the pods still left. So one plan
//! can mix groups, and a spread constraint draws from each zone in turn.
//!
//! The scheduler does not follow this packing. It fills nodes that come one by one with the pods
//! next in its queue, and spreads small pods over nodes that come together. So the purchase is
//! simulated in the scheduler's order, and other mixes are tried, unless a limit or a priority
//! shaped it. Pods that are stranded all the same get their nodes in a second round. That queue is
//! also the source of most waste: a purchase chooses the machines, but not which pods meet on them.

mod cover;
mod mix;
mod queue;
mod search;
mod simulation;
mod statuses;

use bellows_core::Resources;
use bellows_scheduling::{Availability, Placer};

use super::equivalence::{Placement, PodEquivalenceGroup};
use super::expander::{Rank, Ranking};
use super::options::ExpansionOption;
use super::orders::Orders;
use super::{device_room, fill, in_flight};
use crate::cluster_state::{ClusterState, ResourceWeights};
use crate::settings::Expander;
use crate::state::PlannerState;
use queue::Queue;
pub(super) use simulation::Occasion;
pub(super) use statuses::write_statuses;

/// What a pod is worth beyond its requests, so that one that asks for nothing still counts.
const VALUE_OF_A_POD: f64 = 1e-5;
/// A node is kept if the filters let it be filled at least this well, against the arithmetic.
const GOOD_ENOUGH: f64 = 0.9;

pub(super) struct Purchase<'p, 'a, 'o, 's> {
    placer: &'p mut Placer<'s>,
    cluster: &'a ClusterState<'a>,
    orders: &'p mut Orders<'o>,
    occasion: Occasion,
    weights: ResourceWeights,
    pub(super) pods: Vec<PodEquivalenceGroup>,
    queue: Queue,
    /// The least that any pod asks for, of each resource.
    smallest: Resources,
    /// The position of the first target that the pods may use.
    first: usize,
}

/// A moment in a purchase.
pub(super) struct Checkpoint<'o> {
    trial: bellows_scheduling::Checkpoint,
    /// By equivalence group.
    placed: Vec<usize>,
    orders: Orders<'o>,
}

impl<'p, 'a, 'o, 's> Purchase<'p, 'a, 'o, 's> {
    pub(super) fn new(
        placer: &'p mut Placer<'s>,
        cluster: &'a ClusterState<'a>,
        orders: &'p mut Orders<'o>,
        occasion: Occasion,
        mut pods: Vec<PodEquivalenceGroup>,
        first: usize,
    ) -> Self {
        let weights =
            cluster.weights(|name| pods.iter().any(|it| it.requests().extended_amount(name) > 0));
        pods.iter_mut().for_each(|it| it.value = weights.value(it.requests()) + VALUE_OF_A_POD);
        device_room::measure(&mut pods, &weights, cluster, placer);
        pods.sort_by(fill::by_urgency);
        let least =
            |of: fn(&Resources) -> i64| pods.iter().map(|it| of(it.requests())).min().unwrap_or(0);
        let mut smallest = Resources::default();
        (smallest.cpu, smallest.memory, smallest.pods) =
            (least(|it| it.cpu), least(|it| it.memory), least(|it| it.pods));
        let queue = Queue::new(&pods);
        Self { placer, cluster, orders, occasion, weights, pods, queue, smallest, first }
    }

    fn checkpoint(&mut self) -> Checkpoint<'o> {
        let placed = self.pods.iter().map(|it| it.placements.len()).collect();
        Checkpoint { trial: self.placer.checkpoint(), placed, orders: self.orders.clone() }
    }

    fn restore(&mut self, before: &Checkpoint<'o>) {
        self.placer.rollback(before.trial);
        self.pods
            .iter_mut()
            .zip(&before.placed)
            .for_each(|(it, placed)| it.settle_at(*placed, self.placer));
        self.queue.update(0..self.pods.len(), &self.pods);
        *self.orders = before.orders.clone();
    }

    /// Grows groups whatever the pods need, each in turn so that a limit is shared out fairly.
    /// Tells whether they all got their nodes.
    pub(super) fn grow(&mut self, nodes: &[(usize, u32)]) -> bool {
        let (mut short, mut is_met) = (nodes.to_vec(), true);
        while !short.is_empty() {
            short.retain_mut(|(group, missing)| {
                let step = self.orders.next_step(*group).unwrap_or(0);
                self.orders.add_for_minimum(*group, step);
                self.open(*group, step);
                (*missing, is_met) = (missing.saturating_sub(step), is_met && step > 0);
                step > 0 && *missing > 0
            });
        }
        is_met
    }

    /// Pods that have been bought for go first, and are not left over even if they now fail to fit.
    pub(super) fn use_existing_room(&mut self, state: Option<&PlannerState>) {
        let covered = |pods: &[_], with_arrived| match state {
            Some(state) => in_flight::covered(state, pods, with_arrived),
            None => vec![0; pods.len()],
        };
        let (mut order, bought_for) =
            (self.queue.groups().collect::<Vec<_>>(), covered(&self.pods, true));
        order.sort_by_key(|index| bought_for[*index] == 0);
        order
            .into_iter()
            .for_each(|index| self.pods[index].place_anywhere(self.placer, self.first));
        // While some pod fits a ready node, the scheduler has not finished with the new ones.
        let is_scheduling = self.pods.iter().any(|it| it.placements.contains(&Placement::Ready));
        let bought_for = if is_scheduling { bought_for } else { covered(&self.pods, false) };
        for (group, count) in self.pods.iter_mut().zip(bought_for) {
            group.settle_at(count.max(group.placements.len()), self.placer);
        }
        self.place_followers();
    }

    /// Gives another chance to pods that wait for others: to run beside, or to even out a spread.
    fn place_followers(&mut self) {
        let followers = self.pods.iter_mut().filter(|it| it.remaining() > 0 && it.opens_nodes());
        followers.for_each(|group| group.place_anywhere(self.placer, self.first));
        self.queue.update(0..self.pods.len(), &self.pods);
    }

    pub(super) fn ordered(&self) -> u32 {
        (0..self.cluster.groups.len()).map(|group| self.orders.count(group)).sum()
    }

    pub(super) fn has_pods_left(&self) -> bool {
        self.queue.remaining() > 0
    }

    pub(super) fn has_placed_all(&self) -> bool {
        let mut placements = self.pods.iter().flat_map(|group| &group.placements);
        !self.has_pods_left() && !placements.any(|it| matches!(it, Placement::NextRound(_)))
    }

    /// What the groups that can grow could do for the pods that are left.
    pub(super) fn options(&mut self) -> Vec<ExpansionOption<'a>> {
        let groups = self.cluster.groups.iter().enumerate();
        let growable = groups.filter(|(index, _)| self.orders.next_step(*index).is_ok());
        ExpansionOption::among(growable, &mut self.pods, self.placer)
    }

    pub(super) fn buy(
        &mut self,
        mut options: Vec<ExpansionOption<'a>>,
        chain: &[Expander],
        state: &PlannerState,
    ) {
        let ranking =
            Ranking::new(&mut options, &self.pods, chain, &self.weights, state, self.cluster.input);
        let before = self.checkpoint();
        loop {
            let remaining = self.queue.remaining();
            self.buy_while_it_helps(&mut options, &ranking);
            if self.queue.remaining() == remaining {
                break;
            }
            self.place_followers();
            options.iter_mut().for_each(|option| option.shut_out.clear());
        }
        let grown = || {
            options.iter().filter(|it| self.orders.count(it.index) > before.orders.count(it.index))
        };
        let Some(whole) =
            grown().find(|it| it.group.is_zero_or_max()).filter(|_| grown().count() > 1)
        else {
            return self.improve_mix(&before, &options, &ranking);
        };
        // A zero-or-max group is paid for in full, so it is filled first, and the others get the rest.
        self.restore(&before);
        let step = self.orders.next_step(whole.index).unwrap_or(0);
        self.orders.add(whole.index, step);
        self.open(whole.index, step);
        self.pods.iter_mut().for_each(|group| group.place_anywhere(self.placer, self.first));
        self.queue.update(0..self.pods.len(), &self.pods);
        let mut others = self.options();
        others.retain(|other| options.iter().any(|option| option.index == other.index));
        self.buy(others, chain, state);
    }

    /// Buys now for the pods that the scheduler is expected to strand, since they cannot wait to see.
    pub(super) fn buy_for_second_round(&mut self, state: &PlannerState) {
        let is_stranded = |it: &Placement| matches!(it, Placement::NextRound(_));
        if !self.pods.iter().flat_map(|it| &it.placements).any(is_stranded) {
            return;
        }
        for group in &mut self.pods {
            group.settle_at(
                group.placements.iter().filter(|it| !is_stranded(it)).count(),
                self.placer,
            );
        }
        self.queue.update(0..self.pods.len(), &self.pods);
        let (mut options, input) = (self.options(), self.cluster.input);
        let chain = &input.settings.scale_up.expanders.0;
        let ranking = Ranking::new(&mut options, &self.pods, chain, &self.weights, state, input);
        self.buy_while_it_helps(&mut options, &ranking);
    }

    fn buy_while_it_helps(&mut self, options: &mut [ExpansionOption<'a>], ranking: &Ranking) {
        // Fills get worse as pods run out, so an old rank is an upper bound, near enough, and only
        // the leader needs working out again. All are, each time that a tenth of the pods is placed.
        let mut ranks: Vec<Option<Rank>> = vec![None; options.len()];
        let mut refresh_at = usize::MAX;
        while self.has_pods_left() {
            let remaining = self.queue.remaining();
            if remaining <= refresh_at {
                refresh_at = remaining * 9 / 10;
                (0..options.len())
                    .for_each(|at| ranks[at] = self.refill(at, &mut options[at], ranking));
            }
            let ranked = (0..options.len()).rev().filter(|at| ranks[*at].is_some());
            let Some(best) = ranked.max_by_key(|at| &ranks[*at]) else { return };
            if options[best].is_stale {
                ranks[best] = self.refill(best, &mut options[best], ranking);
                continue;
            }
            let (chosen, fill) = (self.balance(best, options, ranking), options[best].fill.clone());
            let moved = self.try_node(&mut options[chosen], &fill);
            for (at, option) in options.iter_mut().enumerate() {
                option.is_stale |= !moved.is_empty() || at == chosen;
                let shut_out = option.shut_out.len();
                moved.iter().for_each(|group| _ = option.shut_out.remove(group));
                if option.shut_out.len() < shut_out {
                    ranks[at] = self.refill(at, option, ranking);
                }
            }
        }
    }

    fn refill(
        &self,
        position: usize,
        option: &mut ExpansionOption<'_>,
        ranking: &Ranking,
    ) -> Option<Rank> {
        option.is_stale = false;
        self.orders.next_step(option.index).ok()?;
        let mut cursor = 0;
        let next = |free: &Resources| {
            self.placer.charge(2);
            let room = bellows_scheduling::free_capacity::amounts(free);
            let mut small_enough = std::iter::from_fn(|| self.queue.next_within(&mut cursor, room));
            small_enough.find(|at| option.takes(*at)).map(|at| (at, self.pods[at].remaining()))
        };
        option.fill = fill::first_fit(
            (option.index, &option.template.free),
            &self.smallest,
            &self.pods,
            next,
        );
        (!option.fill.takes.is_empty()).then(|| ranking.rank(position, option))
    }

    /// The smallest of the groups that are similar to the winner and can take the same pods.
    fn balance(&self, winner: usize, options: &[ExpansionOption<'_>], ranking: &Ranking) -> usize {
        let (size, won) = (|at: &usize| self.orders.size(options[*at].index), &options[winner]);
        let can_stand_in = |at: &usize| {
            let other = &options[*at];
            other.group.similar == won.group.similar
                && size(at) < size(&winner)
                && ranking.may_stand_in(winner, *at)
                && won.fill.takes.iter().all(|(group, _)| other.takes(*group))
                && self.orders.next_step(other.index).is_ok()
        };
        (0..options.len()).filter(can_stand_in).min_by_key(size).unwrap_or(winner)
    }

    /// Opens a node and fills it under the real filters. Returns the equivalence groups that gained,
    /// or, having undone it all and noted who was refused, none.
    fn try_node(&mut self, option: &mut ExpansionOption<'_>, fill: &fill::Fill) -> Vec<usize> {
        let Ok(step) = self.orders.next_step(option.index) else { return Vec::new() };
        let start = self.placer.checkpoint();
        let at = option.template.open(self.placer, Availability::New(option.index));
        let (mut placed, mut refused) = (Vec::new(), Vec::new());
        for &(index, count) in &fill.takes {
            match self.pods[index].place_on(self.placer, at, count) {
                0 => refused.push(index),
                count => placed.push((index, count)),
            }
        }
        let mut cursor = 0;
        while let Some(index) = self.queue.next_within(&mut cursor, self.placer.free(at)) {
            if option.suits[index]
                && !self.pods[index].share_a_node
                && let count @ 1.. = self.pods[index].place_on(self.placer, at, usize::MAX)
            {
                placed.push((index, count));
            }
        }

        let value: f64 =
            placed.iter().map(|(index, count)| self.pods[*index].value * *count as f64).sum();
        if !refused.is_empty() && value < fill.value * GOOD_ENOUGH {
            self.placer.rollback(start);
            for (index, count) in placed {
                let group = &mut self.pods[index];
                group.settle_at(group.placements.len() - count, self.placer);
            }
            option.shut_out.extend(refused);
            return Vec::new();
        }

        self.orders.add(option.index, step);
        self.open(option.index, step - 1);
        let moved: Vec<usize> = if step > 1 {
            self.queue.groups().collect()
        } else {
            placed.iter().map(|it| it.0).collect()
        };
        for &index in &moved {
            if step > 1 || self.pods[index].opens_nodes() {
                self.pods[index].place_anywhere(self.placer, self.first);
            }
        }
        self.queue.update(moved.iter().copied(), &self.pods);
        moved
    }

    fn open(&mut self, group: usize, count: u32) {
        for template in self.cluster.groups[group].template.iter().cycle().take(count as usize) {
            template.open(self.placer, Availability::New(group));
        }
    }
}
