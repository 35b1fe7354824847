//! Brings the autoscaler's two taints in line with the plan.

use std::time::Duration;

use bellows_core::cluster::NodeEdit;
use bellows_core::{Node, Sym, keys};
use bellows_scheduling::Snapshot;
use rustc_hash::FxHashSet;

use super::blockers::{self, Role};
use super::candidates::removable_group;
use super::due::{DueNodes, MOST_MARKS};
use crate::cluster_state::{ClusterState, Member, is_removable};
use crate::plan::{Removal, ScaleDown, UnremovableReason};
use crate::settings::RemovalReason;
use crate::state::{Action, Decision, Intent, PlannerState};

/// How long a deletion whose answer was lost is given to show in the cloud.
const DELETION_SHOWS_WITHIN: Duration = Duration::from_secs(30);
/// How long a taint is given to show in a watch of nodes that is late or silent.
const TAINT_SHOWS_WITHIN: Duration = Duration::from_secs(300);

pub(super) fn reconcile(
    result: &mut ScaleDown,
    due: &DueNodes<'_>,
    snapshot: &Snapshot,
    cluster: &ClusterState<'_>,
    decision: &mut Decision,
) {
    let (input, state) = (cluster.input, &mut decision.observed);
    // A taint on a node outside our groups is ours only if the node was in one.
    let tainted = cluster
        .members
        .iter()
        .filter(|it| it.node.is_deletion_candidate() || is_draining(&it.node));
    let ours: Vec<_> =
        tainted.filter(|it| it.group.is_some() || state.tainted.contains(&it.node.name)).collect();
    remember(&ours, cluster, state);
    abandoned_drains(&ours, result, snapshot, cluster, decision);

    let Decision { plan, observed: state, intents } = decision;
    let most = input.settings.scale_down.max_soft_taints;
    // A node that is being replaced is marked too, or it might take the pods of those drained before it.
    let launched = result.replacements.iter().flat_map(|it| &it.nodes).map(|node| &node.name);
    let replaced: FxHashSet<&Sym> =
        state.replacing.iter().flat_map(|it| &it.nodes).chain(launched).collect();
    let waiting = result.kept.iter().filter(|(node, why)| {
        most > 0
            && (why.is_unneeded()
                || (*why != UnremovableReason::Leaving && replaced.contains(&node.name)))
    });
    let waiting = waiting.map(|(node, _)| node);
    let due = due.imminent(cluster).map(|it| &it.member.node).filter(|_| most > 0);
    let going = waiting.clone().chain(due.clone()).chain(result.removals.iter().map(|it| &it.node));
    let going: FxHashSet<&Sym> = going.map(|node| &node.name).collect();
    let unmark = ours.iter().filter(|it| {
        it.node.is_deletion_candidate() && !it.node.is_leaving() && !going.contains(&it.node.name)
    });
    let unmark = unmark.map(|member| (member.node.clone(), NodeEdit::UnmarkUnneeded));
    let since = |node: &Node| state.unneeded_since.get(&node.name).copied().unwrap_or(input.now);
    let mark = waiting
        .filter(|node| !node.is_deletion_candidate())
        .map(|node| (node.clone(), NodeEdit::MarkUnneeded(since(node))));
    plan.node_edits.extend(unmark.chain(mark).take(if most == 0 { 10 } else { most }));
    let edited: FxHashSet<_> = plan.node_edits.iter().map(|it| it.0.uid).collect();
    let due = due
        .filter(|node| !node.is_deletion_candidate() && !edited.contains(&node.uid))
        .take(MOST_MARKS);
    plan.node_edits.extend(due.map(|node| (node.clone(), NodeEdit::MarkUnneeded(since(node)))));
    let edited =
        plan.node_edits.iter().map(|it| &it.0).chain(result.removals.iter().map(|it| &it.node));
    intents.extend(edited.map(|node| Intent(Action::Taint(node.name.clone()))));
}

/// Notes whose taints are ours. One may show only after its node's group has left the listing.
fn remember(ours: &[&Member<'_>], cluster: &ClusterState<'_>, state: &mut PlannerState) {
    let now = cluster.input.now;
    let before = std::mem::take(&mut state.tainted);
    let known = std::mem::take(&mut state.scratch.untainted_since);
    state.tainted.extend(ours.iter().map(|it| it.node.name.clone()));
    for name in cluster.members.iter().map(|it| &it.node.name).filter(|it| before.contains(*it)) {
        let since = known.get(name).copied().unwrap_or(now);
        if now.since(since) < TAINT_SHOWS_WITHIN && state.tainted.insert(name.clone()) {
            state.scratch.untainted_since.insert(name.clone(), since);
        }
    }
}

fn is_draining(node: &Node) -> bool {
    node.taint(keys::TO_BE_DELETED).is_some()
}

/// Settles nodes that a drain tainted and no drain is working on: its leader died, it could not
/// clean up, or the answer to its deletion was lost.
fn abandoned_drains(
    ours: &[&Member<'_>],
    result: &mut ScaleDown,
    snapshot: &Snapshot,
    cluster: &ClusterState<'_>,
    Decision { plan, observed: state, .. }: &mut Decision,
) {
    let (input, known) = (cluster.input, std::mem::take(&mut state.scratch.abandoned_since));
    let is_abandoned = |it: &&&Member<'_>| {
        is_draining(&it.node)
            && it.counts_toward_target()
            && !it.is_deleted
            && it.interrupted.is_none()
            && input.drains.iter().all(|drain| drain.node != it.node.name)
    };
    for member in ours.iter().filter(is_abandoned) {
        let (node, group) = (&member.node, member.group.map(|index| &cluster.groups[index]));
        let since = known.get(&node.name).copied().unwrap_or(input.now);
        state.scratch.abandoned_since.insert(node.name.clone(), since);
        // With surges off, only the taint would tell the next plan to give a detached pod back.
        let mut pods = snapshot.pods_on(member.id).iter();
        if pods.any(|pod| pod.class.is_surging() && !pod.is_terminating()) {
            continue;
        }
        // An emptied node's deletion may be on its way, and pods must not land there until we know.
        let mut roles =
            snapshot.pods_on(member.id).iter().map(|pod| blockers::role(pod, snapshot, input));
        let is_empty = roles.all(|role| matches!(role, Role::Exempt | Role::Daemon));
        let read_at = group.map_or(input.now, |group| group.cloud.read_at);
        if is_empty
            && (read_at.since(since) < DELETION_SHOWS_WITHIN || (group.is_none() && !node.ready))
        {
            continue;
        }
        // Reads may lag for longer than that, so its deletion is made again if it may be.
        let may_finish = is_empty
            && input.settings.scale_down.enabled
            && is_removable(node).and(removable_group(member)).is_ok()
            && group.is_some_and(|it| it.hold_on(member).is_ok());
        let Some(group) = group.filter(|_| may_finish) else {
            let uncordon = input.settings.scale_down.cordon;
            plan.node_edits.push((node.clone(), NodeEdit::StopDrain { uncordon }));
            continue;
        };
        // If this attempt fails too, the next waits as long again, though no plan saw it under way.
        state.scratch.abandoned_since.remove(&node.name);
        result.kept.retain(|(kept, _)| kept.uid != node.uid);
        result.removals.push(Removal {
            node: node.clone(),
            group: group.id().clone(),
            instance: member.instance_id().clone(),
            reason: RemovalReason::Empty,
            utilization: 0.0,
            saving: member.hourly,
            unneeded_since: since,
            moves: Vec::new(),
        });
    }
}
