//! Every reason why a pod may not run on a node. The filters decide, and this only adds particulars.

use bellows_core::{LabelSet, Node, NodeSelector, NodeSelectorTerm, Operator, Requirement, Sym};

use super::Snapshot;
use crate::{Gap, Mismatch, NodeId, Query, Refusal};

const NAME_FIELD: &str = "metadata.name";

impl Snapshot {
    /// All that [`check`](Self::check) would object to, if it did not stop at the first.
    pub fn mismatches(&self, query: &Query, id: NodeId) -> Vec<Mismatch> {
        let mut refusals = Vec::new();
        let fatal = self.check_each(query, id, &mut |refusal| {
            if !refusals.contains(&refusal) {
                refusals.push(refusal);
            }
            Ok(())
        });
        let mut mismatches = Vec::new();
        for refusal in refusals.into_iter().chain(fatal.err()) {
            let mut gaps: Vec<_> = self.gaps(&refusal, query, id).into_iter().map(Some).collect();
            gaps.resize(gaps.len().max(1), None);
            mismatches
                .extend(gaps.into_iter().map(|gap| Mismatch { refusal: refusal.clone(), gap }));
        }
        mismatches
    }

    fn gaps(&self, refusal: &Refusal, query: &Query, id: NodeId) -> Vec<Gap> {
        let (state, pod) = (&self.nodes[id], &query.pod);
        let (node, placement) = (&*state.node, &pod.class.placement);
        let short = |resource: &str| Vec::from_iter(self.shortage(resource, query, id));
        let of_terms = |selector: Option<&NodeSelector>| nearest_term(selector, node);
        match refusal {
            Refusal::TooManyPods => short("pods"),
            Refusal::InsufficientCpu => short("cpu"),
            Refusal::InsufficientMemory => short("memory"),
            Refusal::InsufficientEphemeralStorage => short("ephemeral-storage"),
            Refusal::InsufficientExtended(resource) => short(resource),
            Refusal::NodeAffinity => {
                let name =
                    |it: &Sym| Requirement::new(NAME_FIELD.into(), Operator::In, [it.clone()]);
                let mut gaps = unmet_labels(placement.node_selector.requirements(), node);
                gaps.extend(of_terms(placement.required_nodes.as_ref()));
                gaps.extend(pod.only_node().and_then(|it| unmet(&name(it), Some(&node.name))));
                gaps
            }
            Refusal::AddedAffinity => of_terms(query.rules.profile.added_required.as_ref()),
            Refusal::VolumeAffinity(claim) => {
                of_terms(self.storage.affinity_of(pod.namespace(), claim, state))
            }
            Refusal::VolumeZone(claim) => {
                unmet_labels(&self.storage.zones_of(pod.namespace(), claim), node)
            }
            _ => Vec::new(),
        }
    }

    fn shortage(&self, resource: &str, query: &Query, id: NodeId) -> Option<Gap> {
        let (node, needed) = (self.node(id), query.pod.class.requests.get(resource));
        let nominated = self.waiting.ahead_of(&query.pod, node);
        let taken = nominated.iter().map(|pod| &pod.class.requests).chain([self.requested(id)]);
        let free = taken
            .fold(node.allocatable.get(resource), |free, it| free.saturating_sub(it.get(resource)))
            .max(0);
        (needed > free).then(|| Gap::Amount { resource: resource.into(), needed, free })
    }
}

/// What the node lacks for the term that it comes nearest to. One term is enough.
fn nearest_term(selector: Option<&NodeSelector>, node: &Node) -> Vec<Gap> {
    let gaps = |term: &NodeSelectorTerm| {
        let field = |it: &Requirement| unmet(it, (it.key == NAME_FIELD).then_some(&node.name));
        let mut gaps = unmet_labels(term.labels.requirements(), node);
        gaps.extend(term.fields.requirements().iter().filter_map(field));
        gaps
    };
    let terms = selector.filter(|it| !it.matches(node)).into_iter().flat_map(|it| &it.0);
    terms.map(gaps).filter(|it| !it.is_empty()).min_by_key(Vec::len).unwrap_or_default()
}

fn unmet_labels(requirements: &[Requirement], node: &Node) -> Vec<Gap> {
    requirements.iter().filter_map(|it| unmet(it, node.labels.label(&it.key))).collect()
}

fn unmet(required: &Requirement, found: Option<&Sym>) -> Option<Gap> {
    (!required.accepts(found))
        .then(|| Gap::Label { required: required.clone(), found: found.cloned() })
}
