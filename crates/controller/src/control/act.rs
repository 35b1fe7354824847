//! Makes a plan, and starts everything that it asks for.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::Kind;
use bellows_core::cluster::NodeEdit;
use bellows_planner::{
    Decision, DemandReport, DemandState, Drain, ExpanderAnswer, ExpanderOption, Plan, Removal,
    ScaleUp, Scope,
};
use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::time::Instant;

use super::observe::Proof;
use super::{Control, Done};
use crate::descheduling::PROOF_LASTS;
use crate::report::{events, sentences};

/// How long scale-down stands back for a purchase to be saved and sent.
const AFTER_A_PURCHASE: Duration = Duration::from_millis(500);

impl Control {
    pub(super) fn plan_and_act(&mut self) {
        let (scope, began) = (self.pace.begin_plan(), Instant::now());
        let scope = match scope {
            _ if !self.can_disrupt() => {
                // A scan writes the status even so, or the autoscaler would seem to have stopped.
                self.saving.is_due |= scope == Scope::Scan;
                Scope::ScaleUp
            }
            // Its purchases are never made, and would put scale-down off for ever.
            Scope::Scan if self.settings.dry_run => Scope::Everything,
            scope => scope,
        };
        let Decision { plan, observed, intents } = self
            .decide(|snapshot, state, input| bellows_planner::plan(snapshot, state, input, scope));
        let plan = Arc::new(plan);
        self.pace.plan_took(began.elapsed());
        if scope == Scope::Scan && plan.scale_down.is_none() {
            self.pace.want(scope, AFTER_A_PURCHASE);
        }
        self.observer.planned(&plan, began.elapsed());
        self.groups.learn_from(&plan);
        self.expander_answer = None;
        let is_open = |it: &DemandReport| {
            !matches!(it.state, DemandState::Finished | DemandState::Invalid | DemandState::HasRoom)
        };
        self.has_pending_pods = !plan.pending.is_empty() || plan.demands.iter().any(is_open);
        self.look_again = plan.look_again.map(|time| Instant::now() + time.since(plan.time));
        self.ask_extenders(&plan);
        if let Some(options) = &plan.expander_question {
            self.ask_expander(options);
        }
        for (group, error) in std::mem::take(&mut self.groups.lost_increases) {
            self.tell_failure(sentences::backed_off(&group, &error.message, plan.time));
        }
        let state = self.state.insert(observed);
        self.pace.boot_time = state.boot_time();
        if self.settings.dry_run {
            self.dry_run_log.log(&plan, &self.settings.planner);
        } else {
            state.intend(intents, plan.time, &self.settings.planner);
            self.act(&plan);
        }
        if plan.scale_ups.is_empty() || self.settings.dry_run {
            // A quick plan may come while the last one's purchase still waits to be saved.
            if plan.scale_down.is_some() {
                self.observer.observed(&self.snapshot, &plan);
            }
            self.deschedule_if_due(&plan);
        }
    }

    /// Every write but the descheduler's follows from this.
    fn act(&mut self, plan: &Arc<Plan>) {
        self.tell_plan(plan);
        plan.scale_ups.iter().for_each(|scale_up| self.start_scale_up(scale_up, plan));
        plan.scale_down
            .iter()
            .flat_map(|it| &it.removals)
            .for_each(|it| self.start_removal(it, plan));
        self.start_cleanups(plan);
        self.start_node_edits(plan);
        self.start_reattachments(plan);
        self.start_writes(plan);
        self.saving.note(plan);
        let resizes = !plan.scale_ups.is_empty() || !plan.cleanups.is_empty();
        if std::mem::take(&mut self.saving.is_due) || plan.scale_down.is_some() || resizes {
            self.save_state();
        }
    }

