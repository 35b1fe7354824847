//! The loop. It alone holds the snapshot and the planner's state; every call to the outside runs as
//! a task beside it and reports back, so nothing waits behind anything slow.

mod act;
mod deschedule;
mod observe;
mod pace;
mod results;
mod state;
mod tell;
mod writes;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::cluster::Cluster;
use bellows_core::extender::Extenders;
use bellows_core::pod::Detail;
use bellows_core::provider::Provider;
use bellows_core::{Clock, Kind, Uid};
use bellows_planner::{Drain, ExpanderAnswer, Input, PlannerState, Scope};
use bellows_scheduling::Snapshot;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use rustc_hash::FxHashSet;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use deschedule::Descheduling;
use observe::{Proof, Readings};
use pace::Pace;
use results::Done;
use state::Saving;
use writes::Writes;

use crate::answers::Answers;
use crate::cloud::{NodeGroupCache, Outage, Writer};
use crate::descheduling::Passes;
use crate::drain::{Drains, Question};
use crate::journal::Journal;
use crate::report::dry_run::DryRunLog;
use crate::report::unremovable::NodeEvents;
use crate::report::waits::Waits;
use crate::{Briefing, Controller, ExternalExpander, Observer, Settings};

/// Together they stay within the 30 seconds that a pod is given to stop, by default.
const FINISH_WRITES_WITHIN: Duration = Duration::from_secs(10);
const TIDY_WITHIN: Duration = Duration::from_secs(10);

struct Control {
    settings: Arc<Settings>,
    cluster: Arc<dyn Cluster>,
    provider: Provider,
    clock: Arc<dyn Clock>,
    observer: Arc<dyn Observer>,
    extenders: Option<Arc<dyn Extenders>>,
    expander: Option<Arc<dyn ExternalExpander>>,

    snapshot: Snapshot,
    /// The kinds that have never been listed. Nothing is decided while there are any.
    unlisted: BTreeSet<&'static Kind>,
    /// The kinds whose watches are not current. Nothing is disrupted while there are any.
    stale: BTreeSet<&'static Kind>,
    /// The kinds whose lists or watches have ever failed. Others are stale only while they start.
    interrupted: BTreeSet<&'static Kind>,
    nodes_proved: Proof,
    groups: NodeGroupCache,
    /// `None` until the saved state has been looked for.
    state: Option<PlannerState>,
    answers: Answers,
    expander_answer: Option<ExpanderAnswer>,
    is_asking_expander: bool,
    descheduling: Option<Descheduling>,

    pace: Pace,
    readings: Readings,
    saving: Saving,
    writes: Writes,
    dry_run_log: DryRunLog,
    journal: Journal,
    waits: Waits,
    node_events: NodeEvents,
    outage: Option<Outage>,
    /// When the last plan wants to be made again.
    look_again: Option<Instant>,
    has_pending_pods: bool,

    tasks: FuturesUnordered<BoxFuture<'static, Done>>,
    writer: Arc<Writer>,
    drains: Arc<Drains>,
    draining: Vec<Drain>,
    /// Until when the successor of a pod that has gone from a draining node may be missing.
    successor_due: Option<Instant>,
    editing: FxHashSet<Uid>,
}

pub(crate) async fn run(
    controller: Controller,
    briefing: Briefing,
    shutdown: impl Future<Output = ()> + Send,
) {
    let (mut control, mut questions) = Control::new(controller);
    control.answers.receive(&[], briefing.verdicts, control.clock.now());
    control.expander_answer = briefing.expander_answer;
    if let Some(descheduling) = &mut control.descheduling {
        descheduling.passes.brief(briefing.usage, briefing.pass_verdicts);
    }
    let watches = control.watches();
    control.stale = watches.iter().map(|watch| watch.kind).collect();
    control.unlisted = control.stale.clone();
    let detail = if control.descheduling.is_some() { Detail::Full } else { Detail::Compact };
    let mut changes = control.cluster.watch(watches, detail);
    control.load_state();

    let mut shutdown = std::pin::pin!(shutdown);
    loop {
        let plan_at = control.pace.due().filter(|_| control.can_decide());
        // In order of precedence, so that a purchase waits for no drain. Changes come last so that a
        // flood of them starves nothing, and whatever decides first takes in those that have arrived.
        tokio::select! {
            biased;
            () = &mut shutdown => break,
            Some(done) = control.tasks.next() => {
                if matches!(done, Done::Descheduling(_)) {
                    control.catch_up(&mut changes);
                }
                control.finish(done);
            }
            () = at(plan_at) => {
                control.catch_up(&mut changes);
                if control.can_decide() && control.pace.due().is_some_and(|at| at <= Instant::now()) {
                    control.plan_and_act();
                }
            }
            Some(question) = questions.recv() => {
                control.catch_up(&mut changes);
                control.answer(question);
            }
            () = sleep_until(control.readings.next_scan) => control.scan(),
            () = at(control.readings.due()) => control.read_cloud(),
            () = at(control.look_again) => {
                control.look_again = None;
                control.pace.want(Scope::ScaleUp, Duration::ZERO);
            }
            Some(batch) = changes.next() => control.apply(batch),
        }
    }

    drop(questions);
    control.drains.stop.cancel();
    let finish_writes = async {
        while let Some(done) = control.tasks.next().await {
            control.finish(done);
        }
    };
    if timeout(FINISH_WRITES_WITHIN, finish_writes).await.is_err() {
        tracing::warn!(
            "stopping while calls to the cloud or the cluster are still under way; the next leader will see how they ended"
        );
    }
    control.catch_up(&mut changes);
    if timeout(TIDY_WITHIN, control.tidy_up()).await.is_err() {
        tracing::warn!(
            "stopping before every taint was removed; the next leader will see to the rest"
        );
    }
}

