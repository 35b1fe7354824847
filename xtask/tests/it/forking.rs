//! A vendor's fork: providers are added to and removed from a copy of this workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{command, outcome, succeed, write, xtask};

const SOURCES: [&str; 9] = [
    "Cargo.lock",
    "Cargo.toml",
    "clippy.toml",
    "rustfmt.toml",
    "crates",
    "deploy",
    "docs",
    "providers",
    "xtask",
];
const REGISTRATION: [&str; 5] = [
    "Cargo.lock",
    "Cargo.toml",
    "crates/bellows/Cargo.toml",
    "crates/builder/Cargo.toml",
    "crates/builder/src/lib.rs",
];

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// The copy stays in one place and unchanged files keep their times, so the tests share builds.
pub struct Fork {
    pub root: PathBuf,
    original: Files,
    _turn: File,
}

impl Fork {
    pub fn new() -> Self {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fork");
        fs::create_dir_all(&root).expect("a writable target folder");
        let turn = File::create(root.with_extension("lock")).expect("a lock file");
        turn.lock().expect("a lock");
        let original = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
        let fork = Self { root, original, _turn: turn };
        for path in fork.changes() {
            match fork.original.get(&path) {
                Some(contents) => write(&fork.root.join(path), contents),
                None => fs::remove_file(fork.root.join(&path)).expect("a removable file"),
            }
        }
        remove_empty_folders(&fork.root);
        fork
    }

    fn changes(&self) -> BTreeSet<PathBuf> {
        let now = files(&self.root);
        let paths = now.keys().chain(self.original.keys());
        paths.filter(|path| now.get(*path) != self.original.get(*path)).cloned().collect()
    }

    #[track_caller]
    fn assert_changed_only(&self, provider: &str) {
        let mut changes = self.changes();
        changes.retain(|path| !path.starts_with(Path::new("providers").join(provider)));
        assert_eq!(changes, REGISTRATION.map(PathBuf::from).into());
    }

    fn task(&self, arguments: &[&str]) -> Command {
        xtask(&self.root, arguments)
    }

    /// Builds named targets only, yet selects the whole workspace. That resolves the features that
    /// `cargo xtask test` did, so every third-party crate is built already.
    fn cargo(&self, verb: &str, features: &str, targets: &[&str]) -> String {
        let mut cargo = self.cargo_with_shared_builds();
        cargo.args([
            verb,
            "--locked",
            "--workspace",
            "--exclude=xtask",
            "--no-default-features",
            "--features",
            features,
        ]);
        succeed(cargo.args(targets))
    }

    pub fn cargo_with_shared_builds(&self) -> Command {
        let mut cargo = command(env!("CARGO"), &self.root);
        cargo.env(
            "CARGO_BUILD_BUILD_DIR",
            Path::new(env!("CARGO_TARGET_TMPDIR")).parent().expect("a target folder"),
        );
        cargo.env("CARGO_TARGET_DIR", self.output());
        // Any wrapper gives the workspace's crates other hashes, so the original's are not overwritten.
        cargo.env("RUSTC_WORKSPACE_WRAPPER", "env");
        cargo
    }

    fn output(&self) -> PathBuf {
        self.root.with_extension("target")
    }

    /// Some test is built along, since development dependencies have a say in the features.
    fn providers_in_binary(&self, features: &str, test: &str) -> String {
        self.cargo("build", features, &["--bin", "bellows", "--test", test]);
        succeed(Command::new(self.output().join("debug/bellows")).arg("providers"))
    }
}

fn files(root: &Path) -> Files {
    let mut files = Files::new();
    let mut pending = Vec::from(SOURCES.map(PathBuf::from));
    while let Some(path) = pending.pop() {
        if let Ok(entries) = root.join(&path).read_dir() {
            pending.extend(
                entries.map(|entry| path.join(entry.expect("a readable folder").file_name())),
            );
        } else if let Ok(contents) = fs::read(root.join(&path)) {
            files.insert(path, contents);
        }
    }
    files
}

fn remove_empty_folders(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        remove_empty_folders(&entry.path());
        // Fails, as it should, for a file or a folder that holds something.
        let _ = fs::remove_dir(entry.path());
    }
}

#[test]
fn a_new_provider_builds_conforms_and_is_listed() {
    let fork = Fork::new();
    succeed(&mut fork.task(&["new-provider", "acme-cloud"]));
    fork.assert_changed_only("acme-cloud");
    succeed(&mut fork.task(&["audit", "--features", "acme-cloud"]));
    succeed(command(env!("CARGO"), &fork.root).args([
        "fmt",
        "--check",
        "-pbellows-builder",
        "-pbellows-provider-acme-cloud",
    ]));

    let features = "bellows/kwok,bellows/acme-cloud";
    let listed = fork.providers_in_binary(features, "acme_cloud_conformance");
    assert!(listed.contains("acme-cloud") && listed.contains("kwok"), "{listed}");
    let report = fork.cargo("test", features, &["--test", "acme_cloud_conformance"]);
    assert!(report.contains("test conforms ... ok"), "{report}");

    succeed(&mut fork.task(&["remove-provider", "acme-cloud"]));
    assert_eq!(fork.changes(), BTreeSet::new());
}

#[test]
fn a_removed_provider_leaves_a_workspace_that_builds() {
    let fork = Fork::new();
    // It has no SDK, so its removal changes no shared crate's features, and rebuilds none.
    succeed(&mut fork.task(&["remove-provider", "clusterapi"]));
    fork.assert_changed_only("clusterapi");
    assert!(!fork.root.join("providers/clusterapi").exists());
    let listed = fork.providers_in_binary("bellows/kwok", "e2e");
    assert!(listed.contains("kwok") && !listed.contains("clusterapi"), "{listed}");
}

#[test]
fn a_removed_provider_takes_its_sdk_along() {
    let fork = Fork::new();
    succeed(&mut fork.task(&["remove-provider", "aws"]));
    let lockfile = fs::read_to_string(fork.root.join("Cargo.lock")).unwrap();
    assert!(!lockfile.contains("aws-sdk") && !lockfile.contains("aws-smithy"));
    succeed(&mut fork.task(&["audit", "--features", "kwok"]));
}

#[test]
fn a_bad_name_changes_nothing() {
    let fork = Fork::new();
    for (task, name, reason) in [
        ("new-provider", "../acme", "is no provider name"),
        ("new-provider", "Acme", "is no provider name"),
        ("new-provider", "", "is no provider name"),
        ("new-provider", "kwok", "exists already"),
        ("new-provider", "default", "is a feature"),
        ("remove-provider", "../crates", "there is no provider"),
    ] {
        let error = outcome(&mut fork.task(&[task, name])).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
    assert_eq!(fork.changes(), BTreeSet::new());
}
