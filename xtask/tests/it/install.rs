//! `cargo install`, as docs/install.md gives it, but as a debug build.

use std::process::Command;

use crate::forking::Fork;
use crate::{command, succeed};

/// Installs the binary, and uses it from a folder that holds nothing of the project.
fn install_and_use(mut cargo: Command, source: &[&str]) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    cargo.args(["install", "--locked", "--debug", "--no-default-features", "--features", "kwok"]);
    // The workspace's crates are built once, so incremental state would only cost time.
    succeed(cargo.env("CARGO_INCREMENTAL", "0").arg("--root").arg(folder.path()).args(source));
    let bellows = |arguments: &[&str]| {
        let mut bellows = Command::new(folder.path().join("bin/bellows"));
        succeed(bellows.env_clear().current_dir(folder.path()).args(arguments))
    };
    let recorded = include_str!("../../../crates/bellows/tests/it/simulate.txt");
    assert_eq!(bellows(&["simulate"]), recorded);
    let completions = bellows(&["completions", "bash"]);
    assert!(completions.contains("--scale-down-unneeded-time"), "{completions}");
    let providers = bellows(&["providers"]);
    assert!(providers.contains("kwok") && !providers.contains("aws"), "{providers}");
}

#[test]
fn from_a_path() {
    let fork = Fork::new();
    install_and_use(fork.cargo_with_shared_builds(), &["--path", "crates/bellows"]);
}

#[test]
fn from_a_git_url() {
    let fork = Fork::new();
    // In one place and with fixed dates, unchanged sources keep their commit and their builds.
    let repository = fork.root.with_extension("git");
    if repository.exists() {
        std::fs::remove_dir_all(&repository).expect("a removable folder");
    }
    for arguments in [&["init"][..], &["add", "--all"], &["commit", "--message=Bellows"]] {
        let mut git = command("git", &fork.root);
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", &fork.root);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env_remove("GIT_INDEX_FILE");
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "Test");
            git.env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
            git.env(format!("GIT_{role}_DATE"), "2030-01-01T00:00:00Z");
        }
        succeed(git.args(arguments));
    }
    let mut cargo = fork.cargo_with_shared_builds();
    // Offline, cargo does not clone even a local repository.
    cargo.env_remove("CARGO_NET_OFFLINE");
    install_and_use(cargo, &["--git", &format!("file://{}", repository.display()), "bellows"]);
}
