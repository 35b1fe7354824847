//! A model of kube-scheduler: may this pod run there, and where would it land?
//!
//! A [`Snapshot`] holds the cluster. Watches update it in place, and trials change it and are undone
//! from a log. [`Snapshot::prepare`] turns a pod into a [`Query`], by the pod's own scheduler
//! [profile](Profiles), which is then checked and scored against any number of nodes.
//! Nothing in this crate does I/O or reads a clock.

mod filters;
mod index;
mod profiles;
mod query;
mod refusal;
mod scoring;
mod snapshot;
mod storage;

pub use profiles::{ConfigError, ExtenderConfig, ExtenderTls, Profiles};
pub use query::Query;
pub use refusal::Refusal;
pub use snapshot::{Mark, NodeId, Snapshot};
