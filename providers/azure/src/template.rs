//! A new node and a group's options, from a scale set's model and tags or from an agent pool.

use bellows_core::provider::{GroupOptions, ProviderError, Template};
use bellows_core::{Effect, Labels, Resources, Taint, keys};

use crate::arm::model::ScaleSet;
use crate::definition::{Definition, POOL_TAGS, Pool};
use crate::sku::Size;

pub const GPU_LABEL: &str = "kubernetes.azure.com/accelerator";
pub const POOL_LABELS: [&str; 2] = ["kubernetes.azure.com/agentpool", "agentpool"];
pub const DISK_ZONE_LABEL: &str = "topology.disk.csi.azure.com/zone";
/// The first is also the key of the taint that AKS puts on spot nodes.
pub const SPOT_LABELS: [&str; 2] =
    ["kubernetes.azure.com/scalesetpriority", "kubernetes.azure.com/priority"];

const FPGA: &str = "xilinx.com/fpga-xilinx_u250_gen3x16_xdma_shell_2_1-0";
const TAG_PREFIX: &str = "k8s.io_cluster-autoscaler_node-template_";
const GIB: i64 = 1 << 30;

/// A node being put together, and a sentence on each setting that was skipped.
#[derive(Default)]
struct Draft {
    labels: Labels,
    taints: Vec<Taint>,
    capacity: Resources,
    faults: Vec<String>,
}

/// The group's options, and a sentence on each option, taint or resource that cannot be read.
pub fn options(group: &Definition) -> (GroupOptions, Vec<String>) {
    let mut options = GroupOptions::default();
    let mut faults = Draft::of(group, Size::default(), false).faults;
    if let Definition::Set(set) = group {
        let tags = tags(set, "autoscaling-options_");
        faults
            .extend(tags.filter_map(|(key, value)| options.set(key, &value.to_lowercase()).err()));
    }
    (options, faults)
}

