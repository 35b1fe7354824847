//! Does to manifests what the API server would: fills in defaults, and hands workloads on.

use std::collections::BTreeSet;

use bellows_core::pod::Detail;
use bellows_core::{Kind, ObjectKey, Pod, Uid, api};
use bellows_files::{Document, Error, Node};
use serde::Deserialize;
use serde_json::{Value, json};

use super::World;
use super::dumped::Dump;
use super::kinds::{CRON_JOB, ROLLOUT, is_of_kind, spec_field};
use super::scalers::{Replicas, Scaler, Scalers};
use super::workloads::{MOST_PODS, OldPods, referred_deployment};

const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

/// An object that no cluster has seen yet.
#[derive(Clone)]
pub(super) struct Manifest {
    pub kind: &'static Kind,
    pub json: Value,
    pub document: Document,
}

impl Manifest {
    /// The Deployment that a Rollout scales down as it takes its place.
    fn retires(&self) -> Option<(ObjectKey, Scaler)> {
        let name = referred_deployment(self.kind, &self.json)?;
        let key = ObjectKey::of_json(self.kind, &self.json);
        let when = self.document.text("spec.workloadRef.scaleDown");
        let deployment = ObjectKey::new(&Kind::DEPLOYMENT, &key.namespace, name);
        ["onsuccess", "progressively"].contains(&when).then(|| (deployment, Scaler::to_zero(&key)))
    }

    /// How many pods a workload asks for, if it has so many now.
    fn replicas(&self, present: usize) -> Result<Replicas, Error> {
        let document = &self.document;
        let field = |name| format!("{}.{name}", spec_field(self.kind));
        let count = |name| document.pick::<usize>(&field(name));
        let (name, count) = if [Kind::JOB, CRON_JOB].contains(self.kind) {
            match (count("parallelism")?.unwrap_or(1), count("completions")?) {
                _ if document.pick("spec.suspend")? == Some(true) => ("suspend", 0),
                (parallelism, Some(total)) if total < parallelism => ("completions", total),
                (parallelism, _) => ("parallelism", parallelism),
            }
        } else {
            ("replicas", count("replicas")?.unwrap_or(present.max(1)))
        };
        Ok(Replicas { count, origin: document.error(&field(name), ""), set_by: None })
    }
}

impl World {
    pub(super) fn apply(
        &mut self,
        dump: Dump,
        mut manifests: Vec<Manifest>,
        mut scalers: Scalers,
    ) -> Result<(), Error> {
        let (mut room, mut jobs) = (MOST_PODS, Vec::new());
        scalers.extend(manifests.iter().filter_map(Manifest::retires));
        self.apply_dumped(dump, &manifests, &scalers, &mut room);
        // A Rollout may take its template from a Deployment.
        manifests.sort_by_key(|manifest| *manifest.kind == ROLLOUT);
        for mut manifest in manifests {
            let key = ObjectKey::of_json(manifest.kind, &manifest.json);
            match *manifest.kind {
                Kind::POD => {
                    self.admit(&mut manifest.json, &manifest.document)?;
                    self.add(&Kind::POD, manifest.json);
                }
                Kind::CLAIM => self.add_claim(manifest.json),
                Kind::VOLCANO_JOB => jobs.push(manifest.json),
                // A claim that exists keeps its devices.
                Kind::RESOURCE_CLAIM if self.objects.contains_key(&key) => {}
                Kind::RESOURCE_CLAIM => self.add(manifest.kind, manifest.json),
                _ => {
                    let selector =
                        api::LabelSelector::deserialize(&manifest.json["spec"]["selector"]);
                    let present = self.pods_of(&key, selector.ok().as_ref());
                    let mut wanted = manifest.replicas(present.len())?;
                    if let Some(scaler) = scalers.get(&key) {
                        wanted = scaler.bound(wanted);
                    }
                    self.apply_workload(manifest, present, wanted, OldPods::GoIfUnlike, &mut room)?;
                }
            }
        }
        self.add_volcano_jobs(jobs);
        Ok(())
    }

