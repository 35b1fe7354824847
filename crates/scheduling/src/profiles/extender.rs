//! How a scheduler reaches its extenders.

use std::fmt;
use std::time::Duration;

use bellows_core::api::or_default;
use bellows_core::{PodClass, Sym, duration};
use serde::Deserialize;
use serde_json::Value;

use super::Profile;
use super::file::{Fault, fault};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// A service that a scheduler asks to filter nodes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ExtenderConfig {
    /// The URL, up to the verb.
    pub url_prefix: String,
    /// The last part of the filter call's URL.
    pub filter_verb: String,
    /// `enableHTTPS`.
    pub enable_https: bool,
    /// `tlsConfig`.
    pub tls: Option<ExtenderTls>,
    /// How long a call may take.
    pub timeout: Duration,
    /// Whether it is sent the names of nodes, and not the nodes.
    pub node_cache_capable: bool,
    /// Whether pods are scheduled without it when it fails.
    pub ignorable: bool,
    /// It is asked only about pods that name one of these, or about all if there are none.
    pub managed_resources: Vec<Sym>,
}

/// An extender's `tlsConfig`, as the file has it. Empty text is unset, and data outranks a file.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExtenderTls {
    /// Whether to skip verifying the server.
    #[serde(deserialize_with = "or_default")]
    pub insecure: bool,
    /// The name to verify, if not the URL's.
    #[serde(deserialize_with = "or_default")]
    pub server_name: String,
    /// The path of the client's certificate.
    #[serde(deserialize_with = "or_default")]
    pub cert_file: String,
    /// The path of the client's key.
    #[serde(deserialize_with = "or_default")]
    pub key_file: String,
    /// The path of the trusted roots.
    #[serde(deserialize_with = "or_default")]
    pub ca_file: String,
    /// The client's certificate: PEM, in base64.
    #[serde(deserialize_with = "or_default")]
    pub cert_data: String,
    /// The client's key: PEM, in base64.
    #[serde(deserialize_with = "or_default")]
    pub key_data: String,
    /// The trusted roots: PEM, in base64.
    #[serde(deserialize_with = "or_default")]
    pub ca_data: String,
}

/// Leaves out the key.
impl fmt::Debug for ExtenderTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExtenderTls")
            .field("insecure", &self.insecure)
            .field("server_name", &self.server_name)
            .finish_non_exhaustive()
    }
}

impl ExtenderConfig {
    pub(super) fn filters(&self, class: &PodClass) -> bool {
        let managed = &self.managed_resources;
        managed.is_empty() || managed.iter().any(|name| class.named_resources.contains(name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Extender {
    url_prefix: String,
    #[serde(deserialize_with = "or_default")]
    filter_verb: String,
    #[serde(rename = "enableHTTPS", alias = "enableHttps", deserialize_with = "or_default")]
    enable_https: bool,
    tls_config: Option<ExtenderTls>,
    http_timeout: Value,
    #[serde(deserialize_with = "or_default")]
    node_cache_capable: bool,
    #[serde(deserialize_with = "or_default")]
    ignorable: bool,
    #[serde(deserialize_with = "or_default")]
    managed_resources: Vec<Managed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Managed {
    name: String,
    #[serde(default, deserialize_with = "or_default")]
    ignored_by_scheduler: bool,
}

impl Extender {
    /// A file's extenders serve each of its profiles.
    pub fn configure(extenders: &[Self], profile: &mut Profile) -> Result<(), Fault> {
        for (at, extender) in extenders.iter().enumerate() {
            if !extender.filter_verb.is_empty() {
                let within = |(field, problem)| (format!("extenders[{at}].{field}"), problem);
                let config = extender.read().map_err(within)?;
                profile.extenders.push(config);
            }
        }
        profile.extenders.sort_by_key(|extender| extender.ignorable);
        let managed = extenders.iter().flat_map(|extender| &extender.managed_resources);
        let ignored: Vec<String> =
            managed.filter(|it| it.ignored_by_scheduler).map(|it| it.name.clone()).collect();
        // The scheduler puts these in place of the profile's own list, not beside it.
        if !ignored.is_empty() {
            profile.fit.ignored = ignored;
        }
        Ok(())
    }

    fn read(&self) -> Result<ExtenderConfig, Fault> {
        if !["http://", "https://"].iter().any(|scheme| self.url_prefix.starts_with(scheme)) {
            return Err(fault("urlPrefix", "must begin with http:// or https://"));
        }
        let timeout = match &self.http_timeout {
            Value::Null => Duration::ZERO,
            Value::String(text) => {
                duration::parse(text).map_err(|error| fault("httpTimeout", error))?
            }
            // v1beta1 had nanoseconds.
            other => Duration::from_nanos(
                other
                    .as_u64()
                    .ok_or_else(|| fault("httpTimeout", "must be a duration, such as 5s"))?,
            ),
        };
        Ok(ExtenderConfig {
            url_prefix: self.url_prefix.clone(),
            filter_verb: self.filter_verb.clone(),
            enable_https: self.enable_https,
            tls: self.tls_config.clone(),
            timeout: if timeout.is_zero() { DEFAULT_TIMEOUT } else { timeout },
            node_cache_capable: self.node_cache_capable,
            ignorable: self.ignorable,
            managed_resources: self.managed_resources.iter().map(|it| Sym::new(&it.name)).collect(),
        })
    }
}
