//! Keeps the journal within its size. A burst pays for its own room, so the rest of the day stays.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Entry, EntryKind, Journal, Line, MAX_BYTES, Merged, WorkloadPods, listed};

/// The rest is for what precedes the entries.
const FULL: usize = MAX_BYTES - 1024;
/// A full journal is thinned to this, so that it is not thinned for each entry.
const THINNED: usize = FULL / 8 * 7;
/// An hour that takes more is a burst.
const BURST: usize = MAX_BYTES / 4;
const DAY: Duration = Duration::from_secs(24 * 3600);
/// How many nodes a merged entry names.
const MOST_NODES: usize = 1000;

fn hour(line: &Line) -> i64 {
    line.entry.time.seconds().div_euclid(3600)
}

impl Journal {
    pub(super) fn thin(&mut self) {
        if self.bytes <= FULL {
            return;
        }
        while self.bytes > THINNED {
            let hours = self.lines.chunk_by(|a, b| hour(a) == hour(b));
            let sizes = hours.map(|it| (it.iter().map(Line::bytes).sum::<usize>(), hour(&it[0])));
            let Some((size, fullest)) = sizes.max() else { return };
            let newest = self.lines[self.lines.len() - 1].entry.time;
            let old = self.lines.partition_point(|it| newest.since(it.entry.time) > DAY);
            if size <= BURST && old > 0 {
                self.drop_lines(0, old.div_ceil(16));
            } else {
                self.thin_hour(fullest);
            }
            self.bytes = self.lines.iter().map(Line::bytes).sum();
        }
    }

    /// Merges the older half of the like entries that take the most room, or else drops some entries.
    fn thin_hour(&mut self, which: i64) {
        let start = self.lines.partition_point(|it| hour(it) < which);
        let end = self.lines.partition_point(|it| hour(it) <= which);
        let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for index in (start..end).filter(|it| !self.lines[*it].entry.is_open()) {
            let it = &self.lines[index].entry;
            alike
                .entry((it.kind, &it.groups, &it.reason, it.has_failed()))
                .or_default()
                .push(index);
        }
        let bytes = |set: &Vec<usize>| set.iter().map(|it| self.lines[*it].bytes()).sum::<usize>();
        let Some(mut set) = alike.into_values().filter(|it| it.len() > 1).max_by_key(bytes) else {
            return self.drop_lines(start, (end - start).div_ceil(4));
        };
        set.truncate(set.len().div_ceil(2).max(2));
        let entries: Vec<_> = set.iter().map(|it| &self.lines[*it].entry).collect();
        self.lines[set[0]] = Line::new(merge(&entries));
        let mut indexes = 0..;
        self.lines
            .retain(|_| indexes.next().is_some_and(|it| set[1..].binary_search(&it).is_err()));
    }

    fn drop_lines(&mut self, start: usize, count: usize) {
        for line in self.lines.drain(start..start + count) {
            self.dropped = self.dropped.saturating_add(stands_for(&line.entry).into());
        }
    }
}

fn stands_for(entry: &Entry) -> u32 {
    entry.merged.as_ref().map_or(1, |it| it.entries)
}

/// One entry for several like ones. It keeps the nodes that went, the workloads and the longest wait.
fn merge(entries: &[&Entry]) -> Entry {
    let first = entries[0];
    let count = entries.iter().fold(0_u32, |sum, it| sum.saturating_add(stands_for(it)));
    let until = entries.iter().map(|it| it.span().1).fold(first.time, Ord::max);
    let nodes = entries.iter().filter(|it| it.reason.is_some()).flat_map(|it| &it.nodes);
    let nodes: BTreeSet<_> = nodes.cloned().collect();
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for it in entries.iter().flat_map(|it| &it.workloads) {
        let sum = counts.entry((it.name.clone(), it.kind.clone())).or_default();
        *sum = sum.saturating_add(it.count);
    }
    let sum_up = |((name, kind), count)| WorkloadPods { kind, name, count, pods: Vec::new() };
    let mut workloads: Vec<_> = counts.into_iter().map(sum_up).collect();
    workloads.sort_by_key(|it| std::cmp::Reverse(it.count));
    let waits = entries.iter().filter_map(|it| it.wait.as_ref());
    let merged = Entry {
        message: summary(first, count),
        nodes: nodes.into_iter().take(MOST_NODES).collect(),
        workloads,
        wait: waits.max_by(|a, b| a.seconds.total_cmp(&b.seconds)).cloned(),
        merged: Some(Merged { entries: count, until }),
        ..first.clone()
    };
    merged.shortened()
}

