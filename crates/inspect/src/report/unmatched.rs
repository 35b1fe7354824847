//! Names and patterns in the settings that match nothing, and so quietly have no effect.

use std::collections::BTreeSet;

use bellows_core::Node;
use bellows_planner::{GroupPattern, Plan, Settings};
use bellows_scheduling::Snapshot;

/// A warning for each, with the nearest name that exists.
pub fn unmatched(settings: &Settings, plan: &Plan, snapshot: &Snapshot) -> Vec<String> {
    let nodes = || snapshot.nodes().map(|id| &**snapshot.node(id));
    let templates = plan.groups.iter().filter_map(|group| group.template.as_deref());
    let types = nodes().chain(templates).filter_map(Node::instance_type);
    let types = Known::new("instance type", types);
    let conditions = nodes().flat_map(|node| &node.conditions).map(|it| it.kind.as_str());
    let conditions = Known::new("node condition", conditions);
    let gpus = plan.groups.iter().filter_map(|group| Some(group.gpus.as_ref()?.model.as_str()));
    let gpus = Known::new("GPU type", gpus.filter(|model| !model.is_empty()));

    let Settings { prices, repair, limits, .. } = settings;
    let mut warnings = unmatched_groups(settings, plan.groups.iter().map(|it| it.id.as_str()));
    warnings.extend(types.lacks("--config: prices.instanceTypes", prices.instance_types.keys()));
    // A group's template has no conditions, so only nodes can tell.
    if !conditions.names.is_empty() {
        let kinds = repair.iter().map(|condition| &condition.kind);
        warnings.extend(conditions.lacks("--config: repair.conditions", kinds));
    }
    warnings.extend(gpus.lacks("--gpu-total", limits.gpus.iter().map(|(model, _)| model)));
    warnings
}

/// Those of the warnings that are about node groups, given the names of all.
pub fn unmatched_groups<'a>(
    settings: &Settings,
    names: impl Iterator<Item = &'a str>,
) -> Vec<String> {
    let Settings { prices, disruption, devices, .. } = settings;
    let groups = Known::new("node group", names);
    let mut warnings = groups.lacks("--config: prices.groups", prices.groups.keys());
    warnings.extend(groups.misses("--config: prices.spotGroups", &prices.spot_groups));
    let lists: [(_, Vec<_>); 3] = [
        ("disruption.budgets", disruption.budgets.iter().map(|it| &it.groups).collect()),
        ("disruption.windows", disruption.windows.iter().map(|it| &it.groups).collect()),
        ("devices", devices.iter().map(|it| &it.groups).collect()),
    ];
    for (list, entries) in lists {
        for (index, patterns) in entries.into_iter().enumerate() {
            warnings.extend(groups.misses(&format!("--config: {list}[{index}].groups"), patterns));
        }
    }
    warnings
}

/// The things of one sort that exist.
struct Known<'a> {
    sort: &'static str,
    names: BTreeSet<&'a str>,
}

impl<'a> Known<'a> {
    fn new(sort: &'static str, names: impl Iterator<Item = &'a str>) -> Self {
        Self { sort, names: names.collect() }
    }

    fn lacks<'n>(&self, field: &str, given: impl Iterator<Item = &'n String>) -> Vec<String> {
        let warning = |name: &String| {
            let hint = self.nearest(|known| distance(name, known));
            format!("{field}: no {} is named {name:?}; {hint}", self.sort)
        };
        given.filter(|name| !self.names.contains(name.as_str())).map(warning).collect()
    }

    fn misses(&self, field: &str, patterns: &[GroupPattern]) -> Vec<String> {
        let warning = |pattern: &GroupPattern| {
            let text = pattern.as_str();
            let mut letters = text.to_owned();
            letters.retain(|c| c.is_alphanumeric() || "-_/".contains(c));
            let hint = self.nearest(|known| distance_to_part(&letters, known));
            format!("{field}: {text:?} matches no {}; {hint}", self.sort)
        };
        let is_idle = |pattern: &&GroupPattern| !self.names.iter().any(|it| pattern.matches(it));
        patterns.iter().filter(is_idle).map(warning).collect()
    }

    fn nearest(&self, distance: impl Fn(&str) -> usize) -> String {
        let nearest = self.names.iter().min_by_key(|name| distance(name));
        nearest
            .map_or("none was found at all".to_owned(), |name| format!("the nearest is {name:?}"))
    }
}

fn distance(a: &str, b: &str) -> usize {
    strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase())
}

/// A pattern may match any part of a name.
fn distance_to_part(letters: &str, name: &str) -> usize {
    let characters: Vec<char> = name.chars().collect();
    let parts = characters.windows(letters.chars().count().max(1));
    let distances = parts.map(|part| distance(letters, &String::from_iter(part)));
    distances.fold(distance(letters, name), usize::min)
}
