//! Gathers the waits that have ended: one entry for the pods of a workload that waited alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use bellows_core::provider::GroupId;
use bellows_core::{Pod, Sym, Time};

use super::waiting::{Boot, Waiting};
use crate::journal::{Entry, EntryKind, MOST_NAMES, Wait, WorkloadPods, describe_pods};

/// A shorter wait that involved no new node and no obstacle is the scheduler's own business.
const SHORT_SECONDS: f64 = 10.0;
/// The waits of one entry differ by no more than this factor, unless all are short.
const ALIKE: f64 = 1.25;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    workload: (String, String),
    was_bound: bool,
    group: Option<GroupId>,
    reasons: Vec<Arc<str>>,
    magnitude: u32,
}

struct Batch {
    workload: WorkloadPods,
    nodes: Vec<Sym>,
    longest: Wait,
    ended: Time,
}

#[derive(Default)]
pub(super) struct Batches(BTreeMap<Key, Batch>);

impl Batches {
    /// With no node, the pod was deleted.
    pub(super) fn add(
        &mut self,
        pod: &Pod,
        waiting: &Waiting,
        node: Option<(&Sym, Boot)>,
        now: Time,
    ) {
        let boot = node.as_ref().map(|(_, boot)| boot);
        let (wait, is_new_node) =
            (waiting.wait(boot, now), boot.is_some_and(|it| waiting.awaited(it)));
        if wait.seconds < SHORT_SECONDS && wait.why.is_none() && !is_new_node {
            return;
        }
        let workload = WorkloadPods::of_class(&pod.class);
        let key = Key {
            workload: (workload.name.clone(), workload.kind.clone()),
            was_bound: node.is_some(),
            group: waiting.group.clone(),
            reasons: waiting.reasons.clone(),
            magnitude: wait.seconds.max(SHORT_SECONDS).log(ALIKE) as u32,
        };
        let new = || Batch { workload, nodes: Vec::new(), longest: Wait::default(), ended: now };
        let batch = self.0.entry(key).or_insert_with(new);
        batch.workload.add(pod);
        if let Some((name, _)) = node
            && batch.nodes.len() < MOST_NAMES
            && !batch.nodes.contains(name)
        {
            batch.nodes.push(name.clone());
        }
        if wait.seconds >= batch.longest.seconds {
            (batch.longest, batch.ended) = (wait, now);
        }
    }

    pub(super) fn take(&mut self) -> Vec<Entry> {
        let entry = |(key, mut batch): (Key, Batch)| {
            batch.workload.pods.sort();
            let (were, up_to) =
                if batch.workload.count == 1 { ("was", "") } else { ("were", "up to ") };
            let (workloads, waited) = (vec![batch.workload], batch.longest.total());
            let fate = if key.was_bound { "scheduled" } else { "deleted, still pending," };
            let pods = describe_pods(&workloads);
            let message = format!("{pods} {were} {fate} after waiting {up_to}{waited}");
            Entry {
                groups: key.group.into_iter().collect(),
                nodes: batch.nodes,
                workloads,
                wait: Some(batch.longest),
                ..Entry::new(batch.ended, EntryKind::Wait, message)
            }
        };
        std::mem::take(&mut self.0).into_iter().map(entry).collect()
    }
}
