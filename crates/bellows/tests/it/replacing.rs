//! Nodes that are to go, in `plan`, `explain` and `snapshot`, and the command line of `replace`.

use bellows_core::keys;
use bellows_testkit::objects::{self, With};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::bellows;
use crate::inspect::{document, printed, run};

const AT: &str = "--at=2030-01-01T00:00:00Z";
const GROUPS: &str = r#"{"apiVersion": "bellows/v1", "kind": "NodeGroups",
    "nodeGroups": [{"name": "small", "max": 3, "price": 0.2, "labels": {"pool": "small"}}]}"#;

/// A dump of two nodes, `old` and `other`, of which `old` runs the one pod of `web`.
#[derive(Clone)]
struct Dump {
    old: Value,
    other: Value,
    pod: Value,
    deployment: Value,
    more: Vec<Value>,
    config: Value,
}

fn annotated(key: &str) -> Value {
    json!({"metadata": {"annotations": {key: "true"}}})
}

impl Dump {
    /// The pod would not fit on `other`.
    fn new() -> Self {
        let node = |name: &str| {
            let metadata = json!({"uid": name, "labels": {"pool": "small"}, "creationTimestamp": "2029-01-01T00:00:00Z"});
            objects::node(name, "4", "16Gi").with(json!({"metadata": metadata}))
        };
        let running = |node: &str| {
            json!({"metadata": {"uid": format!("on-{node}")}, "spec": {"nodeName": node},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}})
        };
        let owned = |kind: &str, name: &str| {
            json!({"metadata": {"ownerReferences":
            [{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true}]}})
        };
        let deployment =
            objects::deployment("web", 1, "3", "1Gi").with(json!({"metadata": {"uid": "d"}}));
        let hash = json!({keys::POD_TEMPLATE_HASH: "5d8f"});
        let set = json!({"kind": "ReplicaSet", "metadata": {"name": "web-5d8f", "uid": "r"},
            "spec": {"selector": {"matchLabels": hash}}});
        let pod = objects::pod("web", "3", "1Gi").with(json!({"metadata": {"labels": hash}}));
        Self {
            old: node("old"),
            other: node("other"),
            pod: pod.with(running("old")).with(owned("ReplicaSet", "web-5d8f")),
            more: vec![
                deployment.clone().with(set).with(owned("Deployment", "web")),
                objects::pod("notebook", "3", "1Gi").with(running("other")),
            ],
            deployment,
            config: json!({}),
        }
    }

    fn requested() -> Self {
        let dump = Self::new();
        Self { old: dump.old.with(annotated(keys::REPLACE)), ..dump }
    }

    /// The flags to read it by, the file that they name, and its text.
    fn files(&self) -> (String, NamedTempFile, String) {
        let (file, head) =
            (NamedTempFile::new().unwrap(), json!({"apiVersion": "bellows/v1", "kind": "Config"}));
        std::fs::write(&file, head.with(self.config.clone()).to_string()).unwrap();
        let objects =
            [&self.old, &self.other, &self.pod, &self.deployment].into_iter().chain(&self.more);
        let text: String = objects.map(|it| format!("{it}\n---\n")).collect();
        (format!("-f - {AT} --config={}", file.path().display()), file, text + GROUPS)
    }

    fn text(&self, words: &str) -> String {
        let (flags, _file, text) = self.files();
        printed(&format!("{words} {flags}"), text)
    }

    /// The JSON, which must be the same from a snapshot of the dump.
    fn json(&self, words: &str) -> Value {
        let (flags, _file, text) = self.files();
        let direct = document(&format!("{words} {flags}"), text);
        assert_eq!(document(&format!("{words} {flags}"), self.text("snapshot")), direct);
        direct
    }

    /// The JSON and the text from a snapshot that was edited to hold what only a live cluster has.
    fn replayed(&self, words: &str, edit: impl Fn(&mut Value)) -> (Value, String) {
        let mut snapshot = serde_json::from_str(&self.text("snapshot")).unwrap();
        edit(&mut snapshot);
        let (flags, _file, _) = self.files();
        let saved_again = printed(&format!("snapshot {flags}"), snapshot.to_string());
        let words = format!("{words} {flags}");
        (document(&words, &saved_again), printed(&words, &saved_again))
    }
}

fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in\n{text}");
}

