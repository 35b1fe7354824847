//! The cost, and the changes that would lower it.

use bellows_inspect::cost::CostDocument;
use bellows_inspect::recommend::{Change, Recommendation};
use bellows_page::table::{Column, cell, table};
use bellows_page::{Html, html};

use super::{clock, links, paragraphs, percent};
use crate::commands::ui::overview::Overview;

const MOST_PARTS: usize = 12;
const MOST_RECOMMENDATIONS: usize = 50;
const SHOWN_CHANGES: usize = 3;

/// The bill and its idle part, each with its title.
pub fn totals(overview: &Overview) -> impl Iterator<Item = (&'static str, String)> {
    overview.cost.first().into_iter().flat_map(|it| {
        let (all, idle) =
            (money(it.hourly, it.estimated), money(it.idle.hourly, it.idle.estimated));
        [("Cost an hour", all), ("Idle cost an hour", idle)]
    })
}

fn money(hourly: f64, is_estimated: bool) -> String {
    let decimals = if hourly < 100.0 { 2 } else { 0 };
    format!("{}${hourly:.decimals$}", if is_estimated { "~" } else { "" })
}

/// To the four decimals at which the parts add up to the bill.
fn exactly(hourly: f64, is_estimated: bool) -> String {
    format!("{}${hourly:.4}", if is_estimated { "~" } else { "" })
}

pub fn parts(overview: &Overview) -> Html {
    let Some(first) = overview.cost.first() else { return Html::default() };
    html!(
        r#"<p>A pod pays for the share of its node that it requests, and the rest is idle.{}</p>
<div class="columns">{}</div>{}"#,
        first.estimated.then_some(" A figure with ~ rests on an estimated price."),
        overview.cost.iter().map(breakdown).collect::<Html>(),
        paragraphs(&first.notes)
    )
}

/// Its rows add up to its last.
fn breakdown(cost: &CostDocument) -> Html {
    let row = |class: &str, title: String, hourly: f64, is_estimated: bool| {
        let length = percent(hourly / cost.hourly);
        let name = html!(r#"{}<div class="share {} a{}"></div>"#, title, class, length);
        [name, cell(exactly(hourly, is_estimated))]
    };
    let (shown, rest) = cost.parts.split_at(cost.parts.len().min(MOST_PARTS));
    let mut rows: Vec<_> =
        shown.iter().map(|it| row("", it.title(), it.hourly, it.estimated)).collect();
    if !rest.is_empty() {
        let (hourly, title) =
            (rest.iter().map(|it| it.hourly).sum(), format!("{} more", rest.len()));
        rows.push(row("", title, hourly, rest.iter().any(|it| it.estimated)));
    }
    rows.push(row("unmanaged", "Idle".to_owned(), cost.idle.hourly, cost.idle.estimated));
    rows.push([html!("<b>Total</b>"), html!("<b>{}</b>", exactly(cost.hourly, cost.estimated))]);
    let title = format!("By {}", cost.by);
    table([Column::Text(&title), Column::Number("An hour")], rows.into_iter(), usize::MAX, "parts")
}

pub fn recommendations(overview: &Overview) -> Html {
    let Some(document) = &overview.recommendations else {
        return html!("<p>They are being worked out, by planning with each change made.</p>");
    };
    let columns =
        [Column::Number("Saves an hour"), Column::Number("Evictions"), Column::Text("Change")];
    let rows = document.recommendations.iter().map(recommendation);
    let list = match rows.len() {
        0 => html!("<p>No change that was tried saves money.</p>"),
        _ => table(columns, rows, MOST_RECOMMENDATIONS, "recommendations"),
    };
    let age = (document.time != overview.time)
        .then(|| html!("<p>These are as of {}.</p>", clock(&document.time)));
    html!("{}{}{}", list, paragraphs(&document.notes), age)
}

fn recommendation(it: &Recommendation) -> [Html; 3] {
    let (first, rest) = it.changes.split_at(it.changes.len().min(SHOWN_CHANGES));
    let changes = |changes: &[Change]| changes.iter().map(change).collect::<Html>();
    let folded = (!rest.is_empty()).then(|| {
        html!("<details><summary>and {} more</summary>{}</details>", rest.len(), changes(rest))
    });
    let nodes = (!it.nodes.is_empty()).then(|| {
        let summary = html!("<summary>Nodes that would go: {}</summary>", it.nodes.len());
        html!("<details>{}{}</details>", summary, links("node", &it.nodes))
    });
    let what = html!(
        "<b>{}</b>{}{}{}{}",
        it.summary,
        changes(first),
        folded,
        paragraphs(&it.notes),
        nodes
    );
    [cell(exactly(it.saving, it.estimated)), cell(it.evictions), what]
}

fn change(it: &Change) -> Html {
    let lines: Html = it.text().lines().map(|line| html!("{}\n", line)).collect();
    let risk = it.risk.as_ref().map(|risk| html!("<p>Risk: {}</p>", risk));
    html!("<p>{}</p><pre>{}</pre>{}", it.description, lines, risk)
}
