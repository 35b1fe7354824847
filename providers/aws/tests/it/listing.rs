//! Which groups are found, and what is said of them.

use std::time::Duration;

use bellows_core::provider::{ErrorKind, InstanceState, Provider, ProviderSettings};
use bellows_testkit::fake_server::skip_time;
use bellows_testkit::{capture_logs, wait_until};

use crate::fake::{ACTIVITIES, DESCRIBE, Fake, Group};
use crate::support::{ENVIRONMENT, TEMPLATE_TAG, build, names, read, settings, states};

const LAUNCH: &str = "Launching a new EC2 instance";

#[tokio::test]
async fn nothing_selected_is_not_every_group() {
    let (fake, _) = Fake::with_web(1).await;
    let provider = fake.connect(&[]).await;
    assert_eq!(names(&provider).await, [""; 0]);
    assert!(fake.calls(DESCRIBE).is_empty());
    let error = provider.cloud.increase_size(&"web".into(), 1).await.unwrap_err();
    assert!(error.message.contains("not managed"), "{error}");
}

#[tokio::test]
async fn reads_every_page_of_many_groups() {
    let fake = Fake::start().await;
    let specs: Vec<_> = (0..120).map(|n| format!("0:1:named-{n}")).collect();
    for n in 0..120 {
        fake.account().create(&format!("named-{n}"), 0, 0, 1);
        fake.account().create(&format!("tagged-{n}"), 0, 0, 1).tag("on", "");
    }
    let selection: Vec<_> = specs.iter().map(String::as_str).chain(["asg:tag=on"]).collect();
    assert_eq!(names(&fake.connect(&selection).await).await.len(), 240);
}

#[tokio::test]
async fn a_failed_page_fails_the_listing() {
    let fake = Fake::start().await;
    for n in 0..10 {
        fake.account().create(&format!("g{n}"), 0, 0, 1).tag("on", "");
    }
    fake.on_next(DESCRIBE, |account, call| Some(account.answer(call)));
    fake.fail_next(DESCRIBE, 400, "Throttling");
    let error = fake.connect(&["asg:tag=on"]).await.cloud.groups().await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Throttled, "{error}");
}

#[tokio::test]
async fn a_reply_that_is_no_listing_is_an_error() {
    let (fake, provider) = Fake::with_web(1).await;
    for body in ["", "<html>Please log in</html>"] {
        fake.on_next(DESCRIBE, move |_, _| Some((200, body.to_owned())));
        assert_eq!(provider.cloud.groups().await.unwrap_err().kind, ErrorKind::Unavailable);
    }
}

#[tokio::test]
async fn a_throttled_read_is_tried_as_often_as_allowed() {
    let (fake, _) = Fake::with_web(1).await;
    let env = ENVIRONMENT.into_iter().chain([("AWS_MAX_ATTEMPTS", "2")]).collect();
    let provider = build(&fake.url, ProviderSettings { env, ..settings(&["0:10:web"]) }).await;
    fake.fail_next(DESCRIBE, 400, "Throttling");
    assert_eq!(names(&provider).await, ["web"]);
    assert_eq!(fake.calls(DESCRIBE).len(), 2);
}

#[tokio::test]
async fn silence_ends_in_a_timeout() {
    let (fake, provider) = Fake::with_web(1).await;
    fake.on_next(DESCRIBE, |_, _| None);
    let skip_ahead = async {
        wait_until("the call", async || Ok(!fake.calls(DESCRIBE).is_empty())).await.unwrap();
        tokio::time::pause();
    };
    let (listing, ()) = tokio::join!(provider.cloud.groups(), skip_ahead);
    let error = listing.unwrap_err();
    assert!(error.kind == ErrorKind::Unavailable && error.message.contains("timeout"), "{error}");
}

#[tokio::test]
async fn groups_at_rest_are_read_once_a_minute() {
    let (fake, provider) = Fake::with_web(1).await;
    read(&provider, "web").await;
    fake.web().desired = 2;
    assert_eq!(read(&provider, "web").await.target_size, 1);
    skip_time(Duration::from_secs(61)).await;
    assert_eq!(read(&provider, "web").await.target_size, 2);
    fake.account().settle();
    assert_eq!(states(&read(&provider, "web").await), [const { InstanceState::Running }; 2]);
}

#[tokio::test]
async fn named_limits_beat_discovery_but_stay_within_the_groups_own() {
    let fake = Fake::start().await;
    for name in ["found", "narrow", "wide"] {
        fake.account().create(name, 1, 2, 6).tag("on", "");
    }
    let provider = fake.connect(&["asg:tag=on", "2:4:narrow", "0:9:wide"]).await;
    let groups = provider.cloud.groups().await.unwrap().groups;
    let limits: Vec<_> = groups.iter().map(|group| (group.min_size, group.max_size)).collect();
    assert_eq!(limits, [(1, 6), (2, 4), (1, 6)]);
}

