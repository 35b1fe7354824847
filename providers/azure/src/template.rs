//! A new node and a group's options, from a scale set's model and tags.

use bellows_core::provider::{GroupOptions, ProviderError, Template};
use bellows_core::{Effect, Labels, Resources, Taint, keys};

use crate::arm::model::ScaleSet;
use crate::sku::Size;

pub const GPU_LABEL: &str = "kubernetes.azure.com/accelerator";
pub const POOL_LABELS: [&str; 2] = ["kubernetes.azure.com/agentpool", "agentpool"];
pub const DISK_ZONE_LABEL: &str = "topology.disk.csi.azure.com/zone";

const TAG_PREFIX: &str = "k8s.io_cluster-autoscaler_node-template_";
const GIB: i64 = 1 << 30;

/// The options in the tags, and a sentence on each that is wrong.
pub fn options(set: &ScaleSet) -> (GroupOptions, Vec<String>) {
    let mut options = GroupOptions::default();
    let tags = tags(set, "autoscaling-options_");
    let faults = tags.filter_map(|(key, value)| options.set(key, &value.to_lowercase()).err());
    let faults = faults.collect();
    (options, faults)
}

/// Without a `size`, the tags must give CPU and memory.
pub fn build(set: &ScaleSet, size: Result<Size, ProviderError>) -> Result<Template, ProviderError> {
    let known = size.as_ref().copied().unwrap_or_default();
    let capacity = capacity(set, known)?;
    if let Err(mut error) = size
        && (capacity.cpu <= 0 || capacity.memory <= 0)
    {
        error.message += &format!(
            "; tag scale set {} with {TAG_PREFIX}resources_cpu and _memory instead",
            set.name
        );
        return Err(error);
    }
    Ok(Template::new(labels(set, known), taints(set)?, capacity).with_kube_proxy())
}

/// The tags of one kind, by the rest of their name.
fn tags<'a>(set: &'a ScaleSet, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    set.tags.iter().filter_map(move |(name, value)| {
        let key = name.strip_prefix(TAG_PREFIX)?.strip_prefix(kind)?;
        (!key.is_empty()).then_some((key, value.as_deref().unwrap_or_default()))
    })
}

/// A tag's name cannot hold a slash.
fn unescape(key: &str) -> String {
    key.replace('_', "/").replace("~2", "_")
}

fn capacity(set: &ScaleSet, size: Size) -> Result<Resources, ProviderError> {
    let mut capacity = Resources::default();
    capacity.pods = 110;
    capacity.cpu = i64::from(size.cpus) * 1000;
    capacity.memory = (size.gibibytes * GIB as f64) as i64;
    capacity.set(keys::NVIDIA_GPU, size.nvidia_gpus.into());
    if let Some(disk) = &set.properties.virtual_machine_profile.storage_profile.os_disk {
        capacity.ephemeral_storage = i64::from(disk.gibibytes) * GIB;
    }
    for (key, value) in tags(set, "resources_") {
        let name = key.replace('_', "/").replace("~2", "/");
        capacity
            .set_quantity(&name, value)
            .map_err(|error| bad_tag(set, "resources_", key, error))?;
    }
    Ok(capacity)
}

fn labels(set: &ScaleSet, size: Size) -> Labels {
    let raw = set.tags.iter().map(|(key, value)| (key, value.as_deref().unwrap_or_default()));
    let mut labels: Labels = raw.collect();
    let mut add =
        |keys: &[&str], value: &str| keys.iter().for_each(|&key| labels.insert(key, value));

    let profile = &set.properties.virtual_machine_profile;
    let windows = profile.os_profile.windows_configuration.is_some();
    add(&[keys::OS, "beta.kubernetes.io/os"], if windows { "windows" } else { "linux" });
    add(&[keys::ARCH, "beta.kubernetes.io/arch"], if size.arm { "arm64" } else { "amd64" });
    let sku = set.sku.name.as_deref().unwrap_or_default();
    add(&[keys::INSTANCE_TYPE, "beta.kubernetes.io/instance-type"], sku);

    let region = set.location.to_lowercase();
    add(&[keys::REGION, keys::BETA_REGION], &region);
    // Azure picks among several zones. The lowest stands for them, so that plans repeat.
    let zone = set.zones.iter().min().map(|zone| format!("{region}-{zone}"));
    add(&[keys::ZONE, keys::BETA_ZONE], zone.as_deref().unwrap_or("0"));
    add(&[DISK_ZONE_LABEL], zone.as_deref().unwrap_or_default());

    let pool = |tag| set.tag(tag).filter(|pool| !pool.is_empty());
    if let Some(pool) = pool("aks-managed-poolName").or(pool("poolName")) {
        add(&POOL_LABELS, pool);
    }
    if let Some(disk) = &profile.storage_profile.os_disk {
        let kind = if disk.diff_disk_settings.is_some() { "ephemeral" } else { "managed" };
        add(&["storageprofile", "kubernetes.azure.com/storageprofile"], kind);
        if let Some(tier) = &disk.managed_disk.storage_account_type {
            add(&["storagetier", "kubernetes.azure.com/storagetier"], tier);
        }
    }
    if size.nvidia_gpus > 0 {
        add(&[GPU_LABEL, "accelerator"], "nvidia");
    }
    for (key, value) in tags(set, "label_") {
        add(&[&unescape(key)], value);
    }
    labels
}

/// A taint that cannot be read is an error: without it, nodes would be bought that pods cannot use.
fn taints(set: &ScaleSet) -> Result<Vec<Taint>, ProviderError> {
    let read = |(key, text): (&str, &str)| {
        let parts = text.split_once(':').map(|(value, effect)| (value, Effect::from_name(effect)));
        match parts {
            None | Some((_, Effect::Unknown(_))) => {
                Err(bad_tag(set, "taint_", key, format!("{text:?} is not like value:NoSchedule")))
            }
            Some((value, effect)) => Ok(Taint::new(&unescape(key), value, effect)),
        }
    };
    tags(set, "taint_").map(read).collect()
}

fn bad_tag(set: &ScaleSet, kind: &str, key: &str, why: impl std::fmt::Display) -> ProviderError {
    ProviderError::config(format!("scale set {}, tag {TAG_PREFIX}{kind}{key}: {why}", set.name))
}
