//! Collects the timeline, and adds it up.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use bellows_core::{Resources, Sym};
use bellows_planner::Plan;

use super::World;
use crate::report::{Entry, EntryKind, GroupSummary, NodeHistory, Report, Sample, Summary};

#[derive(Default)]
pub struct Recorder {
    pub last_plan: Option<Plan>,
    timeline: Vec<Entry>,
    samples: Vec<Sample>,
    nodes: Vec<NodeHistory>,
    /// The nodes that exist, as indexes into `nodes`.
    living: HashMap<Sym, usize>,
    pending_time: Duration,
    longest_wait: Duration,
    /// The controller's latest reason to touch each group or node.
    reasons: BTreeMap<String, String>,
    last_said: BTreeMap<String, String>,
}

impl Recorder {
    pub fn note(&mut self, at: Duration, kind: EntryKind, subject: &str, count: u32, text: String) {
        match self.timeline.last_mut() {
            Some(last)
                if kind == EntryKind::Ready
                    && (last.at, last.kind, &*last.subject) == (at, kind, subject) =>
            {
                last.count += count;
                last.text = format!("{} x {subject}", last.count);
            }
            _ => self.timeline.push(Entry { at, kind, subject: subject.to_owned(), count, text }),
        }
    }

    pub fn sample(&mut self, sample: Sample) {
        if self.samples.last().is_none_or(|last| *last != Sample { at: last.at, ..sample.clone() })
        {
            self.samples.push(sample);
        }
    }

    /// A pod's wait for a node has ended.
    pub fn waited(&mut self, wait: Duration) {
        self.pending_time += wait;
        self.longest_wait = self.longest_wait.max(wait);
    }

    pub fn give_reason(&mut self, subject: String, reason: String) {
        self.reasons.insert(subject, reason);
    }

    pub fn reason_for(&self, subject: &str) -> &str {
        self.reasons.get(subject).map_or("", String::as_str)
    }

    /// Whether this differs from what was last said on the topic.
    pub fn is_news(&mut self, topic: String, text: &str) -> bool {
        self.last_said.insert(topic, text.to_owned()).is_none_or(|last| last != text)
    }
}

impl World {
    pub fn sample(&self) -> Sample {
        let count = |group| self.machines_of(group).filter(|(_, it)| it.is_real()).count() as u32;
        let nodes: Vec<u32> = (0..self.groups.len()).map(count).collect();
        let prices = self.groups.iter().map(|group| group.spec.price.unwrap_or(0.0));
        let (mut requested, mut allocatable) = (Resources::default(), Resources::default());
        for node in self.truth.nodes() {
            requested += self.truth.requested(node);
            allocatable += &self.truth.node(node).allocatable;
        }
        let pending = self.truth.unbound_pods().count();
        Sample {
            at: self.elapsed(),
            hourly_cost: prices.zip(&nodes).map(|(price, count)| price * f64::from(*count)).sum(),
            nodes,
            pending_pods: pending as u32,
            bound_pods: self.truth.nodes().map(|node| self.truth.pods_on(node).len() as u32).sum(),
            cpu_requested: requested.cpu as f64 / allocatable.cpu.max(1) as f64,
            memory_requested: requested.memory as f64 / allocatable.memory.max(1) as f64,
        }
    }

    pub fn note_fullness(&mut self) {
        let (at, truth) = (self.elapsed(), &self.truth);
        let Recorder { nodes, living, .. } = &mut self.recorder;
        living.retain(|name, index| {
            nodes[*index].gone = truth.node_id(name).is_none().then_some(at);
            nodes[*index].gone.is_none()
        });
        for id in truth.nodes() {
            let node = truth.node(id);
            let share = |(name, asked): (&str, i64)| {
                asked.saturating_mul(100) / node.allocatable.get(name).max(1)
            };
            let percent =
                truth.requested(id).iter().map(share).max().unwrap_or(0).clamp(0, 100) as u8;
            let devices = truth.device_utilization(id, |_| true);
            let claimed = devices.gpus.unwrap_or(0.0).max(devices.others).min(1.0);
            let percent = percent.max((claimed * 100.0) as u8);
            let index = *living.entry(node.name.clone()).or_insert_with(|| {
                nodes.push(NodeHistory {
                    name: node.name.clone(),
                    fullness: Vec::new(),
                    gone: None,
                });
                nodes.len() - 1
            });
            let fullness = &mut nodes[index].fullness;
            if fullness.last().is_none_or(|(_, last)| *last != percent) {
                fullness.push((at, percent));
            }
        }
    }

    pub fn report(&mut self) -> Report {
        let mut recorder = std::mem::take(&mut self.recorder);
        self.truth.unbound_pods().for_each(|pod| recorder.waited(self.wait_of(pod)));
        let last = self.sample();
        let (duration, pending_pods) = (last.at, last.pending_pods);
        recorder.samples.push(last);
        let Recorder { timeline, samples, nodes, last_plan, pending_time, longest_wait, .. } =
            recorder;
        let groups: Vec<_> =
            (0..self.groups.len()).map(|it| self.sum_up_group(it, &samples)).collect();
        let total = |kind| timeline.iter().filter(|it| it.kind == kind).map(|it| it.count).sum();
        let summary = Summary {
            duration,
            cost: groups.iter().filter_map(|group| group.cost).fold(0.0, |sum, cost| sum + cost),
            nodes_bought: total(EntryKind::Bought),
            nodes_given_up: total(EntryKind::GivenUp),
            nodes_removed: total(EntryKind::Removed),
            evictions: total(EntryKind::Evicted),
            pending_time,
            longest_wait,
            pending_pods,
        };
        Report {
            api_version: "bellows/v1",
            kind: "SimulationReport",
            summary,
            groups,
            violations: std::mem::take(&mut self.checker.violations),
            timeline,
            samples,
            last_plan,
            status: self.status.clone(),
            objects: self.batch_objects(),
            nodes,
        }
    }

    fn sum_up_group(&self, index: usize, samples: &[Sample]) -> GroupSummary {
        let spec = &self.groups[index].spec;
        let hours = |pair: &[Sample]| (pair[1].at - pair[0].at).as_secs_f64() / 3600.0;
        let node_hours: f64 =
            samples.windows(2).map(|it| f64::from(it[0].nodes[index]) * hours(it)).sum();
        GroupSummary {
            name: spec.name.to_string(),
            peak: samples.iter().map(|sample| sample.nodes[index]).max().unwrap_or(0),
            size: self.target_size(index),
            node_hours,
            cost: spec.price.map(|price| price * node_hours),
        }
    }
}
