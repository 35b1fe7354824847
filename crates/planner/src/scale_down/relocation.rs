//! Moves a node's pods onto other nodes, in the trial.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::cluster::NodeEdit;
use bellows_core::{Node, Pod, Resources, Sym};
use bellows_scheduling::{NodeId, Query};
use rustc_hash::{FxHashMap, FxHashSet};

use super::blockers::{self, Role};
use super::candidates::Candidate;
use crate::census::{Census, NodeState};
use crate::room::{Extended, Slot, Trial, is_expendable};
use crate::{Blocker, Input, Kept};

/// How long a pod that its scheduler has not looked at yet is expected to take room any moment.
const FRESH: Duration = Duration::from_secs(2 * 60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Strategy {
    /// The first node that fits, which is quick and packs tightly.
    FirstFit,
    /// The node that the scheduler would pick.
    Scored,
}

#[derive(Clone)]
pub(crate) struct Relocation<'a> {
    census: &'a Census<'a>,
    input: &'a Input<'a>,
    /// The ready nodes, those that are staying first.
    destinations: Vec<Slot>,
    emptied: FxHashSet<NodeId>,
    receiving: FxHashSet<NodeId>,
    /// For each size of pod, how many of the first destinations are known to be too full.
    full: FxHashMap<Resources, usize>,
}

impl<'a> Relocation<'a> {
    pub(crate) fn new(census: &'a Census<'a>, input: &'a Input<'a>) -> Self {
        let ready = census.members.iter().filter(|member| member.state == NodeState::Ready);
        let destinations =
            ready.map(|it| Slot { id: it.id, asked_as: it.node.name.clone() }).collect();
        Self {
            census,
            input,
            destinations,
            emptied: FxHashSet::default(),
            receiving: FxHashSet::default(),
            full: FxHashMap::default(),
        }
    }

