//! `plan`, `explain` and `snapshot` with ProvisioningRequests, gangs, CapacityBuffers and CapacityQuotas.

use bellows_core::keys;
use bellows_testkit::objects::{self, With};
use serde_json::{Value, json};

use crate::inspect::{ALL, CLUSTER, document, printed, run};

const OBJECTS: &str = include_str!("../batch.yaml");
const ON: &str = "-f - --at=2030-01-01T00:00:00Z --enable-provisioning-requests --capacity-quotas-enabled \
    --capacity-buffer-controller-enabled --capacity-buffer-pod-injection-enabled";

/// The value at each pointer, for each item of a list.
fn columns(list: &Value, pointers: &[&str]) -> Value {
    let row = |item: &Value| Value::from_iter(pointers.iter().map(|it| json!(item.pointer(it))));
    list.as_array().unwrap().iter().map(row).collect()
}

fn complaints(words: &str, input: &str) -> String {
    String::from_utf8(run(words, input).stderr).unwrap()
}

fn pod_group(api_version: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": "PodGroup", "metadata": {"name": "team"}, "spec": spec})
}

fn with(objects: &[Value]) -> String {
    objects.iter().fold(OBJECTS.to_owned(), |text, it| format!("{text}---\n{it}\n"))
}

#[test]
fn a_plan_shows_all_four_and_makes_pods_only_of_the_deployment() {
    let plan = document(&format!("plan {ON}"), OBJECTS);
    let mut bought = columns(&plan["scaleUps"], &["/group", "/to", "/owners/0/name"]);
    bought.as_array_mut().unwrap().sort_by_key(Value::to_string);
    let expected = json!([
        ["asked", 2, "default/train"],
        ["gangs", 3, "default/mpi"],
        ["web", 6, "default/spare"]
    ]);
    assert_eq!(bought, expected);
    let pods = json!([[[
        "default/web-new-0",
        "default/web-new-1",
        "default/web-new-2",
        "default/web-new-3"
    ]]]);
    assert_eq!(columns(&plan["pending"], &["/pods"]), pods);
    let gang = json!({
        "object": {"apiGroup": "scheduling.volcano.sh", "kind": "PodGroup", "name": "default/mpi"},
        "pods": 3, "reason": "TriggersScaleUp", "message": "it gets new nodes in gangs",
    });
    assert!(plan["demands"].as_array().unwrap().contains(&gang), "{plan:#}");
    assert_eq!(plan["quotas"][0]["resources"]["memory"], json!({"used": "0", "limit": "1Ti"}));

    let text = printed(&format!("plan {ON}"), OBJECTS);
    for line in [
        "asked: from 0 to 2 nodes, for ProvisioningRequest default/train\n",
        "CapacityBuffer default/spare asks for 2 pods: it gets new nodes in web\n",
        "web has used memory 0 of 1Ti, nodes 0 of 6\n",
    ] {
        assert!(text.contains(line), "{text}");
    }
    assert_eq!(complaints(&format!("plan {ON}"), OBJECTS), "");
}

#[test]
fn an_object_whose_flag_is_off_draws_a_warning() {
    let warnings = complaints("plan -f -", OBJECTS);
    for warning in [
        "ProvisioningRequests are not used without --enable-provisioning-requests",
        "CapacityBuffers are not used without --capacity-buffer-controller-enabled",
        "CapacityQuotas are not used without --capacity-quotas-enabled",
    ] {
        assert!(warnings.contains(warning), "{warnings}");
    }
    let plan = document("plan -f -", OBJECTS);
    assert_eq!(columns(&plan["demands"], &["/object/name"]), json!([["default/mpi"]]));
    assert_eq!(plan["quotas"], Value::Null);
    assert_eq!(document("explain provreq/train -f -", OBJECTS)["reason"], "NotServed");
}

#[test]
fn explain_takes_each_kind_by_its_long_and_short_names() {
    let objects = OBJECTS.replace("nodes: 6", "nodes: 3");
    for (words, subject, reason) in [
        ("provisioningrequest/train", "provisioningrequest/default/train", "TriggersScaleUp"),
        ("provreq default/train", "provisioningrequest/default/train", "TriggersScaleUp"),
        ("pg/mpi", "podgroup/default/mpi", "TriggersScaleUp"),
        ("cb/spare", "capacitybuffer/default/spare", "NoRoom"),
        ("capacityquotas/web", "capacityquota/web", "Enforced"),
    ] {
        let answer = document(&format!("explain {words} {ON}"), &objects);
        assert_eq!([&answer["subject"], &answer["reason"]], [subject, reason]);
    }
    let plan = document(&format!("plan {ON}"), &objects);
    let left = plan["pending"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["reason"] == "NoGroupHelps")
        .unwrap();
    assert_eq!(left["obstacles"][2]["reason"], "Quota", "{left:#}");
    let text =
        printed(&format!("explain pod/{} {ON}", left["pods"][0].as_str().unwrap()), &objects);
    assert!(text.contains("raise the limit on nodes of CapacityQuota web"), "{text}");
    let error = complaints(&format!("explain cb/sparr {ON}"), &objects);
    assert!(error.contains("no capacitybuffer \"sparr\"") && error.contains("spare"), "{error}");
}

