//! Picks the entries that are about a node, a group, a pod or a workload.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use bellows_controller::journal::{Entry, EntryKind, Journal, WorkloadPods};
use bellows_core::{Sym, Time};

use crate::flags::UsageError;

const WORKLOAD_KINDS: [&str; 14] = [
    "workload",
    "deployment",
    "deploy",
    "statefulset",
    "sts",
    "replicaset",
    "daemonset",
    "job",
    "cronjob",
    "cj",
    "rollout",
    "provisioningrequest",
    "podgroup",
    "capacitybuffer",
];

/// An entry must match all that is set.
#[derive(Default)]
pub(super) struct Filter {
    pub(super) node: Option<String>,
    pub(super) group: Option<String>,
    pub(super) pod: Option<String>,
    pub(super) workload: Option<String>,
    pub(super) namespace: Option<String>,
}

/// The entries that match.
pub(super) struct Selection<'a> {
    pub(super) entries: Vec<&'a Entry>,
    /// Whether some of them name only the workload of the pod that was asked about.
    pub(super) is_by_workload: bool,
}

impl Filter {
    /// Takes `node/NAME` and the like, or the same as two words.
    pub(super) fn add_subject(&mut self, operands: &[String]) -> Result<(), UsageError> {
        if operands.is_empty() {
            return Ok(());
        }
        let subject = operands.join("/");
        let (kind, name) = subject.split_once('/').unwrap_or_default();
        let kind = kind.to_ascii_lowercase();
        let is = |kinds: &[&str]| kinds.iter().any(|it| *it == kind || format!("{it}s") == kind);
        let field = match () {
            () if name.is_empty() || operands.len() > 2 => None,
            () if is(&["node", "no"]) => Some(&mut self.node),
            () if is(&["group", "nodegroup"]) => Some(&mut self.group),
            () if is(&["pod", "po"]) => Some(&mut self.pod),
            () if is(&WORKLOAD_KINDS) => Some(&mut self.workload),
            () => None,
        };
        let field = field.ok_or_else(|| {
            UsageError(format!(
                "{subject:?} names nothing: write node/NAME, group/NAME, pod/NAMESPACE/NAME or \
                 deployment/NAMESPACE/NAME"
            ))
        })?;
        let twice = |_| UsageError(format!("{subject:?} and a flag name the same kind: give one"));
        field.replace(name.to_owned()).map(twice).map_or(Ok(()), Err)
    }

    pub(super) fn select<'a>(
        &self,
        journal: &'a Journal,
        span: RangeInclusive<Time>,
    ) -> Selection<'a> {
        let mut entries: Vec<_> = journal.entries().filter(|it| self.admits(it)).collect();
        // An entry names only some pods. Where none of a kind names this one, its workload's stand in.
        let exact: BTreeSet<_> =
            entries.iter().filter(|it| self.names_pod(it)).map(|it| it.kind).collect();
        entries.retain(|it| {
            self.names_pod(it) || (!exact.contains(&it.kind) && self.may_be_of_pod(it))
        });
        entries.retain(|it| it.span().0 <= *span.end() && it.span().1 >= *span.start());
        Selection { is_by_workload: entries.iter().any(|it| !self.names_pod(it)), entries }
    }

    fn admits(&self, entry: &Entry) -> bool {
        let has = |names: &[Sym], name: &String| names.iter().any(|it| *it == name.as_str());
        let is_about_all = entry.kind == EntryKind::CloudOutage && entry.groups.is_empty();
        let is_workload = |name: &String| {
            self.within(entry, name).any(|(it, name)| {
                let is_run = |run: &str| it.kind == "Job" && run.parse::<u64>().is_ok();
                short_name(it)
                    .is_some_and(|own| own == name || suffix(own, name).is_some_and(is_run))
            })
        };
        self.node.as_ref().is_none_or(|it| has(&entry.nodes, it))
            && self.group.as_ref().is_none_or(|it| is_about_all || has(&entry.groups, it))
            && self.workload.as_ref().is_none_or(is_workload)
            && (self.namespace.is_none()
                || self.workload.is_some()
                || self.pod.is_some()
                || self.within(entry, "").next().is_some())
    }

    fn names_pod(&self, entry: &Entry) -> bool {
        self.pod.as_ref().is_none_or(|pod| {
            self.within(entry, pod).any(|(it, name)| it.pods.iter().any(|pod| pod == name))
        })
    }

    fn may_be_of_pod(&self, entry: &Entry) -> bool {
        let mut workloads = self.pod.iter().flat_map(|pod| self.within(entry, pod));
        workloads.any(|(it, pod)| {
            // The reason for no scale-up is recorded once, and holds for later pods too.
            let has_more = it.pods.len() < it.count || entry.kind == EntryKind::NoScaleUp;
            let parts =
                short_name(it).and_then(|own| suffix(pod, own)).map(|it| it.split('-').count());
            has_more
                && match it.kind.as_str() {
                    "Deployment" => parts == Some(2),
                    "StatefulSet" | "ReplicaSet" => parts == Some(1),
                    "Namespace" => it.pods.len() < it.count,
                    _ => parts.is_some(),
                }
        })
    }

    /// The workloads in the namespace of `[NAMESPACE/]NAME`, each with that `NAME`.
    fn within<'a>(
        &'a self,
        entry: &'a Entry,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a WorkloadPods, &'a str)> {
        let (namespace, name) = match name.split_once('/') {
            Some((namespace, name)) => (Some(namespace), name),
            None => (self.namespace.as_deref(), name),
        };
        let is_within =
            move |it: &&WorkloadPods| namespace.is_none() || it.name.split('/').next() == namespace;
        entry.workloads.iter().filter(is_within).map(move |it| (it, name))
    }
}

fn short_name(workload: &WorkloadPods) -> Option<&str> {
    workload.name.split_once('/').map(|(_, name)| name)
}

/// What a controller has added to its own name.
fn suffix<'a>(name: &'a str, stem: &str) -> Option<&'a str> {
    name.strip_prefix(stem)?.strip_prefix('-')
}
