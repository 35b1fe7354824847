//! `kubectl bellows`: this binary, under the name `kubectl-bellows`.

use anyhow::Result;

use super::{dispatch, help, print};
use crate::flags::{UsageError, wants_help};

/// kubectl's flags that people write in front of a command. Each takes a value.
const GLOBAL_FLAGS: [&str; 4] = ["--context", "--kubeconfig", "--namespace", "-n"];

/// Runs a command, and never the autoscaler, which a missing word would otherwise start.
pub fn main(arguments: &[String]) -> Result<()> {
    let (global, rest) = arguments.split_at(global_flags(arguments));
    match rest {
        [word] if word == "--version" => dispatch(rest),
        [] => print(&help::plugin()),
        [word] if word == "help" || wants_help(rest) => print(&help::plugin()),
        [word, ..] if word.is_empty() || word.starts_with('-') => Err(UsageError(format!(
            "name a command before {word:?}, as in `kubectl bellows plan`; \
             `kubectl bellows --help` lists them"
        )))?,
        [command, rest @ ..] => dispatch(&[std::slice::from_ref(command), global, rest].concat()),
    }
}

/// How many words in front of the command are kubectl's flags and their values.
fn global_flags(arguments: &[String]) -> usize {
    let mut count = 0;
    while let Some(word) = arguments.get(count) {
        match GLOBAL_FLAGS.iter().find_map(|flag| word.strip_prefix(flag)) {
            Some("") => count += 2,
            Some(_) => count += 1,
            None => break,
        }
    }
    count.min(arguments.len())
}
