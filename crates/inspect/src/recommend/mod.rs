//! Changes that would save money, each proved by the planner: its plans are carried out in memory,
//! with the change and without. The JSON is stable, like the plan's.

mod edit;
mod effects;
mod pins;
mod search;
mod shapes;
mod text;
mod trial;
mod wording;

use bellows_controller::Preview;
use bellows_core::Sym;
use bellows_planner::{Cloud, Plan, Settings};
use bellows_scheduling::Snapshot;
use schemars::JsonSchema;
use serde::Serialize;

use crate::API_VERSION;
use crate::cost::Units;
use crate::report::counted;
use search::{Finding, Search};
use trial::Outcome;

/// The cluster to make recommendations for.
pub struct Basis<'a> {
    /// Its objects.
    pub snapshot: &'a Snapshot,
    /// Its groups.
    pub cloud: &'a Cloud,
    /// Its plan.
    pub plan: &'a Plan,
    /// The settings of that plan.
    pub settings: &'a Settings,
    /// Makes a copy of what the plan was made from.
    pub copy: &'a dyn Fn() -> Preview<'a>,
    /// What was taken for granted where the input was silent.
    pub assumptions: &'a [String],
}

/// Changes that would save money. Every amount is for an hour.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecommendationsDocument {
    /// `bellows/v1`.
    api_version: String,
    /// `Recommendations`.
    kind: String,
    /// When it was made, in RFC 3339.
    pub time: String,
    /// The bill now.
    pub hourly: f64,
    /// The bill once the autoscaler has done what it would anyway. Savings are counted from this.
    pub baseline: f64,
    /// Whether any price behind those two is an estimate, or is missing.
    pub estimated: bool,
    /// The largest saving first. Each is proved by itself, so two may save less than their sum.
    pub recommendations: Vec<Recommendation>,
    /// How many candidates were tried.
    pub tried: usize,
    /// How many were not, for want of effort.
    pub untried: usize,
    /// What the figures leave out, or should not be taken for.
    pub notes: Vec<String>,
    /// What was taken for granted where the input was silent.
    pub assumptions: Vec<String>,
}

/// One or more changes, and what they save together.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recommendation {
    /// What to do, in one line.
    pub summary: String,
    /// How much less than the baseline the bill then is.
    pub saving: f64,
    /// Whether any price behind that is an estimate.
    pub estimated: bool,
    /// How many more pods the autoscaler evicts than in the baseline.
    pub evictions: usize,
    /// Whether the cluster came to rest, with the changes and without. If not, the nodes that were
    /// still unneeded count as gone.
    pub at_rest: bool,
    /// The nodes that go, and that the baseline keeps.
    pub nodes: Vec<String>,
    /// The groups that end at another size than in the baseline.
    pub groups: Vec<Resize>,
    /// All of them are needed.
    pub changes: Vec<Change>,
    /// What the saving should not be taken for.
    pub notes: Vec<String>,
}

/// The size at which a group ends.
#[derive(Serialize, JsonSchema)]
pub struct Resize {
    /// The group.
    pub name: String,
    /// In the baseline.
    pub from: u32,
    /// With the changes.
    pub to: u32,
}

/// One exact change. It has a command, a flag or YAML.
#[derive(Default, Serialize, JsonSchema)]
pub struct Change {
    /// What kind of change it is. More values may be added.
    #[schemars(extend("x-extensible-enum" = [
        "DisruptionBudget", "PodAnnotation", "LocalVolume", "NodeAnnotation", "MinSize",
        "NodeBudget", "Consolidation", "ScaleDown", "MachineShape",
    ]))]
    pub reason: &'static str,
    /// What it does.
    pub description: String,
    /// A command for a POSIX shell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// A flag of the autoscaler, as one argument with no quotes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flag: Option<String>,
    /// A NodeGroups file that describes a group to create, or a part of the `--config` file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub yaml: Option<String>,
    /// What it could cost, besides the evictions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<String>,
}

