//! Does for a workload what its controller would: removes the pods too many, and makes those too few.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use bellows_core::json::items;
use bellows_core::pod::{Detail, Owner};
use bellows_core::{Kind, Object, ObjectKey, Pod, Selector, api};
use bellows_files::Error;
use serde::Deserialize;
use serde_json::{Value, json};

use super::World;
use super::kinds::{CRON_JOB, ROLLOUT, WITH_REPLICA_SETS, is_of_kind, spec_field};
use super::manifests::{Manifest, controlled_by};
use super::scalers::{Replicas, title};

/// As many as Kubernetes supports in one cluster.
pub(super) const MOST_PODS: usize = 150_000;

/// What becomes of the pods that a workload has, as far as it still wants so many.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OldPods {
    GoIfUnlike,
    Stay,
}

/// What is read of a workload's spec.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Spec {
    pub selector: Option<api::LabelSelector>,
    pub template: Option<api::Pod>,
}

impl World {
    /// The pods that count toward a workload's replicas.
    pub(super) fn pods_of(
        &self,
        workload: &ObjectKey,
        selector: Option<&api::LabelSelector>,
    ) -> Vec<Arc<Pod>> {
        let has_sets = WITH_REPLICA_SETS.contains(&workload.kind);
        let selector = selector.filter(|_| has_sets).and_then(|it| Selector::from_api(it).ok());
        let is_own = |owner: &Owner| match has_sets {
            true => self.is_replica_set_of(owner, workload),
            false => is_of_kind(owner, workload.kind) && *owner.name == *workload.name,
        };
        // A StatefulSet's pod has no successor until its name is free.
        let counts = |pod: &Pod| {
            !pod.is_finished() && (!pod.is_terminating() || *workload.kind == Kind::STATEFUL_SET)
        };
        let mut pods = self.pods_under(&workload.namespace, &workload.name);
        pods.retain(|pod| counts(pod) && selector.as_ref().is_none_or(|it| it.matches(&***pod)));
        let replicas = pods.chunk_by(|a, b| a.class == b.class);
        let own = replicas.filter(|replicas| replicas[0].class.controller().is_some_and(is_own));
        own.flatten().map(|pod| Arc::clone(pod)).collect()
    }

    /// Judges by the name, unless the ReplicaSet is known to have another owner.
    fn is_replica_set_of(&self, set: &Owner, workload: &ObjectKey) -> bool {
        let is_named = set.name.rsplit_once('-').is_some_and(|(start, _)| *start == *workload.name);
        is_named && is_of_kind(set, &Kind::REPLICA_SET) && {
            let key = ObjectKey::new(&Kind::REPLICA_SET, &workload.namespace, &set.name);
            match self.objects.get(&key).map(|entry| &entry.object) {
                Some(Object::Workload(set)) => {
                    set.owner.as_ref().is_none_or(|owner| is_of_kind(owner, workload.kind))
                }
                _ => true,
            }
        }
    }

