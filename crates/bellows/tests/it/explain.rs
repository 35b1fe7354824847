//! `explain` gives all that is in the way, and promises nothing that the planner will not do.

use bellows_core::keys;
use serde_json::{Value, json};

use crate::inspect::{document, printed, run};
use crate::recorded;

const AT: &str = "--at=2030-01-01T00:00:00Z";

fn node(name: &str, group: &str, cpu: u32) -> Value {
    let labels = json!({"pool": group, keys::ZONE: "a", keys::HOSTNAME: name});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "uid": name, "labels": labels},
        "status": {"capacity": {"cpu": cpu, "memory": "16Gi", "pods": 110},
            "conditions": [{"type": "Ready", "status": "True"}]}})
}

/// A pod of `KIND/NAME`, which is pending if it is on no node.
fn pod(name: &str, owner: &str, node: &str, cpu: &str) -> Value {
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "shop", "uid": name, "labels": {"app": owner.replace('/', "-")}},
        "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}});
    if let Some((kind, name)) = owner.split_once('/') {
        let version = match kind {
            "Job" => "batch/v1",
            "ReplicaSet" | "StatefulSet" | "DaemonSet" => "apps/v1",
            _ => "example.com/v1",
        };
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": version, "kind": kind, "name": name, "controller": true}]);
    }
    let condition = match node {
        "" => json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}),
        _ => json!({"type": "Ready", "status": "True"}),
    };
    pod["status"] = json!({"conditions": [condition]});
    if !node.is_empty() {
        (pod["spec"]["nodeName"], pod["status"]["phase"]) = (node.into(), "Running".into());
    }
    pod
}

fn groups(groups: Value) -> Value {
    json!({"apiVersion": "bellows/v1", "kind": "NodeGroups", "nodeGroups": groups})
}

fn stream(objects: &[Value]) -> String {
    objects.iter().map(|it| format!("{it}\n---\n")).collect()
}

/// A node with much that keeps it, a nearly full one, and pending pods that no group takes.
fn tangle() -> Vec<Value> {
    let mut stuck = node("stuck", "small", 4);
    stuck["metadata"]["annotations"] = json!({keys::SCALE_DOWN_DISABLED: "true"});
    let mut shell = pod("shell", "", "stuck", "100m");
    shell["spec"]["volumes"] =
        json!([{"name": "tmp", "emptyDir": {}}, {"name": "cache", "emptyDir": {}}]);
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": "db", "namespace": "shop", "uid": "b"},
        "spec": {"selector": {"matchLabels": {"app": "StatefulSet-db"}}}, "status": {"disruptionsAllowed": 0}});
    let mut picky = pod("picky", "", "", "6");
    picky["spec"]["nodeSelector"] = json!({keys::ZONE: "b", "pol": "large"});
    let shape = |cpu| json!({"cpu": cpu, "memory": "16Gi"});
    vec![
        stuck,
        node("full", "small", 4),
        shell,
        budget,
        pod("db-0", "StatefulSet/db", "stuck", "100m"),
        pod("db-1", "StatefulSet/db", "full", "100m"),
        pod("web-5d8f-a", "ReplicaSet/web-5d8f", "stuck", "1500m"),
        pod("web-5d8f-b", "ReplicaSet/web-5d8f", "full", "3"),
        pod("web-5d8f-c", "ReplicaSet/web-5d8f", "", "3"),
        pod("report-31557600-x", "Job/report-31557600", "", "9"),
        pod("shard-0", "ShardPolicy/shards", "full", "100m"),
        picky,
        groups(json!([
            {"name": "small", "min": 2, "max": 2, "price": 0.2, "labels": {"pool": "small"}},
            {"name": "large", "max": 0, "price": 0.4, "capacity": shape(8), "labels": {"pool": "large", keys::ZONE: "a"}},
            {"name": "gpu", "price": 3, "capacity": shape(2), "taints": ["gpu:NoSchedule", "team=ml:NoSchedule"]},
        ])),
    ]
}

/// The text and the JSON of a command, under a config file's `disruption`.
fn ask(words: &str, objects: &[Value], disruption: Value) -> (String, Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let config = json!({"apiVersion": "bellows/v1", "kind": "Config", "disruption": disruption});
    std::fs::write(&file, config.to_string()).unwrap();
    let words = format!("{words} -f - {AT} --config={}", file.path().display());
    (printed(&words, stream(objects)), document(&words, stream(objects)))
}

fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

/// 1 January 2030 is a Tuesday.
fn on_saturdays() -> Value {
    json!({"windows": [{"effect": "allow", "days": ["Sat"], "start": "02:00", "end": "04:00"}]})
}

