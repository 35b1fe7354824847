//! The groups and machines of a real cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{Instance, InstanceState};
use bellows_core::{Node, Pod, Resources, Sym, keys};
use bellows_planner::GroupReport;

use crate::Capture;
use crate::scenario::GroupSpec;
use crate::world::interruptions::Notice;
use crate::world::machines::{Flaw, Step};
use crate::world::{Event, Group, Machine, World};

/// An unready node that is younger than this is taken to be starting.
const YOUTH: Duration = Duration::from_secs(300);
/// A node that is younger than this will yet publish the devices that it lacks.
const STARTUP: Duration = Duration::from_secs(900);

impl World {
    pub(super) fn restore_groups(&mut self, capture: &Capture) {
        let nodes = self.truth.nodes().map(|id| self.truth.node(id));
        let mut rest: BTreeMap<Sym, Arc<Node>> =
            nodes.map(|node| (node.name.clone(), Arc::clone(node))).collect();
        for source in &capture.cloud.groups {
            let report = capture.plan.groups.iter().find(|it| it.id == source.spec.id);
            let members = report.iter().flat_map(|report| &report.members);
            let members: Vec<_> = members.filter_map(|name| rest.remove(name)).collect();
            self.groups.push(self.group_like(source, report, members.first()));
            self.restore_machines(source, members);
            self.recorded.drifted.extend(source.drifted.clone());
        }
        if !rest.is_empty() {
            self.groups
                .push(Group::new(&GroupSpec { autoscaled: false, ..GroupSpec::plain("(none)") }));
            for node in rest.into_values() {
                let instance = running(&node);
                self.restore_machine(instance, Some(node));
            }
        }
        self.gpu_label.clone_from(&capture.cloud.gpu_label);
    }

    /// A machine goes at its deadline, or else once the notice period has passed.
    pub(super) fn restore_notices(&mut self, capture: &Capture) {
        let settings = self.checker.settings.planner.interruption.clone();
        let notice = |machine: &Machine| {
            let told = capture.cloud.interruptions.get(&machine.instance);
            let is_on = |key: &&String| machine.node.iter().any(|node| node.taint(key).is_some());
            let taint = settings.taints.iter().find(is_on).filter(|_| told.is_none());
            (told.is_some() || taint.is_some()).then(|| Notice {
                given: self.now,
                deadline: told
                    .and_then(|it| it.deadline)
                    .unwrap_or(self.now + settings.notice_period),
                taint: taint.map(|key| Sym::new(key)),
                why: told.map(|it| it.why.clone()).unwrap_or_default(),
                is_replaced_by_cloud: told.is_some_and(|it| it.is_replaced_by_cloud),
                is_withdrawn: false,
                known_withdrawn: None,
            })
        };
        let doomed = self.machines.iter().filter(|(id, _)| self.groups[id.0].spec.autoscaled);
        let doomed: Vec<_> = doomed.filter_map(|(id, it)| Some((*id, notice(it)?))).collect();
        for (id, notice) in doomed {
            let size = self.target_size(id.0);
            self.doom(id, notice);
            // The target stays. It leaves out a machine that the cloud replaces, and counts the new one.
            let (is_short, group) = (self.target_size(id.0) < size, &mut self.groups[id.0]);
            if is_short && group.surplus > 0 {
                group.surplus -= 1;
            } else if is_short {
                group.stalled += 1;
                self.after(Duration::from_secs(1), Event::StallEnds(id.0));
            }
        }
    }

    fn group_like(
        &self,
        source: &bellows_planner::Group,
        report: Option<&GroupReport>,
        sample: Option<&Arc<Node>>,
    ) -> Group {
        let mut spec =
            report.map_or_else(|| GroupSpec::plain(&source.spec.id), GroupSpec::named_after);
        (spec.min, spec.max) = (source.spec.min_size, source.spec.max_size);
        spec.zero_or_max = source.spec.options.zero_or_max;
        spec.options.0.clone_from(&source.spec.options);
        spec.price = report.and_then(|report| report.price).map(|price| price.hourly);
        spec.reserved.0 = self.kept_from_pods(source, sample);
        let mut group = Group::new(&spec);
        if let Some(node) = report.and_then(|report| report.template.as_deref()) {
            group.template = node.clone();
        }
        group.declared = source.declared.as_deref().cloned();
        group.quoted_price = source.price;
        group.unreadable.clone_from(&source.unreadable);
        group.failure.clone_from(&source.spec.failure);
        group.holds.clone_from(&source.spec.holds);
        group
    }

