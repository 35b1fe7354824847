//! Scheduler profiles, from `KubeSchedulerConfiguration` files.

mod args;
mod extender;
mod file;
mod plugins;
mod profile;
mod release;

use std::collections::BTreeMap;
use std::sync::Arc;

use bellows_core::{PodClass, Sym};
use bellows_files::Document;

pub use extender::{ExtenderConfig, ExtenderTls};
pub(crate) use plugins::Plugin;
pub(crate) use profile::{Fit, Profile, Strategy};
pub(crate) use release::Release;

const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// A scheduler configuration file that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("scheduler configuration {0}")]
pub struct ConfigError(bellows_files::Error);

/// The profile for each `schedulerName`. A name that no file mentions gets the stock profile.
#[derive(Debug, Clone, Default)]
pub struct Profiles {
    stock: Arc<Profile>,
    named: BTreeMap<Sym, Arc<Profile>>,
    pub(crate) release: Release,
}

impl Profiles {
    /// Reads files, each given as its path and its YAML or JSON text. `compiled_filters` names the
    /// custom filter plugins that this build has.
    pub fn parse(
        files: &[(String, String)],
        compiled_filters: &[&str],
    ) -> Result<Self, ConfigError> {
        let mut profiles = Self::default();
        for (path, text) in files {
            let document = Document::parse(path, text).map_err(ConfigError)?.without_nulls();
            let read = file::read(&document, compiled_filters).map_err(ConfigError)?;
            for (at, (name, profile)) in read.into_iter().enumerate() {
                if profiles.named.insert(name.clone(), Arc::new(profile)).is_some() {
                    let problem = format!(
                        "the profile {name:?} is defined twice; give each its own schedulerName"
                    );
                    return Err(ConfigError(document.error(&format!("profiles[{at}]"), problem)));
                }
            }
        }
        Ok(profiles)
    }

    /// Follows the known peculiarities of this Kubernetes version, such as `v1.34.3`.
    #[must_use]
    pub fn for_version(self, version: &str) -> Self {
        Self { release: Release::parse(version), ..self }
    }

    /// Whether this is the default scheduler, or one that a file describes.
    pub fn knows(&self, scheduler_name: &Sym) -> bool {
        *scheduler_name == DEFAULT_SCHEDULER || self.named.contains_key(scheduler_name)
    }

    /// Whether any file was given.
    pub fn is_configured(&self) -> bool {
        !self.named.is_empty()
    }

    /// The filters that the pod's profile enables and this build lacks.
    pub fn missing_filters(&self, class: &PodClass) -> &[Sym] {
        &self.of(class).missing_filters
    }

    /// A sentence for each filter that a profile enables and this build lacks.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.named.iter().flat_map(|(name, profile)| {
            profile.missing_filters.iter().map(move |plugin| {
                format!(
                    "the scheduler profile {name} enables {plugin}, which this build cannot \
                     simulate, so no node with a pod of that profile is removed; if the plugin \
                     refuses no node, list it under plugins.filter.disabled"
                )
            })
        })
    }

    /// The extenders that the pod's scheduler would ask to filter nodes for it, in order.
    pub fn extenders(&self, class: &PodClass) -> Vec<&ExtenderConfig> {
        self.of(class).extenders.iter().filter(|extender| extender.filters(class)).collect()
    }

    pub(crate) fn of(&self, class: &PodClass) -> &Arc<Profile> {
        self.named.get(&class.scheduler_name).unwrap_or(&self.stock)
    }

    /// Whether any profile enables this custom filter.
    pub(crate) fn enables(&self, custom_filter: &str) -> bool {
        self.named.values().any(|profile| profile.enables(custom_filter))
    }
}
