use std::fs;
use std::path::Path;

use bellows_files::{Error, read_objects};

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
