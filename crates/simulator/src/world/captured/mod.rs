//! Fills the world from a real cluster, and does for it what its controllers would.
//!
//! An unready node stays so, unless it is young. A budget allows what it did, less the pods that it
//! has lost since. No volume claim gets bound, and no request or Volcano Job makes pods. The
//! provider's drift, holds and notices stay as they were.
//!
//! Where the snapshot has no answer, extenders accept, the gRPC expander keeps every group, and a
//! plugin that needs measured usage evicts nothing.

mod budgets;
mod claims;
mod expander;
mod groups;
mod pods;
mod usage;
mod verdicts;

use std::collections::{BTreeMap, HashMap};

use bellows_core::cluster::Status;
use bellows_core::{Object, ObjectKey, Sym, Uid};
use bellows_planner::{ExpanderAnswer, PriceSource};
use serde_json::Value;

pub(super) use budgets::CapturedBudget;
use usage::RecordedUsage;
use verdicts::RecordedVerdicts;

use super::World;
use crate::Capture;
use crate::report::EntryKind;

/// What outside services said, ready to be asked again.
#[derive(Default)]
pub(super) struct Recorded {
    verdicts: RecordedVerdicts,
    choice: Option<ExpanderAnswer>,
    usage: RecordedUsage,
    /// The captured pod that each later one stands in for.
    ancestors: HashMap<Uid, Uid>,
    /// How each instance has drifted.
    pub(super) drifted: HashMap<Sym, Sym>,
    /// The specs of the ResourceClaimTemplates, if the capture shows them only through their claims.
    pub(super) claim_templates: BTreeMap<ObjectKey, Value>,
}

impl Recorded {
    fn ancestor(&self, pod: Uid) -> Uid {
        self.ancestors.get(&pod).copied().unwrap_or(pod)
    }
}

impl World {
    /// Nothing reacts yet, so that the first plan is made of exactly what was captured.
    pub(super) fn restore(&mut self, capture: &Capture) {
        capture.objects.iter().for_each(|object| self.put(object.clone()));
        capture.objects.iter().for_each(|object| self.note_slice(object));
        self.restore_groups(capture);
        self.restore_pods(capture);
        self.restore_notices(capture);
        self.infer_claim_templates();
        self.compare_nodes();
        self.observe_demand();
        for object in &capture.objects {
            if let Object::Budget(budget) = object {
                self.restore_budget(budget);
            }
        }
        self.recorded.verdicts = RecordedVerdicts::new(capture);
        self.recorded.choice.clone_from(&capture.answers.expander_answer);
        self.restore_usage(&capture.answers.usage);
        let state = capture.state.save();
        self.status = Some(Status { state, ..Status::default() });
        let mut prices = capture.plan.groups.iter().filter_map(|group| group.price);
        if prices.any(|price| price.source == PriceSource::Estimate) {
            let text = "prices that no one gave are estimated from CPU, memory and GPUs";
            self.note(EntryKind::Notice, "", 1, text.to_owned());
        }
        self.take_sample();
    }

    /// Tells the timeline what is taken for granted, the first time that the topic comes up.
    fn assume(&mut self, topic: &str, text: impl FnOnce() -> String) {
        if self.recorder.is_news(format!("assumption {topic}"), "") {
            self.note(EntryKind::Assumed, "", 1, text());
        }
    }
}
