//! The user's policy. Each field names the flag that sets it, and defaults as that flag does.

mod demand;
mod disruption;
mod expanders;
mod prices;
mod replacement;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::Kind;
use bellows_core::devices::DevicePool;
use bellows_core::provider::GroupOptions;

pub use demand::DemandSettings;
pub use disruption::{
    Amount, ConsolidationSettings, DisruptionSettings, GroupPattern, NodeBudget, RemovalReason,
    Window,
};
pub use expanders::{Expander, ExpanderError, Expanders};
pub use prices::{InstancePrice, PriceList};
pub use replacement::{InterruptionSettings, RepairCondition, SurgeSettings};

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

/// Everything that the planner is told by flags and the `--config` file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    /// When and what to buy.
    pub scale_up: ScaleUpSettings,
    /// When and what to remove.
    pub scale_down: ScaleDownSettings,
    /// Which pods count.
    pub pods: PodSettings,
    /// Limits on the whole cluster.
    pub limits: Limits,
    /// When nodes, groups and the cluster count as sick.
    pub health: HealthSettings,
    /// What a group has where its own options are silent.
    pub group_defaults: GroupSettings,
    /// Whether and when to replace nodes with better ones.
    pub consolidation: ConsolidationSettings,
    /// How much voluntary disruption is allowed, and when.
    pub disruption: DisruptionSettings,
    /// Prices for groups that the provider has none for.
    pub prices: PriceList,
    /// Which objects may ask for room or limit it.
    pub demand: DemandSettings,
    /// Devices for groups whose nodes have yet to show any.
    pub devices: Vec<DeclaredDevices>,
    /// Whether to replace the nodes that the provider says have drifted.
    pub drift: bool,
    /// The conditions for which to replace a node.
    pub repair: Vec<RepairCondition>,
    /// How to tell that the cloud will take a node away.
    pub interruption: InterruptionSettings,
    /// Whether pods may move without downtime.
    pub surge: SurgeSettings,
    /// `--dry-run`: no scale-up is made, so none starts `--scale-down-delay-after-add`.
    pub dry_run: bool,
}

impl Settings {
    /// The kinds to watch for the features that are on.
    pub fn watches(&self) -> Vec<&'static Kind> {
        let demand = &self.demand;
        let buffers = demand.buffer_controller || demand.buffer_injection;
        let kinds = [
            (&Kind::PROVISIONING_REQUEST, demand.requests),
            (&Kind::POD_TEMPLATE, demand.requests || buffers),
            (&Kind::CAPACITY_BUFFER, buffers),
            (&Kind::DEPLOYMENT, demand.buffer_controller || self.surge.enabled),
            (&Kind::RESOURCE_QUOTA, demand.buffer_controller),
            (&Kind::CAPACITY_QUOTA, demand.quotas),
        ];
        kinds.into_iter().filter_map(|(kind, is_on)| is_on.then_some(kind)).collect()
    }
}

/// The devices that the user says each node of some groups will publish.
#[derive(Debug, Clone, PartialEq)]
pub struct DeclaredDevices {
    /// The groups.
    pub groups: Vec<GroupPattern>,
    /// One driver's devices.
    pub pool: Arc<DevicePool>,
}

/// When and what to buy.
#[derive(Debug, Clone, PartialEq)]
pub struct ScaleUpSettings {
    /// `--expander`.
    pub expanders: Expanders,
    /// `--new-pod-scale-up-delay`.
    pub new_pod_delay: Duration,
    /// `--scale-up-from-zero`.
    pub from_zero: bool,
    /// `--max-nodes-per-scaleup`, for each group in one plan; zero is no limit.
    pub max_nodes_per_scale_up: u32,
    /// `--balance-similar-node-groups`.
    pub balance_similar_groups: bool,
    /// `--enforce-node-group-min-size`.
    pub enforce_min_size: bool,
    /// `--scale-from-unschedulable`: a cordoned node may serve as its group's template.
    pub from_unschedulable: bool,
    /// `--node-info-cache-expire-time`: how long a template outlives the node that it was learned from.
    pub template_lifetime: Duration,
}