fn summary(first: &Entry, count: u32) -> String {
    let (groups, reason) = (listed(&first.groups), first.reason.as_deref().unwrap_or_default());
    match (first.kind, first.has_failed()) {
        (EntryKind::Started, _) => format!("the autoscaler started {count} times"),
        (EntryKind::Stopped, _) => format!("the autoscaler stopped {count} times"),
        (EntryKind::ScaleUp, false) => format!("scaled up {groups} {count} times"),
        (EntryKind::ScaleUp | EntryKind::ScaleUpFailed, _) => {
            format!("{count} scale-ups of {groups} failed")
        }
        (EntryKind::NoScaleUp, _) => format!("{count} sets of pending pods got no scale-up"),
        (EntryKind::Wait, _) => format!("{count} sets of pods waited; this was the longest wait"),
        (EntryKind::Replacement, _) => format!("began {count} replacements of {reason} nodes"),
        (EntryKind::ScaleDown, false) => format!("removed {count} {reason} nodes of {groups}"),
        (EntryKind::ScaleDown, true) => {
            format!("{count} removals of {reason} nodes of {groups} failed")
        }
        (EntryKind::Cleanup, false) => format!("gave up instances of {groups} {count} times"),
        (EntryKind::Cleanup, true) => {
            format!("failed {count} times to give up instances of {groups}")
        }
        (EntryKind::Descheduled, _) => format!("the descheduler policy evicted {count} pods"),
        (EntryKind::CloudOutage, _) => format!("node groups could not be read, {count} times"),
        (EntryKind::Other, _) => first.message.clone(),
    }
}

#[cfg(test)]
mod tests {
    use bellows_core::Time;

    use super::*;
    use crate::journal::Ending;

    fn removal(second: i64, node: &str, group: &str) -> Entry {
        let time = Time::from_seconds(second);
        Entry {
            reason: Some("empty".to_owned()),
            groups: vec![group.into()],
            nodes: vec![node.into()],
            outcome: Some(Ending { time, failed: false, message: "it was deleted".to_owned() }),
            ..Entry::new(time, EntryKind::ScaleDown, "removing a node that is empty ".repeat(4))
        }
    }

    fn names(journal: &Journal, node: &str) -> bool {
        journal.entries().any(|it| it.nodes.iter().any(|name| *name == node))
    }

    #[test]
    fn a_burst_leaves_the_rest_of_the_day_whole() {
        for groups in [1, 5000] {
            let mut journal = Journal::default();
            let day: Vec<_> =
                (0..230).map(|n| removal(n * 360, &format!("old-{n}"), "a")).collect();
            day.iter().for_each(|it| journal.add(it.clone()));
            for n in 0..3000 {
                journal.add(removal(82_800 + n, &format!("new-{n}"), &format!("g{}", n % groups)));
            }
            let text = journal.save(usize::MAX);
            assert!(text.len() <= MAX_BYTES, "{} bytes", text.len());
            let journal = Journal::load(&text).unwrap();
            assert!(journal.entries().take(day.len()).eq(&day));
            assert!(names(&journal, "new-2999"));
            let kept: u32 = journal.entries().map(stands_for).sum();
            assert_eq!(u64::from(kept) + journal.dropped, 3230);
            assert_eq!(journal.dropped == 0, groups == 1, "only like entries can be merged");
            assert_eq!(names(&journal, "new-0"), groups == 1);
        }
    }

    #[test]
    fn the_oldest_days_go_first() {
        let mut journal = Journal::default();
        (0..3000).for_each(|n| journal.add(removal(n * 600, &format!("node-{n}"), "a")));
        assert!(journal.entries().all(|it| it.merged.is_none()));
        assert!(!names(&journal, "node-0") && names(&journal, "node-2500"));
    }

    #[test]
    fn little_room_takes_the_newest_entries() {
        let mut journal = Journal::default();
        (0..100).for_each(|n| journal.add(removal(n, &format!("node-{n}"), "a")));
        let text = journal.save(2000);
        let saved = Journal::load(&text).unwrap();
        assert!(text.len() <= 2000 && names(&saved, "node-99"));
        assert_eq!(saved.dropped + saved.entries().count() as u64, 100);
        assert_eq!(journal.save(10), "");
    }
}
