//! The verdicts of scheduler extenders: which are at hand, and which to ask for.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::extender::{Question, Verdict, Verdicts};
use bellows_core::{Sym, Time, Uid};
use rustc_hash::{FxHashMap, FxHashSet};

/// An older verdict is asked for again, and used until the answer comes.
const REFRESH_AFTER: Duration = Duration::from_secs(10);
/// An older one is no longer used.
const FORGET_AFTER: Duration = Duration::from_secs(5 * 60);
/// The least time between two questions about one pod.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Answers {
    verdicts: Verdicts,
    received: FxHashMap<Uid, Time>,
    awaited: FxHashSet<Uid>,
}

impl Answers {
    pub(crate) fn verdicts(&self) -> &Verdicts {
        &self.verdicts
    }

    /// The questions that have no good answer and are not being asked. Pods that may go to different
    /// extenders are in different sets, so that a slow extender holds up only its own.
    pub(crate) fn still_open(&mut self, questions: &[Question], now: Time) -> Vec<Vec<Question>> {
        self.received.retain(|_, at| now.since(*at) < FORGET_AFTER);
        self.verdicts.retain(|pod, _| self.received.contains_key(pod));

        let mut covers: FxHashMap<(usize, usize), bool> = FxHashMap::default();
        let mut sets: std::collections::BTreeMap<(Sym, Vec<Sym>), Vec<Question>> =
            Default::default();
        for question in questions {
            let (uid, class) = (question.pod.uid, &question.pod.class);
            let is_answered = self.verdicts.get(&uid).zip(self.received.get(&uid)).is_some_and(
                |(verdict, at)| {
                    let pair = (Arc::as_ptr(verdict).addr(), Arc::as_ptr(&question.nodes).addr());
                    let age = now.since(*at);
                    age < PAUSE
                        || (age < REFRESH_AFTER
                            && *covers.entry(pair).or_insert_with(|| covers_all(verdict, question)))
                },
            );
            if !is_answered && self.awaited.insert(uid) {
                sets.entry((class.scheduler_name.clone(), class.named_resources.clone()))
                    .or_default()
                    .push(question.clone());
            }
        }
        sets.into_values().collect()
    }

    /// Takes in the answers about these pods, and tells whether any is news.
    pub(crate) fn receive(&mut self, asked: &[Uid], verdicts: Verdicts, now: Time) -> bool {
        asked.iter().for_each(|pod| _ = self.awaited.remove(pod));
        let mut is_news = false;
        for (pod, verdict) in verdicts {
            self.received.insert(pod, now);
            is_news = is_news || self.verdicts.get(&pod) != Some(&verdict);
            self.verdicts.insert(pod, verdict);
        }
        is_news
    }
}

fn covers_all(verdict: &Verdict, question: &Question) -> bool {
    match verdict {
        Verdict::Nodes(nodes) => question
            .nodes
            .iter()
            .chain(&*question.templates)
            .all(|node| nodes.contains_key(&node.name)),
        Verdict::Unavailable(_) => true,
    }
}
