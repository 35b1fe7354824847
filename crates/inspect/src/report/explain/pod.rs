//! What becomes of a pod: whether it gets a node, is evicted, or keeps the node that it is on.

use bellows_core::{Pod, Sym};
use bellows_planner::GroupFit;

use super::{Blocker, Explainer, Explanation, quantities};
use crate::report::Obstacle;

impl Explainer<'_> {
    /// Explains a pod.
    pub fn pod(&self, pod: &Pod) -> Explanation {
        let name = pod.to_string();
        let about = |reason: &str, message: String| Explanation {
            command: pod.node.as_ref().and_then(|node| self.command_of(node)),
            requests: quantities(&pod.class.requests),
            ..self.about(format!("pod/{name}"), reason, message)
        };
        if let Some(&at) = self.pending.get(&*name) {
            let pending = &self.plan.pending[at];
            let message = match pending.obstacles.is_empty() {
                true => &pending.message,
                false => "no group can add a node for it",
            };
            // A DaemonSet's pod is for one node, so every group would refuse it.
            let obstacles = if pod.class.is_daemon() { Vec::new() } else { self.obstacles(at) };
            let explanation = about(pending.reason.0, format!("is pending: {message}"));
            return Explanation { obstacles, advice: pending.advice.clone(), ..explanation };
        }
        if let Some(why) = self.descheduled.get(&*name) {
            return about("Evicted", format!("is descheduled: {}", why.describe()));
        }
        match (&pod.node, self.evictions.get(&*name)) {
            _ if pod.is_finished() => about("Finished", "has finished, and takes no room".into()),
            (Some(node), Some(eviction)) => {
                let bought = self.bought_for.get(&*name).map(|it| format!("a new node of {it}"));
                let place = bought.as_ref().unwrap_or(&eviction.to);
                about("Evicted", format!("is evicted from {node}, and should land on {place}"))
            }
            (Some(node), None) => {
                let blockers = self.blockers_of(pod, node);
                let spared = self.spared.get(&*name).map(|it| it.describe());
                let spared = spared.map(|why| format!(", and is not descheduled: {why}"));
                let message = match blockers.first() {
                    Some(first) => format!("keeps node {node}: {}", first.message),
                    None => format!("is on node {node}{}", self.fate_of(node)),
                };
                let remedy = blockers.first().and_then(|it| it.remedy.clone());
                let explanation = about("Scheduled", message + &spared.unwrap_or_default());
                Explanation { blockers, remedy, ..explanation }
            }
            (None, _) => {
                about("NotPending", format!("triggers no scale-up: {}", why_not_pending(pod)))
            }
        }
    }

    /// All that is in the way of every group, unless one could take these pending pods.
    pub(super) fn obstacles(&self, pending: usize) -> Vec<Obstacle> {
        let fits = self.diagnosis.pending.get(&pending).map_or(&[][..], Vec::as_slice);
        let could_help = |it: &GroupFit| it.suits() && it.obstacles.is_empty();
        if fits.iter().any(could_help) {
            Vec::new()
        } else {
            fits.iter().flat_map(Obstacle::all_of).collect()
        }
    }

    fn blockers_of(&self, pod: &Pod, node: &Sym) -> Vec<Blocker> {
        let Some(diagnosis) = self.diagnosis.nodes.get(node) else { return Vec::new() };
        let own =
            diagnosis.blockers.iter().filter(|why| why.pod().is_some_and(|it| it.uid == pod.uid));
        own.map(|why| Blocker::new(why, diagnosis)).collect()
    }

    pub(super) fn fate_of(&self, node: &str) -> &'static str {
        match self.kept.get(node) {
            _ if self.replacements.contains_key(node) => ", which this plan replaces",
            _ if self.removals.contains_key(node) => ", which this plan removes",
            Some(kept) if kept.unneeded => ", which is unneeded",
            _ => "",
        }
    }
}

fn why_not_pending(pod: &Pod) -> String {
    match pod.nominated_node() {
        _ if pod.is_terminating() => "it is being deleted".into(),
        _ if pod.class.gated => "it has scheduling gates".into(),
        Some(node) => format!("its scheduler is making room for it on {node}"),
        None if pod.unschedulable => "its scheduler is not in --allowed-scheduler-names".into(),
        None => format!("{} has not marked it unschedulable", pod.class.scheduler_name),
    }
}
