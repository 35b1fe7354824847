//! The recommendations, for people. Every line is escaped, since names come from outside.

use std::fmt::{self, Display, Formatter};

use super::{Recommendation, RecommendationsDocument};
use crate::cost::HOURS_IN_A_MONTH;
use crate::report::{counted, section, some_of};

/// Clauses as one line that begins with a capital.
pub(super) fn sentence(clauses: &[&str]) -> String {
    let mut line = match clauses {
        [first @ .., last] if !first.is_empty() => format!("{}, and {last}", first.join(", ")),
        _ => clauses.concat(),
    };
    line.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    line
}

impl Display for RecommendationsDocument {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { hourly, baseline, .. } = self;
        let title = if self.estimated { "Estimated cost" } else { "Cost" };
        writeln!(
            f,
            "{title} an hour: {hourly:.4} now, {baseline:.4} once Bellows has done what it would anyway."
        )?;
        let tried = counted(self.tried, "candidate");
        match self.recommendations.len() {
            0 => writeln!(f, "Tried {tried}, and found no change that saves more.")?,
            found => {
                writeln!(f, "Tried {tried}, and found {} to save more.", counted(found, "way"))?
            }
        }
        for (rank, it) in (1..).zip(&self.recommendations) {
            section(f, &bellows_files::printable(&format!("{rank}. {}", it.summary)), it.lines())?;
        }
        section(f, "Notes", self.notes.clone())?;
        section(f, "Assumed", self.assumptions.clone())
    }
}

impl Recommendation {
    fn lines(&self) -> Vec<String> {
        let (saving, monthly) = (self.saving, self.saving * HOURS_IN_A_MONTH);
        let estimated = if self.estimated { "an estimated " } else { "" };
        let evictions = counted(self.evictions, "more eviction");
        let mut lines = vec![format!(
            "Saves {estimated}{saving:.4} an hour, {monthly:.0} a month, for {evictions}."
        )];
        if !self.nodes.is_empty() {
            lines.push(format!("Removes {}.", some_of(&self.nodes)));
        }
        let sizes = self.groups.iter().map(|it| format!("{} {} -> {}", it.name, it.from, it.to));
        if !self.groups.is_empty() {
            lines.push(format!("Group sizes: {}.", some_of(&sizes.collect::<Vec<_>>())));
        }
        lines.extend(self.notes.clone());
        for change in &self.changes {
            lines.extend(change.text().lines().map(|line| format!("  {line}")));
            lines.extend(change.risk.iter().map(|risk| format!("Risk: {risk}")));
        }
        lines
    }
}
