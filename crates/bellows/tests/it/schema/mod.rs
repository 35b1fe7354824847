//! `bellows schema`.

mod documents;
mod promises;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::bellows;

const ALL_GATES: &str = "--feature-gates=AllAlpha=true,OpenAPIEnums=true";
const UPDATE: &str = "BELLOWS_UPDATE_SCHEMAS";

fn schema(words: &[&str]) -> Value {
    serde_json::from_str(&bellows(&[&["schema"], words].concat()).unwrap()).unwrap()
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap()
}

fn assert_committed(path: &str, text: &str) {
    if std::env::var_os(UPDATE).is_some() {
        std::fs::write(in_repository(path), text).unwrap();
    }
    assert!(read(path) == text, "{path} is out of date: run this test with {UPDATE}=1");
}

#[test]
fn the_snapshots_are_current() {
    assert_committed("schemas/stable.json", &bellows(&["schema"]).unwrap());
    assert_committed("schemas/all-gates.json", &bellows(&["schema", ALL_GATES]).unwrap());
}

/// The value of each such key, at any depth.
fn find<'a>(value: &'a Value, key: &str) -> Vec<&'a Value> {
    let items = value.as_array().into_iter().flatten();
    let children = items.chain(value.as_object().into_iter().flat_map(|it| it.values()));
    children.flat_map(|child| find(child, key)).chain(value.get(key)).collect()
}

#[test]
fn each_dialect_is_whole_and_enforces_only_closed_enums() {
    for (dialect, version) in
        [("openapi-v2", "swagger"), ("openapi-v3", "openapi"), ("json-schema", "$schema")]
    {
        assert!(find(&schema(&["-o", dialect]), "enum").is_empty());
        let document = schema(&["-o", dialect, ALL_GATES]);
        assert!(document[version].is_string());
        assert_eq!(find(&document, "enum"), find(&document, "x-closed-enum"));
        assert!(!find(&document, "enum").is_empty());
        for target in find(&document, "$ref") {
            assert!(document.pointer(&target.as_str().unwrap()[1..]).is_some(), "{target}");
        }
        let lists_types = find(&document, "type").iter().any(|it| it.is_array());
        assert_eq!(lists_types, dialect == "json-schema");
    }
}

#[test]
fn one_format_can_be_named_and_bad_words_are_refused() {
    let plan = schema(&["plan"]);
    assert!(plan["definitions"]["plan.Plan"].is_object());
    assert!(plan["definitions"].as_object().unwrap().keys().all(|it| it.starts_with("plan.")));
    for (word, fix) in [
        ("plans", "there are config, scenario, policy, plan"),
        ("--output=xml", "openapi-v2, openapi-v3 or json-schema"),
        ("--feature-gates=Enums=true", "there are OpenAPIEnums"),
        ("--feature-gates=OpenAPIEnums", "NAME=true"),
    ] {
        assert!(bellows(&["schema", word]).unwrap_err().contains(fix), "{word}");
    }
}
