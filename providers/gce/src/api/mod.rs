//! The calls to Compute Engine and the metadata server.

mod catalog;
mod credentials;
mod error;
mod resize_requests;
mod write;

use std::time::Duration;

use bellows_core::provider::ProviderError;
use futures::TryFutureExt;
use google_cloud_compute_v1::client::{
    InstanceGroupManagerResizeRequests, InstanceGroupManagers, InstanceGroups, InstanceTemplates,
    MachineTypes, RegionInstanceTemplates, Regions, ZoneOperations,
};
use google_cloud_compute_v1::model::{
    InstanceGroupManager, InstanceTemplate, MachineType, ManagedInstance,
};
use google_cloud_gax::options::RequestOptionsBuilder;
use google_cloud_gax::paginator::ItemPaginator;

pub use self::catalog::Catalog;
use self::error::describe;
pub use self::error::{during, is_passing};
use crate::config::Config;
use crate::names::{TemplateName, Zonal, Zone, is_plain, last_segment};

/// The limit on one request.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The limit on one call, with its token, all its pages and all attempts at a read.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// The pauses between the attempts at a read. They are short, because the next scan reads again.
const READ_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_millis(500)];

/// Aims a request of the SDK at a group.
macro_rules! on_group {
    ($request:expr, $group:expr) => {
        $request
            .set_project(&$group.zone.project)
            .set_zone(&$group.zone.name)
            .set_instance_group_manager(&$group.name)
    };
}
use on_group;

/// The items of every page. The SDK's trait for pages is internal, so this cannot be a function.
macro_rules! all_pages {
    ($request:expr) => {
        async {
            let (mut items, mut all) = ($request.by_item(), Vec::new());
            while let Some(item) = items.next().await {
                all.push(item?);
            }
            Ok(all)
        }
    };
}
use all_pages;

/// A client of the SDK. It repeats nothing, since it cannot tell a rate limit from any other 403.
macro_rules! client {
    ($client:ident, $credentials:expr, $endpoint:expr) => {{
        let mut builder = $client::builder()
            .with_credentials($credentials.clone())
            .with_retry_policy(google_cloud_gax::retry_policy::NeverRetry)
            .with_attempt_timeout($crate::api::TIMEOUT);
        if let Some(endpoint) = &$endpoint {
            builder = builder.with_endpoint(endpoint);
        }
        builder.build().await.map_err(|error| $crate::api::no_client(&error))?
    }};
}
use client;

fn no_client(error: &dyn std::error::Error) -> ProviderError {
    ProviderError::config(format!("making a client for GCE: {}", describe(error)))
}

pub struct Api {
    managers: InstanceGroupManagers,
    groups: InstanceGroups,
    resize_requests: InstanceGroupManagerResizeRequests,
    templates: InstanceTemplates,
    region_templates: RegionInstanceTemplates,
    machine_types: MachineTypes,
    operations: ZoneOperations,
    regions: Regions,
    metadata: reqwest::Client,
    metadata_url: String,
    user_agent: String,
}

impl Api {
    pub async fn new(config: &Config) -> Result<Self, ProviderError> {
        // It fails only if one is installed already.
        #[expect(deprecated, reason = "ring is the one TLS backend of this workspace")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let credentials = credentials::load(config, credentials::COMPUTE_SCOPE)?;
        // It speaks plain HTTP, which no proxy may see, and needs no trust store.
        let metadata = reqwest::Client::builder().timeout(TIMEOUT).no_proxy().tls_certs_only([]);
        Ok(Self {
            managers: client!(InstanceGroupManagers, credentials, config.endpoint),
            groups: client!(InstanceGroups, credentials, config.endpoint),
            resize_requests: client!(
                InstanceGroupManagerResizeRequests,
                credentials,
                config.endpoint
            ),
            templates: client!(InstanceTemplates, credentials, config.endpoint),
            region_templates: client!(RegionInstanceTemplates, credentials, config.endpoint),
            machine_types: client!(MachineTypes, credentials, config.endpoint),
            operations: client!(ZoneOperations, credentials, config.endpoint),
            regions: client!(Regions, credentials, config.endpoint),
            metadata: metadata.build().map_err(|error| no_client(&error))?,
            metadata_url: config.metadata.clone(),
            user_agent: config.user_agent.clone(),
        })
    }

    /// The SDK takes a user agent only request by request.
    fn named<B: RequestOptionsBuilder>(&self, request: B) -> B {
        request.with_user_agent(&self.user_agent)
    }

    /// Asks the metadata server for the name that `key` of the config file leaves out.
    pub async fn local(&self, key: &str, path: &str) -> Result<String, ProviderError> {
        let request = self.metadata.get(format!("{}/computeMetadata/v1/{path}", self.metadata_url));
        let reply = async {
            request
                .header("Metadata-Flavor", "Google")
                .send()
                .await?
                .error_for_status()?
                .text()
                .await
        };
        let why = match reply.await.as_ref().map(|text| last_segment(text.trim())) {
            Ok(name) if is_plain(name) => return Ok(name.to_owned()),
            Ok(_) => "its answer is not a name".to_owned(),
            Err(error) => describe(error),
        };
        Err(ProviderError::unavailable(format!(
            "--cloud-config gives no {key}, and the metadata server did not give it: {why}"
        )))
    }

