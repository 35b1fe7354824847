//! The nodes, and the room that their pods take.

use std::sync::Arc;

use bellows_core::{Node, Pod, Resources, Sym};
use rustc_hash::FxHashMap;

/// A node of a snapshot. It is valid until that node is removed, and may then name another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    /// A small number, for keeping data about nodes in a vector.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a node that has yet to start is expected to publish about itself.
#[derive(Debug, Clone, Default)]
pub struct Expected {
    /// A real node whose CSI drivers and volume limits it will share.
    pub like: Option<Arc<Node>>,
    /// Whether that node's own storage is unused, so that its capacity shows what a new node has.
    pub is_unused: bool,
    /// By CSI driver, as its provider declares them. They count unless `like` has a CSINode.
    pub volume_limits: Vec<(Sym, usize)>,
}

pub(crate) struct NodeState {
    pub node: Arc<Node>,
    pub pods: Vec<Arc<Pod>>,
    pub requested: Resources,
    pub scoring_cpu: i64,
    pub scoring_memory: i64,
    /// Those of `pods` that have host ports, disks or claims, so that filters need not read the rest.
    pub users_of_ports_or_volumes: Vec<Arc<Pod>>,
    /// `None` for a real node that has started.
    pub expected: Option<Arc<Expected>>,
    live: bool,
}

#[derive(Default)]
pub(crate) struct Nodes {
    states: Vec<NodeState>,
    /// Free pod slots, CPU, memory and disk. Most checks end here, so it is kept apart and dense.
    free: Vec<[i64; 4]>,
    by_name: FxHashMap<Sym, NodeId>,
    vacant: Vec<NodeId>,
}

impl Nodes {
    pub fn ids(&self) -> impl Iterator<Item = NodeId> + '_ {
        (0..).zip(&self.states).filter(|(_, state)| state.live).map(|(id, _)| NodeId(id))
    }

    pub fn count(&self) -> usize {
        self.states.len() - self.vacant.len()
    }

    pub fn id(&self, name: &Sym) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    #[inline]
    pub fn free(&self, id: NodeId) -> &[i64; 4] {
        &self.free[id.index()]
    }

    /// Adds an empty node. A name that is taken goes on naming the earlier node.
    pub fn insert(&mut self, node: Arc<Node>) -> NodeId {
        let id = self.vacant.pop().unwrap_or(NodeId(self.states.len() as u32));
        self.by_name.entry(node.name.clone()).or_insert(id);
        let state = NodeState {
            node,
            pods: Vec::new(),
            requested: Resources::default(),
            scoring_cpu: 0,
            scoring_memory: 0,
            users_of_ports_or_volumes: Vec::new(),
            expected: None,
            live: true,
        };
        if let Some(slot) = self.states.get_mut(id.index()) {
            *slot = state;
        } else {
            self.states.push(state);
            self.free.push([0; 4]);
        }
        self.refresh(id);
        id
    }

    /// Removes an empty node. Ids are reused last in, first out, so a repeated trial gets the same.
    pub fn remove(&mut self, id: NodeId) {
        let state = &mut self.states[id.index()];
        state.live = false;
        if self.by_name.get(&state.node.name) == Some(&id) {
            self.by_name.remove(&state.node.name);
        }
        self.vacant.push(id);
    }

    pub fn replace(&mut self, id: NodeId, node: Arc<Node>) -> Arc<Node> {
        let old = std::mem::replace(&mut self.states[id.index()].node, node);
        self.refresh(id);
        old
    }

    pub fn expect(&mut self, id: NodeId, expected: Option<Arc<Expected>>) -> Option<Arc<Expected>> {
        std::mem::replace(&mut self.states[id.index()].expected, expected)
    }

    /// Adds a pod at position `at`, in the way that reverses [`take_pod`](Self::take_pod).
    pub fn put_pod(&mut self, id: NodeId, at: usize, pod: Arc<Pod>) {
        self.account(id, &pod, 1);
        let state = &mut self.states[id.index()];
        if !(pod.class.ports.is_empty()
            && pod.class.disks.is_empty()
            && pod.volume_claims().is_empty())
        {
            state.users_of_ports_or_volumes.push(pod.clone());
        }
        let last = state.pods.len();
        state.pods.push(pod);
        state.pods.swap(at, last);
    }

    pub fn take_pod(&mut self, id: NodeId, at: usize) -> Arc<Pod> {
        let state = &mut self.states[id.index()];
        let pod = state.pods.swap_remove(at);
        let users = &mut state.users_of_ports_or_volumes;
        if let Some(at) = users.iter().rposition(|user| Arc::ptr_eq(user, &pod)) {
            users.swap_remove(at);
        }
        self.account(id, &pod, -1);
        pod
    }

    pub fn position(&self, id: NodeId, pod: &Arc<Pod>) -> Option<usize> {
        let pods = &self[id].pods;
        // Comparing addresses first spares reading each pod.
        (pods.iter().rposition(|it| Arc::ptr_eq(it, pod)))
            .or_else(|| pods.iter().rposition(|it| it.uid == pod.uid))
    }

    fn account(&mut self, id: NodeId, pod: &Pod, sign: i64) {
        let state = &mut self.states[id.index()];
        let scoring = &pod.class.scoring_requests;
        state.requested.add_times(&pod.class.requests, sign);
        state.scoring_cpu = state.scoring_cpu.wrapping_add(scoring.cpu * sign);
        state.scoring_memory = state.scoring_memory.wrapping_add(scoring.memory * sign);
        self.refresh(id);
    }

    fn refresh(&mut self, id: NodeId) {
        let NodeState { node, requested, .. } = &self.states[id.index()];
        let has = &node.allocatable;
        self.free[id.index()] = [
            has.pods.saturating_sub(requested.pods),
            has.cpu.saturating_sub(requested.cpu),
            has.memory.saturating_sub(requested.memory),
            has.ephemeral_storage.saturating_sub(requested.ephemeral_storage),
        ];
    }
}

impl std::ops::Index<NodeId> for Nodes {
    type Output = NodeState;

    #[inline]
    fn index(&self, id: NodeId) -> &NodeState {
        &self.states[id.index()]
    }
}
