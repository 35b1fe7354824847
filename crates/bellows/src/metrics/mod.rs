//! The `cluster_autoscaler_*` metrics, made from the controller's plans and their outcomes.

mod cost;
mod demands;
mod descheduling;
mod dry_run;
mod latency;
pub mod process;
mod quantiles;
#[cfg(test)]
mod reference;
mod series;
#[cfg(test)]
mod tests;
mod unremovable;
mod variety;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use bellows_controller::{Observer, Outcome};
use bellows_core::provider::GroupId;
use bellows_core::{Clock, keys};
use bellows_planner::{
    CleanupAction, Gpus, GroupReport, Limits, Notice, Obstacle, Plan, ScaleDown, ScaleUpStatus,
    UnremovableReason,
};
use bellows_scheduling::Snapshot;
use parking_lot::Mutex;
use prometheus::{CounterVec, GaugeVec, Registry, TextEncoder};

use crate::process::SystemClock;
pub use descheduling::DeschedulingMetrics;
use latency::RemovalLatency;
use quantiles::Quantiles;
use series::Series;

const GIB: f64 = (1u64 << 30) as f64;
const CLOUD_ERROR: &str = "cloudProviderError";
const API_ERROR: &str = "apiCallError";
const TIMEOUT: &str = "timeout";
const REMOVAL_REASONS: [&str; 9] = [
    "empty",
    "underutilized",
    "unready",
    "consolidated",
    "expired",
    "requested",
    "drifted",
    "unhealthy",
    "interrupted",
];

pub struct Metrics {
    registry: Registry,
    descheduling: DeschedulingMetrics,
    cost: Mutex<cost::CostMetrics>,
    /// Locked so that a scrape never sees a plan half recorded.
    state: Mutex<State>,
}

struct State {
    series: Series,
    quantiles: Quantiles,
    latency: Option<RemovalLatency>,
    gpus: HashMap<GroupId, Gpus>,
    max_nodes: u32,
    per_group: bool,
}

fn set(gauge: &GaugeVec, labels: &[&str], value: impl Into<f64>) {
    gauge.with_label_values(labels).set(value.into());
}

fn add(counter: &CounterVec, labels: &[&str], amount: usize) {
    counter.with_label_values(labels).inc_by(amount as f64);
}

/// Users' own keys are lumped together, since there is no end to them.
fn taint_type(key: &str) -> &str {
    match key.split_once('/').map_or(key, |(prefix, _)| prefix) {
        keys::TO_BE_DELETED
        | keys::DELETION_CANDIDATE
        | "node.kubernetes.io"
        | "node.cloudprovider.kubernetes.io" => key,
        "startup-taint.cluster-autoscaler.kubernetes.io"
        | "ignore-taint.cluster-autoscaler.kubernetes.io" => "startup-taint",
        "status-taint.cluster-autoscaler.kubernetes.io" => "status-taint",
        _ => "other",
    }
}

