//! Runs work only while this process holds the leader lease.

use std::time::Duration;

use anyhow::Result;
use bellows_cluster::{Connection, Elector, LeaseSettings};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::process::Process;

const RELEASE_LIMIT: Duration = Duration::from_secs(3);

/// The `--leader-elect*` flags.
#[derive(Debug, Clone)]
pub struct Election {
    pub enabled: bool,
    pub lease: LeaseSettings,
}

impl Default for Election {
    fn default() -> Self {
        let lease = LeaseSettings {
            namespace: "kube-system".to_owned(),
            name: "cluster-autoscaler".to_owned(),
            identity: identity(),
            duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
        };
        Self { enabled: true, lease }
    }
}

/// The host name alone would let two replicas on one host's network both lead.
fn identity() -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    let host = host.or_else(|| std::env::var("HOSTNAME").ok());
    format!("{}_{:016x}", host.as_deref().unwrap_or("bellows").trim(), rand::random::<u64>())
}

impl Election {
    /// Waits to lead, runs `work` to its end, and releases the lease. A stop signal ends the wait.
    /// If the lease is lost, the process exits there and then.
    pub async fn lead(
        &self,
        process: &Process,
        connection: &Connection,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        if !self.enabled {
            return work.await;
        }
        let elector = {
            let _runtime = process.background.enter();
            Elector::new(connection, self.lease.clone())?
        };
        let (elected, on_elected) = oneshot::channel();
        let resign = CancellationToken::new();
        let campaign = process.background.spawn(campaign(elector, elected, resign.clone()));
        let result = match process.stop.run_until_cancelled(on_elected).await {
            Some(Ok(())) => {
                tracing::info!("leading, as {}", self.lease.identity);
                work.await
            }
            _ => Ok(()),
        };
        resign.cancel();
        campaign.await?;
        result
    }
}

async fn campaign(mut elector: Elector, elected: oneshot::Sender<()>, resign: CancellationToken) {
    let term = async {
        elector.acquire().await;
        // Nobody listens if the process is stopping.
        elected.send(()).ok();
        elector.hold().await
    };
    if let Some(lost) = resign.run_until_cancelled(term).await {
        // From this thread, since the other may be deep in a plan that it would then act on.
        tracing::error!("{lost}; exiting, so that only the next leader writes");
        std::process::exit(1);
    }
    match tokio::time::timeout(RELEASE_LIMIT, elector.release()).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!("the leader lease is left to expire: {error}"),
        Err(_) => tracing::warn!("the leader lease is left to expire: the API server is slow"),
    }
}