    /// Puts the candidates last among the destinations, and the first to go last of all.
    pub(crate) fn avoid(&mut self, candidates: &[Candidate<'_>]) {
        let turns: FxHashMap<NodeId, usize> =
            candidates.iter().enumerate().map(|(turn, it)| (it.member.id, turn)).collect();
        self.destinations.sort_by_cached_key(|member| {
            Reverse(turns.get(&member.id).copied().unwrap_or(usize::MAX))
        });
        self.full.clear();
    }

    /// The nodes that pods may move to.
    pub(crate) fn destinations(&self) -> impl Iterator<Item = &Slot> {
        self.destinations.iter().filter(|slot| !self.emptied.contains(&slot.id))
    }

    /// Keeps pods off nodes that are to go, before their own turn comes.
    pub(crate) fn rule_out(&mut self, nodes: &[&Candidate<'_>]) {
        self.destinations.retain(|slot| nodes.iter().all(|it| it.member.id != slot.id));
        self.full.clear();
    }

    /// Lets pods move to a node that is yet to be bought.
    pub(crate) fn add_destination(&mut self, slot: Slot) {
        self.destinations.push(slot);
    }

    /// Holds room for pods that are about to be scheduled, which scale-up has not placed.
    pub(crate) fn reserve_for_unbound_pods(&mut self, trial: &mut Trial<'_>) {
        let bypassed = &self.input.settings.pods.bypassed_schedulers;
        let is_about_to_land = |pod: &&Arc<Pod>| {
            !pod.unschedulable
                && !bypassed.iter().any(|name| pod.class.scheduler_name == name.as_str())
                && self.input.now.since(pod.created) < FRESH
        };
        let pods: Vec<_> =
            trial.snapshot.unbound_pods().filter(is_about_to_land).cloned().collect();
        self.reserve(trial, &pods);
        let nominated = trial
            .snapshot
            .unbound_pods()
            .filter_map(|pod| trial.snapshot.node_id(pod.nominated_node()?));
        trial.awaiting_pods.extend(nominated.collect::<Vec<_>>());
    }

    /// Holds room for those of these unbound pods that fit somewhere.
    pub(crate) fn reserve(&mut self, trial: &mut Trial<'_>, pods: &[Arc<Pod>]) {
        let cutoff = self.input.settings.pods.expendable_below;
        for pod in pods.iter().filter(|pod| {
            !(pod.class.gated
                || pod.class.is_daemon()
                || pod.is_terminating()
                || is_expendable(pod, cutoff))
        }) {
            let query = trial.snapshot.prepare(pod);
            if let Some(member) = self.first_fit(trial, &query, &Extended::NotAsked) {
                trial.snapshot.place(pod, member.id);
                trial.awaiting_pods.insert(member.id);
            }
        }
    }

    /// Holds room for the pods that running drains have yet to evict, or whose successors have yet to appear.
    pub(crate) fn reserve_for_drains(&mut self, trial: &mut Trial<'_>) {
        for member in self.census.members.iter().filter(|member| member.state == NodeState::Leaving)
        {
            let is_to_move = |pod: &&Arc<Pod>| match blockers::role(pod, trial.snapshot, self.input)
            {
                Role::Stopping => is_replaced_only_when_gone(pod),
                role => role == Role::Moves,
            };
            let pods: Vec<_> =
                trial.snapshot.pods_on(member.id).iter().filter(is_to_move).cloned().collect();
            self.reserve_for_successors(trial, member.id, &pods);
        }
    }

    pub(crate) fn reserve_for_successors(
        &mut self,
        trial: &mut Trial<'_>,
        from: NodeId,
        pods: &[Arc<Pod>],
    ) {
        for pod in pods {
            trial.snapshot.unplace(pod, from);
            trial.extended(pod, self.input);
        }
        self.reserve(
            trial,
            &pods.iter().map(|pod| Arc::new(pod.replacement())).collect::<Vec<_>>(),
        );
    }

    /// Moves all of the candidate's pods, or none.
    pub(crate) fn empty(
        &mut self,
        trial: &mut Trial<'_>,
        candidate: &Candidate<'_>,
        strategy: Strategy,
    ) -> Result<Vec<(Arc<Pod>, Sym)>, Kept> {
        if self.receiving.contains(&candidate.member.id) {
            return Err(Kept::Destination);
        }
        self.move_off(trial, candidate.member.id, &candidate.pods, strategy)
    }

    /// The node stays in the trial, tainted: that is how the scheduler will see it while it places
    /// these pods, and it may still count as a domain for their spread.
    pub(crate) fn move_off(
        &mut self,
        trial: &mut Trial<'_>,
        id: NodeId,
        pods: &[Arc<Pod>],
        strategy: Strategy,
    ) -> Result<Vec<(Arc<Pod>, Sym)>, Kept> {
        let start = trial.snapshot.mark();
        let mut node = Node::clone(trial.snapshot.node(id));
        NodeEdit::StartDrain { at: self.input.now, cordon: self.input.settings.scale_down.cordon }
            .apply(&mut node);
        trial.snapshot.replace_node(id, Arc::new(node));
        self.emptied.insert(id);

        // The pods are evicted in this order, so that the large ones find room before the small take it.
        // But a successor that waits for its pod to stop reaches the scheduler last, whatever its size.
        let mut pods: Vec<_> =
            pods.iter().map(|pod| (pod, trial.extended(pod, self.input))).collect();
        pods.sort_by_key(|(pod, _)| {
            (
                is_replaced_only_when_gone(pod),
                Reverse((pod.class.requests.cpu, pod.class.requests.memory)),
                pod.uid,
            )
        });
        for (pod, _) in &pods {
            if trial.snapshot.pods_on(id).iter().any(|present| present.uid == pod.uid) {
                trial.snapshot.unplace(pod, id);
            }
        }
        let moves = self.land_in_any_order(trial, &pods, strategy);
        let moves = moves.inspect_err(|_| {
            trial.snapshot.rollback(start);
            self.emptied.remove(&id);
        })?;
        self.receiving.extend(moves.iter().map(|(_, slot)| slot.id));
        Ok(moves.into_iter().map(|(pod, slot)| (pod.clone(), slot.asked_as)).collect())
    }

    /// Controllers race to create successors, so the small ones may reach the scheduler first after
    /// all. A real drain must work out that way too.
    fn land_in_any_order<'p>(
        &mut self,
        trial: &mut Trial<'_>,
        pods: &[(&'p Arc<Pod>, Extended)],
        strategy: Strategy,
    ) -> Result<Vec<(&'p Arc<Pod>, Slot)>, Kept> {
        if strategy == Strategy::Scored
            && pods.windows(2).any(|pair| pair[0].0.class != pair[1].0.class)
        {
            let start = trial.snapshot.mark();
            let mut small_first: Vec<_> = pods.iter().rev().collect();
            small_first.sort_by_key(|(pod, _)| is_replaced_only_when_gone(pod));
            for (pod, extended) in small_first {
                self.land(trial, pod, extended, strategy)?;
            }
            trial.snapshot.rollback(start);
        }
        pods.iter()
            .map(|(pod, extended)| Ok((*pod, self.land(trial, pod, extended, strategy)?)))
            .collect()
    }

    fn land(
        &mut self,
        trial: &mut Trial<'_>,
        pod: &Arc<Pod>,
        extended: &Extended,
        strategy: Strategy,
    ) -> Result<Slot, Kept> {
        if matches!(extended, Extended::Waiting) || extended.failure().is_some() {
            return Err(Kept::Blocked(pod.clone(), Blocker::NoVerdict));
        }
        let successor =
            if pod.remainder.is_some() { Arc::new(pod.replacement()) } else { pod.clone() };
        let query = trial.snapshot.prepare(&successor);
        let slot = match strategy {
            Strategy::FirstFit => self.first_fit(trial, &query, extended),
            Strategy::Scored => self.best(trial, &query, extended),
        };
        // A pod that tolerates the drain's taint could land where it came from, for ever.
        let may_return = || self.emptied.iter().any(|id| trial.snapshot.check(&query, *id).is_ok());
        let slot = slot
            .filter(|_| strategy == Strategy::FirstFit || !may_return())
            .ok_or_else(|| Kept::NoPlace(pod.clone()))?;
        trial.snapshot.place(&successor, slot.id);
        Ok(slot)
    }

    fn accepts(&self, trial: &Trial<'_>, slot: &Slot, query: &Query, extended: &Extended) -> bool {
        trial.admits(query, slot.id)
            && !self.emptied.contains(&slot.id)
            && extended.accepts(&slot.asked_as)
    }

    fn first_fit(&mut self, trial: &Trial<'_>, query: &Query, extended: &Extended) -> Option<Slot> {
        let known_full = self.full.get(query.requests()).copied().unwrap_or(0);
        let is_full = |slot: &&Slot| !trial.has_room(slot.id, query.requests());
        let full = known_full + self.destinations[known_full..].iter().take_while(is_full).count();
        if full > known_full {
            self.full.insert(query.requests().clone(), full);
        }
        // A move that was undone may have freed room among those, so they are tried too, last.
        let (skipped, rest) = self.destinations.split_at(full);
        rest.iter().chain(skipped).find(|slot| self.accepts(trial, slot, query, extended)).cloned()
    }

    fn best(&self, trial: &Trial<'_>, query: &Query, extended: &Extended) -> Option<Slot> {
        let feasible: Vec<_> = self
            .destinations
            .iter()
            .filter(|slot| self.accepts(trial, slot, query, extended))
            .collect();
        let scores =
            trial.snapshot.scores(query, &feasible.iter().map(|slot| slot.id).collect::<Vec<_>>());
        feasible
            .into_iter()
            .zip(scores)
            .rev()
            .max_by_key(|(_, score)| *score)
            .map(|(slot, _)| slot.clone())
    }
}

/// A ReplicaSet replaces a pod as soon as it is terminating. Other controllers may wait until it is gone.
pub(crate) fn is_replaced_only_when_gone(pod: &Pod) -> bool {
    pod.class
        .controller()
        .is_some_and(|owner| owner.kind != "ReplicaSet" && owner.kind != "ReplicationController")
}
