//! Reads a `PlacementPolicy` object.

use bellows_core::{Selector, api};
use serde::Deserialize;
use serde_json::Value;

pub(crate) struct Policy {
    pub weight: i64,
    pub pods: Selector,
    pub nodes: Selector,
    pub rule: Rule,
}

pub(crate) enum Rule {
    /// Only scores.
    BestEffort,
    Strict(Target),
    /// The plugin fails on such a policy, and schedules none of its pods.
    Invalid(String),
}

pub(crate) struct Target {
    size: Size,
    must_not: bool,
}

enum Size {
    Count(i64),
    Percent(i64),
}

impl Policy {
    pub fn read(object: &Value) -> Self {
        let spec = &object["spec"];
        let (pods, nodes) = (selector(spec, "podSelector"), selector(spec, "nodeSelector"));
        // The plugin filters in every mode but this one, an unset mode included.
        let rule = if spec["enforcementMode"] == "BestEffort" {
            Rule::BestEffort
        } else {
            let target = pods.clone().and(nodes.clone()).and(Target::read(&spec["policy"]));
            target.map_or_else(Rule::Invalid, Rule::Strict)
        };
        Self {
            weight: spec["weight"].as_i64().unwrap_or_default(),
            pods: pods.unwrap_or_default(),
            nodes: nodes.unwrap_or_default(),
            rule,
        }
    }
}

/// The plugin reads `matchLabels` alone.
fn selector(spec: &Value, field: &str) -> Result<Selector, String> {
    let selector = api::LabelSelector::deserialize(&spec[field])
        .map_err(|_| format!("spec.{field} must be a label selector"))?;
    Ok(Selector::from_labels(&selector.match_labels))
}

impl Target {
    fn read(policy: &Value) -> Result<Self, String> {
        let size = &policy["targetSize"];
        let percent = || size.as_str()?.strip_suffix('%')?.parse().ok().map(Size::Percent);
        let size = (size.as_i64().map(Size::Count).or_else(percent)).ok_or(
            "spec.policy.targetSize must be a count or a percentage, such as 5 or \"40%\"",
        )?;
        Ok(Self { size, must_not: policy["action"] == "MustNot" })
    }

    /// How many of this many pods belong on the selected nodes.
    pub fn on_selected_nodes(&self, pods: i64) -> i64 {
        let size = match self.size {
            Size::Count(count) => count,
            Size::Percent(percent) => percent.saturating_mul(pods).div_euclid(100),
        };
        if self.must_not { pods.saturating_sub(size) } else { size }
    }
}
