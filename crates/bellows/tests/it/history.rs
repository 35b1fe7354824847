//! `bellows history`, on a stored journal.

use serde_json::Value;

use crate::recorded;

const DUMP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/history-v1.yaml");

fn run(zone: &str, words: &[&str]) -> Result<String, String> {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_bellows"));
    let output = command.env("TZ", zone).args(words).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn history(file: &str, words: &str) -> Result<String, String> {
    run(
        "UTC0",
        &Vec::from_iter(["history", "-f", file].into_iter().chain(words.split_whitespace())),
    )
}

/// The time of day of each entry that matches.
fn times(file: &str, words: &str) -> String {
    let document: Value =
        serde_json::from_str(&history(file, &format!("{words} -o json")).unwrap()).unwrap();
    let entries = document["entries"].as_array().unwrap().iter();
    Vec::from_iter(entries.map(|it| &it["time"].as_str().unwrap()[11..16])).join(" ")
}

#[test]
fn the_output_is_as_recorded() {
    for (name, words) in [
        ("all.txt", ""),
        ("node.txt", "node/general-7"),
        ("pod.txt", "pod/shop/web-5d9c7-zzzzz"),
        ("nothing.txt", "node/general-1"),
        ("all.json", "-o json"),
    ] {
        recorded(&format!("history/{name}"), &history(DUMP, words).unwrap());
    }
    let local = run("EET-2", &["history", "-f", DUMP, "--since=2030-01-31 05:00", "--until=05:30"]);
    recorded("history/local-time.txt", &local.unwrap());
}

#[test]
fn filters_pick_their_entries() {
    for (words, expected) in [
        ("--node batch-2", "08:00"),
        ("group/batch", "08:00 11:00"),
        ("deployment/shop/web", "09:00 09:05 09:09"),
        ("deploy web -n other", ""),
        ("--workload web-api", "03:12"),
        ("cronjob/train", "10:00"),
        ("-n ml", "10:00"),
        ("--pod web-5d9c7-aaaaa", "09:00 09:05 09:09"),
        ("pod/shop/web-api-66b8f-k2m4p", "03:12"),
        ("pod/shop/web-api-66b8f-other", ""),
        ("--group general --since 2030-01-31T09:06:00Z --until 2030-01-31T09:07:00Z", "09:09"),
    ] {
        assert_eq!(times(DUMP, words), expected, "{words}");
    }
}

#[test]
fn a_snapshot_carries_the_journal() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let snapshot = run("UTC0", &["snapshot", "-f", DUMP, "--at=2030-01-31T11:30:00Z"]).unwrap();
    std::fs::write(&file, snapshot).unwrap();
    let path = file.path().to_str().unwrap();
    assert_eq!(history(path, "-o json"), history(DUMP, "-o json"));
    assert_eq!(times(path, "--since 2h"), "10:00 11:00");
    assert_eq!(times(path, "--since 03:00 --until 03:30"), "03:12");
}

#[test]
fn bad_input_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (path, dump) = (file.path().to_str().unwrap(), std::fs::read_to_string(DUMP).unwrap());
    for (text, words, expected) in [
        (dump.clone(), "--since soon", "\"soon\" is not a time"),
        (dump.clone(), "general-7", "write node/NAME"),
        (dump.clone(), "node/a --node b", "give one"),
        (dump.replace("    ]}", ""), "", "the journal is corrupt"),
        (dump.replace("\"version\":1", "\"version\":2"), "", "has version 2"),
        (dump.replace("bellows-history", "status"), "", "the files hold no journal"),
    ] {
        std::fs::write(&file, text).unwrap();
        let error = history(path, words).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