impl Metrics {
    pub fn new(limits: &Limits, per_group: bool) -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("cluster_autoscaler".to_owned()), None)?;
        let series = Series::register(&registry)?;
        for (gauge, range, unit) in [
            (&series.cpu_limits_cores, &limits.cores, 1.0),
            (&series.memory_limits_bytes, &limits.memory_gib, GIB),
        ] {
            set(gauge, &["minimum"], *range.start() as f64 * unit);
            set(gauge, &["maximum"], *range.end() as f64 * unit);
        }
        // An alert on a rate misses the first step of a counter that did not start at zero.
        add(&series.scaled_up_nodes_total, &["", "", ""], 0);
        add(&series.old_unregistered_nodes_removed_count, &[], 0);
        for reason in REMOVAL_REASONS {
            add(&series.scaled_down_nodes_total, &[reason, "", "", ""], 0);
        }
        for reason in [CLOUD_ERROR, API_ERROR, TIMEOUT] {
            add(&series.failed_scale_ups_total, &[reason, "", "", ""], 0);
            add(&series.failed_node_creations_total, &[reason], 0);
        }
        for kind in [CLOUD_ERROR, API_ERROR] {
            add(&series.errors_total, &[kind], 0);
        }
        for result in ["succeeded", "failed"] {
            add(&series.evicted_pods_total, &[result], 0);
        }
        let (quantiles, latency, gpus) = Default::default();
        let state =
            State { series, quantiles, latency, gpus, max_nodes: limits.max_nodes, per_group };
        let (descheduling, cost) = (DeschedulingMetrics::new()?, Mutex::default());
        Ok(Self { registry, descheduling, cost, state: Mutex::new(state) })
    }

    pub fn split_cost_by_labels(&self, keys: &[String]) {
        self.cost.lock().labels = keys.iter().map(Into::into).collect();
    }

    pub fn track_removal_latency(&self) {
        self.state.lock().latency = Some(RemovalLatency::default());
    }

    /// Everything, in Prometheus' text format.
    pub fn render(&self) -> prometheus::Result<String> {
        let state = self.state.lock();
        let (families, quantiles) = (self.registry.gather(), state.quantiles.render());
        drop(state);
        let own = TextEncoder.encode_to_string(&families)? + &quantiles;
        Ok(own + &self.descheduling.render()? + &process::render()?)
    }
}

impl Observer for Metrics {
    fn planned(&self, plan: &Plan, took: Duration) {
        let mut state = self.state.lock();
        state.cluster(plan);
        state.groups(&plan.groups);
        state.pending(plan);
        demands::observe(plan, &state.series);
        variety::observe(plan, &state.series);
        state.active(&["scaleUp"]);
        if let Some(scale_down) = &plan.scale_down {
            state.scale_down(scale_down);
            state.active(&["scaleDown"]);
            if let State { latency: Some(latency), series, .. } = &mut *state {
                latency.observe(scale_down, plan.time, &series.node_removal_latency_seconds);
            }
        }
        let part = if plan.scale_down.is_some() { "findUnneeded" } else { "scaleUp" };
        for function in ["main", part] {
            let histogram = state.series.function_duration_seconds.with_label_values(&[function]);
            histogram.observe(took.as_secs_f64());
            state.quantiles.observe(function, took.as_secs_f64());
        }
        for notice in &plan.notices {
            match notice {
                Notice::ScaleUpFailed(group, _) => state.scale_up_failed(group, CLOUD_ERROR),
                Notice::ScaleUpTimedOut(group) => state.scale_up_failed(group, TIMEOUT),
                _ => {}
            }
        }
    }

    fn observed(&self, snapshot: &Snapshot, plan: &Plan) {
        // A scrape does not wait for the pods to be walked.
        if let Some(figures) = self.cost.lock().update(snapshot, plan) {
            figures.publish(&self.state.lock().series);
        }
    }

