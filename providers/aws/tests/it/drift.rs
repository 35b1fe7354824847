//! Instances that differ from what their group now launches.

use bellows_core::provider::Provider;
use serde_json::json;

use crate::fake::{Fake, INSTANCES, PARAMETERS, REFRESHES, VERSIONS, mixed_policy, origin};
use crate::support::read;

/// The place of each drifted instance in the group, and why it is.
async fn drifted(fake: &Fake, provider: &Provider) -> Vec<(usize, String)> {
    let (drifts, ids) = (provider.cloud.drifted(&"web".into()).await.unwrap(), fake.web().ids());
    let place = |id: &str| ids.iter().position(|own| id.ends_with(own)).unwrap();
    drifts.iter().map(|drift| (place(&drift.instance), drift.why.to_string())).collect()
}

async fn places(fake: &Fake, provider: &Provider) -> Vec<usize> {
    drifted(fake, provider).await.into_iter().map(|(place, _)| place).collect()
}

/// With instances that were launched in these ways.
async fn launched(origins: &[String]) -> (Fake, Provider) {
    let (fake, provider) = Fake::with_web(origins.len() as u32).await;
    let ids = fake.web().ids();
    fake.web().origins = ids.into_iter().zip(origins.iter().cloned()).collect();
    (fake, provider)
}

fn of_version(version: &str) -> String {
    origin("m5.large", "lt-web", version)
}

#[tokio::test]
async fn versions_and_aliases() {
    let (fake, provider) = launched(&["1", "2", "3", "4", "$Latest"].map(of_version)).await;
    (fake.web().template.default, fake.web().template.latest) = (2, 3);
    fake.web().template.version = "1";
    assert_eq!(places(&fake, &provider).await, [1, 2, 3]);
    assert_eq!(fake.calls(VERSIONS).len(), 1, "a numbered version never changes");
    assert!(fake.calls(INSTANCES).is_empty(), "nor does its image");
    for (version, expected) in
        [("", &[0, 2, 3][..]), ("$Default", &[0, 2, 3]), ("$Latest", &[0, 1])]
    {
        fake.web().template.version = version;
        assert_eq!(places(&fake, &provider).await, expected, "{version}");
    }
    let why = &drifted(&fake, &provider).await[0].1;
    assert_eq!(why, "its launch template is version 1, and the group's is 3");
}

#[tokio::test]
async fn other_templates_and_configurations() {
    let configured = |name| format!("<LaunchConfigurationName>{name}</LaunchConfigurationName>");
    let origins = [
        of_version("1"),
        origin("m5.large", "lt-old", "1"),
        configured("a"),
        configured("b"),
        String::new(),
    ];
    let (fake, provider) = launched(&origins).await;
    assert_eq!(places(&fake, &provider).await, [1, 2, 3]);
    fake.web().template.id.clear();
    fake.web().extra = configured("b");
    assert_eq!(places(&fake, &provider).await, [0, 1, 2]);
    (fake.web().instances[0].1, fake.web().instances[1].1) = ("Terminating", "Standby");
    assert_eq!(places(&fake, &provider).await, [2]);
}

#[tokio::test]
async fn an_instance_is_compared_with_the_override_for_its_type() {
    let with_image =
        |image| origin("m5a.large", "lt-web", "1") + &format!("<ImageId>{image}</ImageId>");
    let (fake, provider) = launched(&[
        of_version("1"),
        origin("m6g.large", "lt-arm", "7"),
        with_image("ami-new"),
        origin("m6g.large", "lt-arm", "6"),
        origin("m6g.large", "lt-web", "1"),
        origin("m4.large", "lt-web", "1"),
        with_image("ami-old"),
    ])
    .await;
    let own_template = "m6g.large</InstanceType><LaunchTemplateSpecification><LaunchTemplateId>lt-arm\
                        </LaunchTemplateId><Version>7</Version></LaunchTemplateSpecification>";
    fake.web().extra = mixed_policy(&["m5.large", "m6g.large", "m5a.large"], "")
        .replace("m6g.large</InstanceType>", own_template)
        .replace("m5a.large</InstanceType>", "m5a.large</InstanceType><ImageId>ami-new</ImageId>");
    let expected = [
        (3, "its launch template is version 6, and the group's is 7"),
        (4, "the group no longer uses its launch template lt-web"),
        (5, "the group no longer launches its instance type m4.large"),
        (6, "its image is ami-old, and the group's is ami-new"),
    ];
    assert_eq!(drifted(&fake, &provider).await, expected.map(|(at, why)| (at, why.to_owned())));
}

