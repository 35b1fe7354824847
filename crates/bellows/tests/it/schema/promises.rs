//! What a client may rely on, one fact a line. An update adds lines, and never removes one.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{assert_committed, read, schema};

const FILE: &str = "schemas/promises.txt";
const INPUTS: [&str; 3] = ["config", "policy", "scenario"];

fn promises(document: &Value) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for (name, definition) in document["definitions"].as_object().unwrap() {
        describe(name, definition, &mut lines);
    }
    lines
}

fn describe(path: &str, schema: &Value, lines: &mut BTreeSet<String>) {
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    let shape = ["$ref", "type", "format", "x-anyOf", "minimum", "maximum", "pattern", "default"];
    let shape = shape.iter().filter_map(|key| Some(format!("{key}={}", schema.get(key)?)));
    lines.insert(format!("{path} is {}", Vec::from_iter(shape).join(" ")).trim_end().to_owned());
    lines.extend(list("x-extensible-enum").map(|value| format!("{path} may be {value}")));
    lines.extend(schema.get("x-closed-enum").map(|values| format!("{path} is one of {values}")));
    // What Bellows writes may gain required fields. What it reads may not.
    if path.split_once('.').is_some_and(|(format, _)| !INPUTS.contains(&format)) {
        lines.extend(list("required").map(|field| format!("{path} always has {field}")));
    } else if schema.get("properties").is_some() {
        lines.insert(format!("{path} requires {}", Value::from_iter(list("required").cloned())));
    }
    for (keyword, separator) in [("properties", "."), ("x-args-by-name", "/")] {
        for (name, field) in schema[keyword].as_object().into_iter().flatten() {
            describe(&format!("{path}{separator}{name}"), field, lines);
        }
    }
    for element in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
        describe(&format!("{path}[]"), element, lines);
    }
}

#[test]
fn the_stable_schema_keeps_its_promises() {
    let kept = promises(&schema(&[]));
    let made = read(FILE);
    let broken: Vec<_> = made.lines().filter(|line| !kept.contains(*line)).collect();
    assert!(broken.is_empty(), "this change breaks existing clients:\n{}", broken.join("\n"));
    assert_committed(FILE, &(Vec::from_iter(kept).join("\n") + "\n"));
}

#[test]
fn additions_are_compatible_and_other_changes_are_not() {
    let stable = schema(&[]);
    let is_compatible = |pointer: &str, change: fn(&mut Value)| {
        let mut changed = stable.clone();
        change(changed["definitions"].pointer_mut(pointer).unwrap());
        promises(&stable).is_subset(&promises(&changed))
    };
    let grow = |list: &mut Value| list.as_array_mut().unwrap().push(json!("future"));
    let shrink = |list: &mut Value| drop(list.as_array_mut().unwrap().pop());
    assert!(is_compatible("/scenario.Fault/properties", |it| it["future"] = json!({})));
    assert!(is_compatible("/scenario.FaultKind/x-extensible-enum", grow));
    assert!(is_compatible("/plan.Plan/required", grow));

    assert!(!is_compatible("/scenario.Fault/properties", |it| *it = json!({})));
    assert!(!is_compatible("/scenario.Fault/properties/chance/type", |it| *it = json!("string")));
    assert!(!is_compatible("/scenario.Fault/required", grow));
    assert!(!is_compatible("/scenario.FaultKind/x-extensible-enum", shrink));
    assert!(!is_compatible("/config.Day/x-closed-enum", grow));
    assert!(!is_compatible("/plan.Plan/required", shrink));
}
