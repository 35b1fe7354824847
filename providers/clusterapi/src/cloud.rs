//! Reads groups, and answers the autoscaler.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bellows_core::Node;
use bellows_core::provider::{
    AccessCheck, CloudProvider, Discovery, Drift, ErrorKind, Features, GroupId, GroupListing,
    InstanceRef, NodeGroup, ProviderError, Template, read_groups,
};
use kube::api::{ApiResource, DynamicObject};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::api::Management;
use crate::config::Config;
use crate::group::{Group, Scalable};
use crate::object::{DEPLOYMENT, POOL, SET};
use crate::template;

const GPU_LABEL: &str = "cluster-api/accelerator";
/// A hold ends the drains that are under way, so Cluster API gets this long to catch up first.
const USUAL_LAG: Duration = Duration::from_secs(5);

pub(crate) struct ClusterApi {
    pub api: Management,
    pub config: Config,
    last: Mutex<HashMap<GroupId, Remembered>>,
}

/// What is kept of a group between calls.
#[derive(Default)]
struct Remembered {
    /// The group and the MachineSets as discovery found them, which spares the next read two calls.
    discovered: Option<(Scalable, Arc<[DynamicObject]>)>,
    /// When the last write ended.
    written: Option<Instant>,
    /// Each Machine's namespace and name.
    machines: BTreeSet<(String, String)>,
    drifted: Vec<Drift>,
    /// Since when every read has found Cluster API behind the replicas.
    lags_since: Option<Instant>,
    /// Whether a template has been made from the infrastructure's own word.
    knows_infrastructure: bool,
    warnings: Warnings,
    template_warnings: Warnings,
}

/// Logs each problem once for as long as it lasts.
#[derive(Default)]
struct Warnings(BTreeSet<String>);

impl Warnings {
    fn set(&mut self, id: &GroupId, problems: Vec<String>) {
        let earlier = std::mem::replace(&mut self.0, problems.into_iter().collect());
        for problem in self.0.difference(&earlier) {
            tracing::warn!("node group {id}: {problem}");
        }
    }
}

/// Outdates what discovery found however a write ends: one that failed may have landed.
struct Writing<'a>(&'a ClusterApi, &'a GroupId);

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        let mut last = self.0.last.lock();
        let group = last.entry(self.1.clone()).or_default();
        (group.discovered, group.written) = (None, Some(Instant::now()));
    }
}

impl ClusterApi {
    pub fn new(api: Management, config: Config) -> Self {
        Self { api, config, last: Mutex::default() }
    }

    async fn resource(&self, kind: &str) -> Result<Option<ApiResource>, ProviderError> {
        self.api.resource(&self.config.api_group, self.config.version.as_deref(), kind).await
    }

    /// Only MachineDeployments and MachinePools are optional parts of Cluster API.
    pub async fn required(&self, kind: &str) -> Result<ApiResource, ProviderError> {
        self.resource(kind).await?.ok_or_else(|| {
            ProviderError::refused(format!(
                "the management cluster serves no {kind} in {}: check --cloud-config, CAPI_GROUP \
                 and CAPI_VERSION",
                self.config.api_group
            ))
        })
    }

    async fn scalable(&self, id: &GroupId) -> Result<Scalable, ProviderError> {
        let unknown = || ProviderError::refused(format!("{id} is not a node group, or is paused"));
        let parts: Vec<_> = id.split('/').collect();
        let [kind @ (DEPLOYMENT | SET | POOL), namespace, name] = parts[..] else {
            return Err(unknown());
        };
        let resource = self.required(kind).await?;
        let object = self.api.get(&resource, namespace, name).await?;
        Some(Scalable { resource, object })
            .filter(|it| it.is_group(&self.config))
            .ok_or_else(unknown)
    }

    /// Reads one group.
    pub async fn read(&self, id: &GroupId) -> Result<Group, ProviderError> {
        let scalable = self.scalable(id).await?;
        let mut sets = Vec::new();
        if scalable.resource.kind == DEPLOYMENT {
            sets =
                self.api.list(&self.required(SET).await?, Some(scalable.namespace()), "").await?;
        }
        self.with_machines(scalable, &sets).await
    }

    async fn with_machines(
        &self,
        scalable: Scalable,
        sets: &[DynamicObject],
    ) -> Result<Group, ProviderError> {
        let resource = self.required("Machine").await?;
        let selector = scalable.machine_selector(&self.config);
        let machines = self.api.list(&resource, Some(scalable.namespace()), &selector).await?;
        Group::new(scalable, sets, &machines, &self.config)
    }

    pub async fn scalable_kinds(&self) -> Result<Vec<ApiResource>, ProviderError> {
        let mut resources = vec![self.required(SET).await?];
        resources.extend(self.resource(DEPLOYMENT).await?);
        resources.extend(self.resource(POOL).await?);
        Ok(resources)
    }

