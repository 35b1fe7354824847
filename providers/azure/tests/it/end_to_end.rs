//! The real binary on a real control plane.

use std::process::Command;

use bellows_testkit::round_trip;
use serde_json::json;

use crate::harness::{Harness, vm};

#[tokio::test]
async fn pending_pods_grow_a_discovered_set_from_zero_and_it_shrinks_back() {
    let tags = json!({"cluster-autoscaler-enabled": "true", "min": "0", "max": "5"});
    let azure =
        Harness::with_pool(0, json!({"tags": tags, "sku": {"name": "Standard_D2s_v3"}})).await;
    let configure = |command: &mut Command| {
        command
            .arg("--cloud-provider=azure")
            .arg("--node-group-auto-discovery=label:cluster-autoscaler-enabled=true")
            .arg(format!("--cloud-config={}", azure.folder.path().join("azure.json").display()))
            .envs(azure.env());
    };
    // The nodes spell their ids in another case than the provider does.
    let machines = async || {
        let mut state = azure.state();
        state.settle();
        state.set("pool").vms.iter().map(|one| vm(&one.name).id.to_lowercase()).collect()
    };
    round_trip(configure, machines).await;
    assert_eq!(azure.state().set("pool").capacity, 0);
}