#[test]
fn a_requested_node_gets_a_new_one_only_if_its_pods_need_it() {
    let mut dump = Dump::requested();
    let plan = dump.json("plan");
    let command = json!({"node": "old", "reason": "Requested", "cause": "it has the annotation bellows/replace",
        "stage": "Launching", "waitsFor": "its replacement is not ready yet: 1 of small"});
    assert_eq!(plan["commands"], json!([command]));
    assert_eq!(plan["replacements"][0]["with"], json!({"small": 1}));
    assert_eq!(dump.json("explain node/old")["command"], command);
    assert_eq!(dump.json("explain pod/web")["command"], command);
    let line =
        "old: requested (it has the annotation bellows/replace); stage launching: its replacement";
    assert_has(&dump.text("plan"), line);
    assert_has(&dump.text("explain node/old"), line);

    dump.more[1]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "500m".into();
    let plan = dump.json("plan");
    assert_eq!([&plan["scaleUps"], &plan["replacements"][0]["with"]], [&json!([]), &json!({})]);
    assert_has(
        &dump.text("plan"),
        "old with no new node, since the pods fit elsewhere: requested, saves 0.20",
    );
}

#[test]
fn what_holds_a_replacement_up_has_a_reason_and_a_remedy() {
    let check = |dump: Dump, flags: &str, reason: &str, remedy: &str| {
        let node = dump.json(&format!("explain node/old{flags}"));
        assert_eq!([&node["reason"], &node["command"]["stage"]], [reason, "Waiting"], "{node:#}");
        assert_has(node["remedy"].as_str().unwrap(), remedy);
    };
    let requested = Dump::requested;
    let under = |config| Dump { config, ..requested() };
    check(requested(), " --nodes=0:2:small", "ReplacementHasNoGroup", "grow by a node");
    let frozen = json!({"disruption": {"budgets": [{"nodes": 0, "reasons": ["requested"]}]}});
    check(under(frozen), "", "ReplacementFrozen", "budget of 0");
    let closed = json!({"disruption": {"windows": [{"effect": "forbid", "groups": ["small"]}]}});
    check(under(closed), "", "ReplacementOutsideWindow", "windows");

    let guard = || annotated(keys::DO_NOT_DISRUPT);
    check(
        Dump { old: requested().old.with(guard()), ..requested() },
        "",
        "DisabledByAnnotation",
        keys::DO_NOT_DISRUPT,
    );
    check(
        Dump { pod: requested().pod.with(guard()), ..requested() },
        "",
        "DoNotDisrupt",
        "from default/web",
    );

    let mut sick = Dump { config: repair(), ..Dump::new() };
    (sick.old, sick.other) = (sick.old.with(deadlocked()), sick.other.with(deadlocked()));
    check(sick, "", "TooManySick", "the nodes of small");

    let mut recreated = Dump { config: json!({"surge": {"enabled": true}}), ..requested() };
    recreated.pod = recreated.pod.with(annotated(keys::SURGE));
    assert_eq!(recreated.json("explain node/old")["reason"], "Replaced");
    recreated.deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    check(recreated, "", "CannotSurge", keys::SURGE);
}

fn repair() -> Value {
    json!({"repair": {"conditions": [{"type": "KernelDeadlock", "status": "True", "for": "10m"}]}})
}

fn deadlocked() -> Value {
    let sick = json!({"type": "KernelDeadlock", "status": "True", "message": "hunter2", "lastTransitionTime": "2029-12-31T23:00:00Z"});
    json!({"status": {"conditions": [{"type": "Ready", "status": "True"}, sick]}})
}

#[test]
fn a_snapshot_keeps_conditions_and_the_health_of_budgets() {
    let mut dump = Dump { config: repair(), ..Dump::new() };
    dump.old = dump.old.with(deadlocked());
    let command = dump.json("plan")["commands"][0].take();
    assert_eq!(command["reason"], "Unhealthy");
    assert_has(command["cause"].as_str().unwrap(), "KernelDeadlock=True");
    assert!(!dump.text("snapshot").contains("hunter2"));

    // A budget that has all the pods that it asks for lets one go that is not ready.
    dump.pod["status"]["conditions"] = json!([]);
    for (healthy, reason) in [(0, "BlockedByPod"), (1, "Replaced")] {
        let status = json!({"status": {"disruptionsAllowed": 0, "currentHealthy": healthy, "desiredHealthy": 1}});
        let mut dump = dump.clone();
        dump.more.push(objects::budget("web", 1).with(status));
        assert_eq!(dump.json("explain node/old")["reason"], reason);
    }
}

