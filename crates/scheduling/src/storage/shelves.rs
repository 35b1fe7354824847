//! Secondary indexes of storage objects.

use std::hash::Hash;
use std::sync::Arc;

use bellows_core::{Node, Operator, Selector, Sym, keys};
use rustc_hash::FxHashMap;

/// Records filed under keys, several to a key.
pub(super) struct Shelves<K, T>(FxHashMap<K, Vec<Arc<T>>>);

/// A node label, or with `None` every node.
pub(super) type Reach = Option<(Sym, Sym)>;

impl<K, T> Default for Shelves<K, T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Eq + Hash, T> Shelves<K, T> {
    pub fn get(&self, key: &K) -> &[Arc<T>] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    /// Moves from the old version of a record to the new.
    pub fn refile<I: IntoIterator<Item = K>>(
        &mut self,
        [old, new]: &[Option<Arc<T>>; 2],
        keys_of: impl Fn(&T) -> I,
    ) {
        for (key, old) in old.iter().flat_map(|it| keys_of(it).into_iter().map(move |k| (k, it))) {
            let Some(shelf) = self.0.get_mut(&key) else { continue };
            shelf.retain(|record| !Arc::ptr_eq(record, old));
            if shelf.is_empty() {
                self.0.remove(&key);
            }
        }
        for (key, new) in new.iter().flat_map(|it| keys_of(it).into_iter().map(move |k| (k, it))) {
            self.0.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(new.clone());
        }
    }
}

impl<T> Shelves<Reach, T> {
    /// The records that might be within reach of a node, some perhaps twice. Local storage has a
    /// record for each node, so reading them all for each node would take quadratic time.
    pub fn near(&self, node: &Node) -> impl Iterator<Item = &Arc<T>> {
        let labels = node.labels.iter().take(if self.0.is_empty() { 0 } else { usize::MAX });
        let reaches = labels.map(|(key, value)| Some((key.clone(), value.clone())));
        reaches.chain([None]).flat_map(|reach| self.get(&reach))
    }
}

/// Labels of which every node that the selector matches has one.
pub(super) fn reaches(selector: &Selector) -> Vec<Reach> {
    let choices = selector.requirements().iter().filter(|it| it.operator == Operator::In);
    let narrowest = choices.min_by_key(|it| it.key != keys::HOSTNAME);
    narrowest.map_or(vec![None], |it| {
        it.values.iter().map(|value| Some((it.key.clone(), value.clone()))).collect()
    })
}
