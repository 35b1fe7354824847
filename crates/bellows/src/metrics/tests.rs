use std::sync::Arc;

use bellows_core::demand::Meta;
use bellows_core::provider::ProviderError;
use bellows_core::{Kind, Node, ObjectKey, Pod, Time, Uid};
use bellows_planner::{
    CommandReport, DemandReport, DemandState, PendingPods, Removal, RemovalReason, ScaleUp, Stage,
    Wait,
};
use serde_json::json;

use super::*;

pub(super) fn group(id: &str, gpus: Option<Gpus>) -> GroupReport {
    GroupReport {
        id: id.into(),
        min_size: 1,
        max_size: 10,
        target_size: 3,
        nodes: Default::default(),
        members: Vec::new(),
        upcoming: 0,
        healthy: true,
        backoff: None,
        template: None,
        gpus,
        price: None,
    }
}

fn removal(node: Arc<Node>) -> Removal {
    Removal {
        node,
        group: "plain".into(),
        instance: "i".into(),
        reason: RemovalReason::Empty,
        utilization: 0.0,
        saving: 0.25,
        unneeded_since: Time::default(),
        moves: Vec::new(),
    }
}

fn command(reason: RemovalReason, stage: Stage) -> CommandReport {
    CommandReport { node: Arc::default(), reason, cause: None, stage, waits_for: String::new() }
}

pub(super) fn assert_shows(metrics: &Metrics, lines: &[&str]) {
    let text = metrics.render().unwrap();
    for line in lines {
        assert!(text.contains(&format!("\ncluster_autoscaler_{line}\n")), "no {line} in\n{text}");
    }
}

#[test]
fn a_plan_sets_the_gauges_and_the_next_drops_what_is_gone() {
    let metrics = Metrics::new(&Limits { max_nodes: 15, ..Default::default() }, true).unwrap();
    let pod = Pod::from_json(&json!({"metadata": {"name": "a"}}), Default::default());
    let pods = vec![Arc::new(Pod { unschedulable: true, ..pod })];
    let limited = ScaleUpStatus::NoGroupHelps(vec![("a".into(), Obstacle::Limit("--cores-total"))]);
    let kept = [UnremovableReason::MinSize(1), UnremovableReason::AwaitsTurn]
        .map(|why| (Arc::default(), why))
        .into();
    let mut plan = Plan {
        groups: vec![group("a", None), group("odd\"\n", None)],
        pending: [limited, ScaleUpStatus::Ignored("")]
            .map(|status| PendingPods { pods: pods.clone(), status })
            .into(),
        scale_down: Some(ScaleDown { kept, ..Default::default() }),
        ..Default::default()
    };
    plan.cluster.nodes.ready = 4;
    let object = Meta::read(&ObjectKey::new(&Kind::CAPACITY_BUFFER, "shop", "spare"), &json!({}));
    let demand =
        DemandReport { object, pods: 3, state: DemandState::NoRoom, message: String::new() };
    plan.demands = vec![demand.clone(), demand];
    metrics.planned(&plan, Duration::from_millis(250));
    assert_shows(
        &metrics,
        &[
            r#"nodes_count{state="ready"} 4"#,
            "max_nodes_count 15",
            r#"demands_count{kind="CapacityBuffer",state="NoRoom"} 2"#,
            r#"unschedulable_pods_count{type="unschedulable"} 1"#,
            r#"skipped_scale_events_count{direction="up",reason="CpuResourceLimit"} 1"#,
            "unneeded_nodes_count 1",
            r#"unremovable_nodes_count{reason="NodeGroupMinSizeReached"} 1"#,
            r#"node_group_target_count{node_group="odd\"\n"} 3"#,
            r#"cpu_limits_cores{direction="maximum"} 320000"#,
            r#"function_duration_seconds_count{function="main"} 1"#,
            r#"function_duration_quantile_seconds{function="main",quantile="0.99"} 0.25"#,
        ],
    );
    plan.groups.pop();
    plan.demands.clear();
    plan.scale_down = Some(ScaleDown::default());
    metrics.planned(&plan, Duration::ZERO);
    let text = metrics.render().unwrap();
    assert!(!text.contains("odd") && !text.contains("NodeGroupMinSizeReached"), "{text}");
    assert!(!text.contains("NoRoom"), "{text}");
}

