//! Node groups, as a scenario describes them.

use std::collections::BTreeMap;
use std::time::Duration;

use bellows_core::duration;
use bellows_core::provider::GroupOptions;
use bellows_files::Devices;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Amounts, Name, TaintText, number, seconds, yes};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GroupSpec {
    pub name: Name,
    /// A node's resources. `pods` is 110 unless given.
    pub capacity: Amounts,
    /// What real nodes keep from pods, which the provider's template does not tell.
    #[serde(default)]
    pub reserved: Amounts,
    /// For one node and one hour.
    pub price: Option<f64>,
    #[serde(default)]
    pub min: u32,
    #[serde(default = "number::<10>")]
    pub max: u32,
    /// Nodes at the start; by default the minimum.
    pub size: Option<u32>,
    pub zone: Option<Name>,
    /// `--gpu-total` reads the label `accelerator`.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Each is `key=value:Effect`.
    #[serde(default)]
    pub taints: Vec<TaintText>,
    /// From a request until the node is ready.
    #[serde(default = "seconds::<60>", with = "duration")]
    #[schemars(with = "String")]
    pub boot_time: Duration,
    /// Each node takes up to this much longer.
    #[serde(default, with = "duration")]
    #[schemars(with = "String")]
    pub boot_jitter: Duration,
    /// From a deletion until the node is gone.
    #[serde(default = "seconds::<30>", with = "duration")]
    #[schemars(with = "String")]
    pub shutdown_time: Duration,
    pub startup: Option<Startup>,
    /// What each node publishes for claims, by driver.
    #[serde(default)]
    pub devices: Vec<Devices>,
    /// From when a node is Ready until its drivers publish them.
    #[serde(default, with = "duration")]
    #[schemars(with = "String")]
    pub driver_delay: Duration,
    /// Whether the provider's template tells of the devices.
    #[serde(default)]
    pub template_has_devices: bool,
    /// If not, the provider does not know of these nodes.
    #[serde(default = "yes")]
    pub autoscaled: bool,
    /// Whether the provider can describe a new node.
    #[serde(default = "yes")]
    pub template: bool,
    /// The group is only ever empty or full.
    #[serde(default)]
    pub zero_or_max: bool,
    /// The group's own settings, such as `scaleDownUnneededTime: 2m`.
    #[serde(default)]
    pub options: Options,
    #[serde(default)]
    pub old_nodes: OldNodes,
    /// New machine types. Machines that were launched before stay as they are.
    #[serde(default)]
    pub changes: Vec<TypeChange>,
}

impl GroupSpec {
    pub fn initial_size(&self) -> u32 {
        self.size.unwrap_or(self.min)
    }
}

/// The history of the nodes that a group has at the start.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OldNodes {
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub age: Duration,
    /// Added since they joined, so a new node lacks them.
    pub taints: Vec<TaintText>,
    /// Added or changed since they joined.
    pub labels: BTreeMap<String, String>,
}

impl Default for OldNodes {
    fn default() -> Self {
        Self { age: seconds::<3600>(), taints: Vec::new(), labels: BTreeMap::new() }
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TypeChange {
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub at: Duration,
    pub capacity: Amounts,
}

/// How a new node differs for a while after it is Ready.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Startup {
    #[serde(rename = "for", with = "duration")]
    #[schemars(with = "String")]
    pub lasts: Duration,
    #[serde(default)]
    pub missing_resources: Vec<String>,
    #[serde(default)]
    pub missing_labels: Vec<String>,
    #[serde(default)]
    pub taints: Vec<TaintText>,
}

/// A group's own settings, by the keys that cloud tags use.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "BTreeMap<String, String>")]
#[schemars(with = "BTreeMap<String, String>")]
pub struct Options(pub GroupOptions);

impl TryFrom<BTreeMap<String, String>> for Options {
    type Error = String;

    fn try_from(tags: BTreeMap<String, String>) -> Result<Self, String> {
        let mut options = GroupOptions::default();
        tags.iter().try_for_each(|(key, value)| options.set(key, value))?;
        Ok(Self(options))
    }
}
