//! The client of `--expander=grpc`.
//!
//! It is asked once for each plan, about all groups that could help. A pod is sent in outline: its
//! name, labels, owners, autoscaling annotations, node selector, tolerations, scheduler, priority
//! and total requests. An empty reply keeps no group. An error, or only unknown groups, keeps them
//! all.

#[cfg(test)]
mod tests;
mod trust;
mod wire;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bellows_controller::ExternalExpander;
use bellows_core::provider::GroupId;
use bellows_planner::ExpanderOption;
use http::uri::{Authority, PathAndQuery};
use tonic::client::Grpc;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic_prost::ProstCodec;

const METHOD: &str = "/grpcplugin.Expander/BestOptions";
const TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_REPLY: usize = 128 << 20;

pub struct GrpcExpander {
    endpoint: Endpoint,
    channel: OnceLock<Channel>,
}

impl GrpcExpander {
    /// Validates the address and the certificate. It connects only when first asked.
    pub fn new(url: &str, certificate: &Path) -> Result<Self> {
        let prefixes = ["dns:///", "passthrough:///", "https://"];
        let address = prefixes.iter().find_map(|it| url.strip_prefix(it)).unwrap_or(url);
        let not_an_address = || format!("--grpc-expander-url: {url:?} is not HOST:PORT");
        let address: Authority = address.parse().ok().with_context(not_an_address)?;
        let trust = trust::Trust::read(certificate).with_context(|| {
            format!("--grpc-expander-cert: {certificate:?} is not a readable PEM certificate")
        })?;
        let tls = ClientTlsConfig::new().domain_name(address.host().trim_matches(['[', ']']));
        let endpoint = Endpoint::from_shared(format!("https://{address}"))
            .and_then(|endpoint| endpoint.tls_config_with_verifier(tls, Arc::new(trust)))
            .with_context(not_an_address)?
            .connect_timeout(TIMEOUT)
            // Otherwise a connection that died silently would fail every later call.
            .http2_keep_alive_interval(Duration::from_secs(300));
        Ok(Self { endpoint, channel: OnceLock::new() })
    }

    async fn call(&self, options: &[ExpanderOption]) -> Result<wire::Reply> {
        let channel = self.channel.get_or_init(|| self.endpoint.connect_lazy());
        let mut client = Grpc::new(channel.clone()).max_decoding_message_size(LARGEST_REPLY);
        let request = tonic::Request::new(wire::Request::of(options));
        let call = async {
            client.ready().await?;
            let method = PathAndQuery::from_static(METHOD);
            anyhow::Ok(client.unary(request, method, ProstCodec::default()).await?.into_inner())
        };
        tokio::time::timeout(TIMEOUT, call).await?
    }
}

#[async_trait]
impl ExternalExpander for GrpcExpander {
    async fn best_options(&self, options: Vec<ExpanderOption>) -> Option<Vec<GroupId>> {
        let chosen = match self.call(&options).await {
            Ok(reply) => reply.options,
            Err(error) => {
                tracing::warn!(
                    "the gRPC expander failed, so the next expander chooses among all groups: {error:#}"
                );
                return None;
            }
        };
        let mut kept: Vec<_> = options.into_iter().map(|option| option.group).collect();
        kept.retain(|group| chosen.iter().any(|choice| choice.group == **group));
        if kept.is_empty() && !chosen.is_empty() {
            tracing::warn!(
                "the gRPC expander chose no group that it was offered, so the next expander chooses among all"
            );
            return None;
        }
        Some(kept)
    }
}
