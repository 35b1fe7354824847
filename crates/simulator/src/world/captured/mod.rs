//! Fills the world from a real cluster, and does for it what its controllers would.

mod budgets;
mod groups;
mod pods;

use bellows_core::Object;
use bellows_core::cluster::Status;
use bellows_planner::PriceSource;

pub(super) use budgets::CapturedBudget;

use super::World;
use crate::Capture;
use crate::report::EntryKind;

impl World {
    /// Nothing reacts yet, so that the first plan is made of exactly what was captured.
    pub(super) fn restore(&mut self, capture: &Capture) {
        capture.objects.iter().for_each(|object| self.put(object.clone()));
        self.restore_groups(capture);
        self.restore_pods(capture);
        for object in &capture.objects {
            if let Object::Budget(budget) = object {
                self.restore_budget(budget);
            }
        }
        let state = capture.memory.save();
        self.status = Some(Status { updated: String::new(), status: String::new(), state });
        let mut prices = capture.plan.groups.iter().filter_map(|group| group.price);
        if prices.any(|price| price.source == PriceSource::Estimate) {
            let text = "prices that no one gave are estimated from CPU, memory and GPUs";
            self.note(EntryKind::Notice, "", 1, text.to_owned());
        }
        self.take_sample();
    }
}
