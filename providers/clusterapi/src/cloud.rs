//! Reads groups, and answers the autoscaler.

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use bellows_core::Node;
use bellows_core::provider::{
    CloudProvider, GroupId, GroupListing, InstanceRef, ProviderError, Template,
};
use futures::{StreamExt, stream};
use kube::api::{ApiResource, DynamicObject};
use parking_lot::Mutex;

use crate::api::Management;
use crate::config::Config;
use crate::group::{DEPLOYMENT, Group, POOL, SET, Scalable};
use crate::template;

const GPU_LABEL: &str = "cluster-api/accelerator";
const PARALLEL_READS: usize = 4;

pub(crate) struct ClusterApi {
    pub api: Management,
    pub config: Config,
    last: Mutex<Remembered>,
}

/// What is kept of the last listing.
#[derive(Default)]
struct Remembered {
    /// By a Machine's namespace and name.
    owners: HashMap<(String, String), GroupId>,
    warnings: BTreeSet<(GroupId, String)>,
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

    /// Every group, and every MachineSet in the same namespaces.
    async fn scalables(&self) -> Result<(Vec<Scalable>, Vec<DynamicObject>), ProviderError> {
        let mut resources = vec![self.required(SET).await?];
        resources.extend(self.resource(DEPLOYMENT).await?);
        resources.extend(self.resource(POOL).await?);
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
        let (scalables, sets) = self.scalables().await?;
        let ids: Vec<_> = scalables.iter().map(Scalable::id).collect();
        let reads: Vec<_> = scalables.into_iter().map(|it| self.with_machines(it, &sets)).collect();
        let groups: Vec<_> = stream::iter(reads).buffered(PARALLEL_READS).collect().await;

        let mut listing = GroupListing { gpu_label: Some(GPU_LABEL.into()), ..<_>::default() };
        let mut now = Remembered::default();
        for (id, group) in ids.into_iter().zip(groups) {
            match group {
                Ok(group) => {
                    let (report, problems) = group.report(&self.config);
                    listing.groups.push(report);
                    now.warnings.extend(problems.into_iter().map(|problem| (id.clone(), problem)));
                    let machines = group.machines.into_iter();
                    now.owners.extend(machines.map(|it| ((it.namespace, it.name), id.clone())));
                }
                Err(error) => listing.unreadable.push((id, error)),
            }
        }
        let mut last = self.last.lock();
        for (group, problem) in now.warnings.difference(&last.warnings) {
            tracing::warn!(%group, "{problem}");
        }
        *last = now;
        Ok(listing)
    }

    async fn template(&self, id: &GroupId) -> Result<Option<Template>, ProviderError> {
        template::of(&self.scalable(id).await?, &self.api, &self.config).await
    }

    async fn increase_size(&self, id: &GroupId, delta: u32) -> Result<(), ProviderError> {
        self.grow(id, delta).await
    }

    async fn decrease_target_size(&self, id: &GroupId, delta: u32) -> Result<(), ProviderError> {
        self.withdraw(id, delta).await
    }

    async fn delete_instances(
        &self,
        id: &GroupId,
        instances: &[InstanceRef],
    ) -> Result<(), ProviderError> {
        self.delete(id, instances).await
    }

    async fn group_of(&self, node: &Node) -> Result<Option<GroupId>, ProviderError> {
        let annotation = |name| node.annotations.get(&self.config.key(name)).map(str::to_owned);
        let machine = annotation("cluster-namespace").zip(annotation("machine"));
        Ok(machine.and_then(|machine| self.last.lock().owners.get(&machine).cloned()))
    }
}
