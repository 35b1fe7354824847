//! Notices from the queue, and from a node's taints.

use std::time::Duration;

use bellows_core::provider::{Interruption, Provider};
use bellows_core::{Effect, Node, Taint};
use bellows_testkit::fake_server::skip_time;
use bellows_testkit::wait_until;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fake::{
    DESCRIBE, Fake, QUEUE, QUEUE_URL, RECEIVE, STATUS, event, json_error, spot_warning,
};
use crate::support::{build, read, with_queue};

const REBALANCING: &str = "<CapacityRebalance>true</CapacityRebalance>";

async fn listening(fake: &Fake, queue: &str) -> Provider {
    build(&fake.url, with_queue(queue, &["0:10:web"])).await
}

async fn with_web(size: u32) -> (Fake, Provider, Vec<String>) {
    let (fake, _) = Fake::with_web(size).await;
    let (provider, ids) = (listening(&fake, QUEUE).await, fake.web().ids());
    (fake, provider, ids)
}

/// Those in force once the provider has taken in all that is on the queue.
async fn notices(fake: &Fake, provider: &Provider) -> Vec<Interruption> {
    let mut drained_at = None;
    let taken_in = async || {
        read(provider, "web").await;
        let (answer, calls) = (provider.cloud.interruptions().await, fake.calls(RECEIVE).len());
        if fake.account().queue.is_drained() {
            drained_at.get_or_insert(calls);
        }
        Ok(answer.is_ok() && drained_at.is_some_and(|then| calls > then))
    };
    wait_until("the queue to be read", taken_in).await.unwrap();
    read(provider, "web").await;
    provider.cloud.interruptions().await.unwrap()
}

/// The EC2 instance of each, and whether AWS replaces it.
async fn summary(fake: &Fake, provider: &Provider) -> Vec<(String, bool)> {
    let id = |it: &Interruption| it.instance.rsplit('/').next().unwrap().to_owned();
    notices(fake, provider).await.iter().map(|it| (id(it), it.is_replaced_by_cloud)).collect()
}

fn state_change(instance: &str, state: &str) -> Value {
    let detail = json!({"instance-id": instance, "state": state});
    event("aws.ec2", "EC2 Instance State-change Notification", detail)
}

fn at_risk(instance: &str) -> Value {
    event("aws.ec2", "EC2 Instance Rebalance Recommendation", json!({"instance-id": instance}))
}

/// One that is about to start.
fn retirement(instance: &str) -> Value {
    retirement_at(instance, Timestamp::now().as_second() + 1800)
}

fn retirement_at(instance: &str, second: i64) -> Value {
    let start = Timestamp::from_second(second).unwrap().strftime("%a, %d %b %Y %T GMT").to_string();
    let detail = json!({
        "eventArn": "arn:aws:health:us-east-1::event/EC2/AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED/1",
        "service": "EC2", "eventTypeCategory": "scheduledChange", "statusCode": "upcoming",
        "eventTypeCode": "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED",
        "startTime": start, "affectedEntities": [{"entityValue": instance}],
    });
    event("aws.health", "AWS Health Event", detail)
}

#[tokio::test]
async fn without_the_flag_there_are_none() {
    let (fake, provider) = Fake::with_web(1).await;
    let id = fake.web().ids().remove(0);
    fake.account().queue.send(spot_warning(&id));
    read(&provider, "web").await;
    assert_eq!(provider.cloud.interruptions().await, Ok(Vec::new()));
    assert!(fake.calls(RECEIVE).is_empty());
}

