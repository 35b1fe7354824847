//! `bellows simulate`: the real controller, in a cluster and a cloud that exist only in memory.

mod replay;

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bellows_controller::DeschedulingSettings;
use bellows_core::{Filter, duration};
use bellows_inspect::report::unmatched_groups;
use bellows_simulator::{Comparison, Page, Report, Scenario, ScenarioError, Simulation};

use super::progress::Progress;
use super::{print, to_json, warn};
use crate::config::{self, Config};
use crate::flags::Kind::Text;
use crate::flags::{Action, Given, Table, Topic, UsageError, push, set, topic, wants_help};

const USAGE: &str = "Usage: bellows simulate [FILE] [FLAGS]\n\n\
    Plays a scenario or a snapshot on a virtual clock, and prints what was bought and removed, and why.\n\
    Without FILE it plays a built-in one; - is standard input. It connects to nothing.\n\
    The autoscaler's flags (see `bellows --help`) may be given too, after those in the file.\n";

const OWN_GROUPS: &str = "The groups are those in the file; change them there.";

#[derive(Default)]
struct Options {
    autoscaler: Config,
    output: String,
    details: bool,
    files: Vec<String>,
    seed: Option<u32>,
    duration: Option<Duration>,
    example: bool,
    report: Option<PathBuf>,
    compare: Vec<String>,
}

type Target = Options;

