//! `plan`, `explain` and `snapshot` on files.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

const WEB: &str = include_str!("../files/web.yaml");
pub const CLUSTER: &str = include_str!("../files/cluster.yaml");
const GROUPS: &str = include_str!("../files/groups.yaml");
pub const POLICY: &str = "--policy-config-file=../policy.yaml";
pub const ALL: &str = "-f cluster.yaml -f groups.yaml --at=2030-01-01T00:00:00Z";

pub fn run(words: &str, input: impl AsRef<[u8]>) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bellows"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files")).env_clear();
    command.args(words.split(' ')).stdin(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may refuse its flags before it reads.
    drop(child.stdin.take().unwrap().write_all(input.as_ref()));
    child.wait_with_output().unwrap()
}

pub fn printed(words: &str, input: impl AsRef<[u8]>) -> String {
    let output = run(words, input);
    assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The JSON, less the difference that some files make: plans from other files can then be equal.
pub fn document(words: &str, input: impl AsRef<[u8]>) -> Value {
    let mut document: Value =
        serde_json::from_str(&printed(&format!("{words} -o json"), input)).unwrap();
    document.as_object_mut().map(|it| it.remove("difference"));
    document
}

#[test]
fn a_dump_alone_is_enough() {
    let plan = document("plan -f cluster.yaml", "");
    let kept = plan["kept"].as_array().unwrap().iter().map(|it| [&it["node"], &it["reason"]]);
    let expected = json!([["busy", "Utilized"], ["pinned", "BlockedByPod"], ["spare", "Unneeded"]]);
    assert_eq!(json!(kept.collect::<Vec<_>>()), expected);
    assert_eq!(plan["cost"]["estimated"], true);
    assert!(printed("plan -f cluster.yaml", "").contains("Estimated cost an hour: 0.61 now"));
    let plan = document("plan -f cluster.yaml --nodes=3:5:small", "");
    assert_eq!(plan["kept"][2]["reason"], "MinSize");
}

#[test]
fn a_plan_prints_its_recorded_output() {
    crate::recorded("plan.txt", &printed(&format!("plan {ALL}"), ""));
}

#[test]
fn a_removal_shows_its_evictions_and_what_it_saves() {
    let plan = document(&format!("plan {ALL} --scale-down-unneeded-time=0s"), "");
    let expected = json!([{"node": "spare", "group": "small", "reason": "Underutilized",
        "utilization": 0.375, "saving": 0.2, "evictions": [{"pod": "shop/cache-7c9b-a", "to": "pinned"}]}]);
    assert_eq!(plan["removals"], expected);
    let cost = json!({"now": 0.6, "after": 0.4, "withoutUnneeded": 0.4, "estimated": false});
    assert_eq!(plan["cost"], cost);
}

#[test]
fn a_replacement_shows_what_it_saves() {
    let fuller = CLUSTER.replace("1500m", "2500m");
    let cheap = "- {name: cheap, max: 1, price: 0.1, capacity: {cpu: 4, memory: 16Gi}}";
    let words = "plan -f - --consolidation --scale-down-unneeded-time=0s";
    let plan = document(words, format!("{fuller}---\n{GROUPS}{cheap}"));
    let swap = &plan["replacements"][0];
    assert_eq!((&swap["with"], &swap["saving"]), (&json!({"cheap": 1}), &json!(0.1)), "{plan:#}");
    assert_eq!((&plan["cost"]["now"], &plan["cost"]["after"]), (&json!(0.6), &json!(0.5)));
}

#[test]
fn a_manifest_is_applied_to_the_pods_that_exist() {
    let bought =
        |manifest: &str| document("plan -f cluster.yaml -f -", manifest)["scaleUps"].take();
    let pods = ["shop/web-new-0", "shop/web-new-1"];
    let expected = json!([{"group": "small", "from": 3, "to": 5, "forMinimum": 0, "pods": pods}]);
    assert_eq!(bought(WEB), expected);
    assert_eq!(bought(&WEB.replace("replicas: 3", "replicas: 1")), json!([]));
    // A new template replaces the old pod, whose room then takes one of the three.
    assert_eq!(bought(&WEB.replace("cpu: \"3\"", "cpu: 3500m"))[0]["to"], 5);
    let claims = "  volumeClaimTemplates: [{metadata: {name: data}, spec: {}}]\n";
    assert_eq!(bought(&(WEB.replace("Deployment", "StatefulSet") + claims))[0]["to"], 6);
}

#[test]
fn a_pod_that_must_run_beside_a_later_one_gets_a_node_for_both() {
    let pod = |name: &str, priority: i32, affinity: Value| {
        let container = json!({"name": "main", "resources": {"requests": {"cpu": "2"}}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}},
            "spec": {"priority": priority, "affinity": affinity, "containers": [container]}})
    };
    let term = json!({"labelSelector": {"matchLabels": {"app": "leader"}}, "topologyKey": "kubernetes.io/hostname"});
    let beside = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let group =
        |name, cpu| json!({"name": name, "max": 5, "capacity": {"cpu": cpu, "memory": "8Gi"}});
    let groups = json!({"apiVersion": "bellows/v1", "kind": "NodeGroups", "nodeGroups": [group("small", 2), group("large", 4)]});
    for priority in [-1, 1] {
        let (follower, leader) =
            (pod("follower", priority, beside.clone()), pod("leader", 0, json!({})));
        let plan = document("plan -f -", format!("{groups}\n---\n{follower}\n---\n{leader}"));
        let bought =
            plan["scaleUps"].as_array().unwrap().iter().map(|it| [&it["group"], &it["to"]]);
        assert_eq!(json!(bought.collect::<Vec<_>>()), json!([["large", 1]]), "{plan:#}");
    }
}

