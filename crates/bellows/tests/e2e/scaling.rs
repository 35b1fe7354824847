//! The main job.

use bellows_testkit::{objects, path_of};
use serde_json::json;

use crate::cluster::{Cluster, ENDLESS_LEASE, expect};
use crate::rights::MISSING;

#[tokio::test]
async fn up_from_zero_and_back_down_under_a_budget() {
    let cluster = Cluster::start().await;
    let api = cluster.api();
    let mut bellows = cluster.bellows(&ENDLESS_LEASE);
    let budget = api.create(&objects::budget("web", 4)).await.unwrap();
    cluster.deploy_web(4, 2).await;
    cluster.wait_for_serving(&mut bellows, 4).await;
    let (web_nodes, web_pods) = (cluster.nodes().await, cluster.serving().await);
    assert_eq!(web_nodes.len(), 2);

    api.create(&objects::deployment("batch", 1, "3900m", "1Gi")).await.unwrap();
    cluster.wait_for_serving(&mut bellows, 5).await;
    assert_eq!(cluster.nodes().await.len(), 3);

    // There is room for web's pods before batch's node is empty, so only the budget keeps them.
    cluster.add_spare_node().await;
    cluster.scale("batch", 0).await;
    expect(&mut bellows, "the empty node to go", async || cluster.nodes().await.len() < 3).await;
    assert_eq!((cluster.nodes().await, cluster.serving().await), (web_nodes, web_pods));

    api.patch(&path_of(&budget).unwrap(), &json!({"spec": {"minAvailable": 3}})).await.unwrap();
    expect(&mut bellows, "both nodes to be drained and deleted", async || {
        // Nodes first: a pod that is seen after its node was gone has outlived it.
        let nodes = cluster.nodes().await;
        for pod in cluster.pods().await {
            let node = pod["spec"]["nodeName"].as_str().unwrap_or("spare");
            assert!(node == "spare" || nodes.contains(node), "{node} was deleted under a pod");
        }
        assert!(cluster.serving().await.len() >= 3, "the budget was broken");
        nodes.is_empty()
    })
    .await;
    cluster.wait_for_serving(&mut bellows, 4).await;
    assert!(api.find("/api/v1/nodes/spare").await.unwrap().is_some());

    expect(&mut bellows, "the events", async || {
        let events = api.list("/api/v1/events").await.unwrap();
        let has = |reason| events.iter().any(|event| event["reason"] == reason);
        has("TriggeredScaleUp") && has("ScaleDown")
    })
    .await;
    assert!(!bellows.log().contains(MISSING), "{}", bellows.log());
}
