//! Holds the controller to the safety rules.
//!
//! It judges each write from the true state and the user's settings. Of a plan it reads only what
//! no write tells: why a node goes, and which nodes a purchase replaces.
//!
//! A change is not held against the autoscaler until it could have seen it; `horizons` has those
//! times. A snapshot or a dump is judged less strictly where it cannot show enough: machines that
//! were on their way do not count against a purchase, a new node has the least room of any in its
//! group, a pod with volume claims or extenders may buy a node of its own, and a machine that was
//! shutting down may take pods with it.

mod batch;
mod descheduling;
mod devices;
mod disruption;
mod horizons;
mod intentions;
mod limits;
mod purchases;
mod removals;
mod replacements;
mod rest;
mod surges;
mod wishes;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bellows_controller::Settings;
use bellows_core::{Node, Pod, Time, Uid};
use bellows_scheduling::NodeId;

use crate::report::{EntryKind, Rule, Violation};
use crate::scenario::WorkloadKind;
use crate::world::{MachineId, PodId, World};

pub struct Checker {
    pub violations: Vec<Violation>,
    /// The last resize, drain, eviction or fault.
    pub last_activity: Time,
    /// When the cloud took each node away, and from which group.
    pub losses: Vec<(Time, usize)>,
    /// When each machine left the cluster, and from which group.
    pub departures: Vec<(Time, usize)>,
    /// The nodes that an operator had cordoned before a replay began.
    pub cordoned: BTreeSet<MachineId>,
    /// The machines that the autoscaler has had deleted, until they shut down.
    deleted: BTreeSet<MachineId>,
    pub settings: Settings,
    /// The last change that was none of the autoscaler's doing.
    last_disturbance: Time,
    /// When a pod that had been unschedulable was last bound.
    last_late_binding: Time,
    /// The policy's last eviction, whose replacement may take room that a drain counts on.
    last_descheduling: Time,
    /// When the scheduler bound each pod, while a policy runs.
    arrivals: Vec<(Time, Uid)>,
    /// The pods that wanted a node, from each time on.
    demand: VecDeque<(Time, purchases::Demand)>,
    intentions: intentions::Intentions,
    batch: batch::Batch,
    replacements: replacements::Replacements,
    /// When each pod last started, if surges are on.
    starts: BTreeMap<PodId, Time>,
    /// When each pod was last detached or given back.
    pod_edits: BTreeMap<PodId, Time>,
    /// The last write to the cloud.
    last_resize: Time,
    /// The last one that a process was not told of by saved state.
    forgotten_resize: Time,
    /// The groups that were not listed when such a process began, so that it cannot know their nodes.
    forgotten_groups: BTreeSet<usize>,
    /// Whether that process has judged every node yet.
    has_scanned: bool,
    /// When a drain last began, and whether a purchase has ever followed hard on one.
    last_drain: Option<Time>,
    has_regretted_a_drain: bool,
    /// When each group was last asked to grow.
    last_increases: BTreeMap<usize, Time>,
    /// The last activity that need never end: that of an age rule, or a retry that backs off.
    last_recurrence: Time,
}

impl Checker {
    pub fn new(settings: &Settings, start: Time) -> Self {
        Self {
            violations: Vec::new(),
            last_activity: start,
            losses: Vec::new(),
            departures: Vec::new(),
            cordoned: BTreeSet::new(),
            deleted: BTreeSet::new(),
            settings: settings.clone(),
            last_disturbance: Time::default(),
            last_late_binding: Time::default(),
            last_descheduling: Time::default(),
            arrivals: Vec::new(),
            demand: VecDeque::new(),
            intentions: Default::default(),
            batch: Default::default(),
            replacements: Default::default(),
            starts: BTreeMap::new(),
            pod_edits: BTreeMap::new(),
            last_resize: Time::default(),
            forgotten_resize: Time::default(),
            forgotten_groups: BTreeSet::new(),
            has_scanned: true,
            last_drain: None,
            has_regretted_a_drain: false,
            last_increases: BTreeMap::new(),
            last_recurrence: Time::default(),
        }
    }
}

impl World {
    pub fn violate(&mut self, rule: Rule, text: String) {
        self.note(EntryKind::Violation, "", 1, text.clone());
        self.checker.violations.push(Violation { at: self.elapsed(), rule, text });
    }

    /// Notes a change that the autoscaler could not foresee.
    pub fn disturb(&mut self) {
        (self.checker.last_disturbance, self.checker.last_activity) = (self.now, self.now);
    }

    /// Notes that a pod is about to be bound.
    pub fn observe_binding(&mut self, pod: PodId, node: &str) {
        let pod = &self.pods[&pod];
        // It has waited, so nobody can tell when it will take its room.
        if pod.unschedulable {
            self.checker.last_late_binding = self.now;
        }
        if let Some(id) = self.machine_named(node).filter(|_| !pod.class.is_daemon()) {
            self.machines.entry(id).and_modify(|it| _ = it.first_used.get_or_insert(self.now));
        }
    }

    pub fn is_expendable(&self, pod: &Pod) -> bool {
        pod.class.priority < self.checker.settings.planner.pods.expendable_below
    }

    /// Answers a question about a cluster that has one more node of the group, with its daemons.
    pub fn with_new_node<T>(
        &mut self,
        group: usize,
        ask: impl FnOnce(&mut Self, NodeId) -> T,
    ) -> T {
        let mark = self.truth.mark();
        let node = self.truth.add_node(Arc::new(self.groups[group].node("a new node")));
        for daemon in self.workloads.iter().filter(|it| it.spec.kind == WorkloadKind::DaemonSet) {
            let query = self.truth.prepare(&daemon.pod);
            if self.truth.check(&query, node).is_ok() {
                self.truth.place(&daemon.pod, node);
            }
        }
        if let Some(doubt) = &self.groups[group].doubt {
            let mut least = Node::clone(self.truth.node(node));
            least.allocatable -= doubt;
            self.truth.replace_node(node, Arc::new(least));
        }
        let answer = ask(self, node);
        self.truth.rollback(mark);
        answer
    }
}