#[tokio::test]
async fn groups_that_cannot_be_sized_are_left_alone() {
    let (fake, _) = Fake::with_web(1).await;
    let weighted = |weight| {
        format!(
            "<MixedInstancesPolicy><LaunchTemplate><Overrides><member><WeightedCapacity>{weight}\
             </WeightedCapacity></member></Overrides></LaunchTemplate></MixedInstancesPolicy>"
        )
    };
    let cases = [
        ("weighted", weighted(4), "WeightedCapacity"),
        ("by-cpu", "<DesiredCapacityType>vcpu</DesiredCapacityType>".to_owned(), "count"),
        ("leaving", "<Status>Delete in progress</Status>".to_owned(), "Delete in progress"),
        ("garbled", "<DesiredCapacity>-1</DesiredCapacity>".to_owned(), "no valid size"),
    ];
    fake.web().extra = weighted(1);
    for (name, extra, _) in &cases {
        fake.account().create(name, 0, 1, 9).tag("on", "").extra = extra.clone();
    }
    let provider = fake.connect(&["asg:tag=on", "0:9:web", "0:9:absent"]).await;
    assert_eq!(names(&provider).await, ["web"]);
    let unreadable = provider.cloud.groups().await.unwrap().unreadable;
    for (name, _, words) in cases.into_iter().chain([("absent", String::new(), "there is no")]) {
        let (id, error) = unreadable.iter().find(|(id, _)| *id == name).unwrap();
        assert!(error.message.contains(words), "{error}");
        assert_eq!(provider.cloud.increase_size(id, 1).await.unwrap_err().message, error.message);
    }
}

#[tokio::test]
async fn lifecycle_states_and_ids() {
    use InstanceState::{Creating, Deleting, Running};
    let (fake, provider) = Fake::with_web(0).await;
    let lifecycle =
        ["Pending:Wait", "InService", "Novel", "Terminating:Wait", "Standby", "Detached"];
    fake.web().instances = (0..).zip(lifecycle).map(|(n, it)| (format!("i-{n}"), it)).collect();
    fake.web().desired = 4;
    let group = read(&provider, "web").await;
    assert_eq!(states(&group), [Creating, Running, Running, Deleting, Creating]);
    assert_eq!(group.instances[0].id, "aws:///us-east-1a/i-0");
    assert_eq!(group.instances[4].id, "aws:///us-east-1a/i-placeholder-web-3");
}

#[tokio::test]
async fn zone_rebalancing_is_warned_of_once_unless_it_is_suspended() {
    let fake = Fake::start().await;
    for name in ["one-zone", "suspended", "web"] {
        fake.account().create(name, 0, 0, 9).tag("on", "").desired = 1;
    }
    fake.web().zones.push("us-east-1b");
    let suspended = Group {
        extra: "<SuspendedProcesses><member><ProcessName>AZRebalance</ProcessName></member>\
                </SuspendedProcesses>"
            .to_owned(),
        ..fake.web().clone()
    };
    fake.account().groups.insert("suspended".to_owned(), suspended);
    let provider = fake.connect(&["asg:tag=on"]).await;
    let log = capture_logs(async {
        for _ in 0..2 {
            provider.cloud.groups().await.unwrap();
        }
    });
    let log = log.await;
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("AZRebalance")).collect();
    assert!(matches!(warnings[..], [only] if only.contains("web")), "{warnings:?}");
}

#[tokio::test]
async fn options_come_from_tags_and_bad_ones_are_ignored() {
    let (fake, provider) = Fake::with_web(0).await;
    for (key, value) in [
        ("scaledownutilizationthreshold", "0.7"),
        ("scaledownunneededtime", "1h30m"),
        ("scaledownunreadytime", "soon"),
        ("ignoredaemonsetsutilization", "true"),
    ] {
        fake.web().tag(&format!("{TEMPLATE_TAG}/autoscaling-options/{key}"), value);
    }
    let options = read(&provider, "web").await.options;
    assert_eq!(options.utilization_threshold, Some(0.7));
    assert_eq!(options.unneeded_time, Some(Duration::from_secs(5400)));
    assert_eq!(options.unready_time, None);
    assert_eq!(options.ignore_daemon_sets_utilization, Some(true));
}

async fn placeholder(provider: &Provider) -> InstanceState {
    states(&read(provider, "web").await).pop().unwrap()
}

#[tokio::test]
async fn only_a_launch_that_failed_since_the_increase_fails_placeholders() {
    for status in ["Failed", "Cancelled"] {
        let (fake, provider) = Fake::with_web(1).await;
        fake.web().record(status, LAUNCH);
        read(&provider, "web").await;
        assert!(fake.calls(ACTIVITIES).is_empty(), "nothing is missing");

        provider.cloud.increase_size(&"web".into(), 9).await.unwrap();
        fake.web().record(status, "Terminating EC2 instance: i-0");
        assert_eq!(placeholder(&provider).await, InstanceState::Creating);

        fake.web().record(status, LAUNCH);
        (0..8).for_each(|_| drop(fake.web().launch()));
        let InstanceState::Failed(failure) = placeholder(&provider).await else { panic!() };
        assert_eq!(failure.code, "placeholder-cannot-be-fulfilled");
        assert_eq!(failure.message, format!("{status}: InsufficientInstanceCapacity"));
        assert!(failure.out_of_resources);
    }
}

#[tokio::test]
async fn after_a_restart_only_a_recent_failure_counts() {
    let (fake, provider) = Fake::with_web(0).await;
    fake.web().desired = 1;
    (0..30).for_each(|_| fake.web().record("Failed", LAUNCH));
    fake.web().activities.iter_mut().for_each(|it| it.start -= Duration::from_secs(3600));
    assert_eq!(placeholder(&provider).await, InstanceState::Creating);
    assert_eq!(fake.calls(ACTIVITIES).len(), 1, "older pages are not read");

    fake.web().record("Failed", LAUNCH);
    fake.fail_next(ACTIVITIES, 403, "AccessDenied");
    assert_eq!(placeholder(&provider).await, InstanceState::Creating);
    assert!(matches!(placeholder(&provider).await, InstanceState::Failed(_)));
}
