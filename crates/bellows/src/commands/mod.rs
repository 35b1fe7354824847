//! The subcommands. Each has a file, and a line in [`COMMANDS`].

mod check;
mod completions;
mod cost;
mod deschedule;
mod help;
mod history;
mod inspect;
pub mod plugin;
mod progress;
mod providers;
mod recommend;
mod replace;
mod run;
mod schema;
mod simulate;
mod status;
mod ui;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bellows_cluster::{Kubernetes, UsageClient};
use bellows_controller::DeschedulingSettings;
use bellows_descheduler::Policy;

use crate::flags::{self, UsageError};

struct Command {
    name: &'static str,
    summary: &'static str,
    /// Takes the words after the name.
    run: fn(&[String]) -> Result<()>,
    /// What a shell offers after the name.
    completions: fn() -> Vec<clap::Arg>,
}

const COMMANDS: &[Command] = &[
    Command {
        name: "check",
        summary: "Validate flags and the files that they name; with --live, the rights too",
        run: check::main,
        completions: || check::table().completions(),
    },
    Command {
        name: "completions",
        summary: "Print a completion script for a shell",
        run: completions::main,
        completions: completions::completions,
    },
    Command {
        name: "deschedule",
        summary: "Evict pods by a descheduler policy, on the descheduler's flags",
        run: deschedule::main,
        completions: deschedule::completions,
    },
    Command {
        name: "plan",
        summary: "Show what would be done now, and why, for a cluster or files",
        run: inspect::plan,
        completions: inspect::completions,
    },
    Command {
        name: "explain",
        summary: "Show why a pod gets no node, or what keeps a node",
        run: inspect::explain,
        completions: inspect::completions,
    },
    Command {
        name: "cost",
        summary: "Show the hourly cost by namespace, workload, group or label, and what is idle",
        run: cost::main,
        completions: cost::completions,
    },
    Command {
        name: "recommend",
        summary: "Rank the changes that would save money, each proved by the planner",
        run: recommend::main,
        completions: recommend::completions,
    },
    Command {
        name: "history",
        summary: "Show what was decided and why: why a node went, or why a pod waited",
        run: history::main,
        completions: history::completions,
    },
    Command {
        name: "ui",
        summary: "Serve one read-only page of nodes, pending pods, cost and history, or save it",
        run: ui::main,
        completions: ui::completions,
    },
    Command {
        name: "snapshot",
        summary: "Save a cluster and its node groups in a file that plan and simulate replay",
        run: inspect::snapshot,
        completions: inspect::completions,
    },
    Command {
        name: "replace",
        summary: "Ask the running autoscaler to replace nodes, with the new ones first",
        run: replace::main,
        completions: replace::completions,
    },
    Command {
        name: "providers",
        summary: "List the cloud providers that are compiled in",
        run: providers::main,
        completions: Vec::new,
    },
    Command {
        name: "schema",
        summary: "Print the schemas of the config, scenario, policy and plan formats",
        run: schema::main,
        completions: schema::completions,
    },
    Command {
        name: "simulate",
        summary: "Play a scenario or a snapshot in a simulated cluster and cloud",
        run: simulate::main,
        completions: simulate::completions,
    },
];

pub fn dispatch(arguments: &[String]) -> Result<()> {
    match arguments.split_first() {
        Some((word, _)) if word == "--version" => {
            print(&format!("bellows {}\n", env!("CARGO_PKG_VERSION")))
        }
        Some((word, [command, ..])) if word == "help" && !command.starts_with('-') => {
            dispatch(&[command.clone(), "--help".to_owned()])
        }
        Some((word, _)) if word == "help" => print(&help::short()),
        Some((word, rest)) if !word.starts_with('-') && !word.is_empty() => {
            let command = COMMANDS.iter().find(|command| command.name == word);
            (command.ok_or_else(|| unknown(word))?.run)(rest)
        }
        _ if !flags::wants_help(arguments) => run::main(arguments),
        _ if arguments.iter().any(|word| word == "-h") => print(&help::short()),
        _ => print(&help::long()),
    }
}

fn unknown(word: &str) -> UsageError {
    let names = COMMANDS.iter().map(|command| command.name);
    let fix = match flags::nearest(word, names.clone()) {
        Some(name) => format!("did you mean `bellows {name}`?"),
        None => format!("the commands are {}", names.collect::<Vec<_>>().join(", ")),
    };
    UsageError(format!("unknown command {word:?}: {fix}"))
}

/// Writes to standard output. Unlike `print!`, it does not panic when a pipe's reader has left.
fn print(text: &str) -> Result<()> {
    Ok(io::stdout().lock().write_all(text.as_bytes())?)
}

/// Writes a line to standard error. If that is closed, the work goes on without it.
pub fn tell(line: &str) {
    drop(writeln!(io::stderr().lock(), "{line}"));
}

fn warn(warning: impl ToString) {
    tell(&format!("warning: {}", bellows_files::printable(&warning.to_string())));
}

/// Reads `--output`.
fn wants_json(format: &str) -> Result<bool, String> {
    match format {
        "text" | "json" => Ok(format == "json"),
        _ => Err(format!("{format:?} is no format; give text or json")),
    }
}

/// A document for `-o json`. JSON allows some characters that a terminal would obey.
fn to_json(document: &impl serde::Serialize) -> Result<String> {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(document)?.chars() {
        if c != '\n' && bellows_files::is_unprintable(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    Ok(text + "\n")
}

fn descheduling_settings(
    cluster: &Kubernetes,
    policy: Policy,
    interval: Duration,
) -> DeschedulingSettings {
    let usage =
        UsageClient::new(cluster, policy.usage_needs().clone(), policy.prometheus().cloned());
    DeschedulingSettings { usage: usage.map(|it| Arc::new(it) as _), interval, policy }
}