    pub async fn zones(&self, project: &str, region: &str) -> Result<Vec<String>, ProviderError> {
        let request = self.named(self.regions.get()).set_project(project).set_region(region);
        let found = read(|| request.clone().send()).await;
        let found = found.map_err(|error| during(format!("reading region {region}"), error))?;
        Ok(found.zones.iter().map(|url| last_segment(url).to_owned()).collect())
    }

    pub async fn managers(&self, zone: &Zone) -> Result<Vec<InstanceGroupManager>, ProviderError> {
        let request =
            self.named(self.managers.list()).set_project(&zone.project).set_zone(&zone.name);
        let all = read(|| all_pages!(request.clone())).await;
        all.map_err(|error| during(format!("listing the groups in {}", zone.name), error))
    }

    pub async fn manager(&self, group: &Zonal) -> Result<InstanceGroupManager, ProviderError> {
        let request = on_group!(self.named(self.managers.get()), group);
        let found = read(|| request.clone().send()).await;
        found.map_err(|error| during(format!("reading {}", group.name), error))
    }

    /// `None` if there is no such group, or it is an unmanaged one.
    pub async fn manager_if_any(
        &self,
        group: &Zonal,
    ) -> Result<Option<InstanceGroupManager>, ProviderError> {
        let request = on_group!(self.named(self.managers.get()), group);
        let found = read(|| if_any(request.clone().send())).await;
        found.map_err(|error| during(format!("reading {}", group.name), error))
    }

    /// The names of a zone's instance groups, managed or not.
    pub async fn group_names(&self, zone: &Zone) -> Result<Vec<String>, ProviderError> {
        let request =
            self.named(self.groups.list()).set_project(&zone.project).set_zone(&zone.name);
        let all = read(|| all_pages!(request.clone())).await;
        let all =
            all.map_err(|error| during(format!("listing the groups in {}", zone.name), error))?;
        Ok(all.into_iter().filter_map(|group| group.name).collect())
    }

    /// Asks for an operation that does not exist. Only a caller who may read operations is told so.
    pub async fn try_reading_operations(&self, zone: &Zone) -> Result<(), ProviderError> {
        let request =
            self.named(self.operations.get()).set_project(&zone.project).set_zone(&zone.name);
        let found = read(|| if_any(request.clone().set_operation("bellows-check").send())).await;
        found
            .map(drop)
            .map_err(|error| during(format!("reading an operation in {}", zone.name), error))
    }

    pub async fn instances(&self, group: &Zonal) -> Result<Vec<ManagedInstance>, ProviderError> {
        let request = on_group!(self.named(self.managers.list_managed_instances()), group);
        let all = read(|| all_pages!(request.clone())).await;
        all.map_err(|error| during(format!("listing the instances of {}", group.name), error))
    }

    pub async fn template(&self, url: &str) -> Result<InstanceTemplate, ProviderError> {
        let template = match TemplateName::from_url(url) {
            Some(TemplateName { project, region: None, name }) => {
                let request = self.named(self.templates.get()).set_project(project);
                read(|| request.clone().set_instance_template(name).send()).await
            }
            Some(TemplateName { project, region: Some(region), name }) => {
                let request =
                    self.named(self.region_templates.get()).set_project(project).set_region(region);
                read(|| request.clone().set_instance_template(name).send()).await
            }
            None => Err(ProviderError::refused("that is not an instance template's URL")),
        };
        template.map_err(|error| during(format!("reading the template {url:?}"), error))
    }

    pub async fn machine_type(&self, machine: &Zonal) -> Result<MachineType, ProviderError> {
        let Zonal { zone, name } = machine;
        let request =
            self.named(self.machine_types.get()).set_project(&zone.project).set_zone(&zone.name);
        let found = read(|| request.clone().set_machine_type(name).send()).await;
        found.map_err(|error| during(format!("reading machine type {name}"), error))
    }
}

/// Takes a 404 for an answer.
async fn if_any<T>(
    request: impl Future<Output = google_cloud_gax::Result<T>>,
) -> google_cloud_gax::Result<Option<T>> {
    match request.await {
        Err(error) if error.http_status_code() == Some(404) => Ok(None),
        reply => reply.map(Some),
    }
}

/// Sends a read, and again after a passing error.
async fn read<T, F>(send: impl Fn() -> F) -> Result<T, ProviderError>
where
    F: Future<Output = google_cloud_gax::Result<T>>,
{
    in_time(async {
        for pause in READ_PAUSES {
            match call(send()).await {
                Err(error) if is_passing(&error) => tokio::time::sleep(pause).await,
                reply => return reply,
            }
        }
        call(send()).await
    })
    .await
}

async fn call<T>(
    request: impl Future<Output = google_cloud_gax::Result<T>>,
) -> Result<T, ProviderError> {
    // The SDK's futures are large, and would otherwise be part of every caller's.
    in_time(Box::pin(request).map_err(|error| error::from_call(&error))).await
}

async fn in_time<T>(
    work: impl Future<Output = Result<T, ProviderError>>,
) -> Result<T, ProviderError> {
    let late = |_| Err(ProviderError::unavailable("the request timed out"));
    tokio::time::timeout(CALL_TIMEOUT, work).await.unwrap_or_else(late)
}
