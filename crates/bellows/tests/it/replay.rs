//! `bellows simulate` on snapshots and dumps.

use serde_json::{Value, json};

use crate::inspect::{ALL, CLUSTER, POLICY, document, printed, restarting, run};

const AT_ONCE: &str = "--scale-down-unneeded-time=0s";

/// What a plan decides, one line a decision.
pub fn planned(plan: &Value) -> Vec<String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default().into_iter();
    let count = |it: &Value| it["to"].as_u64().unwrap() - it["from"].as_u64().unwrap();
    let bought = list(&plan["scaleUps"]).map(|it| format!("bought {} {}", it["group"], count(&it)));
    let drained = list(&plan["removals"]).map(|it| format!("tainted {} 1", it["node"]));
    let evicted = list(&plan["descheduling"]["evictions"]);
    let evicted = evicted.map(|it| format!("descheduled {} 1", it["pod"]));
    let mut lines: Vec<_> = bought.chain(drained).chain(evicted).collect();
    lines.sort();
    lines
}

/// The same, for what a simulation does before the cluster can react to it.
pub fn first_decisions(report: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for kind in ["bought", "descheduled", "tainted"] {
        let first = entries(report, kind).filter(|it| it["at"].as_f64().unwrap() < 0.1);
        lines.extend(first.map(|it| format!("{kind} {} {}", it["subject"], it["count"])));
    }
    lines.sort();
    lines
}

pub fn entries<'a>(report: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    report["timeline"].as_array().unwrap().iter().filter(move |it| it["kind"] == kind)
}

fn snapshot(input: &str, more: &str) -> String {
    printed(&format!("snapshot -f - --at=2030-01-01T00:00:00Z {input}"), format!("{more}\n"))
}

#[test]
fn the_first_decision_is_the_plan() {
    let fuller = CLUSTER.replace("1500m", "2500m");
    let cheap = "{apiVersion: bellows/v1, kind: NodeGroups, nodeGroups: [{name: small, price: 0.2, \
        labels: {generation: 2}}, {name: cheap, price: 0.1, capacity: {cpu: 4, memory: 16Gi}}]}";
    let swappable = format!("{fuller}---\n{cheap}");
    let outsiders = CLUSTER.replacen("node.kubernetes.io/instance-type: small, ", "", 2);
    let spent = "{apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {selector: {}}, \
        metadata: {name: all, namespace: shop, uid: b1}, status: {disruptionsAllowed: 0}}";
    let failed = "{phase: Failed, conditions: [{type: Ready, status: 'True'}],";
    let finished = format!("{}---\n{spent}", restarting().replace("{phase: Running,", failed));
    let overdue =
        CLUSTER.replace("uid: p1", "uid: p1\n    deletionTimestamp: 2029-01-01T00:00:00Z");
    for (saved, flags) in [
        (snapshot("-f web.yaml", CLUSTER), ""),
        (snapshot("-f web.yaml -f groups.yaml", CLUSTER), ""),
        (snapshot("-f web.yaml --max-nodes-total=4", CLUSTER), ""),
        (snapshot("-f web.yaml --max-nodes-total=3", CLUSTER), " --max-nodes-total=9"),
        (snapshot(AT_ONCE, &outsiders), ""),
        (snapshot(AT_ONCE, &overdue), ""),
        (snapshot(&format!("{AT_ONCE} --consolidation"), &swappable), ""),
        (snapshot(POLICY, &restarting()), &format!(" {POLICY}")),
        (snapshot(POLICY, &finished), &format!(" {POLICY}")),
        (include_str!("../stored/snapshot-v1.json").to_owned(), ""),
    ] {
        let plan = planned(&document(&format!("plan -f -{flags}"), &saved));
        let report = document(&format!("simulate -f - --duration=1m{flags}"), &saved);
        assert!(!plan.is_empty(), "{saved}");
        assert_eq!(first_decisions(&report), plan, "{saved}");
    }
}

#[test]
fn saved_timers_go_on_and_evicted_pods_come_back() {
    let mut saved = document(&format!("snapshot {ALL}"), "");
    let tainted_at = |saved: &Value| {
        let report = document("simulate -f - --duration=20m", saved.to_string());
        let end = report["samples"].as_array().unwrap().last().unwrap();
        assert_eq!((&end["nodes"], &end["boundPods"]), (&json!([0, 2]), &json!(3)), "{report:#}");
        assert_eq!(report["summary"]["evictions"], 1);
        entries(&report, "tainted").next().unwrap()["at"].as_f64().unwrap() as u32 / 60
    };
    assert_eq!(tainted_at(&saved), 10);
    let memory = json!({"unneededSince": {"spare": "2029-12-31T23:53:00Z"}});
    saved["state"] = json!({"version": 1, "memory": memory}).to_string().into();
    assert_eq!(tainted_at(&saved), 3);
}

