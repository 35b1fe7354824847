//! Pending pods, commands and the journal.

use std::collections::HashSet;

use bellows_controller::journal::{Entry, EntryKind};
use bellows_page::chart::Axis;
use bellows_page::table::{Column, cell, table};
use bellows_page::timeline::{Event, timeline};
use bellows_page::{Html, html};

use super::{link, links, paragraphs};
use crate::commands::ui::overview::{Command, Overview, Pending};

const MOST_ROWS: usize = 300;
/// With many groups, the reason of a pending pod names each. Its explanation has them all.
const LONGEST_REASON: usize = 400;

pub fn pending(overview: &Overview) -> Html {
    if overview.pending.is_empty() {
        return html!("<p>Every pod has a node.</p>");
    }
    let row = |it: &Pending| {
        let why = match it.message.char_indices().nth(LONGEST_REASON) {
            Some((end, _)) => html!("{}… Select a pod for the rest.", &it.message[..end]),
            None => cell(&it.message),
        };
        [cell(it.pods.len()), links("pod", &it.pods), why]
    };
    let columns = [Column::Number("Count"), Column::Name("Pods"), Column::Text("Why")];
    table(columns, overview.pending.iter().map(row), MOST_ROWS, "reasons")
}

pub fn commands(overview: &Overview) -> Html {
    if overview.commands.is_empty() {
        return html!("<p>No node is being added or removed, and none is planned to be.</p>");
    }
    let row = |it: &Command| {
        let (kind, name) = it.subject.split_once('/').unwrap_or_default();
        [cell(&it.stage), html!("<small>{}</small> {}", kind, link(kind, name)), cell(&it.message)]
    };
    let columns = [Column::Short("Stage"), Column::Name("Subject"), Column::Text("What and why")];
    table(columns, overview.commands.iter().map(row), MOST_ROWS, "commands")
}

pub fn journal(overview: &Overview) -> Html {
    let Some(entries) = &overview.timeline else {
        return html!(
            "<p>No journal was found. A running Bellows keeps one in its status ConfigMap.</p>"
        );
    };
    let Some(start) = entries.iter().map(|it| it.time).min() else {
        return html!("<p>The journal has no entry yet.</p>");
    };
    let end = entries.iter().map(|it| it.time).chain(overview.time.parse()).max().unwrap_or(start);
    let present: HashSet<_> = overview.nodes.iter().map(|it| it.name.as_str()).collect();
    let event = |entry: &Entry| {
        let nodes = entry.nodes.iter().map(ToString::to_string);
        let nodes: Vec<_> = nodes.filter(|it| present.contains(it.as_str())).collect();
        let details = paragraphs(&entry.details());
        let (what, is_failure) = kind_of(entry);
        let why = html!("{}{}{}", entry.message, details, links("node", &nodes));
        Event { at: entry.time.since(start), what, why, is_failure }
    };
    let axis = Axis { length: end.since(start), start: Some(start) };
    timeline(axis, &entries.iter().map(event).collect::<Vec<_>>())
}

/// The lane of an entry, and whether it tells of a failure.
fn kind_of(entry: &Entry) -> (&'static str, bool) {
    let has_failed = entry.outcome.as_ref().is_some_and(|it| it.failed);
    match entry.kind {
        EntryKind::ScaleUp if !has_failed => ("scale-up", false),
        EntryKind::ScaleUp | EntryKind::ScaleUpFailed => ("failed scale-up", true),
        EntryKind::ScaleDown if !has_failed => ("scale-down", false),
        EntryKind::ScaleDown => ("failed scale-down", true),
        EntryKind::CloudOutage => ("cloud outage", true),
        EntryKind::Started => ("started", false),
        EntryKind::Stopped => ("stopped", false),
        EntryKind::NoScaleUp => ("no scale-up", false),
        EntryKind::Wait => ("pods waited", false),
        EntryKind::Replacement => ("replacement", has_failed),
        EntryKind::Cleanup => ("cleanup", has_failed),
        EntryKind::Descheduled => ("descheduled", has_failed),
        EntryKind::Other => ("other", has_failed),
    }
}