impl Default for ScaleUpSettings {
    fn default() -> Self {
        Self {
            expanders: Expanders(vec![Expander::LeastWaste]),
            new_pod_delay: Duration::ZERO,
            from_zero: true,
            max_nodes_per_scale_up: 1000,
            balance_similar_groups: false,
            enforce_min_size: false,
            from_unschedulable: false,
            template_lifetime: minutes(87_600 * 60),
        }
    }
}

/// When and what to remove.
#[derive(Debug, Clone, PartialEq)]
pub struct ScaleDownSettings {
    /// `--scale-down-enabled`.
    pub enabled: bool,
    /// `--scale-down-unready-enabled`.
    pub unready_enabled: bool,
    /// `--scale-down-delay-after-add`.
    pub delay_after_add: Duration,
    /// `--scale-down-delay-after-delete`.
    pub delay_after_delete: Duration,
    /// `--scale-down-delay-after-failure`.
    pub delay_after_failure: Duration,
    /// `--scale-down-delay-type-local`: those delays hold for each group on its own.
    pub delays_per_group: bool,
    /// `--ignore-mirror-pods-utilization`.
    pub ignore_mirror_pods_utilization: bool,
    /// `--unremovable-node-recheck-timeout`.
    pub unremovable_recheck: Duration,
    /// `--max-bulk-soft-taint-count`; zero turns soft taints off.
    pub max_soft_taints: usize,
    /// `--max-scale-down-parallelism`.
    pub max_parallel_removals: usize,
    /// `--max-drain-parallelism`.
    pub max_parallel_drains: usize,
    /// `--max-empty-bulk-delete`, if it was given.
    pub max_parallel_empty: Option<usize>,
    /// `--cordon-node-before-terminating`.
    pub cordon: bool,
    /// `--skip-nodes-with-system-pods`.
    pub skip_system_pods: bool,
    /// `--blocking-system-pod-distruption-timeout`.
    pub system_pod_timeout: Duration,
    /// `--skip-nodes-with-local-storage`.
    pub skip_local_storage: bool,
    /// `--skip-nodes-with-custom-controller-pods`.
    pub skip_custom_controller_pods: bool,
    /// `--min-replica-count`.
    pub min_replicas: i64,
}

impl Default for ScaleDownSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            unready_enabled: true,
            delay_after_add: minutes(10),
            delay_after_delete: Duration::ZERO,
            delay_after_failure: minutes(3),
            delays_per_group: false,
            ignore_mirror_pods_utilization: false,
            unremovable_recheck: minutes(5),
            max_soft_taints: 10,
            max_parallel_removals: 10,
            max_parallel_drains: 1,
            max_parallel_empty: None,
            cordon: true,
            skip_system_pods: true,
            system_pod_timeout: minutes(60),
            skip_local_storage: true,
            skip_custom_controller_pods: true,
            min_replicas: 0,
        }
    }
}

/// Which pods count.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PodSettings {
    /// `--expendable-pods-priority-cutoff`: pods below it buy no node and keep none.
    pub expendable_below: i32,
    /// `--bypassed-scheduler-names`: their pods count as pending before they are marked so.
    pub bypassed_schedulers: Vec<String>,
    /// `--allowed-scheduler-names`: if any, only their pending pods count.
    pub allowed_schedulers: Vec<String>,
}

impl Default for PodSettings {
    fn default() -> Self {
        Self {
            expendable_below: -10,
            bypassed_schedulers: Vec::new(),
            allowed_schedulers: Vec::new(),
        }
    }
}

/// Limits on the whole cluster, nodes outside all groups included.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Limits {
    /// `--max-nodes-total`; zero is no limit.
    pub max_nodes: u32,
    /// `--cores-total`.
    pub cores: RangeInclusive<i64>,
    /// `--memory-total`, in GiB.
    pub memory_gib: RangeInclusive<i64>,
    /// `--gpu-total`, by the value of the provider's GPU label.
    pub gpus: Vec<(String, RangeInclusive<i64>)>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_nodes: 0, cores: 0..=320_000, memory_gib: 0..=6_400_000, gpus: Vec::new() }
    }
}

