//! How much pending pods differ from each other, which is what makes planning slow.

use std::collections::{HashMap, HashSet};

use bellows_planner::Plan;

use super::series::Series;
use super::set;

/// A controller with more kinds of pending pod than this is overflowing, to Cluster Autoscaler.
const MOST_KINDS: usize = 10;

pub(super) fn observe(plan: &Plan, series: &Series) {
    let mut kinds = HashMap::<_, HashSet<_>>::new();
    for pod in plan.pending.iter().filter_map(|alike| alike.pods.first()) {
        if let Some(owner) = pod.class.controller() {
            kinds.entry((pod.namespace(), owner)).or_default().insert(&pod.class);
        }
    }
    let overflowing = kinds.values().filter(|kinds| kinds.len() > MOST_KINDS).count();
    set(&series.overflowing_controllers_count, &[], overflowing as f64);

    for purchase in plan.scale_ups.iter().filter(|it| !it.pods.is_empty()) {
        let group = plan.groups.iter().find(|group| group.id == purchase.group);
        let Some(node) = group.and_then(|group| group.template.as_ref()) else { continue };
        let kinds: HashSet<_> = purchase.pods.iter().map(|pod| &pod.class).collect();
        let namespaces: HashSet<_> = purchase.pods.iter().map(|pod| pod.namespace()).collect();
        let namespaces = match namespaces.len() {
            count @ ..=5 => count.to_string(),
            6..=10 => "6-10".to_owned(),
            _ => "11+".to_owned(),
        };
        let cores = (node.capacity.cpu as f64 / 1000.0).to_string();
        let labels = [node.instance_type().unwrap_or_default(), &cores, &namespaces];
        series.binpacking_heterogeneity.with_label_values(&labels).observe(kinds.len() as f64);
    }
}
