//! Reads one `KubeSchedulerConfiguration`.

use bellows_core::Sym;
use bellows_core::api::or_default;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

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
    #[serde(default)]
    args: Value,
}

/// Reads a value, and on failure says which field is wrong.
pub(super) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// The file's profiles by name, or what is wrong with it.
pub(super) fn read(text: &str, compiled_filters: &[&str]) -> Result<Vec<(Sym, Profile)>, String> {
    let document: Value = serde_json::from_str(text).or_else(|_| {
        // Without the quoted lines, which may hold an extender's key.
        serde_saphyr::from_str(text).map_err(|error: serde_saphyr::Error| {
            format!("not valid YAML or JSON: {}", error.without_snippet())
        })
    })?;
    if document["kind"] != KIND {
        return Err(format!(
            "kind must be {KIND}; give the file that kube-scheduler's --config names"
        ));
    }
    let api_version = document["apiVersion"].as_str().unwrap_or_default();
    let Some(version) = api_version.strip_prefix(GROUP).filter(|it| VERSIONS.contains(it)) else {
        return Err(format!("apiVersion {api_version:?} is not supported; use {GROUP}v1"));
    };
    let File { mut profiles, extenders } = decode(&document)?;
    if profiles.is_empty() {
        profiles.push(ProfileSource::default());
    }
    let is_alone = profiles.len() == 1;
    let read_profile = |source: ProfileSource| {
        let name = (source.scheduler_name.as_deref().filter(|name| !name.is_empty()))
            .or(is_alone.then_some(DEFAULT_SCHEDULER))
            .ok_or("where there are several profiles, each needs a schedulerName")?;
        let mut profile = Profile::default();
        source.plugins.configure(&mut profile, version, compiled_filters);
        for config in source.plugin_config.iter().filter(|config| !config.args.is_null()) {
            args::configure(&mut profile, &config.name, &config.args).map_err(|problem| {
                format!("profile {name:?}, arguments of {}: {problem}", config.name)
            })?;
        }
        Extender::configure(&extenders, &mut profile)?;
        Ok((Sym::new(name), profile))
    };
    profiles.into_iter().map(read_profile).collect()
}
