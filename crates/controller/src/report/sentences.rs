//! Words each decision once, for the journal, the log and the events alike.

use bellows_core::Time;
use bellows_core::provider::{GroupId, ProviderError};
use bellows_descheduler::Eviction;
use bellows_planner::{
    Cleanup, CleanupAction, Expander, Notice, Plan, Price, PriceSource, Removal, RemovalReason,
    Replacement, ScaleUp, Settings,
};

use crate::journal::{
    Ending, Entry, EntryKind, WorkloadPods, counted, describe_pods, listed, rounded, workloads_of,
};

fn price_of(plan: &Plan, group: &GroupId) -> Option<Price> {
    plan.groups.iter().find(|it| it.id == *group)?.price
}

/// `$0.20/h`, with more digits where cents would mislead.
fn hourly(amount: f64, source: PriceSource) -> String {
    let about = if source == PriceSource::Estimate { "an estimated " } else { "" };
    let digits = if amount > 0.0 && amount < 0.1 { 3 } else { 2 };
    format!("{about}${amount:.digits$}/h")
}

fn saving(amount: f64, price: Option<Price>) -> String {
    let price = price.filter(|_| amount > 0.0);
    price.map(|it| format!("; saves {}", hourly(amount, it.source))).unwrap_or_default()
}

pub(crate) fn scale_up(it: &ScaleUp, plan: &Plan, settings: &Settings) -> Entry {
    let mut workloads = workloads_of(&it.pods);
    let replacements = plan.scale_down.iter().flat_map(|it| &it.replacements);
    let replacements =
        replacements.filter(|swap| swap.bought.iter().any(|(id, _)| *id == it.group));
    let replaced: Vec<_> =
        replacements.flat_map(|it| &it.nodes).map(|it| it.name.clone()).collect();
    let purposes = [
        (!workloads.is_empty()).then(|| format!("for {}", describe_pods(&workloads))),
        (!it.owners.is_empty()).then(|| format!("for {}", listed(&it.owners))),
        (!replaced.is_empty()).then(|| format!("to replace {}", listed(&replaced))),
        (it.for_minimum > 0).then(|| "to reach its minimum size".to_owned()),
    ];
    let purpose = match Vec::from_iter(purposes.into_iter().flatten()).join(", and ") {
        none if none.is_empty() => "for the pods of nodes that are leaving".to_owned(),
        some => some,
    };
    let choice = (it.for_minimum < it.count && replaced.is_empty())
        .then(|| choice(settings.scale_up.expanders.first()));
    let price = price_of(plan, &it.group).map(|it| hourly(it.hourly, it.source));
    let why = match (choice, price) {
        (Some(choice), Some(price)) => format!(": {choice} at {price} a node"),
        (Some(choice), None) => format!(": {choice}"),
        (None, Some(price)) => format!(", at {price} a node"),
        (None, None) => String::new(),
    };
    let to = counted((it.from + it.count) as usize, "node");
    let message = format!("scaling up {} from {} to {to} {purpose}{why}", it.group, it.from);
    workloads.extend(it.owners.iter().map(WorkloadPods::of_object));
    let entry = Entry::new(plan.time, EntryKind::ScaleUp, message);
    Entry { groups: vec![it.group.clone()], nodes: replaced, workloads, ..entry }
}

/// What the first expander looks for.
fn choice(expander: Option<Expander>) -> &'static str {
    match expander {
        Some(Expander::Price) => "cheapest",
        Some(Expander::LeastWaste) => "least waste",
        Some(Expander::LeastNodes) => "fewest nodes",
        Some(Expander::MostPods) => "takes the most pods",
        Some(Expander::Priority) => "highest priority",
        Some(Expander::Grpc) => "chosen by the gRPC expander",
        Some(Expander::Random) | None => "chosen at random",
    }
}

pub(crate) fn scale_up_ended(result: &Result<(), ProviderError>, time: Time) -> Ending {
    let message = match result {
        Ok(()) => "the cloud accepted the request".to_owned(),
        Err(error) => format!("the request for nodes failed, so the group is backed off: {error}"),
    };
    Ending { time, failed: result.is_err(), message }
}

/// The entry for nodes that did not come, if that is what the notice says.
pub(crate) fn scale_up_failed(notice: &Notice, time: Time) -> Option<Entry> {
    let (group, why) = match notice {
        Notice::ScaleUpFailed(group, it) => {
            (group, format!("the cloud could not create its nodes: {}: {}", it.code, it.message))
        }
        Notice::ScaleUpTimedOut(group) => {
            (group, "its nodes did not register within --max-node-provision-time".to_owned())
        }
        _ => return None,
    };
    Some(backed_off(group, &why, time))
}

pub(crate) fn backed_off(group: &GroupId, why: &str, time: Time) -> Entry {
    let message = format!("the scale-up of {group} failed, so the group is backed off: {why}");
    Entry { groups: vec![group.clone()], ..Entry::new(time, EntryKind::ScaleUpFailed, message) }
}

