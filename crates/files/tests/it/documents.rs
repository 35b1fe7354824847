use std::collections::BTreeMap;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use bellows_files::{Document, Error, decode_text, read_named_file, read_text};
use serde::Deserialize;

#[derive(Debug, PartialEq, Deserialize)]
struct Groups {
    groups: Vec<Group>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Group {
    name: String,
    max_size: u32,
    spot: bool,
    labels: BTreeMap<String, String>,
}

fn read(bytes: &[u8]) -> Result<Groups, Error> {
    Document::parse("a.yaml", &decode_text("a.yaml", bytes)?)?.decode()
}

const PLAIN: &str = "groups:\n- name: é😀\n  maxSize: 3\n  spot: true\n  labels: {v: 1.10}\n";

#[test]
fn every_way_of_saving_gives_the_same() {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let windows = format!("\u{feff}{}", PLAIN.replace('\n', "\r\n"));
    let json = "{\n\t\"groups\": [{\"name\": \"\\u00e9\\ud83d\\ude00\", \"maxSize\": 3.0, \"spot\": \"true\", \"labels\": {\"v\": \"1.10\"}}]}";
    let merged = "---\n# a comment\nx-base: &base {maxSize: '3', spot: yes, name: other}\ngroups:\n- name: é😀\n  <<: *base\n  labels: {v: 1.10}\n---\n";
    let flow = "{groups: [{name: é😀, maxSize: 3, spot: on, labels: {v: 1.10}},]} # YAML";
    let files: [Vec<u8>; 8] = [
        PLAIN.into(),
        windows.clone().into(),
        PLAIN.replace('\n', "\r").into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        json.into(),
        merged.into(),
        flow.into(),
    ];
    for file in files {
        let labels = [("v".into(), "1.10".into())].into();
        let group = Group { name: "é😀".into(), max_size: 3, spot: true, labels };
        assert_eq!(read(&file), Ok(Groups { groups: vec![group] }), "{}", file.escape_ascii());
    }
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn undecodable_bytes_are_refused_at_their_line() {
    for (bytes, line) in [
        (b"\xef\xbb\xbfa\ncaf\xe9\n".to_vec(), 2),
        (b"a\n\xf0\x9f".to_vec(), 2),
        (utf16("no: mark"), 1),
        (b"\x1f\x8b\x08\x00".to_vec(), 1),
    ] {
        let error = decode_text("a", &bytes[..]).unwrap_err();
        assert!(error.message.starts_with("is not UTF-8"), "{error}");
        assert_eq!(error.line, Some(line), "{}", bytes.escape_ascii());
    }
}

#[test]
fn characters_and_line_endings_survive_the_ends_of_buffers() {
    let windows = format!("\u{feff}{}", "é😀€\r\n".repeat(20_000));
    for bytes in [utf16(&windows), windows.into_bytes()] {
        assert_eq!(decode_text("a", &bytes[..]), Ok("é😀€\n".repeat(20_000)));
    }
    assert_eq!(decode_text("a", "\u{fffd}".as_bytes()), Ok("\u{fffd}".to_owned()));
    assert_eq!(decode_text("a", &b"\xff\xfe"[..]), Ok(String::new()));
}

#[test]
fn errors_give_line_field_and_nearest_name() {
    let cases: [(&[u8], &str); 10] = [
        (
            b"groups:\n- name: a\n  maxsise: 3",
            r#":3: groups[0]: unknown field "maxsise"; did you mean "maxSize"?"#,
        ),
        (
            b"{\"groups\": [{},\n{\n\"maxSize\": \"x\"\n}]}",
            ":3: groups[1].maxSize: expected a whole number, 0 or more, but found string \"x\"",
        ),
        (b"groups:\n- spot: [1]", ":2: groups[0].spot: expected a boolean, but found a list"),
        (b"groups: []\ngroups: []", ":2: groups: is given twice"),
        (b"groups: []\n---\ngroups: []", ":3: a second document"),
        (b"groups:\n- name: caf\xe9 x\n", ":2: is not UTF-8"),
        (b"groups:\n- name: 'a\n", ":2: is not YAML or JSON"),
        (b"groups: &a [*a]", ":1: an alias stands within its own anchor"),
        (
            b"groups:\n- labels: {\"\\e[2J\": []}",
            ":2: groups[0].labels.\\u{1b}[2J: expected a string",
        ),
        (b"# nothing\n", ": is empty"),
    ];
    for (file, expected) in cases {
        let error = read(file).unwrap_err().to_string();
        assert!(error.starts_with(&format!("a.yaml{expected}")), "{error}");
    }
}

#[test]
fn picking_passes_over_other_fields_but_not_over_slips() {
    let document = Document::parse("a", "a: {color: red, maxSize: 1}\nb: {label: {}}").unwrap();
    assert_eq!(document.pick("a"), Ok(Some(Group { max_size: 1, ..Group::default() })));
    assert_eq!(document.pick::<Group>("c"), Ok(None));
    let error = document.pick::<Group>("b").unwrap_err().to_string();
    assert_eq!(error, r#"a:2: b: unknown field "label"; did you mean "labels"?"#);
    for (key, is_slip) in [("lables", true), ("labbels", true), ("babels", true), ("tables", false)]
    {
        let document = Document::parse("a", &format!("{key}: {{}}")).unwrap();
        assert_eq!(document.pick::<Group>("").is_err(), is_slip, "{key}");
    }
    assert_eq!(document.error("b.spot", "is needed").to_string(), "a:2: b.spot: is needed");
}

#[test]
fn limits_refuse_at_once() {
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(9));
    let laughs = format!("a0: &a0 ha\n{}", (0..30).map(level).collect::<String>());
    let link = |n: usize| format!("a{}: &a{0} [*a{n}]\n", n + 1);
    let chain = format!("a0: &a0 ha\n{}", (0..200).map(link).collect::<String>());
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    for (file, limit) in [(laughs, "aliases expand"), (chain, "deeper"), (deep, "deeper")] {
        let error = read(file.as_bytes()).unwrap_err();
        assert!(error.message.contains(limit), "{error}");
    }
    let endless = decode_text("a", std::io::repeat(b'a')).unwrap_err();
    assert_eq!(endless.message, "is larger than the limit of 16 MiB");
}

#[test]
fn what_cannot_be_seen_or_fails_later_is_named() {
    for (text, hint) in [
        ("a:\u{a0}1\nb: 2\n", "line 1 has a no-break space"),
        ("// exported\n{\n\"a\": 1\n}", "line 1 has a // comment"),
    ] {
        let error = bellows_files::Document::parse("f", text).unwrap_err();
        assert!(error.message.contains(hint), "{error}");
    }
}

#[test]
fn a_pipe_can_be_read_again_and_a_file_is_read_afresh() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"once").unwrap();
    drop(writer);
    let pipe = PathBuf::from(format!("/dev/fd/{}", reader.as_raw_fd()));
    let file = tempfile::NamedTempFile::new().unwrap();
    for text in ["old", "new"] {
        std::fs::write(&file, text).unwrap();
        for read in [read_text, read_named_file] {
            assert_eq!([read(&pipe).unwrap(), read(file.path()).unwrap()], ["once", text]);
        }
    }
}
