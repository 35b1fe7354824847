//! A cache for what hardly ever changes: templates and machine types.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::ProviderError;
use parking_lot::Mutex;
use tokio::time::Instant;

const KEEP: Duration = Duration::from_secs(30 * 60);

pub struct Memo<K, V>(Mutex<HashMap<K, (Instant, Arc<V>)>>);

impl<K: Eq + Hash, V> Memo<K, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub async fn get(
        &self,
        key: K,
        read: impl Future<Output = Result<V, ProviderError>>,
    ) -> Result<Arc<V>, ProviderError> {
        {
            let mut kept = self.0.lock();
            kept.retain(|_, (at, _)| at.elapsed() < KEEP);
            if let Some((_, value)) = kept.get(&key) {
                return Ok(value.clone());
            }
        }
        let value = Arc::new(read.await?);
        self.0.lock().insert(key, (Instant::now(), value.clone()));
        Ok(value)
    }
}
