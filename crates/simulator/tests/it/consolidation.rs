//! Replacing nodes, and the budgets and windows that hold every removal back.

use bellows_planner::{Amount, NodeBudget, RemovalReason, Settings, UnremovableReason, Window};
use bellows_simulator::EntryKind;
use jiff::civil::time;
use jiff::tz::TimeZone;

use crate::support::{Run, expanders, minutes, play, play_with};

const QUIET_LARGE_NODE: &str = "
    duration: 1h
    nodeGroups:
      - {name: large, capacity: {cpu: 32, memory: 128Gi}, price: 1.6, size: 1}
      - {name: small, SMALL, price: 0.2, bootTime: 3m}
    workloads: [{name: web, replicas: 3, requests: {cpu: 1}, startOn: [large]}]";

fn on(settings: &mut Settings) {
    settings.consolidation.enabled = true;
}

fn with(more: &str) -> Run {
    play_with(&format!("{QUIET_LARGE_NODE}\n    {more}"), on)
}

#[test]
fn it_is_off_unless_asked_for() {
    play(QUIET_LARGE_NODE).ends_at(&[1, 0]);
}

#[test]
fn it_waits_the_unneeded_time_and_evicts_only_once_the_replacement_is_ready() {
    let run = with("");
    run.ends_at(&[0, 1]);
    assert_eq!(run.minutes_of(EntryKind::Bought), [10]);
    assert_eq!(run.minutes_of(EntryKind::Evicted), [13, 13, 13]);
}

#[test]
fn a_replacement_that_never_comes_disturbs_nothing() {
    for fault in ["Stockout", "QuotaExceeded", "NeverRegisters", "NeverReady", "IncreaseStalls"] {
        let run = with(&format!("faults: [{{kind: {fault}, group: small}}]"));
        assert_eq!((run.sizes()[0], run.evictions()), (1, 0), "{fault}");
    }
}

#[test]
fn a_restart_in_the_middle_resumes_and_lost_state_unwinds() {
    let resumed = with("faults: [{kind: Kill, at: 11m}]");
    assert_eq!(resumed.bought(), [("small", 1)]);
    resumed.ends_at(&[0, 1]);

    let unwound = with("faults: [{kind: Kill, at: 11m}, {kind: LostState, for: 12m}]");
    assert!(unwound.minutes_of(EntryKind::Bought).iter().all(|minute| !(11..14).contains(minute)));
    unwound.ends_at(&[0, 1]);
}

#[test]
fn the_swap_is_checked_again_when_the_replacement_is_ready() {
    let body = QUIET_LARGE_NODE
        .replace("startOn: [large]", "startOn: [large], changes: [{at: 11m, replicas: 30}]");
    let run = play_with(&body, on);
    run.ends_at(&[1, 0]);
    assert_eq!(run.evictions(), 0);
}

#[test]
fn blockers_and_disruption_budgets_hold() {
    let guarded = with("budgets: [{workload: web, maxUnavailable: 0}]");
    assert_eq!(guarded.bought(), []);
    let bare = play_with(&QUIET_LARGE_NODE.replace("name: web,", "name: web, kind: Pod,"), on);
    assert_eq!(bare.bought(), []);
}

#[test]
fn a_move_must_save_the_minimum() {
    let body = QUIET_LARGE_NODE.replace("price: 0.2", "price: 1.5");
    play_with(&body, on).ends_at(&[1, 0]);
    let content_with_less = |settings: &mut Settings| {
        on(settings);
        settings.consolidation.min_saving = 0.05;
    };
    play_with(&body, content_with_less).ends_at(&[0, 1]);
}

#[test]
fn a_busy_node_goes_if_its_pods_fit_elsewhere() {
    let body = "
        duration: 30m
        nodeGroups: [{name: std, SMALL, size: 3, price: 0.2}]
        workloads:
          - {name: big, replicas: 2, requests: {cpu: 2200m}, startOn: [std], annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}}
          - {name: web, replicas: 2, requests: {cpu: 1200m}}";
    let run = play_with(body, |settings| {
        on(settings);
        settings.group_defaults.utilization_threshold = 0.1;
    });
    run.ends_at(&[2]);
    play_with(body, |settings| settings.group_defaults.utilization_threshold = 0.1).ends_at(&[3]);
}

#[test]
fn several_nodes_give_way_to_one() {
    let body = "
        duration: 1h
        nodeGroups:
          - {name: four, SMALL, size: 2, price: 0.4}
          - {name: six, capacity: {cpu: 6, memory: 24Gi}, price: 0.6}
        workloads: [{name: web, replicas: 2, requests: {cpu: 3}, startOn: [four]}]";
    let run = play_with(body, on);
    run.ends_at(&[0, 1]);
    assert_eq!((run.bought(), run.evictions()), (vec![("six", 1)], 2));
}

