//! The flags that say what the autoscaler decides.

use std::path::PathBuf;

use super::Config;
use crate::flags::Kind::{Bool, Duration, Integer, Number, Text};
use crate::flags::{Action, Topic, always_on, ignored, push, refused, set, topic};

type Target = Config;

pub fn topics() -> Vec<Topic<Config>> {
    let (up, down) = (scale_up(), scale_down());
    vec![
        limits(),
        up,
        balancing(),
        templates(),
        down,
        drains(),
        batch(),
        own(),
        health(),
        scheduler(),
        absent(),
    ]
}

fn own() -> Topic<Config> {
    topic! { "Cost and disruption":
        "config" = "", set!(config_file),
            "A file of prices, disruption budgets and maintenance windows. Bellows' own flag.";
        "consolidation" = "false", set!(controller.planner.consolidation.enabled),
            "Remove any node whose pods fit elsewhere, and replace nodes with cheaper ones. Bellows' own flag.";
    }
}

fn limits() -> Topic<Config> {
    topic! { "Limits":
        "max-nodes-total" = "0", set!(controller.planner.limits.max_nodes),
            "The most nodes in the cluster; 0 is no limit.";
        "cores-total" = "0:320000", set!(controller.planner.limits.cores),
            "The cluster's cores, as `MIN:MAX`.";
        "memory-total" = "0:6400000", set!(controller.planner.limits.memory_gib),
            "The cluster's memory in GiB, as `MIN:MAX`.";
        "gpu-total" = "", push!(controller.planner.limits.gpus),
            "The cluster's GPUs of one type, as `TYPE:MIN:MAX`.";
        "enforce-node-group-min-size" = "false", set!(controller.planner.scale_up.enforce_min_size),
            "Grow groups that are below their minimum.";
    }
}

fn scale_up() -> Topic<Config> {
    topic! { "Scale-up":
        "expander" = "least-waste", set!(controller.planner.scale_up.expanders),
            "How to choose a group: a chain, with commas, of `least-waste`, `least-nodes`, `most-pods`, `price`, `priority`, `grpc` and `random`.";
        "grpc-expander-url" = "", set!(expander_url), "The gRPC expander's `HOST:PORT`.";
        "grpc-expander-cert" = "", set!(expander_certificate),
            "A PEM file with the gRPC expander's certificate, or that of its authority.";
        "new-pod-scale-up-delay" = "0s", set!(controller.planner.scale_up.new_pod_delay),
            "How old a pod must be to cause a scale-up.";
        "expendable-pods-priority-cutoff" = "-10", set!(controller.planner.pods.expendable_below),
            "Pods of a lower priority trigger no scale-up and block no scale-down.";
        "scale-up-from-zero" = "true", set!(controller.planner.scale_up.from_zero),
            "Let empty groups grow.";
        "max-nodes-per-scaleup" = "1000", set!(controller.planner.scale_up.max_nodes_per_scale_up),
            "The most nodes that one plan adds to one group; 0 is no limit.";
        "estimator" = "binpacking", refused(Text), "Bin packing is the only estimator.";
        "parallel-scale-up" = "false", ignored(Bool), "Groups always grow side by side.";
        "salvo-scale-up" = "false", ignored(Bool), "One plan always covers all pending pods.";
        "salvo-scale-up-budget" = "1m", ignored(Duration), "One plan always covers all pending pods.";
        "enable-graceful-degradation" = "false", ignored(Bool),
            "One plan always covers all pending pods.";
        "pending-pods-batching-timeout" = "4m", ignored(Duration),
            "One plan always covers all pending pods.";
        "max-binpacking-time" = "5m", ignored(Duration), "Bin packing always runs to its end.";
        "max-nodegroup-binpacking-duration" = "10s", ignored(Duration),
            "Bin packing always runs to its end.";
        "fastpath-binpacking-enabled" = "false", ignored(Bool), "There is one way to pack.";
        "scaleup-simulation-for-skipped-node-groups-enabled" = "false", ignored(Bool),
            "A pod's event always says why each group does not help.";
    }
}

