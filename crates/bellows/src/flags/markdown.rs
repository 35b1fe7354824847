//! A table of flags, as the manual shows it.

use super::{Flag, Support, Table};

impl<C> Table<C> {
    /// A table for each topic's working flags, and then the other flags by their reasons.
    pub fn markdown(&self) -> String {
        let mut text = String::new();
        for topic in &self.topics {
            let rows: String = topic.flags.iter().filter_map(row).collect();
            if !rows.is_empty() {
                text += &format!(
                    "\n## {}\n\n| Flag and default | Meaning |\n|---|---|\n{rows}",
                    topic.title
                );
            }
        }
        text += "\n## No effect\n\nBellows logs a warning for these, and starts.\n\n";
        text += &self.by_reason(|it| matches!(it, Support::Ignored | Support::AlwaysOn));
        text += "\n## Refused\n\nBellows does not start if one of these has another value.\n\n";
        text + &self.by_reason(|it| matches!(it, Support::Refused))
    }

    fn by_reason(&self, wanted: fn(&Support<C>) -> bool) -> String {
        let mut reasons: Vec<(&str, Vec<String>)> = Vec::new();
        for flag in self.flags().filter(|flag| wanted(&flag.action.support)) {
            let name = match flag.action.support {
                Support::Refused => with_default(flag),
                Support::AlwaysOn => format!("`--{}=false`", flag.name),
                _ => format!("`--{}`", flag.name),
            };
            match reasons.iter_mut().find(|(reason, _)| *reason == flag.help) {
                Some((_, names)) => names.push(name),
                None => reasons.push((flag.help, vec![name])),
            }
        }
        reasons
            .iter()
            .map(|(reason, names)| format!("- {}: {reason}\n", names.join(", ")))
            .collect()
    }
}

fn row<C>(flag: &Flag<C>) -> Option<String> {
    let repeatable = if flag.action.repeatable { " Repeatable." } else { "" };
    matches!(flag.action.support, Support::Implemented(_))
        .then(|| format!("| {} | {}{repeatable} |\n", with_default(flag), flag.help))
}

fn with_default<C>(flag: &Flag<C>) -> String {
    match flag.default {
        "" => format!("`--{}`", flag.name),
        default => format!("`--{}={default}`", flag.name),
    }
}
