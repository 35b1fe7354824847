//! The README and the docs, held to the binary: their examples, their links and their reference pages.

#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

#[cfg(feature = "kwok")]
#[path = "../../examples/demo/cluster.rs"]
mod demo;
#[cfg(feature = "kwok")]
mod examples;
mod links;
mod page;
#[cfg(feature = "kwok")]
mod reader;
mod reference;

use std::path::{Path, PathBuf};

const BINARY: &str = env!("CARGO_BIN_EXE_bellows");

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The files in a folder, at any depth, whose names have this extension.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push(path);
        }
    }
    found.sort();
    found
}

/// The standard output of a run that succeeds.
fn bellows(arguments: &[&str]) -> String {
    let output = std::process::Command::new(BINARY).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Whether this build has the provider. `cargo xtask test` builds them all.
fn has_provider(name: &str) -> bool {
    bellows(&["providers"]).split_whitespace().any(|it| it == name)
}
