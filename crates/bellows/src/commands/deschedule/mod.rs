//! `bellows deschedule`: a descheduler policy on its own, with no provider.

mod flags;
mod https;
mod passes;
mod view;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bellows_cluster::{Kubernetes, Reporting};
use bellows_core::cluster::ClusterError;
use bellows_descheduler::Policy;
use bellows_scheduling::{Profiles, Snapshot};

use super::print;
use crate::config::{load_policy, load_profiles};
use crate::flags::wants_help;
use crate::metrics::DeschedulingMetrics;
use crate::process::Process;
use flags::Config;
use view::View;

const USAGE: &str = "Usage: bellows deschedule --policy-config-file=FILE [FLAGS]\n\n\
    Evicts pods by a descheduler/v1alpha2 policy, on the descheduler's flags.\n";
const LAST_EVENTS: Duration = Duration::from_secs(20);
const RETRY_OPENING: Duration = Duration::from_secs(3);

pub fn completions() -> Vec<clap::Arg> {
    flags::table().completions()
}

pub fn main(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&flags::table().help(USAGE));
    }
    let (config, given) = Config::parse(arguments)?;
    config.logging.install()?;
    let policy = load_policy(&config.policy_file)?;
    given.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    policy.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    config.connection.check()?;
    let profiles = load_profiles(&config.scheduler_files, &bellows_builder::filters())?;
    let metrics = Arc::new(DeschedulingMetrics::new()?.with_build_info()?);
    let reporting = Reporting {
        write_status: false,
        dry_run: config.dry_run,
        event_source: "sigs.k8s.io.descheduler".to_owned(),
        event_action: Some("Descheduled"),
        ..Reporting::default()
    };
    Process::run(async |process| {
        let cluster = Arc::new(Kubernetes::connect(&config.connection, reporting)?);
        https::serve(process, &config.serving, metrics.clone())?;
        let passes = async {
            let view = open_view(&config, &cluster, &policy, &profiles).await?;
            passes::run(&config, &cluster, &metrics, policy, view).await
        };
        let work = async {
            let result = process.stop.run_until_cancelled(passes).await;
            cluster.flush_events(LAST_EVENTS).await;
            result.unwrap_or(Ok(()))
        };
        config.election.lead(process, &config.connection, work).await
    })
}

/// At an interval it waits for the API server. A single pass fails instead, so that its job ends.
async fn open_view(
    config: &Config,
    cluster: &Kubernetes,
    policy: &Policy,
    profiles: &Profiles,
) -> Result<View, ClusterError> {
    loop {
        let profiles = profiles.clone().for_version(&cluster.version().await);
        let snapshot = Snapshot::new(profiles, bellows_builder::filters());
        match View::open(cluster, policy, snapshot).await {
            Err(error @ ClusterError::Failed { .. }) if !config.interval.is_zero() => {
                tracing::warn!("could not read the cluster, and will keep trying: {error}");
                tokio::time::sleep(RETRY_OPENING).await;
            }
            result => return result,
        }
    }
}
