//! What `bellows check --live` is told.

use bellows_core::provider::{AccessCheck, Features, Provider};
use serde_json::json;

use crate::fake::{Fake, QUEUE, RESIZE, TERMINATE, ec2_reply};
use crate::support::{build, with_queue};

const NODEGROUP: &str = "/clusters/shop/node-groups/blue";
const RIGHTS: [&str; 17] = [
    "autoscaling:DescribeAutoScalingGroups",
    "autoscaling:DescribeAutoScalingInstances",
    "autoscaling:DescribeInstanceRefreshes",
    "autoscaling:DescribeLaunchConfigurations",
    "autoscaling:DescribeScalingActivities",
    "ec2:DescribeImages",
    "ec2:DescribeInstanceStatus",
    "ec2:DescribeInstanceTypes",
    "ec2:DescribeInstances",
    "ec2:DescribeLaunchTemplateVersions",
    "ec2:DescribeSpotPriceHistory",
    "ec2:GetInstanceTypesFromInstanceRequirements",
    "eks:DescribeNodegroup",
    "pricing:GetProducts",
    "sqs:GetQueueUrl",
    "sqs:ReceiveMessage",
    "ssm:GetParameters",
];

async fn checks(provider: &Provider, drift: bool) -> Vec<AccessCheck> {
    let mut features = Features::default();
    features.drift = drift;
    let mut checks = provider.cloud.check_access(features).await;
    checks.sort_by(|a, b| a.right.cmp(&b.right));
    checks
}

fn rights(checks: &[AccessCheck], wanted: fn(&AccessCheck) -> bool) -> Vec<&str> {
    checks.iter().filter(|check| wanted(check)).map(|check| check.right.as_str()).collect()
}

#[tokio::test]
async fn each_missing_right_is_named_and_nothing_changes() {
    let (fake, _) = Fake::with_web(1).await;
    fake.web().tag("eks:cluster-name", "shop").tag("eks:nodegroup-name", "blue");
    fake.web().template.data =
        "<instanceRequirements><vCpuCount><min>2</min></vCpuCount></instanceRequirements>"
            .to_owned();
    fake.account().create("old", 0, 0, 9).extra =
        "<LaunchConfigurationName>old</LaunchConfigurationName>".to_owned();
    fake.account().create("golden", 0, 0, 9).template.parameter = Some("ami-a");
    fake.account().queue.send("a message");
    fake.on_every(NODEGROUP, |_| (200, json!({"nodegroup": {}}).to_string()));
    let image = "<imagesSet><item><architecture>arm64</architecture></item></imagesSet>";
    fake.on_every("DescribeImages", |call| ec2_reply(&call.action, image));
    fake.on_every("GetInstanceTypesFromInstanceRequirements", |call| ec2_reply(&call.action, ""));
    let provider = build(&fake.url, with_queue(QUEUE, &["0:9:web", "0:9:old", "0:9:golden"])).await;

    let all = checks(&provider, true).await;
    assert_eq!(rights(&all, |check| check.result.is_ok()), RIGHTS, "{all:#?}");
    assert_eq!(rights(&all, |check| check.if_missing.is_none()), RIGHTS[..1]);
    for right in RIGHTS {
        let action = right.split_once(':').unwrap().1;
        fake.account().denied = vec![if right.starts_with("eks") { NODEGROUP } else { action }];
        let all = checks(&provider, true).await;
        assert_eq!(rights(&all, |check| check.result.is_err()), [right]);
        let error = all.into_iter().find_map(|check| check.result.err()).unwrap();
        assert!(
            error.message.starts_with(right) && error.message.contains("not authorized"),
            "{error}"
        );
    }
    assert!([RESIZE, TERMINATE, "DeleteMessage"].iter().all(|it| fake.calls(it).is_empty()));
    assert!(!fake.account().queue.is_drained(), "the message is hidden from no one");
}

#[tokio::test]
async fn only_what_the_configuration_needs_is_tried() {
    let (_fake, provider) = Fake::with_web(1).await;
    let all = checks(&provider, false).await;
    assert_eq!(rights(&all, |_| true), [0, 1, 4, 7, 9, 10, 13].map(|at| RIGHTS[at]));
}
