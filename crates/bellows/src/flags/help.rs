//! Shows a table to people.

use super::{Flag, Kind, Support, Table};

impl<C> Table<C> {
    /// The text of `--help`: the flags that have an effect, and the names of the others.
    pub fn help(&self, introduction: &str) -> String {
        let mut text = introduction.to_owned();
        for topic in &self.topics {
            let is_implemented =
                |flag: &&Flag<C>| matches!(flag.action.support, Support::Implemented(_));
            let entries: String = topic.flags.iter().filter(is_implemented).map(entry).collect();
            if !entries.is_empty() {
                text += &format!("\n{}:\n{entries}", topic.title);
            }
        }
        let ignored = self.names(|support| matches!(support, Support::Ignored));
        let always_on = self.names(|support| matches!(support, Support::AlwaysOn));
        let refused = self.names(|support| matches!(support, Support::Refused));
        for (title, names) in [
            ("Accepted with a warning, since they have no effect", ignored),
            ("Always on; false draws a warning", always_on),
            ("Refused, unless left at their defaults", refused),
        ] {
            if !names.is_empty() {
                text += &format!("\n{title}:\n{names}");
            }
        }
        text
    }

    /// A line for each of these flags, given as a name and a few words.
    pub fn summary(&self, flags: &[(&str, &str)]) -> String {
        let line = |(name, words): &(&str, &str)| {
            let flag = self.flags().find(|flag| flag.name == *name)?;
            let value = match (flag.action.kind, flag.default) {
                (Kind::Bool, "false") => String::new(),
                (kind, "") => format!("={}", kind.placeholder()),
                (_, default) => format!("={default}"),
            };
            Some(format!("  {:<40}{words}\n", format!("--{name}{value}")))
        };
        flags.iter().filter_map(line).collect()
    }

    fn names(&self, wanted: fn(&Support<C>) -> bool) -> String {
        let flags = self.flags().filter(|flag| wanted(&flag.action.support));
        flags.map(|flag| format!("  --{}\n", flag.name)).collect()
    }
}

fn entry<C>(flag: &Flag<C>) -> String {
    let Flag { name, default, action, help } = flag;
    let value = match action.kind {
        Kind::Bool => "[=BOOL]".to_owned(),
        kind => format!("={}", kind.placeholder()),
    };
    let note = match (action.repeatable, *default) {
        (true, _) => "  (repeatable)".to_owned(),
        (false, "") => String::new(),
        (false, default) => format!("  (default: {default})"),
    };
    let spelling = match action.kind {
        kind if name.len() == 1 && !matches!(kind, Kind::Bool) => {
            format!("-{name} {}", kind.placeholder())
        }
        _ => format!("--{name}{value}"),
    };
    format!("  {spelling}{note}\n        {help}\n")
}
