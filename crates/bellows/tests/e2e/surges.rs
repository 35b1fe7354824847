//! Surges, with the real Deployment, ReplicaSet and disruption controllers and the chart's rights.

use bellows_core::keys;
use bellows_testkit::Process;
use bellows_testkit::objects::{self, With};
use serde_json::{Value, json};

use crate::chart;
use crate::cluster::{Cluster, expect};
use crate::rights::MISSING;

async fn start(cluster: &Cluster, timeout: &str) -> Process {
    let config = json!({"surge": {"enabled": true, "timeout": timeout}});
    let flags = json!({"leader-elect": false, "scale-down-delay-after-failure": "0s"});
    chart::release(&cluster.plane, json!({"config": config, "extraArgs": flags})).await
}

/// One replica that asks to surge, under a budget that allows no disruption.
async fn deploy(cluster: &Cluster, name: &str, scheduler: &str) {
    let template = json!({"metadata": {"annotations": {keys::SURGE: "true"}}, "spec": {"schedulerName": scheduler}});
    let deployment =
        objects::deployment(name, 1, "1", "1Gi").with(json!({"spec": {"template": template}}));
    let budget =
        objects::budget(name, 0).with(json!({"spec": {"minAvailable": null, "maxUnavailable": 0}}));
    for object in [deployment, budget] {
        cluster.api().create(&object).await.unwrap();
    }
}

async fn pods_of(cluster: &Cluster, name: &str) -> Vec<Value> {
    cluster.api().list(&format!("/api/v1/pods?labelSelector=app={name}")).await.unwrap()
}

/// Any write to a `spec` would have raised its generation.
async fn assert_replicas_were_never_written(cluster: &Cluster) {
    for kind in ["deployments", "replicasets"] {
        let all = cluster.api().list(&format!("/apis/apps/v1/namespaces/default/{kind}")).await;
        assert_eq!(
            Vec::from_iter(all.unwrap().iter().map(|it| it["metadata"]["generation"].clone())),
            [1]
        );
    }
}

async fn a_single_replica_moves_with_no_downtime(cluster: &Cluster, bellows: &mut Process) {
    deploy(cluster, "web", "default-scheduler").await;
    cluster.wait_for_serving(bellows, 1).await;
    let (old, before) = (cluster.nodes().await, cluster.list_pods().await);
    cluster.command(&["replace", old.first().unwrap()]).await.unwrap();
    expect(bellows, "the old node to go", async || cluster.nodes().await.is_disjoint(&old)).await;

    let mut serving = cluster.serving_since(&before).await;
    serving.dedup();
    assert_eq!(serving, [1, 2, 1]);
    let [pod] = &pods_of(cluster, "web").await[..] else { panic!("there is not just one pod") };
    assert_ne!(pod["metadata"]["uid"], before["items"][0]["metadata"]["uid"]);
    assert_replicas_were_never_written(cluster).await;
}

#[tokio::test]
async fn a_surge_keeps_a_pod_ready_and_one_that_fails_changes_nothing() {
    let cluster = Cluster::start().await;
    let api = cluster.api();
    let mut bellows = start(&cluster, "1h").await;
    a_single_replica_moves_with_no_downtime(&cluster, &mut bellows).await;

    // No scheduler has this name, so the one pod that is bound by hand is the only one that ever runs.
    deploy(&cluster, "stuck", "absent").await;
    expect(&mut bellows, "its pod", async || pods_of(&cluster, "stuck").await.len() == 1).await;
    let (original, node) =
        (pods_of(&cluster, "stuck").await.remove(0), cluster.nodes().await.pop_first().unwrap());
    let binding =
        json!({"metadata": {"name": original["metadata"]["name"]}, "target": {"name": node}});
    let name = original["metadata"]["name"].as_str().unwrap();
    api.post(&format!("/api/v1/namespaces/default/pods/{name}/binding"), &binding).await.unwrap();
    cluster.wait_for_serving(&mut bellows, 2).await;
    api.delete("/apis/apps/v1/namespaces/default/deployments/web").await.unwrap();
    expect(&mut bellows, "web to go", async || pods_of(&cluster, "web").await.is_empty()).await;
    let before = cluster.list_pods().await;

    cluster.command(&["replace", &node]).await.unwrap();
    let subject = format!("node/{node}");
    let explain =
        ["explain", &subject, "--cloud-provider=kwok", "--status-config-map-name=trial-status"];
    expect(&mut bellows, "a live plan to show the surge", async || {
        pods_of(&cluster, "stuck").await.len() == 2
            && cluster
                .command(&explain)
                .await
                .unwrap()
                .contains("stage draining: the successor of pod")
    })
    .await;
    bellows.kill();
    assert!(!bellows.log().contains(MISSING), "{}", bellows.log());

    // The next leader tidies up, tries again, and runs out of time.
    let mut bellows = start(&cluster, "2s").await;
    bellows.wait_for_log("was not ready within 2s").await.unwrap();
    cluster.command(&["replace", "--cancel", &node]).await.unwrap();
    let identity =
        |pod: &Value| ["uid", "labels", "ownerReferences"].map(|it| pod["metadata"][it].clone());
    expect(&mut bellows, "all to be as it was", async || {
        let pods = pods_of(&cluster, "stuck").await;
        pods.iter().map(identity).eq([identity(&original)])
            && cluster.nodes().await.iter().eq([&node])
            && cluster.taints().await.is_empty()
    })
    .await;
    let serving = cluster.serving_since(&before).await;
    assert!(serving.iter().all(|count| *count == 1), "{serving:?}");
    assert_replicas_were_never_written(&cluster).await;
    assert!(!bellows.log().contains(MISSING), "{}", bellows.log());
}
