use bellows_core::Kind;
use serde_json::{Value, json};

use crate::world::*;

fn label(world: &mut World, namespace: &str, env: &str) {
    world.add(&Kind::NAMESPACE, json!({"metadata": {"name": namespace, "labels": {"env": env}}}));
}

/// A pod to evict in each of three namespaces, which are labelled with their own names.
fn three_namespaces() -> World {
    let mut world = World::with_tainted_node();
    for name in ["prod", "dev", "test"] {
        label(&mut world, name, name);
        world.pod(name, "old", 1, json!({"metadata": {"namespace": name}}));
    }
    world
}

fn env(value: &str) -> Value {
    json!({"namespaceLabelSelector": {"matchLabels": {"env": value}}})
}

#[test]
fn two_evictors_evict_distinct_sets() {
    let expression = json!({"key": "env", "operator": "NotIn", "values": ["prod", "test"]});
    let neither = json!({"namespaceLabelSelector": {"matchExpressions": [expression]}});
    let profiles = [
        profile("one", TAINTS, json!({}), env("prod")),
        profile("two", TAINTS, json!({}), neither),
    ];
    let result = three_namespaces().plan(&mut descheduler(json!({"profiles": profiles})));
    let by_profile: Vec<_> =
        result.evictions.iter().map(|it| (&*it.profile, &*it.pod.name)).collect();
    assert_eq!(by_profile, [("one", "prod"), ("two", "dev")]);
}

#[test]
fn a_plugin_has_a_selector_of_its_own() {
    let mut world = three_namespaces();
    assert_eq!(evicted(&world.run(TAINTS, env("dev"))), ["dev"]);
    assert!(world.run_with(TAINTS, env("dev"), env("prod")).evictions.is_empty());
    assert_eq!(evicted(&world.run(TAINTS, json!({"namespaces": {"include": ["test"]}}))), ["test"]);
    assert_eq!(
        evicted(&world.run(TAINTS, json!({"namespaces": {"exclude": ["test"]}}))),
        ["dev", "prod"]
    );
}

#[test]
fn a_relabel_and_a_deletion_show_in_the_next_pass() {
    let mut world = three_namespaces();
    let running =
        &mut descheduler(json!({"profiles": [profile("p", TAINTS, json!({}), env("prod"))]}));
    assert_eq!(evicted(&world.plan(running)), ["prod"]);
    label(&mut world, "dev", "prod");
    label(&mut world, "prod", "retired");
    assert_eq!(evicted(&world.plan(running)), ["dev"]);
    world.remove(&Kind::NAMESPACE, "", "dev");
    assert!(world.plan(running).evictions.is_empty());
}

#[test]
fn each_profile_serves_its_own_pool_within_the_policys_nodes() {
    let mut world = World::new(&["spare"]);
    for (name, pool, tier) in [("a", "red", "1"), ("b", "blue", "1"), ("c", "blue", "2")] {
        world.node(
            name,
            merge(tainted("old"), merge(labelled("pool", pool), labelled("tier", tier))),
        );
        world.pod(name, name, 1, json!({}));
    }
    let pool = |name| {
        merge(
            profile(name, TAINTS, json!({}), json!({})),
            json!({"nodeSelector": format!("pool={name}")}),
        )
    };
    let policy = json!({"nodeSelector": "tier=1", "profiles": [pool("blue"), pool("red")]});
    let result = world.plan(&mut descheduler(policy));
    let by_profile: Vec<_> =
        result.evictions.iter().map(|it| (&*it.profile, &*it.pod.name)).collect();
    assert_eq!(by_profile, [("blue", "b"), ("red", "a")]);
}
