//! The provider's flags, `gce.conf` and the environment.

use std::path::PathBuf;
use std::time::Duration;

use bellows_core::duration;
use bellows_core::provider::{FlagKind, ProviderError, ProviderFlag, ProviderSettings};
use ini::Ini;
use reqwest::Url;

use crate::names::is_plain;

const REGIONAL: &str = "regional";
const CONCURRENT_REFRESHES: &str = "gce-concurrent-refreshes";
const MIN_REFRESH_WAIT: &str = "gce-mig-instances-min-refresh-wait-time";

const fn flag(
    name: &'static str,
    kind: FlagKind,
    default: &'static str,
    help: &'static str,
) -> ProviderFlag {
    ProviderFlag { name, kind, default, help, implemented: true }
}

const fn ignored(name: &'static str, kind: FlagKind, why: &'static str) -> ProviderFlag {
    ProviderFlag { name, kind, default: "", help: why, implemented: false }
}

pub const FLAGS: &[ProviderFlag] = &[
    flag(REGIONAL, FlagKind::Bool, "false", "Discover groups in every zone of the local region"),
    flag(CONCURRENT_REFRESHES, FlagKind::Integer, "1", "How many groups are read at once"),
    flag(
        MIN_REFRESH_WAIT,
        FlagKind::Duration,
        "5s",
        "The least time between two lists of a group's instances while its size stays the same",
    ),
    ignored(
        "bulk-mig-instances-listing-enabled",
        FlagKind::Bool,
        "Each group's own list is used, because only it proves what is a member",
    ),
    ignored("gce-expander-ephemeral-storage-support", FlagKind::Bool, "There are no GCE prices"),
    ignored("cloud-provider-gce-lb-src-cidrs", FlagKind::Text, "No load balancers are managed"),
    ignored("cloud-provider-gce-l7lb-src-cidrs", FlagKind::Text, "No load balancers are managed"),
];

pub struct Config {
    pub project: Option<String>,
    /// A zone, or with `regional` a zone or a region.
    pub location: Option<String>,
    pub regional: bool,
    pub concurrent_refreshes: usize,
    pub min_refresh_wait: Duration,
    /// The Compute API's scheme and host, if not Google's own.
    pub endpoint: Option<String>,
    /// The metadata server's scheme and host.
    pub metadata: String,
    pub token_service: Option<TokenService>,
    pub credentials_file: Option<PathBuf>,
    pub user_agent: String,
}

/// A service that trades the machine's token for the one to use.
#[derive(Clone)]
pub struct TokenService {
    pub url: Url,
    pub body: String,
}

impl Config {
    pub fn load(settings: &ProviderSettings) -> Result<Self, ProviderError> {
        let file = File::read(settings)?;
        let token_url = match file.text("token-url").as_deref() {
            // The cloud controller's way to ask for the default credentials.
            Some("nil") => None,
            _ => file.url("token-url")?,
        };
        let metadata_host = settings.env.get("GCE_METADATA_HOST");
        let given = |name| settings.flags.get(name).map(String::as_str);
        let concurrent = given(CONCURRENT_REFRESHES).unwrap_or("1").parse().ok().filter(|&n| n > 0);
        Ok(Self {
            project: file.name("project-id")?,
            location: file.name("local-zone")?,
            regional: settings.is_set(REGIONAL),
            concurrent_refreshes: concurrent.ok_or_else(|| {
                ProviderError::config(format!("--{CONCURRENT_REFRESHES} must be at least 1"))
            })?,
            min_refresh_wait: duration::parse(given(MIN_REFRESH_WAIT).unwrap_or("5s"))
                .map_err(|error| ProviderError::config(format!("--{MIN_REFRESH_WAIT}: {error}")))?,
            endpoint: file.url("api-endpoint")?.map(|url| url.origin().ascii_serialization()),
            metadata: format!("http://{}", metadata_host.unwrap_or("metadata.google.internal")),
            token_service: token_url
                .map(|url| TokenService { url, body: file.text("token-body").unwrap_or_default() }),
            credentials_file: settings.env.get("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from),
            user_agent: settings.user_agent.clone(),
        })
    }
}

struct File(Ini);

impl File {
    fn read(settings: &ProviderSettings) -> Result<Self, ProviderError> {
        let Some(path) = &settings.cloud_config else { return Ok(Self(Ini::new())) };
        let bad = |why: &dyn std::fmt::Display| {
            ProviderError::config(format!("--cloud-config {}: {why}", path.display()))
        };
        let source = std::fs::File::open(path).map_err(|error| bad(&error))?;
        let text = bellows_files::decode_text("", source).map_err(|error| bad(&error.message))?;
        let ini = Ini::load_from_str(&text).map_err(|error| bad(&error))?;
        if ini.section(None::<&str>).is_some_and(|keys| !keys.is_empty()) {
            return Err(bad(&"it must be an INI file whose keys stand under [global]"));
        }
        Ok(Self(ini))
    }

    /// Names ignore case, as they do for the Go programs that share this file.
    fn text(&self, key: &str) -> Option<String> {
        let is_global = |name: Option<&str>| name.is_some_and(|n| n.eq_ignore_ascii_case("global"));
        let entries = self.0.iter().filter(|(name, _)| is_global(*name)).flat_map(|s| s.1.iter());
        let (_, value) = entries.rev().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn name(&self, key: &str) -> Result<Option<String>, ProviderError> {
        match self.text(key) {
            Some(text) if !is_plain(&text) => Err(ProviderError::config(format!(
                "--cloud-config: {key} is {text:?}, and must be made of letters, digits and -.:"
            ))),
            other => Ok(other),
        }
    }

    /// A URL that a token may be sent to.
    fn url(&self, key: &str) -> Result<Option<Url>, ProviderError> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let is_private = |url: &Url| {
            let loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
            url.scheme() == "https" || url.scheme() == "http" && loopback
        };
        Url::parse(&text).ok().filter(is_private).map(Some).ok_or_else(|| {
            ProviderError::config(format!(
                "--cloud-config: {key} must be an https URL (or http on the loopback address)"
            ))
        })
    }
}
