//! Asks scheduler extenders which nodes they would accept.
//!
//! An extender is asked about pods that name one of its `managedResources`, if it has any, and is
//! offered the nodes that those before it accepted, full ones too. A running pod is sent as its
//! replacement would be. Pods that differ only in their identity share a call. An extender is not
//! told of trial placements, nor asked about pods that do not exist yet.

mod call;
mod nodes;
mod pods;
mod transport;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bellows_core::extender::{Extenders, Question, Verdict, Verdicts};
use bellows_core::{Node, Sym};
use bellows_scheduling::Profiles;
use futures::future::join_all;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use self::call::{Candidate, Extender};
use self::nodes::NodeObjects;
use self::pods::{Likeness, PodObject, PodObjects};
use crate::Kubernetes;

/// How long a verdict, and the pod that it is about, are used again.
const BRIEFLY: Duration = Duration::from_secs(5);

/// Calls the filter verb of the extenders in a scheduler's configuration.
pub struct ExtenderClient {
    profiles: Profiles,
    pods: PodObjects,
    nodes: NodeObjects,
    answers: Mutex<HashMap<Likeness, Vec<Answer>>>,
}

struct Answer {
    question: Question,
    verdict: Arc<Verdict>,
    at: Instant,
}

/// Pods that differ in nothing but identity, asked about the same nodes.
struct Batch<'a> {
    pod: Arc<PodObject>,
    questions: Vec<&'a Question>,
}

impl ExtenderClient {
    /// A client that reads pods and nodes from this cluster.
    pub fn new(cluster: &Kubernetes, profiles: Profiles) -> Self {
        Self {
            profiles,
            pods: PodObjects::new(cluster.api.clone()),
            nodes: NodeObjects::new(cluster.api.clone()),
            answers: Mutex::default(),
        }
    }

    fn recall(&self, batch: &Batch) -> Option<Arc<Verdict>> {
        let answers = self.answers.lock();
        let mut alike = answers.get(&batch.pod.likeness)?.iter();
        alike.find(|it| same_nodes(&it.question, batch.questions[0])).map(|it| it.verdict.clone())
    }

    /// Calls the extenders for each batch, side by side.
    async fn judge(&self, batches: &[Batch<'_>]) -> Vec<Verdict> {
        // Made anew each time, so that rotated certificates are read and a dead extender is tried again.
        let mut extenders: Vec<Arc<Extender>> = Vec::new();
        let mut chain_of = |batch: &Batch| -> Vec<Arc<Extender>> {
            let configs = self.profiles.extenders(&batch.questions[0].pod.class).into_iter();
            let shared = configs.map(|config| {
                let known = extenders.iter().find(|it| std::ptr::eq(it.config, config)).cloned();
                known.unwrap_or_else(|| extenders.push_mut(Arc::new(Extender::new(config))).clone())
            });
            shared.collect()
        };
        let chains: Vec<_> = batches.iter().map(&mut chain_of).collect();
        let verdicts =
            batches.iter().zip(&chains).map(|(batch, chain)| self.run_chain(batch, chain));
        let verdicts = join_all(verdicts).await.into_iter();
        verdicts
            .map(|it| it.map_or_else(|why| Verdict::Unavailable(why.into()), Verdict::Nodes))
            .collect()
    }

    /// Each extender is offered the nodes that those before it accepted.
    async fn run_chain(
        &self,
        batch: &Batch<'_>,
        chain: &[Arc<Extender<'_>>],
    ) -> Result<FxHashMap<Sym, Result<(), Sym>>, String> {
        let Question { nodes, templates, .. } = batch.questions[0];
        let all = nodes.iter().chain(templates.iter());
        let mut verdict: FxHashMap<_, _> = all.map(|node| (node.name.clone(), Ok(()))).collect();
        for extender in chain {
            let still_in = |node: &&Arc<Node>| verdict[&node.name].is_ok();
            let existing = nodes.iter().filter(still_in);
            let candidates: Vec<Candidate> = if extender.config.node_cache_capable {
                // Its cache cannot hold a node that does not exist, so templates pass unasked.
                existing.map(|node| Candidate { name: node.name.clone(), object: None }).collect()
            } else {
                let mut candidates = self.nodes.fetch(existing.collect()).await?;
                candidates.extend(templates.iter().filter(still_in).map(|it| nodes::imagined(it)));
                candidates
            };
            if candidates.is_empty() {
                continue;
            }
            match extender.filter(&batch.pod.json, &candidates).await {
                Ok(refused) => {
                    verdict.extend(refused.into_iter().map(|(node, why)| (node, Err(why))))
                }
                Err(why) if extender.config.ignorable => {
                    tracing::debug!("going on without an extender that is ignorable: {why}")
                }
                Err(why) => return Err(why),
            }
        }
        Ok(verdict)
    }
}

#[async_trait]
impl Extenders for ExtenderClient {
    async fn ask(&self, questions: Vec<Question>) -> Verdicts {
        self.answers.lock().retain(|_, answers| {
            answers.retain(|answer| answer.at.elapsed() < BRIEFLY);
            !answers.is_empty()
        });
        let mut verdicts = Verdicts::default();
        let pods = self.pods.fetch(questions.iter().map(|it| &*it.pod).collect()).await;
        let mut batches: HashMap<Likeness, Vec<Batch>> = HashMap::new();
        for (question, pod) in questions.iter().zip(pods) {
            let pod = match pod {
                Ok(pod) => pod,
                Err(why) => {
                    verdicts.insert(question.pod.uid, Arc::new(Verdict::Unavailable(why.into())));
                    continue;
                }
            };
            let alike = batches.entry(pod.likeness).or_default();
            match alike.iter_mut().find(|batch| same_nodes(batch.questions[0], question)) {
                Some(batch) => batch.questions.push(question),
                None => alike.push(Batch { pod, questions: vec![question] }),
            }
        }

        let mut give = |batch: &Batch, verdict: &Arc<Verdict>| {
            verdicts.extend(batch.questions.iter().map(|it| (it.pod.uid, verdict.clone())));
        };
        let mut open = Vec::new();
        for batch in batches.into_values().flatten() {
            match self.recall(&batch) {
                Some(verdict) => give(&batch, &verdict),
                None => open.push(batch),
            }
        }
        for (batch, verdict) in open.iter().zip(self.judge(&open).await) {
            let (question, verdict) = (batch.questions[0].clone(), Arc::new(verdict));
            give(batch, &verdict);
            let answer = Answer { question, verdict, at: Instant::now() };
            self.answers.lock().entry(batch.pod.likeness).or_default().push(answer);
        }
        verdicts
    }
}

fn same_nodes(one: &Question, other: &Question) -> bool {
    let same = |one, other| Arc::ptr_eq(one, other) || one == other;
    same(&one.nodes, &other.nodes) && same(&one.templates, &other.templates)
}
