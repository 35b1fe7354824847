//! Writes, and the ways in which they could cost the wrong node.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{
    ErrorKind, GroupId, InstanceRef, InstanceState, NodeGroup, ProviderError,
};
use bellows_testkit::fake_server::skip_time;
use bellows_testkit::objects::With;
use serde_json::{Value, json};

use crate::controllers::REVISION;
use crate::management::{
    DEPLOYMENT, GROUP, MARK, MAX, MIN, Namespace, POOL, SET, name_of, owned_by, running,
};
use crate::proxy::Trouble;
use crate::templates::referring;

/// Deletes an instance whose node has been drained.
pub async fn delete(ns: &Namespace<'_>, group: &GroupId, id: &str) -> Result<(), ProviderError> {
    let instance = InstanceRef { id: id.into(), node: Some(Arc::default()) };
    ns.provider().await.cloud.delete_instances(group, &[instance]).await
}

pub async fn holds(ns: &Namespace<'_>, id: &GroupId) -> Vec<String> {
    holds_of(&ns.read(id).await)
}

fn holds_of(group: &NodeGroup) -> Vec<String> {
    let holds = group.holds.iter().map(|hold| {
        let instance = hold.instance.as_deref().unwrap_or("all");
        format!("{}: {}", instance.trim_start_matches("metal://rack/"), hold.why)
    });
    holds.collect()
}

fn pool_of(infrastructure: &str) -> Value {
    referring(json!({"kind": infrastructure}))
}

#[track_caller]
pub fn assert_refused(outcome: Result<(), ProviderError>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind == ErrorKind::Refused && error.message.contains(words), "{error}");
}

