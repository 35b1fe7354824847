//! Matches each node with its group and its instance.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{Instance, InstanceState};
use bellows_core::{Node, Sym, Time, keys};
use bellows_scheduling::{NodeId, Snapshot};
use rustc_hash::FxHashMap;

use super::NodeState;
use super::interruptions::Interrupted;
use crate::input::Input;
use crate::objections::Objections;
use crate::plan::UnremovableReason;
use crate::state::PlannerState;

/// Nodes are stamped by the API server's clock, in whole seconds.
const CLOCK_SKEW: Duration = Duration::from_secs(5);
/// A node whose machine has gone is marked as not ready within this time.
const REPORTS_WITHIN: Duration = Duration::from_secs(2 * 60);

/// A real node.
pub(crate) struct Member<'a> {
    pub(crate) id: NodeId,
    pub(crate) node: Arc<Node>,
    pub(crate) state: NodeState,
    /// An index into the cluster's groups.
    pub(crate) group: Option<usize>,
    /// `None` outside all groups, and for a node that the provider claims without listing.
    pub(crate) instance: Option<&'a Instance>,
    /// Another node with the same provider id, which may be running pods.
    pub(crate) shares_instance_with: Option<Sym>,
    /// Whether we have deleted its instance.
    pub(crate) is_deleted: bool,
    pub(crate) interrupted: Option<Box<Interrupted>>,
    /// Its price.
    pub(crate) hourly: f64,
    /// Whether that is of the same kind as its group's: a real price, or an estimate.
    pub(crate) is_priced_like_its_group: bool,
}

impl Member<'_> {
    /// Whether the cloud still counts it in its group's target size.
    pub(crate) fn counts_toward_target(&self) -> bool {
        !self.is_being_deleted()
            && !self.interrupted.as_ref().is_some_and(|it| it.is_replaced_by_cloud)
    }

    /// Whether the cloud says that its instance is going.
    pub(crate) fn is_being_deleted(&self) -> bool {
        self.instance.is_some_and(|instance| instance.state == InstanceState::Deleting)
    }

    /// The id by which to delete it.
    pub(crate) fn instance_id(&self) -> &Sym {
        self.instance.map_or(&self.node.provider_id, |instance| &instance.id)
    }

    /// Whether it runs nothing but what every node does.
    pub(crate) fn is_idle(&self, snapshot: &Snapshot) -> bool {
        snapshot.pods_on(self.id).iter().all(|pod| pod.class.is_node_bound())
    }

    pub(crate) fn is_created_since(&self, time: Time) -> bool {
        self.node.created + CLOCK_SKEW >= time
    }
}

/// The states are `Gone`, or else `Ready` until they are classified.
pub(super) fn match_instances<'a>(
    snapshot: &Snapshot,
    state: &mut PlannerState,
    input: &Input<'a>,
) -> Vec<Member<'a>> {
    let (cloud, key_of) = (input.cloud, input.provider.instance_key);
    // By key: the group and the instance, and the member that has been matched with it.
    type Entry<'a> = (Option<(usize, &'a Instance)>, Option<usize>);
    let mut instances: FxHashMap<Cow<'_, str>, Entry<'a>> = FxHashMap::default();
    instances.reserve(cloud.groups.iter().map(|group| group.spec.instances.len()).sum());
    for (index, group) in cloud.groups.iter().enumerate() {
        let listed = group.spec.instances.iter();
        instances.extend(listed.map(|it| (key_of(&it.id), (Some((index, it)), None))));
    }
    let (mut members, mut pairs) = (Vec::new(), Vec::new());
    for id in snapshot.nodes() {
        let (node, mut listed) = (snapshot.node(id), None);
        if !node.provider_id.is_empty() {
            let entry = instances.entry(key_of(&node.provider_id)).or_default();
            pairs.extend(entry.1.map(|first| (first, members.len())));
            (listed, entry.1) = (entry.0, entry.1.or(Some(members.len())));
        }
        let is_deleted = state.deleted.contains_key(&node.name);
        // Providers remember the instances that are gone, too.
        let claimed =
            || cloud.position(cloud.claimed_nodes.get(&node.name).filter(|_| !is_deleted)?);
        members.push(Member {
            id,
            node: node.clone(),
            state: NodeState::Ready,
            group: listed.map(|(group, _)| group).or_else(claimed),
            instance: listed.map(|(_, instance)| instance),
            shares_instance_with: None,
            is_deleted,
            interrupted: None,
            hourly: 0.0,
            is_priced_like_its_group: true,
        });
    }
    pairs.sort_unstable();
    for shared in pairs.chunk_by(|a, b| a.0 == b.0) {
        let sharers = shared.iter().map(|pair| pair.1).chain([shared[0].0]).collect();
        share_instance(&mut members, sharers, snapshot, input.now);
    }
    find_gone(&mut members, state, input);
    members
}

