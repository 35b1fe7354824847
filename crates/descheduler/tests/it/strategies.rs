use bellows_descheduler::Obstacle;
use serde_json::{Value, json};

use crate::world::*;

fn ailing_pods() -> World {
    let mut world = World::new(&["a", "b"]);
    let ended =
        |reason, code| json!([{"state": {"terminated": {"reason": reason, "exitCode": code}}}]);
    let looping =
        json!([{"restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
    let completed = json!([{"type": "Ready", "reason": "PodCompleted", "lastTransitionTime": "2026-01-01T01:00:00Z"}]);
    let statuses = [
        (
            "looping",
            json!({"containerStatuses": looping, "initContainerStatuses": [{"restartCount": 3}]}),
        ),
        ("recovered", json!({"containerStatuses": [{"restartCount": 3}, {"restartCount": 2}]})),
        ("killed", json!({"phase": "Failed", "containerStatuses": ended("OOMKilled", 137)})),
        (
            "stillborn",
            json!({"phase": "Failed", "reason": "NodeAffinity", "initContainerStatuses": ended("Error", 1)}),
        ),
        ("done", json!({"phase": "Succeeded", "conditions": completed})),
        ("debugged", json!({"ephemeralContainerStatuses": ended("Error", 1)})),
    ];
    for (name, status) in statuses {
        world.pod(name, "a", 1, json!({"status": status}));
    }
    world
}

fn check(plugin: &str, cases: &[(Value, &[&str])]) {
    for (args, expected) in cases {
        assert_eq!(evicted(&ailing_pods().run(plugin, args.clone())), *expected, "{args}");
    }
}

#[test]
fn too_many_restarts() {
    check(
        "RemovePodsHavingTooManyRestarts",
        &[
            (json!({"podRestartThreshold": 5}), &["recovered"]),
            (json!({"podRestartThreshold": 6, "includingInitContainers": true}), &["looping"]),
            (json!({"podRestartThreshold": 1, "states": ["CrashLoopBackOff"]}), &["looping"]),
        ],
    );
}

#[test]
fn failed_pods() {
    check(
        "RemoveFailedPods",
        &[
            (json!({}), &["killed", "stillborn"]),
            (json!({"minPodLifetimeSeconds": 7201}), &[]),
            (json!({"excludeOwnerKinds": ["ReplicaSet"]}), &[]),
            (json!({"reasons": ["NodeAffinity"]}), &["stillborn"]),
            (json!({"reasons": ["Error", "OOMKilled"]}), &["killed"]),
            (json!({"exitCodes": [1], "includingInitContainers": true}), &["stillborn"]),
        ],
    );
}

#[test]
fn pod_lifetime() {
    let lasting = |it| json!({"conditions": [{"reason": "PodCompleted", "minTimeSinceLastTransitionSeconds": it}]});
    check(
        "PodLifeTime",
        &[
            (json!({"maxPodLifeTimeSeconds": 7200}), &[]),
            (
                json!({"maxPodLifeTimeSeconds": 7199, "states": ["Succeeded", "CrashLoopBackOff"]}),
                &["done", "looping"],
            ),
            (json!({"states": ["Error"]}), &[]),
            (json!({"states": ["Error"], "includingEphemeralContainers": true}), &["debugged"]),
            (json!({"exitCodes": [137], "ownerKinds": {"include": ["ReplicaSet"]}}), &["killed"]),
            (json!({"exitCodes": [137], "ownerKinds": {"exclude": ["ReplicaSet"]}}), &[]),
            (lasting(3600), &["done"]),
            (lasting(3601), &[]),
        ],
    );
}

#[test]
fn the_oldest_pod_goes_first() {
    let mut world = ailing_pods();
    world.pod("elder", "b", 1, json!({"metadata": {"creationTimestamp": "2025-01-01T00:00:00Z"}}));
    let result = world.run("PodLifeTime", json!({"maxPodLifeTimeSeconds": 1}));
    assert_eq!(&*result.evictions[0].pod.name, "elder");
}

#[test]
fn taints() {
    let mut world = World::new(&["clean"]);
    let taint =
        |effect| json!({"spec": {"taints": [{"key": "k", "value": "v", "effect": effect}]}});
    world.node("hard", taint("NoSchedule"));
    world.node("soft", taint("PreferNoSchedule"));
    world.pod("hard", "hard", 1, json!({}));
    world.pod("soft", "soft", 1, json!({}));
    world.pod("tolerant", "hard", 1, json!({"spec": {"tolerations": [{"operator": "Exists"}]}}));
    let cases: [(Value, &[&str]); 5] = [
        (json!({}), &["hard"]),
        (json!({"includePreferNoSchedule": true}), &["hard", "soft"]),
        (json!({"excludedTaints": ["k"]}), &[]),
        (json!({"includedTaints": ["k=v"]}), &["hard"]),
        (json!({"includedTaints": ["k=w"]}), &[]),
    ];
    for (args, expected) in cases {
        assert_eq!(evicted(&world.run(TAINTS, args.clone())), expected, "{args}");
    }
    let eviction = &world.run(TAINTS, json!({})).evictions[0];
    let message = "evicted from hard by profile all: it does not tolerate the taint k=v:NoSchedule; \
        its replacement should land on clean";
    assert_eq!((eviction.event().reason, &*eviction.event().message), (TAINTS, message));
}

#[test]
fn node_affinity_moves_a_pod_only_when_the_node_that_it_wants_has_room() {
    let term = json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": ["spot"]}]});
    let kinds = [
        ("requiredDuringSchedulingIgnoredDuringExecution", json!({"nodeSelectorTerms": [term]})),
        (
            "preferredDuringSchedulingIgnoredDuringExecution",
            json!([{"weight": 1, "preference": term}]),
        ),
    ];
    for (kind, rule) in kinds {
        let mut world = World::new(&["demand", "other", "spot"]);
        world.pod(
            "web",
            "demand",
            1,
            json!({"spec": {"affinity": {"nodeAffinity": {kind: rule}}}}),
        );
        let run = |world: &mut World| {
            world.run("RemovePodsViolatingNodeAffinity", json!({"nodeAffinityType": [kind]}))
        };
        assert_eq!(moves(&run(&mut world)), ["demand>spot"]);
        world.ballast("spot", 10);
        assert_eq!(obstacles(&run(&mut world)), [Obstacle::NoBetterNode]);
    }
}

#[test]
fn anti_affinity_leaves_the_most_important_rival_in_place() {
    let mut world = World::new(&["a", "b", "c", "d"]);
    let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "web"}}});
    let rule =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    for (name, priority) in [("web-1", 1), ("web-2", 9), ("web-3", 5)] {
        world.pod(name, "a", 1, json!({"spec": {"affinity": rule, "priority": priority}}));
    }
    let result = world.run("RemovePodsViolatingInterPodAntiAffinity", json!({}));
    assert_eq!(evicted(&result), ["web-1", "web-3"]);
    assert_eq!(moves(&result), ["a>b", "a>c"]);
}