    /// Leaves the workload as it would be once rolled out. `room` is how many more pods may be made.
    pub(super) fn apply_workload(
        &mut self,
        mut manifest: Manifest,
        mut present: Vec<Arc<Pod>>,
        wanted: Replicas,
        old_pods: OldPods,
        room: &mut usize,
    ) -> Result<(), Error> {
        let key = ObjectKey::of_json(manifest.kind, &manifest.json);
        let (controller, template, model) = self.template_for(&key, &mut manifest)?;
        let spec = &manifest.json["spec"];
        let first = spec["ordinals"]["start"].as_u64().unwrap_or(0) as usize;
        let ordinals = first..first.saturating_add(wanted.count);
        let claims = items(&spec["volumeClaimTemplates"]).to_vec();
        // The last go first: those with no node, then the highest numbers.
        present.sort_by_key(|pod| (pod.node.is_none(), pod.name.len()));
        let may_stay = |pod: &&Arc<Pod>| {
            (*key.kind != Kind::STATEFUL_SET || has_ordinal_in(pod, &ordinals))
                && (old_pods == OldPods::Stay || self.is_like(pod, controller.kind, &model))
        };
        let kept: BTreeSet<_> =
            present.iter().filter(may_stay).take(wanted.count).map(|pod| &pod.name).collect();
        self.add_controllers(&key, &controller, manifest.json, wanted.count);
        if *key.kind == Kind::DAEMON_SET {
            self.assumptions.push(format!("{} is applied to new nodes only.", title(&key)));
            return Ok(());
        }

        let (added, gone) = (wanted.count - kept.len(), present.len() - kept.len());
        *room = room.checked_sub(added).ok_or_else(|| Error {
            message: format!("manifests may add at most {MOST_PODS} pods"),
            ..wanted.origin
        })?;
        for pod in present.iter().filter(|pod| !kept.contains(&pod.name)) {
            self.objects.remove(&ObjectKey::new(&Kind::POD, &key.namespace, &pod.name));
        }
        let how = match wanted.set_by {
            Some(scaler) => format!(", scaled to {} by {scaler}", wanted.count),
            None if *key.kind == CRON_JOB => ", as one run of its Job".to_owned(),
            None => String::new(),
        };
        let counts = format!("pods added {added}, kept {}, gone {gone}", kept.len());
        self.assumptions.push(format!("{} is applied{how}: {counts}.", title(&key)));
        for (ordinal, name) in self.free_names(&controller, first, added) {
            let mut pod = template.clone();
            pod["metadata"]["name"] = name.as_str().into();
            if *key.kind == Kind::STATEFUL_SET {
                self.give_identity(&mut pod, &name, ordinal, &claims);
            }
            self.add(&Kind::POD, pod);
        }
        Ok(())
    }

    /// The controller of the workload's new pods, and such a pod in JSON and as it is read.
    fn template_for(
        &self,
        key: &ObjectKey,
        Manifest { json, document, .. }: &mut Manifest,
    ) -> Result<(ObjectKey, Value, Pod), Error> {
        if *key.kind == CRON_JOB {
            let job = json.pointer_mut("/spec/jobTemplate/spec").map(Value::take);
            json["spec"] = job.unwrap_or_default();
        } else if let Some(name) = referred_deployment(key.kind, json) {
            let source = self.json(&ObjectKey::new(&Kind::DEPLOYMENT, &key.namespace, name));
            let message = format!("the files hold no Deployment {}/{name}", key.namespace);
            let source = source.ok_or_else(|| document.error("spec.workloadRef.name", message))?;
            json["spec"]["template"] = source["spec"]["template"].clone();
        }
        let mut template = json["spec"]["template"].clone();
        if template["spec"]["containers"].is_null() {
            let field = format!("{}.template.spec.containers", spec_field(key.kind));
            return Err(document.error(&field, "is missing"));
        }
        let (kind, suffix) = match *key.kind {
            Kind::DEPLOYMENT => (&Kind::REPLICA_SET, "-new"),
            ROLLOUT => (&Kind::REPLICA_SET, "-rollout"),
            CRON_JOB => (&Kind::JOB, "-next"),
            _ => (key.kind, ""),
        };
        let controller = ObjectKey::new(kind, &key.namespace, &format!("{}{suffix}", key.name));
        template["metadata"]["namespace"] = json!(key.namespace);
        template["metadata"]["ownerReferences"] = controlled_by(kind, &controller.name);
        let model = self.admit(&mut template, document)?;
        Ok((controller, template, model))
    }

    fn add_controllers(
        &mut self,
        key: &ObjectKey,
        controller: &ObjectKey,
        mut json: Value,
        replicas: usize,
    ) {
        if ![Kind::JOB, Kind::DAEMON_SET].contains(controller.kind) {
            json["spec"]["replicas"] = replicas.into();
        }
        // A CapacityBuffer may name it, and finds its pods through the ReplicaSet.
        if *key.kind == Kind::DEPLOYMENT {
            self.add_workload(key.kind, json.clone());
        }
        if controller.kind != key.kind {
            json["metadata"]["ownerReferences"] = controlled_by(key.kind, &key.name);
        }
        json["metadata"]["name"] = json!(controller.name);
        self.add_workload(controller.kind, json);
    }

