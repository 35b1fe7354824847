//! Each violation, planted in a tiny workspace that is sound without it.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{command, outcome, succeed, write, xtask};

const CRATES: [(&str, &str, &str); 11] = [
    ("crates/core", "bellows-core", ""),
    ("crates/planner", "bellows-planner", ""),
    ("crates/plugin", "plugin", ""),
    (
        "crates/bellows",
        "bellows",
        r#"dependencies.bellows-builder.path = "../builder"
           dependencies.bellows-core.path = "../core"
           features.default = ["red", "blue"]
           features.red = ["bellows-builder/red"]
           features.blue = ["bellows-builder/blue"]
           features.plugin = ["bellows-builder/plugin"]"#,
    ),
    (
        "crates/builder",
        "bellows-builder",
        r#"dependencies.red = { path = "../../providers/red", optional = true }
           dependencies.blue = { path = "../../providers/blue", optional = true }
           dependencies.plugin = { path = "../plugin", optional = true }
           features.red = ["dep:red"]
           features.blue = ["dep:blue"]
           features.plugin = ["dep:plugin"]"#,
    ),
    (
        "providers/red",
        "red",
        r#"package.metadata.bellows.sdk = ["red-sdk-*"]
           dependencies.red-sdk-compute.path = "../../registry/sdk""#,
    ),
    ("providers/blue", "blue", "package.metadata.bellows.sdk = []"),
    ("registry/sdk", "red-sdk-compute", ""),
    ("registry/ctor", "ctor", ""),
    ("registry/inventory", "inventory", ""),
    (
        "registry/helper",
        "helper",
        r#"dependencies.red-sdk-compute = { path = "../sdk", optional = true }
           dependencies.inventory = { path = "../inventory", optional = true }"#,
    ),
];

struct Tiny(TempDir);

impl Tiny {
    fn new() -> Self {
        let root = TempDir::new().expect("a temporary folder");
        let members = r#"workspace = { resolver = "3", members = ["crates/*", "providers/*"], exclude = ["registry"] }"#;
        write(&root.path().join("Cargo.toml"), members);
        for (folder, name, rest) in CRATES {
            let package = format!(
                "package.name = {name:?}\npackage.version = '1.0.0'\npackage.license = 'MIT'"
            );
            write(&root.path().join(folder).join("Cargo.toml"), format!("{package}\n{rest}\n"));
            write(&root.path().join(folder).join("src/lib.rs"), "// No link_section here.\n");
        }
        Self(root)
    }

    fn edit(self, file: &str, change: impl FnOnce(String) -> String) -> Self {
        let path = self.0.path().join(file);
        write(&path, change(fs::read_to_string(&path).unwrap_or_default()));
        self
    }

    fn add(self, folder: &str, line: &str) -> Self {
        self.edit(&format!("{folder}/Cargo.toml"), |text| format!("{text}{line}\n"))
    }

    fn replace(self, folder: &str, old: &str, new: &str) -> Self {
        self.edit(&format!("{folder}/Cargo.toml"), |text| text.replace(old, new))
    }

    fn audit(&self, flags: &[&str]) -> Result<String, String> {
        succeed(command(env!("CARGO"), self.0.path()).arg("generate-lockfile"));
        outcome(xtask(self.0.path(), &["audit"]).args(flags))
    }

    #[track_caller]
    fn assert_fails_with(self, expected: &str) {
        let report = self.audit(&[]).expect_err("the audit must fail");
        assert!(report.contains(expected), "{report}");
    }
}

#[test]
fn a_sound_workspace_passes() {
    assert_eq!(
        Tiny::new().audit(&[]).unwrap(),
        "the audit passed; feature combinations checked: 8\n"
    );
}