/// The Machines of `web` once Cluster API has acted. A marked one has a `!`.
pub async fn survivors(ns: &Namespace<'_>) -> Vec<String> {
    ns.reconcile(DEPLOYMENT, "web", running).await;
    let describe = |machine: &Value| {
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
    assert_refused(delete(ns, &id, "m0").await, "update machinedeployments/scale");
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
    let why = format!(
        "Cluster API might delete m1 instead: delete that Machine, or its annotation {MARK}"
    );
    assert_eq!(holds(ns, &id).await, [format!("m0: {why}")]);
    assert_refused(delete(ns, &id, "m0").await, &why);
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
    assert_eq!(holds(ns, &id).await, ["all: it is rolling out"]);
    assert_refused(delete(ns, &id, "m0").await, "rolling out");

    ns.patch(SET, "old", json!({"status": {"replicas": 0}})).await;
    assert_eq!(holds(ns, &id).await, [""; 0]);
    delete(ns, &id, "m0").await.unwrap();
}

pub async fn a_pool_without_machines_only_grows(ns: &Namespace<'_>) {
    let listed = json!({"spec": {"providerIDList": ["metal://rack/a", "metal://rack/b"]}});
    let id = ns.group(POOL, "pool", 2, listed.with(pool_of("AzureMachinePool"))).await;
    let group = ns.read(&id).await;
    assert_eq!(group.instances.len(), 2);
    assert_eq!(
        holds_of(&group),
        ["all: it has instances without Machines, so another node might be deleted"]
    );
    assert_refused(delete(ns, &id, "metal://rack/a").await, "is not a Machine");
    let provider = ns.provider().await.cloud;
    provider.increase_size(&id, 2).await.unwrap();
    assert_refused(provider.decrease_target_size(&id, 3).await, "it has 2 instances");
    provider.decrease_target_size(&id, 2).await.unwrap();

    for name in ["a", "b"] {
        ns.machine(POOL, "pool", name, running(name)).await;
    }
    let group = ns.read(&id).await;
    assert_eq!((group.holds.len(), group.instances.len()), (0, 2));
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
    let provider = ns.provider().await.cloud;
    let unregistered = InstanceRef { id: "m1".into(), node: None };
    provider.delete_instances(&id, &[unregistered]).await.unwrap();
    assert_eq!(survivors(ns).await, ["m0"]);

    ns.patch(DEPLOYMENT, "web", json!({"spec": {"replicas": 4}})).await;
    assert_refused(delete(ns, &id, "m0").await, "not created yet");
    let read = async || holds_of(&provider.groups().await.unwrap().groups[0]);
    assert_eq!(read().await, [""; 0], "an increase would end every drain");
    skip_time(Duration::from_secs(6)).await;
    assert_eq!(read().await, ["all: some of its Machines are not created yet"]);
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
        let id = ns.group(kind, name, 0, pool_of("AzureMachinePool")).await;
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

async fn pool(ns: &Namespace<'_>, infrastructure: &str) -> GroupId {
    for name in ["a", "b"] {
        ns.machine(POOL, "pool", name, running(name)).await;
    }
    ns.group(POOL, "pool", 2, pool_of(infrastructure)).await
}

async fn pool_survivors(ns: &Namespace<'_>) -> Vec<String> {
    ns.reconcile(POOL, "pool", running).await;
    ns.machines("pool").await.iter().map(|it| name_of(it).to_owned()).collect()
}

pub async fn a_pool_that_chooses_for_itself_only_grows(ns: &Namespace<'_>) {
    let id = pool(ns, "AWSMachinePool").await;
    let why =
        format!("its AWSMachinePool is not known to obey {MARK}, so another node might be deleted");
    assert_eq!(holds(ns, &id).await, [format!("all: {why}")]);
    assert_refused(delete(ns, &id, "a").await, &why);
    assert_eq!(pool_survivors(ns).await, ["a", "b"]);
    ns.provider().await.cloud.increase_size(&id, 1).await.unwrap();
    assert_eq!(pool_survivors(ns).await.len(), 3);

    ns.patch(POOL, "pool", pool_of("AzureMachinePool")).await;
    ns.annotate(POOL, "pool", json!({format!("{GROUP}/replicas-managed-by"): ""})).await;
    assert_refused(delete(ns, &id, "a").await, "its replicas are ignored");
}

pub async fn a_pool_that_deletes_on_the_mark_makes_no_replacement(ns: &Namespace<'_>) {
    let id = pool(ns, "AzureMachinePool").await;
    ns.patch("Machine", "a", json!({"metadata": {"finalizers": ["a.b/c"]}})).await;
    let (api, machine, path) = (ns.api.clone(), ns.path("Machine", "a"), ns.path(POOL, "pool"));
    ns.proxy.set(Some(Trouble::Before(Box::pin(async move {
        api.delete(&machine).await.unwrap();
        api.patch(&path, &json!({"status": {"readyReplicas": 1}})).await.unwrap();
    }))));
    delete(ns, &id, "a").await.unwrap();
    ns.release("a").await;
    assert_eq!(pool_survivors(ns).await, ["b"]);
}

pub async fn a_lingering_machine_is_not_waited_for(ns: &Namespace<'_>) {
    let (id, provider) = (ns.web(3).await, ns.provider().await.cloud);
    let sizes = async || {
        let group = ns.read(&id).await;
        [group.min_size, group.target_size, group.max_size]
    };
    ns.linger("m0").await;
    assert_eq!(survivors(ns).await, ["m0", "m1", "m2"], "no replacement comes");
    assert_eq!(sizes().await, [0, 2, 8]);
    assert_refused(provider.decrease_target_size(&id, 1).await, "it has 2 instances");
    ns.annotate(DEPLOYMENT, "web", json!({MIN: "3", MAX: "3"})).await;
    assert_eq!(sizes().await, [2, 2, 2]);
    ns.annotate(DEPLOYMENT, "web", json!({MIN: "0", MAX: "9"})).await;

    provider.increase_size(&id, 1).await.unwrap();
    assert_eq!(sizes().await, [0, 3, 8]);
    let new = survivors(ns).await.remove(3);
    delete(ns, &id, "m1").await.unwrap();
    assert_eq!(survivors(ns).await, ["m0", "m2", &new]);
    ns.release("m0").await;
    assert_eq!(survivors(ns).await, ["m2", &new]);
    assert_eq!(sizes().await, [0, 2, 9]);
}

pub async fn a_deletion_that_is_stuck_is_not_waited_for(ns: &Namespace<'_>) {
    let id = ns.web(2).await;
    delete(ns, &id, "m0").await.unwrap();
    ns.linger("m0").await;
    ns.provider().await.cloud.increase_size(&id, 1).await.unwrap();
    assert_eq!(ns.read(&id).await.target_size, 2, "a drained Machine soon makes way");
    ns.proxy.set(Some(Trouble::AgeDeletions));
    assert_eq!(ns.read(&id).await.target_size, 1);
}

pub async fn a_paused_cluster_is_not_drained(ns: &Namespace<'_>) {
    let id = ns.web(1).await;
    for (status, expected) in [("True", &["all: its Cluster is paused"][..]), ("False", &[])] {
        let conditions = json!([{"type": "Paused", "status": status}]);
        ns.patch(DEPLOYMENT, "web", json!({"status": {"conditions": conditions}})).await;
        assert_eq!(holds(ns, &id).await, expected);
    }
}
