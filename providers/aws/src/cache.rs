//! Answers that are kept for a while, and warnings that are given once.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::time::Duration;

use bellows_core::provider::ProviderError;
use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) struct Cache<K, V> {
    lifetime: Duration,
    entries: Mutex<HashMap<K, (Instant, V)>>,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, entries: Mutex::default() }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let entries = self.entries.lock();
        let fresh = entries.get(key).filter(|(at, _)| at.elapsed() < self.lifetime);
        fresh.map(|(_, value)| value.clone())
    }

    pub fn insert(&self, key: K, value: V) {
        let mut entries = self.entries.lock();
        entries.retain(|_, (at, _)| at.elapsed() < self.lifetime);
        entries.insert(key, (Instant::now(), value));
    }

    pub fn remove(&self, key: &K) {
        self.entries.lock().remove(key);
    }

    /// Failures are not kept.
    pub async fn get_or_load(
        &self,
        key: K,
        load: impl Future<Output = Result<V, ProviderError>>,
    ) -> Result<V, ProviderError> {
        if let Some(value) = self.get(&key) {
            return Ok(value);
        }
        let value = load.await?;
        self.insert(key, value.clone());
        Ok(value)
    }
}

/// Groups are read on every scan, and what is wrong with one would otherwise fill the log.
#[derive(Default)]
pub(crate) struct Warnings(Mutex<HashSet<String>>);

impl Warnings {
    const REMEMBERED: usize = 4096;

    pub fn once(&self, group: &str, problem: &str) {
        if self.is_new(format!("{group} {problem}")) {
            tracing::warn!("node group {group}: {problem}");
        }
    }

    /// Says what is lost because an optional call fails: once, for however many groups and causes.
    pub fn lost(&self, loss: &str, cause: &ProviderError) {
        if self.is_new(loss.to_owned()) {
            tracing::warn!("{loss}, because {cause}");
        }
    }

    fn is_new(&self, warning: String) -> bool {
        let mut given = self.0.lock();
        if given.len() >= Self::REMEMBERED {
            given.clear();
        }
        given.insert(warning)
    }
}
