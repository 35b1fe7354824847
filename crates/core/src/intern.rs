//! Shared copies of equal values, compared by address and dropped once unused.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A value of which the process holds one copy.
///
/// Equality and hashing use the address, so the iteration order of a hash map keyed by one differs
/// from run to run. Ordering uses the value.
pub struct Interned<T: ?Sized>(Arc<T>);

/// An interned string: a label key or value, or the name of a node or namespace.
pub type Sym = Interned<str>;

const FIRST_SWEEP: usize = 1024;

pub(crate) struct Pool<T: ?Sized>(Mutex<Entries<T>>);

struct Entries<T: ?Sized> {
    values: FxHashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized + Eq + Hash> Pool<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Entries {
            values: FxHashSet::with_hasher(FxBuildHasher),
            sweep_at: FIRST_SWEEP,
        }))
    }

    pub(crate) fn intern(&self, value: impl std::borrow::Borrow<T> + Into<Arc<T>>) -> Interned<T> {
        let mut entries = self.0.lock();
        if let Some(known) = entries.values.get(value.borrow()) {
            return Interned(known.clone());
        }
        // Sweeping whenever the pool has doubled bounds it at twice its live size, at constant cost.
        if entries.values.len() >= entries.sweep_at {
            entries.values.retain(|value| Arc::strong_count(value) > 1);
            entries.sweep_at = FIRST_SWEEP.max(entries.values.len() * 2);
        }
        let value: Arc<T> = value.into();
        entries.values.insert(value.clone());
        Interned(value)
    }
}

static STRINGS: Pool<str> = Pool::new();

impl Sym {
    /// Interns `text`.
    pub fn new(text: &str) -> Self {
        STRINGS.intern(text)
    }

    /// Interns `text` unless it is empty, which is how Kubernetes spells "unset".
    pub fn non_empty(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| Self::new(text))
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<T: ?Sized> Clone for Interned<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: ?Sized> Eq for Interned<T> {}

impl<T: ?Sized> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_usize(Arc::as_ptr(&self.0).addr());
    }
}

impl Ord for Sym {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.0.cmp(&other.0) }
    }
}

impl PartialOrd for Sym {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Interned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Sym {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Default for Sym {
    fn default() -> Self {
        Self::new("")
    }
}

impl From<&str> for Sym {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Sym {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

impl From<String> for Sym {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl PartialEq<&str> for Sym {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl Serialize for Sym {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Sym {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unused_values_are_let_go_and_used_ones_keep_their_identity() {
        let pool = Pool::<str>::new();
        let kept = pool.intern("kept");
        for n in 0..100_000 {
            pool.intern(n.to_string().as_str());
        }
        assert!(pool.0.lock().values.len() <= FIRST_SWEEP);
        assert_eq!(pool.intern("kept"), kept);
    }
}
