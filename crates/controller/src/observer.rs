//! How metrics, health checks and the simulator follow the controller.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::Pod;
use bellows_core::provider::{GroupId, ProviderError};
use bellows_descheduler::{Answer, Descheduling, Eviction};
use bellows_planner::{Cleanup, Plan, Removal};
use bellows_scheduling::Snapshot;

/// Is told what the controller decides and how that turns out. It must not block.
pub trait Observer: Send + Sync {
    /// A plan was made, in this time, and is about to be acted on.
    fn planned(&self, plan: &Plan, took: Duration);

    /// The cluster that a scan's plan was made from, if it buys nothing. This call may take longer.
    fn observed(&self, _snapshot: &Snapshot, _plan: &Plan) {}

    /// Something ended, well or badly.
    fn happened(&self, outcome: &Outcome);
}

/// How something that the controller did has turned out.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Outcome {
    /// A scan interval has passed. The error says why the cluster or the cloud is out of sight.
    Scanned(Result<(), String>),
    /// That scan found a watch broken. One that is only starting is not.
    WatchFailed,
    /// That scan found that some node groups, or all, cannot be read.
    CloudFailed,
    /// The cloud has answered a request for nodes.
    ScaledUp {
        /// The group.
        group: GroupId,
        /// How many nodes were asked for.
        count: u32,
        /// The answer.
        result: Result<(), ProviderError>,
    },
    /// A drain has evicted a pod, or has given up on it.
    Evicted(Arc<Pod>, Result<(), String>),
    /// A descheduling pass has been planned.
    DeschedulingPlanned(Arc<Descheduling>),
    /// The API server has answered an eviction of the descheduler's.
    Descheduled(Eviction, Answer),
    /// A node has been deleted, or its drain has been given up.
    Removed(Removal, Result<(), String>),
    /// The cloud has answered a request to give up instances.
    CleanedUp(Cleanup, Result<(), ProviderError>),
}
