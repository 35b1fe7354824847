//! Scheduler extenders: services that a scheduler asks before it places a pod.
//!
//! Planning does no I/O, so it notes a [`Question`] and goes on. The [`Verdict`] is input to a later plan.

use std::sync::Arc;

use async_trait::async_trait;
use rustc_hash::FxHashMap;

use crate::{Node, Pod, Sym, Uid};

/// Which of these nodes would the extenders of this pod's scheduler accept?
#[derive(Debug, Clone)]
pub struct Question {
    /// The pod.
    pub pod: Arc<Pod>,
    /// Nodes that exist.
    pub nodes: Arc<[Arc<Node>]>,
    /// Nodes that could be bought, one for each group.
    pub templates: Arc<[Arc<Node>]>,
}

/// The extenders' answer. Pods that differ in nothing but identity share one, by address.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// For each node that was asked about, by name: accepted, or refused with a message.
    Nodes(FxHashMap<Sym, Result<(), Sym>>),
    /// An extender that may not be ignored gave no answer, for this reason.
    Unavailable(Sym),
}

/// The verdicts at hand, by pod.
pub type Verdicts = FxHashMap<Uid, Arc<Verdict>>;

/// Calls scheduler extenders.
#[async_trait]
pub trait Extenders: Send + Sync {
    /// Answers every question, within the extenders' timeouts.
    async fn ask(&self, questions: Vec<Question>) -> Verdicts;
}
