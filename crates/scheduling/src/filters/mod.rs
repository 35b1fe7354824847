//! The scheduler's filter plugins.

pub(crate) mod affinity;
pub(crate) mod devices;
pub(crate) mod exclusive;
pub(crate) mod node;
mod query;
pub(crate) mod resources;
pub(crate) mod spread;
pub(crate) mod volumes;

use std::sync::Arc;

use bellows_core::Pod;

pub(crate) use affinity::AffinityRules;
pub use query::Query;
pub(crate) use query::Rules;
pub(crate) use spread::SpreadRules;

use crate::index::Index;
use crate::nodes::NodeState;
use crate::objects::Namespaces;
use crate::profiles::Plugin;
use crate::{NodeId, Refusal};

pub(crate) type Verdict = Result<(), Refusal>;

/// Takes each refusal of a check. `Err` ends the check at the first; returning `Ok` hears them all.
pub(crate) trait Refuse: FnMut(Refusal) -> Verdict {}

impl<F: FnMut(Refusal) -> Verdict> Refuse for F {}

/// One pod and one node.
pub(crate) struct Check<'a> {
    pub query: &'a Query,
    pub id: NodeId,
    pub state: &'a NodeState,
    pub index: &'a Index,
    pub namespaces: &'a Namespaces,
    /// Pods that are not on the node yet, but for which room must be left.
    pub nominated: &'a [&'a Arc<Pod>],
}

impl Check<'_> {
    fn runs(&self, plugin: Plugin) -> bool {
        self.query.rules.profile.filters(plugin)
    }

    /// The other pods that may hold a port or a volume on the node.
    fn neighbours(&self) -> impl Iterator<Item = &Arc<Pod>> + Clone {
        self.state.users_of_ports_or_volumes.iter().chain(self.nominated.iter().copied())
    }
}