#[test]
fn commands_are_counted_by_reason_and_stage_until_they_end() {
    use UnremovableReason::{DisabledByAnnotation, HeldByProvider, ReplacementWaits};
    let metrics = Metrics::new(&Limits::default(), false).unwrap();
    let scan =
        |scale_down| metrics.planned(&Plan { scale_down, ..Default::default() }, Duration::ZERO);
    let stages = [Stage::Waiting, Stage::Waiting, Stage::Launching];
    let mut commands = stages.map(|stage| command(RemovalReason::Drifted, stage)).to_vec();
    commands.push(command(RemovalReason::Interrupted, Stage::Draining));
    let kept = [
        ReplacementWaits(Wait::Turn),
        ReplacementWaits(Wait::NoGroup("it is at its maximum".to_owned())),
        HeldByProvider("it is protected".into()),
        DisabledByAnnotation(keys::DO_NOT_DISRUPT),
    ];
    let kept = kept.map(|why| (Arc::default(), why)).into();
    scan(Some(ScaleDown { commands, kept, ..Default::default() }));
    // A plan that covers only scale-up says nothing of them.
    scan(None);
    assert_shows(
        &metrics,
        &[
            r#"commands_count{reason="drifted",stage="waiting"} 2"#,
            r#"commands_count{reason="drifted",stage="launching"} 1"#,
            r#"commands_count{reason="interrupted",stage="draining"} 1"#,
            r#"unremovable_nodes_count{reason="ReplacementWaits"} 1"#,
            r#"unremovable_nodes_count{reason="NoPlaceToMovePods"} 1"#,
            r#"unremovable_nodes_count{reason="HeldByProvider"} 1"#,
            r#"unremovable_nodes_count{reason="ScaleDownDisabledAnnotation"} 1"#,
            r#"scaled_down_nodes_total{dra_drivers="",gpu_name="",gpu_resource_name="",reason="interrupted"} 0"#,
        ],
    );
    scan(Some(ScaleDown::default()));
    assert!(!metrics.render().unwrap().contains("commands_count"));
}

