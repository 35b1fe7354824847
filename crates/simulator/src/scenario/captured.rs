//! A scenario that is played on a captured cluster, in place of groups of its own.

use bellows_core::{Node, Object};
use bellows_files::Document;
use bellows_planner::GroupReport;

use super::values::Name;
use super::{GroupSpec, Scenario, ScenarioError};
use crate::Capture;

/// The fields that describe what the cluster has already.
const OF_THE_CLUSTER: [&str; 6] =
    ["nodeGroups", "priorities", "limitRanges", "buffers", "quotas", "objects"];

impl Scenario {
    /// Reads the faults and workloads to play on a captured cluster.
    pub fn on_capture(document: &Document, capture: &Capture) -> Result<Self, ScenarioError> {
        let is_given = |field: &&str| {
            let node = document.root().get(field);
            node.is_some_and(|node| !node.items().is_empty() || !node.entries().is_empty())
        };
        if let Some(field) = OF_THE_CLUSTER.into_iter().find(is_given) {
            let instead = if field == "nodeGroups" { "a NodeGroups file" } else { "manifests" };
            let message =
                format!("a dump or snapshot has its own: to change them, give {instead} with -f");
            return Err(document.error(field, message));
        }
        let mut scenario = Self::decode(document)?;
        scenario.check_workloads_are_new(document, capture)?;
        // These stand in for the cluster's groups while the names are checked.
        scenario.node_groups = capture.plan.groups.iter().map(GroupSpec::named_after).collect();
        scenario.validate_events().map_err(|it| document.error(&it.field, it.message))?;
        scenario.node_groups.clear();
        Ok(scenario)
    }

    fn check_workloads_are_new(
        &self,
        document: &Document,
        capture: &Capture,
    ) -> Result<(), ScenarioError> {
        for (index, own) in self.workloads.iter().enumerate() {
            let error =
                |field, message| document.error(&format!("workloads[{index}].{field}"), message);
            let is_namesake = |object: &Object| matches!(object, Object::Workload(it) if *it.name == *own.name && *it.namespace == *own.namespace);
            if capture.objects.iter().any(is_namesake) {
                return Err(error(
                    "name",
                    "the cluster has a workload of this name: choose another",
                ));
            }
            if !own.start_on.is_empty() {
                return Err(error(
                    "startOn",
                    "on a dump or snapshot, its pods begin as pending: leave this out",
                ));
            }
        }
        Ok(())
    }
}

impl GroupSpec {
    /// A captured group's name, and the zone of its next node.
    pub fn named_after(report: &GroupReport) -> Self {
        let zone = report.template.as_deref().and_then(Node::zone).map(Name::unchecked);
        Self { zone, ..Self::plain(&report.id) }
    }
}
