//! Moves a node's pods onto other nodes, in the trial.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use bellows_core::cluster::NodeEdit;
use bellows_core::{Pod, Sym, keys};
use bellows_scheduling::{Availability, NodeId, Placer, Target};

use super::held;
use crate::input::Input;
use crate::plan::{Blocker, UnremovableReason};
use crate::settings::RemovalReason;

/// Pods in the order to evict them, each with the name of the node where its successor should land.
/// A pod has none if it has no place, and its node goes regardless.
pub(super) type Moves = Vec<(Arc<Pod>, Option<Sym>)>;

/// How to look for places.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strategy {
    /// The first ready node that fits, which is quick and packs tightly.
    FirstFit,
    /// The ready node that the scheduler would pick.
    Scored,
    /// The same, among the nodes that are being bought too.
    Replacing,
    /// As `Replacing`, whatever the pods prefer.
    ReplacingAnyhow,
    /// As `Scored`, for a drain that has begun or must. It does not turn back for a preference.
    Draining,
    /// As `Draining`, for a node that goes whether or not its pods have a place.
    Dying,
}

impl Strategy {
    fn uses_new_nodes(self) -> bool {
        matches!(self, Self::Replacing | Self::ReplacingAnyhow)
    }

    pub(super) fn keeps_preferences(self) -> bool {
        matches!(self, Self::FirstFit | Self::Scored | Self::Replacing)
    }
}

struct Mover<'p> {
    pod: &'p Arc<Pod>,
    successor: Arc<Pod>,
    /// The successor, bound by the preferences that the pod has now.
    choosy: Option<Arc<Pod>>,
}

/// Moves all of these pods off a node, or none. The node stays in the trial, tainted: that is how the
/// scheduler will see it while it places them, and it may still count as a domain for their spread.
pub(super) fn empty(
    placer: &mut Placer<'_>,
    id: NodeId,
    pods: &[Arc<Pod>],
    strategy: Strategy,
    input: &Input<'_>,
) -> Result<Moves, UnremovableReason> {
    if placer.is_destination(id) {
        return Err(UnremovableReason::Destination);
    }
    // A node that stops reporting in the middle of a drain may be back in a moment.
    let (node, mut drains) = (placer.node(id), input.drains.iter());
    let is_alive = strategy != Strategy::Dying
        && (node.ready
            || drains.any(|it| it.node == node.name && it.reason != RemovalReason::Unready));
    // A pod that surges is still there when its successor is placed, and the others wait for that.
    let is_up = node.ready;
    let surges = |pod: &Pod| is_up && input.surges(pod);
    let mover = |pod| {
        let keeps_preferences = is_alive && strategy.keeps_preferences();
        let choosy = keeps_preferences.then(|| placer.snapshot().keeping_preferences(pod, id));
        Mover { pod, successor: placer.successor(pod), choosy: choosy.flatten() }
    };
    let mut movers: Vec<_> = pods.iter().map(mover).collect();
    // The large pods are evicted first, to find room before the small take it. But a successor that
    // waits for its pod to stop reaches the scheduler last, whatever its size.
    let is_late = |it: &Mover<'_>| it.pod.class.is_replaced_only_when_gone();
    movers.sort_by_key(|it| {
        (
            !surges(it.pod),
            is_late(it),
            Reverse(placer.devices_held(it.pod, id)),
            Reverse((it.pod.class.requests.cpu, it.pod.class.requests.memory)),
            it.pod.uid,
        )
    });

    let start = placer.checkpoint();
    placer.close(id);
    let edit = NodeEdit::StartDrain { at: input.now, cordon: input.settings.scale_down.cordon };
    placer.edit_node(id, |node| edit.apply(node));
    for pod in pods {
        placer.verdict(pod);
        if !surges(pod) {
            placer.unplace(pod, id);
        }
    }
    let stand_ins = held::lift(placer, id, strategy != Strategy::FirstFit && !pods.is_empty());
    let land_all = || {
        let mut is_torn = false;
        if is_alive {
            can_move_together(placer, &movers)?;
        } else if strategy == Strategy::Dying {
            is_torn = can_move_together(placer, &movers).is_err();
        }
        // Controllers race to create successors, so the small ones may reach the scheduler first.
        if strategy != Strategy::FirstFit
            && is_alive
            && pods.iter().any(|it| it.class != pods[0].class)
        {
            let start = placer.checkpoint();
            let mut small_first: Vec<_> = movers.iter().rev().collect();
            small_first.sort_by_key(|it| (!surges(it.pod), is_late(it)));
            small_first.into_iter().try_for_each(|it| land(placer, id, it, strategy).map(drop))?;
            placer.rollback(start);
        }
        let moved = movers.iter().map(|mover| match land(placer, id, mover, strategy) {
            // It cannot run on where it is, and will get a new node once it is pending.
            Err(_) if !is_alive => Ok((mover.pod.clone(), None)),
            landed => Ok((mover.pod.clone(), Some(landed?))),
        });
        let mut moves = moved.collect::<Result<Moves, _>>()?;
        if strategy == Strategy::Dying {
            // Pods that may have to run together have a place only if all of them do.
            let is_tied = |pod: &Pod| {
                !pod.class.placement.affinity.required.is_empty()
                    || placer.binding_claims(pod).next().is_some()
            };
            is_torn |= moves.iter().any(|(pod, place)| place.is_none() && is_tied(pod));
            let torn = moves.iter_mut().filter(|(pod, _)| is_torn && is_tied(pod));
            torn.for_each(|(_, place)| *place = None);
        }
        pods.iter().filter(|pod| surges(pod)).for_each(|pod| placer.unplace(pod, id));
        match held::put_back(placer, stand_ins, strategy.uses_new_nodes()) {
            Err(why) if is_alive => Err(why),
            _ => Ok(moves),
        }
    };
    land_all().inspect_err(|_| placer.rollback(start))
}

