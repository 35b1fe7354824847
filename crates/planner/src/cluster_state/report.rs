//! Writes the state of the cluster and its groups to the plan.

use super::{ClusterState, GroupState, NodeState};
use crate::plan::{ClusterReport, Gpus, GroupReport, Plan};

impl ClusterState<'_> {
    pub(super) fn report(&self, plan: &mut Plan) {
        let mut report =
            ClusterReport { healthy: self.healthy, bill: self.bill(), ..ClusterReport::default() };
        for member in &self.members {
            member.state.count_in(&mut report.nodes);
            if member.state == NodeState::Gone {
                report.nodes.being_deleted += 1;
                continue;
            }
            report.cpu = report.cpu.saturating_add(member.node.capacity.cpu);
            report.memory = report.memory.saturating_add(member.node.capacity.memory);
        }
        for group in &self.groups {
            report.nodes.unregistered += group.counts.unregistered;
            report.nodes.long_unregistered += group.counts.long_unregistered;
        }
        plan.cluster = report;
        plan.groups = self.groups.iter().map(|group| self.group_report(group)).collect();
    }

    fn group_report(&self, group: &GroupState<'_>) -> GroupReport {
        let template = group.template.as_ref().map(|template| template.node.clone());
        let gpu_label = self.input.cloud.gpu_label.as_ref();
        GroupReport {
            id: group.id().clone(),
            min_size: group.cloud.spec.min_size,
            max_size: group.cloud.spec.max_size,
            target_size: group.cloud.spec.target_size,
            nodes: group.counts,
            members: group.members.iter().map(|at| self.members[*at].node.name.clone()).collect(),
            upcoming: group.upcoming(),
            healthy: group.healthy,
            backoff: group.backoff.clone(),
            gpus: template.as_ref().and_then(|node| Gpus::of(node, gpu_label)),
            price: group.price,
            template,
        }
    }
}