#[tokio::test]
async fn a_new_image_behind_a_parameter_is_drift_if_it_may_be_read() {
    for version in ["1", "$Default"] {
        let (fake, provider) = launched(&["1", "1", "1", "2"].map(of_version)).await;
        let ids = fake.web().ids();
        // EC2 does not list the third yet.
        fake.web().images = ids.into_iter().zip(["ami-a", "ami-b"].map(String::from)).collect();
        fake.web().template.version = version;
        fake.web().template.parameter = Some("ami-a");
        assert_eq!(places(&fake, &provider).await, [1, 3]);
        fake.web().template.parameter = Some("ami-b");
        let why = "its image is ami-a, and the group's is ami-b".to_owned();
        assert_eq!(drifted(&fake, &provider).await[0], (0, why));

        fake.fail_next(INSTANCES, 503, "Unavailable");
        provider.cloud.drifted(&"web".into()).await.unwrap_err();
        for right in [INSTANCES, PARAMETERS] {
            fake.account().denied = vec![right];
            assert_eq!(places(&fake, &provider).await, [3], "{right}");
        }
    }
}

#[tokio::test]
async fn a_numbered_version_drifts_without_the_right_to_read_it() {
    let (fake, provider) = launched(&["1", "2"].map(of_version)).await;
    fake.web().template.version = "2";
    fake.account().denied.push(VERSIONS);
    assert_eq!(places(&fake, &provider).await, [0]);
}

#[tokio::test]
async fn it_stands_aside_during_an_instance_refresh() {
    let (fake, provider) = Fake::with_web(1).await;
    assert_eq!(places(&fake, &provider).await, [0; 0]);
    assert!(fake.calls(REFRESHES).is_empty(), "nothing differs");
    fake.web().template.default = 2;
    for status in ["Pending", "InProgress", "Baking", "Cancelling", "RollbackInProgress", "Novel"] {
        fake.web().refreshes = [vec!["Successful"; 9], vec![status]].concat();
        assert_eq!(places(&fake, &provider).await, [0; 0], "{status}");
    }
    fake.web().refreshes =
        vec!["Successful", "Failed", "Cancelled", "RollbackSuccessful", "RollbackFailed"];
    assert_eq!(places(&fake, &provider).await, [0]);

    fake.fail_next(REFRESHES, 400, "Throttling");
    provider.cloud.drifted(&"web".into()).await.unwrap_err();
    fake.account().denied.push(REFRESHES);
    let error = provider.cloud.drifted(&"web".into()).await.unwrap_err();
    assert!(error.message.contains("autoscaling:DescribeInstanceRefreshes"), "{error}");
}

#[tokio::test]
async fn a_refresh_that_has_just_ended_leaves_no_drift() {
    let (fake, provider) = launched(&[of_version("2")]).await;
    fake.web().template.version = "1";
    read(&provider, "web").await;
    fake.web().template.version = "2";
    assert_eq!(places(&fake, &provider).await, [0; 0]);
}

#[tokio::test]
async fn it_stands_aside_during_an_eks_update() {
    let (fake, provider) = Fake::with_web(1).await;
    fake.web().tag("eks:cluster-name", "shop").tag("eks:nodegroup-name", "blue").template.default =
        2;
    for (status, expected) in [("UPDATING", 0), ("ACTIVE", 1)] {
        let reply = json!({"nodegroup": {"status": status}}).to_string();
        fake.on_every("/clusters/shop/node-groups/blue", move |_| (200, reply.clone()));
        assert_eq!(places(&fake, &provider).await.len(), expected, "{status}");
    }
}

#[tokio::test]
async fn a_replacement_is_planned_with_the_new_versions_machine() {
    let (fake, provider) = Fake::with_web(1).await;
    let cpu =
        async || provider.cloud.template(&"web".into()).await.unwrap().unwrap().node.capacity.cpu;
    assert_eq!(cpu().await, 2000);
    fake.web().template.default = 2;
    fake.web().template.data = "<instanceType>m5.xlarge</instanceType>".to_owned();
    assert_eq!(places(&fake, &provider).await, [0]);
    assert_eq!(cpu().await, 4000);
}
