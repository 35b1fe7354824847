//! Flag values that have a syntax or a range of their own.

use std::ops::RangeInclusive;

use bellows_core::provider::GroupSpec;
use bellows_planner::Expanders;

use crate::flags::{Kind, Value};

impl Value for Expanders {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        text.parse::<Self>().map_err(|error| error.to_string())
    }
}

impl Value for GroupSpec {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        text.parse::<Self>().map_err(|error| error.to_string())
    }
}

/// `MIN:MAX`.
impl Value for RangeInclusive<i64> {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        let bounds = pair(text).filter(|(min, max)| 0 <= *min && min <= max);
        let invalid = || format!("{text:?} is not MIN:MAX with MIN from 0 to MAX, such as 0:64");
        bounds.map(|(min, max)| min..=max).ok_or_else(invalid)
    }
}

/// `TYPE:MIN:MAX`.
impl Value for (String, RangeInclusive<i64>) {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        let parts = text.split_once(':').filter(|(name, _)| !name.is_empty());
        let limit = parts.and_then(|(name, range)| Some((name.into(), Value::read(range).ok()?)));
        limit.ok_or_else(|| format!("{text:?} is not TYPE:MIN:MAX, such as nvidia-tesla-t4:0:16"))
    }
}

/// `PRIORITY:SECONDS`.
impl Value for (i32, i64) {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        let step = pair(text).filter(|(_, seconds)| *seconds >= 0);
        step.ok_or_else(|| format!("{text:?} is not PRIORITY:SECONDS, such as 1000:120"))
    }
}

fn pair<A: std::str::FromStr>(text: &str) -> Option<(A, i64)> {
    let (first, second) = text.split_once(':')?;
    Some((first.trim().parse().ok()?, second.trim().parse().ok()?))
}

/// The name of a Kubernetes object or namespace.
pub struct Name(pub String);

impl Value for Name {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        let is_letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let valid = text.len() <= 253
            && text.starts_with(is_letter)
            && text.ends_with(is_letter)
            && text.chars().all(|c| is_letter(c) || c == '-' || c == '.');
        let invalid =
            || format!("{text:?} is not a Kubernetes name: use lower-case letters, digits and -");
        valid.then(|| Self(text.to_owned())).ok_or_else(invalid)
    }
}
