//! One profile, as the filters and scores read it.

use bellows_core::pod::SpreadConstraint;
use bellows_core::{NodeSelector, NodeSelectorTerm, Resources, Sym, keys};

use super::{ExtenderConfig, Plugin};

#[derive(Debug)]
pub(crate) struct Profile {
    /// By [`Plugin`].
    pub(super) filters: [bool; Plugin::ALL.len()],
    /// By [`Plugin`]; zero for one that does not score.
    pub(super) weights: [i64; Plugin::ALL.len()],
    pub(super) custom_filters: Vec<Sym>,
    pub(super) missing_filters: Vec<Sym>,
    pub(super) extenders: Vec<ExtenderConfig>,
    pub fit: Fit,
    pub balanced_resources: Vec<Sym>,
    pub added_required: Option<NodeSelector>,
    pub added_preferred: Vec<(i32, NodeSelectorTerm)>,
    pub hard_affinity_weight: i64,
    pub ignores_existing_preferences: bool,
    /// For pods with no constraints of their own. The selectors are filled in for each pod.
    pub default_spread: Vec<SpreadConstraint>,
    pub spreads_by_system_default: bool,
}

/// The arguments of NodeResourcesFit.
#[derive(Debug)]
pub(crate) struct Fit {
    pub(super) ignored: Vec<String>,
    pub(super) ignored_groups: Vec<String>,
    pub strategy: Strategy,
    /// What is scored, with weights.
    pub resources: Vec<(Sym, i64)>,
}

#[derive(Debug)]
pub(crate) enum Strategy {
    LeastAllocated,
    MostAllocated,
    /// Points of utilization and score, both from 0 to 100, in order of utilization.
    Ratio(Vec<(i64, i64)>),
}

impl Default for Profile {
    fn default() -> Self {
        let spread = |key: &str, max_skew| SpreadConstraint {
            selector: None,
            topology_key: key.into(),
            max_skew,
            min_domains: 1,
            required: false,
            honor_node_affinity: true,
            honor_taints: false,
        };
        Self {
            filters: [true; Plugin::ALL.len()],
            weights: Plugin::ALL.map(Plugin::default_weight),
            custom_filters: Vec::new(),
            missing_filters: Vec::new(),
            extenders: Vec::new(),
            fit: Fit {
                ignored: Vec::new(),
                ignored_groups: Vec::new(),
                strategy: Strategy::LeastAllocated,
                resources: vec![("cpu".into(), 1), ("memory".into(), 1)],
            },
            balanced_resources: vec!["cpu".into(), "memory".into()],
            added_required: None,
            added_preferred: Vec::new(),
            hard_affinity_weight: 1,
            ignores_existing_preferences: false,
            default_spread: vec![spread(keys::HOSTNAME, 3), spread(keys::ZONE, 5)],
            spreads_by_system_default: true,
        }
    }
}

impl Profile {
    #[inline]
    pub fn filters(&self, plugin: Plugin) -> bool {
        self.filters[plugin as usize]
    }

    pub fn weight(&self, plugin: Plugin) -> i64 {
        self.weights[plugin as usize]
    }

    pub fn enables(&self, custom_filter: &str) -> bool {
        self.custom_filters.iter().any(|name| *name == custom_filter)
    }
}

impl Fit {
    /// The requests less the ignored ones. Kubernetes' own resources cannot be ignored.
    pub fn checked(&self, requests: &Resources) -> Resources {
        let mut checked = requests.clone();
        for (name, _) in requests.extended() {
            if let Some((group, _)) = name.split_once('/')
                && !name.contains("kubernetes.io/")
                && (self.ignored.iter().any(|it| it == name.as_str())
                    || self.ignored_groups.iter().any(|it| it == group))
            {
                checked.set(name, 0);
            }
        }
        checked
    }
}
