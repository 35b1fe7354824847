//! What tags say of a group and its nodes.

use std::collections::BTreeMap;

use bellows_core::provider::GroupOptions;
use bellows_core::{Effect, Resources, Taint};

pub(crate) const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/";

#[derive(Debug, Clone, Default)]
pub(crate) struct Tags(pub BTreeMap<String, String>);

impl Tags {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    fn under(&self, topic: &'static str) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(move |(key, value)| {
            let name = key.strip_prefix(PREFIX)?.strip_prefix(topic)?;
            (!name.is_empty()).then_some((name, value.as_str()))
        })
    }

    /// EKS's own tags, `eks:X` and `aws:eks:X`, count as labels too. Later entries win.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let eks = self.0.iter().filter_map(|(key, value)| {
            let name = key.strip_prefix("aws:").unwrap_or(key).strip_prefix("eks:")?;
            (!name.is_empty()).then_some((name, value.as_str()))
        });
        eks.chain(self.under("label/"))
    }

    /// The EKS cluster and managed node group that the group belongs to, if it does.
    pub fn managed_group(&self) -> Option<(String, String)> {
        let label = |name| Some(self.labels().filter(|it| it.0 == name).last()?.1.to_owned());
        label("cluster-name").zip(label("nodegroup-name"))
    }

    pub fn taints(&self, warn: impl Fn(&str)) -> Vec<Taint> {
        let read = |(key, text): (&str, &str)| match text.split_once(':') {
            Some((value, effect @ ("NoSchedule" | "PreferNoSchedule" | "NoExecute"))) => {
                Some(Taint::new(key, value, Effect::from_name(effect)))
            }
            _ => {
                warn(&format!(
                    "ignoring the tag {PREFIX}taint/{key}: write {text:?} like VALUE:NoSchedule"
                ));
                None
            }
        };
        self.under("taint/").filter_map(read).collect()
    }

    pub fn set_resources(&self, resources: &mut Resources, warn: impl Fn(&str)) {
        for (name, amount) in self.under("resources/") {
            if let Err(error) = resources.set_quantity(name, amount) {
                warn(&format!("ignoring the tag {PREFIX}resources/{name}: {error}"));
            }
        }
    }

    pub fn options(&self, warn: impl Fn(&str)) -> GroupOptions {
        let mut options = GroupOptions::default();
        for (key, value) in self.under("autoscaling-options/") {
            if let Err(problem) = options.set(key, value) {
                warn(&format!("ignoring the tag {PREFIX}autoscaling-options/{key}: {problem}"));
            }
        }
        options
    }
}
