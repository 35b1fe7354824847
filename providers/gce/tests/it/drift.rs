//! Instances of an older template.

use serde_json::{Value, json};

use crate::fake::{PROJECT, template_url};
use crate::harness::{Harness, pool};

async fn drifted(gce: &Harness, changes: Value) -> Vec<String> {
    gce.state().group("pool").changes = changes;
    let drifts = gce.cloud().await.drifted(&pool()).await.unwrap();
    drifts
        .iter()
        .map(|it| format!("{}: {}", it.instance.rsplit('/').next().unwrap(), it.why))
        .collect()
}

#[tokio::test]
async fn an_instance_at_rest_drifts_unless_it_has_one_of_the_groups_templates() {
    let gce = Harness::start(5).await;
    assert_eq!(drifted(&gce, json!({})).await, [""; 0]);
    assert!(gce.requests("POST", "/listManagedInstances").is_empty());

    if let [new, canary, going, created, _] = &mut gce.state().group("pool").instances[..] {
        (new.template, canary.template) = (template_url("new"), template_url("canary"));
        (going.action, created.action) = ("DELETING", "VERIFYING");
    }
    let versions = json!({"versions": [
        {"instanceTemplate": template_url("canary"), "targetSize": {"fixed": 1}},
        {"instanceTemplate": template_url("new")},
    ]});
    assert_eq!(
        drifted(&gce, versions).await,
        ["pool-4: its instance template is standard, and the group's is new"]
    );
}

#[tokio::test]
async fn another_spelling_of_the_same_template_is_no_drift() {
    let gce = Harness::start(1).await;
    for (url, count) in [
        ("projects/shop/global/instanceTemplates/standard".to_owned(), 0),
        ("projects/123/global/instanceTemplates/standard".to_owned(), 0),
        (template_url("4567"), 0),
        ("standard".to_owned(), 0),
        (format!("{PROJECT}/regions/us-east1/instanceTemplates/standard"), 1),
    ] {
        assert_eq!(drifted(&gce, json!({"instanceTemplate": url})).await.len(), count, "{url}");
    }
}

#[tokio::test]
async fn a_proactive_update_is_left_to_the_group_even_if_it_began_after_the_last_reading() {
    let gce = Harness::start(2).await;
    let update = |kind: &str| json!({"instanceTemplate": template_url("new"), "updatePolicy": {"type": kind}});
    assert_eq!(drifted(&gce, update("PROACTIVE")).await.len(), 0);
    assert_eq!(drifted(&gce, update("OPPORTUNISTIC")).await.len(), 2);

    let cloud = gce.cloud().await;
    cloud.discover().await.unwrap();
    gce.state().group("pool").changes = update("PROACTIVE");
    assert_eq!(cloud.drifted(&pool()).await, Ok(Vec::new()));
}

#[tokio::test]
async fn an_update_that_someone_started_is_waited_for_unless_it_keeps_failing() {
    let gce = Harness::start(3).await;
    let newer = || json!({"instanceTemplate": template_url("new")});
    for action in ["RESTARTING", "REFRESHING", "RECREATING"] {
        gce.state().group("pool").instances[0].action = action;
        assert_eq!(drifted(&gce, newer()).await.len(), 0, "{action}");
    }
    gce.state().group("pool").instances[0].errors = vec!["ZONE_RESOURCE_POOL_EXHAUSTED"];
    assert_eq!(drifted(&gce, newer()).await.len(), 2);
}
