//! `cargo xtask demo`: a local cluster with Bellows and two kwok groups on it, until Ctrl-C.

mod cluster;

use std::path::Path;

use anyhow::{Context, Result};
use bellows_testkit::installed;
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster::{Demo, quoted};

#[tokio::main]
async fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1).context("run this with `cargo xtask demo`")?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Dropping the demo stops every program, and removes their files.
    tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        failure = run(Path::new(&folder)) => failure,
    }
}

async fn run(folder: &Path) -> Result<()> {
    eprintln!("starting a control plane");
    let mut demo = Demo::start(&installed("BELLOWS_BIN")?).await?;
    let env = demo.write_env(folder)?;
    println!(
        "\nBellows is running, with the node groups small and large. Ctrl-C stops everything.\n\
         To cause a scale-up, run this in another terminal. It needs no kubectl of your own.\n\n  \
         source {}\n  \
         kubectl scale deployment web --replicas=40\n  \
         kubectl get nodes --watch\n\n\
         docs/start.md goes on from there. Bellows' log follows.\n",
        quoted(&env)?
    );
    let mut shown = 0;
    loop {
        demo.bellows.ensure_running()?;
        let log = demo.bellows.log();
        let whole_lines = log.rfind('\n').map_or(0, |end| end + 1);
        eprint!("{}", &log[shown..whole_lines]);
        shown = whole_lines;
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
}
