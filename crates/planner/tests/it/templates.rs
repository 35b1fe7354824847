//! Nodes that differ from their group's template, and groups that have none.

use bellows_core::pod::Detail;
use bellows_core::provider::Template;
use bellows_core::{Change, Kind, Object, Resources};
use bellows_planner::{PlannerState, ScaleUpStatus, Settings};
use serde_json::json;

use crate::fixture::{node, plan_edited, plan_with, pod};

#[test]
fn an_unready_node_counts_against_limits_at_its_own_size() {
    let mut large = node("large");
    large["status"]["capacity"]["cpu"] = "16".into();
    large["status"]["conditions"][0]["status"] = "False".into();
    let nodes = [node("usual"), large];
    let pods = [pod("old", 4, Some("usual")), pod("new", 4, None)];
    for (most_cores, purchases) in [(23, 0), (24, 1)] {
        let mut settings = Settings::default();
        settings.limits.cores = 0..=most_cores;
        let plan = plan_with(&nodes, 0, &pods, settings, &mut PlannerState::default());
        assert_eq!(plan.scale_ups.len(), purchases, "with {most_cores} cores");
    }
}

#[test]
fn a_node_on_its_way_still_counts_when_the_only_model_for_it_has_gone() {
    let mut cordoned = node("cordoned");
    cordoned["spec"]["unschedulable"] = true.into();
    let (pods, mut memory) = ([pod("web", 3, None)], PlannerState::default());
    for nodes in [&[cordoned][..], &[]] {
        let plan = plan_with(nodes, 1, &pods, Settings::default(), &mut memory);
        assert_eq!(plan.pending[0].status, ScaleUpStatus::AwaitsNode, "with {} nodes", nodes.len());
        memory = PlannerState::load(&memory.save()).unwrap();
    }
}

#[test]
fn an_empty_group_keeps_to_the_volume_limits_that_it_declares() {
    let names = ["a", "b", "c"];
    let pods = names.map(|name| {
        let mut pod = pod(name, 1, None);
        pod["spec"]["volumes"] =
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
        pod
    });
    let class = json!({
        "metadata": {"name": "disk"}, "provisioner": "disk.example.com",
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    let claims = names.map(|name| {
        let metadata = json!({"name": name, "namespace": "default"});
        (&Kind::CLAIM, json!({"metadata": metadata, "spec": {"storageClassName": "disk"}}))
    });
    let nodes_bought = |limits: &[(&str, u32)]| {
        let mut size = Resources::default();
        (size.cpu, size.memory, size.pods) = (4000, 16 << 30, 110);
        let template = Template::new(<_>::default(), Vec::new(), size).with_volume_limits(limits);
        let state = &mut PlannerState::default();
        let plan = plan_edited(&[], 0, &pods, Settings::default(), state, |snapshot, group| {
            group.declared = Some(template.into());
            for (kind, json) in
                claims.iter().cloned().chain([(&Kind::STORAGE_CLASS, class.clone())])
            {
                snapshot.apply(Change::Upsert(Object::from_json(kind, json, Detail::Compact)));
            }
        });
        plan.scale_ups[0].count
    };
    assert_eq!(nodes_bought(&[]), 1);
    assert_eq!(nodes_bought(&[("other.example.com", 1), ("disk.example.com", 2)]), 2);
}
