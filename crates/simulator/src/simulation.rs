//! Runs the controller against the world.

use std::sync::Arc;
use std::time::Duration;

use bellows_controller::{Controller, DeschedulingSettings, Settings};
use bellows_core::duration;
use bellows_core::provider::{
    BalancingSettings, GenericComparator, NodeGroupSetComparator, Provider,
};
use bellows_planner::Expander;
use bellows_scheduling::{Profiles, Snapshot};
use tokio::sync::oneshot;

use crate::link::{Link, Stage};
use crate::report::EntryKind;
use crate::scenario::MOST_NODES;
use crate::world::World;
use crate::{Capture, Report, Scenario};

const MOST_SCANS: u32 = 1_000_000;
/// A cluster gets this many quiet periods, after the scenario's end, to have one of them.
const PATIENCE: u32 = 12;
/// A captured cluster stands still for this long, while the controller gets to know it. No usual
/// scan interval divides it, so no scan is under way when it ends.
const WARM_UP: Duration = Duration::from_secs(61);

/// A scenario, and the autoscaler to try on it.
#[derive(Clone)]
pub struct Simulation {
    /// What happens.
    pub scenario: Scenario,
    /// The autoscaler's settings, which the checker holds it to.
    pub settings: Settings,
    /// Which groups are alike.
    pub comparator: Arc<dyn NodeGroupSetComparator>,
    /// The scheduler's profiles, for the simulated scheduler and the autoscaler alike.
    pub profiles: Profiles,
    /// A descheduler policy to run in the same loop.
    pub descheduling: Option<DeschedulingSettings>,
    /// Goes on past the scenario's end until nothing has been done for this long, and then checks
    /// that nothing is left to do. Make it longer than the autoscaler's timers.
    pub rest: Option<Duration>,
    /// Is told, often, how much time has been simulated.
    pub progress: Option<Arc<dyn Fn(Duration) + Send + Sync>>,
    /// The real cluster that it starts from. See [`replay`](Self::replay).
    pub capture: Option<Arc<Capture>>,
}