    /// What the pods take that come with each node, but that no known DaemonSet would make.
    fn kept_from_pods(
        &self,
        source: &bellows_planner::Group,
        sample: Option<&Arc<Node>>,
    ) -> Resources {
        let has_owner = |pod: &Pod| {
            let owner = pod.class.controller();
            owner.is_some_and(|owner| self.truth.workload(pod.namespace(), owner).is_some())
        };
        let pods = match sample.and_then(|node| self.truth.node_id(&node.name)) {
            Some(node) => self.truth.pods_on(node),
            None => source.declared.as_ref().map_or(&[][..], |template| &template.pods),
        };
        let mut kept = Resources::default();
        for pod in
            pods.iter().filter(|it| it.class.is_static || (it.class.is_daemon() && !has_owner(it)))
        {
            kept += &pod.class.requests;
        }
        kept
    }

    fn restore_machines(&mut self, source: &bellows_planner::Group, members: Vec<Arc<Node>>) {
        let index = self.groups.len() - 1;
        let mut instances: BTreeMap<&Sym, &Instance> =
            source.spec.instances.iter().map(|instance| (&instance.id, instance)).collect();
        let mut unlisted = 0;
        for node in members {
            let listed = instances.remove(&node.provider_id).cloned();
            unlisted += usize::from(listed.is_none());
            self.restore_machine(listed.unwrap_or_else(|| running(&node)), Some(node));
        }
        for instance in instances.into_values() {
            // A member that matches no instance is one of these under another name.
            if unlisted > 0 && instance.state == InstanceState::Running {
                unlisted -= 1;
            } else {
                self.restore_machine(instance.clone(), None);
            }
        }
        let (present, target) = (self.target_size(index), source.spec.target_size);
        let (group, missing) = (&mut self.groups[index], target.saturating_sub(present));
        group.surplus = present.saturating_sub(target);
        if group.failure.is_some() {
            group.abandoned = missing;
        } else {
            group.stalled = missing;
            self.after(Duration::from_secs(1), Event::StallEnds(index));
        }
    }

    /// Adds a machine to the last group, and lets it go on as it seems to be going.
    fn restore_machine(
        &mut self,
        Instance { id: instance, state }: Instance,
        node: Option<Arc<Node>>,
    ) {
        let index = self.groups.len() - 1;
        let GroupSpec { boot_time, shutdown_time, .. } = self.groups[index].spec;
        let is_known = self.groups[index].template.allocatable.cpu > 0;
        let flaw = match state {
            InstanceState::Failed(_) if node.is_none() => Some(Flaw::OutOfStock),
            _ => (node.is_none() && !is_known).then_some(Flaw::NeverRegisters),
        };
        let id =
            self.add_machine(index, node.as_ref().map(|node| node.name.clone()), self.now, flaw);
        let is_starting =
            node.as_ref().is_none_or(|node| !node.ready && self.now.since(node.created) < YOUTH);
        if state == InstanceState::Deleting {
            self.after(shutdown_time, Event::Machine(id, Step::ShutsDown));
        } else if is_starting && flaw.is_none() {
            if node.is_none() {
                self.after(boot_time.mul_f64(0.8), Event::Machine(id, Step::Boots));
            }
            self.after(boot_time, Event::Machine(id, Step::BecomesReady));
        } else if node.as_ref().is_some_and(|node| self.now.since(node.created) < STARTUP) {
            self.after(boot_time, Event::Machine(id, Step::PublishesDevices));
        }
        let is_cordoned =
            |node: &Node| node.unschedulable && node.taint(keys::TO_BE_DELETED).is_none();
        self.checker.cordoned.extend(node.as_deref().is_some_and(is_cordoned).then_some(id));
        self.machines.entry(id).and_modify(|machine| {
            machine.is_captured = true;
            (machine.instance, machine.state) = (instance, state);
            (machine.node, machine.started) = (node, (!is_starting).then_some(self.now));
        });
    }

    pub(in crate::world) fn end_stall(&mut self, group: usize) {
        let count = std::mem::take(&mut self.groups[group].stalled);
        (0..count).for_each(|_| self.launch(group));
        let newest = self.machines.range_mut((group, 0)..=(group, u32::MAX)).rev();
        newest.take(count as usize).for_each(|(_, machine)| machine.is_captured = true);
    }

    /// Finds each group's [`doubt`](Group::doubt), once the DaemonSets are known.
    pub(super) fn compare_nodes(&mut self) {
        let room_for_pods = |world: &Self, node| {
            let mut room = world.truth.node(node).allocatable.clone();
            let pods = world.truth.pods_on(node).iter();
            let own = pods.filter(|pod| pod.class.is_daemon() || pod.class.is_static);
            own.for_each(|pod| room -= &pod.class.requests);
            room
        };
        for group in 0..self.groups.len() {
            let simulated = self.with_new_node(group, |world, node| room_for_pods(world, node));
            let mut doubt = Resources::default();
            for node in self.machines_of(group).filter_map(|(_, it)| self.truth.node_id(&it.name)) {
                let mut lack = simulated.clone();
                lack -= &room_for_pods(self, node);
                doubt.raise_to(&lack);
            }
            self.groups[group].doubt = Some(doubt);
        }
    }
}

fn running(node: &Node) -> Instance {
    Instance { id: node.provider_id.clone(), state: InstanceState::Running }
}
