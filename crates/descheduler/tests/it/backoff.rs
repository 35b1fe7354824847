use std::time::Duration;

use bellows_core::Kind;
use bellows_core::cluster::Evicted;
use bellows_descheduler::{Answer, Descheduler, Limit, Obstacle};
use serde_json::{Value, json};

use crate::world::*;

const MINUTE: Duration = Duration::from_secs(60);

fn start(fields: Value) -> (World, Descheduler) {
    let mut world = World::with_tainted_node();
    world.pod("web-0", "old", 1, json!({}));
    let policy = json!({"profiles": [profile("p", TAINTS, json!({}), json!({}))]});
    (world, descheduler(merge(policy, fields)))
}

/// Evicts the one pod that a pass names, and puts its replacement on this node.
fn replace(world: &mut World, running: &mut Descheduler, name: &str, node: &str) {
    let [eviction] = &world.plan(running).evictions[..] else { panic!("expected one eviction") };
    running.record(eviction, &Answer::Evicted, world.now);
    world.remove(&Kind::POD, "default", &eviction.pod.name);
    world.pod(name, node, 1, json!({}));
}

#[test]
fn a_workload_that_lands_no_better_is_left_alone_for_longer_each_time() {
    let (mut world, mut running) = start(json!({}));
    for (round, minutes) in [5, 10, 20, 40, 80, 160, 320, 640, 1280, 1440, 1440].iter().enumerate()
    {
        replace(&mut world, &mut running, &format!("web-r{round}"), "old");
        let until = world.now + MINUTE * *minutes;
        assert_eq!(obstacles(&world.plan(&mut running)), [Obstacle::BackedOff(until)]);
        world.now = until;
    }
    replace(&mut world, &mut running, "web-lucky", "new");
    world.pod("web-late", "old", 1, json!({}));
    replace(&mut world, &mut running, "web-unlucky", "old");
    let until = world.now + MINUTE * 5;
    assert_eq!(
        obstacles(&world.plan(&mut running)),
        [Obstacle::BackedOff(until)],
        "a success resets it"
    );
}

#[test]
fn a_replacement_that_stays_pending_holds_up_its_workload_and_then_counts_as_a_failure() {
    let (mut world, mut running) = start(json!({}));
    replace(&mut world, &mut running, "web-1", "");
    world.pod("web-2", "old", 1, json!({"spec": {"nodeName": ""}}));
    world.pod("db", "old", 1, json!({}));
    assert_eq!(evicted(&world.plan(&mut running)), ["db"]);
    world.now = world.now + MINUTE * 10;
    world.plan(&mut running);
    world.pod("web-2", "old", 1, json!({}));
    assert_eq!(obstacles(&world.plan(&mut running)), [Obstacle::BackedOff(world.now + MINUTE * 5)]);
}

#[test]
fn a_refused_pod_does_not_use_up_the_limit_of_every_pass() {
    let (mut world, mut running) = start(json!({"maxNoOfPodsToEvictTotal": 1}));
    world.pod("db", "old", 1, json!({}));
    let refused = world.plan(&mut running).evictions.remove(0);
    running.record(&refused, &refused.answer(Ok(Evicted::Refused("no".into()))), world.now);
    assert_ne!(world.plan(&mut running).evictions[0].pod.uid, refused.pod.uid);
}

#[test]
fn an_eviction_in_the_background_counts_against_the_limits_while_it_lasts() {
    let (mut world, mut running) = start(json!({"maxNoOfPodsToEvictPerNode": 1}));
    world.pod(
        "web-0",
        "old",
        1,
        annotated("descheduler.alpha.kubernetes.io/request-evict-only", ""),
    );
    let eviction = world.plan(&mut running).evictions.remove(0);
    let answer =
        eviction.answer(Ok(Evicted::Refused("Eviction triggered evacuation of VMI".into())));
    assert_eq!(answer, Answer::InBackground);
    running.record(&eviction, &answer, world.now);
    world.pod("db", "old", 1, json!({}));
    assert_eq!(obstacles(&world.plan(&mut running)), [Obstacle::Limit(Limit::Node)]);
}
