//! Gives the objects of files the types that the API server would, and refuses what it would.

use bellows_core::{Kind, api, quantity};
use bellows_files::{Document, Error, Node};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::demand::is_demand;
use super::kinds::spec_field;

const NUMBERS: [(&str, &[&str]); 3] = [
    ("metadata", &["generation"]),
    ("spec", &["replicas"]),
    (
        "status",
        &[
            "active",
            "replicas",
            "observedGeneration",
            "disruptionsAllowed",
            "currentHealthy",
            "desiredHealthy",
        ],
    ),
];

/// The object as the API server would spell it, whether or not its numbers and labels were quoted.
pub(super) fn typed_json(kind: &'static Kind, document: &Document) -> Result<Value, Error> {
    let mut json = json!({});
    match *kind {
        Kind::POD => retype::<api::Pod>(&mut json, document, "")?,
        Kind::NODE => retype::<api::Node>(&mut json, document, "")?,
        _ if Kind::DEVICES.contains(&kind) => {
            json = untyped(document, "")?;
            document.pick::<DevicesShape>("spec")?;
        }
        _ if is_demand(kind) => {
            json = untyped(document, "template")?;
            retype::<i64>(&mut json, document, "metadata.generation")?;
            retype::<api::Pod>(&mut json, document, "template")?;
            let tasks = json.pointer_mut("/spec/tasks").and_then(Value::as_array_mut);
            for (at, task) in tasks.into_iter().flatten().enumerate() {
                let template = document.pick::<api::Pod>(&format!("spec.tasks[{at}].template"))?;
                template.into_iter().for_each(|it| task["template"] = json!(it));
            }
            // A cluster may hold a malformed quota, which the plan then reports.
            if document.text("metadata.uid").is_empty() {
                retype::<api::LabelSelector>(&mut json, document, "spec.selector")?;
            }
        }
        _ => {
            let template = format!("{}.template", spec_field(kind));
            json = untyped(document, &template)?;
            for part in [spec_field(kind), "status"] {
                document.pick::<Shape>(part)?;
            }
            if *kind == Kind::CONFIG_MAP {
                retype::<api::StringMap>(&mut json, document, "data")?;
            }
            retype_numbers(&mut json, document)?;
            if [Kind::SERVICE, Kind::REPLICATION_CONTROLLER].contains(kind) {
                retype::<api::StringMap>(&mut json, document, "spec.selector")?;
            } else {
                retype::<api::LabelSelector>(&mut json, document, "spec.selector")?;
            }
            retype::<api::NodeSelector>(&mut json, document, "spec.nodeAffinity.required")?;
            retype::<api::Pod>(&mut json, document, &template)?;
        }
    }
    Ok(json)
}

/// A pod, for which the whole document is searched only if it has a negative quantity.
pub(super) fn typed_pod(document: &Document) -> Result<api::Pod, Error> {
    let pod: api::Pod = document.pick("")?.unwrap_or_default();
    let containers = pod.spec.containers.iter().chain(&pod.spec.init_containers);
    let resources = containers.map(|it| &it.resources).chain([&pod.spec.resources]);
    let lists = resources.flat_map(|it| [&it.requests, &it.limits]).chain([&pod.spec.overhead]);
    if lists.flatten().any(|(_, amount)| amount.text.starts_with('-')) {
        check_quantities(&Kind::POD, document)?;
    }
    Ok(pod)
}

/// The object as written, but with typed metadata, and without a field that is large and read apart.
fn untyped(document: &Document, apart: &str) -> Result<Value, Error> {
    let mut json = document.without("metadata").without(apart).pick("")?.unwrap_or_default();
    retype::<api::ObjectMeta>(&mut json, document, "metadata")?;
    Ok(json)
}

/// Any map. Reading it finds a slip in one of these names, which would silently mean a default.
#[derive(serde::Deserialize)]
#[expect(dead_code, reason = "only the names matter")]
struct Shape {
    replicas: Option<IgnoredAny>,
    parallelism: Option<IgnoredAny>,
    selector: Option<IgnoredAny>,
    template: Option<IgnoredAny>,
}

/// The same for the kinds of Dynamic Resource Allocation, where it would mean any device, or none.
#[derive(serde::Deserialize)]
#[expect(dead_code, reason = "only the names matter")]
struct DevicesShape {
    selectors: Option<IgnoredAny>,
    devices: Option<IgnoredAny>,
}

fn retype_numbers(json: &mut Value, document: &Document) -> Result<(), Error> {
    for (part, names) in NUMBERS {
        let given = document.root().get(part).map_or(&[][..], Node::entries);
        for (name, _) in given.iter().filter(|(name, _)| names.contains(&&**name)) {
            if !json[part][&**name].is_i64() {
                retype::<i64>(json, document, &format!("{part}.{name}"))?;
            }
        }
    }
    ["value", "spec.ordinals.start"].iter().try_for_each(|it| retype::<i64>(json, document, it))
}

fn retype<T: DeserializeOwned + Serialize>(
    json: &mut Value,
    document: &Document,
    field: &str,
) -> Result<(), Error> {
    if let Some(value) = document.pick::<T>(field)? {
        // A field was found, so all that lead to it are maps.
        let steps = field.split('.').filter(|step| !step.is_empty());
        *steps.fold(json, |json, step| &mut json[step]) = json!(value);
    }
    Ok(())
}

/// Refuses a negative quantity, which would give a node room in place of taking it.
pub(super) fn check_quantities(kind: &Kind, document: &Document) -> Result<(), Error> {
    // No API server checks these custom kinds, so the plan reports those that a cluster holds.
    let is_exempt = is_demand(kind) && !document.text("metadata.uid").is_empty();
    match negative_within(document.root(), false).filter(|_| !is_exempt) {
        None => Ok(()),
        Some((field, node)) => {
            let message = format!("{:?} is negative: give 0 or more", node.text().unwrap_or(""));
            let error = document.error(field.trim_start_matches('.'), message);
            Err(Error { line: Some(node.line), ..error })
        }
    }
}

/// The first negative quantity, and its path.
fn negative_within(node: &Node, holds_quantities: bool) -> Option<(String, &Node)> {
    if let Some(text) = node.text() {
        let is_negative = || text.starts_with('-') && quantity::parse(text).is_ok_and(|it| it < 0);
        return (holds_quantities && is_negative()).then(|| (String::new(), node));
    }
    let in_entry = node.entries().iter().find_map(|(key, value)| {
        let holds_quantities = match &**key {
            "metadata" | "parameters" | "tolerations" | "volumeAttributes" => return None,
            "requests" | "limits" | "overhead" | "capacity" | "allocatable" | "hard"
            | "minResources" | "capability" => holds_quantities || value.text().is_none(),
            _ => holds_quantities,
        };
        let (rest, found) = negative_within(value, holds_quantities)?;
        Some((format!(".{key}{rest}"), found))
    });
    in_entry.or_else(|| {
        node.items().iter().enumerate().find_map(|(at, item)| {
            let (rest, found) = negative_within(item, holds_quantities)?;
            Some((format!("[{at}]{rest}"), found))
        })
    })
}
