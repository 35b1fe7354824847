//! What is remembered from one plan to the next: observations, such as timers and learned
//! templates, and intents, such as a purchase that is under way.

mod demands;
mod groups;
mod intents;
mod moves;
mod sickness;
mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bellows_core::provider::GroupId;
use bellows_core::{Node, Pod, Sym, Time, Uid, duration, keys};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

pub(crate) use demands::{Bought, DemandHistory, GivenUp};
pub use groups::UnconfirmedIncrease;
pub(crate) use groups::{
    Coming, GroupHistory, InFlightScaleUp, LearnedTemplate, UnregisteredInstance,
};
pub(crate) use intents::Action;
pub use intents::{Decision, Intent};
pub(crate) use moves::{FailedMoves, Replacing};
pub(crate) use sickness::Sickness;
pub use stored::StateError;

use crate::plan::UnremovableReason;

/// No backoff of a node or a workload grows beyond this.
pub(crate) const LONGEST_BACKOFF: Duration = Duration::from_secs(6 * 3600);

/// What the planner remembers. Without it timers restart, and the rest is read from the cluster.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlannerState {
    /// The increases that no read of the cloud has shown yet.
    pub unconfirmed_increases: BTreeMap<GroupId, UnconfirmedIncrease>,
    pub(crate) groups: BTreeMap<GroupId, GroupHistory>,
    /// By node name.
    pub(crate) unneeded_since: BTreeMap<Sym, Time>,
    /// By node name.
    pub(crate) replaceable_since: BTreeMap<Sym, Time>,
    /// By node name.
    pub(crate) failed_drains: BTreeMap<Sym, Backoff>,
    pub(crate) failed_moves: FailedMoves,
    /// Nodes whose instances we have deleted, by name, until their objects go too.
    pub(crate) deleted: BTreeMap<Sym, Time>,
    /// Nodes whose instances went by themselves, and since when.
    pub(crate) gone: BTreeMap<Uid, Time>,
    /// Nodes that may carry our taints, so that those come off even if the group is no longer listed.
    pub(crate) tainted: BTreeSet<Sym>,
    /// By [`workload_key`].
    pub(crate) mispredictions: BTreeMap<Uid, MispredictionBackoff>,
    /// The commands that wait for their replacements or their drains, oldest first.
    pub(crate) replacing: Vec<Replacing>,
    /// By the UID of the object that asks for room.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) demands: BTreeMap<Uid, DemandHistory>,
    /// Purchases that were given up. Those of their nodes that are empty go at once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) given_up: Vec<GivenUp>,
    /// When each node was first seen to have notice of an interruption, by its UID.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) interrupted: BTreeMap<Uid, Time>,
    /// By a hash of the node's UID and the condition.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) sick: BTreeMap<Uid, Sickness>,
    #[serde(skip)]
    pub(crate) scratch: Scratch,
}

/// What is not worth saving.
#[derive(Debug, Clone, Default)]
pub(crate) struct Scratch {
    /// Young nodes that have been seen with all that they were to have.
    pub(crate) started: FxHashSet<Uid>,
    /// Nodes whose pods had no place: until when to believe it, and the cluster's free CPU and
    /// memory at the time, once a scan has measured that.
    pub(crate) unremovable: FxHashMap<Sym, (Time, Option<[i64; 2]>, UnremovableReason)>,
    /// What replacing a set of nodes saves, if it is worth doing: until when to believe it, and
    /// the cluster's free CPU and memory at the time.
    pub(crate) quotes: FxHashMap<u64, (Option<f64>, Time, [i64; 2])>,
    /// A hash of what the groups offered for those.
    pub(crate) quoted_groups: u64,
    pub(crate) set_search: SetSearch,
    /// Since when each node has had a drain's taint and no drain.
    pub(crate) abandoned_since: FxHashMap<Sym, Time>,
    /// Until when buffers give up their room, because its nodes take up a limit that pods need.
    pub(crate) buffers_yield_until: Option<Time>,
    /// The nodes that the last scan kept only for the room that they hold.
    pub(crate) holding_room: FxHashSet<Sym>,

    /// Since when each node that we tainted has shown no taint.
    pub(crate) untainted_since: FxHashMap<Sym, Time>,
    /// The part of each group's target size that had no node when the group was last listed.
    pub(crate) coming: BTreeMap<GroupId, Coming>,
    pub(crate) reported_schedulers: BTreeSet<Sym>,
}

