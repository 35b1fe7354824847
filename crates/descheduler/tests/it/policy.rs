use bellows_core::Kind;
use bellows_descheduler::Policy;
use serde_json::{Value, json};

use crate::world::*;

fn refusal(fields: Value) -> String {
    Policy::parse("policy.yaml", &policy_text(fields)).err().unwrap().to_string()
}

#[test]
fn bad_args_are_refused_by_file_profile_and_field() {
    let (low, high) = ("LowNodeUtilization", "HighNodeUtilization");
    let bounds = |low, high| json!({"thresholds": low, "targetThresholds": high});
    let cpu = bounds(json!({"cpu": 20}), json!({"cpu": 50}));
    let metrics = |it| merge(cpu.clone(), json!({"metricsUtilization": it}));
    let expression = |it| json!({"labelSelector": {"matchExpressions": [it]}});
    let cases = [
        (
            "PodLifeTime",
            json!({"maxPodLifetimeSeconds": 5}),
            ".maxPodLifetimeSeconds: unknown field \"maxPodLifetimeSeconds\"; did you mean maxPodLifeTimeSeconds?",
        ),
        ("PodLifeTime", json!({}), ": needs maxPodLifeTimeSeconds"),
        (
            "PodLifeTime",
            json!({"maxPodLifeTimeSeconds": -1}),
            ".maxPodLifeTimeSeconds: invalid value",
        ),
        (
            "PodLifeTime",
            json!({"states": ["Runing"]}),
            ".states: unknown state \"Runing\"; did you mean Running?",
        ),
        ("PodLifeTime", json!({"conditions": [{}]}), ".conditions: has an entry"),
        (
            "PodLifeTime",
            json!({"conditions": [{"kind": "Ready"}]}),
            ".conditions[0]: unknown field \"kind\"",
        ),
        ("RemovePodsHavingTooManyRestarts", json!({}), ".podRestartThreshold: must be"),
        ("RemovePodsViolatingNodeAffinity", json!({}), ".nodeAffinityType: must list"),
        (
            "RemovePodsViolatingNodeAffinity",
            json!({"nodeAffinityType": ["x"]}),
            ".nodeAffinityType[0]: unknown value",
        ),
        (
            TAINTS,
            json!({"includedTaints": ["a"], "excludedTaints": ["b"]}),
            ".includedTaints: cannot",
        ),
        (
            TAINTS,
            json!({"namespaces": {"include": ["a"], "exclude": ["b"]}}),
            ".namespaces: takes include or",
        ),
        (
            TAINTS,
            json!({"namespaceLabelSelector": {"env": "prod"}}),
            ".namespaceLabelSelector: unknown field \"env\"",
        ),
        (
            TAINTS,
            expression(json!({"key": "a", "operator": "In"})),
            ".labelSelector: selector operator In",
        ),
        (
            TAINTS,
            expression(json!({"key": "a b", "operator": "Exists"})),
            ".labelSelector: \"a b\" is not a label key",
        ),
        (low, bounds(json!({"cpu": 60}), json!({"cpu": 50})), ".thresholds.cpu: is 60, above"),
        (
            low,
            bounds(json!({"cpu": 20}), json!({"pods": 50})),
            ".targetThresholds: must name the same",
        ),
        (low, metrics(json!({"source": "Prometheus"})), ".metricsUtilization: takes either"),
        (
            low,
            metrics(json!({"source": "KubernetesMetrics"})),
            ".metricsUtilization: its source must be listed",
        ),
        (high, json!({"thresholds": {"cpu": 101}}), ".thresholds.cpu: must be from 0 to 100"),
        (high, json!({"thresholds": {"memroy": 10}}), ".thresholds.memroy: unknown resource"),
        (
            high,
            json!({"evictableNamespaces": {"include": ["a"]}}),
            ".evictableNamespaces: takes only",
        ),
    ];
    for (plugin, args, expected) in cases {
        let message = refusal(json!({"profiles": [profile("night", plugin, args, json!({}))]}));
        let expected = format!("policy.yaml:1: profile \"night\": {plugin}.args{expected}");
        assert!(message.starts_with(&expected), "{message}\n{expected}");
    }
}

#[test]
fn bad_evictors_are_refused() {
    let extra = |list| json!({"podProtections": {"extraEnabled": list}});
    let cases = [
        (json!({"nodefit": true}), "did you mean nodeFit?"),
        (json!({"nodeSelector": "a=b=c"}), "nodeSelector: \"b=c\" is not a label value"),
        (json!({"minPodAge": "soon"}), "minPodAge: "),
        (json!({"priorityThreshold": {"value": 1, "name": "a"}}), "not both"),
        (extra(json!(["DaemonSetPods"])), "extraEnabled[0]: belongs in the other list"),
        (extra(json!(["PodsWithPVC", "PodsWithPVC"])), "extraEnabled[1]: is listed twice"),
        (
            merge(extra(json!(["PodsWithPVC"])), json!({"evictDaemonSetPods": true})),
            "cannot be combined",
        ),
    ];
    for (evictor, expected) in cases {
        let message = refusal(json!({"profiles": [profile("p", TAINTS, json!({}), evictor)]}));
        assert!(
            message.contains("DefaultEvictor.args.") && message.contains(expected),
            "{message}"
        );
    }
}