#[test]
fn machines_that_are_on_their_way_arrive_and_are_not_bought_again() {
    let mut saved = document("snapshot -f cluster.yaml -f web.yaml", "");
    let group = &mut saved["cloud"]["groups"][0];
    group["target"] = 5.into();
    group["instances"].as_array_mut().unwrap().push(json!({"id": "i-4", "state": "Creating"}));
    let summary = &document("simulate -f - --duration=5m", saved.to_string())["summary"];
    assert_eq!((&summary["nodesBought"], &summary["pendingPods"]), (&json!(0), &json!(0)));
    assert!(summary["longestWait"].as_f64().unwrap() < 70.0, "{summary}");
}

#[test]
fn a_budget_lets_a_pod_go_once_the_last_is_back() {
    let pod = |name: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": true});
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": "spare", "containers": [{}]},
            "metadata": {"name": name, "uid": name, "labels": {"app": "db"}, "ownerReferences": [owner]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}],
                "containerStatuses": [{"restartCount": 9}]}})
    };
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": "db", "uid": "b1"}, "status": {"disruptionsAllowed": 1},
        "spec": {"selector": {"matchLabels": {"app": "db"}}}});
    let objects = json!([pod("db-0"), pod("db-1"), budget]);
    let words = format!("simulate {ALL} -f - {POLICY} --duration=8m");
    let report = document(&words, objects.to_string());
    let evicted: Vec<_> = entries(&report, "descheduled").map(|it| &it["subject"]).collect();
    assert_eq!(evicted, ["default/db-0", "default/db-1"]);
    assert_eq!(report["samples"].as_array().unwrap().last().unwrap()["boundPods"], 5);
}

#[test]
fn a_snapshot_is_reported_and_compared() {
    let folder = tempfile::tempdir().unwrap();
    let [saved, page] = ["saved.json", "page.html"].map(|name| folder.path().join(name));
    std::fs::write(&saved, snapshot("-f web.yaml --max-nodes-total=4", CLUSTER)).unwrap();
    let flags = format!("--report={} --compare=--max-nodes-total=9", page.display());
    let text = printed(&format!("simulate {} --duration=5m {flags}", saved.display()), "");
    assert!(text.contains("1 x small") && text.contains("every rule held"), "{text}");
    let bought = r#"Nodes bought</th><td class="number">1</td><td class="number">2</td>"#;
    assert!(std::fs::read_to_string(page).unwrap().contains(bought));
}

#[test]
fn the_sizes_of_a_group_are_compared() {
    let page = tempfile::NamedTempFile::new().unwrap();
    let words = format!(
        "simulate -f cluster.yaml -f web.yaml --duration=5m --report={}",
        page.path().display()
    );
    for (flags, first, second) in [
        ("--compare=--nodes=0:3:small", 2, 0),
        ("--nodes=0:3:small --compare=--nodes=0:4:small", 0, 1),
    ] {
        printed(&format!("{words} {flags}"), "");
        let bought = format!(
            r#"Nodes bought</th><td class="number">{first}</td><td class="number">{second}</td>"#
        );
        assert!(std::fs::read_to_string(&page).unwrap().contains(&bought), "{flags}");
    }
}

#[test]
fn a_flag_that_changes_no_group_is_not_passed_over() {
    let compare = "--report=/dev/null --compare";
    for (flags, code, expected) in [
        ("--nodes=0:3:small".to_owned(), 0, "warning: --nodes has no effect on a scenario"),
        (format!("{compare}=--nodes=0:3:small"), 2, "--compare: --nodes has no effect"),
        (format!("{ALL} {compare}=--nodes=0:3:smal"), 2, "--compare: --nodes: no group is named"),
        (format!("{ALL} {compare}=--cloud-provider=kwok"), 2, "--cloud-provider has no effect"),
        (format!("{compare}=--profiling --"), 0, "warning: --profiling has no effect"),
        (format!("{ALL} {compare}=--profiling"), 0, "warning: --profiling has no effect"),
    ] {
        let output = run(&format!("simulate --duration=10s {flags}"), "");
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && error.contains(expected), "{flags}: {error}");
    }
}

#[test]
fn standard_input_and_pipes_serve_every_reading() {
    let folder = tempfile::tempdir().unwrap();
    let [saved, page] = ["saved.json", "page.html"].map(|name| folder.path().join(name));
    std::fs::write(&saved, snapshot("-f web.yaml", CLUSTER)).unwrap();
    let (saved, page) = (saved.display(), page.display());
    let config = "{apiVersion: bellows/v1, kind: Config, prices: {groups: {small: 1}}}";
    let scheduler =
        "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration}";
    let compare = format!("--duration=10s --report={page} --compare=--consolidation=true");
    for source in ["-", "/dev/stdin"] {
        let plan = document(&format!("plan -f {saved} --config={source}"), config);
        assert_eq!(plan["cost"]["now"], 3.0);
        printed(&format!("simulate {compare} --config={source}"), config);
        printed(&format!("simulate {compare} --compare=--config={source}"), config);
        for (flag, text) in [
            ("config", config),
            ("policy-config-file", include_str!("../policy.yaml")),
            ("scheduler-config-file", scheduler),
        ] {
            printed(&format!("simulate -f cluster.yaml {compare} --{flag}={source}"), text);
        }
    }
}

