//! Every node of a group drifts at once, and each pod moves once.

use std::time::Duration;

use bellows_planner::{Amount, NodeBudget, Settings};
use bellows_simulator::EntryKind;

use crate::support::{Run, play_replacing_with};

/// Rolls out 100 nodes. A workload is its name, its replicas, the CPU of each and its other fields.
fn roll_out(
    workloads: &[(&str, u32, &str, &str)],
    budgets: &str,
    configure: impl FnOnce(&mut Settings),
) -> Run {
    let specs = workloads.iter().map(|(name, replicas, cpu, more)| {
        format!("{{name: {name}, replicas: {replicas}, requests: {{cpu: {cpu}}}, startOn: [std], {more}}}")
    });
    let run = play_replacing_with(
        &format!(
            "
            duration: 90m
            nodeGroups: [{{name: std, SMALL, size: 100, max: 130, bootJitter: 30s}}]
            workloads: [{}]
            budgets: [{budgets}]
            faults: [{{kind: Drift}}]",
            specs.collect::<Vec<_>>().join(", ")
        ),
        configure,
    );
    let mut removed = run.removed();
    removed.retain(|name| name["std-".len()..].parse().is_ok_and(|serial: u32| serial <= 100));
    assert_eq!(removed.len(), 100, "old nodes removed");
    assert_eq!(run.evictions(), workloads.iter().map(|it| it.1).sum::<u32>(), "evictions");
    // The scheduler may pack mixed sizes otherwise than was foreseen, which costs a retry.
    let events = run.entries(EntryKind::Event);
    let failures = events.iter().filter(|it| it.text.contains("ScaleDownFailed"));
    assert!(failures.filter(|it| it.text.contains("fits on no other node")).count() <= 5);
    assert!(run.0.summary.longest_wait < Duration::from_secs(1), "no pod waits for a node");
    run
}

#[test]
fn full_nodes() {
    let run = roll_out(&[("web", 400, "1", "")], "", |_| {});
    assert_eq!((run.0.summary.nodes_bought, run.sizes()), (100, vec![100]));
}

#[test]
fn half_full_nodes_are_packed_on_the_way() {
    let run = roll_out(&[("web", 200, "1", "")], "", |_| {});
    assert_eq!((run.0.summary.nodes_bought, run.sizes()), (50, vec![50]));
}

#[test]
fn pods_of_mixed_sizes() {
    let workloads =
        [("large", 70, "2", ""), ("medium", 130, "700m", ""), ("small", 170, "250m", "")];
    let run = roll_out(&workloads, "", |_| {});
    assert!(run.0.summary.nodes_bought <= 80);
}

#[test]
fn under_pod_disruption_budgets() {
    let workloads =
        [("web", 200, "1", ""), ("db", 20, "1500m", "kind: StatefulSet, startTime: 40s")];
    roll_out(
        &workloads,
        "{workload: web, maxUnavailable: 1}, {workload: db, maxUnavailable: 1}",
        |_| {},
    );
}

#[test]
fn pods_that_spread_or_keep_apart() {
    let spread = "spread: [{topologyKey: kubernetes.io/hostname, scheduleAnyway: true}]";
    roll_out(
        &[("web", 200, "1", spread), ("edge", 100, "1", "onePer: kubernetes.io/hostname")],
        "",
        |_| {},
    );
}

#[test]
fn ten_drains_at_once_within_a_node_budget() {
    let run = roll_out(&[("web", 300, "1", "stopTime: 20s")], "", |it| {
        it.scale_down.max_parallel_drains = 10;
        it.disruption.budgets =
            vec![NodeBudget { nodes: Amount::Count(8), groups: vec![], reasons: vec![] }];
    });
    assert!(run.0.groups[0].peak <= 108);
    assert!(run.minutes_of(EntryKind::Removed).last() < Some(&45));
}
