//! Scalars that are checked as they are read.

use std::collections::BTreeMap;
use std::ops::Deref;

use bellows_core::{Resources, Taint, api};
use bellows_schema::TextOrNumber;
use schemars::JsonSchema;
use serde::Deserialize;

/// The name of a group, workload, namespace or budget.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Name(String);

impl Name {
    pub fn default_namespace() -> Self {
        Self("default".to_owned())
    }

    /// A name that a real cluster or cloud has chosen.
    pub fn unchecked(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if (1..=63).contains(&text.len()) && text.chars().all(allowed) {
            Ok(Self(text))
        } else {
            Err("a name has 1 to 63 letters, digits, dashes, underscores or dots")
        }
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Resources, spelt as in Kubernetes.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "api::ResourceList")]
#[schemars(with = "BTreeMap<String, TextOrNumber>")]
pub struct Amounts(pub Resources);

impl TryFrom<api::ResourceList> for Amounts {
    type Error = String;

    fn try_from(list: api::ResourceList) -> Result<Self, String> {
        // Small enough that sums over the largest cluster cannot overflow.
        const LARGEST: i64 = 1 << 45;
        let built_in = ["cpu", "memory", "ephemeral-storage", "pods"];
        let known = |name: &str| {
            built_in.contains(&name) || name.contains('/') || name.starts_with("hugepages-")
        };
        if let Some(name) = list.keys().find(|name| !known(name)) {
            let names = built_in.join(", ");
            return Err(format!(
                "unknown resource {name:?}: use {names} or one like nvidia.com/gpu"
            ));
        }
        let resources = Resources::from_api(&list).map_err(|error| error.to_string())?;
        if let Some((name, _)) = resources.iter().find(|(_, it)| !(0..=LARGEST).contains(it)) {
            return Err(format!("{name} is negative, or more than any machine has"));
        }
        Ok(Self(resources))
    }
}

/// A taint, spelt as for `kubectl taint`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct TaintText(pub Taint);

impl TryFrom<String> for TaintText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

/// Reads the name of something that must exist, which a real cloud may have chosen.
pub fn any_name<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Name>, D::Error> {
    Ok(Option::deserialize(deserializer)?.map(Name))
}

/// A number of pods, or a percentage of a workload's.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub enum PodCount {
    Count(u32),
    Percent(u32),
}

impl PodCount {
    /// A percentage rounds up, as in Kubernetes.
    pub fn of(self, replicas: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => {
                (u64::from(replicas) * u64::from(percent)).div_ceil(100) as u32
            }
        }
    }

    /// Lets the schema of a whole number take a percentage too.
    pub fn or_percent(schema: &mut schemars::Schema) {
        let percent = serde_json::json!({"type": "string", "pattern": "^(100|[0-9]{1,2}) *%$"});
        schema.insert(bellows_schema::ALSO.to_owned(), percent);
    }
}

impl TryFrom<String> for PodCount {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let count = match text.strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().filter(|it| *it <= 100).map(Self::Percent),
            None => text.trim().parse().ok().map(Self::Count),
        };
        count.ok_or_else(|| {
            format!("{text:?} is not a count such as 3, or a percentage from 0% to 100%")
        })
    }
}

/// Reads a duration that may be left out.
pub fn some_duration<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<std::time::Duration>, D::Error> {
    bellows_core::duration::deserialize(deserializer).map(Some)
}

pub const fn seconds<const COUNT: u64>() -> std::time::Duration {
    std::time::Duration::from_secs(COUNT)
}

pub const fn number<const VALUE: u32>() -> u32 {
    VALUE
}

pub const fn yes() -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_of_pods_rounds_up() {
        let of = |text: &str, replicas| PodCount::try_from(text.to_owned()).unwrap().of(replicas);
        assert_eq!([of("10%", 11), of("10%", 10), of("0%", 5), of("3", 100)], [2, 1, 0, 3]);
    }
}
