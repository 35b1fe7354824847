//! The provider's contract, in terms of the protocol's calls.
//!
//! Servers differ in what they check, so each write is checked here against a fresh reading.

use std::collections::{HashMap, HashSet, VecDeque};
use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use bellows_core::provider::{
    AccessCheck, CloudProvider, Discovery, ErrorKind, Features, GroupId, GroupListing,
    GroupOptions, Hold, Instance, InstanceRef, InstanceState, NodeGroup, ProviderError, Template,
    read_groups,
};
use bellows_core::{Node, Sym};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tonic::Code;

use crate::client::{Client, WriteError};
use crate::optional::Optional;
use crate::{access, convert, wire};

type Result<T> = std::result::Result<T, ProviderError>;

/// Servers shed load when thousands of calls arrive at once.
const GROUPS_AT_ONCE: usize = 256;
/// A read that takes longer stops counting against that limit, so one that hangs blocks no other.
const SLOW_READ: Duration = Duration::from_millis(250);
/// How long a group is not drained after a deletion that the server will refuse again.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(60 * 60);
const DELETIONS_REMEMBERED: usize = 4096;
const UNIMPLEMENTED: &[Code] = &[Code::Unimplemented];

pub struct ExternalGrpc {
    client: Client,
    optional: Optional,
    /// The groups of the latest discovery.
    listed: Mutex<HashMap<GroupId, wire::Group>>,
    refusals: Mutex<HashMap<GroupId, (Instant, Sym)>>,
    reading: Semaphore,
    /// Listed instances whose deletion was asked for. Once they leave the list they are gone, even
    /// if the server still knows their nodes by a label.
    deleted: Mutex<VecDeque<Sym>>,
}

impl ExternalGrpc {
    pub fn new(client: Client, defaults: &GroupOptions) -> Self {
        Self {
            client,
            optional: Optional::new(defaults),
            listed: Mutex::default(),
            refusals: Mutex::default(),
            reading: Semaphore::new(GROUPS_AT_ONCE),
            deleted: Mutex::default(),
        }
    }

    async fn list_groups(&self) -> Result<Vec<wire::Group>> {
        Ok(self.client.read::<wire::Groups>("NodeGroups", ()).await?.groups)
    }

    async fn target_size(&self, id: &str) -> Result<u32> {
        let reply: wire::TargetSize = self.client.read("NodeGroupTargetSize", text(id)).await?;
        size(id, "target size", reply.size)
    }

    async fn instances(&self, id: &str) -> Result<Vec<Instance>> {
        let reply: wire::Instances = self.client.read("NodeGroupNodes", text(id)).await?;
        let named = reply.instances.into_iter().filter(|instance| !instance.id.is_empty());
        Ok(named.map(convert::instance).collect())
    }

    async fn size_and_instances(&self, id: &str) -> Result<(u32, Vec<Instance>)> {
        let (before, instances) = futures::try_join!(self.target_size(id), self.instances(id))?;
        self.reconciled(id, before, instances).await
    }

    /// The first purchase waits for the first read of every group, and most may be at size zero.
    /// Instances that linger in those are on their way out, and are listed by the second read.
    async fn first_size_and_instances(&self, id: &str) -> Result<(u32, Vec<Instance>)> {
        match self.target_size(id).await? {
            0 => Ok((0, Vec::new())),
            size => self.reconciled(id, size, self.instances(id).await?).await,
        }
    }

    /// The two come from separate calls, between which the group may grow or shrink. A size that
    /// disagrees is read again, since one that is too low would have the same node bought twice.
    async fn reconciled(
        &self,
        id: &str,
        before: u32,
        instances: Vec<Instance>,
    ) -> Result<(u32, Vec<Instance>)> {
        let staying = count(&instances, |state| *state != InstanceState::Deleting);
        if before as usize == staying {
            return Ok((before, instances));
        }
        let after = self.target_size(id).await?;
        Ok((if after as usize == staying { after } else { before.max(after) }, instances))
    }

