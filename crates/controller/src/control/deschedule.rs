//! Runs a descheduler policy's passes beside scaling, on the same snapshot.

use std::time::Duration;

use bellows_descheduler::Answer;
use bellows_planner::{Plan, Scope};
use futures::FutureExt;
use tokio::time::Instant;

use super::{Control, Done};
use crate::Outcome;
use crate::descheduling::{Passes, Progress, Step, intentions};
use crate::report::sentences;

pub(super) struct Descheduling {
    pub(super) passes: Passes,
    pub(super) interval: Duration,
    pub(super) next: Instant,
    /// Whether a task is out. There is one at a time.
    pub(super) is_waiting: bool,
}

impl Control {
    /// Begins a pass after a full plan, if one is due.
    pub(super) fn deschedule_if_due(&mut self, plan: &Plan) {
        let is_due = |it: &Descheduling| !it.is_waiting && Instant::now() >= it.next;
        if plan.scale_down.is_some() && self.descheduling.as_ref().is_some_and(is_due) {
            self.deschedule(plan, plan.cluster.healthy);
        }
    }

    pub(super) fn step_ended(&mut self, step: Step) {
        let Some(descheduling) = &mut self.descheduling else { return };
        descheduling.is_waiting = false;
        descheduling.passes.resume(step, self.clock.now(), &mut |progress| {
            if let Progress::Answered(eviction, answer) = progress {
                if !matches!(answer, Answer::Failed(_)) {
                    self.journal.add(sentences::descheduled(eviction, self.clock.now()));
                }
                self.observer.happened(&Outcome::Descheduled(eviction.clone(), answer.clone()));
            }
        });
        if descheduling.passes.is_evicting() {
            self.deschedule(&Plan::default(), true);
        } else {
            // A pass is planned right after a full plan, so that it knows which nodes are to go.
            self.pace.want(Scope::Scan, Duration::ZERO);
        }
    }

    fn deschedule(&mut self, plan: &Plan, is_healthy: bool) {
        let now = self.clock.now();
        let is_open = is_healthy
            && self.can_disrupt()
            && !self.drains.stop.is_cancelled()
            && self.settings.planner.disruption.allows_descheduling(now);
        let Some(Descheduling { passes, interval, next, is_waiting }) = &mut self.descheduling
        else {
            return;
        };
        if !is_open {
            return passes.end();
        }
        let task = passes.advance(
            &mut self.snapshot,
            now,
            Some(&intentions(plan, &self.draining)),
            &mut |progress| {
                if let Progress::Planned(pass) = progress {
                    *next = Instant::now() + *interval;
                    self.observer.happened(&Outcome::DeschedulingPlanned(pass.clone()));
                    if self.settings.dry_run {
                        self.dry_run_log.pass(pass);
                    }
                }
            },
        );
        *is_waiting = task.is_some();
        task.into_iter().for_each(|task| self.start(task.map(Done::Descheduling)));
    }
}
