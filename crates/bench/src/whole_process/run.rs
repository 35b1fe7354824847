//! One autoscaler on a cluster of its own, which has no scheduler and no kubelets.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bellows_testkit::{ControlPlane, Process, wait_until};
use serde_json::Value;

use super::cloud::Cloud;
use super::etcd;
use crate::objects::{App, Machine};

pub const CORES: usize = 16;
const ZONES: usize = 3;
const PATIENCE: Duration = Duration::from_secs(400);

pub struct Run {
    pub autoscaler: Process,
    pub started: Instant,
    pub cloud: Arc<Cloud>,
    pub plane: ControlPlane,
    /// The apps that fill the nodes.
    pub running: Vec<App>,
}

impl Run {
    /// Starts `binary` once the cluster has the `pending` apps and `nodes` nodes, 94% full, in three zones.
    pub async fn start(
        binary: &Path,
        flags: &[&str],
        nodes: usize,
        pending: &[App],
    ) -> Result<Self> {
        let machine = |zone| Machine { group: format!("zone-{zone}"), zone, cores: CORES, gib: 64 };
        let members = || (0..nodes).map(|number| (machine(number % ZONES), number / ZONES));
        let names: Vec<_> = members().map(|(machine, index)| machine.node_name(index)).collect();
        let running: Vec<_> = App::filling(&names, 500, 1024).collect();
        let sizes = (0..ZONES).map(|zone| (machine(zone), (zone..nodes).step_by(ZONES).len()));
        let (cloud, address) = Cloud::start(sizes.collect()).await?;

        let mut plane = ControlPlane::start_with(&["--request-timeout=10m".to_owned()]).await?;
        let nodes = members().map(|(machine, index)| machine.node(index));
        restart_with(&mut plane, nodes.chain(running.iter().chain(pending).flat_map(objects)))
            .await?;

        let config = plane.write("cloud.yaml", &format!("address: {address}\n"))?;
        let mut command = plane.bellows_from(binary, plane.kubeconfig());
        command.arg(format!("--cloud-config={}", config.display())).args(flags).args([
            "--cloud-provider=externalgrpc",
            "--expander=least-waste",
            "--leader-elect=false",
        ]);
        let started = Instant::now();
        let autoscaler = plane.spawn("autoscaler", &mut command)?;
        Ok(Self { autoscaler, started, cloud, plane, running })
    }

    /// When the cloud had been asked for `total` nodes, unless that takes too long.
    pub async fn reached(&mut self, total: usize) -> Result<Option<Instant>> {
        let since = Instant::now();
        while self.cloud.reached(total).is_none() && since.elapsed() < PATIENCE {
            self.autoscaler.ensure_running()?;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(self.cloud.reached(total))
    }

    /// The same, where too long is a failure.
    pub async fn must_reach(&mut self, total: usize) -> Result<Instant> {
        self.reached(total).await?.with_context(|| {
            self.plane.keep_logs();
            format!("{} of {total} nodes were asked for after {PATIENCE:?}", self.cloud.bought())
        })
    }
}

pub fn objects(app: &App) -> impl Iterator<Item = Value> {
    let replicas = app.nodes.iter().enumerate();
    let pods = replicas.map(|(index, node)| app.pod(&app.pod_name(index), node.as_deref()));
    std::iter::once(app.replica_set()).chain(pods)
}

/// Adds objects while the API server is down. No watch can tell of them: only a list does.
pub async fn restart_with(
    plane: &mut ControlPlane,
    objects: impl Iterator<Item = Value>,
) -> Result<()> {
    plane.stop_apiserver();
    etcd::store(plane.etcd_url(), objects).await?;
    plane.restart_apiserver().await?;
    // Such a list is refused until the server has filled its cache.
    let cached = "/api/v1/pods?resourceVersion=0&labelSelector=absent";
    wait_until("the API server to cache the pods", async || {
        Ok(plane.api().get(cached).await.is_ok())
    })
    .await
}
