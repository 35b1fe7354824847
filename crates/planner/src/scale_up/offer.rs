//! What one group can do for the pending pods.

use rustc_hash::FxHashSet;

use super::batch::Batch;
use super::fill::Fill;
use crate::census::{Blueprint, GroupState};
use crate::limits::Usage;
use crate::room::Trial;
use crate::{Input, Obstacle};

/// How many nodes this plan buys in a group.
#[derive(Clone, Copy, Default)]
pub(super) struct Order {
    pub(super) count: u32,
    pub(super) for_minimum: u32,
}

/// A group that can grow, and that some pending pod could use.
pub(super) struct Offer<'a> {
    /// An index into the census's groups.
    pub(super) index: usize,
    pub(super) group: &'a GroupState<'a>,
    pub(super) blueprint: &'a Blueprint,
    /// By batch: whether its pods could run on such a node, other pods aside.
    pub(super) suits: Vec<bool>,
    /// Batches that other pods keep off such a node for now.
    pub(super) shut_out: FxHashSet<usize>,
    /// The best way found to fill its next node.
    pub(super) fill: Fill,
    /// Whether pods have been placed since `fill` was worked out.
    pub(super) is_stale: bool,
}

impl<'a> Offer<'a> {
    /// The offers of those of these groups that some pod could use.
    pub(super) fn of(
        groups: impl Iterator<Item = (usize, &'a GroupState<'a>)>,
        batches: &[Batch],
        trial: &mut Trial<'_>,
    ) -> Vec<Self> {
        let start = trial.snapshot.mark();
        let open = |(index, group): (usize, &'a GroupState<'a>)| {
            let blueprint = group.blueprint.as_ref()?;
            let offer = Self {
                index,
                group,
                blueprint,
                suits: Vec::with_capacity(batches.len()),
                shut_out: FxHashSet::default(),
                fill: Fill::default(),
                is_stale: true,
            };
            Some((offer, trial.open(blueprint)))
        };
        let mut offers: Vec<_> = groups.filter_map(open).collect();
        // Batch by batch, since the groups fit in the processor's cache and the batches may not.
        for batch in batches {
            for (offer, slot) in &mut offers {
                offer.suits.push(
                    batch.remaining() > 0
                        && offer.blueprint.free.holds(batch.requests()) > 0
                        && trial.snapshot.check_static(&batch.query, slot.id).is_ok()
                        && batch.extended.accepts(&slot.asked_as),
                );
            }
        }
        trial.snapshot.rollback(start);
        offers.into_iter().map(|(offer, _)| offer).filter(|it| it.suits.contains(&true)).collect()
    }

    pub(super) fn takes(&self, batch: usize) -> bool {
        self.suits[batch] && (self.shut_out.is_empty() || !self.shut_out.contains(&batch))
    }

    /// The pods that it could take, were it the only group, and about how many nodes they would need.
    pub(super) fn estimate(&self, batches: &[Batch]) -> (usize, u32) {
        let suited =
            || batches.iter().zip(&self.suits).filter(|(_, suits)| **suits).map(|(batch, _)| batch);
        let mut total = bellows_core::Resources::default();
        let mut nodes = 1;
        for batch in suited() {
            total.add_times(batch.requests(), batch.remaining() as i64);
            let fit =
                usize::try_from(self.blueprint.free.holds(batch.requests())).unwrap_or(usize::MAX);
            nodes = nodes.max(
                batch.remaining().div_ceil(fit.min(batch.per_node.unwrap_or(usize::MAX)).max(1)),
            );
        }
        for (name, amount) in total.iter() {
            nodes = nodes.max(
                amount.unsigned_abs().div_ceil(self.blueprint.free.get(name).max(1).unsigned_abs())
                    as usize,
            );
        }
        let spec = &self.group.cloud.spec;
        let allowed = nodes.min(spec.max_size.saturating_sub(spec.target_size) as usize);
        (suited().map(Batch::remaining).sum::<usize>() * allowed / nodes, allowed as u32)
    }
}

/// How many nodes the group grows by at a time, or why it may not grow beyond `order`.
pub(super) fn next_step(
    group: &GroupState<'_>,
    order: Order,
    usage: &Usage<'_>,
    input: &Input<'_>,
) -> Result<u32, Obstacle> {
    let (spec, settings) = (&group.cloud.spec, &input.settings.scale_up);
    if let Some(why) = &group.cloud.unreadable {
        return Err(Obstacle::Unreadable(why.clone()));
    }
    let blueprint = group.blueprint.as_ref().ok_or(Obstacle::NoTemplate)?;
    if let Some(backoff) = &group.backoff {
        return Err(Obstacle::BackedOff(Box::new(backoff.clone())));
    }
    if !group.healthy {
        return Err(Obstacle::Unhealthy);
    }
    if spec.target_size == 0 && !settings.from_zero {
        return Err(Obstacle::AtZero);
    }
    let headroom = spec.max_size.saturating_sub(spec.target_size.saturating_add(order.count));
    if headroom == 0 {
        return Err(Obstacle::MaxSize(spec.max_size));
    }
    // The increase would land on another size than the one that was read, and miss the maximum.
    if spec.options.zero_or_max && group.cloud.changing {
        return Err(Obstacle::Unreadable("a change to it is under way".into()));
    }
    let step = if spec.options.zero_or_max { headroom } else { 1 };
    if settings.max_nodes_per_scale_up > 0
        && order.count.saturating_add(step) > settings.max_nodes_per_scale_up
    {
        return Err(Obstacle::Limit("--max-nodes-per-scaleup"));
    }
    usage
        .in_the_way_of_adding(&blueprint.node, step)
        .map_or(Ok(step), |flag| Err(Obstacle::Limit(flag)))
}
