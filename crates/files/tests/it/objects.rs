use std::cell::RefCell;
use std::fs;
use std::path::Path;

use bellows_files::{Error, Reading, read_objects, read_objects_with_progress};

fn names(path: &Path) -> (Vec<String>, Result<(), Error>) {
    let mut names = Vec::new();
    let outcome = read_objects(path, |object| {
        names.push(format!("{}/{}", object.text("kind"), object.text("metadata.name")));
        Ok(())
    });
    (names, outcome)
}

#[test]
fn documents_lists_and_folders_give_the_same_objects() {
    let a = r#"{"kind": "Pod", "metadata": {"name": "a"}}"#;
    let b = r#"{"kind": "Pod", "metadata": {"name": "b"}}"#;
    let bare = r#"[{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}]"#;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("b.YML");
    let expected = (vec!["Pod/a".to_owned(), "Pod/b".to_owned()], Ok(()));
    for text in [
        format!("---\n{a}\n---\n---\n{b}\n"),
        format!("{a}\n{b}"),
        format!("[{a}, {b}]"),
        format!("items:\n- {a}\n- {b}\nkind: List\n"),
        format!("items:\n- {a}\n- kind: List\n  items: [{b}]\nkind: List\n"),
        format!("items:\n- &pod {a}\n- <<: *pod\n  metadata: {{name: b}}\nkind: List\n"),
        format!(r#"{{"kind": "PodList", "apiVersion": "v1", "items": {bare}}}"#),
        format!(r#"{{"apiVersion": "v1", "items": {bare}, "kind": "PodList"}}"#),
    ] {
        fs::write(&path, &text).unwrap();
        assert_eq!(names(&path), expected, "{text}");
    }
    fs::create_dir(folder.path().join("a")).unwrap();
    for (name, text) in [("a/z.json", a), ("b.YML", b), ("notes.txt", "{"), (".c.yaml", "{")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    assert_eq!(names(folder.path()), expected);
}

#[test]
fn items_arrive_before_their_list_ends() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let yaml = format!("items:\n{}", "- kind: Pod\n".repeat(9000));
    let json = format!("{{\"items\": [\n{}", "{\"kind\": \"Pod\"},\n".repeat(9000));
    for text in [yaml, json] {
        fs::write(&file, [text.as_bytes(), b"\xff\xff\xff\xff"].concat()).unwrap();
        let (names, outcome) = names(file.path());
        assert_eq!((names.len(), outcome.unwrap_err().line), (9000, Some(9002)));
    }
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((8 << 30) + 1).unwrap();
    assert_eq!(names(file.path()).1.unwrap_err().message, "is larger than the limit of 8 GiB");
}

#[test]
fn a_long_dump_reads_alike_however_it_was_saved_and_tells_its_progress() {
    let item =
        |at| format!("{{\n  \"kind\": \"Pod\", \"metadata\": {{\"name\": \"é\\t{at}\"}}\n}}");
    let items: Vec<_> = (0..5000).map(item).collect();
    let list = format!("{{\"items\": [{}], \"kind\": \"List\"}}\n", items.join(",\n"));
    let windows = format!("\u{feff}{}", list.replace('\n', "\r\n")).repeat(2);
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [list.repeat(2).into_bytes(), windows.into_bytes(), utf16] {
        fs::write(&file, &bytes).unwrap();
        let (told, mut count) = (RefCell::new(Vec::new()), 0);
        let progress = |it: Reading| told.borrow_mut().push((it.bytes, it.size));
        let lists = read_objects_with_progress(file.path(), &progress, |object| {
            assert_eq!(object.text("metadata.name"), format!("é\t{}", count % 5000));
            assert_eq!(object.error("kind", "").line, Some(count * 3 + 2));
            count += 1;
            Ok(())
        });
        assert_eq!((lists, count), (Ok(2), 10_000));
        let (told, size) = (told.into_inner(), bytes.len() as u64);
        assert!(told.len() > 10 && told.last() == Some(&(size, Some(size))));
    }
}
