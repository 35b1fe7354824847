//! Takes each command through its stages: buy any replacements, wait for them, check again, drain.
//!
//! Several commands are under way at once. Giving one up needs no undoing, since new nodes that are
//! left empty are unneeded like any others.
//!
//! No replacement lowers the priority, and within a priority each one saves, so none undoes
//! another. A group at its minimum gets a node back for each that it loses. Nodes that wait for
//! their replacements get the soft taint, so that they do not take each other's pods.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bellows_core::Sym;

use super::candidates::Candidate;
use super::relocation::{self, Strategy};
use super::{Command, Pass, Verdict};
use crate::cluster_state::NodeState;
use crate::plan::{Blocker, Removal, Replacement, ScaleUp, UnremovableReason, Wait};
use crate::settings::RemovalReason;
use crate::state::{Action, Decision, Intent, Replacing};

/// How long old nodes may wait for their turn, or for a window, once their replacements are ready.
const PATIENCE: Duration = Duration::from_secs(60 * 60);

impl Pass<'_, '_> {
    /// Starts a new command if it may start, and otherwise notes what its nodes wait for.
    pub(super) fn submit(&mut self, command: Command) {
        if !command.nodes.iter().all(|at| matches!(self.verdicts[*at], Verdict::Open(_))) {
            return;
        }
        if command.replacement.is_some() {
            return self.submit_replacement(&command);
        }
        let first = &self.candidates[command.nodes[0]];
        let cooldown = self.cooldowns[first.group].filter(|_| !self.is_given_back(first));
        let outcome = match cooldown {
            Some((flag, until)) => Err((None, UnremovableReason::CoolingDown(flag, until))),
            None => match self.budgets.check_window(first.group, command.reason) {
                Ok(()) => self.drain(&command.nodes, command.reason, None),
                Err(next) => Err((None, UnremovableReason::OutsideWindow(next))),
            },
        };
        let Err((culprit, why)) = outcome else { return };
        let waits = if culprit.is_some() { UnremovableReason::AwaitsTurn } else { why.clone() };
        command.nodes.iter().for_each(|at| self.verdicts[*at] = Verdict::Kept(waits.clone()));
        if let Some(at) = culprit {
            self.remember_if_unremovable(at, &why);
            self.verdicts[at] = Verdict::Open(why);
        }
    }

    fn submit_replacement(&mut self, command: &Command) {
        let before: Vec<_> = command.nodes.iter().map(|at| self.verdicts[*at].clone()).collect();
        if !self.has_been_worth_it(command) {
            return;
        }
        let wait = self.wait_to_launch(command);
        if wait.is_none() {
            self.launch(command);
        }
        for (at, before) in command.nodes.iter().zip(before) {
            self.verdicts[*at] = match (&self.verdicts[*at], &wait) {
                (Verdict::Kept(_), _) => continue,
                (_, Some(wait)) => Verdict::Open(UnremovableReason::ReplacementWaits(wait.clone())),
                // It did not hold up in the simulation, so the node is not worth replacing after all.
                (_, None) => before,
            };
        }
    }

    fn is_in_window(&self, node: &Candidate<'_>, reason: RemovalReason) -> bool {
        self.budgets.check_window(node.group, reason).is_ok()
    }

