//! Installations that scale a real control plane.

use bellows_core::Kind;
use bellows_testkit::objects::{self, With};
use bellows_testkit::path_of;
use serde_json::{Value, json};

use super::{ODD, Pod, RELEASE, deploy, helm, values};
use crate::cluster::{Cluster, expect};
use crate::rights::MISSING;

const SERVICE_MONITOR: Kind = Kind {
    group: "monitoring.coreos.com",
    version: "v1",
    name: "ServiceMonitor",
    plural: "servicemonitors",
};
const PROMETHEUS_RULE: Kind =
    Kind { name: "PrometheusRule", plural: "prometheusrules", ..SERVICE_MONITOR };

/// Values that make every kind of object, for the API server to validate.
fn everything() -> Value {
    values().with(json!({
        "expanderPriorities": {"1000000": ["^big$"], "9": [".*"]},
        "rbac": {"serviceAccount": {"name": "scaler", "annotations": {"example.com/role": "a:b"}}},
        "additionalLabels": {"cost-center": 12_000_000},
        "podAnnotations": {"note": format!("{ODD}\n---\n"), "scrape": true},
        "nodeSelector": {"system": true},
        "extraEnv": {"ODD": ODD, "NODE": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        "extraEnvSecrets": {"TOKEN": {"name": "own", "key": "token"}},
        "envFromConfigMap": "proxy",
        "extraVolumeSecrets": {"certs": {"name": "own", "mountPath": "/certs"}},
        "serviceMonitor": {"enabled": true, "namespace": ""},
        "prometheusRule": {"enabled": true, "namespace": "default"},
    }))
}

#[tokio::test]
async fn an_installation_scales_up_by_its_priorities_and_drains() {
    let cluster = Cluster::start().await;
    let (plane, api) = (&cluster.plane, cluster.api());
    for kind in [&SERVICE_MONITOR, &PROMETHEUS_RULE] {
        api.define(kind, "Namespaced").await.unwrap();
    }
    let samples = [("small", "4"), ("big", "16")].map(|(pool, cpu)| {
        objects::node(pool, cpu, "16Gi").with(json!({"metadata": {"labels": {"pool": pool}}}))
    });
    let [_, templates] = objects::kwok_settings("pool", &samples);
    api.patch(&path_of(&templates).unwrap(), &templates).await.unwrap();

    helm(&["lint", "--strict"], &everything().to_string()).unwrap();
    let pod = Pod::of(&deploy(plane, &everything()).await);
    let stored = format!("/apis/apps/v1/namespaces/kube-system/deployments/{RELEASE}");
    let metadata = api.get(&stored).await.unwrap()["spec"]["template"]["metadata"].take();
    assert_eq!(metadata["annotations"]["note"], everything()["podAnnotations"]["note"]);
    assert_eq!(metadata["labels"]["cost-center"], "12000000");
    let mut bellows = pod.start(plane).await;

    cluster.deploy_web(2, 0).await;
    cluster.wait_for_serving(&mut bellows, 2).await;
    let nodes = api.list("/api/v1/nodes").await.unwrap();
    assert_eq!(Vec::from_iter(nodes.iter().map(|it| &it["metadata"]["labels"]["pool"])), ["big"]);
    cluster.add_spare_node().await;
    expect(&mut bellows, "the drain", async || cluster.nodes().await.is_empty()).await;
    cluster.wait_for_serving(&mut bellows, 2).await;
    assert!(bellows.terminate().await.unwrap().success());
    assert!(!bellows.log().contains(MISSING), "{}", bellows.log());
    api.get("/api/v1/namespaces/kube-system/configmaps/trial-status").await.unwrap();
}

#[tokio::test]
async fn replicas_spread_over_zones_and_their_budget_counts_them() {
    let cluster = Cluster::start().await;
    let api = cluster.api();
    // The scheduler would rather put both replicas on the large node.
    for (zone, cpu, effect) in [("a", "64", None), ("b", "1", Some("PreferNoSchedule"))] {
        let taints = Vec::from_iter(effect.map(|effect| json!({"key": "last", "effect": effect})));
        let place = json!({"metadata": {"labels": {"zone": zone}}, "spec": {"taints": taints}});
        api.create(&objects::node(zone, cpu, "8Gi").with(place)).await.unwrap();
    }
    let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"});
    let values =
        json!({"cloudProvider": "kwok", "replicaCount": 2, "topologySpreadConstraints": [spread]});
    let budget = path_of(deploy(&cluster.plane, &values).await.one("PodDisruptionBudget")).unwrap();
    let counts_both = async || Ok(api.get(&budget).await?["status"]["currentHealthy"] == 2);
    bellows_testkit::wait_until("the budget to count both replicas", counts_both).await.unwrap();
    assert_eq!(api.get(&budget).await.unwrap()["status"]["disruptionsAllowed"], 1);
    let pods = cluster.pods().await;
    assert_ne!(pods[0]["spec"]["nodeName"], pods[1]["spec"]["nodeName"]);
}
