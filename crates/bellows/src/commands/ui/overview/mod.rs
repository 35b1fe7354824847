//! The page's data, which `-o json` prints. Fields and values may be added to it.

mod commands;
mod nodes;
mod pending;

use bellows_controller::journal::Entry;
use bellows_inspect::cost::{By, CostDocument};
use bellows_inspect::recommend::RecommendationsDocument;
use bellows_inspect::report::Explainer;
use bellows_page::Html;
use bellows_planner::{GroupReport, Plan, Questions};
use schemars::JsonSchema;
use serde::Serialize;

use super::explanations::Explanations;
use crate::commands::inspect::Study;
pub use commands::Command;
pub use nodes::{Node, NodeState};
pub use pending::Pending;

/// A cluster and its plan, as `bellows ui` shows them.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// `bellows/v1`.
    api_version: String,
    /// `Overview`.
    kind: String,
    /// When the plan was made, in RFC 3339.
    pub time: String,
    /// Whether a live cluster was read.
    pub live: bool,
    /// The files that were read.
    pub files: Vec<String>,
    /// What was passed over, or stops scaling.
    pub warnings: Vec<String>,
    /// What was taken for granted where the input was silent.
    pub assumptions: Vec<String>,
    pub groups: Vec<Group>,
    /// By group, zone and name.
    pub nodes: Vec<Node>,
    /// The pods that have no node, the most numerous first.
    pub pending: Vec<Pending>,
    /// What is under way, and then what this plan would begin.
    pub commands: Vec<Command>,
    /// What `bellows cost` prints by namespace, by workload and by group.
    pub cost: Vec<CostDocument>,
    /// What `bellows recommend` prints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommendations: Option<RecommendationsDocument>,
    /// The controller's journal, newest first. It is absent if none was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Vec<Entry>>,
}

/// A node group.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub name: String,
    pub min: u32,
    pub max: u32,
    /// The size that the cloud aims for.
    pub target: u32,
    /// Nodes that are on their way.
    pub upcoming: u32,
    /// Nodes that this plan would add.
    pub planned: u32,
    /// Until when it is not grown, after a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backed_off_until: Option<String>,
}

impl Overview {
    /// All but the recommendations, with the explanation of every group, node and pod.
    pub fn new(study: &mut Study) -> (Self, Html) {
        let diagnosis = study.diagnose(&Questions::everything(&study.snapshot));
        let Study { options, world, snapshot, plan, pass, .. } = &*study;
        let document = study.document();
        let explainer = Explainer::new(&document, snapshot, &diagnosis);
        let mut explanations = Explanations::default();
        for GroupReport { id, .. } in &plan.groups {
            explanations.add(&format!("group/{id}"), &explainer.group(id), &[], None);
        }
        let nodes = nodes::list(plan, snapshot, &explainer, &mut explanations);
        let pending = pending::list(plan, snapshot, &explainer, &mut explanations);
        let unhealthy = (!plan.cluster.healthy)
            .then(|| "too many nodes are unready, so nothing is scaled".to_owned());
        let cost = |by| CostDocument::new(snapshot, plan, &by, &[]);
        let overview = Self {
            api_version: "bellows/v1".to_owned(),
            kind: "Overview".to_owned(),
            time: plan.time.to_string(),
            live: options.is_live(),
            files: options.files.iter().map(|it| it.display().to_string()).collect(),
            warnings: unhealthy.into_iter().chain(study.warnings().cloned()).collect(),
            assumptions: world.assumptions.clone(),
            groups: plan.groups.iter().map(|it| Group::new(it, plan)).collect(),
            commands: commands::list(plan, pass.as_ref(), &nodes),
            nodes,
            pending,
            cost: [By::Namespace, By::Workload, By::Group].map(cost).into(),
            recommendations: None,
            timeline: world.journal.as_ref().map(|it| it.entries().rev().cloned().collect()),
        };
        (overview, explanations.into_html())
    }
}

impl Group {
    fn new(group: &GroupReport, plan: &Plan) -> Self {
        let scale_ups = plan.scale_ups.iter().filter(|it| it.group == group.id);
        Self {
            name: group.id.to_string(),
            min: group.min_size,
            max: group.max_size,
            target: group.target_size,
            upcoming: group.upcoming,
            planned: scale_ups.map(|it| it.count).sum(),
            backed_off_until: group.backoff.as_ref().map(|it| it.until.to_string()),
        }
    }
}
