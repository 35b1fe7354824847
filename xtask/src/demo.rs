//! `cargo xtask demo`.

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use crate::tools;
use crate::workspace::{BINARY, Workspace};

/// One selection for building and running, so that nothing is built twice.
const SELECTION: [&str; 5] =
    ["--package", BINARY, "--no-default-features", "--features=kwok", "--example=demo"];

pub fn run(workspace: &Workspace) -> Result<()> {
    let mut demo = workspace.cargo();
    demo.env("KUBEBUILDER_ASSETS", tools::control_plane(workspace, None)?);
    demo.env("BELLOWS_BIN", crate::test::build_binary(workspace, &SELECTION, "bellows-demo")?);
    // In this process' stead, so that after Ctrl-C the prompt returns only when all has stopped.
    Err(demo.args(["run", "--quiet", "--locked"]).args(SELECTION).exec())
        .context("cannot start cargo")
}
