//! What a group's next node will look like.

use std::sync::Arc;

use bellows_core::devices::{DevicePool, MOST_DECLARED_DEVICES};
use bellows_core::provider::{ProviderError, Template};
use bellows_core::{Effect, Labels, Resources, Taint, keys, quantity};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};

use crate::api::Management;
use crate::config::Config;
use crate::group::Scalable;
use crate::object::{entries, field, text};

const PREFIX: &str = "capacity.cluster-autoscaler.kubernetes.io/";
const DEFAULT_PODS: i64 = 110;

/// As in Cluster Autoscaler, a bad label, taint or reported amount is skipped. It adds to `problems`.
pub(crate) fn of(
    scalable: &Scalable,
    infrastructure: Option<&DynamicObject>,
    config: &Config,
    problems: &mut Vec<String>,
) -> Result<Option<Template>, ProviderError> {
    let object = &scalable.object;
    let invalid = |problem| ProviderError::config(format!("{}: {problem}", scalable.id()));
    let capacity = capacity(object, infrastructure, problems).map_err(invalid)?;
    if capacity.cpu <= 0 || capacity.memory <= 0 {
        return Ok(None);
    }
    let labels = labels(object, infrastructure, config, problems);
    let mut template = Template::new(labels, taints(object, problems), capacity);
    template.node.devices.extend(gpus(object).map_err(invalid)?.map(Arc::new));
    Ok(Some(template.with_volume_limits(&volume_limits(object, problems)).with_kube_proxy()))
}

/// Whether annotations alone give a template.
pub(crate) fn is_annotated(scalable: &Scalable) -> bool {
    ["cpu", "memory"].iter().all(|name| annotation(&scalable.object, name).is_some())
}

pub(crate) async fn infrastructure(
    scalable: &Scalable,
    api: &Management,
) -> Result<Option<DynamicObject>, ProviderError> {
    let Some((resource, name)) = reference(scalable, api).await? else { return Ok(None) };
    api.get(&resource, scalable.namespace(), name).await.map(Some)
}

/// The kind and name of the group's infrastructure template.
pub(crate) async fn reference<'a>(
    scalable: &'a Scalable,
    api: &Management,
) -> Result<Option<(ApiResource, &'a str)>, ProviderError> {
    let part =
        |name| text(&scalable.object, &format!("/spec/template/spec/infrastructureRef/{name}"));
    let versioned = part("apiVersion").and_then(|both| both.split_once('/'));
    let (group, version) = match (part("apiGroup"), versioned) {
        (Some(group), _) => (group, None),
        (None, Some((group, version))) => (group, Some(version)),
        (None, None) => return Ok(None),
    };
    let Some((kind, name)) = part("kind").zip(part("name")) else { return Ok(None) };
    Ok(api.resource(group, version, kind).await?.map(|resource| (resource, name)))
}

fn annotation<'a>(object: &'a DynamicObject, name: &str) -> Option<&'a str> {
    let value = object.annotations().get(&format!("{PREFIX}{name}"));
    value.map(|value| value.trim()).filter(|value| !value.is_empty())
}

fn list_annotation<'a>(object: &'a DynamicObject, name: &str) -> impl Iterator<Item = &'a str> {
    let items = annotation(object, name).unwrap_or_default().split(',');
    items.map(str::trim).filter(|item| !item.is_empty())
}

fn capacity(
    object: &DynamicObject,
    infrastructure: Option<&DynamicObject>,
    problems: &mut Vec<String>,
) -> Result<Resources, String> {
    let mut capacity = Resources::default();
    capacity.pods = DEFAULT_PODS;
    let reported = infrastructure.and_then(|it| field(it, "/status/capacity").as_object());
    for (name, amount) in reported.into_iter().flatten() {
        // A quantity may be a JSON number.
        let amount = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
        if let Err(error) = capacity.set_quantity(name, &amount) {
            problems.push(format!("ignoring its infrastructure's {name}: {error}"));
        }
    }
    let gpu = annotation(object, "gpu-type").map(|resource| ("gpu-count", resource));
    let fixed = [
        ("cpu", "cpu"),
        ("memory", "memory"),
        ("ephemeral-disk", "ephemeral-storage"),
        ("maxPods", "pods"),
    ];
    for (name, resource) in fixed.into_iter().chain(gpu) {
        if let Some(amount) = annotation(object, name).filter(|amount| *amount != "0") {
            let outcome = capacity.set_quantity(resource, amount);
            outcome.map_err(|error| format!("{PREFIX}{name}: {error}"))?;
        }
    }
    Ok(capacity)
}

