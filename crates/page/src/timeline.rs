//! What happened when: a lane of marks for each kind of event, and then the list.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bellows_core::duration;

use crate::chart::Axis;
use crate::table::{Column, cell, table};
use crate::{Html, html};

const MOST_EVENTS: usize = 2000;
const LANE: f64 = 22.0;

/// One thing that happened.
pub struct Event<'a> {
    /// When, since the axis's start.
    pub at: Duration,
    /// Its kind, in a word or two.
    pub what: &'a str,
    /// To what, and why.
    pub why: Html,
    /// Whether something went wrong.
    pub is_failure: bool,
}

/// The chart and the list of these events, which keeps their order.
pub fn timeline(axis: Axis, events: &[Event<'_>]) -> Html {
    let row = |event: &Event<'_>| {
        let since = Duration::from_secs(event.at.as_secs());
        let at = match axis.start {
            Some(start) => (start + since).to_string().replace('T', " ").replace('Z', ""),
            None => duration::format(since),
        };
        let what = match event.is_failure {
            true => html!(r#"<span class="failure">{}</span>"#, event.what),
            false => cell(event.what),
        };
        [cell(at), what, event.why.clone()]
    };
    let at = if axis.start.is_some() { Column::Short("At (UTC)") } else { Column::Number("At") };
    let columns = [at, Column::Short("What"), Column::Text("Why")];
    let list = table(columns, events.iter().map(row), MOST_EVENTS, "entries");
    html!("{}{}", lanes(axis, events), list)
}

fn lanes(axis: Axis, events: &[Event<'_>]) -> Html {
    // One mark stands for all the events that fall on its pixel.
    let mut lanes: BTreeMap<(bool, &str), BTreeSet<u32>> = BTreeMap::new();
    for event in events {
        lanes.entry((event.is_failure, event.what)).or_default().insert(axis.x(event.at) as u32);
    }
    let lane = |(index, ((is_failure, what), places)): (usize, (&(bool, &str), &BTreeSet<u32>))| {
        let y = LANE * (index as f64 + 0.5);
        let marks: Html = places.iter().map(|x| html!("M{} {}v10", x, y - 5.0)).collect();
        let class = if *is_failure { "marks failure" } else { "marks" };
        html!(r#"{}<path class="{}" d="{}"/>"#, axis.rule(y, what), class, marks)
    };
    let content = lanes.iter().enumerate().map(lane).collect();
    axis.chart("When each kind of event happened", LANE * lanes.len() as f64, &content)
}
