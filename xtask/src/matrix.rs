//! `cargo xtask matrix`.

use anyhow::{Result, ensure};

use crate::tools::{self, Tool};
use crate::workspace::{BINARY, Run, Workspace};

#[derive(clap::Args)]
pub struct Args {
    /// Only no feature, each feature alone, and all together
    #[arg(long)]
    quick: bool,
    /// Leave out all features together, for when `cargo clippy --all-features` has run already
    #[arg(long, requires = "quick")]
    skip_all: bool,
    /// Leave out the combinations that have one of these features
    #[arg(long, value_delimiter = ',', value_name = "FEATURES")]
    without: Vec<String>,
    /// Run only the Mth of N equal shares of the combinations
    #[arg(long, value_name = "M/N", conflicts_with = "quick")]
    partition: Option<String>,
    /// Print the commands, and run none
    #[arg(long)]
    dry_run: bool,
}

pub fn run(workspace: &Workspace, args: &Args) -> Result<()> {
    let mut features = workspace.features()?;
    for name in &args.without {
        ensure!(
            features.contains(&name.as_str()),
            "--without: {name:?} is not one of {}",
            features.join(", ")
        );
    }
    features.retain(|name| !args.without.iter().any(|unwanted| unwanted == name));
    let excluded = [&["default".to_owned()][..], &args.without].concat().join(",");

    let cargo_hack = tools::install(workspace, Tool::CargoHack)?.join("cargo-hack");
    // Linting the binary lints the builder with the same features. Selecting the builder as well
    // would resolve other features for shared dependencies, and check every SDK twice.
    let hack = |selection: &[&str]| {
        let mut command = workspace.command(&cargo_hack);
        command.args(["hack", "clippy", "--locked", "--package", BINARY]).args(selection);
        command.args(args.partition.iter().flat_map(|share| ["--partition", share]));
        command.args(args.dry_run.then_some("--print-command-list"));
        command.args(["--", "--deny", "warnings"]).run()
    };
    if !args.quick {
        return hack(&["--feature-powerset", "--exclude-features", &excluded]);
    }
    hack(&["--each-feature", "--exclude-features", &excluded, "--exclude-all-features"])?;
    if !args.skip_all {
        hack(&["--no-default-features", "--features", &features.join(",")])?;
    }
    Ok(())
}