    fn happened(&self, outcome: &Outcome) {
        let state = self.state.lock();
        let series = &state.series;
        match outcome {
            Outcome::Scanned(Ok(())) => state.active(&["main", "autoscaling"]),
            Outcome::Scanned(Err(_)) => state.active(&["main"]),
            Outcome::WatchFailed => add(&series.errors_total, &[API_ERROR], 1),
            Outcome::CloudFailed => add(&series.errors_total, &[CLOUD_ERROR], 1),
            Outcome::ScaledUp { group, count, result: Ok(()) } => {
                let counters = [&series.scaled_up_nodes_total, &series.scaled_up_gpu_nodes_total];
                state.count(counters, None, group, *count as usize);
            }
            Outcome::ScaledUp { group, count, result: Err(_) } => {
                state.scale_up_failed(group, CLOUD_ERROR);
                add(&series.failed_node_creations_total, &[CLOUD_ERROR], *count as usize);
                add(&series.errors_total, &[CLOUD_ERROR], 1);
            }
            Outcome::Evicted(_, result) => {
                let result = if result.is_ok() { "succeeded" } else { "failed" };
                add(&series.evicted_pods_total, &[result], 1);
            }
            Outcome::DeschedulingPlanned(pass) => self.descheduling.planned(pass),
            Outcome::Descheduled(eviction, answer) => self.descheduling.answered(eviction, answer),
            Outcome::Removed(removal, Ok(())) => {
                let counters =
                    [&series.scaled_down_nodes_total, &series.scaled_down_gpu_nodes_total];
                let reason = removal.reason.to_string();
                state.count(counters, Some(&reason), &removal.group, 1);
                set(&series.last_removal_hourly_saving, &[&reason], removal.saving);
                series
                    .removal_hourly_savings_total
                    .with_label_values(&[&reason])
                    .inc_by(removal.saving.max(0.0));
            }
            Outcome::CleanedUp(cleanup, Ok(())) => state.cleaned_up(&cleanup.action),
            Outcome::CleanedUp(_, Err(_)) => add(&series.errors_total, &[CLOUD_ERROR], 1),
            _ => {}
        }
    }
}

impl State {
    fn active(&self, activities: &[&str]) {
        for activity in activities {
            set(&self.series.last_activity, &[activity], SystemClock.now().seconds() as f64);
        }
    }

    fn cluster(&self, plan: &Plan) {
        let (series, nodes) = (&self.series, plan.cluster.nodes);
        set(&series.cluster_safe_to_autoscale, &[], plan.cluster.healthy);
        set(&series.cluster_cpu_current_cores, &[], plan.cluster.cpu as f64 / 1000.0);
        set(&series.cluster_memory_current_bytes, &[], plan.cluster.memory as f64);
        cost::observe_bill(plan, series);
        set(&series.pending_node_deletions, &[], nodes.being_deleted);
        for (state, count) in [
            ("ready", nodes.ready),
            ("unready", nodes.unready),
            ("notStarted", nodes.not_started),
            ("suspended", nodes.suspended),
            ("unregistered", nodes.unregistered),
            ("longUnregistered", nodes.long_unregistered),
        ] {
            set(&series.nodes_count, &[state], count);
        }
    }

    fn groups(&mut self, groups: &[GroupReport]) {
        let series = &self.series;
        self.gpus =
            groups.iter().filter_map(|it| Some((it.id.clone(), it.gpus.clone()?))).collect();
        set(&series.node_groups_count, &["autoscaled"], groups.len() as f64);
        set(&series.node_groups_count, &["autoprovisioned"], 0);
        let room: f64 = groups.iter().map(|group| f64::from(group.max_size)).sum();
        let most = if self.max_nodes == 0 { room } else { room.min(self.max_nodes.into()) };
        set(&series.max_nodes_count, &[], most);
        if !self.per_group {
            return;
        }
        let fill = |gauge: &GaugeVec, value: fn(&GroupReport) -> u32| {
            gauge.reset();
            groups.iter().for_each(|group| set(gauge, &[&group.id], value(group)));
        };
        fill(&series.node_group_min_count, |group| group.min_size);
        fill(&series.node_group_max_count, |group| group.max_size);
        fill(&series.node_group_target_count, |group| group.target_size);
        fill(&series.node_group_healthiness, |group| group.healthy.into());
        series.node_group_backoff_status.reset();
        for GroupReport { id, backoff, .. } in groups {
            let reason = backoff.as_ref().map_or("", |backoff| &backoff.failure.code);
            set(&series.node_group_backoff_status, &[id, reason], backoff.is_some());
        }
    }

