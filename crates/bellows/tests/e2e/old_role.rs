//! The roles of older guides to Cluster Autoscaler, which lack kinds that it scaled without.

use std::process::Command;

use bellows_testkit::objects::{self, With};
use bellows_testkit::{JsonApi, wait_until};
use serde_json::json;

use crate::cluster::{Cluster, ENDLESS_LEASE, expect, let_scans_pass};
use crate::rights::{ACCOUNT, MISSING};

const LACKING: [&str; 6] =
    ["volumeattachments", "csistoragecapacities", "jobs", "csinodes", "csidrivers", "namespaces"];

/// Takes all rights on these resources out of the account's ClusterRole.
pub async fn revoke(api: &JsonApi, resources: &[&str]) {
    let path = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{ACCOUNT}");
    let mut role = api.get(&path).await.unwrap();
    role["rules"].as_array_mut().unwrap().retain_mut(|rule| {
        let named = rule["resources"].as_array_mut().unwrap();
        named.retain(|name| !resources.contains(&name.as_str().unwrap()));
        !named.is_empty()
    });
    api.patch(&path, &role).await.unwrap();
}

#[tokio::test]
async fn scaling_goes_on_and_the_node_of_an_unreadable_job_is_kept() {
    let cluster = Cluster::start().await;
    revoke(cluster.api(), &LACKING).await;
    let mut bellows = cluster.bellows(&ENDLESS_LEASE);
    let pod = objects::pod("batch", "3", "1Gi").with(json!({"spec": {"restartPolicy": "Never"}}));
    let job = json!({"apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": "batch", "namespace": "default"}, "spec": {"template": {"spec": pod["spec"]}}});
    cluster.api().create(&job).await.unwrap();
    cluster.wait_for_serving(&mut bellows, 1).await;
    let (kept, running) = (cluster.nodes().await, cluster.serving().await);
    cluster.deploy_web(1, 0).await;
    cluster.wait_for_serving(&mut bellows, 2).await;
    assert_eq!(cluster.nodes().await.len(), 2);

    cluster.add_spare_node().await;
    expect(&mut bellows, "the drain of web's node", async || cluster.nodes().await == kept).await;
    let_scans_pass().await;
    assert_eq!(cluster.nodes().await, kept);
    assert!(cluster.serving().await.is_superset(&running));

    let log = bellows.log();
    assert!(!log.contains(MISSING), "{log}");
    for resource in
        ["volumeattachments.storage.k8s.io", "csistoragecapacities.storage.k8s.io", "jobs.batch"]
    {
        let line =
            format!("going on without {resource}: the service account may not list them, so ");
        assert_eq!(log.matches(&line).count(), 1, "{resource} in {log}");
    }
}

#[tokio::test]
async fn a_live_plan_and_its_snapshot_do_not_take_a_forbidden_kind_for_empty() {
    let cluster = Cluster::start().await;
    let api = cluster.api();
    let labels = json!({"metadata": {"labels": {"eks.amazonaws.com/nodegroup": "pool"}}});
    for name in ["a", "b"] {
        api.create(&objects::node(name, "8", "16Gi").with(labels.clone())).await.unwrap();
    }
    let term = json!({"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "kubernetes.io/hostname",
        "namespaceSelector": {"matchLabels": {"team": "shop"}}});
    let shy = objects::pod("shy", "1", "1Gi").with(json!({
        "metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}},
        "spec": {"nodeName": "a", "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
    }));
    api.create(&shy).await.unwrap();
    revoke(api, &["namespaces"]).await;

    let kubeconfig = cluster.plane.kubeconfig_of("kube-system", ACCOUNT).await.unwrap();
    let run = |words: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bellows"));
        let output = command.env_clear().args(words).output().unwrap();
        String::from_utf8(if output.status.success() { output.stdout } else { output.stderr })
            .unwrap()
    };
    let (live, pinned) =
        (format!("--kubeconfig={}", kubeconfig.display()), "may not list namespaces");
    let is_pinned = async || Ok(run(&["explain", "node/a", &live]).contains(pinned));
    let waited = wait_until(pinned, is_pinned).await;
    assert!(waited.is_ok(), "{}", run(&["explain", "node/a", &live]));
    assert!(run(&["plan", &live]).contains("Listing namespaces is forbidden, so no pod is moved"));

    let snapshot = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&snapshot, run(&["snapshot", &live])).unwrap();
    let replayed = run(&["explain", "node/a", "-f", snapshot.path().to_str().unwrap()]);
    assert!(replayed.contains(pinned), "{replayed}");
}
