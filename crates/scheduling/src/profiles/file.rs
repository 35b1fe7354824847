//! Reads one `KubeSchedulerConfiguration`.

use bellows_core::Sym;
use bellows_core::api::or_default;
use bellows_files::{Document, Error};
use serde::Deserialize;

use super::extender::Extender;
use super::plugins::Plugins;
use super::{DEFAULT_SCHEDULER, Profile, args};

const KIND: &str = "KubeSchedulerConfiguration";
const GROUP: &str = "kubescheduler.config.k8s.io/";
const VERSIONS: [&str; 4] = ["v1", "v1beta3", "v1beta2", "v1beta1"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    #[serde(deserialize_with = "or_default")]
    profiles: Vec<ProfileSource>,
    #[serde(deserialize_with = "or_default")]
    extenders: Vec<Extender>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProfileSource {
    scheduler_name: Option<String>,
    #[serde(deserialize_with = "or_default")]
    plugins: Plugins,
    #[serde(deserialize_with = "or_default")]
    plugin_config: Vec<PluginConfig>,
}

#[derive(Deserialize)]
struct PluginConfig {
    name: String,
}

/// A field, and what is wrong with it.
pub(super) type Fault = (String, String);

pub(super) fn fault(field: impl Into<String>, problem: impl ToString) -> Fault {
    (field.into(), problem.to_string())
}

/// The file's profiles by name.
pub(super) fn read(
    document: &Document,
    compiled_filters: &[&str],
) -> Result<Vec<(Sym, Profile)>, Error> {
    if document.text("kind") != KIND {
        let problem = format!("must be {KIND}; give the file that kube-scheduler's --config names");
        return Err(document.error("kind", problem));
    }
    let api_version = document.text("apiVersion");
    let Some(version) = api_version.strip_prefix(GROUP).filter(|it| VERSIONS.contains(it)) else {
        let problem = format!("{api_version:?} is not supported; use {GROUP}v1");
        return Err(document.error("apiVersion", problem));
    };
    let File { mut profiles, extenders } = document.pick("")?.unwrap_or_default();
    if profiles.is_empty() {
        profiles.push(ProfileSource::default());
    }
    let is_alone = profiles.len() == 1;
    let read_profile = |(at, source): (usize, ProfileSource)| {
        let place = format!("profiles[{at}]");
        let nameless = "where there are several profiles, each needs a schedulerName";
        let name = (source.scheduler_name.as_deref().filter(|name| !name.is_empty()))
            .or(is_alone.then_some(DEFAULT_SCHEDULER))
            .ok_or_else(|| document.error(&place, nameless))?;
        let mut profile = Profile::default();
        source.plugins.configure(&mut profile, version, compiled_filters);
        for (at, config) in source.plugin_config.iter().enumerate() {
            let field = format!("{place}.pluginConfig[{at}].args");
            args::configure(&mut profile, &config.name, document, &field)?;
        }
        Extender::configure(&extenders, &mut profile)
            .map_err(|(field, problem)| document.error(&field, problem))?;
        Ok((Sym::new(name), profile))
    };
    profiles.into_iter().enumerate().map(read_profile).collect()
}