#[test]
fn a_feature_that_turns_on_another_provider() {
    Tiny::new()
        .replace("crates/builder", r#"["dep:blue"]"#, r#"["dep:blue", "red"]"#)
        .assert_fails_with(
            "with features [blue], red is off, but red is built: bellows -> bellows-builder -> red",
        );
}

#[test]
fn a_plugin_that_is_always_built() {
    Tiny::new()
        .add("crates/core", r#"dependencies.plugin.path = "../plugin""#)
        .assert_fails_with("with features [], plugin is off, but plugin is built");
}

#[test]
fn an_sdk_in_the_core_in_any_role() {
    for table in ["dependencies", "build-dependencies", "target.'cfg(windows)'.dependencies"] {
        Tiny::new()
            .add("crates/core", &format!(r#"{table}.red-sdk-compute.path = "../../registry/sdk""#))
            .assert_fails_with("red-sdk-* is built: bellows -> bellows-core -> red-sdk-compute");
    }
}

#[test]
fn an_sdk_that_a_third_partys_feature_brings() {
    let helper = r#"dependencies.helper = { path = "../../registry/helper", features = ["red-sdk-compute"] }"#;
    Tiny::new().add("providers/blue", helper).assert_fails_with(
        "with features [blue], red is off, but red-sdk-* is built: \
         bellows -> bellows-builder -> blue -> helper -> red-sdk-compute",
    );
}

#[test]
fn a_leak_that_only_a_pair_of_features_shows() {
    Tiny::new()
        .add(
            "providers/blue",
            r#"dependencies.red-sdk-compute = { path = "../../registry/sdk", optional = true }"#,
        )
        .replace(
            "crates/builder",
            r#"["dep:plugin"]"#,
            r#"["dep:plugin", "blue?/red-sdk-compute"]"#,
        )
        .assert_fails_with("with features [blue,plugin], red is off");
}

#[test]
fn anything_but_the_builder_depending_on_a_provider() {
    for (folder, table, expected) in [
        ("crates/planner", "dependencies", "bellows-planner depends on red"),
        ("crates/bellows", "dev-dependencies", "bellows depends on red"),
        ("providers/blue", "dependencies", "blue depends on red"),
    ] {
        let renamed =
            format!(r#"{table}.innocent = {{ package = "red", path = "../../providers/red" }}"#);
        Tiny::new().add(folder, &renamed).assert_fails_with(expected);
    }
}

#[test]
fn a_provider_that_is_not_optional() {
    Tiny::new()
        .replace("crates/builder", r#"blue", optional = true"#, r#"blue""#)
        .replace("crates/builder", r#""dep:blue""#, "")
        .assert_fails_with("dependency on blue must be optional");
}

#[test]
fn a_provider_that_reaches_the_planner() {
    Tiny::new()
        .add("providers/blue", r#"dependencies.bellows-core.path = "../../crates/core""#)
        .add("crates/core", r#"dependencies.bellows-planner.path = "../planner""#)
        .assert_fails_with("blue depends on bellows-planner");
}

#[test]
fn a_provider_that_is_wrongly_declared() {
    Tiny::new()
        .replace("providers/red", "red-sdk-*", "red-skd-*")
        .assert_fails_with("red-skd-* is not built");
    Tiny::new()
        .replace("providers/red", "bellows.sdk", "other.sdk")
        .assert_fails_with("must list the crates");
    Tiny::new()
        .replace("crates/bellows", r#""bellows-builder/red""#, "")
        .assert_fails_with("red is on, but red is not");
}

#[test]
fn a_crate_that_runs_code_before_main() {
    Tiny::new()
        .add("crates/planner", r#"dependencies.ctor.path = "../../registry/ctor""#)
        .assert_fails_with("bellows-planner depends on ctor");
    Tiny::new()
        .add(
            "providers/blue",
            r#"dependencies.helper = { path = "../../registry/helper", features = ["inventory"] }"#,
        )
        .assert_fails_with(
            "before main: bellows -> bellows-builder -> blue -> helper -> inventory",
        );
}

#[test]
fn an_init_section() {
    for (file, code, word) in [
        (
            "src/deep/init.rs",
            r#"#[unsafe(link_section = ".init_array")] static A: fn() = a;"#,
            "link_section",
        ),
        ("src/lib.rs", r#"core::arch::global_asm!(".section .init_array");"#, "global_asm"),
        ("init.c", "__attribute__((constructor)) void a() {}", "constructor"),
    ] {
        Tiny::new()
            .edit(&format!("providers/red/{file}"), |_| code.into())
            .assert_fails_with(&format!("{file} uses {word}"));
    }
}

#[test]
fn the_sbom_lists_one_builds_crates() {
    let tiny = Tiny::new();
    let sbom = |features| -> Value {
        tiny.audit(&["--features", features, "--sbom", "sbom.json"]).unwrap();
        serde_json::from_slice(&fs::read(tiny.0.path().join("sbom.json")).unwrap()).unwrap()
    };
    let names = |sbom: &Value| -> Value {
        sbom["components"].as_array().unwrap().iter().map(|c| c["name"].clone()).collect()
    };
    assert_eq!(names(&sbom("")), json!(["bellows-builder", "bellows-core"]));
    let red = sbom("red");
    assert_eq!(names(&red), json!(["bellows-builder", "bellows-core", "red", "red-sdk-compute"]));
    assert_eq!(red["metadata"]["component"]["purl"], "pkg:cargo/bellows@1.0.0");
    let edge =
        json!({"ref": "pkg:cargo/red@1.0.0", "dependsOn": ["pkg:cargo/red-sdk-compute@1.0.0"]});
    assert!(red["dependencies"].as_array().unwrap().contains(&edge), "{red:#}");
    assert!(
        tiny.audit(&["--features", "green"]).unwrap_err().contains("not one of blue, plugin, red")
    );
}
