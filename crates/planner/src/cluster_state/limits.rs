//! Keeps count of the cluster against its limits, on every path that adds or removes a node.

use bellows_core::{Node, Sym};

use super::quotas::QuotaUsage;
use crate::objections::Objections;
use crate::plan::{Gpus, Obstacle, UnremovableReason};
use crate::settings::Limits;

pub(crate) const MAX_NODES_FLAG: &str = "--max-nodes-total";

/// How much of each limited thing the cluster has.
#[derive(Clone)]
pub(crate) struct Usage<'a> {
    limits: &'a Limits,
    gpu_label: Option<&'a Sym>,
    nodes: i64,
    cpu: i64,
    memory: i64,
    /// In the order of [`Limits::gpus`].
    gpus: Vec<i64>,
    pub(super) quotas: QuotaUsage,
}

impl<'a> Usage<'a> {
    pub(super) fn new(limits: &'a Limits, gpu_label: Option<&'a Sym>, quotas: QuotaUsage) -> Self {
        Self {
            limits,
            gpu_label,
            nodes: 0,
            cpu: 0,
            memory: 0,
            gpus: vec![0; limits.gpus.len()],
            quotas,
        }
    }

    /// Counts `count` such nodes; a negative count takes them away.
    pub(crate) fn add(&mut self, node: &Node, count: i64) {
        if node.labels.get("type") == Some("virtual-kubelet") {
            return;
        }
        self.nodes += count;
        self.quotas.add(node, count);
        self.cpu = self.cpu.saturating_add(node.capacity.cpu.saturating_mul(count));
        self.memory = self.memory.saturating_add(node.capacity.memory.saturating_mul(count));
        if let Some((index, gpus)) = self.limited_gpus(node) {
            self.gpus[index] = self.gpus[index].saturating_add(gpus.saturating_mul(count));
        }
    }

    /// Counts instances of which nothing is known but their number.
    pub(crate) fn add_unknown(&mut self, count: u32) {
        self.nodes += i64::from(count);
    }

    /// Objects with the maximums and quotas that `count` more such nodes would cross.
    pub(crate) fn check_adding(
        &self,
        node: &Node,
        count: u32,
        object: &mut impl Objections<Obstacle>,
    ) -> Result<(), Obstacle> {
        let mut after = self.clone();
        after.add(node, count.into());
        if self.limits.max_nodes > 0 && after.nodes > i64::from(self.limits.max_nodes) {
            object(Obstacle::Limit(MAX_NODES_FLAG))?;
        }
        let flags = after.crossed(node, |amount, _, max| amount > max);
        flags.map(Obstacle::Limit).chain(after.quotas.crossed(node)).try_for_each(object)
    }

    /// Objects with each flag whose minimum would be crossed without this node.
    pub(crate) fn check_removing(
        &self,
        node: &Node,
        object: &mut impl Objections<UnremovableReason>,
    ) -> Result<(), UnremovableReason> {
        let mut after = self.clone();
        after.add(node, -1);
        let flags = after.crossed(node, |amount, min, _| min > 0 && amount < min);
        flags.map(UnremovableReason::Limit).try_for_each(object)
    }

    fn crossed(
        &self,
        node: &Node,
        is_outside: impl Fn(i64, i64, i64) -> bool,
    ) -> impl Iterator<Item = &'static str> {
        let Limits { cores, memory_gib, gpus, .. } = self.limits;
        let gpu = self
            .limited_gpus(node)
            .map(|(index, _)| ("--gpu-total", self.gpus[index], &gpus[index].1, 1));
        [
            ("--cores-total", self.cpu, cores, 1000),
            ("--memory-total", self.memory, memory_gib, 1 << 30),
        ]
        .into_iter()
        .chain(gpu)
        .filter(move |(_, amount, range, unit)| {
            is_outside(
                *amount,
                range.start().saturating_mul(*unit),
                range.end().saturating_mul(*unit),
            )
        })
        .map(|(flag, ..)| flag)
    }

    fn limited_gpus(&self, node: &Node) -> Option<(usize, i64)> {
        if self.limits.gpus.is_empty() {
            return None;
        }
        let gpus = Gpus::of(node, self.gpu_label)?;
        Some((self.limits.gpus.iter().position(|(model, _)| *model == gpus.model)?, gpus.count))
    }
}
