//! The `kube-env` metadata of an instance template.
//!
//! It also holds the kubelet's key, so no error quotes it beyond the setting at fault.

use bellows_core::provider::GroupOptions;
use bellows_core::{Effect, Taint};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "SCREAMING_SNAKE_CASE")]
pub struct KubeEnv {
    autoscaler_env_vars: Option<String>,
    node_labels: Option<String>,
    node_taints: Option<String>,
    kubelet_test_args: Option<String>,
}

type Pairs<'a> = Result<Vec<(&'a str, &'a str)>, String>;

impl KubeEnv {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parsed: Result<Option<Self>, _> = serde_saphyr::from_str(text);
        parsed.map(Option::unwrap_or_default).map_err(|_| "it is not a YAML map of text".to_owned())
    }

    /// One setting of `AUTOSCALER_ENV_VARS`, which is `name=value;name=value`.
    pub fn get(&self, name: &str) -> Option<&str> {
        let settings = self.autoscaler_env_vars.as_deref()?.split(';');
        let (_, value) = settings.filter_map(|s| s.split_once('=')).find(|s| s.0.trim() == name)?;
        Some(value.trim_matches([' ', '\n', '"', '\'']))
    }

    /// A setting whose value is `key=value,key=value`.
    pub fn list(&self, name: &str) -> Pairs<'_> {
        pairs(name, self.get(name))
    }

    pub fn labels(&self) -> Pairs<'_> {
        pairs("node_labels", self.get("node_labels").or(self.node_labels.as_deref()))
    }

    pub fn taints(&self) -> Result<Vec<Taint>, String> {
        let read = |text: &str| {
            let parts = text.rsplit_once(':').map(|(rest, name)| (rest, Effect::from_name(name)));
            match parts {
                None | Some((_, Effect::Unknown(_))) => {
                    Err(format!("node_taints: {text:?} is not like key=value:NoSchedule"))
                }
                Some((rest, effect)) => {
                    let (key, value) = rest.split_once('=').unwrap_or((rest, ""));
                    Ok(Taint::new(key, value, effect))
                }
            }
        };
        items(self.get("node_taints").or(self.node_taints.as_deref())).map(read).collect()
    }

    pub fn kube_reserved(&self) -> Pairs<'_> {
        let from_args = || {
            let mut args = self.kubelet_test_args.as_deref()?.split_whitespace();
            args.find_map(|arg| arg.strip_prefix("--kube-reserved="))
        };
        pairs("kube_reserved", self.get("kube_reserved").or_else(from_args))
    }

    /// The group's options, and a sentence on each that is wrong.
    pub fn options(&self) -> (GroupOptions, Vec<String>) {
        let mut options = GroupOptions::default();
        let faults = items(self.get("autoscaling_options")).filter_map(|item| {
            let (key, value) = item.split_once('=').unwrap_or((item, ""));
            options.set(key, value).err()
        });
        let faults = faults.collect();
        (options, faults)
    }
}

fn items(list: Option<&str>) -> impl Iterator<Item = &str> {
    list.unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn pairs<'a>(name: &str, list: Option<&'a str>) -> Pairs<'a> {
    let split = |item: &'a str| {
        item.split_once('=').ok_or_else(|| format!("{name}: {item:?} is not like key=value"))
    };
    items(list).map(split).collect()
}
