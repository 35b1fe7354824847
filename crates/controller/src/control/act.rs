//! Makes a plan, and starts everything that it asks for.

use bellows_planner::{Drain, ExpanderAnswer, ExpanderOption, Plan, Removal, ScaleUp, Scope};
use futures::FutureExt;
use tokio::time::Instant;

use super::{Control, Done};
use crate::report::{events, logs};

impl Control {
    pub(super) fn plan_and_act(&mut self) {
        let (scope, began) = (self.pace.begin_plan(), Instant::now());
        let before = self.settings.dry_run.then(|| self.memory.clone().unwrap_or_default());
        let mut plan = self.decide(|snapshot, memory, input| {
            bellows_planner::plan(snapshot, memory, input, scope)
        });
        if scope == Scope::Everything {
            self.plan_descheduling(&mut plan);
        }
        self.pace.plan_took(began.elapsed());
        self.observer.planned(&plan, began.elapsed());
        self.ledger.learn_from(&plan);
        self.expander_answer = None;
        self.has_pending_pods = !plan.pending.is_empty();
        self.look_again = plan.look_again.map(|time| Instant::now() + time.since(plan.time));
        self.ask_extenders(&plan);
        if let Some(options) = &plan.expander_question {
            self.ask_expander(options);
        }
        // Every write follows from what comes after this.
        if let Some(before) = before {
            self.memory.get_or_insert_default().forget_decisions(before, &plan);
            return self.rehearsal.log(&plan);
        }

        logs::plan(&plan);
        events::of_plan(&plan, scope).into_iter().for_each(|event| self.cluster.record(event));
        plan.scale_ups.iter().for_each(|scale_up| self.start_scale_up(scale_up, &plan));
        plan.scale_down
            .iter()
            .flat_map(|it| &it.removals)
            .for_each(|removal| self.start_removal(removal));
        self.start_descheduling(&plan);
        self.start_cleanups(&plan);
        self.start_node_edits(&plan);
        self.saving.note(&plan);
        if scope == Scope::Everything || !plan.scale_ups.is_empty() || !plan.cleanups.is_empty() {
            self.save_state();
        }
    }

    fn start_scale_up(&mut self, scale_up: &ScaleUp, plan: &Plan) {
        self.ledger.increase_began(&scale_up.group, scale_up.count);
        let max_size = plan
            .groups
            .iter()
            .find(|group| group.id == scale_up.group)
            .map_or(0, |group| group.max_size);
        let (write, scale_up) =
            (self.writer.increase(&scale_up.group, scale_up.count), scale_up.clone());
        self.start(write.map(move |result| Done::Increased { scale_up, max_size, result }));
    }

    fn start_removal(&mut self, removal: &Removal) {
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

    fn start_cleanups(&mut self, plan: &Plan) {
        for cleanup in plan.cleanups.iter().cloned() {
            let count = cleanup.action.count();
            let write = self.writer.clean_up(&cleanup);
            self.start(write.map(move |result| Done::CleanedUp { cleanup, count, result }));
        }
    }

    fn start_node_edits(&mut self, plan: &Plan) {
        for (node, edit) in plan.node_edits.iter().cloned() {
            if self.editing.insert(node.uid) {
                let cluster = self.cluster.clone();
                self.start(async move {
                    let result = cluster.edit_node(&node.name, node.uid, edit).await.map(drop);
                    Done::Edited(node, edit, result)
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