#[test]
fn outcomes_are_counted_under_their_groups_gpus() {
    let metrics = Metrics::new(&Limits::default(), false).unwrap();
    let gpus = Gpus { resource: "nvidia.com/gpu".into(), model: "t4".to_owned(), count: 1 };
    let groups = vec![group("gpu", Some(gpus)), group("plain", None)];
    let notices = vec![Notice::ScaleUpTimedOut("plain".into())];
    metrics.planned(&Plan { groups, notices, ..Default::default() }, Duration::ZERO);
    let removal = removal(Arc::default());
    for outcome in [
        Outcome::ScaledUp { group: "gpu".into(), count: 2, result: Ok(()) },
        Outcome::ScaledUp {
            group: "plain".into(),
            count: 5,
            result: Err(ProviderError::refused("no")),
        },
        Outcome::Removed(removal.clone(), Ok(())),
        Outcome::Removed(removal, Err("a budget".to_owned())),
    ] {
        metrics.happened(&outcome);
    }
    let plain = r#"dra_drivers="",gpu_name="",gpu_resource_name="""#;
    assert_shows(
        &metrics,
        &[
            r#"scaled_up_nodes_total{dra_drivers="",gpu_name="t4",gpu_resource_name="nvidia.com/gpu"} 2"#,
            r#"scaled_up_gpu_nodes_total{gpu_name="t4",gpu_resource_name="nvidia.com/gpu"} 2"#,
            &format!("scaled_up_nodes_total{{{plain}}} 0"),
            &format!(r#"failed_scale_ups_total{{{plain},reason="timeout"}} 1"#),
            &format!(r#"failed_scale_ups_total{{{plain},reason="cloudProviderError"}} 1"#),
            &format!(r#"scaled_down_nodes_total{{{plain},reason="empty"}} 1"#),
        ],
    );
    assert!(!metrics.render().unwrap().contains("node_group_target_count"));
}

#[test]
fn removal_latency_counts_from_the_end_of_the_unneeded_time() {
    let node = |name| Arc::new(Node { uid: Uid::new(name), ..Default::default() });
    let scan = |metrics: &Metrics,
                second,
                kept: &[(&'static str, UnremovableReason)],
                removed: &[&'static str]| {
        let scale_down = Some(ScaleDown {
            kept: kept.iter().map(|(name, why)| (node(*name), why.clone())).collect(),
            removals: removed.iter().map(|name| removal(node(*name))).collect(),
            ..Default::default()
        });
        let plan = Plan { time: Time::from_seconds(second), scale_down, ..Default::default() };
        metrics.planned(&plan, Duration::ZERO);
    };
    let metrics = Metrics::new(&Limits::default(), false).unwrap();
    scan(&metrics, 0, &[], &["untracked"]);
    assert!(!metrics.render().unwrap().contains("node_removal_latency"));

    metrics.track_removal_latency();
    let waiting = UnremovableReason::UnneededUntil(Time::from_seconds(600));
    scan(&metrics, 10, &["goes", "stays", "brief"].map(|name| (name, waiting.clone())), &[]);
    let busy = UnremovableReason::Destination;
    scan(&metrics, 20, &[("goes", waiting.clone()), ("stays", waiting), ("brief", busy)], &[]);
    scan(
        &metrics,
        610,
        &[("goes", UnremovableReason::AwaitsTurn), ("stays", UnremovableReason::AwaitsTurn)],
        &[],
    );
    scan(&metrics, 645, &[("stays", UnremovableReason::MinSize(1))], &["goes"]);
    scan(
        &metrics,
        655,
        &[("stays", UnremovableReason::MinSize(1)), ("goes", UnremovableReason::Leaving)],
        &[],
    );
    assert_shows(
        &metrics,
        &[
            r#"node_removal_latency_seconds_sum{delay_reason="none",deleted="true"} 45"#,
            r#"node_removal_latency_seconds_sum{delay_reason="NodeGroupMinSizeReached",deleted="false"} 45"#,
        ],
    );
    assert_eq!(metrics.render().unwrap().matches("node_removal_latency_seconds_count").count(), 2);
}

#[test]
fn the_variety_of_pending_pods_is_measured() {
    let pod = |owner: &str, cores: u32| {
        let owners = [json!({"kind": "Job", "name": owner, "controller": true})];
        let metadata = json!({"name": "a", "namespace": owner, "ownerReferences": owners});
        let containers = [json!({"resources": {"requests": {"cpu": cores.to_string()}}})];
        let pod = json!({"metadata": metadata, "spec": {"containers": containers}});
        Arc::new(Pod::from_json(&pod, Default::default()))
    };
    let motley = (1..=11).map(|cores| pod("motley", cores));
    let pods: Vec<_> = motley.chain((1..=11).map(|_| pod("even", 1))).collect();
    let mut template = Node::default();
    template.capacity.cpu = 16_000;
    template.labels.insert(keys::INSTANCE_TYPE, "large");
    let alone =
        |pod: &Arc<Pod>| PendingPods { pods: vec![pod.clone()], status: ScaleUpStatus::AwaitsNode };
    let plan = Plan {
        groups: vec![GroupReport { template: Some(Arc::new(template)), ..group("a", None) }],
        pending: pods.iter().map(alone).collect(),
        scale_ups: vec![ScaleUp {
            group: "a".into(),
            from: 3,
            count: 5,
            for_minimum: 0,
            pods,
            owners: Vec::new(),
            all_or_nothing: false,
        }],
        ..Default::default()
    };
    let metrics = Metrics::new(&Limits::default(), false).unwrap();
    metrics.planned(&plan, Duration::ZERO);
    assert_shows(
        &metrics,
        &[
            "overflowing_controllers_count 1",
            r#"binpacking_heterogeneity_sum{cpu_count="16",instance_type="large",namespace_count="2"} 12"#,
        ],
    );
}

#[test]
fn errors_are_counted_by_whose_they_are_and_nodes_by_why_they_stay() {
    let metrics = Metrics::new(&Limits::default(), false).unwrap();
    let pod = Arc::new(bellows_core::Pod::from_json(&serde_json::json!({}), Default::default()));
    let pinned = UnremovableReason::Blocked(pod, bellows_planner::Blocker::NotSafeToEvict);
    let kept =
        [pinned.clone(), pinned, UnremovableReason::MinSize(1)].map(|why| (Arc::default(), why));
    let scale_down = Some(ScaleDown { kept: kept.to_vec(), ..Default::default() });
    metrics.planned(&Plan { scale_down, ..Default::default() }, Duration::ZERO);
    metrics.happened(&Outcome::Scanned(Err("not yet watching pods".to_owned())));
    metrics.happened(&Outcome::CloudFailed);
    let published = metrics.render().unwrap();
    for line in [
        r#"errors_total{type="apiCallError"} 0"#,
        r#"errors_total{type="cloudProviderError"} 1"#,
        r#"unremovable_nodes_by_reason{blocker="Annotation",reason="BlockedByPod"} 2"#,
        r#"unremovable_nodes_by_reason{blocker="",reason="MinSize"} 1"#,
    ] {
        assert!(published.contains(line), "{line}");
    }
}