#[test]
fn a_node_lists_every_blocker() {
    let (text, node) = ask("explain node/stuck --cores-total=8:100", &tangle(), on_saturdays());
    recorded("explain/node.txt", &text);
    recorded("explain/node.json", &format!("{node:#}\n"));
    let blocked = "BlockedByPod";
    assert_eq!(
        column(&node["blockers"], "reason"),
        json!([
            "DisabledByAnnotation",
            blocked,
            blocked,
            blocked,
            blocked,
            "MinSize",
            "Limit",
            "NoPlace",
            "OutsideWindow"
        ])
    );
    assert_eq!(node["blockers"][8]["until"], "2030-01-05T02:00:00Z");
    assert!(text.contains("full has 600m free, which is 900m short"), "{text}");
}

#[test]
fn a_running_pod_says_that_it_keeps_its_node_though_it_is_not_the_first_to() {
    let (text, pod) = ask("explain pod/shell", &tangle(), json!({}));
    recorded("explain/running-pod.txt", &text);
    assert_eq!(column(&pod["blockers"], "pod"), json!(["shop/shell", "shop/shell", "shop/shell"]));
}

#[test]
fn a_pending_pod_lists_every_filter_and_limit_with_the_nearest_miss_first() {
    let (text, pod) = ask("explain pod/picky --max-nodes-total=2", &tangle(), json!({}));
    recorded("explain/pending-pod.txt", &text);
    let obstacles = pod["obstacles"].as_array().unwrap();
    let large: Vec<_> = obstacles.iter().take_while(|it| it["group"] == "large").cloned().collect();
    assert_eq!(
        column(&json!(large), "reason"),
        json!(["DoesNotFit", "DoesNotFit", "MaxSize", "Limit"])
    );
    assert_eq!(
        large[1]["label"],
        json!({"key": keys::ZONE, "required": "topology.kubernetes.io/zone=b", "found": "a"})
    );
    let short = obstacles.iter().find(|it| it["group"] == "small").unwrap();
    assert_eq!(
        short["shortage"],
        json!({"resource": "cpu", "needed": "6", "free": "4", "short": "2"})
    );
    assert_eq!(obstacles.last().unwrap()["group"], "gpu");
    recorded("plan-with-pending-pods.txt", &ask("plan", &tangle(), json!({})).0);
}

#[test]
fn a_volume_names_the_zone_that_it_needs() {
    let mut db = pod("db-2", "StatefulSet/db", "", "1");
    db["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {"volumeName": "disk"},
        "metadata": {"name": "data", "namespace": "shop", "uid": "c", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}});
    let zones =
        json!({"matchExpressions": [{"key": keys::ZONE, "operator": "In", "values": ["b", "c"]}]});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk", "uid": "v"},
        "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [zones]}}}});
    let (text, _) =
        ask("explain pod/db-2", &[tangle(), vec![db, claim, volume]].concat(), json!({}));
    assert!(
        text.contains(
            "zone in (b, c) is required, and a new node has topology.kubernetes.io/zone=a"
        ),
        "{text}"
    );
}

#[test]
fn a_workload_or_group_goes_by_any_of_its_names() {
    let (text, _) = ask("explain deployment/web", &tangle(), json!({}));
    recorded("explain/deployment.txt", &text);
    recorded("explain/statefulset.txt", &ask("explain sts/db", &tangle(), json!({})).0);
    recorded("explain/group.txt", &ask("explain group/small", &tangle(), json!({})).0);
    for (words, subject, pods) in [
        ("deploy web", "deployment/shop/web", 3),
        ("Deployments.apps/shop/web", "deployment/shop/web", 3),
        ("rs/web-5d8f", "replicaset/shop/web-5d8f", 3),
        ("statefulsets/db", "statefulset/shop/db", 2),
        ("cj/report", "cronjob/shop/report", 1),
        ("jobs/report-31557600", "job/shop/report-31557600", 1),
        ("shardpolicies/shards", "shardpolicy/shop/shards", 1),
        ("nodegroup/gpu", "group/gpu", 3),
    ] {
        let answer = document(&format!("explain {words} -f -"), stream(&tangle()));
        let parts = answer["pods"].as_array().unwrap().iter();
        let count: usize = parts.map(|it| it["names"].as_array().unwrap().len()).sum();
        assert_eq!((&answer["subject"], count), (&json!(subject), pods));
    }
}

