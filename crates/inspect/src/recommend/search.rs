//! Tries the candidates, the most promising first, until the work is used up.

use std::collections::{BTreeMap, BTreeSet};

use bellows_core::Sym;

use super::edit::{Edit, Edits};
use super::trial::{Outcome, Trial};
use super::{Basis, pins, shapes};

/// The work of one unit of effort. A plan, or a copy of the cluster, costs the cluster's size.
const WORK: f64 = 6e6;
/// What a node counts for in that size, and any cluster at all. A pod counts for one.
const NODE_SIZE: usize = 10;
const LEAST_SIZE: usize = 500;
/// A plan that moves pods costs this many times the size besides, up to the planner's own bound.
const BUSY_PLAN: (usize, usize) = (5, 100_000);
/// In a large cluster each trial makes fewer plans, so that there is work for about this many.
const TRIALS: usize = 20;
const MOST_PLANS: usize = 200;
/// A replacement is found, bought and drained in three plans.
const PLANS_FOR_A_SHAPE: usize = 3;
/// A smaller saving is an error of rounding.
const LEAST_SAVING: f64 = 0.000_05;

/// Changes that were proved to save.
pub(super) struct Finding {
    pub(super) edits: Edits,
    pub(super) outcome: Outcome,
    pub(super) saving: f64,
    /// The part of a new shape's saving that comes from turning consolidation on.
    pub(super) without_shape: Option<f64>,
}

pub(super) struct Search<'s, 'a> {
    basis: &'s Basis<'a>,
    size: usize,
    most_plans: usize,
    work_left: usize,
    pub(super) baseline: Outcome,
    /// The largest saving first.
    pub(super) findings: Vec<Finding>,
    pub(super) tried: usize,
    pub(super) untried: usize,
}

impl<'s, 'a> Search<'s, 'a> {
    pub(super) fn run(basis: &'s Basis<'a>, effort: f64) -> Self {
        let (pods, nodes) = (basis.snapshot.pods().count(), basis.snapshot.nodes().count());
        let (size, work) = (pods + nodes * NODE_SIZE + LEAST_SIZE, (WORK * effort) as usize);
        let mut search = Self {
            basis,
            size,
            most_plans: (work / TRIALS / size).clamp(1, MOST_PLANS),
            work_left: work,
            baseline: Outcome::default(),
            findings: Vec::new(),
            tried: 0,
            untried: 0,
        };
        search.baseline = search.play(&Edits::new());
        let mut consolidation = Edits::new();
        if !basis.settings.consolidation.enabled {
            consolidation.insert(Edit::Consolidation);
        }
        let consolidated = search.try_consolidation(&consolidation);
        // The shapes get a third of the work, and whatever the pins leave.
        let kept_back =
            if search.most_plans < PLANS_FOR_A_SHAPE { 0 } else { search.work_left / 3 };
        search.work_left -= kept_back;
        search.try_pins();
        search.work_left += kept_back;
        search.try_shapes(&consolidation, consolidated);
        search.rank();
        search
    }

    fn play(&mut self, edits: &Edits) -> Outcome {
        let outcome = Trial::run(self.basis, edits, self.most_plans);
        let busy = outcome.busy_plans * (self.size * BUSY_PLAN.0).min(BUSY_PLAN.1);
        self.work_left = self.work_left.saturating_sub((1 + outcome.plans) * self.size + busy);
        outcome
    }

    /// Counts a candidate, and says whether there is work left for it.
    fn may_try(&mut self) -> bool {
        let may = self.work_left > 0;
        *if may { &mut self.tried } else { &mut self.untried } += 1;
        may
    }

    /// A saving that leaves pods without a node is none.
    fn measure(&mut self, edits: Edits) -> Finding {
        let outcome = self.play(&edits);
        let is_sound = outcome.pending <= self.baseline.pending;
        let saving = if is_sound { self.baseline.hourly() - outcome.hourly() } else { 0.0 };
        Finding { edits, outcome, saving, without_shape: None }
    }

