//! Replicas of the binary on a real API server.

use std::path::Path;

use anyhow::{Context, Result};
use bellows_testkit::objects::{With, config_map};
use bellows_testkit::{ControlPlane, Process, wait_until};
use serde_json::json;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler";
const LEADING: &str = "leading, as ";
const STANDING_BY: &str = "standing by";

/// The lease outlasts the test, so only a release can hand it over.
fn start(plane: &ControlPlane) -> Result<Process> {
    let mut command =
        plane.bellows_from(Path::new(env!("CARGO_BIN_EXE_bellows")), plane.kubeconfig());
    command.args(["--cloud-provider=kwok", "--leader-elect-retry-period=200ms"]);
    command.args(["--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=30m"]);
    command.arg("--debugging-snapshot-enabled");
    plane.spawn("bellows", command.env("POD_NAMESPACE", "kube-system"))
}

/// Waits for a line of the log, and returns what follows `words` in it.
async fn logged(replica: &mut Process, words: &str) -> Result<String> {
    replica.wait_for_log(words).await?;
    let log = replica.log();
    let rest = log.lines().find_map(|line| line.split_once(words));
    Ok(rest.context("the line is gone")?.1.to_owned())
}

pub async fn fetch(replica: &mut Process, path: &str) -> Result<String> {
    let url = format!("http://{}{path}", logged(replica, "serving HTTP on ").await?);
    let client = reqwest::Client::builder().no_proxy().build()?;
    Ok(client.get(url).send().await?.error_for_status()?.text().await?)
}

#[tokio::test]
async fn one_leads_until_it_is_stopped_or_loses_its_lease() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let config =
        json!({"config": "{readNodesFrom: cluster, nodegroups: {fromNodeLabelKey: pool}}"});
    let config = config_map("kwok-provider-config", config);
    plane.api().create(&config.with(json!({"metadata": {"namespace": "kube-system"}}))).await?;
    let holder =
        async || anyhow::Ok(plane.api().get(LEASE).await?["spec"]["holderIdentity"].take());

    let mut first = start(&plane)?;
    assert_eq!(logged(&mut first, LEADING).await?, holder().await?);
    let (mut second, mut third) = (start(&plane)?, start(&plane)?);
    second.wait_for_log(STANDING_BY).await?;
    third.wait_for_log(STANDING_BY).await?;
    for replica in [&mut first, &mut second] {
        assert_eq!(fetch(replica, "/health-check").await?, "OK");
        assert!(fetch(replica, "/metrics").await?.contains("cluster_autoscaler_errors_total"));
    }
    let snapshot = format!("http://{}/snapshotz", logged(&mut first, "serving HTTP on ").await?);
    let client = reqwest::Client::builder().no_proxy().build()?;
    let is_served = async || Ok(client.get(&snapshot).send().await?.status().is_success());
    wait_until("the leader's plan", is_served).await?;
    let refusal = fetch(&mut second, "/snapshotz").await.unwrap_err();
    assert!(refusal.to_string().contains("503"), "{refusal}");

    assert!(third.terminate().await?.success());
    assert_eq!(logged(&mut first, LEADING).await?, holder().await?);
    assert!(!second.log().contains(LEADING));
    assert!(first.terminate().await?.success());
    assert_eq!(logged(&mut second, LEADING).await?, holder().await?);

    plane.api().patch(LEASE, &json!({"spec": {"holderIdentity": "another"}})).await?;
    assert_eq!(second.wait().await?.code(), Some(1));
    assert!(second.log().contains("lost the leader lease: another holds it"));
    Ok(())
}
