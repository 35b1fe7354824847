//! `bellows completions`: a script with which a shell completes commands and flags.

use anyhow::Result;
use clap::{Arg, value_parser};
use clap_complete::Shell;

use super::{COMMANDS, Command, print};
use crate::config;
use crate::flags::{Table, UsageError, wants_help};

const SHELLS: &str = "bash, elvish, fish, powershell or zsh";

pub fn main(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&format!(
            "Usage: bellows completions SHELL\n\nPrints a completion script for {SHELLS}.\n\
             In bash, load it with: source <(bellows completions bash)\n"
        ));
    }
    let shell: Option<Shell> = match &Table::new(Vec::new()).parse(arguments, &mut ())?.operands[..]
    {
        [name] => name.parse().ok(),
        _ => None,
    };
    let shell = shell.ok_or_else(|| UsageError(format!("name one shell: {SHELLS}")))?;
    let subcommand = |command: &Command| {
        clap::Command::new(command.name).about(command.summary).args((command.completions)())
    };
    let mut bellows = clap::Command::new("bellows")
        .version(env!("CARGO_PKG_VERSION"))
        .disable_version_flag(true)
        .arg(Arg::new("version").long("version").action(clap::ArgAction::Version))
        .disable_help_subcommand(true)
        .args(config::table().completions())
        .subcommands(COMMANDS.iter().map(subcommand));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut bellows, "bellows", &mut script);
    print(&String::from_utf8(script)?)
}

pub fn completions() -> Vec<Arg> {
    vec![Arg::new("shell").value_parser(value_parser!(Shell))]
}
