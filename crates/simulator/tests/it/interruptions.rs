//! The cloud gives notice that it will take a machine away.

use std::time::Duration;

use bellows_planner::{Amount, NodeBudget};
use bellows_simulator::EntryKind;

use crate::support::{
    INTERRUPTION_TAINT, Run, minutes, play, play_replacing, play_replacing_with,
    replace_for_any_reason, simulation, window,
};

/// A notice at 1m for the only node, which is full. `TAINT` stands for a notice by taint.
fn spot(duration: &str, notice: &str, pods: &str, rest: &str) -> String {
    let notice = notice.replace("TAINT", &format!("taint: {INTERRUPTION_TAINT}"));
    format!(
        "
        duration: {duration}
        nodeGroups: [{{name: spot, SMALL, size: 1}}]
        workloads: [{{name: web, replicas: 3, requests: {{cpu: 1}}, startOn: [spot], {pods}}}]
        faults: [{{kind: Interruption, at: 1m, {notice}]
        {rest}"
    )
}

#[track_caller]
fn assert_seamless(run: &Run) {
    assert_eq!(
        (run.bought(), run.removed(), run.evictions()),
        (vec![("spot", 1)], vec!["spot-1"], 3)
    );
    assert!(run.0.summary.longest_wait < Duration::from_secs(1));
    run.ends_at(&[1]);
}

#[test]
fn the_successor_is_bought_at_once_and_only_once() {
    for (notice, bought_by) in [("delay: 2m, TAINT}", 61), ("delay: 2m}", 71)] {
        for kind in ["", "kind: StatefulSet"] {
            let run = play_replacing(&spot("20m", notice, kind, ""));
            assert_seamless(&run);
            assert!(run.first(EntryKind::Bought) <= bought_by);
            assert!(run.has(EntryKind::Removed, "interrupted, since"));
        }
    }
}

#[test]
fn a_taint_means_nothing_until_it_is_named() {
    let run = play(&spot("170s", "delay: 2m, TAINT}", "", ""));
    assert_eq!((run.bought(), run.evictions()), (vec![], 0));
}

#[test]
fn budgets_windows_and_other_drains_do_not_hold_it_up() {
    assert_seamless(&play_replacing_with(&spot("5m", "delay: 2m}", "", ""), |it| {
        it.disruption.budgets =
            vec![NodeBudget { nodes: Amount::Count(0), groups: vec![], reasons: vec![] }];
        it.disruption.windows = vec![window(false, 0, 60)];
    }));
    let run = play_replacing(
        "
        duration: 3m
        nodeGroups: [{name: spot, SMALL, size: 4}]
        workloads: [{name: web, replicas: 4, requests: {cpu: 3}, startOn: [spot], stopTime: 25s}]
        faults: [{kind: Interruption, nodes: 4, delay: 150s}]",
    );
    assert_eq!((run.bought(), run.minutes_of(EntryKind::Removed)), (vec![("spot", 4)], vec![1; 4]));
}

#[test]
fn nothing_is_bought_when_the_pods_fit_elsewhere() {
    let run = play_replacing(
        "
        duration: 3m
        nodeGroups: [{name: spot, SMALL, size: 1}, {name: base, SMALL, min: 1}]
        workloads: [{name: web, replicas: 3, requests: {cpu: 1}, startOn: [spot]}]
        faults: [{kind: Interruption, group: spot, delay: 2m}]",
    );
    assert_eq!((run.bought(), run.minutes_of(EntryKind::Removed)), (vec![], vec![0]));
}

#[test]
fn its_group_is_avoided_for_a_while() {
    let run = play_replacing_with(
        "
        duration: 14m
        nodeGroups: [{name: spot, SMALL, size: 1, price: 1}, {name: dear, SMALL, price: 3}]
        workloads:
          - {name: web, replicas: 1, requests: {cpu: 3}, startOn: [spot], changes: [{at: 5m, replicas: 2}, {at: 12m, replicas: 3}]}
        faults: [{kind: Interruption, delay: 2m}]",
        |it| it.scale_up.expanders = "price".parse().unwrap(),
    );
    assert_eq!(run.bought(), [("dear", 1), ("dear", 1), ("spot", 1)]);
}

#[test]
fn a_pod_with_no_place_serves_until_it_must_stop() {
    let run = play_replacing(
        &spot("6m", "delay: 2m}", "", "").replace("size: 1", "size: 1, bootTime: 3m"),
    );
    assert!((140..=142).contains(&run.first(EntryKind::Evicted)));
    assert_eq!((run.bought(), run.removed()), (vec![("spot", 1)], vec!["spot-1"]));
    run.ends_at(&[1]);
}

#[test]
fn pods_that_opt_out_and_budgets_are_respected_to_the_end() {
    for (pods, rest) in [
        ("annotations: {karpenter.sh/do-not-disrupt: 'true'}", ""),
        ("annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}", ""),
        ("", "budgets: [{workload: web, maxUnavailable: 0}]"),
    ] {
        let run = play_replacing(&spot("45m", "delay: 20m}", pods, rest));
        assert_eq!((run.bought(), run.evictions()), (vec![("spot", 1)], 0), "{pods}{rest}");
        assert!(run.0.summary.longest_wait < Duration::from_secs(1));
        // The node that the cloud launches by itself is not needed.
        run.ends_at(&[1]);
    }
}

#[test]
fn local_storage_does_not_keep_a_pod_on_a_dying_node() {
    assert_seamless(&play_replacing(&spot("5m", "delay: 2m}", "localStorage: true", "")));
}

#[test]
fn a_withdrawn_notice_leaves_the_node_as_it_was() {
    for notice in ["delay: 5m, for: 30s}", "delay: 5m, for: 30s, TAINT}"] {
        let run = play_replacing(&spot("25m", notice, "", ""));
        assert_eq!((run.removed(), run.evictions()), (vec!["spot-2"], 0));
        assert_eq!(run.minutes_of(EntryKind::Untainted), [1]);
    }
}

#[test]
fn a_machine_that_the_cloud_replaces_is_only_drained() {
    let run = play_replacing(&spot("20m", "delay: 5m, replacedByCloud: true}", "", ""));
    assert_eq!((run.bought(), run.removed(), run.evictions()), (vec![], vec![], 3));
    assert!(run.0.summary.longest_wait < Duration::from_secs(1));
    run.ends_at(&[1]);
}

#[test]
fn a_group_keeps_its_minimum() {
    let run = play_replacing(&spot("5m", "delay: 2m}", "", "").replace("size: 1", "min: 1"));
    assert_seamless(&run);
    let run =
        play_replacing(&spot("20m", "delay: 2m}", "", "").replace("size: 1", "min: 1, max: 1"));
    assert_eq!((run.bought(), run.removed(), run.evictions()), (vec![], vec![], 3));
    run.ends_at(&[1]);
}

#[test]
fn a_kill_at_any_step_buys_once() {
    for (writes, loss) in (1..=6).flat_map(|it| [(it, ""), (it, ", {kind: LostState}")]) {
        let notice = format!("delay: 3m}}, {{kind: Kill, afterWrites: {writes}}}{loss}");
        let mut simulation = simulation(&spot("6m", &notice, "", ""));
        replace_for_any_reason(&mut simulation.settings.planner);
        simulation.rest = Some(minutes(3));
        let run = Run::of(&simulation);
        assert!(run.has(EntryKind::Fault, "killed"), "{writes} writes");
        assert_seamless(&run);
    }
}

#[test]
fn drains_side_by_side_leave_room_for_a_stateful_pod_that_is_about_to_come_back() {
    for tenths in 10..30 {
        let run = play_replacing(&format!(
            "
            duration: 2m
            nodeGroups: [{{name: spot, SMALL, size: 2}}, {{name: base, SMALL, min: 1}}]
            workloads:
              - {{name: db, kind: StatefulSet, replicas: 2, requests: {{cpu: 3}}, startOn: [spot], stopTime: {tenths}00ms}}
            faults: [{{kind: Interruption, group: spot, nodes: 2, delay: 5m}}]"
        ));
        assert_eq!(
            (run.minutes_of(EntryKind::Evicted), run.0.summary.nodes_bought),
            (vec![0, 1], 1)
        );
    }
}

#[test]
fn pods_that_must_share_a_node_wait_for_room_for_all() {
    let run = play_replacing(
        "
        duration: 100s
        nodeGroups: [{name: spot, SMALL, size: 1, max: 1}, {name: base, SMALL, min: 1, max: 1}]
        workloads:
          - {name: team, replicas: 3, requests: {cpu: 1}, shareNode: true, startOn: [spot]}
          - {name: filler, replicas: 1, requests: {cpu: 3}, startOn: [base]}
        faults: [{kind: Interruption, group: spot, delay: 2m}]",
    );
    assert_eq!(run.minutes_of(EntryKind::Evicted), [1; 3]);
}

#[test]
fn the_clouds_own_replacement_is_not_taken_for_a_purchase_that_reads_have_yet_to_show() {
    let run = play_replacing(
        "
        duration: 6m
        nodeGroups: [{name: spot, SMALL, size: 1, max: 2, bootTime: 3m}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 3}, startOn: [spot], changes: [{at: 90s, replicas: 2}]}]
        faults: [{kind: LaggingReads, delay: 60s}, {kind: Interruption, at: 1m, delay: 5m, replacedByCloud: true}]",
    );
    assert_eq!((run.bought(), run.entries(EntryKind::Failed).len()), (vec![("spot", 1)], 0));
}

#[test]
fn a_drain_that_began_for_another_reason_does_not_give_up_on_an_interrupted_node() {
    let run = play_replacing(
        "
        duration: 30m
        nodeGroups: [{name: spot, SMALL, size: 1}]
        workloads: [{name: web, replicas: 2, startOn: [spot], neverReadyFrom: 1s}]
        budgets: [{workload: web, maxUnavailable: 1}]
        faults: [{kind: ReplaceRequest}, {kind: Interruption, at: 5m, delay: 1h}]",
    );
    assert_eq!(run.evictions(), 1);
    assert_eq!(run.minutes_of(EntryKind::Tainted).len(), 1);
    assert!(run.entries(EntryKind::Untainted).is_empty());
}