    /// Starts the drains of all these nodes or of none. The error names the node that cannot go, or
    /// none if they only have to wait. `saving` is for each, and by default is its price.
    fn drain(
        &mut self,
        nodes: &[usize],
        reason: RemovalReason,
        saving: Option<f64>,
    ) -> Result<(), (Option<usize>, UnremovableReason)> {
        let (all, wait) = (self.candidates, || (None, UnremovableReason::AwaitsTurn));
        // Nodes that go together take turns at a budget that they share.
        let pods = || nodes.iter().flat_map(|at| &all[*at].pods);
        if !(self.has_work_left() || pods().next().is_none())
            || !self.budgets.may_drain(&all[nodes[0]], reason)
            || !pods().all(|pod| self.pod_budgets.can_spare(&self.placer, pod, self.cluster.input))
        {
            return Err(wait());
        }
        let (start, mut budgets, mut minimums) =
            (self.placer.checkpoint(), self.budgets.clone(), self.minimums.clone());
        nodes.iter().for_each(|at| self.placer.close(all[*at].member.id));
        let removal = |at: &usize| {
            let (candidate, member) = (&all[*at], all[*at].member);
            minimums.check(candidate).map_err(|why| (Some(*at), why))?;
            let reason = if nodes.len() > 1 { candidate.reason_if_unneeded() } else { reason };
            if !budgets.may_drain(candidate, reason) {
                return Err(wait());
            }
            let moves = relocation::empty(
                &mut self.placer,
                member.id,
                &candidate.pods,
                if reason.is_rollout() { Strategy::Draining } else { Strategy::Scored },
                self.cluster.input,
            );
            // A destination's timer runs on: the pods that were expected may land elsewhere.
            let moves = moves.map_err(|why| {
                if why == UnremovableReason::Destination { wait() } else { (Some(*at), why) }
            })?;
            minimums.take(candidate);
            budgets.drain(candidate, reason);
            let since = self.decision.observed.unneeded_since.get(candidate.name());
            Ok(Removal {
                node: member.node.clone(),
                group: self.cluster.groups[candidate.group].id().clone(),
                instance: member.instance_id().clone(),
                reason,
                utilization: candidate.utilization,
                saving: saving.unwrap_or(member.hourly),
                unneeded_since: since.copied().unwrap_or(self.cluster.input.now),
                moves,
            })
        };
        let removals: Result<Vec<_>, _> = nodes.iter().map(removal).collect();
        self.result.removals.extend(removals.inspect_err(|_| self.placer.rollback(start))?);
        (self.budgets, self.minimums) = (budgets, minimums);
        self.pod_budgets.claim(&self.placer, pods());
        nodes.iter().for_each(|at| self.verdicts[*at] = Verdict::Removed);
        // Only a move that was to save money has failed if its pods need a new node.
        if reason.is_rollout() {
            return Ok(());
        }
        let Decision { plan, intents, .. } = &mut *self.decision;
        let held = plan.held.chunk_by(|a, b| a.class == b.class).map(|replicas| &replicas[0]);
        intents.extend(
            pods().chain(held).map(|pod| Intent(Action::Move(pod.clone(), self.cluster.pods))),
        );
        Ok(())
    }

    /// Whether a command's nodes have been worth replacing for as long as a node must be unneeded.
    fn has_been_worth_it(&mut self, command: &Command) -> bool {
        let (all, cluster, now) = (self.candidates, self.cluster, self.now());
        let mut is_due = true;
        for at in &command.nodes {
            let (name, group) = (all[*at].name(), all[*at].group);
            let since = self.replaceable_since.get(name).copied().unwrap_or(now);
            self.state().replaceable_since.insert(name.clone(), since);
            let delayed = self.cooldowns[group].map_or(since, |(_, until)| until);
            let until = delayed.max(since + cluster.groups[group].settings.unneeded_time);
            self.verdicts[*at] = Verdict::Open(UnremovableReason::ReplaceableUntil(until));
            is_due &= until <= now;
        }
        is_due
    }

