//! Finds all that keeps a node, by running the checks of a pass on that node alone.

use std::sync::Arc;

use bellows_core::{Pod, Sym, Uid};
use bellows_scheduling::{NodeId, Snapshot, Target};
use rustc_hash::{FxHashMap, FxHashSet};

use super::budgets::DisruptionBudgets;
use super::candidates::{self, Examiner};
use super::due::{Due, DueNodes};
use super::pod_budgets::PodBudgets;
use super::reasons::consolidation;
use super::relocation::{self, Strategy};
use super::{Found, Pass, SLICE};
use crate::cluster_state::ClusterState;
use crate::input::Scope;
use crate::objections;
use crate::plan::UnremovableReason::{self, *};
use crate::plan::{Fit, NodeDiagnosis, NotWorthReplacing, ScaleDown, Wait};
use crate::settings::RemovalReason;
use crate::state::Decision;

/// After this much work, no further node has places sought for its pods. It is a few seconds.
const MOST_WORK: u64 = 20 * SLICE;
/// What listing a node's mismatches costs, in checks.
const MISMATCHES_WORK: usize = 4;

/// Diagnoses those of the nodes that `planned` keeps.
pub(crate) fn diagnose(
    snapshot: &mut Snapshot,
    cluster: &ClusterState<'_>,
    decision: &mut Decision,
    planned: &ScaleDown,
    nodes: &[NodeId],
) -> FxHashMap<Sym, NodeDiagnosis> {
    let (pod_budgets, mut result) = (PodBudgets::default(), ScaleDown::default());
    let budgets = DisruptionBudgets::new(cluster);
    let due = DueNodes::find(cluster, &budgets, &mut decision.observed);
    let state = &decision.observed;
    let mut candidates =
        candidates::find(snapshot, cluster, &due, &pod_budgets, state, &mut result);
    let real = candidates.len();

    let asked: FxHashSet<_> = nodes.iter().collect();
    let kept: FxHashMap<_, _> = planned.kept.iter().map(|(node, why)| (&node.name, why)).collect();
    let examiner = Examiner::new(snapshot, cluster, &due, &pod_budgets, state);
    let mut subjects = Vec::new();
    for member in cluster.members.iter().filter(|it| asked.contains(&it.id)) {
        let Some(&first) = kept.get(&member.node.name) else { continue };
        let (found, candidate) = objections::all(|mut it| examiner.examine(member, &mut it));
        // A node that is part of a replacement waits for nothing else.
        let at = candidate.filter(|_| *first != InReplacement).map(|it| {
            candidates.push(it);
            candidates.len() - 1
        });
        subjects.push((member.node.name.clone(), [vec![first.clone()], found].concat(), at));
    }

    let found = Found { candidates: &candidates[..real], due: &due, budgets, pod_budgets, result };
    let mut pass = Pass::new(snapshot, cluster, found, Scope::Everything, decision);
    // The subjects had no part in the pass's averages, and can now be tried like any candidate.
    pass.candidates = &candidates;
    pass.slice_ends = pass.placer.work() + MOST_WORK;
    let diagnose = |(name, blockers, at): (Sym, Vec<_>, Option<usize>)| {
        let mut diagnosis = NodeDiagnosis { blockers, ..NodeDiagnosis::default() };
        if let Some(at) = at {
            pass.look_closer(at, &mut diagnosis);
        }
        for why in std::mem::take(&mut diagnosis.blockers) {
            if !diagnosis.blockers.contains(&why) {
                diagnosis.blockers.push(why);
            }
        }
        (name, diagnosis)
    };
    subjects.into_iter().map(diagnose).collect()
}

impl Pass<'_, '_> {
    fn look_closer(&mut self, at: usize, diagnosis: &mut NodeDiagnosis) {
        if let Some(due) = self.due.get(self.candidates[at].member.id) {
            return diagnosis.blockers.extend(self.waits_of_due(at, due));
        }
        let first = diagnosis.blockers[0].clone();
        if matches!(first, ReplaceableUntil(_) | ReplacementWaits(_)) {
            return self.confirm_replacement(at, diagnosis);
        }
        diagnosis
            .blockers
            .extend(objections::all(|mut it| self.check_before_moving(at, &mut it)).0);
        diagnosis.is_partial = !self.has_work_left();
        if !diagnosis.is_partial {
            // A plan calls a node unneeded if its pods fit somewhere. Its drain asks where they would land.
            let strategy = if first.is_unneeded() { Strategy::Scored } else { Strategy::FirstFit };
            let stuck = self.seek_places(at, strategy, &mut diagnosis.nearest);
            let place = if first.is_unneeded() { 0 } else { diagnosis.blockers.len() };
            diagnosis.blockers.splice(place..place, stuck);
            let needs_another_node =
                |it: &_| matches!(it, NoPlace(_) | Preference(_) | Utilized { .. } | MinSize(_));
            if diagnosis.blockers.iter().any(needs_another_node) {
                diagnosis.not_replaced = self.why_not_replaced(at);
            }
        }
        let reason = self.candidates[at].reason_if_unneeded();
        let waits = self.waits(at, reason, &diagnosis.blockers);
        diagnosis.blockers.extend(waits);
    }

