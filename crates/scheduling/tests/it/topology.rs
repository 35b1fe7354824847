//! InterPodAffinity and PodTopologySpread.

use bellows_core::Kind;

use crate::fixture::{Cluster, node, pod};

const WEB: &str = "labels: {app: web}";
const BY_ZONE: &str = "topologyKey: zone, labelSelector: {matchLabels: {app: web}}";
const TERMINATING: &str = "metadata: {deletionTimestamp: '2030-01-01T00:00:00Z'}";

fn requires(kind: &str, term: &str) -> String {
    format!(
        "spec: {{affinity: {{{kind}: \
         {{requiredDuringSchedulingIgnoredDuringExecution: [{{{term}}}]}}}}}}"
    )
}

fn spreads(constraint: &str, spec: &str) -> String {
    format!(
        "{WEB}, spec: {{topologySpreadConstraints: \
         [{{whenUnsatisfiable: DoNotSchedule, {BY_ZONE}, {constraint}}}], {spec}}}"
    )
}

#[test]
fn affinity_needs_a_match_nearby_unless_the_pod_is_the_first_of_its_set() {
    let mut cluster = Cluster::zoned();
    let near = requires("podAffinity", BY_ZONE);
    assert_eq!(cluster.fits(&near), "");
    assert_eq!(cluster.fits(&format!("{WEB}, {near}")), "a1 a2 b1");
    cluster.run("web", "a1", WEB);
    assert_eq!(cluster.fits(&near), "a1 a2");
    assert_eq!(cluster.fits(&format!("{WEB}, {near}")), "a1 a2");
}

#[test]
fn one_pod_must_match_all_affinity_terms() {
    let mut cluster = Cluster::zoned();
    cluster.run("web", "a1", WEB);
    cluster.run("fast", "a1", "labels: {tier: fast}");
    cluster.run("both", "b1", "labels: {app: web, tier: fast}");
    let terms =
        format!("{BY_ZONE}}}, {{topologyKey: zone, labelSelector: {{matchLabels: {{tier: fast}}}}");
    assert_eq!(cluster.fits(&requires("podAffinity", &terms)), "b1");
}

#[test]
fn anti_affinity_holds_both_ways_and_against_terminating_pods() {
    let mut cluster = Cluster::zoned();
    cluster.run("web", "a1", &format!("{WEB}, {TERMINATING}"));
    cluster.run("shy", "b1", &requires("podAntiAffinity", BY_ZONE));
    assert_eq!(cluster.fits(&requires("podAntiAffinity", BY_ZONE)), "b1 x");
    assert_eq!(cluster.fits(WEB), "a1 a2 x");
    assert_eq!(cluster.fits(&format!("{WEB}, metadata: {{namespace: other}}")), "a1 a2 b1 x");
    assert_eq!(
        cluster.why(WEB, "b1"),
        "InterPodAffinity: a pod with the same zone has an anti-affinity against this one"
    );
}

#[test]
fn terms_select_namespaces_by_name_and_by_label() {
    let mut cluster = Cluster::zoned();
    cluster.add(&Kind::NAMESPACE, "red", "labels: {team: ops}");
    cluster.run("web", "a1", &format!("{WEB}, metadata: {{namespace: red}}"));
    let near = |namespaces: &str| requires("podAffinity", &format!("{BY_ZONE}, {namespaces}"));
    let ops = "namespaceSelector: {matchLabels: {team: ops}}";
    for (namespaces, nodes) in [
        ("", ""),
        ("namespaces: [red, red]", "a1 a2"),
        ("namespaceSelector: {}", "a1 a2"),
        ("namespaceSelector: {matchLabels: {team: dev}}", ""),
        (ops, "a1 a2"),
    ] {
        assert_eq!(cluster.fits(&near(namespaces)), nodes, "{namespaces}");
    }
    cluster.add(&Kind::NAMESPACE, "red", "labels: {team: dev}");
    assert_eq!(cluster.fits(&near(ops)), "");
}

