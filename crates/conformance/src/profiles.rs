//! The scheduler profiles that both sides are given.

use serde_json::{Value, json};

/// The filters that can refuse a waiting pod. NodeName cannot: a pod that names a node is bound.
pub(crate) const FILTERS: [&str; 11] = [
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "VolumeBinding",
    "VolumeZone",
    "VolumeRestrictions",
    "NodeVolumeLimits",
];

/// The profiles that run every filter.
pub(crate) const WHOLE: [&str; 3] = ["default-scheduler", "most-allocated", "capacity-ratio"];

/// A profile that lets every node through.
pub(crate) const UNFILTERED: &str = "unfiltered";

/// The profile that runs one filter alone, so that no other filter can hide its mistakes.
pub(crate) fn only(filter: &str) -> String {
    format!("only-{}", filter.to_lowercase())
}

pub(crate) fn configuration() -> Value {
    let [default, most_allocated, capacity_ratio] = WHOLE;
    let mut profiles = vec![
        whole(default, json!([])),
        whole(most_allocated, most_allocated_args()),
        whole(capacity_ratio, capacity_ratio_args()),
        bare(UNFILTERED, None),
    ];
    profiles[2]["plugins"]["score"] = json!({
        "disabled": [{"name": "NodeResourcesBalancedAllocation"}],
        "enabled": [{"name": "NodeResourcesFit", "weight": 4}, {"name": "TaintToleration", "weight": 1}],
    });
    profiles.extend(FILTERS.map(|filter| bare(&only(filter), Some(filter))));
    json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "percentageOfNodesToScore": 100,
        "profiles": profiles,
    })
}

/// Preemption is off, because it would alter the cluster.
fn whole(name: &str, args: Value) -> Value {
    let plugins = json!({"postFilter": {"disabled": [{"name": "*"}]}});
    json!({"schedulerName": name, "plugins": plugins, "pluginConfig": args})
}

fn bare(name: &str, filter: Option<&str>) -> Value {
    let names = ["PrioritySort", "DefaultBinder"].into_iter().chain(filter);
    let enabled: Vec<Value> = names.map(|name| json!({"name": name})).collect();
    let plugins = json!({"multiPoint": {"disabled": [{"name": "*"}], "enabled": enabled}});
    json!({"schedulerName": name, "plugins": plugins})
}

fn most_allocated_args() -> Value {
    json!([
        {"name": "NodeResourcesFit", "args": {
            "ignoredResources": ["example.com/dongle"],
            "ignoredResourceGroups": ["vendor.example"],
            "scoringStrategy": {"type": "MostAllocated", "resources": [
                {"name": "cpu", "weight": 3},
                {"name": "memory", "weight": 1},
                {"name": "example.com/gpu", "weight": 5},
            ]},
        }},
        {"name": "NodeResourcesBalancedAllocation", "args": {"resources": [
            {"name": "cpu", "weight": 1},
            {"name": "memory", "weight": 1},
            {"name": "example.com/gpu", "weight": 1},
        ]}},
        {"name": "NodeAffinity", "args": {"addedAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
                {"matchExpressions": [{"key": "rack", "operator": "NotIn", "values": ["r0"]}]},
            ]},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 30, "preference":
                {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["spot"]}]},
            }],
        }}},
        {"name": "PodTopologySpread", "args": {"defaultingType": "List", "defaultConstraints": [
            {"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"},
            {"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"},
        ]}},
        {"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": 40}},
    ])
}

fn capacity_ratio_args() -> Value {
    json!([
        {"name": "NodeResourcesFit", "args": {"scoringStrategy": {
            "type": "RequestedToCapacityRatio",
            "resources": [
                {"name": "cpu", "weight": 1},
                {"name": "memory", "weight": 2},
                {"name": "ephemeral-storage", "weight": 1},
            ],
            "requestedToCapacityRatio": {"shape": [
                {"utilization": 10, "score": 0},
                {"utilization": 70, "score": 10},
                {"utilization": 100, "score": 3},
            ]},
        }}},
        {"name": "InterPodAffinity", "args": {"ignorePreferredTermsOfExistingPods": true}},
    ])
}
