//! The documents, for people. Every line is escaped, since names and messages come from outside.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use bellows_files::printable;
use bellows_planner::{DemandState, RemovalReason, UnremovableReason};

use super::{
    Cleanup, Cost, Group, Kept, Pending, PlanDocument, Removal, Replacement, ScaleUp, Selected,
};

/// Longer lists end in a count. The JSON has them whole.
const MOST_NAMES: usize = 3;
pub(super) const MOST_LINES: usize = 20;

pub(crate) fn section(
    f: &mut Formatter,
    title: &str,
    lines: impl IntoIterator<Item = String>,
) -> fmt::Result {
    for (index, line) in lines.into_iter().enumerate() {
        if index == 0 {
            writeln!(f, "\n{title}")?;
        }
        writeln!(f, "  {}", printable(&line))?;
    }
    Ok(())
}

pub(super) fn shortened(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(format!("and {more} more lines, which -o json has"));
    }
    lines
}

pub(crate) fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMES) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// `1 node`, `2 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Display for PlanDocument {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let bought: u32 = self.scale_ups.iter().map(|it| it.to - it.from).sum();
        let evicted = self.evictions();
        let removed = self.removals.len();
        let replaced: usize = self.replacements.iter().map(|it| it.nodes.len()).sum();
        writeln!(
            f,
            "Nodes: {bought} to add, {removed} to remove, {replaced} to replace. Pods: {evicted} to evict."
        )?;
        writeln!(f, "{}", self.cost)?;
        if !self.healthy {
            writeln!(
                f,
                "Too many nodes are unready, so nothing is scaled. Repair them, or raise --max-total-unready-percentage."
            )?;
        }
        section(f, "Add", self.scale_ups.iter().map(ScaleUp::describe))?;
        let removals = self.removals.iter();
        section(f, "Remove", removals.map(|it| format!("{}: {}", it.node, it.describe())))?;
        let swaps = self.replacements.iter();
        section(f, "Replace", swaps.map(|it| format!("{} {}", some_of(&it.nodes), it.describe())))?;
        let commands = self.commands.iter().map(|it| (it.describe(), &it.node));
        let commands = alike(commands).map(|(line, nodes)| format!("{nodes}: {line}"));
        section(f, "Nodes that are to be drained", shortened(commands))?;
        section(f, "Nodes that are leaving", self.nodes(Kept::is_leaving))?;
        if let Some(pass) = &self.descheduling {
            let line = |it: &Selected| format!("{}: {}", it.pod, it.describe());
            section(f, "Deschedule", shortened(pass.evictions.iter().map(line)))?;
            section(f, "Not descheduled", shortened(pass.spared.iter().map(line)))?;
            section(f, "Descheduling is held back", pass.warnings.clone())?;
        }
        section(
            f,
            "Give up instances that have no node",
            self.cleanups.iter().map(Cleanup::describe),
        )?;
        section(f, "Pending pods", self.pending_lines())?;
        // Requests are kept for a week after they end, and would crowd the others out.
        let open = self.demands.iter().filter(|it| it.reason != (&DemandState::Finished).into());
        let demands = open.map(|it| format!("{} {}", it.object, it.describe()));
        section(f, "Requests, gangs and buffers", shortened(demands))?;
        let quotas = self.quotas.iter().map(|it| format!("{} {}", it.name, it.describe()));
        section(f, "Capacity quotas", shortened(quotas))?;
        section(
            f,
            "Unneeded nodes, and what they wait for",
            shortened(self.nodes(|kept| kept.unneeded)),
        )?;
        let staying = self.nodes(|kept| !kept.unneeded && !kept.is_leaving());
        let mut staying = shortened(staying);
        if !staying.is_empty() {
            staying.push(
                "(`bellows explain node/NAME` lists all that keeps a node, and what to do.)".into(),
            );
        }
        section(f, "Nodes that stay", staying)?;
        section(f, "Node groups", self.groups.iter().map(Group::describe))?;
        section(f, "Assumed", self.assumptions.clone())?;
        self.difference.iter().try_for_each(|it| it.write(f, &self.cost))
    }
}

impl PlanDocument {
    pub(super) fn evictions(&self) -> usize {
        let drained: usize = self.removals.iter().map(|it| it.evictions.len()).sum();
        drained + self.descheduling.as_ref().map_or(0, |it| it.evictions.len())
    }

    /// The pods that get no room come first, since someone may have to act on them.
    fn pending_lines(&self) -> Vec<String> {
        let mut pending: Vec<_> = self.pending.iter().collect();
        pending.sort_by_key(|it| it.obstacles.is_empty());
        let more = pending.split_off(MOST_LINES.min(pending.len())).len();
        let more = (more > 0).then(|| format!("and {more} more lines, which -o json has"));
        pending.into_iter().flat_map(Pending::describe).chain(more).collect()
    }

    /// One line for the nodes that are kept alike, but for those that a command's line tells of.
    fn nodes(&self, wanted: fn(&Kept) -> bool) -> impl Iterator<Item = String> {
        let going: BTreeSet<_> = self.commands.iter().map(|it| &it.node).collect();
        let kept = self.kept.iter().filter(|kept| wanted(kept) && !going.contains(&kept.node));
        let lines = alike(kept.map(|kept| ((kept.pod.is_none(), &kept.message), &kept.node)));
        let lines: Vec<_> = lines.map(|((_, line), nodes)| format!("{nodes}: {line}")).collect();
        lines.into_iter()
    }
}

