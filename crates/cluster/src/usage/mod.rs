//! Measures how much of each node is in use, for descheduling.

mod metrics_api;
mod prometheus;

use async_trait::async_trait;
use bellows_core::usage::{Prometheus, Usage, UsageNeeds, UsageSource};

use crate::Kubernetes;
use crate::api::Api;

/// Reads the metrics API and Prometheus.
pub struct UsageClient {
    api: Api,
    needs: UsageNeeds,
    prometheus: Option<Prometheus>,
}

impl UsageClient {
    /// A client for these measurements, if there are any.
    pub fn new(
        cluster: &Kubernetes,
        needs: UsageNeeds,
        prometheus: Option<Prometheus>,
    ) -> Option<Self> {
        (needs != UsageNeeds::default()).then(|| Self {
            api: cluster.api.clone(),
            needs,
            prometheus,
        })
    }
}

#[async_trait]
impl UsageSource for UsageClient {
    async fn read(&self) -> Usage {
        let mut usage = Usage::default();
        if self.needs.metrics_api {
            let measured = metrics_api::read(&self.api).await;
            usage.measured = measured
                .inspect_err(|error| {
                    tracing::warn!("this descheduling pass has no measured usage: {error}")
                })
                .ok();
        }
        let Some(server) = &self.prometheus else { return usage };
        for query in &self.needs.queries {
            match prometheus::shares(&self.api, server, query).await {
                Ok(shares) => drop(usage.shares.insert(query.clone(), shares)),
                Err(why) => tracing::warn!(
                    query,
                    "could not query Prometheus, so the plugins that need this query evict nothing in this pass: {why}"
                ),
            }
        }
        usage
    }
}
