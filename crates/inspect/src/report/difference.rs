//! What a change does: the plan with it, set against the plan without it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use schemars::JsonSchema;
use serde::Serialize;

use super::text::{counted, section, shortened, some_of};
use super::{Cost, PlanDocument};

/// How this plan differs from the plan without some of the files. Only what differs is listed.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Difference {
    /// The files that make the change.
    files: Vec<String>,
    /// The cost of the plan without them.
    cost_without: Cost,
    /// What the change adds to the cost of an hour, once each plan is carried out.
    cost_change: f64,
    /// The same, once the unneeded nodes have gone too.
    lasting_cost_change: f64,
    /// How many more pods are evicted.
    evictions_change: i64,
    groups: Vec<Changed<GroupOutcome>>,
    /// Pods that are pending in either plan. The other has no outcome for them.
    pods: Vec<Changed<Outcome>>,
    nodes: Vec<Changed<Outcome>>,
}

/// Groups, pods or nodes that change alike.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Changed{T}")]
struct Changed<T> {
    names: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    without: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    with: Option<T>,
}

/// A group, and how many nodes a plan adds to it.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
struct GroupOutcome {
    min: u32,
    max: u32,
    /// The price of one node for an hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<f64>,
    added: u32,
}

/// What becomes of a pending pod or a node.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
struct Outcome {
    /// As in `pending` or `kept`, or else `Removed` or `Replaced`.
    reason: String,
    message: String,
}

type Outcomes<'a> = BTreeMap<&'a String, Outcome>;

impl PlanDocument {
    /// Adds how this plan differs from the one that was made `without` these files.
    pub fn compare_with(&mut self, without: Self, files: Vec<String>) {
        let change = |with: f64, without: f64| ((with - without) * 1e4).round() / 1e4 + 0.0;
        // A pod's message names the group that it gets. Any other may differ in a mere figure.
        let is_same = |a: &Outcome, b: &Outcome| {
            a.reason == b.reason && (a.reason != "TriggersScaleUp" || a.message == b.message)
        };
        self.difference = Some(Difference {
            files,
            cost_change: change(self.cost.after, without.cost.after),
            lasting_cost_change: change(self.cost.without_unneeded, without.cost.without_unneeded),
            evictions_change: self.evictions() as i64 - without.evictions() as i64,
            groups: changed_groups(without.group_outcomes(), self.group_outcomes()),
            pods: changed(&without.pod_outcomes(), &self.pod_outcomes(), is_same),
            nodes: changed(&without.node_outcomes(), &self.node_outcomes(), is_same),
            cost_without: without.cost,
        });
    }

    fn group_outcomes(&self) -> BTreeMap<&String, GroupOutcome> {
        let added: BTreeMap<_, _> =
            self.scale_ups.iter().map(|it| (&it.group, it.to - it.from)).collect();
        let outcomes = self.groups.iter().map(|it| {
            let added = added.get(&it.name).copied().unwrap_or(0);
            (&it.name, GroupOutcome { min: it.min, max: it.max, price: it.price, added })
        });
        outcomes.collect()
    }

    fn pod_outcomes(&self) -> Outcomes<'_> {
        let outcomes = self.pending.iter().flat_map(|it| {
            let message =
                if it.obstacles.is_empty() { &it.message } else { "no group can add a node" };
            it.pods.iter().map(move |pod| (pod, Outcome::new(it.reason.0, message)))
        });
        outcomes.collect()
    }

    fn node_outcomes(&self) -> Outcomes<'_> {
        let kept = self.kept.iter().map(|it| {
            let verb = if it.unneeded { "is unneeded, but stays" } else { "stays" };
            (&it.node, Outcome::new(it.reason.0, &format!("{verb}: {}", it.message)))
        });
        let removed =
            self.removals.iter().map(|it| (&it.node, Outcome::new("Removed", "is removed")));
        let replaced = self.replacements.iter().flat_map(|it| &it.nodes);
        kept.chain(removed)
            .chain(replaced.map(|it| (it, Outcome::new("Replaced", "is replaced"))))
            .collect()
    }
}

impl Outcome {
    fn new(reason: &str, message: &str) -> Self {
        Self { reason: reason.to_owned(), message: message.to_owned() }
    }
}

