//! Tells the log and the journal what is decided, and what stands in the way.

use std::time::Duration;

use bellows_core::cluster::Status;
use bellows_planner::{Plan, Scope};

use super::Control;
use crate::cloud::Outage;
use crate::journal::{Ending, Entry, EntryKind, Journal};
use crate::report::{events, logs, sentences};

/// A cloud that leaves a reading unanswered for this long counts as out.
const SILENT_FOR: Duration = Duration::from_secs(60);
/// How many groups the entry of an outage names.
const MOST_GROUPS: usize = 30;

impl Control {
    pub(super) fn tell(&mut self, entry: Entry) {
        logs::entry(&entry);
        self.journal.add(entry);
    }

    /// Carries on the last leader's journal. One that cannot be read is no reason to stop.
    pub(super) fn open_journal(&mut self, saved: &Status) {
        let (now, version) = (self.clock.now(), env!("CARGO_PKG_VERSION"));
        let mut message = format!("Bellows {version} began to autoscale");
        if !saved.history.is_empty() {
            match Journal::load(&saved.history) {
                Ok(journal) => self.journal = journal,
                Err(error) => {
                    tracing::warn!("starting a new journal for `bellows history`: {error}");
                    message += &format!(", with a new journal: {error}");
                }
            }
        }
        self.journal.take_over(now);
        self.journal.add(Entry::new(now, EntryKind::Started, message));
    }

    pub(super) fn close_journal(&mut self) {
        self.tell_waits();
        let message = "Bellows stopped, as it was asked to";
        self.journal.add(Entry::new(self.clock.now(), EntryKind::Stopped, message));
    }

    /// All of a plan but its scale-ups and removals, which are told as they start.
    pub(super) fn tell_plan(&mut self, plan: &Plan) {
        logs::findings(plan);
        events::of_plan(plan).into_iter().for_each(|event| self.cluster.record(event));
        for entry in plan.notices.iter().filter_map(|it| sentences::scale_up_failed(it, plan.time))
        {
            self.tell_failure(entry);
        }
        self.waits.cloud_was_read(self.groups.last_view(), plan, &self.provider);
        self.waits.planned(plan, &self.journal).into_iter().for_each(|entry| self.tell(entry));
        let Some(scale_down) = &plan.scale_down else { return };
        for it in &scale_down.replacements {
            self.tell(sentences::replacement(it, plan));
        }
        let digests = &mut self.journal.node_events;
        let events = self.node_events.due(&scale_down.kept, digests, plan.time);
        events.into_iter().for_each(|event| self.cluster.record(event));
    }

    /// Nodes did not come, which also explains the wait of their pods.
    pub(super) fn tell_failure(&mut self, entry: Entry) {
        entry.groups.iter().for_each(|group| self.waits.scale_up_failed(group, &entry.message));
        self.tell(entry);
    }

    pub(super) fn tell_waits(&mut self) {
        let ended = self.waits.take_ended(&self.snapshot, self.clock.now());
        ended.into_iter().for_each(|entry| self.tell(entry));
    }

    pub(super) fn find_outage(&self) -> Option<Outage> {
        let is_silent = self.readings.running_since.is_some_and(|it| it.elapsed() >= SILENT_FOR);
        let silence = || Outage { groups: None, why: "it has not answered for over 1m".to_owned() };
        self.groups.outage().or_else(|| is_silent.then(silence))
    }

    /// Notes that an outage has begun, goes on or has ended.
    pub(super) fn follow_outage(&mut self) {
        // The journal comes with the saved state.
        if self.state.is_none() {
            return;
        }
        let (outage, time) = (self.find_outage(), self.clock.now());
        if self.outage.as_ref().map(|it| &it.groups) != outage.as_ref().map(|it| &it.groups) {
            if self.outage.is_some() {
                let message = match outage {
                    None => "the cloud provider answers again, so every node group is scaled",
                    Some(_) => "the set of node groups that cannot be read has changed",
                };
                tracing::info!("{message}");
                let ending = Ending { time, failed: false, message: message.to_owned() };
                self.journal.end(|it| it.kind == EntryKind::CloudOutage, ending);
            }
            if let Some(outage) = &outage {
                let groups = outage.groups.iter().flatten().take(MOST_GROUPS).cloned().collect();
                let entry = Entry::new(time, EntryKind::CloudOutage, outage.to_string());
                self.tell(Entry { groups, ..entry });
            }
        }
        self.outage = outage;
    }

    /// An outage may leave nothing to plan for, and so nothing that would write the status.
    pub(super) fn report_outage(&mut self) {
        let Some(outage) = self.outage.as_ref().filter(|_| !self.settings.dry_run) else { return };
        self.cluster.record(events::of_outage(outage));
        if !self.groups.has_been_read() {
            self.saving.note_outage_at_start(outage, self.clock.now());
            self.save_state();
        } else if self.readings.running_since.is_some() {
            self.saving.is_due = true;
            self.pace.want(Scope::ScaleUp, Duration::ZERO);
        }
    }
}
