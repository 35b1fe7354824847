//! Node groups of fake nodes, for tests and demonstrations. An instance is a Node object, and no more.
//!
//! This is the smallest provider, and the one to learn from. [`Factory`] is all that a provider
//! exports; `provider.rs` holds its calls to the cloud, and `tests/` runs the conformance suite.

mod config;
mod connection;
mod group;
mod provider;

use std::sync::Arc;

use async_trait::async_trait;
use bellows_core::provider::{Provider, ProviderError, ProviderFactory, ProviderSettings};

/// Makes the `kwok` provider.
pub struct Factory;

#[async_trait]
impl ProviderFactory for Factory {
    fn name(&self) -> &'static str {
        "kwok"
    }

    fn check(&self, settings: &ProviderSettings) -> Result<(), ProviderError> {
        connection::kubeconfig(settings).map(drop)
    }

    async fn build(&self, settings: &ProviderSettings) -> Result<Provider, ProviderError> {
        let cloud = provider::Kwok::new(connection::client(settings).await?, settings);
        Ok(Provider::new(Arc::new(cloud), &settings.balancing))
    }
}
