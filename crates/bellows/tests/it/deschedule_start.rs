//! `bellows deschedule`, started while the API server fails.

use std::process::Command;

use anyhow::Result;
use bellows_testkit::fake_server::{Fake, FakeServer, Reply, Request};
use bellows_testkit::{Process, wait_until};
use serde_json::json;
use tempfile::TempDir;

/// An empty cluster, unless it is given a status and a message to fail with.
struct ApiServer(Option<(u16, &'static str)>);

impl Fake for ApiServer {
    fn answer(&mut self, _: &Request) -> Reply {
        match self.0 {
            Some((code, message)) => {
                Reply::new(code, json!({"kind": "Status", "code": code, "message": message}))
            }
            None => Reply::new(200, json!({"metadata": {"resourceVersion": "1"}, "items": []})),
        }
    }
}

fn start(folder: &TempDir, server: &FakeServer<ApiServer>, interval: &str) -> Result<Process> {
    let kubeconfig = json!({
        "current-context": "fake",
        "contexts": [{"name": "fake", "context": {"cluster": "fake"}}],
        "clusters": [{"name": "fake", "cluster": {"server": server.url()}}],
    });
    let profile = json!({
        "name": "copies",
        "pluginConfig": [{"name": "RemoveDuplicates"}],
        "plugins": {"balance": {"enabled": ["RemoveDuplicates"]}},
    });
    let policy = json!({"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": [profile]});
    std::fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string())?;
    std::fs::write(folder.path().join("policy.json"), policy.to_string())?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_bellows"));
    command.env_clear().current_dir(folder).args(["deschedule", "--secure-port=0"]);
    command.args(["--kubeconfig=kubeconfig", "--policy-config-file=policy.json"]);
    Process::spawn(command.args(["--descheduling-interval", interval]), &folder.path().join("log"))
}

#[tokio::test]
async fn at_an_interval_it_waits_for_the_api_server() -> Result<()> {
    let (folder, server) =
        (TempDir::new()?, FakeServer::start(ApiServer(Some((500, "no etcd")))).await?);
    let mut process = start(&folder, &server, "5m")?;
    process.wait_for_log("will keep trying").await?;
    server.state().0 = None;
    let is_watched =
        || server.requests("GET", "/pods").iter().any(|it| !it.parameter("watch").is_empty());
    wait_until("a watch of pods", async || Ok(is_watched())).await?;
    assert!(process.terminate().await?.success(), "{}", process.log());
    Ok(())
}

#[tokio::test]
async fn a_single_pass_and_a_missing_right_end_it() -> Result<()> {
    for (failure, interval, words) in [
        ((500, "no etcd"), "0", "error: could not list"),
        ((403, "cannot list resource"), "5m", "error: missing right: list"),
    ] {
        let (folder, server) =
            (TempDir::new()?, FakeServer::start(ApiServer(Some(failure))).await?);
        let mut process = start(&folder, &server, interval)?;
        assert_eq!(process.wait().await?.code(), Some(1));
        assert!(process.log().contains(words), "{}", process.log());
    }
    Ok(())
}
