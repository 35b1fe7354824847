//! The real binary on a real control plane.

use std::process::Command;

use bellows_testkit::round_trip;
use serde_json::json;

use crate::harness::{Harness, vm};

#[tokio::test]
async fn pending_pods_grow_a_discovered_group_from_zero_and_it_shrinks_back() {
    let gce = Harness::start(0).await;
    gce.state().templates.insert("standard".into(), json!({"machineType": "e2-standard-2"}));
    let configure = |command: &mut Command| {
        command
            .arg("--cloud-provider=gce")
            .arg("--node-group-auto-discovery=mig:namePrefix=po,min=0,max=9")
            .arg("--gce-mig-instances-min-refresh-wait-time=1s")
            .arg(format!("--cloud-config={}", gce.config("").display()))
            .envs([gce.metadata_host()]);
    };
    let machines = async || {
        let mut state = gce.state();
        state.settle();
        state.group("pool").instances.iter().map(|one| vm(&one.name).id.to_string()).collect()
    };
    round_trip(configure, machines).await;
    assert_eq!(gce.state().group("pool").target, 0);
}
