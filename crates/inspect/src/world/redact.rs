//! Cuts an object down to what planning reads, so that a snapshot can be shared.

use bellows_core::{Kind, api, keys};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The field that marks a Deployment whose pods are in the snapshot, and are not to be made again.
pub(super) const SAVED: &str = "savedWithPods";
/// Annotations may hold anything, such as a whole manifest. Those whose key has one of these stay.
const ANNOTATIONS: [&str; 15] = [
    keys::REPLACE,
    keys::SURGE,
    keys::DO_NOT_DISRUPT,
    keys::VOLCANO_GROUP,
    keys::VOLCANO_TASK,
    "cluster-autoscaler.kubernetes.io/",
    "descheduler.alpha.kubernetes.io/",
    "autoscaling.x-k8s.io/",
    "kubernetes.io/config.",
    "resource.kubernetes.io/",
    "pv.kubernetes.io/bind-completed",
    "volume.kubernetes.io/selected-node",
    "volume.beta.kubernetes.io/storage-class",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "storageclass.kubernetes.io/is-default-class",
];
const METADATA: [&str; 9] = [
    "name",
    "namespace",
    "uid",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "labels",
    "annotations",
    "ownerReferences",
];
const STATUS: [&str; 5] =
    ["phase", "observedGeneration", "disruptionsAllowed", "currentHealthy", "desiredHealthy"];
/// The free-form fields of storage objects, where drivers take passwords, and of custom kinds.
const FREE_FORM: [&str; 8] = [
    "parameters",
    "options",
    "mountOptions",
    "volumeAttributes",
    "inlineVolumeSpec",
    "env",
    "command",
    "args",
];

pub(super) fn object(kind: &'static Kind, json: &Value) -> Value {
    let spec = &json["spec"];
    // What could not be read must stay so, since that is what keeps its node.
    let mut kept = match *kind {
        Kind::POD => only::<api::Pod>(json).unwrap_or_else(
            || json!({"spec": {"nodeName": spec["nodeName"]}, "status": {"phase": "Unreadable"}}),
        ),
        Kind::NODE => only::<api::Node>(json).unwrap_or_else(|| {
            json!({"spec": {"providerID": spec["providerID"]}, "status": {"capacity": {"cpu": "unreadable"}}})
        }),
        Kind::CONFIG_MAP => json!({"data": fields(&json["data"], &["priorities"])}),
        Kind::SERVICE => json!({"spec": fields(spec, &["selector"])}),
        _ if Kind::DEVICES.contains(&kind) => super::redact_devices::object(kind, json),
        _ if super::demand::is_demand(kind) => super::redact_demand::object(kind, json),
        _ if Kind::WORKLOADS.contains(&kind) => json!({"spec": workload_spec(spec)}),
        Kind::DEPLOYMENT => {
            let mut kept = json!({"spec": workload_spec(spec), SAVED: true});
            kept["spec"]["strategy"] = fields(&spec["strategy"], &["type"]);
            kept
        }
        _ => {
            let mut kept = json.clone();
            drop_free_form(&mut kept);
            kept["status"] = fields(&json["status"], &STATUS);
            kept
        }
    };
    kept["apiVersion"] = kind.api_version().into();
    kept["kind"] = kind.name.into();
    kept["metadata"] = metadata(&json["metadata"]);
    kept
}

fn workload_spec(spec: &Value) -> Value {
    let mut kept = fields(spec, &["replicas", "selector", "ordinals"]);
    if let Some(claims) = spec["volumeClaimTemplates"].as_array() {
        let claim = |it: &Value| json!({"metadata": fields(&it["metadata"], &["name"]), "spec": it["spec"]});
        kept["volumeClaimTemplates"] = claims.iter().map(claim).collect();
    }
    with_template(kept, spec)
}

/// Adds the pod `template` of `json` to what is kept of it.
pub(super) fn with_template(mut kept: Value, json: &Value) -> Value {
    if let Some(mut template) = only::<api::Pod>(&json["template"]) {
        template["metadata"] = metadata(&template["metadata"]);
        kept["template"] = template;
    }
    kept
}

fn only<T: DeserializeOwned + Serialize>(json: &Value) -> Option<Value> {
    serde_json::to_value(T::deserialize(json).ok()?).ok()
}

pub(super) fn fields(json: &Value, names: &[&str]) -> Value {
    names.iter().filter_map(|name| Some((*name, json.get(name)?.clone()))).collect()
}

fn metadata(json: &Value) -> Value {
    let mut kept = fields(json, &METADATA);
    if let Some(Value::Object(annotations)) = kept.get_mut("annotations") {
        annotations.retain(|key, _| ANNOTATIONS.iter().any(|part| key.contains(part)));
    }
    if let Value::Object(fields) = &mut kept {
        fields.retain(|_, value| !value.is_null() && *value != json!({}));
    }
    kept
}

fn drop_free_form(json: &mut Value) {
    match json {
        Value::Object(map) => {
            map.retain(|key, _| !FREE_FORM.contains(&key.as_str()));
            let is_labels = |key: &str| key.ends_with("Labels");
            map.iter_mut()
                .filter(|(key, _)| !is_labels(key))
                .for_each(|(_, it)| drop_free_form(it));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_free_form),
        _ => {}
    }
}
