//! The report as one page that needs no script and fetches nothing.

use std::fmt;
use std::time::Duration;

use super::chart::{self, Axis, LEFT, Text, WIDTH};
use super::text::rounded;
use super::{EntryKind, NodeHistory, Report, Sample, Summary};

const MOST_NODES: usize = 300;
const MOST_DECISIONS: usize = 2000;
const ROW: f64 = 20.0;
const LONGEST_LABEL: usize = 20;

/// One run, or two to compare, as an HTML page. It displays as that page.
pub struct Page<'a> {
    /// What was played.
    pub title: &'a str,
    /// Each run, with a few words on its configuration.
    pub runs: &'a [(String, Report)],
}

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (title, style) = (Text(self.title), include_str!("report.css"));
        write!(
            f,
            "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
             <title>Bellows simulation: {title}</title><style>{style}</style></head>\n\
             <body><h1>Bellows simulation: {title}</h1>"
        )?;
        self.totals(f)?;
        let axis = Axis(
            self.runs.iter().map(|(_, report)| report.summary.duration).max().unwrap_or_default(),
        );
        f.write_str("\n<h2>Over time</h2>")?;
        self.chart(f, "Nodes", axis, |sample| sample.nodes.iter().sum::<u32>().into())?;
        self.chart(f, "Cost an hour", axis, |sample| sample.hourly_cost)?;
        self.chart(f, "Pending pods", axis, |sample| sample.pending_pods.into())?;
        f.write_str("\n<h2>How full each node is</h2><p>A row is a node's life. The bar's height is the share that pods ask for, of its fullest resource.</p>")?;
        self.for_each_run(f, |f, index, report| nodes(f, index, axis, &report.nodes))?;
        f.write_str("\n<h2>Decisions</h2>")?;
        self.for_each_run(f, |f, _, report| decisions(f, report))?;
        f.write_str("</body></html>\n")
    }
}

impl Page<'_> {
    fn totals(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        type Figure = fn(&Summary) -> String;
        let rows: [(&str, Figure); 7] = [
            ("Cost", |it| format!("{:.2}", it.cost)),
            ("Nodes bought", |it| it.nodes_bought.to_string()),
            ("Nodes removed", |it| it.nodes_removed.to_string()),
            ("Evictions", |it| it.evictions.to_string()),
            ("Time that pods were pending", |it| rounded(it.pending_time)),
            ("Longest wait", |it| rounded(it.longest_wait)),
            ("Pending at the end", |it| it.pending_pods.to_string()),
        ];
        f.write_str("<table><tr><td></td>")?;
        for (index, (name, _)) in self.runs.iter().enumerate() {
            write!(f, r#"<th class="number run{index}">{}</th>"#, Text(name))?;
        }
        for (name, figure) in rows {
            write!(f, "</tr><tr><th>{name}</th>")?;
            self.runs.iter().try_for_each(|(_, report)| {
                write!(f, r#"<td class="number">{}</td>"#, figure(&report.summary))
            })?;
        }
        f.write_str("</tr></table>")
    }

    fn chart(
        &self,
        f: &mut fmt::Formatter<'_>,
        title: &str,
        axis: Axis,
        value: fn(&Sample) -> f64,
    ) -> fmt::Result {
        let points = |(_, report): &(String, Report)| {
            report.samples.iter().map(|sample| (sample.at, value(sample))).collect()
        };
        chart::steps(f, title, axis, &self.runs.iter().map(points).collect::<Vec<_>>())
    }

    fn for_each_run(
        &self,
        f: &mut fmt::Formatter<'_>,
        write: impl Fn(&mut fmt::Formatter<'_>, usize, &Report) -> fmt::Result,
    ) -> fmt::Result {
        self.runs.iter().enumerate().try_for_each(|(index, (name, report))| {
            if self.runs.len() > 1 {
                write!(f, r#"<h3 class="run{index}">{}</h3>"#, Text(name))?;
            }
            write(f, index, report)
        })
    }
}

fn nodes(f: &mut fmt::Formatter<'_>, run: usize, axis: Axis, nodes: &[NodeHistory]) -> fmt::Result {
    let height = ROW * (nodes.len().min(MOST_NODES) + 1) as f64;
    write!(
        f,
        r#"<svg class="run{run}" role="img" aria-label="How full each node is" viewBox="0 0 {WIDTH} {height}">"#
    )?;
    for (row, node) in nodes.iter().take(MOST_NODES).enumerate() {
        let (floor, tall) = (ROW * (row + 1) as f64 - 3.0, ROW - 3.0);
        let start = axis.x(node.fullness.first().map_or(Duration::ZERO, |(at, _)| *at));
        let end = axis.x(node.gone.unwrap_or(axis.0));
        let peak = node.fullness.iter().map(|(_, percent)| *percent).max().unwrap_or(0);
        // The end of a name is what tells nodes apart.
        let label: String = node
            .name
            .chars()
            .skip(node.name.chars().count().saturating_sub(LONGEST_LABEL))
            .collect();
        write!(f, "<g><title>{}: at most {peak}% full</title>", Text(&node.name))?;
        write!(
            f,
            r#"<text x="{}" y="{floor}" dy="-4" text-anchor="end">{}</text>"#,
            LEFT - 8.0,
            Text(&label)
        )?;
        write!(
            f,
            r#"<path class="life" d="M{start:.1} {floor}v-{tall}H{end:.1}V{floor}z"/><path class="fill" d="M{start:.1} {floor}"#
        )?;
        for (at, percent) in &node.fullness {
            write!(f, "H{:.1}V{:.1}", axis.x(*at), floor - tall * f64::from(*percent) / 100.0)?;
        }
        write!(f, r#"H{end:.1}V{floor}z"/></g>"#)?;
    }
    axis.write(f, height - 4.0)?;
    f.write_str("</svg>")?;
    more(f, nodes.len(), MOST_NODES, "nodes")
}

fn decisions(f: &mut fmt::Formatter<'_>, report: &Report) -> fmt::Result {
    let entries: Vec<_> = report.timeline.iter().filter(|entry| !entry.kind.is_detail()).collect();
    f.write_str("<table><tr><th>At</th><th>What</th><th>Why</th></tr>")?;
    for entry in entries.iter().take(MOST_DECISIONS) {
        let class = if entry.kind == EntryKind::Violation { r#" class="unsafe""# } else { "" };
        let (at, what, why) = (rounded(entry.at), entry.kind.word(), Text(&entry.text));
        writeln!(
            f,
            r#"<tr{class}><td class="number">{at}</td><td>{what}</td><td>{why}</td></tr>"#
        )?;
    }
    f.write_str("</table>")?;
    more(f, entries.len(), MOST_DECISIONS, "entries")
}

fn more(f: &mut fmt::Formatter<'_>, count: usize, shown: usize, things: &str) -> fmt::Result {
    if count > shown {
        write!(f, "<p>These are the first {shown} of {count} {things}.</p>")
    } else {
        Ok(())
    }
}
