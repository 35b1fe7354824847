//! Starts a simulation from the files that `plan` reads.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bellows_files::Document;
use bellows_inspect::limit_groups;
use bellows_simulator::{Capture, Scenario, Simulation};

use super::{configure, own_flags};
use crate::commands::inspect::{self, Study};
use crate::commands::{tell, warn};
use crate::config::Config;
use crate::flags::{Given, UsageError};

/// The files of a command line, by what they hold.
pub struct Inputs {
    /// Those that `plan` reads too.
    pub cluster: Vec<String>,
    pub scenarios: Vec<String>,
}

impl Inputs {
    /// A pipe can be read only once, so it is a scenario as an operand, and a cluster after `-f`.
    pub fn sort(operands: &[String], files: &[String]) -> Self {
        let mut inputs = Self { cluster: Vec::new(), scenarios: Vec::new() };
        let given = operands.iter().map(|it| (it, true)).chain(files.iter().map(|it| (it, false)));
        for (path, is_operand) in given {
            let is_scenario = begins_with_scenario(path.as_ref());
            match is_scenario.unwrap_or(is_operand) {
                true => inputs.scenarios.push(path.clone()),
                false => inputs.cluster.push(path.clone()),
            }
        }
        inputs
    }

    fn scenario(&self) -> Result<Option<Document>> {
        Ok(match &self.scenarios[..] {
            [] => None,
            [path] => Some(Document::read(path.as_ref())?),
            [_, extra, ..] => Err(UsageError(format!("{extra:?} is a second scenario: give one")))?,
        })
    }
}

/// `None` if that cannot be told.
fn begins_with_scenario(path: &Path) -> Option<bool> {
    let mut answer = None;
    let stop_at_first = |first: Document| {
        answer = Some(first.text("kind")).filter(|it| !it.is_empty()).map(|it| it == "Scenario");
        Err(bellows_files::Error::default())
    };
    // Whoever reads it in earnest reports what is wrong with it.
    if path != "-" && path.is_file() {
        drop(bellows_files::read_objects(path, stop_at_first));
    }
    answer
}

/// A scenario's flags, which those of the command line outrank.
fn flags_of(scenario: &Document) -> Result<Vec<String>> {
    let flags: Vec<String> = scenario.pick("flags")?.unwrap_or_default();
    let parsed = Config::parse(&flags).and_then(|(_, given)| Ok(given.without_operands()?));
    parsed.map_err(|error| scenario.error("flags", error.to_string()))?;
    Ok(flags)
}

/// One simulation as given, and one more with the flags to compare, if there are any.
pub fn set_up(inputs: &Inputs, given: &Given, compare: &[String]) -> Result<Vec<Simulation>> {
    let own: Vec<_> = own_flags().flags.iter().map(|flag| flag.name).collect();
    let flags = given.values.iter().filter(|(name, _)| *name == "at" || !own.contains(name));
    let scenario = inputs.scenario()?;
    let mut words = scenario.as_ref().map(flags_of).transpose()?.unwrap_or_default();
    words.extend(inputs.cluster.iter().map(|path| format!("--filename={path}")));
    words.extend(flags.map(|(name, value)| format!("--{name}={value}")));

    let mut first = inspect::Options::parse(&words)?;
    first.keeps_detail = !compare.is_empty();
    let Study { options, world, cloud, provider, state, answers, recording, plan, .. } =
        Study::without_logs(first, false)?;
    for assumption in &world.assumptions {
        tell(&format!("assumed: {}", bellows_files::printable(assumption)));
    }
    let mut compared = None;
    if !compare.is_empty() {
        let second = inspect::Options::parse(&[&words, compare].concat())?;
        let second = second.with_recorded(&recording.flags)?;
        let is_new = |warning: &&String| !options.given.warnings.contains(warning);
        second.given.warnings.iter().filter(is_new).for_each(warn);
        // The first run's come first, and are in the cloud already.
        let limits = &second.config.provider.groups[options.config.provider.groups.len()..];
        let mut cloud = cloud.clone();
        if let Some(complaint) = limit_groups(&mut cloud, limits).first() {
            Err(UsageError(format!("--compare: {complaint}")))?;
        }
        compared = Some((second.config, cloud));
    }
    let simulate = |(config, cloud)| {
        let capture = Arc::new(Capture {
            objects: world.objects().cloned().collect(),
            cloud,
            state: state.clone(),
            plan: plan.clone(),
            answers: answers.clone(),
            template_processors: provider.template_processors.clone(),
            filters: bellows_builder::filters,
        });
        let mut simulation = Simulation::replay(Arc::clone(&capture));
        if let Some(scenario) = &scenario {
            simulation.scenario = Scenario::on_capture(scenario, &capture)?;
        }
        configure(&mut simulation, config, &bellows_builder::filters())?;
        simulation.profiles = simulation.profiles.for_version(&recording.kubernetes_version);
        simulation.comparator = recording.provider.provider(None, simulation.comparator).comparator;
        Ok(simulation)
    };
    [(options.config, cloud)].into_iter().chain(compared).map(simulate).collect()
}
