//! Workloads that come from a cluster, and may have been edited since.
//!
//! Admission changes pods, and a rollout has more of them than it wants. So unlike a manifest, such
//! a workload is applied only where it clearly disagrees with its pods.

use std::collections::{BTreeMap, BTreeSet};

use bellows_core::json::items;
use bellows_core::{Kind, ObjectKey};
use bellows_files::{Document, Error, did_you_mean};
use serde_json::{Value, json};

use super::World;
use super::kinds::WITH_REPLICA_SETS;
use super::manifests::Manifest;
use super::redact::SAVED;
use super::scalers::{Replicas, Scaler, Scalers, title};
use super::workloads::{OldPods, Spec, asks_alike, is_alike, model_of};

/// Kept as text, since a dump may hold thousands and few are needed.
#[derive(Clone)]
pub(super) struct Dumped {
    spec: Box<str>,
    /// How many pods it wants. For a Job, how many it says are active.
    replicas: Option<i64>,
    /// The Deployment or Rollout that it belongs to.
    owner: Option<ObjectKey>,
}

pub(super) type Dump = BTreeMap<ObjectKey, Dumped>;

impl Dumped {
    /// `None` if it cannot want other pods than it has.
    pub(super) fn new(key: &ObjectKey, json: &Value) -> Option<Self> {
        let (metadata, spec, status) = (&json["metadata"], &json["spec"], &json["status"]);
        let count = if *key.kind == Kind::JOB { &status["active"] } else { &spec["replicas"] };
        let replicas = count.as_i64();
        let owner = items(&metadata["ownerReferences"]).iter().find_map(|owner| {
            let is_custom = owner["apiVersion"].as_str()?.contains('.');
            let is_it =
                |it: &&Kind| owner["kind"] == it.name && it.group.contains('.') == is_custom;
            let kind = WITH_REPLICA_SETS.into_iter().find(is_it)?;
            Some(ObjectKey::new(kind, &key.namespace, owner["name"].as_str()?))
        });
        // A snapshot marks its Deployments and keeps no other status, and so stays as it was saved.
        let is_live = match WITH_REPLICA_SETS.contains(&key.kind) {
            true => json[SAVED] != true,
            false => replicas.is_some() && !status.is_null(),
        };
        let is_history =
            owner.is_some() && replicas == Some(0) && status["replicas"].as_i64().unwrap_or(0) == 0;
        (is_live && !is_history && metadata["deletionTimestamp"].is_null()).then(|| Self {
            spec: text_of(spec),
            replicas,
            owner,
        })
    }
}

pub(super) fn text_of(spec: &Value) -> Box<str> {
    serde_json::to_string(spec).unwrap_or_default().into()
}

impl World {
    /// Applies the dumped workloads that were changed, unless a manifest or their owner overrules them.
    pub(super) fn apply_dumped(
        &mut self,
        mut dump: Dump,
        manifests: &[Manifest],
        scalers: &Scalers,
        room: &mut usize,
    ) {
        let applied: BTreeSet<_> =
            manifests.iter().map(|it| ObjectKey::of_json(it.kind, &it.json)).collect();
        self.add_targets(&mut dump, &applied, scalers);
        let mut unlike = Vec::new();
        for (key, dumped) in &dump {
            let is_known = |owner| dump.contains_key(owner) || applied.contains(owner);
            if applied.contains(key) || dumped.owner.as_ref().is_some_and(is_known) {
                continue;
            }
            match self.reconcile(key, dumped, scalers.get(key), room) {
                Ok(Finding::Settled) => {}
                Ok(Finding::Unlike) => unlike.push(title(key)),
                Ok(Finding::RollingOut) => {
                    let what = title(key);
                    self.assumptions.push(format!("{what} is rolling out, so its pods are kept."));
                }
                Err(Error { field, message, .. }) => {
                    let what = title(key);
                    self.warnings.push(format!("{what} is not applied: {field}: {message}"));
                }
            }
        }
        if let [first, rest @ ..] = &unlike[..] {
            let more =
                if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            self.warnings.push(format!(
                "the pods of {first}{more} ask for other resources than their template, and are \
                 kept; to roll a template out, remove its workload's uid"
            ));
        }
    }

