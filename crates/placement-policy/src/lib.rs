//! A model of the `placementpolicy` plugin of Azure's placement-policy-scheduler-plugins.
//!
//! A strict `PlacementPolicy` wants a number of its pods on the nodes that it selects. Until that
//! many are there, its pods may go only to those nodes; from then on, only to the others.
//!
//! The model follows the plugin's source, even where that may surprise:
//!
//! - Of the policies that select a pod, the one with the lowest `weight` governs. Ties go to a
//!   strict policy, and then to the first name.
//! - A percentage rounds down. `MustNot` wants all but `targetSize` on the selected nodes.
//! - Every mode but `BestEffort` filters, an unset one included.
//!
//! The plugin also counts pending pods that it has marked for the selected nodes, and the model
//! does not. So while those nodes cannot be had, none is bought for the other pods either.

mod census;
mod policy;

use std::collections::BTreeMap;

use bellows_core::{Filter, Kind, Node, ObjectKey, Pod};
use serde_json::Value;

use crate::census::{Census, Tally};
use crate::policy::{Policy, Rule};

/// The kind of object that the plugin enforces.
pub const KIND: Kind = Kind {
    group: "placement-policy.scheduling.x-k8s.io",
    version: "v1alpha1",
    name: "PlacementPolicy",
    plural: "placementpolicies",
};

/// The filter.
#[derive(Default)]
pub struct PlacementPolicyFilter {
    census: Census,
    policies: BTreeMap<ObjectKey, (Policy, Tally)>,
}

impl PlacementPolicyFilter {
    /// Changes what is known of one pod, and every policy's tally with it.
    fn update(&mut self, pod: &Pod, change: impl FnOnce(&mut Census)) {
        for (policy, tally) in self.policies.values_mut() {
            *tally -= Tally::of(policy, self.census.get(pod));
        }
        change(&mut self.census);
        for (policy, tally) in self.policies.values_mut() {
            *tally += Tally::of(policy, self.census.get(pod));
        }
    }
}

impl Filter for PlacementPolicyFilter {
    fn name(&self) -> &'static str {
        "placementpolicy"
    }

    fn watches(&self) -> &'static [&'static Kind] {
        &[&KIND]
    }

    fn object_changed(&mut self, key: &ObjectKey, object: Option<&Value>) {
        let Some(object) = object else {
            self.policies.remove(key);
            return;
        };
        let policy = Policy::read(object);
        let tally = Tally::of(&policy, self.census.members());
        self.policies.insert(key.clone(), (policy, tally));
    }

    fn pod_added(&mut self, pod: &Pod, node: Option<&Node>) {
        if !pod.is_finished() {
            self.update(pod, |census| census.add(pod, node));
        }
    }

    fn pod_removed(&mut self, pod: &Pod, node: Option<&Node>) {
        if !pod.is_finished() {
            self.update(pod, |census| census.remove(pod, node));
        }
    }

    fn check(&self, pod: &Pod, node: &Node) -> Result<(), String> {
        // The plugin sorts its policies so that the lowest weight comes first.
        let governing = (self.policies.iter())
            .filter(|(key, (policy, _))| {
                key.namespace == *pod.namespace() && policy.pods.matches(pod)
            })
            .min_by_key(|(_, (policy, _))| {
                (policy.weight, matches!(policy.rule, Rule::BestEffort))
            });
        let Some((key, (policy, tally))) = governing else { return Ok(()) };
        let name = &key.name;
        let target = match &policy.rule {
            Rule::BestEffort => return Ok(()),
            Rule::Invalid(why) => return Err(format!("PlacementPolicy {name} is invalid: {why}")),
            Rule::Strict(target) => target,
        };

        // A pod that has left its node on trial still counts, as one that waits.
        let pods = tally.pods + i64::from(self.census.get(pod).is_none());
        let wants_selected = tally.on_selected_nodes < target.on_selected_nodes(pods);
        match (wants_selected, policy.nodes.matches(&node.labels)) {
            (true, false) => {
                Err(format!("PlacementPolicy {name} needs more pods on the nodes that it selects"))
            }
            (false, true) => {
                Err(format!("PlacementPolicy {name} has enough pods on the nodes that it selects"))
            }
            _ => Ok(()),
        }
    }
}
