//! Scheduler extenders' part in a placement.
//!
//! One rule covers a verdict that is missing: the node may hold room for the pod, so that nothing is
//! bought meanwhile, but no node is bought and no pod is evicted on the strength of it.

use std::sync::Arc;

use bellows_core::extender::{Question, Verdict};
use bellows_core::{Interned, Node, Pod, PodClass, Sym};
use rustc_hash::FxHashMap;

use super::{Placer, Request};
use crate::NodeId;

/// What a pod's extenders have said.
#[derive(Clone)]
pub enum ExtenderVerdict {
    /// None is interested in it.
    NotNeeded,
    /// They have not answered yet.
    Awaited,
    /// Their answer.
    Given(Arc<Verdict>),
}

impl ExtenderVerdict {
    /// Whether they accept the node, with their message if not. `None` if they have not said.
    #[inline]
    pub fn on(&self, node: &Sym) -> Option<Result<(), &Sym>> {
        match self {
            Self::NotNeeded => Some(Ok(())),
            Self::Awaited => None,
            Self::Given(verdict) => match &**verdict {
                Verdict::Nodes(nodes) => nodes.get(node).map(|answer| answer.as_ref().copied()),
                Verdict::Unavailable(_) => None,
            },
        }
    }

    /// Whether they have yet to answer, or have failed to.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Awaited) || self.failure().is_some()
    }

    /// Why they gave no answer, if they were asked.
    pub fn failure(&self) -> Option<&Sym> {
        match self {
            Self::Given(verdict) if let Verdict::Unavailable(why) = &**verdict => Some(why),
            _ => None,
        }
    }
}

impl Placer<'_> {
    /// Readies a pod to be placed.
    pub fn request(&mut self, pod: &Arc<Pod>) -> Request {
        Request { verdict: self.verdict(pod), query: self.snapshot.prepare(pod) }
    }

    /// What the pod's extenders have said. If it has any, it will be among the [`questions`](Self::questions).
    pub fn verdict(&mut self, pod: &Arc<Pod>) -> ExtenderVerdict {
        // Extenders can be asked only about pods that exist.
        if pod.class.is_stand_in || self.profiles().extenders(&pod.class).is_empty() {
            return ExtenderVerdict::NotNeeded;
        }
        self.asked.push(pod.clone());
        let verdict = self.verdicts.get(&pod.uid).cloned();
        verdict.map_or(ExtenderVerdict::Awaited, ExtenderVerdict::Given)
    }

    /// Whether the pod's extenders have accepted the target, so that it may be acted on.
    pub fn is_confirmed(&self, request: &Request, at: usize) -> bool {
        request.verdict.on(&self.targets[at].asked_as) == Some(Ok(()))
    }

    /// Ends the trial, and gives a question for every pod whose extenders mattered to it. Like the
    /// scheduler, it offers them only those of `nodes` that its own filters might pass.
    pub fn questions(mut self, nodes: &[NodeId], templates: Arc<[Arc<Node>]>) -> Vec<Question> {
        self.snapshot.rollback(self.start);
        let mut asked = std::mem::take(&mut self.asked);
        asked.sort_by_key(|pod| pod.uid);
        asked.dedup_by_key(|pod| pod.uid);
        let mut by_class: FxHashMap<Interned<PodClass>, Arc<[_]>> = FxHashMap::default();
        let question = |asked: Arc<Pod>| {
            let real = self.pod(asked.namespace(), &asked.name).filter(|it| it.uid == asked.uid);
            let pod = real.cloned().unwrap_or(asked);
            let nodes = by_class.entry(pod.class.clone()).or_insert_with(|| {
                let typical = Arc::new(Pod { remainder: None, ..pod.replacement() });
                let query = self.snapshot.prepare(&typical);
                let possible = nodes.iter().filter(|id| self.check_static(&query, **id).is_ok());
                possible.map(|id| self.node(*id).clone()).collect()
            });
            Question { pod, nodes: nodes.clone(), templates: templates.clone() }
        };
        asked.into_iter().map(question).collect()
    }
}