/// Without a `size`, the tags must give CPU and memory.
pub fn build(
    group: &Definition,
    size: Result<Size, ProviderError>,
    predict_labels: bool,
) -> Result<Template, ProviderError> {
    let Draft { labels, taints, capacity, .. } =
        Draft::of(group, size.as_ref().copied().unwrap_or_default(), predict_labels);
    if let Err(mut error) = size
        && (capacity.cpu <= 0 || capacity.memory <= 0)
    {
        if let Definition::Set(set) = group {
            error.message += &format!(
                "; tag scale set {} with {TAG_PREFIX}resources_cpu and _memory instead",
                set.name
            );
        }
        return Err(error);
    }
    Ok(Template::new(labels, taints, capacity).with_kube_proxy())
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

impl Draft {
    fn of(group: &Definition, size: Size, predict_labels: bool) -> Self {
        let mut draft = Self::default();
        match group {
            Definition::Set(set) => {
                for (key, value) in &set.tags {
                    draft.label(&[key], value.as_deref().unwrap_or_default());
                }
                let storage = &set.properties.virtual_machine_profile.storage_profile;
                let disk = storage.os_disk.as_ref().map_or(0, |disk| disk.gibibytes);
                draft.add_machine(group, size, &set.zones, disk);
                if predict_labels {
                    draft.predict(group, set, size);
                }
                draft.add_tags(set);
            }
            Definition::Pool(pool) => {
                let model = &pool.model.properties;
                draft.add_machine(group, size, &model.availability_zones, model.disk_gibibytes);
                draft.add_pool(pool, size);
            }
        }
        draft
    }

    fn label(&mut self, keys: &[&str], value: &str) {
        keys.iter().for_each(|&key| self.labels.insert(key, value));
    }

    /// Takes the place of a taint with the same key and effect.
    fn taint(&mut self, key: &str, value: &str, effect: &str) -> Option<()> {
        let effect =
            Some(Effect::from_name(effect)).filter(|it| !matches!(it, Effect::Unknown(_)))?;
        self.taints.retain(|taint| taint.key != key || taint.effect != effect);
        self.taints.push(Taint::new(key, value, effect));
        Some(())
    }

    fn add_machine(&mut self, group: &Definition, size: Size, zones: &[String], disk: i32) {
        self.capacity.pods = 110;
        self.capacity.cpu = i64::from(size.cpus) * 1000;
        self.capacity.memory = (size.gibibytes * GIB as f64) as i64;
        self.capacity.ephemeral_storage = i64::from(disk) * GIB;
        self.capacity.set(keys::NVIDIA_GPU, size.nvidia_gpus.into());
        self.capacity.set(FPGA, size.fpgas.into());

        let os = if group.is_windows() { "windows" } else { "linux" };
        self.label(&[keys::OS, "beta.kubernetes.io/os"], os);
        self.label(
            &[keys::ARCH, "beta.kubernetes.io/arch"],
            if size.arm { "arm64" } else { "amd64" },
        );
        self.label(&[keys::INSTANCE_TYPE, "beta.kubernetes.io/instance-type"], group.size());

        let region = group.location().to_lowercase();
        self.label(&[keys::REGION, keys::BETA_REGION], &region);
        // Azure picks among several zones. The lowest stands for them, so that plans repeat.
        let zone = zones.iter().min().map(|zone| format!("{region}-{zone}"));
        self.label(&[keys::ZONE, keys::BETA_ZONE], zone.as_deref().unwrap_or("0"));
        self.label(&[DISK_ZONE_LABEL], zone.as_deref().unwrap_or_default());
    }

    /// What AKS adds to a set's nodes.
    fn predict(&mut self, group: &Definition, set: &ScaleSet, size: Size) {
        if let Some(pool) =
            POOL_TAGS.iter().find_map(|tag| set.tag(tag).filter(|it| !it.is_empty()))
        {
            self.label(&POOL_LABELS, pool);
        }
        if set.tag(POOL_TAGS[0]).is_some() && group.is_spot() {
            self.label(&SPOT_LABELS, "spot");
            self.taint(SPOT_LABELS[0], "spot", "NoSchedule");
        }
        if let Some(disk) = &set.properties.virtual_machine_profile.storage_profile.os_disk {
            let kind = if disk.diff_disk_settings.is_some() { "ephemeral" } else { "managed" };
            self.label(&["storageprofile", "kubernetes.azure.com/storageprofile"], kind);
            if let Some(tier) = &disk.managed_disk.storage_account_type {
                self.label(&["storagetier", "kubernetes.azure.com/storagetier"], tier);
            }
        }
        self.label_gpus(size);
    }

    fn label_gpus(&mut self, size: Size) {
        if size.nvidia_gpus > 0 {
            self.label(&[GPU_LABEL, "accelerator"], "nvidia");
        }
    }

    fn add_tags(&mut self, set: &ScaleSet) {
        for (key, value) in tags(set, "label_") {
            self.label(&[&unescape(key)], value);
        }
        for (key, text) in tags(set, "taint_") {
            let parts = text.split_once(':');
            if parts.and_then(|(value, effect)| self.taint(&unescape(key), value, effect)).is_none()
            {
                let why = format!("write {text:?} like VALUE:NoSchedule");
                self.faults.push(format!("ignoring the tag {TAG_PREFIX}taint_{key}: {why}"));
            }
        }
        for (key, value) in tags(set, "resources_") {
            let name = key.replace('_', "/").replace("~2", "/");
            if let Err(why) = self.capacity.set_quantity(&name, value) {
                self.faults.push(format!("ignoring the tag {TAG_PREFIX}resources_{key}: {why}"));
            }
        }
    }

    fn add_pool(&mut self, pool: &Pool, size: Size) {
        let model = &pool.model.properties;
        self.capacity.pods = model.max_pods.map_or(self.capacity.pods, Into::into);
        self.label(&POOL_LABELS, &pool.spec.name.pool);
        self.label_gpus(size);
        for (key, value) in [("mode", &model.mode.to_lowercase()), ("os-sku", &model.os_sku)] {
            if !value.is_empty() {
                self.label(&[&format!("kubernetes.azure.com/{key}")], value);
            }
        }
        for (key, value) in &model.node_labels {
            self.label(&[key], value.as_deref().unwrap_or_default());
        }
        for text in &model.node_taints {
            let added = text.split_once(':').and_then(|(pair, effect)| {
                let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
                self.taint(key, value, effect)
            });
            if added.is_none() {
                self.faults.push(format!(
                    "ignoring the taint {text:?}: write it like KEY=VALUE:NoSchedule"
                ));
            }
        }
    }
}
