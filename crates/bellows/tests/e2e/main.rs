//! The binary on a real control plane, with the kwok provider and a Helm installation's rights.

#![allow(unexpected_cfgs, reason = "a fork may have removed a provider that a test names")]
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
