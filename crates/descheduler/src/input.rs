//! What a pass is told, besides the snapshot.

use bellows_core::extender::Verdicts;
use bellows_core::{Resources, Sym, Time};
use rustc_hash::{FxHashMap, FxHashSet};

/// Everything outside the cluster that a pass depends on.
pub struct Input<'a> {
    /// The current time.
    pub now: Time,
    /// What scheduler extenders have said.
    pub verdicts: &'a Verdicts,
    /// What has been measured.
    pub usage: &'a Usage,
    /// The autoscaler's intentions, when the pass runs in its loop.
    pub autoscaler: Option<&'a Autoscaler>,
    /// The feature gate `EvictionsInBackground`.
    pub background_evictions: bool,
}

/// What the autoscaler intends, whether or not taints show it yet.
#[derive(Debug, Clone, Default)]
pub struct Autoscaler {
    /// Nodes that it is draining, or is about to.
    pub leaving: FxHashSet<Sym>,
    /// Nodes that it could do without.
    pub unneeded: FxHashSet<Sym>,
}

/// The measurements that a policy needs before each pass.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct UsageNeeds {
    /// Whether it needs the metrics API.
    pub metrics_api: bool,
    /// Its Prometheus queries.
    pub queries: Vec<String>,
}

/// Measurements. One that failed is left out, and the plugins that need it evict nothing.
#[derive(Debug, Clone, Default)]
pub struct Usage {
    /// From the metrics API.
    pub measured: Option<Measured>,
    /// By Prometheus query and node: the share in use, from 0 to 1.
    pub shares: FxHashMap<String, FxHashMap<Sym, f64>>,
}

/// CPU and memory in use.
#[derive(Debug, Clone, Default)]
pub struct Measured {
    /// By node.
    pub nodes: FxHashMap<Sym, Resources>,
    /// By namespace and pod.
    pub pods: FxHashMap<(Sym, Box<str>), Resources>,
}

/// Takes the measurements that a policy needs.
#[async_trait::async_trait]
pub trait UsageSource: Send + Sync {
    /// Whatever could be measured, within the implementation's timeouts.
    async fn read(&self) -> Usage;
}
