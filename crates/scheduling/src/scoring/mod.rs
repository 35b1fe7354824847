//! The scheduler's score plugins. ImageLocality is left out, as the images of nodes are not kept.

mod resources;
mod topology;

use bellows_core::{Effect, Node};

use crate::index::World;
use crate::profiles::Plugin;
use crate::{NodeId, Query, Snapshot};

/// What a plugin gives its favourite node.
const MAX_SCORE: i64 = 100;

impl Snapshot {
    /// The weighted total of the pod's profile for each node. Several plugins score relative to the
    /// other nodes, so `feasible` should be all that passed [`check`](Self::check).
    pub fn scores(&self, query: &Query, feasible: &[NodeId]) -> Vec<i64> {
        let mut totals = vec![0; feasible.len()];
        let Some(index) = self.index_of(query) else { return totals };
        let (profile, class) = (&query.rules.profile, &*query.pod.class);
        let states = || feasible.iter().map(|id| &self.nodes[*id]);
        let mut add = |plugin, scores: &dyn Fn() -> Vec<i64>| {
            let weight = profile.weight(plugin);
            if weight > 0 {
                totals.iter_mut().zip(scores()).for_each(|(total, it)| *total += weight * it);
            }
        };
        add(Plugin::NodeResourcesFit, &|| resources::fit(&profile.fit, class, states()));
        add(Plugin::NodeResourcesBalancedAllocation, &|| {
            resources::balance(&profile.balanced_resources, class, states())
        });
        add(Plugin::TaintToleration, &|| {
            let mut scores =
                relative(states().map(|it| disliked_taints(query, &it.node)).collect());
            scores.iter_mut().for_each(|score| *score = MAX_SCORE - *score);
            scores
        });
        add(Plugin::NodeAffinity, &|| {
            relative(states().map(|it| preference(query, &it.node)).collect())
        });
        let world = World { nodes: &self.nodes, namespaces: &self.objects.namespaces };
        add(Plugin::PodTopologySpread, &|| topology::spread(query, index, world, feasible));
        add(Plugin::InterPodAffinity, &|| {
            topology::affinity(query, index, &self.objects.namespaces, feasible)
        });
        totals
    }
}

fn disliked_taints(query: &Query, node: &Node) -> i64 {
    let soft = node.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
    soft.filter(|taint| !query.pod.class.placement.tolerates(taint)).count() as i64
}

fn preference(query: &Query, node: &Node) -> i64 {
    let own = query.pod.class.placement.preferred_nodes.iter();
    let terms = own.chain(&query.rules.profile.added_preferred);
    terms.filter(|(_, term)| term.matches(node)).map(|(weight, _)| i64::from(*weight)).sum()
}

/// Scales scores so that the highest is the maximum.
fn relative(mut scores: Vec<i64>) -> Vec<i64> {
    if let Some(highest) = scores.iter().copied().max().filter(|highest| *highest > 0) {
        scores.iter_mut().for_each(|score| *score = MAX_SCORE * *score / highest);
    }
    scores
}
