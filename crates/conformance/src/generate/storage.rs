//! Storage classes, drivers, capacities and persistent volumes.

use serde_json::{Value, json};

use super::dice::Dice;
use super::placement::requirement;
use super::{HOSTNAME, REGION, World, ZONE, ZONES, node_name};

const API: &str = "storage.k8s.io/v1";
pub(super) const DRIVERS: [&str; 4] =
    ["block.example.com", "pool.example.com", "ebs.csi.aws.com", "pd.csi.storage.gke.io"];
pub(super) const SIZES: [&str; 4] = ["1Gi", "5Gi", "10G", "20Gi"];

/// Each class that waits for its first consumer, with its provisioner.
pub(super) const WAITING_CLASSES: [(&str, &str); 5] = [
    ("local", "kubernetes.io/no-provisioner"),
    ("block", DRIVERS[0]),
    ("zonal", DRIVERS[0]),
    ("pooled", DRIVERS[1]),
    ("in-tree", "kubernetes.io/aws-ebs"),
];

impl World {
    pub(super) fn add_storage(&mut self) {
        for (name, provisioner) in WAITING_CLASSES {
            let topologies =
                self.dice.maybe(if name == "zonal" { 100 } else { 15 }, allowed_topologies);
            let class = json!({"provisioner": provisioner, "allowedTopologies": topologies,
                "volumeBindingMode": "WaitForFirstConsumer"});
            self.add(API, "StorageClass", name, class);
        }
        self.add(API, "StorageClass", "immediate", json!({"provisioner": DRIVERS[0]}));
        for (driver, chance) in [(DRIVERS[0], 15), (DRIVERS[1], 90)] {
            let spec = json!({"spec": {"storageCapacity": self.dice.chance(chance)}});
            self.add(API, "CSIDriver", driver, spec);
        }
        for number in 0..self.dice.number(1..=5) {
            let capacity = capacity(&mut self.dice);
            self.add(API, "CSIStorageCapacity", &format!("default/capacity-{number}"), capacity);
        }
        for number in 0..self.dice.number(4..=16) {
            let volume = free_volume(&mut self.dice);
            self.add("v1", "PersistentVolume", &format!("free-{number}"), volume);
        }
    }

    /// A volume for a bound claim, which may still be attached to some node.
    pub(super) fn add_bound_volume(&mut self, name: &str) {
        let dice = &mut self.dice;
        let zones = |dice: &mut Dice| json!(dice.some(&ZONES, 2).join("__"));
        let labels = json!({
            ZONE: dice.maybe(35, zones),
            REGION: dice.perhaps(15, &["north", "south"]),
            "failure-domain.beta.kubernetes.io/zone": dice.maybe(15, zones),
        });
        let mut spec = json!({"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"],
            "nodeAffinity": dice.maybe(45, volume_affinity)});
        let (driver, handle) = (dice.pick(&DRIVERS), format!("vol-{}", dice.number(1..=30)));
        match dice.number(0..=9) {
            0 => spec["awsElasticBlockStore"] = json!({"volumeID": handle}),
            1 => spec["gcePersistentDisk"] = json!({"pdName": handle}),
            2 => spec["nfs"] = json!({"server": "nfs.invalid", "path": "/"}),
            _ => spec["csi"] = json!({"driver": driver, "volumeHandle": handle}),
        }
        self.add(
            "v1",
            "PersistentVolume",
            name,
            json!({"metadata": {"labels": labels}, "spec": spec}),
        );
        if self.dice.chance(25) {
            let spec = json!({"attacher": driver, "nodeName": node_name(&mut self.dice),
                "source": {"persistentVolumeName": name}});
            self.add(API, "VolumeAttachment", name, json!({"spec": spec}));
        }
    }
}

fn allowed_topologies(dice: &mut Dice) -> Value {
    let zones = json!({"key": ZONE, "values": dice.some(&ZONES, 2)});
    let pools = dice.maybe(25, |_| json!({"key": "pool", "values": ["spot"]}));
    let racks = json!({"matchLabelExpressions": [{"key": "rack", "values": ["r1"]}]});
    json!([{"matchLabelExpressions": [zones, pools]}, dice.perhaps(30, &[racks])])
}

fn capacity(dice: &mut Dice) -> Value {
    let topology = |dice: &mut Dice| json!({"matchExpressions": dice.maybe(90, |dice| json!([requirement(dice, ZONE, &ZONES)]))});
    json!({
        "storageClassName": dice.pick(&["pooled", "pooled", "pooled", "block"]),
        "nodeTopology": dice.maybe(90, topology),
        "capacity": dice.perhaps(90, &SIZES),
        "maximumVolumeSize": dice.perhaps(30, &SIZES),
    })
}

fn volume_affinity(dice: &mut Dice) -> Value {
    let term = |dice: &mut Dice| match dice.number(0..=9) {
        0..=2 => {
            json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node_name(dice)]}]})
        }
        3 => json!({"matchFields": [
            {"key": "metadata.name", "operator": dice.pick(&["In", "NotIn"]), "values": [node_name(dice)]},
        ]}),
        _ => json!({"matchExpressions": [requirement(dice, ZONE, &ZONES)]}),
    };
    json!({"required": {"nodeSelectorTerms": dice.list(2, term)}})
}

/// A volume that a waiting claim may be matched with.
pub(super) fn free_volume(dice: &mut Dice) -> Value {
    let modes = dice.pick(&[&["ReadWriteOnce"][..], &["ReadWriteOnce", "ReadWriteMany"]]);
    json!({
        "metadata": {"labels": {"speed": dice.perhaps(60, &["fast", "slow"])}},
        "spec": {
            "storageClassName": dice.pick(&["local", "local", "local", "local", "zonal", "pooled"]),
            "capacity": {"storage": dice.pick(&SIZES)},
            "accessModes": modes,
            "volumeMode": dice.perhaps(10, &["Block"]),
            "nodeAffinity": dice.maybe(95, volume_affinity),
            "hostPath": {"path": "/data"},
        },
        "status": {"phase": if dice.chance(90) { "Available" } else { "Released" }},
    })
}
