//! Flags, environment variables and the `--cloud-config` file.

use std::collections::BTreeMap;
use std::path::Path;

use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::TlsContext;
use bellows_core::provider::{Environment, GroupSpec, ProviderError, ProviderSettings};
use bellows_files::Error;
use bellows_files::ini::File;

use crate::tags::Tags;
use crate::trust;

pub(crate) const QUEUE_FLAG: &str = "aws-interruption-queue";
const SERVICES: [&str; 5] = ["autoscaling", "ec2", "eks", "pricing", "sqs"];
const DEFAULT_ATTEMPTS: u32 = 3;

pub(crate) struct Config {
    pub selection: Selection,
    pub overrides: Vec<ServiceOverride>,
    pub region: Option<String>,
    pub attempts: u32,
    pub proxy: ProxyConfig,
    /// From `AWS_CA_BUNDLE`.
    pub tls: Option<TlsContext>,
    pub queue: Option<Queue>,
}

/// Which groups are managed.
#[derive(Default)]
pub(crate) struct Selection {
    pub named: BTreeMap<String, GroupSpec>,
    /// A group is discovered if it has every one of these. An empty value matches any.
    pub tags: BTreeMap<String, String>,
}

/// Another endpoint for one service in one region.
pub(crate) struct ServiceOverride {
    pub service: String,
    pub region: String,
    pub url: String,
    pub signing_region: String,
}

impl Config {
    pub fn read(settings: &ProviderSettings) -> Result<Self, ProviderError> {
        let overrides = settings.cloud_config.as_deref().map(read_overrides).transpose();
        let overrides = overrides.map_err(|error| ProviderError::config(error.to_string()))?;
        let bundle = settings.env.get("AWS_CA_BUNDLE");
        Ok(Self {
            region: region(&settings.env)?,
            selection: Selection::read(settings)?,
            overrides: overrides.unwrap_or_default(),
            attempts: attempts(&settings.env)?,
            proxy: proxy(&settings.env)?,
            tls: bundle.map(|path| trust::bundle("AWS_CA_BUNDLE", path)).transpose()?,
            queue: queue(settings)?,
        })
    }
}

impl Selection {
    fn read(settings: &ProviderSettings) -> Result<Self, ProviderError> {
        let mut selection = Self::default();
        for spec in &settings.groups {
            if selection.named.entry(spec.name.clone()).or_insert_with(|| spec.clone()) != spec {
                tracing::warn!("--nodes gives {} two size ranges: the first is used", spec.name);
            }
        }
        for spec in &settings.discovery {
            selection.require_tags(spec).map_err(|problem| {
                ProviderError::config(format!("--node-group-auto-discovery={spec}: {problem}"))
            })?;
        }
        Ok(selection)
    }

