//! Where every pod is, kept so that a policy that arrives after its pods can count them.

use std::ops::{AddAssign, SubAssign};
use std::sync::Arc;

use bellows_core::{Interned, LabelSet, Labels, Node, Pod, PodClass, Sym, Uid};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::policy::Policy;

#[derive(Default)]
pub(crate) struct Census {
    members: FxHashMap<Uid, Member>,
    /// One copy of each node's labels, for all of its pods.
    node_labels: FxHashSet<Arc<Labels>>,
}

pub(crate) struct Member {
    class: Interned<PodClass>,
    own_labels: Labels,
    /// A waiting pod that is placed on trial is reported twice, and is still one pod.
    places: Vec<Option<Arc<Labels>>>,
}

impl LabelSet for Member {
    fn label(&self, key: &Sym) -> Option<&Sym> {
        self.class.labels.label(key).or_else(|| self.own_labels.label(key))
    }
}

impl Census {
    pub fn get(&self, pod: &Pod) -> Option<&Member> {
        self.members.get(&pod.uid)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn add(&mut self, pod: &Pod, node: Option<&Node>) {
        let mut places = self.members.remove(&pod.uid).map(|it| it.places).unwrap_or_default();
        places.push(node.map(|node| self.shared(&node.labels)));
        let own_labels = pod.remainder.as_ref().map(|it| it.labels.clone()).unwrap_or_default();
        self.members.insert(pod.uid, Member { class: pod.class.clone(), own_labels, places });
    }

    pub fn remove(&mut self, pod: &Pod, node: Option<&Node>) {
        let Some(member) = self.members.get_mut(&pod.uid) else { return };
        let labels = node.map(|node| &node.labels);
        let Some(at) = member.places.iter().position(|it| it.as_deref() == labels) else { return };
        if let Some(labels) = member.places.swap_remove(at)
            && Arc::strong_count(&labels) == 2
        {
            self.node_labels.remove(&labels);
        }
        if member.places.is_empty() {
            self.members.remove(&pod.uid);
        }
    }

    fn shared(&mut self, labels: &Labels) -> Arc<Labels> {
        self.node_labels.get(labels).cloned().unwrap_or_else(|| {
            let labels = Arc::new(labels.clone());
            self.node_labels.insert(labels.clone());
            labels
        })
    }
}

/// The pods that carry a policy's labels. Like the plugin, it counts them in every namespace.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub pods: i64,
    pub on_selected_nodes: i64,
}

impl Tally {
    pub fn of<'a>(policy: &Policy, members: impl IntoIterator<Item = &'a Member>) -> Self {
        let mut tally = Self::default();
        for member in members.into_iter().filter(|member| policy.pods.matches(*member)) {
            let selected = member.places.iter().flatten().any(|it| policy.nodes.matches(&**it));
            tally += Self { pods: 1, on_selected_nodes: selected.into() };
        }
        tally
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.pods += other.pods;
        self.on_selected_nodes += other.on_selected_nodes;
    }
}

impl SubAssign for Tally {
    fn sub_assign(&mut self, other: Self) {
        self.pods -= other.pods;
        self.on_selected_nodes -= other.on_selected_nodes;
    }
}
