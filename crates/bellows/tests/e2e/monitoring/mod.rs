//! The dashboard and the alerts, against the metrics that a running Bellows exports.

mod alerts;
mod prometheus;

use bellows_testkit::{Process, objects, path_of};
use serde_json::Value;

use self::prometheus::Prometheus;
use crate::cluster::{Cluster, ENDLESS_LEASE, expect, is_stopping};

const DASHBOARD: &str = include_str!("../../../../../deploy/grafana/dashboard.json");
const SERVING: &str = "serving HTTP on ";

/// Has Prometheus see a scale-up, a node that is kept, a drain under way and a removal.
async fn scale_up_and_down(cluster: &Cluster, prometheus: &Prometheus, bellows: &mut Process) {
    prometheus.wait_for("cluster_autoscaler_nodes_count", &[]).await;
    cluster.deploy_web(2, 600).await;
    cluster.wait_for_serving(bellows, 2).await;
    // With no controller to recreate it, this pod keeps its node.
    let bare = objects::pod("bare", "3", "1Gi");
    cluster.api().create(&bare).await.unwrap();
    prometheus
        .wait_for(r#"cluster_autoscaler_unremovable_nodes_count{reason="BlockedByPod"}"#, &[])
        .await;
    cluster.api().delete(&path_of(&bare).unwrap()).await.unwrap();
    prometheus.wait_for("cluster_autoscaler_workload_hourly_cost > 0", &[]).await;

    cluster.add_spare_node().await;
    prometheus.wait_for("cluster_autoscaler_commands_count", &[]).await;
    expect(bellows, "the node to go", async || {
        for pod in cluster.pods().await.iter().filter(|pod| is_stopping(pod)) {
            let name = pod["metadata"]["name"].as_str().unwrap();
            cluster.api().delete(&format!("/api/v1/namespaces/default/pods/{name}")).await.unwrap();
        }
        cluster.nodes().await.is_empty()
    })
    .await;
}

#[tokio::test]
async fn every_panel_has_data_and_every_alert_reads_series_that_exist() {
    let cluster = Cluster::start().await;
    let mut bellows =
        cluster.bellows(&[&ENDLESS_LEASE[..], &["--emit-per-nodegroup-metrics"]].concat());
    bellows.wait_for_log(SERVING).await.unwrap();
    let log = bellows.log();
    let address = log.lines().find_map(|line| Some(line.split_once(SERVING)?.1)).unwrap();
    let prometheus = Prometheus::start(&cluster.plane, address).await;
    scale_up_and_down(&cluster, &prometheus, &mut bellows).await;

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let jobs = dashboard["templating"]["list"][1]["query"].as_str().unwrap();
    let (series, label) = jobs["label_values(".len()..jobs.len() - 1].split_once(", ").unwrap();
    prometheus.wait_for(series, &[label]).await;
    for panel in dashboard["panels"].as_array().unwrap().iter().filter(|it| it["type"] != "row") {
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap();
            let query = query.replace("$job", "bellows").replace("$__rate_interval", "1m");
            let query = query.replace("$__interval", "2s");
            let legend = target["legendFormat"].as_str().unwrap_or_default().split("{{");
            let labels = Vec::from_iter(legend.filter_map(|it| Some(it.split_once("}}")?.0)));
            prometheus.wait_for(&query, &labels).await;
        }
    }
    for selector in alerts::selectors() {
        prometheus.wait_for(&selector, &[]).await;
    }
}
