//! What all of the SDK's clients share: the region, the credentials and the connection.
//!
//! Where the Rust SDK reads less than Cluster Autoscaler's does, or in another order, that is made up for here.

use std::collections::HashMap;
use std::time::Duration;

use aws_config::profile::{self, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{AppName, BehaviorVersion, Region, SdkConfig};
use aws_sdk_autoscaling::config::{Credentials, SharedCredentialsProvider, SharedHttpClient};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{self, TlsContext, rustls_provider::CryptoMode};
use aws_smithy_http_client::{Builder, Connector};
use bellows_core::provider::{Environment, ProviderError, parse_bool};

use crate::config::Config;
use crate::{imds, trust};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// With any of these, a profile gives credentials.
const CREDENTIAL_KEYS: [&str; 5] =
    ["aws_access_key_id", "role_arn", "credential_process", "sso_session", "sso_start_url"];

/// What `env` does not settle is left to the SDK's own chain: profiles, web identity, the
/// container endpoint and instance metadata, each of which it renews.
pub(crate) async fn load(config: &Config, env: &Environment) -> Result<SdkConfig, ProviderError> {
    let profile = read_profile(env).await;
    let client = client(config, env, &profile)?;
    let timeouts = TimeoutConfig::builder()
        .operation_attempt_timeout(ATTEMPT_TIMEOUT)
        .operation_timeout(CALL_TIMEOUT)
        .build();
    let retries = RetryConfig::standard().with_max_attempts(config.attempts);
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .http_client(client.clone())
        .timeout_config(timeouts.clone())
        .retry_config(retries.clone());
    if let Ok(name) = AppName::new(concat!("bellows-", env!("CARGO_PKG_VERSION"))) {
        loader = loader.app_name(name);
    }
    if let Some(name) = profile_name(env) {
        loader = loader.profile_name(name);
    }
    if let Some(region) = &config.region {
        loader = loader.region(Region::new(region.to_owned()));
    }
    if let Some(keys) = static_keys(env) {
        return Ok(Box::pin(loader.credentials_provider(keys).load()).await);
    }
    let shared = Box::pin(loader.load()).await;
    let has_credentials = CREDENTIAL_KEYS.iter().any(|key| profile.get(key).is_some());
    if !has_credentials || env.get("AWS_WEB_IDENTITY_TOKEN_FILE").is_none() {
        return Ok(shared);
    }
    // The chain would sign in as the profile, where Cluster Autoscaler signs in as the pod.
    let settings = ProviderConfig::without_region()
        .with_region(shared.region().cloned())
        .with_use_fips(shared.use_fips())
        .with_use_dual_stack(shared.use_dual_stack())
        .with_http_client(client)
        .with_timeout_config(timeouts)
        .with_retry_config(retries);
    let pod = WebIdentityTokenCredentialsProvider::builder().configure(&settings).build();
    Ok(shared.into_builder().credentials_provider(SharedCredentialsProvider::new(pod)).build())
}

fn static_keys(env: &Environment) -> Option<Credentials> {
    let id = env.get("AWS_ACCESS_KEY_ID").or(env.get("AWS_ACCESS_KEY"))?;
    let secret = env.get("AWS_SECRET_ACCESS_KEY").or(env.get("AWS_SECRET_KEY"))?;
    let token = env.get("AWS_SESSION_TOKEN").map(str::to_owned);
    Some(Credentials::new(id, secret, token, None, "env"))
}

fn profile_name(env: &Environment) -> Option<&str> {
    env.get("AWS_PROFILE").or(env.get("AWS_DEFAULT_PROFILE"))
}

/// Files that cannot be parsed set nothing. The SDK says why, if it needs their credentials.
async fn read_profile(env: &Environment) -> ProfileSet {
    let places: HashMap<_, _> = ["HOME", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"]
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), env.get(name)?.to_owned())))
        .collect();
    let (disk, places, files) = (Default::default(), places.into(), Default::default());
    let name = profile_name(env).map(|name| name.to_owned().into());
    profile::load(&disk, &places, &files, name).await.unwrap_or_default()
}

/// A variable beats the profile's key.
fn client(
    config: &Config,
    env: &Environment,
    profile: &ProfileSet,
) -> Result<SharedHttpClient, ProviderError> {
    let bundle = profile.get("ca_bundle").filter(|path| !path.is_empty());
    let trust = match (&config.tls, bundle) {
        (Some(trust), _) => trust.clone(),
        (None, Some(path)) => trust::bundle("ca_bundle in the AWS profile", path)?,
        (None, None) => TlsContext::default(),
    };
    let client = http_client(config.proxy.clone(), trust);
    let only_v2 =
        env.get("AWS_EC2_METADATA_V1_DISABLED").or(profile.get("ec2_metadata_v1_disabled"));
    Ok(if only_v2.and_then(parse_bool) == Some(true) {
        client
    } else {
        imds::with_fallback(client)
    })
}

fn http_client(proxy: ProxyConfig, trust: TlsContext) -> SharedHttpClient {
    Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = Connector::builder().proxy_config(proxy.clone());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector
            .tls_provider(tls::Provider::Rustls(CryptoMode::Ring))
            .tls_context(trust.clone())
            .build()
    })
}
