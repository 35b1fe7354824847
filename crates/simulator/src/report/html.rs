//! The report as one page that needs no script and fetches nothing.

use std::fmt;
use std::time::Duration;

use bellows_page::chart::{self, Axis, LEFT};
use bellows_page::table::{cell, more};
use bellows_page::timeline::{Event, timeline};
use bellows_page::{Html, Shell, html};

use super::comparison::{FIGURES, Figure};
use super::{Entry, EntryKind, NodeHistory, Report, Sample};

const MOST_NODES: usize = 300;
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
        let title = format!("Bellows simulation: {}", self.title);
        let length = self.runs.iter().map(|(_, report)| report.summary.duration).max();
        let axis = Axis { length: length.unwrap_or_default(), start: None };
        let body = html!(
            "<main><h1>{}</h1><section>{}</section>\n\
             <section><h2>Over time</h2>{}{}{}</section>\n\
             <section><h2>How full each node is</h2><p>A row is a node's life. The bar's height \
             is the share that pods ask for, of its fullest resource.</p>{}</section>\n\
             <section><h2>Decisions</h2>{}</section></main>",
            title,
            self.totals(),
            self.chart("Nodes", axis, |sample| sample.nodes.iter().sum::<u32>().into()),
            self.chart("Cost an hour", axis, |sample| sample.hourly_cost),
            self.chart("Pending pods", axis, |sample| sample.pending_pods.into()),
            self.for_each_run(|index, report| nodes(index, axis, &report.nodes)),
            self.for_each_run(|_, report| decisions(axis, report)),
        );
        Shell::new("", None).around(&title, &body).fmt(f)
    }
}

impl Page<'_> {
    fn totals(&self) -> Html {
        let names = self.runs.iter().enumerate();
        let names = names.map(|(at, run)| html!(r#"<th class="number run{}">{}</th>"#, at, run.0));
        let row = |figure: &Figure| {
            let figures = self.runs.iter().map(|(_, report)| figure.of(&report.summary));
            let cells: Html =
                figures.map(|it| html!(r#"<td class="number">{}</td>"#, it)).collect();
            html!("<tr><th>{}</th>{}</tr>", figure.name, cells)
        };
        html!(
            "<table><thead><tr><td></td>{}</tr></thead>{}</table>",
            names.collect::<Html>(),
            FIGURES.iter().map(row).collect::<Html>()
        )
    }

    fn chart(&self, title: &str, axis: Axis, value: fn(&Sample) -> f64) -> Html {
        let points = |(_, report): &(String, Report)| {
            report.samples.iter().map(|sample| (sample.at, value(sample))).collect()
        };
        chart::steps(title, axis, &self.runs.iter().map(points).collect::<Vec<_>>())
    }

    fn for_each_run(&self, show: impl Fn(usize, &Report) -> Html) -> Html {
        let run = |(index, (name, report)): (usize, &(String, Report))| {
            let heading =
                (self.runs.len() > 1).then(|| html!(r#"<h3 class="run{}">{}</h3>"#, index, name));
            html!("{}{}", heading, show(index, report))
        };
        self.runs.iter().enumerate().map(run).collect()
    }
}

fn nodes(run: usize, axis: Axis, nodes: &[NodeHistory]) -> Html {
    let shown = nodes.iter().take(MOST_NODES).enumerate();
    let rows: Html = shown.map(|(row, it)| node(axis, ROW * (row + 1) as f64 - 3.0, it)).collect();
    let rows = html!(r#"<g class="run{}">{}</g>"#, run, rows);
    let height = ROW * nodes.len().min(MOST_NODES) as f64;
    let chart = axis.chart("How full each node is", height, &rows);
    html!("{}{}", chart, more(nodes.len(), MOST_NODES, "nodes"))
}

fn node(axis: Axis, floor: f64, node: &NodeHistory) -> Html {
    let tall = ROW - 3.0;
    let start = axis.x(node.fullness.first().map_or(Duration::ZERO, |(at, _)| *at));
    let end = axis.x(node.gone.unwrap_or(axis.length));
    let peak = node.fullness.iter().map(|(_, percent)| *percent).max().unwrap_or(0);
    // The end of a name is what tells nodes apart.
    let cut = node.name.chars().count().saturating_sub(LONGEST_LABEL);
    let label: String = node.name.chars().skip(cut).collect();
    let step = |(at, percent): &(Duration, u8)| {
        html!("H{:.1}V{:.1}", axis.x(*at), floor - tall * f64::from(*percent) / 100.0)
    };
    let shape = |class: &str, top: Html| {
        html!(
            r#"<path class="{0}" d="M{1:.1} {2}{3}H{4:.1}V{2}z"/>"#,
            class,
            start,
            floor,
            top,
            end
        )
    };
    html!(
        r#"<g><title>{}: at most {}% full</title><text x="{}" y="{}" dy="-4" text-anchor="end">{}</text>{}{}</g>"#,
        node.name,
        peak,
        LEFT - 8.0,
        floor,
        label,
        shape("life", html!("v-{}", tall)),
        shape("fill", node.fullness.iter().map(step).collect())
    )
}

fn decisions(axis: Axis, report: &Report) -> Html {
    let event = |entry: &Entry| Event {
        at: entry.at,
        what: entry.kind.word(),
        why: cell(&entry.text),
        is_failure: matches!(entry.kind, EntryKind::Violation | EntryKind::Failed),
    };
    let entries = report.timeline.iter().filter(|entry| !entry.kind.is_detail());
    timeline(axis, &entries.map(event).collect::<Vec<_>>())
}