/// The Deployment as a cluster gives it back, with its one pod, and then edited.
fn dumped(replicas: u32) -> String {
    let stored = WEB.replace("  name: web\n", "  name: web\n  uid: d1\n");
    stored.replace("replicas: 3", &format!("replicas: {replicas}"))
        + "status: {observedGeneration: 1, replicas: 1}\n"
}

#[test]
fn a_dumped_workload_follows_its_edited_replicas() {
    let words = format!("plan {ALL} -f -");
    let plan = |input: &str| document(&words, input);
    assert_eq!(plan(&dumped(1)), document(&format!("plan {ALL}"), ""));
    assert_eq!(plan(&dumped(3)), plan(WEB));
    assert_eq!(plan(&dumped(0))["kept"][0]["reason"], "Unneeded");
    let replica_set = |replicas| {
        dumped(replicas).replace("Deployment", "ReplicaSet").replace("e: web", "e: web-5d8f")
    };
    assert_eq!(plan(&replica_set(2))["scaleUps"][0]["pods"], json!(["shop/web-5d8f-0"]));
    let snapshot = printed(&format!("snapshot {ALL} -f -"), replica_set(2));
    assert_eq!(document("plan -f -", snapshot), plan(&replica_set(2)));

    // Its ReplicaSet shows that the template was edited.
    let larger = dumped(1).replace("cpu: \"3\"", "cpu: 3500m");
    let rolled_out = plan(&format!("{}---\n{larger}", replica_set(1)));
    assert_eq!(rolled_out["pending"][0]["pods"], json!(["shop/web-new-0"]));
    assert_eq!(plan(&larger)["pending"], json!([]));
    for (input, warning) in [
        (larger, "the pods of Deployment shop/web ask for other resources"),
        (dumped(999_999), "Deployment shop/web is not applied: spec.replicas: "),
    ] {
        let warnings = String::from_utf8(run(&words, input).stderr).unwrap();
        assert!(warnings.contains(warning), "{warnings}");
    }
}

#[test]
fn a_dumped_rollout_keeps_its_surge() {
    let two = CLUSTER
        .replace("cache-7c9b", "web-7c9b")
        .replace("uid: p3", "uid: p3\n    labels: {app: web}");
    let text = printed("plan -f -", format!("{two}---\n{}", dumped(1)));
    assert!(text.contains("shop/web is rolling out") && !text.contains("is applied"), "{text}");
}

