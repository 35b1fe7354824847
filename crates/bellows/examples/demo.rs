//! `cargo xtask demo`: a local cluster with Bellows and two kwok groups on it, until Ctrl-C.

use anyhow::Result;
use bellows_testkit::objects::{self, With};
use bellows_testkit::{ControlPlane, wait_until};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

const FLAGS: [&str; 5] = [
    "--cloud-provider=kwok",
    "--scan-interval=2s",
    "--scale-down-unneeded-time=20s",
    "--scale-down-delay-after-add=20s",
    "--unremovable-node-recheck-timeout=10s",
];

#[tokio::main]
async fn main() -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Dropping the demo stops every program, and removes their files.
    tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        failure = demo() => failure,
    }
}

async fn demo() -> Result<()> {
    eprintln!("starting a control plane");
    let plane = ControlPlane::start_cluster().await?;
    let samples = [("small", "2", "8Gi"), ("large", "8", "32Gi")].map(|(pool, cpu, memory)| {
        objects::node(pool, cpu, memory).with(json!({"metadata": {"labels": {"pool": pool}}}))
    });
    for map in objects::kwok_settings("pool", &samples) {
        plane.api().create(&map).await?;
    }
    plane.api().create(&objects::deployment("web", 3, "500m", "512Mi")).await?;
    let mut bellows = plane.spawn("bellows", plane.bellows()?.args(FLAGS))?;
    wait_until("the first node", async || {
        bellows.ensure_running()?;
        Ok(!plane.api().list("/api/v1/nodes").await?.is_empty())
    })
    .await?;
    println!(
        "Bellows is running, with the groups small and large. Ctrl-C stops everything.\n\
         In another terminal:\n\n  \
         export KUBECONFIG={:?}\n  \
         kubectl scale deployment web --replicas=40\n  \
         kubectl get nodes --watch\n\n\
         Its log follows.\n",
        plane.kubeconfig()
    );
    let mut shown = 0;
    loop {
        bellows.ensure_running()?;
        let log = bellows.log();
        let whole_lines = log.rfind('\n').map_or(0, |end| end + 1);
        eprint!("{}", &log[shown..whole_lines]);
        shown = whole_lines;
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
}
