//! Gangs that have yet to start. Each gets nodes for its minimum, or none.
//!
//! Nodes that come early are kept for the rest, until `--max-node-provision-time` after the last
//! purchase. A gang that has had room for that long and has not started is backed off. The gRPC
//! expander is not asked about a gang that must stay in one topology domain.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::demand::Meta;
use bellows_core::pod::Owner as PodOwner;
use bellows_core::{Pod, Sym, Uid};
use bellows_scheduling::Snapshot;

use super::{Demand, Outcome, Owner, PodSets, Turn};
use crate::cluster_state::eligibility::why_not;
use crate::cluster_state::{ClusterState, Gang};
use crate::input::Input;
use crate::plan::{DemandState, Plan, ScaleUpStatus};
use crate::state::{Backoff, Decision, PlannerState};

/// A gang that was refused is not tried again for this long, so that many such starve no other.
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub(super) fn demand(
    snapshot: &Snapshot,
    cluster: &ClusterState<'_>,
    decision: &mut Decision,
) -> Vec<Demand> {
    let demand = |gang: &Gang| {
        let refused = |(state, why): (DemandState, Sym)| {
            decision.plan.report(&gang.group.meta, gang.unbound.len(), state, why.as_str());
            set_aside(&gang.unbound, &why, &mut decision.plan);
        };
        of_gang(gang, snapshot, cluster.input, &mut decision.observed).map_err(refused).ok()
    };
    let demands: Vec<_> = cluster.gangs.waiting.iter().filter_map(demand).collect();
    let delays = cluster.gangs.waiting.iter().filter_map(|it| {
        match why_not(it.unbound.last()?, snapshot, cluster.input) {
            Some(ScaleUpStatus::TooNew(until)) => Some(until),
            _ => None,
        }
    });
    delays.for_each(|until| decision.plan.wake_at(until));
    demands
}

fn set_aside(members: &[Arc<Pod>], why: &Sym, plan: &mut Plan) {
    members.iter().for_each(|pod| plan.set_aside(pod, ScaleUpStatus::GangWaits(why.clone())));
}

fn of_gang(
    gang: &Gang,
    snapshot: &Snapshot,
    input: &Input<'_>,
    state: &mut PlannerState,
) -> Result<Demand, (DemandState, Sym)> {
    let (group, history) = (&gang.group, state.demand(gang.key));
    let waits = if group.minimum.is_ok() { DemandState::Waiting } else { DemandState::Invalid };
    let [needed, more] = gang.wanted.as_ref().map_err(|why| (waits, why.clone()))?;
    let pods = PodSets::new(needed.clone()).map_err(|why| (DemandState::Invalid, why.into()))?;
    let why_not = |(pod, _): &(Arc<Pod>, u64)| {
        why_not(pod, snapshot, input).map(|it| format!("pod {pod}: {it}"))
    };
    if let Some(why) = needed.iter().find_map(why_not) {
        return Err((DemandState::Waiting, why.into()));
    }
    if let Some(until) = history.paused_until(input.now) {
        let why =
            format!("it did not start on the nodes that it had, so it is backed off until {until}");
        return Err((DemandState::Waiting, why.into()));
    }
    let is_promised = history.bought.is_some() || history.ready_since.is_some();
    if let Some((_, why)) =
        history.refusal.clone().filter(|it| !is_promised && input.now.since(it.0) < RETRY_AFTER)
    {
        return Err((DemandState::NoRoom, why));
    }
    let topology = group.topology_key.clone().or_else(|| pods.affinity_key()).map(|key| {
        let value = gang.domain(&key, snapshot);
        (key, value)
    });
    let (key, object, members) = (gang.key, group.meta.clone(), gang.unbound.clone());
    let more: Vec<_> = more.iter().filter(|it| why_not(it).is_none()).cloned().collect();
    let owner = Owner {
        object: object.clone(),
        key,
        turn: if is_promised { Turn::Promised } else { Turn::New },
        may_buy: true,
        topology,
        pods,
        more_pods: PodSets::new(more).unwrap_or_default(),
        settle: Box::new(move |outcome, input, decision| {
            settle(key, &object, &members, outcome, input, decision)
        }),
    };
    Ok(Demand { all_or_nothing: true, owner: Some(owner), ..Demand::default() })
}

fn settle(
    key: Uid,
    object: &Meta,
    members: &[Arc<Pod>],
    outcome: Outcome,
    input: &Input<'_>,
    Decision { plan, observed, .. }: &mut Decision,
) {
    let (history, now, patience) =
        (observed.demand(key), input.now, input.settings.group_defaults.max_provision_time);
    history.refusal = None;
    history.ready_since =
        (outcome.state == DemandState::HasRoom).then(|| history.ready_since.unwrap_or(now));
    if history.ready_since.take_if(|since| now.since(*since) >= patience).is_some() {
        history.pause =
            Some(Backoff::after(history.pause, now, input.settings.health.initial_backoff));
        history.bought = None;
    }
    if matches!(outcome.state, DemandState::NoRoom | DemandState::Waiting) {
        let why = Sym::from(outcome.message);
        set_aside(members, &why, plan);
        history.refusal = (outcome.state == DemandState::NoRoom).then_some((now, why));
        // The nodes that came wait for the rest, for as long as a node may take.
        history.bought.take_if(|it| now.since(it.latest) >= patience);
        if history.bought.is_none() {
            return;
        }
    }
    let (kind, name) = (Sym::new(object.key.kind.name), Sym::new(&object.key.name));
    let owner = PodOwner { api_version: object.api_version.clone(), kind, name, controller: true };
    let as_stand_in = |pod: Arc<Pod>| match pod.class.is_stand_in {
        true => pod,
        false => {
            Arc::new(pod.with_class(|it| (it.is_stand_in, it.owners) = (true, vec![owner.clone()])))
        }
    };
    plan.held.extend(outcome.pods.into_iter().map(as_stand_in));
}
