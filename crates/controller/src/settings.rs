//! The user's settings. Each field names the flag that sets it, and defaults as that flag does.

use std::time::Duration;

/// Everything that the controller is told by flags.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    /// What to decide.
    pub planner: bellows_planner::Settings,
    /// How to empty a node.
    pub drain: DrainSettings,
    /// `--namespace`, where the priority expander's ConfigMap is.
    pub namespace: String,
    /// `--scan-interval`: how often the cloud is read and scale-down is planned. Scale-up does not wait for it.
    pub scan_interval: Duration,
    /// `--write-status-configmap`. Without it, nothing survives a restart.
    pub write_status: bool,
    /// `--dry-run`: plans are logged and observed, and nothing is written.
    pub dry_run: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            planner: bellows_planner::Settings::default(),
            drain: DrainSettings::default(),
            namespace: "kube-system".to_owned(),
            scan_interval: Duration::from_secs(10),
            write_status: true,
            dry_run: false,
        }
    }
}

/// How to empty a node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DrainSettings {
    /// `--max-graceful-termination-sec`.
    pub max_grace_seconds: i64,
    /// `--drain-priority-config`, as (priority, grace seconds) in any order. If there is any, it
    /// replaces `max_grace_seconds`, and pods are evicted from the lowest step up.
    pub priority_steps: Vec<(i32, i64)>,
    /// `--max-pod-eviction-time`.
    pub max_eviction_time: Duration,
    /// `--daemonset-eviction-for-empty-nodes`.
    pub evict_daemons_on_empty: bool,
    /// `--daemonset-eviction-for-occupied-nodes`.
    pub evict_daemons_on_occupied: bool,
    /// `--node-delete-delay-after-taint`.
    pub delay_after_taint: Duration,
    /// `--node-deletion-delay-timeout`.
    pub deletion_delay_timeout: Duration,
    /// `--node-deletion-batcher-interval`: how long a drained node waits for others of its group.
    pub deletion_batch_interval: Duration,
}

impl Default for DrainSettings {
    fn default() -> Self {
        Self {
            max_grace_seconds: 600,
            priority_steps: Vec::new(),
            max_eviction_time: Duration::from_secs(120),
            evict_daemons_on_empty: false,
            evict_daemons_on_occupied: true,
            delay_after_taint: Duration::from_secs(5),
            deletion_delay_timeout: Duration::from_secs(120),
            deletion_batch_interval: Duration::ZERO,
        }
    }
}
