//! The cluster as it is about to be, on which scale-up and scale-down try out placements.

use std::sync::Arc;

use bellows_core::extender::{Question, Verdict};
use bellows_core::{Interned, Pod, PodClass, Resources, Sym};
use bellows_scheduling::{NodeId, Query, Snapshot};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Input;
use crate::census::{Blueprint, Census, NodeState};

/// A snapshot in the middle of a trial, in which expendable pods have made way.
pub(crate) struct Trial<'a> {
    pub(crate) snapshot: &'a mut Snapshot,
    /// Ready nodes on which pending pods are expected to land.
    pub(crate) awaiting_pods: FxHashSet<NodeId>,
    /// The pods whose extenders matter.
    asked: Vec<Arc<Pod>>,
    /// What the expendable pods of each node ask for.
    made_way: FxHashMap<NodeId, Resources>,
    opened: usize,
}

/// A node that pods may be placed on.
#[derive(Clone)]
pub(crate) struct Slot {
    pub(crate) id: NodeId,
    /// The name under which extenders were asked about it: its own, or its template's.
    pub(crate) asked_as: Sym,
}

/// What a pod's extenders have said.
#[derive(Clone)]
pub(crate) enum Extended {
    /// None is interested in it.
    NotAsked,
    Waiting,
    Answered(Arc<Verdict>),
}

impl Extended {
    /// Whether they accept the node, with their message if not; `None` if that is not known.
    pub(crate) fn on(&self, node: &Sym) -> Option<Result<(), &Sym>> {
        match self {
            Self::NotAsked => Some(Ok(())),
            Self::Waiting => None,
            Self::Answered(verdict) => match &**verdict {
                Verdict::Nodes(nodes) => nodes.get(node).map(|answer| answer.as_ref().copied()),
                Verdict::Unavailable(_) => None,
            },
        }
    }

    pub(crate) fn accepts(&self, node: &Sym) -> bool {
        self.on(node) == Some(Ok(()))
    }

    pub(crate) fn failure(&self) -> Option<&Sym> {
        match self {
            Self::Answered(verdict) if let Verdict::Unavailable(why) = &**verdict => Some(why),
            _ => None,
        }
    }
}

impl<'a> Trial<'a> {
    pub(crate) fn begin(
        snapshot: &'a mut Snapshot,
        census: &Census<'_>,
        input: &Input<'_>,
    ) -> Self {
        let cutoff = input.settings.pods.expendable_below;
        let mut made_way: FxHashMap<NodeId, Resources> = FxHashMap::default();
        for member in &census.members {
            let pods = snapshot.pods_on(member.id).iter();
            let expendable: Vec<_> =
                pods.filter(|pod| is_expendable(pod, cutoff)).cloned().collect();
            for pod in expendable {
                snapshot.unplace(&pod, member.id);
                *made_way.entry(member.id).or_default() += &pod.class.requests;
            }
        }
        Self {
            snapshot,
            awaiting_pods: FxHashSet::default(),
            asked: Vec::new(),
            made_way,
            opened: 0,
        }
    }

    /// Adds a node that does not exist yet.
    pub(crate) fn open(&mut self, blueprint: &Blueprint) -> Slot {
        self.opened += 1;
        Slot {
            id: blueprint.open(self.snapshot, self.opened),
            asked_as: blueprint.node.name.clone(),
        }
    }

    /// What the pod's extenders have said. If it has any, the plan will ask them.
    pub(crate) fn extended(&mut self, pod: &Arc<Pod>, input: &Input<'_>) -> Extended {
        if self.snapshot.profiles().extenders(&pod.class).is_empty() {
            return Extended::NotAsked;
        }
        self.asked.push(pod.clone());
        input.verdicts.get(&pod.uid).cloned().map_or(Extended::Waiting, Extended::Answered)
    }

    /// Whether the scheduler would let the pod onto the node, preempting expendable pods if it may.
    pub(crate) fn admits(&self, query: &Query, id: NodeId) -> bool {
        let fits_beside = |expendable: &Resources| {
            let mut free = self.snapshot.node(id).allocatable.clone();
            free -= self.snapshot.requested(id);
            free -= expendable;
            free.holds(query.requests()) > 0
        };
        self.snapshot.check(query, id).is_ok()
            && (query.pod().class.preempts || self.made_way.get(&id).is_none_or(fits_beside))
    }

    /// The CPU and memory that a further pod could have on a node.
    pub(crate) fn room(&self, id: NodeId) -> [i64; 2] {
        let (has, used) = (&self.snapshot.node(id).allocatable, self.snapshot.requested(id));
        if used.pods >= has.pods {
            return [0; 2];
        }
        [has.cpu.saturating_sub(used.cpu).max(0), has.memory.saturating_sub(used.memory).max(0)]
    }

    /// Whether the node could take a pod that asks for this much CPU and memory.
    pub(crate) fn has_room(&self, id: NodeId, wanted: &Resources) -> bool {
        let (has, used) = (&self.snapshot.node(id).allocatable, self.snapshot.requested(id));
        let holds =
            |has: i64, used: i64, wanted: i64| wanted == 0 || has.saturating_sub(used) >= wanted;
        holds(has.cpu, used.cpu, wanted.cpu)
            && holds(has.memory, used.memory, wanted.memory)
            && holds(has.pods, used.pods, wanted.pods)
    }

    /// Like the scheduler, offers extenders only the nodes that its own filters might pass.
    pub(crate) fn into_questions(mut self, census: &Census<'_>) -> Vec<Question> {
        self.asked.sort_by_key(|pod| pod.uid);
        self.asked.dedup_by_key(|pod| pod.uid);
        let blueprints = census.groups.iter().filter_map(|group| group.blueprint.as_ref());
        let templates: Arc<[_]> = blueprints.map(|blueprint| blueprint.node.clone()).collect();
        let mut by_class: FxHashMap<Interned<PodClass>, Arc<[_]>> = FxHashMap::default();
        let question = |pod: Arc<Pod>| {
            let nodes = by_class.entry(pod.class.clone()).or_insert_with(|| {
                let query: Query =
                    self.snapshot.prepare(&Arc::new(Pod { remainder: None, ..pod.replacement() }));
                let ready = census.members.iter().filter(|member| member.state == NodeState::Ready);
                let possible =
                    ready.filter(|member| self.snapshot.check_static(&query, member.id).is_ok());
                possible.map(|member| member.node.clone()).collect()
            });
            Question { pod, nodes: nodes.clone(), templates: templates.clone() }
        };
        std::mem::take(&mut self.asked).into_iter().map(question).collect()
    }
}

/// Whether the pod is so unimportant that it buys no node and keeps none.
pub(crate) fn is_expendable(pod: &Pod, cutoff: i32) -> bool {
    pod.class.priority < cutoff
}
