//! Detaches the pods that surge, and gives them back if their drain is given up.

use std::sync::Arc;

use bellows_core::cluster::{ClusterError, PodEdit};
use bellows_core::{Pod, Uid};
use bellows_planner::DrainStep;
use rustc_hash::FxHashSet;
use tokio::time::{Instant, sleep};

use super::evictions::SUCCESSORS_APPEAR;
use super::{DrainError, Drains};
use crate::report::events;

/// The surges of one drain.
#[derive(Default)]
pub(super) struct Surges {
    /// The pods that were asked to be detached, whatever the answer.
    pods: Vec<Arc<Pod>>,
    detached: FxHashSet<Uid>,
    began: Option<Instant>,
    /// Whether the node was being interrupted at the last step.
    is_dying: bool,
}

impl Surges {
    pub(super) fn would_detach(&self, step: &DrainStep) -> bool {
        step.detach.iter().any(|pod| !self.detached.contains(&pod.uid))
    }

    pub(super) async fn detach(
        &mut self,
        drains: &Drains,
        step: &DrainStep,
    ) -> Result<(), DrainError> {
        if !self.would_detach(step) {
            return Ok(());
        }
        self.began.get_or_insert_with(Instant::now);
        for pod in &step.detach {
            if self.pods.iter().all(|it| it.uid != pod.uid) {
                self.pods.push(pod.clone());
            }
            match drains.cluster.edit_pod(pod, PodEdit::Detach).await {
                Ok(()) if self.detached.insert(pod.uid) => {
                    drains.cluster.record(events::surging(pod))
                }
                Ok(()) | Err(ClusterError::Gone(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        sleep(SUCCESSORS_APPEAR).await;
        Ok(())
    }

    /// Fails once a pod has waited too long for its successor.
    pub(super) fn check_time(
        &mut self,
        drains: &Drains,
        step: &DrainStep,
    ) -> Result<(), DrainError> {
        self.is_dying = step.is_dying;
        let mut pods = step.waiting.iter().filter(|pod| pod.class.is_surging()).chain(&step.detach);
        let Some(pod) = pods.next().filter(|_| !self.is_dying) else { return Ok(()) };
        let timeout = drains.settings.planner.surge.timeout;
        if self.began.get_or_insert_with(Instant::now).elapsed() < timeout {
            return Ok(());
        }
        Err(DrainError::SurgeTimedOut { pod: pod.to_string(), timeout })
    }

    /// A ReplicaSet would keep a pod that is about to die, and delete its successor. If such a node
    /// lives on, a later plan gives the pod back.
    pub(super) async fn give_up(&self, drains: &Drains) {
        for pod in self.pods.iter().filter(|_| !self.is_dying) {
            drains.reattach(pod).await;
        }
    }
}

impl Drains {
    /// If this fails, a later plan asks again.
    pub(crate) async fn reattach(&self, pod: &Arc<Pod>) {
        match self.cluster.edit_pod(pod, PodEdit::Reattach).await {
            Ok(()) => self.cluster.record(events::surge_given_up(pod)),
            Err(ClusterError::Gone(_)) => {}
            Err(error) => {
                tracing::warn!(
                    "could not give pod {pod} back to its ReplicaSet, and a later scan tries again: {error}"
                )
            }
        }
    }
}
