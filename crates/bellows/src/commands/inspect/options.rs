//! The flags of the commands that show a plan, and those that a snapshot carries.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Result;
use bellows_core::Time;
use serde::Serialize;

use crate::commands::to_json;
use crate::config::{self, Config, Name};
use crate::flags::Kind::Text;
use crate::flags::{Action, Given, Table, Topic, UsageError, push, set, topic};

#[derive(Default)]
pub struct Options {
    pub config: Config,
    pub given: Given,
    pub files: Vec<PathBuf>,
    pub at: Option<Time>,
    /// `-n`: that of the object that is named, and of manifests that have none.
    pub subject_namespace: Option<String>,
    /// Keeps what a policy reads of pods, though none is given.
    pub keeps_detail: bool,
    /// Plans a second time, without the files that change the cluster.
    pub shows_difference: bool,
    live: bool,
    json: bool,
    arguments: Vec<String>,
}

type Target = Options;

fn own_flags() -> Topic<Options> {
    topic! { "Input and output":
        "filename" = "", push!(files),
            "A dump, manifest, snapshot or NodeGroups file, a folder of them, or - for standard input.";
        "f" = "", push!(files), "Short for --filename.";
        "live" = "false", set!(live),
            "Put the files on top of the live cluster. Without files, that is read anyway.";
        "n" = "", Action::with(|options: &mut Options, Name(name)| options.subject_namespace = Some(name)),
            "The namespace of the object that you name, and of manifests that have none.";
        "at" = "", Action::parsed(Text, at),
            "Plan for this time, such as 2030-01-31T12:00:00Z. By default now, or when the snapshot was taken.";
        "output" = "text", Action::parsed(Text, output), "text or json.";
        "o" = "", Action::parsed(Text, output), "Short for --output.";
    }
}

fn at(options: &mut Options, text: &str) -> Result<(), String> {
    let invalid = |_| format!("{text:?} is not a time such as 2030-01-31T12:00:00Z");
    text.parse().map(|time| options.at = Some(time)).map_err(invalid)
}

fn output(options: &mut Options, text: &str) -> Result<(), String> {
    crate::commands::wants_json(text).map(|json| options.json = json)
}

const MORE: &str =
    "It takes the autoscaler's flags too (see `bellows --help`), and changes nothing.\n";

pub fn help(usage: &str) -> String {
    Table::new(shown()).help(&format!("{usage}{MORE}"))
}

/// The flags that a command's help lists.
fn shown() -> Vec<Topic<Options>> {
    let cluster = config::cluster_flags().within(|it: &mut Options| &mut it.config.connection);
    vec![own_flags(), cluster]
}

fn topics() -> Vec<Topic<Options>> {
    let within = |topic: Topic<Config>| topic.within(|options: &mut Options| &mut options.config);
    config::topics().into_iter().map(within).chain([own_flags()]).collect()
}

pub fn table() -> Table<Options> {
    Table::new(topics())
}

/// A command's own flags, and those of the shared ones whose names they do not take.
fn joined<Own: 'static>(own: Topic<Own>, shared: Vec<Topic<Options>>) -> Table<(Options, Own)> {
    let names: Vec<_> = own.flags.iter().map(|flag| flag.name).collect();
    let shared = shared.into_iter().map(|mut topic| {
        topic.flags.retain(|flag| !names.contains(&flag.name));
        topic.within(|both: &mut (Options, Own)| &mut both.0)
    });
    let own = own.within(|both: &mut (Options, Own)| &mut both.1);
    Table::new([own].into_iter().chain(shared).collect())
}

pub fn help_with<Own: 'static>(usage: &str, own: Topic<Own>) -> String {
    joined(own, shown()).help(&format!("{usage}{MORE}"))
}

pub fn completions_with<Own: 'static>(own: Topic<Own>) -> Vec<clap::Arg> {
    joined(own, topics()).completions()
}

impl Options {
    /// For a command with flags of its own, which may replace shared ones such as `--output`.
    pub fn parse_with<Own: Default + 'static>(
        arguments: &[String],
        own: Topic<Own>,
    ) -> Result<(Self, Own), UsageError> {
        let names: Vec<_> = own.flags.iter().map(|flag| flag.name).collect();
        let mut both = <(Self, Own)>::default();
        let mut given = joined(own, topics()).parse(arguments, &mut both)?;
        // The shared flags are parsed apart, since a snapshot has them parsed once more.
        let shared = given.values.iter().filter(|(name, _)| !names.contains(name));
        let words: Vec<_> = shared.map(|(name, value)| format!("--{name}={value}")).collect();
        let mut options = Self::parse(&words)?;
        given.warnings.retain(|warning| !options.given.warnings.contains(warning));
        options.given.warnings.extend(given.warnings);
        options.given.operands = given.operands;
        Ok((options, both.1))
    }

    pub fn parse(arguments: &[String]) -> Result<Self, UsageError> {
        let mut options = Self { arguments: arguments.to_vec(), ..Self::default() };
        options.given = table().parse(arguments, &mut options)?;
        options.config.connection.follow_kubectl();
        options.config.complete(&mut options.given)?;
        Ok(options)
    }

    pub fn is_live(&self) -> bool {
        self.live || self.files.is_empty()
    }

    /// The namespace that kubectl would use: that of `-n`, or else of the context.
    pub fn default_namespace(&self) -> Option<String> {
        let of_context = || self.is_live().then(|| self.config.connection.context_namespace())?;
        self.subject_namespace.clone().or_else(of_context)
    }

    /// The flags that bear on the plan, for a snapshot.
    pub fn to_record(&self) -> Vec<String> {
        self.config.to_record(&self.given)
    }

    /// Falls back on a snapshot's flags, where the command line is silent.
    pub fn with_recorded(mut self, recorded: &[String]) -> Result<Self, UsageError> {
        let missing = (self.adopt(recorded))
            .map_err(|error| UsageError(format!("with the snapshot's flags: {error}")))?;
        self.given.warnings.extend(missing.iter().map(|name| {
            format!("the snapshot was taken with --{name}; give that again for the same plan")
        }));
        Ok(self)
    }

    /// The same for any recorded flags. It returns the names of those that it cannot take.
    pub(super) fn adopt(&mut self, recorded: &[String]) -> Result<Vec<String>, UsageError> {
        let deciding = config::deciding_flags();
        let (mut words, mut files, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for flag in recorded {
            match flag.split_once('=').unwrap_or((flag, "")) {
                (name, _) if self.given.has(name) || name.starts_with("grpc-") => {}
                (name, contents) if config::is_outside(name) => files.push((name, contents)),
                (name, value) if deciding.contains(&name) => {
                    words.push(format!("--{name}={value}"))
                }
                (name, _) => missing.push(name.to_owned()),
            }
        }
        let Self { config, mut given, arguments, .. } =
            Self::parse(&[&words[..], &self.arguments].concat())?;
        given.operands = std::mem::take(&mut self.given.operands);
        (self.config, self.given, self.arguments) = (config, given, arguments);
        for (name, contents) in files {
            if self.config.adopt_file(name, contents).is_err() {
                missing.push(name.to_owned());
            }
        }
        Ok(missing)
    }

    pub fn render(&self, document: &(impl Serialize + Display)) -> Result<String> {
        if self.json { to_json(document) } else { Ok(document.to_string()) }
    }
}