fn own_flags() -> Topic<Options> {
    let output = || Action::with(|options: &mut Options, format| options.output = format);
    topic! { "Simulation":
        "filename" = "", push!(files), "A snapshot, or any other file that `plan -f` reads. Beside it, a scenario without nodeGroups plays its faults, workloads and budgets on that cluster.";
        "f" = "", push!(files), "Short for --filename.";
        "at" = "", Action::parsed(Text, |_, _| Ok(())), "When such a cluster starts. By default now, or when the snapshot was taken.";
        "duration" = "", set!(duration), "How long to play. By default as the scenario says, or else 1h.";
        "output" = "text", output(), "text or json.";
        "o" = "", output(), "Short for --output.";
        "details" = "false", set!(details), "Also print each taint, eviction and Kubernetes event.";
        "seed" = "", set!(seed), "Replaces the scenario's seed.";
        "report" = "", set!(report), "Also write the run to this file, as one HTML page.";
        "compare" = "", push!(compare), "A flag for a second run, whose totals are set beside those of the first. May be repeated.";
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
    let extra = config::table().parse(&options.compare, &mut Config::default());
    let extra = extra.context("--compare")?;
    extra.without_operands().context("--compare")?;
    let (_, both) = parse(&with_flags(arguments, &options.compare))?;
    config::check_standard_input(&both)?;
    // Both are set up first, so that a mistake in the second does not wait for the first to run.
    let mut simulations = set_up(&options, &given, &extra, arguments)?;
    for Simulation { scenario, .. } in &mut simulations {
        scenario.seed = options.seed.map_or(scenario.seed, u64::from);
        if let Some(duration) = options.duration {
            let invalid =
                |error: ScenarioError| UsageError(format!("--duration: {}", error.message));
            scenario.set_duration(duration).map_err(invalid)?;
        }
    }
    let names = ["as given".to_owned(), format!("with {}", options.compare.join(" "))];
    let run = |(name, simulation): (String, Simulation)| Ok((name, simulation.run()?));
    let runs =
        names.into_iter().zip(simulations).map(run).collect::<Result<Vec<(String, Report)>>>()?;
    if let Some(path) = &options.report {
        let title = given.operands.first().or(options.files.first());
        let title = title.map_or("the built-in scenario", String::as_str);
        let page = Page { title, runs: &runs }.to_string();
        std::fs::write(path, page).with_context(|| format!("cannot write the report {path:?}"))?;
    }
    print(&render(&options, &runs)?)?;
    let is_safe = runs.iter().all(|(_, report)| report.violations.is_empty());
    ensure!(is_safe, "a safety rule was broken; please report that, with the input");
    Ok(())
}

fn render(options: &Options, runs: &[(String, Report)]) -> Result<String> {
    let report = &runs[0].1;
    let comparison =
        runs.get(1).map(|(_, second)| Comparison::new(report, second, &options.compare));
    if options.output == "json" {
        return comparison.map_or_else(|| to_json(report), |it| to_json(&it));
    }
    let table = comparison.map(|it| format!("\n{it}")).unwrap_or_default();
    Ok(if options.details { format!("{report:#}{table}") } else { format!("{report}{table}") })
}

pub fn completions() -> Vec<clap::Arg> {
    table().completions()
}

fn table() -> Table<Options> {
    let within =
        |topic: Topic<Config>| topic.within(|options: &mut Options| &mut options.autoscaler);
    Table::new(config::topics().into_iter().map(within).chain([own_flags()]).collect())
}

fn parse(arguments: &[String]) -> Result<(Options, Given), UsageError> {
    let mut options = Options::default();
    let given = table().parse(arguments, &mut options)?;
    Ok((options, given))
}

/// Adds flags to a command line, before the `--` that would make operands of them.
fn with_flags(arguments: &[String], more: &[String]) -> Vec<String> {
    let end = arguments.iter().position(|word| word == "--").unwrap_or(arguments.len());
    [&arguments[..end], more, &arguments[end..]].concat()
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

/// One simulation as given, and one more with the flags to compare, if there are any.
fn set_up(
    options: &Options,
    given: &Given,
    extra: &Given,
    arguments: &[String],
) -> Result<Vec<Simulation>> {
    let inputs = replay::Inputs::sort(&given.operands, &options.files);
    let is_replay = !inputs.cluster.is_empty();
    // The report would show the first run's figures under this flag's name.
    let is_idle = |flag: &&str| extra.has(flag) && !(is_replay && *flag == "nodes");
    if let Some(flag) = config::PROVIDER_FLAGS.into_iter().find(is_idle) {
        Err(UsageError(format!("--compare: --{flag} has no effect here. {OWN_GROUPS}")))?;
    }
    if is_replay {
        return replay::set_up(&inputs, given, &options.compare);
    }
    if given.has("at") {
        Err(UsageError("--at goes with a snapshot or -f, not with a scenario".into()))?;
    }
    let scenario = read(&inputs.scenarios)?;
    let mut simulations = vec![of_scenario(scenario.clone(), arguments)?];
    if !options.compare.is_empty() {
        simulations.push(of_scenario(scenario, &with_flags(arguments, &options.compare))?);
    }
    Ok(simulations)
}

fn of_scenario(scenario: Scenario, arguments: &[String]) -> Result<Simulation> {
    let own = Config::parse(&scenario.flags).and_then(|(_, given)| Ok(given.without_operands()?));
    own.map_err(|error| scenario.flags_error(error.to_string()))?;
    let (mut options, mut given) = parse(&[&scenario.flags, arguments].concat())?;
    options.autoscaler.complete(&mut given)?;
    if given.has("nodes") {
        given.warnings.push(format!("--nodes has no effect on a scenario. {OWN_GROUPS}"));
    }
    let planner = &options.autoscaler.controller.planner;
    given.warnings.extend(unmatched_groups(planner, scenario.group_names()));
    given.warnings.iter().for_each(warn);
    let mut simulation = Simulation::new(scenario);
    configure(&mut simulation, options.autoscaler, &[])?;
    simulation.descheduling.iter().flat_map(|it| it.policy.warnings()).for_each(warn);
    Ok(simulation)
}

fn configure(
    simulation: &mut Simulation,
    config: Config,
    filters: &[Box<dyn Filter>],
) -> Result<()> {
    let interval = config.descheduling_interval;
    simulation.descheduling =
        config.policy()?.map(|policy| DeschedulingSettings { policy, interval, usage: None });
    simulation.profiles = config.profiles(filters)?;
    simulation.comparator = config.generic_comparator();
    simulation.settings = config.controller;
    simulation.progress = Some(Arc::new(progress()));
    Ok(())
}

fn progress() -> impl Fn(Duration) + Send + Sync {
    let progress = Progress::new();
    let whole = |time: Duration| duration::format(Duration::from_secs(time.as_secs()));
    move |simulated| progress.show(|| format!("simulated {} so far", whole(simulated)))
}
