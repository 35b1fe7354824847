//! What dumps and manifests mean for the plan: workloads, their autoscalers, and odd values.

use serde_json::{Value, json};

use crate::inspect::{ALL, CLUSTER, document, printed, run};

fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}, "spec": spec})
}

fn template(app: &str) -> Value {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "100m"}}});
    json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]}})
}

fn workload(version: &str, kind: &str, name: &str, replicas: Option<u32>) -> Value {
    let selector = json!({"matchLabels": {"app": name}});
    let spec = json!({"replicas": replicas, "selector": selector, "template": template(name)});
    object(version, kind, name, spec)
}

fn rollout(replicas: Option<u32>) -> Value {
    workload("argoproj.io/v1alpha1", "Rollout", "api", replicas)
}

/// The object as a cluster gives it back.
fn stored(mut object: Value, status: Value) -> Value {
    object["metadata"]["uid"] = format!("{}/{}", object["kind"], object["metadata"]["name"]).into();
    object["status"] = status;
    object
}

fn owned_by(owner: &Value, mut object: Value) -> Value {
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"],
        "kind": owner["kind"], "name": owner["metadata"]["name"], "controller": true}]);
    object
}

fn running(name: &str, owner: &Value) -> Value {
    let template = &owner["spec"]["template"];
    let mut pod = object("v1", "Pod", name, template["spec"].clone());
    pod["metadata"]["labels"] = template["metadata"]["labels"].clone();
    pod["spec"]["nodeName"] = "pinned".into();
    stored(owned_by(owner, pod), json!({"phase": "Running"}))
}

/// A Deployment or Rollout named api with one replica, its ReplicaSet and its pod.
fn with_one_pod(owner: Value) -> [Value; 3] {
    let mut set = workload("apps/v1", "ReplicaSet", "api", Some(1));
    set["metadata"]["name"] = "api-7f6b".into();
    let set = stored(owned_by(&owner, set), json!({"replicas": 1}));
    let pod = running("api-7f6b-x", &set);
    [stored(owner, json!({"replicas": 1})), set, pod]
}

fn autoscaler(kind: &str, min: u32, max: u32) -> Value {
    let spec = json!({"scaleTargetRef": {"kind": kind, "name": "api"}, "minReplicas": min, "maxReplicas": max});
    object("autoscaling/v2", "HorizontalPodAutoscaler", "api", spec)
}

fn pending_in(plan: &Value) -> Vec<String> {
    let lists = plan["pending"].as_array().unwrap().iter().map(|it| it["pods"].as_array().unwrap());
    let mut pods: Vec<_> =
        lists.flatten().map(|it| it.as_str().unwrap().replace("shop/", "")).collect();
    pods.sort();
    pods
}

fn pending(objects: Value) -> Vec<String> {
    pending_in(&document(&format!("plan {ALL} -f -"), objects.to_string()))
}

pub fn complaints(words: &str, input: impl ToString) -> String {
    String::from_utf8(run(words, input.to_string()).stderr).unwrap()
}

