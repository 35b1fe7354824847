//! Reads groups, and answers the autoscaler.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_autoscaling::primitives::DateTime;
use aws_sdk_autoscaling::types::{AutoScalingGroup, Filter};
use bellows_core::provider::{
    AccessCheck, CloudProvider, Drift, Failure, Features, GroupId, GroupListing, Hold, Instance,
    InstanceRef, InstanceState, Interruption, NodeGroup, ProviderError, Template,
};
use bellows_core::{Node, Sym};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::cache::Cache;
use crate::config::{Queue, Selection};
use crate::group::{self, Group, NAMES_PER_CALL};
use crate::interruptions::Interruptions;
use crate::launch::LaunchTemplate;
use crate::prices::{self, Prices};
use crate::sdk::Sdk;
use crate::template::Templates;

const GPU_LABEL: &str = "k8s.amazonaws.com/accelerator";
/// Every cluster in an account shares one rate limit, so groups at rest are read this seldom.
const LISTING_LIFETIME: Duration = Duration::from_secs(60);
const WRITE_MEMORY: Duration = Duration::from_secs(15 * 60);
const DENIAL_MEMORY: Duration = Duration::from_secs(60 * 60);
const VERSION_MEMORY: Duration = Duration::from_secs(60 * 60);
pub(crate) const PARALLEL_READS: usize = 4;

pub(crate) struct Aws {
    pub sdk: Arc<Sdk>,
    selection: Selection,
    pub templates: Templates,
    prices: Prices,
    pub interruptions: Option<Interruptions>,
    last: Mutex<Option<Reading>>,
    /// Changes with each write, which outdates every reading that began before.
    writes: AtomicU64,
    /// Instances whose termination was accepted. A read may still show them in service.
    pub terminated: Cache<Sym, ()>,
    /// For each group, when its last activity before its last increase began.
    pub increased_after: Cache<String, Option<DateTime>>,
    /// Groups in which a termination was denied. AWS has no dry run that would tell beforehand.
    pub may_not_terminate: Cache<String, ()>,
    /// Whether the image of a numbered launch template version is a Systems Manager parameter.
    pub has_parameter: Cache<LaunchTemplate, bool>,
}

pub(crate) struct Reading {
    began: Instant,
    writes: u64,
    pub groups: Vec<Arc<Group>>,
    pub listing: GroupListing,
}

impl Aws {
    pub fn new(sdk: Sdk, selection: Selection, queue: Option<Queue>) -> Self {
        Self {
            sdk: Arc::new(sdk),
            selection,
            templates: Templates::new(),
            prices: Prices::new(),
            interruptions: queue.map(Interruptions::new),
            last: Mutex::default(),
            writes: AtomicU64::default(),
            terminated: Cache::new(WRITE_MEMORY),
            increased_after: Cache::new(WRITE_MEMORY),
            may_not_terminate: Cache::new(DENIAL_MEMORY),
            has_parameter: Cache::new(VERSION_MEMORY),
        }
    }

    pub fn outdate_listing(&self) {
        self.writes.fetch_add(1, Ordering::SeqCst);
    }

    /// Reads one managed group, past every cache.
    pub async fn read(&self, name: &str) -> Result<Group, ProviderError> {
        let found = self.sdk.describe_groups(&[name.to_owned()], &[]).await?;
        let source = found.iter().find(|source| group::name_of(source) == name);
        let source = source.ok_or_else(|| self.not_found(name))?;
        if !self.selection.includes(name, &group::tags_of(source)) {
            return Err(ProviderError::refused(format!(
                "{name} is not managed: neither --nodes nor the discovery tags select it"
            )));
        }
        self.convert(source)
    }

    fn not_found(&self, name: &str) -> ProviderError {
        let region = &self.sdk.region;
        ProviderError::refused(format!("there is no Auto Scaling group {name} in {region}"))
    }

    fn convert(&self, source: &AutoScalingGroup) -> Result<Group, ProviderError> {
        let mut group = Group::new(source, self.selection.named.get(group::name_of(source)))?;
        for instance in &mut group.instances {
            if self.terminated.get(&instance.id).is_some() {
                instance.state = InstanceState::Deleting;
            }
        }
        Ok(group)
    }

    async fn describe_selected(&self) -> Result<BTreeMap<String, AutoScalingGroup>, ProviderError> {
        let filter = |(key, value): (&String, &String)| match value.as_str() {
            "" => Filter::builder().name("tag-key").values(key).build(),
            _ => Filter::builder().name(format!("tag:{key}")).values(value).build(),
        };
        let filters: Vec<_> = self.selection.tags.iter().map(filter).collect();
        let mut found = self.sdk.describe_groups(&[], &filters).await?;
        let names: Vec<_> = self.selection.named.keys().cloned().collect();
        for names in names.chunks(NAMES_PER_CALL) {
            found.extend(self.sdk.describe_groups(names, &[]).await?);
        }
        let named = found.into_iter().map(|source| (group::name_of(&source).to_owned(), source));
        Ok(named.filter(|(name, it)| self.selection.includes(name, &group::tags_of(it))).collect())
    }