async fn at(instant: Option<Instant>) {
    match instant {
        Some(instant) if instant <= Instant::now() => {}
        Some(instant) => sleep_until(instant).await,
        None => std::future::pending().await,
    }
}

impl Control {
    fn new(controller: Controller) -> (Self, mpsc::UnboundedReceiver<Question>) {
        let Controller {
            mut settings,
            snapshot,
            cluster,
            provider,
            clock,
            observer,
            extenders,
            expander,
            descheduling,
            publisher,
        } = controller;
        settings.planner.dry_run = settings.dry_run;
        let (settings, writer) = (Arc::new(settings), Writer::new(provider.cloud.clone()));
        let (ask, questions) = mpsc::unbounded_channel();
        let drains = Drains {
            settings: settings.clone(),
            cluster: cluster.clone(),
            writer: writer.clone(),
            clock: clock.clone(),
            observer: observer.clone(),
            questions: ask,
            stop: Default::default(),
            turn: Default::default(),
        };
        let descheduling = descheduling.map(|it| {
            let (interval, mut passes) =
                (it.interval, Passes::new(it, cluster.clone(), extenders.clone()));
            passes.dry_run = settings.dry_run;
            Descheduling { passes, interval, next: Instant::now(), is_waiting: false }
        });
        let control = Self {
            groups: NodeGroupCache::new(provider.clone(), writer.clone(), &settings.planner),
            settings,
            cluster,
            provider,
            clock,
            observer,
            extenders,
            expander,
            snapshot,
            unlisted: BTreeSet::new(),
            stale: BTreeSet::new(),
            interrupted: BTreeSet::new(),
            nodes_proved: Proof::None,
            state: None,
            answers: Answers::default(),
            expander_answer: None,
            is_asking_expander: false,
            descheduling,
            pace: Pace::default(),
            readings: Readings::new(),
            saving: Saving::new(publisher),
            writes: Writes::default(),
            dry_run_log: DryRunLog::default(),
            journal: Journal::default(),
            waits: Waits::default(),
            node_events: NodeEvents::default(),
            outage: None,
            look_again: None,
            has_pending_pods: false,
            tasks: FuturesUnordered::new(),
            writer,
            drains: Arc::new(drains),
            draining: Vec::new(),
            successor_due: None,
            editing: FxHashSet::default(),
        };
        (control, questions)
    }

    fn can_decide(&self) -> bool {
        let is_blind = [&Kind::POD, &Kind::NODE].iter().any(|kind| self.stale.contains(kind));
        self.unlisted.is_empty() && !is_blind && self.state.is_some() && self.groups.has_been_read()
    }

    /// The kinds whose watches are not current, but for those that nothing depends on.
    fn missed(&self) -> impl Iterator<Item = &'static Kind> {
        self.stale.iter().copied().filter(|kind| self.snapshot.depends_on(kind))
    }

    fn can_disrupt(&self) -> bool {
        self.can_decide() && self.missed().next().is_none()
    }

    fn start(&mut self, task: impl Future<Output = Done> + Send + 'static) {
        self.tasks.push(task.boxed());
    }

    /// Calls the planner with all that is known.
    fn decide<T>(
        &mut self,
        decide: impl FnOnce(&mut Snapshot, &PlannerState, &Input<'_>) -> T,
    ) -> T {
        let state = self.state.get_or_insert_default();
        let input = Input {
            now: self.clock.now(),
            settings: &self.settings.planner,
            namespace: &self.settings.namespace,
            provider: &self.provider,
            cloud: self.groups.view(state, &self.settings.planner),
            drains: &self.draining,
            verdicts: self.answers.verdicts(),
            expander_answer: self.expander_answer.as_ref(),
        };
        decide(&mut self.snapshot, state, &input)
    }

    fn answer(&mut self, (check, reply): Question) {
        if self.can_disrupt() {
            let mut step = self.decide(|snapshot, state, input| {
                bellows_planner::check_drain(snapshot, state, input, &check)
            });
            // Its room would be counted twice.
            if let Ok(step) = &mut step
                && self.successor_due > Some(Instant::now())
            {
                step.waiting.extend(step.evict.drain(..).map(|(pod, _)| pod));
                step.waiting.append(&mut step.detach);
            }
            drop(reply.send(step));
        }
    }
}
