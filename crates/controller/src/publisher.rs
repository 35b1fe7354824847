//! What the controller publishes beside its status, so that commands can plan as it does.

use bellows_core::Time;
use bellows_core::provider::Provider;
use bellows_planner::{Cloud, Plan};
use bellows_scheduling::Snapshot;

/// Writes those texts. Each is left out of a ConfigMap that has no room for it.
pub trait Publisher: Send {
    /// The settings that decide, as of this time.
    fn settings(&self, now: Time) -> String;

    /// The node groups, unless they are as they were at the last call.
    fn changed_groups(
        &mut self,
        cloud: &Cloud,
        plan: &Plan,
        provider: &Provider,
        snapshot: &Snapshot,
    ) -> Option<String>;
}
