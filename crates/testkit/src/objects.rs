//! Small valid objects as JSON. Those with a namespace are in `default`, and a workload's pods carry `app=NAME`.
//!
//! ```
//! use bellows_testkit::objects::{With, node};
//! use serde_json::json;
//!
//! let cordoned = node("a", "4", "16Gi").with(json!({"spec": {"unschedulable": true}}));
//! assert_eq!(cordoned["spec"]["unschedulable"], true);
//! assert_eq!(cordoned["status"]["allocatable"]["cpu"], "4");
//! ```

use serde_json::{Value, json};

/// Changes a JSON object in passing.
pub trait With {
    /// Merges `changes` in: objects field by field, while anything else replaces.
    #[must_use]
    fn with(self, changes: Value) -> Self;
}

impl With for Value {
    fn with(self, changes: Value) -> Self {
        match (self, changes) {
            (Value::Object(mut fields), Value::Object(changes)) => {
                for (key, change) in changes {
                    let old = fields.remove(&key).unwrap_or_default();
                    fields.insert(key, old.with(change));
                }
                Value::Object(fields)
            }
            (_, replacement) => replacement,
        }
    }
}

/// A Ready Linux node with room for 110 pods.
pub fn node(name: &str, cpu: &str, memory: &str) -> Value {
    let room = json!({"cpu": cpu, "memory": memory, "pods": "110"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// A pod with no controller.
pub fn pod(name: &str, cpu: &str, memory: &str) -> Value {
    named("v1", "Pod", name).with(template(name, cpu, memory))
}

/// A Deployment.
pub fn deployment(name: &str, replicas: u32, cpu: &str, memory: &str) -> Value {
    workload("Deployment", name, cpu, memory).with(json!({"spec": {"replicas": replicas}}))
}

/// A DaemonSet.
pub fn daemon_set(name: &str, cpu: &str, memory: &str) -> Value {
    workload("DaemonSet", name, cpu, memory)
}

/// A disruption budget for the workload of the same name.
pub fn budget(name: &str, min_available: u32) -> Value {
    named("policy/v1", "PodDisruptionBudget", name)
        .with(json!({"spec": {"minAvailable": min_available, "selector": {"matchLabels": {"app": name}}}}))
}

/// A ConfigMap.
pub fn config_map(name: &str, data: Value) -> Value {
    named("v1", "ConfigMap", name).with(json!({"data": data}))
}

/// The kwok provider's two ConfigMaps, for one group of untainted nodes for each value of `label`.
pub fn kwok_settings(label: &str, samples: &[Value]) -> [Value; 2] {
    let config = json!({
        "readNodesFrom": "configmap",
        "nodegroups": {"fromNodeLabelKey": label},
        "nodes": {"skipTaint": true},
    });
    let templates = json!({"apiVersion": "v1", "kind": "List", "items": samples});
    [("config", config), ("templates", templates)].map(|(key, value)| {
        config_map(&format!("kwok-provider-{key}"), json!({key: value.to_string()}))
            .with(json!({"metadata": {"namespace": "kube-system"}}))
    })
}

fn workload(kind: &str, name: &str, cpu: &str, memory: &str) -> Value {
    named("apps/v1", kind, name)
        .with(json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template(name, cpu, memory)}}))
}

fn template(app: &str, cpu: &str, memory: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [
            {"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu, "memory": memory}}},
        ]},
    })
}

fn named(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}})
}
