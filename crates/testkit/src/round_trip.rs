//! The real binary and a provider, from Pending pods to new nodes and back down.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::objects::{self, With};
use crate::{ControlPlane, JsonApi, Process, wait_until};

const QUICK: [&str; 6] = [
    "--scan-interval=1s",
    "--scale-down-unneeded-time=1s",
    "--scale-down-delay-after-add=1s",
    "--unremovable-node-recheck-timeout=1s",
    "--node-delete-delay-after-taint=0s",
    // These nodes lack the cloud's labels, and would otherwise count as starting for minutes.
    "--max-node-startup-time=1s",
];
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/default/deployments/web";

/// Runs the binary against a cloud that has one empty group, whose maximum is 3 or more and whose
/// machines have 2 CPUs and about 8 GiB. Panics unless it buys two machines and then deletes each
/// as it falls idle.
///
/// `configure` adds the provider's flags and environment. `machines` lets the cloud finish what it
/// has accepted, and gives each machine's `providerID` as its kubelet would spell it.
pub async fn round_trip(
    configure: impl FnOnce(&mut Command),
    machines: impl AsyncFn() -> Vec<String>,
) {
    let plane = ControlPlane::start_cluster().await.expect("a control plane");
    let mut command = plane.bellows().expect("the binary");
    configure(command.args(QUICK));
    let bellows = plane.spawn("bellows", &mut command).expect("a start");
    let mut trip = Trip { api: plane.api(), bellows, machines, bought: Vec::new() };
    if let Err(error) = trip.run().await {
        panic!("{error:#}\n{}", trip.bellows.log());
    }
}

struct Trip<'a, F> {
    api: &'a JsonApi,
    bellows: Process,
    machines: F,
    /// Every machine that was ever seen. Its place here names its node.
    bought: Vec<String>,
}

impl<F: AsyncFn() -> Vec<String>> Trip<'_, F> {
    async fn run(&mut self) -> Result<()> {
        self.api.create(&objects::deployment("web", 0, "1200m", "1Gi")).await?;
        for replicas in [2, 1, 0] {
            self.api.patch(DEPLOYMENT, &json!({"spec": {"replicas": replicas}})).await?;
            wait_until(&format!("{replicas} machines, each running a pod"), async || {
                self.bellows.ensure_running()?;
                let nodes = self.mirror_machines().await?;
                Ok(nodes.len() == replicas && nodes == self.busy_nodes().await?)
            })
            .await?;
        }
        let status = self.bellows.terminate().await?;
        ensure!(status.success(), "on SIGTERM it ended with {status}");
        Ok(())
    }

    /// Registers new machines and removes the nodes of deleted ones. Returns the nodes that remain.
    async fn mirror_machines(&mut self) -> Result<BTreeSet<String>> {
        let machines = (self.machines)().await;
        for id in &machines {
            if !self.bought.contains(id) {
                let node = objects::node(&format!("node-{}", self.bought.len()), "2", "7Gi");
                self.api.create(&node.with(json!({"spec": {"providerID": id}}))).await?;
                self.bought.push(id.clone());
            }
        }
        ensure!(self.bought.len() <= 2, "two pods bought {:?}", self.bought);
        let busy = self.busy_nodes().await?;
        let mut nodes = BTreeSet::new();
        for (index, id) in self.bought.iter().enumerate() {
            let name = format!("node-{index}");
            if machines.contains(id) {
                nodes.insert(name);
            } else {
                ensure!(!busy.contains(&name), "{id} was deleted under a running pod");
                self.api.delete(&format!("/api/v1/nodes/{name}")).await?;
            }
        }
        Ok(nodes)
    }

    async fn busy_nodes(&self) -> Result<BTreeSet<String>> {
        let pods = self.api.list("/api/v1/pods?fieldSelector=status.phase=Running").await?;
        Ok(pods.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str()).map(Into::into).collect())
    }
}
