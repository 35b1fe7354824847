//! Documents against the schemas, as a validator that is not ours sees them.

use std::fs;

use bellows_files::Document;
use jsonschema_valid::Config;
use jsonschema_valid::schemas::Draft;
use serde_json::{Value, json};

use super::{ALL_GATES, in_repository, schema};
use crate::bellows;

const KINDS: [&str; 3] = ["Config", "Scenario", "DeschedulerPolicy"];

fn parse(text: &str) -> Value {
    Document::parse("example", text).unwrap().decode().unwrap()
}

fn validate(schema: &Value, document: &Value) -> Result<(), String> {
    let validator = Config::from_schema(schema, Some(Draft::Draft7)).unwrap();
    validator.validate(document).map_err(|errors| errors.map(|it| it.to_string()).collect())
}

fn stable() -> Value {
    schema(&["-o", "json-schema"])
}

fn strictest() -> Value {
    schema(&["-o", "json-schema", ALL_GATES])
}

#[test]
fn every_example_in_the_manual_validates() {
    let mut examples = vec![bellows(&["simulate", "--example"]).unwrap()];
    for page in fs::read_dir(in_repository("docs")).unwrap() {
        let page = fs::read_to_string(page.unwrap().path()).unwrap_or_default();
        let blocks = page.split("```").filter_map(|block| block.strip_prefix("yaml\n"));
        examples.extend(blocks.map(str::to_owned));
    }
    let schema = strictest();
    assert!(Config::from_schema(&schema, None).unwrap().validate_schema().is_ok());
    for kind in KINDS {
        let line = format!("\nkind: {kind}\n");
        let own: Vec<_> = examples.iter().filter(|text| text.contains(&line)).collect();
        assert!(!own.is_empty(), "the manual has no {kind}");
        own.into_iter().for_each(|text| validate(&schema, &parse(text)).expect(text));
    }
}

#[test]
fn a_real_plan_validates_even_with_a_future_reason() {
    let folder = tempfile::tempdir().unwrap();
    let node = bellows_testkit::objects::node("a", "4", "16Gi");
    let pod = bellows_testkit::objects::deployment("web", 1, "100", "1Gi");
    fs::write(folder.path().join("all.yaml"), format!("{node}\n---\n{pod}")).unwrap();
    let mut plan =
        parse(&bellows(&["plan", "-o", "json", "-f", folder.path().to_str().unwrap()]).unwrap());
    *plan.pointer_mut("/pending/0/reason").unwrap() = json!("SolarFlare");
    plan["future"] = json!(true);
    validate(&strictest(), &plan).unwrap();
    validate(&stable(), &plan).unwrap();
    plan["healthy"] = json!("true");
    assert!(validate(&stable(), &plan).is_err());
}

fn config(body: &str) -> String {
    format!("apiVersion: bellows/v1\nkind: Config\n{body}")
}

fn scenario(group: &str, rest: &str) -> String {
    format!(
        "apiVersion: bellows/v1\nkind: Scenario\nduration: 1m\n\
         nodeGroups: [{{name: a, capacity: {{cpu: 4, memory: 16Gi}}, {group}}}]\n{rest}"
    )
}

fn budget(amount: &str) -> String {
    scenario("", &format!("workloads: [{{name: a}}]\nbudgets: [{{workload: a, {amount}}}]"))
}

fn policy(plugin: &str, args: &str) -> String {
    format!(
        "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\n\
         profiles: [{{name: a, pluginConfig: [{{name: {plugin}, args: {args}}}]}}]"
    )
}

#[test]
fn future_values_and_fields_validate() {
    let (stable, strictest) = (stable(), strictest());
    for (text, is_open) in [
        (scenario("future: 1", "faults: [{kind: SolarFlare}]"), true),
        (config("disruption: {budgets: [{nodes: 1, reasons: [haunted]}]}"), true),
        (policy("RemoveGremlins", "{fed: true}"), true),
        (config("disruption: {windows: [{effect: allow, days: [Mon-Wed, Fri]}]}"), true),
        (config("disruption: {windows: [{effect: allow, days: [Someday]}]}"), false),
    ] {
        validate(&stable, &parse(&text)).expect(&text);
        assert_eq!(validate(&strictest, &parse(&text)).is_ok(), is_open, "{text}");
    }
}

#[test]
fn the_schema_and_the_readers_agree() {
    let (schema, folder) = (stable(), tempfile::tempdir().unwrap());
    let path = folder.path().join("file.yaml").to_str().unwrap().to_owned();
    let (as_config, as_scenario) = (&["simulate", "--config"][..], &["simulate"][..]);
    let as_policy = &["check", "--policy-config-file"][..];
    for (reader, text, is_valid) in [
        (as_config, config("disruption: {budgets: [{nodes: 3}, {nodes: '3'}, {nodes: 9%}]}"), true),
        (as_config, config("prices: {groups: {a: '0.5'}}\nconsolidation:\nx-anchors: []"), true),
        (as_config, config("prices: {groups: {a: cheap}}"), false),
        (as_config, config("disruption: {budgets: [{}]}"), false),
        (as_scenario, scenario("max: '3', labels: {a: 1, b: true}, bootTime: 0", ""), true),
        (as_config, config("disruption: {windows: [{effect: allow, days: Mon-Fri}]}"), true),
        (as_config, config("disruption: {windows: [{effect: allow, days: [sunday]}]}"), true),
        (as_config, config("disruption: {windows: [{effect: allow, days: }]}"), true),
        (as_config, config("disruption: {windows: [{effect: allow, days: Never}]}"), false),
        (as_config, config("consolidation: {maxNodeAge: 30d}"), true),
        (as_scenario, budget("maxUnavailable: 10%"), true),
        (as_scenario, budget("minAvailable: '2'"), true),
        (as_scenario, budget("minAvailable: 101%"), false),
        (as_scenario, scenario("max: many", ""), false),
        (as_scenario, scenario("max: -1", ""), false),
        (as_policy, policy("RemoveDuplicates", "null"), true),
        (as_policy, policy("PodLifeTime", "{maxPodLifeTimeSeconds: 60}"), true),
        (as_policy, policy("PodLifeTime", "{maxPodLifeTimeSeconds: [60]}"), false),
        (as_policy, policy("DefaultEvictor", "{labelSelector: {matchLabels: [a]}}"), false),
    ] {
        fs::write(&path, &text).unwrap();
        let verdicts =
            (bellows(&[reader, &[&path]].concat()).map(drop), validate(&schema, &parse(&text)));
        assert!(
            verdicts.0.is_ok() == is_valid && verdicts.1.is_ok() == is_valid,
            "{text}\n{verdicts:?}"
        );
    }
}
