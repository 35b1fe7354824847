//! One group of nodes of 4 cores, and pods on them.

use std::sync::Arc;

use async_trait::async_trait;
use bellows_core::pod::Detail;
use bellows_core::provider::{
    CloudProvider, GroupId, GroupListing, Instance, InstanceRef, InstanceState, NodeGroup,
    Provider, ProviderError, Template,
};
use bellows_core::{Change, Kind, Object, Time};
use bellows_planner::{Cloud, Group, Input, Plan, PlannerState, Scope, Settings};
use bellows_scheduling::{Profiles, Snapshot};
use serde_json::{Value, json};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";
const NOW: &str = "2020-01-02T00:00:00Z";

/// A pod that may be evicted. With no node, the scheduler has given up on it.
pub fn pod(name: &str, cores: u32, node: Option<&str>) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": true});
    let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let requests = json!({"cpu": cores.to_string()});
    json!({
        "metadata": {"name": name, "namespace": "default", "uid": name, "creationTimestamp": LONG_AGO, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [{"name": "main", "resources": {"requests": requests}}]},
        "status": {"conditions": node.is_none().then_some([refused])},
    })
}

pub fn node(name: &str) -> Value {
    let size = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": LONG_AGO});
    json!({
        "metadata": {"name": name, "uid": name, "creationTimestamp": LONG_AGO},
        "spec": {"providerID": name},
        "status": {"capacity": size, "allocatable": size, "conditions": [ready]},
    })
}

pub fn plan(nodes: &[&str], pods: &[Value]) -> Plan {
    let nodes: Vec<_> = nodes.iter().map(|name| node(name)).collect();
    plan_with(&nodes, 0, pods, Settings::default(), &mut PlannerState::default())
}

/// `coming` more nodes have been asked for.
pub fn plan_with(
    nodes: &[Value],
    coming: u32,
    pods: &[Value],
    settings: Settings,
    state: &mut PlannerState,
) -> Plan {
    plan_after(nodes, coming, pods, settings, state, |_, _| {})
}

/// `edit` has the last word on the cluster and its one group.
pub fn plan_after(
    nodes: &[Value],
    coming: u32,
    pods: &[Value],
    settings: Settings,
    state: &mut PlannerState,
    edit: impl FnOnce(&mut Snapshot, &mut NodeGroup),
) -> Plan {
    plan_edited(nodes, coming, pods, settings, state, |snapshot, it| edit(snapshot, &mut it.spec))
}

/// The same, for what the provider says besides the group's size and instances.
pub fn plan_edited(
    nodes: &[Value],
    coming: u32,
    pods: &[Value],
    mut settings: Settings,
    state: &mut PlannerState,
    edit: impl FnOnce(&mut Snapshot, &mut Group),
) -> Plan {
    let mut snapshot = Snapshot::new(Profiles::default(), Vec::new());
    let objects = nodes.iter().map(|node| (&Kind::NODE, node.clone()));
    for (kind, json) in objects.chain(pods.iter().map(|pod| (&Kind::POD, pod.clone()))) {
        snapshot.apply(Change::Upsert(Object::from_json(kind, json, Detail::Compact)));
    }
    let now: Time = NOW.parse().expect("a time");
    let instance = |node: &Value| Instance {
        id: node["spec"]["providerID"].as_str().expect("an id").into(),
        state: InstanceState::Running,
    };
    let spec = NodeGroup {
        id: "std".into(),
        max_size: 10,
        target_size: nodes.len() as u32 + coming,
        instances: nodes.iter().map(instance).collect(),
        ..NodeGroup::default()
    };
    let mut groups = vec![Group { spec, read_at: now, ..Group::default() }];
    edit(&mut snapshot, &mut groups[0]);

    // The pods' controllers are not in the snapshot.
    settings.scale_down.skip_custom_controller_pods = false;
    let input = Input {
        now,
        settings: &settings,
        namespace: "kube-system",
        provider: &Provider::new(Arc::new(Uncalled), &Default::default()),
        cloud: &Cloud { groups, ..Cloud::default() },
        drains: &[],
        verdicts: &Default::default(),
        expander_answer: None,
    };
    let decision = bellows_planner::plan(&mut snapshot, state, &input, Scope::Everything);
    *state = decision.observed;
    state.intend(decision.intents, now, &settings);
    decision.plan
}

/// Fails the test if the planner calls the cloud.
struct Uncalled;

#[async_trait]
impl CloudProvider for Uncalled {
    async fn groups(&self) -> Result<GroupListing, ProviderError> {
        unreachable!()
    }

    async fn template(&self, _: &GroupId) -> Result<Option<Template>, ProviderError> {
        unreachable!()
    }

    async fn increase_size(&self, _: &GroupId, _: u32) -> Result<(), ProviderError> {
        unreachable!()
    }

    async fn decrease_target_size(&self, _: &GroupId, _: u32) -> Result<(), ProviderError> {
        unreachable!()
    }

    async fn delete_instances(&self, _: &GroupId, _: &[InstanceRef]) -> Result<(), ProviderError> {
        unreachable!()
    }
}