    async fn read_group(&self, id: &GroupId) -> Result<NodeGroup> {
        let limits = self.listed.lock().get(id).map(|group| (group.min_size, group.max_size));
        let (min, max) = limits.ok_or_else(|| unknown(id))?;
        let (min_size, max_size) = (size(id, "minimum", min)?, size(id, "maximum", max)?);
        let is_first = !self.optional.has_asked_about(id);
        let sized = async {
            if is_first {
                self.first_size_and_instances(id).await
            } else {
                self.size_and_instances(id).await
            }
        };
        let options = async { Ok(self.optional.options(&self.client, id).await) };
        let ((target_size, instances), options) = futures::try_join!(sized, options)?;
        let refusal = self.refusals.lock().get(id).cloned();
        let refusal = refusal.filter(|(at, _)| at.elapsed() < REFUSAL_LIFETIME).map(|it| it.1);
        // Options that were never read may protect its nodes.
        let hold = options.as_ref().err().cloned().or(refusal);
        let id = id.clone();
        Ok(NodeGroup {
            id,
            min_size,
            max_size,
            target_size,
            instances,
            options: options.unwrap_or_default(),
            failure: None,
            holds: hold.map(|why| Hold::new(None, why)).into_iter().collect(),
        })
    }

    async fn owner(&self, node: wire::NodeRef) -> Result<Option<GroupId>> {
        let request = wire::OwnerRequest { node };
        let reply: Option<wire::Owner> =
            self.client.read_optional("NodeGroupForNode", request, &[Code::NotFound]).await?;
        Ok(reply.and_then(|reply| Sym::non_empty(&reply.group.id)))
    }

    async fn room(&self, id: &str) -> Result<u32> {
        let group = self.list_groups().await?.into_iter().find(|group| group.id == id);
        let group = group.ok_or_else(|| unknown(id))?;
        Ok(size(id, "maximum", group.max_size)?.saturating_sub(self.target_size(id).await?))
    }

    /// Those of the instances that are still there to be deleted.
    async fn deletable(&self, id: &GroupId, asked: &[InstanceRef]) -> Result<Vec<wire::NodeRef>> {
        let listed = self.instances(id).await?;
        let states: HashMap<_, _> = listed.iter().map(|one| (&one.id, &one.state)).collect();
        let (mut seen, mut nodes) = (HashSet::new(), Vec::new());
        for instance in asked.iter().filter(|instance| seen.insert(instance.id.clone())) {
            let state = states.get(&instance.id).copied();
            let present = match state {
                Some(state) => *state != InstanceState::Deleting,
                None => self.holds_unlisted(id, instance).await?,
            };
            nodes.extend(present.then(|| convert::instance_ref(instance, state)));
        }
        let mut deleted = self.deleted.lock();
        deleted.extend(seen.into_iter().filter(|id| states.contains_key(id)));
        let excess = deleted.len().saturating_sub(DELETIONS_REMEMBERED);
        deleted.drain(..excess);
        Ok(nodes)
    }

    /// A server may list an instance under another id than its node has.
    async fn holds_unlisted(&self, id: &GroupId, instance: &InstanceRef) -> Result<bool> {
        if self.deleted.lock().contains(&instance.id) {
            return Ok(false);
        }
        match self.owner(convert::instance_ref(instance, None)).await? {
            Some(owner) if owner != *id => {
                Err(ProviderError::refused(format!("{} is in {owner}, not in {id}", instance.id)))
            }
            owner => Ok(owner.is_some() && instance.node.is_some()),
        }
    }

    async fn resize(&self, method: &str, id: &str, delta: i64) -> Result<()> {
        let too_large = |_| ProviderError::refused(format!("{id} cannot change by {delta}"));
        match i32::try_from(delta).map_err(too_large)? {
            0 => Ok(()),
            delta => {
                let request = wire::ResizeRequest { delta, id: id.into() };
                self.client.write(method, request).await.map_err(|failure| failure.error)
            }
        }
    }
}

#[async_trait]
impl CloudProvider for ExternalGrpc {
    async fn groups(&self) -> Result<GroupListing> {
        read_groups(self).await
    }

    async fn discover(&self) -> Result<Discovery> {
        self.client.read::<()>("Refresh", ()).await?;
        let gpu_label = async { Ok(self.optional.gpu_label(&self.client).await) };
        let (groups, gpu_label) = futures::try_join!(self.list_groups(), gpu_label)?;
        let listed: HashMap<_, _> =
            groups.into_iter().map(|group| (GroupId::new(&group.id), group)).collect();
        let mut unread: Vec<_> = listed.keys().cloned().collect();
        unread.sort();
        self.optional.retain(|id| listed.contains_key(id));
        self.refusals.lock().retain(|id, _| listed.contains_key(id));
        *self.listed.lock() = listed;
        let listing = GroupListing { gpu_label, ..GroupListing::default() };
        Ok(Discovery::new(listing, unread))
    }

