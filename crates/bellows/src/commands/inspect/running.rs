//! Takes the settings, the state and the node groups of the autoscaler that runs in a live cluster,
//! and says what could not be taken.

use std::sync::Arc;

use anyhow::{Context, Result};
use bellows_cluster::Kubernetes;
use bellows_core::provider::Provider;
use bellows_core::{Clock, Time};
use bellows_inspect::World;
use bellows_planner::{Cloud, PlannerState};

use super::Options;
use super::reused::Reused;
use crate::commands::status::{self, Found, Place};
use crate::process::SystemClock;
use crate::publishing::PublishedSettings;

pub(super) struct Running {
    pub(super) cluster: Arc<Kubernetes>,
    /// The status ConfigMap, or why there is none.
    found: Result<Found, String>,
    assumptions: Vec<String>,
}

impl Running {
    /// Connects, and gives `options` the autoscaler's settings where the command line is silent.
    pub(super) async fn connect(options: &mut Options, reused: &mut Reused) -> Result<Self> {
        let reporting = &options.config.reporting;
        let namespace = options.given.has("namespace").then(|| reporting.namespace.clone());
        let place = Place { namespace, name: reporting.status_name.clone() };
        let cluster = reused
            .connect(&options.config.connection, place.reporting())
            .context("with no -f FILE, or with --live, a cluster is read")?;
        let found = status::find(&cluster, &place, options.subject_namespace.as_deref()).await;
        let adopted =
            found.as_ref().map_err(Clone::clone).and_then(|it| adopt_settings(it, options));
        let assumptions = adopted.unwrap_or_else(|why| {
            vec![format!(
                "The running autoscaler's settings cannot be read, so the defaults and the flags \
                 given here apply: {why}."
            )]
        });
        Ok(Self { cluster, found, assumptions })
    }

    /// Hands over the journal, and what is known so far of the settings.
    pub(super) fn brief(&mut self, world: &mut World) {
        world.assumptions.append(&mut self.assumptions);
        self.found.iter().for_each(|it| world.add_journal(&it.status.history));
    }

    pub(super) fn state(&self, world: &mut World) -> PlannerState {
        let saved = self.found.as_ref().ok().filter(|it| !it.status.state.is_empty());
        let why = match saved.map(|it| PlannerState::load(&it.status.state)) {
            Some(Ok(state)) => return state,
            Some(Err(error)) => error.to_string(),
            None => "there is no saved state".to_owned(),
        };
        world.assumptions.push(format!("Timers and backoffs start afresh: {why}."));
        PlannerState::default()
    }

    /// The provider that the command line asks for, if it can be reached.
    pub(super) async fn provider(
        &self,
        options: &Options,
        world: &mut World,
        reused: &mut Reused,
    ) -> Result<Option<Provider>> {
        let config = &options.config;
        let is_asked_for = config.mentions_provider(&options.given);
        let has_groups = self.found.as_ref().is_ok_and(|it| !it.status.groups.is_empty());
        if !config.has_provider() || (has_groups && !is_asked_for) {
            return Ok(None);
        }
        let factory = match config.provider_factory() {
            // The only provider of this build was merely a guess.
            Err(_) if !is_asked_for => return Ok(None),
            factory => factory?,
        };
        if reused.provider.is_none() {
            let built =
                bellows_builder::build(factory, &config.provider, &config.balancing_labels).await;
            reused.provider = built.inspect_err(|error| provider_failed(error, world)).ok();
        }
        Ok(reused.provider.clone())
    }

    /// The groups as the autoscaler last read them, if it has published them.
    pub(super) fn groups(&self, options: &Options, world: &mut World, now: Time) -> Option<Cloud> {
        let found = self.found.as_ref().ok().filter(|it| !it.status.groups.is_empty())?;
        match world.published_groups(&found.status.groups, &options.config.controller.planner, now)
        {
            Ok(cloud) => {
                let assumption =
                    "Groups are as the running autoscaler last read them from the cloud.";
                world.assumptions.push(assumption.to_owned());
                Some(cloud)
            }
            Err(why) => {
                world.warnings.push(format!("the node groups in {found} cannot be read: {why}"));
                None
            }
        }
    }
}

pub(super) fn provider_failed(why: &dyn std::fmt::Display, world: &mut World) {
    world.assumptions.push(format!("The cloud provider could not be read: {why}."));
}

/// Returns what to tell the user, or why the settings cannot be used.
fn adopt_settings(found: &Found, options: &mut Options) -> Result<Vec<String>, String> {
    let published =
        PublishedSettings::load(&found.status.settings).map_err(|why| format!("{found} {why}"))?;
    let (mut flags, mut notes) = (published.flags, Vec::new());
    flags.retain(|it| !it.starts_with("namespace="));
    let taken = describe(&flags, options);
    if !options.given.has("grpc-expander-url")
        && !options.given.has("expander")
        && drop_grpc(&mut flags)
    {
        notes.push("Its gRPC expander is not asked; give --grpc-expander-url and --grpc-expander-cert for that.".to_owned());
    }
    flags.push(format!("namespace={}", found.namespace));
    // What is odd about the autoscaler's own flags is in its own log.
    let warnings = options.given.warnings.clone();
    let missing = options.adopt(&flags).map_err(|it| format!("in {found}, {it}"))?;
    options.given.warnings = warnings;
    notes.extend(missing.iter().map(|name| {
        format!("Its --{name} cannot be taken from there; give that flag for the same plan.")
    }));
    if options.config.lacks_extenders() {
        notes.push(
            "Its scheduler extenders are not asked; give --scheduler-config-file for that."
                .to_owned(),
        );
    }
    if published.release != env!("CARGO_PKG_VERSION") {
        notes.push(format!(
            "It is Bellows {}, which may decide otherwise than this release.",
            published.release
        ));
    }
    notes.extend(
        found.staleness(SystemClock.now()).map(|why| format!("Those settings are stale: {why}.")),
    );
    notes.insert(0, format!("Settings are the running autoscaler's, from {found}{taken}."));
    Ok(notes)
}

/// The flags that are taken, and those that the command line overrules.
fn describe(flags: &[String], options: &Options) -> String {
    let (mut taken, mut overruled) = (Vec::new(), Vec::new());
    for flag in flags {
        let name = flag.split('=').next().unwrap_or_default();
        match (options.given.has(name), crate::config::is_outside(name)) {
            (true, _) => overruled.push(format!("--{name}")),
            (false, true) => taken.push(format!("--{name}")),
            (false, false) => taken.push(format!("--{flag}")),
        }
    }
    overruled.dedup();
    let part = |before, flags: Vec<String>| match &flags[..] {
        [] => String::new(),
        _ => format!("{before}{}", flags.join(" ")),
    };
    part(": ", taken) + &part("; the command line overrules ", overruled)
}

/// Takes `grpc` out of the chain of expanders, and tells whether it was there.
fn drop_grpc(flags: &mut Vec<String>) -> bool {
    let chain = flags.iter().find_map(|it| it.strip_prefix("expander=")).unwrap_or_default();
    let (grpc, others): (Vec<_>, Vec<_>) = chain.split(',').partition(|it| *it == "grpc");
    if grpc.is_empty() {
        return false;
    }
    let rest = (!others.is_empty()).then(|| format!("expander={}", others.join(",")));
    flags.retain(|it| !it.starts_with("expander="));
    flags.extend(rest);
    true
}
