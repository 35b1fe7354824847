//! The figures of `bellows cost`, as metrics.

use std::collections::BTreeSet;
use std::time::Duration;

use bellows_core::{Sym, Time};
use bellows_inspect::cost::NO_VALUE;
use bellows_planner::cost::{Allocation, By, Charge, Payer};
use bellows_planner::{Bill, Plan};
use bellows_scheduling::Snapshot;
use prometheus::GaugeVec;

use super::series::Series;
use super::set;

/// Each metric keeps this many of its dearest series, and adds the rest up under [`OTHER`].
const MOST_SERIES: usize = 500;
const OTHER: &str = "(other)";
/// After a walk of the pods, the next waits a second for this many: a minute for 150,000.
const PODS_A_SECOND: u64 = 2_500;

#[derive(Default)]
pub(super) struct CostMetrics {
    /// `--cost-label`.
    pub(super) labels: BTreeSet<Sym>,
    /// The revision of the snapshot, the bill and the groups that the figures were made of.
    made_of: Option<(u64, Bill, Vec<Sym>)>,
    /// When they were made, and how long they then stand.
    pause: (Time, Duration),
}

/// The values of a metric's labels, and its own.
type Samples = Vec<(Vec<Sym>, f64)>;

pub(super) struct Figures {
    namespaces: Samples,
    workloads: Samples,
    groups: Samples,
    labels: Samples,
    idle: Samples,
}

pub(super) fn observe_bill(plan: &Plan, series: &Series) {
    let bill = &plan.cluster.bill;
    series.hourly_cost.reset();
    if !plan.groups.is_empty() {
        let source = if bill.is_estimated() { "estimate" } else { "prices" };
        set(&series.hourly_cost, &[source], bill.hourly());
    }
}

impl CostMetrics {
    /// New figures, if something has changed and the last have stood for long enough.
    pub(super) fn update(&mut self, snapshot: &Snapshot, plan: &Plan) -> Option<Figures> {
        let (bill, ids) = (&plan.cluster.bill, || plan.groups.iter().map(|group| &group.id));
        let is_current = self.made_of.as_ref().is_some_and(|(revision, known, groups)| {
            *revision == snapshot.revision() && known == bill && groups.iter().eq(ids())
        });
        let (since, length) = self.pause;
        if is_current || (since..since + length).contains(&plan.time) {
            return None;
        }
        let allocation = Allocation::new(snapshot, plan);
        let pods: usize = allocation.groups.iter().map(|group| group.requested.pods).sum();
        self.pause = (plan.time, Duration::from_secs(pods as u64 / PODS_A_SECOND));
        self.made_of = Some((snapshot.revision(), bill.clone(), ids().cloned().collect()));
        Some(Figures::new(&allocation, &self.labels))
    }
}

impl Figures {
    fn new(allocation: &Allocation, labels: &BTreeSet<Sym>) -> Self {
        let of_label = |key: &Sym| {
            let mut samples = bounded(allocation.by(&By::Label(key.clone())));
            samples.iter_mut().for_each(|(values, _)| values.insert(0, key.clone()));
            samples
        };
        let idle = allocation.groups.iter().map(|it| (Payer::Named(it.id.clone()), it.idle));
        let mut idle: Vec<_> = idle.collect();
        idle.sort_by(|a, b| b.1.hourly.total_cmp(&a.1.hourly));
        Self {
            namespaces: bounded(allocation.by(&By::Namespace)),
            workloads: bounded(allocation.by(&By::Workload)),
            groups: bounded(allocation.by(&By::Group)),
            labels: labels.iter().flat_map(of_label).collect(),
            idle: bounded(idle),
        }
    }

    pub(super) fn publish(self, series: &Series) {
        let fill = |gauge: &GaugeVec, samples: Samples| {
            gauge.reset();
            for (values, hourly) in samples {
                let values: Vec<_> = values.iter().map(Sym::as_str).collect();
                // A custom resource and a built-in workload may share their kind and name.
                gauge.with_label_values(&values).add(hourly);
            }
        };
        fill(&series.namespace_hourly_cost, self.namespaces);
        fill(&series.workload_hourly_cost, self.workloads);
        fill(&series.node_group_hourly_cost, self.groups);
        fill(&series.label_hourly_cost, self.labels);
        fill(&series.idle_hourly_cost, self.idle);
    }
}

