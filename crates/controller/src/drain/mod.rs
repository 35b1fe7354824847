//! Removes one node: taints it, evicts its pods, waits for them to stop, looks again, and deletes it.

mod evictions;
mod surges;

use std::sync::Arc;
use std::time::Duration;

use bellows_core::cluster::{Cluster, ClusterError, NodeEdit};
use bellows_core::provider::{ErrorKind, InstanceRef, ProviderError};
use bellows_core::{Clock, Kind, Node, duration, keys};
use bellows_planner::{DrainCheck, DrainStep, Removal, RemovalReason, UnremovableReason};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use evictions::Evictions;
pub(crate) use evictions::SUCCESSORS_APPEAR;
use surges::Surges;

use crate::cloud::{Deleted, Writer};
use crate::{Observer, Settings};

const POLL: Duration = Duration::from_secs(1);

/// A drain's question to the loop, which holds the snapshot. No answer means that the snapshot is stale.
pub(crate) type Question = (DrainCheck, oneshot::Sender<Result<DrainStep, UnremovableReason>>);

/// What all drains share.
pub(crate) struct Drains {
    pub(crate) settings: Arc<Settings>,
    pub(crate) cluster: Arc<dyn Cluster>,
    pub(crate) writer: Arc<Writer>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) observer: Arc<dyn Observer>,
    pub(crate) questions: mpsc::UnboundedSender<Question>,
    pub(crate) stop: CancellationToken,
    /// Held from finding a place for pods until their successors exist, so that no room is counted twice.
    pub(crate) turn: Mutex<()>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum DrainError {
    #[error("{0}")]
    Unremovable(UnremovableReason),
    #[error("pod {pod} could not be evicted: {why}")]
    NotEvicted { pod: String, why: String },
    #[error("pod {0} came back in place of an evicted one")]
    Returned(String),
    #[error("the successor of pod {pod} was not ready within {}", duration::format(*.timeout))]
    SurgeTimedOut { pod: String, timeout: Duration },
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("the view of the cluster is out of date")]
    Stale,
    #[error("the cloud did not delete it: {0}")]
    Cloud(ProviderError),
    #[error("the autoscaler is stopping")]
    Stopped,
}

impl DrainError {
    /// Whether the instance may be on its way out all the same.
    pub(crate) fn may_have_deleted(&self) -> bool {
        matches!(self, Self::Cloud(error) if error.kind == ErrorKind::Unavailable)
    }

    /// Whether waiting could help a drain that has not begun to evict, or one that has.
    fn may_pass(&self, has_begun: bool) -> bool {
        match self {
            Self::Unremovable(UnremovableReason::GroupUnreadable)
            | Self::Stale
            | Self::NotEvicted { .. }
            | Self::Cluster(ClusterError::Failed { .. }) => true,
            Self::Unremovable(UnremovableReason::NoPlace(_) | UnremovableReason::Blocked(..)) => {
                has_begun
            }
            _ => false,
        }
    }
}

/// Whether it only repeats the deletion of a node that an earlier drain emptied and left tainted.
fn is_repeated(removal: &Removal) -> bool {
    removal.reason == RemovalReason::Empty && removal.node.taint(keys::TO_BE_DELETED).is_some()
}

impl Drains {
    pub(crate) async fn remove(&self, removal: &Removal) -> Result<(), DrainError> {
        let mut surges = Surges::default();
        let result = self.drain_and_delete(removal, &mut surges).await;
        // After a lost answer the taint stays, until the planner has seen the instance live on.
        let is_open = |error: &DrainError| {
            error.may_have_deleted()
                || (is_repeated(removal) && matches!(error, DrainError::Stopped))
        };
        if result.as_ref().is_err_and(|error| !is_open(error)) {
            surges.give_up(self).await;
            let edit = NodeEdit::StopDrain { uncordon: self.settings.planner.scale_down.cordon };
            if let Err(error) =
                self.cluster.edit_node(&removal.node.name, removal.node.uid, edit).await
            {
                tracing::warn!(
                    "node {} stays closed to new pods after its drain was given up, and a later scan tries again: {error}",
                    removal.node.name
                );
            }
        }
        result
    }