    async fn group(&self, id: &GroupId) -> Result<NodeGroup> {
        let place = self.reading.acquire().await;
        let mut read = pin!(self.read_group(id));
        if let Ok(group) = timeout(SLOW_READ, &mut read).await {
            return group;
        }
        drop(place);
        read.await
    }

    /// Cluster Autoscaler deletes in the background while it scales up, so every server expects this.
    fn increases_beside_deletions(&self) -> bool {
        true
    }

    async fn template(&self, group: &GroupId) -> Result<Option<Template>> {
        // Servers often have templates for only some groups, so each group's answer is its own.
        let method = "NodeGroupTemplateNodeInfo";
        let reply = self.client.read_if_offered(method, group, text(group), &[]).await?;
        reply.map_or(Ok(None), convert::template)
    }

    async fn increase_size(&self, group: &GroupId, delta: u32) -> Result<()> {
        let room = self.room(group).await.map_err(ProviderError::before_write)?;
        if delta > room {
            let why = format!("{group} has room for {room} more nodes, not {delta}");
            return Err(ProviderError::refused(why));
        }
        self.resize("NodeGroupIncreaseSize", group, delta.into()).await
    }

    async fn decrease_target_size(&self, group: &GroupId, delta: u32) -> Result<()> {
        let (target, instances) =
            self.size_and_instances(group).await.map_err(ProviderError::before_write)?;
        let running = count(&instances, |state| *state == InstanceState::Running);
        if delta as usize > (target as usize).saturating_sub(running) {
            return Err(ProviderError::refused(format!(
                "{group} cannot lower its target size by {delta}: it runs {running} of {target} instances"
            )));
        }
        self.resize("NodeGroupDecreaseTargetSize", group, -i64::from(delta)).await
    }

    async fn delete_instances(&self, group: &GroupId, instances: &[InstanceRef]) -> Result<()> {
        let nodes = self.deletable(group, instances).await.map_err(ProviderError::before_write)?;
        if nodes.is_empty() {
            return Ok(());
        }
        let several = nodes.len() > 1;
        let request = wire::DeleteRequest { nodes, id: group.to_string() };
        self.client.write("NodeGroupDeleteNodes", request).await.map_err(|failure| {
            let WriteError { error, will_recur } = failure;
            if will_recur {
                let why = format!("its last deletion was refused: {error}").into();
                self.refusals.lock().insert(group.clone(), (Instant::now(), why));
            }
            // A server that refuses one of several may have deleted those before it.
            ProviderError {
                kind: if several { ErrorKind::Unavailable } else { error.kind },
                ..error
            }
        })
    }

    async fn group_of(&self, node: &Node) -> Result<Option<GroupId>> {
        self.owner(convert::node_ref(node)).await
    }

    async fn hourly_price(&self, _group: &GroupId, node: &Node) -> Result<Option<f64>> {
        let request = convert::price_request(node);
        let reply: Option<wire::Price> =
            self.client.read_if_offered("PricingNodePrice", "", request, &[Code::NotFound]).await?;
        Ok(reply.map(|reply| reply.price).filter(|price| price.is_finite() && *price >= 0.0))
    }

    async fn check_access(&self, _features: Features) -> Vec<AccessCheck> {
        access::check(&self.client, self.optional.defaults).await
    }

    async fn shut_down(&self) {
        if let Err(error) = self.client.read_optional::<()>("Cleanup", (), UNIMPLEMENTED).await {
            tracing::warn!("the gRPC server did not clean up at shutdown: {error}");
        }
    }
}

fn unknown(id: &str) -> ProviderError {
    ProviderError::refused(format!("the gRPC server has no node group {id}"))
}

fn text(value: &str) -> wire::Text {
    wire::Text { value: value.to_owned() }
}

fn size(id: &str, what: &str, sent: i32) -> Result<u32> {
    let negative =
        |_| ProviderError::unavailable(format!("the server gave {id} a {what} of {sent}"));
    sent.try_into().map_err(negative)
}

fn count(instances: &[Instance], wanted: impl Fn(&InstanceState) -> bool) -> usize {
    instances.iter().filter(|instance| wanted(&instance.state)).count()
}
