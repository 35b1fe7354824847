//! NodeUnschedulable, TaintToleration and NodeAffinity.
//!
//! NodeName has nothing to do: a pod that names its node never reaches a scheduler, and the
//! replacement of a running pod names none.

use std::sync::LazyLock;

use bellows_core::{Effect, Taint};

use super::{Check, Refuse, Verdict};
use crate::Refusal;
use crate::profiles::Plugin;

static CORDON: LazyLock<Taint> =
    LazyLock::new(|| Taint::new("node.kubernetes.io/unschedulable", "", Effect::NoSchedule));

#[inline]
pub(crate) fn check(check: &Check, refuse: &mut impl Refuse) -> Verdict {
    let (pod, node) = (&check.query.pod, &check.state.node);
    let placement = &pod.class.placement;
    if node.unschedulable && check.runs(Plugin::NodeUnschedulable) && !placement.tolerates(&CORDON)
    {
        refuse(Refusal::Cordoned)?;
    }
    if check.runs(Plugin::TaintToleration) {
        for taint in node.taints.iter().filter(|it| it.repels() && !placement.tolerates(it)) {
            refuse(Refusal::Taint(taint.clone()))?;
        }
    }
    if !check.runs(Plugin::NodeAffinity) {
        return Ok(());
    }
    if check.query.rules.profile.added_required.as_ref().is_some_and(|it| !it.matches(node)) {
        refuse(Refusal::AddedAffinity)?;
    }
    let matches = placement.node_selector.matches(&node.labels)
        && placement.required_nodes.as_ref().is_none_or(|it| it.matches(node))
        && pod.only_node().is_none_or(|name| *name == node.name);
    if matches { Ok(()) } else { refuse(Refusal::NodeAffinity) }
}
