//! Reads and writes the cloud, and keeps a view of it that never forgets a write.

mod beliefs;
mod cache;
mod outage;
mod reading;
mod writer;

pub(crate) use cache::NodeGroupCache;
pub(crate) use outage::Outage;
pub(crate) use reading::Reading;
pub(crate) use writer::{Deleted, Writer};