/// Each key once, with the names of its nodes.
fn alike<'a, K: Ord>(
    nodes: impl Iterator<Item = (K, &'a String)>,
) -> impl Iterator<Item = (K, String)> {
    let mut alike: BTreeMap<K, Vec<String>> = BTreeMap::new();
    nodes.for_each(|(key, node)| alike.entry(key).or_default().push(node.clone()));
    alike.into_iter().map(|(key, nodes)| (key, some_of(&nodes)))
}

impl Pending {
    fn describe(&self) -> Vec<String> {
        let pods = some_of(&self.pods);
        let Some(nearest) = self.nearest_miss.first() else {
            return vec![format!("{pods}: {}", self.message)];
        };
        let first =
            format!("{pods}: no group can add a node; the nearest miss is {}", nearest.group);
        [first]
            .into_iter()
            .chain(self.nearest_miss.iter().map(|it| format!("  {}", it.message)))
            .collect()
    }
}

impl Cleanup {
    fn describe(&self) -> String {
        let why = match self.kind.0 {
            "DeleteFailed" => "that the cloud could not create",
            "DeleteUnregistered" => {
                "that did not register as a node within --max-node-provision-time"
            }
            _ => "that the cloud never began to create",
        };
        format!("{}: {} {why}", self.group, counted(self.count as usize, "instance"))
    }
}

impl Kept {
    pub(super) fn is_leaving(&self) -> bool {
        self.reason == (&UnremovableReason::Leaving).into()
    }
}

fn saves(saving: f64) -> String {
    match saving < 0.0 {
        true => format!("costs {:.2} more an hour", -saving),
        false => format!("saves {saving:.2} an hour"),
    }
}

impl Display for Cost {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { now, after, without_unneeded, estimated } = self;
        let title = if *estimated { "Estimated cost" } else { "Cost" };
        write!(f, "{title} an hour: {now:.2} now, {after:.2} after ({:+.2})", after - now)?;
        if without_unneeded != after {
            write!(f, ", {without_unneeded:.2} once the unneeded nodes are gone")?;
        }
        f.write_str(".")
    }
}

impl ScaleUp {
    fn describe(&self) -> String {
        format!("{}: {}", self.group, self.purpose())
    }

    pub(super) fn purpose(&self) -> String {
        let Self { from, to, for_minimum, pods, interrupted_pods, owners, .. } = self;
        let mut line = format!("from {from} to {}", counted(*to as usize, "node"));
        if !pods.is_empty() {
            line += &format!(", for {}", some_of(pods));
        }
        if !interrupted_pods.is_empty() {
            line += &format!(", for {} from interrupted nodes", some_of(interrupted_pods));
        }
        if !owners.is_empty() {
            let owners: Vec<_> = owners.iter().map(ToString::to_string).collect();
            line += &format!(", for {}", some_of(&owners));
        }
        if *for_minimum > 0 {
            line += &format!(", {for_minimum} to reach its minimum");
        }
        line
    }
}

impl Removal {
    pub(super) fn describe(&self) -> String {
        let (reason, percent) = (self.reason.0.to_lowercase(), self.utilization * 100.0);
        let moves: Vec<_> =
            self.evictions.iter().map(|it| format!("{} to {}", it.pod, it.to)).collect();
        let moves =
            if moves.is_empty() { String::new() } else { format!("; moves {}", some_of(&moves)) };
        // Its use and its price had no part in that.
        if self.reason == (&RemovalReason::Interrupted).into() {
            return format!("{reason}, in {}{moves}", self.group);
        }
        format!(
            "{reason}, {percent:.0}% requested, in {}, {}{moves}",
            self.group,
            saves(self.saving)
        )
    }
}

impl Selected {
    pub(super) fn describe(&self) -> String {
        let Self { profile, plugin, message, to, .. } = self;
        let to = to.as_ref().map(|node| format!("; should land on {node}")).unwrap_or_default();
        format!("{message} ({plugin}, profile {profile:?}){to}")
    }
}

impl Replacement {
    pub(super) fn describe(&self) -> String {
        let with: Vec<_> = self.with.iter().map(|(id, count)| format!("{count} of {id}")).collect();
        let with = match with.is_empty() {
            true => "no new node, since the pods fit elsewhere".to_owned(),
            false => with.join(", "),
        };
        format!("with {with}: {}, {}", self.reason.0.to_lowercase(), saves(self.saving))
    }
}

impl Group {
    fn describe(&self) -> String {
        format!("{}: {}", self.name, self.facts())
    }

    pub(super) fn facts(&self) -> String {
        let Self { min, max, target, ready, .. } = self;
        let nodes = counted(*target as usize, "node");
        let mut line = format!("{nodes} (minimum {min}, maximum {max}), {ready} ready");
        if let Some(price) = self.price {
            let note = if self.price_estimated { " (estimated)" } else { "" };
            line += &format!(", {price:.3} an hour each{note}");
        }
        if let Some(until) = &self.backed_off_until {
            line += &format!(", backed off after a failed scale-up until {until}");
        }
        line
    }
}