#[tokio::test]
async fn each_kind_of_notice_has_its_deadline() {
    let (fake, provider, ids) = with_web(4).await;
    let sent = Timestamp::now().as_second();
    let mut reservation = spot_warning(&ids[1]);
    reservation["detail-type"] = "EC2 Capacity Reservation Instance Interruption Warning".into();
    let shutdown = state_change(&ids[3], "shutting-down");
    let retirement = retirement_at(&ids[2], sent + 1800);
    for mut event in [spot_warning(&ids[0]), reservation, retirement, shutdown] {
        event["time"] = Timestamp::from_second(sent).unwrap().to_string().into();
        // SQS may deliver a message twice.
        (0..2).for_each(|_| fake.account().queue.send(&event));
    }
    let found = notices(&fake, &provider).await;
    let deadlines: Vec<_> = found.iter().map(|it| it.deadline.unwrap().seconds()).collect();
    assert_eq!(deadlines, [sent + 120, sent + 120, sent + 1800, sent]);
    let expected: Vec<_> = ids.into_iter().zip([false, false, false, true]).collect();
    assert_eq!(summary(&fake, &provider).await, expected);
}

#[tokio::test]
async fn what_takes_no_instance_of_ours_away_is_no_notice() {
    let (fake, provider, ids) = with_web(1).await;
    let changed = |mut event: Value, pointer: &str, value: &str| {
        *event.pointer_mut(pointer).unwrap() = value.into();
        event
    };
    for body in [
        spot_warning("i-0fffffffffffffff0"),
        changed(spot_warning(&ids[0]), "/time", "2020-01-01T00:00:00Z"),
        changed(spot_warning(&ids[0]), "/source", "custom"),
        changed(retirement(&ids[0]), "/detail/statusCode", "closed"),
        changed(retirement(&ids[0]), "/detail/eventTypeCategory", "issue"),
        changed(retirement(&ids[0]), "/detail/service", "RDS"),
        state_change(&ids[0], "running"),
        state_change(&ids[0], "stopped"),
        at_risk(&ids[0]),
        json!([1]),
    ] {
        fake.account().queue.send(body);
    }
    fake.account().queue.send("not JSON");
    assert_eq!(notices(&fake, &provider).await, []);
}

#[tokio::test]
async fn maintenance_that_is_called_off_stays_withdrawn() {
    let (fake, provider, ids) = with_web(3).await;
    let scheduled = |at: usize, name: &str| {
        let mut event = retirement(&ids[at]);
        event["detail"]["eventArn"] = format!("arn:aws:health:us-east-1::event/EC2/{name}").into();
        event
    };
    let originals = [scheduled(0, "a"), scheduled(1, "b"), scheduled(2, "b"), scheduled(2, "c")];
    originals.iter().for_each(|event| fake.account().queue.send(event));
    assert_eq!(notices(&fake, &provider).await.len(), 3);

    let [mut closed, mut resolved, mut one_of_two, _] = originals.clone();
    closed["detail"]["statusCode"] = "closed".into();
    closed["detail"]["startTime"] = "Wed, 01 Jan 2020 00:00:00 GMT".into();
    resolved["detail"]["affectedEntities"][0]["status"] = "RESOLVED".into();
    one_of_two["detail"]["statusCode"] = "closed".into();
    for events in [&[closed, resolved, one_of_two][..], &originals[..]] {
        events.iter().for_each(|event| fake.account().queue.send(event));
        assert_eq!(summary(&fake, &provider).await, [(ids[2].clone(), false)]);
    }
}

#[tokio::test]
async fn maintenance_that_is_far_off_is_drift_and_no_interruption() {
    let (fake, provider, ids) = with_web(2).await;
    fake.account().queue.send(retirement_at(&ids[1], 4_102_444_800));
    assert_eq!(notices(&fake, &provider).await, []);
    let reads = fake.calls(DESCRIBE).len();
    for _ in 0..5 {
        read(&provider, "web").await;
    }
    assert!(fake.calls(DESCRIBE).len() <= reads + 1, "the group still counts as at rest");

    let drifts = provider.cloud.drifted(&"web".into()).await.unwrap();
    let [drift] = &drifts[..] else { panic!("{drifts:?}") };
    assert!(drift.instance.ends_with(&ids[1]));
    assert_eq!(drift.why, "AWS has scheduled maintenance of the instance for 2100-01-01T00:00:00Z");

    fake.account().queue.send(state_change(&ids[1], "shutting-down"));
    assert_eq!(summary(&fake, &provider).await, [(ids[1].clone(), true)], "it hides no notice");
}