/// The GPUs that a DRA driver will publish. As upstream, `gpu-type` gives a resource beside them.
fn gpus(object: &DynamicObject) -> Result<Option<DevicePool>, String> {
    let given = annotation(object, "dra-driver").zip(annotation(object, "gpu-count"));
    let Some((driver, text)) = given else { return Ok(None) };
    match quantity::parse(text).ok().and_then(|count| usize::try_from(count).ok()) {
        Some(0) => Ok(None),
        Some(count @ ..=MOST_DECLARED_DEVICES) => Ok(Some(DevicePool::of_gpus(driver, count))),
        _ => Err(format!("{PREFIX}gpu-count: {text:?} is not from 0 to {MOST_DECLARED_DEVICES}")),
    }
}

/// As upstream, a count of zero means that the driver has no limit.
fn volume_limits<'a>(object: &'a DynamicObject, problems: &mut Vec<String>) -> Vec<(&'a str, u32)> {
    let mut limits = Vec::new();
    for item in list_annotation(object, "csi-driver") {
        match item.split_once('=').map(|(driver, most)| (driver.trim(), most.trim().parse())) {
            Some((_, Ok(0))) => {}
            Some((driver, Ok(most))) if !driver.is_empty() => limits.push((driver, most)),
            _ => problems
                .push(format!("ignoring {item:?} in {PREFIX}csi-driver: write DRIVER=COUNT")),
        }
    }
    limits
}

fn labels(
    object: &DynamicObject,
    infrastructure: Option<&DynamicObject>,
    config: &Config,
    problems: &mut Vec<String>,
) -> Labels {
    let info = |name| text(infrastructure?, &format!("/status/nodeInfo/{name}"));
    let mut labels = Labels::default();
    labels.insert(keys::ARCH, info("architecture").unwrap_or(&config.default_architecture));
    labels.insert(keys::OS, info("operatingSystem").unwrap_or("linux"));
    for (key, value) in entries(object, "/spec/template/metadata/labels") {
        if reaches_the_node(key) {
            labels.insert(key, value);
        }
    }
    for item in list_annotation(object, "labels") {
        match item.split_once('=') {
            Some((key, value)) => labels.insert(key, value),
            None => problems.push(format!("ignoring {item:?} in {PREFIX}labels: write KEY=VALUE")),
        }
    }
    // The kubelet still sets the older names too.
    for (key, older) in
        [(keys::ARCH, "beta.kubernetes.io/arch"), (keys::OS, "beta.kubernetes.io/os")]
    {
        if let Some(value) = labels.get(key).map(str::to_owned) {
            labels.insert(older, value);
        }
    }
    labels
}

/// Cluster API copies only these of a Machine's labels to its node.
fn reaches_the_node(label: &str) -> bool {
    let domain = label.split('/').next().unwrap_or_default();
    let within = |parent| {
        domain.strip_suffix(parent).is_some_and(|rest: &str| rest.is_empty() || rest.ends_with('.'))
    };
    domain == "node-role.kubernetes.io"
        || within("node-restriction.kubernetes.io")
        || within("node.cluster.x-k8s.io")
}

fn taints(object: &DynamicObject, problems: &mut Vec<String>) -> Vec<Taint> {
    let specified = field(object, "/spec/template/spec/taints").as_array().into_iter().flatten();
    let mut taints: Vec<_> = specified
        .map(|taint| {
            let part = |name: &str| taint[name].as_str().unwrap_or_default();
            Taint::new(part("key"), part("value"), Effect::from_name(part("effect")))
        })
        .collect();
    for item in list_annotation(object, "taints") {
        match item.parse::<Taint>() {
            Ok(taint) => {
                taints.retain(|old| old.key != taint.key || old.effect != taint.effect);
                taints.push(taint);
            }
            Err(error) => problems.push(format!("ignoring a part of {PREFIX}taints: {error}")),
        }
    }
    taints
}
