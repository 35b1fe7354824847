//! The control loop: it observes a cluster and a cloud, asks the planner, and acts on the plan.

mod answers;
mod briefing;
mod cloud;
mod control;
mod descheduling;
mod drain;
pub mod journal;
mod observer;
mod preview;
mod publisher;
mod report;
mod settings;

use std::sync::Arc;

use async_trait::async_trait;
use bellows_core::Clock;
use bellows_core::cluster::Cluster;
use bellows_core::extender::Extenders;
use bellows_core::provider::{GroupId, Provider};
use bellows_planner::ExpanderOption;
use bellows_scheduling::Snapshot;

pub use briefing::Briefing;
pub use descheduling::{DeschedulingSettings, Passes, Progress, Step};
pub use observer::{Observer, Outcome};
pub use preview::Preview;
pub use publisher::Publisher;
pub use settings::{DrainSettings, Settings};

/// The service behind `--expander=grpc`.
#[async_trait]
pub trait ExternalExpander: Send + Sync {
    /// The groups to keep. `None`, for a failed call or a reply that names no known group, keeps all.
    async fn best_options(&self, options: Vec<ExpanderOption>) -> Option<Vec<GroupId>>;
}

/// An autoscaler, ready to run.
pub struct Controller {
    /// The user's settings.
    pub settings: Settings,
    /// An empty snapshot, with the scheduler's profiles and filters.
    pub snapshot: Snapshot,
    /// The cluster.
    pub cluster: Arc<dyn Cluster>,
    /// The cloud.
    pub provider: Provider,
    /// The time.
    pub clock: Arc<dyn Clock>,
    /// Who is told.
    pub observer: Arc<dyn Observer>,
    /// Calls scheduler extenders, if the profiles have any.
    pub extenders: Option<Arc<dyn Extenders>>,
    /// Calls the gRPC expander, if the chain has it.
    pub expander: Option<Arc<dyn ExternalExpander>>,
    /// A descheduler policy to run in the same loop.
    pub descheduling: Option<DeschedulingSettings>,
    /// Writes the settings and the node groups for the status ConfigMap.
    pub publisher: Option<Box<dyn Publisher>>,
}

impl Controller {
    /// Runs until `shutdown` completes. It then stops its drains, removes its taints and saves its
    /// state, within 20 seconds. Run it only while leading: dropping the future stops every write.
    pub async fn run(self, shutdown: impl Future<Output = ()> + Send) {
        self.run_from(Briefing::default(), shutdown).await;
    }

    /// As [`run`](Self::run), with these answers at hand for the first plan.
    pub async fn run_from(self, briefing: Briefing, shutdown: impl Future<Output = ()> + Send) {
        control::run(self, briefing, shutdown).await;
    }
}
