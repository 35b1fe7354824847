//! The flags that say how the autoscaler runs, connects and reports.

use bellows_cluster::Connection;

use super::Config;
use super::values::Name;
use crate::flags::Kind::{Bool, Text};
use crate::flags::{Action, Topic, ignored, push, refused, set, topic};

type Target = Config;

pub fn topics() -> Vec<Topic<Config>> {
    let cluster = cluster_flags().within(|config: &mut Config| &mut config.connection);
    vec![process(), cluster, provider(), election(), output(), descheduling()]
}

fn process() -> Topic<Config> {
    topic! { "Process":
        "namespace" = "kube-system",
            Action::with(|config: &mut Config, Name(name)| config.controller.namespace = name),
            "The namespace of the lease and of the status and priority ConfigMaps.";
        "dry-run" = "false", set!(controller.dry_run),
            "Write nothing and take no lease. Decisions show in the log and in the `dry_run_nodes` metric.";
        "address" = ":8085", set!(address), "Where to serve `/metrics` and `/health-check`.";
        "kube-api-content-type" = "application/vnd.kubernetes.protobuf",
            Action::parsed(Text, content_type),
            "The format in which pods and nodes are watched: protobuf, or `application/json`.";
        "kube-client-qps" = "5", Action::with(|config: &mut Config, qps| set_qps(&mut config.connection, qps)),
            "API calls a second; negative is no limit. Events have as many again. Watches and the lease do not count.";
        "kube-client-burst" = "10", Action::with(|config: &mut Config, burst| set_burst(&mut config.connection, burst)),
            "API calls that may be made at once after a quiet spell.";
        "user-agent" = "cluster-autoscaler", set!(connection.user_agent),
            "The user agent of calls to Kubernetes and the cloud.";
        "scan-interval" = "10s", set!(controller.scan_interval),
            "How often the cloud is read and scale-down is planned. Scale-up does not wait for it.";
        "max-inactivity" = "10m", set!(health.inactivity),
            "The health check fails after this long without a scan.";
        "max-failing-time" = "15m", set!(health.failing),
            "The health check fails after this long without a good scan.";
        "max-startup-time" = "20m", set!(health.startup),
            "The health check fails if the leader's first good scan takes this long.";
        "frequent-loops-enabled" = "true", ignored(Bool), "A pending pod always starts a plan at once.";
        "feature-gates" = "", ignored(Text), "It switches parts of Kubernetes' Go libraries.";
    }
}

pub fn cluster_flags() -> Topic<Connection> {
    type Target = Connection;
    topic! { "Which cluster":
        "kubeconfig" = "", set!(kubeconfig),
            "A kubeconfig file. Without one, the autoscaler uses the pod's service account, and other commands first try `$KUBECONFIG` and `~/.kube/config`.";
        "context" = "", set!(context), "The kubeconfig's context to use, in place of its current one.";
        "kubernetes" = "", set!(server),
            "The API server's URL, in place of the one that comes with the credentials.";
    }
}

fn content_type(config: &mut Config, text: &str) -> Result<(), String> {
    config.connection.protobuf = match text {
        "application/vnd.kubernetes.protobuf" => true,
        "application/json" | "" => false,
        _ => {
            let known = "application/vnd.kubernetes.protobuf or application/json";
            return Err(format!("{text:?} is not {known}"));
        }
    };
    Ok(())
}

/// To client-go, zero means the default.
pub fn set_qps(connection: &mut Connection, qps: f64) {
    if qps != 0.0 {
        connection.qps = qps;
    }
}

pub fn set_burst(connection: &mut Connection, burst: i32) {
    if burst > 0 {
        connection.burst = burst.unsigned_abs();
    }
}

fn provider() -> Topic<Config> {
    topic! { "Provider":
        "cloud-provider" = "", set!(provider_name),
            "One of `bellows providers`. The default is the only one compiled in, or else `gce`.";
        "cloud-config" = "", set!(provider.cloud_config), "The provider's configuration file.";
        "cluster-name" = "", set!(provider.cluster_name), "The cluster's name, for providers that need it.";
        "nodes" = "", push!(provider.groups), "A node group, as `MIN:MAX:NAME`.";
        "node-group-auto-discovery" = "", push!(provider.discovery),
            "A rule that finds node groups, in the provider's syntax.";
    }
}

fn election() -> Topic<Config> {
    topic! { "Leader election":
        "leader-elect" = "true", set!(election.enabled), "Act only while holding the lease.";
        "leader-elect-lease-duration" = "15s", set!(election.lease.duration),
            "How long standbys wait after the last renewal that they saw.";
        "leader-elect-renew-deadline" = "10s", set!(election.lease.renew_deadline),
            "How long the leader tries to renew before it exits.";
        "leader-elect-retry-period" = "2s", set!(election.lease.retry_period), "The time between tries.";
        "leader-elect-resource-name" = "cluster-autoscaler",
            Action::with(|config: &mut Config, Name(name)| config.election.lease.name = name),
            "The name of the Lease.";
        "leader-elect-resource-lock" = "leases", refused(Text), "The lock is always a Lease.";
        "leader-elect-resource-namespace" = "", ignored(Text),
            "The Lease is in `--namespace`, where Cluster Autoscaler keeps it too.";
    }
}

fn output() -> Topic<Config> {
    topic! { "Status, events and metrics":
        "write-status-configmap" = "true", set!(controller.write_status),
            "Publish the status. Without it, no timer, backoff or template survives a restart.";
        "status-config-map-name" = "cluster-autoscaler-status",
            Action::with(|config: &mut Config, Name(name)| config.reporting.status_name = name),
            "The name of the status ConfigMap.";
        "emit-per-nodegroup-metrics" = "false", set!(group_metrics),
            "Publish each group's sizes, health and backoff as metrics.";
        "cost-label" = "", push!(cost_labels),
            "A pod label, such as `team`, by whose values the metric `label_hourly_cost` splits the bill.";
        "record-duplicated-events" = "false", Action::with(duplicated_events),
            "Send every event, and not one for each object and reason in 5 minutes.";
        "profiling" = "false", ignored(Bool), "There is no `/debug/pprof`: it profiles Go programs.";
        "debugging-snapshot-enabled" = "false", set!(serve_last_plan),
            "Serve the latest plan at `/snapshotz`, as `bellows plan -o json` prints it.";
        "node-removal-latency-tracking-enabled" = "false", set!(removal_latency),
            "Publish the metric `node_removal_latency_seconds`.";
        "max-node-skip-eval-time-tracker-enabled" = "false", ignored(Bool),
            "Every scan looks at every node.";
    }
}

fn descheduling() -> Topic<Config> {
    topic! { "Descheduling":
        "policy-config-file" = "", set!(policy_file), "A descheduler policy to run in the same loop.";
        "descheduling-interval" = "5m", set!(descheduling_interval),
            "The least time between two descheduling passes.";
    }
}

fn duplicated_events(config: &mut Config, enabled: bool) {
    if enabled {
        config.reporting.event_interval = std::time::Duration::ZERO;
    }
}
