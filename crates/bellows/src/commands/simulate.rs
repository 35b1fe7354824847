//! `bellows simulate`: the real controller, in a cluster and a cloud that exist only in memory.

use std::fs::File;
use std::io;

use anyhow::{Context, Result, ensure};
use bellows_simulator::{Report, Scenario, Simulation};

use super::print;
use crate::config::{self, Config};
use crate::flags::{Action, Given, Table, Topic, UsageError, set, topic, wants_help};

const USAGE: &str = "Usage: bellows simulate [FILE] [FLAGS]\n\n\
    Plays a scenario on a virtual clock, and prints what was bought and removed, and why.\n\
    Without FILE it plays a built-in one; - is standard input. It connects to nothing.\n\
    The autoscaler's flags (see `bellows --help`) may be given too, after those in the scenario.\n";

#[derive(Default)]
struct Options {
    autoscaler: Config,
    output: String,
    details: bool,
    seed: u32,
    example: bool,
}

type Target = Options;

fn own_flags() -> Topic<Options> {
    let output = || Action::with(|options: &mut Options, format| options.output = format);
    topic! { "Simulation":
        "output" = "text", output(), "text or json.";
        "o" = "", output(), "Short for --output.";
        "details" = "false", set!(details), "Also print each taint, eviction and Kubernetes event.";
        "seed" = "", set!(seed), "Replaces the scenario's seed.";
        "example" = "false", set!(example), "Print the built-in scenario, to start your own from.";
    }
}

pub fn main(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&Table::new(vec![own_flags()]).help(USAGE));
    }
    let (options, given) = parse(arguments)?;
    if options.example {
        return print(Scenario::BUILT_IN);
    }
    if !["text", "json"].contains(&options.output.as_str()) {
        let format = &options.output;
        return Err(
            UsageError(format!("--output: {format:?} is no format; give text or json")).into()
        );
    }
    let report = simulate(read(&given.operands)?, arguments)?;
    print(&match options.output.as_str() {
        "json" => serde_json::to_string_pretty(&report)? + "\n",
        _ if options.details => format!("{report:#}"),
        _ => report.to_string(),
    })?;
    ensure!(report.violations.is_empty(), "a safety rule was broken; please report this scenario");
    Ok(())
}

fn parse(arguments: &[String]) -> Result<(Options, Given), UsageError> {
    let within =
        |topic: Topic<Config>| topic.within(|options: &mut Options| &mut options.autoscaler);
    let topics = config::topics().into_iter().map(within).chain([own_flags()]);
    let mut options = Options::default();
    let given = Table::new(topics.collect()).parse(arguments, &mut options)?;
    Ok((options, given))
}

fn read(operands: &[String]) -> Result<Scenario> {
    Ok(match operands {
        [] => Scenario::parse("the built-in scenario", Scenario::BUILT_IN.as_bytes())?,
        [path] if path == "-" => Scenario::parse("standard input", io::stdin().lock())?,
        [path] => {
            let file =
                File::open(path).with_context(|| format!("cannot read the scenario {path:?}"))?;
            Scenario::parse(path, file)?
        }
        [_, extra, ..] => {
            Err(UsageError(format!("unexpected argument {extra:?}: give one scenario")))?
        }
    })
}

fn simulate(mut scenario: Scenario, arguments: &[String]) -> Result<Report> {
    let own = Config::parse(&scenario.flags).and_then(|(_, given)| Ok(given.without_operands()?));
    own.map_err(|error| scenario.flags_error(error.to_string()))?;
    let (mut options, mut given) = parse(&[&scenario.flags, arguments].concat())?;
    options.autoscaler.complete(&mut given)?;
    for warning in &given.warnings {
        eprintln!("warning: {warning}");
    }
    if given.has("seed") {
        scenario.seed = options.seed.into();
    }
    let config = options.autoscaler;
    let mut simulation = Simulation::new(scenario);
    simulation.profiles = config::load_profiles(&config.scheduler_files, &[])?;
    simulation.comparator = config.generic_comparator();
    simulation.settings = config.controller;
    Ok(simulation.run()?)
}
