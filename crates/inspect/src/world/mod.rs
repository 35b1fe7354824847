//! The objects that a plan is made of, wherever they come from.

mod documents;
mod dumped;
mod manifests;
mod redact;

use std::collections::BTreeMap;
use std::sync::Arc;

use bellows_core::pod::Detail;
use bellows_core::{Change, Kind, Node, Object, ObjectKey, Pod};
use bellows_files::Document;
use bellows_scheduling::Snapshot;
use serde_json::Value;

use crate::Recording;

/// A cluster's objects, in an order that does not depend on how they were read.
#[derive(Default)]
pub struct World {
    /// What was taken for granted where the input was silent, as sentences.
    pub assumptions: Vec<String>,
    /// What was passed over, as sentences.
    pub warnings: Vec<String>,
    /// All but the objects of a snapshot, if one was read.
    pub recording: Option<Recording>,
    pub(crate) group_files: Vec<Document>,
    kinds: Vec<&'static Kind>,
    detail: Detail,
    keeps_pod_text: bool,
    objects: BTreeMap<ObjectKey, Entry>,
}

struct Entry {
    object: Object,
    /// JSON with nothing private in it.
    text: Box<str>,
}

impl World {
    /// An empty world that takes objects of these kinds. Only one that is `to_be_saved` can be.
    pub fn new(mut kinds: Vec<&'static Kind>, detail: Detail, to_be_saved: bool) -> Self {
        kinds.extend([&Kind::CONFIG_MAP, &Kind::PRIORITY_CLASS]);
        Self { kinds, detail, keeps_pod_text: to_be_saved, ..Self::default() }
    }

    /// Adds an object as the API server holds it, in place of any of its name.
    pub fn add(&mut self, kind: &'static Kind, json: Value) {
        let text = if *kind != Kind::POD || self.keeps_pod_text {
            redact::object(kind, &json).to_string().into()
        } else {
            Box::default()
        };
        let object = Object::from_json(kind, json, self.detail);
        self.objects.insert(object.key(), Entry { object, text });
    }

    /// Puts every object into the scheduler's model.
    pub fn fill(&self, snapshot: &mut Snapshot) {
        for object in self.objects() {
            snapshot.apply(Change::Upsert(object.clone()));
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

    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.objects.values().map(|entry| &*entry.text)
    }

    /// Gives each node without a `providerID` one, so that a group can list it.
    pub(crate) fn identify_nodes(&mut self) {
        let nameless = self.nodes().filter(|node| node.provider_id.is_empty());
        for node in nameless.cloned().collect::<Vec<_>>() {
            if let Some(mut json) = self.json(&ObjectKey::new(&Kind::NODE, "", &node.name)) {
                json["spec"]["providerID"] = format!("node://{}", node.name).into();
                self.add(&Kind::NODE, json);
            }
        }
    }

    fn of_kind(&self, kind: &'static Kind) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        let rest = self.objects.range(ObjectKey::new(kind, "", "")..);
        rest.take_while(move |(key, _)| key.kind == kind)
    }

    fn json(&self, key: &ObjectKey) -> Option<Value> {
        serde_json::from_str(&self.objects.get(key)?.text).ok()
    }
}
