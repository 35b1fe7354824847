//! Says where a file is wrong, and what was probably meant.

use std::fmt;

use serde::de;

/// A file cannot be used.
#[derive(Debug, Clone, Default, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    /// The file.
    pub file: String,
    /// The line, counted from 1.
    pub line: Option<usize>,
    /// The field, such as `nodeGroups[0].max`; empty for the file as a whole.
    pub field: String,
    /// What is wrong.
    pub message: String,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// The innermost line is the most exact, so the first one given stays.
    pub(crate) fn at(mut self, line: usize) -> Self {
        self.line.get_or_insert(line);
        self
    }

    /// Puts a key, or an index in brackets, before the field.
    pub(crate) fn under(mut self, step: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        self.field = format!("{step}{dot}{}", self.field);
        self
    }

    pub(crate) fn in_file(mut self, file: &str) -> Self {
        if self.file.is_empty() {
            file.clone_into(&mut self.file);
        }
        self
    }

    pub(crate) fn unreadable(cause: &std::io::Error) -> Self {
        Self::new(format!("cannot be read: {cause}"))
    }

    fn unknown(what: &str, given: &str, known: &[&str]) -> Self {
        let hint = match did_you_mean(given, known.iter().copied()) {
            hint if hint.is_empty() => format!(": expected one of {}", known.join(", ")),
            hint => hint,
        };
        Self::new(format!("unknown {what} {given:?}{hint}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, field, message } = self;
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let field = if field.is_empty() { String::new() } else { format!(" {field}:") };
        f.write_str(&printable(&format!("{file}{line}:{field} {message}")))
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn invalid_type(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        let expected = match expected.to_string() {
            name if name.starts_with("struct ") => "a map".to_owned(),
            name if name == "a sequence" => "a list".to_owned(),
            name if name == "f64" => "a number".to_owned(),
            name if ["i32", "i64"].contains(&name.as_str()) => "a whole number".to_owned(),
            name if ["u16", "u32", "u64", "usize"].contains(&name.as_str()) => {
                "a whole number, 0 or more".to_owned()
            }
            name => name,
        };
        Self::new(match found {
            de::Unexpected::Unit => format!("expected {expected}, but found nothing"),
            de::Unexpected::Seq => format!("expected {expected}, but found a list"),
            de::Unexpected::Map => format!("expected {expected}, but found a map"),
            _ => format!("expected {expected}, but found {found}"),
        })
    }

    fn unknown_field(given: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("field", given, known)
    }

    fn unknown_variant(given: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", given, known)
    }
}

/// `; did you mean "name"?` for the nearest known name, or nothing if none is near.
pub fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let given = given.to_lowercase();
    let likeness = |name: &'a str| match name.to_lowercase() {
        // Jaro's measure misses a slip in a short word.
        lower if strsim::osa_distance(&given, &lower) <= 1 => {
            (strsim::jaro(&given, &lower).max(0.9), name)
        }
        lower => (strsim::jaro(&given, &lower), name),
    };
    let best = known.into_iter().map(likeness).max_by(|a, b| a.0.total_cmp(&b.0));
    let near = best.filter(|(likeness, _)| *likeness > 0.8);
    near.map(|(_, name)| format!("; did you mean {name:?}?")).unwrap_or_default()
}

/// Whether a terminal would obey it: a control character, or one that reorders text.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what a terminal would obey.
pub fn printable(text: &str) -> String {
    let mut printed = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            printed.extend(c.escape_default());
        } else {
            printed.push(c);
        }
    }
    printed
}
