//! One descheduling pass after another, for the autoscaler and for `bellows deschedule` alike:
//! measure, plan, ask extenders, plan again, and evict one pod at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::cluster::{Cluster, ClusterError};
use bellows_core::extender::{Extenders, Verdicts};
use bellows_core::usage::{Usage, UsageSource};
use bellows_core::{Kind, Sym, Time};
use bellows_descheduler::{
    Answer, Autoscaler, Descheduler, Descheduling, Eviction, Input, Obstacle, Policy,
};
use bellows_planner::{Drain, Plan};
use bellows_scheduling::Snapshot;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::Instant;

use crate::journal::counted;

/// How long evictions go on after the watches were proved current.
pub(crate) const PROOF_LASTS: Duration = Duration::from_secs(3);
/// More events about pods that stay would crowd those of the evictions out of the queue.
const MOST_FAILURE_EVENTS: usize = 100;

/// A descheduler policy to run.
#[derive(Clone)]
pub struct DeschedulingSettings {
    /// `--policy-config-file`.
    pub policy: Policy,
    /// `--descheduling-interval`. In the autoscaler, a pass goes with the first scan after it.
    pub interval: Duration,
    /// Measures usage, if the policy needs that.
    pub usage: Option<Arc<dyn UsageSource>>,
}

/// Runs a policy. Its owner holds the snapshot, and calls [`advance`](Self::advance) until that has
/// nothing more to wait for.
pub struct Passes {
    /// Whether to stop after planning.
    pub dry_run: bool,
    /// Whether evictions may go on in the background, by the feature gate `EvictionsInBackground`.
    pub background_evictions: bool,
    descheduler: Descheduler,
    cluster: Arc<dyn Cluster>,
    extenders: Option<Arc<dyn Extenders>>,
    source: Option<Arc<dyn UsageSource>>,
    usage: Option<Usage>,
    verdicts: Option<Verdicts>,
    /// The pass that is being carried out, and its evictions that are left.
    running: Option<(Arc<Descheduling>, VecDeque<Eviction>)>,
    proved: Option<Instant>,
}

/// The result of what a pass has waited for.
pub struct Step(Ended);

enum Ended {
    Measuring(Usage),
    Asking(Verdicts),
    Syncing(Result<(), ClusterError>),
    Evicting(Box<(Eviction, Answer)>),
}

/// What a pass tells its owner.
pub enum Progress<'a> {
    /// This plugin of this profile has been planned.
    Plugin(&'a str, &'static str),
    /// The pass has been planned.
    Planned(&'a Arc<Descheduling>),
    /// The API server has answered an eviction.
    Answered(&'a Eviction, &'a Answer),
}

impl Passes {
    /// Passes that have evicted nothing yet.
    pub fn new(
        settings: DeschedulingSettings,
        cluster: Arc<dyn Cluster>,
        extenders: Option<Arc<dyn Extenders>>,
    ) -> Self {
        let (descheduler, source) = (Descheduler::new(settings.policy), settings.usage);
        let (dry_run, background_evictions, usage, verdicts, running, proved) = Default::default();
        Self {
            dry_run,
            background_evictions,
            descheduler,
            cluster,
            extenders,
            source,
            usage,
            verdicts,
            running,
            proved,
        }
    }

    /// Spares the first pass the questions that have been answered.
    pub(crate) fn brief(&mut self, usage: Usage, verdicts: Verdicts) {
        self.usage = Some(usage).filter(|it| it.measured.is_some() || !it.shares.is_empty());
        self.verdicts = Some(verdicts).filter(|it| !it.is_empty());
    }

    pub(crate) fn policy(&self) -> &Policy {
        self.descheduler.policy()
    }

    /// Whether a pass has been planned, and has not ended.
    pub fn is_evicting(&self) -> bool {
        self.running.is_some()
    }

