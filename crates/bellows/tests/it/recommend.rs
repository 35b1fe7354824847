//! `bellows recommend`. Each printed change is made to the dump, and the simulator, which runs the
//! real controller with its real timers, must then reach the promised saving.

use std::process::Command;

use bellows_core::keys::{DO_NOT_DISRUPT, SAFE_TO_EVICT, SCALE_DOWN_DISABLED};
use bellows_testkit::objects::With;
use serde_json::{Value, json};

use crate::dump::{AT, groups, node, of_deployment, owned, pod, text};
use crate::inspect::{document, printed, run};
use crate::recorded;

#[derive(Clone)]
struct Case {
    objects: Vec<Value>,
    /// Further files, and further flags.
    yaml: String,
    flags: String,
}

impl Case {
    fn new(objects: Vec<Value>, flags: &str) -> Self {
        Self { objects, yaml: String::new(), flags: flags.to_owned() }
    }

    fn ask(&self, command: &str) -> Value {
        let words = format!("{command} -f - {AT} {}", self.flags);
        document(&words, text(&self.objects) + &self.yaml)
    }

    /// The bill after two simulated hours, and the evictions until then.
    fn simulate(&self) -> (f64, i64) {
        let report = self.ask("simulate --duration=2h --scan-interval=1m");
        assert_eq!(report["summary"]["pendingPods"], 0);
        let last = report["samples"].as_array().unwrap().last().unwrap();
        (last["hourlyCost"].as_f64().unwrap(), report["summary"]["evictions"].as_i64().unwrap())
    }

    /// The reasons and the saving of each recommendation, once all have been borne out.
    fn proved(&self) -> Value {
        let (advice, (before, evicted)) = (self.ask("recommend"), self.simulate());
        assert!(
            (advice["baseline"].as_f64().unwrap() - before).abs() < 1e-4,
            "{before} {advice:#}"
        );
        let prove = |it: &Value| {
            let (mut changed, changes) = (self.clone(), it["changes"].as_array().unwrap());
            changes.iter().for_each(|change| changed.make(change));
            let (after, evictions) = changed.simulate();
            let saving = it["saving"].as_f64().unwrap();
            assert!((before - after - saving).abs() < 1e-4, "{before} to {after}, but {it:#}");
            assert_eq!(it["evictions"], evictions - evicted, "{it:#}");
            json!([changes.iter().map(|it| &it["reason"]).collect::<Vec<_>>(), saving])
        };
        advice["recommendations"].as_array().unwrap().iter().map(prove).collect()
    }

    fn make(&mut self, change: &Value) {
        match ["command", "flag", "yaml"].map(|field| change[field].as_str()) {
            [Some(command), None, None] => self.kubectl(&words_of(command)),
            [None, Some(flag), None] => self.flags += &format!(" {flag}"),
            [None, None, Some(yaml)] => self.yaml += &format!("---\n{yaml}"),
            _ => panic!("{change} is not one change"),
        }
    }

    /// Does what the API server and the controllers would. The end-to-end test uses the real ones.
    fn kubectl(&mut self, words: &[String]) {
        let namespace = words.iter().find_map(|word| word.strip_prefix("--namespace="));
        let (last, mut matched) = (words.last().unwrap(), 0);
        for object in &mut self.objects {
            let (kind, metadata) = (object["kind"].as_str().unwrap(), &object["metadata"]);
            let named = |kind: &str, name: &Value| {
                words.contains(&format!("{}/{}", kind.to_lowercase(), name.as_str().unwrap_or("")))
            };
            let is_meant =
                named(kind, &metadata["name"]) || named("deployment", &metadata["labels"]["app"]);
            if !is_meant || metadata["namespace"].as_str() != namespace {
                continue;
            }
            matched += 1;
            let annotations = match (words[0].as_str(), last.split_once('=')) {
                ("annotate", Some((key, value))) => json!({key: value}),
                ("annotate", None) => json!({last.strip_suffix('-').unwrap(): null}),
                _ => {
                    let mut spec = serde_json::from_str::<Value>(last).unwrap()["spec"].take();
                    if kind == "PodDisruptionBudget" {
                        let healthy = object["status"]["currentHealthy"].as_i64().unwrap();
                        let spare = spec["minAvailable"].as_i64().map(|least| healthy - least);
                        object["status"]["disruptionsAllowed"] =
                            json!(spec["maxUnavailable"].as_i64().or(spare));
                        continue;
                    }
                    spec["template"]["metadata"]["annotations"].take()
                }
            };
            let own = &mut object["metadata"]["annotations"];
            *own = own.take().with(annotations);
            own.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        }
        assert!(matched > 0, "{words:?} names nothing");
    }
}

