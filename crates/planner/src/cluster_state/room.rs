//! Sets up a placer with the cluster's nodes, and reserves the room that is spoken for. Provisioning,
//! disruption and running drains all start from this, so they agree on what fits.

use std::sync::Arc;

use bellows_core::Pod;
use bellows_core::extender::Question;
use bellows_core::provider::GroupId;
use bellows_scheduling::{Availability, NodeId, Placer, Reservations, Snapshot, Target};

use super::{ClusterState, Member, NodeState};
use crate::state::Replacing;

pub(crate) fn is_ready(target: &Target) -> bool {
    target.availability == Availability::Ready
}

impl<'a> ClusterState<'a> {
    pub(crate) fn placer_without_targets<'s>(&self, snapshot: &'s mut Snapshot) -> Placer<'s>
    where
        'a: 's,
    {
        Placer::new(snapshot, self.input.verdicts, self.input.settings.pods.expendable_below)
    }

    /// A placer whose targets are the ready nodes, in the order of `rank`.
    pub(crate) fn placer<'s, K: Ord>(
        &self,
        snapshot: &'s mut Snapshot,
        rank: impl FnMut(&&Member<'a>) -> K,
    ) -> Placer<'s>
    where
        'a: 's,
    {
        let mut placer = self.placer_without_targets(snapshot);
        let mut ready: Vec<_> = self.members_in(NodeState::Ready).collect();
        ready.sort_by_cached_key(rank);
        for member in ready {
            placer.add_target(member.id, Availability::Ready, member.node.name.clone());
        }
        placer
    }

    /// Adds the nodes that are on their way in some groups, as they will be.
    pub(crate) fn add_upcoming(&self, placer: &mut Placer<'_>, of: impl Fn(&GroupId) -> bool) {
        for member in self.members_in(NodeState::Booting) {
            let group = member.group.filter(|it| of(self.groups[*it].id()));
            if let Some((template, group)) = self.template_of(member).zip(group) {
                template.complete(placer, member.id, group);
            }
        }
        for (index, group) in self.groups.iter().enumerate().filter(|it| of(it.1.id())) {
            let awaited = group.awaited.min(group.cloud.spec.max_size) as usize;
            for template in group.template.iter().cycle().take(awaited) {
                template.open(placer, Availability::Upcoming(index));
            }
        }
    }

    /// Reserves room on ready nodes for the unbound pods that `counts` accepts, and for the pods of
    /// leaving nodes. A drain, given by its node, is ahead of those that began after it, and
    /// that of an interrupted node is ahead of all others.
    pub(crate) fn reserve(
        &self,
        placer: &mut Placer<'_>,
        counts: impl Fn(&Pod) -> bool,
        drain: Option<&Member<'_>>,
    ) {
        let (input, mut reservations) = (self.input, Reservations::default());
        reservations.add_unbound(placer, input.now, |pod| {
            // A plan keeps the room of gangs by itself.
            let is_of_a_gang = drain.is_none() && self.gangs.speaks_for(pod);
            // It has been refused in its domain, and can use no room outside that.
            let is_confined = pod.unschedulable && self.gangs.domains.contains_key(&pod.uid);
            let is_held_back =
                is_of_a_gang || is_confined || self.gangs.over_capability.contains_key(&pod.uid);
            !input.is_expendable(pod) && !is_held_back && counts(pod)
        });
        let turn =
            |it: &Member<'_>| input.drains.iter().position(|drain| drain.node == it.node.name);
        let is_dying = |it: &Member<'_>| it.interrupted.is_some();
        for member in self.members_in(NodeState::Leaving).filter(|it| it.node.ready || is_dying(it))
        {
            let rank = |it| (!is_dying(it), turn(it));
            let is_ahead = drain.is_none_or(|own| own.id != member.id && rank(member) <= rank(own));
            reservations
                .add_drain(placer, member.id, input.now, |pod| is_ahead || pod.is_terminating());
        }
        reservations.apply(placer, is_ready);
    }

    /// Reserves room for the pods of a node that waits to be replaced: on its replacements, and
    /// then anywhere.
    pub(crate) fn reserve_for_replaced(
        &self,
        placer: &mut Placer<'_>,
        id: NodeId,
        command: &Replacing,
    ) {
        let groups = command.bought.keys().filter_map(|id| self.input.cloud.position(id));
        let new = groups.flat_map(|group| self.members_of(group));
        let new: Vec<_> =
            new.filter(|it| it.is_created_since(command.since)).map(|it| it.id).collect();
        let mut reservations = Reservations::default();
        placer.close(id);
        reservations.add_drain(placer, id, self.input.now, |_| true);
        reservations
            .apply(placer, |it| !is_ready(it) || new.contains(&it.id))
            .apply(placer, is_ready);
    }

    /// Ends a trial, and returns its questions for scheduler extenders.
    pub(crate) fn questions(&self, placer: Placer<'_>) -> Vec<Question> {
        let nodes: Vec<_> = self.members_in(NodeState::Ready).map(|member| member.id).collect();
        let templates =
            self.groups.iter().filter_map(|it| Some(it.template.as_ref()?.node.clone()));
        placer.questions(&nodes, templates.collect::<Arc<[_]>>())
    }
}
