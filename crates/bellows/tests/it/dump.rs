//! Small dumps, made in code.

use serde_json::{Value, json};

pub const AT: &str = "--at=2030-01-01T00:00:00Z";
pub const CREATED: &str = "2029-12-31T00:00:00Z";

/// A ready node with the label `pool`.
pub fn node(name: &str, pool: &str, cpu: u32, gib: u32) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "uid": name, "creationTimestamp": CREATED, "labels": {"pool": pool}},
        "spec": {"providerID": format!("test://{name}")},
        "status": {
            "capacity": {"cpu": cpu.to_string(), "memory": format!("{gib}Gi"), "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

/// A running pod with no controller. `name` is `NAMESPACE/NAME`.
pub fn pod(name: &str, node: &str, cpu: &str, memory: &str) -> Value {
    let (namespace, own) = name.split_once('/').unwrap();
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": own, "namespace": namespace, "uid": name, "creationTimestamp": CREATED},
        "spec": {
            "nodeName": node,
            "containers": [{"name": "main", "resources": {"requests": {"cpu": cpu, "memory": memory}}}],
        },
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

pub fn owned(mut object: Value, api_version: &str, kind: &str, name: &str) -> Value {
    object["metadata"]["ownerReferences"] =
        json!([{"apiVersion": api_version, "kind": kind, "name": name, "controller": true}]);
    object
}

/// The pod, as one of a Deployment whose name is also its label `app`.
pub fn of_deployment(pod: Value, name: &str) -> Value {
    let mut pod = owned(pod, "apps/v1", "ReplicaSet", &format!("{name}-7d4b"));
    pod["metadata"]["labels"] = json!({"app": name, "pod-template-hash": "7d4b"});
    pod
}

/// A NodeGroups file. Each entry gets the nodes of the pool of its name.
pub fn groups(mut entries: Value) -> Value {
    for entry in entries.as_array_mut().unwrap() {
        entry["labels"] = json!({"pool": entry["name"]});
    }
    json!({"apiVersion": "bellows/v1", "kind": "NodeGroups", "nodeGroups": entries})
}

pub fn text(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}
