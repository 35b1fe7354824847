//! The snapshot file: everything that a plan depends on, with the objects last, one a line.

mod cloud;
mod interruptions;
mod published;
mod tape;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::sync::Arc;

use bellows_controller::Preview;
use bellows_core::extender::{Verdict, Verdicts};
use bellows_core::{Sym, Time, Uid};
use bellows_files::{Document, Error};
use bellows_planner::{Cloud, ExpanderAnswer, PlannerState};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use cloud::SavedCloud;
pub use published::publish_groups;
pub(crate) use published::restore_groups;
pub use tape::Tape;
use usage::SavedUsage;

use crate::API_VERSION;

/// A snapshot, less its objects.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    api_version: String,
    kind: String,
    /// When it was taken.
    pub time: Time,
    /// The API server's version; empty if it is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubernetes_version: String,
    /// The flags that its plan was made under, each as `name=value`. One that names a file or a URL
    /// has no value, or the file's contents if the autoscaler published them.
    #[serde(default)]
    pub flags: Vec<String>,
    #[serde(default)]
    pub(crate) assumptions: Vec<String>,
    /// The resources that could not be listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) forbidden: Vec<String>,
    /// The planner's state, which has a version of its own.
    state: String,
    /// The journal, which has one too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) history: String,
    cloud: SavedCloud,
    /// What the provider's own code said.
    #[serde(default)]
    pub provider: Tape,
    #[serde(default)]
    verdicts: Vec<SavedVerdict>,
    expander: Option<SavedChoice>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    descheduling_verdicts: Vec<SavedVerdict>,
    #[serde(default, skip_serializing_if = "is_default")]
    usage: SavedUsage,
    #[serde(rename = "items", skip_serializing)]
    _items: IgnoredAny,
}

/// One answer of scheduler extenders, and the pods that share it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SavedVerdict {
    pods: Vec<Uid>,
    unavailable: Option<Sym>,
    /// Each node's refusal, if any.
    nodes: BTreeMap<Sym, Option<Sym>>,
}

#[derive(Serialize, Deserialize)]
struct SavedChoice {
    offered: Vec<Sym>,
    kept: Option<Vec<Sym>>,
}

impl Recording {
    /// Records what `preview` has just planned from.
    pub fn new(
        preview: &Preview,
        cloud: &Cloud,
        provider: Tape,
        flags: Vec<String>,
        kubernetes_version: String,
    ) -> Self {
        let choice = preview.expander_answer.clone();
        Self {
            api_version: API_VERSION.to_owned(),
            kind: "Snapshot".to_owned(),
            time: preview.now,
            kubernetes_version,
            flags,
            assumptions: Vec::new(),
            forbidden: Vec::new(),
            state: preview.state.save(),
            history: String::new(),
            cloud: SavedCloud::new(cloud, &preview.provider, &preview.snapshot),
            provider,
            verdicts: save_verdicts(&preview.verdicts),
            expander: choice.map(|ExpanderAnswer { offered, kept }| SavedChoice { offered, kept }),
            descheduling_verdicts: save_verdicts(&preview.pass_verdicts),
            usage: SavedUsage::new(&preview.usage),
            _items: IgnoredAny,
        }
    }

    pub(crate) fn read(document: &Document) -> Result<Self, Error> {
        let recording: Self = document.decode()?;
        PlannerState::load(&recording.state)
            .map_err(|error| document.error("state", error.to_string()))?;
        Ok(recording)
    }

    /// Gives `preview` the recorded state and answers, and returns the recorded cloud.
    pub fn restore(&self, preview: &mut Preview) -> Cloud {
        preview.state = PlannerState::load(&self.state).unwrap_or_default();
        preview.expander_answer = (self.expander.as_ref())
            .map(|it| ExpanderAnswer { offered: it.offered.clone(), kept: it.kept.clone() });
        preview.verdicts = restore_verdicts(&self.verdicts);
        preview.pass_verdicts = restore_verdicts(&self.descheduling_verdicts);
        preview.usage = self.usage.restore();
        self.cloud.restore(self.time, &preview.settings.planner)
    }

    /// Writes the file, with the text of each object.
    pub(crate) fn write<'a>(
        mut self,
        assumptions: &[String],
        objects: impl Iterator<Item = &'a str>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.assumptions = assumptions.to_vec();
        let head = serde_json::to_string_pretty(&self)?;
        write!(out, "{},\n  \"items\": [", head.strip_suffix("\n}").unwrap_or(&head))?;
        for (index, object) in objects.enumerate() {
            write!(out, "{}\n    {object}", if index == 0 { "" } else { "," })?;
        }
        writeln!(out, "\n  ]\n}}")?;
        out.flush()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn restore_verdicts(saved: &[SavedVerdict]) -> Verdicts {
    let mut verdicts = Verdicts::default();
    for saved in saved {
        let nodes = saved.nodes.clone().into_iter();
        let nodes = nodes.map(|(node, refusal)| (node, refusal.map_or(Ok(()), Err))).collect();
        let verdict = saved.unavailable.clone().map_or(Verdict::Nodes(nodes), Verdict::Unavailable);
        let verdict = Arc::new(verdict);
        verdicts.extend(saved.pods.iter().map(|pod| (*pod, verdict.clone())));
    }
    verdicts
}

fn save_verdicts(verdicts: &Verdicts) -> Vec<SavedVerdict> {
    let (mut saved, mut places) = (Vec::new(), HashMap::new());
    for (pod, verdict) in verdicts.iter().collect::<BTreeMap<_, _>>() {
        let place = *places.entry(Arc::as_ptr(verdict)).or_insert_with(|| {
            let mut entry = SavedVerdict::default();
            match &**verdict {
                Verdict::Unavailable(why) => entry.unavailable = Some(why.clone()),
                Verdict::Nodes(nodes) => (entry.nodes)
                    .extend(nodes.iter().map(|(node, it)| (node.clone(), it.clone().err()))),
            }
            saved.push(entry);
            saved.len() - 1
        });
        saved[place].pods.push(*pod);
    }
    saved
}
