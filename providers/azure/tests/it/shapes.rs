//! Holds the fake to the SDK's models, which are generated from Azure's published specification.

use azure_mgmt_compute::models;
use bellows_core::provider::ProviderFactory;
use bellows_provider_azure::Factory;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::harness::{Harness, flexible, pool};

/// A field that the specification lacks is lost on the way, and a missing one fails the read.
fn through<T: Serialize + DeserializeOwned>(body: &Value) -> Value {
    without_nulls(json!(serde_json::from_value::<T>(body.clone()).unwrap()))
}

/// The models write absent dates as null.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let set = fields.into_iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        other => other,
    }
}

#[tokio::test]
async fn every_reply_survives_the_generated_models() {
    let azure = Harness::with_pool(3, json!({"zones": ["1"], "tags": {"a": "b"}})).await;
    azure.state().add("flex", 3, flexible());
    azure.state().add("third", 0, json!({}));
    let mut settings = azure.settings(&[("AZURE_ENABLE_VMSS_FLEX", "true")]);
    settings.groups.push("0:9:flex".parse().unwrap());
    let cloud = Factory.build(&settings).await.unwrap().cloud;
    cloud.groups().await.unwrap();
    cloud.template(&pool()).await.unwrap();
    cloud.increase_size(&pool(), 1).await.unwrap();

    let exchanges = azure.exchanges();
    for (path_end, model) in [
        (
            "/virtualMachineScaleSets",
            through::<models::VirtualMachineScaleSetListResult> as fn(&_) -> _,
        ),
        ("/pool", through::<models::VirtualMachineScaleSet>),
        ("/pool/virtualMachines", through::<models::VirtualMachineScaleSetVmListResult>),
        ("Compute/virtualMachines", through::<models::VirtualMachineListResult>),
        ("/skus", through::<models::ResourceSkusResult>),
    ] {
        let replies = exchanges.iter().filter(|(request, _)| request.path.ends_with(path_end));
        let bodies: Vec<_> = replies.map(|(_, reply)| &reply.as_ref().unwrap().body).collect();
        assert!(bodies.len() >= 2, "{path_end}");
        bodies.into_iter().for_each(|body| assert_eq!(&model(body), body, "{path_end}"));
    }
}
