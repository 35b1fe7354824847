//! The objects that a plan is made of, wherever they come from.

mod changes;
mod demand;
mod documents;
mod dumped;
mod kinds;
mod manifests;
mod published;
mod redact;
mod redact_demand;
mod redact_devices;
mod scalers;
mod typed;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bellows_controller::journal::Journal;
use bellows_core::pod::Detail;
use bellows_core::{Change, Kind, Node, Object, ObjectKey, Pod, Sym, Time};
use bellows_files::{Document, Reading};
use bellows_scheduling::Snapshot;
use serde_json::Value;

pub use changes::Baseline;

use crate::Recording;

type Progress = Arc<dyn Fn(Reading) + Send + Sync>;

/// A cluster's objects, in an order that does not depend on how they were read.
#[derive(Default)]
pub struct World {
    /// What was taken for granted where the input was silent, as sentences.
    pub assumptions: Vec<String>,
    /// What was passed over, as sentences.
    pub warnings: Vec<String>,
    /// All but the objects of a snapshot, if one was read.
    pub recording: Option<Recording>,
    /// Is told how far the files have been read, and is dropped once they have been.
    pub progress: Option<Progress>,
    /// Whether reading files is to leave a [`baseline`](Self::baseline).
    pub wants_baseline: bool,
    /// If some of the files change a cluster that others give, or the live one: that cluster.
    pub baseline: Option<Box<Baseline>>,
    /// The namespace of manifests that name none, in place of `default`.
    pub default_namespace: Option<String>,
    /// The autoscaler's journal, if the cluster or the files have one.
    pub journal: Option<Journal>,
    pub(crate) group_files: Vec<Document>,
    kinds: Vec<&'static Kind>,
    /// The kinds that could not be listed, as resources.
    forbidden: Vec<String>,
    detail: Detail,
    is_to_be_saved: bool,
    objects: BTreeMap<ObjectKey, Entry>,
    /// By namespace and controller's name: the names of its pods, some of which may have gone since.
    owned: BTreeMap<(Sym, Sym), Vec<Box<str>>>,
}

#[derive(Clone)]
struct Entry {
    object: Object,
    /// JSON with nothing private in it. It is empty unless it is to be saved or read again.
    text: Box<str>,
}

impl World {
    /// An empty world that takes objects of these kinds. Only one that is `to_be_saved` can be.
    pub fn new(mut kinds: Vec<&'static Kind>, detail: Detail, to_be_saved: bool) -> Self {
        // A snapshot's own flags, which may turn these on, are not known until it has been read.
        kinds.extend(Kind::BY_FLAG);
        kinds.extend([&Kind::CONFIG_MAP, &Kind::PRIORITY_CLASS]);
        kinds.extend(kinds::OF_FILES);
        Self { kinds, detail, is_to_be_saved: to_be_saved, ..Self::default() }
    }

    /// Adds an object as the API server holds it, in place of any of its name.
    pub fn add(&mut self, kind: &'static Kind, json: Value) {
        // A workload's template is read again, to compare it with a manifest's.
        let is_read_again = Kind::WORKLOADS.contains(&kind);
        let text = (self.is_to_be_saved || is_read_again)
            .then(|| serde_json::to_string(&redact::object(kind, &json)).unwrap_or_default());
        self.insert(Object::from_json(kind, json, self.detail), text.unwrap_or_default().into());
    }

    /// Adds an object from a watch. It has no text, so it cannot be saved or changed by a manifest.
    pub fn add_watched(&mut self, object: Object) {
        self.insert(object, Box::default());
    }

    fn insert(&mut self, object: Object, text: Box<str>) {
        if let Object::Pod(pod) = &object
            && let Some(owner) = pod.class.controller()
        {
            let key = (pod.namespace().clone(), owner.name.clone());
            self.owned.entry(key).or_default().push(pod.name.clone());
        }
        self.objects.insert(object.key(), Entry { object, text });
    }

