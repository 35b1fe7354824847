//! One entry of the journal. It is saved as `bellows history -o json` prints it, so fields may be
//! added, and none is removed or given another meaning.

use std::time::Duration;

use bellows_core::{Sym, Time, duration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::WorkloadPods;

const LONGEST_TEXT: usize = 600;
const MOST_WORKLOADS: usize = 30;

/// A decision or an incident.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "HistoryEntry")]
pub struct Entry {
    /// When, in RFC 3339. For a wait, when it ended.
    #[schemars(with = "String")]
    pub time: Time,
    /// What it is about.
    pub kind: EntryKind,
    /// What happened, to what, and why. It is for people, and may change.
    pub message: String,
    /// Why nodes go, such as `empty` or `drifted`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The node groups that it concerns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub groups: Vec<Sym>,
    /// The nodes that go, or some of those that the pods landed on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub nodes: Vec<Sym>,
    /// The pods that it concerns, for the 30 workloads that have the most.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<WorkloadPods>,
    /// How it turned out, once that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Ending>,
    /// The longest wait of its pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    /// Set if it stands for several like entries, which were merged to save space.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged: Option<Merged>,
}

/// What an entry is about.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[schemars(rename = "HistoryEntryKind", transform = bellows_schema::open)]
pub enum EntryKind {
    /// The autoscaler began to lead.
    Started,
    /// It stopped.
    Stopped,
    /// It asked the cloud for nodes.
    ScaleUp,
    /// Nodes that the cloud had accepted to add did not come.
    ScaleUpFailed,
    /// Pending pods got no node.
    NoScaleUp,
    /// Pending pods were scheduled, or were deleted first.
    Wait,
    /// It began to replace nodes.
    Replacement,
    /// It drained and deleted a node.
    ScaleDown,
    /// It gave up instances that never became nodes.
    Cleanup,
    /// The descheduler policy evicted a pod.
    Descheduled,
    /// Node groups could not be read.
    CloudOutage,
    /// A later release wrote it.
    #[default]
    #[serde(other)]
    Other,
}

/// How something turned out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "HistoryOutcome")]
pub struct Ending {
    /// When, in RFC 3339.
    #[schemars(with = "String")]
    pub time: Time,
    /// Whether it is known to have failed.
    pub failed: bool,
    /// The same in words.
    pub message: String,
}

/// A pod's wait, from its creation. The four parts add up to `seconds`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PodWait")]
pub struct Wait {
    /// The whole wait.
    pub seconds: f64,
    /// The seconds in which no node was on its way for the pod.
    pub deciding: f64,
    /// The seconds from a request for nodes until an instance ran, or the request failed.
    pub cloud: f64,
    /// The seconds from then until its node could run pods.
    pub booting: f64,
    /// The seconds that the scheduler took to refuse the pod, and later to bind it.
    pub scheduling: f64,
    /// Why the pod got no node at first, if it did not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

/// The entries that one stands for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "MergedEntries")]
pub struct Merged {
    /// How many.
    pub entries: u32,
    /// The time of the last, in RFC 3339.
    #[schemars(with = "String")]
    pub until: Time,
}

impl Entry {
    /// An entry that names no group, node or pod.
    pub fn new(time: Time, kind: EntryKind, message: impl Into<String>) -> Self {
        Self { time, kind, message: message.into(), ..Self::default() }
    }

    /// Whether it still waits for its outcome.
    pub fn is_open(&self) -> bool {
        matches!(self.kind, EntryKind::ScaleUp | EntryKind::ScaleDown | EntryKind::CloudOutage)
            && self.outcome.is_none()
            && self.merged.is_none()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.outcome.as_ref().is_some_and(|it| it.failed)
    }

    /// When it began and ended, as far as is known.
    pub fn span(&self) -> (Time, Time) {
        let waited = self.wait.as_ref().map_or(Duration::ZERO, |it| length(it.seconds));
        let ends =
            [self.outcome.as_ref().map(|it| it.time), self.merged.as_ref().map(|it| it.until)];
        (self.time - waited, ends.into_iter().flatten().fold(self.time, Time::max))
    }

    /// What follows the message, in lines for people.
    pub fn details(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(wait) = &self.wait {
            lines.push(wait.split());
            lines.extend(wait.why.iter().map(|why| format!("no node at first: {why}")));
        }
        match (&self.outcome, &self.merged) {
            (_, Some(Merged { entries, until })) => lines.push(format!(
                "{entries} entries over {} were merged to save space",
                rounded(until.since(self.time))
            )),
            (Some(Ending { time, message, .. }), None) => {
                lines.push(format!("after {}: {message}", rounded(time.since(self.time))));
            }
            (None, None) if self.is_open() => lines.push("still under way".to_owned()),
            (None, None) => {}
        }
        lines
    }

    /// Messages quote the cloud and the cluster, which may say any amount.
    pub(super) fn shortened(mut self) -> Self {
        let outcome = self.outcome.as_mut().map(|it| &mut it.message);
        let why = self.wait.as_mut().and_then(|it| it.why.as_mut());
        for text in [Some(&mut self.message), outcome, why].into_iter().flatten() {
            if text.len() > LONGEST_TEXT {
                text.truncate(text.floor_char_boundary(LONGEST_TEXT - 3));
                *text += "...";
            }
        }
        self.workloads.truncate(MOST_WORKLOADS);
        self
    }
}

impl Wait {
    /// `deciding 1s, the cloud 1m30s, booting 20s, scheduling 200ms`.
    pub(crate) fn split(&self) -> String {
        let [deciding, cloud, booting, scheduling] =
            [self.deciding, self.cloud, self.booting, self.scheduling]
                .map(|it| rounded(length(it)));
        format!(
            "deciding {deciding}, the cloud {cloud}, booting {booting}, scheduling {scheduling}"
        )
    }

    pub(crate) fn total(&self) -> String {
        rounded(length(self.seconds))
    }
}

fn length(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

/// To the second, or to a tenth below one.
pub(crate) fn rounded(length: Duration) -> String {
    let step = if length < Duration::from_secs(1) { 100 } else { 1000 };
    let millis = (length.as_millis() + step / 2) / step * step;
    duration::format(Duration::from_millis(millis.try_into().unwrap_or(u64::MAX)))
}
