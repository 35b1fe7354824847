//! An autoscaler's binary on a real API server, measured from outside.

mod cloud;
mod etcd;
mod run;
mod steady;
mod wire;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::objects::{App, PODS_PER_NODE, Rule};
use crate::{Args, Scale, figures, usage};
use run::{CORES, Run};
pub use steady::steady;

/// With these, no default of an autoscaler holds a large purchase back.
const UNTHROTTLED: [&str; 4] = [
    "--scan-interval=1s",
    "--max-nodes-per-scaleup=5000",
    "--kube-client-qps=200",
    "--kube-client-burst=400",
];

/// Runs a benchmark on Bellows, and then on the peer.
pub fn measure(args: &Args, benchmark: impl AsyncFn(&Path, Scale) -> Result<()>) -> Result<()> {
    let ours = args.bin.as_ref().context("no binary: give --bin, or use `cargo xtask bench`")?;
    for binary in std::iter::once(ours).chain(&args.peer) {
        // A bare name would be looked for in PATH.
        let binary = std::path::absolute(binary)?;
        tokio::runtime::Runtime::new()?.block_on(benchmark(&binary, args.scale))?;
    }
    Ok(())
}

pub async fn burst(binary: &Path, scale: Scale) -> Result<()> {
    let apps = (0..scale.of(100)).map(|app| App::pending(format!("new-{app}"), 300, 530, 1024));
    let apps: Vec<_> = apps.collect();
    let pods = apps.len() * 300;
    figures::heading(format!("burst: {pods} pending pods, {}", binary.display()));
    purchase(Run::start(binary, &UNTHROTTLED, 3, &apps).await?, pods / PODS_PER_NODE).await
}

pub async fn constrained(binary: &Path, scale: Scale) -> Result<()> {
    const POD_CORES: usize = 2;
    let (nodes, replicas) = (scale.of(1000), scale.of(100));
    let app = |number| App {
        rules: &[Rule::OnePerNode, Rule::SpreadOverZones],
        ..App::pending(format!("new-{number}"), replicas, POD_CORES * 1000, 2048)
    };
    let apps: Vec<_> = (0..30).map(app).collect();
    let pods = apps.len() * replicas;
    figures::heading(format!("constrained: {nodes} nodes, {pods} pending, {}", binary.display()));
    let needed = (pods * POD_CORES).div_ceil(CORES);
    purchase(Run::start(binary, &UNTHROTTLED, nodes, &apps).await?, needed).await
}

async fn purchase(mut run: Run, needed: usize) -> Result<()> {
    figures::seconds("start to first decision", run.must_reach(1).await? - run.started);
    match run.reached(needed).await? {
        Some(time) => figures::seconds(&format!("start to {needed} nodes"), time - run.started),
        None => figures::seconds(&format!("short of {needed} nodes after"), run.started.elapsed()),
    }
    figures::seconds("CPU until then", usage::cpu(run.autoscaler.id())?);
    figures::mebibytes("peak memory", usage::memory(run.autoscaler.id())?.peak);
    tokio::time::sleep(Duration::from_secs(10)).await;
    run.autoscaler.ensure_running()?;
    figures::count("nodes asked for, 10 s later", run.cloud.bought());
    Ok(())
}
