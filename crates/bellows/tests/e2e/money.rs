//! `cost`, its metrics and `recommend` on a live cluster, whose advice is followed with kubectl.

use std::process::Command;

use bellows_core::keys::SAFE_TO_EVICT;
use bellows_testkit::installed;
use bellows_testkit::objects::{self, With};
use serde_json::{Value, json};

use crate::cluster::{Cluster, ENDLESS_LEASE, QUICK_SCALE_DOWN, expect};

#[tokio::test]
async fn the_metrics_match_the_command_and_the_recommended_commands_free_the_node() {
    let cluster = Cluster::start().await;
    let mut bellows = cluster.bellows(&ENDLESS_LEASE);
    let pinned = json!({
        "metadata": {"annotations": {SAFE_TO_EVICT: "false"}},
        "spec": {"volumes": [{"name": "scratch", "emptyDir": {}}]},
    });
    let web = objects::deployment("web", 2, "1", "4Gi").with(json!({"spec": {"template": pinned}}));
    for object in [objects::budget("web", 2), web] {
        cluster.api().create(&object).await.unwrap();
    }
    cluster.wait_for_serving(&mut bellows, 2).await;
    cluster.add_spare_node().await;
    let ask = async |words: &[&str]| {
        let words = [words, &["--cloud-provider=kwok", "-o=json"], &QUICK_SCALE_DOWN].concat();
        let text = cluster.command(&words).await.unwrap();
        serde_json::Deserializer::from_str(&text).into_iter::<Value>().next().unwrap().unwrap()
    };

    let cost = ask(&["cost", "--by=workload"]).await;
    assert_eq!(cost["parts"][0]["kind"], "Deployment", "{cost:#}");
    let log = bellows.log();
    let address = log.split("serving HTTP on ").nth(1).unwrap().split_whitespace().next().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let metric = async |series: &str| {
        let page = client.get(format!("http://{address}/metrics")).send().await.unwrap();
        let (page, name) = (page.text().await.unwrap(), format!("cluster_autoscaler_{series} "));
        page.lines().find_map(|line| line.strip_prefix(&name)?.parse::<f64>().ok())
    };
    let workload = r#"workload_hourly_cost{kind="Deployment",namespace="default",workload="web"}"#;
    for (series, figure) in [
        (r#"hourly_cost{source="estimate"}"#, &cost["hourly"]),
        (r#"idle_hourly_cost{node_group="small"}"#, &cost["idle"]["hourly"]),
        (workload, &cost["parts"][0]["hourly"]),
    ] {
        let is_near = |it: f64| (it - figure.as_f64().unwrap()).abs() < 0.0002;
        expect(&mut bellows, series, async || metric(series).await.is_some_and(is_near)).await;
    }

    let advice = ask(&["recommend"]).await["recommendations"][0].take();
    assert_eq!((&advice["saving"], &advice["evictions"]), (&cost["hourly"], &json!(2)), "{advice}");
    let changes = advice["changes"].as_array().unwrap();
    assert_eq!(changes.len(), 2, "{advice:#}");
    let kubectl = installed("BELLOWS_KUBECTL").unwrap();
    for change in changes {
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("PATH", kubectl.parent().unwrap());
        shell.env("KUBECONFIG", cluster.plane.kubeconfig());
        let home = tempfile::tempdir().unwrap();
        shell.env("HOME", home.path()).args(["-c", change["command"].as_str().unwrap()]);
        let output = tokio::task::spawn_blocking(move || shell.output()).await.unwrap().unwrap();
        assert!(output.status.success(), "{change}: {output:?}");
    }
    expect(&mut bellows, "the node and its series to go", async || {
        cluster.nodes().await.is_empty() && metric(workload).await.is_none()
    })
    .await;
}
