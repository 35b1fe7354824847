//! The filters that look at one node.

use crate::fixture::{Cluster, asks, pod};

#[test]
fn resources_must_fit_beside_the_running_pods() {
    let has = "status: {allocatable: {cpu: 2, memory: 1Gi, ephemeral-storage: 1G, pods: 2, \
               a.io/gpu: 1, hugepages-2Mi: 4Mi}}";
    let mut cluster = Cluster::new(&[("n1", has)]);
    cluster.run("running", "n1", &format!("spec: {{{}}}", asks("cpu: 500m, memory: 512Mi")));
    cluster.run("done", "n1", &format!("status: {{phase: Failed}}, spec: {{{}}}", asks("cpu: 2")));
    for (requests, short) in [
        ("cpu: 1500m, memory: 512Mi, a.io/gpu: 1, hugepages-2Mi: 4Mi", ""),
        ("cpu: '1.5001'", "cpu"),
        ("memory: 536870913", "memory"),
        ("ephemeral-storage: 1Gi", "ephemeral-storage"),
        ("a.io/gpu: 2", "a.io/gpu"),
        ("b.io/fpga: 1", "b.io/fpga"),
        ("hugepages-2Mi: 6Mi", "hugepages-2Mi"),
    ] {
        let why = cluster.why(&format!("spec: {{{}}}", asks(requests)), "n1");
        assert_eq!(why.replace("NodeResourcesFit: insufficient ", ""), short, "{requests}");
    }
    cluster.run("second", "n1", "");
    assert_eq!(cluster.why("", "n1"), "NodeResourcesFit: too many pods");
}

#[test]
fn an_overcommitted_node_takes_a_pod_that_asks_for_none_of_what_is_short() {
    let mut cluster = Cluster::new(&[("n1", "")]);
    cluster.run("big", "n1", &format!("spec: {{{}}}", asks("cpu: 9")));
    assert_eq!(cluster.fits(&format!("spec: {{{}}}", asks("memory: 1Gi"))), "n1");
    assert_eq!(cluster.fits(&format!("spec: {{{}}}", asks("cpu: 1m"))), "");
}

#[test]
fn requests_add_up_as_the_scheduler_adds_them() {
    let container = |name: &str, cpu: u32, more: &str| {
        format!("{{name: {name}, resources: {{requests: {{cpu: {cpu}m}}}}, {more}}}")
    };
    let (app, sidecar) = (container("app", 100, ""), container("s", 50, "restartPolicy: Always"));
    let init = container("init", 300, "");
    let resized = "containerStatuses: [{name: app, resources: {requests: {cpu: 70m}}, \
                   allocatedResources: {cpu: 80m}}]";
    let infeasible = "conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}]";
    for (spec, status, cpu) in [
        (format!("initContainers: [{sidecar}]"), String::new(), 150),
        (format!("initContainers: [{init}, {sidecar}]"), String::new(), 300),
        (format!("initContainers: [{sidecar}, {init}]"), String::new(), 350),
        ("overhead: {cpu: 10m}".into(), String::new(), 110),
        ("overhead: {cpu: 10m}, resources: {requests: {cpu: 1}}".into(), String::new(), 1010),
        (String::new(), resized.into(), 100),
        (String::new(), format!("{resized}, {infeasible}"), 80),
    ] {
        let fields = format!("spec: {{containers: [{app}], {spec}}}, status: {{{status}}}");
        assert_eq!(pod("p", &fields).class.requests.cpu, cpu, "{fields}");
    }
}

#[test]
fn taints_and_cordons_need_tolerations() {
    let taint = |effect| format!("spec: {{taints: [{{key: k, value: v, effect: {effect}}}]}}");
    let mut cluster = Cluster::new(&[
        ("hard", &taint("NoSchedule")),
        ("evict", &taint("NoExecute")),
        ("soft", &taint("PreferNoSchedule")),
        ("future", &taint("NoLoitering")),
        ("cordoned", "spec: {unschedulable: true}"),
    ]);
    for (toleration, nodes) in [
        ("key: k, value: other", "soft"),
        ("key: k, value: v", "hard evict soft future"),
        ("key: k, operator: Exists, effect: NoExecute", "evict soft"),
        ("key: node.kubernetes.io/unschedulable, operator: Exists", "soft cordoned"),
        ("operator: Exists", "hard evict soft future cordoned"),
    ] {
        let fields = format!("spec: {{tolerations: [{{{toleration}}}]}}");
        assert_eq!(cluster.fits(&fields), nodes, "{toleration}");
    }
    assert_eq!(cluster.why("", "hard"), "TaintToleration: untolerated taint k=v:NoSchedule");
    assert_eq!(cluster.why("", "cordoned"), "NodeUnschedulable: node is cordoned");
}