    /// Finds the workloads that new scalers name, where only a cluster or a snapshot has them.
    fn add_targets(&mut self, dump: &mut Dump, applied: &BTreeSet<ObjectKey>, scalers: &Scalers) {
        for (key, scaler) in scalers.iter().filter(|(_, scaler)| scaler.is_new) {
            if applied.contains(key) || dump.contains_key(key) {
                continue;
            }
            if let Some(target) = self.stand_in_for(key) {
                dump.insert(key.clone(), target);
                continue;
            }
            let known = dump.keys().chain(applied);
            let known = known.filter(|it| it.kind == key.kind && it.namespace == key.namespace);
            let hint = did_you_mean(&key.name, known.map(|it| &*it.name));
            let (scaler, target) = (&scaler.title, title(key));
            self.warnings.push(format!("{scaler} is not applied: no {target} was found{hint}"));
        }
    }

    /// The workload, or else the ReplicaSet of its newest pod, which has the same template.
    fn stand_in_for(&self, key: &ObjectKey) -> Option<Dumped> {
        let spec_of = |key: &ObjectKey| {
            let json = self.json(key).filter(|json| json["spec"]["template"].is_object())?;
            Some(Dumped { spec: text_of(&json["spec"]), replicas: None, owner: None })
        };
        if self.objects.contains_key(key) {
            return spec_of(key);
        }
        let newest = self.pods_of(key, None).into_iter().max_by_key(|pod| pod.created)?;
        let name = &newest.class.controller()?.name;
        spec_of(&ObjectKey::new(&Kind::REPLICA_SET, &key.namespace, name))
    }

    fn reconcile(
        &mut self,
        key: &ObjectKey,
        dumped: &Dumped,
        scaler: Option<&Scaler>,
        room: &mut usize,
    ) -> Result<Finding, Error> {
        let Spec { selector, template } = serde_json::from_str(&dumped.spec).unwrap_or_default();
        let pods = self.pods_of(key, selector.as_ref());
        let wanted = dumped.wanted(key.kind, pods.len(), scaler)?;
        let has_sets = WITH_REPLICA_SETS.contains(&key.kind);
        if !has_sets && wanted.count == pods.len() {
            return Ok(Finding::Settled);
        }
        let owners: BTreeSet<_> =
            pods.iter().filter_map(|pod| Some(&pod.class.controller()?.name)).collect();
        if owners.len() > 1 && wanted.count <= pods.len() {
            return Ok(Finding::RollingOut);
        }

        let model = template.map(|template| model_of(template, &key.namespace));
        let sample = pods.first().filter(|_| owners.len() == 1).zip(model.as_ref());
        // Only a ReplicaSet keeps its owner's former template.
        let former = sample
            .filter(|_| has_sets)
            .and_then(|(pod, model)| Some((self.template_of(pod, &Kind::REPLICA_SET)?, model)));
        let is_edited = former.as_ref().is_some_and(|(former, model)| !is_alike(former, model));
        let is_unlike = former.is_none() && sample.is_some_and(|(pod, it)| !asks_alike(pod, it));
        if is_edited || wanted.count != pods.len() {
            let old_pods = if is_edited { OldPods::GoIfUnlike } else { OldPods::Stay };
            self.apply_workload(dumped.to_manifest(key)?, pods, wanted, old_pods, room)?;
        }
        Ok(if is_unlike { Finding::Unlike } else { Finding::Settled })
    }
}

impl Dumped {
    fn wanted(
        &self,
        kind: &Kind,
        present: usize,
        scaler: Option<&Scaler>,
    ) -> Result<Replicas, Error> {
        let is_job = *kind == Kind::JOB;
        let field = if is_job { "status.active" } else { "spec.replicas" };
        let origin = Error { field: field.to_owned(), ..Error::default() };
        let Ok(count) = self.replicas.map_or(Ok(present), usize::try_from) else {
            return Err(Error { message: "is negative".to_owned(), ..origin });
        };
        // A Job's status may lag behind its pods.
        let count = if is_job { count.max(present) } else { count };
        Ok(scaler.into_iter().fold(Replicas { count, origin, set_by: None }, |it, by| by.bound(it)))
    }

    fn to_manifest(&self, key: &ObjectKey) -> Result<Manifest, Error> {
        let metadata = json!({"namespace": key.namespace, "name": key.name});
        let text = format!(r#"{{"metadata": {metadata}, "spec": {}}}"#, self.spec);
        let json = serde_json::from_str(&text).unwrap_or_default();
        Ok(Manifest { kind: key.kind, json, document: Document::parse("", &text)? })
    }
}

enum Finding {
    Settled,
    /// Its template was edited, or admission has changed its pods.
    Unlike,
    RollingOut,
}
