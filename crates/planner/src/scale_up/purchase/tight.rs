//! Looks for a tighter cover than first fit gives, as a further start for the search.
//!
//! Buying the best-filled node first leaves the awkward pods to the end, and to bad nodes. So the
//! packing is done several times, and each time a pod is valued nearer to what its room cost before.

use bellows_core::Resources;

use super::cover::{Cover, Shop};
use crate::scale_up::batch::Batch;
use crate::scale_up::fill::Fill;

const ROUNDS: usize = 8;
/// How far a value moves toward the last round's cost.
const CORRECTION: f64 = 0.4;
/// How much a pod that would take all the room is preferred to one that would take next to none.
const LARGE_FIRST: f64 = 0.15;
/// How many pods may be weighed in all: some hundredths of a second.
const MOST_WORK: usize = 2_000_000;

struct Packer<'a> {
    shop: &'a Shop<'a>,
    batches: &'a [Batch],
    /// By batch.
    values: Vec<f64>,
    work: usize,
}

impl Shop<'_> {
    /// `None` if there are too many different pods to pack them so even once.
    pub(super) fn tight_cover(&self, batches: &[Batch], wanted: &[usize]) -> Option<Cover> {
        let values = batches.iter().map(|batch| batch.value).collect();
        let mut packer = Packer { shop: self, batches, values, work: 0 };
        (0..ROUNDS).map_while(|_| packer.pack(wanted)).min_by(|a, b| a.cost.total_cmp(&b.cost))
    }
}

impl Packer<'_> {
    fn pack(&mut self, wanted: &[usize]) -> Option<Cover> {
        let offers = &self.shop.offers;
        let mut cover = Cover { counts: vec![0; offers.len()], cost: 0.0 };
        let (mut left, mut paid) = (wanted.to_vec(), vec![0.0; wanted.len()]);
        while left.iter().any(|count| *count > 0) {
            let fills = (0..offers.len()).rev().map(|at| (at, self.fill(at, &left)));
            let ratio = |(at, fill): &(usize, Fill)| fill.value / offers[*at].1;
            let (at, fill) = fills.max_by(|a, b| ratio(a).total_cmp(&ratio(b)))?;
            let nodes = fill.takes.iter().map(|(batch, count)| left[*batch] / count).min()?;
            if self.work > MOST_WORK {
                return None;
            }
            for (batch, count) in fill.takes {
                left[batch] -= count * nodes;
                paid[batch] +=
                    (count * nodes) as f64 * self.values[batch] / fill.value * offers[at].1;
            }
            cover.counts[at] += nodes as u32;
            cover.cost += offers[at].1 * nodes as f64;
        }
        let worth: f64 =
            self.values.iter().zip(wanted).map(|(value, count)| value * *count as f64).sum();
        for at in (0..wanted.len()).filter(|at| wanted[*at] > 0) {
            let cost = paid[at] / wanted[at] as f64 * worth / cover.cost;
            self.values[at] += CORRECTION * (cost - self.values[at]);
        }
        Some(cover)
    }

    /// Keeps taking the pods that are worth most for the share of the room left that they use up.
    fn fill(&mut self, at: usize, left: &[usize]) -> Fill {
        let (offer, batches) = (self.shop.offers[at].0, self.batches);
        let (mut free, mut fill) = (offer.blueprint.free.clone(), Fill::default());
        let most = |batch: usize| left[batch].min(batches[batch].per_node.unwrap_or(usize::MAX));
        let suited = (0..left.len()).filter(|batch| offer.suits[*batch]);
        let mut choices: Vec<(usize, usize)> = suited.map(|batch| (batch, most(batch))).collect();
        loop {
            self.work += choices.len();
            choices.retain(|(batch, most)| *most > 0 && free.holds(batches[*batch].requests()) > 0);
            let appeal = |batch: usize| {
                self.values[batch] * (1.0 / share(batches[batch].requests(), &free) + LARGE_FIRST)
            };
            let rated = choices.iter_mut().rev().map(|choice| (appeal(choice.0), choice));
            let Some((_, (batch, most))) = rated.max_by(|a, b| a.0.total_cmp(&b.0)) else {
                return fill;
            };
            let requests = batches[*batch].requests();
            let count = usize::try_from(free.holds(requests) / 8).unwrap_or(1).clamp(1, *most);
            *most -= count;
            free.add_times(requests, -(count as i64));
            fill.value += self.values[*batch] * count as f64;
            match fill.takes.iter_mut().find(|(taken, _)| taken == batch) {
                Some((_, so_far)) => *so_far += count,
                None => fill.takes.push((*batch, count)),
            }
        }
    }
}

/// The largest share that the requests are of any free resource.
fn share(requests: &Resources, free: &Resources) -> f64 {
    let common =
        [(requests.cpu, free.cpu), (requests.memory, free.memory), (requests.pods, free.pods)];
    let devices =
        requests.extended().iter().map(|(name, asked)| (*asked, free.extended_amount(name)));
    let shares =
        common.into_iter().chain(devices).map(|(asked, free)| asked as f64 / free.max(1) as f64);
    shares.fold(f64::EPSILON, f64::max)
}