#[test]
fn pods_move_back_to_the_preferred_group_and_never_away_from_it() {
    let body = "
        duration: 3h
        priorities: {20: [spot], 10: ['.*']}
        nodeGroups: [{name: demand, SMALL, price: 0.2}, {name: spot, SMALL, price: 0.2}, {name: tiny, capacity: {cpu: 3, memory: 4Gi}, price: 0.3}]
        workloads: [{name: web, replicas: 2, requests: {cpu: 3}}]
        faults: [{kind: Stockout, group: spot, for: 20m}]";
    let run = play_with(body, |settings| {
        on(settings);
        expanders("priority,price")(settings);
    });
    run.ends_at(&[0, 2, 0]);
    assert_eq!(run.evictions(), 2);
}

#[test]
fn old_nodes_are_replaced_in_kind_even_at_the_minimum() {
    let body = "
        duration: 2h
        nodeGroups: [{name: std, SMALL, min: 2}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 3}, startOn: [std]}]";
    let run = play_with(body, |settings| {
        on(settings);
        settings.consolidation.max_node_age = Some(minutes(150));
    });
    run.ends_at(&[2]);
    assert_eq!(run.entries(EntryKind::Removed).len(), 2);
    assert!(run.minutes_of(EntryKind::Bought)[0] < run.minutes_of(EntryKind::Removed)[0]);
}

const IDLE_GROUPS: &str = "
    duration: 30m
    nodeGroups: [{name: a, SMALL, size: 4, shutdownTime: 3m}, {name: b, SMALL, size: 2, shutdownTime: 3m}]";

fn budget(nodes: Amount, groups: &[&str], reasons: &[RemovalReason]) -> impl FnOnce(&mut Settings) {
    let groups = groups.iter().map(|pattern| pattern.parse().expect("a pattern")).collect();
    let budget = NodeBudget { nodes, groups, reasons: reasons.to_vec() };
    move |settings| settings.disruption.budgets.push(budget)
}

#[test]
fn budgets_limit_removals_by_group_and_by_reason() {
    let at_once =
        |run: Run| run.minutes_of(EntryKind::Removed).iter().filter(|it| **it == 10).count();
    assert_eq!(at_once(play(IDLE_GROUPS)), 6);
    assert_eq!(at_once(play_with(IDLE_GROUPS, budget(Amount::Percent(20), &[], &[]))), 2);
    assert_eq!(at_once(play_with(IDLE_GROUPS, budget(Amount::Count(1), &["."], &[]))), 2);
    play_with(IDLE_GROUPS, budget(Amount::Count(0), &["^a$"], &[])).ends_at(&[4, 0]);
    play_with(IDLE_GROUPS, budget(Amount::Count(0), &[], &[RemovalReason::Unready]))
        .ends_at(&[0, 0]);

    let no_swaps = play_with(QUIET_LARGE_NODE, |settings| {
        on(settings);
        budget(Amount::Count(0), &[], &[RemovalReason::Consolidated])(settings);
    });
    assert_eq!(no_swaps.bought(), []);
}

#[test]
fn a_closed_window_holds_back_removals_and_replacements() {
    let closed = |settings: &mut Settings| {
        on(settings);
        let midnight = time(0, 0, 0, 0);
        let all_day = Window {
            allows: false,
            days: vec![],
            start: midnight,
            end: midnight,
            zone: TimeZone::UTC,
            groups: vec![],
            reasons: vec![],
        };
        settings.disruption.windows.push(all_day);
    };
    let idle = play_with(IDLE_GROUPS, closed);
    idle.ends_at(&[4, 2]);
    let kept = &idle.0.last_plan.as_ref().unwrap().scale_down.as_ref().unwrap().kept;
    assert!(kept.iter().all(|(_, why)| matches!(why, UnremovableReason::OutsideWindow(_))));
    assert_eq!(play_with(QUIET_LARGE_NODE, closed).bought(), []);
}

#[test]
fn a_replacement_does_not_wait_for_an_unrelated_node() {
    let body = "
        duration: 30m
        nodeGroups:
          - {name: large, capacity: {cpu: 32, memory: 128Gi}, price: 1.6, size: 1}
          - {name: small, SMALL, price: 0.2}
          - {name: slow, SMALL, min: 1, size: 0, taints: ['batch:NoSchedule'], labels: {pool: batch}, startup: {for: 4m, missingLabels: [pool]}}
        workloads:
          - {name: web, replicas: 3, requests: {cpu: 1}, startOn: [large]}";
    let run = play_with(body, |settings| {
        on(settings);
        settings.scale_up.enforce_min_size = true;
        settings.scale_down.delay_after_add = minutes(0);
        settings.group_defaults.unneeded_time = minutes(2);
    });
    assert_eq!(run.minutes_of(EntryKind::Bought), [0, 2]);
}

