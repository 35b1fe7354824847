//! NodeResourcesFit.

use bellows_core::{Resources, Sym};

use super::{Check, Refuse, Verdict};
use crate::Refusal;

fn common(amounts: &Resources) -> [i64; 4] {
    [amounts.pods, amounts.cpu, amounts.memory, amounts.ephemeral_storage]
}

/// What must be free. A pod fits an overcommitted node if it asks for none of what is short.
pub(crate) fn needs(requests: Option<&Resources>) -> [i64; 4] {
    requests.map_or([0; 4], common).map(|amount| if amount > 0 { amount } else { i64::MIN })
}

#[inline]
pub(crate) fn check_common(needs: &[i64; 4], free: &[i64; 4], refuse: &mut impl Refuse) -> Verdict {
    if needs[0] > free[0] {
        refuse(Refusal::TooManyPods)?;
    }
    if needs[1] > free[1] {
        refuse(Refusal::InsufficientCpu)?;
    }
    if needs[2] > free[2] {
        refuse(Refusal::InsufficientMemory)?;
    }
    if needs[3] > free[3] {
        refuse(Refusal::InsufficientEphemeralStorage)?;
    }
    Ok(())
}

/// Extended resources, and the room that nominated pods will take.
#[inline]
pub(crate) fn check_rest(check: &Check, free: &[i64; 4], refuse: &mut impl Refuse) -> Verdict {
    if !check.nominated.is_empty() {
        let left = check
            .nominated
            .iter()
            .map(|pod| common(&pod.class.requests))
            .fold(*free, |free, taken| {
                std::array::from_fn(|at| free[at].saturating_sub(taken[at]))
            });
        check_common(&check.query.needs, &left, refuse)?;
    }
    let mut extended = check.query.rules.requests.extended().iter();
    extended
        .try_for_each(|(name, amount)| check_extended(check, name, *amount).or_else(&mut *refuse))
}

#[inline]
pub(super) fn check_extended(check: &Check, name: &Sym, amount: i64) -> Verdict {
    let reserved = check.nominated.iter().map(|pod| &pod.class.requests);
    let taken = reserved.chain([&check.state.requested]).map(|it| it.extended_amount(name));
    let free = taken.fold(check.state.node.allocatable.extended_amount(name), i64::saturating_sub);
    if amount > free { Err(Refusal::InsufficientExtended(name.clone())) } else { Ok(()) }
}