    /// What a node that must be replaced waits for. Its use, the delays and the minimums do not count.
    fn waits_of_due(&self, at: usize, due: &Due<'_>) -> Vec<UnremovableReason> {
        let waits = [
            due.wait.clone(),
            (!self.budgets.could_ever_allow(due.group, due.reason)).then_some(Wait::Frozen),
            self.budgets.check_window(due.group, due.reason).err().map(Wait::Window),
            self.candidates[at].finishing.clone().map(Wait::Completion),
        ];
        waits.into_iter().flatten().map(ReplacementWaits).collect()
    }

    /// Plays a replacement that looks worth making, as its launch will.
    fn confirm_replacement(&mut self, at: usize, diagnosis: &mut NodeDiagnosis) {
        if !self.has_work_left() {
            diagnosis.is_partial = true;
        } else if let Some(why @ NotWorthReplacing::Unconfirmed) = self.why_not_replaced(at) {
            // Any other objection to the node alone does not hold for the set that it was found in.
            diagnosis.not_replaced = Some(why);
        }
        let waits = self.waits(at, RemovalReason::Consolidated, &diagnosis.blockers);
        let is_new = |it: &UnremovableReason| {
            !matches!(
                (it, &diagnosis.blockers[0]),
                (OutsideWindow(_), ReplacementWaits(Wait::Window(_)))
            )
        };
        let waits: Vec<_> = waits.into_iter().filter(is_new).collect();
        diagnosis.blockers.extend(waits);
    }

    /// What would hold the node up if nothing else kept it. A window counts if it is closed when the
    /// timers among `known` have run out.
    fn waits(
        &self,
        at: usize,
        reason: RemovalReason,
        known: &[UnremovableReason],
    ) -> Vec<UnremovableReason> {
        let (candidate, input) = (&self.candidates[at], self.cluster.input);
        let cooldown = self.cooldowns[candidate.group].filter(|_| !self.is_given_back(candidate));
        let mut waits = Vec::from_iter(candidate.finishing.clone().map(AwaitsCompletion));
        waits.extend(cooldown.map(|(flag, until)| CoolingDown(flag, until)));
        let from = known.iter().chain(&waits).filter_map(|it| it.until()).fold(input.now, Ord::max);
        let group = self.cluster.groups[candidate.group].id();
        let next = input.settings.disruption.next_removal(from, group, reason);
        waits.extend((next != Some(from)).then_some(OutsideWindow(next)));
        if !self.budgets.could_ever_allow(candidate.group, reason) {
            waits.push(Frozen);
        } else if !self.budgets.may_drain(candidate, reason) {
            waits.push(AwaitsTurn);
        }
        waits
    }

    /// Empties the node again and again, each time without the pod that failed, and returns those failures.
    fn seek_places(
        &mut self,
        at: usize,
        strategy: Strategy,
        nearest: &mut FxHashMap<Uid, Option<Fit>>,
    ) -> Vec<UnremovableReason> {
        let (candidate, input) = (&self.candidates[at], self.cluster.input);
        let (id, mut pods, mut stuck) = (candidate.member.id, candidate.pods.clone(), Vec::new());
        let start = self.placer.checkpoint();
        while let Err(why) = relocation::empty(&mut self.placer, id, &pods, strategy, input) {
            let (count, culprit) = (pods.len(), why.pod().map(|pod| pod.uid));
            pods.retain(|pod| Some(pod.uid) != culprit);
            stuck.push(why);
            if pods.len() == count {
                break;
            }
        }
        for why in &stuck {
            if let NoPlace(pod) = why {
                nearest.insert(pod.uid, self.nearest_miss(pod, id));
            }
        }
        self.placer.rollback(start);
        stuck
    }

    fn nearest_miss(&mut self, pod: &Arc<Pod>, home: NodeId) -> Option<Fit> {
        let (start, placer) = (self.placer.checkpoint(), &mut self.placer);
        placer.unplace(pod, home);
        let successor = placer.successor(pod);
        let query = placer.request(&successor).query;
        placer.charge(MISMATCHES_WORK * placer.targets().len());
        let others = placer.targets().iter().filter(|it| it.id != home && !it.closed);
        let fit = |it: &Target| Fit {
            node: placer.node(it.id).clone(),
            mismatches: placer.mismatches(&query, it.id),
        };
        let nearest = others.map(fit).min_by(|a, b| {
            a.distance().total_cmp(&b.distance()).then_with(|| a.node.name.cmp(&b.node.name))
        });
        placer.rollback(start);
        nearest
    }

    /// `None` if consolidation does not look at the node, or would replace it but for its blockers.
    fn why_not_replaced(&mut self, at: usize) -> Option<NotWorthReplacing> {
        let candidate = &self.candidates[at];
        if !consolidation::may_consider(self, candidate) {
            return None;
        }
        if self.decision.observed.failed_moves.holds(candidate.member.node.uid, self.now()) {
            return Some(NotWorthReplacing::FailedBefore);
        }
        self.prepare_quotes();
        let command = consolidation::command(vec![at]);
        self.best_quote(&command).err().or_else(|| {
            let (start, orders) = (self.placer.checkpoint(), self.orders.clone());
            let confirmed = self.confirm(&command);
            self.placer.rollback(start);
            self.orders = orders;
            confirmed.is_none().then_some(NotWorthReplacing::Unconfirmed)
        })
    }
}
