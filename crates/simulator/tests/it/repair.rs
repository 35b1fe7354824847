//! Nodes that are replaced for a condition.

use bellows_planner::{RepairCondition, UnremovableReason, Wait};
use bellows_simulator::EntryKind;

use crate::support::{minutes, play, play_replacing, play_replacing_with};

/// Full nodes, and what happens to them.
fn cluster(nodes: u32, duration: &str, faults: &str) -> String {
    let faults = faults.replace("SICK", "kind: NodeCondition, condition: KernelDeadlock");
    format!(
        "
        duration: {duration}
        nodeGroups: [{{name: std, SMALL, size: {nodes}, max: 20}}]
        workloads: [{{name: web, replicas: {nodes}, requests: {{cpu: 3}}, startOn: [std]}}]
        faults: [{faults}]"
    )
}

#[test]
fn a_sick_node_is_replaced_once_its_time_is_up_and_the_new_node_comes_first() {
    let scenario = cluster(5, "8m", "{SICK, at: 1m}");
    assert_eq!(play(&scenario).bought(), []);
    let run = play_replacing(&scenario);
    assert_eq!((run.minutes_of(EntryKind::Bought), run.evictions()), (vec![4], 1));
    assert!(run.first(EntryKind::Ready) <= run.first(EntryKind::Evicted));
    assert!(run.has(EntryKind::Removed, "unhealthy, since it has had KernelDeadlock=True for 3m"));
    run.ends_at(&[5]);
}

#[test]
fn a_condition_that_clears_in_time_replaces_nothing() {
    assert_eq!(play_replacing(&cluster(5, "10m", "{SICK, at: 1m, for: 170s}")).bought(), []);
}

#[test]
fn a_flapping_condition_counts() {
    for every in ["7s", "45s", "2m"] {
        let run = play_replacing(&cluster(5, "12m", &format!("{{SICK, every: {every}}}")));
        assert_eq!((run.bought(), run.removed().len()), (vec![("std", 1)], 1), "every {every}");
    }
}

#[test]
fn nothing_is_repaired_in_an_epidemic_and_the_rest_are_once_it_has_passed() {
    let run = play_replacing(&cluster(10, "9m", "{SICK, nodes: 3}"));
    assert_eq!(run.bought(), []);
    assert!(run.has(EntryKind::Postponed, "3 of the 10 nodes of std are unhealthy"));
    let other = "{kind: NodeCondition, condition: Other, nodes: 9}";
    assert_eq!(
        play_replacing(&cluster(10, "9m", &format!("{{SICK, nodes: 2}}, {other}"))).removed().len(),
        2
    );
    let run = play_replacing(&cluster(10, "9m", "{SICK}, {kind: NodeFailure, nodes: 3, for: 4m}"));
    assert_eq!(run.minutes_of(EntryKind::Bought), [4]);
}

#[test]
fn an_epidemic_elsewhere_in_the_cluster_counts_too() {
    let run = play_replacing(
        "
        duration: 9m
        nodeGroups: [{name: std, SMALL, min: 1}, {name: other, SMALL, min: 4}]
        faults: [{kind: NodeCondition, condition: KernelDeadlock, nodes: 5}]",
    );
    assert!(
        matches!(run.kept("std-1"), UnremovableReason::ReplacementWaits(Wait::Epidemic { among, .. }) if *among == "the cluster")
    );
}

#[test]
fn a_replacement_that_is_sick_too_is_not_bought_again_and_again() {
    for nodes in [1, 10] {
        let faults = "{SICK}, {kind: SickImage, condition: KernelDeadlock}";
        let run = play_replacing(&cluster(nodes, "4h", faults));
        assert!((2..=6).contains(&run.0.summary.nodes_bought), "{nodes} nodes: {:?}", run.bought());
        assert_eq!(run.pending(), 0);
    }
}

#[test]
fn a_node_that_is_not_ready_is_repaired_before_its_pods_are_given_up() {
    let run = play_replacing_with(&cluster(5, "6m", "{kind: NodeFailure}"), |it| {
        let (kind, status) = ("Ready".to_owned(), "False".to_owned());
        it.repair = vec![RepairCondition { kind, status, lasting: minutes(1) }];
    });
    assert_eq!(
        (run.minutes_of(EntryKind::Bought), run.minutes_of(EntryKind::Evicted)),
        (vec![1], vec![2])
    );
    run.ends_at(&[5]);
}