#[test]
fn standard_input_serves_one_input() {
    for words in [
        "plan -f - --config=-",
        "plan -f - -f -",
        "check --config=- --policy-config-file=-",
        "deschedule --policy-config-file=- --scheduler-config-file=-",
        "simulate - --config=-",
        "simulate -f - --report=/dev/null --compare=--config=-",
    ] {
        let output = run(words, CLUSTER);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(error.contains("cannot both read standard input"), "{words}: {error}");
        assert_eq!(output.status.code(), Some(2), "{words}");
    }
}

#[test]
fn a_scenario_runs_a_policy() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.yaml");
    let policy =
        include_str!("../policy.yaml").replace("RemovePodsHavingTooManyRestarts", "PodLifeTime");
    let policy = policy.replace("podRestartThreshold", "maxPodLifeTimeSeconds");
    let evictor = "pluginConfig:\n  - {name: DefaultEvictor, args: {minPodAge: 1m}}";
    std::fs::write(&path, policy.replace("pluginConfig:", evictor)).unwrap();
    // The pod has no other node to go to, which this policy does not ask for.
    let scenario = "
apiVersion: bellows/v1
kind: Scenario
duration: 8m
nodeGroups:
- {name: open, min: 1, capacity: {cpu: 4, memory: 16Gi}}
- {name: closed, min: 1, capacity: {cpu: 4, memory: 16Gi}, taints: ['a=b:NoSchedule']}
workloads: [{name: web, replicas: 1}]";
    let text = printed(&format!("simulate - --policy-config-file={}", path.display()), scenario);
    assert!(
        text.contains("PodLifeTime evicts default/web-1") && text.contains("rule held"),
        "{text}"
    );
}

#[test]
fn what_cannot_be_played_is_refused() {
    let saved = snapshot(AT_ONCE, CLUSTER);
    for (words, input, expected) in [
        ("simulate -", saved.clone(), "this is a snapshot: give it with -f"),
        ("simulate -f - --duration=0s", saved.clone(), "--duration: must be above 0s"),
        ("simulate -f - --at=noon", saved.clone(), "--at: \"noon\" is not a time"),
        ("simulate -f -", saved.replace("\"target\": 3", "\"target\": 99999"), "at most 10000"),
        ("simulate --at=2030-01-01T00:00:00Z", String::new(), "--at goes with a snapshot"),
    ] {
        let output = run(words, input);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(expected), "{expected}: {error}");
    }
}

#[test]
fn a_scenario_is_played_on_a_cluster() {
    let path = tempfile::NamedTempFile::new().unwrap();
    let zoned = CLUSTER.replace("generation: \"2\"", "topology.kubernetes.io/zone: a");
    let saved = snapshot("--scale-down-enabled=false", &zoned.replacen("zone: a", "zone: b", 1));
    let play = |words: &str, body: &str| {
        let scenario = format!("{{apiVersion: bellows/v1, kind: Scenario, duration: 5m, {body}}}");
        std::fs::write(&path, scenario).unwrap();
        run(&format!("simulate -f - -o json {words}{}", path.path().display()), &saved)
    };
    let web = "workloads: [{name: new, requests: {cpu: 4}, changes: [{at: 1m, replicas: 2}]}]";
    for (body, bought, pending) in [
        ("faults: [{kind: NodeLoss, group: small/b, at: 1m}]", 1, 0),
        ("faults: [{kind: NodeLoss, group: small/b}], flags: [--max-nodes-total=2]", 0, 1),
        (web, 2, 0),
    ] {
        for words in ["-f ", ""] {
            let output = play(words, body);
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let report: Value = serde_json::from_slice(&output.stdout).unwrap();
            let counts = ["nodesBought", "pendingPods"].map(|it| &report["summary"][it]);
            assert_eq!(json!(counts), json!([bought, pending]), "{body}: {report:#}");
        }
    }
    assert!(play("", "faults: [{kind: ZoneOutage, zone: b}]").status.success());
    for (body, expected) in [
        ("faults: [{kind: NodeLoss, group: smal/b}]", ":1: faults[0].group: no node group is"),
        ("faults: [{kind: ZoneOutage, zone: c}]", ":1: faults[0].zone: no zone is named"),
        ("nodeGroups: [{name: a}]", "give a NodeGroups file with -f"),
        ("workloads: [{name: web-5d8f, namespace: shop}]", "has a workload of this name"),
        ("flags: [--no-such]", ":1: flags: "),
    ] {
        let error = String::from_utf8(play("-f ", body).stderr).unwrap();
        assert!(error.contains(expected), "{expected}: {error}");
    }
}
