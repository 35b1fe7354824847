//! Managed instance groups, as node groups.

mod access;
mod discovery;
mod drift;
mod group;
mod memo;
mod resize_requests;
mod write;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bellows_core::Node;
use bellows_core::provider::{
    AccessCheck, CloudProvider, Discovery, Drift, Features, GroupId, GroupListing, GroupOptions,
    Hold, InstanceRef, NodeGroup, ProviderError, Template, read_groups,
};
use google_cloud_compute_v1::model::{InstanceGroupManager, InstanceProperties, MachineType};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use self::discovery::Known;
use self::group::Group;
use self::memo::Memo;
use crate::api::{Api, Catalog, is_passing};
use crate::config::Config;
use crate::names::{Zonal, Zone, region_of};
use crate::price::{self, Prices};
use crate::selection::Selection;
use crate::template;

/// How long the reading of a group waits for its instance template, which gives only its options.
const OPTIONS_TIMEOUT: Duration = Duration::from_secs(5);

pub struct InstanceGroups {
    api: Api,
    selection: Selection,
    config: Config,
    /// Where groups are discovered.
    local_zones: OnceCell<Vec<Zone>>,
    /// The groups of each zone that has ever been listed.
    known: Mutex<BTreeMap<Zone, Vec<Known>>>,
    templates: Memo<String, InstanceProperties>,
    machine_types: Memo<Zonal, MachineType>,
    prices: Prices,
}

impl InstanceGroups {
    pub fn new(api: Api, selection: Selection, config: Config) -> Self {
        Self {
            api,
            selection,
            prices: Prices::new(Catalog::new(config.clone())),
            config,
            local_zones: OnceCell::new(),
            known: Mutex::default(),
            templates: Memo::new(),
            machine_types: Memo::new(),
        }
    }

    async fn observe(&self, known: Known) -> Result<NodeGroup, ProviderError> {
        let Known { id, group, mut manager, listed_at } = known;
        if group.changed_since(listed_at) {
            manager = Arc::new(self.api.manager(&group.name).await?);
        }
        let members = group.members(&self.api, &manager, self.config.min_refresh_wait).await?;
        let options = self.options(&group, &manager).await;
        // The options may protect nodes that the defaults would remove.
        let unknown = options.is_none().then(|| {
            "the autoscaling options in its instance template could not be read yet".to_owned()
        });
        let holds = unknown.into_iter().chain(group.hold(&manager, &members));
        Ok(NodeGroup {
            min_size: group.limits.min,
            max_size: group.limits.max,
            target_size: group.size(&manager)?,
            instances: members.instances.clone(),
            options: options.unwrap_or_default(),
            failure: group.failure(&members),
            holds: holds.map(|why| Hold::new(None, why.into())).collect(),
            id,
        })
    }

    /// A group whose template cannot be read scales all the same. `None` while that may yet pass.
    async fn options(&self, group: &Group, manager: &InstanceGroupManager) -> Option<GroupOptions> {
        let late = |_| Err(ProviderError::unavailable("reading its instance template timed out"));
        let model = timeout(OPTIONS_TIMEOUT, self.model(manager)).await.unwrap_or_else(late);
        let (options, warnings) = match model.map(|model| template::kube_env(manager, &model)) {
            Ok(Ok(env)) => {
                let (options, faults) = env.options();
                (Some(options), faults)
            }
            Ok(Err(why)) => (Some(GroupOptions::default()), vec![why]),
            Err(error) => {
                let fallback = || (!is_passing(&error)).then(GroupOptions::default);
                (group.last_options().or_else(fallback), vec![error.message])
            }
        };
        group.note_options(options.clone(), warnings);
        options
    }

    /// What the group's instance template says.
    async fn model(
        &self,
        manager: &InstanceGroupManager,
    ) -> Result<Arc<InstanceProperties>, ProviderError> {
        let url = template::url(manager);
        let read = async { Ok(self.api.template(url).await?.properties.unwrap_or_default()) };
        self.templates.get(url.to_owned(), read).await
    }

    /// The instance template and the machine type of the group's next instance.
    async fn machine(
        &self,
        known: &Known,
    ) -> Result<(Arc<InstanceProperties>, Arc<MachineType>), ProviderError> {
        let model = self.model(&known.manager).await?;
        let name = template::machine_name(&model);
        let key = Zonal { zone: known.group.name.zone.clone(), name: name.to_owned() };
        let machine = self.machine_types.get(key.clone(), self.api.machine_type(&key)).await;
        let machine = machine.or_else(|e| template::custom_machine(name).map(Arc::new).ok_or(e))?;
        Ok((model, machine))
    }