fn balancing() -> Topic<Config> {
    topic! { "Balancing":
        "balance-similar-node-groups" = "false",
            set!(controller.planner.scale_up.balance_similar_groups),
            "Keep similar groups the same size.";
        "balancing-ignore-label" = "", push!(provider.balancing.ignored_labels),
            "A label in which similar groups may differ.";
        "balancing-label" = "", push!(balancing_labels),
            "Compare groups by these labels, and by nothing else.";
        "memory-difference-ratio" = "0.015", set!(provider.balancing.memory_ratio),
            "How far the memory of similar groups may differ.";
        "max-allocatable-difference-ratio" = "0.05", set!(provider.balancing.allocatable_ratio),
            "How far the allocatable resources of similar groups may differ.";
        "max-free-difference-ratio" = "0.05", set!(provider.balancing.free_ratio),
            "How far the free resources of similar groups may differ.";
    }
}

fn templates() -> Topic<Config> {
    topic! { "Templates":
        "startup-taint" = "", push!(controller.planner.health.startup_taints),
            "The key of a taint that a node has only while it starts.";
        "ignore-taint" = "", push!(controller.planner.health.startup_taints),
            "The older name of `--startup-taint`.";
        "startup-taint-prefix" = "", push!(controller.planner.health.startup_taint_prefixes),
            "A prefix of the keys of startup taints.";
        "status-taint" = "", push!(controller.planner.health.status_taints),
            "The key of a taint that leaves a node ready, and that new nodes will not have.";
        "scale-from-unschedulable" = "false", set!(controller.planner.scale_up.from_unschedulable),
            "Let a cordoned node serve as its group's template even if others could.";
        "node-info-cache-expire-time" = "87600h", set!(controller.planner.scale_up.template_lifetime),
            "How long a template outlives the node that it was learned from.";
        "force-ds" = "false", ignored(Bool), "A new node is always charged with every DaemonSet that matches it.";
    }
}

fn scale_down() -> Topic<Config> {
    topic! { "Scale-down":
        "scale-down-enabled" = "true", set!(controller.planner.scale_down.enabled),
            "Remove nodes that are not needed.";
        "scale-down-unready-enabled" = "true", set!(controller.planner.scale_down.unready_enabled),
            "Remove nodes that stay unready.";
        "scale-down-utilization-threshold" = "0.5",
            set!(controller.planner.group_defaults.utilization_threshold),
            "A node may go if pods ask for no more than this share of it.";
        "scale-down-gpu-utilization-threshold" = "0.5",
            set!(controller.planner.group_defaults.gpu_utilization_threshold),
            "A GPU node may go if pods ask for no more than this share of its GPUs.";
        "scale-down-unneeded-time" = "10m", set!(controller.planner.group_defaults.unneeded_time),
            "How long a node must be unneeded before it goes.";
        "scale-down-unready-time" = "20m", set!(controller.planner.group_defaults.unready_time),
            "How long a node must be unready before it goes.";
        "scale-down-delay-after-add" = "10m", set!(controller.planner.scale_down.delay_after_add),
            "How long removals pause after a scale-up.";
        "scale-down-delay-after-delete" = "0s", set!(controller.planner.scale_down.delay_after_delete),
            "How long removals pause after a removal.";
        "scale-down-delay-after-failure" = "3m", set!(controller.planner.scale_down.delay_after_failure),
            "How long removals pause after a failed removal.";
        "scale-down-delay-type-local" = "false", set!(controller.planner.scale_down.delays_per_group),
            "Apply the scale-down delays to each group separately.";
        "ignore-daemonsets-utilization" = "false",
            set!(controller.planner.group_defaults.ignore_daemon_sets_utilization),
            "Leave DaemonSet pods out of utilization.";
        "ignore-mirror-pods-utilization" = "false",
            set!(controller.planner.scale_down.ignore_mirror_pods_utilization),
            "Leave static pods out of utilization.";
        "unremovable-node-recheck-timeout" = "5m", set!(controller.planner.scale_down.unremovable_recheck),
            "How long a node that could not be removed is left alone.";
        "max-bulk-soft-taint-count" = "10", set!(controller.planner.scale_down.max_soft_taints),
            "The most nodes marked or unmarked as unneeded in one scan; 0 turns the marks off.";
        "max-bulk-soft-taint-time" = "3s", ignored(Duration), "Marking nodes holds up nothing else.";
        "scale-down-simulation-timeout" = "30s", ignored(Duration), "Every scan looks at every node.";
        "scale-down-non-empty-candidates-count" = "30", ignored(Integer), "Every scan looks at every node.";
        "scale-down-candidates-pool-ratio" = "0.1", ignored(Number), "Every scan looks at every node.";
        "scale-down-candidates-pool-min-count" = "50", ignored(Integer), "Every scan looks at every node.";
        "node-deletion-candidate-ttl" = "0s", ignored(Duration),
            "Timers survive a restart in the status ConfigMap.";
    }
}