#[test]
fn node_affinity_knows_every_operator() {
    let mut cluster =
        Cluster::new(&[("one", "labels: {k: '1'}"), ("five", "labels: {k: '5'}"), ("bare", "")]);
    let label = |it: &str| format!("{{matchExpressions: [{{key: k, operator: {it}}}]}}");
    let name = |it: &str| format!("{{matchFields: [{{key: metadata.name, operator: {it}}}]}}");
    for (terms, nodes) in [
        (label("In, values: ['1', '2']"), "one"),
        (label("NotIn, values: ['1']"), "five bare"),
        (label("Exists"), "one five"),
        (label("DoesNotExist"), "bare"),
        (label("Gt, values: ['1']"), "five"),
        (label("Lt, values: ['5']"), "one"),
        (name("In, values: [bare]"), "bare"),
        (name("NotIn, values: [bare]"), "one five"),
        (format!("{}, {}", name("In, values: [bare]"), label("Gt, values: ['1']")), "five bare"),
        ("{}".into(), ""),
    ] {
        let fields = format!(
            "spec: {{affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: \
             {{nodeSelectorTerms: [{terms}]}}}}}}}}"
        );
        assert_eq!(cluster.fits(&fields), nodes, "{terms}");
    }
    assert_eq!(cluster.fits("spec: {nodeSelector: {k: '5'}}"), "five");
}

#[test]
fn host_ports_collide_by_number_protocol_and_address() {
    let binds = |port: &str| format!("spec: {{containers: [{{ports: [{{{port}}}]}}]}}");
    let mut cluster = Cluster::new(&[("any", ""), ("one", "")]);
    cluster.run("a", "any", &binds("hostPort: 80"));
    cluster.run("b", "one", &binds("hostPort: 80, hostIP: 10.0.0.1"));
    for (port, nodes) in [
        ("hostPort: 80", ""),
        ("hostPort: 80, hostIP: 10.0.0.1", ""),
        ("hostPort: 80, hostIP: 10.0.0.2", "one"),
        ("hostPort: 80, protocol: UDP", "any one"),
        ("hostPort: 81", "any one"),
        ("containerPort: 80", "any one"),
    ] {
        assert_eq!(cluster.fits(&binds(port)), nodes, "{port}");
    }
}

#[test]
fn a_nominated_pod_holds_room_against_no_higher_priority_until_a_trial_places_it() {
    let mut cluster = Cluster::new(&[("n1", ""), ("n2", "")]);
    let spec = |priority, cpu| format!("spec: {{priority: {priority}, {}}}", asks(cpu));
    let fields = format!("{}, status: {{nominatedNodeName: n1}}", spec(5, "cpu: 3"));
    let nominated = cluster.run("nominated", "", &fields);
    assert_eq!(cluster.fits(&spec(5, "cpu: 2")), "n2");
    assert_eq!(cluster.fits(&spec(6, "cpu: 2")), "n1 n2");
    assert_eq!(cluster.accepting(&nominated), "n1 n2");

    let mark = cluster.0.mark();
    cluster.0.place(&nominated, cluster.id("n1"));
    assert_eq!(cluster.fits(&spec(5, "cpu: 1")), "n1 n2");
    cluster.0.rollback(mark);
    assert_eq!(cluster.fits(&spec(5, "cpu: 2")), "n2");
}

#[test]
fn what_is_not_understood_is_refused() {
    let mut cluster = Cluster::new(&[("good", ""), ("odd", "spec: {taints: 7}")]);
    assert_eq!(cluster.fits(""), "good");
    assert_eq!(
        cluster.why("spec: {tolerations: [{operator: Near}]}", "good"),
        "Bellows: Bellows cannot read the pod: unknown toleration operator \"Near\""
    );
}

#[test]
fn the_static_check_ignores_other_pods_and_resources() {
    let mut cluster = Cluster::zoned();
    let spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, \
                  whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: w}}}]";
    let fields = format!("labels: {{app: w}}, spec: {{{spread}, {}}}", asks("cpu: 9"));
    cluster.run("first", "a1", &fields);
    let query = cluster.0.prepare(&pod("second", &fields));
    let verdicts = ["a1", "x"].map(|it| cluster.0.check_static(&query, cluster.id(it)).is_ok());
    assert_eq!(verdicts, [true, false]);
}
