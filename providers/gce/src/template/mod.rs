//! A new node, from a group's instance template and machine type.

mod devices;
mod kube_env;
mod machine;
mod overhead;

use bellows_core::devices::DevicePool;
use bellows_core::provider::Template;
use bellows_core::{Resources, keys, quantity};
use google_cloud_compute_v1::model::{
    InstanceGroupManager, InstanceProperties, MachineType, machine_type,
};

pub use self::devices::DeclaredDevices;
pub use self::kube_env::KubeEnv;
pub use self::machine::{accelerators, custom_machine, local_ssd_gib, machine_name};
use self::overhead::{GIB, Image, MIB};
use crate::names::region_of;

/// With this label, GPUs are published for claims and not as an extended resource.
const DRA_LABEL: &str = "cloud.google.com/gke-gpu-dra-driver";
/// Far more than any machine has.
const MOST_GPUS: i64 = 1024;
pub const GPU_LABEL: &str = "cloud.google.com/gke-accelerator";
pub const DISK_ZONE_LABEL: &str = "topology.gke.io/zone";

/// The template of the group's next instance. `versions` overrides `instanceTemplate`, and during a
/// canary the version without a size of its own takes what is left.
pub fn url(manager: &InstanceGroupManager) -> &str {
    let main = manager.versions.iter().find(|version| {
        version.target_size.as_ref().is_none_or(|size| size.fixed.or(size.percent).is_none())
    });
    let url = main.and_then(|version| version.instance_template.as_deref());
    url.or(manager.instance_template.as_deref()).unwrap_or_default()
}

/// The `kube-env` of the group's next instance. The group's own metadata overrides the template's.
pub fn kube_env(
    manager: &InstanceGroupManager,
    properties: &InstanceProperties,
) -> Result<KubeEnv, String> {
    const KEY: &str = "kube-env";
    let patch = manager.all_instances_config.as_ref().and_then(|all| all.properties.as_ref());
    let mut items = properties.metadata.iter().flat_map(|metadata| &metadata.items);
    let text = patch.and_then(|patch| patch.metadata.get(KEY)).or_else(|| {
        items.find(|item| item.key.as_deref() == Some(KEY)).and_then(|item| item.value.as_ref())
    });
    KubeEnv::parse(text.map_or("", String::as_str))
}

/// An error says what is wrong in `kube-env`. Values that are skipped are reported with its options.
pub fn build(
    zone: &str,
    properties: &InstanceProperties,
    machine: &MachineType,
    env: &KubeEnv,
) -> Result<Template, String> {
    let is_arm = machine.architecture == Some(machine_type::Architecture::Arm64);
    let arch = env.get("arch").filter(|arch| ["amd64", "arm64"].contains(arch));
    let arch = arch.unwrap_or(if is_arm { "arm64" } else { "amd64" });
    let os = env.get("os").unwrap_or("linux");
    let image = match (os, env.get("os_distribution")) {
        ("windows", _) => Image::Windows,
        ("linux", Some("ubuntu" | "ubuntu_containerd")) => Image::Ubuntu,
        ("linux", _) => Image::Cos { arm: arch == "arm64" },
        // Cluster Autoscaler refuses it too. A guess could buy Windows nodes for Linux pods.
        _ => return Err(format!("os is {os:?}, and must be linux or windows")),
    };

    let mut labels = env.labels(&mut Vec::new());
    for (stable, beta, value) in [
        (keys::OS, "beta.kubernetes.io/os", os),
        (keys::ARCH, "beta.kubernetes.io/arch", arch),
        (keys::INSTANCE_TYPE, "beta.kubernetes.io/instance-type", machine_name(properties)),
        (keys::REGION, keys::BETA_REGION, region_of(zone)),
        (keys::ZONE, keys::BETA_ZONE, zone),
    ] {
        labels.insert(stable, value);
        labels.insert(beta, value);
    }
    labels.insert(DISK_ZONE_LABEL, zone);

    let mut capacity = Resources::default();
    capacity.pods = 110;
    capacity.cpu = machine::visible_cpus(properties, machine) * 1000;
    capacity.memory = image.memory(i64::from(machine.memory_mb.unwrap_or(0)) * MIB);
    capacity.ephemeral_storage = ephemeral_storage(properties, env, image);
    let attached = accelerators(properties, machine).into_iter();
    let gpus: i64 = attached.filter(|(kind, _)| kind.starts_with("nvidia-")).map(|it| it.1).sum();
    let are_claimed = labels.get(DRA_LABEL) == Some("true");
    capacity.set(keys::NVIDIA_GPU, if are_claimed { 0 } else { gpus });
    env.add_extended_resources(&mut capacity, &mut Vec::new());

    let taints = env.taints(&mut Vec::new());
    let mut template = Template::new(labels, taints, capacity).with_kube_proxy();
    template.node.allocatable = allocatable(&template.node.capacity, env);
    if are_claimed && gpus > 0 {
        let pool = DevicePool::of_gpus("gpu.nvidia.com", gpus.min(MOST_GPUS) as usize);
        template.node.devices.push(pool.into());
    }
    Ok(template)
}

fn ephemeral_storage(properties: &InstanceProperties, env: &KubeEnv, image: Image) -> i64 {
    match env.local_ssd_count(&mut Vec::new()) {
        0 if env.get("BLOCK_EPH_STORAGE_BOOT_DISK") == Some("true") => 0,
        0 => {
            let boot = properties.disks.iter().find(|disk| disk.boot == Some(true));
            let size = boot.and_then(|disk| disk.initialize_params.as_ref()?.disk_size_gb);
            image.boot_disk(size.unwrap_or(0).max(0).saturating_mul(GIB))
        }
        count => image.local_ssds(count, local_ssd_gib(machine_name(properties)) * GIB),
    }
}

/// Without `kube_reserved`, nothing is known of the kubelet, and all is taken to be allocatable.
fn allocatable(capacity: &Resources, env: &KubeEnv) -> Resources {
    let mut allocatable = capacity.clone();
    let Some(reserved) = env.kube_reserved(&mut Vec::new()) else { return allocatable };
    let thresholds = env.list("evictionHard");
    let threshold = |signal: &str, whole: i64| {
        let (_, text) = thresholds.iter().find(|(name, _)| *name == signal)?;
        match text.strip_suffix('%') {
            Some(percent) => Some((whole as f64 * percent.parse::<f64>().ok()? / 100.0) as i64),
            None => quantity::parse(text).ok(),
        }
    };
    let (memory, disk) = (capacity.memory, capacity.ephemeral_storage);
    for (name, eviction) in [
        ("cpu", 0),
        ("memory", threshold("memory.available", memory).unwrap_or(100 * MIB)),
        ("ephemeral-storage", threshold("nodefs.available", disk).unwrap_or(disk / 10)),
    ] {
        let kept = reserved.get(name).max(0).saturating_add(eviction.max(0));
        allocatable.set(name, capacity.get(name).saturating_sub(kept).max(0));
    }
    allocatable
}