/// Pods that share a claim all go where the first of them lands, and none can before the last has
/// stopped. So no budget may hold one back, and each node that one could land on must hold them all.
fn can_move_together(
    placer: &mut Placer<'_>,
    movers: &[Mover<'_>],
) -> Result<(), UnremovableReason> {
    let mut sharers = BTreeMap::<_, Vec<_>>::new();
    for mover in movers {
        for claim in placer.binding_claims(&mover.successor) {
            sharers.entry((mover.pod.namespace(), claim)).or_default().push(mover);
        }
    }
    for ((_, claim), sharers) in sharers.into_iter().filter(|(_, sharers)| sharers.len() > 1) {
        let requests: Vec<_> = sharers.iter().map(|it| placer.request(&it.successor)).collect();
        let mut landings: Vec<_> =
            requests.iter().flat_map(|it| placer.feasible(it, 0, |_| true)).collect();
        landings.sort_unstable();
        landings.dedup();
        let holds_all = |at: usize| {
            let start = placer.checkpoint();
            let all_fit = requests.iter().all(|request| {
                let fits = placer.fits(request, at);
                placer.place(request.query.pod(), at);
                fits
            });
            placer.rollback(start);
            all_fit
        };
        if !landings.into_iter().all(holds_all)
            || sharers.iter().any(|it| placer.budgets_guarding(it.pod).next().is_some())
        {
            return Err(UnremovableReason::Blocked(
                sharers[0].pod.clone(),
                Blocker::SharedClaim(claim),
            ));
        }
    }
    Ok(())
}

/// Places the successor of a pod on `home`, and says where.
fn land(
    placer: &mut Placer<'_>,
    home: NodeId,
    mover: &Mover<'_>,
    strategy: Strategy,
) -> Result<Sym, UnremovableReason> {
    let (pod, request) = (mover.pod, placer.request(&mover.successor));
    if request.verdict.is_missing() {
        return Err(UnremovableReason::Blocked(pod.clone(), Blocker::NoVerdict));
    }
    let allows = |it: &Target| {
        (it.availability == Availability::Ready || strategy.uses_new_nodes())
            && request.verdict.on(&it.asked_as) == Some(Ok(()))
    };
    let choosy = mover.choosy.as_ref().map(|pod| placer.request(pod));
    let at = if strategy == Strategy::FirstFit {
        placer.first_fit(choosy.as_ref().unwrap_or(&request), 0, allows)
    } else {
        let feasible = placer.feasible(&request, 0, allows);
        // Ties must fall the same way for the plan and for its drain, whose targets are in another order.
        let mut favourites = placer.favourites(&request, &feasible);
        favourites.sort_unstable_by_key(|at| &placer.targets()[*at].asked_as);
        favourites
            .into_iter()
            .find(|at| choosy.as_ref().is_none_or(|choosy| placer.fits(choosy, *at)))
    };
    // A pod that tolerates the drain's taint could land where it came from, for ever.
    let taint = placer.node(home).taint(keys::TO_BE_DELETED);
    let may_return = strategy != Strategy::FirstFit
        && taint.is_some_and(|taint| pod.class.placement.tolerates(taint))
        && (placer.targets().iter().filter(|it| it.closed).map(|it| it.id).chain([home]))
            .any(|id| placer.check(&request.query, id).is_ok());
    match at {
        Some(at) if !may_return => {
            placer.place(&mover.successor, at);
            Ok(placer.targets()[at].asked_as.clone())
        }
        None if choosy.is_some() && placer.first_fit(&request, 0, allows).is_some() => {
            Err(UnremovableReason::Preference(pod.clone()))
        }
        _ => Err(UnremovableReason::NoPlace(pod.clone())),
    }
}