#[test]
fn a_manifest_reads_alike_however_it_was_saved() {
    let words = format!("plan {ALL} -f -");
    let retyped = WEB.replace('"', "").replace("replicas: 3", "replicas: '3'");
    let windows = format!("\u{feff}{}", retyped.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(document(&words, utf16), document(&words, WEB));
    assert_eq!(document("plan -f . --at=2030-01-01T00:00:00Z", ""), document(&words, WEB));
}

#[test]
fn explain_names_what_is_in_the_way() {
    let pod = document(&format!("explain pod/web-new-1 {ALL} -f web.yaml"), "");
    let obstacles = json!([
        {"group": "small", "reason": "MaxSize", "message": "max node group size reached (4)",
            "advice": "raise the maximum size of small"},
        {"group": "gpu", "reason": "DoesNotFit", "message": "untolerated taint gpu:NoSchedule",
            "advice": "give the pod a toleration for gpu:NoSchedule"},
    ]);
    assert_eq!((&pod["reason"], &pod["obstacles"]), (&json!("NoGroupHelps"), &obstacles));
    let node = printed(&format!("explain node/pinned {ALL}"), "");
    assert!(node.starts_with("node/pinned stays: pod shop/notebook has no controller"), "{node}");
    assert!(node.contains("annotate shop/notebook with"), "{node}");
}

#[test]
fn a_snapshot_replays_exactly_and_holds_no_secret() {
    for input in [
        format!("{ALL} -f web.yaml --max-nodes-total=3"),
        format!("{ALL} --scale-down-unneeded-time=0s"),
        "-f cluster.yaml -f web.yaml --at=2030-01-01T00:00:00Z".to_owned(),
    ] {
        let snapshot = printed(&format!("snapshot {input}"), "");
        assert!(!snapshot.contains("hunter2"), "{snapshot}");
        assert_eq!(document("plan -f -", &snapshot), document(&format!("plan {input}"), ""));
        assert_eq!(printed("snapshot -f -", &snapshot), snapshot);
    }
}

#[test]
fn the_nodes_flag_outranks_a_snapshot_and_a_groups_file() {
    let saved = printed("snapshot -f cluster.yaml --nodes=0:4:small", "");
    for (words, input) in
        [("plan -f - -f web.yaml", &*saved), ("plan -f cluster.yaml -f - -f web.yaml", GROUPS)]
    {
        let size = |flags| document(&format!("{words}{flags}"), input)["scaleUps"][0]["to"].clone();
        let sizes = ["", " --nodes=0:3:small", " --nodes=0:3:small --nodes=0:9:small"].map(size);
        assert_eq!(json!(sizes), json!([4, null, 5]), "{words}");
        let warnings = run(&format!("{words} --nodes=0:3:smal"), input).stderr;
        let expected = "--nodes: no group is named \"smal\"; did you mean \"small\"?";
        assert!(String::from_utf8_lossy(&warnings).contains(expected), "{words}");
    }
}

#[test]
fn a_snapshot_of_the_first_version_opens_and_yields_to_flags() {
    let snapshot = include_str!("../stored/snapshot-v1.json");
    assert_eq!(document("plan -f -", snapshot)["removals"][0]["node"], "spare");
    assert_eq!(
        document("plan -f - --scale-down-unneeded-time=1h", snapshot)["removals"],
        json!([])
    );
    let meddling = snapshot.replace("scale-down-unneeded-time=0s", "log-file=x");
    assert!(
        String::from_utf8_lossy(&run("plan -f -", meddling).stderr).contains("with --log-file;")
    );
}

/// The cluster, with every pod restarting over and over.
pub fn restarting() -> String {
    CLUSTER.replace("{phase: Running}", "{phase: Running, containerStatuses: [{restartCount: 9}]}")
}

#[test]
fn a_policy_shows_what_it_would_evict_and_spare() {
    let input = format!("-f - --at=2030-01-01T00:00:00Z {POLICY}");
    let plan = document(&format!("plan {input}"), restarting());
    let pods = |list: &str| {
        let selected = plan["descheduling"][list].as_array().unwrap().iter();
        selected.map(|it| it["pod"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(pods("evictions"), ["shop/web-5d8f-a"]);
    assert_eq!(pods("spared"), ["shop/cache-7c9b-a"]);
    let text = printed(&format!("plan {input}"), restarting());
    assert!(text.contains("Pods: 1 to evict") && text.contains("Deschedule\n  shop/web"), "{text}");
    let explain = |pod| printed(&format!("explain pod/{pod} {input}"), restarting());
    assert!(explain("web-5d8f-a").contains("is descheduled: "));
    assert!(explain("cache-7c9b-a").contains("is not descheduled: maximum number"));

    let snapshot = printed(&format!("snapshot {input}"), restarting());
    assert_eq!(document(&format!("plan -f - {POLICY}"), &snapshot), plan);
    let forgotten = run("plan -f -", &snapshot).stderr;
    assert!(String::from_utf8_lossy(&forgotten).contains("taken with --policy-config-file"));
}

#[test]
fn a_snapshot_keeps_what_was_measured() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.json");
    let args = json!({"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 80},
        "metricsUtilization": {"source": "KubernetesMetrics"}});
    let policy = json!({"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy",
        "metricsProviders": [{"source": "KubernetesMetrics"}],
        "profiles": [{"pluginConfig": [{"name": "LowNodeUtilization", "args": args}],
            "plugins": {"balance": {"enabled": ["LowNodeUtilization"]}}}]});
    std::fs::write(&path, policy.to_string()).unwrap();
    let input = format!("-f - --policy-config-file={}", path.display());
    let pass = |snapshot: &Value| {
        document(&format!("plan {input}"), snapshot.to_string())["descheduling"].take()
    };
    let mut snapshot = document("snapshot -f cluster.yaml --scale-down-enabled=false", "");
    assert!(pass(&snapshot)["warnings"][0].as_str().unwrap().contains("could be measured"));
    snapshot["usage"] = json!({"shares": {}, "measured": {
        "nodes": {"pinned": {"cpu": "100m"}, "spare": {"cpu": "3900m"}},
        "pods": {"shop/cache-7c9b-a": {"cpu": "900m"}}}});
    // Only by what was measured is its node overused.
    assert_eq!(pass(&snapshot)["spared"][0]["pod"], "shop/cache-7c9b-a");
    let again = document(&format!("snapshot {input}"), snapshot.to_string());
    assert_eq!(again["usage"], snapshot["usage"]);
}

#[test]
fn the_scheduler_is_that_of_the_snapshots_version() {
    let sidecar = json!({"restartPolicy": "Always", "ports": [{"hostPort": 80}]});
    let spec = json!({"containers": [{"name": "main"}], "initContainers": [sidecar]});
    let proxy = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "proxy"},
        "spec": {"replicas": 4, "template": {"spec": spec}}});
    let mut snapshot = document("snapshot -f cluster.yaml -f -", proxy.to_string());
    // Before 1.34 the scheduler overlooked the host ports of sidecars.
    for (version, purchases) in [("v1.33.4", 0), ("v1.34.3", 1)] {
        snapshot["kubernetesVersion"] = version.into();
        let plan = document("plan -f -", snapshot.to_string());
        assert_eq!(plan["scaleUps"].as_array().unwrap().len(), purchases, "{version}");
    }
}

