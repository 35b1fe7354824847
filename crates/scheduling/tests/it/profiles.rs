//! Scheduler configuration files.

use std::time::Duration;

use bellows_core::Kind;
use bellows_scheduling::{Profiles, Snapshot};

use crate::fixture::{Cluster, HEADER, asks, pod, profiles};

const TAINTED: &str = "spec: {taints: [{key: k, effect: NoSchedule}]}";

#[test]
fn plugins_are_enabled_and_disabled_at_each_point() {
    let (taints, all) = ("[{name: TaintToleration}]", "[{name: '*'}]");
    for (plugins, nodes) in [
        (String::new(), ""),
        (format!("filter: {{disabled: {taints}}}"), "tainted"),
        (format!("score: {{disabled: {all}}}"), ""),
        (format!("multiPoint: {{disabled: {taints}}}"), "tainted"),
        (format!("multiPoint: {{disabled: {all}}}"), "tainted cordoned"),
        (format!("multiPoint: {{disabled: {all}, enabled: {taints}}}"), "cordoned"),
        (format!("multiPoint: {{disabled: {all}}}, filter: {{enabled: {taints}}}"), "cordoned"),
        (
            format!("multiPoint: {{enabled: {taints}}}, filter: {{disabled: {all}}}"),
            "tainted cordoned",
        ),
    ] {
        let mut cluster = Cluster::with_profile(
            &format!("schedulerName: mine, plugins: {{{plugins}}}"),
            &[("tainted", TAINTED), ("cordoned", "spec: {unschedulable: true}")],
        );
        assert_eq!(cluster.fits("spec: {schedulerName: mine}"), nodes, "{plugins}");
        assert_eq!(cluster.fits("spec: {schedulerName: unknown}"), "");
    }
}

#[test]
fn a_weight_under_score_outranks_one_under_multi_point() {
    let weight =
        |point, it| format!("{point}: {{enabled: [{{name: TaintToleration, weight: {it}}}]}}");
    for (plugins, score) in [
        (weight("multiPoint", 7), 800),
        (format!("{}, {}", weight("multiPoint", 7), weight("score", 5)), 600),
    ] {
        let mut cluster = Cluster::with_profile(&format!("plugins: {{{plugins}}}"), &[("n1", "")]);
        assert_eq!(cluster.scores(""), [score]);
    }
}

#[test]
fn arguments_change_the_filters() {
    let config = "pluginConfig: [
        {name: NodeResourcesFit, args: {ignoredResources: [a.io/x], ignoredResourceGroups: [b.io]}},
        {name: NodeAffinity, args: {addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
          {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}}}},
        {name: PodTopologySpread, args: {defaultingType: List, defaultConstraints:
          [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]}}]";
    let nodes = [("a", "labels: {zone: a}"), ("b", "labels: {zone: b}"), ("x", "")];
    let mut cluster = Cluster::with_profile(&config.replace('\n', " "), &nodes);
    assert_eq!(cluster.fits(&format!("spec: {{{}}}", asks("a.io/x: 1, b.io/z: 1"))), "a b");
    assert_eq!(cluster.fits(&format!("spec: {{{}}}", asks("a.io/z: 1"))), "");
    cluster.run("web", "a", "labels: {app: web}");
    cluster.add(&Kind::SERVICE, "web", "spec: {selector: {app: web}}");
    assert_eq!(cluster.fits("labels: {app: web}"), "b");
}

#[test]
fn filters_that_the_build_lacks_are_named() {
    let profiles = profiles(
        "profiles:
- schedulerName: mine
  plugins:
    multiPoint: {enabled: [{name: Gang}, {name: Quota}, {name: OnlyScores}, {name: DefaultBinder}]}
    filter: {enabled: [{name: Numa}, {name: NodePorts}], disabled: [{name: OnlyScores}]}
    score: {enabled: [{name: Load}]}",
    )
    .unwrap();
    let mine = pod("p", "spec: {schedulerName: mine}");
    assert_eq!(profiles.missing_filters(&mine.class), ["Gang", "Numa"]);
    assert!(profiles.missing_filters(&pod("p", "").class).is_empty());
    let known = ["mine", "default-scheduler", "other"].map(|name| profiles.knows(&name.into()));
    assert_eq!(known, [true, true, false]);
    assert!(profiles.is_configured() && !Profiles::default().is_configured());
}

