//! Estimates the cheapest nodes for a set of pods, by arithmetic alone.

use bellows_core::Resources;

use crate::scale_up::batch::Batch;
use crate::scale_up::fill::{self, Fill};
use crate::scale_up::offer::Offer;

/// How many of the largest nodes' worth of pods make the end, where the best ratio is no longer
/// the best buy: two half-empty small nodes may cost more than one larger.
const ENDGAME: f64 = 3.0;

pub(super) struct Shop<'a> {
    /// Each offer, with the cost of a node.
    pub(super) offers: Vec<(&'a Offer<'a>, f64)>,
    pub(super) smallest: Resources,
}

#[derive(Clone)]
pub(super) struct Cover {
    /// By offer of the shop.
    pub(super) counts: Vec<u32>,
    pub(super) cost: f64,
}

impl Shop<'_> {
    pub(super) fn cost_of(&self, counts: &[u32]) -> f64 {
        self.offers.iter().zip(counts).map(|((_, cost), count)| cost * f64::from(*count)).sum()
    }

    /// Nodes for this many pods of each batch, or `None` if some suit no offer.
    pub(super) fn cover(&self, batches: &[Batch], mut wanted: Vec<usize>) -> Option<Cover> {
        let mut so_far = Cover { counts: vec![0; self.offers.len()], cost: 0.0 };
        let mut covers = Vec::new();
        while wanted.iter().any(|count| *count > 0) {
            let fills: Vec<Fill> =
                (0..self.offers.len()).map(|at| self.fill(at, batches, &wanted)).collect();
            let left: f64 =
                batches.iter().zip(&wanted).map(|(batch, count)| batch.value * *count as f64).sum();
            if left <= ENDGAME * fills.iter().map(|fill| fill.value).fold(0.0, f64::max) {
                covers.extend((0..fills.len()).filter_map(|at| {
                    self.finish_with(at, batches, wanted.clone(), so_far.clone())
                }));
            }
            let ratio = |at: &usize| fills[*at].value / self.offers[*at].1;
            let useful = (0..fills.len()).rev().filter(|at| !fills[*at].takes.is_empty());
            let at = useful.max_by(|a, b| ratio(a).total_cmp(&ratio(b)))?;
            self.take(at, &fills[at], &mut wanted, &mut so_far);
        }
        covers.into_iter().chain([so_far]).min_by(|a, b| a.cost.total_cmp(&b.cost))
    }

    /// Completes a cover with nodes of one offer alone.
    pub(super) fn finish_with(
        &self,
        at: usize,
        batches: &[Batch],
        mut wanted: Vec<usize>,
        mut cover: Cover,
    ) -> Option<Cover> {
        while wanted.iter().any(|count| *count > 0) {
            let fill =
                Some(self.fill(at, batches, &wanted)).filter(|fill| !fill.takes.is_empty())?;
            self.take(at, &fill, &mut wanted, &mut cover);
        }
        Some(cover)
    }

    pub(super) fn fill(&self, at: usize, batches: &[Batch], wanted: &[usize]) -> Fill {
        let offer = self.offers[at].0;
        let mut order = wanted
            .iter()
            .copied()
            .enumerate()
            .filter(|(batch, count)| *count > 0 && offer.suits[*batch]);
        fill::first_fit(&offer.blueprint.free, &self.smallest, batches, |_| order.next())
    }

    fn take(&self, at: usize, fill: &Fill, wanted: &mut [usize], cover: &mut Cover) {
        fill.takes.iter().for_each(|(batch, count)| wanted[*batch] -= count);
        cover.counts[at] += 1;
        cover.cost += self.offers[at].1;
    }
}
