//! A snapshot of the kinds that the policy needs and the service account may read.

use std::collections::BTreeSet;
use std::sync::Arc;

use bellows_cluster::Kubernetes;
use bellows_core::cluster::{Cluster, ClusterError, Watch};
use bellows_core::pod::Detail;
use bellows_core::{Change, Kind, Object, Pod, Selector, Workload};
use bellows_descheduler::Policy;
use bellows_scheduling::Snapshot;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};

const MOST_BATCHES_AT_ONCE: usize = 1000;
/// The workloads whose pods the scheduler spreads by default.
const SPREAD_BY_DEFAULT: [&Kind; 3] =
    [&Kind::REPLICATION_CONTROLLER, &Kind::REPLICA_SET, &Kind::STATEFUL_SET];

pub struct View {
    pub snapshot: Snapshot,
    changes: BoxStream<'static, Vec<Change>>,
    /// The kinds whose watches are not current.
    stale: BTreeSet<&'static Kind>,
    /// Kinds of workload that may not be read, and are inferred from their pods.
    inferred: Vec<&'static Kind>,
}

impl View {
    pub async fn open(
        cluster: &Kubernetes,
        policy: &Policy,
        snapshot: Snapshot,
    ) -> Result<Self, ClusterError> {
        let mut kinds = policy.watches();
        for kind in &kinds {
            cluster.try_list(kind).await?;
        }
        let mut helpful = if policy.predicts() { snapshot.watches() } else { Vec::new() };
        // No policy evicts a member of a gang.
        helpful.retain(|kind| !Kind::GANGS.contains(kind));
        helpful.extend(Kind::GANGS);
        helpful
            .retain(|kind| !kinds.contains(kind) && ![Kind::JOB, Kind::DAEMON_SET].contains(kind));
        let mut denied = Vec::new();
        for kind in helpful {
            match cluster.try_list(kind).await {
                Ok(()) => kinds.push(kind),
                // Few clusters have these kinds, and a refusal does not say whether this one does.
                Err(ClusterError::Forbidden(_)) if Kind::GANGS.contains(&kind) => {
                    tracing::debug!("going on without {}.{}", kind.plural, kind.group);
                }
                Err(ClusterError::Forbidden(_)) if can_do_without(kind) => denied.push(kind),
                Err(error) => return Err(error),
            }
        }
        if !denied.is_empty() {
            let names: Vec<_> = denied.iter().map(|kind| kind.plural).collect();
            tracing::warn!(
                "the service account may not watch {}, so where an evicted pod would land is less \
                 certain; grant list and watch on them",
                names.join(", ")
            );
        }
        if denied.iter().any(|kind| is_storage(kind)) {
            // A claim whose volume is not known fits no node, which is safer than half a check.
            kinds.retain(|kind| ![Kind::VOLUME, Kind::STORAGE_CLASS].contains(kind));
            tracing::warn!(
                "pods with volume claims are taken to fit no other node, since their volumes cannot be read"
            );
        }
        denied.retain(|kind| SPREAD_BY_DEFAULT.contains(kind));
        let changes = cluster
            .watch(kinds.iter().copied().map(Watch::for_descheduling).collect(), Detail::Full);
        Ok(Self { snapshot, changes, stale: kinds.into_iter().collect(), inferred: denied })
    }

    /// The kinds that are not current, if there are any.
    pub fn unseen(&self) -> Option<String> {
        let names: Vec<_> = self.stale.iter().map(|kind| kind.plural).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }

    /// Waits until every watch is current.
    pub async fn settle(&mut self) {
        self.catch_up();
        while !self.stale.is_empty()
            && let Some(batch) = self.changes.next().await
        {
            self.apply(batch);
        }
    }

    /// Keeps up with the cluster while waiting for something else.
    pub async fn follow_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                result = &mut work => {
                    self.catch_up();
                    return result;
                }
                Some(batch) = self.changes.next() => self.apply(batch),
            }
        }
    }

    fn catch_up(&mut self) {
        for _ in 0..MOST_BATCHES_AT_ONCE {
            let Some(Some(batch)) = tokio::task::unconstrained(self.changes.next()).now_or_never()
            else {
                return;
            };
            self.apply(batch);
        }
    }

    fn apply(&mut self, batch: Vec<Change>) {
        for change in batch {
            match &change {
                Change::Interrupted(kind) => _ = self.stale.insert(kind),
                Change::ListEnded(kind) | Change::Resumed(kind) => _ = self.stale.remove(kind),
                Change::Upsert(_)
                | Change::Remove(_)
                | Change::ListStarted(_)
                | Change::Forbidden(_) => {}
            }
            self.snapshot.apply(change);
        }
    }

    /// Stands in for the workloads that may not be read, taking each to select its pods' labels.
    pub fn infer_workloads(&mut self) {
        for &kind in &self.inferred {
            let mut seen = BTreeSet::new();
            let infer = |pod: &Arc<Pod>| {
                let owner = pod.class.controller().filter(|owner| owner.kind == kind.name)?;
                let (namespace, name) = (pod.namespace().clone(), owner.name.clone());
                seen.insert((namespace.clone(), name.clone())).then(|| {
                    let selector = Some(Selector::from_labels(&pod.class.labels.to_api()));
                    Workload {
                        kind,
                        namespace,
                        name,
                        replicas: None,
                        selector,
                        daemon_pod: None,
                        owner: None,
                        template: None,
                    }
                })
            };
            let workloads: Vec<_> = self.snapshot.pods().filter_map(infer).collect();
            self.snapshot.apply(Change::ListStarted(kind));
            for workload in workloads {
                self.snapshot.apply(Change::Upsert(Object::Workload(Arc::new(workload))));
            }
            self.snapshot.apply(Change::ListEnded(kind));
        }
    }
}

fn is_storage(kind: &Kind) -> bool {
    [Kind::CLAIM, Kind::VOLUME].contains(kind) || kind.group == Kind::STORAGE_CLASS.group
}

/// A compiled-in filter that cannot see its own kind would pass nodes that it should refuse.
fn can_do_without(kind: &'static Kind) -> bool {
    Watch::for_descheduling(kind).optional
        || is_storage(kind)
        || *kind == Kind::SERVICE
        || SPREAD_BY_DEFAULT.contains(&kind)
}