    async fn drain_and_delete(
        &self,
        removal: &Removal,
        surges: &mut Surges,
    ) -> Result<(), DrainError> {
        let edit = NodeEdit::StartDrain {
            at: self.clock.now(),
            cordon: self.settings.planner.scale_down.cordon,
        };
        // If a late watch hid that the taint has gone, the live look will end this attempt.
        if !is_repeated(removal) {
            self.cluster.edit_node(&removal.node.name, removal.node.uid, edit).await?;
        }
        let mut evictions = Evictions::new(self, removal);
        let mut pause = self.settings.drain.delay_after_taint;
        loop {
            let emptied = async {
                sleep(std::mem::take(&mut pause)).await;
                self.empty(removal, &mut evictions, surges).await
            };
            let node =
                self.stop.run_until_cancelled(emptied).await.ok_or(DrainError::Stopped)??;
            let instance = InstanceRef { id: removal.instance.clone(), node: Some(node) };
            if let Deleted::Answered(result) = self.writer.delete(&removal.group, instance).await {
                return result.map_err(DrainError::Cloud);
            }
        }
    }

    /// Returns right after a live look has shown the node empty.
    async fn empty(
        &self,
        removal: &Removal,
        evictions: &mut Evictions<'_>,
        surges: &mut Surges,
    ) -> Result<Arc<Node>, DrainError> {
        let (mut look_live, mut emptied_at) = (true, None);
        loop {
            let turn = if removal.moves.is_empty() && !evictions.has_begun() {
                None
            } else {
                Some(self.turn.lock().await)
            };
            let was_live = std::mem::take(&mut look_live);
            let waiting = match self.next_step(removal, was_live, evictions, surges).await {
                Ok((step, _)) if step.is_empty() => {
                    drop(turn);
                    let looked = Instant::now();
                    let emptied_for = emptied_at.get_or_insert_with(Instant::now).elapsed();
                    if evictions.stop_daemons(&step).await
                        && self.may_delete(&step.node, emptied_for)
                    {
                        if was_live && looked.elapsed() < POLL {
                            return Ok(step.node);
                        }
                        look_live = true;
                    }
                    Ok(())
                }
                Ok((step, is_proved)) => {
                    let advance = async {
                        surges.check_time(self, &step)?;
                        if is_proved {
                            surges.detach(self, &step).await?;
                        }
                        evictions.advance(&step, is_proved, turn).await
                    };
                    advance.await
                }
                Err(error) => {
                    drop(turn);
                    look_live = was_live;
                    Err(error)
                }
            };
            if let Err(error) = waiting
                && (!error.may_pass(evictions.has_begun()) || evictions.is_out_of_patience())
            {
                evictions.give_up(&error);
                return Err(error);
            }
            sleep(POLL).await;
        }
    }

    /// A step that evicts or deletes is decided again, once the watches that it rests on have been
    /// proved current. A watch can stay open and say nothing. The flag says that evictions may follow.
    async fn next_step(
        &self,
        removal: &Removal,
        live: bool,
        evictions: &Evictions<'_>,
        surges: &Surges,
    ) -> Result<(DrainStep, bool), DrainError> {
        let is_first = !evictions.has_begun();
        if live {
            // The node and its pods are read live, but another node may have its provider id.
            self.cluster.sync(&[&Kind::NODE]).await?;
        }
        let step = self.check(removal, live, is_first).await?;
        if !evictions.would_evict(&step) && !surges.would_detach(&step) {
            return Ok((step, false));
        }
        // A detached pod goes once its ReplicaSet has all its replicas, whose number may have changed.
        let ends_surge = step.evict.iter().any(|(pod, _)| pod.class.is_surging());
        let kinds =
            [&Kind::POD, &Kind::NODE].into_iter().chain(ends_surge.then_some(&Kind::REPLICA_SET));
        self.cluster.sync(&Vec::from_iter(kinds)).await?;
        Ok((self.check(removal, live, is_first).await?, true))
    }

    /// Whether the wait for other nodes, and for those who asked for time by an annotation, is over.
    fn may_delete(&self, node: &Node, emptied_for: Duration) -> bool {
        let settings = &self.settings.drain;
        let is_held =
            node.annotations.iter().any(|(key, _)| key.starts_with(keys::DELAY_DELETION_PREFIX));
        emptied_for >= settings.deletion_batch_interval
            && (!is_held || emptied_for >= settings.deletion_delay_timeout)
    }

    async fn check(
        &self,
        removal: &Removal,
        live: bool,
        is_first: bool,
    ) -> Result<DrainStep, DrainError> {
        let name = &removal.node.name;
        let live = if live {
            Some((self.cluster.node(name).await?, self.cluster.pods_on(name).await?))
        } else {
            None
        };
        if live.as_ref().is_some_and(|(node, _)| node.uid != removal.node.uid) {
            return Err(ClusterError::Gone(format!("node {name}")).into());
        }
        let (reply, answer) = oneshot::channel();
        self.questions
            .send((DrainCheck { node: name.clone(), live, is_first }, reply))
            .map_err(|_| DrainError::Stopped)?;
        answer.await.map_err(|_| DrainError::Stale)?.map_err(DrainError::Unremovable)
    }
}
