//! Polling, with one limit for all tests.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Generous, so that a loaded machine fails no test. Only a failing test waits this long.
const LIMIT: Duration = Duration::from_secs(300);
const INTERVAL: Duration = Duration::from_millis(200);

/// Polls until `check` gives true. An error from it ends the wait. `what` completes "gave up waiting for".
pub async fn wait_until(what: &str, mut check: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let deadline = Deadline::new(what.to_owned());
    while !check().await? {
        deadline.pause().await?;
    }
    Ok(())
}

pub(crate) struct Deadline {
    what: String,
    started: Instant,
}

impl Deadline {
    pub(crate) fn new(what: String) -> Self {
        Self { what, started: Instant::now() }
    }

    pub(crate) async fn pause(&self) -> Result<()> {
        ensure!(
            self.started.elapsed() < LIMIT,
            "gave up waiting for {} after {LIMIT:?}",
            self.what
        );
        tokio::time::sleep(INTERVAL).await;
        Ok(())
    }
}