fn changed(
    without: &Outcomes,
    with: &Outcomes,
    is_same: impl Fn(&Outcome, &Outcome) -> bool,
) -> Vec<Changed<Outcome>> {
    let mut alike = BTreeMap::<_, Vec<String>>::new();
    for name in without.keys().chain(with.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (without.get(name), with.get(name));
        if !old.zip(new).is_some_and(|(old, new)| is_same(old, new)) {
            alike.entry((old, new)).or_default().push(name.to_string());
        }
    }
    let changed = alike.into_iter();
    changed
        .map(|((old, new), names)| Changed { names, without: old.cloned(), with: new.cloned() })
        .collect()
}

fn changed_groups(
    without: BTreeMap<&String, GroupOutcome>,
    with: BTreeMap<&String, GroupOutcome>,
) -> Vec<Changed<GroupOutcome>> {
    let names: BTreeSet<_> = without.keys().chain(with.keys()).collect();
    let both = names.into_iter().map(|name| Changed {
        names: vec![name.to_string()],
        without: without.get(name).cloned(),
        with: with.get(name).cloned(),
    });
    both.filter(|it| it.without != it.with).collect()
}

impl Difference {
    /// `cost` is that of the plan with the change.
    pub(super) fn write(&self, f: &mut Formatter, cost: &Cost) -> fmt::Result {
        let line = |title: &str, with: f64, without: f64| {
            format!("{title}: {with:.2} instead of {without:.2} ({:+.2})", with - without + 0.0)
        };
        let mut lines = Vec::new();
        if self.cost_change != 0.0 {
            lines.push(line("Cost an hour", cost.after, self.cost_without.after));
        }
        if (self.lasting_cost_change - self.cost_change).abs() >= 0.005 {
            let title = "Cost an hour once the unneeded nodes are gone";
            lines.push(line(title, cost.without_unneeded, self.cost_without.without_unneeded));
        }
        lines.extend(
            (self.evictions_change != 0).then(|| format!("Evictions: {:+}", self.evictions_change)),
        );
        lines.extend(shortened(self.groups.iter().map(Changed::group_line)));
        lines.extend(shortened(self.pods.iter().map(|it| it.line("pod", "not pending"))));
        lines.extend(shortened(self.nodes.iter().map(|it| it.line("node", "not there"))));
        if lines.is_empty() {
            lines.push("Nothing: the plan is the same without it.".into());
        }
        let files = bellows_files::printable(&some_of(&self.files));
        section(f, &format!("What the change does ({files})"), lines)
    }
}

impl Changed<Outcome> {
    fn line(&self, noun: &str, absent: &str) -> String {
        let [with, without] =
            [&self.with, &self.without].map(|it| it.as_ref().map_or(absent, |it| &it.message));
        let (each, plural) = if self.names.len() == 1 { ("", "") } else { ("each of ", "s") };
        let names = some_of(&self.names);
        format!("{each}{noun}{plural} {names}: {with} (without the change: {without})")
    }
}

impl Changed<GroupOutcome> {
    fn group_line(&self) -> String {
        let price = |it: &GroupOutcome| it.price.map_or("unknown".into(), |it| format!("{it:.3}"));
        let gets = |it: &GroupOutcome| format!("gets {}", counted(it.added as usize, "new node"));
        let parts = match (&self.without, &self.with) {
            (Some(old), Some(new)) => [
                (new.added != old.added).then(|| format!("{} instead of {}", gets(new), old.added)),
                (new.min != old.min).then(|| format!("minimum {} instead of {}", new.min, old.min)),
                (new.max != old.max).then(|| format!("maximum {} instead of {}", new.max, old.max)),
                (new.price != old.price)
                    .then(|| format!("price {} instead of {}", price(new), price(old))),
            ]
            .into_iter()
            .flatten()
            .collect(),
            (None, Some(new)) if new.added == 0 => vec!["is new, and gets no node".to_owned()],
            (None, Some(new)) => vec![format!("is new, and {}", gets(new))],
            (_, None) => vec!["is gone".to_owned()],
        };
        format!("group {}: {}", some_of(&self.names), parts.join("; "))
    }
}
