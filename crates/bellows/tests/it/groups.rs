//! Node groups with no provider, and the settings that name them.

use serde_json::{Value, json};

use crate::inspect::{CLUSTER, document, printed};
use crate::replay::{first_decisions, planned};
use crate::what_files_mean::complaints;

const AT: &str = "--at=2030-01-01T00:00:00Z";

fn described(entry: &str) -> String {
    format!("\n---\n{{apiVersion: bellows/v1, kind: NodeGroups, nodeGroups: [{entry}]}}")
}

/// The cluster, with its first node in a group of its own.
fn two_groups() -> String {
    CLUSTER.replacen("instance-type: small", "instance-type: other", 1)
}

fn sizes(plan: &Value) -> Value {
    plan["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["name"].as_str().unwrap(), it["target"].clone()))
        .collect()
}

#[test]
fn the_older_labels_give_a_group_and_a_price() {
    let old = CLUSTER.replace("node.kubernetes.io/instance", "beta.kubernetes.io/instance");
    assert_eq!(
        document(&format!("plan -f - {AT}"), &old),
        document(&format!("plan -f - {AT}"), CLUSTER)
    );
    let zoned = old.replace("generation: \"2\"", "failure-domain.beta.kubernetes.io/zone: a");
    let zoned = zoned.replacen("zone: a", "zone: b", 1);
    assert_eq!(sizes(&document("plan -f -", zoned)), json!({"small/a": 2, "small/b": 1}));

    let config = tempfile::NamedTempFile::new().unwrap();
    let text =
        "{apiVersion: bellows/v1, kind: Config, prices: {instanceTypes: {small: {onDemand: 2}}}}";
    std::fs::write(&config, text).unwrap();
    let plan = document(&format!("plan -f - --config={}", config.path().display()), old);
    assert_eq!(plan["cost"]["now"], 6.0);
}

#[test]
fn a_file_changes_only_the_groups_that_it_names() {
    let plan = |entry| document("plan -f -", two_groups() + &described(entry));
    assert_eq!(sizes(&plan("{name: small, max: 7}")), json!({"other": 1, "small": 2}));
    let renamed = plan("{name: mine, labels: {node.kubernetes.io/instance-type: small}}");
    assert_eq!(sizes(&renamed), json!({"mine": 2, "other": 1}));
    let error = complaints("plan -f -", two_groups() + &described("{name: smal, max: 7}"));
    assert!(error.contains("did you mean \"small\"?"), "{error}");
}

#[test]
fn a_changed_group_launches_what_the_file_says() {
    // A node that is new would otherwise be the best evidence of the next.
    let dump =
        CLUSTER.replace("    uid: n", "    creationTimestamp: 2029-12-31T23:50:00Z\n    uid: n");
    let saved = printed(&format!("snapshot -f - {AT}"), &dump);
    let pod = |cpu: u32, selector: &str| {
        format!(
            "\n---\n{{apiVersion: v1, kind: Pod, metadata: {{name: new}}, spec: {{nodeSelector: \
             {{generation: 2, {selector}}}, containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}"
        )
    };
    for (pod, change, is_bought) in [
        (pod(32, ""), "max: 9", false),
        (pod(32, ""), "capacity: {cpu: 64}", true),
        (pod(32, ""), "capacity: {cpu: 32}, allocatable: {cpu: 31}", false),
        (pod(4, ""), "capacity: {cpu: 4, memory: 16Gi}", true),
        (pod(4, ""), "taints: ['team=ml:NoSchedule']", false),
        (pod(1, "team: ml"), "labels: {team: ml}", true),
    ] {
        for cluster in [&dump, &saved] {
            let input =
                format!("{cluster}{pod}{}", described(&format!("{{name: small, {change}}}")));
            let plan = document(&format!("plan -f - {AT}"), &input);
            assert_eq!(plan["scaleUps"][0]["group"] == "small", is_bought, "{change}: {plan:#}");
            let again = printed(&format!("snapshot -f - {AT}"), &input);
            assert_eq!(document("plan -f -", &again)["scaleUps"], plan["scaleUps"], "{change}");
            let report = document("simulate -f - --duration=10s", &again);
            assert_eq!(first_decisions(&report), planned(&plan), "{change}");
        }
    }
}

#[test]
fn a_name_that_matches_nothing_draws_a_warning_with_the_nearest() {
    let config = |body| format!("{{apiVersion: bellows/v1, kind: Config, {body}}}");
    let words = "plan -f cluster.yaml -f groups.yaml --config=-";
    let usual = complaints(words, config(""));
    for (body, wrong, right, warning) in [
        ("prices: {groups: {NAME: 1}}", "Smal", "small", "prices.groups: no node group is named"),
        ("prices: {instanceTypes: {NAME: {}}}", "smalll", "small", "no instance type is named"),
        ("prices: {spotGroups: ['NAME']}", "^gup$", "gpu", "spotGroups: \"^gup$\" matches no"),
        (
            "disruption: {budgets: [{nodes: 0, groups: [gpu, 'NAME']}]}",
            "^sam",
            "small",
            "budgets[0]",
        ),
        ("disruption: {windows: [{effect: forbid, groups: [NAME]}]}", "gpus", "gpu", "windows[0]"),
        ("devices: [{driver: d, groups: [NAME]}]", "pgu", "gpu", "devices[0].groups"),
        (
            "repair: {conditions: [{type: NAME, status: 'False', for: 1d}]}",
            "Redy",
            "Ready",
            "repair",
        ),
    ] {
        let with = |name| {
            format!("{{apiVersion: bellows/v1, kind: Config, {}}}", body.replace("NAME", name))
        };
        let said = complaints(words, with(wrong));
        assert!(
            said.contains(warning) && said.contains(&format!("nearest is {right:?}")),
            "{said}"
        );
        assert_eq!(complaints(words, with(right)), usual);
    }
    let said = complaints("simulate --duration=10s --config=-", config("prices: {groups: {x: 1}}"));
    assert!(said.contains("no node group is named \"x\"; the nearest is"), "{said}");
}
