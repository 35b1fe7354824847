//! The page, whether it is served or saved. The script adds selection, search and updates.

mod cost;
mod lists;
mod nodes;

use bellows_page::{Html, Shell, html};

use super::overview::Overview;

type Section = (&'static str, &'static str, fn(&Overview) -> Html);

/// The id, the title and the content of each.
const SECTIONS: [Section; 6] = [
    ("nodes", "Nodes", nodes::groups),
    ("pending", "Pending pods", lists::pending),
    ("commands", "Commands", lists::commands),
    ("cost", "Cost", cost::parts),
    ("recommendations", "Recommendations", cost::recommendations),
    ("timeline", "Timeline", lists::journal),
];

pub fn shell() -> Shell {
    // The policy allows no style attribute, so the length of a bar is a class.
    let lengths = (0..=100).map(|it| format!(".a{it}{{--a:{it}%}}.b{it}{{--b:{it}%}}"));
    let style = include_str!("page.css").to_owned() + &lengths.collect::<String>();
    Shell::new(&style, Some(include_str!("page.js")))
}

/// A page with a `version` asks its server for newer ones.
pub fn render(overview: &Overview, explanations: &Html, version: Option<&str>) -> String {
    let section = |(id, title, content): &Section| {
        let heading = html!(r#"<h2 tabindex="-1">{}</h2>"#, title);
        html!("<section id=\"{}\">{}{}</section>\n", id, heading, content(overview))
    };
    let body = html!(
        r#"{}<div class="layout"><main><section id="matches" aria-label="Search results" hidden></section>
<div id="content">{}{}{}{}</div></main>
<aside id="panel" aria-labelledby="subject" hidden><button id="close">Close</button>
<h2 id="subject" tabindex="-1"></h2><div id="explanation"></div></aside>{}</div>{}"#,
        header(overview, version),
        tiles(overview),
        warnings(overview),
        SECTIONS.iter().map(section).collect::<Html>(),
        basis(overview),
        hint(),
        explanations
    );
    shell().around(&format!("Bellows: {}", source(overview)), &body).to_string()
}

fn header(overview: &Overview, version: Option<&str>) -> Html {
    let link = |(id, title, _): &Section| html!(r##"<a href="#{}">{}</a>"##, id, title);
    html!(
        r#"<header><h1>Bellows</h1><nav>{}</nav>
<input id="search" type="search" aria-label="Search" placeholder="Find a name, label or reason" autocomplete="off">
<p><span id="state"></span> <span id="time" data-version="{}">as of {}</span></p>
<p id="problem" role="alert"></p></header>"#,
        SECTIONS.iter().map(link).collect::<Html>(),
        version,
        clock(&overview.time)
    )
}

/// Stands where the explanation will, so that selecting moves nothing under the pointer.
fn hint() -> Html {
    let keys = [
        ("/", "Search"),
        ("← → ↑ ↓", "Move among the nodes"),
        ("PgUp PgDn", "The previous or next group"),
        ("Home End", "The first or last node"),
        ("Enter", "Explain"),
        ("Esc", "Close the explanation"),
    ];
    let key = |(key, effect): (&str, &str)| html!("<dt><kbd>{}</kbd></dt><dd>{}</dd>", key, effect);
    html!(
        r#"<aside id="hint" aria-label="Help"><h2>Why?</h2>
<p>Select a node, a pod or a group to see what becomes of it, and why.</p><dl id="keys">{}</dl></aside>"#,
        keys.into_iter().map(key).collect::<Html>()
    )
}

fn tiles(overview: &Overview) -> Html {
    let pending: usize = overview.pending.iter().map(|it| it.pods.len()).sum();
    let planned = overview.commands.iter().filter(|it| it.is_planned()).count();
    let counts = [
        ("Nodes", overview.nodes.len().to_string()),
        ("Pending pods", pending.to_string()),
        ("Under way", (overview.commands.len() - planned).to_string()),
        ("Planned", planned.to_string()),
    ];
    let tiles = counts.into_iter().chain(cost::totals(overview));
    let tiles = tiles.map(|(name, value)| html!("<div><dt>{}</dt><dd>{}</dd></div>", name, value));
    html!(r#"<dl class="tiles">{}</dl>"#, tiles.collect::<Html>())
}

fn warnings(overview: &Overview) -> Option<Html> {
    let items: Html = overview.warnings.iter().map(|it| html!("<li>{}</li>", it)).collect();
    (!overview.warnings.is_empty()).then(|| {
        html!(
            r#"<section id="warnings"><h2>Warnings</h2><ul class="warnings">{}</ul></section>"#,
            items
        )
    })
}

fn basis(overview: &Overview) -> Html {
    html!(
        r#"<section id="basis"><h2>What this rests on</h2><p>Read from {}.</p>{}</section>"#,
        source(overview),
        paragraphs(&overview.assumptions)
    )
}

fn source(overview: &Overview) -> String {
    let cluster = overview.live.then(|| "the live cluster".to_owned());
    Vec::from_iter(cluster.into_iter().chain(overview.files.clone())).join(", ")
}

/// A time in RFC 3339, for people.
fn clock(time: &str) -> String {
    time.replace('T', " ").replace('Z', " UTC")
}

fn paragraphs(texts: &[String]) -> Html {
    texts.iter().map(|it| html!("<p>{}</p>", it)).collect()
}

/// A name that opens the explanation of what it names.
fn link(kind: &str, name: &str) -> Html {
    html!(r#"<button data-subject="{0}/{1}">{1}</button>"#, kind, name)
}

/// The first few of many such names, with the rest a click away.
fn links(kind: &str, names: &[String]) -> Html {
    const SHOWN: usize = 3;
    const FOLDED: usize = 100;
    let items = |names: &[String]| -> Html {
        names.iter().take(FOLDED).map(|it| html!("<li>{}</li>", link(kind, it))).collect()
    };
    let (first, rest) = names.split_at(names.len().min(SHOWN));
    let unlisted = (rest.len() > FOLDED).then(|| html!("<p>The search finds the others.</p>"));
    let folded = (!rest.is_empty()).then(|| {
        let summary = html!("<summary>and {} more</summary>", rest.len());
        html!("<details>{}<ul>{}</ul>{}</details>", summary, items(rest), unlisted)
    });
    html!("<ul>{}</ul>{}", items(first), folded)
}

/// A share as the whole number that a bar's class has.
fn percent(share: f64) -> u8 {
    (share * 100.0).round().clamp(0.0, 100.0) as u8
}
