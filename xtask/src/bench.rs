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
    let mut command = workspace.cargo();
    // Paths in the arguments are relative to where the user stands.
    command.current_dir(std::env::current_dir()?);
    command.args(["run", "--locked", "--package", "bellows-bench"]);
    if given("--in-process") {
        command.args(["--release", "--no-default-features", "--"]);
    } else if wants_help {
        command.arg("--");
    } else {
        command.env("KUBEBUILDER_ASSETS", tools::control_plane(workspace, None)?);
        command.args(["--release", "--"]);
        if !given("--bin") {
            let alone = ["--no-default-features", "--features", "externalgrpc"];
            let selection = [&["--release", "--package", BINARY][..], &alone].concat();
            command.arg("--bin").arg(build_binary(workspace, &selection, "bellows-measured")?);
        }
    }
    command.args(args.words.iter().filter(|word| *word != "--in-process")).run()
}
