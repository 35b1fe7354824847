//! Says of each command how far it has come, and what it waits for.

use bellows_core::Sym;
use bellows_core::provider::GroupId;
use bellows_scheduling::Snapshot;
use rustc_hash::FxHashMap;

use super::blockers::{self, Role};
use super::due::DueNodes;
use crate::cluster_state::{ClusterState, Member};
use crate::plan::{Blocker, CommandReport, ScaleDown, Stage, UnremovableReason, Wait};
use crate::settings::RemovalReason;
use crate::state::PlannerState;

type Progress = (RemovalReason, Stage, String);

pub(super) fn report(
    result: &ScaleDown,
    due: &DueNodes<'_>,
    snapshot: &Snapshot,
    cluster: &ClusterState<'_>,
    state: &PlannerState,
) -> Vec<CommandReport> {
    let input = cluster.input;
    let mut begun: FxHashMap<&Sym, Progress> = FxHashMap::default();
    for it in &result.replacements {
        let progress = launched(it.reason, it.bought.iter().map(|(group, count)| (group, count)));
        begun.extend(it.nodes.iter().map(|node| (&node.name, progress.clone())));
    }
    for it in &state.replacing {
        let progress = launched(it.reason, it.bought.iter().filter(|_| !it.has_arrived));
        begun.extend(it.nodes.iter().map(|name| (name, progress.clone())));
    }
    let drains = input.drains.iter().map(|it| (&it.node, it.reason));
    for (name, reason) in drains.chain(result.removals.iter().map(|it| (&it.node.name, it.reason)))
    {
        begun.insert(name, (reason, Stage::Draining, String::new()));
    }
    let is_involved = |it: &&Member<'_>| {
        begun.contains_key(&it.node.name) || due.get(it.id).is_some() || it.interrupted.is_some()
    };
    let mut involved = cluster.members.iter().filter(is_involved).peekable();
    if involved.peek().is_none() {
        return Vec::new();
    }
    let kept: FxHashMap<_, _> = result.kept.iter().map(|(node, why)| (node.uid, why)).collect();
    let report = |member: &Member<'_>| {
        let (due, kept) = (due.get(member.id), kept.get(&member.node.uid).copied());
        let reason = due.map_or(RemovalReason::Interrupted, |it| it.reason);
        let begun = begun.get(&member.node.name).cloned();
        let (reason, stage, own) = begun.unwrap_or((reason, Stage::Waiting, String::new()));
        let next_window = || {
            let group = member.group.map_or("", |it| cluster.groups[it].id());
            input.settings.disruption.next_removal(input.now, group, reason)
        };
        let waits_for = match (stage, kept) {
            (Stage::Draining, _) => left_on(member, snapshot, cluster),
            (Stage::Launching, _) => own,
            (Stage::Ready, Some(UnremovableReason::InReplacement))
                if next_window() != Some(input.now) =>
            {
                Wait::Window(next_window()).to_string()
            }
            (_, Some(UnremovableReason::InReplacement) | None) => {
                "its drain waits for its turn".to_owned()
            }
            (_, Some(UnremovableReason::ReplacementWaits(wait))) => wait.to_string(),
            (_, Some(why)) => why.to_string(),
        };
        let interruption = member.interrupted.as_ref().map(|it| it.cause.clone());
        let cause = due.filter(|it| it.reason == reason).map(|it| it.cause.clone());
        let cause = cause.or(interruption.filter(|_| reason == RemovalReason::Interrupted));
        CommandReport { node: member.node.clone(), reason, cause, stage, waits_for }
    };
    involved.filter(|it| !it.is_deleted).map(report).collect()
}

fn launched<'a>(
    reason: RemovalReason,
    awaited: impl Iterator<Item = (&'a GroupId, &'a u32)>,
) -> Progress {
    let awaited: Vec<_> = awaited.map(|(group, count)| format!("{count} of {group}")).collect();
    let stage = if awaited.is_empty() { Stage::Ready } else { Stage::Launching };
    (reason, stage, format!("its replacement is not ready yet: {}", awaited.join(", ")))
}

fn left_on(member: &Member<'_>, snapshot: &Snapshot, cluster: &ClusterState<'_>) -> String {
    let wait = |pod| {
        Some(match blockers::role(pod, snapshot, cluster.input) {
            Role::Exempt | Role::Daemon => return None,
            Role::Blocks(Blocker::Surging) => {
                (0, format!("the successor of pod {pod} is not ready yet"))
            }
            Role::Blocks(blocker) if !blocker.yields_to_interruption() => {
                (3, format!("pod {pod} {blocker}"))
            }
            Role::Moves | Role::Blocks(_) => (1, format!("pod {pod} has yet to be evicted")),
            Role::Stopping => (2, format!("pod {pod} is stopping")),
            Role::Finishes => (3, format!("pod {pod} must finish first")),
        })
    };
    let first = snapshot.pods_on(member.id).iter().filter_map(|pod| wait(pod)).min();
    first.map_or("the cloud has yet to delete it".to_owned(), |(_, what)| what)
}
