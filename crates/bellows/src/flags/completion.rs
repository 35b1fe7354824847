//! Shows a table to a shell.

use clap::{Arg, ArgAction};

use super::{Flag, Kind, Support, Table};

impl<C> Table<C> {
    /// The flags that have an effect. clap only writes the completion scripts, and parses nothing.
    pub fn completions(&self) -> Vec<Arg> {
        let is_implemented =
            |flag: &&Flag<C>| matches!(flag.action.support, Support::Implemented(_));
        self.flags().filter(is_implemented).map(completion).collect()
    }
}

fn completion<C>(flag: &Flag<C>) -> Arg {
    let action = match flag.action.kind {
        Kind::Bool => ArgAction::SetTrue,
        _ if flag.action.repeatable => ArgAction::Append,
        _ => ArgAction::Set,
    };
    let argument = Arg::new(flag.name).help(flag.help).action(action);
    match flag.name.parse::<char>() {
        Ok(letter) => argument.short(letter),
        Err(_) => argument.long(flag.name),
    }
}
