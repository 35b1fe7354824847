//! `cargo xtask bench`.

use anyhow::Result;

use crate::test::build_binary;
use crate::tools;
use crate::workspace::{BINARY, Run, Workspace};

#[derive(clap::Args)]
pub struct Args {
    /// `--in-process` builds and runs only what needs no control plane. The rest goes to bellows-bench
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

pub fn run(workspace: &Workspace, args: &Args) -> Result<()> {
    let given = |flag: &str| args.words.iter().any(|word| word.split('=').next() == Some(flag));
    let wants_help = given("--help") || given("-h");
    let mut command;
    if given("--in-process") || wants_help {
        command = workspace.cargo();
        command.args(["run", "--locked", "--package", "bellows-bench"]);
        if given("--in-process") {
            command.args(["--release", "--no-default-features"]);
        }
        command.arg("--");
    } else {
        // In one selection, the two programs share the builds of their dependencies.
        let packages = ["--release", "--package", BINARY, "--package", "bellows-bench"];
        let features = "--features=bellows/externalgrpc,bellows-bench/whole-process";
        let both = [&packages[..], &["--no-default-features", features]].concat();
        let ours = build_binary(workspace, &both, "bellows-measured")?;
        command = workspace.command(workspace.target().join("release/bellows-bench"));
        command.env("KUBEBUILDER_ASSETS", tools::control_plane(workspace, None)?);
        if !given("--bin") {
            command.arg("--bin").arg(ours);
        }
    }
    // Paths in the arguments are relative to where the user stands.
    command.current_dir(std::env::current_dir()?);
    command.args(args.words.iter().filter(|word| *word != "--in-process")).run()
}
