//! The arguments of built-in plugins.

use bellows_core::api::{self, or_default};
use bellows_core::pod::SpreadConstraint;
use bellows_core::{NodeSelector, NodeSelectorTerm, SelectorError, Sym};
use bellows_files::{Document, Error, did_you_mean};
use serde::Deserialize;

use super::file::{Fault, fault};
use super::{Profile, Strategy};

/// The arguments of all modelled plugins. No two of them give one name different types.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Args {
    #[serde(deserialize_with = "or_default")]
    ignored_resources: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    ignored_resource_groups: Vec<String>,
    scoring_strategy: Option<ScoringStrategy>,
    #[serde(deserialize_with = "or_default")]
    resources: Vec<Weighted>,
    #[serde(deserialize_with = "or_default")]
    added_affinity: api::NodeAffinity,
    hard_pod_affinity_weight: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    ignore_preferred_terms_of_existing_pods: bool,
    defaulting_type: Option<String>,
    #[serde(deserialize_with = "or_default")]
    default_constraints: Vec<api::TopologySpreadConstraint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScoringStrategy {
    #[serde(rename = "type")]
    kind: String,
    #[serde(deserialize_with = "or_default")]
    resources: Vec<Weighted>,
    #[serde(deserialize_with = "or_default")]
    requested_to_capacity_ratio: Ratio,
}

#[derive(Deserialize)]
struct Weighted {
    name: Sym,
    #[serde(default, deserialize_with = "or_default")]
    weight: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ratio {
    #[serde(deserialize_with = "or_default")]
    shape: Vec<Point>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Point {
    utilization: i64,
    score: i64,
}

/// Applies the plugin's arguments, if the document has any in `field`.
pub(super) fn configure(
    profile: &mut Profile,
    plugin: &str,
    document: &Document,
    field: &str,
) -> Result<(), Error> {
    let apply = match plugin {
        "NodeResourcesFit" => fit,
        "NodeResourcesBalancedAllocation" => balance,
        "NodeAffinity" => node_affinity,
        "InterPodAffinity" => pod_affinity,
        "PodTopologySpread" => spread,
        _ => return Ok(()),
    };
    let Some(args) = document.pick(field)? else { return Ok(()) };
    apply(profile, args)
        .map_err(|(inner, problem)| document.error(&format!("{field}.{inner}"), problem))
}

fn unknown(field: &str, value: &str, known: &[&str]) -> Fault {
    let hint = match did_you_mean(value, known.iter().copied()) {
        hint if hint.is_empty() => format!("; use {}", known.join(" or ")),
        hint => hint,
    };
    fault(field, format!("unknown value {value:?}{hint}"))
}

fn within(field: &str, value: i64, most: i64) -> Result<i64, Fault> {
    if (0..=most).contains(&value) {
        Ok(value)
    } else {
        Err(fault(field, format!("is {value}, and must be from 0 to {most}")))
    }
}

fn fit(profile: &mut Profile, args: Args) -> Result<(), Fault> {
    let fit = &mut profile.fit;
    fit.ignored = args.ignored_resources;
    fit.ignored_groups = args.ignored_resource_groups;
    let Some(scoring) = args.scoring_strategy else { return Ok(()) };
    fit.strategy = match scoring.kind.as_str() {
        "" | "LeastAllocated" => Strategy::LeastAllocated,
        "MostAllocated" => Strategy::MostAllocated,
        "RequestedToCapacityRatio" => Strategy::Ratio(shape(&scoring.requested_to_capacity_ratio)?),
        other => {
            let known = ["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"];
            return Err(unknown("scoringStrategy.type", other, &known));
        }
    };
    if !scoring.resources.is_empty() {
        let field = |at| format!("scoringStrategy.resources[{at}].weight");
        fit.resources = (scoring.resources.into_iter().enumerate())
            .map(|(at, it)| Ok((it.name, within(&field(at), it.weight, 100)?.max(1))))
            .collect::<Result<_, Fault>>()?;
    }
    Ok(())
}

fn shape(Ratio { shape }: &Ratio) -> Result<Vec<(i64, i64)>, Fault> {
    const FIELD: &str = "scoringStrategy.requestedToCapacityRatio.shape";
    if shape.is_empty() || !shape.is_sorted_by(|a, b| a.utilization < b.utilization) {
        return Err(fault(FIELD, "needs points of rising utilization"));
    }
    let point = |(at, it): (usize, &Point)| {
        let utilization = within(&format!("{FIELD}[{at}].utilization"), it.utilization, 100)?;
        Ok((utilization, 10 * within(&format!("{FIELD}[{at}].score"), it.score, 10)?))
    };
    shape.iter().enumerate().map(point).collect()
}

fn balance(profile: &mut Profile, args: Args) -> Result<(), Fault> {
    if !args.resources.is_empty() {
        profile.balanced_resources = args.resources.into_iter().map(|it| it.name).collect();
    }
    Ok(())
}

fn node_affinity(profile: &mut Profile, args: Args) -> Result<(), Fault> {
    let api::NodeAffinity { required, preferred } = &args.added_affinity;
    let problem = |error: SelectorError| fault("addedAffinity", error);
    profile.added_required =
        required.as_ref().map(NodeSelector::from_api).transpose().map_err(problem)?;
    profile.added_preferred = (preferred.iter())
        .map(|it| Ok((it.weight, NodeSelectorTerm::from_api(&it.preference)?)))
        .collect::<Result<_, _>>()
        .map_err(problem)?;
    Ok(())
}

fn pod_affinity(profile: &mut Profile, args: Args) -> Result<(), Fault> {
    profile.hard_affinity_weight =
        within("hardPodAffinityWeight", args.hard_pod_affinity_weight.unwrap_or(1), 100)?;
    profile.ignores_existing_preferences = args.ignore_preferred_terms_of_existing_pods;
    Ok(())
}

fn spread(profile: &mut Profile, args: Args) -> Result<(), Fault> {
    match (args.defaulting_type.as_deref(), args.default_constraints.is_empty()) {
        (None | Some("System"), true) => return Ok(()),
        // v1beta1 inferred List from the constraints.
        (None | Some("List"), _) => {}
        (Some("System"), false) => {
            return Err(fault("defaultConstraints", "need defaultingType: List"));
        }
        (Some(other), _) => {
            return Err(unknown("defaultingType", other, &["System", "List"]));
        }
    }
    profile.spreads_by_system_default = false;
    profile.default_spread = (args.default_constraints.iter())
        .map(|constraint| SpreadConstraint::from_api(constraint, &api::StringMap::new()))
        .collect::<Result<_, _>>()
        .map_err(|problem| fault("defaultConstraints", problem))?;
    Ok(())
}