    /// Returns what it saves.
    fn try_consolidation(&mut self, edits: &Edits) -> f64 {
        if edits.is_empty() || !self.may_try() {
            return 0.0;
        }
        let finding = self.measure(edits.clone());
        let saving = finding.saving.max(0.0);
        self.findings.push(finding);
        saving
    }

    fn try_pins(&mut self) {
        let pins = pins::find(self.basis, &self.baseline);
        let mut candidates: Vec<_> = (pins.iter())
            .map(|(edits, nodes)| (self.price_of(nodes.iter()) / edits.len() as f64, edits))
            .collect();
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, edits) in candidates {
            if self.may_try() {
                let freed = pins.iter().filter(|(needed, _)| needed.is_subset(edits));
                self.try_freeing(edits, &freed.flat_map(|(_, nodes)| nodes).collect());
            }
        }
    }

    fn try_freeing(&mut self, edits: &Edits, freed: &BTreeSet<&Sym>) {
        let mut finding = self.measure(edits.clone());
        // A minimum is lowered only as far as its group then shrinks.
        let tight = edits.iter().cloned().map(|edit| match edit {
            Edit::Minimum(group, _) => {
                let size = finding.outcome.groups.get(&group).map_or(0, |it| it.size);
                Edit::Minimum(group, size)
            }
            other => other,
        });
        let is_lower = |edit: &Edit| match edit {
            Edit::Minimum(group, size) => {
                self.baseline.groups.get(group).is_some_and(|it| *size < it.size)
            }
            _ => true,
        };
        let tight: Edits = tight.filter(is_lower).collect();
        if finding.saving >= LEAST_SAVING && tight != *edits {
            finding = self.measure(tight);
        }
        // Any change shifts where other pods land, which by chance may save a node or cost one.
        let gone = finding.outcome.gone_unlike(&self.baseline).filter(|node| freed.contains(node));
        let price = self.price_of(gone);
        if price == 0.0 || !(finding.outcome.at_rest && self.baseline.at_rest) {
            finding.saving = finding.saving.min(price);
        }
        self.findings.push(finding);
    }

    fn price_of<'n>(&self, nodes: impl Iterator<Item = &'n Sym>) -> f64 {
        nodes.filter_map(|node| self.baseline.nodes.get(node)).map(|(_, hourly)| hourly).sum()
    }

    /// Only consolidation moves running pods to a new group, so a shape must beat that alone.
    fn try_shapes(&mut self, consolidation: &Edits, consolidated: f64) {
        let mut best: BTreeMap<Sym, Finding> = BTreeMap::new();
        for shape in shapes::promising(self.basis) {
            if self.most_plans < PLANS_FOR_A_SHAPE {
                self.untried += 1;
            } else if self.may_try() {
                let (like, name) = (shape.like.clone(), shape.name.clone());
                let edits = consolidation.iter().cloned().chain([Edit::Shape(shape)]);
                let mut finding = self.measure(edits.collect());
                finding.without_shape = (consolidated >= LEAST_SAVING).then_some(consolidated);
                let to_beat = best.get(&like).map_or(consolidated, |it| it.saving);
                let is_used = finding.outcome.groups.get(&name).is_some_and(|it| it.size > 0);
                if is_used && finding.saving >= to_beat + LEAST_SAVING {
                    best.insert(like, finding);
                }
            }
        }
        self.findings.extend(best.into_values());
    }

    /// Drops the findings that save nothing, or no more than some of their own changes do.
    fn rank(&mut self) {
        let all: Vec<_> = self.findings.iter().map(|it| (it.edits.clone(), it.saving)).collect();
        let mut seen = BTreeSet::new();
        self.findings.retain(|finding| {
            let parts =
                all.iter().filter(|it| it.0 != finding.edits && it.0.is_subset(&finding.edits));
            finding.saving >= parts.map(|it| it.1).fold(0.0, f64::max) + LEAST_SAVING
                && seen.insert(finding.edits.clone())
        });
        self.findings.sort_by_key(|it| {
            (-(it.saving / LEAST_SAVING).round() as i64, it.outcome.evictions, it.edits.len())
        });
    }
}
