//! The binary, as an operator meets it.
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

#[cfg(feature = "kwok")]
mod aged;
mod answers;
mod batch;
mod browser;
mod command_line;
mod completions;
mod cost;
mod deschedule;
mod deschedule_start;
mod devices;
mod dump;
mod explain;
mod groups;
mod history;
mod inspect;
#[cfg(feature = "kwok")]
mod read_only;
mod recommend;
mod replacing;
mod replay;
#[cfg(feature = "kwok")]
mod replicas;
mod report;
mod schema;
mod simulate;
mod stored;
mod stored_output;
mod ui;
mod what_files_mean;
mod what_if;

/// The standard output of a run that succeeds, or else its standard error.
fn bellows(arguments: &[&str]) -> Result<String, String> {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_bellows"));
    let output = command.args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// Compares output with `tests/recorded/NAME`. `BELLOWS_UPDATE_RECORDED=1` rewrites that file.
fn recorded(name: &str, actual: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded").join(name);
    if std::env::var_os("BELLOWS_UPDATE_RECORDED").is_some() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, actual).unwrap();
    }
    let expected = std::fs::read_to_string(&path).unwrap_or_default();
    assert!(
        path.exists() && actual == expected,
        "tests/recorded/{name} has:\n{expected}\nbut the output is:\n{actual}\n\
         If that is right, run the test again with BELLOWS_UPDATE_RECORDED=1."
    );
}
