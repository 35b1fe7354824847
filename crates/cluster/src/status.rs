//! The status ConfigMap, which also holds the state that survives a restart.

use bellows_core::Kind;
use bellows_core::cluster::{ClusterError, Status};
use serde_json::{Value, json};

use crate::Reporting;
use crate::api::{Api, CONFLICT_TRIES, collection, path, set};
use crate::watch::Predecessor;

const STATUS: &str = "status";
const STATE: &str = "bellows-state";
const PODS_SEEN: &str = "bellows-pods-seen";
const LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";

pub(crate) async fn load_state(api: &Api, at: &Reporting) -> Result<Option<String>, ClusterError> {
    if !at.write_status {
        return Ok(None);
    }
    Ok(find(api, at).await?.and_then(|map| map["data"][STATE].as_str().map(str::to_owned)))
}

pub(crate) async fn predecessor(api: &Api, at: &Reporting) -> Predecessor {
    if !at.write_status {
        return Predecessor::Unknown;
    }
    match find(api, at).await {
        Ok(None) => Predecessor::None,
        Ok(Some(map)) => {
            let version = map["data"][PODS_SEEN].as_str().and_then(|text| text.parse().ok());
            version.map_or(Predecessor::Unknown, Predecessor::Saw)
        }
        // Loading the state meets the same error, and reports it.
        Err(_) => Predecessor::Unknown,
    }
}

pub(crate) async fn save(
    api: &Api,
    at: &Reporting,
    status: &Status,
    pods_seen: Option<u64>,
) -> Result<(), ClusterError> {
    if !at.write_status {
        return Ok(());
    }
    let mut tries = 0;
    loop {
        let found = find(api, at).await?;
        let exists = found.is_some();
        let mut map = found.unwrap_or_else(
            || json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": at.status_name}}),
        );
        set(&mut map, &["metadata", "annotations", LAST_UPDATED], status.updated.as_str().into());
        set(&mut map, &["data", STATUS], status.status.as_str().into());
        set(&mut map, &["data", STATE], status.state.as_str().into());
        if let Some(version) = pods_seen {
            set(&mut map, &["data", PODS_SEEN], version.to_string().into());
        }
        let (verb, written) = if exists {
            ("update", api.put(&own_path(at), &map).await)
        } else {
            ("create", api.post(&collection(&Kind::CONFIG_MAP, &at.namespace), &map).await)
        };
        tries += 1;
        match written {
            Ok(_) => return Ok(()),
            Err(error) if error.code() == Some(409) && tries < CONFLICT_TRIES => {}
            Err(error) => return Err(error.during(verb, &resource(at))),
        }
    }
}

async fn find(api: &Api, at: &Reporting) -> Result<Option<Value>, ClusterError> {
    api.find(&own_path(at)).await.map_err(|error| error.during("get", &resource(at)))
}

fn own_path(at: &Reporting) -> String {
    path(&Kind::CONFIG_MAP, &at.namespace, &at.status_name)
}

fn resource(at: &Reporting) -> String {
    format!("configmaps ({}/{})", at.namespace, at.status_name)
}
