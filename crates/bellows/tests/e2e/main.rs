//! The binary on a real control plane, with the kwok provider and a Helm installation's rights.

#![cfg(feature = "kwok")]
#![allow(clippy::unwrap_used, reason = "a panic fails the test, and keeps the logs")]

mod buffers;
mod chart;
mod cluster;
mod image;
mod kueue;
mod leadership;
mod live_check;
mod money;
mod monitoring;
mod old_role;
mod plugin;
mod published;
mod replacing;
mod rights;
mod scaling;
mod schedulers;
mod surges;
