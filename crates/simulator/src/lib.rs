//! An in-memory cluster and cloud on a virtual clock, which drive the real controller.
//!
//! A [`Scenario`] says what happens. A [`Simulation`] plays it, checks the safety rules at every
//! step, and gives a [`Report`]. The same scenario, settings and seed give the same report.
//!
//! ```
//! use bellows_simulator::{Scenario, Simulation};
//!
//! let text = "
//! apiVersion: bellows/v1
//! kind: Scenario
//! duration: 5m
//! nodeGroups: [{name: small, capacity: {cpu: 4, memory: 16Gi}}]
//! workloads: [{name: web, replicas: 6, requests: {cpu: 1}}]
//! ";
//! let report = Simulation::new(Scenario::parse("web.yaml", text.as_bytes())?).run()?;
//! assert_eq!(report.summary.nodes_bought, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod api;
mod capture;
mod cloud;
mod link;
mod narrator;
mod report;
mod scenario;
mod services;
mod simulation;
mod world;

pub use capture::Capture;
pub use report::{
    Comparison, Entry, EntryKind, GroupSummary, Page, Report, Rule, Sample, Summary, Violation,
};
pub use scenario::{Scenario, ScenarioError};
pub use simulation::{Simulation, SimulationError};
