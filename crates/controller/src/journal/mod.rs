//! The journal: what the controller decided and how that turned out, saved beside its status.

mod entry;
mod thinning;
mod workloads;

use bellows_core::Time;
use serde::Deserialize;

pub(crate) use entry::rounded;
pub use entry::{Ending, Entry, EntryKind, Merged, Wait};
pub use workloads::WorkloadPods;
pub(crate) use workloads::{MOST_NAMES, counted, describe_pods, listed, workloads_of};

const VERSION: u32 = 1;
/// The most that it takes of the mebibyte that a ConfigMap holds.
pub const MAX_BYTES: usize = 256 << 10;

/// Decisions and their outcomes, oldest first.
#[derive(Debug, Clone, Default)]
pub struct Journal {
    lines: Vec<Line>,
    bytes: usize,
    /// How many entries were dropped for lack of space.
    pub dropped: u64,
    /// Tells the next leader which events about nodes need no repeating.
    pub(crate) node_events: Vec<u32>,
}

/// An entry with its JSON, so that saving the journal only copies text.
#[derive(Debug, Clone)]
struct Line {
    entry: Entry,
    json: String,
}

/// A saved journal that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JournalError {
    /// It is not what was saved.
    #[error("the journal is corrupt: {0}")]
    Corrupt(#[from] serde_json::Error),
    /// A later release wrote it.
    #[error("the journal has version {0}, and this release reads version {VERSION}")]
    UnknownVersion(u32),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: u32,
    #[serde(default)]
    dropped: u64,
    #[serde(default)]
    node_events: Vec<u32>,
    #[serde(default)]
    entries: serde_json::Value,
}

impl Line {
    fn new(entry: Entry) -> Self {
        Self { json: serde_json::to_string(&entry).unwrap_or_default(), entry }
    }

    /// With its separator.
    fn bytes(&self) -> usize {
        self.json.len() + 2
    }
}

impl Journal {
    /// Reads what [`save`](Self::save) wrote.
    pub fn load(text: &str) -> Result<Self, JournalError> {
        let stored: Stored = serde_json::from_str(text)?;
        if stored.version != VERSION {
            return Err(JournalError::UnknownVersion(stored.version));
        }
        let entries: Vec<Entry> = serde_json::from_value(stored.entries)?;
        let mut lines: Vec<_> = entries.into_iter().map(Line::new).collect();
        lines.sort_by_key(|line| line.entry.time);
        let bytes = lines.iter().map(Line::bytes).sum();
        Ok(Self { lines, bytes, dropped: stored.dropped, node_events: stored.node_events })
    }

    /// JSON with an entry on each line: the newest entries that fit in `room` bytes.
    pub fn save(&self, room: usize) -> String {
        let head = |dropped| {
            let events = serde_json::json!(self.node_events);
            format!(
                r#"{{"version":{VERSION},"dropped":{dropped},"nodeEvents":{events},"entries":["#
            )
        };
        let Some(mut room) = room.checked_sub(head(u64::MAX).len() + "\n]}".len()) else {
            return String::new();
        };
        let fits = |line: &&Line| room.checked_sub(line.bytes()).map(|left| room = left).is_some();
        let first = self.lines.len() - self.lines.iter().rev().take_while(fits).count();
        let mut text = head(self.dropped.saturating_add(first as u64));
        text.reserve(self.bytes + "\n]}".len());
        for (index, line) in self.lines[first..].iter().enumerate() {
            text += if index == 0 { "\n" } else { ",\n" };
            text += &line.json;
        }
        text + "\n]}"
    }

    /// The entries, oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.lines.iter().map(|line| &line.entry)
    }

    /// Adds an entry, and makes room for it if the journal is full.
    pub fn add(&mut self, entry: Entry) {
        let line = Line::new(entry.shortened());
        self.bytes += line.bytes();
        let place = self.lines.partition_point(|it| it.entry.time <= line.entry.time);
        self.lines.insert(place, line);
        self.thin();
    }

    /// Gives the oldest open decision that matches its outcome.
    pub(crate) fn end(&mut self, matches: impl Fn(&Entry) -> bool, outcome: Ending) {
        let mut open = self.lines.iter_mut().filter(|it| it.entry.is_open());
        let Some(line) = open.find(|it| matches(&it.entry)) else { return };
        let ended = Line::new(Entry { outcome: Some(outcome), ..line.entry.clone() }.shortened());
        self.bytes = self.bytes - line.bytes() + ended.bytes();
        *line = ended;
        self.thin();
    }

    /// Ends what the last leader left open.
    pub(crate) fn take_over(&mut self, now: Time) {
        let message = "the autoscaler stopped before it saved the outcome";
        for _ in 0..self.entries().filter(|it| it.is_open()).count() {
            self.end(|_| true, Ending { time: now, failed: false, message: message.to_owned() });
        }
    }
}