#[test]
fn nodes_that_waste_opposite_things_are_paired_even_among_more_wasteful_ones() {
    let run = play_with(
        "
        duration: 30m
        nodeGroups:
          - {name: stuck, SMALL, price: 0.2, size: 10, labels: {pool: stuck}}
          - {name: compute, capacity: {cpu: 8, memory: 16Gi}, price: 0.34, size: 1}
          - {name: memory, capacity: {cpu: 2, memory: 64Gi}, price: 0.35, size: 1}
          - {name: both, capacity: {cpu: 8, memory: 48Gi}, price: 0.48}
        workloads:
          - {name: lone, replicas: 10, requests: {cpu: 1}, nodeSelector: {pool: stuck}, onePer: kubernetes.io/hostname, startOn: [stuck]}
          - {name: encode, replicas: 1, requests: {cpu: 7, memory: 2Gi}, startOn: [compute]}
          - {name: cache, replicas: 1, requests: {cpu: 1, memory: 40Gi}, startOn: [memory]}",
        on,
    );
    run.ends_at(&[10, 0, 0, 1]);
    assert_eq!(run.evictions(), 2);
}

/// No one or two of the three could be replaced for less, and sixty others waste more.
#[test]
fn three_nodes_are_replaced_together_and_marked_meanwhile() {
    let run = play_with(
        "
        duration: 30m
        nodeGroups:
          - {name: old, SMALL, price: 0.2, size: 3}
          - {name: double, capacity: {cpu: 8, memory: 32Gi}, price: 0.4}
          - {name: stuck, SMALL, price: 0.2, size: 60, max: 70, labels: {pool: stuck}, taints: ['stuck:NoSchedule']}
        workloads:
          - {name: lone, replicas: 60, requests: {cpu: 1}, nodeSelector: {pool: stuck}, tolerations: [stuck], onePer: kubernetes.io/hostname, startOn: [stuck]}
          - {name: web, replicas: 3, requests: {cpu: 2.5, memory: 10Gi}, startOn: [old]}",
        on,
    );
    run.ends_at(&[0, 1, 60]);
    assert_eq!(run.evictions(), 3);
    let mut marked: Vec<_> = run.entries(EntryKind::Marked).iter().map(|it| &it.subject).collect();
    marked.sort();
    assert_eq!(marked, ["old-1", "old-2", "old-3"]);
}

#[test]
fn a_replacement_that_boots_slowly_holds_up_no_other() {
    let body = "
        duration: 40m
        nodeGroups:
          - {name: large-a, capacity: {cpu: 32, memory: 128Gi}, price: 1.6, size: 1, labels: {pool: a}}
          - {name: large-b, capacity: {cpu: 32, memory: 128Gi}, price: 1.6, size: 1, labels: {pool: b}}
          - {name: slow, SMALL, price: 0.2, bootTime: 12m, labels: {pool: a}}
          - {name: quick, SMALL, price: 0.2, labels: {pool: b}}
        workloads:
          - {name: a, replicas: 1, requests: {cpu: 1}, nodeSelector: {pool: a}, startOn: [large-a]}
          - {name: b, replicas: 9, requests: {cpu: 3}, nodeSelector: {pool: b}, startOn: [large-b], changes: [{at: 3m, replicas: 1}]}";
    let run = play_with(body, on);
    run.ends_at(&[0, 0, 1, 1]);
    assert_eq!(run.minutes_of(EntryKind::Evicted), [14, 22]);
}

#[test]
fn a_group_at_its_minimum_gets_a_node_back_though_another_is_cheaper() {
    let body = "
        duration: 1h
        nodeGroups:
          - {name: kept, SMALL, price: 0.21, size: 1, min: 1}
          - {name: wide, capacity: {cpu: 8, memory: 16Gi}, price: 0.36, size: 1}
          - {name: cheap, SMALL, price: 0.17}
        workloads:
          - {name: cache, requests: {cpu: 1, memory: 7Gi}, replicas: 2, startOn: [kept]}
          - {name: web, requests: {cpu: 1400m, memory: 3Gi}, replicas: 4, startOn: [wide]}";
    play_with(body, on).ends_at(&[1, 0, 1]);
}

/// A quiet node of 16 cores, whose pod would fit one of 4.
fn priced(large: &str, small: &str) -> String {
    format!(
        "
        duration: 15m
        nodeGroups: [{{name: large, capacity: {{cpu: 16, memory: 64Gi}}, size: 1, {large}}}, {{name: small, SMALL, {small}}}]
        workloads: [{{name: web, replicas: 1, requests: {{cpu: 3}}, startOn: [large]}}]"
    )
}

#[test]
fn an_estimate_is_never_compared_with_a_real_price() {
    for (large, small, sizes) in [
        ("price: 9", "price: 0.01", [0, 1]),
        ("", "", [0, 1]),
        ("price: 9", "", [1, 0]),
        ("", "price: 0.01", [1, 0]),
    ] {
        assert_eq!(play_with(&priced(large, small), on).sizes(), sizes, "{large:?} and {small:?}");
    }
}

#[test]
fn the_users_price_beats_the_providers() {
    let run = play_with(&priced("price: 9", "price: 1"), |settings| {
        on(settings);
        settings.prices.groups.insert("large".to_owned(), 0.5);
    });
    assert_eq!(run.bought(), []);
}
