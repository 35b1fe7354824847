//! Gathers the cluster, the groups and the saved state, and makes the plan.

use anyhow::{Result, ensure};
use bellows_cluster::{ExtenderClient, Kubernetes, UsageClient};
use bellows_controller::{Briefing, ExternalExpander, Preview};
use bellows_core::provider::Provider;
use bellows_core::usage::{Usage, UsageSource};
use bellows_core::{Clock, Time};
use bellows_descheduler::Policy;
use bellows_inspect::{Recording, World, limit_groups, report};
use bellows_planner::{Cloud, Plan, PlannerState};
use bellows_scheduling::Snapshot;

use super::reused::Reused;
use super::running::{Running, provider_failed};
use super::what_if::{self, Unchanged};
use super::{Options, objects};
use crate::commands::warn;
use crate::config::Config;
use crate::process::SystemClock;

/// A plan, and what it was made from.
pub struct Study {
    pub options: Options,
    pub world: World,
    pub snapshot: Snapshot,
    pub cloud: Cloud,
    pub provider: Provider,
    pub state: PlannerState,
    pub answers: Briefing,
    pub recording: Recording,
    pub plan: Plan,
    pub pass: Option<bellows_descheduler::Descheduling>,
    /// The plan without the files that change the cluster, if that was asked for and there are any.
    pub unchanged: Option<Unchanged>,
}

impl Study {
    pub fn make(options: Options, to_be_saved: bool) -> Result<Self> {
        options.config.logging.install()?;
        Self::without_logs(options, to_be_saved)
    }

    pub fn without_logs(options: Options, to_be_saved: bool) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let study = runtime.block_on(Self::gather(options, to_be_saved, &mut Reused::default()));
        runtime.shutdown_background();
        study.inspect(Self::print_warnings)
    }

    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.options.given.warnings.iter().chain(&self.world.warnings)
    }

    pub fn print_warnings(&self) {
        self.warnings().for_each(warn);
    }

    pub async fn gather(
        mut options: Options,
        to_be_saved: bool,
        reused: &mut Reused,
    ) -> Result<Self> {
        let mut running = match options.is_live() {
            true => Some(Running::connect(&mut options, reused).await?),
            false => None,
        };
        let policy = options.config.policy()?;
        let mut world =
            objects::read(&options, policy.as_ref(), running.as_mut(), to_be_saved, reused).await?;
        let cluster = running.as_ref().map(|it| &*it.cluster);
        let replayed = world.recording.take();
        if let Some(replayed) = &replayed {
            ensure!(cluster.is_none(), "a snapshot is a whole cluster: leave out --live");
            options = options.with_recorded(&replayed.flags)?;
        }

        let config = &options.config;
        world.warn_of_features_that_are_off(&config.controller.planner);
        let real = match &running {
            Some(running) => running.provider(&options, &mut world, reused).await?,
            None => None,
        };
        let has_provider = real.is_some();
        let now = options.at.or(replayed.as_ref().map(|it| it.time));
        let now = now.unwrap_or_else(|| Time::from_seconds(SystemClock.now().seconds()));
        let tape = replayed.as_ref().map(|it| it.provider.clone()).unwrap_or_default();
        let filters = bellows_builder::filters();
        let version = match &cluster {
            Some(cluster) => cluster.version().await,
            None => replayed.as_ref().map(|it| it.kubernetes_version.clone()).unwrap_or_default(),
        };
        let profiles = config.profiles(&filters)?.for_version(&version);
        let usage = read_usage(cluster, policy.as_ref()).await;
        let mut preview = Preview {
            now,
            settings: &config.controller,
            snapshot: Snapshot::new(profiles, filters),
            provider: tape.provider(real, config.generic_comparator()),
            state: running.as_ref().map(|it| it.state(&mut world)).unwrap_or_default(),
            verdicts: Default::default(),
            expander_answer: None,
            policy,
            usage,
            pass_verdicts: Default::default(),
        };
        let read = match has_provider {
            true => {
                world.fill(&mut preview.snapshot);
                preview.read_cloud().await.inspect_err(|why| provider_failed(why, &mut world)).ok()
            }
            false => None,
        };
        // A provider reads --nodes itself, by names of its own.
        let limits = if read.is_some() { &[][..] } else { &config.provider.groups[..] };
        let mut is_inferred = false;
        let mut cloud = read.unwrap_or_else(|| {
            let known = match &replayed {
                Some(replayed) => Some(replayed.restore(&mut preview)),
                None => running.as_ref().and_then(|it| it.groups(&options, &mut world, now)),
            };
            is_inferred = known.is_none();
            let cloud =
                known.unwrap_or_else(|| world.infer_groups(bellows_builder::POOL_LABELS, now));
            world.fill(&mut preview.snapshot);
            cloud
        });
        let mut unchanged = None;
        if let Some(baseline) = world.baseline.take() {
            let cloud = (!is_inferred).then(|| cloud.clone());
            unchanged = Some(
                what_if::plan_without(*baseline, &preview, cloud, limits, cluster, config).await?,
            );
        }
        world.add_described_groups(&mut cloud, &mut preview.state, now)?;
        world.warnings.extend(limit_groups(&mut cloud, limits));

        let mut plan = make_plan(&mut preview, &cloud, cluster, config).await?;
        let pass = preview.pass(&plan);
        report::add_running_drains(&mut plan, &preview.state, &preview.snapshot);
        world.warnings.extend(warnings(&preview, &plan, pass.is_some()));
        let recording = Recording::new(&preview, &cloud, tape, options.to_record(), version);
        let Preview { snapshot, provider, state, .. } = preview;
        let Preview { verdicts, pass_verdicts, expander_answer, usage, .. } = preview;
        let answers = Briefing { verdicts, pass_verdicts, expander_answer, usage };
        Ok(Self {
            options,
            world,
            snapshot,
            cloud,
            provider,
            state,
            answers,
            recording,
            plan,
            pass,
            unchanged,
        })
    }
}

/// Only beside a live cluster are the extenders and the gRPC expander asked.
pub(super) async fn make_plan(
    preview: &mut Preview<'_>,
    cloud: &Cloud,
    cluster: Option<&Kubernetes>,
    config: &Config,
) -> Result<Plan> {
    let Some(cluster) = cluster else { return Ok(preview.plan(cloud)) };
    let extenders = ExtenderClient::new(cluster, preview.snapshot.profiles().clone());
    let expander = config.grpc_expander()?;
    let expander = expander.as_ref().map(|it| it as &dyn ExternalExpander);
    Ok(preview.ask_and_plan(cloud, &extenders, expander).await)
}

async fn read_usage(cluster: Option<&Kubernetes>, policy: Option<&Policy>) -> Usage {
    let meter = cluster.zip(policy).and_then(|(cluster, policy)| {
        UsageClient::new(cluster, policy.usage_needs().clone(), policy.prometheus().cloned())
    });
    match meter {
        Some(meter) => meter.read().await,
        None => Usage::default(),
    }
}

fn warnings(preview: &Preview<'_>, plan: &Plan, has_pass: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    if preview.policy.is_some() && !has_pass && plan.cluster.healthy {
        warnings.push("the policy does not run outside the disruption windows".into());
    }
    warnings.extend(report::warnings(plan));
    warnings.extend(report::unmatched(&preview.settings.planner, plan, &preview.snapshot));
    warnings
}
