//! Reads a scenario, and says where it is wrong.

use std::fmt;
use std::io::Read;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Error, MessageFormatter, Spanned, UserMessageFormatter};

use super::Scenario;
use crate::printable;

const MOST_BYTES: u64 = 1 << 20;

/// A scenario cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct ScenarioError {
    /// The file.
    pub file: String,
    /// The line, counted from 1.
    pub line: Option<u64>,
    /// The field, such as `nodeGroups[0].max`; empty for the file as a whole.
    pub field: String,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for ScenarioError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, field, message } = self;
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let field = if field.is_empty() { String::new() } else { format!(" {field}:") };
        f.write_str(&printable(&format!("{file}{line}:{field} {message}")))
    }
}

impl Scenario {
    /// Reads YAML or JSON, in UTF-8 or UTF-16. `file` names it in errors.
    pub fn parse(file: &str, source: impl Read) -> Result<Self, ScenarioError> {
        let fail =
            |line, field, message| ScenarioError { file: file.to_owned(), line, field, message };
        let mut bytes = Vec::new();
        if let Err(error) = source.take(MOST_BYTES + 1).read_to_end(&mut bytes) {
            return Err(fail(None, String::new(), format!("cannot be read: {error}")));
        }
        if bytes.len() as u64 > MOST_BYTES {
            return Err(fail(None, String::new(), "is larger than the limit of 1 MiB".to_owned()));
        }
        let mut track = serde_path_to_error::Track::new();
        let scenario = serde_saphyr::with_deserializer_from_reader(&bytes[..], |yaml| {
            Self::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
        });
        let mut scenario = scenario.map_err(|error| {
            let field = track.path().to_string().trim_matches(['.', '?']).to_owned();
            let known = error.location().map(|location| location.line());
            let line = known.or_else(|| line_of(&bytes, &field));
            fail(line, field, explain(error.without_snippet()))
        })?;
        let checked = scenario.validate();
        checked.map_err(|it| fail(line_of(&bytes, &it.field), it.field, it.message))?;
        let flags = (!scenario.flags.is_empty()).then(|| line_of(&bytes, "flags"));
        scenario.origin = (file.to_owned(), flags.flatten());
        Ok(scenario)
    }

    /// An error that points at the scenario's flags, for whoever finds them wrong.
    pub fn flags_error(&self, message: String) -> ScenarioError {
        let (file, line) = self.origin.clone();
        ScenarioError { file, line, field: "flags".to_owned(), message }
    }
}

fn explain(error: &Error) -> String {
    let unknown = |what: &str, given: &str, expected: &[&str]| {
        let hint = nearest(given, expected);
        let choices = format!(": expected {}", expected.join(", "));
        format!("unknown {what} {given:?}{}", if hint.is_empty() { choices } else { hint })
    };
    match error {
        Error::SerdeUnknownField { field, expected, .. } => unknown("field", field, expected),
        Error::SerdeUnknownVariant { variant, expected, .. } => unknown("value", variant, expected),
        Error::Eof { .. } => "holds no scenario: begin with apiVersion: bellows/v1".to_owned(),
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}

/// A hint at the name that was probably meant, or nothing.
pub(super) fn nearest(given: &str, known: &[&str]) -> String {
    let likeness = |name: &&str| strsim::jaro(&given.to_lowercase(), &name.to_lowercase());
    let best = known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let close = best.filter(|name| likeness(name) > 0.8);
    close.map(|name| format!("; did you mean {name:?}?")).unwrap_or_default()
}

/// The line of a field, or of the nearest one around it that the file has.
fn line_of(bytes: &[u8], field: &str) -> Option<u64> {
    let steps: Vec<&str> = field.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect();
    (1..=steps.len()).rev().find_map(|depth| {
        let find = |yaml: serde_saphyr::Deserializer| Seek(&steps[..depth]).deserialize(yaml);
        serde_saphyr::with_deserializer_from_reader(bytes, find).ok().flatten()
    })
}

/// Walks down keys and indexes, and gives the line that it arrives at.
struct Seek<'a>(&'a [&'a str]);

impl Seek<'_> {
    fn below(&self, step: &str) -> Option<Self> {
        self.0.split_first().filter(|(first, _)| **first == step).map(|(_, rest)| Self(rest))
    }
}

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = Option<u64>;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Self::Value, D::Error> {
        if self.0.is_empty() {
            return Ok(Some(Spanned::<IgnoredAny>::deserialize(yaml)?.referenced.line()));
        }
        yaml.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = Option<u64>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut line = None;
        while let Some(key) = map.next_key::<String>()? {
            match self.below(&key) {
                Some(rest) => line = map.next_value_seed(rest)?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(line)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut line = None;
        for index in 0_usize.. {
            let item = match self.below(&index.to_string()) {
                Some(rest) => list.next_element_seed(rest)?.map(|found| line = found),
                None => list.next_element::<IgnoredAny>()?.map(drop),
            };
            if item.is_none() {
                break;
            }
        }
        Ok(line)
    }
}
