//! The bill as a table. Every name is escaped, since it comes from outside.

use std::fmt::{self, Display, Formatter};

use bellows_files::printable;

use super::{CostDocument, GroupPrice, HOURS_IN_A_MONTH};
use crate::report::{counted, section};

/// A longer name pushes its own row to the right, and no other.
const WIDEST_NAME: usize = 80;

struct Row {
    title: String,
    pods: Option<usize>,
    hourly: f64,
    estimated: bool,
}

impl Display for CostDocument {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let title = if self.estimated { "Estimated cost" } else { "Cost" };
        let (hourly, monthly) = (self.hourly, self.hourly * HOURS_IN_A_MONTH);
        let idle = self.percent(self.idle.hourly);
        writeln!(f, "{title}: {hourly:.2} an hour, {monthly:.0} a month. {idle:.0}% is idle.\n")?;

        let rows = self.rows();
        let heading = self.by.strip_prefix("label=").map(printable);
        let heading = heading.unwrap_or_else(|| self.by.to_uppercase());
        let titles = rows.iter().map(|row| &row.title).chain([&heading]);
        let width = titles.map(|it| it.chars().count()).max().unwrap_or(0).min(WIDEST_NAME);
        writeln!(f, "{heading:width$}  {:>6}  {:>10}  {:>6}", "PODS", "AN HOUR", "SHARE")?;
        for Row { title, pods, hourly, estimated } in rows {
            let pods = pods.map(|it| it.to_string()).unwrap_or_default();
            let (share, note) = (self.percent(hourly), if estimated { "  estimated" } else { "" });
            writeln!(f, "{title:width$}  {pods:>6}  {hourly:>10.4}  {share:>5.1}%{note}")?;
        }
        section(f, "Prices", self.prices.iter().map(GroupPrice::describe))?;
        section(f, "Notes", self.notes.clone())?;
        section(f, "Assumed", self.assumptions.clone())
    }
}

impl CostDocument {
    fn percent(&self, amount: f64) -> f64 {
        if self.hourly > 0.0 { amount / self.hourly * 100.0 } else { 0.0 }
    }

    fn rows(&self) -> Vec<Row> {
        let row = |title: &str, pods, hourly, estimated| Row {
            title: printable(title),
            pods,
            hourly,
            estimated,
        };
        let parts = self.parts.iter();
        let mut rows: Vec<_> =
            parts.map(|it| row(&it.title(), Some(it.pods), it.hourly, it.estimated)).collect();
        if self.by == "group" {
            rows.extend(
                self.idle.groups.iter().map(|it| {
                    row(&format!("(idle in {})", it.name), None, it.hourly, it.estimated)
                }),
            );
        } else {
            rows.push(row("(idle)", None, self.idle.hourly, self.idle.estimated));
        }
        let pods = self.parts.iter().map(|it| it.pods).sum();
        rows.push(row("(total)", Some(pods), self.hourly, self.estimated));
        rows
    }
}

impl GroupPrice {
    fn describe(&self) -> String {
        let (group, machines) = (&self.group, counted(self.machines as usize, "machine"));
        let Some(price) = self.node_price else {
            return format!("{group}: {machines} of unknown size and price, counted as 0");
        };
        let source = match (self.source, self.estimated) {
            ("Estimate", true) => "an estimate",
            ("Estimate", false) => "an estimate, though its present machines have real prices",
            (_, true) => "a real price; those of its machines of other types are estimates",
            (_, false) => "a real price",
        };
        let hourly = self.hourly;
        format!(
            "{group}: {hourly:.4} for {machines}; a new one costs {price:.4}, which is {source}"
        )
    }
}
