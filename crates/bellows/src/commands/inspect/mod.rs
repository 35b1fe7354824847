//! `bellows plan`, `explain` and `snapshot`: three views of one plan. They write nothing.

mod options;
mod replan;
mod study;

use std::io::{self, BufWriter};

use anyhow::Result;
use bellows_inspect::report::{PlanDocument, kinds_named};
use bellows_scheduling::Snapshot;

use super::print;
use crate::flags::{UsageError, wants_help};
pub(super) use options::{Options, completions_with, help_with};
pub(super) use study::Study;

const PLAN: &str = "Usage: bellows plan [-f FILE]... [FLAGS]\n\n\
    Shows what the autoscaler would add, remove, replace and evict now, why, and the cost.\n";
const EXPLAIN: &str = "Usage: bellows explain KIND/[NAMESPACE/]NAME [-f FILE]... [FLAGS]\n\n\
    Shows what stands between a pod and a new node, or what keeps a node.\n\
    KIND is pod, node, provisioningrequest, podgroup, capacitybuffer or capacityquota.\n";
const SNAPSHOT: &str = "Usage: bellows snapshot [-f FILE]... [FLAGS] > FILE\n\n\
    Saves all that a plan depends on, as JSON, for `plan` and `simulate` to replay.\n\
    It holds no environment values, commands or secrets.\n";

pub fn completions() -> Vec<clap::Arg> {
    options::table().completions()
}

pub fn plan(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&options::help(PLAN));
    }
    let options = Options::parse(arguments)?;
    options.given.without_operands()?;
    let study = Study::make(options, false)?;
    print(&study.options.render(&PlanDocument::new(
        &study.plan,
        study.pass.as_ref(),
        &study.world.assumptions,
    ))?)
}

pub fn explain(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&options::help(EXPLAIN));
    }
    let options = Options::parse(arguments)?;
    let subject = options.given.operands.join("/");
    let (kind, name) = subject.split_once('/').unwrap_or_default();
    let kinds = kinds_named(kind);
    let explain: &dyn Fn(&PlanDocument, &str, &Snapshot) -> _ = match kind {
        "pod" | "pods" | "po" => &PlanDocument::explain_pod,
        "node" | "nodes" | "no" => &PlanDocument::explain_node,
        _ if !kinds.is_empty() => {
            &|plan, name, snapshot| plan.explain_object(&kinds, name, snapshot)
        }
        _ => Err(UsageError(
            "say what to explain: pod/NAME, pod/NAMESPACE/NAME or node/NAME, or likewise a \
             provisioningrequest, podgroup, capacitybuffer or capacityquota"
                .into(),
        ))?,
    };
    let study = Study::make(options, false)?;
    let document = PlanDocument::new(&study.plan, study.pass.as_ref(), &study.world.assumptions);
    print(&study.options.render(&explain(&document, name, &study.snapshot)?)?)
}

pub fn snapshot(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&options::help(SNAPSHOT));
    }
    let options = Options::parse(arguments)?;
    options.given.without_operands()?;
    let Study { recording, world, .. } = Study::make(options, true)?;
    Ok(world.save(recording, &mut BufWriter::new(io::stdout().lock()))?)
}
