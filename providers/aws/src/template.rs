//! What a group's next node will look like.

use std::time::Duration;

use bellows_core::provider::{ErrorKind, ProviderError, Template, TemplateProcessor};
use bellows_core::{Labels, Resources, keys};

use crate::cache::Cache;
use crate::eks::ManagedGroup;
use crate::group::Group;
use crate::launch::Launch;
use crate::machine::Machine;
use crate::sdk::Sdk;

pub(crate) const EBS_ZONE: &str = "topology.ebs.csi.aws.com/zone";
const PODS: i64 = 110;

pub(crate) struct Templates {
    machines: Cache<Launch, Machine>,
    managed_groups: Cache<(String, String), ManagedGroup>,
}

impl Templates {
    pub fn new() -> Self {
        Self {
            machines: Cache::new(Duration::from_secs(20 * 60)),
            managed_groups: Cache::new(Duration::from_secs(6 * 60)),
        }
    }

    pub async fn of(
        &self,
        sdk: &Sdk,
        group: &Group,
        warn: &(dyn Fn(&str) + Sync),
    ) -> Result<Option<Template>, ProviderError> {
        let load = sdk.machine(&group.name, &group.launch);
        let machine = self.machines.get_or_load(group.launch.clone(), load).await?;
        let mut labels = well_known_labels(&machine, &sdk.region, group.zones.first());
        group.tags.labels().for_each(|(key, value)| labels.insert(key, value));
        let mut taints = group.tags.taints(warn);
        let mut capacity = capacity(&machine);
        group.tags.set_resources(&mut capacity, warn);

        if let Some((cluster, name)) = labels.get("cluster-name").zip(labels.get("nodegroup-name"))
        {
            let managed = self.managed_group(sdk, cluster, name, warn).await?;
            managed.labels.into_iter().for_each(|(key, value)| labels.insert(key, value));
            taints.retain(|own| {
                !managed.taints.iter().any(|it| it.key == own.key && it.effect == own.effect)
            });
            taints.extend(managed.taints);
            managed.tags.set_resources(&mut capacity, warn);
        }
        if capacity.cpu <= 0 || capacity.memory <= 0 {
            warn("a node's CPU or memory is unknown: give both in node-template/resources tags");
            return Ok(None);
        }
        Ok(Some(Template::new(labels, taints, capacity).with_kube_proxy()))
    }

    /// The right to ask is optional, so a refusal leaves the tags to speak alone. An outage must
    /// not: a template without its taints would buy nodes for pods that cannot use them.
    async fn managed_group(
        &self,
        sdk: &Sdk,
        cluster: &str,
        name: &str,
        warn: &(dyn Fn(&str) + Sync),
    ) -> Result<ManagedGroup, ProviderError> {
        let load = async {
            match sdk.managed_group(cluster, name).await {
                Err(error) if error.kind == ErrorKind::Refused => {
                    warn(&format!("its labels and taints are taken from tags alone: {error}"));
                    Ok(ManagedGroup::default())
                }
                answer => answer,
            }
        };
        self.managed_groups.get_or_load((cluster.to_owned(), name.to_owned()), load).await
    }
}

/// The region is the client's: a Local Zone's name, less its last letter, is not one.
fn well_known_labels(machine: &Machine, region: &str, zone: Option<&String>) -> Labels {
    let zone = zone.map(String::as_str);
    let labels = [
        (keys::ARCH, Some(if machine.arm { "arm64" } else { "amd64" })),
        (keys::OS, Some("linux")),
        (keys::INSTANCE_TYPE, machine.instance_type.as_deref()),
        (keys::REGION, Some(region)),
        (keys::ZONE, zone),
        (EBS_ZONE, zone),
    ];
    labels.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn capacity(machine: &Machine) -> Resources {
    let mut capacity = Resources::default();
    capacity.cpu = i64::from(machine.cpus) * 1000;
    capacity.memory = machine.memory_mib.saturating_mul(1 << 20);
    capacity.pods = PODS;
    capacity.set(keys::NVIDIA_GPU, machine.gpus.into());
    capacity
}

/// Gives a template that was copied from a real node the declared resources that the node lacks,
/// such as devices whose plugin has yet to start.
pub(crate) struct DeclaredResources;

impl TemplateProcessor for DeclaredResources {
    fn process(&self, template: &mut Template, declared: Option<&Template>) {
        let Some(declared) = declared else { return };
        let node = &mut template.node;
        for (name, amount) in declared.node.capacity.iter() {
            if node.capacity.get(name) == 0 {
                node.capacity.set(name, amount);
                node.allocatable.set(name, amount);
            }
        }
    }
}
