//! Pods, and the workloads and services that default spread constraints select by.

use serde_json::{Value, json};

use super::{APPS, NAMESPACES, World, namespace, node_name, placement, resources};
use crate::case::PLACE;
use crate::profiles::only;

/// The controller of each app but the last.
const OWNERS: [(&str, &str); 4] = [
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("v1", "ReplicationController"),
    ("apps/v1", "ReplicaSet"),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Bound to a node, whether it fits or not.
    Running,
    /// A probe of one filter.
    Alone(&'static str),
    /// A probe of a whole profile.
    Refused(&'static str),
    /// A probe of a whole profile, for which the scheduler picks a node.
    Placed(&'static str),
}

impl Role {
    /// The chance that the pod has a rule which these filters read.
    fn chance(self, filters: &[&str]) -> u32 {
        match self {
            Self::Alone(filter) if filters.contains(&filter) => 90,
            Self::Alone(_) => 5,
            Self::Running => 30,
            Self::Refused(_) => 15,
            Self::Placed(_) => 6,
        }
    }
}

impl World {
    pub(super) fn add_workloads(&mut self) {
        for (namespace, _) in &NAMESPACES[..2] {
            for (app, (api_version, kind)) in APPS.into_iter().zip(OWNERS) {
                let labels = json!({"app": app});
                let selector = if api_version == "v1" {
                    labels.clone()
                } else {
                    json!({"matchLabels": labels})
                };
                let template = json!({"metadata": {"labels": labels},
                    "spec": {"containers": [{"name": "main", "image": "pause"}]}});
                if self.dice.chance(70) {
                    let spec = json!({"spec": {"selector": selector, "template": template}});
                    self.add(api_version, kind, &format!("{namespace}/{app}"), spec);
                }
            }
            for number in 0..self.dice.number(0..=2) {
                let selector = json!({
                    "app": self.dice.perhaps(70, &APPS),
                    "tier": self.dice.perhaps(40, &["front", "back"]),
                });
                let spec = json!({"spec": {"clusterIP": "None", "selector": selector}});
                self.add("v1", "Service", &format!("{namespace}/service-{number}"), spec);
            }
        }
    }

    pub(super) fn add_pod(&mut self, name: &str, role: Role) -> &mut Value {
        let dice = &mut self.dice;
        let namespace = namespace(dice);
        let at = if role == Role::Running {
            dice.pick(&[0, 0, 0, 1, 1, 2, 3])
        } else {
            dice.number(0..=4) as usize
        };
        let app = APPS[at];
        let owner = OWNERS.get(at).filter(|_| dice.chance(60)).map(|(api_version, kind)| {
            json!([{"apiVersion": api_version, "kind": kind, "name": app, "uid": app, "controller": true}])
        });
        let metadata = json!({"ownerReferences": owner, "labels": {
            "app": app,
            "tier": dice.perhaps(60, &["front", "back"]),
            "revision": dice.perhaps(70, &["1", "2"]),
            "apps.kubernetes.io/pod-index": dice.perhaps(25, &["0", "1", "2"]),
        }});
        let mut pod = json!({"metadata": metadata, "spec": self.spec(app, role)});
        let volume_filters =
            ["VolumeBinding", "VolumeZone", "VolumeRestrictions", "NodeVolumeLimits"];
        if self.dice.chance(role.chance(&volume_filters)) {
            pod["spec"]["volumes"] = self.volumes(namespace, name, role);
        }

        let dice = &mut self.dice;
        match role {
            Role::Running => {
                pod["spec"]["nodeName"] = json!(node_name(dice));
                pod["metadata"]["deletionTimestamp"] = dice.perhaps(7, &["2100-01-01T00:00:00Z"]);
                pod["status"] = match dice.number(0..=19) {
                    0 => json!({"phase": dice.pick(&["Succeeded", "Failed"])}),
                    1..=4 => resources::resizing(dice, &pod["spec"]),
                    _ => Value::Null,
                };
            }
            Role::Alone(filter) => pod["spec"]["schedulerName"] = json!(only(filter)),
            Role::Refused(profile) => {
                pod["spec"]["schedulerName"] = json!(profile);
                pod["status"] =
                    dice.maybe(12, |dice| json!({"nominatedNodeName": node_name(dice)}));
            }
            Role::Placed(profile) => {
                pod["spec"]["schedulerName"] = json!(profile);
                pod["metadata"]["annotations"] = json!({PLACE: ""});
            }
        }
        self.add("v1", "Pod", &format!("{namespace}/{name}"), pod)
    }

    fn spec(&mut self, app: &str, role: Role) -> Value {
        let dice = &mut self.dice;
        let is_running = role == Role::Running;
        let heavy = if is_running { 12 } else { role.chance(&["NodeResourcesFit"]).min(60) };
        let mut spec = resources::spec(dice, role.chance(&["NodePorts"]), heavy);

        let wishes = if matches!(role, Role::Placed(_)) { 30 } else { 5 };
        let near = role.chance(&["InterPodAffinity"]) / 2;
        let apart = if is_running { 5 } else { near };
        // Spread constraints read a pod's node affinity and tolerations too.
        let read_by_spread = if role == Role::Alone("PodTopologySpread") { 40 } else { 0 };
        let nodes = if is_running { 0 } else { role.chance(&["NodeAffinity"]).max(read_by_spread) };
        let tolerant = role.chance(&["TaintToleration", "NodeUnschedulable"]).max(40);
        let spread = role.chance(&["PodTopologySpread"]);

        spec["nodeSelector"] = dice.maybe(nodes / 3, placement::node_selector);
        spec["tolerations"] = dice.maybe(tolerant, placement::tolerations);
        spec["affinity"] = json!({
            "nodeAffinity": placement::node_affinity(dice, nodes, wishes),
            "podAffinity": placement::pod_affinity(dice, app, near, wishes),
            "podAntiAffinity": placement::pod_affinity(dice, app, apart, wishes),
        });
        spec["topologySpreadConstraints"] = dice.maybe(spread + wishes, |dice| {
            placement::spread(dice, app, 100 * spread / (spread + wishes))
        });
        spec
    }
}
