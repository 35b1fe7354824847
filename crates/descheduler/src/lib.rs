//! Decides which pods to evict, by a `descheduler/v1alpha2` policy.
//!
//! Each eviction is first tried on the same model of the scheduler that scaling uses. Nothing in
//! this crate does I/O or reads a clock: measured usage and extenders' verdicts arrive as [`Input`].
//!
//! Beyond what `docs/descheduling.md` lists, it differs from the descheduler in these ways:
//!
//! - Spread and duplicates count protected pods too. Only a pod that carries a spread constraint is
//!   evicted for it.
//! - Terminating pods count toward no utilization and no `minReplicas`.
//! - LowNodeUtilization passes over a pod that uses none of what its node is short of.
//! - Usage is read once for each pass, with no smoothing. A node without a valid sample is left
//!   alone.
//! - `nodeFit` does not hold back a pod that has ended.
//! - An eviction that a budget would refuse is not asked for.

mod args;
mod capacity;
mod eviction;
mod evictor;
mod history;
mod index;
mod input;
mod metrics_source;
mod node_set;
mod outcome;
mod pass;
mod plugins;
mod policy;
mod scope;
mod selector;

use bellows_core::Time;
use bellows_scheduling::Snapshot;

pub use eviction::{Answer, Eviction};
pub use input::{Autoscaler, Input};
pub use outcome::{Descheduling, Limit, Obstacle, Spared};
pub use policy::{Policy, PolicyError};

use history::EvictionHistory;
use pass::{Handle, Pass, Settings};
use plugins::Point;

/// A policy, and the history of its recent evictions.
#[derive(Clone)]
pub struct Descheduler {
    policy: Policy,
    history: EvictionHistory,
    work_limit: u64,
}

impl Descheduler {
    /// A descheduler that has evicted nothing yet.
    pub fn new(policy: Policy) -> Self {
        Self { policy, history: EvictionHistory::default(), work_limit: capacity::WORK_LIMIT }
    }

    /// Sets how many scheduling checks each plugin may make in a pass. The default is 20 million.
    #[must_use]
    pub fn with_work_limit(self, work_limit: u64) -> Self {
        Self { work_limit, ..self }
    }

    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Plans one pass, and leaves the snapshot as it was. Its pods must have their
    /// [detail](bellows_core::pod::Detail::Full). A plan that is not acted on has no effect.
    pub fn plan(&mut self, snapshot: &mut Snapshot, input: &Input<'_>) -> Descheduling {
        self.plan_in_steps(snapshot, input, &mut |_, _| {})
    }

    /// Like [`plan`](Self::plan), and names each profile and plugin as it ends, for timing.
    pub fn plan_in_steps(
        &mut self,
        snapshot: &mut Snapshot,
        input: &Input<'_>,
        step_ended: &mut dyn FnMut(&str, &'static str),
    ) -> Descheduling {
        self.policy.indexes.refresh(snapshot);
        self.history.review(snapshot, input.now);
        let Policy { indexes, limits, grace_seconds, profiles, .. } = &self.policy;
        let settings = Settings {
            indexes,
            limits: *limits,
            grace_seconds: *grace_seconds,
            work_limit: self.work_limit,
        };
        let mut pass = Pass::begin(snapshot, settings, &self.history, input);
        for point in [Point::Deschedule, Point::Balance] {
            for profile in profiles {
                for plugin in profile.plugins.iter().filter(|plugin| plugin.point == point) {
                    Handle::run(&mut pass, &profile.settings, plugin.name, |handle| {
                        plugin.strategy.run(handle)
                    });
                    step_ended(&profile.settings.name, plugin.name);
                }
            }
        }
        pass.end()
    }

    /// Records how the API server answered an eviction.
    pub fn record(&mut self, eviction: &Eviction, answer: &Answer, now: Time) {
        self.history.record(eviction, answer, now);
    }
}
