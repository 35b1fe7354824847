//! Takes in files: dumps, manifests, node groups and snapshots.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use bellows_core::cluster::Status;
use bellows_core::{Kind, Node, Object, ObjectKey, Pod};
use bellows_files::{Document, Error, Reading, did_you_mean, read_objects_with_progress};
use bellows_planner::PRIORITY_CONFIG_MAP;
use serde_json::{Value, json};

use super::World;
use super::changes::{Baseline, Changes};
use super::dumped::{Dump, Dumped, text_of};
use super::kinds::{OF_FILES, POD_AUTOSCALER, SCALED_OBJECT, is_workload};
use super::manifests::{Manifest, misread};
use super::scalers::{self, Scalers};
use super::typed::{check_quantities, typed_json, typed_pod};
use crate::{API_VERSION, Recording};

const CLUSTER_WIDE: [Kind; 14] = [
    Kind::RUNTIME_CLASS,
    Kind::NODE,
    Kind::NAMESPACE,
    Kind::VOLUME,
    Kind::STORAGE_CLASS,
    Kind::CSI_NODE,
    Kind::CSI_DRIVER,
    Kind::VOLUME_ATTACHMENT,
    Kind::PRIORITY_CLASS,
    Kind::DEVICE_CLASS,
    Kind::RESOURCE_SLICE,
    Kind::DEVICE_TAINT_RULE,
    Kind::CAPACITY_QUOTA,
    Kind::VOLCANO_QUEUE,
];

/// What has been read, and waits until all of it has.
#[derive(Default, Clone)]
struct Intake {
    manifests: Vec<Manifest>,
    dump: Dump,
    scalers: Scalers,
    unused: BTreeSet<String>,
}

impl World {
    /// Reads files and folders, and applies the manifests among them. `on_live` says that the world
    /// holds a whole cluster already.
    pub fn read_files(&mut self, paths: &[PathBuf], on_live: bool) -> Result<(), Error> {
        let (mut intake, mut changes, mut empty) =
            (Intake::default(), Changes::default(), Vec::new());
        let progress = self.progress.take();
        let tell = |reading: Reading| progress.iter().for_each(|tell| tell(reading));
        for path in paths {
            let mut has_object = false;
            let lists = read_objects_with_progress(path, &tell, |document| {
                has_object |= !document.text("kind").is_empty();
                if changes.is_of_cluster(&document) {
                    return self.take_in(document, on_live, &mut intake);
                }
                if on_live || !self.shows_a_cluster(&document) {
                    changes.hold(document);
                    return Ok(());
                }
                let mut released = changes.release(document).into_iter();
                released.try_for_each(|it| self.take_in(it, on_live, &mut intake))
            })?;
            if !has_object && lists == 0 {
                let message = "holds no object with a kind".to_owned();
                empty.push(Error { file: path.display().to_string(), message, ..Error::default() });
            }
        }
        // Beside other files, it may be a chart's template that rendered to nothing.
        if let Some(first) = empty.first().filter(|_| empty.len() == paths.len()) {
            return Err(first.clone());
        }
        self.warnings.extend(empty.iter().map(Error::to_string));
        self.take_in_changes(changes, on_live, &mut intake)?;
        self.finish(intake, on_live)
    }

    fn take_in_changes(
        &mut self,
        changes: Changes,
        on_live: bool,
        intake: &mut Intake,
    ) -> Result<(), Error> {
        let files = changes.files();
        if self.wants_baseline && !files.is_empty() && (on_live || changes.has_cluster()) {
            let mut world = self.fork();
            // It decides what is assumed, and is only lent.
            world.recording = self.recording.take();
            let finished = world.finish(intake.clone(), on_live);
            self.recording = world.recording.take();
            // A cluster that is wrong without the change has no plan to compare with.
            self.baseline = finished.ok().map(|()| Box::new(Baseline { world, files }));
        }
        changes.into_documents().into_iter().try_for_each(|it| self.take_in(it, on_live, intake))
    }

    fn take_in(
        &mut self,
        document: Document,
        on_live: bool,
        intake: &mut Intake,
    ) -> Result<(), Error> {
        match self.kind_of(&document)? {
            Ok(kind) => self.read_object(kind, document, on_live, intake)?,
            Err(name) => intake.unused.extend(name),
        }
        Ok(())
    }