#[test]
fn an_unknown_name_gets_the_nearest_that_exists() {
    for (words, hint) in [
        ("deploy/wbe", "there is no deployment \"wbe\"; did you mean \"web\"?"),
        ("deploy/db", "did you mean statefulset/shop/db?"),
        ("deploy/default/web", "in namespace default; did you mean deployment/shop/web?"),
        ("deploy/web -n default", "there is no deployment \"web\" in namespace default"),
        ("deploymnet/web", "did you mean \"deployment\"?"),
        ("group/smal", "did you mean \"small\"?"),
        ("group/x", "the names that exist are gpu, large, small"),
        ("pod/report", "did you mean \"report-31557600-x\"?"),
    ] {
        let output = run(&format!("explain {words} -f -"), stream(&tangle()));
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(hint), "{words}: {error}");
    }
}

/// One node whose pod has nowhere else to go, and a group that could take it at this price.
fn swap_for(price: f64) -> Vec<Value> {
    let other = json!({"name": "other", "price": price, "capacity": {"cpu": 4, "memory": "16Gi"}});
    let dear = json!({"name": "dear", "price": 1, "labels": {"pool": "dear"}});
    vec![
        node("old", "dear", 4),
        pod("web-1-a", "ReplicaSet/web-1", "old", "3"),
        groups(json!([dear, other])),
    ]
}

#[test]
fn consolidation_says_why_it_replaces_nothing() {
    let words = "explain node/old --consolidation";
    let (text, node) = ask(words, &swap_for(2.0), json!({}));
    recorded("explain/nothing-cheaper.txt", &text);
    assert!(node["notReplaced"].as_str().unwrap().starts_with("nothing cheaper holds its pods"));
    let (text, _) = ask(words, &swap_for(0.95), json!({}));
    assert!(text.contains("would save 0.050 an hour, less than the 0.100"), "{text}");
    let (_, node) = ask(words, &swap_for(0.5), json!({}));
    assert_eq!([&node["reason"], &node["notReplaced"]], [&json!("Replaceable"), &Value::Null]);
}

#[test]
fn a_replacement_that_is_due_says_what_holds_it_up() {
    let words = "explain node/old --consolidation --scale-down-unneeded-time=0s";
    assert_eq!(ask(words, &swap_for(0.5), json!({})).1["reason"], "Replaced");
    let (_, node) = ask(words, &swap_for(0.5), on_saturdays());
    assert_eq!(column(&node["blockers"], "reason"), json!(["ReplacementOutsideWindow"]));
    assert_eq!(node["blockers"][0]["until"], "2030-01-05T02:00:00Z");
}

/// A pod that tolerates every taint could land on the node that it is evicted from.
fn returning(mut objects: Vec<Value>) -> Vec<Value> {
    objects[1]["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    objects
}

#[test]
fn a_move_that_the_scheduler_would_undo_is_not_promised() {
    for flags in ["", " --scale-down-unneeded-time=0s"] {
        let words = format!("explain node/old --consolidation{flags}");
        let (text, _) = ask(&words, &returning(swap_for(0.5)), json!({}));
        assert!(
            text.contains("the scheduler would leave one") && !text.contains("worth"),
            "{text}"
        );
    }
    let mut objects = swap_for(2.0);
    objects[1] = pod("web-1-a", "ReplicaSet/web-1", "old", "1");
    objects.extend([node("home", "dear", 4), pod("shell", "", "home", "1")]);
    assert_eq!(ask("explain node/old", &objects, json!({})).1["reason"], "Unneeded");
    assert_eq!(ask("explain node/old", &returning(objects), json!({})).1["reason"], "NoPlace");
}

#[test]
fn an_unneeded_node_lists_every_wait_and_is_not_counted_as_a_saving_if_it_can_never_go() {
    let group = groups(json!([{"name": "small", "price": 1, "labels": {"pool": "small"}}]));
    let objects = [node("idle", "small", 4), group];
    // The window is open now, but closes before the node has been unneeded for long enough.
    let closing = json!({"windows": [{"effect": "allow", "start": "00:00", "end": "00:05"}]});
    let (text, node) = ask("explain node/idle", &objects, closing);
    recorded("explain/unneeded.txt", &text);
    assert_eq!(
        column(&node["blockers"], "until"),
        json!(["2030-01-01T00:10:00Z", "2030-01-02T00:00:00Z"])
    );

    let (_, plan) = ask("plan", &objects, json!({"budgets": [{"nodes": 0}]}));
    assert_eq!(
        [&plan["kept"][0]["reason"], &plan["cost"]["withoutUnneeded"]],
        [&json!("Frozen"), &json!(1.0)]
    );
}