    /// Without its controller a pod would pin its node, yet many dumps hold only pods and nodes.
    pub(super) fn assume_controllers(&mut self) {
        for kind in Kind::WORKLOADS.into_iter().filter(|kind| **kind != Kind::DAEMON_SET) {
            if self.of_kind(kind).next().is_some() {
                continue;
            }
            let owners = self.pods().filter_map(|pod| {
                let owner = pod.class.controller().filter(|owner| is_of_kind(owner, kind))?;
                Some((pod.namespace().clone(), owner.name.clone()))
            });
            let owners: BTreeSet<_> = owners.collect();
            if !owners.is_empty() {
                let name = kind.name;
                self.assumptions
                    .push(format!("The files hold no {name}, so all are taken to exist."));
            }
            for (namespace, name) in owners {
                self.add_workload(
                    kind,
                    json!({"metadata": {"namespace": namespace, "name": name}}),
                );
            }
        }
    }

    /// With a UID it is no manifest, so a snapshot of it is not expanded again.
    pub(super) fn add_workload(&mut self, kind: &'static Kind, mut json: Value) {
        json["metadata"]["uid"] = json!(Uid::new(&json["metadata"].to_string()));
        self.add(kind, json);
    }

    /// Gives a new pod its priority, and spares it the wait for a scheduler to refuse it.
    pub(super) fn admit(&self, pod: &mut Value, document: &Document) -> Result<Pod, Error> {
        if pod["spec"]["priority"].is_null() {
            let name = pod["spec"]["priorityClassName"].clone();
            let class = self.find(&Kind::PRIORITY_CLASS, |class| match name {
                Value::Null => class["globalDefault"] == true,
                _ => class["metadata"]["name"] == name,
            });
            pod["spec"]["priority"] = class.map_or(Value::Null, |mut class| class["value"].take());
        }
        if pod["spec"]["nodeName"].is_null() && pod["status"]["conditions"].is_null() {
            pod["status"]["conditions"] =
                json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
        }
        let read = Pod::from_json(pod, Detail::Compact);
        match &read.class.not_understood {
            Some(why) => Err(misread(document, why)),
            None => Ok(read),
        }
    }

    fn find(&self, kind: &'static Kind, wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        self.of_kind(kind).filter_map(|(key, _)| self.json(key)).find(wanted)
    }

    /// A claim that exists keeps its volume.
    pub(super) fn add_claim(&mut self, mut claim: Value) {
        if self.objects.contains_key(&ObjectKey::of_json(&Kind::CLAIM, &claim)) {
            return;
        }
        let is_default = |class: &Value| class["metadata"]["annotations"][DEFAULT_CLASS] == "true";
        if claim["spec"].get("storageClassName").is_none()
            && let Some(spec) = claim["spec"].as_object_mut()
            && let Some(class) = self.find(&Kind::STORAGE_CLASS, is_default)
        {
            spec.insert("storageClassName".to_owned(), class["metadata"]["name"].clone());
        }
        self.add(&Kind::CLAIM, claim);
    }
}

pub(super) fn controlled_by(kind: &Kind, name: &str) -> Value {
    json!([{"apiVersion": kind.api_version(), "kind": kind.name, "name": name, "controller": true}])
}

/// An error at the field whose value the message quotes.
pub(super) fn misread(document: &Document, why: &str) -> Error {
    fn find(node: &Node, why: &str) -> Option<String> {
        if let Some(text) = node.text() {
            return why.contains(&format!("{text:?}")).then(String::new);
        }
        let mut entries = node.entries().iter().rev();
        let mut items = node.items().iter().enumerate();
        (entries.find_map(|(key, node)| Some(format!(".{key}{}", find(node, why)?))))
            .or_else(|| items.find_map(|(at, node)| Some(format!("[{at}]{}", find(node, why)?))))
    }
    let field = find(document.root(), why).unwrap_or_default();
    document.error(field.trim_start_matches('.'), why)
}
