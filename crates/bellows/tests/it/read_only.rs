//! The commands and the dry run, on a real API server whose audit log shows every request.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use bellows_core::Kind;
use bellows_testkit::objects::{self, With, config_map};
use bellows_testkit::{ControlPlane, path_of, wait_until};
use serde_json::{Value, json};

use crate::replicas::fetch;

const USER: &str = "system:serviceaccount:default:trial";
const FEATURES: [&str; 2] = ["--capacity-quotas-enabled", "--capacity-buffer-controller-enabled"];

/// Two kwok groups, of which the saved state has `large` backed off, and a pending pod for each.
async fn furnish(plane: &ControlPlane) -> Result<()> {
    let sample = |pool, cpu| {
        objects::node(pool, cpu, "16Gi").with(json!({"metadata": {"labels": {"pool": pool}}}))
    };
    let samples = [sample("small", "4"), sample("large", "16")];
    let templates = json!({"apiVersion": "v1", "kind": "List", "items": samples});
    let config = "{readNodesFrom: configmap, nodegroups: {fromNodeLabelKey: pool}, nodes: {skipTaint: true}}";
    let failure = json!({"backoff": {"since": "2200-01-01T00:00:00Z", "length": "5m"},
        "code": "Stockout", "message": "sold out", "outOfResources": true});
    let state = json!({"version": 1, "memory": {"groups": {"large": {"failure": failure}}}});
    for (name, key, text) in [
        ("kwok-provider-config", "config", config.to_owned()),
        ("kwok-provider-templates", "templates", templates.to_string()),
        ("cluster-autoscaler-status", "bellows-state", state.to_string()),
    ] {
        let map = config_map(name, json!({key: text}));
        plane.api().create(&map.with(json!({"metadata": {"namespace": "kube-system"}}))).await?;
    }
    let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    for (name, cpu) in [("narrow", "3"), ("wide", "12")] {
        let mut pod = objects::pod(name, cpu, "1Gi");
        pod["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": "hunter2"}]);
        let path = path_of(&plane.api().create(&pod).await?)?;
        let status = json!({"status": {"conditions": [refused]}});
        plane.api().patch(&format!("{path}/status"), &status).await?;
    }
    plane.api().define(&Kind::CAPACITY_QUOTA, "Cluster").await?;
    plane.api().define(&Kind::CAPACITY_BUFFER, "Namespaced").await?;
    let mut idle = objects::deployment("idle", 0, "100m", "1Gi");
    idle["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["hunter2"]);
    let object = |kind| json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": kind, "metadata": {"name": "own"}});
    let quota =
        object("CapacityQuota").with(json!({"spec": {"limits": {"resources": {"nodes": 9}}}}));
    let scalable = json!({"apiGroup": "apps", "kind": "Deployment", "name": "idle"});
    let buffer = object("CapacityBuffer").with(json!({"metadata": {"namespace": "default"}, "spec": {"scalableRef": scalable, "replicas": 2}}));
    for object in [idle, quota, buffer] {
        plane.api().create(&object).await?;
    }
    // It has every right, so only its own restraint keeps it from writing.
    let binding = json!({"metadata": {"name": "trial"}, "subjects": [{"kind": "User", "name": USER}],
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}});
    plane.api().post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).await?;
    Ok(())
}

#[tokio::test]
async fn plans_and_dry_runs_only_read() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [policy, audit, saved, extra] = ["policy", "audit", "saved", "extra"]
        .map(|name| folder.path().join(name).display().to_string());
    let rules = json!([{"level": "Metadata", "users": [USER]}]);
    let rules = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
    std::fs::write(&policy, rules.to_string())?;
    let flags = [format!("--audit-policy-file={policy}"), format!("--audit-log-path={audit}")];
    let plane = ControlPlane::start_with(&flags).await?;
    furnish(&plane).await?;
    let kubeconfig = plane.service_account("default", "trial").await?;
    let binary = Path::new(env!("CARGO_BIN_EXE_bellows"));
    let ask = |words: &[&str]| {
        let mut command = std::process::Command::new(binary);
        command.env_clear().args(words).args(["--cloud-provider=kwok", "-o=json"]).args(FEATURES);
        let output = command.arg("--kubeconfig").arg(&kubeconfig).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice::<Value>(&output.stdout)?)
    };

    wait_until("the rights to apply", async || Ok(ask(&["plan"]).is_ok())).await?;
    let snapshot = ask(&["snapshot"])?;
    assert!(!snapshot.to_string().contains("hunter2"));
    assert!(snapshot["kubernetesVersion"].as_str().unwrap().starts_with("v1."));
    std::fs::write(&saved, snapshot.to_string())?;
    let plan = ask(&["plan", "--at", snapshot["time"].as_str().unwrap()])?;
    assert_eq!(plan["scaleUps"][0]["pods"], json!(["default/narrow"]));
    assert_eq!(plan["demands"][0]["pods"], 2);
    assert_eq!(plan["quotas"][0]["resources"], json!({"nodes": {"used": "0", "limit": "9"}}));
    assert_eq!(ask(&["plan", "-f", &saved])?, plan);
    assert_eq!(ask(&["explain", "pod/wide"])?["obstacles"][0]["reason"], "BackedOff");
    assert_eq!(ask(&["cost"])?["hourly"], plan["cost"]["now"]);
    assert_eq!(ask(&["recommend"])?["hourly"], plan["cost"]["now"]);
    std::fs::write(&extra, objects::deployment("more", 2, "3", "1Gi").to_string())?;
    let what_if = ask(&["plan", "--live", "-f", &extra])?;
    assert_eq!(what_if["scaleUps"][0]["to"], 3);
    assert_eq!(what_if["difference"]["costWithout"], plan["cost"]);

    let mut command = plane.bellows_from(binary, &kubeconfig);
    command.args(["--cloud-provider=kwok", "--dry-run", "--scan-interval=1s"]).args(FEATURES);
    let mut bellows = plane.spawn("bellows", &mut command)?;
    // A planner that believed in its purchases would give up on the pod after four.
    wait_until("six plans", async || {
        let metrics = fetch(&mut bellows, "/metrics").await?;
        let count = "cluster_autoscaler_function_duration_seconds_count{function=\"main\"} ";
        let plans = metrics.lines().find_map(|line| line.strip_prefix(count)?.parse::<u32>().ok());
        Ok(plans >= Some(6))
    })
    .await?;
    let metrics = fetch(&mut bellows, "/metrics").await?;
    assert!(metrics.contains("dry_run_nodes{action=\"add\",node_group=\"small\"} 1"), "{metrics}");
    assert!(bellows.terminate().await?.success());
    let log = bellows.log();
    let decisions: Vec<_> = log.lines().filter_map(|it| Some(it.split_once("would ")?.1)).collect();
    let expected = [
        "scale up small from 0 to 1 node for pod default/narrow: least waste at an estimated $0.20/h a node",
        "write PodTemplate capacitybuffer-own-pod-template for CapacityBuffer default/own",
        "write the status of CapacityBuffer default/own (ReadyForProvisioning=True)",
        "write the status of CapacityQuota own (cluster-autoscaler.kubernetes.io/valid=True, Reconciled=True)",
    ];
    assert_eq!(decisions, expected);

    let verb = |line| serde_json::from_str::<Value>(line).ok().map(|it| it["verb"].to_string());
    let audit = std::fs::read_to_string(audit)?;
    let verbs: BTreeSet<_> = audit.lines().filter_map(verb).collect();
    assert_eq!(Vec::from_iter(verbs), ["\"get\"", "\"list\"", "\"watch\""]);
    Ok(())
}
