//! The bill as a document, split so that its parts add up to it exactly. Its JSON is stable, like
//! the plan's.

mod notes;
mod rounding;
mod spreadsheet;
mod text;

use std::collections::HashMap;

pub use bellows_planner::cost::By;
use bellows_planner::cost::{Allocation, Charge, Payer};
use bellows_planner::{Plan, PriceSource};
use bellows_scheduling::Snapshot;
use schemars::JsonSchema;
use serde::Serialize;

use crate::API_VERSION;
pub(crate) use rounding::Units;

/// The month that clouds quote their prices for.
pub(crate) const HOURS_IN_A_MONTH: f64 = 730.0;
/// Stands for the value of a label that pods lack. No real value has brackets.
pub const NO_VALUE: &str = "(none)";

/// What the node groups cost, and who asks for it. Every amount is for an hour.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CostDocument {
    /// `bellows/v1`.
    api_version: String,
    /// `Cost`.
    kind: String,
    /// When it was made, in RFC 3339.
    pub time: String,
    /// What the bill is split by: `namespace`, `workload`, `group` or `label=KEY`.
    pub by: String,
    /// The bill, which is the sum of the parts and of what is idle.
    pub hourly: f64,
    /// Whether any price is an estimate from CPU, memory and GPUs, or is missing.
    pub estimated: bool,
    /// What pods request, the dearest part first.
    pub parts: Vec<Part>,
    /// What no pod requests.
    pub idle: Idle,
    /// The groups that have machines, and their prices.
    pub prices: Vec<GroupPrice>,
    /// What the figures leave out, or should not be taken for.
    pub notes: Vec<String>,
    /// What was taken for granted where the input was silent.
    pub assumptions: Vec<String>,
}

/// What some pods request.
#[derive(Serialize, JsonSchema)]
pub struct Part {
    /// A workload's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// A workload's kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The namespace, workload or group, or the label's value. The pods that lack the label have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// How many pods.
    pub pods: usize,
    /// What they cost.
    pub hourly: f64,
    /// Whether the price of any of their nodes is an estimate, or is missing.
    pub estimated: bool,
}

/// Room that no pod requests, and machines that have no node yet.
#[derive(Serialize, JsonSchema)]
pub struct Idle {
    /// What it costs in all.
    pub hourly: f64,
    /// Whether any price behind it is an estimate, or is missing.
    pub estimated: bool,
    /// The same for each group.
    pub groups: Vec<IdleGroup>,
}

/// What is idle in one group.
#[derive(Serialize, JsonSchema)]
pub struct IdleGroup {
    /// The group.
    pub name: String,
    /// What it costs.
    pub hourly: f64,
    /// Whether any price behind it is an estimate, or is missing.
    pub estimated: bool,
}

/// What one group costs, and who says so.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupPrice {
    /// The group.
    pub group: String,
    /// Its machines, with a node or without.
    pub machines: u32,
    /// What they cost together.
    pub hourly: f64,
    /// The price of its next node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_price: Option<f64>,
    /// Where that comes from. More values may be added.
    #[schemars(extend("x-extensible-enum" = ["Provider", "Config", "Estimate", "Unknown"]))]
    pub source: &'static str,
    /// Whether the price of any of its machines is an estimate, or is missing.
    pub estimated: bool,
}

impl CostDocument {
    /// Splits the bill of a plan that was made from this snapshot.
    pub fn new(snapshot: &Snapshot, plan: &Plan, by: &By, assumptions: &[String]) -> Self {
        let (allocation, bill) = (Allocation::new(snapshot, plan), &plan.cluster.bill);
        let (total, groups) = (Units::of(bill.hourly()), &allocation.groups);
        // Each group is rounded first, so that every way to split the bill agrees on what is idle.
        let wholes = total.share(groups.iter().map(|it| it.requested.hourly + it.idle.hourly));
        let halves = (groups.iter().zip(&wholes))
            .map(|(it, whole)| whole.share([it.requested.hourly, it.idle.hourly].into_iter()));
        let (requested, idle): (Vec<_>, Vec<_>) = halves.map(|it| (it[0], it[1])).unzip();

        let mut parts: Vec<_> = if *by == By::Group {
            let charges = groups.iter().map(|it| (Payer::Named(it.id.clone()), it.requested));
            charges.zip(requested).map(Part::new).collect()
        } else {
            let charges = allocation.by(by);
            let amounts = Units::sum(&requested).share(charges.iter().map(|it| it.1.hourly));
            charges.into_iter().zip(amounts).map(Part::new).collect()
        };
        parts.sort_by(|a, b| b.hourly.total_cmp(&a.hourly));
        let idle_groups = groups.iter().zip(&idle).map(|(group, idle)| IdleGroup {
            name: group.id.to_string(),
            hourly: idle.amount(),
            estimated: group.idle.estimated,
        });
        Self {
            api_version: API_VERSION.to_owned(),
            kind: "Cost".to_owned(),
            time: plan.time.to_string(),
            by: name_of(by),
            hourly: total.amount(),
            estimated: bill.is_estimated(),
            notes: notes::about(snapshot, plan, by, &parts),
            parts,
            idle: Idle {
                hourly: Units::sum(&idle).amount(),
                estimated: bill.is_estimated(),
                groups: idle_groups.collect(),
            },
            prices: prices(plan, &allocation, &wholes),
            assumptions: assumptions.to_vec(),
        }
    }
}

fn name_of(by: &By) -> String {
    match by {
        By::Namespace => "namespace".to_owned(),
        By::Workload => "workload".to_owned(),
        By::Group => "group".to_owned(),
        By::Label(key) => format!("label={key}"),
    }
}

fn prices(plan: &Plan, allocation: &Allocation, wholes: &[Units]) -> Vec<GroupPrice> {
    let prices: HashMap<_, _> = plan.groups.iter().map(|it| (&it.id, it.price)).collect();
    let groups = allocation.groups.iter().zip(wholes).map(|(group, whole)| {
        let price = prices.get(&group.id).copied().flatten();
        GroupPrice {
            group: group.id.to_string(),
            machines: group.machines,
            hourly: whole.amount(),
            node_price: price.map(|price| Units::of(price.hourly).amount()),
            source: match price.map(|price| price.source) {
                Some(PriceSource::Provider) => "Provider",
                Some(PriceSource::Config) => "Config",
                Some(PriceSource::Estimate) => "Estimate",
                _ => "Unknown",
            },
            estimated: group.idle.estimated,
        }
    });
    groups.collect()
}

impl Part {
    fn new(((payer, charge), amount): ((Payer, Charge), Units)) -> Self {
        let (namespace, kind, name) = match payer {
            Payer::Named(name) => (None, None, Some(name)),
            Payer::Workload(it) => (Some(it.namespace), Some(it.kind), Some(it.name)),
            Payer::Unlabelled => (None, None, None),
        };
        let [namespace, kind, name] = [namespace, kind, name].map(|it| Some(it?.to_string()));
        let Charge { pods, estimated, .. } = charge;
        Self { namespace, kind, name, pods, hourly: amount.amount(), estimated }
    }

    /// Who pays, for people.
    pub fn title(&self) -> String {
        match (&self.kind, &self.namespace, self.name.as_deref()) {
            (Some(kind), Some(namespace), Some(name)) => format!("{kind} {namespace}/{name}"),
            (.., Some("")) => "(empty)".to_owned(),
            (.., name) => name.unwrap_or(NO_VALUE).to_owned(),
        }
    }
}
