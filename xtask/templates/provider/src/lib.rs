//! Node groups on @name@.

mod client;
mod groups;

use std::sync::Arc;

use async_trait::async_trait;
use bellows_core::provider::{Provider, ProviderError, ProviderFactory, ProviderSettings};

pub use client::Client;

/// The value of `--cloud-provider`.
const NAME: &str = "@name@";

/// What the builder registers.
pub struct Factory;

#[async_trait]
impl ProviderFactory for Factory {
    fn name(&self) -> &'static str {
        NAME
    }

    fn check(&self, settings: &ProviderSettings) -> Result<(), ProviderError> {
        if settings.groups.is_empty() {
            return Err(ProviderError::config("no node groups: give --nodes=MIN:MAX:NAME"));
        }
        Ok(())
    }

    async fn build(&self, settings: &ProviderSettings) -> Result<Provider, ProviderError> {
        self.check(settings)?;
        tracing::warn!("{NAME} keeps its machines in memory, and starts no real one");
        let client = Client::default();
        settings.groups.iter().for_each(|group| client.create_group(group));
        Ok(provider(client, settings))
    }
}

/// The provider on a given client, so that tests can point it at a fake.
pub fn provider(client: Client, settings: &ProviderSettings) -> Provider {
    let groups = groups::Groups { client, specs: settings.groups.clone() };
    Provider::new(Arc::new(groups), &settings.balancing)
}
