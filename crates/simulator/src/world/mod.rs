//! The true state of the cluster and the cloud, and what happens in them by itself.

mod batch;
mod budgets;
mod captured;
mod checker;
mod claims;
mod duplicates;
mod faults;
mod interruptions;
mod listings;
mod machines;
mod manifests;
mod nominations;
mod pods;
mod recorder;
mod scheduler;
mod slices;
mod surges;
mod troubles;
mod watches;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bellows_controller::Settings;
use bellows_core::cluster::Status;
use bellows_core::{Change, Kind, Node, Object, ObjectKey, Pod, Sym, Time, Uid};
use bellows_descheduler::Policy;
use bellows_scheduling::Snapshot;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

pub use faults::Process;
pub use machines::{Group, Machine, MachineId};
pub use pods::PodId;
pub use watches::LONGEST_SILENCE;
pub use workloads::Workload;

use crate::report::EntryKind;
use crate::{Capture, Scenario};
use checker::Checker;
use recorder::Recorder;

/// The node label that names a kind of GPU, for `--gpu-total`.
pub const GPU_LABEL: &str = "accelerator";

/// When every scenario begins: a Monday at midnight, UTC.
pub const START: Time = Time::from_seconds(1_767_571_200);
/// How long Kubernetes' controllers and scheduler take to react.
const REACTION: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy)]
enum Event {
    React,
    /// A watch has something to pass on.
    WatchIsDue,
    TypeChanges(usize, usize),
    Resize(usize, u32),
    PodStarts(PodId),
    PodStops(PodId),
    Machine(MachineId, machines::Step),
    IncreaseFails(usize, u32),
    StallEnds(usize),
    FaultBegins(usize),
    FaultEnds(usize),
    /// A fault's condition turns on or off.
    Flaps(usize, bool),
    /// The deadline of an interruption.
    Reclaims(MachineId),
}

pub struct World {
    pub start: Time,
    pub now: Time,
    /// The clock stands still, so nothing can wait for it.
    pub is_warming_up: bool,
    pub scenario: Arc<Scenario>,
    /// Every object, as the scheduler sees it: with no delay.
    pub truth: Snapshot,
    pub groups: Vec<Group>,
    pub gpu_label: Option<Sym>,
    pub machines: BTreeMap<MachineId, Machine>,
    /// The second Node of each machine that has two.
    pub duplicates: BTreeMap<MachineId, Arc<Node>>,
    pub workloads: Vec<Workload>,
    pub pods: BTreeMap<PodId, Arc<Pod>>,
    /// The status ConfigMap.
    pub status: Option<Status>,
    pub process: Process,
    pub recorder: Recorder,
    pub checker: Checker,
    /// The user's descheduler policy.
    pub policy: Option<Policy>,
    recorded: captured::Recorded,
    captured_budgets: Vec<captured::CapturedBudget>,
    /// Captured pods, and their successors, that a controller would replace.
    to_be_replaced: BTreeSet<PodId>,
    objects: BTreeMap<ObjectKey, Object>,
    /// The last resourceVersion that was given out.
    revision: u64,
    /// The ResourceSlices of each node.
    slices: BTreeMap<Sym, Vec<ObjectKey>>,
    machine_ids: BTreeMap<Sym, MachineId>,
    pod_ids: BTreeMap<Uid, PodId>,
    watchers: Vec<watches::Watcher>,
    /// For each group, if the scenario has lagging reads.
    histories: Vec<listings::History>,
    /// The faults in force, each with the nodes that it has struck.
    faults: BTreeMap<usize, Vec<MachineId>>,
    /// Faults that wait, each with the writes still to go.
    fuses: Vec<(usize, u32)>,
    /// When each fault began.
    fault_history: Vec<(usize, Time)>,
    agenda: BTreeMap<(Time, u64), Event>,
    events_planned: u64,
    reaction_due: bool,
    /// Separate, so that one more call to the cloud does not change where pods land.
    placement_dice: Xoshiro256PlusPlus,
    fault_dice: Xoshiro256PlusPlus,
}