#[test]
fn bad_structure_is_refused() {
    let enabling =
        |point: &str, name| json!({"profiles": [{"plugins": {point: {"enabled": [name]}}}]});
    let cases = [
        (json!({"apiVersion": "descheduler/v1alpha1"}), "apiVersion: is \"descheduler/v1alpha1\""),
        (json!({"nodeSelector": "a in b"}), "nodeSelector: "),
        (
            json!({"maxNoOfPodsToEvictTotal": "ten"}),
            "maxNoOfPodsToEvictTotal: expected a whole number",
        ),
        (
            json!({"metricsProviders": [{"source": "Prometheus"}]}),
            "metricsProviders[0].prometheus.url",
        ),
        (
            json!({"metricsCollector": {"enabled": true}, "metricsProviders": [{"source": "KubernetesMetrics"}]}),
            "repeats",
        ),
        (
            json!({"profiles": [{"name": "p", "pluginConfig": [{"name": "PodLifetime"}]}]}),
            "did you mean PodLifeTime?",
        ),
        (
            enabling("balance", "Shuffle"),
            "profile number 1: plugins.balance.enabled: unknown plugin",
        ),
        (enabling("balance", "RemoveDuplicates"), "needs an entry in pluginConfig"),
        (enabling("deschedule", "RemoveDuplicates"), "belongs under plugins.balance"),
    ];
    for (fields, expected) in cases {
        let message = refusal(fields);
        assert!(message.starts_with("policy.yaml:1: ") && message.contains(expected), "{message}");
    }
    for text in ["", "[]", "a: [", "\0"] {
        assert!(Policy::parse("policy.yaml", text).is_err(), "{text:?}");
    }
}

#[test]
fn yaml_with_nulls_is_read_and_unknown_fields_draw_warnings() {
    let text = "
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxPods: 3
gracePeriodSecond: 5
evictionFailureEventNotification:
nodeSelector:
profiles:
  - name: day
    colour: blue
    pluginConfig:
      - name: RemoveFailedPods
        args:
      - name: DefaultEvictor
        args: {priorityThreshold: {name: high}}
    plugins:
      preEvictionFilter: {enabled: [DefaultEvictor]}
      deschedule: {enabled: [RemoveFailedPods]}
";
    let policy = Policy::parse("p", text).unwrap();
    let warnings: Vec<_> = policy.warnings().iter().map(ToString::to_string).collect();
    let expected = [
        "p:4: maxPods: unknown field, ignored",
        "p:5: gracePeriodSecond: unknown field, ignored; did you mean \"gracePeriodSeconds\"?",
        "p:10: profile \"day\": colour: unknown field, ignored",
    ];
    assert_eq!(warnings, expected);
    assert!(policy.watches().contains(&&Kind::PRIORITY_CLASS));
    assert!(!policy.watches().contains(&&Kind::CLAIM) && !policy.predicts());
}

const SAVED_BY_HAND: &str = "\
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
x-age: &age {maxPodLifeTimeSeconds: '60'}
maxNoOfPodsToEvictTotal: '3'
profiles:
- name: night
  pluginConfig:
  - name: DefaultEvictor
    args: {nodeFit: 'true', labelSelector: {matchLabels: {generation: 2}}}
  - name: PodLifeTime
    args:
      <<: *age
      states: [Running]
  plugins:
    deschedule:
      enabled: [PodLifeTime]
";

#[test]
fn anchors_are_followed_and_quotes_do_not_matter() {
    let policy = Policy::parse("p", SAVED_BY_HAND).unwrap();
    assert_eq!(policy.warnings(), []);
    assert!(policy.predicts(), "nodeFit is on");
}

#[test]
fn a_fault_is_on_its_line() {
    for (good, bad, expected) in [
        ("'3'", "three", "p:4: maxNoOfPodsToEvictTotal: expected a whole number"),
        ("'60'", "soon", "p:3: profile \"night\": PodLifeTime.args.maxPodLifeTimeSeconds: "),
        ("nodeFit", "nodeFits", "p:9: profile \"night\": DefaultEvictor.args.nodeFits: "),
        ("name: PodLifeTime", "name: PodLife", "p:10: profile \"night\": pluginConfig: "),
        ("[Running]", "[Runing]", "p:13: profile \"night\": PodLifeTime.args.states: "),
        ("deschedule:", "balance:", "p:16: profile \"night\": plugins.balance.enabled: "),
        ("  plugins:", "  name: day\n  plugins:", "p:14: name: is given twice"),
        ("'3'", &("[".repeat(200) + &"]".repeat(200)), "p:4: is nested deeper than the limit"),
    ] {
        let error = Policy::parse("p", &SAVED_BY_HAND.replace(good, bad)).err().unwrap();
        assert!(error.to_string().starts_with(expected), "{error}\n{expected}");
    }
}
