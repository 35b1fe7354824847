//! The filter, driven as a snapshot drives it.

use bellows_core::pod::Detail;
use bellows_core::{Filter, Node, ObjectKey, Pod};
use bellows_placement_policy::{KIND, PlacementPolicyFilter};
use serde_json::{Value, json};

fn pod(namespace: &str, number: usize) -> Pod {
    let metadata =
        json!({"namespace": namespace, "name": format!("web-{number}"), "labels": {"app": "web"}});
    Pod::from_json(&json!({"metadata": metadata}), Detail::Compact)
}

fn node(pool: &str) -> Node {
    Node::from_json(&json!({"metadata": {"name": pool, "labels": {"pool": pool}}}))
}

fn strict(action: &str, size: Value) -> Value {
    json!({"weight": 100, "enforcementMode": "Strict",
        "podSelector": {"matchLabels": {"app": "web"}},
        "nodeSelector": {"matchLabels": {"pool": "spot"}},
        "policy": {"action": action, "targetSize": size}})
}

fn set(filter: &mut PlacementPolicyFilter, name: &str, spec: Value) {
    filter.object_changed(&ObjectKey::new(&KIND, "shop", name), Some(&json!({"spec": spec})));
}

/// Which of a spot and a regular node would take the pod.
fn allowed(filter: &PlacementPolicyFilter, pod: &Pod) -> [bool; 2] {
    ["spot", "regular"].map(|pool| filter.check(pod, &node(pool)).is_ok())
}

const SPOT: [bool; 2] = [true, false];
const REGULAR: [bool; 2] = [false, true];
const EITHER: [bool; 2] = [true, true];

/// Places waiting pods one by one, and counts those that went to spot.
fn on_spot(spec: Value, pods: usize) -> usize {
    let mut filter = PlacementPolicyFilter::default();
    let pods: Vec<Pod> = (0..pods).map(|number| pod("shop", number)).collect();
    pods.iter().for_each(|pod| filter.pod_added(pod, None));
    set(&mut filter, "split", spec);
    let goes_to_spot = |pod: &&Pod| {
        let [spot, regular] = allowed(&filter, pod);
        assert_ne!(spot, regular);
        filter.pod_added(pod, Some(&node(if spot { "spot" } else { "regular" })));
        spot
    };
    pods.iter().filter(goes_to_spot).count()
}

#[test]
fn the_target_is_a_count_or_a_percentage_rounded_down() {
    assert_eq!(on_spot(strict("Must", json!("40%")), 10), 4);
    assert_eq!(on_spot(strict("Must", json!("40%")), 9), 3);
    assert_eq!(on_spot(strict("MustNot", json!("40%")), 9), 6);
    assert_eq!(on_spot(strict("Must", json!(7)), 10), 7);
    assert_eq!(on_spot(strict("MustNot", json!(7)), 10), 3);
    assert_eq!(on_spot(strict("MustNot", json!(70)), 10), 0);
}

#[test]
fn a_trial_counts_until_it_is_undone() {
    let mut filter = PlacementPolicyFilter::default();
    set(&mut filter, "split", strict("Must", json!("50%")));
    let (first, second) = (pod("shop", 1), pod("shop", 2));
    filter.pod_added(&first, None);
    filter.pod_added(&second, None);
    filter.pod_added(&first, Some(&node("spot")));
    assert_eq!(allowed(&filter, &second), REGULAR);
    assert_eq!(allowed(&filter, &first), REGULAR, "a placed pod stands for its next replica");
    filter.pod_removed(&first, Some(&node("spot")));
    assert_eq!(allowed(&filter, &second), SPOT);
    filter.pod_removed(&first, None);
    assert_eq!(allowed(&filter, &second), REGULAR, "half of one pod rounds down to none");
}

#[test]
fn a_policy_governs_its_own_namespace_but_counts_pods_in_all() {
    let mut filter = PlacementPolicyFilter::default();
    set(&mut filter, "split", strict("Must", json!(1)));
    assert_eq!(allowed(&filter, &pod("shop", 1)), SPOT);
    assert_eq!(allowed(&filter, &pod("other", 1)), EITHER);
    filter.pod_added(&pod("other", 1), Some(&node("spot")));
    assert_eq!(allowed(&filter, &pod("shop", 1)), REGULAR);
}

#[test]
fn the_lowest_weight_governs_and_strict_wins_a_tie() {
    let mut filter = PlacementPolicyFilter::default();
    let lenient = |weight| {
        let mut spec = strict("Must", json!(0));
        (spec["weight"], spec["enforcementMode"]) = (json!(weight), json!("BestEffort"));
        spec
    };
    set(&mut filter, "split", strict("Must", json!("100%")));
    for (weight, expected) in [(101, SPOT), (100, SPOT), (99, EITHER)] {
        set(&mut filter, "lenient", lenient(weight));
        assert_eq!(allowed(&filter, &pod("shop", 1)), expected, "weight {weight}");
    }
    filter.object_changed(&ObjectKey::new(&KIND, "shop", "lenient"), None);
    assert_eq!(allowed(&filter, &pod("shop", 1)), SPOT);
}

#[test]
fn an_invalid_policy_refuses_its_pods_and_names_the_field() {
    let mut no_nodes = strict("Must", json!(1));
    no_nodes["nodeSelector"] = Value::Null;
    for (spec, field) in [(strict("Must", json!("many")), "targetSize"), (no_nodes, "nodeSelector")]
    {
        let mut filter = PlacementPolicyFilter::default();
        set(&mut filter, "split", spec);
        assert!(filter.check(&pod("shop", 1), &node("spot")).unwrap_err().contains(field));
        assert_eq!(allowed(&filter, &pod("other", 1)), EITHER);
    }
}
