//! A cloud that cannot be read.

use std::fmt;

use bellows_core::provider::GroupId;

use crate::journal::listed;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Outage {
    /// The groups that cannot be read, in order of name. `None` for all.
    pub(crate) groups: Option<Vec<GroupId>>,
    pub(crate) why: String,
}

impl Outage {
    pub(crate) fn hides(&self, group: &GroupId) -> bool {
        self.groups.as_ref().is_none_or(|groups| groups.binary_search(group).is_ok())
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, they) = match self.groups.as_deref() {
            None => ("the node groups".to_owned(), "they are"),
            Some([only]) => (format!("node group {only}"), "it is"),
            Some(several) => (format!("node groups {}", listed(several)), "they are"),
        };
        write!(
            f,
            "could not read {what} from the cloud provider, so {they} not scaled: {}; check the \
             cloud's status, and the provider's credentials and network",
            self.why
        )
    }
}