    /// The lowest ordinals whose names no pod holds. A StatefulSet replaces a pod that has finished.
    fn free_names(
        &self,
        controller: &ObjectKey,
        first: usize,
        count: usize,
    ) -> Vec<(usize, String)> {
        let names = (first..).map(|ordinal| (ordinal, format!("{}-{ordinal}", controller.name)));
        let is_free = |(_, name): &(usize, String)| {
            let holder = self.pod(&controller.namespace, name);
            holder.is_none_or(|pod| pod.is_finished() && *controller.kind == Kind::STATEFUL_SET)
        };
        names.filter(is_free).take(count).collect()
    }

    /// Gives a StatefulSet's pod its own labels and volume claims.
    fn give_identity(&mut self, pod: &mut Value, name: &str, ordinal: usize, claims: &[Value]) {
        let labels = &mut pod["metadata"]["labels"];
        labels["statefulset.kubernetes.io/pod-name"] = name.into();
        labels["apps.kubernetes.io/pod-index"] = ordinal.to_string().into();
        let mut volumes = items(&pod["spec"]["volumes"]).to_vec();
        for template in claims {
            let volume = template["metadata"]["name"].as_str().unwrap_or_default();
            let claim = format!("{volume}-{name}");
            let metadata = json!({"name": claim, "namespace": pod["metadata"]["namespace"]});
            self.add_claim(json!({"metadata": metadata, "spec": template["spec"]}));
            volumes.retain(|it| it["name"] != volume);
            volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim}}));
        }
        pod["spec"]["volumes"] = volumes.into();
    }

    /// Judges by its controller's template where there is one, since admission may have changed the pod.
    fn is_like(&self, pod: &Pod, owner_kind: &'static Kind, model: &Pod) -> bool {
        match self.template_of(pod, owner_kind) {
            Some(template) => is_alike(&template, model),
            None => asks_alike(pod, model),
        }
    }

    pub(super) fn template_of(&self, pod: &Pod, owner_kind: &'static Kind) -> Option<Pod> {
        #[derive(Deserialize)]
        struct Controller {
            spec: Template,
        }
        #[derive(Deserialize)]
        struct Template {
            template: api::Pod,
        }
        let owner = ObjectKey::new(owner_kind, pod.namespace(), &pod.class.controller()?.name);
        let Controller { spec } = serde_json::from_str(&self.objects.get(&owner)?.text).ok()?;
        Some(model_of(spec.template, pod.namespace()))
    }
}

pub(super) fn model_of(mut template: api::Pod, namespace: &str) -> Pod {
    template.metadata.namespace = namespace.to_owned();
    Pod::from_api(&template, Detail::Compact)
}

/// The Deployment from which a Rollout takes its template.
pub(super) fn referred_deployment<'a>(kind: &Kind, json: &'a Value) -> Option<&'a str> {
    let reference = &json["spec"]["workloadRef"];
    let is_deployment = *kind == ROLLOUT && reference["kind"] == Kind::DEPLOYMENT.name;
    reference["name"].as_str().filter(|_| is_deployment)
}

fn has_ordinal_in(pod: &Pod, ordinals: &Range<usize>) -> bool {
    let ordinal = pod.name.rsplit('-').next().and_then(|it| it.parse().ok());
    ordinal.is_none_or(|ordinal| ordinals.contains(&ordinal))
}

pub(super) fn is_alike(old: &Pod, new: &Pod) -> bool {
    asks_alike(old, new)
        && (&old.class.placement, &old.class.ports) == (&new.class.placement, &new.class.ports)
}

pub(super) fn asks_alike(old: &Pod, new: &Pod) -> bool {
    let (old, new) = (&old.class, &new.class);
    (&old.requests, &old.resource_claims) == (&new.requests, &new.resource_claims)
}
