//! Takes in what the controller has published in its status ConfigMap.

use bellows_controller::journal::Journal;
use bellows_core::Time;
use bellows_planner::{Cloud, Settings};

use super::World;
use crate::snapshot::restore_groups;

impl World {
    /// How the warning of a journal that cannot be read begins.
    pub const NO_JOURNAL: &str = "the autoscaler's history is left out";

    /// Takes in a saved journal, unless the text is empty.
    pub fn add_journal(&mut self, text: &str) {
        match Journal::load(text) {
            Ok(journal) => self.journal = Some(journal),
            Err(_) if text.is_empty() => {}
            Err(error) => self.warnings.push(format!("{}: {error}", Self::NO_JOURNAL)),
        }
    }

    /// The published node groups, with the nodes of this world.
    pub fn published_groups(
        &self,
        text: &str,
        settings: &Settings,
        now: Time,
    ) -> Result<Cloud, String> {
        restore_groups(text, self.nodes().map(|node| &node.provider_id), settings, now)
    }
}