    fn finish(&mut self, intake: Intake, on_live: bool) -> Result<(), Error> {
        let Intake { manifests, dump, scalers, unused } = intake;
        if !unused.is_empty() {
            self.warnings.push(format!("not used: {}", Vec::from_iter(unused).join(", ")));
        }
        match &self.recording {
            Some(recording) => self.assumptions.clone_from(&recording.assumptions),
            None if !on_live => self.assume_controllers(),
            None => {}
        }
        self.apply(dump, manifests, scalers)?;
        self.admit_new_pods();
        // In a live cluster such pods are only waiting to be collected.
        if !on_live {
            self.warn_of_absent_nodes();
        }
        Ok(())
    }

    /// A pod on an unknown node takes no room and waits for none, so the plan would pass it over.
    fn warn_of_absent_nodes(&mut self) {
        let present: BTreeSet<_> = self.nodes().map(|node| &node.name).collect();
        let strays = self.pods().filter(|pod| !pod.is_finished()).filter_map(|pod| {
            Some((pod, pod.node.as_ref().filter(|node| !present.contains(node))?))
        });
        let warning = match strays.collect::<Vec<_>>()[..] {
            [] => return,
            [(pod, node)] => {
                format!(
                    "pod {pod} is bound to node {node}, which is not in the files, so it is left out"
                )
            }
            [(pod, node), ref rest @ ..] => format!(
                "{} pods are bound to nodes that are not in the files, so they are left out; \
                 the first is {pod} on {node}",
                rest.len() + 1
            ),
        };
        self.warnings.push(warning);
    }

