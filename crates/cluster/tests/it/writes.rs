//! Edits of nodes and pods, evictions, status and events on a real API server.

use anyhow::Result;
use bellows_cluster::{Connection, Kubernetes, Reporting};
use bellows_core::cluster::{
    Cluster, ClusterError, Event, Evicted, EvictionOptions, NodeEdit, PodEdit, Status, Subject,
    Watch, Write,
};
use bellows_core::demand::Meta;
use bellows_core::{Kind, ObjectKey, Pod, Time, Uid, keys};
use bellows_testkit::objects::{self, With};
use bellows_testkit::{ControlPlane, path_of};
use serde_json::json;

use crate::feed::{Feed, PATIENCE};

const STATUS: &str = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status";

fn status(state: &str) -> Status {
    Status {
        updated: "now".to_owned(),
        status: "fine".to_owned(),
        state: state.to_owned(),
        ..Status::default()
    }
}

pub async fn edits_race_with_others_and_lose_nothing(
    plane: &ControlPlane,
    cluster: &Kubernetes,
) -> Result<()> {
    let taint =
        json!({"key": "theirs", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"});
    let spec =
        json!({"spec": {"podCIDR": "10.0.0.0/24", "unschedulable": true, "taints": [taint]}});
    let created = plane.api().create(&objects::node("edited", "1", "1Gi").with(spec)).await?;
    let (path, uid) = (path_of(&created)?, cluster.node("edited").await?.uid);
    let edit = |edit| cluster.edit_node("edited", uid, edit);
    let at = Time::from_seconds(9);
    let label = json!({"metadata": {"labels": {"raced": "yes"}}});
    let (drain, mark, patch) = tokio::join!(
        edit(NodeEdit::StartDrain { at, cordon: true }),
        edit(NodeEdit::MarkUnneeded(at)),
        plane.api().patch(&path, &label),
    );
    assert!(
        drain?.is_leaving() && mark?.taint(keys::DELETION_CANDIDATE).is_some() && patch.is_ok()
    );

    let version = plane.api().get(&path).await?["metadata"]["resourceVersion"].take();
    assert!(edit(NodeEdit::MarkUnneeded(Time::from_seconds(10))).await?.is_leaving());
    assert_eq!(plane.api().get(&path).await?["metadata"]["resourceVersion"], version);

    edit(NodeEdit::StopDrain { uncordon: true }).await?;
    edit(NodeEdit::UnmarkUnneeded).await?;
    let after = plane.api().get(&path).await?;
    assert_eq!(after["spec"], created["spec"], "the earlier cordon stays, with all else");
    assert_eq!(after["metadata"]["annotations"], created["metadata"]["annotations"]);
    assert_eq!(after["metadata"]["labels"]["raced"], "yes");

    for (name, uid) in [("edited", Uid::new("an earlier node")), ("absent", uid)] {
        let result = cluster.edit_node(name, uid, NodeEdit::MarkUnneeded(at)).await;
        assert_eq!(result, Err(ClusterError::Gone(format!("node {name}"))));
    }
    Ok(())
}

pub async fn evictions_respect_budgets_and_identity(
    plane: &ControlPlane,
    cluster: &Kubernetes,
) -> Result<()> {
    let api = plane.api();
    let pod = objects::pod("guarded", "1", "1Gi").with(json!({"spec": {"nodeName": "edited"}}));
    let path = path_of(&api.create(&pod).await?)?;
    let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    api.patch(&format!("{path}/status"), &running).await?;
    let budget = path_of(&api.create(&objects::budget("guarded", 1)).await?)?;
    let [pod] = &cluster.pods_on("edited").await?[..] else { panic!("the node has one pod") };
    let options = EvictionOptions { grace_seconds: Some(77), ..Default::default() };

    let refused = cluster.evict(pod, &options).await?;
    assert!(
        matches!(&refused, Evicted::Refused(why) if why.contains("budget guarded")),
        "{refused:?}"
    );
    api.delete(&budget).await?;
    let namesake = Pod { uid: Uid::new("an earlier pod"), ..Pod::clone(pod) };
    assert_eq!(cluster.evict(&namesake, &options).await?, Evicted::Gone);
    assert!(api.get(&path).await?["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(cluster.evict(pod, &options).await?, Evicted::Started);
    assert_eq!(api.get(&path).await?["metadata"]["deletionGracePeriodSeconds"], 77);
    api.delete(&path).await?;
    assert_eq!(cluster.evict(pod, &options).await?, Evicted::Gone);
    Ok(())
}

pub async fn a_pod_is_detached_and_given_back(
    plane: &ControlPlane,
    cluster: &Kubernetes,
) -> Result<()> {
    let api = plane.api();
    let owner = |kind: &str, controller| json!({"apiVersion": "apps/v1", "kind": kind, "name": "web-5d8f", "uid": kind, "controller": controller});
    let metadata = json!({"labels": {keys::POD_TEMPLATE_HASH: "5d8f"},
        "ownerReferences": [owner("ReplicaSet", true), owner("Other", false)]});
    let created =
        api.create(&objects::pod("web", "1", "1Gi").with(json!({"metadata": metadata}))).await?;
    let (path, pod) = (path_of(&created)?, Pod::from_json(&created, Default::default()));
    let gone = Err(ClusterError::Gone("pod default/web".to_owned()));
    let namesake = Pod { uid: Uid::new("an earlier pod"), ..pod.clone() };
    assert_eq!(cluster.edit_pod(&namesake, PodEdit::Detach).await, gone);
    cluster.edit_pod(&pod, PodEdit::Reattach).await?;
    assert_eq!(api.get(&path).await?, created, "neither had anything to change");

    let label = json!({"metadata": {"labels": {"raced": "yes"}}});
    let (edited, patched) =
        tokio::join!(cluster.edit_pod(&pod, PodEdit::Detach), api.patch(&path, &label));
    edited?;
    patched?;
    let detached = api.get(&path).await?;
    let labels = |key: &str| json!({"app": "web", "raced": "yes", key: "5d8f"});
    assert_eq!(detached["metadata"]["labels"], labels(keys::SURGING));
    let owners = json!([owner("ReplicaSet", false), owner("Other", false)]);
    assert_eq!(detached["metadata"]["ownerReferences"], owners);
    assert_eq!(detached["spec"], created["spec"]);
    assert!(Pod::from_json(&detached, Default::default()).class.is_surging());
    cluster.edit_pod(&pod, PodEdit::Detach).await?;
    assert_eq!(api.get(&path).await?, detached);

    cluster.edit_pod(&pod, PodEdit::Reattach).await?;
    assert_eq!(api.get(&path).await?["metadata"]["labels"], labels(keys::POD_TEMPLATE_HASH));
    api.delete(&path).await?;
    assert_eq!(cluster.edit_pod(&pod, PodEdit::Detach).await, gone);
    Ok(())
}

pub async fn status_and_events_are_published(
    plane: &ControlPlane,
    cluster: &Kubernetes,
) -> Result<()> {
    let only = Some(("kube-system".into(), "cluster-autoscaler-status".into()));
    let mut feed = Feed::new(cluster, Watch { only, ..Watch::from(&Kind::CONFIG_MAP) });
    feed.expect("started ended").await?;
    assert_eq!(cluster.load_status().await?, None);
    cluster.save_status(&status("one")).await?;
    feed.expect("+cluster-autoscaler-status").await?;
    plane.api().patch(STATUS, &json!({"data": {"note": "kept"}})).await?;
    cluster.save_status(&status("two")).await?;
    assert_eq!(cluster.load_status().await?, Some(status("two")));
    let map = plane.api().get(STATUS).await?;
    for (key, value) in [("status", "fine"), ("bellows-state", "two"), ("note", "kept")] {
        assert_eq!(map["data"][key], value);
    }

    let long_name = format!("{}-{}", "a".repeat(229), "b".repeat(23));
    let pod = plane
        .api()
        .create(&objects::pod("x", "1", "1Gi").with(json!({"metadata": {"name": long_name}})))
        .await?;
    let node = plane.api().get("/api/v1/nodes/edited").await?;
    let subjects = [
        (Subject::Pod(Pod::from_json(&pod, Default::default()).into()), &pod),
        (Subject::Node(cluster.node("edited").await?), &node),
        (Subject::Status, &map),
    ];
    for (subject, _) in subjects.iter().chain(&subjects) {
        let message = "é".repeat(5000);
        cluster.record(Event {
            subject: subject.clone(),
            warning: true,
            reason: "Tested",
            message,
        });
    }
    cluster.flush_events(PATIENCE).await;
    for (_, object) in subjects {
        let uid = object["metadata"]["uid"].as_str().unwrap_or_default();
        let query = format!(
            "/api/v1/events?fieldSelector=source=cluster-autoscaler,type=Warning,involvedObject.uid={uid}"
        );
        assert_eq!(plane.api().list(&query).await?.len(), 1, "{}", object["kind"]);
    }
    Ok(())
}

pub async fn a_large_status_is_written(cluster: &Kubernetes) -> Result<()> {
    // Each quote and line break doubles on the wire.
    for state in ["\"a\",", "\"b\","].map(|text| text.repeat(128 << 10)) {
        let large = Status { status: "a:1\n".repeat(97 << 10), ..status(&state) };
        cluster.save_status(&large).await?;
        assert!(cluster.load_status().await? == Some(large));
    }
    Ok(())
}

pub async fn missing_rights_are_named(plane: &ControlPlane) -> Result<()> {
    let kubeconfig = Some(plane.service_account("default", "powerless").await?);
    let connection = Connection { kubeconfig, ..Default::default() };
    let cluster = Kubernetes::connect(&connection, Reporting::default())?;
    let pod = Pod::from_json(&objects::pod("any", "1", "1Gi"), Default::default());
    let buffer = Meta::read(&ObjectKey::new(&Kind::CAPACITY_BUFFER, "default", "any"), &json!({}));
    let from = ObjectKey::new(&Kind::DEPLOYMENT, "default", "any");
    let copy = Write::PodTemplate { name: "any".into(), from };
    for (result, right) in [
        (cluster.node("edited").await.map(drop), "get nodes"),
        (cluster.select_nodes("pool").await.map(drop), "list nodes"),
        (cluster.pods_on("edited").await.map(drop), "list pods"),
        (cluster.edit_pod(&pod, PodEdit::Detach).await, "get pods"),
        (cluster.write(&buffer, &Write::Status(json!({}))).await, "patch capacitybuffers/status"),
        (cluster.write(&buffer, &Write::Delete).await, "delete capacitybuffers"),
        (cluster.write(&buffer, &copy).await, "get deployments"),
        (cluster.evict(&pod, &Default::default()).await.map(drop), "create pods/eviction"),
        (
            cluster.load_status().await.map(drop),
            "get configmaps (kube-system/cluster-autoscaler-status)",
        ),
    ] {
        assert_eq!(result, Err(ClusterError::Forbidden(right.to_owned())));
    }
    for kind in [&Kind::LIMIT_RANGE, &Kind::VOLUME_ATTACHMENT, &Kind::CSI_CAPACITY, &Kind::JOB] {
        Feed::new(&cluster, kind).expect("started forbidden ended").await?;
    }
    Feed::new(&cluster, &Kind::BUDGET).expect("interrupted").await?;
    Ok(())
}
