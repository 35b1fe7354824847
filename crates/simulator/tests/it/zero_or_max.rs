//! A group that is only ever empty or full, and has become neither.

use bellows_simulator::{EntryKind, Rule, Simulation};

use crate::support::{Run, minutes, simulation};

/// One pod runs on a group of at most four.
fn slice(size: u32, changes: &str, faults: &str) -> Simulation {
    let mut simulation = simulation(&format!(
        "
        duration: 5m
        nodeGroups: [{{name: slice, SMALL, size: {size}, max: 4, zeroOrMax: true}}]
        workloads: [{{name: job, replicas: 1, requests: {{cpu: 3}}, startOn: [slice], changes: [{changes}]}}]
        faults: [{faults}]"
    ));
    simulation.rest = Some(minutes(12));
    simulation
}

#[test]
fn a_lost_machine_is_replaced_though_no_pod_waits() {
    let run = Run::of(&slice(4, "", "{kind: NodeLoss, at: 1m}"));
    assert_eq!(run.bought(), [("slice", 1)]);
    run.ends_at(&[4]);
}

#[test]
fn a_loss_between_the_reading_and_the_increase_is_made_up() {
    let mut overtaken = 0;
    for second in 60..90 {
        let faults = format!(
            "{{kind: SlowCloud, delay: 4s}}, {{kind: NodeLoss, at: 1m}}, {{kind: NodeLoss, at: {second}s}}"
        );
        let run = Run::of(&slice(4, "", &faults));
        run.ends_at(&[4]);
        assert_eq!(run.0.summary.nodes_bought, 2);
        let first = run.entries(EntryKind::Bought)[0];
        overtaken += u32::from(first.count == 1 && first.at.as_secs() >= second);
    }
    assert!(overtaken > 0, "no loss fell between a reading and its increase");
}

#[test]
fn a_refill_that_fails_is_tried_again_after_the_backoff() {
    let run = Run::of(&slice(3, "", "{kind: Stockout, for: 2m}"));
    assert_eq!(run.minutes_of(EntryKind::Bought), [0, 5]);
    run.ends_at(&[4]);
}

#[test]
fn a_short_group_that_is_not_needed_is_emptied_instead() {
    let idle = slice(4, "{at: 30s, replicas: 0}", "{kind: NodeLoss, at: 1m}");
    let movable = simulation(
        "
        duration: 12m
        nodeGroups: [{name: slice, SMALL, size: 3, max: 4, zeroOrMax: true}, {name: std, SMALL, min: 1}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 1}, startOn: [slice]}]",
    );
    for simulation in [idle, movable] {
        let run = Run::of(&simulation);
        assert_eq!((run.bought(), run.sizes()[0]), (vec![], 0));
    }
}

#[test]
fn a_refill_keeps_to_the_limits() {
    let mut simulation = slice(2, "", "");
    simulation.settings.planner.limits.max_nodes = 3;
    assert_eq!(Run::of(&simulation).bought(), []);
}

#[test]
fn the_checker_notices_a_group_that_is_left_short() {
    let report = slice(3, "", "").run_with(|it| it.settings.planner.limits.max_nodes = 3);
    let violations = report.expect("a simulation within limits").violations;
    assert!(
        violations
            .iter()
            .any(|it| it.rule == Rule::Rest && it.text.contains("neither empty nor full")),
        "{violations:?}"
    );
}
