//! What becomes of the pods of a Deployment or another workload.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bellows_core::{Pod, Resources};

use super::{Alike, Explainer, Explanation, quantities};
use crate::report::text::counted;

/// How a pod fares, in the order of how much that may need someone's attention.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    /// Whether the planner has placed it, and its position among the plan's pending pods.
    Pending(bool, usize),
    NotPending(String),
    Evicted,
    /// The messages of its blockers, without its name.
    KeepsNode(Vec<String>),
    /// What becomes of its node.
    Runs(&'static str),
    Finished,
}

impl Outcome {
    fn words(&self) -> &'static str {
        match self {
            Self::Pending(false, _) => "pending with no node in sight",
            Self::Pending(true, _) => "pending with room ready or coming",
            Self::NotPending(_) => "without a node",
            Self::Evicted => "to be evicted",
            Self::KeepsNode(_) => "keeping a node from being removed",
            Self::Runs(_) => "on a node",
            Self::Finished => "finished",
        }
    }
}

impl Explainer<'_> {
    pub(super) fn workload(&self, subject: &str, pods: &[Arc<Pod>]) -> Explanation {
        let (mut outcomes, mut requests) = (BTreeMap::<_, Vec<&Pod>>::new(), Resources::default());
        for pod in pods {
            outcomes.entry(self.outcome(pod)).or_default().push(pod);
            requests.add_times(&pod.class.requests, (!pod.is_finished()).into());
        }
        let counts = Vec::from_iter(outcomes.iter().map(|(it, pods)| (it.words(), pods.len())));
        let counts = counts
            .chunk_by(|a, b| a.0 == b.0)
            .map(|same| format!("{} {}", same.iter().map(|it| it.1).sum::<usize>(), same[0].0));
        let message = match pods.len() {
            0 => "has no pods".to_owned(),
            all => format!("has {}: {}", counted(all, "pod"), Vec::from_iter(counts).join(", ")),
        };
        let alike = |pods: Vec<&Pod>| {
            let nodes: BTreeSet<_> = pods.iter().filter_map(|pod| pod.node.as_ref()).collect();
            let names = pods.iter().map(ToString::to_string).collect();
            let nodes = nodes.into_iter().map(ToString::to_string).collect();
            Alike { nodes, ..Alike::new(names, self.pod(pods[0])) }
        };
        let pods: Vec<_> = outcomes.into_values().map(alike).collect();
        let reason = pods.first().map_or("NoPods", |it| &it.reason);
        let explanation = self.about(subject.to_owned(), reason, message);
        Explanation { requests: quantities(&requests), pods, ..explanation }
    }

    fn outcome(&self, pod: &Pod) -> Outcome {
        let name = pod.to_string();
        if let Some(&at) = self.pending.get(&*name) {
            return Outcome::Pending(!self.diagnosis.pending.contains_key(&at), at);
        }
        let Explanation { reason, message, blockers, .. } = self.pod(pod);
        match &*reason {
            "NotPending" => Outcome::NotPending(message),
            "Evicted" => Outcome::Evicted,
            "Finished" => Outcome::Finished,
            _ if blockers.is_empty() => {
                Outcome::Runs(self.fate_of(pod.node.as_deref().unwrap_or_default()))
            }
            _ => Outcome::KeepsNode(
                blockers.iter().map(|it| it.message.replace(&name, "")).collect(),
            ),
        }
    }
}
