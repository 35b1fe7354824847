//! No group or cluster limit is crossed.

use std::ops::RangeInclusive;

use bellows_core::{Node, keys};

use super::Rule;
use crate::cloud::GPU_LABEL;
use crate::world::{MachineId, World};

/// A limit on the cluster: its flag, its range, and how much one node of each group counts.
struct Limit(&'static str, RangeInclusive<i64>, Vec<i64>);

impl World {
    fn limits(&self) -> Vec<Limit> {
        let limits = &self.checker.settings.planner.limits;
        let each = |amount: &dyn Fn(&Node) -> i64| {
            self.groups.iter().map(|it| amount(&it.template)).collect()
        };
        let scaled = |range: &RangeInclusive<i64>, unit: i64| {
            range.start().saturating_mul(unit)..=range.end().saturating_mul(unit)
        };
        let most_nodes = if limits.max_nodes == 0 { i64::MAX } else { limits.max_nodes.into() };
        let mut all = vec![
            Limit("--max-nodes-total", 0..=most_nodes, each(&|_| 1)),
            Limit("--cores-total", scaled(&limits.cores, 1000), each(&|node| node.capacity.cpu)),
            Limit(
                "--memory-total",
                scaled(&limits.memory_gib, 1 << 30),
                each(&|node| node.capacity.memory),
            ),
        ];
        for (model, range) in &limits.gpus {
            let gpus = |node: &Node| match node.labels.get(GPU_LABEL) {
                Some(label) if label == model => {
                    keys::GPUS.iter().map(|it| node.capacity.get(it)).sum()
                }
                _ => 0,
            };
            all.push(Limit("--gpu-total", range.clone(), each(&gpus)));
        }
        all
    }

    /// The flag that forbids resizing a group by `change`, where each group counts `size` nodes.
    pub(super) fn crossed_limit(
        &self,
        group: usize,
        change: i64,
        size: impl Fn(usize) -> u32,
    ) -> Option<&'static str> {
        let crossed = self.limits().into_iter().find(|Limit(_, range, amounts)| {
            let total: i64 =
                amounts.iter().enumerate().map(|(it, amount)| amount * i64::from(size(it))).sum();
            let step = change.saturating_mul(amounts[group]);
            let after = total.saturating_add(step);
            (step > 0 && after > *range.end()) || (step < 0 && after < *range.start())
        });
        crossed.map(|Limit(flag, ..)| flag)
    }

    /// The machines that a group has or is going to have.
    fn committed(&self, group: usize) -> u32 {
        let real = self.machines_of(group).filter(|(_, it)| it.is_real() && !it.is_deleting());
        real.count() as u32 + self.groups[group].stalled
    }

    pub(super) fn check_upper_limits(&mut self, group: usize, delta: u32) {
        let spec = &self.groups[group].spec;
        let (name, max, size) =
            (&*spec.name, spec.max, self.target_size(group).saturating_add(delta));
        let text = if size > max {
            format!("{name} was asked to grow to {size}, above its maximum of {max}")
        } else if spec.zero_or_max && self.believed_size(group).saturating_add(delta) < max {
            format!("{name} was asked to grow to {size}, though it is only ever empty or full")
        } else if let Some(flag) = self.crossed_limit(group, delta.into(), |it| self.committed(it))
        {
            format!("{delta} more of {name} cross the maximum of {flag}")
        } else {
            return;
        };
        self.violate(Rule::Limits, text);
    }

    pub(super) fn check_lower_limits(&mut self, id: MachineId) {
        let (machine, spec) = (&self.machines[&id], &self.groups[id.0].spec);
        let health = &self.checker.settings.planner.health;
        let forced = match machine.node {
            Some(_) => false,
            None if machine.is_real() => health.force_delete_unregistered,
            None => health.force_delete_failed,
        };
        if forced || self.unseen_losses().next().is_some() {
            return;
        }
        let limit = machine
            .node
            .as_ref()
            .and_then(|_| self.crossed_limit(id.0, -1, |it| self.committed(it)));
        let text = if self.target_size(id.0) <= spec.min {
            format!("deleting {} takes its group below the minimum of {}", machine.name, spec.min)
        } else if let Some(flag) = limit {
            format!("deleting {} crosses the minimum of {flag}", machine.name)
        } else {
            return;
        };
        self.violate(Rule::Limits, text);
    }

    /// Judges a decrease that has just been made.
    pub fn check_decrease(&mut self, group: usize) {
        self.checker.last_activity = self.now;
        let spec = &self.groups[group].spec;
        if self.target_size(group) < spec.min {
            let text = format!("{} was shrunk below its minimum of {}", &*spec.name, spec.min);
            self.violate(Rule::Limits, text);
        }
    }
}