#[tokio::test]
async fn maintenance_whose_message_has_expired_is_found_in_ec2() {
    let (fake, provider, ids) = with_web(5).await;
    let now = Timestamp::now().as_second();
    let events = [
        ("[Completed] The instance is running on degraded hardware", -60),
        ("[Canceled] The instance is running on degraded hardware", 1800),
        ("The instance is running on degraded hardware", -86_400),
        ("The instance is running on degraded hardware", 86_400),
        ("The instance is running on degraded hardware", 1800),
    ];
    let events = ids.iter().zip(events).map(|(id, (description, starts_in))| {
        (id.clone(), description, Timestamp::from_second(now + starts_in).unwrap())
    });
    fake.account().events = events.collect();
    let becomes = async |expected: &[(String, bool)]| {
        let is_so = async || {
            let is_so = summary(&fake, &provider).await == expected;
            if !is_so {
                skip_time(Duration::from_secs(5 * 60)).await;
            }
            Ok(is_so)
        };
        wait_until("EC2's events to be read", is_so).await.unwrap();
    };
    let imminent = [(ids[4].clone(), false)];
    becomes(&imminent).await;
    let drifts = provider.cloud.drifted(&"web".into()).await.unwrap();
    let drifted: Vec<_> = drifts.iter().map(|it| it.instance.rsplit('/').next().unwrap()).collect();
    assert_eq!(drifted, ids[3..]);

    fake.account().denied.push(STATUS);
    becomes(&[]).await;
    fake.account().denied.clear();
    becomes(&imminent).await;
    fake.account().events[4].1 = "[Canceled] The instance is running on degraded hardware";
    becomes(&[]).await;
}

#[tokio::test]
async fn the_latest_update_says_when_maintenance_starts() {
    let (fake, provider, ids) = with_web(1).await;
    let now = Timestamp::now().as_second();
    let update = |age: i64, starts_in: i64| {
        let mut event = retirement_at(&ids[0], now + starts_in);
        event["time"] = Timestamp::from_second(now - age).unwrap().to_string().into();
        event
    };
    let (first, put_off, advanced) = (update(30, 900), update(20, 86_400), update(10, 1800));
    for (event, start) in
        [(&first, Some(900)), (&put_off, None), (&first, None), (&advanced, Some(1800))]
    {
        fake.account().queue.send(event);
        let deadline = notices(&fake, &provider).await.pop().and_then(|it| it.deadline);
        assert_eq!(deadline.map(|it| it.seconds() - now), start);
    }
}

#[tokio::test]
async fn a_replacement_that_the_group_makes_is_not_doubled() {
    let (fake, provider, ids) = with_web(3).await;
    fake.web().extra = REBALANCING.to_owned();
    for event in [spot_warning(&ids[0]), at_risk(&ids[0]), at_risk(&ids[1])] {
        fake.account().queue.send(event);
    }
    let [first, second] = [0, 1].map(|at| (ids[at].clone(), true));
    assert_eq!(summary(&fake, &provider).await, std::slice::from_ref(&first));
    fake.web().launch();
    assert_eq!(summary(&fake, &provider).await, std::slice::from_ref(&first), "one spare is taken");
    fake.web().launch();
    assert_eq!(summary(&fake, &provider).await, [first, second]);

    fake.web().extra += "<SuspendedProcesses><member><ProcessName>Launch</ProcessName></member>\
                         </SuspendedProcesses>";
    assert_eq!(summary(&fake, &provider).await, [(ids[0].clone(), false)]);
}

#[tokio::test]
async fn an_instance_whose_replacement_was_bought_stays_ours_to_delete() {
    let (fake, provider, ids) = with_web(1).await;
    fake.account().queue.send(state_change(&ids[0], "shutting-down"));
    fake.account().queue.send(spot_warning(&ids[0]));
    assert_eq!(summary(&fake, &provider).await, [(ids[0].clone(), false)]);
    fake.web().instances[0].1 = "Terminating";
    assert_eq!(notices(&fake, &provider).await, []);
}

