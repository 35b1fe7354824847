//! What a plan does to the cluster of a trial. Nodes boot and pods move at once.

use std::cmp::Reverse;
use std::sync::Arc;

use bellows_core::pod::Phase;
use bellows_core::provider::{Instance, InstanceState, Template};
use bellows_core::{Change, Kind, Node, Object, ObjectKey, Pod, Sym, Uid, keys};
use bellows_planner::{Plan, Removal, ScaleUpStatus};
use bellows_scheduling::{Availability, Placer};

use super::trial::Trial;

/// After this many checks of a node, pending pods take the first node that fits, and not the best.
const SCORING_WORK: u64 = 2_000_000;

impl Trial<'_> {
    /// Returns how many pods it evicts.
    pub(super) fn carry_out(&mut self, plan: &Plan) -> usize {
        self.buy(plan);
        let removals = plan.scale_down.iter().flat_map(|it| &it.removals);
        removals.clone().for_each(|removal| self.remove(removal));
        for (node, edit) in &plan.node_edits {
            let Some(id) = self.preview.snapshot.node_id(&node.name) else { continue };
            let mut node = Node::clone(self.preview.snapshot.node(id));
            edit.apply(&mut node);
            self.put(Object::Node(Arc::new(node)));
        }
        self.schedule(plan);
        self.cloud.groups.iter_mut().for_each(|group| group.read_at = self.preview.now);
        removals.map(|removal| removal.moves.len()).sum()
    }

    fn put(&mut self, object: Object) {
        self.preview.snapshot.apply(Change::Upsert(object));
    }

    fn bind(&mut self, pod: Pod, node: &Sym) {
        let pod = Pod { node: Some(node.clone()), phase: Phase::Running, ready: true, ..pod };
        self.put(Object::Pod(Arc::new(pod)));
    }

    fn buy(&mut self, plan: &Plan) {
        if plan.scale_ups.is_empty() {
            return;
        }
        let templates = self.decide(bellows_planner::templates);
        for scale_up in &plan.scale_ups {
            let Some(group) = self.cloud.position(&scale_up.group) else { continue };
            let Some(template) = &templates[group] else { continue };
            (0..scale_up.count).for_each(|_| self.launch(group, template));
        }
    }

    fn launch(&mut self, group: usize, template: &Template) {
        self.bought += 1;
        // No real node has a space in its name.
        let (name, created) = (Sym::from(format!("new node {}", self.bought)), self.preview.now);
        let mut node = Node {
            name: name.clone(),
            uid: Uid::new(&name),
            provider_id: name.clone(),
            created,
            ..template.node.clone()
        };
        node.labels.insert(keys::HOSTNAME, name.clone());
        self.put(Object::Node(Arc::new(node)));
        for (index, pod) in template.pods.iter().enumerate() {
            let own = format!("pod {index} of {name}");
            self.bind(
                Pod { uid: Uid::new(&own), name: own.into(), created, ..pod.replica() },
                &name,
            );
        }
        let spec = &mut self.cloud.groups[group].spec;
        spec.target_size += 1;
        spec.instances.push(Instance::new(name, InstanceState::Running));
    }

    fn remove(&mut self, removal: &Removal) {
        // A pod with no controller has no successor.
        for (pod, to) in removal.moves.iter().filter(|it| it.0.class.controller().is_some()) {
            match to.as_ref().filter(|to| self.preview.snapshot.node_id(to).is_some()) {
                Some(to) => self.bind(pod.replacement(), to),
                None => self
                    .put(Object::Pod(Arc::new(Pod { unschedulable: true, ..pod.replacement() }))),
            }
        }
        let (snapshot, name) = (&mut self.preview.snapshot, &removal.node.name);
        let left = snapshot.node_id(name).map_or(&[][..], |id| snapshot.pods_on(id)).iter();
        let left = left.map(|pod| ObjectKey::new(&Kind::POD, pod.namespace(), &pod.name));
        for key in left.chain([ObjectKey::new(&Kind::NODE, "", name)]).collect::<Vec<_>>() {
            snapshot.apply(Change::Remove(key));
        }
        if let Some(group) = self.cloud.position(&removal.group) {
            let spec = &mut self.cloud.groups[group].spec;
            spec.instances.retain(|instance| instance.id != removal.instance);
            spec.target_size = spec.target_size.saturating_sub(1);
        }
    }

    /// Binds the pending pods that the plan has room for, the large ones first.
    fn schedule(&mut self, plan: &Plan) {
        use ScaleUpStatus::{AwaitsNode, FitsExisting, TriggersScaleUp};
        let served = (plan.pending.iter())
            .filter(|it| matches!(it.status, FitsExisting | TriggersScaleUp { .. } | AwaitsNode));
        let mut pods: Vec<_> = served.flat_map(|it| &it.pods).collect();
        if pods.is_empty() {
            return;
        }
        pods.sort_by_key(|pod| Reverse((pod.class.requests.cpu, pod.class.requests.memory)));
        let (snapshot, cutoff) = (&mut self.preview.snapshot, self.settings.pods.expendable_below);
        let mut ready: Vec<_> = snapshot.nodes().filter(|id| snapshot.node(*id).ready).collect();
        ready.sort_by_key(|id| snapshot.node(*id).taint(keys::DELETION_CANDIDATE).is_some());
        let mut placer = Placer::new(snapshot, &self.preview.verdicts, cutoff);
        for id in ready {
            placer.add_target(id, Availability::Ready, placer.node(id).name.clone());
        }
        let mut bindings = Vec::new();
        for pod in pods {
            let request = placer.request(pod);
            let at = if placer.work() < SCORING_WORK {
                let feasible = placer.feasible(&request, 0, |_| true);
                placer.favourites(&request, &feasible).first().copied()
            } else {
                placer.first_fit(&request, 0, |_| true)
            };
            if let Some(at) = at {
                placer.place(pod, at);
                bindings.push((pod.replacement(), placer.targets()[at].asked_as.clone()));
            }
        }
        drop(placer);
        bindings.into_iter().for_each(|(pod, node)| self.bind(pod, &node));
    }
}
