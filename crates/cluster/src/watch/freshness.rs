//! Finds a resource version that proves a list or a watch current, without listing a large kind from etcd.
//!
//! A consistent read of one object gives the latest version. A list or watch that has reached it has
//! missed nothing. The server's cache reaches it at once with etcd 3.4.31, 3.5.13 or later. With an
//! older etcd it does so only when an object of that kind changes.
//!
//! If no pod changes, `lastProbeTime` is set or cleared on one pod's `PodScheduled` condition,
//! which needs `update` on `pods/status`. Without that right, a consistent list is made.

use std::time::Duration;

use bellows_core::Kind;
use serde_json::Value;

use crate::api::{Api, collection, path};
use crate::error::ApiError;

/// Up to this many objects, a consistent list is cheap on any server.
const FEW_OBJECTS: u64 = 1000;
/// In a cluster of many pods, one changes about this often.
const NEXT_CHANGE: Duration = Duration::from_millis(50);

/// The state of a kind right now.
pub(super) struct Latest {
    pub version: u64,
    /// How many objects there are beside the first.
    others: u64,
    first: Value,
}

impl Latest {
    /// `None` if the server's versions are not numbers.
    pub async fn read(api: &Api, kind: &Kind) -> Result<Option<Self>, ApiError> {
        let mut list = api.get(&format!("{}?limit=1", collection(kind, ""))).await?;
        let others = list["metadata"]["remainingItemCount"].as_u64().unwrap_or(0);
        let first = list.pointer_mut("/items/0").map(Value::take).unwrap_or_default();
        Ok(version_of(&list).map(|version| Self { version, others, first }))
    }

    /// A version, no older than this, that the server's cache has reached or is about to. `None` if
    /// a consistent list is the better proof, or the only one.
    pub async fn version_in_cache(self, api: &Api, kind: &Kind, may_write: bool) -> Option<u64> {
        if self.others < FEW_OBJECTS {
            return None;
        }
        let nothing = "resourceVersion=0&fieldSelector=metadata.name%3D-";
        let probe = format!("{}?{nothing}", collection(kind, ""));
        for pause in [Duration::ZERO, NEXT_CHANGE] {
            tokio::time::sleep(pause).await;
            if version_of(&api.get(&probe).await.ok()?)? >= self.version {
                return Some(self.version);
            }
        }
        if !may_write || *kind != Kind::POD {
            return None;
        }
        touch(api, self.first).await.filter(|version| *version > self.version)
    }
}

/// Moves the cache on with a change that nothing acts on: the probe time of one pod's condition.
/// Listing 150,000 pods from etcd instead takes the server half a minute.
async fn touch(api: &Api, mut pod: Value) -> Option<u64> {
    let conditions = pod.pointer_mut("/status/conditions")?.as_array_mut()?;
    let condition = conditions.iter_mut().find(|it| it["type"] == "PodScheduled")?;
    let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let probed = condition.as_object_mut()?.entry("lastProbeTime").or_insert(Value::Null);
    *probed = if probed.is_null() { now.into() } else { Value::Null };
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    let name = |field: &str| pod["metadata"][field].as_str();
    let status = format!("{}/status", path(&Kind::POD, name("namespace")?, name("name")?));
    let written = api.put(&status, &pod).await;
    version_of(
        &written.inspect_err(|error| tracing::debug!("could not update a pod to prove the watch current, so pods are listed instead: {error}")).ok()?,
    )
}

fn version_of(object: &Value) -> Option<u64> {
    object["metadata"]["resourceVersion"].as_str()?.parse().ok()
}
