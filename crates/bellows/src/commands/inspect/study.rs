//! Gathers the cluster, the groups and the saved state, and makes the plan.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use bellows_cluster::{ExtenderClient, Kubernetes, UsageClient};
use bellows_controller::{Briefing, ExternalExpander, Preview};
use bellows_core::cluster::{Cluster, ClusterError, Watch};
use bellows_core::pod::Detail;
use bellows_core::provider::Provider;
use bellows_core::usage::UsageSource;
use bellows_core::{Clock, Kind, Time};
use bellows_inspect::{Recording, World, limit_groups, report};
use bellows_planner::{Cloud, Expander, PRIORITY_CONFIG_MAP, Plan, PlannerState};
use bellows_scheduling::{Profiles, Snapshot};

use super::Options;
use super::what_if::{self, Unchanged};
use crate::commands::progress::Progress;
use crate::commands::warn;
use crate::config::{self, Config};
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
        let study = runtime.block_on(Self::gather(options, to_be_saved));
        runtime.shutdown_background();
        study
    }

    async fn gather(mut options: Options, to_be_saved: bool) -> Result<Self> {
        let policy = options.config.policy()?;
        let mut kinds = Snapshot::new(Profiles::default(), bellows_builder::filters()).watches();
        policy.iter().for_each(|policy| policy.add_watches(&mut kinds));
        let detail =
            if policy.is_some() || options.keeps_detail { Detail::Full } else { Detail::Compact };
        let mut world = World::new(kinds.clone(), detail, to_be_saved);
        world.warnings.extend(policy.iter().flat_map(|it| it.warnings()).map(ToString::to_string));
        let cluster = match options.is_live() {
            true => Some(read_cluster(&options, kinds, policy.is_some(), &mut world).await?),
            false => None,
        };
        world.default_namespace = options.default_namespace();
        world.progress = Some(Arc::new(Progress::of_reading()));
        world.wants_baseline = options.shows_difference;
        world.read_files(&options.files, cluster.is_some())?;
        let replayed = world.recording.take();
        if let Some(replayed) = &replayed {
            ensure!(cluster.is_none(), "a snapshot is a whole cluster: leave out --live");
            options = options.with_recorded(&replayed.flags)?;
        }

        let config = &options.config;
        world.warn_of_features_that_are_off(&config.controller.planner);
        let real = match config.has_provider() && cluster.is_some() {
            true => {
                let factory = config.provider_factory()?;
                let labels = &config.balancing_labels;
                Some(bellows_builder::build(factory, &config.provider, labels).await?)
            }
            false => None,
        };
        let now = options.at.or(replayed.as_ref().map(|it| it.time));
        let now = now.unwrap_or_else(|| Time::from_seconds(SystemClock.now().seconds()));
        let inferred = (real.is_none() && replayed.is_none())
            .then(|| world.infer_groups(bellows_builder::POOL_LABELS, now));
        // A provider reads --nodes itself, by names of its own.
        let limits = if real.is_some() { &[][..] } else { &config.provider.groups[..] };
        let tape = replayed.as_ref().map(|it| it.provider.clone()).unwrap_or_default();
        let filters = bellows_builder::filters();
        let version = match &cluster {
            Some(cluster) => cluster.version().await,
            None => replayed.as_ref().map(|it| it.kubernetes_version.clone()).unwrap_or_default(),
        };
        let profiles =
            config::load_profiles(&config.scheduler_files, &filters)?.for_version(&version);
        let meter = cluster.as_ref().zip(policy.as_ref());
        let usage = match meter.and_then(|(cluster, policy)| {
            UsageClient::new(cluster, policy.usage_needs().clone(), policy.prometheus().cloned())
        }) {
            Some(meter) => meter.read().await,
            None => Default::default(),
        };
        let mut preview = Preview {
            now,
            settings: &config.controller,
            snapshot: Snapshot::new(profiles, filters),
            provider: tape.provider(real, config.generic_comparator()),
            state: saved_state(cluster.as_ref(), &mut world).await,
            verdicts: Default::default(),
            expander_answer: None,
            policy,
            usage,
            pass_verdicts: Default::default(),
        };
        world.fill(&mut preview.snapshot);
        let is_inferred = inferred.is_some();
        let mut cloud = match (inferred, &replayed) {
            (Some(cloud), _) => cloud,
            (None, Some(replayed)) => replayed.restore(&mut preview),
            (None, None) => (preview.read_cloud().await)
                .map_err(|why| anyhow!("could not read the node groups: {why}"))?,
        };
        let mut unchanged = None;
        if let Some(baseline) = world.baseline.take() {
            let (cloud, cluster) = ((!is_inferred).then(|| cloud.clone()), cluster.as_ref());
            unchanged = Some(
                what_if::plan_without(*baseline, &preview, cloud, limits, cluster, config).await?,
            );
        }
        world.add_described_groups(&mut cloud, &mut preview.state, now)?;
        world.warnings.extend(limit_groups(&mut cloud, limits));

        let mut plan = make_plan(&mut preview, &cloud, cluster.as_ref(), config).await?;
        let pass = preview.pass(&plan);
        report::add_running_drains(&mut plan, &preview.state, &preview.snapshot);
        if preview.policy.is_some() && pass.is_none() && plan.cluster.healthy {
            world.warnings.push("the policy does not run outside the disruption windows".into());
        }
        world.warnings.extend(report::warnings(&plan));
        world.warnings.extend(report::unmatched(
            &config.controller.planner,
            &plan,
            &preview.snapshot,
        ));
        options.given.warnings.iter().chain(&world.warnings).for_each(warn);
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

async fn read_cluster(
    options: &Options,
    kinds: Vec<&'static Kind>,
    deschedules: bool,
    world: &mut World,
) -> Result<Kubernetes> {
    let Config { connection, reporting, controller, .. } = &options.config;
    let cluster = Kubernetes::connect(connection, reporting.clone())
        .context("with no -f FILE, or with --live, a cluster is read")?;
    let watch = if deschedules { Watch::for_descheduling } else { Watch::from };
    let mut lists: Vec<Watch> = kinds.into_iter().map(watch).collect();
    if controller.planner.scale_up.expanders.contains(Expander::Priority) {
        let only = Some((controller.namespace.as_str().into(), PRIORITY_CONFIG_MAP.into()));
        lists.push(Watch { only, ..Watch::from(&Kind::CONFIG_MAP) });
    }
    for list in lists {
        let strict = Watch { optional: false, ..list.clone() };
        match cluster.list(&strict, |json| world.add(list.kind, json)).await {
            Err(ClusterError::Forbidden(_)) if list.optional => world.forbid(list.kind),
            result => result?,
        }
    }
    // A flag asks for these, so a missing right is not passed over in silence.
    for kind in controller.planner.watches() {
        match cluster
            .list(&Watch { optional: false, ..kind.into() }, |json| world.add(kind, json))
            .await
        {
            Err(error @ ClusterError::Forbidden(_)) => {
                world.warnings.push(error.to_string());
                world.forbid(kind);
            }
            result => result?,
        }
    }
    // Only manifests need these, and the autoscaler's own role may not read them.
    let classes = &Kind::PRIORITY_CLASS;
    if !options.files.is_empty()
        && let Err(error) = cluster.list(&classes.into(), |json| world.add(classes, json)).await
    {
        world.warnings.push(format!("new pods get priority 0: {error}"));
    }
    Ok(cluster)
}

async fn saved_state(cluster: Option<&Kubernetes>, world: &mut World) -> PlannerState {
    let Some(cluster) = cluster else { return PlannerState::default() };
    let why = match cluster.load_state().await.map(|text| text.as_deref().map(PlannerState::load)) {
        Ok(Some(Ok(state))) => return state,
        Ok(Some(Err(error))) => error.to_string(),
        Ok(None) => "there is no saved state".to_owned(),
        Err(error) => error.to_string(),
    };
    world.assumptions.push(format!("Timers and backoffs start afresh: {why}."));
    PlannerState::default()
}
