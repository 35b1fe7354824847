//! Takes in what the loop's tasks report.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::cluster::{ClusterError, NodeEdit, Status};
use bellows_core::extender::Verdicts;
use bellows_core::provider::ProviderError;
use bellows_core::{Node, Uid};
use bellows_planner::{Cleanup, ExpanderAnswer, Removal, ScaleUp, Scope};
use tokio::time::Instant;

use super::Control;
use super::observe::Proof;
use super::writes::Verb;
use crate::Outcome;
use crate::cloud::Reading;
use crate::descheduling::Step;
use crate::drain::DrainError;
use crate::journal::{Entry, EntryKind};
use crate::report::{events, sentences};

pub(super) enum Done {
    Loaded(Result<Option<Status>, ClusterError>),
    Saved(Result<(), ClusterError>),
    Read(Box<Reading>, Scope),
    Increased {
        scale_up: ScaleUp,
        max_size: u32,
        sentence: String,
        result: Result<(), ProviderError>,
    },
    CleanedUp {
        cleanup: Cleanup,
        result: Result<(), ProviderError>,
    },
    Removed(Removal, Result<(), DrainError>),
    Edited(Arc<Node>, NodeEdit, Result<(), ClusterError>),
    Reattached(Uid),
    Verdicts(Vec<Uid>, Verdicts),
    Expanded(ExpanderAnswer),
    Descheduling(Step),
    NodesSynced(Result<(), ClusterError>),
    Written(Verb, Result<(), ClusterError>),
}

impl Control {
    pub(super) fn finish(&mut self, done: Done) {
        match done {
            Done::Loaded(result) => self.state_was_loaded(result),
            Done::Saved(result) => self.state_was_saved(result),
            Done::Read(reading, scope) => self.cloud_was_read(*reading, scope),
            Done::Increased { scale_up, max_size, sentence, result } => {
                self.increased(scale_up, max_size, &sentence, result)
            }
            Done::CleanedUp { cleanup, result } => self.cleaned_up(cleanup, result),
            Done::Removed(removal, result) => self.removed(removal, result),
            Done::Edited(node, edit, result) => {
                self.editing.remove(&node.uid);
                match result {
                    Ok(()) if matches!(edit, NodeEdit::StopDrain { .. }) => {
                        self.cluster.record(events::untainted(node))
                    }
                    Ok(()) | Err(ClusterError::Gone(_)) => {}
                    Err(error) => {
                        tracing::warn!(
                            "could not change the taints of node {}, and a later scan tries again: {error}",
                            node.name
                        )
                    }
                }
            }
            Done::Reattached(pod) => _ = self.editing.remove(&pod),
            Done::Verdicts(pods, verdicts) => {
                if self.answers.receive(&pods, verdicts, self.clock.now()) {
                    self.pace.want(Scope::ScaleUp, Duration::ZERO);
                }
            }
            Done::Descheduling(step) => self.step_ended(step),
            Done::NodesSynced(Ok(())) => {
                self.nodes_proved = Proof::At(Instant::now());
                self.pace.want(Scope::ScaleUp, Duration::ZERO);
            }
            Done::NodesSynced(Err(error)) => {
                self.nodes_proved = Proof::None;
                tracing::warn!(
                    "instances that have no node are kept for now, since the view of the nodes may be out of date: {error}"
                );
            }
            Done::Written(verb, result) => self.written(verb, result),
            Done::Expanded(answer) => {
                (self.is_asking_expander, self.expander_answer) = (false, Some(answer));
                self.pace.want(Scope::ScaleUp, Duration::ZERO);
            }
        }
    }

    fn increased(
        &mut self,
        scale_up: ScaleUp,
        max_size: u32,
        sentence: &str,
        result: Result<(), ProviderError>,
    ) {
        let (ScaleUp { group, count, .. }, now) = (&scale_up, self.clock.now());
        self.readings.want(Scope::ScaleUp);
        let is_it = |it: &Entry| it.kind == EntryKind::ScaleUp && it.groups.contains(group);
        self.journal.end(is_it, sentences::scale_up_ended(&result, now));
        if let Err(error) = &result {
            let failure = sentences::backed_off(group, &error.message, now).message;
            tracing::warn!(%group, "{failure}");
            self.waits.scale_up_failed(group, &failure);
            let state = self.state.get_or_insert_default();
            self.groups.increase_failed(group, *count, error, &mut state.unconfirmed_increases);
            state.scale_up_failed(group, error, now, &self.settings.planner);
            self.pace.want(Scope::ScaleUp, Duration::ZERO);
            self.save_state();
        }
        events::of_scale_up(&scale_up, max_size, sentence, &result)
            .into_iter()
            .for_each(|event| self.cluster.record(event));
        self.observer.happened(&Outcome::ScaledUp { group: group.clone(), count: *count, result });
    }

    fn cleaned_up(&mut self, cleanup: Cleanup, result: Result<(), ProviderError>) {
        // After a failure, the next try waits for the next scan's reading.
        if result.is_ok() {
            let increases = &mut self.state.get_or_insert_default().unconfirmed_increases;
            self.groups.cleaned_up(&cleanup, increases, self.clock.now());
            self.readings.want(Scope::ScaleUp);
        }
        self.tell(sentences::cleanup(&cleanup, &result, self.clock.now()));
        self.cluster.record(events::of_cleanup(&cleanup, &result));
        self.observer.happened(&Outcome::CleanedUp(cleanup, result));
    }

    fn removed(&mut self, removal: Removal, result: Result<(), DrainError>) {
        let (Removal { node, group, .. }, now) = (&removal, self.clock.now());
        self.draining.retain(|drain| drain.node != node.name);
        let state = self.state.get_or_insert_default();
        match &result {
            Ok(()) => state.node_deleted(&node.name, group, now),
            Err(DrainError::Stopped) => {}
            Err(error) => {
                if let DrainError::Unremovable(why) = error {
                    state.drain_refused(&node.name, why, now);
                }
                state.drain_failed(&removal, now, &self.settings.planner);
            }
        }
        if result.as_ref().err().is_none_or(DrainError::may_have_deleted) {
            self.groups.deleted(group, &removal.instance, &mut state.unconfirmed_increases, now);
        }
        self.readings.want(Scope::Scan);
        let result = result.map_err(|error| error.to_string());
        let ending = sentences::removal_ended(&removal, &result, now);
        if ending.failed {
            tracing::warn!(%group, node = %node.name, "{}", ending.message);
            self.cluster.record(events::not_removed(&removal, ending.message.clone()));
        } else {
            tracing::info!(%group, node = %node.name, "{}", ending.message);
        }
        let is_it = |it: &Entry| it.kind == EntryKind::ScaleDown && it.nodes.contains(&node.name);
        self.journal.end(is_it, ending);
        self.save_state();
        self.observer.happened(&Outcome::Removed(removal, result));
    }
}
