//! Holds the fake to the SDK's models, which are generated from Google's discovery document.

use std::fmt::Debug;

use bellows_testkit::conformance::Fault;
use google_cloud_compute_v1::model;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::harness::{Harness, build, pool};

/// The models keep the fields and enum values that they do not know, and show them as such.
fn is_known<T: DeserializeOwned + Debug>(body: &Value) -> bool {
    let shown = format!("{:?}", serde_json::from_value::<T>(body.clone()).unwrap());
    !shown.contains("_unknown_fields") && !shown.contains("UnknownValue")
}

#[tokio::test]
async fn every_reply_is_known_to_the_generated_models() {
    assert!(!is_known::<model::Operation>(&json!({"colour": "red"})));
    assert!(!is_known::<model::Operation>(&json!({"status": "FINISHED"})));

    let gce = Harness::start(2).await;
    let mut settings = gce.settings();
    settings.discovery.push("mig:namePrefix=p,max=1".into());
    settings.flags.insert("regional".into(), "true".into());
    let cloud = build(&settings).await;
    cloud.template(&pool()).await.unwrap();
    cloud.increase_size(&pool(), 1).await.unwrap();
    gce.state().fault = Some(Fault::Stockout);
    gce.state().settle();
    cloud.groups().await.unwrap();

    let mut unchecked = gce.exchanges();
    unchecked.retain(|(request, _)| request.path.starts_with("/compute/"));
    for (path_end, is_known) in [
        ("/us-east1", is_known::<model::Region> as fn(&_) -> _),
        ("/instanceGroupManagers", is_known::<model::InstanceGroupManagerList>),
        ("/pool", is_known::<model::InstanceGroupManager>),
        (
            "/listManagedInstances",
            is_known::<model::InstanceGroupManagersListManagedInstancesResponse>,
        ),
        ("/createInstances", is_known::<model::Operation>),
        ("/wait", is_known::<model::Operation>),
        ("/standard", is_known::<model::InstanceTemplate>),
        ("/e2-standard-4", is_known::<model::MachineType>),
    ] {
        let these = unchecked.extract_if(.., |(request, _)| request.path.ends_with(path_end));
        let bodies: Vec<_> = these.map(|(_, reply)| reply.unwrap().body).collect();
        assert!(!bodies.is_empty() && bodies.iter().all(is_known), "{path_end}: {bodies:?}");
    }
    assert!(unchecked.is_empty(), "{unchecked:?}");
}