    /// Whether an instance that this group does not list is known to be from elsewhere. Its name
    /// cannot tell: one group's base name may be the start of another's.
    fn is_foreign(&self, group: &Group, id: &str) -> bool {
        let elsewhere = |other: &Known| other.group.name != group.name && other.group.had(id);
        Zonal::from_provider_id(id).is_none_or(|named| named.zone.name != group.name.zone.name)
            || self.known.lock().values().flatten().any(elsewhere)
    }
}

#[async_trait]
impl CloudProvider for InstanceGroups {
    async fn groups(&self) -> Result<GroupListing, ProviderError> {
        read_groups(self).await
    }

    async fn discover(&self) -> Result<Discovery, ProviderError> {
        let (found, unreadable) = self.survey().await?;
        let gpu_label = Some(template::GPU_LABEL.into());
        let listing = GroupListing { groups: Vec::new(), unreadable, gpu_label };
        Ok(Discovery::new(listing, found.into_iter().map(|known| known.id).collect()))
    }

    async fn group(&self, id: &GroupId) -> Result<NodeGroup, ProviderError> {
        self.observe(self.find(id).await?).await
    }

    /// Both writes name instances, and Compute Engine moves the target size by their number.
    fn increases_beside_deletions(&self) -> bool {
        true
    }

    async fn template(&self, group: &GroupId) -> Result<Option<Template>, ProviderError> {
        let known = self.find(group).await?;
        let ((model, machine), group) = (self.machine(&known).await?, &known.group);
        let built = template::kube_env(&known.manager, &model)
            .and_then(|env| template::build(&group.name.zone.name, &model, &machine, &env));
        let bad = |why| {
            ProviderError::config(format!(
                "the kube-env of instance group {}: {why}",
                group.name.name
            ))
        };
        built.map(Some).map_err(bad)
    }

    async fn increase_size(&self, group: &GroupId, delta: u32) -> Result<(), ProviderError> {
        let group = self.find(group).await.map_err(ProviderError::before_write)?.group;
        let (writing, live) = group.begin_write(&self.api).await?;
        // While a request waits, Compute Engine lets only another request change the target size.
        writing.increase(&self.api, &live, delta, live.members.requests.any_waits()).await
    }

    async fn increase_size_atomically(
        &self,
        group: &GroupId,
        delta: u32,
    ) -> Result<(), ProviderError> {
        let group = self.find(group).await.map_err(ProviderError::before_write)?.group;
        let (writing, live) = group.begin_write(&self.api).await?;
        let requests = &live.members.requests;
        let by_request = requests.any_waits()
            || requests.are_readable()
                && self
                    .model(&live.manager)
                    .await
                    .is_ok_and(|model| resize_requests::suit(&live.manager, &model));
        writing.increase(&self.api, &live, delta, by_request).await
    }

    async fn decrease_target_size(&self, group: &GroupId, delta: u32) -> Result<(), ProviderError> {
        let group = self.find(group).await.map_err(ProviderError::before_write)?.group;
        let (writing, live) = group.begin_write(&self.api).await?;
        writing.decrease(&self.api, &live, delta).await
    }

    async fn delete_instances(
        &self,
        group: &GroupId,
        instances: &[InstanceRef],
    ) -> Result<(), ProviderError> {
        let group = self.find(group).await.map_err(ProviderError::before_write)?.group;
        let (writing, live) = group.begin_write(&self.api).await?;
        let ids: HashSet<_> = instances.iter().map(|named| named.id.as_str()).collect();
        let members: HashSet<_> =
            live.members.instances.iter().map(|one| one.id.as_str()).collect();
        if let Some(id) = ids.difference(&members).find(|id| self.is_foreign(&group, id)) {
            let name = &group.name.name;
            return Err(ProviderError::refused(format!("{id} is not an instance of {name}")));
        }
        writing.delete(&self.api, &live, instances).await
    }

    async fn hourly_price(&self, group: &GroupId, _: &Node) -> Result<Option<f64>, ProviderError> {
        let known = self.find(group).await?;
        let Some(rates) = self.prices.rates().await else { return Ok(None) };
        let region = region_of(&known.group.name.zone.name);
        match self.machine(&known).await {
            Ok((model, machine)) => Ok(price::hourly(&rates, region, &model, &machine)),
            Err(error) if is_passing(&error) => Err(error),
            Err(_) => Ok(None),
        }
    }

    async fn drifted(&self, group: &GroupId) -> Result<Vec<Drift>, ProviderError> {
        let known = self.find(group).await?;
        drift::find(&self.api, &known.group.name, &known.manager).await
    }

    /// Drift takes no right of its own.
    async fn check_access(&self, _: Features) -> Vec<AccessCheck> {
        self.try_reads().await
    }
}
