//! `plan` shows what the files that change a cluster do.

use serde_json::{Value, json};

use crate::inspect::{CLUSTER, document, printed};
use crate::recorded;

const AT: &str = "--at=2030-01-01T00:00:00Z";
const WEB: &str = include_str!("../files/web.yaml");

fn difference(files: &str, input: &str) -> Value {
    let plan = printed(&format!("plan {files} {AT} -o json"), input);
    serde_json::from_str::<Value>(&plan).unwrap()["difference"].take()
}

#[test]
fn a_manifest_is_set_against_the_plan_without_it() {
    recorded("what-if.txt", &printed(&format!("plan -f cluster.yaml -f web.yaml {AT}"), ""));
    let found = difference("-f cluster.yaml -f web.yaml", "");
    recorded("what-if.json", &format!("{found:#}\n"));
    assert_eq!(found["costWithout"], document("plan -f cluster.yaml", "")["cost"]);
    assert_eq!(found["pods"][0]["names"], json!(["shop/web-new-0", "shop/web-new-1"]));
    let added = ["without", "with"].map(|it| &found["groups"][0][it]["added"]);
    assert_eq!(added, [0, 2]);
    // Standard input can be read only once, and the order of the files does not matter.
    assert_eq!(difference("-f - -f web.yaml", CLUSTER), found);
    assert_eq!(difference("-f web.yaml -f cluster.yaml", ""), found);
}

#[test]
fn a_change_can_free_a_node_or_do_nothing() {
    let found = difference("-f cluster.yaml -f -", &WEB.replace("replicas: 3", "replicas: 0"));
    let busy =
        found["nodes"].as_array().unwrap().iter().find(|it| it["names"][0] == "busy").unwrap();
    assert_eq!([&busy["without"]["reason"], &busy["with"]["reason"]], ["Utilized", "Unneeded"]);
    assert!(
        found["lastingCostChange"].as_f64().unwrap() < 0.0 && found["costChange"] == 0.0,
        "{found:#}"
    );
    let text = printed("plan -f cluster.yaml -f -", WEB.replace("replicas: 3", "replicas: 1"));
    assert!(text.ends_with("Nothing: the plan is the same without it.\n"), "{text}");
}

#[test]
fn node_groups_are_set_against_those_of_a_snapshot() {
    let snapshot = printed(&format!("snapshot -f cluster.yaml -f web.yaml {AT}"), "");
    let text = printed("plan -f - -f groups.yaml", &snapshot);
    recorded("what-if-groups.txt", &text[text.find("What the change does").unwrap()..]);
    let found = difference("-f - -f groups.yaml", &snapshot);
    assert_eq!(found["costWithout"], document("plan -f -", &snapshot)["cost"]);
    assert_eq!(found["pods"][0]["with"]["reason"], "NoGroupHelps");
}

#[test]
fn a_cluster_in_several_files_is_no_change_and_nor_is_a_manifest_alone() {
    let more = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": {"replicas": 1},
        "metadata": {"name": "cache-7c9b", "namespace": "shop", "uid": "r1"}});
    assert_eq!(difference("-f cluster.yaml -f -", &more.to_string()), Value::Null);
    assert_eq!(
        difference(
            "-f web.yaml -f -",
            &json!({"apiVersion": "bellows/v1", "kind": "NodeGroups", "nodeGroups": []})
                .to_string()
        ),
        Value::Null
    );
}