fn drains() -> Topic<Config> {
    topic! { "Drains":
        "skip-nodes-with-system-pods" = "true", set!(controller.planner.scale_down.skip_system_pods),
            "Keep nodes with kube-system pods that have no disruption budget.";
        "blocking-system-pod-distruption-timeout" = "1h",
            set!(controller.planner.scale_down.system_pod_timeout),
            "The age at which a kube-system pod stops blocking its node.";
        "skip-nodes-with-local-storage" = "true", set!(controller.planner.scale_down.skip_local_storage),
            "Keep nodes whose pods have hostPath or emptyDir volumes on disk.";
        "skip-nodes-with-custom-controller-pods" = "true",
            set!(controller.planner.scale_down.skip_custom_controller_pods),
            "Keep nodes whose pods belong to a controller that is not Kubernetes' own.";
        "min-replica-count" = "0", set!(controller.planner.scale_down.min_replicas),
            "Keep nodes whose pods belong to a ReplicaSet with fewer replicas.";
        "max-scale-down-parallelism" = "10", set!(controller.planner.scale_down.max_parallel_removals),
            "The most nodes being removed at once.";
        "max-drain-parallelism" = "1", set!(controller.planner.scale_down.max_parallel_drains),
            "The most nodes with pods being drained at once.";
        "max-empty-bulk-delete" = "", set!(controller.planner.scale_down.max_parallel_empty),
            "The most empty nodes being removed at once.";
        "max-graceful-termination-sec" = "600", set!(controller.drain.max_grace_seconds),
            "The longest grace period of an evicted pod, in seconds.";
        "drain-priority-config" = "", set!(controller.drain.priority_steps),
            "Grace periods by priority, as `PRIORITY:SECONDS,...`. Lower priorities are evicted first.";
        "max-pod-eviction-time" = "2m", set!(controller.drain.max_eviction_time),
            "How long a refused eviction is retried.";
        "cordon-node-before-terminating" = "true", set!(controller.planner.scale_down.cordon),
            "Cordon a node as well as tainting it.";
        "daemonset-eviction-for-empty-nodes" = "false", set!(controller.drain.evict_daemons_on_empty),
            "Evict DaemonSet pods from empty nodes.";
        "daemonset-eviction-for-occupied-nodes" = "true", set!(controller.drain.evict_daemons_on_occupied),
            "Evict DaemonSet pods from nodes that are not empty.";
        "node-delete-delay-after-taint" = "5s", set!(controller.drain.delay_after_taint),
            "The wait between tainting a node and draining it.";
        "node-deletion-delay-timeout" = "2m", set!(controller.drain.deletion_delay_timeout),
            "How long a `delay-deletion` annotation holds up a deletion.";
        "node-deletion-batcher-interval" = "0s", set!(controller.drain.deletion_batch_interval),
            "How long a drained node waits for others of its group.";
        "dynamic-node-delete-delay-after-taint-enabled" = "false", ignored(Bool),
            "A node's pods are always read again, live, after the wait.";
        "parallel-drain" = "true", ignored(Bool), "Use `--max-drain-parallelism`.";
    }
}

fn health() -> Topic<Config> {
    topic! { "Health":
        "max-node-provision-time" = "15m", set!(controller.planner.group_defaults.max_provision_time),
            "How long a new node may take to register.";
        "max-node-startup-time" = "15m", set!(controller.planner.group_defaults.max_startup_time),
            "How long a registered node may take to become ready.";
        "max-total-unready-percentage" = "45", set!(controller.planner.health.max_unready_percentage),
            "While a greater share of nodes is unready, none is removed and only groups that work grow.";
        "ok-total-unready-count" = "3", set!(controller.planner.health.ok_unready_count),
            "Up to this many unready nodes never stop scaling.";
        "ignore-unmanaged-nodes-in-health" = "false",
            set!(controller.planner.health.ignore_unmanaged_nodes),
            "Do not count unready nodes that are in no group. Only Bellows has this flag.";
        "initial-node-group-backoff-duration" = "5m", set!(controller.planner.health.initial_backoff),
            "How long a group is backed off after a failed scale-up. Each further failure doubles it.";
        "max-node-group-backoff-duration" = "30m", set!(controller.planner.health.max_backoff),
            "The longest backoff of a group.";
        "node-group-backoff-reset-timeout" = "3h", set!(controller.planner.health.backoff_reset),
            "How long a group's failures are remembered.";
        "force-delete-unregistered-nodes" = "false",
            set!(controller.planner.health.force_delete_unregistered),
            "Delete instances that never registered, even below their group's minimum.";
        "force-delete-failed-nodes" = "false", set!(controller.planner.health.force_delete_failed),
            "Delete instances that failed, even below their group's minimum.";
    }
}

