//! The reference pages name all that the code has, and nothing else.
//!
//! The pages of flags and metrics are generated, by tests beside their tables.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::page::{Page, Span};
use crate::{bellows, files, has_provider, repository};

type Names = BTreeSet<String>;

#[track_caller]
fn assert_same(what: &str, documented: &Names, real: &Names) {
    let missing: Vec<_> = real.difference(documented).collect();
    let stale: Vec<_> = documented.difference(real).collect();
    assert!(missing.is_empty() && stale.is_empty(), "{what}: add {missing:?}, remove {stale:?}");
}

fn definitions(format: &str) -> Value {
    serde_json::from_str::<Value>(&bellows(&["schema", format])).unwrap()["definitions"].take()
}

/// The string literals in the Rust files under `crates` whose paths there begin with one of these.
fn literals(beginnings: &[&str]) -> Names {
    let crates = repository().join("crates");
    let paths = files(&crates, "rs").into_iter().filter(|path| {
        let path = path.strip_prefix(&crates).unwrap().to_str().unwrap();
        beginnings.iter().any(|it| path.starts_with(it)) && !path.ends_with("tests.rs")
    });
    let sources: Vec<_> = paths.map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let code = sources.iter().filter_map(|source| source.split("#[cfg(test)]\nmod tests {").next());
    let lines = code.flat_map(str::lines);
    lines.flat_map(|line| line.split('"').skip(1).step_by(2)).map(str::to_owned).collect()
}

fn is_camel_case(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && word.chars().all(char::is_alphabetic)
}

/// The fields of the type that a schema refers to, directly or as that of its items or values.
fn fields_of(definitions: &Value, schema: &Value) -> Vec<(String, Value)> {
    let places = [schema, &schema["allOf"][0], &schema["items"], &schema["additionalProperties"]];
    let name = places.iter().find_map(|it| it["$ref"].as_str()?.rsplit('/').next());
    let fields = definitions[name.unwrap_or_default()]["properties"].as_object();
    fields.into_iter().flatten().map(|(name, schema)| (name.clone(), schema.clone())).collect()
}

#[test]
fn the_config_page_has_every_field() {
    let (page, definitions) = (Page::read("docs/reference/config.md"), definitions("config"));
    let mut rows = Vec::new();
    for (name, schema) in definitions["config.Config"]["properties"].as_object().unwrap() {
        if schema["type"] == "array" {
            rows.push((name.clone(), schema.clone()));
        } else {
            let fields = fields_of(&definitions, schema).into_iter();
            rows.extend(fields.map(|(field, schema)| (format!("{name}.{field}"), schema)));
        }
    }
    let heads: Vec<_> = page.spans.iter().filter(|it| matches!(it.cell, Some((_, 0)))).collect();
    let documented = heads.iter().map(|it| it.text.clone()).collect();
    assert_same(&page.name, &documented, &rows.iter().map(|row| row.0.clone()).collect());

    for (path, schema) in rows {
        let (row, _) = heads.iter().find(|it| it.text == path).unwrap().cell.unwrap();
        let is_field = |it: &&Span| it.cell == Some((row, 1)) && !it.text.starts_with(['"', '-']);
        let documented = page.spans.iter().filter(is_field).map(|it| it.text.clone()).collect();
        let fields = fields_of(&definitions, &schema).into_iter().map(|field| field.0).collect();
        assert_same(&path, &documented, &fields);
    }
}

#[test]
fn the_reasons_page_has_every_reason_and_event() {
    let (page, definitions) = (Page::read("docs/reference/reasons.md"), definitions("plan"));
    let section = |heading: &str| -> Names {
        let spans = page.spans.iter().filter(|it| it.section == heading);
        spans.map(|it| it.text.clone()).filter(|it| is_camel_case(it)).collect()
    };
    let values = |name: &str| -> Names {
        let values = definitions[format!("plan.{name}")]["x-extensible-enum"].as_array().unwrap();
        values.iter().filter(|it| *it != "Other").map(|it| it.as_str().unwrap().into()).collect()
    };
    for (heading, name) in [
        ("What becomes of a pending pod", "PendingReason"),
        ("Why a group does not grow", "ObstacleReason"),
        ("Why a node stays", "KeptReason"),
        ("Why a node goes", "RemovalKind"),
        ("Stages of a removal", "CommandStage"),
        ("How a failed scale-up is undone", "CleanupKind"),
        ("What becomes of a request, gang or buffer", "DemandReason"),
    ] {
        assert_same(heading, &section(heading), &values(name));
    }
    let mut events = literals(&["controller/src/report/events", "core/src/cluster.rs"]);
    events.retain(|it| is_camel_case(it));
    assert_same("Events", &section("Events"), &events);
}

#[test]
fn the_annotations_page_has_every_key() {
    const AUTOSCALER: &str = "cluster-autoscaler.kubernetes.io/";
    const DOMAINS: [&str; 4] =
        ["bellows/", "karpenter.sh/", "descheduler.alpha.kubernetes.io/", "autoscaling.x-k8s.io/"];
    let page = Page::read("docs/reference/annotations.md");
    let keys = page.spans.iter().filter(|it| matches!(it.cell, Some((_, 0))));
    let documented: Names =
        keys.map(|it| it.text.replace("…/", AUTOSCALER).replace('*', "")).collect();

    let crates = ["core", "cluster", "controller", "descheduler", "planner", "scheduling"];
    let folders = crates.map(|name| format!("{name}/src"));
    let mut real = literals(&folders.each_ref().map(String::as_str));
    real.retain(|key| {
        let is_ours = key.contains(AUTOSCALER) || DOMAINS.iter().any(|it| key.starts_with(it));
        let is_bare_domain = key == AUTOSCALER || DOMAINS.contains(&key.as_str());
        let is_api_version = key.contains("/v1");
        documented.contains(key)
            || is_ours && !is_bare_domain && !is_api_version && !key.contains(' ')
    });
    assert_same(&page.name, &documented, &real);
}

#[test]
fn every_flag_and_command_in_a_sentence_exists() {
    let overview = bellows(&["--help"]);
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    let helps = commands.iter().filter(|it| **it != "help").map(|it| bellows(&[it, "--help"]));
    let help = helps.collect::<String>() + &overview;
    let known: BTreeSet<_> = help.split(|c: char| !c.is_alphanumeric() && c != '-').collect();

    let mut unknown = Vec::new();
    // The changelog names flags that are gone, and CONTRIBUTING those of other programs.
    let is_manual = |page: &Page| page.name == "README.md" || page.name.starts_with("docs/");
    for page in Page::all().into_iter().filter(is_manual) {
        if page.provider().is_some_and(|it| !has_provider(it)) {
            eprintln!("{}: not checked, since this build lacks its provider", page.name);
            continue;
        }
        for Span { text, .. } in &page.spans {
            let command = text.strip_prefix("bellows ").and_then(|it| it.split(' ').next());
            if command.is_none() && !text.starts_with("--") {
                continue;
            }
            let flags = text.split([' ', '=']).filter(|word| word.starts_with("--"));
            let exists = |word: &str| match word.strip_suffix('*') {
                Some(prefix) => known.iter().any(|it| it.starts_with(prefix)),
                // Help shows a flag of one letter with one dash.
                None => known.contains(if word.len() == 3 { &word[1..] } else { word }),
            };
            let is_command = |word: &str| word.starts_with('-') || commands.contains(&word);
            if !command.is_none_or(is_command) || !flags.into_iter().all(exists) {
                unknown.push(format!("{}: {text}", page.name));
            }
        }
    }
    assert!(unknown.is_empty(), "no --help has these: {unknown:#?}");
}