#[test]
fn extenders_are_asked_about_their_own_resources() {
    let profiles = profiles(
        "extenders:
- {urlPrefix: 'http://optional', filterVerb: f, ignorable: true}
- {urlPrefix: 'http://binder', bindVerb: b}
- urlPrefix: https://gpu
  filterVerb: f
  httpTimeout: 1m30s
  enableHTTPS: true
  tlsConfig: {keyData: c2VjcmV0}
  managedResources: [{name: a.io/gpu, ignoredByScheduler: true}]",
    )
    .unwrap();
    let gpu = pod("p", &format!("spec: {{{}}}", asks("a.io/gpu: 1")));
    let asked = |pod: &bellows_core::Pod| -> Vec<_> {
        profiles
            .extenders(&pod.class)
            .iter()
            .map(|it| (it.url_prefix.clone(), it.timeout))
            .collect()
    };
    let optional = ("http://optional".to_owned(), Duration::from_secs(5));
    assert_eq!(asked(&gpu), [("https://gpu".into(), Duration::from_secs(90)), optional.clone()]);
    assert_eq!(asked(&pod("p", "")), [optional]);
    assert!(!format!("{profiles:?}").contains("c2VjcmV0"));
    assert!(Snapshot::new(profiles, Vec::new()).prepare(&gpu).requests().extended().is_empty());
}

#[test]
fn older_versions_and_json_are_read() {
    for version in ["v1beta1", "v1beta2", "v1beta3", "v1"] {
        let text = format!(
            r#"{{"apiVersion": "kubescheduler.config.k8s.io/{version}", "extenders": null,
            "kind": "KubeSchedulerConfiguration", "profiles": [{{"schedulerName": "mine"}}]}}"#
        );
        assert!(Profiles::parse(&[("f".into(), text)], &[]).unwrap().knows(&"mine".into()));
    }
}

#[test]
fn anchors_are_followed_and_quotes_do_not_matter() {
    let read = |body: &str| format!("{:?}", profiles(body).unwrap());
    let plain = "
extenders: [{urlPrefix: 'http://e', filterVerb: f, ignorable: true}]
profiles:
- pluginConfig: [{name: InterPodAffinity, args: {hardPodAffinityWeight: 7}}]";
    let by_hand = "
x-args: &args {hardPodAffinityWeight: '7'}
extenders: [{urlPrefix: 'http://e', filterVerb: f, ignorable: 'true'}]
profiles:
- pluginConfig: [{name: InterPodAffinity, args: {<<: *args}}]";
    assert_eq!(read(by_hand), read(plain));
    assert_ne!(read(&plain.replace('7', "8")), read(plain));
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let body = |text: &str| format!("{HEADER}{text}");
    let args = |plugin, args| {
        body(&format!("profiles: [{{pluginConfig: [{{name: {plugin}, args: {{{args}}}}}]}}]"))
    };
    for (text, fault) in [
        (String::new(), "is empty"),
        ("c2VjcmV0".into(), ":1: kind: must be KubeSchedulerConfiguration"),
        ("keyData: c2VjcmV0\n: [".into(), "my.yaml:2: "),
        (HEADER.replace("/v1", "/v2"), "use kubescheduler.config.k8s.io/v1"),
        (body("profiles: [{}, {}]"), "each needs a schedulerName"),
        (body("profiles: [{schedulerName: a}, {schedulerName: a}]"), "\"a\" is defined twice"),
        (body("profiles: [{plugins: {filter: {enable: []}}}]"), "profiles[0].plugins.filter"),
        (body("extenders: [{filterVerb: f}]"), "extenders[0].urlPrefix: must begin"),
        (
            body("profiles:\n- schedulername: a"),
            ":4: profiles[0]: unknown field \"schedulername\"; did you",
        ),
        (
            args("NodeResourcesFit", "scoringStrategy: {type: MostAlocated}"),
            ":3: profiles[0].pluginConfig[0].args.scoringStrategy.type: unknown value \"MostAlocated\"; did you mean",
        ),
        (
            body("extenders: [{urlPrefix: 'http://e', filterVerb: f, httpTimeout: soon}]"),
            "httpTimeout",
        ),
        (args("NodeResourcesFit", "scoringStrategy: {type: Best}"), "use LeastAllocated"),
        (args("NodeResourcesFit", "scoringStrategy: {type: RequestedToCapacityRatio}"), "shape"),
        (args("InterPodAffinity", "hardPodAffinityWeight: 101"), "from 0 to 100"),
        (args("PodTopologySpread", "defaultingType: Some"), "use System or List"),
    ] {
        let error = Profiles::parse(&[("my.yaml".into(), text)], &[]).unwrap_err().to_string();
        assert!(error.contains("my.yaml") && error.contains(fault), "{error}");
        assert!(!error.contains("c2VjcmV0"), "{error}");
    }
}
