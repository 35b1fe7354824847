//! A pod's volumes, and the claims behind them.

use serde_json::{Value, json};

use super::dice::Dice;
use super::pods::Role;
use super::storage::{SIZES, WAITING_CLASSES, free_volume};
use super::{World, node_name};

/// A claim that a later pod may share.
#[derive(Clone)]
pub(super) struct Claim {
    namespace: &'static str,
    name: String,
    is_bound: bool,
}

impl World {
    pub(super) fn volumes(&mut self, namespace: &'static str, pod: &str, role: Role) -> Value {
        let (inline, shared, bound) = match role {
            Role::Alone("VolumeRestrictions") => (45, 80, 90),
            Role::Alone("VolumeBinding") => (0, 25, 30),
            Role::Alone("VolumeZone") => (0, 50, 85),
            Role::Running => (30, 10, 90),
            // The scheduler would wait for a controller to bind the claim before it names its pick.
            Role::Placed(_) => (30, 40, 100),
            _ => (15, 40, 55),
        };
        let mut volumes = Vec::new();
        for number in 0..self.dice.pick(&[1, 1, 2, 2, 3]) {
            let (name, is_bound) = (format!("v{number}"), self.dice.chance(bound));
            let claim = Claim { namespace, name: format!("{pod}-{name}"), is_bound };
            let alike = |it: &&Claim| it.namespace == namespace && it.is_bound == is_bound;
            let others: Vec<Claim> = self.claims.iter().filter(alike).cloned().collect();
            let mut volume = if self.dice.chance(inline) {
                disk(&mut self.dice)
            } else if !others.is_empty() && self.dice.chance(shared) {
                json!({"persistentVolumeClaim": {"claimName": self.dice.pick(&others).name}})
            } else {
                // A stranger's claim on any node makes the scheduler fail for every pod with a volume.
                let stranger = matches!(role, Role::Alone(_)) && self.dice.chance(15);
                self.new_claim(claim, if stranger { "stranger" } else { pod })
            };
            volume["name"] = json!(name);
            volumes.push(volume);
        }
        volumes.into()
    }

    /// Adds a claim, and returns the source of a volume that uses it.
    fn new_claim(&mut self, claim: Claim, owner: &str) -> Value {
        let mut object =
            if claim.is_bound { self.bound_claim(&claim) } else { self.waiting_claim(&claim) };
        let (path, dice) = (format!("{}/{}", claim.namespace, claim.name), &mut self.dice);
        if dice.chance(2) {
            object["metadata"]["finalizers"] = json!(["example.com/hold"]);
            object["metadata"]["deletionTimestamp"] = json!("2100-01-01T00:00:00Z");
        }
        let source = if dice.chance(15) {
            object["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": owner, "uid": owner, "controller": true}]);
            json!({"ephemeral": {"volumeClaimTemplate": {"spec": object["spec"]}}})
        } else {
            self.claims.push(claim.clone());
            json!({"persistentVolumeClaim": {"claimName": claim.name}})
        };
        if self.dice.chance(98) {
            self.add("v1", "PersistentVolumeClaim", &path, object);
        }
        source
    }

    fn bound_claim(&mut self, claim: &Claim) -> Value {
        if self.dice.chance(98) {
            self.add_bound_volume(&claim.name);
        }
        json!({
            "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {
                "volumeName": claim.name,
                "storageClassName": self.dice.perhaps(70, &["block", "immediate"]),
                "accessModes": [if self.dice.chance(20) { "ReadWriteOncePod" } else { "ReadWriteOnce" }],
                "resources": {"requests": {"storage": "1Gi"}},
            },
            "status": self.dice.perhaps(2, &[json!({"phase": "Lost"})]),
        })
    }

    fn waiting_claim(&mut self, claim: &Claim) -> Value {
        let dice = &mut self.dice;
        let class = match dice.number(0..=19) {
            0 => dice.perhaps(75, &["immediate", "missing", ""]),
            1..=4 => json!("local"),
            _ => json!(dice.pick(&WAITING_CLASSES).0),
        };
        let mut object = json!({
            "metadata": {"annotations": {
                "volume.kubernetes.io/selected-node": dice.maybe(8, |dice| json!(node_name(dice))),
            }},
            "spec": {
                "accessModes": [if dice.chance(85) { "ReadWriteOnce" } else { "ReadWriteMany" }],
                "resources": {"requests": {"storage": dice.pick(&[SIZES[0], SIZES[0], SIZES[1], SIZES[2]])}},
                "volumeMode": dice.perhaps(6, &["Block"]),
                "selector": dice.perhaps(12, &[json!({"matchLabels": {"speed": "fast"}})]),
                // Named by its user, and not yet bound by the controller.
                "volumeName": dice.perhaps(3, &["free-0"]),
            },
        });
        if dice.chance(8) {
            object["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"] =
                class.clone();
        } else {
            object["spec"]["storageClassName"] = class.clone();
        }
        if dice.chance(10) {
            let mut reserved = free_volume(dice);
            reserved["spec"]["storageClassName"] = class;
            reserved["spec"]["claimRef"] =
                json!({"namespace": claim.namespace, "name": claim.name});
            self.add("v1", "PersistentVolume", &claim.name, reserved);
        }
        object
    }
}

fn disk(dice: &mut Dice) -> Value {
    let (id, read_only) = (format!("vol-{}", dice.number(1..=2)), dice.chance(50));
    match dice.number(0..=3) {
        0 => json!({"awsElasticBlockStore": {"volumeID": id, "readOnly": read_only}}),
        1 => json!({"gcePersistentDisk": {"pdName": id, "readOnly": read_only}}),
        2 => json!({"iscsi": {"targetPortal": "iscsi.invalid", "lun": dice.number(0..=1),
            "iqn": format!("iqn.2001-04.com.example:{id}"), "readOnly": read_only}}),
        _ => json!({"rbd": {"monitors": dice.some(&["a.invalid", "b.invalid", "c.invalid"], 2),
            "pool": dice.perhaps(30, &["rbd", "other"]), "image": id, "readOnly": read_only}}),
    }
}
