//! `bellows -h`, which fits a screen, and `bellows --help`, which has every flag.

use super::COMMANDS;
use crate::config;

const MAIN_FLAGS: [(&str, &str); 10] = [
    ("cloud-provider", "One of those that `bellows providers` lists"),
    ("nodes", "A node group, as MIN:MAX:NAME; repeatable"),
    ("node-group-auto-discovery", "A rule that finds node groups"),
    ("expander", "How to choose a group, such as by price"),
    ("consolidation", "Replace nodes with fewer or cheaper ones"),
    ("scale-down-unneeded-time", "How long a node is unneeded before it goes"),
    ("scale-down-utilization-threshold", "Only a node that is used less may go"),
    ("config", "A file of prices, budgets and windows"),
    ("dry-run", "Log each decision, and change nothing"),
    ("kubeconfig", "The cluster's credentials, outside a pod"),
];

const EXAMPLES: [(&str, &str); 5] = [
    ("Watch a simulated cluster scale; this needs no cluster", "simulate"),
    ("What would happen in my cluster now?", "plan"),
    ("Why is this pod pending?", "explain pod/web-0 -n shop"),
    ("Why is this node still here?", "explain node/worker-3"),
    (
        "Try it beside another autoscaler",
        "--dry-run --kubeconfig=FILE --cloud-provider=aws --nodes=0:10:workers",
    ),
];

pub fn short() -> String {
    format!(
        "{}\nMain flags, with their defaults:\n{}\nExamples:\n{}\n\
         `bellows --help` lists every flag, and `bellows COMMAND --help` those of a command.\n",
        overview(),
        config::table().summary(&MAIN_FLAGS),
        examples("bellows", &EXAMPLES),
    )
}

pub fn long() -> String {
    config::table().help(&overview())
}

/// For `kubectl bellows`, which cannot run the autoscaler.
pub fn plugin() -> String {
    format!(
        "Ask Bellows, the node autoscaler, about a cluster.\n\n\
         Usage: kubectl bellows COMMAND [--context NAME] [-n NAMESPACE] [FLAGS]\n\n\
         Commands:\n{}\nExamples:\n{}",
        commands(),
        examples("kubectl bellows", &EXAMPLES[1..4]),
    )
}

fn overview() -> String {
    format!(
        "Bellows is a Kubernetes node autoscaler.\n\n\
         Usage: bellows [FLAGS]          run the autoscaler, on Cluster Autoscaler's flags\n\
         \x20      bellows COMMAND [FLAGS]\n\
         \x20      bellows --version\n\n\
         Commands:\n{}",
        commands()
    )
}

fn commands() -> String {
    COMMANDS.iter().map(|command| format!("  {:<13}{}\n", command.name, command.summary)).collect()
}

fn examples(program: &str, examples: &[(&str, &str)]) -> String {
    examples.iter().map(|(why, words)| format!("  # {why}\n  {program} {words}\n")).collect()
}
