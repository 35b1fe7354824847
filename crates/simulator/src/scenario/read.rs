//! Reads a scenario, and says where it is wrong.

use std::io::Read;

use bellows_files::{Document, decode_text};

use super::{Scenario, Version};

/// A scenario cannot be used.
pub type ScenarioError = bellows_files::Error;

impl Scenario {
    /// Reads YAML or JSON, in UTF-8 or UTF-16. `file` names it in errors.
    pub fn parse(file: &str, source: impl Read) -> Result<Self, ScenarioError> {
        let document = Document::parse(file, &decode_text(file, source)?)?;
        if document.text("kind") == "Snapshot" {
            return Err(document.error("kind", "this is a snapshot: give it with -f"));
        }
        let scenario = Self::decode(&document)?;
        if document.root().get("nodeGroups").is_none() {
            let message = "is missing: list the groups, or give a dump or a snapshot with -f";
            return Err(document.error("nodeGroups", message));
        }
        scenario.validate().map_err(|it| document.error(&it.field, it.message))?;
        Ok(scenario)
    }

    pub(super) fn decode(document: &Document) -> Result<Self, ScenarioError> {
        // Another version's fields would only give misleading errors, so this comes first.
        document.pick::<Version>("apiVersion")?;
        Ok(Self { origin: document.error("flags", ""), ..document.decode()? })
    }

    /// An error that points at the scenario's flags, for whoever finds them wrong.
    pub fn flags_error(&self, message: String) -> ScenarioError {
        ScenarioError { message, ..self.origin.clone() }
    }
}
