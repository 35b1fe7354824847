//! What survives a restart, and what a restart leaves behind.

use bellows_simulator::EntryKind;

use crate::support::{Run, minutes, play, simulation};

const IDLE_NODE: &str = "
    duration: 25m
    nodeGroups: [{name: std, SMALL, size: 1}]";

#[test]
fn the_unneeded_timer_survives() {
    for end in ["Kill", "Restart"] {
        let run = play(&format!("{IDLE_NODE}\n    faults: [{{kind: {end}, at: 7m}}]"));
        assert_eq!(run.minutes_of(EntryKind::Removed), [10], "{end}");
    }
}

#[test]
fn lost_or_corrupt_state_is_rebuilt() {
    for damage in ["CorruptState", "LostState"] {
        let faults = format!("faults: [{{kind: Kill, at: 7m}}, {{kind: {damage}}}]");
        play(&format!("{IDLE_NODE}\n    {faults}")).ends_at(&[0]);
    }
}

#[test]
fn the_delay_after_a_purchase_survives() {
    let run = play(
        "
        duration: 20m
        nodeGroups: [{name: idle, SMALL, size: 1, taints: ['idle:NoSchedule']}, {name: std, SMALL}]
        workloads: [{name: web, requests: {cpu: 3}, changes: [{at: 6m, replicas: 1}]}]
        faults: [{kind: Kill, at: 8m}]",
    );
    assert_eq!(run.minutes_of(EntryKind::Removed), [16]);
}

#[test]
fn a_backoff_survives() {
    let run = play(
        "
        duration: 17m
        nodeGroups: [{name: std, SMALL}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 3}}]
        faults: [{kind: Stockout}, {kind: Kill, at: 2m}, {kind: Kill, at: 8m}]",
    );
    assert_eq!(run.minutes_of(EntryKind::Bought), [0, 5, 15]);
}

#[test]
fn the_provision_timer_survives() {
    let run = play(
        "
        duration: 18m
        nodeGroups: [{name: std, SMALL}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 3}}]
        faults: [{kind: NeverRegisters}, {kind: Kill, at: 10m}]",
    );
    assert_eq!(run.minutes_of(EntryKind::GivenUp), [15]);
}

#[test]
fn a_template_learned_from_a_real_node_survives() {
    let run = play(
        "
        duration: 25m
        nodeGroups: [{name: std, SMALL, size: 1, template: false}]
        workloads: [{name: web, requests: {cpu: 3}, changes: [{at: 20m, replicas: 2}]}]
        faults: [{kind: Kill, at: 15m}]",
    );
    assert_eq!(run.bought(), [("std", 2)]);
}

#[test]
fn the_state_survives_a_start_while_the_api_server_is_down() {
    let run = play(
        "
        duration: 25m
        nodeGroups: [{name: std, SMALL, size: 1, template: false}]
        workloads: [{name: web, requests: {cpu: 3}, changes: [{at: 20m, replicas: 2}]}]
        faults: [{kind: Kill, at: 15m}, {kind: ApiOutage, at: 15m, for: 2m}]",
    );
    assert_eq!(run.bought(), [("std", 2)]);
}

#[test]
fn booting_nodes_are_not_bought_again_even_with_no_state() {
    let run = play(
        "
        duration: 10m
        nodeGroups: [{name: a, SMALL, bootTime: 5m}, {name: b, SMALL, bootTime: 5m}]
        workloads: [{name: web, replicas: 3, requests: {cpu: 3}}]
        faults: [{kind: Kill, afterWrites: 1}, {kind: Kill, at: 2m}, {kind: LostState}]",
    );
    assert_eq!((run.0.summary.nodes_bought, run.pending()), (3, 0));
}

fn drain_with(fault: &str) -> Run {
    let mut simulation = simulation(&format!(
        "
        duration: 2m
        nodeGroups:
          - {{name: old, SMALL, size: 1, options: {{scaleDownUnneededTime: 1m}}}}
          - {{name: new, SMALL, min: 1}}
        workloads: [{{name: web, replicas: 2, requests: {{cpu: 500m}}, startOn: [old], stopTime: 25s}}]
        faults: [{fault}]"
    ));
    simulation.rest = Some(minutes(6));
    Run::of(&simulation)
}

#[test]
fn a_kill_after_any_write_of_a_drain_leaves_nothing_behind() {
    // The soft taint, the hard taint, two evictions and the deletion.
    for writes in 1..=5 {
        let run = drain_with(&format!("{{kind: Kill, afterWrites: {writes}}}"));
        assert!(!run.entries(EntryKind::Fault).is_empty(), "there was no write {writes}");
        run.ends_at(&[0, 1]);
        assert_eq!((run.evictions(), run.bought()), (2, vec![]), "after write {writes}");
    }
}

#[test]
fn a_stop_in_mid_drain_reopens_the_node() {
    let run = drain_with("{kind: Restart, at: 80s, for: 3m}");
    assert_eq!(run.minutes_of(EntryKind::Untainted), [1]);
    run.ends_at(&[0, 1]);
}

#[test]
fn an_operators_cordon_outlasts_an_interrupted_drain() {
    let run = drain_with("{kind: Cordon, group: old, at: 10s}, {kind: Restart, at: 80s}");
    assert_eq!(run.entries(EntryKind::Untainted).len(), 1);
}

#[test]
fn starting_nodes_are_not_bought_again_with_neither_state_nor_template() {
    let run = play(
        "
        duration: 8m
        nodeGroups:
          - {name: std, SMALL, size: 1, template: false, startup: {for: 3m, taints: ['agent:NoSchedule']}}
        workloads: [{name: web, replicas: 3, requests: {cpu: 3}}]
        faults: [{kind: Kill, at: 70s}, {kind: LostState}]",
    );
    assert_eq!((run.bought(), run.pending()), (vec![("std", 2)], 0));
}
