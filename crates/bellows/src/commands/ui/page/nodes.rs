//! Nodes as bars, by group and zone. A node is one element, so that 5,000 stay light.

use std::collections::HashMap;

use bellows_page::{Html, html};

use super::{clock, percent};
use crate::commands::ui::overview::{Group, Node, NodeState, Overview};

/// Past this many nodes, the bars are small.
const MOST_LARGE_BARS: usize = 300;
/// Past this many nodes, a group takes the page's whole width.
const MOST_IN_A_CARD: usize = 150;
const STATES: [NodeState; 6] = [
    NodeState::Needed,
    NodeState::Blocked,
    NodeState::Unneeded,
    NodeState::Leaving,
    NodeState::Unready,
    NodeState::Unmanaged,
];

/// The class and the words for a state.
fn look(state: NodeState) -> (&'static str, &'static str) {
    match state {
        NodeState::Needed => ("needed", "Needed"),
        NodeState::Blocked => ("blocked", "Removal blocked"),
        NodeState::Unneeded => ("unneeded", "Unneeded"),
        NodeState::Leaving => ("leaving", "Leaving"),
        NodeState::Unready => ("unready", "Not ready"),
        NodeState::Unmanaged => ("unmanaged", "In no group"),
    }
}

pub fn groups(overview: &Overview) -> Html {
    let Overview { groups, nodes, .. } = overview;
    let members = nodes.chunk_by(|a, b| a.group == b.group).map(|it| (it[0].group.as_ref(), it));
    let members: HashMap<_, _> = members.collect();
    let of = |group: &Group| members.get(&Some(&group.name)).copied().unwrap_or_default();
    let cards = groups.iter().map(|it| card(&it.name, heading(it), of(it)));
    let others = members.get(&None).map(|nodes| card("", html!("<h3>In no group</h3>"), nodes));
    html!(
        r#"<p>A bar is a node: its left half is the CPU that pods request, and its right half the memory.</p>
<div class="legend" role="group" aria-label="Show only the nodes in one state">{}</div>
<div class="groups{}" role="group" aria-label="Nodes" aria-describedby="keys">{}</div>"#,
        STATES.into_iter().map(|state| legend(state, nodes)).collect::<Html>(),
        (nodes.len() > MOST_LARGE_BARS).then_some(" dense"),
        cards.chain(others).collect::<Html>()
    )
}

fn legend(state: NodeState, nodes: &[Node]) -> Html {
    let (class, words) = look(state);
    html!(
        r#"<button class="{0}" data-state="{0}" aria-pressed="false">{1} <small>{2}</small></button>"#,
        class,
        words,
        nodes.iter().filter(|it| it.state == state).count()
    )
}

fn heading(group: &Group) -> Html {
    let Group { name, min, max, target, upcoming, planned, backed_off_until } = group;
    let count =
        |count: u32, words: &str| (count > 0).then(|| html!(", <b>{} {}</b>", count, words));
    let failure =
        |until: &String| html!(r#"<p class="failure">Backed off until {}</p>"#, clock(until));
    html!(
        "<h3>{}</h3><p>Size {} ({} to {}){}{}</p>{}",
        // Tab passes over the names, of which there may be hundreds. The search finds them.
        html!(r#"<button tabindex="-1" data-subject="group/{0}">{0}</button>"#, name),
        target,
        min,
        max,
        count(*upcoming, "on the way"),
        count(*planned, "to add"),
        backed_off_until.as_ref().map(failure)
    )
}

fn card(key: &str, heading: Html, nodes: &[Node]) -> Html {
    html!(
        "<div class=\"group{}\" data-key=\"{}\">{}{}</div>\n",
        (nodes.len() > MOST_IN_A_CARD).then_some(" wide"),
        key,
        heading,
        nodes.chunk_by(|a, b| a.zone == b.zone).map(zone).collect::<Html>()
    )
}

fn zone(nodes: &[Node]) -> Html {
    html!(
        r#"<div class="zone" data-key="{0}"><p>{0}</p><div class="bars">{1}</div></div>"#,
        nodes[0].zone.as_ref().map_or("No zone".to_owned(), |name| format!("Zone {name}")),
        nodes.iter().map(bar).collect::<Html>()
    )
}

fn bar(node: &Node) -> Html {
    let (class, words) = look(node.state);
    html!(
        r#"<button class="node {0} a{1} b{2}" tabindex="-1" data-subject="node/{3}" title="{3}: {4}, CPU {5:.0}%, memory {6:.0}%"></button>"#,
        class,
        percent(node.cpu),
        percent(node.memory),
        node.name,
        words,
        (node.cpu * 100.0).round(),
        (node.memory * 100.0).round()
    )
}
