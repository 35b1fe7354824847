//! A document before it has types.

use std::sync::Arc;

use smol_str::SmolStr;

/// A value and its line. Cloning shares the contents.
#[derive(Debug, Clone)]
pub struct Node {
    /// The line where it, or the key that names it, begins.
    pub line: usize,
    /// The value.
    pub value: Value,
}

/// What YAML and JSON hold, with aliases and merge keys resolved.
#[derive(Debug, Clone)]
pub enum Value {
    /// Null, or nothing at all.
    Null,
    /// Written without quotes: a number, a boolean or a string, as its reader needs.
    Plain(SmolStr),
    /// Written as a string.
    Quoted(SmolStr),
    /// A list.
    List(Arc<[Node]>),
    /// A map, in the order written.
    Map(Arc<[(SmolStr, Node)]>),
}

/// Keys of one length mostly differ in their first byte, which is quicker to see than to compare them.
#[inline]
pub(crate) fn is_same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.as_bytes().first() == b.as_bytes().first() && a == b
}

impl Node {
    /// The text of a scalar, as written.
    #[inline]
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) => Some(text),
            _ => None,
        }
    }

    /// The value under a key of a map.
    #[inline]
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| is_same(name, key)).map(|(_, node)| node)
    }

    /// The entries of a map; none for anything else.
    #[inline]
    pub fn entries(&self) -> &[(SmolStr, Self)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// The items of a list; none for anything else.
    #[inline]
    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub(crate) fn without(&self, field: &str) -> Self {
        let (step, rest) = field.split_once('.').unwrap_or((field, ""));
        if self.get(step).is_none() {
            return self.clone();
        }
        let kept = self.entries().iter().filter(|(key, _)| key != step || !rest.is_empty());
        let entry = |(key, node): &(SmolStr, Self)| {
            (key.clone(), if key == step { node.without(rest) } else { node.clone() })
        };
        Self { line: self.line, value: Value::Map(kept.map(entry).collect()) }
    }

    pub(crate) fn without_nulls(&self) -> Self {
        let value = match &self.value {
            Value::List(items) => Value::List(items.iter().map(Self::without_nulls).collect()),
            Value::Map(entries) => {
                let kept = entries.iter().filter(|(_, node)| !matches!(node.value, Value::Null));
                Value::Map(kept.map(|(key, node)| (key.clone(), node.without_nulls())).collect())
            }
            scalar => scalar.clone(),
        };
        Self { line: self.line, value }
    }

    /// A scalar as a boolean. Kubernetes reads YAML 1.1, in which `yes` and `off` are booleans.
    pub(crate) fn boolean(&self) -> Option<bool> {
        let text = self.text()?;
        let is_any = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        let yes = is_any(["true", "yes", "on"]);
        (yes || is_any(["false", "no", "off"])).then_some(yes)
    }

    /// A scalar as a finite number.
    pub(crate) fn number(&self) -> Option<serde_json::Number> {
        let text = self.text()?.trim();
        let whole = text.parse::<i64>().map(Into::into).or(text.parse::<u64>().map(Into::into));
        whole.ok().or_else(|| match text.parse::<f64>().ok()? {
            number if number.fract() == 0.0 && number.abs() < 1e15 => Some((number as i64).into()),
            number => serde_json::Number::from_f64(number),
        })
    }
}