/// A simulation could not be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SimulationError {
    /// It would take very long.
    #[error(
        "a scan every {} makes more than {MOST_SCANS} scans: raise --scan-interval or shorten the duration",
        duration::format(*.0)
    )]
    TooManyScans(Duration),
    /// A captured cluster is too large.
    #[error("the node groups come to {0} machines, and a simulation has at most {MOST_NODES}")]
    TooManyMachines(u64),
    /// The settings need a service that a scenario lacks.
    #[error("a scenario has no outside service: remove {0}, or play a snapshot")]
    NeedsService(&'static str),
    /// The operating system refused.
    #[error("could not start the simulation: {0}")]
    Runtime(#[from] std::io::Error),
}

impl Simulation {
    /// A simulation with default settings. It does not read the scenario's flags.
    pub fn new(scenario: Scenario) -> Self {
        Self {
            scenario,
            settings: Settings::default(),
            comparator: Arc::new(GenericComparator::new(&BalancingSettings::default(), &[])),
            profiles: Profiles::default(),
            descheduling: None,
            rest: None,
            progress: None,
            capture: None,
        }
    }

    /// A simulation of the next hour of a real cluster, in which no workload changes. Under the
    /// settings of the capture's plan, it begins with that plan.
    pub fn replay(capture: Arc<Capture>) -> Self {
        Self { capture: Some(capture), ..Self::new(Scenario::plain()) }
    }

    /// Plays the scenario. It has a runtime of its own, so call it outside any other.
    pub fn run(&self) -> Result<Report, SimulationError> {
        self.run_with(|_| {})
    }

    /// Plays the scenario, and lets `rewire` change each controller before it starts.
    pub fn run_with(&self, rewire: impl Fn(&mut Controller)) -> Result<Report, SimulationError> {
        let interval = self.settings.scan_interval;
        if interval.saturating_mul(MOST_SCANS) < self.scenario.duration {
            return Err(SimulationError::TooManyScans(interval));
        }
        let machines = self.capture.as_ref().map_or(0, |capture| capture.machines());
        if machines > MOST_NODES {
            return Err(SimulationError::TooManyMachines(machines));
        }
        let warm_up = if self.capture.is_some() { WARM_UP } else { Duration::ZERO };
        let world = World::new(
            &self.scenario,
            &self.settings,
            self.capture.as_deref(),
            self.empty_snapshot(),
            self.descheduling.as_ref().map(|it| it.policy.clone()),
        );
        if self.capture.is_none()
            && let Some(flag) = self.needed_service(&world)
        {
            return Err(SimulationError::NeedsService(flag));
        }
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        Ok(runtime.enable_time().start_paused(true).build()?.block_on(async {
            let stage = Arc::new(Stage::new(world, warm_up));
            tokio::select! {
                biased;
                () = self.play(&stage) => {}
                () = self.supervise(&stage, rewire) => {}
            }
            stage.with(World::report)
        }))
    }

    /// The flag that asks for a service, of those that only a snapshot can stand in for.
    fn needed_service(&self, world: &World) -> Option<&'static str> {
        if self.settings.planner.scale_up.expanders.contains(Expander::Grpc) {
            Some("grpc from --expander")
        } else if self.descheduling.as_ref().is_some_and(lacks_usage) {
            Some("metricsUtilization from --policy-config-file")
        } else {
            let is_extended = world.workloads.iter().any(|it| world.has_extenders(&it.pod));
            is_extended.then_some("the extenders from --scheduler-config-file")
        }
    }

    async fn play(&self, stage: &Stage) {
        let planned_end = stage.with(|world| world.start) + self.scenario.duration;
        loop {
            let (next, end) = stage.with(|world| {
                let next = world.catch_up();
                self.progress.iter().for_each(|tell| tell(world.elapsed()));
                let end = self.rest.map_or(planned_end, |quiet| {
                    (world.checker.last_activity + quiet)
                        .clamp(planned_end, planned_end + quiet * PATIENCE)
                });
                (next, Some(end).filter(|end| *end > world.now))
            });
            let Some(end) = end else { break };
            tokio::select! {
                biased;
                () = stage.hurried.notified() => {}
                () = stage.sleep_until(next.map_or(end, |next| next.min(end))) => {}
            }
        }
        if let Some(quiet) = self.rest {
            stage.with(|world| world.check_rest(quiet));
        }
    }

    /// Starts the autoscaler, and again whenever it has ended.
    async fn supervise(&self, stage: &Arc<Stage>, rewire: impl Fn(&mut Controller)) {
        loop {
            let ((kill, killed), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
            let process = stage.with(|world| {
                (world.process.kill, world.process.stop) = (Some(kill), Some(stop));
                world.process.started = world.now;
                if !self.settings.write_status {
                    world.observe_lost_state();
                }
                world.process.ended
            });
            let mut controller = self.controller(Link { stage: Arc::clone(stage), process });
            rewire(&mut controller);
            let briefing = self.capture.as_ref().map(|it| it.answers.clone()).unwrap_or_default();
            tokio::select! {
                biased;
                _ = killed => {}
                () = controller.run_from(briefing, async { _ = stopped.await }) => stage.with(World::check_exit),
            }
            let downtime = stage.with(|world| {
                world.process.ended += 1;
                world.process.downtime
            });
            tokio::time::sleep(downtime).await;
            stage.with(|world| {
                world.note(EntryKind::Fault, "", 0, "over: the autoscaler starts again".to_owned());
                world.checker.last_activity = world.now;
            });
        }
    }

    fn empty_snapshot(&self) -> Snapshot {
        let filters = self.capture.as_ref().map(|capture| (capture.filters)());
        Snapshot::new(self.profiles.clone(), filters.unwrap_or_default())
    }

    fn controller(&self, link: Link) -> Controller {
        let link = Arc::new(link);
        let mut provider = Provider::new(link.clone(), &BalancingSettings::default());
        let mut settings = self.settings.clone();
        if let Some(capture) = &self.capture {
            capture.brief(&mut settings);
            provider.template_processors.clone_from(&capture.template_processors);
        }
        let replayed = self.capture.is_some().then(|| link.clone());
        let mut descheduling = self.descheduling.clone();
        if let Some(settings) = descheduling.as_mut().filter(|it| lacks_usage(it)) {
            settings.usage = replayed.clone().map(|link| link as _);
        }
        Controller {
            settings,
            snapshot: self.empty_snapshot(),
            cluster: link.clone(),
            provider: Provider { comparator: Arc::clone(&self.comparator), ..provider },
            clock: link.stage.clone(),
            observer: link,
            extenders: replayed.clone().map(|link| link as _),
            expander: replayed.map(|link| link as _),
            descheduling,
            publisher: None,
        }
    }
}

fn lacks_usage(settings: &DeschedulingSettings) -> bool {
    settings.usage.is_none() && *settings.policy.usage_needs() != Default::default()
}
