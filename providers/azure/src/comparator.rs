//! Which scale sets are alike.

use bellows_core::provider::{
    BalancingSettings, GenericComparator, NodeGroupSetComparator, Template,
};

use crate::template::{DISK_ZONE_LABEL, POOL_LABELS};

const IGNORED_LABELS: [&str; 9] = [
    POOL_LABELS[0],
    POOL_LABELS[1],
    DISK_ZONE_LABEL,
    "kubernetes.azure.com/node-image-version",
    "kubernetes.azure.com/consolidated-additional-properties",
    "aksEngineVersion",
    "creationSource",
    "poolName",
    "resourceNameSuffix",
];

/// Sets of one agent pool are alike outright. Others are compared without Azure's own labels.
pub struct PoolComparator(GenericComparator);

impl PoolComparator {
    pub fn new(settings: &BalancingSettings) -> Self {
        Self(GenericComparator::new(settings, &IGNORED_LABELS))
    }
}

impl NodeGroupSetComparator for PoolComparator {
    fn similar(&self, a: &Template, b: &Template) -> bool {
        let same_pool = POOL_LABELS.iter().any(|key| {
            let pool = a.node.labels.get(key).filter(|pool| !pool.is_empty());
            pool.is_some() && pool == b.node.labels.get(key)
        });
        same_pool || self.0.similar(a, b)
    }
}
