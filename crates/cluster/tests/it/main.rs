//! The cluster crate, against a real API server.
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

mod extender;
