//! An explanation, for people.

use std::fmt::{self, Display, Formatter};

use bellows_files::printable;

use super::{Alike, Blocker, Explanation, NextNode};
use crate::report::Obstacle;
use crate::report::text::{MOST_LINES, counted, section, some_of};

/// How many groups advice is given for. The JSON has it for all.
const MOST_WAYS: usize = 3;

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let more = match self.blockers.len() {
            0 | 1 => String::new(),
            all => format!(" (and {})", counted(all - 1, "more blocker")),
        };
        writeln!(f, "{}", printable(&format!("{} {}{more}", self.subject, self.message)))?;
        let command = self.command.iter().map(|it| format!("{}: {}", it.node, it.describe()));
        section(f, "The node is to be drained", command)?;
        let partial = self.partial.then(|| {
            format!("There may be more: `bellows explain {}` looks further.", self.subject)
        });
        // The first line has said all of a single blocker that has no more to it.
        let is_said =
            matches!(&self.blockers[..], [it] if it.remedy.is_none() && it.details.is_empty());
        let blockers = self.blockers.iter().filter(|_| !is_said).flat_map(Blocker::lines);
        section(f, "What keeps the node", blockers.chain(partial))?;
        section(f, "Why consolidation does not replace it", self.not_replaced.clone())?;
        if let Some(group) = &self.group {
            section(f, "Size and price", [group.facts()])?;
            let lines = |it: &Obstacle| with_remedy(vec![it.message.clone()], &it.advice);
            section(
                f,
                "What keeps it from growing further",
                self.obstacles.iter().flat_map(lines),
            )?;
            section(f, "Pending pods, nearest miss first", list(&self.pods))?;
        } else {
            section(f, "Node groups, nearest miss first", by_group(&self.obstacles))?;
            section(f, "What would help", advice(&self.obstacles, &self.advice))?;
            section(f, "Pods", list(&self.pods))?;
        }
        section(f, "Nodes", list(&self.nodes))?;
        section(f, "Its next node", self.next_node.iter().flat_map(NextNode::lines))?;
        let requests = self.requests.iter().map(|(name, amount)| format!("{name}: {amount}"));
        section(f, "Requests", requests)?;
        section(f, "Assumed", self.assumptions.clone())
    }
}

fn indented(line: impl Display) -> String {
    format!("  {line}")
}

fn with_remedy(mut lines: Vec<String>, remedy: &Option<String>) -> Vec<String> {
    lines.extend(remedy.iter().map(|it| format!("  To fix: {it}")));
    lines
}

impl Blocker {
    fn lines(&self) -> Vec<String> {
        let lines = [self.message.clone()].into_iter().chain(self.details.iter().map(indented));
        with_remedy(lines.collect(), &self.remedy)
    }
}

fn groups_of(obstacles: &[Obstacle]) -> impl Iterator<Item = &[Obstacle]> {
    obstacles.chunk_by(|a, b| a.group == b.group)
}

/// Groups that have the same in their way share their lines.
fn by_group(obstacles: &[Obstacle]) -> Vec<String> {
    let mut alike: Vec<(Vec<&str>, Vec<&str>)> = Vec::new();
    for own in groups_of(obstacles) {
        let messages: Vec<_> = own.iter().map(|it| &*it.message).collect();
        match alike.iter_mut().find(|it| it.1 == messages) {
            Some((groups, _)) => groups.push(&own[0].group),
            None => alike.push((vec![&own[0].group], messages)),
        }
    }
    let lines = |(groups, messages): (Vec<&str>, Vec<&str>)| match messages[..] {
        [only] => vec![format!("{}: {only}", groups.join(", "))],
        _ => [format!("{}:", groups.join(", "))]
            .into_iter()
            .chain(messages.iter().map(indented))
            .collect(),
    };
    alike.into_iter().flat_map(lines).collect()
}

/// What would clear the nearest group, or another whose nodes suit the pod.
fn advice(obstacles: &[Obstacle], general: &Option<String>) -> Vec<String> {
    let suits = |own: &[Obstacle]| {
        own.iter().all(|it| !["DoesNotFit", "NoTemplate"].contains(&it.reason.0))
    };
    let mut lines = Vec::new();
    let near = groups_of(obstacles).enumerate().filter(|(at, own)| *at == 0 || suits(own));
    let mut ways: Vec<Vec<_>> =
        near.map(|it| it.1.iter().flat_map(|it| &it.advice).collect()).collect();
    ways.dedup();
    for steps in ways.into_iter().take(MOST_WAYS) {
        for (at, step) in steps.into_iter().enumerate() {
            let joint = if at > 0 {
                "  and "
            } else if lines.is_empty() {
                ""
            } else {
                "or "
            };
            lines.push(format!("{joint}{step}"));
        }
    }
    general.iter().cloned().chain(lines).collect()
}

fn list(all: &[Alike]) -> Vec<String> {
    let mut lines: Vec<_> = all.iter().take(MOST_LINES).flat_map(Alike::lines).collect();
    let more: usize = all.iter().skip(MOST_LINES).map(|it| it.names.len()).sum();
    lines.extend((more > 0).then(|| format!("and {more} more, which -o json has")));
    lines
}

impl Alike {
    fn lines(&self) -> Vec<String> {
        // The blockers follow, the first one too.
        let first = self.blockers.first().map(|it| format!(": {}", it.message));
        let message = first.map_or(self.message.clone(), |it| self.message.replacen(&it, "", 1));
        let (name, others) =
            self.names.split_first().map_or(("", &[][..]), |(a, b)| (a.as_str(), b));
        let mut under: Vec<_> = self.blockers.iter().flat_map(Blocker::lines).collect();
        under.extend(by_group(&self.obstacles));
        let steps = advice(&self.obstacles, &self.advice).into_iter().enumerate();
        under.extend(
            steps.map(|(at, it)| if at == 0 { format!("To fix: {it}") } else { indented(it) }),
        );
        let nodes = match self.nodes.len() {
            0 | 1 => String::new(),
            all => format!("; together they are on {all} nodes: {}", some_of(&self.nodes)),
        };
        under.extend((!others.is_empty()).then(|| format!("Likewise {}{nodes}", some_of(others))));
        [format!("{name} {message}")].into_iter().chain(under.iter().map(indented)).collect()
    }
}

impl NextNode {
    fn lines(&self) -> Vec<String> {
        let free = self.free.iter().map(|(name, amount)| format!("{name} {amount}"));
        let labels = self.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let parts = [
            ("free for pods", free.collect()),
            ("labels", labels.collect()),
            ("taints", self.taints.clone()),
        ];
        let parts = parts.into_iter().filter(|(_, items): &(&str, Vec<String>)| !items.is_empty());
        parts.map(|(title, items)| format!("{title}: {}", items.join(", "))).collect()
    }
}
