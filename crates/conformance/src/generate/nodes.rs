//! Nodes, and their volume limits.

use serde_json::{Value, json};

use super::dice::Dice;
use super::storage::DRIVERS;
use super::{HOSTNAME, NODES, REGION, World, ZONE, ZONES};

pub(super) const TAINT_KEYS: [&str; 3] = ["dedicated", "example.com/gpu", "flaky"];
pub(super) const TAINT_VALUES: [&str; 3] = ["", "yes", "no"];
pub(super) const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];

impl World {
    pub(super) fn add_nodes(&mut self) {
        let zones = &ZONES[..self.dice.number(2..=4) as usize];
        let labelled = self.dice.pick(&[80, 95, 100]);
        for number in 1..=NODES {
            let (name, dice) = (format!("node-{number}"), &mut self.dice);
            let node = json!({
                "metadata": {"labels": labels(dice, &name, zones, labelled)},
                "spec": {"unschedulable": dice.perhaps(10, &[true]), "taints": dice.maybe(35, taints)},
                "status": {"allocatable": allocatable(dice)},
            });
            self.add("v1", "Node", &name, node);
            if self.dice.chance(75) {
                let limits = csi_node(&mut self.dice, &name);
                self.add("storage.k8s.io/v1", "CSINode", &name, limits);
            }
        }
    }
}

fn labels(dice: &mut Dice, name: &str, zones: &[&str], labelled: u32) -> Value {
    json!({
        // Nothing makes a host name unique.
        HOSTNAME: dice.maybe(labelled.max(95), |dice| json!(if dice.chance(5) { "node-1" } else { name })),
        ZONE: dice.perhaps(labelled, zones),
        REGION: dice.perhaps(labelled - 10, &["north", "south"]),
        "failure-domain.beta.kubernetes.io/zone": dice.perhaps(15, zones),
        "topology.ebs.csi.aws.com/zone": dice.perhaps(60, zones),
        "topology.gke.io/zone": dice.perhaps(60, zones),
        "rack": dice.perhaps(labelled, &["r0", "r1", "r2", "r3", "r4", ""]),
        "pool": dice.perhaps(80, &["spot", "regular", ""]),
        "generation": dice.perhaps(80, &["1", "2", "3", "10", "03", "new"]),
    })
}

fn taints(dice: &mut Dice) -> Value {
    let keys = dice.some(&TAINT_KEYS, 2);
    let taint = |key| {
        let effect = if dice.chance(30) { "PreferNoSchedule" } else { dice.pick(&EFFECTS) };
        json!({"key": key, "value": dice.pick(&TAINT_VALUES), "effect": effect})
    };
    keys.into_iter().map(taint).collect()
}

fn allocatable(dice: &mut Dice) -> Value {
    json!({
        "cpu": dice.pick(&["2", "3500m", "4", "7.91", "8", "8", "16", "32"]),
        "memory": dice.pick(&["4Gi", "8Gi", "16e9", "15.5Gi", "33554432Ki", "64G"]),
        "pods": dice.pick(&["3", "6", "30", "110", "110", "110", "110", "250"]),
        "ephemeral-storage": dice.perhaps(85, &["10Gi", "20G", "100Gi"]),
        "hugepages-2Mi": dice.perhaps(50, &["0", "512Mi", "1Gi"]),
        "example.com/gpu": dice.perhaps(50, &["0", "1", "2", "8"]),
        "example.com/dongle": dice.perhaps(40, &["1", "1k"]),
        "vendor.example/licence": dice.perhaps(40, &["2"]),
    })
}

fn csi_node(dice: &mut Dice, name: &str) -> Value {
    let drivers = DRIVERS.map(|driver| {
        dice.maybe(75, |dice| {
            let limit = dice.maybe(85, |dice| json!({"count": dice.pick(&[0, 1, 1, 2, 2, 3, 8])}));
            json!({"name": driver, "nodeID": name, "allocatable": limit})
        })
    });
    let migrated = dice.perhaps(80, &["kubernetes.io/aws-ebs,kubernetes.io/gce-pd"]);
    json!({
        "metadata": {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": migrated}},
        "spec": {"drivers": drivers},
    })
}
