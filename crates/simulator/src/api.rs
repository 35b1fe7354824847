//! The simulated API server.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bellows_core::cluster::{
    Cluster, ClusterError, Event, Evicted, EvictionOptions, NodeEdit, PodEdit, Status, Subject,
    Watch, Write,
};
use bellows_core::demand::Meta;
use bellows_core::pod::Detail;
use bellows_core::{Change, Kind, Node, Pod, Uid};
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::link::{Access, Link, NoAnswer, Service};
use crate::report::EntryKind;
use crate::scenario::FaultKind;
use crate::world::{MachineId, World};

const API: Service = Service {
    slow: FaultKind::SlowApi,
    outage: FaultKind::ApiOutage,
    lost_replies: FaultKind::LostApiReplies,
};

impl From<NoAnswer> for ClusterError {
    fn from(failure: NoAnswer) -> Self {
        Self::Failed { action: "call the API server".to_owned(), cause: failure.cause().to_owned() }
    }
}

fn find_node(world: &World, name: &str) -> Result<(MachineId, Arc<Node>), ClusterError> {
    let found = world.machine_named(name).and_then(|id| Some((id, world.node_of(id)?)));
    let found = found.or_else(|| world.duplicate_named(name)).map(|(id, it)| (id, Arc::clone(it)));
    found.ok_or_else(|| ClusterError::Gone(format!("node {name}")))
}

#[async_trait]
impl Cluster for Link {
    fn watch(&self, watches: Vec<Watch>, _: Detail) -> BoxStream<'static, Vec<Change>> {
        self.stage.with(|world| world.watch(watches)).boxed()
    }

    async fn sync(&self, kinds: &[&'static Kind]) -> Result<(), ClusterError> {
        let broken = || NoAnswer::Refused("a watch is interrupted").into();
        self.call(&API, Access::Read, |world| world.sync(kinds).then_some(()).ok_or_else(broken))
            .await
    }

    async fn write(&self, object: &Meta, write: &Write) -> Result<(), ClusterError> {
        let serve = |world: &mut World| world.write(object, write).map(|()| world.deliver());
        self.call(&API, Access::Save, serve).await
    }

    async fn edit_node(
        &self,
        name: &str,
        uid: Uid,
        edit: NodeEdit,
    ) -> Result<Arc<Node>, ClusterError> {
        let serve = |world: &mut World| {
            let (id, before) = find_node(world, name)?;
            if before.uid != uid {
                return Err(ClusterError::Gone(format!("node {name}")));
            }
            let is_duplicate = world.duplicate_named(name).is_some();
            if is_duplicate {
                let mut node = Node::clone(&before);
                edit.apply(&mut node);
                world.put_duplicate(id, node);
            } else {
                world.change_node(id, |node| edit.apply(node));
            }
            let (_, after) = find_node(world, name)?;
            if after != before {
                let (kind, done) = match edit {
                    NodeEdit::MarkUnneeded(_) => (EntryKind::Marked, "is marked as unneeded"),
                    NodeEdit::UnmarkUnneeded => (EntryKind::Marked, "is no longer marked"),
                    NodeEdit::StartDrain { .. } => (EntryKind::Tainted, "is closed to new pods"),
                    NodeEdit::StopDrain { .. } => (EntryKind::Untainted, "is open again"),
                };
                world.note(kind, name, 1, format!("{name} {done}"));
                if !is_duplicate {
                    world.check_edit(id, edit);
                }
            }
            Ok(after)
        };
        self.call(&API, Access::Write, serve).await
    }

    async fn edit_pod(&self, pod: &Pod, edit: PodEdit) -> Result<(), ClusterError> {
        let serve = |world: &mut World| {
            let id = world.pod_id(pod.uid).ok_or_else(|| ClusterError::Gone(format!("pod {pod}")));
            id.map(|id| world.edit_pod(id, edit))
        };
        self.call(&API, Access::Write, serve).await
    }

    async fn node(&self, name: &str) -> Result<Arc<Node>, ClusterError> {
        self.call(&API, Access::Read, |world| Ok(find_node(world, name)?.1)).await
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Arc<Pod>>, ClusterError> {
        let serve = |world: &mut World| {
            let pods = world.pods_on_node(&node.into()).into_iter();
            Ok(pods.map(|id| Arc::clone(&world.pods[&id])).collect())
        };
        self.call(&API, Access::Read, serve).await
    }

    async fn evict(&self, pod: &Pod, options: &EvictionOptions) -> Result<Evicted, ClusterError> {
        let serve = |world: &mut World| {
            let Some(id) = world.pod_id(pod.uid) else { return Ok(Evicted::Gone) };
            if let Some(why) = world.eviction_refusal(id) {
                return Ok(Evicted::Refused(why.to_owned()));
            }
            if !world.pods[&id].is_terminating() {
                let kind = if pod.class.is_daemon() {
                    EntryKind::DaemonEvicted
                } else {
                    EntryKind::Evicted
                };
                let node = world.pods[&id].node.clone().unwrap_or_default();
                world.note(kind, &node, 1, format!("{pod} from {node}"));
                match world.policy.as_ref().and_then(|policy| policy.requires_fit(options)) {
                    Some(must_fit) => world.check_descheduling(id, must_fit),
                    None => world.check_eviction(id),
                }
            }
            let grace =
                options.grace_seconds.map(|it| Duration::from_secs(it.max(0).unsigned_abs()));
            world.terminate(id, grace);
            Ok(Evicted::Started)
        };
        self.call(&API, Access::Write, serve).await
    }

    fn record(&self, Event { subject, reason, message, .. }: Event) {
        let subject = match subject {
            Subject::Pod(pod) => pod.to_string(),
            Subject::Node(node) => node.name.to_string(),
            Subject::Object(object) => object.to_string(),
            Subject::Status => "status".to_owned(),
            Subject::ConfigMap(name) => name.to_owned(),
        };
        let text = format!("{subject}: {reason}: {message}");
        self.stage.with(|world| {
            if world.recorder.is_news(format!("event {subject} {reason}"), &message) {
                world.note(EntryKind::Event, &subject, 1, text);
            }
        });
    }

    async fn load_status(&self) -> Result<Option<Status>, ClusterError> {
        let serve = |world: &mut World| {
            let mut status = world.status.clone();
            let is_corrupt = world.strikes_call(FaultKind::CorruptState);
            if let Some(Status { state, history, .. }) = status.as_mut().filter(|_| is_corrupt) {
                for text in [state, history] {
                    *text = text.chars().take(text.len() / 2).collect();
                }
            }
            let is_lost = world.strikes_call(FaultKind::LostState);
            if is_corrupt || is_lost {
                world.observe_lost_state();
            }
            Ok(status.filter(|_| !is_lost))
        };
        let status = self.call(&API, Access::Read, serve).await;
        // Nothing is decided without it, so the first plan is made at the very start.
        self.stage.warmed_up().await;
        status
    }

    async fn save_status(&self, status: &Status) -> Result<(), ClusterError> {
        let serve = |world: &mut World| {
            world.status = Some(status.clone());
            Ok(())
        };
        self.call(&API, Access::Save, serve).await
    }
}
