//! The autoscaler and the descheduler in one loop, coming to rest.

use bellows_controller::DeschedulingSettings;
use bellows_descheduler::Policy;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Run, minutes, simulation};

const LOW: (&str, &str) =
    ("LowNodeUtilization", "{thresholds: {cpu: 30}, targetThresholds: {cpu: 60}}");
const HIGH: (&str, &str) = ("HighNodeUtilization", "{thresholds: {cpu: 30}}");
const SPREAD: (&str, &str) = ("RemovePodsViolatingTopologySpreadConstraint", "{}");
const DUPLICATES: (&str, &str) = ("RemoveDuplicates", "{}");

/// Plays a scenario with a pass every minute, until nothing has happened for half an hour.
fn play(plugins: &[(&str, &str)], body: &str) -> Run {
    let profile = |(name, args): &(&str, &str)| {
        format!(
            "\n- {{name: {name}, pluginConfig: [{{name: {name}, args: {args}}}], \
             plugins: {{balance: {{enabled: [{name}]}}}}}}"
        )
    };
    let profiles: String = plugins.iter().map(profile).collect();
    let text =
        format!("apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\nprofiles:{profiles}");
    let policy = Policy::parse("policy.yaml", &text).expect("a valid policy");
    let settings = DeschedulingSettings { policy, interval: minutes(1), usage: None };
    let mut simulation = simulation(body);
    simulation.rest = Some(minutes(30));
    let report = simulation.run_with(|controller| controller.descheduling = Some(settings.clone()));
    let report = report.expect("a simulation within limits");
    println!("{body}\n{report:#}");
    assert_eq!(report.violations, []);
    Run(report)
}

/// A crowded node, and an empty one whose group has this minimum.
fn crowded(minimum: u32, annotations: &str) -> String {
    format!(
        "
        duration: 20m
        nodeGroups: [{{name: a, SMALL, size: 1}}, {{name: b, SMALL, size: 1, min: {minimum}}}]
        workloads: [{{name: web, replicas: 7, requests: {{cpu: 500m}}, startOn: [a], annotations: {annotations}}}]"
    )
}

#[test]
fn a_crowded_node_is_relieved_onto_one_that_stays() {
    let run = play(&[LOW], &crowded(1, "{}"));
    assert_eq!((run.evictions(), run.bought()), (3, vec![]));
    assert!(run.has_event("its node's cpu is at 88%, above 60%"));
    run.ends_at(&[1, 1]);
}

#[test]
fn no_pod_is_moved_onto_a_node_that_is_to_go() {
    let run = play(&[LOW, DUPLICATES], &crowded(0, "{}"));
    assert_eq!(run.evictions(), 0);
    run.ends_at(&[1, 0]);
}

#[test]
fn safe_to_evict_is_honoured() {
    let pinned = "{cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}";
    assert_eq!(play(&[LOW, DUPLICATES], &crowded(1, pinned)).evictions(), 0);
}

#[test]
fn spread_is_mended_as_far_as_there_is_room_and_within_the_budget() {
    for (taken, moved) in [("0", 3), ("3", 2), ("4", 0)] {
        let body = format!(
            "
            duration: 20m
            nodeGroups: [{{name: a, SMALL, min: 1, zone: a}}, {{name: b, SMALL, min: 1, zone: b}}]
            workloads:
              - {{name: db, kind: Pod, replicas: 1, requests: {{cpu: {taken}}}, startOn: [b]}}
              - name: web
                replicas: 6
                requests: {{cpu: 500m}}
                startOn: [a]
                spread: [{{topologyKey: topology.kubernetes.io/zone}}]
            budgets: [{{workload: web, maxUnavailable: 1}}]"
        );
        let run = play(&[SPREAD], &body);
        assert_eq!((run.evictions(), run.bought()), (moved, vec![]));
    }
}

#[test]
fn a_pod_that_the_scheduler_keeps_putting_back_is_evicted_ever_more_rarely() {
    let run = play(
        &[HIGH],
        "
        duration: 6h
        nodeGroups: [{name: a, SMALL, min: 1}, {name: b, SMALL, min: 1}]
        workloads:
          - {name: web, replicas: 1, requests: {cpu: 500m}, startOn: [a]}
          - {name: db, kind: Pod, replicas: 1, requests: {cpu: 3}, startOn: [b]}",
    );
    // Pauses of 5, 10, 20, 40, 80 and 160 minutes fit in six hours.
    assert_eq!(run.evictions(), 7);
}

#[test]
fn random_clusters_come_to_rest_without_buying_a_node() {
    let mut evictions = 0;
    for seed in 0..12 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut body = "\nduration: 20m\nnodeGroups:".to_owned();
        for zone in ["a", "b", "c"] {
            let min = rng.random_range(1..=3);
            body += &format!("\n- {{name: {zone}, SMALL, zone: {zone}, size: 3, min: {min}}}");
        }
        body += "\nworkloads:";
        for name in ["web", "api", "jobs"] {
            let (replicas, millis) = (rng.random_range(2..=6), rng.random_range(2..=6) * 100);
            let home = ["a", "b"][rng.random_range(0..2)];
            let spread = ["", "{topologyKey: topology.kubernetes.io/zone}"][rng.random_range(0..2)];
            body += &format!(
                "\n- {{name: {name}, replicas: {replicas}, requests: {{cpu: {millis}m}}, \
                 startOn: [{home}], spread: [{spread}]}}"
            );
        }
        let run = play(&[SPREAD, DUPLICATES, LOW], &body);
        assert_eq!((run.bought(), run.pending()), (vec![], 0), "seed {seed}");
        evictions += run.evictions();
    }
    assert!(evictions > 0);
}