/// The parts come dearest first.
fn bounded(mut parts: Vec<(Payer, Charge)>) -> Samples {
    let rest = parts.split_off(parts.len().min(MOST_SERIES));
    let values = |payer| match payer {
        Payer::Named(name) => vec![name],
        Payer::Workload(it) => vec![it.namespace, it.kind, it.name],
        Payer::Unlabelled => vec![NO_VALUE.into()],
    };
    let mut samples: Samples = parts.into_iter().map(|it| (values(it.0), it.1.hourly)).collect();
    if let Some((first, _)) = samples.first().filter(|_| !rest.is_empty()) {
        samples.push((vec![OTHER.into(); first.len()], rest.iter().map(|it| it.1.hourly).sum()));
    }
    samples
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use bellows_controller::Observer;
    use bellows_core::{Change, Kind, Node, Object, ObjectKey, Pod};
    use bellows_planner::{BillItem, Limits};
    use serde_json::json;

    use super::*;
    use crate::metrics::Metrics;
    use crate::metrics::tests::{assert_shows, group};

    /// One node, at 1 an hour, of which each pod requests one part in 8,192.
    fn cluster(pods: usize) -> (Snapshot, Plan) {
        let mut snapshot = Snapshot::new(Default::default(), Vec::new());
        let node = json!({"metadata": {"name": "n"}, "status": {"capacity": {"cpu": "8192"}}});
        snapshot.apply(Change::Upsert(Object::Node(Arc::new(Node::from_json(&node)))));
        for index in 0..pods {
            let pod = json!({
                "metadata": {"name": format!("p{index}"), "namespace": "shop", "labels": {"team": "a"}},
                "spec": {"nodeName": "n", "containers": [{"resources": {"requests": {"cpu": "1"}}}]},
            });
            let pod = Pod::from_json(&pod, Default::default());
            snapshot.apply(Change::Upsert(Object::Pod(Arc::new(pod))));
        }
        let mut plan = Plan { groups: vec![group("pool", None)], ..Default::default() };
        let node = Some("n".into());
        let item = BillItem { group: 0, node, machines: 1, hourly: 1.0, estimated: false };
        plan.cluster.bill.items.push(item);
        (snapshot, plan)
    }

    fn remove_pod(snapshot: &mut Snapshot, name: &str) {
        assert!(snapshot.apply(Change::Remove(ObjectKey::new(&Kind::POD, "shop", name))));
    }

    #[test]
    fn series_are_bounded_add_up_to_the_bill_and_go_with_their_pods() {
        let (mut snapshot, plan) = cluster(MOST_SERIES + 1548);
        let metrics = Metrics::new(&Limits::default(), false).unwrap();
        metrics.split_cost_by_labels(&["team", "team", "tier"].map(String::from));
        metrics.planned(&plan, Duration::ZERO);
        metrics.observed(&snapshot, &plan);
        assert_shows(
            &metrics,
            &[
                r#"hourly_cost{source="prices"} 1"#,
                r#"idle_hourly_cost{node_group="pool"} 0.75"#,
                r#"node_group_hourly_cost{node_group="pool"} 0.25"#,
                r#"namespace_hourly_cost{namespace="shop"} 0.25"#,
                r#"label_hourly_cost{label="team",value="a"} 0.25"#,
                r#"label_hourly_cost{label="tier",value="(none)"} 0.25"#,
                r#"workload_hourly_cost{kind="Pod",namespace="shop",workload="p0"} 0.0001220703125"#,
                r#"workload_hourly_cost{kind="(other)",namespace="(other)",workload="(other)"} 0.18896484375"#,
            ],
        );
        remove_pod(&mut snapshot, "p0");
        metrics.observed(&snapshot, &plan);
        let text = metrics.render().unwrap();
        assert!(!text.contains(r#"workload="p0""#));
        assert_eq!(text.matches("workload_hourly_cost{").count(), MOST_SERIES + 1);
    }

    #[test]
    fn the_pods_are_walked_only_after_a_change_and_a_pause() {
        let (mut snapshot, mut plan) = cluster(2 * PODS_A_SECOND as usize + 1);
        let mut metrics = CostMetrics::default();
        let mut walks_at = |seconds, snapshot: &Snapshot, plan: &mut Plan| {
            plan.time = Time::from_seconds(seconds);
            metrics.update(snapshot, plan).is_some()
        };
        assert!(walks_at(0, &snapshot, &mut plan));
        remove_pod(&mut snapshot, "p0");
        assert!(!walks_at(1, &snapshot, &mut plan));
        assert!(walks_at(2, &snapshot, &mut plan));
        assert!(!walks_at(3600, &snapshot, &mut plan));
        plan.cluster.bill.items[0].hourly = 2.0;
        assert!(walks_at(3601, &snapshot, &mut plan));
    }
}
