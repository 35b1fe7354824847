//! `bellows schema`: the formats of Bellows' files, for editors and code generators.

use anyhow::Result;
use bellows_descheduler::Policy;
use bellows_inspect::cost::CostDocument;
use bellows_inspect::recommend::RecommendationsDocument;
use bellows_inspect::report::PlanDocument;
use bellows_schema::{Dialect, Format, Gates, Role};
use bellows_simulator::Scenario;
use clap::Arg;

use super::history::HistoryDocument;
use super::print;
use super::ui::Overview;
use crate::config::ConfigFile;
use crate::flags::Kind::Text;
use crate::flags::{Action, Gate, Table, UsageError, topic, wants_help};

const USAGE: &str = "Usage: bellows schema [config|scenario|policy|plan|cost|history|recommendations|overview] [FLAGS]\n\n\
    Prints the schema of one format, or of all, as JSON. Use json-schema for editors, and OpenAPI\n\
    to generate clients; no generator has been tried. A schema lets unknown fields pass, so only\n\
    `bellows check` finds a misspelt one. An enum that may grow has its values in x-extensible-enum,\n\
    and one that will not in x-closed-enum.\n";

const FORMATS: [Format; 8] = [
    Format::of::<ConfigFile>("config", "Config", Role::LenientInput),
    Format::of::<Scenario>("scenario", "Scenario", Role::LenientInput),
    Format::of::<Policy>("policy", "DeschedulerPolicy", Role::Input),
    Format::of::<PlanDocument>("plan", "Plan", Role::Output),
    Format::of::<CostDocument>("cost", "Cost", Role::Output),
    Format::of::<HistoryDocument>("history", "History", Role::Output),
    Format::of::<RecommendationsDocument>("recommendations", "Recommendations", Role::Output),
    Format::of::<Overview>("overview", "Overview", Role::Output),
];
const ALPHA_GATES: [&str; 1] = ["EvictionsInBackground"];
const ENUMS_GATE: &str = "OpenAPIEnums";
const ALL_ALPHA: &str = "AllAlpha";

#[derive(Default)]
struct Options {
    dialect: Dialect,
    gates: Vec<Gate>,
}

fn table() -> Table<Options> {
    let gates = Action::each(|options: &mut Options, gates: Vec<Gate>| options.gates.extend(gates));
    Table::new(vec![topic! { "Flags":
        "output" = "openapi-v2", Action::parsed(Text, dialect), "openapi-v2, openapi-v3 or json-schema.";
        "o" = "", Action::parsed(Text, dialect), "Short for --output.";
        "feature-gates" = "", gates,
            "`NAME=BOOL,...`. OpenAPIEnums lists the values of closed enums. An alpha gate, or AllAlpha, shows what it adds.";
    }])
}

fn dialect(options: &mut Options, text: &str) -> Result<(), String> {
    options.dialect = match text {
        "openapi-v2" => Dialect::OpenApi2,
        "openapi-v3" => Dialect::OpenApi3,
        "json-schema" => Dialect::JsonSchema,
        _ => return Err(format!("{text:?} is not openapi-v2, openapi-v3 or json-schema")),
    };
    Ok(())
}

pub fn main(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&table().help(USAGE));
    }
    let mut options = Options::default();
    let given = table().parse(arguments, &mut options)?;
    let (formats, gates) = (formats(&given.operands)?, gates(&options.gates)?);
    print(&format!("{:#}\n", bellows_schema::publish(&formats, options.dialect, &gates)?))
}

pub fn completions() -> Vec<Arg> {
    let mut all = table().completions();
    all.push(Arg::new("format").value_parser(FORMATS.map(|format| format.name)));
    all
}

fn formats(names: &[String]) -> Result<Vec<Format>, UsageError> {
    let known = FORMATS.map(|format| format.name);
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(UsageError(format!("unknown format {name:?}: there are {}", known.join(", "))));
    }
    let is_named = |format: &Format| names.is_empty() || names.iter().any(|it| it == format.name);
    Ok(FORMATS.into_iter().filter(is_named).collect())
}

fn gates(given: &[Gate]) -> Result<Gates, UsageError> {
    let known = [&[ENUMS_GATE, ALL_ALPHA][..], &ALPHA_GATES].concat();
    if let Some(Gate { name, .. }) = given.iter().find(|it| !known.contains(&it.name.as_str())) {
        let known = known.join(", ");
        return Err(UsageError(format!(
            "--feature-gates: unknown gate {name:?}; there are {known}"
        )));
    }
    let setting = |name: &str| given.iter().rfind(|gate| gate.name == name).map(|gate| gate.on);
    let is_on = |name: &&str| setting(name).or(setting(ALL_ALPHA)).unwrap_or(false);
    Ok(Gates {
        enums: setting(ENUMS_GATE).unwrap_or(false),
        alpha: ALPHA_GATES.into_iter().filter(is_on).collect(),
    })
}