#[test]
fn a_selector_tells_apart_the_replicas_of_a_class() {
    let index = |at| format!("{{apps.kubernetes.io/pod-index: '{at}'}}");
    let term = format!("topologyKey: zone, labelSelector: {{matchLabels: {}}}", index(0));
    let mut cluster = Cluster::zoned();
    cluster.run("db-0", "a1", &format!("labels: {}", index(0)));
    cluster.run("db-1", "b1", &format!("labels: {}", index(1)));
    assert_eq!(cluster.fits(&requires("podAffinity", &term)), "a1 a2");
    cluster.run("shy", "b1", &requires("podAntiAffinity", &term));
    assert_eq!(cluster.fits(&format!("labels: {}", index(0))), "a1 a2 x");
    assert_eq!(cluster.fits(&format!("labels: {}", index(1))), "a1 a2 b1 x");
}

#[test]
fn spread_limits_the_skew_over_eligible_domains() {
    let mut cluster = Cluster::zoned();
    let tainted = "labels: {zone: c, old: 'yes'}, spec: {taints: [{key: k, effect: NoSchedule}]}";
    cluster.add(&Kind::NODE, "c1", tainted);
    for (name, node) in [("w1", "a1"), ("w2", "a2"), ("w3", "b1"), ("w4", "x")] {
        cluster.run(name, node, WEB);
    }
    cluster.run("leaving", "b1", &format!("{WEB}, {TERMINATING}"));
    cluster.run("foreign", "b1", &format!("{WEB}, metadata: {{namespace: other}}"));
    let in_a = "nodeSelector: {zone: a}";
    for (constraint, spec, nodes) in [
        ("maxSkew: 1", "", ""),
        ("maxSkew: 2", "", "b1"),
        ("maxSkew: 1, nodeTaintsPolicy: Honor", "", "b1"),
        ("maxSkew: 1, nodeTaintsPolicy: Honor, minDomains: 3", "", ""),
        ("maxSkew: 2, nodeTaintsPolicy: Honor", "", "a1 a2 b1"),
        ("maxSkew: 1", in_a, "a1 a2"),
        ("maxSkew: 1, nodeAffinityPolicy: Ignore", in_a, ""),
    ] {
        assert_eq!(cluster.fits(&spreads(constraint, spec)), nodes, "{constraint} {spec}");
    }
    let new_version = spreads("maxSkew: 1, matchLabelKeys: [version]", "").replacen(
        WEB,
        "labels: {app: web, version: two}",
        1,
    );
    assert_eq!(cluster.fits(&new_version), "a1 a2 b1");
}

#[test]
fn nominated_pods_count_on_their_own_node_only() {
    let mut cluster = Cluster::zoned();
    cluster.run("nominated", "", &format!("{WEB}, status: {{nominatedNodeName: a1}}"));
    assert_eq!(cluster.fits(&spreads("maxSkew: 1", "")), "a2 b1");
    assert_eq!(cluster.fits(&requires("podAntiAffinity", BY_ZONE)), "a2 b1 x");
    assert_eq!(cluster.fits(&requires("podAffinity", BY_ZONE)), "");
    // It also lifts the minimum, when its domain was the emptiest.
    cluster.run("web", "b1", WEB);
    assert_eq!(cluster.fits(&spreads("maxSkew: 1", "")), "a1 a2");
}

#[test]
fn a_query_follows_trial_nodes_and_classes_that_it_has_never_seen() {
    let mut cluster = Cluster::zoned();
    cluster.run("w1", "a1", WEB);
    cluster.run("w2", "b1", WEB);
    let query = cluster.0.prepare(&pod("new", &spreads("maxSkew: 1", "")));
    let (a1, snapshot) = (cluster.id("a1"), &mut cluster.0);
    let start = snapshot.mark();

    let first = snapshot.add_node(node("t1", "labels: {zone: c}"));
    assert!(snapshot.check(&query, a1).is_err() && snapshot.check(&query, first).is_ok());
    snapshot.rollback(start);

    let second = snapshot.add_node(node("t2", "labels: {zone: a}"));
    assert_eq!((second, snapshot.check(&query, a1)), (first, Ok(())));
    snapshot.place(&pod("shy", &requires("podAntiAffinity", BY_ZONE)), second);
    assert_eq!(snapshot.check(&query, a1).unwrap_err().filter(), "InterPodAffinity");
}
