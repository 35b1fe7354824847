//! The names, labels and types of the metrics, which are Cluster Autoscaler's but for a few.

use prometheus::{
    CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, exponential_buckets,
};

macro_rules! series {
    ($($type:ident $name:ident [$($label:ident),*] $help:literal;)*) => {
        pub struct Series {
            $(pub $name: $type,)*
            pub function_duration_seconds: HistogramVec,
            pub binpacking_heterogeneity: HistogramVec,
            pub node_removal_latency_seconds: HistogramVec,
        }

        impl Series {
            pub fn register(registry: &Registry) -> prometheus::Result<Self> {
                $(
                    let labels = [$(stringify!($label).trim_start_matches("r#")),*];
                    let $name = $type::new(Opts::new(stringify!($name), $help), &labels)?;
                    registry.register(Box::new($name.clone()))?;
                )*
                Ok(Self {
                    $($name,)*
                    function_duration_seconds: durations(registry)?,
                    binpacking_heterogeneity: heterogeneity(registry)?,
                    node_removal_latency_seconds: removal_latency(registry)?,
                })
            }

            #[cfg(test)]
            pub fn collectors(&self) -> Vec<&dyn prometheus::core::Collector> {
                vec![
                    $(&self.$name,)*
                    &self.function_duration_seconds,
                    &self.binpacking_heterogeneity,
                    &self.node_removal_latency_seconds,
                ]
            }
        }
    };
}

series! {
    GaugeVec cluster_safe_to_autoscale [] "1 if few enough nodes are unready for scaling to go on.";
    GaugeVec nodes_count [state] "Nodes and instances, by state.";
    GaugeVec node_groups_count [node_group_type] "Node groups.";
    GaugeVec unschedulable_pods_count [r#type] "Pending pods.";
    GaugeVec overflowing_controllers_count [] "Controllers whose pending pods are of more than ten kinds.";
    GaugeVec max_nodes_count [] "The most nodes that the limits and the groups allow.";
    GaugeVec cluster_cpu_current_cores [] "The cores of all nodes.";
    GaugeVec cluster_memory_current_bytes [] "The memory of all nodes.";
    GaugeVec cpu_limits_cores [direction] "The limits on the cluster's cores.";
    GaugeVec memory_limits_bytes [direction] "The limits on the cluster's memory.";
    GaugeVec last_activity [activity] "When each part last ran, in Unix seconds.";
    GaugeVec pending_node_deletions [] "Nodes that are being drained or deleted.";
    GaugeVec unneeded_nodes_count [] "Nodes that the cluster can do without.";
    GaugeVec unremovable_nodes_count [reason] "Nodes that stay, by what keeps them.";
    GaugeVec unremovable_nodes_by_reason [reason, blocker] "Nodes that stay, by the reason that `bellows explain` gives, and by what pins their pod.";
    GaugeVec scale_down_in_cooldown [] "1 while a delay holds up removals.";
    GaugeVec node_group_min_count [node_group] "A group's smallest size.";
    GaugeVec node_group_max_count [node_group] "A group's largest size.";
    GaugeVec node_group_target_count [node_group] "A group's target size.";
    GaugeVec node_group_healthiness [node_group] "1 if few enough of a group's nodes are unready.";
    GaugeVec node_group_backoff_status [node_group, reason] "1 while a group is backed off after a failure.";
    GaugeVec node_taints_count [r#type] "Taints on nodes, by key for Kubernetes' and the autoscaler's own.";
    GaugeVec hourly_cost [source] "The price of an hour of the groups' machines, and whether it is an estimate.";
    GaugeVec namespace_hourly_cost [namespace] "The part of hourly_cost that a namespace's pods request.";
    GaugeVec workload_hourly_cost [namespace, kind, workload] "The part of hourly_cost that a workload's pods request.";
    GaugeVec node_group_hourly_cost [node_group] "The part of hourly_cost that the pods on a group's nodes request.";
    GaugeVec label_hourly_cost [label, value] "The part of hourly_cost that the pods with one value of a --cost-label request.";
    GaugeVec idle_hourly_cost [node_group] "The part of hourly_cost that no pod requests.";
    GaugeVec last_removal_hourly_saving [reason] "What the latest removal saves an hour, net of its replacements.";
    CounterVec removal_hourly_savings_total [reason] "The hourly savings of all removals, added up.";
    GaugeVec demands_count [kind, state] "ProvisioningRequests, gangs that have yet to start, and CapacityBuffers.";
    GaugeVec commands_count [reason, stage] "Nodes that are due to be replaced, wait for their replacements, or are being drained.";
    GaugeVec dry_run_nodes [action, node_group] "Nodes that a dry run would add, remove or replace now.";
    CounterVec errors_total [r#type] "Failed scans and calls.";
    CounterVec scaled_up_nodes_total [gpu_resource_name, gpu_name, dra_drivers] "Nodes asked for.";
    CounterVec scaled_up_gpu_nodes_total [gpu_resource_name, gpu_name] "GPU nodes asked for.";
    CounterVec scaled_down_nodes_total [reason, gpu_resource_name, gpu_name, dra_drivers] "Nodes removed.";
    CounterVec scaled_down_gpu_nodes_total [reason, gpu_resource_name, gpu_name] "GPU nodes removed.";
    CounterVec failed_scale_ups_total [reason, gpu_resource_name, gpu_name, dra_drivers] "Failed scale-ups.";
    CounterVec failed_gpu_scale_ups_total [reason, gpu_resource_name, gpu_name] "Failed scale-ups of GPU groups.";
    CounterVec failed_node_creations_total [reason] "Nodes that were asked for and never came.";
    CounterVec evicted_pods_total [eviction_result] "Pods that drains evicted, or gave up on.";
    CounterVec old_unregistered_nodes_removed_count [] "Instances deleted because they never registered.";
    CounterVec skipped_scale_events_count [direction, reason] "Plans in which a limit on cores or memory held scaling back.";
}

fn durations(registry: &Registry) -> prometheus::Result<HistogramVec> {
    let options = HistogramOpts::new("function_duration_seconds", "How long planning takes.");
    histogram(registry, options.buckets(exponential_buckets(0.01, 1.5, 30)?), &["function"])
}

fn heterogeneity(registry: &Registry) -> prometheus::Result<HistogramVec> {
    let help = "The kinds of pod that one group is grown for in one plan.";
    let options = HistogramOpts::new("binpacking_heterogeneity", help);
    let labels = ["instance_type", "cpu_count", "namespace_count"];
    histogram(registry, options.buckets(exponential_buckets(1.0, 2.0, 6)?), &labels)
}

fn removal_latency(registry: &Registry) -> prometheus::Result<HistogramVec> {
    let help =
        "From the end of a node's unneeded time until its removal begins, or it is needed again.";
    let options = HistogramOpts::new("node_removal_latency_seconds", help);
    let labels = ["deleted", "delay_reason"];
    histogram(registry, options.buckets(exponential_buckets(1.0, 1.5, 19)?), &labels)
}

fn histogram(
    registry: &Registry,
    options: HistogramOpts,
    labels: &[&str],
) -> prometheus::Result<HistogramVec> {
    let histogram = HistogramVec::new(options, labels)?;
    registry.register(Box::new(histogram.clone()))?;
    Ok(histogram)
}