fn scheduler() -> Topic<Config> {
    let file = |config: &mut Config, path: Option<PathBuf>| config.scheduler_files.extend(path);
    let bypassed = |config: &mut Config, names: Vec<String>| {
        config.controller.planner.pods.bypassed_schedulers.extend(names);
    };
    let allowed = |config: &mut Config, names: Vec<String>| {
        config.controller.planner.pods.allowed_schedulers.extend(names);
    };
    topic! { "Schedulers":
        "scheduler-config-file" = "", Action::each(file),
            "A KubeSchedulerConfiguration. Each pod is judged by the profile that it names.";
        "bypassed-scheduler-names" = "", Action::each(bypassed),
            "Schedulers, with commas, whose pods count as pending before they are marked so.";
        "allowed-scheduler-names" = "", Action::each(allowed),
            "If given, the only schedulers whose pending pods count. Running pods always do.";
        "enable-dynamic-resource-allocation" = "true", always_on(),
            "Resource claims are always simulated where the cluster has them.";
        "enable-csi-node-aware-scheduling" = "false", ignored(Bool),
            "A new node always has the volume limits of the node that its template came from.";
        "enable-inter-pod-affinity-hostname-fast-path" = "false", ignored(Bool),
            "It tunes the scheduler's Go code.";
        "predicate-parallelism" = "4", ignored(Integer), "It tunes the scheduler's Go code.";
        "cluster-snapshot-parallelism" = "16", ignored(Integer), "It tunes the scheduler's Go code.";
        "scheduler-verbosity" = "0", ignored(Integer), "It tunes the scheduler's Go code.";
    }
}

fn absent() -> Topic<Config> {
    topic! { "Features that Bellows lacks":
        "enable-proactive-scaleup" = "false", refused(Bool), "Only pods that exist cause a scale-up.";
        "pod-injection-limit" = "5000", ignored(Integer), "Only pods that exist cause a scale-up.";
        "node-autoprovisioning-enabled" = "false", refused(Bool), "Bellows creates no node groups.";
        "max-autoprovisioned-node-group-count" = "15", ignored(Integer), "Bellows creates no node groups.";
        "async-node-groups" = "false", ignored(Bool),
            "It only says how node groups are created, and Bellows creates none.";
    }
}

fn batch() -> Topic<Config> {
    topic! { "Batch work, spare room and quotas":
        "capacity-quotas-enabled" = "false", set!(controller.planner.demand.quotas),
            "Holds scale-ups to CapacityQuotas, and writes their status.";
        "capacity-buffer-controller-enabled" = "false", set!(controller.planner.demand.buffer_controller),
            "Works out the size of each CapacityBuffer, and writes it to its status.";
        "capacity-buffer-pod-injection-enabled" = "false", set!(controller.planner.demand.buffer_injection),
            "Keeps spare room for each CapacityBuffer.";
        "capacity-buffer-pod-dry-run-enabled" = "true", ignored(Bool),
            "A buffer's pod gets the defaults of LimitRanges and RuntimeClasses, and no webhook is asked.";
        "enable-provisioning-requests" = "false", set!(controller.planner.demand.requests),
            "Answers ProvisioningRequests.";
        "provisioning-request-initial-backoff-time" = "1m", set!(controller.planner.demand.first_retry),
            "How long a ProvisioningRequest that was refused waits. The wait doubles each time.";
        "provisioning-request-max-backoff-time" = "10m", set!(controller.planner.demand.longest_retry),
            "The longest wait of a refused ProvisioningRequest.";
        "provisioning-request-max-backoff-cache-size" = "1000", ignored(Integer), "Every request's wait is remembered.";
        "check-capacity-batch-processing" = "false", ignored(Bool), "Requests are always answered many at a time.";
        "check-capacity-processor-instance" = "", set!(controller.planner.demand.processor_instance),
            "Answers only the check-capacity requests that name this instance.";
        "check-capacity-provisioning-request-max-batch-size" = "10", ignored(Integer),
            "Requests are always answered many at a time.";
        "check-capacity-provisioning-request-batch-timebox" = "10s", ignored(Duration),
            "Requests are always answered many at a time.";
    }
}