    /// Notes that a kind may not be listed. A plan then does without it, as the controller would.
    pub fn forbid(&mut self, kind: &Kind) {
        let resource = kind.resource();
        // Few clusters use these kinds, and a refusal does not say whether this one does.
        let is_rare = Kind::GANGS.contains(&kind) || Kind::DEVICES.contains(&kind);
        if let Some(loss) = kind.if_unreadable().filter(|_| !is_rare) {
            self.assumptions.push(format!("Listing {resource} is forbidden, so {loss}."));
        }
        self.forbidden.push(resource);
    }

    /// The pods whose controller has this name, or this name with a suffix.
    fn pods_under(&self, namespace: &Sym, name: &str) -> Vec<&Arc<Pod>> {
        let has_name = |owner: &str| {
            owner.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        let rest = self.owned.range((namespace.clone(), name.into())..);
        let owners = rest.take_while(|(key, _)| key.0 == *namespace && has_name(&key.1));
        let names: BTreeSet<_> = owners.flat_map(|(_, names)| names).collect();
        names.into_iter().filter_map(|name| self.pod(namespace, name)).collect()
    }

    fn pod(&self, namespace: &str, name: &str) -> Option<&Arc<Pod>> {
        match &self.objects.get(&ObjectKey::new(&Kind::POD, namespace, name))?.object {
            Object::Pod(pod) => Some(pod),
            _ => None,
        }
    }

    /// Gives the pods of manifests the defaults of LimitRanges and RuntimeClasses.
    fn admit_new_pods(&mut self) {
        let mut admission = Snapshot::new(Default::default(), Vec::new());
        for (_, entry) in self.of_kind(&Kind::LIMIT_RANGE).chain(self.of_kind(&Kind::RUNTIME_CLASS))
        {
            admission.apply(Change::Upsert(entry.object.clone()));
        }
        for entry in self.objects.values_mut() {
            if let Object::Pod(pod) = &mut entry.object
                && pod.node.is_none()
                && pod.created == Time::default()
            {
                *pod = admission.admitted(pod);
            }
        }
    }

    /// Puts every object into the scheduler's model.
    pub fn fill(&self, snapshot: &mut Snapshot) {
        for object in self.objects() {
            snapshot.apply(Change::Upsert(object.clone()));
        }
        for kind in self.kinds.iter().filter(|kind| self.forbidden.contains(&kind.resource())) {
            snapshot.apply(Change::Forbidden(kind));
        }
    }

    /// Every object.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().map(|entry| &entry.object)
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.of_kind(&Kind::POD).filter_map(|(_, entry)| match &entry.object {
            Object::Pod(pod) => Some(pod),
            _ => None,
        })
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.of_kind(&Kind::NODE).filter_map(|(_, entry)| match &entry.object {
            Object::Node(node) => Some(node),
            _ => None,
        })
    }

    /// Writes a snapshot file.
    pub fn save(
        &self,
        mut recording: Recording,
        out: &mut impl std::io::Write,
    ) -> std::io::Result<()> {
        recording.forbidden.clone_from(&self.forbidden);
        recording.history = self.journal.as_ref().map(|it| it.save(usize::MAX)).unwrap_or_default();
        recording.write(&self.assumptions, self.objects.values().map(|entry| &*entry.text), out)
    }

    /// Gives each node without a `providerID` one, so that a group can list it.
    pub(crate) fn identify_nodes(&mut self) {
        let nameless = self.nodes().filter(|node| node.provider_id.is_empty());
        for node in nameless.cloned().collect::<Vec<_>>() {
            let id = format!("node://{}", node.name);
            if let Some(mut json) = self.json(&ObjectKey::new(&Kind::NODE, "", &node.name)) {
                json["spec"]["providerID"] = id.into();
                self.add(&Kind::NODE, json);
            } else {
                let node = Node { provider_id: id.into(), ..Node::clone(&node) };
                self.insert(Object::Node(Arc::new(node)), Box::default());
            }
        }
    }

    fn of_kind(&self, kind: &'static Kind) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        let rest = self.objects.range(ObjectKey::new(kind, "", "")..);
        rest.take_while(move |(key, _)| key.kind == kind)
    }

    fn json(&self, key: &ObjectKey) -> Option<Value> {
        match self.objects.get(key)? {
            Entry { object: Object::Raw(raw), .. } => Some(raw.json.clone()),
            Entry { text, .. } => serde_json::from_str(text).ok(),
        }
    }
}
