//! Loads the planner's state, saves it with the status, and leaves the cluster tidy.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::cluster::{Cluster, ClusterError, NodeEdit, Status};
use bellows_core::{Time, keys};
use bellows_planner::{Plan, PlannerState};
use futures::{StreamExt, stream};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Control, Done};
use crate::Publisher;
use crate::cloud::Outage;
use crate::report::status::StatusReport;

/// A purchase waits no longer than this to be saved. Without the record only a change of leader
/// during a lagging read could repeat it, which is rarer than a slow API server.
const SAVED_WITHIN: Duration = Duration::from_secs(5);
/// Once this many saves in a row have failed, purchases go ahead without.
const SAVE_ATTEMPTS: u32 = 4;
const LOAD_ATTEMPTS: u32 = 10;
const LOAD_PAUSE: Duration = Duration::from_secs(2);
const CONCURRENT_EDITS: usize = 8;
/// A ConfigMap holds a mebibyte. A little is left for keys that others add.
const ROOM: usize = 1016 << 10;

#[derive(Default)]
pub(super) struct Saving {
    report: StatusReport,
    /// A plan that the report does not show yet.
    unreported: Option<Arc<Plan>>,
    publisher: Option<Box<dyn Publisher>>,
    /// The node groups as they were last published, by an earlier leader too.
    groups: String,
    /// Whether the next plan is to be saved, though it is no scan's.
    pub(super) is_due: bool,
    is_running: bool,
    is_wanted: bool,
    /// How many saves in a row have failed.
    failures: u32,
    /// Purchases and taints that wait for the next save, and for the one that is running. Dropping one ends its wait.
    waiting: Vec<oneshot::Sender<()>>,
    being_saved: Vec<oneshot::Sender<()>>,
}

impl Saving {
    pub(super) fn new(publisher: Option<Box<dyn Publisher>>) -> Self {
        Self { publisher, ..Self::default() }
    }

    pub(super) fn note_outage_at_start(&mut self, outage: &Outage, now: Time) {
        self.report.update_without_plan(outage, now);
    }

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

    pub(super) fn state_was_loaded(&mut self, result: Result<Option<Status>, ClusterError>) {
        let state = match &result {
            // The whole API server is away, so nothing could be decided meanwhile. To start afresh
            // would overwrite good state as soon as it is back.
            Err(ClusterError::Failed { .. })
                if !self.stale.is_empty() && !self.drains.stop.is_cancelled() =>
            {
                return self.load_state();
            }
            Err(error) => Err(error.to_string()),
            Ok(Some(saved)) if !saved.state.is_empty() => {
                PlannerState::load(&saved.state).map_err(|error| error.to_string())
            }
            Ok(_) => Ok(PlannerState::default()),
        };
        self.state = Some(state.unwrap_or_else(|problem| {
            tracing::warn!(
                "starting without the saved state, so timers and backoffs begin afresh: {problem}"
            );
            PlannerState::default()
        }));
        let saved = result.ok().flatten().unwrap_or_default();
        self.open_journal(&saved);
        self.saving.groups = saved.groups;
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
            tracing::warn!(
                "the status, the saved state and the journal are out of date until the next scan writes them: {error}"
            );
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
        if let Some(plan) = saving.unreported.take_if(|it| !is_awaited || it.scale_ups.is_empty()) {
            saving.report.update(&plan, self.outage.as_ref());
            if let Some(publisher) = saving.publisher.as_mut().filter(|_| !is_awaited)
                && let Some(groups) = publisher.changed_groups(
                    self.groups.last_view(),
                    &plan,
                    &self.provider,
                    &self.snapshot,
                )
            {
                saving.groups = groups;
            }
        }
        let ((updated, status), state) = (saving.report.text()?, state.save());
        // What only commands read takes the room that is left, the most useful first.
        let mut room = ROOM.saturating_sub(status.len() + state.len());
        let settings = saving.publisher.as_ref().map(|it| it.settings(self.clock.now()));
        let settings = settings.filter(|it| it.len() <= room).unwrap_or_default();
        room -= settings.len();
        let history = self.journal.save(room);
        let groups = Some(&saving.groups).filter(|it| it.len() <= room - history.len());
        let groups = groups.cloned().unwrap_or_default();
        Some(Status { updated, status, state, settings, history, groups })
    }

    /// Soft taints go, since no one may come to act on them. Their timers are in the saved state.
    pub(super) async fn tidy_up(mut self) {
        self.close_journal();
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
            tracing::warn!(
                "could not save the state before stopping, so the next leader starts from an older one: {error}"
            );
        }
        let unmark = |node: Arc<bellows_core::Node>| {
            let cluster = cluster.clone();
            async move {
                if let Err(error) =
                    cluster.edit_node(&node.name, node.uid, NodeEdit::UnmarkUnneeded).await
                {
                    tracing::debug!(
                        "could not take the taint {} off node {}: {error}",
                        keys::DELETION_CANDIDATE,
                        node.name
                    );
                }
            }
        };
        stream::iter(marked).for_each_concurrent(CONCURRENT_EDITS, unmark).await;
    }
}

async fn load(cluster: &dyn Cluster) -> Result<Option<Status>, ClusterError> {
    for _ in 1..LOAD_ATTEMPTS {
        match cluster.load_status().await {
            Err(ClusterError::Failed { .. }) => tokio::time::sleep(LOAD_PAUSE).await,
            result => return result,
        }
    }
    cluster.load_status().await
}