/// The arguments that a real shell hands to kubectl.
fn words_of(command: &str) -> Vec<String> {
    let script = format!("kubectl() {{ printf '%s\\n' \"$@\"; }}\n{command}");
    let output = Command::new("/bin/sh").env_clear().args(["-c", &script]).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{command}: {output:?}");
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

fn annotated(object: Value, key: &str, value: &str) -> Value {
    object.with(json!({"metadata": {"annotations": {key: value}}}))
}

fn with_volume(pod: Value) -> Value {
    pod.with(json!({"spec": {"volumes": [{"name": "cache", "emptyDir": {}}]}}))
}

fn replica(workload: &str, node: &str) -> Value {
    of_deployment(pod(&format!("shop/{workload}-{node}"), node, "500m", "1Gi"), workload)
}

fn spent_budget(workload: &str, healthy: u32) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": workload, "namespace": "shop", "uid": workload},
        "spec": {"minAvailable": healthy, "selector": {"matchLabels": {"app": workload}}},
        "status": {"disruptionsAllowed": 0, "currentHealthy": healthy, "desiredHealthy": healthy},
    })
}

/// Nodes at 0.2 an hour with these objects, beside a node in no group that has this many cores free.
fn cluster(
    nodes: &[&str],
    spare_cores: u32,
    objects: impl IntoIterator<Item = Value>,
) -> Vec<Value> {
    let fixed =
        [groups(json!([{"name": "main", "price": 0.2}])), node("spare", "none", spare_cores, 64)];
    fixed
        .into_iter()
        .chain(nodes.iter().map(|name| node(name, "main", 4, 16)))
        .chain(objects)
        .collect()
}

/// Each pod keeps to the spare node or its own, so that no pinned node takes another's pods.
fn apart(mut objects: Vec<Value>) -> Vec<Value> {
    for object in
        objects.iter_mut().filter(|it| it["kind"] == "Node" && it["metadata"]["name"] != "spare")
    {
        object["spec"]["unschedulable"] = json!(true);
    }
    objects
}

fn pinned() -> Case {
    let job = owned(pod("shop/import-1", "e", "500m", "1Gi"), "batch/v1", "Job", "import");
    let objects = [
        replica("db", "a"),
        replica("db", "b"),
        spent_budget("db", 2),
        with_volume(replica("proxy", "c")),
        annotated(with_volume(replica("search", "d")), SAFE_TO_EVICT, "false"),
        pod("shop/shell", "d", "100m", "1Gi"),
        annotated(job, DO_NOT_DISRUPT, "true"),
        annotated(node("f", "main", 4, 16), SCALE_DOWN_DISABLED, "true"),
        // This node goes anyway, which is to no change's credit.
        replica("web", "g"),
    ];
    Case::new(apart(cluster(&["a", "b", "c", "d", "e", "g"], 16, objects)), "")
}

/// Pods that leave most of their nodes' memory unused.
fn lopsided(price: Option<f64>) -> Case {
    let mut objects = vec![groups(json!([{"name": "main", "price": price}]))];
    for name in ["a", "b"] {
        objects.push(node(name, "main", 4, 32).with(
            json!({"status": {"allocatable": {"cpu": "3900m", "memory": "31Gi", "pods": "110"}}}),
        ));
        objects.push(of_deployment(pod(&format!("shop/web-{name}"), name, "3500m", "2Gi"), "web"));
    }
    Case::new(objects, "")
}

#[test]
fn the_output_is_as_recorded() {
    let show =
        |case: Case, flags| printed(&format!("recommend -f - {AT} {flags}"), text(&case.objects));
    recorded("recommend/pins.txt", &show(pinned(), ""));
    recorded("recommend/shape.txt", &show(lopsided(Some(0.3)), ""));
    recorded("recommend/shape.json", &show(lopsided(Some(0.3)), "-o json"));
}

#[test]
fn every_pin_of_a_node_is_lifted_and_the_largest_saving_comes_first() {
    let expected = json!([
        [["DisruptionBudget"], 0.4],
        [["NodeAnnotation"], 0.2],
        [["LocalVolume"], 0.2],
        [["PodAnnotation"], 0.2],
        [["PodAnnotation", "PodAnnotation"], 0.2],
    ]);
    assert_eq!(pinned().proved(), expected);
}

#[test]
fn a_pin_is_not_blamed_for_a_node_that_is_needed_anyway() {
    let large = of_deployment(pod("shop/db-a", "a", "2", "1Gi"), "db");
    assert_eq!(Case::new(cluster(&["a"], 1, [with_volume(large)]), "").proved(), json!([]));
    // One of the two must stay, and the other goes without any change.
    let objects = [with_volume(replica("db", "a")), replica("web", "b")];
    assert_eq!(Case::new(cluster(&["a", "b"], 0, objects), "").proved(), json!([]));
}