impl RecommendationsDocument {
    /// Tries the most promising changes. The work grows with `effort`, and not with the cluster.
    pub fn new(basis: &Basis, effort: f64) -> Self {
        let search = Search::run(basis, effort);
        let (bill, baseline) = (&basis.plan.cluster.bill, &search.baseline);
        let recommend = |finding| Recommendation::new(finding, baseline, basis);
        Self {
            api_version: API_VERSION.to_owned(),
            kind: "Recommendations".to_owned(),
            time: basis.plan.time.to_string(),
            hourly: Units::of(bill.hourly()).amount(),
            baseline: Units::of(baseline.hourly()).amount(),
            estimated: bill.is_estimated() || baseline.groups.values().any(|it| it.estimated),
            recommendations: search.findings.iter().map(recommend).collect(),
            tried: search.tried,
            untried: search.untried,
            notes: notes(&search, basis.plan, effort),
            assumptions: basis.assumptions.to_vec(),
        }
    }
}

fn notes(search: &Search, plan: &Plan, effort: f64) -> Vec<String> {
    let mut notes = Vec::new();
    if !plan.cluster.healthy {
        notes.push("Too many nodes are unready, so no change would remove one now.".to_owned());
    }
    if search.findings.len() > 1 {
        notes.push("Each is proved by itself. Together they may save less than their sum.".into());
    }
    let more = format!("--effort={}", effort * 4.0);
    if search.untried > 0 {
        notes.push(format!(
            "{} went untried, to bound the time that this takes. To try more, give {more}.",
            counted(search.untried, "candidate"),
        ));
    }
    if !search.baseline.at_rest || search.findings.iter().any(|it| !it.outcome.at_rest) {
        notes.push(format!(
            "Not every trial was followed to its end. Where one was cut short, the nodes that the \
             planner had found unneeded count as gone. To follow them further, give {more}."
        ));
    }
    notes
}

impl Recommendation {
    fn new(finding: &Finding, baseline: &Outcome, basis: &Basis) -> Self {
        let Finding { edits, outcome, saving, .. } = finding;
        let changes: Vec<_> = edits.iter().map(|edit| wording::of(edit, basis)).collect();
        let descriptions: Vec<_> = changes.iter().map(|it| it.description.as_str()).collect();
        let (mut groups, mut sources) = (Vec::new(), Vec::new());
        for (name, after) in &outcome.groups {
            let before = baseline.groups.get(name).copied().unwrap_or_default();
            let is_imagined = !baseline.groups.contains_key(name);
            if Units::of(before.hourly) != Units::of(after.hourly) {
                sources.push(before.estimated || after.estimated || is_imagined);
            }
            if before.size != after.size {
                groups.push(Resize { name: name.to_string(), from: before.size, to: after.size });
            }
        }
        let mut notes = Vec::new();
        if sources.contains(&true) && sources.contains(&false) {
            notes.push("The saving mixes estimated prices with real ones.".to_owned());
        }
        notes.extend(finding.without_shape.map(|part| {
            format!("Consolidation alone saves {:.4} of this.", Units::of(part).amount())
        }));
        let gone = outcome.gone_unlike(baseline).filter(|it| basis.snapshot.node_id(it).is_some());
        Self {
            summary: text::sentence(&descriptions),
            saving: Units::of(*saving).amount(),
            estimated: sources.contains(&true),
            evictions: outcome.evictions.saturating_sub(baseline.evictions),
            at_rest: outcome.at_rest && baseline.at_rest,
            nodes: gone.map(Sym::to_string).collect(),
            groups,
            changes,
            notes,
        }
    }
}

impl Change {
    /// The command, the flag or the YAML, as it would be typed.
    pub fn text(&self) -> String {
        let flag = self.flag.as_deref().map(wording::quoted);
        self.command.clone().or(flag).or_else(|| self.yaml.clone()).unwrap_or_default()
    }
}
