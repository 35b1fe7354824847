//! The binary, as an operator meets it.
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

#[cfg(feature = "kwok")]
mod command_line;
mod deschedule;
mod inspect;
#[cfg(feature = "kwok")]
mod read_only;
#[cfg(feature = "kwok")]
mod replicas;
mod report;
mod simulate;
