//! Node groups and their instances.

use std::sync::Arc;
use std::time::Duration;

use crate::{Labels, Node, Pod, Resources, Sym, Taint, Time, api, duration, keys, pod::Detail};

use super::ProviderError;

/// A group's name, unique within its provider.
pub type GroupId = Sym;

/// One reading of all groups.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GroupListing {
    /// The groups that were read.
    pub groups: Vec<NodeGroup>,
    /// The groups that exist but could not be read. They are left alone until they can be.
    pub unreadable: Vec<(GroupId, ProviderError)>,
    /// The node label whose value names a node's kind of GPU.
    pub gpu_label: Option<Sym>,
}

/// The groups that exist, of which some may have yet to be read.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Discovery {
    /// What was read along the way.
    pub listing: GroupListing,
    /// The groups that [`CloudProvider::group`](super::CloudProvider::group) must read.
    pub unread: Vec<GroupId>,
}

impl Discovery {
    /// A listing, and the groups that it leaves out.
    pub fn new(listing: GroupListing, unread: Vec<GroupId>) -> Self {
        Self { listing, unread }
    }
}

/// A set of like machines that is resized as one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeGroup {
    /// Its name.
    pub id: GroupId,
    /// The smallest size allowed.
    pub min_size: u32,
    /// The largest size allowed.
    pub max_size: u32,
    /// The size that the cloud aims for. It counts instances that are being created or have failed,
    /// and not those that are being deleted.
    pub target_size: u32,
    /// Its instances.
    pub instances: Vec<Instance>,
    /// Its own settings.
    pub options: GroupOptions,
    /// Why the latest increase failed after it was accepted, where no instance can carry that. It is
    /// reported until the next increase. The part of the target that has no instance is given up.
    pub failure: Option<Failure>,
    /// The deletions that would be refused now, or would be unsafe. Their nodes are not drained.
    pub holds: Vec<Hold>,
}

/// A reason not to delete an instance, known before its node is drained.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hold {
    /// Its [`Instance::id`]. `None` for every instance of the group.
    pub instance: Option<Sym>,
    /// Why, for people: `the role lacks update on machinedeployments/scale`.
    pub why: Sym,
}

impl Hold {
    /// A hold on one instance, or with `None` on all.
    pub fn new(instance: Option<Sym>, why: Sym) -> Self {
        Self { instance, why }
    }
}

/// A machine, or the cloud's promise of one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    /// The `spec.providerID` that its node has or will have.
    pub id: Sym,
    /// Its state.
    pub state: InstanceState,
}

impl Instance {
    /// An instance in this state.
    pub fn new(id: Sym, state: InstanceState) -> Self {
        Self { id, state }
    }
}

/// The state of an instance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum InstanceState {
    /// On its way.
    Creating,
    /// Up, or of unknown state.
    Running,
    /// Going away.
    Deleting,
    /// It could not be created, and should be deleted.
    Failed(Failure),
}

/// An instance that differs from what its group now launches.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Drift {
    /// Its [`Instance::id`].
    pub instance: Sym,
    /// What differs, for people: `its launch template is version 3, and the group's is 4`.
    pub why: Sym,
}

impl Drift {
    /// An instance, and what differs.
    pub fn new(instance: Sym, why: Sym) -> Self {
        Self { instance, why }
    }
}

/// The cloud's notice that it will take an instance away.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interruption {
    /// Its [`Instance::id`].
    pub instance: Sym,
    /// When, if the cloud says.
    pub deadline: Option<Time>,
    /// Why, for people: `the spot instance is being reclaimed`.
    pub why: Sym,
    /// Whether the cloud launches a replacement by itself, within the target size, and then deletes
    /// this instance. Its node is then only drained, and the replacement is counted on.
    pub is_replaced_by_cloud: bool,
}

impl Interruption {
    /// A notice for an instance.
    pub fn new(instance: Sym, deadline: Option<Time>, why: Sym) -> Self {
        Self { instance, deadline, why, is_replaced_by_cloud: false }
    }
}

/// Why the cloud could not create a machine.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Failure {
    /// The cloud's code.
    pub code: String,
    /// The cloud's words.
    pub message: String,
    /// Whether capacity or quota ran out.
    pub out_of_resources: bool,
}

/// An instance to delete.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct InstanceRef {
    /// Its [`Instance::id`].
    pub id: Sym,
    /// Its node, drained, if it ever registered.
    pub node: Option<Arc<Node>>,
}

