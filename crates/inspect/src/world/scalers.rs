//! HorizontalPodAutoscalers and KEDA's ScaledObjects. No metric is known, so only their bounds count.

use std::collections::BTreeMap;

use bellows_core::json::items;
use bellows_core::{Kind, ObjectKey};
use bellows_files::{Document, Error};
use serde::Deserialize;
use serde_json::Value;

use super::kinds::{ROLLOUT, SCALED_OBJECT};

const TARGETS: [&Kind; 5] = [
    &Kind::DEPLOYMENT,
    &Kind::STATEFUL_SET,
    &Kind::REPLICA_SET,
    &Kind::REPLICATION_CONTROLLER,
    &ROLLOUT,
];
const KEDA_DEFAULT_MAX: usize = 100;
const KEDA_PAUSED: &str = "autoscaling.keda.sh/paused";
const KEDA_PAUSED_AT: &str = "autoscaling.keda.sh/paused-replicas";

/// By the workload that each scales.
pub(super) type Scalers = BTreeMap<ObjectKey, Scaler>;

/// How many pods a workload is to have.
pub(super) struct Replicas {
    pub count: usize,
    /// The field that says so, for an error.
    pub origin: Error,
    /// The object that says so, if that is not the workload.
    pub set_by: Option<String>,
}

#[derive(Clone)]
pub(super) struct Scaler {
    /// Its kind, namespace and name.
    pub title: String,
    /// Whether it is a manifest, and so meant to change something.
    pub is_new: bool,
    min: usize,
    max: usize,
    /// The count at which a workload rests, though it is below the minimum.
    idle: Option<usize>,
    origin: Error,
}

/// The fields of both kinds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Target,
    min_replicas: Option<usize>,
    max_replicas: Option<usize>,
    min_replica_count: Option<usize>,
    max_replica_count: Option<usize>,
    idle_replica_count: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    kind: Option<String>,
    name: String,
}

/// Adds a scaler. Returns a warning if it is a manifest that cannot be applied.
///
/// Neither a live cluster nor a snapshot brings scalers. So if the world `is_whole` already, even
/// one with a UID counts as a manifest: it is an edited copy.
pub(super) fn read(
    scalers: &mut Scalers,
    kind: &'static Kind,
    json: &Value,
    document: &Document,
    is_whole: bool,
) -> Result<Option<String>, Error> {
    let (metadata, spec) = (&json["metadata"], document.pick::<Spec>("spec")?.unwrap_or_default());
    let is_kedas =
        items(&metadata["ownerReferences"]).iter().any(|it| it["kind"] == SCALED_OBJECT.name);
    let paused_at = metadata["annotations"][KEDA_PAUSED_AT].as_str().and_then(|it| it.parse().ok());
    if is_kedas || (paused_at.is_none() && metadata["annotations"][KEDA_PAUSED] == "true") {
        return Ok(None);
    }
    let (field, min, max, idle) = if *kind == SCALED_OBJECT {
        let min = paused_at.or(spec.min_replica_count).unwrap_or(0);
        let max = paused_at.or(spec.max_replica_count).unwrap_or(KEDA_DEFAULT_MAX);
        ("spec.minReplicaCount", min, max, spec.idle_replica_count.filter(|_| paused_at.is_none()))
    } else {
        let max =
            spec.max_replicas.ok_or_else(|| document.error("spec.maxReplicas", "is missing"))?;
        // It leaves a workload alone that has been scaled to zero.
        ("spec.minReplicas", spec.min_replicas.unwrap_or(1), max, Some(0))
    };
    let (key, target) = (ObjectKey::of_json(kind, json), spec.scale_target_ref);
    let is_new = is_whole || metadata["uid"].is_null();
    if is_new && min > max {
        return Err(document.error(field, format!("is above the maximum, {max}")));
    }
    let title = title(&key);
    let name = target.kind.as_deref().unwrap_or(Kind::DEPLOYMENT.name);
    let Some(target_kind) = TARGETS.into_iter().find(|it| it.name.eq_ignore_ascii_case(name))
    else {
        return Ok(is_new.then(|| format!("{title} is not applied: Bellows cannot scale a {name}")));
    };
    let scaler = Scaler { title, is_new, min, max, idle, origin: document.error(field, "") };
    let workload = ObjectKey::new(target_kind, &key.namespace, &target.name);
    // A manifest overrules the dump, whichever comes first.
    if is_new || scalers.get(&workload).is_none_or(|other| !other.is_new) {
        scalers.insert(workload, scaler);
    }
    Ok(None)
}

impl Scaler {
    /// A Rollout that scales down the Deployment whose place it takes.
    pub(super) fn to_zero(rollout: &ObjectKey) -> Self {
        let (title, origin) = (title(rollout), Error::default());
        Self { title, is_new: false, min: 0, max: 0, idle: None, origin }
    }

    pub(super) fn bound(&self, given: Replicas) -> Replicas {
        let count = given.count.max(self.min).min(self.max);
        if count == given.count || Some(given.count) == self.idle {
            return given;
        }
        Replicas { count, origin: self.origin.clone(), set_by: Some(self.title.clone()) }
    }
}

/// Names an object in a sentence.
pub(super) fn title(key: &ObjectKey) -> String {
    format!("{} {}/{}", key.kind.name, key.namespace, key.name)
}
