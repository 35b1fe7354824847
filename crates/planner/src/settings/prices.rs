//! The user's own prices, from the `--config` file, for providers that have none.

use std::collections::BTreeMap;

use bellows_core::Node;

use super::GroupPattern;

/// Hourly prices.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PriceList {
    /// By the group's name. It comes before the instance type.
    pub groups: BTreeMap<String, f64>,
    /// By the value of the instance type label.
    pub instance_types: BTreeMap<String, InstancePrice>,
    /// Groups of spot machines, besides those whose labels say so.
    pub spot_groups: Vec<GroupPattern>,
}

/// The prices of one instance type.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct InstancePrice {
    /// On demand.
    pub on_demand: Option<f64>,
    /// As a spot machine. Without it, the price on demand stands in.
    pub spot: Option<f64>,
}

impl PriceList {
    pub(crate) fn of(&self, group: &str, node: Option<&Node>) -> Option<f64> {
        self.groups.get(group).copied().or_else(|| {
            let node = node?;
            let price = self.instance_types.get(node.instance_type()?)?;
            price.spot.filter(|_| self.is_spot(group, node)).or(price.on_demand)
        })
    }

    pub(crate) fn is_spot(&self, group: &str, node: &Node) -> bool {
        self.spot_groups.iter().any(|it| it.matches(group)) || says_spot(node)
    }
}

/// Clouds differ in the label, but write either `<key>=spot` or `<...>spot=true`.
fn says_spot(node: &Node) -> bool {
    node.labels.iter().any(|(key, value)| {
        value.eq_ignore_ascii_case("spot") || (key.ends_with("spot") && *value == "true")
    })
}