    /// What keeps a command's replacements from being bought now, if anything does.
    pub(super) fn wait_to_launch(&self, command: &Command) -> Option<Wait> {
        let mut nodes = command.nodes.iter().map(|at| &self.candidates[*at]);
        let closed =
            nodes.clone().find_map(|it| self.budgets.check_window(it.group, command.reason).err());
        let has_turn = |it: &Candidate<'_>| {
            self.budgets.may_replace(it, command.reason)
                && !self.placer.is_destination(it.member.id)
        };
        if let Some(next) = closed {
            Some(Wait::Window(next))
        } else if !self.decision.plan.scale_ups.is_empty() {
            Some(Wait::ScaleUp)
        } else {
            (!(self.has_work_left() && nodes.all(has_turn))).then_some(Wait::Turn)
        }
    }

    /// Buys a command's replacements, if it holds up in a simulation.
    pub(super) fn launch(&mut self, command: &Command) {
        let (all, cluster, now) = (self.candidates, self.cluster, self.now());
        let nodes = || command.nodes.iter().map(|at| &all[*at]);
        let Some((groups, saving)) = self.confirm(command) else { return };

        let bought = groups
            .chunk_by(usize::eq)
            .map(|it| (cluster.groups[it[0]].id().clone(), it.len() as u32));
        self.decision.intents.push(Intent(Action::Replace(Replacing {
            since: now,
            reason: command.reason,
            saving: saving / command.nodes.len() as f64,
            bought: bought.clone().collect(),
            has_arrived: false,
            nodes: nodes().map(|it| it.name().clone()).collect(),
        })));
        let (old, reason) = (nodes().map(|it| it.member.node.clone()).collect(), command.reason);
        self.result.replacements.push(Replacement {
            nodes: old,
            bought: bought.collect(),
            reason,
            saving,
        });
        command.nodes.iter().for_each(|at| self.hold(*at, reason));
    }

    /// Counts a node that waits for its replacement as going.
    fn hold(&mut self, at: usize, reason: RemovalReason) {
        self.budgets.wait(&self.candidates[at], reason);
        self.minimums.take(&self.candidates[at]);
        self.verdicts[at] = Verdict::Kept(UnremovableReason::InReplacement);
    }

    /// Writes the scale-ups of the commands that were launched.
    pub(super) fn order_replacements(&mut self) {
        let Some(orders) = &self.orders else { return };
        for (index, group) in
            self.cluster.groups.iter().enumerate().filter(|it| orders.count(it.0) > 0)
        {
            let (group, from, count) =
                (group.id().clone(), group.cloud.spec.target_size, orders.count(index));
            self.decision
                .intents
                .push(Intent(Action::Increase { group: group.clone(), in_flight: None }));
            self.decision.plan.scale_ups.push(ScaleUp {
                group,
                from,
                count,
                for_minimum: 0,
                pods: Vec::new(),
                owners: Vec::new(),
                all_or_nothing: false,
            });
        }
    }

    /// Carries on the commands whose replacements were ordered earlier.
    pub(super) fn continue_replacements(&mut self) {
        let mut commands = std::mem::take(&mut self.state().replacing);
        let (now, is_over) = (self.now(), |command: &mut Replacing| !self.is_alive(command));
        for command in commands.extract_if(.., is_over).collect::<Vec<_>>() {
            let must_go = command.nodes.iter().filter(|_| command.reason.is_rollout());
            must_go.for_each(|name| self.state().retry_soon(name, now));
        }
        if !commands.is_empty() {
            let is_bought = |group: &_| commands.iter().any(|it| it.bought.contains_key(group));
            self.cluster.add_upcoming(&mut self.placer, is_bought);
        }
        for id in commands
            .iter()
            .flat_map(|it| &it.nodes)
            .filter_map(|it| self.placer.node_id(it))
            .collect::<Vec<_>>()
        {
            self.placer.close(id);
        }
        // Nodes that have only just come count too, since no extender has been asked about them yet.
        let is_any_coming = commands.iter().any(|command| !command.has_arrived);
        self.note_arrivals(&mut commands);
        self.begin_slice();
        for command in &mut commands {
            let nodes = std::mem::take(&mut command.nodes).into_iter();
            let going_on: BTreeSet<_> =
                nodes.filter(|name| self.advance(command, name, is_any_coming)).collect();
            command.nodes = going_on;
        }
        commands.retain(|command| !command.nodes.is_empty());
        for (command, (group, count)) in
            commands.iter().flat_map(|it| it.bought.iter().map(move |bought| (it, bought)))
        {
            // The emptiest come first.
            let is_new = |at: &usize| {
                let it = &self.candidates[*at];
                self.cluster.groups[it.group].id() == group
                    && it.member.is_created_since(command.since)
            };
            for at in self.open().into_iter().filter(is_new).take(*count as usize) {
                self.verdicts[at] = Verdict::Kept(UnremovableReason::InReplacement);
            }
        }
        self.state().replacing = commands;
    }

    /// Drains one old node of a command if it can, and tells whether the node stays in the command.
    fn advance(&mut self, command: &Replacing, name: &Sym, is_any_coming: bool) -> bool {
        let (all, input) = (self.candidates, self.cluster.input);
        let is_rollout = command.reason.is_rollout();
        let is_draining = input.drains.iter().any(|it| it.node == *name);
        let is_due =
            self.placer.node_id(name).is_some_and(|id| self.due.has_reason(id, command.reason));
        if is_rollout && !is_due && !is_draining {
            // A replacement that is sick too makes an epidemic, which ends when it goes as unneeded.
            if command.reason == RemovalReason::Unhealthy && !command.bought.is_empty() {
                self.state().back_off_node(name, input.now, input.settings);
            }
            return false;
        }
        let Some(at) = all.iter().position(|it| it.name() == name) else {
            // A node that is no candidate just now stays in the command, unless that will last.
            return match self
                .result
                .kept
                .iter()
                .find(|(node, _)| node.name == *name)
                .map(|it| &it.1)
            {
                Some(UnremovableReason::Leaving) => is_draining,
                Some(
                    UnremovableReason::GroupUnreadable
                    | UnremovableReason::Unhealthy
                    | UnremovableReason::Destination,
                ) => true,
                // The command's own drains may have used the budget up, until their successors are ready.
                Some(UnremovableReason::Blocked(_, Blocker::Budget(_)))
                    if input.now.since(command.since)
                        < 2 * input.settings.group_defaults.max_provision_time =>
                {
                    true
                }
                Some(UnremovableReason::DrainFailed(_)) | None => false,
                Some(_) => {
                    self.state().back_off_node(name, input.now, input.settings);
                    false
                }
            };
        };
        let member = all[at].member;
        let may_start = command.has_arrived
            && self.is_in_window(&all[at], command.reason)
            && command.reason.suits(member)
            && all[at].finishing.is_none();
        match may_start.then(|| self.drain(&[at], command.reason, Some(command.saving))) {
            Some(Ok(())) => {}
            // It may have counted on room that another command brings.
            Some(Err((Some(_), why))) if !is_any_coming && is_rollout => {
                self.state().retry_soon(name, input.now);
                self.verdicts[at] = Verdict::Kept(why);
                return false;
            }
            Some(Err((Some(_), why))) if !is_any_coming => {
                self.state().back_off_node(name, input.now, input.settings);
                self.state().failed_moves.add(
                    member.node.uid,
                    input.now,
                    input.settings.health.initial_backoff,
                );
                self.verdicts[at] = Verdict::Kept(why);
                return false;
            }
            _ => {
                self.cluster.reserve_for_replaced(&mut self.placer, member.id, command);
                self.hold(at, command.reason);
            }
        }
        true
    }

    /// Each new node counts for one command, and the oldest has first call.
    fn note_arrivals(&self, commands: &mut [Replacing]) {
        let (mut claimed, drains) = (BTreeMap::new(), self.cluster.input.drains);
        for command in commands {
            command.has_arrived |= self.has_arrived(command, &claimed);
            if command.nodes.iter().any(|name| drains.iter().all(|it| it.node != *name)) {
                for (group, count) in &command.bought {
                    *claimed.entry(group.clone()).or_default() += count;
                }
            }
        }
    }

    fn has_arrived(&self, command: &Replacing, claimed: &BTreeMap<Sym, u32>) -> bool {
        command.bought.iter().all(|(id, count)| {
            let Some(index) = self.cluster.input.cloud.position(id) else { return false };
            let (group, count) =
                (&self.cluster.groups[index], count + claimed.get(id).unwrap_or(&0));
            let new = self
                .cluster
                .members_of(index)
                .filter(|it| it.state == NodeState::Ready && it.is_created_since(command.since));
            let empty = new.filter(|it| {
                self.placer.pods_on(it.id).iter().all(|pod| pod.class.is_node_bound())
            });
            group.cloud.unreadable.is_none()
                && (group.upcoming() == 0 || empty.count() >= count as usize)
        })
    }

    fn is_alive(&self, command: &Replacing) -> bool {
        // An increase whose answer was lost counts as a failure, though its nodes may be coming.
        let has_failed = |(id, count): (&Sym, &u32)| {
            let history = self.decision.observed.groups.get(id);
            let group = self.cluster.input.cloud.position(id).map(|at| &self.cluster.groups[at]);
            history.is_none_or(|it| it.last_failure() >= Some(command.since))
                && group.is_none_or(|it| it.upcoming() < *count)
        };
        let settings = self.cluster.input.settings;
        (settings.consolidation.enabled || command.reason.is_rollout())
            && (command.has_arrived || !command.bought.iter().any(has_failed))
            && self.now().since(command.since)
                < settings.group_defaults.max_provision_time + PATIENCE
    }
}
