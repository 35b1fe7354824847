//! `cargo xtask conformance`.

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;

use crate::tools::{self, Tool};
use crate::workspace::{Run, Workspace};

#[derive(clap::Args)]
pub struct Args {
    /// `--kubernetes 1.33|1.34` chooses the control plane. The rest goes to bellows-conformance
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

pub fn run(workspace: &Workspace, args: &Args) -> Result<()> {
    let (version, rest) = split(&args.words)?;
    let mut command = workspace.cargo();
    // Paths in the arguments are relative to where the user stands.
    command.current_dir(std::env::current_dir()?);
    command.env("KUBEBUILDER_ASSETS", tools::control_plane(workspace, version)?);
    command.args(["run", "--locked", "--package", "bellows-conformance", "--"]).args(rest).run()
}

/// Takes `--kubernetes` from anywhere among flags that xtask does not know.
fn split(words: &[String]) -> Result<(Option<Tool>, Vec<&String>)> {
    let (mut version, mut rest) = (None, Vec::new());
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let wanted = match word.strip_prefix("--kubernetes=") {
            Some(wanted) => wanted,
            None if word == "--kubernetes" => {
                words.next().context("--kubernetes needs a version")?
            }
            None => {
                rest.push(word);
                continue;
            }
        };
        let tool = Tool::from_str(&format!("kubernetes-{wanted}"), false);
        version = Some(tool.map_err(|_| anyhow!("--kubernetes: {wanted:?} is not 1.33 or 1.34"))?);
    }
    Ok((version, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split_line(line: &str) -> Result<(Option<Tool>, String)> {
        let words: Vec<_> = line.split(' ').map(String::from).collect();
        let (version, rest) = split(&words)?;
        Ok((version, rest.into_iter().cloned().collect::<Vec<_>>().join(" ")))
    }

    #[test]
    fn the_version_may_stand_anywhere() {
        for line in ["--kubernetes 1.33 --seed 1", "--seed 1 --kubernetes=1.33"] {
            assert_eq!(split_line(line).unwrap(), (Some(Tool::Kubernetes133), "--seed 1".into()));
        }
        assert_eq!(split_line("--seed 1").unwrap(), (None, "--seed 1".into()));
        assert!(split_line("--kubernetes 1.2").unwrap_err().to_string().contains("1.33 or 1.34"));
        assert!(split_line("--kubernetes").is_err());
    }
}