/// One machine counts once: for the node that is ready, or else the newest. The others are left over
/// from an earlier name, unless they show signs of life.
fn share_instance(
    members: &mut [Member<'_>],
    mut sharers: Vec<usize>,
    snapshot: &Snapshot,
    now: Time,
) {
    sharers.sort_by_key(|at| (members[*at].node.ready, members[*at].node.created));
    let Some(owner) = sharers.pop() else { return };
    for at in sharers {
        let mut pods = snapshot.pods_on(members[at].id).iter();
        let has_pods = pods.any(|pod| !pod.class.is_node_bound() && !pod.is_stuck_terminating(now));
        if members[at].node.ready || has_pods {
            members[owner].shares_instance_with = Some(members[at].node.name.clone());
        }
        let name = members[owner].node.name.clone();
        let other = &mut members[at];
        (other.group, other.instance, other.shares_instance_with) = (None, None, Some(name));
        if !other.node.ready {
            other.state = NodeState::Gone;
        }
    }
}

/// Takes the nodes whose machines have gone out of their groups, where they would pass for the nodes
/// that are bought in their place.
fn find_gone(members: &mut [Member<'_>], state: &mut PlannerState, input: &Input<'_>) {
    let (cloud, key_of) = (input.cloud, input.provider.instance_key);
    let known = std::mem::take(&mut state.gone);
    let had_nodes = LazyCell::new(|| {
        let groups = state.groups.iter();
        let groups =
            groups.filter_map(|(id, it)| Some((cloud.position(id)?, it.registered.as_ref()?)));
        let ids = groups.flat_map(|(group, ids)| ids.iter().map(move |id| (key_of(id), group)));
        ids.collect::<FxHashMap<_, _>>()
    });
    let mut matched = vec![0; cloud.groups.len()];
    members.iter().filter_map(|it| it.instance.and(it.group)).for_each(|group| matched[group] += 1);
    let is_unmatched = |it: &&mut Member<'_>| {
        it.instance.is_none()
            && it.shares_instance_with.is_none()
            && !it.node.provider_id.is_empty()
    };
    for member in members.iter_mut().filter(is_unmatched) {
        let node = &member.node;
        let has_left = |group: &usize| {
            let spec = &cloud.groups[*group].spec;
            !node.ready || spec.instances.len() >= spec.target_size as usize
        };
        // A provider whose ids match no node's claims them all. A booting node may be listed late.
        let is_dead_and_unlisted = |group: usize| {
            let has_stopped = node.taint(super::readiness::UNREACHABLE).is_some()
                || input.now.since(node.created) >= input.settings.group_defaults.max_startup_time;
            let instances = &cloud.groups[group].spec.instances;
            let is_running = |it: &Instance| it.state == InstanceState::Running;
            !node.ready && has_stopped && (matched[group] > 0 || !instances.iter().any(is_running))
        };
        // A node that goes on reporting has its machine, wherever that is listed now.
        let is_still_gone = |since: &Time| !node.ready || input.now.since(*since) < REPORTS_WITHIN;
        let since = known.get(&node.uid).copied().filter(is_still_gone).or_else(|| {
            let has_vanished = had_nodes.get(&*key_of(&node.provider_id)).is_some_and(has_left);
            (has_vanished || member.group.is_some_and(is_dead_and_unlisted)).then_some(input.now)
        });
        if let Some(since) = since {
            (member.state, member.group) = (NodeState::Gone, None);
            state.gone.insert(node.uid, since);
        }
    }
}

/// What the node's own object says against its removal.
pub(crate) fn is_removable(node: &Node) -> Result<(), UnremovableReason> {
    check_removable(node, &mut Err)
}

pub(crate) fn check_removable(
    node: &Node,
    object: &mut impl Objections<UnremovableReason>,
) -> Result<(), UnremovableReason> {
    if let Some(what) = &node.not_understood {
        object(UnremovableReason::NotUnderstood(what.clone()))?;
    }
    for key in [keys::SCALE_DOWN_DISABLED, keys::DO_NOT_DISRUPT] {
        if node.annotations.get(key) == Some("true") {
            object(UnremovableReason::DisabledByAnnotation(key))?;
        }
    }
    if node.is_control_plane() { object(UnremovableReason::ControlPlane) } else { Ok(()) }
}
