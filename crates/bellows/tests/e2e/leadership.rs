//! Leaders that die, stop and hand over.

use bellows_core::keys::TO_BE_DELETED;
use bellows_testkit::Process;

use crate::cluster::{Cluster, ENDLESS_LEASE, expect, is_stopping};

/// With nothing left to delete, every taint is one that was left behind.
const NO_SCALE_DOWN: &str = "--scale-down-enabled=false";

/// Returns while the group's one node is tainted, and waits for a pod that will not stop.
async fn start_a_drain(cluster: &Cluster, bellows: &mut Process) {
    cluster.deploy_web(1, 600).await;
    cluster.wait_for_serving(bellows, 1).await;
    cluster.add_spare_node().await;
    expect(bellows, "an eviction", async || cluster.pods().await.iter().any(is_stopping)).await;
    assert!(cluster.taints().await.contains(&TO_BE_DELETED));
}

#[tokio::test]
async fn a_standby_takes_over_from_a_dead_leader_and_buys_nothing_twice() {
    let cluster = Cluster::start().await;
    let mut first = cluster.bellows(&[]);
    first.wait_for_log("leading, as").await.unwrap();
    let leader = cluster.lease_holder().await;
    let mut second = cluster.bellows(&[]);
    second.wait_for_log(&format!("standing by: {leader}")).await.unwrap();

    cluster.deploy_web(4, 0).await;
    expect(&mut first, "a first node", async || !cluster.nodes().await.is_empty()).await;
    first.kill();
    assert!(!second.log().contains("leading, as"), "{}", second.log());

    let bought = cluster.nodes().await;
    cluster.scale("web", 6).await;
    cluster.wait_for_serving(&mut second, 6).await;
    assert_ne!(cluster.lease_holder().await, leader);
    let nodes = cluster.nodes().await;
    assert!(nodes.len() == 3 && nodes.is_superset(&bought), "{bought:?} became {nodes:?}");
}

#[tokio::test]
async fn a_kill_in_mid_drain_leaves_no_taint() {
    let cluster = Cluster::start().await;
    let mut killed = cluster.bellows(&["--leader-elect=false"]);
    start_a_drain(&cluster, &mut killed).await;
    let nodes = cluster.nodes().await;
    killed.kill();
    assert!(cluster.taints().await.contains(&TO_BE_DELETED));

    let mut restarted = cluster.bellows(&["--leader-elect=false", NO_SCALE_DOWN]);
    expect(&mut restarted, "the taints to go", async || cluster.taints().await.is_empty()).await;
    assert_eq!(cluster.nodes().await, nodes);
}

#[tokio::test]
async fn sigterm_in_mid_drain_tidies_and_releases_the_lease() {
    let cluster = Cluster::start().await;
    let mut bellows = cluster.bellows(&ENDLESS_LEASE);
    start_a_drain(&cluster, &mut bellows).await;
    let nodes = cluster.nodes().await;

    let status = bellows.terminate().await.unwrap();
    assert!(status.success(), "{status}: {}", bellows.log());
    assert_eq!(cluster.taints().await, [""; 0]);
    assert_eq!(cluster.nodes().await, nodes);
    assert_eq!(cluster.lease_holder().await, "");
    let state = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status";
    assert!(cluster.api().find(state).await.unwrap().is_some(), "the next leader needs it");

    cluster.bellows(&ENDLESS_LEASE).wait_for_log("leading, as").await.unwrap();
}
