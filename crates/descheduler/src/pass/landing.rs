//! Predicts where the scheduler would put a replacement.

use std::sync::Arc;

use bellows_core::extender::{Question, Verdict};
use bellows_core::{Node, Pod};
use bellows_scheduling::{NodeId, Query};
use rustc_hash::FxHashSet;

use super::Pass;
use crate::Obstacle;

/// Whether a pod would be better off on this node than where it is.
pub(crate) type Better<'a> = &'a dyn Fn(NodeId, &Node) -> bool;

/// How sure an improvement must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prediction {
    /// Every node that ties for the scheduler's best score is better.
    Scored,
    /// The same, or else the replacement fits nowhere and waits for a better node.
    ScoredOrPending,
    /// Some better node fits.
    AnyFit,
}

/// The replacement keeps the pod's detail, because plugins group pods by image.
pub(super) fn replacement(pod: &Pod) -> Arc<Pod> {
    Arc::new(Pod { detail: pod.detail.clone(), ..pod.replacement() })
}

impl Pass<'_> {
    /// An evicted pod holds its room until it has stopped, so no other eviction counts on that room.
    pub(super) fn start_terminating(&mut self, pod: &Arc<Pod>, id: NodeId) {
        let mut terminating = Pod::clone(pod);
        terminating.remainder.get_or_insert_default().deletion_deadline = Some(self.input.now);
        self.snapshot.unplace(pod, id);
        self.snapshot.place(&Arc::new(terminating), id);
    }

    /// Puts each pod where the scheduler would, if anywhere.
    pub(super) fn reserve(&mut self, pods: &[Arc<Pod>]) {
        let mut unplaceable = FxHashSet::default();
        for pod in pods {
            if pod.remainder.is_none() && unplaceable.contains(&pod.class) {
                continue;
            }
            let query = self.snapshot.prepare(pod);
            match self.favourites(&query, &self.passing(&query)).first() {
                Some(id) => self.snapshot.place(pod, *id),
                None if pod.remainder.is_none() => drop(unplaceable.insert(pod.class.clone())),
                None => {}
            }
        }
    }

    fn passing(&self, query: &Query) -> Vec<NodeId> {
        let fits = |id: &NodeId| self.snapshot.check(query, *id).is_ok();
        self.staying.iter().copied().filter(fits).collect()
    }

    /// The nodes that the pod's whole profile accepts, extenders included.
    pub(super) fn feasible(
        &mut self,
        pod: &Arc<Pod>,
        query: &Query,
    ) -> Result<Vec<NodeId>, Obstacle> {
        let profiles = self.snapshot.profiles();
        if let Some(filter) = profiles.missing_filters(&pod.class).first() {
            return Err(Obstacle::UnknownFilter(filter.clone()));
        }
        let mut nodes = self.passing(query);
        if nodes.is_empty() || profiles.extenders(&pod.class).is_empty() {
            return Ok(nodes);
        }
        match self.input.verdicts.get(&pod.uid).map(|verdict| &**verdict) {
            Some(Verdict::Nodes(answers)) => {
                nodes.retain(|id| answers.get(&self.snapshot.node(*id).name) == Some(&Ok(())));
                Ok(nodes)
            }
            Some(Verdict::Unavailable(_)) => Err(Obstacle::AwaitingExtenders),
            None => {
                self.ask(pod, query);
                Err(Obstacle::AwaitingExtenders)
            }
        }
    }

    fn ask(&mut self, pod: &Arc<Pod>, query: &Query) {
        if self.asked.insert(pod.uid) {
            let suits = |id: &&NodeId| self.snapshot.check_static(query, **id).is_ok();
            let nodes = self.staying.iter().filter(suits).map(|id| self.snapshot.node(*id).clone());
            let (pod, nodes) = (pod.clone(), nodes.collect());
            self.result.questions.push(Question { pod, nodes, templates: Arc::new([]) });
        }
    }

    /// The nodes that tie for the best score, among which the scheduler picks at random.
    pub(super) fn favourites(&self, query: &Query, feasible: &[NodeId]) -> Vec<NodeId> {
        let scores = self.snapshot.scores(query, feasible);
        let best = scores.iter().max();
        let scored = feasible.iter().zip(&scores);
        scored.filter(|(_, score)| Some(*score) == best).map(|(id, _)| *id).collect()
    }
}