pub(crate) fn removal(it: &Removal, plan: &Plan) -> Entry {
    let Removal { node, group, reason, .. } = it;
    let unneeded = rounded(plan.time.since(it.unneeded_since));
    let why = match reason {
        RemovalReason::Underutilized => {
            format!(
                "it is {:.0}% used, and has been unneeded for {unneeded}",
                it.utilization * 100.0
            )
        }
        RemovalReason::Empty | RemovalReason::Unready => {
            format!("it has been unneeded for {unneeded}")
        }
        _ => {
            let mut commands = plan.scale_down.iter().flat_map(|it| &it.commands);
            let cause =
                commands.find(|it| it.node.uid == node.uid).and_then(|it| it.cause.as_deref());
            cause.unwrap_or(why_replaced(*reason)).to_owned()
        }
    };
    let workloads = workloads_of(it.moves.iter().map(|(pod, _)| pod));
    let evicting = match describe_pods(&workloads) {
        none if none.is_empty() => none,
        pods => format!("; evicts {pods}"),
    };
    let saving = saving(it.saving, price_of(plan, group));
    let message =
        format!("removing {reason} node {} of {group}: {why}{evicting}{saving}", node.name);
    Entry {
        reason: Some(reason.to_string()),
        groups: vec![group.clone()],
        nodes: vec![node.name.clone()],
        workloads,
        ..Entry::new(plan.time, EntryKind::ScaleDown, message)
    }
}

fn why_replaced(reason: RemovalReason) -> &'static str {
    match reason {
        RemovalReason::Expired => "it is older than maxNodeAge",
        RemovalReason::Requested => "its annotation asks for a replacement",
        RemovalReason::Drifted => "it differs from what its group now launches",
        RemovalReason::Unhealthy => "it has a condition that calls for repair",
        RemovalReason::Interrupted => "the cloud is about to take its machine away",
        _ => "its pods run for less elsewhere, or in a group that is preferred",
    }
}

pub(crate) fn removal_ended(it: &Removal, result: &Result<(), String>, time: Time) -> Ending {
    let (node, group) = (&it.node.name, &it.group);
    let message = match result {
        Ok(()) => format!("deleted node {node} of {group}"),
        Err(why) => format!("node {node} of {group} was not removed: {why}"),
    };
    Ending { time, failed: result.is_err(), message }
}

pub(crate) fn replacement(it: &Replacement, plan: &Plan) -> Entry {
    let nodes: Vec<_> = it.nodes.iter().map(|node| node.name.clone()).collect();
    let bought = it.bought.iter();
    let with =
        match listed(bought.map(|(id, n)| format!("{} of {id}", counted(*n as usize, "node")))) {
            none if none.is_empty() => "room on other nodes".to_owned(),
            some => some,
        };
    let own = plan.groups.iter().filter(|it| nodes.iter().any(|node| it.members.contains(node)));
    let mut groups: Vec<_> = own.map(|it| it.id.clone()).collect();
    let saving = saving(it.saving, groups.first().and_then(|it| price_of(plan, it)));
    groups.extend(it.bought.iter().map(|(id, _)| id.clone()));
    groups.sort();
    groups.dedup();
    let (reason, noun) = (it.reason, if nodes.len() == 1 { "node" } else { "nodes" });
    let message = match reason {
        RemovalReason::Consolidated => {
            format!("replacing {noun} {} with {with}, to consolidate{saving}", listed(&nodes))
        }
        _ => format!("replacing {reason} {noun} {} with {with}{saving}", listed(&nodes)),
    };
    let entry = Entry::new(plan.time, EntryKind::Replacement, message);
    Entry { reason: Some(reason.to_string()), groups, nodes, ..entry }
}

/// `2 instances of group a that did not register`.
pub(crate) fn instances(Cleanup { group, action }: &Cleanup) -> String {
    let what = match action {
        CleanupAction::DeleteFailed(_) => "could not be created",
        CleanupAction::DeleteUnregistered(_) => "did not register within --max-node-provision-time",
        CleanupAction::DecreaseTarget(_) => "the cloud never started",
    };
    format!("{} of group {group} that {what}", counted(action.count() as usize, "instance"))
}

pub(crate) fn cleanup(it: &Cleanup, result: &Result<(), ProviderError>, time: Time) -> Entry {
    let verb = if result.is_ok() { "removed" } else { "could not remove" };
    let failure = |error: &ProviderError| Ending { time, failed: true, message: error.to_string() };
    Entry {
        groups: vec![it.group.clone()],
        outcome: result.as_ref().err().map(failure),
        ..Entry::new(time, EntryKind::Cleanup, format!("{verb} {}", instances(it)))
    }
}

pub(crate) fn descheduled(it: &Eviction, time: Time) -> Entry {
    let message = format!("pod {} was {}", it.pod, it.event().message);
    Entry {
        nodes: it.pod.node.iter().cloned().collect(),
        workloads: workloads_of([&it.pod]),
        ..Entry::new(time, EntryKind::Descheduled, message)
    }
}
