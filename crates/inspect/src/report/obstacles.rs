//! What keeps a pod off a node, or a group from growing, with the label or the amount at fault.

use bellows_core::{Node, Operator, Requirement, Resources, Sym};
use bellows_files::did_you_mean;
use bellows_planner::{self as planner, GroupFit};
use bellows_scheduling::{Gap, Mismatch};
use schemars::JsonSchema;
use serde::Serialize;

use super::ObstacleReason;
use super::remedies::{advice_on_obstacle, advice_on_refusal};

/// Why a group does not grow for a pod.
#[derive(Clone, Serialize, JsonSchema)]
pub(super) struct Obstacle {
    pub(super) group: String,
    pub(super) reason: ObstacleReason,
    pub(super) message: String,
    /// What would take it out of the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) advice: Option<String>,
    /// The resource of which a new node has too little.
    #[serde(skip_serializing_if = "Option::is_none")]
    shortage: Option<Shortage>,
    /// The label of a new node that does not match.
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<WrongLabel>,
}

/// Amounts of one resource, as Kubernetes quantities.
#[derive(Clone, Serialize, JsonSchema)]
struct Shortage {
    resource: String,
    /// What the pod requests.
    needed: String,
    /// What is left beside the pods of DaemonSets.
    free: String,
    /// The difference.
    short: String,
}

/// A label that is not as a pod or its volume requires.
#[derive(Clone, Serialize, JsonSchema)]
struct WrongLabel {
    key: String,
    /// As a label selector.
    required: String,
    /// Its value, unless the node lacks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    found: Option<String>,
}

impl Obstacle {
    pub(super) fn new(group: &str, why: &planner::Obstacle) -> Self {
        Self {
            group: group.to_owned(),
            reason: why.into(),
            message: why.to_string(),
            advice: advice_on_obstacle(group, why),
            shortage: None,
            label: None,
        }
    }

    /// A node that would not suit the pod is the deeper reason, so that comes before the limits.
    pub(super) fn all_of(GroupFit { group, fit, obstacles }: &GroupFit) -> Vec<Self> {
        let refused = fit.iter().flat_map(|fit| {
            fit.mismatches.iter().map(|it| Self::of_mismatch(group, it, &fit.node))
        });
        refused.chain(obstacles.iter().map(|why| Self::new(group, why))).collect()
    }

    fn of_mismatch(group: &str, mismatch: &Mismatch, node: &Node) -> Self {
        let Mismatch { refusal, gap } = mismatch;
        let mut obstacle = Self {
            message: describe(mismatch, node, "a new node"),
            advice: advice_on_refusal(group, refusal, gap.as_ref()),
            ..Self::new(group, &planner::Obstacle::Refused(refusal.clone()))
        };
        match gap {
            Some(Gap::Amount { resource, needed, free }) => {
                let [needed, free, short] =
                    [*needed, *free, needed - free].map(|it| Resources::format(resource, it));
                obstacle.shortage =
                    Some(Shortage { resource: resource.to_string(), needed, free, short });
            }
            Some(Gap::Label { required, found }) => {
                let (key, found) = (required.key.to_string(), found.as_ref().map(Sym::to_string));
                obstacle.label = Some(WrongLabel { key, required: as_selector(required), found });
            }
            None => {}
        }
        obstacle
    }
}

/// The scheduler's words, then the particulars. `called` is what the sentence calls the node.
pub(super) fn describe(Mismatch { refusal, gap }: &Mismatch, node: &Node, called: &str) -> String {
    match gap {
        None => refusal.to_string(),
        Some(Gap::Amount { resource, .. }) if *resource == "pods" => {
            format!("{refusal}: {called} runs at most {}", node.allocatable.pods)
        }
        Some(Gap::Amount { resource, needed, free }) => {
            let [needed, free, short] =
                [*needed, *free, needed - free].map(|it| amount(resource, it));
            format!(
                "{refusal}: the pod requests {needed} and {called} has {free} free, which is {short} short"
            )
        }
        Some(Gap::Label { required, found }) => {
            let (key, wanted) = (&required.key, as_selector(required));
            match found {
                Some(value) => {
                    format!("{refusal}: {wanted} is required, and {called} has {key}={value}")
                }
                None => {
                    let hint = did_you_mean(
                        key,
                        node.labels.iter().map(|it| it.0.as_str()).filter(|it| is_slip(key, it)),
                    );
                    format!("{refusal}: {wanted} is required, and {called} has no such label{hint}")
                }
            }
        }
    }
}

/// Whether two keys have so much in common that a long shared prefix is not all.
fn is_slip(given: &str, known: &str) -> bool {
    let [given, known] = [given, known].map(|key| key.rsplit('/').next().unwrap_or(key));
    !did_you_mean(given, [known]).is_empty()
}

fn as_selector(Requirement { key, operator, values }: &Requirement) -> String {
    let list = Vec::from_iter(values.iter().map(Sym::as_str)).join(", ");
    match (operator, values.len()) {
        (Operator::In, 1) => format!("{key}={list}"),
        (Operator::In, _) => format!("{key} in ({list})"),
        (Operator::NotIn, 1) => format!("{key}!={list}"),
        (Operator::NotIn, _) => format!("{key} notin ({list})"),
        (Operator::Exists, _) => key.to_string(),
        (Operator::DoesNotExist, _) => format!("!{key}"),
        (Operator::Gt, _) => format!("{key}>{list}"),
        (Operator::Lt, _) => format!("{key}<{list}"),
    }
}

/// A quantity that can be taken in at a glance: `28.1` for `28100m`, and `14.62Gi` for `15335424Ki`.
fn amount(resource: &str, amount: i64) -> String {
    let exact = Resources::format(resource, amount);
    let is_bytes = Resources::format(resource, 1 << 10) == "1Ki";
    let unit = [(40, "Ti"), (30, "Gi"), (20, "Mi")].into_iter().find(|it| amount >> it.0 > 0);
    match unit {
        _ if resource == "cpu" && amount > 1000 => (amount as f64 / 1000.0).to_string(),
        // Rounded down, so that what is free never looks enough.
        Some((shift, unit)) if is_bytes => {
            format!("{}{unit}", (amount as f64 / (1_i64 << shift) as f64 * 100.0).floor() / 100.0)
        }
        _ => exact,
    }
}
