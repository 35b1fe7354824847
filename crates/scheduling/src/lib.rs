//! A model of kube-scheduler: may this pod run there, and where would it land?
//!
//! A [`Snapshot`] holds the cluster. Watches update it in place, and trials change it and are undone
//! from a log. [`Snapshot::prepare`] turns a pod into a [`Query`], by the pod's own scheduler
//! [profile](Profiles), which is then checked and scored against any number of nodes.
//! A [`Placer`] finds nodes for pods, after [`Reservations`] have taken what is spoken for.
//! Nothing in this crate does I/O or reads a clock.
//!
//! Every default filter is modelled, and every default score but ImageLocality. These are not:
//! preemption, of which only the nomination is seen; extenders' scores; the sampling of nodes in
//! clusters of 100 or more; and the scheduler's own failures, as on a volume that it cannot
//! translate to CSI.

mod devices;
mod filters;
pub mod free_capacity;
mod index;
mod mismatch;
mod nodes;
mod objects;
mod placer;
mod preferences;
mod profiles;
mod refusal;
mod reservations;
mod scoring;
mod shortage;
mod snapshot;
mod storage;

pub use devices::{Allocation, DeviceNeeds, DeviceUtilization};
pub use filters::Query;
pub use mismatch::{Gap, Mismatch};
pub use nodes::{Expected, NodeId};
pub use placer::{
    Availability, Checkpoint, ExtenderVerdict, NodeConstraints, Placer, Request, Target,
};
pub use profiles::{ConfigError, ExtenderConfig, ExtenderTls, Profiles};
pub use refusal::Refusal;
pub use reservations::Reservations;
pub use shortage::{DeviceShortage, Shortage};
pub use snapshot::{ClaimNeeds, Mark, Snapshot};
