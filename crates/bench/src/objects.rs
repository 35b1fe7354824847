//! The nodes and pods that every benchmark is made of, as JSON.

use bellows_core::{Uid, keys};
use serde_json::{Value, json};

pub const PODS_PER_NODE: usize = 30;
/// When every object was made.
pub const CREATED: &str = "2025-01-01T00:00:00Z";
const REPLICAS: usize = 50;
const ZONE: &str = "topology.kubernetes.io/zone";

/// The machines of one node group.
#[derive(Clone)]
pub struct Machine {
    pub group: String,
    pub zone: usize,
    pub cores: usize,
    pub gib: usize,
}

impl Machine {
    pub fn node_name(&self, index: usize) -> String {
        format!("{}-{index}", self.group)
    }

    pub fn instance(&self, index: usize) -> String {
        format!("bench://{}/{index}", self.group)
    }

    pub fn node(&self, index: usize) -> Value {
        let name = self.node_name(index);
        let room = json!({
            "cpu": self.cores.to_string(), "memory": format!("{}Gi", self.gib),
            "ephemeral-storage": "100Gi", "pods": "110",
        });
        let labels = json!({
            keys::HOSTNAME: name, ZONE: format!("zone-{}", self.zone),
            "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": format!("c{}-m{}", self.cores, self.gib),
        });
        json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "uid": Uid::new(&name), "creationTimestamp": CREATED, "labels": labels},
            "spec": {"providerID": self.instance(index)},
            "status": {"capacity": room, "allocatable": room, "conditions": [holds("Ready")]},
        })
    }
}

/// What the replicas of an app ask of each other.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    OnePerNode,
    SpreadOverZones,
    SameZone,
}

/// A ReplicaSet.
#[derive(Clone)]
pub struct App {
    pub name: String,
    pub millicores: usize,
    pub mib: usize,
    pub rules: &'static [Rule],
    /// The node of each replica. Those with none are unschedulable.
    pub nodes: Vec<Option<String>>,
}

impl App {
    pub fn pending(name: String, replicas: usize, millicores: usize, mib: usize) -> Self {
        Self { name, millicores, mib, rules: &[], nodes: vec![None; replicas] }
    }

    /// Apps that put [`PODS_PER_NODE`] pods on each node, and no two replicas on the same.
    pub fn filling(nodes: &[String], millicores: usize, mib: usize) -> impl Iterator<Item = Self> {
        nodes.chunks(REPLICAS).flat_map(move |nodes| {
            (0..PODS_PER_NODE).map(move |layer| Self {
                nodes: nodes.iter().cloned().map(Some).collect(),
                ..Self::pending(format!("app-{layer}-{}", nodes[0]), 0, millicores, mib)
            })
        })
    }

    pub fn replica_set(&self) -> Value {
        json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": self.metadata(&self.name),
            "spec": {
                "replicas": self.nodes.len(), "selector": {"matchLabels": self.labels()},
                "template": {"metadata": {"labels": self.labels()}, "spec": self.spec()},
            },
        })
    }

    pub fn pod_name(&self, index: usize) -> String {
        format!("{}-{index}", self.name)
    }

    pub fn pod(&self, name: &str, node: Option<&str>) -> Value {
        let mut metadata = self.metadata(name);
        metadata["ownerReferences"] = json!([{
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": self.name,
            "uid": Uid::new(&self.name), "controller": true,
        }]);
        let mut spec = self.spec();
        let token = format!("kube-api-access-{}", &Uid::new(name).to_string()[31..]);
        spec["nodeName"] = json!(node.unwrap_or_default());
        spec["serviceAccountName"] = json!("default");
        spec["volumes"] = json!([
            {"name": token, "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}},
        ]);
        spec["containers"][0]["volumeMounts"] = json!([
            {"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true},
        ]);
        let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"].map(holds);
        let status = match node {
            Some(_) => json!({"phase": "Running", "conditions": conditions}),
            None => json!({"phase": "Pending", "conditions": [
                {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"},
            ]}),
        };
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status})
    }

    fn labels(&self) -> Value {
        json!({"app": self.name, "tier": "backend", "pod-template-hash": "7c6b54f9d8"})
    }

    fn metadata(&self, name: &str) -> Value {
        json!({
            "name": name, "namespace": "default", "uid": Uid::new(name),
            "creationTimestamp": CREATED, "labels": self.labels(),
        })
    }

    fn spec(&self) -> Value {
        let variable = |n| json!({"name": format!("OPTION_{n}"), "value": format!("option-{n}-of-{}", self.name)});
        let requests =
            json!({"cpu": format!("{}m", self.millicores), "memory": format!("{}Mi", self.mib)});
        let mut spec = json!({"containers": [{
            "name": "main", "image": "registry.example/app:1.0", "resources": {"requests": requests},
            "ports": [{"containerPort": 8080}], "env": (0..12).map(variable).collect::<Vec<_>>(),
        }]});
        let own = json!({"matchLabels": {"app": self.name}});
        let required = |key| {
            let term = json!({"labelSelector": own, "topologyKey": key});
            json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]})
        };
        for rule in self.rules {
            match rule {
                Rule::OnePerNode => spec["affinity"]["podAntiAffinity"] = required(keys::HOSTNAME),
                Rule::SameZone => spec["affinity"]["podAffinity"] = required(ZONE),
                Rule::SpreadOverZones => {
                    spec["topologySpreadConstraints"] = json!([{
                        "labelSelector": own, "topologyKey": ZONE,
                        "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
                    }]);
                }
            }
        }
        spec
    }
}

fn holds(condition: &str) -> Value {
    json!({"type": condition, "status": "True", "lastTransitionTime": CREATED})
}