#[test]
fn an_empty_list_or_file_changes_nothing() {
    let plan = document(&format!("plan {ALL}"), "");
    let words = format!("plan {ALL} -f -");
    for text in
        ["items: []\nkind: List", r#"{"kind": "PodList", "items": null}"#, "[]", "kind: List"]
    {
        assert_eq!(document(&words, text), plan, "{text}");
        assert_eq!(complaints(&words, text), complaints(&format!("plan {ALL}"), ""), "{text}");
    }
    assert_eq!(document(&words, "# disabled\n"), plan);
    assert!(complaints(&words, "# disabled\n").contains("warning: -: holds no object"));
}

#[test]
fn a_dumped_workload_gets_the_pods_that_the_dump_lacks() {
    let status = json!({"observedGeneration": 1, "replicas": 3});
    let set = stored(workload("apps/v1", "StatefulSet", "db", Some(3)), status.clone());
    let [first, second, third] = ["db-0", "db-1", "db-2"].map(|name| running(name, &set));
    assert_eq!(pending(json!([set, first, third])), ["db-1"]);
    let (mut failed, mut leaving) = (second.clone(), second.clone());
    failed["status"]["phase"] = "Failed".into();
    leaving["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:20Z".into();
    assert_eq!(pending(json!([set, first, failed, third])), ["db-1"]);
    assert_eq!(pending(json!([set, first, leaving, third])), [""; 0]);
    assert!(
        !printed(&format!("plan {ALL} -f -"), json!([set, first, second, third]).to_string())
            .contains("applied")
    );

    let set = stored(workload("apps/v1", "ReplicaSet", "bare", Some(3)), status);
    assert_eq!(pending(json!([set, running("bare-x", &set)])), ["bare-0", "bare-1"]);
    let job = stored(workload("batch/v1", "Job", "import", None), json!({"active": 2}));
    assert_eq!(pending(json!([job, running("import-x", &job)])), ["import-0"]);
    assert_eq!(pending(json!([stored(job, json!({"succeeded": 2}))])), [""; 0]);
}

#[test]
fn a_stateful_set_keeps_to_its_ordinals_and_claims() {
    let mut set = workload("apps/v1", "StatefulSet", "db", Some(2));
    set["spec"]["ordinals"] = json!({"start": 5});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": {}}]);
    set["spec"]["template"]["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    let objects = json!([set, running("db-0", &set), running("db-6", &set)]);
    let saved = document(&format!("snapshot {ALL} -f -"), objects.to_string());
    let named = |name: &str| {
        saved["items"].as_array().unwrap().iter().find(|it| it["metadata"]["name"] == name)
    };
    assert!(named("db-0").is_none() && named("db-6").is_some() && named("data-db-5").is_some());
    let new = named("db-5").unwrap();
    assert_eq!(new["metadata"]["labels"]["apps.kubernetes.io/pod-index"], "5");
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-db-5"}});
    assert_eq!(new["spec"]["volumes"], json!([volume]));
}

#[test]
fn an_autoscaler_holds_its_target_within_its_bounds() {
    let deployment = |replicas| workload("apps/v1", "Deployment", "api", replicas);
    let keda = |min| {
        let spec = json!({"scaleTargetRef": {"name": "api"}, "minReplicaCount": min});
        object("keda.sh/v1alpha1", "ScaledObject", "api", spec)
    };
    let mut paused = keda(9);
    paused["metadata"]["annotations"] = json!({"autoscaling.keda.sh/paused-replicas": "2"});
    for (objects, pods) in [
        (json!([deployment(None), autoscaler("Deployment", 4, 9)]), 4),
        (json!([autoscaler("Deployment", 4, 9), deployment(Some(6))]), 6),
        (json!([deployment(Some(20)), autoscaler("Deployment", 4, 9)]), 9),
        (json!([deployment(Some(0)), autoscaler("Deployment", 4, 9)]), 0),
        (json!([deployment(Some(0)), keda(3)]), 3),
        (json!([deployment(Some(5)), paused]), 2),
        (
            json!([
                workload("apps/v1", "StatefulSet", "api", None),
                autoscaler("StatefulSet", 3, 9)
            ]),
            3,
        ),
        (json!([rollout(None), autoscaler("Rollout", 3, 9)]), 3),
    ] {
        assert_eq!(pending(objects.clone()).len(), pods, "{objects}");
    }

    let (scaler, [dumped, set, pod]) =
        (autoscaler("Deployment", 3, 9), with_one_pod(deployment(Some(1))));
    assert_eq!(pending(json!([dumped, set, pod, scaler])).len(), 2);
    assert_eq!(pending(json!([set, pod, scaler])).len(), 2);
    let saved = printed(&format!("snapshot {ALL} -f -"), json!([dumped, set, pod]).to_string());
    assert_eq!(pending_in(&document("plan -f -", format!("{saved}{scaler}"))).len(), 2);
    let warning = complaints(&format!("plan {ALL} -f -"), scaler);
    assert!(
        warning.contains("shop/api is not applied: no Deployment shop/api was found"),
        "{warning}"
    );
}

#[test]
fn a_new_autoscaler_overrules_a_dumped_one_in_either_order() {
    let [dumped, set, pod] = with_one_pod(workload("apps/v1", "Deployment", "api", Some(1)));
    let old = stored(autoscaler("Deployment", 1, 2), json!({}));
    let new = autoscaler("Deployment", 4, 9);
    assert_eq!(pending(json!([dumped, set, pod, old, new])).len(), 3);
    assert_eq!(pending(json!([new, dumped, set, pod, old])).len(), 3);
}

#[test]
fn an_edited_copy_of_an_autoscaler_changes_a_snapshot() {
    let [_, set, pod] = with_one_pod(workload("apps/v1", "Deployment", "api", Some(1)));
    let saved = printed(&format!("snapshot {ALL} -f -"), json!([set, pod]).to_string());
    let edited = stored(autoscaler("Deployment", 3, 9), json!({}));
    assert_eq!(pending_in(&document("plan -f -", format!("{saved}{edited}"))).len(), 2);
}

#[test]
fn a_rollout_and_a_cron_job_make_pods() {
    assert_eq!(pending(rollout(Some(2))), ["api-rollout-0", "api-rollout-1"]);
    let [dumped, set, pod] = with_one_pod(rollout(Some(1)));
    assert_eq!(pending(json!([dumped, set, pod])), [""; 0]);
    assert_eq!(pending(json!([dumped, set, pod, rollout(Some(2))])), ["api-rollout-0"]);
    // The Deployment that it has replaced does not take its pods for its own.
    let retired = stored(workload("apps/v1", "Deployment", "api", Some(0)), json!({}));
    let plan = printed(&format!("plan {ALL} -f -"), json!([retired, dumped, set, pod]).to_string());
    assert!(!plan.contains("applied"), "{plan}");

    let reference = json!({"kind": "Deployment", "name": "api", "scaleDown": "onsuccess"});
    let mut successor = rollout(None);
    successor["spec"] = json!({"replicas": 1, "workloadRef": reference});
    let deployment = workload("apps/v1", "Deployment", "api", Some(5));
    assert_eq!(pending(json!([successor, deployment])), ["api-rollout-0"]);

    let job = json!({"spec": {"parallelism": 2, "template": template("report")}});
    let mut cron = object("batch/v1", "CronJob", "report", json!({"jobTemplate": job}));
    assert_eq!(pending(cron.clone()), ["report-next-0", "report-next-1"]);
    assert_eq!(pending(stored(cron.clone(), json!({}))), [""; 0]);
    cron["spec"]["suspend"] = true.into();
    assert_eq!(pending(cron), [""; 0]);
}

#[test]
fn too_many_pods_are_blamed_on_the_field_that_asks_for_them() {
    let job = |parallelism, completions| json!({"parallelism": parallelism, "completions": completions, "template": template("a")});
    let cron = json!({"jobTemplate": {"spec": job(200_000, None)}});
    for (objects, field) in [
        (object("batch/v1", "Job", "a", job(200_000, None)), "spec.parallelism"),
        (object("batch/v1", "Job", "a", job(300_000, Some(200_000))), "spec.completions"),
        (object("batch/v1", "CronJob", "a", cron), "spec.jobTemplate.spec.parallelism"),
        (json!([rollout(None), autoscaler("Rollout", 200_000, 200_000)]), "spec.minReplicas"),
    ] {
        let error = complaints("plan -f -", objects);
        assert!(error.contains(&format!(" {field}: manifests may add at most")), "{error}");
    }
}

#[test]
fn a_negative_quantity_is_an_error_wherever_it_stands() {
    let less = json!({"memory": "-1Gi"});
    let pod = |spec: Value| object("v1", "Pod", "a", spec);
    let container = json!([{"resources": {"limits": less}}]);
    let claim = json!({"resources": {"requests": {"storage": -1}}});
    let group = json!({"name": "small", "capacity": {"nvidia.com/gpu": -1}});
    for (object, field) in [
        (
            pod(json!({"initContainers": container})),
            "spec.initContainers[0].resources.limits.memory",
        ),
        (stored(pod(json!({"overhead": less})), json!({})), "spec.overhead.memory"),
        (object("v1", "PersistentVolumeClaim", "a", claim), "spec.resources.requests.storage"),
        (
            object("v1", "LimitRange", "a", json!({"limits": [{"default": less}]})),
            "spec.limits[0].default.memory",
        ),
        (
            stored(object("v1", "Node", "a", json!({})), json!({"allocatable": less})),
            "status.allocatable.memory",
        ),
        (
            json!({"apiVersion": "bellows/v1", "kind": "NodeGroups", "nodeGroups": [group]}),
            "nodeGroups[0].capacity.nvidia.com/gpu",
        ),
    ] {
        let error = complaints("plan -f cluster.yaml -f -", object);
        assert!(
            error.starts_with("error: ") && error.contains(&format!("{field}: \"-1")),
            "{error}"
        );
    }
    let harmless = json!({"priority": -1, "nodeSelector": {"limits": "-1"}, "containers": [{}]});
    assert_eq!(pending(pod(harmless)), ["a"]);
}

#[test]
fn times_at_the_end_of_the_calendar_are_read() {
    const NEVER: &str = "'9999-12-31T23:59:59Z'";
    let dump = CLUSTER
        .replace("uid: n1", &format!("uid: n1\n    creationTimestamp: {NEVER}"))
        .replace("uid: p1", &format!("uid: p1\n    deletionTimestamp: {NEVER}"))
        .replace("type: Ready,", &format!("type: Ready, lastTransitionTime: {NEVER},"))
        .replace("phase: Running", &format!("phase: Running, startTime: {NEVER}"));
    let words = "-f - --at=2030-01-01T00:00:00Z";
    let plan = document(&format!("plan {words}"), &dump);
    assert_eq!(plan["kept"].as_array().unwrap().len(), 3);
    assert_eq!(document("plan -f -", printed(&format!("snapshot {words}"), &dump)), plan);
    assert!(printed(&format!("simulate {words} --duration=1m"), &dump).contains("rule held"));
}
