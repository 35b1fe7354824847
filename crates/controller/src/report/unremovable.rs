//! Tells a node why it stays, each time that the reason changes.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::cluster::{Event, NOT_SCALED_DOWN, Subject};
use bellows_core::{Node, Time, Uid};
use bellows_planner::UnremovableReason;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHasher};

/// This many events may be sent at once, and then one in each `PAUSE`.
const BURST: u32 = 100;
const PAUSE: Duration = Duration::from_secs(5);
/// Keeps the head of the journal small.
const MOST_DIGESTS: usize = 64;

type Kept = (Arc<Node>, UnremovableReason);

#[derive(Default)]
pub(crate) struct NodeEvents {
    /// The kind of reason that each node was last told, or was spared.
    told: FxHashMap<Uid, u64>,
    /// When the whole burst is allowed again.
    rested_at: Time,
    has_begun: bool,
}

impl NodeEvents {
    /// The events that are due. `digests` is saved, and stands for what each node has been told.
    pub(crate) fn due(&mut self, kept: &[Kept], digests: &mut Vec<u32>, now: Time) -> Vec<Event> {
        let kinds = || kept.iter().filter_map(|it| Some((it, kind_of(&it.1)?)));
        if !std::mem::replace(&mut self.has_begun, true) {
            let current = digest(kinds().map(|(it, kind)| (it.0.uid, kind)));
            let unchanged = kinds().filter(|(_, kind)| digests.contains(&current[kind]));
            self.told.extend(unchanged.map(|(it, kind)| (it.0.uid, kind)));
        }
        let mut changed: Vec<_> =
            kinds().filter(|(it, kind)| self.told.get(&it.0.uid) != Some(kind)).collect();
        if changed.is_empty() && self.told.len() <= kept.len() {
            return Vec::new();
        }
        changed.sort_by_key(|(it, _)| is_ordinary(&it.1));
        let (mut events, is_flood) = (Vec::new(), changed.len() > BURST as usize);
        for ((node, why), kind) in changed {
            // To tell a few of thousands what is usual would use up the turns that changes need.
            let is_spared = is_flood && is_ordinary(why) && !self.told.contains_key(&node.uid);
            let may_send = !is_spared && self.take_turn(now);
            events.extend(may_send.then(|| event(node, why)));
            // A change waits for its turn. A first reason does not, or a large cluster would never rest.
            if may_send || !self.told.contains_key(&node.uid) {
                self.told.insert(node.uid, kind);
            }
        }
        let told = kept.iter().filter_map(|(it, _)| Some((it.uid, *self.told.get(&it.uid)?)));
        self.told = told.collect();
        *digests =
            digest(self.told.iter().map(|(uid, kind)| (*uid, *kind))).into_values().collect();
        digests.truncate(MOST_DIGESTS);
        events
    }

    fn take_turn(&mut self, now: Time) -> bool {
        let next = self.rested_at.max(now) + PAUSE;
        let is_allowed = next.since(now) <= PAUSE * BURST;
        if is_allowed {
            self.rested_at = next;
        }
        is_allowed
    }
}

/// For each kind of reason, a hash of its nodes.
fn digest(nodes: impl Iterator<Item = (Uid, u64)>) -> BTreeMap<u64, u32> {
    let mut digests = BTreeMap::<_, u32>::new();
    for (uid, kind) in nodes {
        let sum = digests.entry(kind).or_default();
        *sum = sum.wrapping_add(FxBuildHasher.hash_one((uid, kind)) as u32);
    }
    digests
}

/// Leaves out times, shares and pods, which change all the time. `None` for a reason that passes
/// within a few scans, or that has events of its own.
fn kind_of(why: &UnremovableReason) -> Option<u64> {
    use UnremovableReason::*;
    let mut hasher = FxHasher::default();
    discriminant(why).hash(&mut hasher);
    match why {
        Leaving | NotRunning | NotExamined | AwaitsTurn | InReplacement | ReplacementWaits(_) => {
            return None;
        }
        Blocked(_, blocker) => discriminant(blocker).hash(&mut hasher),
        DisabledByFlag(name) | DisabledByAnnotation(name) | Limit(name) => name.hash(&mut hasher),
        _ => {}
    }
    Some(hasher.finish())
}

/// Whether no one would wonder at it.
fn is_ordinary(why: &UnremovableReason) -> bool {
    use UnremovableReason::*;
    matches!(why, Utilized { .. } | NotAutoscaled | ControlPlane)
}

fn event(node: &Arc<Node>, why: &UnremovableReason) -> Event {
    let name = &node.name;
    let advice = match (why.is_unneeded() && !why.is_final()) || is_ordinary(why) {
        true => String::new(),
        false => format!("; `bellows explain node/{name}` says what would let it go"),
    };
    let message = format!("node {name} stays: {why}{advice}");
    Event { subject: Subject::Node(node.clone()), warning: false, reason: NOT_SCALED_DOWN, message }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(why: impl Fn(usize) -> UnremovableReason) -> Vec<Kept> {
        let node = |n| Node { uid: Uid::new(&format!("node-{n}")), ..Node::default() };
        (0..5000).map(|n| (Arc::new(node(n)), why(n))).collect()
    }

    #[test]
    fn an_unneeded_node_gets_advice_only_if_it_would_wait_for_ever() {
        let node = Arc::new(Node::default());
        let advises =
            |why: UnremovableReason| event(&node, &why).message.contains("bellows explain");
        assert!(advises(UnremovableReason::Frozen));
        assert!(advises(UnremovableReason::OutsideWindow(None)));
        assert!(!advises(UnremovableReason::OutsideWindow(Some(Time::from_seconds(60)))));
    }

    #[test]
    fn a_large_cluster_is_neither_flooded_nor_told_twice() {
        let used = |utilization| UnremovableReason::Utilized { utilization, threshold: 0.5 };
        let one_held = |share| {
            cluster(|n| if n == 4999 { UnremovableReason::MinSize(1) } else { used(share) })
        };
        let (mut events, mut digests, at) = (NodeEvents::default(), Vec::new(), Time::from_seconds);
        let first = events.due(&one_held(0.9), &mut digests, at(1000));
        assert_eq!(first.len(), 1);
        assert!(first[0].message.contains("bellows explain"), "{}", first[0].message);
        assert_eq!(events.due(&one_held(0.8), &mut digests, at(1010)), []);

        let mut restarted = NodeEvents::default();
        assert_eq!(restarted.due(&one_held(0.7), &mut digests, at(1020)), []);
        let all_held = cluster(|_| UnremovableReason::MinSize(1));
        assert_eq!(restarted.due(&all_held, &mut digests, at(1030)).len(), BURST as usize);
        assert_eq!(restarted.due(&all_held, &mut digests, at(1040)).len(), 2);
    }
}
