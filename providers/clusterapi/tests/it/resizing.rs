//! Writes, and the ways in which they could cost the wrong node.

use bellows_core::provider::{ErrorKind, GroupId, InstanceRef, InstanceState, ProviderError};
use bellows_testkit::objects::With;
use serde_json::json;

use crate::management::{DEPLOYMENT, MARK, MIN, Namespace, POOL, SET, name_of, owned_by, running};
use crate::proxy::Trouble;

const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";

async fn delete(ns: &Namespace<'_>, group: &GroupId, id: &str) -> Result<(), ProviderError> {
    let instance = InstanceRef { id: id.into(), node: None };
    ns.provider().await.cloud.delete_instances(group, &[instance]).await
}

#[track_caller]
fn assert_refused(outcome: Result<(), ProviderError>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind == ErrorKind::Refused && error.message.contains(words), "{error}");
}

/// The Machines of `web` once Cluster API has acted. A marked one has a `!`.
async fn survivors(ns: &Namespace<'_>) -> Vec<String> {
    ns.reconcile(DEPLOYMENT, "web", running).await;
    let describe = |machine: &serde_json::Value| {
        let marked = machine["metadata"]["annotations"][MARK].is_string();
        format!("{}{}", name_of(machine), if marked { "!" } else { "" })
    };
    ns.machines("web").await.iter().map(describe).collect()
}

pub async fn a_concurrent_resize_is_not_overwritten(ns: &Namespace<'_>) {
    let id = ns.web(1).await;
    ns.proxy.set(Some(Trouble::Overtake(6)));
    ns.provider().await.cloud.increase_size(&id, 1).await.unwrap();
    assert_eq!(ns.read(&id).await.target_size, 7);
}

pub async fn a_refused_resize_unmarks(ns: &Namespace<'_>) {
    let id = ns.web(2).await;
    ns.proxy.set(Some(Trouble::Fail("/scale", 403)));
    assert_refused(delete(ns, &id, "m0").await, "patch machinedeployments/scale");
    assert_eq!(survivors(ns).await, ["m0", "m1"]);
}

pub async fn a_mark_left_by_a_crash_costs_no_node(ns: &Namespace<'_>) {
    let id = ns.web(3).await;
    ns.proxy.set(Some(Trouble::Fail("/scale", 500)));
    assert_eq!(delete(ns, &id, "m2").await.unwrap_err().kind, ErrorKind::Unavailable);
    ns.proxy.set(None);
    assert_eq!(survivors(ns).await, ["m0", "m1", "m2!"]);
    assert_eq!(ns.read(&id).await.instances[2].state, InstanceState::Running);
    delete(ns, &id, "m0").await.unwrap();
    assert_eq!(survivors(ns).await, ["m1", "m2"]);
}

pub async fn someone_elses_mark_is_respected(ns: &Namespace<'_>) {
    let id = ns.web(2).await;
    ns.annotate("Machine", "m1", json!({MARK: "yes"})).await;
    assert_refused(delete(ns, &id, "m0").await, "might lose m1");
    assert_eq!(survivors(ns).await, ["m0", "m1!"]);
    delete(ns, &id, "m1").await.unwrap();
    assert_eq!(survivors(ns).await, ["m0"]);
}

pub async fn a_rollout_holds_the_size(ns: &Namespace<'_>) {
    let id = ns.web(2).await;
    ns.annotate(SET, "web", json!({REVISION: "10"})).await;
    let old = json!({
        "metadata": {"annotations": {REVISION: "9"}},
        "spec": {"replicas": 0}, "status": {"replicas": 1},
    });
    ns.create(SET, "old", old.with(owned_by(DEPLOYMENT, "web"))).await;
    assert_eq!(ns.read(&id).await.min_size, 2);
    assert_refused(delete(ns, &id, "m0").await, "rolling out");

    ns.patch(SET, "old", json!({"status": {"replicas": 0}})).await;
    assert_eq!(ns.read(&id).await.min_size, 0);
    delete(ns, &id, "m0").await.unwrap();
}

pub async fn a_pool_without_machines_only_grows(ns: &Namespace<'_>) {
    let listed = json!({"spec": {"providerIDList": ["metal://rack/a", "metal://rack/b"]}});
    let id = ns.group(POOL, "pool", 2, listed).await;
    let group = ns.read(&id).await;
    assert_eq!((group.min_size, group.instances.len()), (2, 2));
    assert_refused(delete(ns, &id, "metal://rack/a").await, "is no Machine");
    let provider = ns.provider().await.cloud;
    provider.increase_size(&id, 2).await.unwrap();
    assert_refused(provider.decrease_target_size(&id, 3).await, "it has 2 instances");
    provider.decrease_target_size(&id, 2).await.unwrap();

    for name in ["a", "b"] {
        ns.machine(POOL, "pool", name, running(name)).await;
    }
    let group = ns.read(&id).await;
    assert_eq!((group.min_size, group.instances.len()), (0, 2));
}

pub async fn a_stand_in_that_gained_a_node_is_kept(ns: &Namespace<'_>) {
    let id = ns.web(1).await;
    ns.patch(DEPLOYMENT, "web", json!({"spec": {"replicas": 2}})).await;
    ns.machine(SET, "web", "a-failure", json!({"status": {"phase": "Failed"}})).await;
    let stand_in = |name| format!("pending-machine-{}_{name}", ns.name);
    assert_refused(delete(ns, &id, &stand_in("m0")).await, "has a node now");
    delete(ns, &id, &stand_in("a-failure")).await.unwrap();
    assert_eq!(survivors(ns).await, ["m0"]);
}

pub async fn a_deletion_respects_the_minimum_and_unmade_machines(ns: &Namespace<'_>) {
    let id = ns.web(2).await;
    ns.annotate(DEPLOYMENT, "web", json!({MIN: "2"})).await;
    assert_refused(delete(ns, &id, "m0").await, "its minimum is 2");
    ns.patch(DEPLOYMENT, "web", json!({"spec": {"replicas": 4}})).await;
    assert_refused(delete(ns, &id, "m0").await, "yet to make");
}

pub async fn an_increase_waits_for_a_deletion(ns: &Namespace<'_>) {
    let (id, provider) = (ns.web(2).await, ns.provider().await.cloud);
    delete(ns, &id, "m0").await.unwrap();
    assert_eq!(provider.increase_size(&id, 1).await.unwrap_err().kind, ErrorKind::Throttled);
    assert_eq!(survivors(ns).await, ["m1"]);
    provider.increase_size(&id, 1).await.unwrap();
}

pub async fn sets_and_pools_grow_and_lose_the_named_machine(ns: &Namespace<'_>) {
    for (kind, name) in [(SET, "set"), (POOL, "pool")] {
        let id = ns.group(kind, name, 0, json!({})).await;
        ns.provider().await.cloud.increase_size(&id, 3).await.unwrap();
        ns.reconcile(kind, name, running).await;
        let mut instances = ns.read(&id).await.instances;
        assert_eq!(instances.len(), 3, "{kind}");
        while !instances.is_empty() {
            delete(ns, &id, &instances.remove(0).id).await.unwrap();
            ns.reconcile(kind, name, running).await;
            let group = ns.read(&id).await;
            assert_eq!(
                (group.target_size as usize, &group.instances),
                (instances.len(), &instances)
            );
        }
    }
}
