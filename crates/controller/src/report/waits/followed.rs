//! The pending pods, each with its clock. Pods that came together share one, so that a burst takes
//! little memory.

use std::hash::BuildHasher;
use std::sync::Arc;

use bellows_core::{Pod, Uid};
use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::waiting::Waiting;

type Entry = (Arc<Pod>, Arc<Waiting>);

#[derive(Default)]
pub(super) struct Followed {
    pods: HashTable<Entry>,
    newest: Option<Arc<Waiting>>,
}

fn hash(uid: Uid) -> u64 {
    FxBuildHasher.hash_one(uid)
}

impl Followed {
    pub(super) fn is_empty(&self) -> bool {
        self.pods.is_empty()
    }

    pub(super) fn contains(&self, uid: Uid) -> bool {
        self.pods.find(hash(uid), |it| it.0.uid == uid).is_some()
    }

    /// A pod that is followed already keeps its clock.
    pub(super) fn add(&mut self, pod: &Arc<Pod>, waiting: Waiting) {
        if !self.contains(pod.uid) {
            let same = self.newest.take().filter(|it| **it == waiting);
            let waiting = self.newest.insert(same.unwrap_or_else(|| Arc::new(waiting))).clone();
            self.pods.insert_unique(hash(pod.uid), (pod.clone(), waiting), |it| hash(it.0.uid));
        }
    }

    pub(super) fn remove(&mut self, uid: Uid) -> Option<Arc<Waiting>> {
        Some(self.pods.find_entry(hash(uid), |it| it.0.uid == uid).ok()?.remove().0.1)
    }

    pub(super) fn remove_if(&mut self, is_gone: impl Fn(&Pod) -> bool) -> Vec<Entry> {
        self.pods.extract_if(|it| is_gone(&it.0)).collect()
    }

    /// Changes the clocks of these pods.
    pub(super) fn update(&mut self, pods: &[Arc<Pod>], change: impl FnMut(&mut Waiting)) {
        let mut apply = keep_shared(change);
        for uid in pods.iter().map(|pod| pod.uid) {
            self.pods.find_mut(hash(uid), |it| it.0.uid == uid).into_iter().for_each(&mut apply);
        }
    }

    pub(super) fn update_all(&mut self, change: impl FnMut(&mut Waiting)) {
        self.pods.iter_mut().for_each(keep_shared(change));
    }
}

/// Makes a change once for each clock, so that pods which shared it share the result.
fn keep_shared(mut change: impl FnMut(&mut Waiting)) -> impl FnMut(&mut Entry) {
    // Holding the old clock keeps its address from being used again.
    let mut results = FxHashMap::<*const Waiting, [Arc<Waiting>; 2]>::default();
    move |(_, clock)| {
        let [_, after] = results.entry(Arc::as_ptr(clock)).or_insert_with(|| {
            let mut after = Waiting::clone(clock);
            change(&mut after);
            [clock.clone(), if after == **clock { clock.clone() } else { Arc::new(after) }]
        });
        if !Arc::ptr_eq(after, clock) {
            *clock = after.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use bellows_core::Time;

    use super::*;

    #[test]
    fn a_change_to_some_pods_spares_others_that_shared_their_clock() {
        let pods = ["a", "b", "c"].map(|it| {
            Arc::new(Pod {
                uid: Uid::new(it),
                ..Pod::from_api(&Default::default(), Default::default())
            })
        });
        let mut followed = Followed::default();
        pods.iter()
            .for_each(|pod| followed.add(pod, Waiting::new(pod, Time::from_seconds(9), false)));
        followed.update(&pods[..2], |it| it.add_reason(&"no room".into()));
        let [a, b, c] = pods.map(|pod| followed.remove(pod.uid).expect("it is followed"));
        assert!(Arc::ptr_eq(&a, &b) && followed.is_empty());
        assert_eq!((a.reasons.len(), c.reasons.len()), (1, 0));
    }
}
