//! The state that all plugins of a pass share.

use std::cell::OnceCell;
use std::sync::Arc;

use bellows_core::{Pod, Sym, Uid};
use bellows_scheduling::{NodeId, Placer, Snapshot};
use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::allowance::{Allowance, Limits};
use crate::capacity;
use crate::eviction::REQUEST_EVICT_ONLY;
use crate::history::{EvictionHistory, Workload, pods_of, workload_of};
use crate::index::Indexes;
use crate::input::Input;
use crate::node_set::NodeIds;
use crate::outcome::Descheduling;

/// Pod annotation: a migration that an eviction started is under way.
const EVICTION_IN_PROGRESS: &str = "descheduler.alpha.kubernetes.io/eviction-in-progress";

/// What applies to every profile.
pub(crate) struct Settings<'a> {
    pub indexes: &'a Indexes,
    pub limits: Limits,
    pub grace_seconds: Option<i64>,
    pub work_limit: u64,
}

pub(crate) struct Pass<'a> {
    pub(super) placer: Placer<'a>,
    pub(super) settings: Settings<'a>,
    pub(super) history: &'a EvictionHistory,
    pub(super) input: &'a Input<'a>,
    /// The ready nodes that are not being removed, sorted by name.
    pub(super) staying: Vec<NodeId>,
    /// Those of them that are not scale-down candidates. Only these may receive a replacement.
    pub(super) needed: FixedBitSet,
    pub(super) node_ids: NodeIds,
    /// The real pods of each node, including finished ones and excluding terminating ones.
    pub(super) residents: FxHashMap<NodeId, Vec<Arc<Pod>>>,
    /// Pods that a drain, this pass or an earlier pass evicts.
    pub(super) departing: FxHashSet<Uid>,
    /// Candidates whose scheduler extenders have not been asked yet.
    pub(super) awaiting_extenders: FxHashSet<Uid>,
    /// False if reservations reached the work limit, so that free capacity is unknown.
    pub(super) has_reserved_all: bool,
    pub(super) allowance: Allowance,
    pub(super) result: Descheduling,
    replicas: OnceCell<FxHashMap<Workload, usize>>,
}

impl<'a> Pass<'a> {
    pub fn begin(
        snapshot: &'a mut Snapshot,
        settings: Settings<'a>,
        history: &'a EvictionHistory,
        input: &'a Input<'a>,
    ) -> Self {
        let node_ids: FxHashMap<_, _> =
            snapshot.nodes().map(|id| (snapshot.node(id).name.clone(), id)).collect();
        let mut residents: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for pod in snapshot.pods().filter(|pod| !pod.is_terminating()) {
            if let Some(id) = pod.node.as_ref().and_then(|node| node_ids.get(node)) {
                residents.entry(*id).or_default().push(pod.clone());
            }
        }
        let leaving = |name: &Sym| input.autoscaler.is_some_and(|it| it.leaving.contains(name));
        let (placer, draining) = capacity::start_trial(snapshot, input.verdicts, &leaving);
        let staying: Vec<_> = placer.targets().iter().map(|target| target.id).collect();
        let is_needed = |id: &&NodeId| {
            let node = placer.node(**id);
            !node.is_deletion_candidate()
                && !input.autoscaler.is_some_and(|it| it.unneeded.contains(&node.name))
        };
        let mut pass = Self {
            needed: staying.iter().filter(is_needed).map(|id| id.index()).collect(),
            allowance: Allowance::new(settings.limits),
            node_ids: Arc::new(node_ids),
            placer,
            settings,
            history,
            input,
            staying,
            residents,
            departing: FxHashSet::default(),
            awaiting_extenders: FxHashSet::default(),
            has_reserved_all: true,
            result: Descheduling::default(),
            replicas: OnceCell::new(),
        };
        if pass.staying.len() < 2 {
            pass.warn("nothing is evicted with fewer than two ready nodes".into());
            pass.staying.clear();
        } else {
            pass.account_for_disruptions(&draining);
        }
        pass
    }

    /// Takes the capacity, disruption budgets and limits that drains and earlier evictions will use.
    fn account_for_disruptions(&mut self, draining: &[NodeId]) {
        let on = |id: &NodeId| {
            let id = *id;
            self.residents.get(&id).into_iter().flatten().map(move |pod| (pod.clone(), id))
        };
        let evicted: Vec<_> = self
            .staying
            .iter()
            .flat_map(on)
            .filter(|(pod, _)| self.is_being_evicted(pod))
            .collect();
        let drained = draining.iter().flat_map(on).filter(|(pod, _)| !pod.class.is_daemon());
        for (pod, _) in drained.chain(evicted.iter().cloned()) {
            self.allowance.use_budgets(&self.placer, &pod);
            self.departing.insert(pod.uid);
        }
        evicted.iter().for_each(|(pod, _)| self.allowance.use_limits(pod));
        let (now, limit) = (self.input.now, self.settings.work_limit);
        if capacity::reserve(&mut self.placer, draining, &evicted, now, limit).is_err() {
            self.has_reserved_all = false;
            self.warn(format!(
                "only finished pods are evicted: reserving capacity for pending pods and drains \
                 took more than {limit} scheduling checks"
            ));
        }
    }

    pub fn warn(&mut self, warning: String) {
        self.result.warnings.push(warning);
    }

    fn is_being_evicted(&self, pod: &Pod) -> bool {
        self.history.was_accepted(pod)
            || (self.goes_in_background(pod)
                && pod.class.annotations.get(EVICTION_IN_PROGRESS).is_some())
    }

    pub(super) fn goes_in_background(&self, pod: &Pod) -> bool {
        self.input.background_evictions && pod.class.annotations.get(REQUEST_EVICT_ONLY).is_some()
    }

    /// How many pods the pod's owner has that are not terminating.
    pub(super) fn replicas(&self, pod: &Pod) -> usize {
        let counts = self.replicas.get_or_init(|| {
            let mut counts = FxHashMap::default();
            let pods = self.placer.pods().filter(|pod| !pod.is_terminating());
            pods.filter_map(|pod| workload_of(pod))
                .for_each(|it| *counts.entry(it).or_default() += 1);
            counts
        });
        workload_of(pod).and_then(|workload| counts.get(&workload).copied()).unwrap_or(0)
    }

    /// Undoes the simulated evictions, and returns the decisions.
    pub fn end(mut self) -> Descheduling {
        self.result.spared.retain(|spared| !self.departing.contains(&spared.pod.uid));
        let evictions = &mut self.result.evictions;
        let moves = evictions.iter().filter(|eviction| eviction.expectation.is_some());
        let pods = pods_of(&self.placer, moves.filter_map(|eviction| workload_of(&eviction.pod)));
        let uids = |pods: Vec<&Arc<Pod>>| Arc::new(pods.iter().map(|pod| pod.uid).collect());
        let siblings: FxHashMap<_, Arc<FxHashSet<Uid>>> =
            pods.into_iter().map(|(workload, pods)| (workload, uids(pods))).collect();
        for eviction in evictions {
            if let Some(expectation) = &mut eviction.expectation
                && let Some(known) = workload_of(&eviction.pod).and_then(|it| siblings.get(&it))
            {
                expectation.siblings = known.clone();
            }
        }
        if !self.awaiting_extenders.is_empty() {
            let mut questions = self.placer.questions(&self.staying, Arc::new([]));
            questions.retain(|question| self.awaiting_extenders.contains(&question.pod.uid));
            self.result.questions = questions;
        }
        self.result
    }
}
