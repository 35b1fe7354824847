//! Loads the planner's state, saves it with the status, and leaves the cluster tidy.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::cluster::{Cluster, ClusterError, NodeEdit, Status};
use bellows_planner::{Plan, PlannerState};
use futures::{StreamExt, stream};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Control, Done};
use crate::report::status::StatusReport;

/// A purchase waits no longer than this to be saved. Without the record only a change of leader
/// during a lagging read could repeat it, which is rarer than a slow API server.
const SAVED_WITHIN: Duration = Duration::from_secs(5);
/// Once this many saves in a row have failed, purchases go ahead without.
const SAVE_ATTEMPTS: u32 = 4;
const LOAD_ATTEMPTS: u32 = 10;
const LOAD_PAUSE: Duration = Duration::from_secs(2);
const CONCURRENT_EDITS: usize = 8;

#[derive(Default)]
pub(super) struct Saving {
    report: StatusReport,
    /// A plan that the report does not show yet.
    unreported: Option<Arc<Plan>>,
    is_running: bool,
    is_wanted: bool,
    /// How many saves in a row have failed.
    failures: u32,
    /// Purchases and taints that wait for the next save, and for the one that is running. Dropping one ends its wait.
    waiting: Vec<oneshot::Sender<()>>,
    being_saved: Vec<oneshot::Sender<()>>,
}

impl Saving {
    pub(super) fn note(&mut self, plan: &Arc<Plan>) {
        self.unreported = Some(plan.clone());
    }
}

impl Control {
    pub(super) fn load_state(&mut self) {
        let (cluster, is_kept) = (self.cluster.clone(), self.settings.write_status);
        self.start(
            async move { Done::Loaded(if is_kept { load(&*cluster).await } else { Ok(None) }) },
        );
    }

    pub(super) fn state_was_loaded(&mut self, result: Result<Option<String>, ClusterError>) {
        let state = match result {
            // The whole API server is away, so nothing could be decided meanwhile. To start afresh
            // would overwrite good state as soon as it is back.
            Err(ClusterError::Failed { .. })
                if !self.stale.is_empty() && !self.drains.stop.is_cancelled() =>
            {
                return self.load_state();
            }
            Err(error) => Err(error.to_string()),
            Ok(None) => Ok(PlannerState::default()),
            Ok(Some(text)) => PlannerState::load(&text).map_err(|error| error.to_string()),
        };
        self.state = Some(state.unwrap_or_else(|problem| {
            tracing::warn!(
                problem,
                "starting without the saved state: timers and backoffs begin afresh"
            );
            PlannerState::default()
        }));
    }

    /// Ends when the state, as it is when next saved, has been written or has failed to be.
    pub(super) fn next_save(&mut self) -> impl Future<Output = ()> + use<> {
        let (sender, saved) = oneshot::channel();
        self.saving.waiting.extend(self.settings.write_status.then_some(sender));
        async { drop(timeout(SAVED_WITHIN, saved).await) }
    }

    pub(super) fn save_state(&mut self) {
        self.saving.is_wanted = self.saving.is_running;
        if !self.saving.is_running
            && let Some(status) = self.status()
        {
            self.saving.is_running = true;
            self.saving.being_saved = std::mem::take(&mut self.saving.waiting);
            let cluster = self.cluster.clone();
            self.start(async move { Done::Saved(cluster.save_status(&status).await) });
        }
    }

    pub(super) fn state_was_saved(&mut self, result: Result<(), ClusterError>) {
        self.saving.is_running = false;
        self.saving.failures = if result.is_ok() { 0 } else { self.saving.failures + 1 };
        let waiting = std::mem::take(&mut self.saving.being_saved);
        if (1..SAVE_ATTEMPTS).contains(&self.saving.failures) && !waiting.is_empty() {
            self.saving.waiting.extend(waiting);
            self.saving.is_wanted = true;
        }
        if let Err(error) = result {
            tracing::warn!(%error, "could not write the status ConfigMap");
        }
        if self.saving.is_wanted {
            self.save_state();
        }
    }

    fn status(&mut self) -> Option<Status> {
        let state =
            self.state.as_ref().filter(|_| self.settings.write_status && !self.settings.dry_run)?;
        let saving = &mut self.saving;
        // The text takes a while with many groups, so a purchase is saved beside the last one.
        let is_awaited = !saving.waiting.is_empty() && saving.report.text().is_some();
        saving
            .unreported
            .take_if(|plan| !is_awaited || plan.scale_ups.is_empty())
            .inspect(|plan| saving.report.update(plan));
        let (updated, status) = saving.report.text()?;
        Some(Status { updated, status, state: state.save() })
    }

    /// Soft taints go, since no one may come to act on them. Their timers are in the saved state.
    pub(super) async fn tidy_up(mut self) {
        let status = self.status();
        let nodes = self.snapshot.nodes().map(|id| self.snapshot.node(id).clone());
        let marked: Vec<_> = nodes
            .filter(|node| {
                node.is_deletion_candidate()
                    && !self.settings.dry_run
                    && self.state.as_ref().is_some_and(|state| state.has_tainted(&node.name))
            })
            .collect();
        let Self { cluster, tasks, .. } = self;
        drop(tasks);
        if let Some(status) = status
            && let Err(error) = cluster.save_status(&status).await
        {
            tracing::warn!(%error, "could not save the state");
        }
        let unmark = |node: Arc<bellows_core::Node>| {
            let cluster = cluster.clone();
            async move {
                if let Err(error) =
                    cluster.edit_node(&node.name, node.uid, NodeEdit::UnmarkUnneeded).await
                {
                    tracing::debug!(node = %node.name, %error, "could not remove the soft taint");
                }
            }
        };
        stream::iter(marked).for_each_concurrent(CONCURRENT_EDITS, unmark).await;
    }
}

async fn load(cluster: &dyn Cluster) -> Result<Option<String>, ClusterError> {
    for _ in 1..LOAD_ATTEMPTS {
        match cluster.load_state().await {
            Err(ClusterError::Failed { .. }) => tokio::time::sleep(LOAD_PAUSE).await,
            result => return result,
        }
    }
    cluster.load_state().await
}