#[test]
fn mistakes_are_named_with_their_place() {
    let web = |good, bad| ("plan -f -", WEB.replace(good, bad));
    let groups = |good, bad| ("plan -f cluster.yaml -f -", GROUPS.replace(good, bad));
    for ((words, input), expected) in [
        (
            web("replicas:", "replica:"),
            ":7: spec: unknown field \"replica\"; did you mean \"replicas\"?",
        ),
        (web("requests:", "request:"), ":19: spec.template.spec.containers[0].resources: unknown"),
        (web("\"3\"", "3GB"), ":20: spec.template.spec.containers[0].resources.requests.cpu: "),
        (web("replicas: 3", "replicas: 999999999"), ":7: spec.replicas: manifests may add at most"),
        (web("replicas: 3", "replicas: -1"), ":7: spec.replicas: "),
        (
            groups("max: 4", "maxx: 4"),
            ":5: nodeGroups[0]: unknown field \"maxx\"; did you mean \"max\"?",
        ),
        (groups("gpu:NoSchedule", "gpu"), ":12: nodeGroups[1].taints: \"gpu\" is not a taint"),
        (groups("bellows/v1", "bellows/v2"), ":1: apiVersion: this release reads only bellows/v1"),
        (
            groups("apiVersion: bellows/v1", "novelty: 1\napiVersion: bellows/v2"),
            ":2: apiVersion: this release reads only bellows/v1",
        ),
        (("plan -f -", String::new()), "holds no object"),
        (("plan -f gone.yaml", String::new()), "gone.yaml: cannot be read"),
        (("explain node/pined -f cluster.yaml", String::new()), "did you mean \"pinned\"?"),
        (("explain -f cluster.yaml", String::new()), "say what to explain"),
    ] {
        let output = run(words, input);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(expected), "{expected}: {error}");
    }
}

