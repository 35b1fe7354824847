//! Test harnesses: a real control plane and the provider conformance suite.

mod api;
pub mod conformance;
mod control_plane;
pub mod fake_server;
mod kubelet;
mod logs;
pub mod objects;
mod process;
mod round_trip;
mod wait;

pub use api::{JsonApi, path_of};
pub use control_plane::{ControlPlane, connect, free_port, installed};
pub use kubelet::{Kubelet, STOP_SECONDS};
pub use logs::capture_logs;
pub use process::Process;
pub use round_trip::round_trip;
pub use wait::wait_until;