    fn pending(&self, plan: &Plan) {
        let counted =
            plan.pending.iter().filter(|it| !matches!(it.status, ScaleUpStatus::Ignored(_)));
        let pods = counted.flat_map(|pending| &pending.pods);
        for (kind, marked) in [("unschedulable", true), ("scheduler_unprocessed", false)] {
            let count = pods.clone().filter(|pod| pod.unschedulable == marked).count();
            set(&self.series.unschedulable_pods_count, &[kind], count as f64);
        }
        let obstacles = plan.pending.iter().flat_map(|pending| match &pending.status {
            ScaleUpStatus::NoGroupHelps(obstacles) => &obstacles[..],
            _ => &[],
        });
        self.skipped(
            "up",
            obstacles.filter_map(
                |(_, it)| if let Obstacle::Limit(flag) = it { Some(*flag) } else { None },
            ),
        );
    }

    fn scale_down(&self, plan: &ScaleDown) {
        let series = &self.series;
        set(&series.unneeded_nodes_count, &[], plan.unneeded().count() as f64);
        set(&series.scale_down_in_cooldown, &[], plan.cooling_down);
        series.commands_count.reset();
        for it in &plan.commands {
            let (reason, stage) = (it.reason.to_string(), it.stage.to_string());
            series.commands_count.with_label_values(&[&reason, &stage]).inc();
        }
        series.node_taints_count.reset();
        let nodes =
            plan.kept.iter().map(|(node, _)| node).chain(plan.removals.iter().map(|it| &it.node));
        for taint in nodes.flat_map(|node| &node.taints) {
            series.node_taints_count.with_label_values(&[taint_type(&taint.key)]).inc();
        }
        let mut kept = HashMap::<_, u32>::new();
        plan.kept
            .iter()
            .for_each(|(_, why)| *kept.entry(unremovable::label(why)).or_default() += 1);
        unremovable::observe(&plan.kept, &series.unremovable_nodes_by_reason);
        series.unremovable_nodes_count.reset();
        for (reason, count) in kept {
            set(&series.unremovable_nodes_count, &[reason], count);
        }
        self.skipped(
            "down",
            plan.kept.iter().filter_map(|(_, it)| {
                if let UnremovableReason::Limit(flag) = it { Some(*flag) } else { None }
            }),
        );
    }

    fn skipped(&self, direction: &str, limits: impl Iterator<Item = &'static str>) {
        let limits: BTreeSet<_> = limits.collect();
        for (flag, reason) in
            [("--cores-total", "CpuResourceLimit"), ("--memory-total", "MemoryResourceLimit")]
        {
            add(
                &self.series.skipped_scale_events_count,
                &[direction, reason],
                limits.contains(flag).into(),
            );
        }
    }

    fn scale_up_failed(&self, group: &GroupId, reason: &str) {
        let Series { failed_scale_ups_total, failed_gpu_scale_ups_total, .. } = &self.series;
        self.count([failed_scale_ups_total, failed_gpu_scale_ups_total], Some(reason), group, 1);
    }

    fn cleaned_up(&self, action: &CleanupAction) {
        let (reason, count) = match action {
            CleanupAction::DeleteFailed(instances) => (CLOUD_ERROR, instances.len()),
            CleanupAction::DeleteUnregistered(instances) => {
                add(&self.series.old_unregistered_nodes_removed_count, &[], instances.len());
                (TIMEOUT, instances.len())
            }
            CleanupAction::DecreaseTarget(count) => (TIMEOUT, *count as usize),
        };
        add(&self.series.failed_node_creations_total, &[reason], count);
    }

    /// Counts under the group's kind of GPU, and again in the older metric for GPU nodes alone.
    fn count(
        &self,
        [all, gpu_only]: [&CounterVec; 2],
        reason: Option<&str>,
        group: &GroupId,
        amount: usize,
    ) {
        let gpus = self.gpus.get(group);
        let kind = gpus.map_or(["", ""], |gpus| [&gpus.resource, &gpus.model]);
        let mut labels: Vec<&str> = reason.into_iter().chain(kind).collect();
        if gpus.is_some() {
            add(gpu_only, &labels, amount);
        }
        let dra_drivers = "";
        labels.push(dra_drivers);
        add(all, &labels, amount);
    }
}