#[tokio::test]
async fn a_notice_waits_for_its_instance_to_be_listed() {
    let (fake, provider, _) = with_web(0).await;
    fake.account().queue.send(spot_warning("i-0a"));
    assert_eq!(notices(&fake, &provider).await, []);
    provider.cloud.increase_size(&"web".into(), 1).await.unwrap();
    fake.web().instances.push(("i-0a".to_owned(), "InService"));
    assert_eq!(summary(&fake, &provider).await, [("i-0a".to_owned(), false)]);
}

#[tokio::test]
async fn a_message_stays_for_the_next_leader_until_its_instance_is_gone() {
    let (fake, provider, ids) = with_web(1).await;
    let warning = spot_warning(&ids[0]).to_string();
    for body in [&warning, &spot_warning("i-0a").to_string(), "not JSON"] {
        fake.account().queue.send(body);
    }
    assert_eq!(notices(&fake, &provider).await.len(), 1);
    assert!(fake.calls("DeleteMessage").is_empty(), "a short-lived reader changes nothing");
    let leaves = async |provider: &Provider, left: &[String]| {
        let is_tidy = async || {
            skip_time(Duration::from_secs(11)).await;
            notices(&fake, provider).await;
            Ok(fake.account().queue.bodies() == left)
        };
        wait_until("messages to be deleted", is_tidy).await.unwrap();
    };
    leaves(&provider, &[warning]).await;
    provider.cloud.shut_down().await;

    let next = listening(&fake, QUEUE_URL).await;
    // The last receive of the first may arrive late, and hide the message once more.
    let finds_it = async || {
        skip_time(Duration::from_secs(11)).await;
        Ok(summary(&fake, &next).await == [(ids[0].clone(), false)])
    };
    wait_until("the next leader's notice", finds_it).await.unwrap();
    fake.web().instances.clear();
    leaves(&next, &[]).await;
}

#[tokio::test]
async fn a_queue_that_fails_is_an_error_but_takes_no_notice_back() {
    let (fake, provider, ids) = with_web(1).await;
    fake.on_next(RECEIVE, |_, _| Some(json_error(400, "RequestThrottled")));
    let fails = async || Ok(provider.cloud.interruptions().await.is_err());
    wait_until("the failure", fails).await.unwrap();
    fake.account().queue.send(spot_warning(&ids[0]));
    skip_time(Duration::from_secs(5)).await;
    let found = notices(&fake, &provider).await;
    assert_eq!(found.len(), 1);

    fake.account().denied.push(RECEIVE);
    let calls = fake.calls(RECEIVE).len();
    let keeps = async || {
        assert_eq!(provider.cloud.interruptions().await.as_ref(), Ok(&found));
        skip_time(Duration::from_secs(2)).await;
        Ok(fake.calls(RECEIVE).len() > calls + 1)
    };
    wait_until("two refusals", keeps).await.unwrap();
}

#[tokio::test]
async fn the_taints_of_node_termination_handler() {
    let (_fake, provider) = Fake::with_web(0).await;
    for (taint, capacity_type, expected) in [
        ("spot-itn", "", Some(false)),
        ("spot-itn", "SPOT", Some(true)),
        ("scheduled-maintenance", "SPOT", Some(false)),
        ("rebalance-recommendation", "SPOT", None),
    ] {
        let key = format!("aws-node-termination-handler/{taint}");
        let taints = vec![Taint::new(key.as_str(), "event", Effect::NoSchedule)];
        let mut node = Node { taints, ..Node::default() };
        node.labels.insert("eks.amazonaws.com/capacityType", capacity_type);
        let notice = (provider.interruption_of)(&node);
        assert_eq!(notice.map(|it| it.is_replaced_by_cloud), expected, "{taint}");
    }
}
