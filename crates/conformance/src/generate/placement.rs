//! Tolerations, affinities and spread constraints.

use serde_json::{Value, json};

use super::dice::Dice;
use super::nodes::{EFFECTS, TAINT_KEYS, TAINT_VALUES};
use super::{APPS, HOSTNAME, NAMESPACES, REGION, ZONE, ZONES, node_name};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const TOPOLOGY_KEYS: [&str; 5] = [HOSTNAME, ZONE, "rack", REGION, "pool"];

pub(super) fn tolerations(dice: &mut Dice) -> Value {
    dice.list(3, |dice| {
        let effect = dice.perhaps(50, &EFFECTS);
        match dice.number(0..=9) {
            0 => json!({"operator": "Exists", "effect": effect}),
            1 | 2 => json!({"key": "node.kubernetes.io/unschedulable", "effect": effect,
                "operator": dice.perhaps(70, &["Exists", "Equal"])}),
            3..=5 => json!({"key": dice.pick(&TAINT_KEYS), "operator": "Exists", "effect": effect}),
            _ => json!({"key": dice.pick(&TAINT_KEYS), "operator": dice.perhaps(50, &["Equal"]),
                "value": dice.pick(&TAINT_VALUES), "effect": effect}),
        }
    })
}

pub(super) fn node_selector(dice: &mut Dice) -> Value {
    json!({"pool": dice.perhaps(70, &["spot", "regular", ""]), ZONE: dice.perhaps(30, &ZONES)})
}

/// `required` and `preferred` are the chances of each kind of rule.
pub(super) fn node_affinity(dice: &mut Dice, required: u32, preferred: u32) -> Value {
    let weighted =
        |dice: &mut Dice| json!({"weight": dice.number(1..=100), "preference": node_term(dice)});
    json!({
        REQUIRED: dice.maybe(required, |dice| json!({"nodeSelectorTerms": dice.list(3, node_term)})),
        PREFERRED: dice.maybe(preferred, |dice| dice.list(3, weighted)),
    })
}

fn node_term(dice: &mut Dice) -> Value {
    let field = |dice: &mut Dice| json!({"key": "metadata.name", "operator": dice.pick(&["In", "NotIn"]), "values": [node_name(dice)]});
    json!({
        "matchExpressions": dice.maybe(85, |dice| dice.list(2, node_requirement)),
        "matchFields": dice.maybe(20, |dice| dice.list(2, field)),
    })
}

fn node_requirement(dice: &mut Dice) -> Value {
    match dice.number(0..=4) {
        0 => json!({"key": "generation", "operator": dice.pick(&["Gt", "Lt"]),
            "values": [dice.pick(&["0", "2", "3", "02", "10"])]}),
        1 => requirement(dice, "pool", &["spot", "regular", ""]),
        2 => requirement(dice, "rack", &["r0", "r1", "r2", "r3"]),
        _ => requirement(dice, ZONE, &ZONES),
    }
}

pub(super) fn requirement(dice: &mut Dice, key: &str, values: &[&str]) -> Value {
    let operator = dice.pick(&["In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"]);
    let values = operator.ends_with("In").then(|| dice.some(values, 2));
    json!({"key": key, "operator": operator, "values": values})
}

/// Often selects the pod's own app, as real rules do.
fn pod_selector(dice: &mut Dice, app: &str) -> Value {
    match dice.number(0..=19) {
        0 => Value::Null,
        1 => json!({}),
        2 => {
            json!({"matchExpressions": [requirement(dice, "apps.kubernetes.io/pod-index", &["0", "1"])]})
        }
        3..=5 => json!({"matchExpressions": [requirement(dice, "app", &APPS)]}),
        6 | 7 => json!({"matchLabels": {"app": app},
            "matchExpressions": [requirement(dice, "tier", &["front", "back"])]}),
        8..=11 => json!({"matchLabels": {"app": dice.pick(&APPS)}}),
        _ => json!({"matchLabels": {"app": app}}),
    }
}

/// Affinity or anti-affinity. `required` and `preferred` are the chances of each kind of rule.
pub(super) fn pod_affinity(dice: &mut Dice, app: &str, required: u32, preferred: u32) -> Value {
    let weighted = |dice: &mut Dice| json!({"weight": dice.number(1..=100), "podAffinityTerm": pod_term(dice, app)});
    json!({
        REQUIRED: dice.maybe(required, |dice| dice.list(2, |dice| pod_term(dice, app))),
        PREFERRED: dice.maybe(preferred, |dice| dice.list(2, weighted)),
    })
}

fn pod_term(dice: &mut Dice, app: &str) -> Value {
    let namespaces = |dice: &mut Dice| match dice.number(0..=2) {
        0 => json!({}),
        1 => json!({"matchLabels": {"kubernetes.io/metadata.name": dice.pick(&NAMESPACES).0}}),
        _ => json!({"matchExpressions": [requirement(dice, "team", &["red", "blue"])]}),
    };
    let mut term = json!({
        "labelSelector": pod_selector(dice, app),
        "topologyKey": dice.pick(&[HOSTNAME, HOSTNAME, HOSTNAME, ZONE, "rack", "rack", "pool"]),
        "namespaces": dice.maybe(20, |dice| json!(dice.some(&NAMESPACES.map(|it| it.0), 2))),
        "namespaceSelector": dice.maybe(25, namespaces),
    });
    if !term["labelSelector"].is_null() && dice.chance(25) {
        term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["revision"]);
    }
    term
}

pub(super) fn spread(dice: &mut Dice, app: &str, required: u32) -> Value {
    let keys = dice.some(&TOPOLOGY_KEYS, 2);
    let constraint = |key| {
        let (required, selector) = (dice.chance(required), pod_selector(dice, app));
        json!({
            "topologyKey": key,
            "maxSkew": dice.pick(&[1, 1, 1, 2, 3]),
            "whenUnsatisfiable": if required { "DoNotSchedule" } else { "ScheduleAnyway" },
            "minDomains": dice.perhaps(if required { 25 } else { 0 }, &[1, 2, 3, 4, 6, 30]),
            "nodeAffinityPolicy": dice.perhaps(40, &["Honor", "Ignore"]),
            "nodeTaintsPolicy": dice.perhaps(50, &["Honor", "Honor", "Ignore"]),
            "matchLabelKeys": dice.perhaps(if selector.is_null() { 0 } else { 25 }, &[["revision"]]),
            "labelSelector": selector,
        })
    };
    keys.into_iter().map(constraint).collect()
}
