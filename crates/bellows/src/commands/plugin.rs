//! `kubectl bellows`: this binary, under the name `kubectl-bellows`.

use anyhow::Result;

use super::{dispatch, help, print};
use crate::flags::{UsageError, wants_help};

/// kubectl's flags that people write in front of a command. Each takes a value.
const GLOBAL_FLAGS: [&str; 4] = ["--context", "--kubeconfig", "--namespace", "-n"];
/// These are given the autoscaler's command line as it stands.
const ON_THE_AUTOSCALERS_FLAGS: [&str; 3] = ["check", "deschedule", "simulate"];

/// Runs a command, and never the autoscaler, which a missing word would otherwise start.
pub fn main(arguments: &[String]) -> Result<()> {
    let (global, rest) = arguments.split_at(global_flags(arguments));
    match rest {
        [word] if word == "--version" => dispatch(rest),
        [] => print(&help::plugin()),
        [word] if word == "help" || wants_help(rest) => print(&help::plugin()),
        [word, ..] if word == "help" => dispatch(rest),
        [word, ..] if word.is_empty() || word.starts_with('-') => Err(UsageError(format!(
            "name a command before {word:?}, as in `kubectl bellows plan`; \
             `kubectl bellows --help` lists them"
        )))?,
        [command, rest @ ..] => {
            let mut words = [std::slice::from_ref(command), global, rest].concat();
            if !ON_THE_AUTOSCALERS_FLAGS.contains(&command.as_str()) {
                words.iter_mut().for_each(shorten_namespace);
            }
            dispatch(&words)
        }
    }
}

/// To kubectl's users `--namespace` is `-n`, and not the autoscaler's own namespace.
fn shorten_namespace(word: &mut String) {
    if let Some(value) =
        word.strip_prefix("--namespace").filter(|it| it.is_empty() || it.starts_with('='))
    {
        *word = format!("-n{value}");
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
