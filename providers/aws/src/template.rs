//! What a group's next node will look like.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{ProviderError, Template, TemplateProcessor};
use bellows_core::{Labels, Resources, keys};

use crate::background::Background;
use crate::cache::Cache;
use crate::eks::ManagedGroup;
use crate::group::Group;
use crate::launch::Launch;
use crate::machine::Machine;
use crate::sdk::Sdk;
use crate::tags::PREFIX;

pub(crate) const EBS_ZONE: &str = "topology.ebs.csi.aws.com/zone";
const PODS: i64 = 110;
/// How long EKS's first answer is waited for.
const EKS_PATIENCE: Duration = Duration::from_secs(5);
/// Nodes still get the older name of each of these labels.
const BETA_LABELS: [(&str, &str); 5] = [
    (keys::ARCH, "beta.kubernetes.io/arch"),
    (keys::OS, "beta.kubernetes.io/os"),
    (keys::INSTANCE_TYPE, "beta.kubernetes.io/instance-type"),
    (keys::REGION, keys::BETA_REGION),
    (keys::ZONE, keys::BETA_ZONE),
];

pub(crate) struct Templates {
    machines: Cache<Launch, Machine>,
    managed_groups: Background<(String, String), ManagedGroup>,
}

impl Templates {
    pub fn new() -> Self {
        Self {
            machines: Cache::new(Duration::from_secs(20 * 60)),
            managed_groups: Background::new(Duration::from_secs(6 * 60), EKS_PATIENCE),
        }
    }

    /// Forgets what rests on another version of the launch template.
    pub fn expect_version(&self, launch: &Launch, version: i64) {
        let known = self.machines.get(launch).and_then(|machine| machine.template_version);
        if known.is_some_and(|known| known != version) {
            self.machines.remove(launch);
        }
    }

    pub async fn of(
        &self,
        sdk: &Arc<Sdk>,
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

        if let Some(managed) = self.managed_group(sdk, group).await {
            managed.labels.into_iter().for_each(|(key, value)| labels.insert(key, value));
            taints.retain(|own| {
                !managed.taints.iter().any(|it| it.key == own.key && it.effect == own.effect)
            });
            taints.extend(managed.taints);
            managed.tags.set_resources(&mut capacity, warn);
        }
        for (key, beta) in BETA_LABELS {
            if let Some(value) = labels.get(key).filter(|_| labels.get(beta).is_none()) {
                labels.insert(beta, value.to_owned());
            }
        }
        if capacity.cpu <= 0 || capacity.memory <= 0 {
            warn(&format!(
                "it cannot grow from zero, because a new node's size is unknown: add the tags \
                 {PREFIX}resources/cpu and {PREFIX}resources/memory"
            ));
            return Ok(None);
        }
        Ok(Some(Template::new(labels, taints, capacity).with_kube_proxy()))
    }

    /// The right to ask is optional, and a private cluster may have no route to EKS. Its last answer
    /// outlasts an outage, since a template without its taints buys nodes that pods cannot use.
    async fn managed_group(&self, sdk: &Arc<Sdk>, group: &Group) -> Option<ManagedGroup> {
        const LOSS: &str = "managed node groups have only the labels and taints of their tags";
        let key = group.tags.managed_group()?;
        let (client, (cluster, name)) = (sdk.clone(), key.clone());
        let load = async move { client.managed_group(&cluster, &name).await };
        let answer = self.managed_groups.get(key, load).await?;
        answer.inspect_err(|error| sdk.warnings.lost(LOSS, error)).ok()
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
/// such as devices whose plugin has yet to start. What the node lists as zero stays so.
pub(crate) struct DeclaredResources;

impl TemplateProcessor for DeclaredResources {
    fn process(&self, template: &mut Template, declared: Option<&Template>) {
        let Some(declared) = declared else { return };
        let node = &mut template.node;
        // GPUs that are shared or partitioned go by other names, such as nvidia.com/mig-1g.5gb.
        let offers_gpus = node.capacity.extended().iter().any(|it| it.0.starts_with("nvidia.com/"));
        for (name, amount) in declared.node.capacity.iter() {
            let is_known = node.capacity.get(name) != 0
                || node.zero_resources.iter().any(|listed| *listed == name)
                || (name == keys::NVIDIA_GPU && offers_gpus);
            if !is_known {
                node.capacity.set(name, amount);
                node.allocatable.set(name, amount);
            }
        }
    }
}