#[test]
fn kinds_of_one_name_are_told_apart_by_their_group() {
    let member = |name, link| objects::pod(name, "1", "1Gi").with(link);
    let objects = with(&[
        pod_group("scheduling.volcano.sh/v1beta1", json!({"minMember": 2})),
        pod_group("scheduling.x-k8s.io/v1alpha1", json!({"minMember": 3})),
        pod_group(
            "scheduling.k8s.io/v1alpha2",
            json!({"schedulingPolicy": {"gang": {"minCount": 4}}}),
        ),
        json!({"apiVersion": "scheduling.k8s.io/v1alpha1", "kind": "Workload", "metadata": {"name": "team"},
            "spec": {"podGroups": [{"name": "all", "policy": {"gang": {"minCount": 5}}}]}}),
        json!({"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "Workload", "metadata": {"name": "team"}}),
        member("a", json!({"metadata": {"annotations": {keys::VOLCANO_GROUP: "team"}}})),
        member("b", json!({"metadata": {"labels": {keys::COSCHEDULING_GROUP: "team"}}})),
        member("c", json!({"spec": {"schedulingGroup": {"podGroupName": "team"}}})),
        member("d", json!({"spec": {"workloadRef": {"name": "team", "podGroup": "all"}}})),
    ]);
    let saved = printed(&format!("snapshot {ON}"), &objects);
    for (kind, minimum) in [
        ("podgroup.scheduling.volcano.sh", 2),
        ("pg.scheduling.x-k8s.io", 3),
        ("podgroups.scheduling.k8s.io", 4),
        ("workload", 5),
    ] {
        let text = printed(&format!("explain {kind}/team -f -"), &saved);
        assert!(text.contains(&format!("it has 1 of the {minimum} members")), "{text}");
    }
    let pod = document("explain pod/a -f -", &saved);
    assert!(pod["reason"] == "GangWaits" && pod["advice"].is_string(), "{pod:#}");
    let errors = complaints(&format!("explain pg/team {ON}"), &objects);
    assert!(errors.contains("not used: Workload (kueue.x-k8s.io/v1beta1)"), "{errors}");
    assert!(errors.contains("say podgroup.scheduling.k8s.io/default/team or"), "{errors}");
}

#[test]
fn a_job_does_not_take_the_pods_of_a_volcano_job_of_its_name() {
    let owner = json!({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "x", "controller": true});
    let pod = objects::pod("x-worker-0", "1", "1Gi")
        .with(json!({"metadata": {"uid": "1", "ownerReferences": [owner]}}));
    let job = objects::deployment("x", 1, "1", "1Gi")
        .with(json!({"apiVersion": "batch/v1", "kind": "Job"}));
    let plan = document("plan -f -", format!("{pod}\n---\n{job}"));
    assert_eq!(plan["assumptions"][0], "Job default/x is applied: pods added 1, kept 0, gone 0.");
}

#[test]
fn a_pod_beyond_its_queue_is_told_so() {
    let objects = with(&[
        json!({"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue",
            "metadata": {"name": "tight"}, "spec": {"capability": {"cpu": 1}}}),
        pod_group("scheduling.volcano.sh/v1beta1", json!({"minMember": 1, "queue": "tight"})),
        objects::pod("a", "2", "1Gi")
            .with(json!({"metadata": {"annotations": {keys::VOLCANO_GROUP: "team"}}})),
    ]);
    let pod = document("explain pod/a -f -", printed(&format!("snapshot {ON}"), objects));
    assert!(pod["reason"] == "QueueFull" && pod["advice"].is_string(), "{pod:#}");
}

#[test]
fn a_snapshot_replays_them_and_holds_nothing_private() {
    let saved = printed(&format!("snapshot {ON}"), OBJECTS);
    assert!(!saved.contains("hunter2"), "{saved}");
    assert_eq!(document("plan -f -", &saved), document(&format!("plan {ON}"), OBJECTS));
    assert_eq!(complaints("plan -f -", &saved), "");

    // In a cluster, a Deployment may lack pods that its controller has yet to make.
    let mut saved: Value = serde_json::from_str(&saved).unwrap();
    saved["items"].as_array_mut().unwrap().retain(|it| it["metadata"]["name"] != "web-new-3");
    let plan = document("plan -f -", saved.to_string());
    assert_eq!(plan["pending"][0]["pods"].as_array().unwrap().len(), 3);
}

#[test]
fn a_node_stays_for_a_gang_or_for_a_buffer() {
    let label = format!("uid: p3\n    labels: {{{}: team}}", keys::COSCHEDULING_GROUP);
    let node = document("explain node/spare -f -", CLUSTER.replace("uid: p3", &label));
    assert_eq!(
        [&node["reason"], &node["remedy"]],
        ["GangMember", "wait for the gang team to finish, or stop it"]
    );

    let mut empty = objects::node("empty", "4", "16Gi");
    empty["metadata"]["labels"]["node.kubernetes.io/instance-type"] = json!("small");
    let buffer = json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer",
        "metadata": {"name": "one", "namespace": "shop"},
        "spec": {"replicas": 1, "scalableRef": {"apiGroup": "apps", "kind": "ReplicaSet", "name": "web-5d8f"}}});
    let node =
        document(&format!("explain node/empty {ALL} {ON}"), format!("{empty}\n---\n{buffer}"));
    assert_eq!(node["reason"], "HoldsRoom", "{node:#}");
    assert!(node["remedy"].as_str().unwrap().contains("CapacityBuffer"), "{node:#}");
}

#[test]
fn check_knows_the_coscheduling_plugin() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let plugins = json!({"multiPoint": {"enabled": [{"name": "Coscheduling"}]}});
    let config = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "profiles": [{"plugins": plugins}]});
    std::fs::write(&file, config.to_string()).unwrap();
    let words = format!("check --scheduler-config-file={}", file.path().display());
    assert!(printed(&words, "").starts_with("ok: "));
    assert_eq!(complaints(&words, ""), "");
}
