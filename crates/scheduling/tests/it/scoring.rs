//! Each score plugin alone, against figures worked out by hand.

use bellows_core::Kind;

use crate::fixture::{Cluster, asks};

const WEB: &str = "labels: {app: web}";
const SOFT: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const BY_ZONE: &str = "topologyKey: zone, labelSelector: {matchLabels: {app: web}}";
const ZONED: [(&str, &str); 3] =
    [("a", "labels: {zone: a}"), ("b", "labels: {zone: b}"), ("x", "")];

fn scored_by(plugin: &str, args: &str, nodes: &[(&str, &str)]) -> Cluster {
    let profile = format!(
        "plugins: {{score: {{disabled: [{{name: '*'}}], enabled: [{{name: {plugin}}}]}}}}, \
         pluginConfig: [{{name: {plugin}, args: {{{args}}}}}]"
    );
    Cluster::with_profile(&profile, nodes)
}

fn requesting(requests: &str) -> String {
    format!("spec: {{{}}}", asks(requests))
}

#[test]
fn resources_score_by_the_profiles_strategy() {
    let ratio = "type: RequestedToCapacityRatio, requestedToCapacityRatio: \
                 {shape: [{utilization: 0, score: 0}, {utilization: 50, score: 10}]}";
    let weighted = "type: MostAllocated, resources: [{name: cpu, weight: 3}, {name: memory}]";
    for (plugin, strategy, scores) in [
        ("NodeResourcesFit", "type: LeastAllocated", [75, 50]),
        ("NodeResourcesFit", "type: MostAllocated", [25, 50]),
        ("NodeResourcesFit", weighted, [25, 62]),
        ("NodeResourcesFit", ratio, [50, 75]),
        ("NodeResourcesBalancedAllocation", "", [100, 75]),
    ] {
        let args = format!("scoringStrategy: {{{strategy}}}");
        let mut cluster = scored_by(plugin, &args, &[("empty", ""), ("busy", "")]);
        cluster.run("running", "busy", &requesting("cpu: 2, memory: 0"));
        assert_eq!(cluster.scores(&requesting("cpu: 1, memory: 1Gi")), scores, "{strategy}");
    }
}

#[test]
fn the_stock_weights_add_up() {
    let tainted = "spec: {taints: [{key: k, effect: PreferNoSchedule}]}";
    let mut cluster = Cluster::new(&[("plain", ""), ("tainted", tainted)]);
    assert_eq!(cluster.scores(&requesting("cpu: 1, memory: 1Gi")), [475, 175]);
    // A pod without requests counts 100m and 200Mi, and is not scored for balance.
    assert_eq!(cluster.scores(&requesting("")), [396, 96]);
}

#[test]
fn preferred_nodes_score_relative_to_the_best() {
    let prefers = |zone, weight| {
        format!(
            "{{{SOFT}: [{{weight: {weight}, preference: \
             {{matchExpressions: [{{key: zone, operator: In, values: [{zone}]}}]}}}}]}}"
        )
    };
    let args = format!("addedAffinity: {}", prefers("b", 10));
    let fields = format!("spec: {{affinity: {{nodeAffinity: {}}}}}", prefers("a", 40));
    assert_eq!(scored_by("NodeAffinity", &args, &ZONED).scores(&fields), [100, 25, 0]);
}

#[test]
fn pod_affinity_scores_own_terms_and_those_of_running_pods() {
    let wishes = |kind, weight| {
        let terms = format!("[{{weight: {weight}, podAffinityTerm: {{{BY_ZONE}}}}}]");
        format!("spec: {{affinity: {{{kind}: {{{SOFT}: {terms}}}}}}}")
    };
    let needs = format!(
        "spec: {{affinity: {{podAffinity: \
         {{requiredDuringSchedulingIgnoredDuringExecution: [{{{BY_ZONE}}}]}}}}}}"
    );
    for (args, scores) in [
        ("", [100, 0, 75]),
        ("hardPodAffinityWeight: 9", [100, 0, 25]),
        ("ignorePreferredTermsOfExistingPods: true", [0, 0, 0]),
    ] {
        let mut cluster = scored_by("InterPodAffinity", args, &ZONED);
        cluster.run("needy", "a", &needs);
        cluster.run("shy", "b", &wishes("podAntiAffinity", 3));
        assert_eq!(cluster.scores(WEB), scores, "{args}");
        cluster.run("web", "b", WEB);
        assert_eq!(cluster.scores(&wishes("podAffinity", 5)), [0, 100, 0]);
    }
}

#[test]
fn soft_spread_favours_the_emptier_domain() {
    let mut cluster = scored_by("PodTopologySpread", "", &ZONED);
    for (name, node) in [("w1", "a"), ("w2", "a"), ("w3", "a"), ("w4", "b")] {
        cluster.run(name, node, WEB);
    }
    let constraint = format!("{{maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, {BY_ZONE}}}");
    // 3 ln 4 rounds to 4, and ln 4 to 1.
    let fields = format!("spec: {{topologySpreadConstraints: [{constraint}]}}");
    assert_eq!(cluster.scores(&fields), [25, 100, 0]);
}

#[test]
fn the_pods_of_a_service_or_controller_spread_by_default() {
    let owned = format!(
        "{WEB}, metadata: {{ownerReferences: \
         [{{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}}]}}"
    );
    for (kind, selector) in
        [(&Kind::SERVICE, "{app: web}"), (&Kind::REPLICA_SET, "{matchLabels: {app: web}}")]
    {
        let mut cluster = scored_by("PodTopologySpread", "", &ZONED);
        cluster.run("web", "a", WEB);
        assert_eq!(cluster.scores(&owned), [0, 0, 0]);
        cluster.add(kind, "web", &format!("spec: {{selector: {selector}}}"));
        // ln 5 + 2 rounds to 4, against 2 on the other hosts.
        assert_eq!(cluster.scores(&owned), [50, 100, 100]);
    }
}
