//! `cargo xtask demo`.

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use crate::tools::{self, Tool};
use crate::workspace::{BINARY, Workspace};

/// One selection for building and running, so that nothing is built twice.
const SELECTION: [&str; 5] =
    ["--package", BINARY, "--no-default-features", "--features=kwok", "--example=demo"];

pub fn run(workspace: &Workspace) -> Result<()> {
    let mut demo = workspace.cargo();
    demo.env("KUBEBUILDER_ASSETS", tools::control_plane(workspace, None)?);
    demo.env("BELLOWS_BIN", crate::test::build_binary(workspace, &SELECTION, "bellows-demo")?);
    let kubectl = match tools::preinstalled("BELLOWS_KUBECTL")? {
        Some(path) => path,
        None => tools::install(workspace, Tool::Kubectl)?.join("kubectl"),
    };
    demo.env("BELLOWS_KUBECTL", kubectl);
    demo.args(["run", "--quiet", "--locked"]).args(SELECTION);
    // In this process' stead, so that after Ctrl-C the prompt returns only when all has stopped.
    Err(demo.arg("--").arg(workspace.target().join("demo")).exec()).context("cannot start cargo")
}
