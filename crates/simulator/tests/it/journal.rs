//! What the controller tells of itself: its journal, its status and its events.
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bellows_controller::journal::{Entry, EntryKind, Journal, Wait};
use bellows_controller::{Observer, Outcome};
use bellows_planner::Plan;
use bellows_simulator::EntryKind::Event;

use crate::support::{Run, play, simulation};

const UP_AND_DOWN: &str = "
    duration: 30m
    nodeGroups:
    - {name: std, SMALL, price: 0.2, bootTime: 90s, startup: {for: 30s, taints: ['startup-taint.cluster-autoscaler.kubernetes.io/cni:NoSchedule']}}
    workloads: [{name: web, requests: {cpu: 3}, changes: [{at: 1m, replicas: 2}, {at: 10m, replicas: 0}]}]";

fn entries(run: &Run, kind: EntryKind) -> Vec<Entry> {
    let journal = Journal::load(&run.0.status.as_ref().unwrap().history).unwrap();
    journal.entries().filter(|it| it.kind == kind).cloned().collect()
}

#[track_caller]
fn only(run: &Run, kind: EntryKind) -> Entry {
    let mut found = entries(run, kind);
    assert_eq!(found.len(), 1, "{found:#?}");
    found.remove(0)
}

/// Deciding, the cloud, booting and scheduling, each to within two seconds. A simulated instance
/// runs after four fifths of its boot time.
#[track_caller]
fn assert_split(wait: &Wait, expected: [f64; 4]) {
    let parts = [wait.deciding, wait.cloud, wait.booting, wait.scheduling];
    assert!(parts.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 2.0), "{wait:?}");
    assert!((parts.iter().sum::<f64>() - wait.seconds).abs() < 0.001, "{wait:?}");
}

#[test]
fn decisions_and_waits_survive_every_kind_of_restart() {
    for end in ["", "Kill", "Restart", "LeaderChange"] {
        let faults = ["2m", "15m", "25m"].map(|at| format!("{{kind: {end}, at: {at}}}"));
        let faults = if end.is_empty() { String::new() } else { faults.join(", ") };
        let run = play(&format!("{UP_AND_DOWN}\n    faults: [{faults}]"));
        assert_eq!(entries(&run, EntryKind::Started).len(), if end.is_empty() { 1 } else { 4 });

        let scale_up = only(&run, EntryKind::ScaleUp);
        let sentence = "scaling up std from 0 to 2 nodes for 2 pods of default/web: least waste at $0.20/h a node";
        assert_eq!(scale_up.message, sentence);
        assert!(run.has_event(sentence) && !scale_up.outcome.unwrap().failed);

        let waited = only(&run, EntryKind::Wait);
        assert_eq!((waited.workloads[0].count, waited.nodes.len()), (2, 2));
        assert_split(waited.wait.as_ref().unwrap(), [0.0, 72.0, 48.0, 0.0]);
        assert_eq!(waited.wait.unwrap().why, None);

        let removals = entries(&run, EntryKind::ScaleDown);
        assert_eq!(Vec::from_iter(removals.iter().map(|it| it.nodes[0].as_str())), run.removed());
        for removal in removals {
            assert!(removal.message.contains("has been unneeded for 10m"), "{removal:?}");
            assert!(run.has_event(&removal.message));
            assert!(removal.outcome.unwrap().message.starts_with("deleted node"));
        }
    }
}

#[test]
fn a_long_wait_says_why() {
    for restart in ["", ", {kind: Kill, at: 3m}"] {
        let run = play(&format!(
            "
            duration: 10m
            nodeGroups: [{{name: std, SMALL}}]
            workloads: [{{name: web, requests: {{cpu: 3}}, changes: [{{at: 1m, replicas: 1}}]}}]
            faults: [{{kind: Stockout, for: 2m}}{restart}]"
        ));
        let wait = only(&run, EntryKind::Wait).wait.unwrap();
        assert_split(&wait, [300.0, 68.0, 12.0, 0.0]);
        assert!(wait.why.unwrap().contains("no capacity"));
        let failed = |it: &Entry| it.outcome.as_ref().unwrap().failed;
        assert_eq!(
            Vec::from_iter(entries(&run, EntryKind::ScaleUp).iter().map(failed)),
            [false, false]
        );
        assert!(only(&run, EntryKind::ScaleUpFailed).message.contains("no capacity"));
        assert!(entries(&run, EntryKind::NoScaleUp).len() <= 2, "once for each leader");
    }
}