    /// Begins a pass, or carries one on. Returns what to wait for and hand to [`resume`](Self::resume),
    /// or `None` once the pass is over.
    pub fn advance(
        &mut self,
        snapshot: &mut Snapshot,
        now: Time,
        autoscaler: Option<&Autoscaler>,
        tell: &mut dyn FnMut(Progress<'_>),
    ) -> Option<BoxFuture<'static, Step>> {
        if self.running.is_none() {
            if let Some(source) = self.source.clone().filter(|_| self.usage.is_none()) {
                return Some(async move { Step(Ended::Measuring(source.read().await)) }.boxed());
            }
            let (has_asked, verdicts) =
                (self.verdicts.is_some(), &self.verdicts.take().unwrap_or_default());
            let (usage, background_evictions) =
                (self.usage.get_or_insert_default(), self.background_evictions);
            let input = Input { now, verdicts, usage, autoscaler, background_evictions };
            let pass = self.descheduler.plan_in_steps(snapshot, &input, &mut |profile, plugin| {
                tell(Progress::Plugin(profile, plugin))
            });
            if let Some(extenders) =
                self.extenders.clone().filter(|_| !has_asked && !pass.questions.is_empty())
            {
                return Some(
                    async move { Step(Ended::Asking(extenders.ask(pass.questions).await)) }.boxed(),
                );
            }
            let pass = Arc::new(pass);
            log_pass(&pass);
            tell(Progress::Planned(&pass));
            self.running =
                (!self.dry_run).then(|| (pass.clone(), pass.evictions.iter().cloned().collect()));
        }
        let is_leaving = |node: &Sym| autoscaler.is_some_and(|it| it.leaving.contains(node));
        let cluster = self.cluster.clone();
        while let Some((_, queue)) = self.running.as_mut().filter(|(_, queue)| !queue.is_empty()) {
            if self.proved.is_none_or(|at| at.elapsed() > PROOF_LASTS) {
                return Some(async move { Step(Ended::Syncing(cluster.sync(&[&Kind::POD, &Kind::NODE]).await)) }.boxed());
            }
            if let Some(eviction) =
                queue.pop_front().filter(|it| it.may_proceed(snapshot, now, &is_leaving))
            {
                let evict = async move {
                    let answer =
                        eviction.answer(cluster.evict(&eviction.pod, &eviction.options()).await);
                    Step(Ended::Evicting(Box::new((eviction, answer))))
                };
                return Some(evict.boxed());
            }
        }
        self.end();
        None
    }

    /// Takes in what the pass has waited for.
    pub fn resume(&mut self, Step(ended): Step, now: Time, tell: &mut dyn FnMut(Progress<'_>)) {
        match ended {
            Ended::Measuring(usage) => self.usage = Some(usage),
            Ended::Asking(verdicts) => self.verdicts = Some(verdicts),
            Ended::Syncing(Ok(())) => self.proved = Some(Instant::now()),
            Ended::Syncing(Err(error)) => {
                tracing::warn!(
                    "giving up this descheduling pass, since the view of the cluster may be out of date: {error}"
                );
                self.running.iter_mut().for_each(|(_, queue)| queue.clear());
            }
            Ended::Evicting(ended) => {
                let (eviction, answer) = &*ended;
                self.descheduler.record(eviction, answer, now);
                self.report(eviction, answer);
                tell(Progress::Answered(eviction, answer));
            }
        }
    }

    /// Ends the pass wherever it is.
    pub fn end(&mut self) {
        (self.usage, self.verdicts, self.proved) = (None, None, None);
        let Some((pass, _)) = self.running.take() else { return };
        let limited = pass.spared.iter().filter(|it| matches!(it.obstacle, Obstacle::Limit(_)));
        let events = limited.filter_map(|it| self.policy().failure_event(&it.pod, &it.obstacle));
        events.take(MOST_FAILURE_EVENTS).for_each(|event| self.cluster.record(event));
    }

    fn report(&self, eviction: &Eviction, answer: &Answer) {
        let Eviction { pod, plugin, .. } = eviction;
        let event = if let Answer::Failed(why) = answer {
            tracing::warn!(plugin, "could not evict pod {pod} for {plugin}: {why}");
            self.policy().failure_event(pod, why)
        } else {
            let event = eviction.event();
            tracing::info!(plugin, "pod {pod} was {}", event.message);
            Some(event)
        };
        event.into_iter().for_each(|event| self.cluster.record(event));
    }
}

/// What a pass must know of the autoscaler's latest plan.
pub(crate) fn intentions(plan: &Plan, draining: &[Drain]) -> Autoscaler {
    let removals = plan.scale_down.iter().flat_map(|it| &it.removals).map(|it| &it.node.name);
    let unneeded = plan.scale_down.iter().flat_map(|it| it.unneeded());
    // A pod that is sent to a node which is about to be replaced would move twice.
    let commands = plan.scale_down.iter().flat_map(|it| &it.commands).map(|it| &it.node);
    Autoscaler {
        leaving: removals.chain(draining.iter().map(|it| &it.node)).cloned().collect(),
        unneeded: unneeded
            .chain(commands.filter(|node| node.is_deletion_candidate()))
            .map(|node| node.name.clone())
            .collect(),
    }
}

fn log_pass(pass: &Descheduling) {
    pass.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    for it in &pass.spared {
        tracing::debug!(profile = %it.profile, "pod {} stays, though {} selects it: {}", it.pod, it.plugin, it.obstacle);
    }
    tracing::info!(
        "this descheduling pass picks {} to evict, and spares {}",
        counted(pass.evictions.len(), "pod"),
        pass.spared.len()
    );
}