/// How far consolidation's search for sets of nodes has come.
#[derive(Debug, Clone, Default)]
pub(crate) struct SetSearch {
    /// A hash of the nodes that are being searched, and their pods.
    pub(crate) nodes: u64,
    /// How many sets of them have been quoted.
    pub(crate) tried: usize,
    /// The sets that are worth replacing.
    pub(crate) found: Vec<Vec<Sym>>,
}

/// A pause that doubles each time.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Backoff {
    pub(crate) since: Time,
    #[serde(with = "duration")]
    pub(crate) length: Duration,
}

impl Backoff {
    pub(crate) fn after(previous: Option<Self>, now: Time, first: Duration) -> Self {
        Self::capped(previous, now, first, LONGEST_BACKOFF)
    }

    pub(crate) fn capped(
        previous: Option<Self>,
        now: Time,
        first: Duration,
        longest: Duration,
    ) -> Self {
        let doubled = previous.map(|previous| previous.length.saturating_mul(2).min(longest));
        Self { since: now, length: doubled.unwrap_or_default().max(first) }
    }

    pub(crate) fn until(self) -> Time {
        self.since + self.length
    }
}

/// How well predictions have held for the pending pods of one workload.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MispredictionBackoff {
    /// The namespace and name of its oldest pending pod. If that is bound, predictions hold again.
    pub(crate) witness: Option<(Sym, Box<str>)>,
    /// When it last had a pending pod.
    pub(crate) seen: Option<Time>,
    /// Since when that pod has been predicted to fit on a ready node.
    pub(crate) fits_since: Option<Time>,
    /// Where and when a node was last bought for it.
    pub(crate) bought: Option<(GroupId, Time)>,
    /// How often a node that was bought for it came and did not help.
    pub(crate) wasted: u32,
    /// Set once the scheduler is taken to disagree.
    pub(crate) pause: Option<Backoff>,
}

impl PlannerState {
    /// How long the quickest group's latest scale-up took, if any has been timed.
    pub fn boot_time(&self) -> Option<Duration> {
        self.groups.values().filter_map(|group| group.boot_time).min()
    }

    /// Whether the scheduler is expected to bind an unbound pod wherever it seems to fit.
    pub(crate) fn is_predictable(&self) -> impl Fn(&Pod) -> bool {
        let is_paused = |record: &MispredictionBackoff| record.pause.is_some();
        let is_any = self.mispredictions.values().any(is_paused);
        move |pod| !is_any || !self.mispredictions.get(&workload_key(pod)).is_some_and(is_paused)
    }

    pub(crate) fn demand(&mut self, key: Uid) -> &mut DemandHistory {
        let history = self.demands.entry(key).or_default();
        history.is_seen = true;
        history
    }

    /// For a what-if: takes the group's next node to be this one, whatever those that were created
    /// until `after` are like. A later one corrects it, as it would any learned template.
    pub fn expect_next_node(&mut self, group: &GroupId, node: Node, after: Time) {
        self.group(group).template = Some(LearnedTemplate {
            devices: node.devices.clone(),
            node: Node { created: after + Duration::from_secs(1), devices: Vec::new(), ..node }
                .into(),
            reserved: Default::default(),
            seen: after,
            from_new_node: true,
            declared: None,
            reconfigured: None,
        });
    }

    pub(crate) fn group(&mut self, id: &GroupId) -> &mut GroupHistory {
        self.groups.entry(id.clone()).or_default()
    }
}

/// Names the pods of one workload and size, across restarts, rollouts and the runs of a CronJob.
pub(crate) fn workload_key(pod: &Pod) -> Uid {
    let class = &pod.class;
    let owner = class.controller().map_or("", |owner| {
        let is_generated = |suffix: &str| {
            class.labels.get(keys::POD_TEMPLATE_HASH) == Some(suffix)
                || (owner.kind == "Job" && suffix.contains(|it: char| it.is_ascii_digit()))
        };
        let stem = owner.name.rsplit_once('-').filter(|(_, suffix)| is_generated(suffix));
        stem.map_or(owner.name.as_str(), |(stem, _)| stem)
    });
    let selected = class.placement.node_selector.requirements().iter().flat_map(|it| &it.values);
    let requests = class.requests.iter().map(|(name, amount)| format!("{name}={amount}"));
    let names = [class.namespace.as_str(), class.scheduler_name.as_str(), owner].into_iter();
    Uid::of_parts(names.chain(selected.map(Sym::as_str)).map(str::to_owned).chain(requests))
}