    /// Every group, and every MachineSet in the same namespaces.
    pub async fn scalables(&self) -> Result<(Vec<Scalable>, Vec<DynamicObject>), ProviderError> {
        let resources = self.scalable_kinds().await?;
        let (mut scalables, mut sets) = (Vec::new(), Vec::new());
        for namespace in self.config.namespaces() {
            for resource in &resources {
                let objects = self.api.list(resource, namespace, "").await?;
                if resource.kind == SET {
                    sets.extend_from_slice(&objects);
                }
                let all = objects
                    .into_iter()
                    .map(|object| Scalable { resource: resource.clone(), object });
                scalables.extend(all.filter(|scalable| scalable.is_group(&self.config)));
            }
        }
        scalables.sort_by_cached_key(Scalable::id);
        Ok((scalables, sets))
    }
}

#[async_trait]
impl CloudProvider for ClusterApi {
    async fn groups(&self) -> Result<GroupListing, ProviderError> {
        read_groups(self).await
    }

    async fn discover(&self) -> Result<Discovery, ProviderError> {
        let began = Instant::now();
        let (scalables, sets) = self.scalables().await?;
        let sets = Arc::<[_]>::from(sets);
        let unread: Vec<_> = scalables.iter().map(Scalable::id).collect();
        let mut last = self.last.lock();
        let mut earlier = std::mem::take(&mut *last);
        for (id, scalable) in unread.iter().zip(scalables) {
            let mut group = earlier.remove(id).unwrap_or_default();
            let is_current = group.written.is_none_or(|written| written < began);
            group.discovered = is_current.then(|| (scalable, sets.clone()));
            last.insert(id.clone(), group);
        }
        let listing = GroupListing { gpu_label: Some(GPU_LABEL.into()), ..<_>::default() };
        Ok(Discovery::new(listing, unread))
    }

    async fn group(&self, id: &GroupId) -> Result<NodeGroup, ProviderError> {
        let discovered = self.last.lock().get_mut(id).and_then(|group| group.discovered.take());
        let group = match discovered {
            Some((scalable, sets)) => self.with_machines(scalable, &sets).await?,
            None => self.read(id).await?,
        };
        let mut hold = group.hold(&self.config);
        if hold.is_none() && group.live() > 0 {
            hold = self.missing_right(&group.scalable).await;
        }
        let mut last = self.last.lock();
        let last = last.entry(id.clone()).or_default();
        let lag = group.lag(0);
        last.lags_since = lag.map(|_| last.lags_since.unwrap_or_else(Instant::now));
        let lag = lag.filter(|_| last.lags_since.is_some_and(|it| it.elapsed() >= USUAL_LAG));
        let (report, problems) = group.report(hold.or(lag.map(str::to_owned)), &self.config);
        last.warnings.set(id, problems);
        last.drifted = group.drifted();
        last.machines = group.machines.into_iter().map(|it| (it.namespace, it.name)).collect();
        Ok(report)
    }

    async fn template(&self, id: &GroupId) -> Result<Option<Template>, ProviderError> {
        let group = self.scalable(id).await?;
        let read = template::infrastructure(&group, &self.api).await;
        let mut last = self.last.lock();
        let last = last.entry(id.clone()).or_default();
        let infrastructure = match read {
            // The caller keeps the last template through an error, and that one is the better.
            Err(error) if last.knows_infrastructure && error.kind != ErrorKind::Refused => {
                return Err(error);
            }
            // The usual role grants no right to it, and then annotations speak alone.
            Err(_) if template::is_annotated(&group) => None,
            read => read?,
        };
        last.knows_infrastructure = infrastructure.is_some();
        let mut problems = Vec::new();
        let template = template::of(&group, infrastructure.as_ref(), &self.config, &mut problems);
        last.template_warnings.set(id, problems);
        template
    }

    async fn increase_size(&self, id: &GroupId, delta: u32) -> Result<(), ProviderError> {
        let _writing = Writing(self, id);
        self.grow(id, delta).await
    }

    async fn decrease_target_size(&self, id: &GroupId, delta: u32) -> Result<(), ProviderError> {
        let _writing = Writing(self, id);
        self.withdraw(id, delta).await
    }

    async fn delete_instances(
        &self,
        id: &GroupId,
        instances: &[InstanceRef],
    ) -> Result<(), ProviderError> {
        let _writing = Writing(self, id);
        self.delete(id, instances).await
    }

    /// From the latest reading of the group.
    async fn drifted(&self, id: &GroupId) -> Result<Vec<Drift>, ProviderError> {
        Ok(self.last.lock().get(id).map(|group| group.drifted.clone()).unwrap_or_default())
    }

    async fn check_access(&self, _features: Features) -> Vec<AccessCheck> {
        self.access_checks().await
    }

    async fn group_of(&self, node: &Node) -> Result<Option<GroupId>, ProviderError> {
        let annotation = |name| node.annotations.get(&self.config.key(name)).map(str::to_owned);
        let machine = annotation("cluster-namespace").zip(annotation("machine"));
        let Some(machine) = machine else { return Ok(None) };
        let last = self.last.lock();
        Ok(last.iter().find(|(_, group)| group.machines.contains(&machine)).map(|it| it.0.clone()))
    }
}