    /// The increase is saved first, so that the next leader believes it even if reads lag.
    fn start_scale_up(&mut self, scale_up: &ScaleUp, plan: &Plan) {
        let increases = &mut self.state.get_or_insert_default().unconfirmed_increases;
        self.groups.increase_began(&scale_up.group, scale_up.count, increases, plan.time);
        let max_size =
            plan.groups.iter().find(|it| it.id == scale_up.group).map_or(0, |it| it.max_size);
        let entry = sentences::scale_up(scale_up, plan, &self.settings.planner);
        let sentence = entry.message.clone();
        self.tell(entry);
        let (saved, scale_up) = (self.next_save(), scale_up.clone());
        let write = self.writer.increase(&scale_up);
        self.start(saved.then(|()| write).map(move |result| Done::Increased {
            scale_up,
            max_size,
            sentence,
            result,
        }));
    }

    fn start_removal(&mut self, removal: &Removal, plan: &Plan) {
        let entry = sentences::removal(removal, plan);
        events::of_removal(removal, &entry.message)
            .into_iter()
            .for_each(|it| self.cluster.record(it));
        self.tell(entry);
        self.draining.push(Drain {
            node: removal.node.name.clone(),
            empty: removal.moves.is_empty(),
            reason: removal.reason,
        });
        let (drains, removal) = (self.drains.clone(), removal.clone());
        self.start(async move {
            let result = drains.remove(&removal).await;
            Done::Removed(removal, result)
        });
    }

    /// An instance that seems to have no node may have one that a silent watch has not shown. So
    /// cleanups are taken only from a plan that was made right after the watch was proved current.
    fn start_cleanups(&mut self, plan: &Plan) {
        match self.nodes_proved {
            _ if plan.cleanups.is_empty() => return,
            Proof::At(at) if at.elapsed() <= PROOF_LASTS => self.nodes_proved = Proof::None,
            Proof::Asked => return,
            Proof::At(_) | Proof::None => {
                self.nodes_proved = Proof::Asked;
                let cluster = self.cluster.clone();
                return self
                    .start(async move { Done::NodesSynced(cluster.sync(&[&Kind::NODE]).await) });
            }
        }
        for cleanup in plan.cleanups.iter().cloned() {
            let write = self.writer.clean_up(&cleanup);
            self.start(write.map(move |result| Done::CleanedUp { cleanup, result }));
        }
    }

    fn start_node_edits(&mut self, plan: &Plan) {
        for (node, edit) in plan.node_edits.iter().cloned() {
            if self.editing.insert(node.uid) {
                // The next leader takes off only the taints that the state says are ours.
                let saved = matches!(edit, NodeEdit::MarkUnneeded(_)).then(|| self.next_save());
                let cluster = self.cluster.clone();
                self.start(async move {
                    OptionFuture::from(saved).await;
                    let result = cluster.edit_node(&node.name, node.uid, edit).await.map(drop);
                    Done::Edited(node, edit, result)
                });
            }
        }
    }

    fn start_reattachments(&mut self, plan: &Plan) {
        for pod in plan.reattachments.iter().cloned() {
            if self.editing.insert(pod.uid) {
                let drains = self.drains.clone();
                self.start(async move {
                    drains.reattach(&pod).await;
                    Done::Reattached(pod.uid)
                });
            }
        }
    }

    fn ask_extenders(&mut self, plan: &Plan) {
        let Some(extenders) = self.extenders.clone() else { return };
        for questions in self.answers.still_open(&plan.extender_questions, plan.time) {
            let (extenders, pods) =
                (extenders.clone(), questions.iter().map(|question| question.pod.uid).collect());
            self.start(async move { Done::Verdicts(pods, extenders.ask(questions).await) });
        }
    }

    fn ask_expander(&mut self, options: &[ExpanderOption]) {
        if std::mem::replace(&mut self.is_asking_expander, true) {
            return;
        }
        let (expander, options) = (self.expander.clone(), options.to_vec());
        self.start(async move {
            let offered = options.iter().map(|option| option.group.clone()).collect();
            let kept = match expander {
                Some(expander) => expander.best_options(options).await,
                None => None,
            };
            Done::Expanded(ExpanderAnswer { offered, kept })
        });
    }
}
