//! The bill for a spreadsheet. There is no total, so the column of costs adds up to the bill.

use bellows_files::printable;
use serde::Serialize;

use super::{CostDocument, NO_VALUE};

const HEADER: [&str; 7] = ["type", "namespace", "kind", "name", "pods", "hourly_cost", "estimated"];

/// Someone else's text.
#[derive(Serialize)]
struct Cell(String);

impl Cell {
    /// A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first. In
    /// some countries it also begins a new cell at a semicolon.
    fn new(text: Option<&str>) -> Self {
        let text = printable(text.unwrap_or_default());
        let disarm = |piece: &str| {
            let first = piece.trim_start_matches([' ', '"']).chars().next();
            let is_formula = first.is_some_and(|it| "=+-@＝＋－＠".contains(it));
            format!("{}{piece}", if is_formula { "'" } else { "" })
        };
        Self(text.split_inclusive(';').map(disarm).collect())
    }
}

impl CostDocument {
    /// A row for each part, and one for what is idle in each group.
    pub fn to_csv(&self) -> Result<String, csv::Error> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(HEADER)?;
        let mut write = |what, names: [Option<&str>; 3], pods: usize, hourly: f64, estimated| {
            writer.serialize((what, names.map(Cell::new), pods, format!("{hourly:.4}"), estimated))
        };
        for it in &self.parts {
            let name = it.name.as_deref().or(Some(NO_VALUE));
            let names = [it.namespace.as_deref(), it.kind.as_deref(), name];
            write("requested", names, it.pods, it.hourly, it.estimated)?;
        }
        for it in &self.idle.groups {
            write("idle", [None, None, Some(&it.name)], 0, it.hourly, it.estimated)?;
        }
        writer.flush()?;
        Ok(String::from_utf8_lossy(writer.get_ref()).into_owned())
    }
}
