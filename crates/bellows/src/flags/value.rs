//! The types that a flag's value can have, each read as Go reads it.

use std::path::PathBuf;
use std::time::Duration;

use bellows_core::provider::parse_bool;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The only kind that may be given without a value.
    Bool,
    Integer,
    Number,
    Duration,
    Text,
}

impl Kind {
    pub(super) fn check(self, text: &str) -> Result<(), String> {
        match self {
            Self::Bool => bool::read(text).map(drop),
            Self::Integer => i64::read(text).map(drop),
            Self::Number => f64::read(text).map(drop),
            Self::Duration => Duration::read(text).map(drop),
            Self::Text => Ok(()),
        }
    }

    /// Whether two spellings mean the same.
    pub(super) fn equates(self, a: &str, b: &str) -> bool {
        match self {
            Self::Bool => bool::read(a) == bool::read(b),
            Self::Integer => i64::read(a) == i64::read(b),
            Self::Number => f64::read(a) == f64::read(b),
            Self::Duration => Duration::read(a) == Duration::read(b),
            Self::Text => a == b,
        }
    }

    pub(super) fn placeholder(self) -> &'static str {
        match self {
            Self::Bool => "BOOL",
            Self::Integer => "INTEGER",
            Self::Number => "NUMBER",
            Self::Duration => "DURATION",
            Self::Text => "TEXT",
        }
    }
}

pub trait Value: Sized {
    const KIND: Kind;

    /// The error says what is wrong with the text, and how to write it.
    fn read(text: &str) -> Result<Self, String>;
}

impl Value for bool {
    const KIND: Kind = Kind::Bool;

    fn read(text: &str) -> Result<Self, String> {
        parse_bool(text).ok_or_else(|| format!("{text:?} is not true or false"))
    }
}

/// Go reads the prefixes of its own literals, a bare zero for octal included.
fn integer(text: &str) -> Option<i128> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let prefixes = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)];
    let prefixed = prefixes.into_iter().find_map(|(prefix, radix)| {
        Some((digits.strip_prefix(prefix).filter(|rest| !rest.is_empty())?, radix))
    });
    let (digits, radix) = prefixed.unwrap_or((&digits, 10));
    if digits.contains(['+', '-']) {
        return None;
    }
    let size = i128::from_str_radix(&digits.replace('_', ""), radix).ok()?;
    Some(if text.starts_with('-') { -size } else { size })
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Value for $type {
            const KIND: Kind = Kind::Integer;

            fn read(text: &str) -> Result<Self, String> {
                let value = integer(text).ok_or_else(|| format!("{text:?} is not a whole number"))?;
                let range = |_| format!("{text} is not from {} to {}", Self::MIN, Self::MAX);
                Self::try_from(value).map_err(range)
            }
        }
    )*};
}

integers!(i32, i64, u16, u32, usize);

impl Value for f64 {
    const KIND: Kind = Kind::Number;

    fn read(text: &str) -> Result<Self, String> {
        let number = text.parse().ok().filter(|number: &Self| number.is_finite());
        number.ok_or_else(|| format!("{text:?} is not a number, such as 0.5"))
    }
}

impl Value for Duration {
    const KIND: Kind = Kind::Duration;

    fn read(text: &str) -> Result<Self, String> {
        bellows_core::duration::parse(text).map_err(|error| error.to_string())
    }
}

impl Value for String {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Value for PathBuf {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

/// One of `--feature-gates`.
pub struct Gate {
    pub name: String,
    pub on: bool,
}

impl Value for Gate {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        let (name, on) = text.split_once('=').unwrap_or_default();
        let on = parse_bool(on.trim());
        let on = on.ok_or_else(|| format!("{text:?} is not NAME=true or NAME=false"))?;
        Ok(Self { name: name.trim().to_owned(), on })
    }
}

/// Go spells "unset" as the empty text.
impl<T: Value> Value for Option<T> {
    const KIND: Kind = T::KIND;

    fn read(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::read(text)).transpose()
    }
}

/// Values with commas between them.
impl<T: Value> Value for Vec<T> {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        text.split(',').filter(|part| !part.is_empty()).map(T::read).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_read_as_in_go() {
        let good = [("0", 0), ("-10", -10), ("+7", 7), ("0x1F", 31), ("010", 8), ("1_000", 1000)];
        for (text, value) in good {
            assert_eq!(i64::read(text), Ok(value), "{text}");
        }
        for text in ["", "-", "--1", "0x", "0x-1", "09", "1.0", "1e3", " 1", "9223372036854775808"]
        {
            assert!(i64::read(text).is_err(), "{text}");
        }
        assert_eq!(u32::read("-1"), Err("-1 is not from 0 to 4294967295".to_owned()));
    }
}
