//! `bellows deschedule`: a descheduler policy on its own, with no provider.

mod flags;
mod https;
mod passes;
mod view;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bellows_cluster::{Kubernetes, Reporting};
use bellows_scheduling::Snapshot;

use super::print;
use crate::config::{load_policy, load_profiles};
use crate::flags::wants_help;
use crate::metrics::DeschedulingMetrics;
use crate::process::Process;
use flags::Config;
use passes::Passes;
use view::View;

const USAGE: &str = "Usage: bellows deschedule --policy-config-file=FILE [FLAGS]\n\n\
    Evicts pods by a descheduler/v1alpha2 policy, on the descheduler's flags.\n";
const LAST_EVENTS: Duration = Duration::from_secs(20);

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
    let filters = bellows_builder::filters();
    let profiles = load_profiles(&config.scheduler_files, &filters)?;
    let metrics = Arc::new(DeschedulingMetrics::new()?.with_build_info()?);
    let reporting = Reporting {
        write_status: false,
        event_source: "sigs.k8s.io.descheduler".to_owned(),
        event_action: Some("Descheduled"),
        ..Reporting::default()
    };
    Process::run(async |process| {
        let cluster = Kubernetes::connect(&config.connection, reporting)?;
        https::serve(process, &config.serving, metrics.clone())?;
        let passes = async {
            let snapshot = Snapshot::new(profiles.for_version(&cluster.version().await), filters);
            let view = View::open(&cluster, &policy, snapshot).await?;
            Passes::new(&config, &cluster, &metrics, policy, view).run().await
        };
        let work = async {
            let result = process.stop.run_until_cancelled(passes).await;
            cluster.flush_events(LAST_EVENTS).await;
            result.unwrap_or(Ok(()))
        };
        config.election.lead(process, &config.connection, work).await
    })
}
