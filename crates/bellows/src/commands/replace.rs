//! `bellows replace`: asks the running autoscaler to replace nodes, by annotating them.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use bellows_cluster::{Connection, Kubernetes, Reporting};
use bellows_core::cluster::{Cluster, ClusterError};
use bellows_core::{Node, keys};
use bellows_files::printable;

use super::{print, warn};
use crate::config::cluster_flags;
use crate::flags::{Action, Table, UsageError, push, set, topic, wants_help};

const USAGE: &str = "Usage: bellows replace NODE... [FLAGS]\n\
    \x20      bellows replace -l SELECTOR [FLAGS]\n\n\
    Sets the annotation bellows/replace=true on nodes, and does not wait. The running autoscaler\n\
    then makes room for their pods, drains them and deletes them, as its budgets and windows allow.\n";
/// Each node takes two calls, one after the other.
const CALLS_A_SECOND: f64 = 50.0;

#[derive(Default)]
struct Options {
    connection: Connection,
    selectors: Vec<String>,
    cancel: bool,
    dry_run: bool,
}

type Target = Options;

enum Choice {
    Names(BTreeSet<String>),
    Selector(String),
}

fn table() -> Table<Options> {
    Table::new(vec![
        topic! { "Flags":
            "selector" = "", push!(selectors),
                "A label selector, as in kubectl, in place of names. A node must match every one given.";
            "l" = "", push!(selectors), "Short for --selector.";
            "n" = "", Action::with(|_: &mut Options, _: String| ()), "Has no effect, as with kubectl: nodes have no namespace.";
        "cancel" = "false", set!(cancel), "Remove the annotation. A drain that has begun goes on.";
            "dry-run" = "false", set!(dry_run), "Print what would change, and change nothing.";
        },
        cluster_flags().within(|options: &mut Options| &mut options.connection),
    ])
}

pub fn completions() -> Vec<clap::Arg> {
    table().completions()
}

pub fn main(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&table().help(USAGE));
    }
    let mut options = Options::default();
    let given = table().parse(arguments, &mut options)?;
    // The only warning is of `--cancel false` and the like, which would do the opposite.
    given.warnings.into_iter().next().map_or(Ok(()), |warning| Err(UsageError(warning)))?;
    let choice = Choice::new(&given.operands, &options.selectors)?;
    options.connection.follow_kubectl();
    options.connection.qps = CALLS_A_SECOND;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(annotate(&choice, &options));
    runtime.shutdown_background();
    result
}

impl Choice {
    fn new(operands: &[String], selectors: &[String]) -> Result<Self, UsageError> {
        let problem = match (operands, selectors) {
            ([], []) => "name the nodes to replace, or give -l SELECTOR",
            ([], _) if selectors.iter().any(|it| it.trim().is_empty()) => {
                "the selector is empty, and would match every node: write one such as -l pool=general"
            }
            ([], _) => return Ok(Self::Selector(selectors.join(","))),
            (_, []) => {
                return operands
                    .iter()
                    .map(|it| name(it))
                    .collect::<Result<_, _>>()
                    .map(Self::Names);
            }
            _ => "give either the names of nodes or -l SELECTOR, and not both",
        };
        Err(UsageError(problem.to_owned()))
    }

    /// Finds all of them before any is changed, so that a misspelt name changes none.
    async fn find(&self, cluster: &Kubernetes) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        match self {
            Self::Selector(selector) => {
                nodes = cluster.select_nodes(selector).await?;
                ensure!(!nodes.is_empty(), "no node matches the selector {selector:?}");
            }
            Self::Names(names) => {
                for name in names {
                    let node = cluster.node(name).await.map_err(|error| match error {
                        ClusterError::Gone(_) => {
                            anyhow!("there is no node {name:?}, so none was changed")
                        }
                        error => error.into(),
                    })?;
                    nodes.push(Arc::unwrap_or_clone(node));
                }
            }
        }
        Ok(nodes)
    }
}

/// `kubectl get -o name` writes `node/NAME`.
fn name(word: &str) -> Result<String, UsageError> {
    let name = word.strip_prefix("node/").unwrap_or(word);
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
    let invalid = || UsageError(format!("{word:?} is not a node's name; a selector follows -l"));
    is_valid.then(|| name.to_owned()).ok_or_else(invalid)
}

async fn annotate(choice: &Choice, options: &Options) -> Result<()> {
    let Options { connection, cancel, dry_run, .. } = options;
    let cluster = Kubernetes::connect(connection, Reporting::default())?;
    let (value, changed, unchanged) = match cancel {
        true => (None, "request withdrawn", "no replacement was requested"),
        false => (Some("true"), "replacement requested", "replacement was requested already"),
    };
    let mut lines = String::new();
    let result = async {
        for node in choice.find(&cluster).await? {
            let outcome = if node.annotations.get(keys::REPLACE) == value {
                unchanged
            } else if *dry_run {
                changed
            } else {
                match cluster.annotate_node(&node, keys::REPLACE, value).await {
                    Err(ClusterError::Gone(_)) => "it has gone already",
                    result => result
                        .map(|()| changed)
                        .with_context(|| format!("stopped at node {}", node.name))?,
                }
            };
            let note = if *dry_run { " (dry run)" } else { "" };
            lines += &format!("node/{}: {outcome}{note}\n", printable(&node.name));
            caveat(&node, *cancel)
                .into_iter()
                .for_each(|it| warn(format!("node {} {it}", node.name)));
        }
        Ok(())
    };
    // Printed last, so that a closed pipe leaves no node out.
    let result: Result<()> = result.await;
    result.and(print(&lines))
}

/// Why the annotation will not have the effect that is expected of it.
fn caveat(node: &Node, cancel: bool) -> Option<String> {
    let mut guards = [keys::SCALE_DOWN_DISABLED, keys::DO_NOT_DISRUPT].into_iter();
    if node.is_leaving() {
        Some("is being removed already, and that goes on".to_owned())
    } else if cancel {
        None
    } else if node.is_control_plane() {
        Some("runs the control plane, and is never replaced".to_owned())
    } else {
        let key = guards.find(|key| node.annotations.get(key) == Some("true"))?;
        Some(format!("is not replaced while it has the annotation {key}"))
    }
}
