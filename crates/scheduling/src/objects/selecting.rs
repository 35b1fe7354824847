//! Finds the objects whose selectors match a pod, without trying every one in its namespace.

use bellows_core::pod::PER_POD_LABELS;
use bellows_core::{Labels, ObjectKey, Operator, Requirement, Selector, Sym};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A namespace, and a label that the selected pods must have. `None` if the selector names none.
type Tag = (Sym, Option<(Sym, Sym)>);

/// Objects that select pods, each filed under the rarest label that it requires.
pub(crate) struct Selecting<T> {
    objects: FxHashMap<(Sym, Sym), (T, Vec<Tag>)>,
    names: FxHashMap<Tag, SmallVec<[Sym; 2]>>,
}

impl<T> Default for Selecting<T> {
    fn default() -> Self {
        Self { objects: FxHashMap::default(), names: FxHashMap::default() }
    }
}

impl<T: PartialEq> Selecting<T> {
    /// Stores an object, or with `None` removes it, and says whether that changed anything.
    pub fn set(
        &mut self,
        key: &ObjectKey,
        object: Option<T>,
        selector: impl Fn(&T) -> Option<&Selector>,
    ) -> bool {
        let id = (key.namespace.clone(), Sym::new(&key.name));
        if self.objects.get(&id).map(|(known, _)| known) == object.as_ref() {
            return false;
        }
        for tag in self.objects.remove(&id).into_iter().flat_map(|(_, tags)| tags) {
            let names = self.names.entry(tag.clone()).or_default();
            names.retain(|name| *name != id.1);
            if names.is_empty() {
                self.names.remove(&tag);
            }
        }
        if let Some(object) = object {
            let tags = selector(&object).map_or(Vec::new(), |it| self.rarest_tags(&id.0, it));
            for tag in &tags {
                self.names.entry(tag.clone()).or_default().push(id.1.clone());
            }
            self.objects.insert(id, (object, tags));
        }
        true
    }

    pub fn get(&self, namespace: &Sym, name: &Sym) -> Option<&T> {
        self.objects.get(&(namespace.clone(), name.clone())).map(|(object, _)| object)
    }

    /// In no fixed order.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.objects.values().map(|(object, _)| object)
    }

    /// The objects that may select a pod with these labels, each once.
    pub fn candidates<'a>(
        &'a self,
        namespace: &'a Sym,
        labels: &'a Labels,
    ) -> impl Iterator<Item = &'a T> {
        let labels = labels.iter().map(|(key, value)| Some((key.clone(), value.clone())));
        let tags = labels.chain([None]).take(if self.names.is_empty() { 0 } else { usize::MAX });
        let names = tags.filter_map(|label| self.names.get(&(namespace.clone(), label))).flatten();
        names.filter_map(|name| Some(&self.objects.get(&(namespace.clone(), name.clone()))?.0))
    }

    fn rarest_tags(&self, namespace: &Sym, selector: &Selector) -> Vec<Tag> {
        let tags = |it: &Requirement| -> Vec<Tag> {
            let labels = it.values.iter().map(|value| (it.key.clone(), value.clone()));
            labels.map(|label| (namespace.clone(), Some(label))).collect()
        };
        let crowding = |tags: &Vec<Tag>| -> usize {
            tags.iter().filter_map(|tag| self.names.get(tag)).map(SmallVec::len).sum()
        };
        (selector.requirements().iter())
            .filter(|it| it.operator == Operator::In && !PER_POD_LABELS.contains(&it.key.as_str()))
            .map(tags)
            .min_by_key(crowding)
            .unwrap_or_else(|| vec![(namespace.clone(), None)])
    }
}
