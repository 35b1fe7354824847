//! The output of `bellows history`. Its JSON is stable, as the plan's is.

use bellows_controller::journal::{Entry, Journal};
use bellows_core::Time;
use bellows_files::printable;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

use super::filter::Selection;

/// What the autoscaler decided, why, and how that turned out.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryDocument {
    /// `bellows/v1`.
    api_version: String,
    /// `History`.
    kind: String,
    /// The time of the journal's oldest entry, in RFC 3339.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    begins: Option<Time>,
    /// How many entries the journal has dropped for lack of space.
    dropped: u64,
    /// Whether some entries name only the workload of the pod that was asked about.
    by_workload: bool,
    /// The entries that match, oldest first.
    entries: Vec<Entry>,
}

impl HistoryDocument {
    pub(super) fn new(journal: &Journal, selection: Selection<'_>) -> Self {
        Self {
            api_version: "bellows/v1".to_owned(),
            kind: "History".to_owned(),
            begins: journal.entries().next().map(|it| it.time),
            dropped: journal.dropped,
            by_workload: selection.is_by_workload,
            entries: selection.entries.into_iter().cloned().collect(),
        }
    }

    pub(super) fn text(&self, zone: &TimeZone) -> String {
        let local = |time: Time, format| {
            time.timestamp().to_zoned(zone.clone()).strftime(format).to_string()
        };
        let mut text = String::new();
        for entry in &self.entries {
            let time = local(entry.time, "%Y-%m-%d %H:%M:%S");
            text += &format!("{time}  {}\n", printable(&entry.message));
            for line in entry.details() {
                text += &format!("{:width$}    {}\n", "", printable(&line), width = time.len());
            }
        }
        text += if self.entries.is_empty() { "No entry matches.\n" } else { "\n" };
        if self.by_workload {
            text += "An entry names only some pods, so those about this pod's workload are shown too.\n";
        }
        if let Some(begins) = self.begins {
            text += &format!("The journal begins at {}.\n", local(begins, "%Y-%m-%d %H:%M:%S %Z"));
        }
        if self.dropped > 0 {
            text += &format!("Entries dropped for lack of space: {}.\n", self.dropped);
        }
        text
    }
}
