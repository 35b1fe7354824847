//! The totals of two runs, side by side.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use serde::Serialize;

use super::text::{printable, rounded};
use super::{GroupSummary, Report, Summary, Violation};

/// A total that runs are compared by.
pub(super) struct Figure {
    pub(super) name: &'static str,
    value: fn(&Summary) -> f64,
    format: fn(f64) -> String,
}

pub(super) const FIGURES: [Figure; 7] = [
    Figure { name: "Cost", value: |it| (it.cost * 100.0).round() / 100.0, format: money },
    Figure { name: "Nodes bought", value: |it| it.nodes_bought.into(), format: count },
    Figure { name: "Nodes removed", value: |it| it.nodes_removed.into(), format: count },
    Figure { name: "Evictions", value: |it| it.evictions.into(), format: count },
    Figure {
        name: "Time that pods were pending",
        value: |it| it.pending_time.as_secs() as f64,
        format: time,
    },
    Figure { name: "Longest wait", value: |it| it.longest_wait.as_secs() as f64, format: time },
    Figure { name: "Pending at the end", value: |it| it.pending_pods.into(), format: count },
];

fn money(amount: f64) -> String {
    format!("{amount:.2}")
}

fn count(count: f64) -> String {
    count.to_string()
}

fn time(seconds: f64) -> String {
    rounded(Duration::from_secs(seconds as u64))
}

impl Figure {
    pub(super) fn of(&self, summary: &Summary) -> String {
        (self.format)((self.value)(summary))
    }

    fn difference(&self, first: &Summary, second: &Summary) -> String {
        match (self.value)(second) - (self.value)(first) {
            0.0 => "none".to_owned(),
            more if more > 0.0 => format!("+{}", (self.format)(more)),
            less => format!("-{}", (self.format)(-less)),
        }
    }
}

/// A run, and a second with other flags. It displays as a table of their totals, and its JSON is the
/// first run's report with the second's results under `comparison`.
#[derive(Serialize)]
pub struct Comparison<'a> {
    #[serde(flatten)]
    first: &'a Report,
    comparison: Second<'a>,
}

#[derive(Serialize)]
struct Second<'a> {
    flags: &'a [String],
    summary: &'a Summary,
    groups: &'a [GroupSummary],
    violations: &'a [Violation],
}

impl<'a> Comparison<'a> {
    /// `flags` are those that only the second run had.
    pub fn new(first: &'a Report, second: &'a Report, flags: &'a [String]) -> Self {
        let Report { summary, groups, violations, .. } = second;
        Self { first, comparison: Second { flags, summary, groups, violations } }
    }
}

impl Display for Comparison<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (first, Second { flags, summary: second, violations, .. }) =
            (&self.first.summary, &self.comparison);
        writeln!(f, "The second run is with {}", printable(&flags.join(" ")))?;
        let width = FIGURES.iter().map(|it| it.name.len()).max().unwrap_or(0);
        writeln!(
            f,
            "{:width$}  {:>12}  {:>12}  {:>12}",
            "", "As given", "Second run", "Difference"
        )?;
        for figure in &FIGURES {
            let (a, b, change) =
                (figure.of(first), figure.of(second), figure.difference(first, second));
            writeln!(f, "{:width$}  {a:>12}  {b:>12}  {change:>12}", figure.name)?;
        }
        violations
            .iter()
            .try_for_each(|it| writeln!(f, "UNSAFE in the second run: {}", printable(&it.text)))
    }
}