    /// The Kubernetes kind to read it as. Otherwise it is taken in here, or named as unused.
    fn kind_of(
        &mut self,
        document: &Document,
    ) -> Result<Result<&'static Kind, Option<String>>, Error> {
        let (version, name) = (document.text("apiVersion"), document.text("kind"));
        let group = version.rsplit_once('/').map_or("", |(group, _)| group);
        let history = if name == "ConfigMap" {
            document.text(&format!("data.{}", Status::HISTORY))
        } else {
            ""
        };
        if !history.is_empty() {
            self.add_journal(history);
            return Ok(Err(None));
        }
        let kinds = || self.kinds.iter().copied();
        let known = kinds().find(|it| it.name == name && (it.group == group || version.is_empty()));
        Ok(match (known, name) {
            (Some(_), "ConfigMap") if document.text("metadata.name") != PRIORITY_CONFIG_MAP => {
                Err(Some(format!("ConfigMap (but for {PRIORITY_CONFIG_MAP})")))
            }
            (Some(kind), _) if version.is_empty() && Kind::GANGS.contains(&kind) => {
                let message = format!("is missing, and several APIs have a {name}");
                return Err(document.error("apiVersion", message));
            }
            (Some(kind), _) => Ok(kind),
            (None, "") if version.is_empty() => Err(Some("a document with no kind".to_owned())),
            (None, "") => return Err(document.error("kind", "is missing")),
            (None, _) if group == "bellows" => self.read_own(document).map(|()| Err(None))?,
            (None, _) => {
                let names = kinds().filter(|it| it.group == group).map(|it| it.name);
                let is_slip = |known: &&str| known.len().abs_diff(name.len()) <= 1;
                let hint = did_you_mean(name, names.filter(is_slip));
                Err(Some(format!("{name} ({version}{hint})")))
            }
        })
    }

    fn read_own(&mut self, document: &Document) -> Result<(), Error> {
        if document.text("apiVersion") != API_VERSION {
            let message = format!("this release reads only {API_VERSION}");
            return Err(document.error("apiVersion", message));
        }
        match document.text("kind") {
            "NodeGroups" => self.group_files.push(document.clone()),
            "Snapshot" if self.recording.is_none() => {
                let recording = Recording::read(document)?;
                self.forbidden.clone_from(&recording.forbidden);
                self.add_journal(&recording.history);
                self.recording = Some(recording);
            }
            "Snapshot" => return Err(document.error("kind", "only one snapshot can be read")),
            "Scenario" => {
                let message = "a Scenario is played by `bellows simulate`, from a file of its own";
                return Err(document.error("kind", message));
            }
            "Config" => return Err(document.error("kind", "give a Config with --config, not -f")),
            _ => return Err(document.error("kind", "must be NodeGroups or Snapshot here")),
        }
        Ok(())
    }

    /// Adds an object, or keeps it back if it has to wait for all the others.
    fn read_object(
        &mut self,
        kind: &'static Kind,
        document: Document,
        on_live: bool,
        intake: &mut Intake,
    ) -> Result<(), Error> {
        let is_new = document.text("metadata.uid").is_empty();
        self.check_namespace(&document);
        // Most of a dump is pods, which need not pass through JSON unless they are to be saved.
        let is_named =
            ["metadata.name", "metadata.namespace"].iter().all(|it| !document.text(it).is_empty());
        if *kind == Kind::POD && !is_new && is_named && !self.is_to_be_saved {
            let pod = Pod::from_api(&typed_pod(&document)?, self.detail);
            self.insert(Object::Pod(Arc::new(pod)), Box::default());
            return Ok(());
        }
        check_quantities(kind, &document)?;
        let mut json = named_json(kind, &document, self.default_namespace.as_deref())?;
        if [POD_AUTOSCALER, SCALED_OBJECT].contains(kind) {
            let is_whole = on_live || self.recording.is_some();
            let warning = scalers::read(&mut intake.scalers, kind, &json, &document, is_whole)?;
            self.warnings.extend(warning);
            return Ok(());
        }
        let is_applied = is_new || (on_live && json["metadata"]["ownerReferences"].is_null());
        let is_created = is_new
            && [Kind::POD, Kind::CLAIM, Kind::RESOURCE_CLAIM, Kind::VOLCANO_JOB].contains(kind);
        if (is_workload(kind) && is_applied) || is_created {
            intake.manifests.push(Manifest { kind, json, document });
            return Ok(());
        }
        if is_workload(kind) && !on_live {
            let key = ObjectKey::of_json(kind, &json);
            match Dumped::new(&key, &json) {
                Some(dumped) => intake.dump.insert(key, dumped),
                None => intake.dump.remove(&key),
            };
        }
        if is_new && *kind == Kind::NODE {
            complete_node(&mut json, &document)?;
        }
        if *kind == Kind::BUDGET && json["status"].is_null() {
            self.keep_or_add_budget(json);
        } else if Kind::WORKLOADS.contains(&kind) && !self.is_to_be_saved {
            // Its template has been cut down already.
            let text = format!(r#"{{"spec":{}}}"#, text_of(&json["spec"]));
            self.insert(Object::from_json(kind, json, self.detail), text.into());
        } else if !OF_FILES.contains(&kind) {
            self.add(kind, json);
        }
        Ok(())
    }

    /// A name that no API server accepts is a slip, and would quietly part a pod from its controller.
    fn check_namespace(&mut self, document: &Document) {
        const FIELD: &str = "metadata.namespace";
        let name = document.text(FIELD);
        if !name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) {
            let problem = format!("{name:?} is not lower-case letters, digits and dashes");
            if !self.warnings.iter().any(|warning| warning.ends_with(&problem)) {
                self.warnings.push(document.error(FIELD, problem).to_string());
            }
        }
    }

    /// Only the cluster knows how many evictions a budget allows.
    fn keep_or_add_budget(&mut self, json: Value) {
        let key = ObjectKey::of_json(&Kind::BUDGET, &json);
        if !self.objects.contains_key(&key) {
            let ObjectKey { namespace, name, .. } = key;
            self.assumptions.push(format!(
                "Budget {namespace}/{name} has no status, so it allows no eviction."
            ));
            self.add(&Kind::BUDGET, json);
        }
    }
}

/// A node that was written by hand is taken to be ready.
fn complete_node(json: &mut Value, document: &Document) -> Result<(), Error> {
    if json["status"]["conditions"].is_null() {
        json["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    }
    Node::from_json(json).not_understood.map_or(Ok(()), |why| Err(misread(document, &why)))
}

/// The object with the name and the namespace that the API server would give it.
fn named_json(
    kind: &'static Kind,
    document: &Document,
    namespace: Option<&str>,
) -> Result<Value, Error> {
    let mut json = typed_json(kind, document)?;
    if document.text("metadata.name").is_empty() {
        json["metadata"]["name"] = match document.text("metadata.generateName") {
            "" => return Err(document.error("metadata.name", "is missing")),
            prefix => format!("{prefix}new").into(),
        };
    }
    if CLUSTER_WIDE.contains(kind) {
        json["metadata"]["namespace"].take();
    } else if document.text("metadata.namespace").is_empty() {
        json["metadata"]["namespace"] = namespace.unwrap_or("default").into();
    }
    Ok(json)
}
