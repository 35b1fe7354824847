//! `bellows check`: everything that start-up would refuse, found without connecting to anything.

use anyhow::Result;

use super::print;
use crate::config::{self, Config};
use crate::flags::wants_help;

const USAGE: &str = "Usage: bellows check [FLAGS]\n\n\
    Validates the autoscaler's flags and the files that they name. It connects to nothing.\n";

pub fn main(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&config::table().help(USAGE));
    }
    let (config, given) = Config::parse(arguments)?;
    given.without_operands()?;
    for warning in &given.warnings {
        eprintln!("warning: {warning}");
    }
    let loaded = config.load()?;
    print(&format!("ok: the flags are valid for the provider {}\n", loaded.factory.name()))
}
