//! Plans again from what a study has gathered. Nothing is read or asked a second time.

use bellows_controller::{Briefing, Preview, Settings};
use bellows_inspect::World;
use bellows_inspect::report::PlanDocument;
use bellows_planner::{Diagnosis, Input, Questions};
use bellows_scheduling::Snapshot;

use super::Study;

impl Study {
    /// A fresh copy of what the plan was made from, to change and to plan again, with `world` as the
    /// cluster. It has no descheduler policy.
    pub fn preview<'a>(&self, world: &World, settings: &'a Settings) -> Preview<'a> {
        let mut snapshot =
            Snapshot::new(self.snapshot.profiles().clone(), bellows_builder::filters());
        world.fill(&mut snapshot);
        let Briefing { verdicts, pass_verdicts, expander_answer, usage } = self.answers.clone();
        Preview {
            now: self.plan.time,
            settings,
            snapshot,
            provider: self.provider.clone(),
            state: self.state.clone(),
            verdicts,
            expander_answer,
            policy: None,
            usage,
            pass_verdicts,
        }
    }
}

impl Study {
    /// Asks the planner for all that stands in the way of some nodes and pods.
    pub fn diagnose(&mut self, questions: &Questions) -> Diagnosis {
        let settings = &self.options.config.controller;
        let input = Input {
            now: self.plan.time,
            settings: &settings.planner,
            namespace: &settings.namespace,
            provider: &self.provider,
            cloud: &self.cloud,
            drains: &[],
            verdicts: &self.answers.verdicts,
            expander_answer: self.answers.expander_answer.as_ref(),
        };
        bellows_planner::diagnose(&mut self.snapshot, &self.state, &input, &self.plan, questions)
    }

    pub fn document(&self) -> PlanDocument {
        PlanDocument::new(&self.plan, self.pass.as_ref(), &self.world.assumptions)
    }
}
