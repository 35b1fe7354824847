//! `bellows cost`: the plan's bill, split.

use anyhow::Result;
use bellows_inspect::cost::{By, CostDocument};

use super::inspect::{Options, Study, completions_with, help_with};
use super::{print, to_json};
use crate::flags::Kind::Text;
use crate::flags::{Action, Topic, topic, wants_help};

const USAGE: &str = "Usage: bellows cost [--by WHAT] [-f FILE]... [FLAGS]\n\n\
    Shows what the node groups cost an hour, and who asks for it. The parts and what is idle\n\
    add up to the bill, which is that of `bellows plan` and of the metric hourly_cost.\n\n\
    A node's price is spread over its CPU, memory and GPUs or other accelerators, in the ratio\n\
    of their list prices. A pod pays for the share of each that it requests, whatever it uses.\n\
    DaemonSet pods pay too; pending and finished pods do not. What no pod requests is idle, as\n\
    are machines that have no node yet. Nodes in no group have no price, and are left out.\n\n";

#[derive(Default)]
struct Own {
    by: By,
    format: Format,
}

#[derive(Default)]
enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

fn flags() -> Topic<Own> {
    topic! { "Cost":
        "by" = "namespace", Action::parsed(Text, by),
            "namespace, workload, group, or label=KEY for the values of a pod label.";
        "output" = "text", Action::parsed(Text, format),
            "text, json, or csv with a row for each part and for what is idle in each group.";
        "o" = "", Action::parsed(Text, format), "Short for --output.";
    }
}

fn by(own: &mut Own, text: &str) -> Result<(), String> {
    own.by = match (text, text.strip_prefix("label=")) {
        ("namespace" | "namespaces" | "ns", _) => By::Namespace,
        ("workload" | "workloads", _) => By::Workload,
        ("group" | "groups", _) => By::Group,
        (_, Some(key)) if !key.is_empty() && !key.contains(['=', ',']) => By::Label(key.into()),
        _ => return Err(format!("{text:?} is not namespace, workload, group or label=KEY")),
    };
    Ok(())
}

fn format(own: &mut Own, text: &str) -> Result<(), String> {
    own.format = match text {
        "text" => Format::Text,
        "json" => Format::Json,
        "csv" => Format::Csv,
        _ => return Err(format!("{text:?} is no format; give text, json or csv")),
    };
    Ok(())
}

pub fn completions() -> Vec<clap::Arg> {
    completions_with(flags())
}

pub fn main(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&help_with(USAGE, flags()));
    }
    let (options, own) = Options::parse_with(arguments, flags())?;
    options.given.without_operands()?;
    let study = Study::make(options, false)?;
    let cost = CostDocument::new(&study.snapshot, &study.plan, &own.by, &study.world.assumptions);
    print(&match own.format {
        Format::Text => cost.to_string(),
        Format::Json => to_json(&cost)?,
        Format::Csv => cost.to_csv()?,
    })
}
