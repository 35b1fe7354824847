//! Updates from watches.

use std::collections::BTreeMap;
use std::sync::Arc;

use bellows_core::{Change, Kind, Namespace, Node, Object, ObjectKey, Pod, RawObject, Sym};
use rustc_hash::FxHashMap;

use super::pods::Stored;
use super::{Mark, Snapshot};
use crate::objects::{Access, set};

/// For each kind but pods, which keep their own, the list that last mentioned each object.
#[derive(Default)]
pub(super) struct Generations(BTreeMap<&'static Kind, Listing>);

#[derive(Default)]
struct Listing {
    current: u32,
    seen: BTreeMap<(Sym, Box<str>), u32>,
}

impl Generations {
    fn of(&mut self, kind: &'static Kind) -> &mut Listing {
        self.0.entry(kind).or_default()
    }

    fn note(&mut self, key: &ObjectKey, exists: bool) {
        let listing = self.of(key.kind);
        let name = (key.namespace.clone(), key.name.clone());
        set(&mut listing.seen, name, exists.then_some(listing.current));
    }

    fn unlisted(&mut self, kind: &'static Kind) -> Vec<ObjectKey> {
        let Listing { current, seen } = self.of(kind);
        let old = seen.iter().filter(|(_, generation)| *generation != current);
        old.map(|((namespace, name), _)| ObjectKey::new(kind, namespace, name)).collect()
    }
}

impl Snapshot {
    /// Takes in one step of a watch, and says whether it changed anything. It ends the life of every
    /// [`Query`](crate::Query), and first undoes any trial that is still open.
    pub fn apply(&mut self, change: Change) -> bool {
        let changed = self.take_in(change);
        self.revision += u64::from(changed);
        changed
    }

    /// Rises with each step that changes something.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    fn take_in(&mut self, change: Change) -> bool {
        self.rollback(Mark::REALITY);
        let unbound = self.pods.unbound_count();
        self.index.take_if(|index| index.is_mostly_unused(self.nodes.count(), unbound));
        match change {
            Change::Upsert(Object::Pod(pod)) => self.store_pod(pod),
            Change::Upsert(object) => self.set_object(&object.key(), Some(object)),
            Change::Remove(key) if *key.kind == Kind::POD => {
                self.remove_pod(&key.namespace, &key.name)
            }
            Change::Remove(key) => self.set_object(&key, None),
            Change::ListStarted(kind) if *kind == Kind::POD => {
                self.pods.start_list();
                false
            }
            Change::ListStarted(kind) => {
                let listing = self.generations.of(kind);
                listing.current = listing.current.wrapping_add(1);
                // What was forbidden is not known until this list has ended.
                self.objects.access.entry(kind).and_modify(|it| {
                    *it = if *it == Access::Listed { Access::Listed } else { Access::Failing }
                });
                false
            }
            Change::Forbidden(kind) => self.set_access(kind, Access::Forbidden),
            Change::ListEnded(kind) => {
                let is_forbidden = self.objects.access.get(kind) == Some(&Access::Forbidden);
                (!is_forbidden && self.set_access(kind, Access::Listed)) | self.sweep(kind)
            }
            Change::Interrupted(kind) => {
                self.objects.access.entry(kind).or_insert(Access::Failing);
                false
            }
            Change::Resumed(_) => false,
        }
    }

    /// Says whether that lets more or less be read than before.
    fn set_access(&mut self, kind: &'static Kind, access: Access) -> bool {
        if *kind == Kind::RESOURCE_CLAIM_TEMPLATE {
            self.devices.reads_templates = access == Access::Listed;
        }
        self.objects.access.insert(kind, access).unwrap_or(Access::Listed) != access
    }

    fn sweep(&mut self, kind: &'static Kind) -> bool {
        let mut changed = false;
        if *kind == Kind::POD {
            for pod in self.pods.unlisted() {
                changed |= self.remove_pod(pod.namespace(), &pod.name);
            }
        }
        for key in self.generations.unlisted(kind) {
            changed |= self.set_object(&key, None);
        }
        changed
    }

    fn store_pod(&mut self, pod: Arc<Pod>) -> bool {
        match self.pods.store(&pod) {
            Stored::Unchanged => return false,
            Stored::Replaced(old) => self.unseat(&old),
            Stored::Added => {}
        }
        self.seat(pod);
        true
    }

    fn remove_pod(&mut self, namespace: &Sym, name: &str) -> bool {
        self.pods.remove(namespace, name).inspect(|old| self.unseat(old)).is_some()
    }

    fn seat(&mut self, pod: Arc<Pod>) {
        if pod.is_finished() {
            return;
        }
        let Some(node) = &pod.node else {
            self.custom_filters.iter_mut().for_each(|filter| filter.pod_added(&pod, None));
            if let Some(node) = pod.nominated_node() {
                self.waiting.nominated.entry(node.clone()).or_default().push(pod);
            }
            return;
        };
        match self.nodes.id(node) {
            Some(id) => self.push_pod(id, pod),
            None => self.orphans.entry(node.clone()).or_default().push(pod),
        }
    }

    fn unseat(&mut self, pod: &Arc<Pod>) {
        if pod.is_finished() {
            return;
        }
        let Some(node) = &pod.node else {
            self.custom_filters.iter_mut().for_each(|filter| filter.pod_removed(pod, None));
            if let Some(node) = pod.nominated_node() {
                forget(&mut self.waiting.nominated, node, pod);
            }
            return;
        };
        match self.nodes.id(node).and_then(|id| Some((id, self.nodes.position(id, pod)?))) {
            Some((id, at)) => drop(self.take_pod(id, at)),
            None => forget(&mut self.orphans, node, pod),
        }
    }

    /// Stores an object that is not a pod, or with `None` removes it.
    fn set_object(&mut self, key: &ObjectKey, object: Option<Object>) -> bool {
        self.generations.note(key, object.is_some());
        match object {
            Some(Object::Pod(pod)) => self.store_pod(pod),
            Some(Object::Node(node)) => self.store_node(node),
            Some(Object::Namespace(namespace)) => self.set_namespace(key, Some(namespace)),
            Some(Object::Budget(budget)) => self.objects.set_budget(key, Some(budget)),
            Some(Object::Workload(workload)) => self.objects.set_workload(key, Some(workload)),
            Some(Object::Raw(raw)) => self.set_raw(key, Some(raw)),
            None => match *key.kind {
                Kind::NODE => self.remove_node(&Sym::new(&key.name)),
                Kind::NAMESPACE => self.set_namespace(key, None),
                Kind::BUDGET => self.objects.set_budget(key, None),
                _ if Kind::WORKLOADS.contains(&key.kind) => self.objects.set_workload(key, None),
                _ => self.set_raw(key, None),
            },
        }
    }

    fn store_node(&mut self, node: Arc<Node>) -> bool {
        let node = self.devices.pools.attach(node);
        match self.nodes.id(&node.name) {
            Some(id) if self.nodes[id].node == node => return false,
            Some(id) => drop(self.swap_node(id, node)),
            None => {
                let early = self.orphans.remove(&node.name).unwrap_or_default();
                let id = self.insert_node(node);
                early.into_iter().for_each(|pod| self.push_pod(id, pod));
            }
        }
        true
    }

    fn remove_node(&mut self, name: &Sym) -> bool {
        let Some(id) = self.nodes.id(name) else { return false };
        for at in (0..self.nodes[id].pods.len()).rev() {
            let pod = self.take_pod(id, at);
            self.orphans.entry(name.clone()).or_default().push(pod);
        }
        self.remove_empty_node(id);
        true
    }

    fn set_namespace(&mut self, key: &ObjectKey, namespace: Option<Arc<Namespace>>) -> bool {
        let name = Sym::new(&key.name);
        let changed = set(&mut self.objects.namespaces, name.clone(), namespace);
        self.index.take_if(|index| changed && index.depends_on_labels_of(&name));
        changed
    }

    fn set_slice(&mut self, key: &ObjectKey, json: Option<&serde_json::Value>) -> bool {
        let Some(nodes) = self.devices.pools.set_slice(key, json) else { return false };
        for id in nodes.iter().filter_map(|name| self.nodes.id(name)).collect::<Vec<_>>() {
            self.store_node(self.nodes[id].node.clone());
        }
        true
    }

    fn set_raw(&mut self, key: &ObjectKey, raw: Option<Arc<RawObject>>) -> bool {
        let json = raw.as_ref().map(|raw| &raw.json);
        let reduced = match *key.kind {
            Kind::SERVICE => Some(self.objects.set_service(key, json)),
            Kind::LIMIT_RANGE | Kind::RUNTIME_CLASS => Some(self.objects.admission.set(key, json)),
            Kind::RESOURCE_CLAIM | Kind::RESOURCE_CLAIM_TEMPLATE => {
                Some(self.devices.set_claim(key, json))
            }
            Kind::RESOURCE_SLICE => Some(self.set_slice(key, json)),
            Kind::DEVICE_TAINT_RULE => Some(self.devices.pools.set_taint_rule(key, json)),
            Kind::DEVICE_CLASS => {
                // Which resources a class provides is part of each pod's rules.
                self.rules.clear();
                Some(self.devices.classes.set(key, json, self.profiles.release))
            }
            _ => self.storage.set(key, json).or_else(|| self.objects.demand.set(key, json)),
        };
        let mut watchers = (self.custom_filters.iter_mut())
            .filter(|filter| filter.watches().contains(&key.kind))
            .peekable();
        if let Some(changed) = reduced
            && watchers.peek().is_none()
        {
            return changed;
        }
        if self.objects.raw.get(key) == raw.as_ref() {
            return false;
        }
        watchers.for_each(|filter| filter.object_changed(key, json));
        match raw {
            Some(raw) => self.objects.raw.insert(key.clone(), raw),
            None => self.objects.raw.remove(key),
        };
        true
    }
}

fn forget(by_node: &mut FxHashMap<Sym, Vec<Arc<Pod>>>, node: &Sym, pod: &Arc<Pod>) {
    let Some(pods) = by_node.get_mut(node) else { return };
    pods.retain(|other| !Arc::ptr_eq(other, pod));
    if pods.is_empty() {
        by_node.remove(node);
    }
}