    pub async fn read_all(&self) -> Result<Reading, ProviderError> {
        let (began, writes) = (Instant::now(), self.writes.load(Ordering::SeqCst));
        let sources = self.describe_selected().await?;
        let (mut groups, mut unreadable) = (Vec::new(), Vec::new());
        for (name, source) in &sources {
            match self.convert(source) {
                Ok(group) => groups.push(Arc::new(group)),
                Err(error) => unreadable.push((name.into(), error)),
            }
        }
        let absent = self.selection.named.keys().filter(|name| !sources.contains_key(*name));
        unreadable.extend(absent.map(|name| (name.into(), self.not_found(name))));
        let reports: Vec<_> = groups.iter().map(|group| self.report(group)).collect();
        let listing = GroupListing {
            groups: stream::iter(reports).buffered(PARALLEL_READS).collect().await,
            unreadable,
            gpu_label: Some(GPU_LABEL.into()),
        };
        Ok(Reading { began, writes, groups, listing })
    }

    async fn report(&self, group: &Group) -> NodeGroup {
        let warn = |problem: &str| self.sdk.warnings.once(&group.name, problem);
        if group.zones.len() > 1 && !group.suspends("AZRebalance") {
            warn(
                "the group spans zones, so AZRebalance may terminate its nodes undrained: suspend that process",
            );
        }
        let state =
            self.failure(group).await.map_or(InstanceState::Creating, InstanceState::Failed);
        let placeholder = |index| Instance { id: group.placeholder(index), state: state.clone() };
        let placeholders = group.missing().map(placeholder);
        let hold = self.may_not_terminate.get(&group.name).map(|()| {
            let why = "AWS denied autoscaling:TerminateInstanceInAutoScalingGroup in the last hour: add it to the IAM role";
            Hold::new(None, why.into())
        });
        NodeGroup {
            id: Sym::new(&group.name),
            min_size: group.min_size,
            max_size: group.max_size,
            target_size: group.desired,
            instances: group.instances.iter().cloned().chain(placeholders).collect(),
            options: group.tags.options(warn),
            failure: None,
            holds: hold.into_iter().collect(),
        }
    }

    /// Why the missing instances are not coming, if that is known.
    async fn failure(&self, group: &Group) -> Option<Failure> {
        if group.missing().is_empty() {
            return None;
        }
        let activities = self.sdk.activities(&group.name).await;
        let loss = "a failed launch is noticed only when it times out";
        let activities =
            activities.inspect_err(|error| self.sdk.warnings.lost(loss, error)).ok()?;
        if activities.has_unlisted_launch(group) {
            return None;
        }
        activities.failure(self.increased_after.get(&group.name).flatten())
    }

    fn is_current(&self, reading: &Reading) -> bool {
        reading.began.elapsed() < LISTING_LIFETIME
            && reading.writes == self.writes.load(Ordering::SeqCst)
            && reading.groups.iter().all(|group| group.is_at_rest())
            && !self.interruptions.as_ref().is_some_and(Interruptions::concern_a_member)
    }

    pub fn last_read(&self, wanted: impl Fn(&Group) -> bool) -> Option<Arc<Group>> {
        self.last.lock().as_ref()?.groups.iter().find(|group| wanted(group)).cloned()
    }

    /// A group as the last listing had it, or else as it is.
    pub async fn recent(&self, name: &str) -> Result<Arc<Group>, ProviderError> {
        match self.last_read(|group| group.name == name) {
            Some(group) => Ok(group),
            None => self.read(name).await.map(Arc::new),
        }
    }
}

#[async_trait]
impl CloudProvider for Aws {
    async fn groups(&self) -> Result<GroupListing, ProviderError> {
        if let Some(last) = self.last.lock().as_ref().filter(|last| self.is_current(last)) {
            return Ok(last.listing.clone());
        }
        let reading = self.read_all().await?;
        let listing = reading.listing.clone();
        *self.last.lock() = Some(reading);
        Ok(listing)
    }

    async fn template(&self, id: &GroupId) -> Result<Option<Template>, ProviderError> {
        let group = self.recent(id).await?;
        let warn = |problem: &str| self.sdk.warnings.once(id, problem);
        self.templates.of(&self.sdk, &group, &warn).await
    }

    async fn increase_size(&self, id: &GroupId, delta: u32) -> Result<(), ProviderError> {
        self.write(|| self.grow(id, delta)).await
    }

    async fn decrease_target_size(&self, id: &GroupId, delta: u32) -> Result<(), ProviderError> {
        self.write(|| self.withdraw(id, |group| (delta, group.min_size))).await
    }

    async fn delete_instances(
        &self,
        id: &GroupId,
        instances: &[InstanceRef],
    ) -> Result<(), ProviderError> {
        self.delete(id, instances).await
    }

    async fn hourly_price(&self, id: &GroupId, node: &Node) -> Result<Option<f64>, ProviderError> {
        let group = self.recent(id).await?;
        Ok(timeout(prices::PATIENCE, self.prices.of(&self.sdk, &group, node)).await.ok().flatten())
    }

    async fn drifted(&self, id: &GroupId) -> Result<Vec<Drift>, ProviderError> {
        self.drift(id).await
    }

    async fn interruptions(&self) -> Result<Vec<Interruption>, ProviderError> {
        let Some(interruptions) = &self.interruptions else { return Ok(Vec::new()) };
        let last = self.last.lock();
        let reading = last.as_ref().map(|last| (last.groups.as_slice(), last.began));
        interruptions.in_force(&self.sdk, reading)
    }

    async fn check_access(&self, features: Features) -> Vec<AccessCheck> {
        self.access(features).await
    }

    async fn shut_down(&self) {
        self.interruptions.iter().for_each(Interruptions::stop);
    }
}