/// Settings of one group. Each that is `None` follows the flag of the same meaning.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GroupOptions {
    /// `--scale-down-utilization-threshold`.
    pub utilization_threshold: Option<f64>,
    /// `--scale-down-gpu-utilization-threshold`.
    pub gpu_utilization_threshold: Option<f64>,
    /// `--scale-down-unneeded-time`.
    pub unneeded_time: Option<Duration>,
    /// `--scale-down-unready-time`.
    pub unready_time: Option<Duration>,
    /// `--max-node-provision-time`.
    pub max_provision_time: Option<Duration>,
    /// `--max-node-startup-time`.
    pub max_startup_time: Option<Duration>,
    /// `--ignore-daemonsets-utilization`.
    pub ignore_daemon_sets_utilization: Option<bool>,
    /// Whether the group is only ever empty or at its maximum.
    pub zero_or_max: bool,
}

impl GroupOptions {
    /// Sets an option by the key that cloud tags use, such as `scaledownunneededtime`. An unknown key
    /// or a bad value changes nothing, and gives a sentence to warn with.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let ratio = || {
            let ratio = value.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
            ratio.ok_or_else(|| format!("{key}: {value:?} is not a number from 0 to 1"))
        };
        let time = || duration::parse(value).map_err(|error| format!("{key}: {error}"));
        match key.to_ascii_lowercase().as_str() {
            "scaledownutilizationthreshold" => self.utilization_threshold = Some(ratio()?),
            "scaledowngpuutilizationthreshold" => self.gpu_utilization_threshold = Some(ratio()?),
            "scaledownunneededtime" => self.unneeded_time = Some(time()?),
            "scaledownunreadytime" => self.unready_time = Some(time()?),
            "maxnodeprovisiontime" => self.max_provision_time = Some(time()?),
            "maxnodestartuptime" => self.max_startup_time = Some(time()?),
            "ignoredaemonsetsutilization" => {
                let parsed = super::settings::parse_bool(value);
                self.ignore_daemon_sets_utilization =
                    Some(parsed.ok_or_else(|| format!("{key}: {value:?} is not true or false"))?);
            }
            _ => return Err(format!("{key} is not a node group option")),
        }
        Ok(())
    }
}

/// What a new node of a group looks like.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template {
    /// The node.
    pub node: Node,
    /// The pods that it starts with. A provider lists only static pods: DaemonSets are added later.
    pub pods: Vec<Arc<Pod>>,
}

impl Template {
    /// A ready node with no pods, all of whose capacity is allocatable.
    pub fn new(mut labels: Labels, taints: Vec<Taint>, capacity: Resources) -> Self {
        labels.insert(keys::HOSTNAME, "template");
        let allocatable = capacity.clone();
        let node = Node {
            name: "template".into(),
            labels,
            taints,
            capacity,
            allocatable,
            ready: true,
            ..Node::default()
        };
        Self { node, pods: Vec::new() }
    }

    /// Declares how many volumes each CSI driver can attach. That counts until the group has a node
    /// whose CSINode says so.
    #[must_use]
    pub fn with_volume_limits(mut self, limits: &[(&str, u32)]) -> Self {
        let limits: Vec<_> =
            limits.iter().map(|(driver, most)| format!("{driver}={most}")).collect();
        if !limits.is_empty() {
            self.node.annotations.insert(keys::VOLUME_LIMITS, limits.join(","));
        }
        self
    }

    /// The limits that were declared, by CSI driver.
    pub fn volume_limits(&self) -> Vec<(Sym, usize)> {
        let items = self.node.annotations.get(keys::VOLUME_LIMITS).unwrap_or_default().split(',');
        let pairs = items.filter_map(|item| item.split_once('='));
        pairs.filter_map(|(driver, most)| Some((driver.into(), most.parse().ok()?))).collect()
    }

    /// Adds the static kube-proxy pod, of 100 millicores, that cloud images run.
    #[must_use]
    pub fn with_kube_proxy(mut self) -> Self {
        let mut source = api::Pod::default();
        source.metadata.name = "kube-proxy".to_owned();
        source.metadata.namespace = "kube-system".to_owned();
        source.metadata.annotations.insert(keys::MIRROR.to_owned(), String::new());
        let mut container = api::Container::default();
        container
            .resources
            .requests
            .insert("cpu".to_owned(), api::Quantity { text: "100m".to_owned() });
        source.spec.containers.push(container);
        self.pods.push(Arc::new(Pod::from_api(&source, Detail::Compact)));
        self
    }

    /// What is left for other pods.
    pub fn free(&self) -> Resources {
        let mut free = self.node.allocatable.clone();
        self.pods.iter().for_each(|pod| free -= &pod.class.requests);
        free
    }
}