    fn require_tags(&mut self, spec: &str) -> Result<(), String> {
        const FORM: &str = "write it as asg:tag=KEY,KEY=VALUE";
        for tag in spec.strip_prefix("asg:tag=").ok_or(FORM)?.split(',') {
            let (key, value) = tag.split_once('=').unwrap_or((tag, ""));
            if key.is_empty() {
                return Err(format!("a tag has no key; {FORM}"));
            }
            if self.tags.insert(key.to_owned(), value.to_owned()).is_some_and(|old| old != value) {
                tracing::warn!(
                    "--node-group-auto-discovery gives the tag {key} two values: the last is used"
                );
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.named.is_empty() && self.tags.is_empty()
    }

    pub fn includes(&self, name: &str, tags: &Tags) -> bool {
        let has = |(key, wanted): (&String, &String)| {
            tags.get(key).is_some_and(|value| wanted.is_empty() || value == wanted)
        };
        self.named.contains_key(name) || (!self.tags.is_empty() && self.tags.iter().all(has))
    }
}

fn attempts(env: &Environment) -> Result<u32, ProviderError> {
    let Some(text) = env.get("AWS_MAX_ATTEMPTS") else { return Ok(DEFAULT_ATTEMPTS) };
    let attempts = text.parse().map_err(|_| {
        ProviderError::config(format!("AWS_MAX_ATTEMPTS is {text:?}: set it to 1 or more"))
    })?;
    // To Go's SDK, zero is no setting.
    Ok(if attempts == 0 { DEFAULT_ATTEMPTS } else { attempts })
}

fn queue(settings: &ProviderSettings) -> Result<Option<Queue>, ProviderError> {
    let text = settings.flags.get(QUEUE_FLAG).filter(|text| !text.is_empty());
    let queue = text.map(|text| Queue::parse(text)).transpose();
    queue.map_err(|problem| ProviderError::config(format!("--{QUEUE_FLAG}: {problem}")))
}

fn region(env: &Environment) -> Result<Option<String>, ProviderError> {
    let given = |name| Some((name, env.get(name)?));
    match given("AWS_REGION").or_else(|| given("AWS_DEFAULT_REGION")) {
        Some((name, text)) if !is_host_label(text) => {
            Err(ProviderError::config(format!("{name} is {text:?}: write it like eu-west-1")))
        }
        found => Ok(found.map(|(_, text)| text.to_owned())),
    }
}

fn proxy(env: &Environment) -> Result<ProxyConfig, ProviderError> {
    let either_case = |name: &str| env.get(name).or_else(|| env.get(&name.to_ascii_lowercase()));
    let Some(url) = either_case("HTTPS_PROXY") else { return Ok(ProxyConfig::disabled()) };
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    // The parser's error is dropped: it may quote a password.
    let proxy = ProxyConfig::https(url.as_str()).map_err(|_| {
        ProviderError::config("HTTPS_PROXY is not a URL: write it like http://proxy:3128")
    })?;
    Ok(proxy.no_proxy(either_case("NO_PROXY").unwrap_or_default()))
}

/// Other sections are the cloud controller manager's, which often shares the file.
fn read_overrides(path: &Path) -> Result<Vec<ServiceOverride>, Error> {
    let file = File::read(path)?;
    let mut overrides = Vec::<ServiceOverride>::new();
    for section in &file.sections {
        if !section.name.to_ascii_lowercase().starts_with("serviceoverride") {
            continue;
        }
        let bad = |why| file.error(section.line, &format!("[{}]", section.name), why);
        let field = |key: &str, is_valid: fn(&str) -> bool, expected: &str| {
            let entry = section.get(key).ok_or_else(|| bad(format!("needs a {key}")))?;
            let invalid = || file.error(entry.line, key, format!("must be {expected}"));
            is_valid(&entry.value).then(|| entry.value.clone()).ok_or_else(invalid)
        };
        // An override that matched nothing would send its calls to AWS's own endpoint.
        let name = |key, expected| field(key, is_name, expected);
        let service = name("Service", "a name such as ec2")?.to_lowercase();
        if !SERVICES.contains(&service.as_str()) {
            continue;
        }
        let is_url = |url: &str| url.starts_with("https://") || url.starts_with("http://");
        let new = ServiceOverride {
            service,
            region: name("Region", "a name such as eu-west-1")?.to_lowercase(),
            url: field("URL", is_url, "a URL that begins with https://")?,
            signing_region: field(
                "SigningRegion",
                is_host_label,
                "letters, digits and hyphens, such as eu-west-1",
            )?,
        };
        if overrides.iter().any(|old| old.service == new.service && old.region == new.region) {
            return Err(bad(format!("repeats {} in {}: keep one", new.service, new.region)));
        }
        overrides.push(new);
    }
    Ok(overrides)
}

fn is_name(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_. ".contains(c))
}

/// The SDK signs for no other kind of region.
fn is_host_label(text: &str) -> bool {
    (1..64).contains(&text.len())
        && !text.starts_with('-')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// The value of `--aws-interruption-queue`.
#[derive(Debug, Clone)]
pub(crate) enum Queue {
    Name(String),
    Url(String),
}

impl Queue {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if text.ends_with(".fifo") {
            Err("use a standard queue, since one message holds up the rest of a FIFO queue")
        } else if text.starts_with("https://") || text.starts_with("http://") {
            Ok(Self::Url(text.to_owned()))
        } else if text.len() <= 80 && text.chars().all(is_name) {
            Ok(Self::Name(text.to_owned()))
        } else {
            Err("give the queue's name or its URL")
        }
    }
}
