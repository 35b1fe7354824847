//! Compares the model of the scheduler with a real kube-scheduler, on seeded random clusters.
//!
//! A [`Case`] is stored in an API server, and a fresh scheduler works through its waiting pods, the
//! *probes*, in order of priority. An extender records which nodes passed the filters. It refuses
//! them all, except for probes that are meant to be placed: for those it records the pick.
//!
//! Which devices a placed probe gets is not reproducible, so the model is told what the scheduler wrote.
//!
//! Each seed makes 30 nodes, up to 70 running pods and 160 probes. Four probes in ten run under a
//! profile with a single filter, so that no filter can hide another's mistake. Three in ten are
//! placed. Every missed pick that was examined had pod-level resources, which 1.34 scores
//! differently.
//!
//! # Following a new Kubernetes
//!
//! Build its scheduler, and run `cargo xtask conformance --scheduler PATH`. If it needs a newer API
//! server, put `kube-apiserver`, `kube-scheduler` and `etcd` in a folder that `KUBEBUILDER_ASSETS`
//! names. Only released binaries have been tried.
//!
//! The first disagreement is shrunk and saved in `fixtures`, where it is a test once you have named
//! it. Fix the model until `--replay FILE` passes. A difference between releases belongs in
//! `scheduling`'s `profiles/release.rs`. Only the fields that `generate` writes are compared, so
//! add a new field there, to `core`'s `api`, and to the model.
//!
//! To use an unreleased client library, list `kube` and `k8s-openapi` under `[patch.crates-io]`
//! with their commits. Give both the versions that those commits declare, change the latter's
//! feature `v1_34`, and add both repositories to `allow-git` in `deny.toml`. This recipe is
//! untried.

mod case;
mod compare;
mod features;
mod generate;
mod lab;
mod profiles;
mod recorder;
mod report;
mod shrink;
mod store;

pub use case::Case;
pub use generate::{generate, generate_devices};
pub use lab::Lab;
pub use report::{Disagreement, Report};
pub use shrink::shrink;