impl World {
    pub fn new(
        scenario: &Scenario,
        settings: &Settings,
        capture: Option<&Capture>,
        truth: Snapshot,
        policy: Option<Policy>,
    ) -> Self {
        let scenario = Arc::new(scenario.clone());
        let start = capture.map_or(START, |capture| capture.plan.time);
        let mut world = Self {
            start,
            now: start,
            is_warming_up: false,
            truth,
            gpu_label: Some(GPU_LABEL.into()),
            groups: scenario.node_groups.iter().map(Group::new).collect(),
            machines: BTreeMap::new(),
            duplicates: BTreeMap::new(),
            workloads: scenario
                .workloads
                .iter()
                .map(|it| Workload::new(it, &scenario.limit_ranges))
                .collect(),
            pods: BTreeMap::new(),
            status: None,
            process: Process::default(),
            recorder: Recorder::default(),
            checker: Checker::new(settings, start),
            policy,
            recorded: Default::default(),
            captured_budgets: Vec::new(),
            to_be_replaced: BTreeSet::new(),
            objects: BTreeMap::new(),
            revision: 0,
            slices: BTreeMap::new(),
            machine_ids: BTreeMap::new(),
            pod_ids: BTreeMap::new(),
            watchers: Vec::new(),
            histories: Vec::new(),
            faults: BTreeMap::new(),
            fuses: Vec::new(),
            fault_history: Vec::new(),
            agenda: BTreeMap::new(),
            events_planned: 0,
            reaction_due: false,
            placement_dice: SeedableRng::seed_from_u64(scenario.seed),
            fault_dice: SeedableRng::seed_from_u64(!scenario.seed),
            scenario: Arc::clone(&scenario),
        };
        for object in manifests::fixtures(&scenario, &settings.namespace) {
            world.put(object);
        }
        match capture {
            Some(capture) => world.restore(capture),
            None => world.create_initial_machines(),
        }
        // A captured cluster stays as it is for the first plan, unless the scenario adds to it.
        let is_changed = capture.is_none() || !scenario.workloads.is_empty();
        if is_changed {
            world.create_batch_fixtures();
            world.create_workloads();
        }
        for (index, fault) in scenario.faults.iter().enumerate() {
            world.after(fault.at, Event::FaultBegins(index));
        }
        if is_changed {
            world.react();
        }
        world.begin_histories();
        world
    }

    /// Plays all that is due, and says when more will be.
    pub fn catch_up(&mut self) -> Option<Time> {
        while let Some(due) = self.agenda.first_entry().filter(|due| due.key().0 <= self.now) {
            match due.remove() {
                Event::React => self.react(),
                Event::WatchIsDue => {}
                Event::TypeChanges(group, change) => self.change_type(group, change),
                Event::Resize(workload, replicas) => self.resize(workload, replicas),
                Event::PodStarts(pod) => self.start_pod(pod),
                Event::PodStops(pod) => self.stop_pod(pod),
                Event::Machine(machine, step) => self.advance_machine(machine, step),
                Event::IncreaseFails(group, count) => self.fail_increase(group, count),
                Event::StallEnds(group) => self.end_stall(group),
                Event::FaultBegins(fault) => self.arm_fault(fault),
                Event::FaultEnds(fault) => self.end_fault(fault),
                Event::Flaps(fault, holds) => self.flap(fault, holds),
                Event::Reclaims(machine) => self.reclaim(machine),
            }
        }
        self.extend_histories();
        self.deliver();
        self.next_event()
    }

    pub fn next_event(&self) -> Option<Time> {
        self.agenda.first_key_value().map(|((time, _), _)| *time)
    }

    pub fn elapsed(&self) -> Duration {
        self.now.since(self.start)
    }

    /// How much of the simulation a pod has waited through, if it has had no node yet.
    pub fn wait_of(&self, pod: &Pod) -> Duration {
        self.now.since(pod.created.max(self.start))
    }

    pub fn note(&mut self, kind: EntryKind, subject: &str, count: u32, text: String) {
        self.recorder.note(self.elapsed(), kind, subject, count, text);
    }

    fn after(&mut self, delay: Duration, event: Event) {
        self.events_planned += 1;
        self.agenda.insert((self.now + delay, self.events_planned), event);
    }

    fn react_soon(&mut self) {
        if !std::mem::replace(&mut self.reaction_due, true) {
            self.after(REACTION, Event::React);
        }
    }

    /// What Kubernetes' controllers and scheduler do about a change.
    fn react(&mut self) {
        self.reaction_due = false;
        self.admit_jobs();
        self.reconcile_workloads();
        self.observe_demand();
        self.schedule();
        self.publish_budgets();
        self.publish_captured_budgets();
        self.observe_demand();
        self.take_sample();
    }

    fn take_sample(&mut self) {
        let sample = self.sample();
        self.recorder.sample(sample);
        self.note_fullness();
    }

    fn put(&mut self, object: Object) {
        let key = object.key();
        if self.objects.get(&key) != Some(&object) {
            let kind = key.kind;
            self.objects.insert(key, object.clone());
            self.publish(kind, Change::Upsert(object));
        }
    }

    fn remove(&mut self, key: ObjectKey) {
        if self.objects.remove(&key).is_some() {
            self.publish(key.kind, Change::Remove(key));
        }
    }

    fn publish(&mut self, kind: &Kind, change: Change) {
        self.watchers.iter_mut().for_each(|watcher| watcher.tell(kind, &change));
        self.truth.apply(change);
        self.react_soon();
    }

    /// The time as Kubernetes writes it on objects: in whole seconds.
    fn stamp(&self) -> Time {
        Time::from_seconds(self.now.seconds())
    }
}
