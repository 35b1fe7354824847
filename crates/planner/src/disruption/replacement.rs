//! Works out what to buy in place of some nodes, and whether that is worth doing.
//!
//! No consolidation moves to a group of lower priority, and within a priority each one saves, so none
//! can undo another.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use bellows_core::Pod;
use bellows_scheduling::{Availability, ExtenderVerdict};
use rustc_hash::{FxBuildHasher, FxHasher};

use super::candidates::Candidate;
use super::relocation::{self, Strategy};
use super::{Command, Pass};
use crate::demand;
use crate::plan::NotWorthReplacing;
use crate::provisioning::{self, Orders};

/// Sums that should be equal may differ by this.
const ROUNDING: f64 = 1e-9;
/// A move of so few pods is judged by its saving alone.
const FREE_EVICTIONS: usize = 3;
/// What a quote costs besides its placements, in the placer's units of work.
const QUOTE_WORK: usize = 3_000;

/// What a command asks of its replacements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Terms {
    /// There need be none, if the pods fit elsewhere.
    AtAnyPrice,
    /// They must be cheaper, or of a preferred group.
    MustPay,
}

impl<'a> Pass<'a, '_> {
    /// Forgets the quotes that are out of date. While nothing changes, none would come out differently.
    pub(super) fn prepare_quotes(&mut self) {
        if self.orders.is_some() {
            return;
        }
        let (orders, mut hasher) = (Orders::new(self.cluster), FxHasher::default());
        for (index, group) in self.cluster.groups.iter().enumerate() {
            let (free, is_spare) =
                (group.template.as_ref().map(|it| &it.free), self.minimums.spare(index) > 0);
            let is_spare = is_spare || group.cloud.spec.min_size == 0;
            (
                orders.next_step(index).is_ok(),
                free,
                group.hourly().to_bits(),
                (group.priority, group.is_avoided, group.has_real_price()),
                is_spare,
            )
                .hash(&mut hasher);
        }
        self.orders = Some(orders);
        let (now, free, scratch) = (self.now(), self.free, &mut self.decision.observed.scratch);
        let (groups, known) = (hasher.finish(), scratch.quotes.len());
        let are_groups_same = std::mem::replace(&mut scratch.quoted_groups, groups) == groups;
        scratch
            .quotes
            .retain(|_, (_, until, then)| are_groups_same && (now < *until || *then == free));
        if scratch.quotes.len() < known || !are_groups_same {
            scratch.set_search.tried = 0;
        }
    }

    /// What a command would save, if it is worth doing. The outer `None` means that this slice has
    /// no work left to find out.
    pub(super) fn saving(&mut self, command: &Command) -> Option<Option<f64>> {
        if let Some(known) = self.known_saving(command) {
            return Some(known);
        }
        if !self.has_work_left() {
            return None;
        }
        let saving = self.best_quote(command).ok();
        self.note_saving(command, saving);
        Some(saving)
    }

    /// What a command would save with the room on old nodes, or else without it.
    pub(super) fn best_quote(&mut self, command: &Command) -> Result<f64, NotWorthReplacing> {
        let quote = self.quote(command, true, Strategy::Replacing);
        quote.or_else(|_| self.quote(command, false, Strategy::Replacing)).map(|it| it.1)
    }

    pub(super) fn known_saving(&self, command: &Command) -> Option<Option<f64>> {
        self.decision.observed.scratch.quotes.get(&self.key(command)).map(|(saving, ..)| *saving)
    }

    fn note_saving(&mut self, command: &Command, saving: Option<f64>) {
        let (key, until) = (
            self.key(command),
            self.now() + self.cluster.input.settings.scale_down.unremovable_recheck,
        );
        if self.awaits_verdict(command, |it| matches!(it, ExtenderVerdict::Awaited)).is_none() {
            // A node that must go is tried again even if the free room is as it was.
            let free = if command.reason.is_rollout() { [i64::MIN; 2] } else { self.free };
            self.decision.observed.scratch.quotes.insert(key, (saving, until, free));
        }
    }

    /// A pod of the command whose extenders' verdict is missing in this way.
    pub(super) fn awaits_verdict(
        &mut self,
        command: &Command,
        is_missing: impl Fn(&ExtenderVerdict) -> bool,
    ) -> Option<Arc<Pod>> {
        let pods = command.nodes.iter().flat_map(|at| &self.candidates[*at].pods);
        // Every pod is asked about now, and not one in each scan.
        let missing: Vec<_> = pods.filter(|pod| is_missing(&self.placer.verdict(pod))).collect();
        missing.first().map(|pod| Arc::clone(pod))
    }

    fn key(&self, command: &Command) -> u64 {
        let nodes = command.nodes.iter().fold(0, |hash, at| hash ^ self.candidates[*at].hash);
        FxBuildHasher.hash_one((nodes, command.reason as u8))
    }

    /// Simulates the drains as the scheduler would play them. If they hold, leaves them in the trial,
    /// orders the replacements, and returns the group of each and the saving. The scheduler favours
    /// the empty new nodes, so a quote that leans on old room may not hold.
    pub(super) fn confirm(&mut self, command: &Command) -> Option<(Vec<usize>, f64)> {
        let (all, cluster) = (self.candidates, self.cluster);
        let mut ways = vec![(true, Strategy::Replacing), (false, Strategy::Replacing)];
        // For a node that must go, what its pods prefer is worth one new node and no more.
        let may_relax = command.reason.is_rollout()
            && command.nodes.iter().map(|at| &all[*at]).any(|it| {
                let mut pods = it.pods.iter();
                pods.any(|pod| {
                    self.placer.snapshot().keeping_preferences(pod, it.member.id).is_some()
                })
            });
        if may_relax {
            ways.extend([false, true, false].map(|it| (it, Strategy::ReplacingAnyhow)));
        }
        for (at, (uses_old_room, strategy)) in ways.into_iter().enumerate() {
            let quote = self.quote(command, uses_old_room, strategy).ok();
            let is_dear = |bought: &[usize]| may_relax && at < 3 && bought.len() > 1;
            let Some((bought, saving)) = quote.filter(|it| !is_dear(&it.0)) else { continue };
            // A node on its way that no command accounts for may be of one whose record was lost.
            if bought
                .iter()
                .any(|group| cluster.groups[*group].upcoming() > self.awaited_by_commands(*group))
            {
                return None;
            }
            let start = self.placer.checkpoint();
            for group in &bought {
                cluster.groups[*group]
                    .template
                    .as_ref()?
                    .open(&mut self.placer, Availability::New(*group));
            }
            let mut nodes = command.nodes.iter().map(|at| &all[*at]);
            nodes.clone().for_each(|it| self.placer.close(it.member.id));
            if nodes.all(|it| {
                relocation::empty(&mut self.placer, it.member.id, &it.pods, strategy, cluster.input)
                    .is_ok()
            }) {
                let orders = self.orders.as_mut()?;
                bought.iter().for_each(|group| orders.add(*group, 1));
                return Some((bought, saving));
            }
            self.placer.rollback(start);
        }
        self.note_saving(command, None);
        None
    }

    fn awaited_by_commands(&self, group: usize) -> u32 {
        let commands = self.decision.observed.replacing.iter().filter(|it| !it.has_arrived);
        commands.filter_map(|it| it.bought.get(self.cluster.groups[group].id())).sum()
    }

    /// The group of each node to buy, and what that saves, if it is worth doing.
    fn quote(
        &mut self,
        command: &Command,
        uses_old_room: bool,
        strategy: Strategy,
    ) -> Result<(Vec<usize>, f64), NotWorthReplacing> {
        let (cluster, must_pay) = (self.cluster, command.replacement == Some(Terms::MustPay));
        let mut nodes: Vec<_> = command.nodes.iter().map(|at| &self.candidates[*at]).collect();
        let priority =
            nodes.iter().map(|it| cluster.groups[it.group].priority).max().unwrap_or_default();
        // The difference between an estimate and a real price is no saving.
        let is_real = cluster.groups[nodes[0].group].has_real_price();
        let is_comparable = |it: &&Candidate<'_>| {
            it.member.is_priced_like_its_group
                && cluster.groups[it.group].has_real_price() == is_real
        };
        if must_pay && !nodes.iter().all(is_comparable) {
            return Err(NotWorthReplacing::PriceUnknown);
        }
        let moving: Vec<_> = nodes.iter().map(|it| (it.member.id, &it.pods[..])).collect();
        // A group that cannot spare its nodes gets others back, whatever their pods need.
        nodes.sort_by_key(|it| it.group);
        let in_kind = nodes.chunk_by(|a, b| a.group == b.group).filter_map(|own| {
            let missing = (own.len() as u32).saturating_sub(self.minimums.spare(own[0].group));
            // Only a node that must go makes up for a group that was short already.
            let least = cluster.groups[own[0].group].cloud.spec.min_size;
            let size = self.orders.as_ref().filter(|_| !must_pay).map(|it| it.size(own[0].group));
            let missing = missing + size.map_or(0, |size| least.saturating_sub(size));
            let is_needed = !must_pay && self.minimums.check(own[0]).is_err();
            Some((own[0].group, missing.max(is_needed.into()))).filter(|it| it.1 > 0)
        });

        let in_kind: Vec<_> = in_kind.collect();
        let mut buy = |in_kind: &[(usize, u32)]| {
            self.placer.charge(QUOTE_WORK);
            let (start, orders) = (self.placer.checkpoint(), self.orders.as_ref()?);
            let demand = demand::replacement::demand(
                &mut self.placer,
                &moving,
                in_kind.to_vec(),
                strategy.keeps_preferences(),
                cluster.input,
            );
            let bought = provisioning::quote(
                demand,
                uses_old_room,
                |group| {
                    !must_pay || (group.priority >= priority && group.has_real_price() == is_real)
                },
                &mut self.placer,
                cluster,
                orders,
                &self.decision.observed,
            );
            self.placer.rollback(start);
            bought
        };
        let given_back = buy(&in_kind);
        let own = nodes[0].group;
        let needs_a_node = !must_pay && given_back.as_ref().is_some_and(|it| !it.is_empty());
        let like_for_like = (needs_a_node && in_kind.is_empty() && !cluster.groups[own].is_avoided)
            .then(|| buy(&[(own, 1)]))
            .flatten();
        // Nodes that are given back are filled first, which may pack worse than a free choice does.
        let chosen_freely = (!in_kind.is_empty()).then(|| buy(&[])).flatten();
        let swapped = chosen_freely.and_then(|bought| self.swap_in(bought, &in_kind));
        let price =
            |bought: &[usize]| bought.iter().map(|it| cluster.groups[*it].hourly()).sum::<f64>();
        let bought =
            given_back.into_iter().chain(swapped).min_by(|a, b| price(a).total_cmp(&price(b)));

        // A node that must go keeps to its group, and so to its zone, unless consolidation would move it.
        let is_best = |new: &Vec<usize>| {
            let other = bought.as_deref().unwrap_or_default();
            let is_worse = price(new) > price(other) + ROUNDING
                || other.iter().any(|it| cluster.groups[*it].priority > priority);
            new.iter().all(|it| *it == own)
                && !(is_worse && cluster.input.settings.consolidation.enabled)
        };
        let bought = like_for_like.filter(is_best).or(bought);
        self.judge(command, bought.ok_or(NotWorthReplacing::NoGroup)?, priority)
    }

    /// The purchase and what it saves, if it keeps to the minimums and meets the command's terms.
    /// `priority` is the highest of the groups of the nodes that go.
    fn judge(
        &self,
        command: &Command,
        bought: Vec<usize>,
        priority: i64,
    ) -> Result<(Vec<usize>, f64), NotWorthReplacing> {
        let (groups, must_pay) =
            (&self.cluster.groups, command.replacement == Some(Terms::MustPay));
        if must_pay && (bought.is_empty() || bought.iter().any(|it| groups[*it].is_avoided)) {
            return Err(NotWorthReplacing::NoPurchase);
        }
        let mut nodes = command.nodes.iter().map(|at| &self.candidates[*at]);
        let mut minimums = self.minimums.clone();
        bought.iter().for_each(|group| minimums.add(*group));
        (nodes.clone().try_for_each(|it| minimums.check_limits(it).map(|()| minimums.take(it))))
            .map_err(NotWorthReplacing::Kept)?;
        let price: f64 = nodes.clone().map(|it| it.member.hourly).sum();
        let saving = price - bought.iter().map(|it| groups[*it].hourly()).sum::<f64>();
        if !must_pay {
            return Ok((bought, saving));
        }
        let least = self.least_saving(&command.nodes);
        let is_preferred =
            bought.iter().all(|it| groups[*it].priority > priority) && saving >= -ROUNDING;
        if !(is_preferred || (saving > ROUNDING && saving + ROUNDING >= least)) {
            let bought = bought.iter().map(|it| groups[*it].id().clone()).collect();
            return Err(NotWorthReplacing::TooDear { bought, price, saving, least });
        }
        nodes
            .try_for_each(|it| minimums.stays_level(it.group, 0))
            .map_err(NotWorthReplacing::Kept)?;
        Ok((bought, saving))
    }

    /// The same purchase, with the nodes that are owed to groups in place of others that are no larger.
    fn swap_in(&self, mut others: Vec<usize>, owed: &[(usize, u32)]) -> Option<Vec<usize>> {
        let (mut orders, mut bought) = (self.orders.clone()?, Vec::new());
        let free = |group: usize| self.cluster.groups[group].template.as_ref().map(|it| &it.free);
        for group in
            owed.iter().flat_map(|(group, count)| std::iter::repeat_n(*group, *count as usize))
        {
            let is_no_larger = |other: &usize| {
                free(group).zip(free(*other)).is_some_and(|(own, it)| own.holds(it) > 0)
            };
            others.remove(others.iter().position(is_no_larger)?);
            bought.push(group);
        }
        bought.extend(others);
        bought.sort_unstable();
        bought
            .iter()
            .try_for_each(|group| orders.next_step(*group).map(|_| orders.add(*group, 1)))
            .ok()?;
        Some(bought)
    }

    /// What moving these nodes' pods must save: the minimum share of the nodes' price, and for each
    /// eviction after the first few, twice that share of an average pod's.
    pub(super) fn least_saving(&self, nodes: &[usize]) -> f64 {
        let nodes = nodes.iter().map(|at| &self.candidates[*at]);
        let evictions =
            nodes.clone().map(|it| it.pods.len()).sum::<usize>().saturating_sub(FREE_EVICTIONS);
        let price = nodes.map(|it| it.member.hourly).sum::<f64>();
        price.max(1.5 * evictions as f64 * self.cost_of_a_pod)
            * self.cluster.input.settings.consolidation.min_saving
    }
}
