//! The settings that decide, as a snapshot records them and the autoscaler publishes them.
//!
//! Each flag is `name=value`. One that names a file has the file's contents as JSON in place of the
//! path, or no value at all, and one that names a server has no value. So whoever takes them on
//! opens no file and calls no server.

use std::path::Path;

use anyhow::Result;
use bellows_descheduler::Policy;
use bellows_files::Document;
use bellows_scheduling::Profiles;

use super::{Config, FILE_FLAGS, allow_list, deciding_flags, file};
use crate::flags::Given;

const POLICY: &str = "policy-config-file";
const SCHEDULER: &str = "scheduler-config-file";

/// What recorded flags stand in for the files of [`FILE_FLAGS`].
#[derive(Debug, Default)]
pub(super) struct RecordedFiles {
    config: Option<String>,
    schedulers: Vec<String>,
    policy: Option<String>,
}

/// Whether the flag's value names a file or a server.
pub fn is_outside(flag: &str) -> bool {
    FILE_FLAGS.contains(&flag) || flag.starts_with("grpc-expander-")
}

fn record(given: &Given, contents: impl Fn(&str, &Path) -> Option<String>) -> Vec<String> {
    let deciding = deciding_flags();
    let flags = given.values.iter().filter(|(name, _)| deciding.contains(name));
    let word = |(name, value): &(&str, String)| match is_outside(name) {
        false => Some(format!("{name}={value}")),
        true if value.is_empty() => None,
        true => match FILE_FLAGS.contains(name).then(|| contents(name, Path::new(value))).flatten()
        {
            Some(contents) => Some(format!("{name}={contents}")),
            None => Some((*name).to_owned()),
        },
    };
    flags.filter_map(word).collect()
}

impl Config {
    /// For a snapshot: no file that the user gave, and no policy, which needs more of each pod.
    pub fn to_record(&self, given: &Given) -> Vec<String> {
        let RecordedFiles { config, schedulers, policy } = &self.recorded;
        let mut flags = record(given, |_, _| None);
        flags.extend(config.iter().map(|it| format!("config={it}")));
        flags.extend(schedulers.iter().map(|it| format!("{SCHEDULER}={it}")));
        flags.extend(policy.iter().map(|_| POLICY.to_owned()));
        flags
    }

    /// For the status ConfigMap, with what the allow-list lets through of each file.
    pub fn to_publish(&self, given: &Given) -> Vec<String> {
        // A field that a policy does not know may hold anything, anywhere.
        let is_plain = self.policy().is_ok_and(|it| it.is_none_or(|it| it.warnings().is_empty()));
        record(given, |flag, path| {
            let document = Document::read(path).ok().filter(|_| is_plain || flag != POLICY)?;
            Some(allow_list::apply(flag, &document))
        })
    }

    /// Takes on the recorded contents of a file. They pass the allow-list again, whoever wrote them.
    pub fn adopt_file(&mut self, flag: &str, contents: &str) -> Result<()> {
        let name = format!("the recorded --{flag}");
        let text = allow_list::apply(flag, &Document::parse(&name, contents)?);
        match flag {
            POLICY => {
                Policy::parse(&name, &text)?;
                self.recorded.policy = Some(text);
            }
            SCHEDULER => {
                let all = [&self.recorded.schedulers[..], &[text]].concat();
                parse_profiles(&all)?;
                self.recorded.schedulers = all;
            }
            _ => {
                let mut planner = self.controller.planner.clone();
                file::apply_document(&Document::parse(&name, &text)?, &mut planner)?;
                (self.controller.planner, self.recorded.config) = (planner, Some(text));
            }
        }
        Ok(())
    }

    /// Whether a recorded scheduler has extenders, which cannot be asked.
    pub fn lacks_extenders(&self) -> bool {
        let has_extenders = |text: &String| {
            serde_json::from_str(text)
                .is_ok_and(|it: serde_json::Value| it["extenders"][0].is_object())
        };
        self.recorded.schedulers.iter().any(has_extenders)
    }
}

impl RecordedFiles {
    pub(super) fn policy(&self) -> Result<Option<Policy>> {
        let parse = |text: &String| Policy::parse(&format!("the recorded --{POLICY}"), text);
        Ok(self.policy.as_ref().map(parse).transpose()?)
    }

    pub(super) fn profiles(&self) -> Option<Result<Profiles>> {
        (!self.schedulers.is_empty()).then(|| parse_profiles(&self.schedulers))
    }
}

fn parse_profiles(texts: &[String]) -> Result<Profiles> {
    let name = format!("the recorded --{SCHEDULER}");
    let files: Vec<_> = texts.iter().map(|text| (name.clone(), text.clone())).collect();
    let filters = bellows_builder::filters();
    Ok(Profiles::parse(&files, &Vec::from_iter(filters.iter().map(|it| it.name())))?)
}
