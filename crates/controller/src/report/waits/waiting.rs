//! The clock of one pending pod.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::GroupId;
use bellows_core::{Pod, Time};
use bellows_planner::ScaleUpStatus;

use crate::journal::{Entry, EntryKind, Journal, Wait, WorkloadPods};

const MOST_REASONS: usize = 3;
/// Kubernetes rounds its timestamps down to the second.
const ROUNDING: Duration = Duration::from_secs(1);
/// A pod that went unseen for longer is told so.
const NOTICEABLE: Duration = Duration::from_secs(10);

/// Whom a pod waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Deciding,
    /// Booting is told apart later, by the node that the pod lands on.
    Cloud,
    Scheduling,
}

#[derive(Clone, PartialEq)]
pub(super) struct Waiting {
    /// The group that was last scaled up for it.
    pub(super) group: Option<GroupId>,
    pub(super) reasons: Vec<Arc<str>>,
    phase: Phase,
    since: Time,
    /// By phase, before `since`.
    spent: [Duration; 3],
    was_missed: bool,
}

/// How the node that a pod landed on came to be.
#[derive(Clone, Copy)]
pub(super) struct Boot {
    pub(super) running: Time,
    pub(super) registered: Time,
    pub(super) usable: Time,
}

/// What the journal says of a workload, for its pods that an earlier leader followed.
pub(super) struct Earlier<'a>(Vec<&'a Entry>);

impl<'a> Earlier<'a> {
    pub(super) fn find(pod: &Pod, journal: &'a Journal) -> Self {
        let workload = WorkloadPods::of_class(&pod.class);
        Self(
            journal.entries().filter(|it| it.workloads.iter().any(|it| it.is(&workload))).collect(),
        )
    }
}

impl Waiting {
    pub(super) fn new(pod: &Pod, now: Time, was_missed: bool) -> Self {
        let created = if pod.created == Time::default() { now } else { pod.created.min(now) };
        let since = if was_missed { created } else { now };
        let mut spent = [Duration::ZERO; 3];
        spent[Phase::Scheduling as usize] = since.since(created);
        Self { group: None, reasons: Vec::new(), phase: Phase::Deciding, since, spent, was_missed }
    }

    pub(super) fn was_missed(&self) -> bool {
        self.was_missed
    }

    /// Accounts for the time before this leader's first plan for the pod.
    pub(super) fn catch_up(&mut self, earlier: &Earlier<'_>, status: &ScaleUpStatus, now: Time) {
        self.was_missed = false;
        let created = self.since;
        for it in earlier.0.iter().filter(|it| (created..=now).contains(&it.time)) {
            match (it.kind, it.outcome.as_ref().filter(|it| it.failed)) {
                (EntryKind::ScaleUp, Some(failure)) => {
                    self.add_reason(&failure.message.as_str().into())
                }
                (EntryKind::ScaleUp, None) => {
                    self.group = it.groups.first().cloned();
                    self.enter(Phase::Cloud, it.time);
                }
                (EntryKind::NoScaleUp, _) => {
                    let why = it.message.split_once(": ").map_or(&*it.message, |(_, why)| why);
                    self.add_reason(&why.into());
                    self.enter(Phase::Deciding, it.time);
                }
                _ => {}
            }
        }
        let is_unexplained = self.group.is_none() && self.reasons.is_empty();
        match status {
            ScaleUpStatus::AwaitsNode if is_unexplained => self.enter(Phase::Cloud, created),
            ScaleUpStatus::TriggersScaleUp(_)
                if is_unexplained && now.since(created) > NOTICEABLE =>
            {
                self.add_reason(&"the autoscaler was not running, or could not watch pods".into());
            }
            _ => {}
        }
    }

    pub(super) fn enter(&mut self, phase: Phase, now: Time) {
        // A pod fits once its node has come, and the node's own times say when that was.
        if phase != self.phase && (self.phase, phase) != (Phase::Cloud, Phase::Scheduling) {
            self.spent[self.phase as usize] += now.since(self.since);
            (self.phase, self.since) = (phase, now.max(self.since));
        }
    }

    pub(super) fn add_reason(&mut self, why: &Arc<str>) {
        let is_known = |known: &Arc<str>| Arc::ptr_eq(known, why) || known == why;
        if self.reasons.len() < MOST_REASONS && !self.reasons.iter().any(is_known) {
            self.reasons.push(why.clone());
        }
    }

    /// Whether the pod waited for this very node.
    pub(super) fn awaited(&self, boot: &Boot) -> bool {
        self.phase == Phase::Cloud && boot.usable.max(boot.registered) + ROUNDING >= self.since
    }

    /// The wait, if it ends now.
    pub(super) fn wait(&self, boot: Option<&Boot>, now: Time) -> Wait {
        let (mut spent, mut booting, now) = (self.spent, Duration::ZERO, now.max(self.since));
        match boot.filter(|it| self.awaited(it)) {
            Some(boot) => {
                let running = boot.running.clamp(self.since, now);
                let usable = boot.usable.clamp(running, now);
                spent[Phase::Cloud as usize] += running.since(self.since);
                booting = usable.since(running);
                spent[Phase::Scheduling as usize] += now.since(usable);
            }
            None => spent[self.phase as usize] += now.since(self.since),
        }
        let [deciding, cloud, scheduling] = spent;
        let seconds = |length: Duration| length.as_millis() as f64 / 1000.0;
        Wait {
            seconds: seconds(deciding + cloud + booting + scheduling),
            deciding: seconds(deciding),
            cloud: seconds(cloud),
            booting: seconds(booting),
            scheduling: seconds(scheduling),
            why: (!self.reasons.is_empty()).then(|| self.reasons.join("; then ")),
        }
    }
}
