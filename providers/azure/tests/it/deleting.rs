//! Deleting named VMs.

use std::time::Duration;

use bellows_core::provider::{ErrorKind, InstanceRef, InstanceState};
use bellows_testkit::fake_server::{Fake, Reply, skip_time};
use bellows_testkit::wait_until;
use serde_json::json;

use crate::fake::error;
use crate::harness::{Harness, pool, read, vm};

#[tokio::test]
async fn each_vm_is_named_once_whatever_the_case_of_its_id() {
    let azure = Harness::with_pool(12, json!({})).await;
    let shouted = InstanceRef { id: vm(11).id.to_uppercase().into(), node: None };
    let victims = [vm(2), shouted, vm(11), vm(77)];
    azure.cloud(&[]).await.delete_instances(&pool(), &victims).await.unwrap();
    let [call] = &azure.requests("POST", "/delete")[..] else { panic!("not one call") };
    assert_eq!(call.json(), json!({"instanceIds": ["2", "11"]}));
    assert_eq!(call.parameter("forceDeletion"), "false");
}

#[tokio::test]
async fn the_minimum_is_held_against_the_live_size_but_keeps_no_failed_vm() {
    let azure = Harness::with_pool(3, json!({})).await;
    let cloud = azure.cloud(&[]).await;
    read(&cloud).await.unwrap();
    azure.state().resize("pool", 1);
    let drained = [InstanceRef { node: Some(Default::default()), ..vm(0) }];
    let error = cloud.delete_instances(&pool(), &drained).await.unwrap_err();
    assert!(error.kind == ErrorKind::Refused && error.message.contains("minimum"), "{error}");

    azure.state().set("pool").vms[0].state = "Failed";
    azure.state().set("pool").vms[0].statuses = vec!["ProvisioningState/failed/AllocationFailed"];
    cloud.delete_instances(&pool(), &drained).await.unwrap();
    assert_eq!(azure.requests("POST", "/delete").len(), 1);
}

#[tokio::test]
async fn the_minimum_keeps_no_vm_that_never_joined() {
    let azure = Harness::with_pool(1, json!({})).await;
    azure.cloud(&[]).await.delete_instances(&pool(), &[vm(0)]).await.unwrap();
    assert_eq!(azure.state().set("pool").capacity, 0);
}

#[tokio::test]
async fn a_refusal_that_will_repeat_holds_the_other_nodes_for_a_while() {
    let azure = Harness::with_pool(3, json!({})).await;
    let cloud = azure.cloud(&[]).await;
    for (status, code, minutes) in [
        (403, "AuthorizationFailed", 30),
        (409, "ScopeLocked", 30),
        (429, "TooManyRequests", 1),
        (400, "InvalidParameter", 0),
    ] {
        azure.reply_once("POST", "/delete", error(status, code, ""));
        cloud.delete_instances(&pool(), &[vm(0)]).await.unwrap_err();
        let holds = read(&cloud).await.unwrap().holds;
        assert_eq!(
            holds.iter().any(|it| it.instance.is_none() && it.why.contains(code)),
            minutes > 0
        );
        skip_time(Duration::from_secs(minutes * 60)).await;
        assert_eq!(read(&cloud).await.unwrap().holds, []);
    }
}

#[tokio::test]
async fn a_missing_right_to_delete_holds_the_nodes_before_any_is_drained() {
    const DELETE: &str = "Microsoft.Compute/virtualMachineScaleSets/delete/action";
    let azure = Harness::with_pool(3, json!({})).await;
    let cloud = azure.cloud(&[]).await;
    let becomes = async |is_held: bool| {
        let settled = async || {
            skip_time(Duration::from_secs(5 * 60)).await;
            let holds = read(&cloud).await?.holds;
            Ok(holds.iter().any(|it| it.instance.is_none() && it.why.contains(DELETE)) == is_held)
        };
        wait_until("the hold to follow the role", settled).await.unwrap();
    };
    for (denied, is_held) in [
        (vec![DELETE], true),
        (vec![], false),
        (vec![DELETE], true),
        (vec![DELETE, "Microsoft.Authorization/permissions/read"], false),
    ] {
        azure.state().limits.denied = denied;
        becomes(is_held).await;
    }
    assert!(azure.requests("POST", "/delete").is_empty());
}

