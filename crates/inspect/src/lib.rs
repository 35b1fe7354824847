//! What `bellows plan`, `explain` and `snapshot` share.
//!
//! A [`World`] gathers objects from a cluster and from files. The planner makes its one plan of
//! that, and [`report`] shows it. Nothing is decided here.

pub mod cost;
mod groups;
pub mod recommend;
pub mod report;
mod snapshot;
mod world;

pub use groups::limit_groups;
pub use snapshot::{Recording, Tape, publish_groups};
pub use world::{Baseline, World};

/// The `apiVersion` of Bellows' own documents.
const API_VERSION: &str = "bellows/v1";
