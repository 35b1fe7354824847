//! The calls to Compute Engine and the metadata server.

mod credentials;
mod error;
mod write;

use std::time::Duration;

use bellows_core::provider::ProviderError;
use google_cloud_compute_v1::client::{
    InstanceGroupManagers, InstanceTemplates, MachineTypes, RegionInstanceTemplates, Regions,
    ZoneOperations,
};
use google_cloud_compute_v1::model::{
    InstanceGroupManager, InstanceTemplate, MachineType, ManagedInstance,
};
use google_cloud_gax::options::RequestOptionsBuilder;
use google_cloud_gax::paginator::ItemPaginator;
use google_cloud_gax::retry_policy::NeverRetry;

use self::error::describe;
pub use self::error::during;
use crate::config::Config;
use crate::names::{TemplateName, Zonal, Zone, is_plain, last_segment};

/// The limit on one request.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The limit on one call, with its token and all its pages.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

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

pub struct Api {
    managers: InstanceGroupManagers,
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
        let bad = |error: &dyn std::error::Error| {
            ProviderError::config(format!("making a client for GCE: {}", describe(error)))
        };
        let credentials = credentials::load(config)?;
        macro_rules! client {
            ($client:ident) => {{
                let mut builder = $client::builder()
                    .with_credentials(credentials.clone())
                    .with_retry_policy(NeverRetry)
                    .with_attempt_timeout(TIMEOUT);
                if let Some(endpoint) = &config.endpoint {
                    builder = builder.with_endpoint(endpoint);
                }
                builder.build().await.map_err(|error| bad(&error))?
            }};
        }
        // It speaks plain HTTP, which no proxy may see, and needs no trust store.
        let metadata = reqwest::Client::builder().timeout(TIMEOUT).no_proxy().tls_certs_only([]);
        Ok(Self {
            managers: client!(InstanceGroupManagers),
            templates: client!(InstanceTemplates),
            region_templates: client!(RegionInstanceTemplates),
            machine_types: client!(MachineTypes),
            operations: client!(ZoneOperations),
            regions: client!(Regions),
            metadata: metadata.build().map_err(|error| bad(&error))?,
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
            "--cloud-config gives no {key}, and the metadata server did not tell: {why}"
        )))
    }

    pub async fn zones(&self, project: &str, region: &str) -> Result<Vec<String>, ProviderError> {
        let request = self.named(self.regions.get()).set_project(project).set_region(region);
        let found = call(request.send()).await;
        let found = found.map_err(|error| during(format!("reading region {region}"), error))?;
        Ok(found.zones.iter().map(|url| last_segment(url).to_owned()).collect())
    }

    pub async fn managers(&self, zone: &Zone) -> Result<Vec<InstanceGroupManager>, ProviderError> {
        let request =
            self.named(self.managers.list()).set_project(&zone.project).set_zone(&zone.name);
        let all = call(all_pages!(request)).await;
        all.map_err(|error| during(format!("listing the groups in {}", zone.name), error))
    }

    pub async fn manager(&self, group: &Zonal) -> Result<InstanceGroupManager, ProviderError> {
        let request = on_group!(self.named(self.managers.get()), group);
        call(request.send()).await.map_err(|error| during(format!("reading {}", group.name), error))
    }

    pub async fn instances(&self, group: &Zonal) -> Result<Vec<ManagedInstance>, ProviderError> {
        let request = on_group!(self.named(self.managers.list_managed_instances()), group);
        let all = call(all_pages!(request)).await;
        all.map_err(|error| during(format!("listing the instances of {}", group.name), error))
    }

    pub async fn template(&self, url: &str) -> Result<InstanceTemplate, ProviderError> {
        let template = match TemplateName::from_url(url) {
            Some(TemplateName { project, region: None, name }) => {
                let request = self.named(self.templates.get()).set_project(project);
                call(request.set_instance_template(name).send()).await
            }
            Some(TemplateName { project, region: Some(region), name }) => {
                let request =
                    self.named(self.region_templates.get()).set_project(project).set_region(region);
                call(request.set_instance_template(name).send()).await
            }
            None => Err(ProviderError::refused("that is not an instance template's URL")),
        };
        template.map_err(|error| during(format!("reading the template {url:?}"), error))
    }

    pub async fn machine_type(&self, machine: &Zonal) -> Result<MachineType, ProviderError> {
        let Zonal { zone, name } = machine;
        let request =
            self.named(self.machine_types.get()).set_project(&zone.project).set_zone(&zone.name);
        let found = call(request.set_machine_type(name).send()).await;
        found.map_err(|error| during(format!("reading machine type {name}"), error))
    }
}

async fn call<T>(
    request: impl Future<Output = google_cloud_gax::Result<T>>,
) -> Result<T, ProviderError> {
    match tokio::time::timeout(CALL_TIMEOUT, request).await {
        Ok(reply) => reply.map_err(|error| error::from_call(&error)),
        Err(_) => Err(ProviderError::unavailable("there was no answer in time")),
    }
}
