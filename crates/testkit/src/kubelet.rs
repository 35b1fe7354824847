//! A stand-in for every node's kubelet. It starts no container.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::JsonApi;

/// A pod annotation: the seconds that it takes to stop, within its grace period. It may change while the pod stops.
pub const STOP_SECONDS: &str = "bellows.test/stop-seconds";

/// Runs bound pods, finishes terminating ones, and makes Ready the nodes that have never reported.
#[must_use = "the kubelet stops when this is dropped"]
pub struct Kubelet(JoinHandle<()>);

impl Kubelet {
    /// Starts it as a task of the current runtime.
    pub fn start(api: JsonApi) -> Self {
        Self(tokio::spawn(async move {
            let mut stopping_since = HashMap::new();
            loop {
                // Objects vanish between the list and the write. The next pass makes up for it.
                if let Err(error) = sync(&api, &mut stopping_since).await {
                    tracing::debug!("stand-in kubelet: {error:#}");
                }
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }))
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn sync(api: &JsonApi, stopping_since: &mut HashMap<String, Instant>) -> Result<()> {
    for node in api.list("/api/v1/nodes").await? {
        if !node["status"]["conditions"]
            .as_array()
            .is_some_and(|all| all.iter().any(|one| one["type"] == "Ready"))
        {
            let path = format!("/api/v1/nodes/{}/status", metadata(&node, "name"));
            api.patch(&path, &json!({"status": {"conditions": [condition("Ready")]}})).await?;
        }
    }
    for pod in api.list("/api/v1/pods?fieldSelector=spec.nodeName!%3D").await? {
        let path = format!(
            "/api/v1/namespaces/{}/pods/{}",
            metadata(&pod, "namespace"),
            metadata(&pod, "name")
        );
        let uid = metadata(&pod, "uid");
        if pod["metadata"]["deletionTimestamp"].is_string() {
            if stopping_since.entry(uid.to_owned()).or_insert_with(Instant::now).elapsed()
                >= time_to_stop(&pod)
            {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                api.send(http::Method::DELETE, &path, Some(&options)).await?;
            }
        } else if pod["status"]["phase"] == "Pending" {
            let conditions =
                ["PodScheduled", "Initialized", "ContainersReady", "Ready"].map(condition);
            let running = json!({
                "metadata": {"resourceVersion": metadata(&pod, "resourceVersion")},
                "status": {"phase": "Running", "startTime": jiff::Timestamp::now(), "conditions": conditions},
            });
            api.patch(&format!("{path}/status"), &running).await?;
        }
    }
    Ok(())
}

fn time_to_stop(pod: &Value) -> Duration {
    let wanted = pod["metadata"]["annotations"][STOP_SECONDS]
        .as_str()
        .and_then(|text| text.parse().ok())
        .unwrap_or(0);
    Duration::from_secs(
        pod["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or(0).min(wanted),
    )
}

fn condition(kind: &str) -> Value {
    json!({"type": kind, "status": "True", "lastTransitionTime": jiff::Timestamp::now()})
}

fn metadata<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}
