//! `bellows` with no subcommand: the autoscaler.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bellows_cluster::{ExtenderClient, Kubernetes};
use bellows_controller::{Controller, ExternalExpander, Observer, Outcome};
use bellows_core::provider::ProviderFactory;
use bellows_inspect::report::unmatched_groups;
use bellows_planner::{Plan, Settings};
use bellows_scheduling::Snapshot;
use parking_lot::Mutex;

use crate::config::{Config, Loaded};
use crate::health::Health;
use crate::last_plan::LastPlan;
use crate::metrics::Metrics;
use crate::process::{Process, SystemClock};
use crate::publishing::Publishing;
use crate::server;

// With the controller's 20 seconds and the lease's release, these fit in a pod's 30 seconds of grace.
const PROVIDER_SHUTDOWN: Duration = Duration::from_secs(4);
const LAST_EVENTS: Duration = Duration::from_secs(1);

pub fn main(arguments: &[String]) -> Result<()> {
    let (config, given) = Config::parse(arguments)?;
    given.without_operands()?;
    config.logging.install()?;
    for warning in &given.warnings {
        tracing::warn!("{warning}");
    }
    let loaded = config.load()?;
    let publishing = Publishing::new(&config, &given);
    let factory = config.provider_factory()?;
    for warning in loaded.policy.iter().flat_map(|policy| policy.warnings()) {
        tracing::warn!("{warning}");
    }
    let metrics = Metrics::new(&config.controller.planner.limits, config.group_metrics)?;
    metrics.split_cost_by_labels(&config.cost_labels);
    // A dry run plans the same removal again and again.
    if config.removal_latency && !config.controller.dry_run {
        metrics.track_removal_latency();
    }
    let monitor = Arc::new(Monitor {
        metrics: Arc::new(metrics),
        last_plan: config.serve_last_plan.then(LastPlan::default),
        health: Arc::new(Health::new(config.health)),
        dry_run: config.controller.dry_run,
        unchecked: Mutex::new(Some(config.controller.planner.clone())),
    });
    Process::run(async |process| {
        let reporting = bellows_cluster::Reporting {
            dry_run: config.controller.dry_run,
            ..config.reporting.clone()
        };
        let cluster = Arc::new(Kubernetes::connect(&config.connection, reporting)?);
        let routes = server::routes(monitor.metrics.clone(), monitor.health.clone());
        let routes =
            routes.merge(monitor.last_plan.clone().map(LastPlan::routes).unwrap_or_default());
        server::serve(process, &config.address, routes)?;
        let (version, provider) = (env!("CARGO_PKG_VERSION"), factory.name());
        tracing::info!("Bellows {version} is starting, with the provider {provider}");
        if config.controller.dry_run {
            tracing::info!("this is a dry run: decisions are logged, and nothing is changed");
        }
        let work = autoscale(process, &config, loaded, factory, cluster, monitor, publishing);
        config.election.lead(process, &config.connection, work).await
    })
}

async fn autoscale(
    process: &Process,
    config: &Config,
    loaded: Loaded,
    factory: &'static dyn ProviderFactory,
    cluster: Arc<Kubernetes>,
    monitor: Arc<Monitor>,
    publishing: Publishing,
) -> Result<()> {
    monitor.health.start();
    let build = bellows_builder::build(factory, &config.provider, &config.balancing_labels);
    let Some(provider) = process.stop.run_until_cancelled(build).await.transpose()? else {
        return Ok(());
    };
    let Some(version) = process.stop.run_until_cancelled(cluster.version()).await else {
        return Ok(());
    };
    let cloud = provider.cloud.clone();
    let expander = loaded.expander.map(|it| Arc::new(it) as Arc<dyn ExternalExpander>);
    let extenders = Arc::new(ExtenderClient::new(&cluster, loaded.profiles.clone()));
    let interval = config.descheduling_interval;
    let descheduling = loaded.policy.map(|it| super::descheduling_settings(&cluster, it, interval));
    let controller = Controller {
        settings: config.controller.clone(),
        snapshot: Snapshot::new(loaded.profiles.for_version(&version), loaded.filters),
        cluster: cluster.clone(),
        provider,
        clock: Arc::new(SystemClock),
        observer: monitor,
        extenders: Some(extenders),
        expander,
        descheduling,
        publisher: Some(Box::new(publishing)),
    };
    controller.run(process.stop.cancelled()).await;
    // The provider's server may be serving the autoscaler that really runs.
    if config.controller.dry_run {
        return Ok(());
    }
    if tokio::time::timeout(PROVIDER_SHUTDOWN, cloud.shut_down()).await.is_err() {
        tracing::warn!("stopping without waiting any longer for the cloud provider to shut down");
    }
    cluster.flush_events(LAST_EVENTS).await;
    Ok(())
}

struct Monitor {
    metrics: Arc<Metrics>,
    last_plan: Option<LastPlan>,
    health: Arc<Health>,
    dry_run: bool,
    /// The settings, until there are groups to check their names against.
    unchecked: Mutex<Option<Settings>>,
}

impl Observer for Monitor {
    fn planned(&self, plan: &Plan, took: Duration) {
        self.metrics.planned(plan, took);
        if let Some(settings) = self.unchecked.lock().take_if(|_| !plan.groups.is_empty()) {
            for warning in unmatched_groups(&settings, plan.groups.iter().map(|it| it.id.as_str()))
            {
                tracing::warn!("{warning}");
            }
        }
        self.last_plan.iter().for_each(|last| last.note(plan));
        if self.dry_run {
            self.metrics.planned_dry_run(plan);
        }
    }

    fn observed(&self, snapshot: &Snapshot, plan: &Plan) {
        self.metrics.observed(snapshot, plan);
    }

    fn happened(&self, outcome: &Outcome) {
        if let Outcome::Scanned(result) = outcome {
            self.health.scanned(result.clone());
        }
        self.last_plan.iter().for_each(|last| last.happened(outcome));
        self.metrics.happened(outcome);
    }
}
