//! `cargo xtask test`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::tools::{self, Tool};
use crate::workspace::{BINARY, Run, Workspace};

/// One selection for building and running: another would resolve other features, and so build
/// the cloud SDKs again. Without xtask, they are those of any build of the binary.
const EVERYTHING: [&str; 4] = ["--workspace", "--exclude", "xtask", "--all-features"];
const TARGET_FLAGS: [&str; 4] = ["--test", "--bin", "--lib", "--doc"];
const COPY: &str = "bellows-under-test";

#[derive(clap::Args)]
pub struct Args {
    /// Test only this package, against a binary that has kwok and the package's own provider
    #[arg(short, long = "package", value_name = "NAME")]
    packages: Vec<String>,
    /// Passed to `cargo test`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    rest: Vec<String>,
}

pub fn run(workspace: &Workspace, args: &Args) -> Result<()> {
    // The audit's tests run offline, and read the manifests of other platforms' crates too.
    workspace.cargo().args(["fetch", "--locked"]).run()?;
    let mut command = workspace.cargo();
    command.args(["test", "--locked"]);
    command.env("KUBEBUILDER_ASSETS", tools::control_plane(workspace, None)?);

    let mut features = Vec::new();
    for (feature, provider) in workspace.providers() {
        if args.packages.is_empty() || args.packages.contains(&provider.name.to_string()) {
            features.push(feature);
        }
    }
    let tests_binary = args.packages.is_empty() || args.packages.iter().any(|name| name == BINARY);
    for (is_needed, variable, tool, program) in [
        (features.contains(&"aws"), "BELLOWS_MOTO_SERVER", Tool::Moto, "moto_server"),
        (features.contains(&"gce"), "BELLOWS_GCE_DISCOVERY", Tool::GceDiscovery, "compute.v1.json"),
        (tests_binary, "BELLOWS_CRANE", Tool::Crane, "crane"),
        (tests_binary, "BELLOWS_KUBECTL", Tool::Kubectl, "kubectl"),
        (tests_binary, "BELLOWS_HELM", Tool::Helm, "helm"),
        (tests_binary, "BELLOWS_PROMETHEUS", Tool::Prometheus, "prometheus"),
        (tests_binary, "BELLOWS_PROMTOOL", Tool::Promtool, "promtool"),
    ] {
        if is_needed {
            let path = match tools::preinstalled(variable)? {
                Some(path) => path,
                None => tools::install(workspace, tool)?.join(program),
            };
            command.env(variable, path);
        }
    }

    if tests_binary {
        command.env("BELLOWS_IMAGE", crate::image::build(workspace, &["kwok"], "dev")?);
        command.envs(tools::browser()?);
    }

    let binary = if args.packages.is_empty() {
        command.args(EVERYTHING);
        build_binary(workspace, &[&EVERYTHING[..], &["--tests"]].concat(), COPY)?
    } else {
        for package in &args.packages {
            command.args(["--package", workspace.member(package)?.name.as_str()]);
        }
        features.extend(workspace.features()?.into_iter().filter(|feature| *feature == "kwok"));
        let features = features.join(",");
        build_binary(
            workspace,
            &["--package", BINARY, "--no-default-features", "--features", &features],
            COPY,
        )?
    };
    let rest = with_separator(&args.rest, std::env::args());
    let outcome = command.env("BELLOWS_BIN", binary).args(&rest).run();
    let given = |flag: &str| rest.iter().any(|word| word.split('=').next() == Some(flag));
    let is_everything = args.packages.is_empty() && !TARGET_FLAGS.into_iter().any(given);
    if is_everything && (outcome.is_ok() || given("--no-fail-fast")) {
        workspace.cargo().args(["test", "--locked", "--package", "xtask"]).args(&rest).run()?;
    }
    outcome
}

/// Builds the binary and returns a copy, which no later build with other features replaces.
pub fn build_binary(workspace: &Workspace, selection: &[&str], copy: &str) -> Result<PathBuf> {
    let built = workspace.build("build", &[&["--bins"], selection].concat())?;
    let copy = workspace.target().join(copy);
    std::fs::copy(&built, &copy)
        .with_context(|| format!("cannot copy {} to {}", built.display(), copy.display()))?;
    Ok(copy)
}

/// clap drops a `--` that comes first, but cargo needs it to tell its own flags from the tests'.
fn with_separator(rest: &[String], command_line: impl Iterator<Item = String>) -> Vec<String> {
    let from_separator: Vec<_> = command_line.skip_while(|word| word != "--").collect();
    if from_separator.len() > rest.len() { from_separator } else { rest.to_vec() }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::Task;

    #[test]
    fn arguments_reach_cargo_as_they_were_typed() {
        for (typed, passed) in [
            ("drain", "drain"),
            ("-- --nocapture", "-- --nocapture"),
            ("-p a -- --nocapture", "-- --nocapture"),
            ("--no-fail-fast drain -- --exact", "--no-fail-fast drain -- --exact"),
        ] {
            let line: Vec<_> = format!("xtask test {typed}").split(' ').map(String::from).collect();
            let Task::Test(args) = Task::parse_from(&line) else { panic!("another task") };
            assert_eq!(with_separator(&args.rest, line.into_iter()).join(" "), passed);
        }
    }
}
