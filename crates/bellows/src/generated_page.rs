//! For tests: keeps the generated part of a page of the manual equal to what the code says.

const MARKER: &str =
    "<!-- The rest is generated: BELLOWS_UPDATE_DOCS=1 cargo test -p bellows -->\n";

/// Fails unless the page of `docs/reference` ends in `generated`. `BELLOWS_UPDATE_DOCS=1` makes it so.
pub fn assert_current(name: &str, generated: &str) {
    let path = format!("{}/../../docs/reference/{name}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&path).unwrap();
    let (prose, _) = page.split_once(MARKER).unwrap();
    let expected = format!("{prose}{MARKER}{generated}");
    if std::env::var_os("BELLOWS_UPDATE_DOCS").is_some() {
        std::fs::write(&path, &expected).unwrap();
    } else {
        assert!(page == expected, "{path} is out of date: {MARKER}");
    }
}