#[test]
fn an_interrupted_node_goes_at_once_and_its_running_pods_get_a_node() {
    let mut dump =
        Dump { config: json!({"interruption": {"taints": ["reclaimed"]}}), ..Dump::new() };
    dump.old["spec"] = json!({"taints": [{"key": "reclaimed", "effect": "NoSchedule"}]});
    let plan = dump.json("plan");
    let bought = json!({"group": "small", "from": 2, "to": 3, "forMinimum": 0, "pods": [], "interruptedPods": ["default/web"]});
    assert_eq!([&plan["scaleUps"], &plan["pending"]], [&json!([bought]), &json!([])]);
    assert_eq!(
        [&plan["removals"][0]["reason"], &plan["commands"][0]["stage"]],
        ["Interrupted", "Draining"]
    );
    assert_has(
        &dump.text("plan"),
        "small: from 2 to 3 nodes, for default/web from interrupted nodes",
    );
    assert_has(&dump.text("explain pod/web"), "should land on a new node of small");
}

#[test]
fn what_the_cloud_said_of_an_instance_is_replayed() {
    let dump = Dump { config: json!({"drift": {"enabled": true}}), ..Dump::new() };
    let drift = |snapshot: &mut Value| {
        snapshot["cloud"]["groups"][0]["drifted"] = json!({"node://old": "an old image"})
    };
    let command = dump.replayed("plan", drift).0["commands"][0].take();
    assert_eq!([&command["reason"], &command["cause"]], ["Drifted", "an old image"]);

    let (node, text) = dump.replayed("explain node/old", |snapshot| {
        drift(snapshot);
        snapshot["cloud"]["groups"][0]["holds"] =
            json!([{"instance": "node://old", "why": "it is protected"}]);
    });
    assert_eq!(node["reason"], "HeldByProvider");
    assert_has(&text, "stays for now: its machine cannot be deleted now: it is protected");

    let notice = json!({"notices": {"node://old": {"why": "it is reclaimed"}}});
    let (plan, _) =
        dump.replayed("plan", |snapshot| snapshot["cloud"]["interruptions"] = notice.clone());
    assert_eq!(
        [&plan["commands"][0]["reason"], &plan["commands"][0]["cause"]],
        ["Interrupted", "it is reclaimed"]
    );
}

#[test]
fn a_node_that_the_autoscaler_is_draining_is_not_said_to_stay() {
    let mut dump = Dump::requested();
    dump.old["spec"] = json!({"taints": [{"key": keys::TO_BE_DELETED, "effect": "NoSchedule"}]});
    assert_has(&dump.text("explain node/old"), "node/old is leaving");

    let command = json!({"since": "2029-12-31T23:59:00Z", "reason": "requested", "saving": 0,
        "bought": {}, "hasArrived": true, "nodes": ["old"]});
    let state = json!({"version": 2, "memory": {"replacing": [command]}}).to_string();
    let (plan, text) = dump.replayed("plan", |snapshot| snapshot["state"] = state.as_str().into());
    assert_eq!(
        [&plan["commands"][0]["reason"], &plan["commands"][0]["stage"]],
        ["Requested", "Draining"]
    );
    assert_has(&text, "stage draining: pod default/web has yet to be evicted");
    assert!(!text.contains("being removed already"), "{text}");
}

#[test]
fn a_wish_to_surge_draws_a_warning_while_surges_are_off() {
    let dump = Dump { pod: Dump::new().pod.with(annotated(keys::SURGE)), ..Dump::new() };
    let (flags, _file, text) = dump.files();
    let warnings = run(&format!("plan {flags}"), text).stderr;
    assert_has(
        &String::from_utf8_lossy(&warnings),
        "bellows/surge is not used without surge.enabled",
    );
}

#[test]
fn replace_refuses_a_doubtful_choice_of_nodes_before_it_connects() {
    for (words, error) in [
        (&[][..], "name the nodes"),
        (&[""], "name the nodes"),
        (&["-l", ""], "the selector is empty"),
        (&["--selector= \t"], "the selector is empty"),
        (&["-l", "pool=a", "-l="], "the selector is empty"),
        (&["a", "-l", "pool=a"], "not both"),
        (&["node/"], "not a node's name"),
        (&["pool=a"], "a selector follows -l"),
        (&["a", "--cancel", "false"], "write --cancel=false"),
        (&["a"], "cannot use the kubeconfig"),
    ] {
        let words = [&["replace", "--kubeconfig=absent.yaml"], words].concat();
        assert_has(&bellows(&words).unwrap_err(), error);
    }
    assert_has(&bellows(&["replace", "--help"]).unwrap(), "-l SELECTOR");
}
