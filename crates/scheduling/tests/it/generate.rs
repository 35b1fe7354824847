//! Seeded random objects, drawn from few enough values that they often bear on each other.

use std::sync::Arc;

use bellows_core::pod::Detail;
use bellows_core::{Kind, Node, Object, Pod};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const INDEX: &str = "apps.kubernetes.io/pod-index";

pub struct Dice(StdRng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn name(&mut self, prefix: &str, count: usize) -> String {
        format!("{prefix}{}", self.below(count))
    }

    fn one_in(&mut self, odds: usize, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.below(odds) == 0 { make(self) } else { Value::Null }
    }

    pub fn node(&mut self, name: &str) -> Arc<Node> {
        let mut labels = json!({HOST: name, "pool": self.name("pool", 2)});
        if self.below(6) > 0 {
            labels[ZONE] = self.name("zone", 3).into();
        }
        let taints = self.one_in(
            5,
            |dice| json!([{"key": "k", "effect": dice.pick(&["NoSchedule", "PreferNoSchedule"])}]),
        );
        Arc::new(Node::from_json(&json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints},
            "status": {"allocatable": {"cpu": 2 + self.below(6), "memory": "8Gi", "pods": 9}},
        })))
    }

    fn selector(&mut self) -> Value {
        let (key, value) = match self.below(5) {
            0 => (INDEX, self.name("", 2)),
            _ => ("app", self.name("app", 3)),
        };
        let operator = self.pick(&["In", "In", "In", "NotIn"]);
        json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]})
    }

    fn term(&mut self) -> Value {
        json!({
            "topologyKey": self.pick(&[HOST, ZONE]),
            "labelSelector": self.selector(),
            "namespaceSelector": self.one_in(4, |_| json!({"matchLabels": {"team": "team0"}})),
        })
    }

    fn affinity(&mut self) -> Value {
        json!({
            "requiredDuringSchedulingIgnoredDuringExecution":
                self.one_in(6, |dice| json!([dice.term()])),
            "preferredDuringSchedulingIgnoredDuringExecution":
                self.one_in(5, |dice| json!([{"weight": 7, "podAffinityTerm": dice.term()}])),
        })
    }

    fn spread(&mut self) -> Value {
        json!([{
            "maxSkew": 1,
            "minDomains": self.one_in(4, |_| json!(3)),
            "topologyKey": self.pick(&[HOST, ZONE]),
            "labelSelector": self.selector(),
            "whenUnsatisfiable": self.pick(&["DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"]),
            "nodeTaintsPolicy": self.pick(&["Honor", "Ignore"]),
            "nodeAffinityPolicy": self.pick(&["Honor", "Ignore"]),
        }])
    }

    /// A pod that is bound to no node.
    pub fn pod(&mut self, name: &str) -> Arc<Pod> {
        let ports = self.one_in(6, |_| json!([{"hostPort": 80}]));
        let cpu = self.pick(&["100m", "1"]);
        let json = json!({
            "metadata": {
                "name": name,
                "namespace": self.pick(&["ns0", "ns0", "ns0", "ns1"]),
                "labels": {"app": self.name("app", 3), INDEX: self.name("", 2)},
                "deletionTimestamp": self.one_in(8, |_| json!("2030-01-01T00:00:00Z")),
            },
            "spec": {
                "containers": [{"ports": ports, "resources": {"requests": {"cpu": cpu}}}],
                "nodeSelector": self.one_in(5, |_| json!({"pool": "pool0"})),
                "tolerations": self.one_in(3, |_| json!([{"operator": "Exists"}])),
                "affinity": {"podAffinity": self.affinity(), "podAntiAffinity": self.affinity()},
                "topologySpreadConstraints": self.one_in(2, Self::spread),
                "volumes": self.one_in(5, |dice| {
                    json!([{"persistentVolumeClaim": {"claimName": dice.name("claim", 4)}}])
                }),
            },
            "status": {"nominatedNodeName": self.one_in(3, |dice| dice.name("node", 8).into())},
        });
        Arc::new(Pod::from_json(&json, Detail::Compact))
    }

    /// A new object, or a new version of an earlier one.
    pub fn object(&mut self) -> Object {
        let (kind, name, namespace, mut json) = match self.below(20) {
            0..10 => return Object::Pod(self.real_pod()),
            10..14 => {
                let name = self.name("node", 8);
                return Object::Node(self.node(&name));
            }
            14 => {
                let json = json!({"metadata": {"labels": {"team": self.name("team", 2)}}});
                (&Kind::NAMESPACE, self.name("ns", 2), "", json)
            }
            15 => {
                let json = json!({"spec": {"selector": {"app": self.name("app", 3)}}});
                (&Kind::SERVICE, self.name("service", 2), "ns0", json)
            }
            16 => {
                let provisioner = self.pick(&["driver", "kubernetes.io/no-provisioner"]);
                let json = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
                (&Kind::STORAGE_CLASS, "class".into(), "", json)
            }
            17 => (&Kind::VOLUME, self.name("volume", 3), "", self.volume()),
            _ => {
                let modes = self.one_in(3, |_| json!(["ReadWriteOncePod"]));
                let json = json!({"spec": {"storageClassName": "class", "accessModes": modes}});
                (&Kind::CLAIM, self.name("claim", 4), "ns0", json)
            }
        };
        json["metadata"]["name"] = name.into();
        json["metadata"]["namespace"] = namespace.into();
        Object::from_json(kind, json, Detail::Compact)
    }

    fn real_pod(&mut self) -> Arc<Pod> {
        let name = self.name("pod", 20);
        let mut pod = Arc::unwrap_or_clone(self.pod(&name));
        pod.node = (self.below(6) > 0).then(|| self.name("node", 8).into());
        if self.below(10) == 0 {
            pod.phase = bellows_core::pod::Phase::Succeeded;
        }
        Arc::new(pod)
    }

    fn volume(&mut self) -> Value {
        let zone = json!({"key": ZONE, "operator": "In", "values": [self.name("zone", 3)]});
        json!({"status": {"phase": "Available"}, "spec": {
            "storageClassName": "class",
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
        }})
    }
}
