//! The `kube-env` metadata of an instance template.
//!
//! It also holds the kubelet's key, so no error quotes it beyond the setting at fault.

use bellows_core::provider::GroupOptions;
use bellows_core::{Effect, Labels, Resources, Taint};
use serde::Deserialize;
use serde_saphyr::DuplicateKeyPolicy;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "SCREAMING_SNAKE_CASE")]
pub struct KubeEnv {
    autoscaler_env_vars: Option<String>,
    node_labels: Option<String>,
    node_taints: Option<String>,
    kubelet_test_args: Option<String>,
}

/// A label with this prefix declares the extended resource that the rest of its key names.
const RESOURCE_LABEL_PREFIX: &str = "clusterautoscaler-nodetemplate-resources.";

impl KubeEnv {
    pub fn parse(text: &str) -> Result<Self, String> {
        // The scripts that write it append, and may so give a name twice.
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        let parsed: Result<Option<Self>, _> = serde_saphyr::from_str_with_options(text, options);
        parsed
            .map(Option::unwrap_or_default)
            .map_err(|_| "it is not a YAML map of strings".to_owned())
    }

    /// One setting of `AUTOSCALER_ENV_VARS`, which is `name=value;name=value`.
    pub fn get(&self, name: &str) -> Option<&str> {
        let settings = self.autoscaler_env_vars.as_deref()?.split(';');
        let (_, value) = settings.filter_map(|s| s.split_once('=')).find(|s| s.0.trim() == name)?;
        Some(value.trim_matches([' ', '\n', '"', '\'']))
    }

    /// A setting whose value is `key=value,key=value`.
    pub fn list(&self, name: &str) -> Vec<(&str, &str)> {
        items(self.get(name)).filter_map(|item| item.split_once('=')).collect()
    }

    pub fn labels(&self, faults: &mut Vec<String>) -> Labels {
        let labels = items(self.get("node_labels").or(self.node_labels.as_deref()));
        read_all(labels, ("node_labels", "key=value"), faults, |text| text.split_once('='))
    }

    pub fn taints(&self, faults: &mut Vec<String>) -> Vec<Taint> {
        let taints = items(self.get("node_taints").or(self.node_taints.as_deref()));
        read_all(taints, ("node_taints", "key=value:NoSchedule"), faults, |text| {
            let (rest, effect) = text.rsplit_once(':')?;
            let (key, value) = rest.split_once('=').unwrap_or((rest, ""));
            let effect = Effect::from_name(effect);
            (!matches!(effect, Effect::Unknown(_))).then(|| Taint::new(key, value, effect))
        })
    }

    /// What the kubelet keeps, if that is given.
    pub fn kube_reserved(&self, faults: &mut Vec<String>) -> Option<Resources> {
        let from_args = || {
            let mut args = self.kubelet_test_args.as_deref()?.split_whitespace();
            args.find_map(|arg| arg.strip_prefix("--kube-reserved="))
        };
        let list = self.get("kube_reserved").or_else(from_args).filter(|list| !list.is_empty())?;
        let mut reserved = Resources::default();
        set_all(&mut reserved, "kube_reserved", items(Some(list)), faults);
        Some(reserved)
    }

    /// Adds the resources that are declared by `extended_resources` and by labels.
    pub fn add_extended_resources(&self, capacity: &mut Resources, faults: &mut Vec<String>) {
        set_all(capacity, "extended_resources", items(self.get("extended_resources")), faults);
        let labels = items(self.get("node_labels").or(self.node_labels.as_deref()));
        let declared = labels.filter_map(|label| label.strip_prefix(RESOURCE_LABEL_PREFIX));
        set_all(capacity, "node_labels", declared, faults);
    }

    /// How many local SSDs hold the ephemeral storage.
    pub fn local_ssd_count(&self, faults: &mut Vec<String>) -> u8 {
        const NAME: &str = "ephemeral_storage_local_ssd_count";
        self.get(NAME).map_or(Ok(0), str::parse).unwrap_or_else(|_| {
            faults.push(format!("ignoring {NAME}: write a whole number up to 255"));
            0
        })
    }

    /// The group's options, and a sentence on each value of any setting that is skipped.
    pub fn options(&self) -> (GroupOptions, Vec<String>) {
        let mut options = GroupOptions::default();
        let faults = items(self.get("autoscaling_options")).filter_map(|item| {
            let (key, value) = item.split_once('=').unwrap_or((item, ""));
            let problem = options.set(key, value).err()?;
            Some(format!("ignoring a part of autoscaling_options: {problem}"))
        });
        let mut faults = faults.collect();
        self.labels(&mut faults);
        self.taints(&mut faults);
        self.kube_reserved(&mut faults);
        self.add_extended_resources(&mut Resources::default(), &mut faults);
        self.local_ssd_count(&mut faults);
        (options, faults)
    }
}

fn items(list: Option<&str>) -> impl Iterator<Item = &str> {
    list.unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Skips an item of the setting that is not like the example, and adds it to `faults`.
fn read_all<'a, T, All: FromIterator<T>>(
    items: impl Iterator<Item = &'a str>,
    (setting, example): (&str, &str),
    faults: &mut Vec<String>,
    mut read: impl FnMut(&'a str) -> Option<T>,
) -> All {
    let read_or_note = |item: &'a str| {
        read(item).or_else(|| {
            faults.push(format!("ignoring {item:?} in {setting}: write it like {example}"));
            None
        })
    };
    items.filter_map(read_or_note).collect()
}

/// Sets each `name=amount`, and skips one that is wrong, as Cluster Autoscaler does.
fn set_all<'a>(
    resources: &mut Resources,
    setting: &str,
    items: impl Iterator<Item = &'a str>,
    faults: &mut Vec<String>,
) {
    read_all(items, (setting, "memory=1Gi"), faults, |item| {
        let (name, amount) = item.split_once('=').filter(|(_, amount)| !amount.starts_with('-'))?;
        resources.set_quantity(name, amount).ok()
    })
}