/// When nodes, groups and the cluster count as sick, and what is done about it.
#[derive(Debug, Clone, PartialEq)]
pub struct HealthSettings {
    /// `--max-total-unready-percentage`.
    pub max_unready_percentage: f64,
    /// `--ok-total-unready-count`.
    pub ok_unready_count: u32,
    /// Leaves nodes outside all groups out of the cluster's health.
    pub ignore_unmanaged_nodes: bool,
    /// `--initial-node-group-backoff-duration`.
    pub initial_backoff: Duration,
    /// `--max-node-group-backoff-duration`.
    pub max_backoff: Duration,
    /// `--node-group-backoff-reset-timeout`.
    pub backoff_reset: Duration,
    /// `--force-delete-unregistered-nodes`: even below a group's minimum.
    pub force_delete_unregistered: bool,
    /// `--force-delete-failed-nodes`: even below a group's minimum.
    pub force_delete_failed: bool,
    /// `--startup-taint` and `--ignore-taint`.
    pub startup_taints: Vec<String>,
    /// `--startup-taint-prefix`.
    pub startup_taint_prefixes: Vec<String>,
    /// `--status-taint`.
    pub status_taints: Vec<String>,
}

impl Default for HealthSettings {
    fn default() -> Self {
        Self {
            max_unready_percentage: 45.0,
            ok_unready_count: 3,
            ignore_unmanaged_nodes: false,
            initial_backoff: minutes(5),
            max_backoff: minutes(30),
            backoff_reset: minutes(180),
            force_delete_unregistered: false,
            force_delete_failed: false,
            startup_taints: Vec::new(),
            startup_taint_prefixes: Vec::new(),
            status_taints: Vec::new(),
        }
    }
}

/// The settings that a group may override.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GroupSettings {
    /// `--scale-down-utilization-threshold`.
    pub utilization_threshold: f64,
    /// `--scale-down-gpu-utilization-threshold`.
    pub gpu_utilization_threshold: f64,
    /// `--scale-down-unneeded-time`.
    pub unneeded_time: Duration,
    /// `--scale-down-unready-time`.
    pub unready_time: Duration,
    /// `--max-node-provision-time`.
    pub max_provision_time: Duration,
    /// `--max-node-startup-time`.
    pub max_startup_time: Duration,
    /// `--ignore-daemonsets-utilization`.
    pub ignore_daemon_sets_utilization: bool,
}

impl Default for GroupSettings {
    fn default() -> Self {
        Self {
            utilization_threshold: 0.5,
            gpu_utilization_threshold: 0.5,
            unneeded_time: minutes(10),
            unready_time: minutes(20),
            max_provision_time: minutes(15),
            max_startup_time: minutes(15),
            ignore_daemon_sets_utilization: false,
        }
    }
}

impl GroupSettings {
    /// These settings as options with every one set, which is how providers are told the defaults.
    pub fn as_options(&self) -> GroupOptions {
        GroupOptions {
            utilization_threshold: Some(self.utilization_threshold),
            gpu_utilization_threshold: Some(self.gpu_utilization_threshold),
            unneeded_time: Some(self.unneeded_time),
            unready_time: Some(self.unready_time),
            max_provision_time: Some(self.max_provision_time),
            max_startup_time: Some(self.max_startup_time),
            ignore_daemon_sets_utilization: Some(self.ignore_daemon_sets_utilization),
            zero_or_max: false,
        }
    }

    pub(crate) fn overridden_by(&self, own: &GroupOptions) -> Self {
        Self {
            utilization_threshold: own.utilization_threshold.unwrap_or(self.utilization_threshold),
            gpu_utilization_threshold: own
                .gpu_utilization_threshold
                .unwrap_or(self.gpu_utilization_threshold),
            unneeded_time: own.unneeded_time.unwrap_or(self.unneeded_time),
            unready_time: own.unready_time.unwrap_or(self.unready_time),
            max_provision_time: own.max_provision_time.unwrap_or(self.max_provision_time),
            max_startup_time: own.max_startup_time.unwrap_or(self.max_startup_time),
            ignore_daemon_sets_utilization: own
                .ignore_daemon_sets_utilization
                .unwrap_or(self.ignore_daemon_sets_utilization),
        }
    }
}