#[test]
fn a_corrupt_or_lost_journal_starts_afresh() {
    for (damage, words) in [("CorruptState", "the journal is corrupt"), ("LostState", "began")] {
        let run = play(&format!(
            "{UP_AND_DOWN}\n    faults: [{{kind: Kill, at: 7m}}, {{kind: {damage}}}]"
        ));
        run.ends_at(&[0]);
        assert!(only(&run, EntryKind::Started).message.contains(words));
        assert_eq!(entries(&run, EntryKind::ScaleDown).len(), 2);
    }
}

#[test]
fn a_node_is_told_why_it_stays_only_when_that_changes() {
    let run = play(
        "
        duration: 9m
        nodeGroups: [{name: std, SMALL, size: 1}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 3}, changes: [{at: 5m, replicas: 0}]}]
        faults: [{kind: Kill, at: 7m}]",
    );
    let mut told = run.entries(Event);
    told.retain(|it| it.text.contains("NotScaledDown"));
    assert_eq!(Vec::from_iter(told.iter().map(|it| it.at.as_secs() / 60)), [0, 5]);
    assert!(told[0].text.contains("75%") && told[1].text.contains("unneeded"));
}

/// Counts the scans that found a watch broken, those that found the cloud out, and planned removals.
struct Counting(Arc<dyn Observer>, Arc<Mutex<[usize; 3]>>);

impl Observer for Counting {
    fn planned(&self, plan: &Plan, took: Duration) {
        self.1.lock().unwrap()[2] += plan.scale_down.as_ref().map_or(0, |it| it.removals.len());
        self.0.planned(plan, took);
    }

    fn happened(&self, outcome: &Outcome) {
        let mut counts = self.1.lock().unwrap();
        counts[0] += usize::from(matches!(outcome, Outcome::WatchFailed));
        counts[1] += usize::from(matches!(outcome, Outcome::CloudFailed));
        self.0.happened(outcome);
    }
}

fn count(body: &str, dry_run: bool) -> (Run, [usize; 3]) {
    let (mut simulation, counts) = (simulation(body), Arc::new(Mutex::default()));
    simulation.settings.dry_run = dry_run;
    let run = Run::rewired(&simulation, |it| {
        it.observer = Arc::new(Counting(it.observer.clone(), counts.clone()))
    });
    (run, *counts.lock().unwrap())
}

#[test]
fn the_status_is_written_while_a_watch_holds_scale_down_back() {
    let updated = |faults: &str| {
        let run = play(&format!(
            "
            duration: 10m
            nodeGroups: [{{name: std, SMALL, min: 1}}]
            faults: [{{kind: Kill, at: 485s, for: 1h}}, {faults}]"
        ));
        run.0.status.unwrap().updated
    };
    assert_eq!(updated("{kind: BrokenWatch, watch: budgets, at: 1m}"), updated(""));
}

#[test]
fn a_cloud_outage_shows_and_a_healthy_start_does_not() {
    let with = |faults: &str| {
        count(
            &format!(
                "\nduration: 5m\nnodeGroups: [{{name: std, SMALL, min: 1}}]\nfaults: [{faults}]"
            ),
            false,
        )
    };
    let status = |run: &Run| run.0.status.as_ref().unwrap().status.clone();
    assert_eq!(with("").1, [0, 0, 0]);
    let (_, [watch, cloud, _]) = with("{kind: BrokenWatch, at: 1m, for: 1m}");
    assert!(watch > 0 && cloud == 0);

    for at in ["0s", "2m"] {
        let (run, [watch, cloud, _]) = with(&format!("{{kind: CloudOutage, at: {at}}}"));
        assert!(watch == 0 && cloud >= 10, "{watch}, {cloud}");
        let outage = only(&run, EntryKind::CloudOutage);
        assert!(
            outage.is_open()
                && run.has_event(&format!("CloudProviderUnavailable: {}", outage.message))
        );
        let status = status(&run);
        assert!(
            status.contains("status: Unhealthy") && !status.contains("status: Healthy"),
            "{status}"
        );
    }

    let (run, _) = with("{kind: CloudOutage, at: 1m, for: 1m}");
    assert!(only(&run, EntryKind::CloudOutage).outcome.unwrap().message.contains("answers again"));
    assert!(!status(&run).contains("Unhealthy"));
}

#[test]
fn a_dry_run_shows_removals_beside_a_scale_up_that_never_happens() {
    let body = "
        duration: 12m
        nodeGroups: [{name: idle, SMALL, size: 1, taints: ['idle:NoSchedule']}, {name: std, SMALL}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 3}}]";
    let (run, [.., removals]) = count(body, true);
    assert!(removals > 0);
    assert_eq!(
        (run.sizes(), run.0.status.is_none(), run.entries(Event).len()),
        (vec![1, 0], true, 0)
    );
}
