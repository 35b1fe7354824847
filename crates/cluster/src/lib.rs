//! Kubernetes I/O: watches in; taints, evictions, events, status and the lease out.
//!
//! [`Kubernetes`] is the real [`Cluster`]. It uses kube's client for credentials and transport, and
//! reads the replies itself, so that pods can arrive as protobuf and no odd object breaks a watch.

mod api;
mod connect;
mod decode;
mod error;
mod events;
mod extender;
mod lease;
mod list;
mod nodes;
mod pods;
mod retry_after;
mod rights;
mod status;
mod usage;
mod versions;
mod watch;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bellows_core::cluster::{
    Cluster, ClusterError, Event, Evicted, EvictionOptions, NodeEdit, PodEdit, Status, Watch, Write,
};
use bellows_core::demand::Meta;
use bellows_core::pod::Detail;
use bellows_core::{Change, Kind, Node, Pod, Uid};
use futures::stream::BoxStream;

pub use connect::{ConnectError, Connection};
pub use extender::ExtenderClient;
pub use lease::{Elector, InvalidTiming, LeaseLost, LeaseSettings};
pub use rights::Right;
pub use usage::UsageClient;

use api::Api;
use events::Recorder;

/// Where and how Bellows reports to the cluster.
#[derive(Debug, Clone)]
pub struct Reporting {
    /// The namespace of the status ConfigMap.
    pub namespace: String,
    /// The name of the status ConfigMap.
    pub status_name: String,
    /// Whether the status ConfigMap is used at all. Without it no state survives a restart.
    pub write_status: bool,
    /// Whether nothing at all may be written.
    pub dry_run: bool,
    /// The component that events come from.
    pub event_source: String,
    /// With an action, events go to `events.k8s.io`, which is all that a descheduler's role allows.
    pub event_action: Option<&'static str>,
    /// The least time between two events of one object and reason.
    pub event_interval: Duration,
}

impl Default for Reporting {
    fn default() -> Self {
        Self {
            namespace: "kube-system".to_owned(),
            status_name: "cluster-autoscaler-status".to_owned(),
            write_status: true,
            dry_run: false,
            event_source: "cluster-autoscaler".to_owned(),
            event_action: None,
            event_interval: Duration::from_secs(300),
        }
    }
}

/// A real cluster.
pub struct Kubernetes {
    api: Api,
    /// For the objects that ask for room, of which many may be answered at once.
    writes: Api,
    protobuf: bool,
    reporting: Reporting,
    recorder: Recorder,
    status: status::StatusMap,
    watches: watch::Watches,
}

impl Kubernetes {
    /// Sets up the client on the current Tokio runtime. A server that is down is no error here: it
    /// shows in later calls.
    pub fn connect(connection: &Connection, reporting: Reporting) -> Result<Self, ConnectError> {
        let api = Api::new(connection)?;
        // Events draw on an allowance of their own, so that a flood of them delays no drain.
        let recorder = Recorder::start(api.with_limit(connection), reporting.clone());
        Ok(Self {
            api: api.with_limit(connection),
            writes: api.with_limit(connection),
            protobuf: connection.protobuf,
            // So does the status, which is saved before each scale-up.
            status: status::StatusMap::new(api.with_limit(connection), reporting.clone()),
            reporting,
            recorder,
            watches: watch::Watches::default(),
        })
    }

    /// kube's client. Calls made through it have no rate limit and no timeout.
    pub fn client(&self) -> &kube::Client {
        self.api.client()
    }

    /// The API server's version, such as `v1.34.3`; empty if it does not say.
    pub async fn version(&self) -> String {
        let reply = self.api.get("/version").await.unwrap_or_else(|error| {
            tracing::warn!("cannot read the Kubernetes version, so none is assumed: {error}");
            serde_json::Value::Null
        });
        reply["gitVersion"].as_str().unwrap_or_default().to_owned()
    }

    /// As [`Cluster::load_status`], but from this namespace.
    pub async fn load_status_from(&self, namespace: &str) -> Result<Option<Status>, ClusterError> {
        self.status.load_from(namespace).await
    }

    /// Waits, no longer than `limit`, until the queued events are sent.
    pub async fn flush_events(&self, limit: Duration) {
        if tokio::time::timeout(limit, self.recorder.drained()).await.is_err() {
            tracing::debug!("stopping before every event was sent");
        }
    }
}

#[async_trait]
impl Cluster for Kubernetes {
    fn watch(&self, watches: Vec<Watch>, detail: Detail) -> BoxStream<'static, Vec<Change>> {
        watch::start(self, watches, detail)
    }

    async fn sync(&self, kinds: &[&'static Kind]) -> Result<(), ClusterError> {
        // As long as a list may take to begin.
        let limit = self.api.timeout * 4;
        let proofs = kinds.iter().map(|kind| self.watches.sync(kind, limit));
        futures::future::try_join_all(proofs).await.map(drop)
    }

    async fn edit_node(
        &self,
        name: &str,
        uid: Uid,
        edit: NodeEdit,
    ) -> Result<Arc<Node>, ClusterError> {
        nodes::edit(&self.api, name, uid, edit).await.map(Arc::new)
    }

    async fn edit_pod(&self, pod: &Pod, edit: PodEdit) -> Result<(), ClusterError> {
        pods::edit(&self.api, pod, edit).await
    }

    async fn node(&self, name: &str) -> Result<Arc<Node>, ClusterError> {
        nodes::read(&self.api, name).await.map(Arc::new)
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Arc<Pod>>, ClusterError> {
        pods::on_node(&self.api, node).await
    }

    async fn evict(&self, pod: &Pod, options: &EvictionOptions) -> Result<Evicted, ClusterError> {
        pods::evict(&self.api, pod, options).await
    }

    async fn write(&self, object: &Meta, write: &Write) -> Result<(), ClusterError> {
        writes::write(&self.writes, object, write).await
    }

    fn record(&self, event: Event) {
        self.recorder.record(event);
    }

    async fn load_status(&self) -> Result<Option<Status>, ClusterError> {
        self.status.load().await
    }

    async fn save_status(&self, status: &Status) -> Result<(), ClusterError> {
        self.status.save(status).await
    }
}
