//! One pass over the cluster. Each planned eviction is played out on the snapshot, so that later
//! ones see the room and the budgets that are left.

mod allowance;
mod landing;
mod turn;

use std::cell::OnceCell;
use std::sync::Arc;

use bellows_core::{Node, Pod, Sym, Uid, keys};
use bellows_scheduling::{NodeId, Snapshot};
use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use landing::{Better, Prediction};
pub(crate) use turn::{Candidate, Turn};

use crate::memory::{Memory, Workload, pods_of, workload_of};
use crate::outcome::REQUEST_EVICT_ONLY;
use crate::plugins::Plugin;
use crate::policy::Profile;
use crate::{Descheduling, Input, Policy};
use allowance::Allowance;

/// Pod annotation: a migration that an eviction started is under way.
const EVICTION_IN_PROGRESS: &str = "descheduler.alpha.kubernetes.io/eviction-in-progress";

pub(crate) struct Pass<'a> {
    snapshot: &'a mut Snapshot,
    policy: &'a Policy,
    memory: &'a Memory,
    input: &'a Input<'a>,
    /// The ready nodes that are not being removed, by name.
    staying: Vec<NodeId>,
    /// Those of them that the autoscaler needs, which alone may be counted on.
    dependable: FixedBitSet,
    numbering: Arc<FxHashMap<Sym, NodeId>>,
    /// The real pods of each node, finished ones too.
    residents: FxHashMap<NodeId, Vec<Arc<Pod>>>,
    replicas: OnceCell<FxHashMap<Workload, usize>>,
    /// Pods that are evicted by this pass, or were by an earlier one and still run.
    departing: FxHashSet<Uid>,
    asked: FxHashSet<Uid>,
    allowance: Allowance,
    result: Descheduling,
}

impl<'a> Pass<'a> {
    pub fn begin(
        snapshot: &'a mut Snapshot,
        policy: &'a Policy,
        memory: &'a Memory,
        input: &'a Input<'a>,
    ) -> Self {
        let mut nodes: Vec<_> =
            snapshot.nodes().map(|id| (snapshot.node(id).clone(), id)).collect();
        nodes.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        let mut pass = Self {
            numbering: Arc::new(nodes.iter().map(|(node, id)| (node.name.clone(), *id)).collect()),
            snapshot,
            policy,
            memory,
            input,
            staying: Vec::new(),
            dependable: FixedBitSet::new(),
            residents: FxHashMap::default(),
            replicas: OnceCell::new(),
            departing: FxHashSet::default(),
            asked: FxHashSet::default(),
            allowance: Allowance::new(policy.limits),
            result: Descheduling::default(),
        };
        for pod in pass.snapshot.pods().filter(|pod| !pod.is_terminating()) {
            if let Some(id) = pod.node.as_ref().and_then(|node| pass.numbering.get(node)) {
                pass.residents.entry(*id).or_default().push(pod.clone());
            }
        }
        let mut leaving = Vec::new();
        for (node, id) in nodes {
            if pass.is_leaving(&node) {
                leaving.push(id);
            } else if node.ready && node.not_understood.is_none() {
                pass.staying.push(id);
                if !pass.is_unneeded(&node) {
                    pass.dependable.grow_and_insert(id.index());
                }
            }
        }
        if pass.staying.len() < 2 {
            pass.result.warnings.push("nothing is evicted with fewer than two ready nodes".into());
            pass.staying.clear();
        }
        pass.make_way(&leaving);
        pass
    }

    fn is_leaving(&self, node: &Node) -> bool {
        node.is_leaving() || self.input.autoscaler.is_some_and(|it| it.leaving.contains(&node.name))
    }

    fn is_unneeded(&self, node: &Node) -> bool {
        node.taint(keys::DELETION_CANDIDATE).is_some()
            || self.input.autoscaler.is_some_and(|it| it.unneeded.contains(&node.name))
    }

    /// Sets aside what pending pods, drains and earlier evictions are about to use. Taking their
    /// room would leave one of them pending, and buy a node.
    fn make_way(&mut self, leaving: &[NodeId]) {
        let waiting = self.snapshot.unbound_pods().filter(|pod| {
            !pod.class.gated && !pod.is_terminating() && pod.nominated_node().is_none()
        });
        let mut arriving: Vec<_> = waiting.cloned().collect();
        let on = |id: &NodeId| {
            let id = *id;
            self.residents.get(&id).into_iter().flatten().map(move |pod| (pod, id))
        };
        let drained = leaving.iter().flat_map(on).filter(|(pod, _)| !pod.class.is_daemon());
        let evicted = self.staying.iter().flat_map(on).filter(|(pod, _)| self.is_going(pod));
        let going: Vec<_> = drained.chain(evicted).map(|(pod, id)| (pod.clone(), id)).collect();
        for (pod, id) in going {
            if !leaving.contains(&id) {
                self.allowance.use_limits(&pod);
            }
            self.allowance.use_budgets(self.snapshot, &pod);
            self.departing.insert(pod.uid);
            if !pod.is_finished() && !pod.class.is_static {
                self.start_terminating(&pod, id);
                arriving.push(landing::replacement(&pod));
            }
        }
        self.reserve(&arriving);
    }

    fn is_going(&self, pod: &Pod) -> bool {
        self.memory.was_accepted(pod)
            || (self.goes_in_background(pod)
                && pod.class.annotations.get(EVICTION_IN_PROGRESS).is_some())
    }

    fn goes_in_background(&self, pod: &Pod) -> bool {
        self.input.background_evictions && pod.class.annotations.get(REQUEST_EVICT_ONLY).is_some()
    }

    /// How many pods the pod's owner has, terminating ones aside.
    fn replicas(&self, pod: &Pod) -> usize {
        let counts = self.replicas.get_or_init(|| {
            let mut counts = FxHashMap::default();
            let pods = self.snapshot.pods().filter(|pod| !pod.is_terminating());
            pods.filter_map(|pod| workload_of(pod))
                .for_each(|it| *counts.entry(it).or_default() += 1);
            counts
        });
        workload_of(pod).and_then(|workload| counts.get(&workload).copied()).unwrap_or(0)
    }

    pub fn run(&mut self, profile: &'a Profile, plugin: &Plugin) {
        let ran = Turn::begin(self, profile, plugin.name)
            .and_then(|mut turn| plugin.strategy.run(&mut turn));
        if let Err(why) = ran {
            let (profile, plugin) = (&profile.name, plugin.name);
            self.result.warnings.push(format!("profile {profile:?}: {plugin} did not run: {why}"));
        }
    }

    pub fn end(mut self) -> Descheduling {
        self.result.spared.retain(|spared| !self.departing.contains(&spared.pod.uid));
        let evictions = &mut self.result.evictions;
        let moves = evictions.iter().filter(|eviction| eviction.expectation.is_some());
        let pods = pods_of(self.snapshot, moves.filter_map(|eviction| workload_of(&eviction.pod)));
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
        self.result
    }
}