#[tokio::test]
async fn a_missing_right_to_delete_is_remembered_through_a_failure_to_ask() {
    let azure = Harness::with_pool(3, json!({})).await;
    azure.state().limits.denied = vec!["Microsoft.Compute/virtualMachineScaleSets/delete/action"];
    let cloud = azure.cloud(&[]).await;
    let is_held = async || {
        skip_time(Duration::from_secs(5 * 60)).await;
        Ok(!read(&cloud).await?.holds.is_empty())
    };
    wait_until("the hold", is_held).await.unwrap();
    azure.reply_once("GET", "/permissions", Reply::new(501, json!({})));
    skip_time(Duration::from_secs(5 * 60)).await;
    assert_eq!(read(&cloud).await.unwrap().holds.len(), 1);
}

#[tokio::test]
async fn an_empty_list_of_permissions_holds_nothing() {
    let azure = Harness::with_pool(3, json!({})).await;
    azure.reply_once("GET", "/permissions", Reply::new(200, json!({"value": []})));
    assert_eq!(read(&azure.cloud(&[]).await).await.unwrap().holds, []);
}

#[tokio::test]
async fn force_is_dropped_if_not_allowed_and_a_preempted_call_is_repeated_once() {
    let azure = Harness::with_pool(3, json!({})).await;
    let cloud = azure.cloud(&[("AZURE_ENABLE_FORCE_DELETE", "true")]).await;
    for code in ["OperationPreempted", "OperationNotAllowed"] {
        azure.reply_once("POST", "/delete", error(409, code, ""));
    }
    cloud.delete_instances(&pool(), &[vm(0)]).await.unwrap();
    let calls = azure.requests("POST", "/delete");
    let forced: Vec<_> = calls.iter().map(|call| call.parameter("forceDeletion")).collect();
    assert_eq!(forced, ["true", "true", "false"]);

    for _ in 0..2 {
        azure.reply_once("POST", "/delete", error(409, "OperationPreempted", ""));
    }
    cloud.delete_instances(&pool(), &[vm(1)]).await.unwrap_err();
    azure.reply_once("POST", "/delete", error(429, "OperationNotAllowed", ""));
    let error = cloud.delete_instances(&pool(), &[vm(1)]).await.unwrap_err();
    assert_eq!((error.kind, azure.requests("POST", "/delete").len()), (ErrorKind::Throttled, 6));
}

#[tokio::test]
async fn a_deletion_shows_at_once_is_repeated_if_preempted_and_undone_if_it_fails() {
    follow_a_deletion(false).await;
}

#[tokio::test]
async fn a_deletion_is_followed_by_its_location_if_it_has_no_status_link() {
    follow_a_deletion(true).await;
}

async fn follow_a_deletion(location_only: bool) {
    let azure = Harness::with_pool(3, json!({})).await;
    azure.state().late_capacity = true;
    azure.state().location_only = location_only;
    for _ in 0..2 {
        azure.intercept("POST", "/delete", |azure, request| {
            let reply = azure.answer(request);
            azure.set("pool").vms[0].state = "Succeeded";
            Some(reply)
        });
    }
    let cloud = azure.cloud(&[]).await;
    let seen = async || {
        let group = read(&cloud).await.unwrap();
        (group.target_size, group.instances[0].state.clone())
    };
    azure.reply_once("GET", "/0", error(500, "InternalServerError", "a passing fault of the poll"));
    cloud.delete_instances(&pool(), &[vm(0)]).await.unwrap();
    assert_eq!(seen().await, (2, InstanceState::Deleting));

    let polls = || azure.requests("GET", "/0").len();
    wait_until("a second poll", async || Ok(polls() > 1)).await.unwrap();
    azure.state().operations[0].end = Some(("Canceled", "OperationPreempted"));
    wait_until("a second call", async || Ok(azure.state().operations.len() == 2)).await.unwrap();
    assert_eq!(seen().await, (2, InstanceState::Deleting));

    azure.state().operations[1].end = Some(("Failed", "InternalOperationError"));
    wait_until("the VM", async || Ok(seen().await == (3, InstanceState::Running))).await.unwrap();
}