#[test]
fn a_minimum_is_lowered_as_far_as_the_pods_allow() {
    let large = of_deployment(pod("shop/web-a", "a", "3", "1Gi"), "web");
    let case = Case::new(cluster(&["a", "b", "c"], 0, [large]), "--nodes=3:9:main");
    assert_eq!(case.proved(), json!([[["MinSize"], 0.4]]));
    assert_eq!(
        case.ask("recommend")["recommendations"][0]["changes"][0]["flag"],
        "--nodes=1:9:main"
    );
}

#[test]
fn flags_are_recommended_only_while_they_are_off() {
    let busy = of_deployment(pod("shop/web-a", "a", "3", "12Gi"), "web");
    let objects = cluster(&["a"], 4, [busy]);
    assert_eq!(Case::new(objects.clone(), "").proved(), json!([[["Consolidation"], 0.2]]));
    assert_eq!(Case::new(objects, "--consolidation").proved(), json!([]));
    let off = Case::new(cluster(&["a"], 4, []), "--scale-down-enabled=false");
    assert_eq!(off.proved(), json!([[["ScaleDown"], 0.2]]));
    let objects = ["a", "b", "c"].map(|name| with_volume(replica(name, name)));
    let proved = Case::new(apart(cluster(&["a", "b", "c"], 4, objects)), "").proved();
    assert_eq!((&proved[0], proved.as_array().unwrap().len()), (&json!([["LocalVolume"], 0.6]), 4));
}

#[test]
fn a_budget_of_no_nodes_is_raised() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.yaml");
    let configure = |budget: &str| {
        let head = "apiVersion: bellows/v1\nkind: Config\ndisruption:\n  budgets:\n";
        let entry: String = budget.lines().map(|line| format!("  {line}\n")).collect();
        std::fs::write(&path, format!("{head}{entry}")).unwrap();
    };
    let case = Case::new(cluster(&["a", "b"], 4, []), &format!("--config={}", path.display()));
    configure("- {nodes: 0, groups: ['^m\\w+'], reasons: [empty]}");
    let (advice, (before, _)) =
        (case.ask("recommend")["recommendations"][0].take(), case.simulate());
    configure(advice["changes"][0]["yaml"].as_str().unwrap());
    assert_eq!((&advice["saving"], before - case.simulate().0), (&json!(0.4), 0.4), "{advice:#}");
}

#[test]
fn a_better_shape_is_always_an_estimate_and_says_when_it_meets_a_real_price() {
    for price in [None, Some(0.3)] {
        let case = lopsided(price);
        assert_eq!(case.proved()[0][0], json!(["MachineShape", "Consolidation"]));
        let advice = &case.ask("recommend")["recommendations"][0];
        assert_eq!(advice["estimated"], true);
        assert_eq!(advice["notes"].to_string().contains("with real ones"), price.is_some());
    }
}

#[test]
fn pending_pods_get_their_room_before_any_is_called_spare() {
    let waiting =
        of_deployment(pod("shop/new", "", "3600m", "1Gi"), "new").with(json!({"status": {
            "phase": "Pending",
            "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}],
        }}));
    let objects = cluster(&["a"], 4, [with_volume(replica("db", "a")), waiting]);
    assert_eq!(Case::new(objects, "").proved(), json!([]));
}

#[test]
fn with_little_effort_the_most_promising_are_tried_and_the_rest_are_counted() {
    let advice = pinned().ask("recommend --effort=0.0009");
    let (first, notes) = (&advice["recommendations"][0], advice["notes"].to_string());
    assert_eq!((&first["saving"], &first["evictions"]), (&json!(0.4), &json!(2)), "{advice:#}");
    assert_eq!((&first["atRest"], &advice["baseline"]), (&json!(false), &json!(1.2)));
    assert!(advice["untried"].as_u64() > Some(0) && notes.contains("untried"), "{advice:#}");
    assert!(notes.contains("cut short") && notes.contains("--effort=0.0036"), "{notes}");
}

#[test]
fn a_name_stays_one_word_in_a_shell() {
    let name = "it's $(echo) `echo` \"x\"; *";
    let odd = pod(&format!("shop/{name}"), "a", "1", "1Gi");
    let case = Case::new(cluster(&["a"], 4, [odd]), "");
    let change = case.ask("recommend")["recommendations"][0]["changes"][0].take();
    assert_eq!(words_of(change["command"].as_str().unwrap())[1], format!("pod/{name}"));
    assert!(change["risk"].as_str().unwrap().contains("Nothing recreates"));
    assert!(!run("recommend -f cluster.yaml --effort=0", "").status.success());
}
