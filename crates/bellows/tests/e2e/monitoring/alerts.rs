//! The alert rules, by `promtool`.

use std::path::{Path, PathBuf};
use std::process::Command;

use bellows_testkit::installed;
use bellows_testkit::objects::With;
use serde_json::{Value, json};

use crate::chart::{self, CHART};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/monitoring/alerts.test.yaml");
const JOB: &str = r#"job="bellows""#;

pub fn file() -> PathBuf {
    Path::new(CHART).join("alerts.yaml")
}

fn rules() -> Vec<Value> {
    let mut file: Value = bellows_files::Document::read(&file()).unwrap().decode().unwrap();
    serde_json::from_value(file["groups"][0]["rules"].take()).unwrap()
}

/// Every selector of series in the rules, such as `up{job="bellows"}`.
pub fn selectors() -> Vec<String> {
    let mut selectors = Vec::new();
    for rule in rules() {
        let parts = rule["expr"].as_str().unwrap().split_inclusive('}');
        for (before, matchers) in parts.filter_map(|part| part.split_once('{')) {
            assert!(matchers.starts_with(JOB), "the chart could not limit {rule} to its release");
            selectors.push(format!("{}{{{matchers}", before.rsplit([' ', '(']).next().unwrap()));
        }
    }
    selectors
}

fn promtool(verb: &str, file: &Path) {
    let mut command = Command::new(installed("BELLOWS_PROMTOOL").unwrap());
    let output = command.args([verb, "rules"]).arg(file).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
}

#[test]
fn each_alert_fires_when_it_should() {
    promtool("test", Path::new(CASES));
    let cases = std::fs::read_to_string(CASES).unwrap();
    for rule in rules() {
        assert!(cases.contains(&format!("alertname={}", rule["alert"])), "no case has {rule}");
        assert!(rule["annotations"]["description"].is_string(), "{rule} does not say what to do");
    }
}

#[test]
fn the_chart_installs_them_for_its_own_release() {
    let own = json!({"alert": "Own", "expr": "vector(1)"});
    let settings =
        json!({"enabled": true, "disabledAlerts": ["BellowsPodsPending"], "rules": [own]});
    let objects =
        chart::render(chart::kwok_values().with(json!({"prometheusRule": settings}))).unwrap();
    let (spec, service) =
        (&objects.one("PrometheusRule")["spec"], &objects.one("Service")["metadata"]);
    let matchers = format!("job={}, namespace={}", service["name"], service["namespace"]);
    let kept = rules().into_iter().filter(|rule| rule["alert"] != "BellowsPodsPending");
    let limited = kept.map(|rule| {
        let expr = rule["expr"].as_str().unwrap().replace(JOB, &matchers);
        rule.with(json!({"expr": expr}))
    });
    assert_eq!(spec["groups"][0]["rules"], Value::from_iter(limited.chain([own])));

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, spec.to_string()).unwrap();
    promtool("check", file.path());
}
