//! The status ConfigMap, which also holds the saved state, and the status of other objects.

use bellows_core::Kind;
use bellows_core::cluster::{ClusterError, Status};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Reporting;
use crate::api::{Api, CONFLICT_TRIES, collection, path, set};

pub(crate) struct StatusMap {
    api: Api,
    at: Reporting,
    /// The ConfigMap as it was last written, which spares the next write a read.
    written: Mutex<Option<Value>>,
}

impl StatusMap {
    pub fn new(api: Api, at: Reporting) -> Self {
        Self { api, at, written: Mutex::default() }
    }

    pub async fn load(&self) -> Result<Option<Status>, ClusterError> {
        if !self.at.write_status {
            return Ok(None);
        }
        Ok(self.find().await?.as_ref().map(Status::from_json))
    }

    /// Reads the ConfigMap of the same name in another namespace.
    pub async fn load_from(&self, namespace: &str) -> Result<Option<Status>, ClusterError> {
        let at = Reporting { namespace: namespace.to_owned(), ..self.at.clone() };
        Self::new(self.api.clone(), at).load().await
    }

    pub async fn save(&self, status: &Status) -> Result<(), ClusterError> {
        let Self { api, at, written } = self;
        if !at.write_status {
            return Ok(());
        }
        let mut tries = 0;
        loop {
            let known = written.lock().take();
            let found = if known.is_some() { known } else { self.find().await? };
            let exists = found.is_some();
            let mut map = found.unwrap_or_else(
                || json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": at.status_name}}),
            );
            set(
                &mut map,
                &["metadata", "annotations", Status::UPDATED],
                status.updated.as_str().into(),
            );
            for (key, text) in status.data() {
                match map.get_mut("data").and_then(Value::as_object_mut) {
                    Some(data) if text.is_empty() => _ = data.remove(key),
                    None if text.is_empty() => {}
                    _ => set(&mut map, &["data", key], text.as_str().into()),
                }
            }
            let (verb, result) = if exists {
                ("update", api.put_for_metadata(&self.path(), &map).await)
            } else {
                ("create", api.post(&collection(&Kind::CONFIG_MAP, &at.namespace), &map).await)
            };
            tries += 1;
            match result {
                Ok(mut reply) => {
                    map["metadata"] = reply["metadata"].take();
                    *written.lock() = Some(map);
                    return Ok(());
                }
                Err(error) if matches!(error.code(), Some(404 | 409)) && tries < CONFLICT_TRIES => {
                }
                Err(error) => return Err(error.during(verb, &self.resource())),
            }
        }
    }

    async fn find(&self) -> Result<Option<Value>, ClusterError> {
        self.api.find(&self.path()).await.map_err(|error| error.during("get", &self.resource()))
    }

    fn path(&self) -> String {
        path(&Kind::CONFIG_MAP, &self.at.namespace, &self.at.status_name)
    }

    fn resource(&self) -> String {
        format!("configmaps ({}/{})", self.at.namespace, self.at.status_name)
    }
}
