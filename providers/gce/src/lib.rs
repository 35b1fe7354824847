//! Google Compute Engine's zonal managed instance groups.

mod api;
mod cloud;
mod config;
mod instance;
mod interruption;
mod names;
mod price;
mod selection;
mod template;

use std::sync::Arc;

use async_trait::async_trait;
use bellows_core::provider::{
    GenericComparator, Provider, ProviderError, ProviderFactory, ProviderFlag, ProviderSettings,
};

use crate::api::Api;
use crate::cloud::InstanceGroups;
use crate::config::Config;
use crate::selection::Selection;

/// Makes the `gce` provider.
pub struct Factory;

#[async_trait]
impl ProviderFactory for Factory {
    fn name(&self) -> &'static str {
        "gce"
    }

    fn flags(&self) -> &'static [ProviderFlag] {
        config::FLAGS
    }

    fn check(&self, settings: &ProviderSettings) -> Result<(), ProviderError> {
        Selection::parse(settings)?;
        Config::load(settings).map(drop)
    }

    async fn build(&self, settings: &ProviderSettings) -> Result<Provider, ProviderError> {
        let selection = Selection::parse(settings)?;
        let config = Config::load(settings)?;
        if config.token_service.as_ref().is_some_and(|it| !config::is_private(&it.url)) {
            tracing::warn!(
                "token-url in --cloud-config is plain http, so tokens travel unencrypted: use https"
            );
        }
        let api = Api::new(&config).await?;
        let cloud = Arc::new(InstanceGroups::new(api, selection, config));
        let ignored_labels = [template::DISK_ZONE_LABEL];
        Ok(Provider {
            comparator: Arc::new(GenericComparator::new(&settings.balancing, &ignored_labels)),
            template_processors: vec![
                Arc::new(template::DeclaredDevices),
                Arc::new(interruption::WithoutNotice),
            ],
            interruption_of: interruption::notice_on,
            ..Provider::new(cloud, &settings.balancing)
        })
    }
}
