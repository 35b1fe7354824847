//! The threads, signals and clock of a command that keeps running.

use anyhow::{Context, Result};
use bellows_core::{Clock, Time};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub struct Process {
    /// A second thread, for what a long plan must not delay: the lease and the health check.
    pub background: Handle,
    /// Cancelled by SIGTERM and SIGINT.
    pub stop: CancellationToken,
}

impl Process {
    /// Runs `work` on this thread.
    pub fn run(work: impl AsyncFnOnce(&Self) -> Result<()>) -> Result<()> {
        exit_on_panic();
        let main = Builder::new_current_thread().enable_all().build();
        let main = main.context("could not start the runtime")?;
        let background = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let background = background.context("could not start the background thread")?;
        let process = Self { background: background.handle().clone(), stop: Default::default() };
        process.stop_on_signals().context("could not listen for signals")?;
        let result = main.block_on(work(&process));
        // A name lookup that hangs must not hold up the exit.
        main.shutdown_background();
        background.shutdown_background();
        result
    }

    fn stop_on_signals(&self) -> std::io::Result<()> {
        let _runtime = self.background.enter();
        for (kind, name) in
            [(SignalKind::terminate(), "SIGTERM"), (SignalKind::interrupt(), "SIGINT")]
        {
            let (mut signals, stop) = (signal(kind)?, self.stop.clone());
            self.background.spawn(async move {
                signals.recv().await;
                tracing::info!("received {name}, so stopping: drains end, taints are removed and the state is saved");
                stop.cancel();
            });
        }
        Ok(())
    }
}

/// Tokio would carry on without the task that panicked, be it a drain or the lease's renewal.
/// A restart is safer: the next leader tidies up.
fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        if !bellows_cel::catches_panics() {
            std::process::exit(101);
        }
    }));
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        Time::from_millis(jiff::Timestamp::now().as_millisecond())
    }
}
