//! Decides which node groups are alike, and so are kept the same size.

use super::Template;
use crate::{Resources, Sym, keys};

/// Tells whether two groups differ in nothing that matters, zone aside. It does no I/O.
pub trait NodeGroupSetComparator: Send + Sync {
    /// Whether the groups with these templates are alike.
    fn similar(&self, a: &Template, b: &Template) -> bool;
}

/// The flags that say which groups are alike. Each ratio is of the larger amount.
#[derive(Debug, Clone, PartialEq)]
pub struct BalancingSettings {
    /// `--balancing-ignore-label`.
    pub ignored_labels: Vec<String>,
    /// `--memory-difference-ratio`.
    pub memory_ratio: f64,
    /// `--max-allocatable-difference-ratio`.
    pub allocatable_ratio: f64,
    /// `--max-free-difference-ratio`.
    pub free_ratio: f64,
}

impl Default for BalancingSettings {
    fn default() -> Self {
        Self {
            ignored_labels: Vec::new(),
            memory_ratio: 0.015,
            allocatable_ratio: 0.05,
            free_ratio: 0.05,
        }
    }
}

const ALWAYS_IGNORED: [&str; 7] = [
    keys::HOSTNAME,
    keys::ZONE,
    keys::REGION,
    keys::BETA_ZONE,
    keys::BETA_REGION,
    "beta.kubernetes.io/fluentd-ds-ready",
    "kops.k8s.io/instancegroup",
];

/// Compares resources within the ratios, and labels but for the ignored ones.
#[derive(Debug, Clone)]
pub struct GenericComparator {
    settings: BalancingSettings,
    ignored: Vec<Sym>,
}

impl GenericComparator {
    /// A comparator that also ignores the provider's own labels.
    pub fn new(settings: &BalancingSettings, provider_labels: &[&str]) -> Self {
        let built_in = ALWAYS_IGNORED.iter().chain(provider_labels).copied().map(Sym::new);
        Self {
            settings: settings.clone(),
            ignored: built_in.chain(settings.ignored_labels.iter().map(Sym::from)).collect(),
        }
    }
}

impl NodeGroupSetComparator for GenericComparator {
    fn similar(&self, a: &Template, b: &Template) -> bool {
        let BalancingSettings { memory_ratio, allocatable_ratio, free_ratio, .. } = self.settings;
        let counts = |(key, _): &(&Sym, &Sym)| !self.ignored.contains(key);
        a.node.labels.iter().filter(counts).eq(b.node.labels.iter().filter(counts))
            && close(&a.node.capacity, &b.node.capacity, |name| {
                if name == "memory" { memory_ratio } else { 0.0 }
            })
            && close(&a.node.allocatable, &b.node.allocatable, |_| allocatable_ratio)
            && close(&a.free(), &b.free(), |_| free_ratio)
    }
}

fn close(a: &Resources, b: &Resources, ratio: impl Fn(&str) -> f64) -> bool {
    a.iter().chain(b.iter()).all(|(name, _)| {
        let (a, b) = (a.get(name), b.get(name));
        a.abs_diff(b) as f64 <= a.max(b).max(0) as f64 * ratio(name)
    })
}

/// Compares nothing but the labels of `--balancing-label`, which both groups must have.
#[derive(Debug, Clone)]
pub struct LabelComparator(pub Vec<String>);

impl NodeGroupSetComparator for LabelComparator {
    fn similar(&self, a: &Template, b: &Template) -> bool {
        self.0.iter().all(|key| {
            a.node.labels.get(key).is_some_and(|value| b.node.labels.get(key) == Some(value))
        })
    }
}