#[test]
fn an_impossible_namespace_draws_one_warning() {
    let output = run("plan -f -", CLUSTER.replace("namespace: shop", "namespace: Shop"));
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert_eq!(warnings.matches("metadata.namespace: \"Shop\" is not").count(), 1, "{warnings}");
}

#[test]
fn pods_on_absent_nodes_draw_one_warning() {
    let warnings = |dump: &str| String::from_utf8(run("plan -f -", dump).stderr).unwrap();
    assert!(!warnings(CLUSTER).contains("bound to"));
    let one = warnings(&CLUSTER.replace("nodeName: spare", "nodeName: lost"));
    assert!(one.contains("pod shop/cache-7c9b-a is bound to node lost, which is not in"), "{one}");
    let strays = CLUSTER.replace("nodeName: ", "nodeName: old-");
    let all = warnings(&strays);
    assert!(all.contains("3 pods are bound") && all.matches("bound to").count() == 1, "{all}");
    assert!(!warnings(&strays.replace("Running", "Succeeded")).contains("bound to"));
}

#[test]
fn priorities_that_cannot_be_used_are_never_passed_over_in_silence() {
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  namespace: kube-system\n  \
        name: cluster-autoscaler-priority-expander\ndata:\n  priorities: |\n    10: [small, gpu]\n";
    let words = format!("plan {ALL} -f web.yaml -f - --expander=priority");
    let complaints = |map: &str| String::from_utf8(run(&words, map).stderr).unwrap();
    assert!(!complaints(map).contains("priorit"), "{}", complaints(map));
    for (good, bad, expected) in [
        ("kube-system", "default", "alike: ConfigMap kube-system/cluster-autoscaler-priority-"),
        ("-expander", "", "not used: ConfigMap (but for cluster-autoscaler-priority-expander)"),
        (" |", "", ":7: data.priorities: expected a string, but found a map"),
        ("10", "high", "alike: priority \"high\" is not a whole number"),
        ("small, gpu", "large", "alike: no pattern matches any"),
        (", gpu", "", "tries last what no pattern matches: gpu"),
    ] {
        let complaints = complaints(&map.replace(good, bad));
        assert!(complaints.contains(expected), "{expected}: {complaints}");
    }
}

#[test]
fn names_cannot_drive_the_terminal() {
    let manifest = WEB.replace("name: web", r#"name: "w\e[2J\u009b\u202e""#);
    let commands = ["plan", "simulate --duration=10s --details"];
    for words in commands.iter().flat_map(|it| [format!("{it} -o text"), format!("{it} -o json")]) {
        let text = printed(&format!("{words} {ALL} -f -"), &manifest);
        assert!(text.contains("[2J") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{text}");
    }
}
