//! The provider's flags, `gce.conf` and the environment.

use std::path::PathBuf;
use std::time::Duration;

use bellows_core::duration;
use bellows_core::provider::{FlagKind, ProviderError, ProviderFlag, ProviderSettings};
use bellows_files::Error;
use bellows_files::ini::{Entry, File, Section};
use reqwest::Url;

use crate::names::is_plain;

const REGIONAL: &str = "regional";
const MIN_REFRESH_WAIT: &str = "gce-mig-instances-min-refresh-wait-time";

const fn ignored(name: &'static str, kind: FlagKind, why: &'static str) -> ProviderFlag {
    ProviderFlag { name, kind, default: "", help: why, implemented: false }
}

pub const FLAGS: &[ProviderFlag] = &[
    ProviderFlag::new(
        REGIONAL,
        FlagKind::Bool,
        "false",
        "Discover groups in every zone of the local region",
    ),
    ignored("gce-concurrent-refreshes", FlagKind::Integer, "No group's read waits for another's"),
    ProviderFlag::new(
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
    ignored(
        "gce-expander-ephemeral-storage-support",
        FlagKind::Bool,
        "Prices always include disks",
    ),
    ignored("cloud-provider-gce-lb-src-cidrs", FlagKind::Text, "No load balancers are managed"),
    ignored("cloud-provider-gce-l7lb-src-cidrs", FlagKind::Text, "No load balancers are managed"),
];

#[derive(Clone)]
pub struct Config {
    pub project: Option<String>,
    /// A zone, or with `regional` a zone or a region.
    pub location: Option<String>,
    pub regional: bool,
    pub min_refresh_wait: Duration,
    /// The Compute API's scheme and host, if not Google's own.
    pub endpoint: Option<String>,
    /// The same for the price catalog.
    pub catalog_endpoint: Option<String>,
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
        let file = Global::read(settings).map_err(misconfigured)?;
        let token_url = match file.text("token-url").as_deref() {
            // The cloud controller's way to ask for the default credentials.
            Some("nil") => None,
            // Cluster Autoscaler takes plain HTTP here too.
            _ => file.parsed("token-url", "an https or http URL", |text| {
                Url::parse(text).ok().filter(|url| ["https", "http"].contains(&url.scheme()))
            })?,
        };
        let private = "an https URL (or http on the loopback address)";
        let endpoint =
            file.parsed("api-endpoint", private, |text| Url::parse(text).ok().filter(is_private))?;
        let origin = |url: &Url| url.origin().ascii_serialization();
        // Whatever stands in for Google's Compute API is asked for prices too, and Google is not.
        let is_googles = |url: &Url| url.domain().is_some_and(|it| it.ends_with(".googleapis.com"));
        let metadata_host = settings.env.get("GCE_METADATA_HOST");
        let given = |name| settings.flags.get(name).map(String::as_str);
        Ok(Self {
            project: file.name("project-id")?,
            location: file.name("local-zone")?,
            regional: settings.is_set(REGIONAL),
            min_refresh_wait: duration::parse(given(MIN_REFRESH_WAIT).unwrap_or("5s"))
                .map_err(|error| ProviderError::config(format!("--{MIN_REFRESH_WAIT}: {error}")))?,
            endpoint: endpoint.as_ref().map(origin),
            catalog_endpoint: endpoint.as_ref().filter(|url| !is_googles(url)).map(origin),
            metadata: format!("http://{}", metadata_host.unwrap_or("metadata.google.internal")),
            token_service: token_url
                .map(|url| TokenService { url, body: file.text("token-body").unwrap_or_default() }),
            credentials_file: settings.env.get("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from),
            user_agent: settings.user_agent.clone(),
        })
    }
}

/// Whether a token that is sent there cannot be read on the way.
pub fn is_private(url: &Url) -> bool {
    let loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    url.scheme() == "https" || url.scheme() == "http" && loopback
}

/// The file's `[global]` sections.
struct Global(File);

fn misconfigured(error: Error) -> ProviderError {
    ProviderError::config(error.to_string())
}

fn is_global(section: &Section) -> bool {
    section.name.eq_ignore_ascii_case("global")
}

impl Global {
    /// Under a misspelled header the keys would be lost, and the metadata server's values used.
    fn read(settings: &ProviderSettings) -> Result<Self, Error> {
        let file =
            settings.cloud_config.as_deref().map(File::read).transpose()?.unwrap_or_default();
        for section in file.sections.iter().filter(|section| !is_global(section)) {
            let keys = ["project-id", "local-zone", "api-endpoint", "token-url", "token-body"];
            if let Some(key) = keys.into_iter().find(|key| section.get(key).is_some()) {
                let why = format!("has {key}, which must stand under [global]");
                return Err(file.error(section.line, &format!("[{}]", section.name), why));
            }
        }
        Ok(Self(file))
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        let mut global = self.0.sections.iter().rev().filter(|section| is_global(section));
        global.find_map(|section| section.get(key)).filter(|entry| !entry.value.is_empty())
    }

    fn text(&self, key: &str) -> Option<String> {
        self.entry(key).map(|entry| entry.value.clone())
    }

    fn parsed<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, ProviderError> {
        let Some(entry) = self.entry(key) else { return Ok(None) };
        let invalid =
            || misconfigured(self.0.error(entry.line, key, format!("must be {expected}")));
        parse(&entry.value).map(Some).ok_or_else(invalid)
    }

    fn name(&self, key: &str) -> Result<Option<String>, ProviderError> {
        let expected = "lower-case letters and digits, with -.: only between them";
        self.parsed(key, expected, |text| {
            let ends_well = text.ends_with(|c: char| c.is_ascii_alphanumeric());
            (is_plain(text) && ends_well && text == text.to_lowercase()).then(|| text.to_owned())
        })
    }
}
