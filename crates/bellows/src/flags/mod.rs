//! Flags in the syntax of Go's pflag and klog.
//!
//! A [`Table`] says all there is to say of a command's flags. Parsing, `--help` and the
//! documentation are each derived from it.

mod completion;
mod help;
#[cfg(test)]
mod markdown;
mod parse;
mod value;

use std::sync::Arc;

pub use parse::{Given, UsageError, nearest, spelled, wants_help};
pub use value::{Gate, Kind, Value};

/// Declares flags: `"name" = "default", action, "help";`. For a flag that is ignored or refused,
/// the help says why.
macro_rules! topic {
    ($title:literal: $($name:literal = $default:literal, $action:expr, $help:literal;)*) => {
        $crate::flags::Topic {
            title: $title,
            flags: vec![$(
                $crate::flags::Flag { name: $name, default: $default, action: $action, help: $help },
            )*],
        }
    };
}

/// The action of storing a flag's value in a field, whose type decides how it is read.
macro_rules! set {
    ($($field:ident).+) => {
        $crate::flags::Action::with(|config: &mut Target, value| config.$($field).+ = value)
    };
}

/// The action of adding each value of a repeatable flag to a list.
macro_rules! push {
    ($($field:ident).+) => {
        $crate::flags::Action::each(|config: &mut Target, value| config.$($field).+.push(value))
    };
}

pub(crate) use {push, set, topic};

/// The flags of a command whose settings are a `C`.
pub struct Table<C> {
    topics: Vec<Topic<C>>,
}

/// Flags that belong together.
pub struct Topic<C> {
    pub title: &'static str,
    pub flags: Vec<Flag<C>>,
}

pub struct Flag<C> {
    /// Without dashes in front. One of a single letter may be followed at once by its value.
    pub name: &'static str,
    /// Applied before the command line, unless it is empty.
    pub default: &'static str,
    pub action: Action<C>,
    pub help: &'static str,
}

/// What giving a flag does.
pub struct Action<C> {
    kind: Kind,
    repeatable: bool,
    support: Support<C>,
}

type Store<C> = Arc<dyn Fn(&mut C, &str) -> Result<(), String>>;

enum Support<C> {
    Implemented(Store<C>),
    /// It has no meaning here, and draws a warning.
    Ignored,
    /// It switches a feature that is always on here, so `false` draws a warning.
    AlwaysOn,
    /// Any value but the default asks for a feature that Bellows lacks.
    Refused,
}

impl<C: 'static> Action<C> {
    /// Hands the flag's last value to `store`.
    pub fn with<T: Value>(store: impl Fn(&mut C, T) + 'static) -> Self {
        Self::parsed(T::KIND, move |config, text| T::read(text).map(|value| store(config, value)))
    }

    /// Hands each of the flag's values to `store`.
    pub fn each<T: Value>(store: impl Fn(&mut C, T) + 'static) -> Self {
        Self { repeatable: true, ..Self::with(store) }
    }

    /// Hands the flag's last value to `store` as text, which is known to be of this kind.
    pub fn parsed(
        kind: Kind,
        store: impl Fn(&mut C, &str) -> Result<(), String> + 'static,
    ) -> Self {
        Self { kind, repeatable: false, support: Support::Implemented(Arc::new(store)) }
    }
}

pub fn ignored<C>(kind: Kind) -> Action<C> {
    Action { kind, repeatable: false, support: Support::Ignored }
}

pub fn always_on<C>() -> Action<C> {
    Action { kind: Kind::Bool, repeatable: false, support: Support::AlwaysOn }
}

pub fn refused<C>(kind: Kind) -> Action<C> {
    Action { kind, repeatable: false, support: Support::Refused }
}

impl<C: 'static> Topic<C> {
    /// The same flags, for a command whose settings hold a `C`.
    pub fn within<Outer: 'static>(self, part: fn(&mut Outer) -> &mut C) -> Topic<Outer> {
        let flags = self.flags.into_iter().map(|Flag { name, default, action, help }| {
            let support = match action.support {
                Support::Implemented(store) => {
                    Support::Implemented(Arc::new(move |outer, text| store(part(outer), text)))
                }
                Support::Ignored => Support::Ignored,
                Support::AlwaysOn => Support::AlwaysOn,
                Support::Refused => Support::Refused,
            };
            let action = Action { kind: action.kind, repeatable: action.repeatable, support };
            Flag { name, default, action, help }
        });
        Topic { title: self.title, flags: flags.collect() }
    }
}

impl<C> Table<C> {
    pub fn new(topics: Vec<Topic<C>>) -> Self {
        Self { topics }
    }

    pub fn flags(&self) -> impl Iterator<Item = &Flag<C>> {
        self.topics.iter().flat_map(|topic| &topic.flags)
    }
}
