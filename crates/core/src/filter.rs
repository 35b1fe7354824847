//! The extension point for a custom scheduler's filter plugin.

use serde_json::Value;

use crate::{Kind, Node, ObjectKey, Pod};

/// A model of a scheduler plugin that Kubernetes does not ship. It judges the pods of every profile
/// that enables a plugin of its [`name`](Self::name), and must do no I/O.
pub trait Filter: Send {
    /// The plugin's name in a `KubeSchedulerConfiguration`.
    fn name(&self) -> &'static str;

    /// The kinds of object that it needs to see.
    fn watches(&self) -> &'static [&'static Kind] {
        &[]
    }

    /// One of those objects has changed, or with `None` is gone.
    fn object_changed(&mut self, _key: &ObjectKey, _object: Option<&Value>) {}

    /// A pod is now on a node, or with `None` waits for one. Trial placements are reported like real
    /// ones, and so is their undoing.
    fn pod_added(&mut self, _pod: &Pod, _node: Option<&Node>) {}

    /// Reverses an earlier [`pod_added`](Self::pod_added) with the same arguments.
    fn pod_removed(&mut self, _pod: &Pod, _node: Option<&Node>) {}

    /// Whether the plugin would let the pod onto the node, and if not, why. One pod may stand
    /// for all of its replicas, so judge it as a newcomer even if it has been placed.
    fn check(&self, pod: &Pod, node: &Node) -> Result<(), String>;
}
