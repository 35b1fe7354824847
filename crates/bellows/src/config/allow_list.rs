//! What may be published of the files that flags name: the fields that decide, and no comment, URL,
//! key or reference to a Secret.

use bellows_files::{Document, Node, Value};
use serde_json::json;

/// Every field of a Config is known, or the autoscaler would not have started.
const CONFIG: &[&str] = &[
    "apiVersion",
    "kind",
    "prices",
    "consolidation",
    "disruption",
    "devices",
    "drift",
    "repair",
    "interruption",
    "surge",
];
const SCHEDULER: &[&str] = &[
    "apiVersion",
    "kind",
    "profiles.schedulerName",
    "profiles.plugins",
    "profiles.pluginConfig.name",
    "profiles.pluginConfig.args.ignoredResources",
    "profiles.pluginConfig.args.ignoredResourceGroups",
    "profiles.pluginConfig.args.scoringStrategy",
    "profiles.pluginConfig.args.resources.name",
    "profiles.pluginConfig.args.resources.weight",
    "profiles.pluginConfig.args.addedAffinity",
    "profiles.pluginConfig.args.hardPodAffinityWeight",
    "profiles.pluginConfig.args.ignorePreferredTermsOfExistingPods",
    "profiles.pluginConfig.args.defaultingType",
    "profiles.pluginConfig.args.defaultConstraints",
    "extenders.managedResources.name",
    "extenders.managedResources.ignoredByScheduler",
];
const POLICY: &[&str] = &[
    "apiVersion",
    "kind",
    "nodeSelector",
    "maxNoOfPodsToEvictPerNode",
    "maxNoOfPodsToEvictPerNamespace",
    "maxNoOfPodsToEvictTotal",
    "gracePeriodSeconds",
    "metricsCollector.enabled",
    "metricsProviders.source",
    "profiles",
];

/// The allowed fields of the file of this flag, as JSON.
pub(super) fn apply(flag: &str, document: &Document) -> String {
    let allowed = match flag {
        "config" => CONFIG,
        "scheduler-config-file" => SCHEDULER,
        "policy-config-file" => POLICY,
        _ => &[],
    };
    keep(document.root(), allowed).to_string()
}

/// `allowed` holds paths, which pass through lists. An empty one allows all that is below.
fn keep(node: &Node, allowed: &[&str]) -> serde_json::Value {
    match &node.value {
        Value::List(items) => items.iter().map(|item| keep(item, allowed)).collect(),
        Value::Map(entries) => {
            let field = |key: &str, node| {
                let below = allowed.iter().filter_map(|path| {
                    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
                    (first.is_empty() || first == key).then_some(rest)
                });
                let below: Vec<_> = below.collect();
                (!below.is_empty()).then(|| (key.to_owned(), keep(node, &below)))
            };
            serde_json::Value::Object(
                entries.iter().filter_map(|(key, node)| field(key, node)).collect(),
            )
        }
        _ if !allowed.contains(&"") => serde_json::Value::Null,
        Value::Null => serde_json::Value::Null,
        Value::Quoted(text) => json!(&**text),
        // Text such as `1.10` must not turn into another number's.
        Value::Plain(text) => {
            let typed = serde_json::from_str::<serde_json::Value>(text).ok();
            typed.filter(|it| it.to_string().as_str() == &**text).unwrap_or_else(|| json!(&**text))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_and_servers_are_left_out() {
        let scheduler = "
            kind: KubeSchedulerConfiguration # hunter2
            clientConnection: {kubeconfig: /hunter2}
            profiles:
            - schedulerName: 1.10
              pluginConfig: [{name: Own, args: {token: hunter2, resources: [hunter2], hardPodAffinityWeight: 5}}]
            extenders:
            - {urlPrefix: 'https://me:hunter2@example.com', filterVerb: filter, tlsConfig: {keyData: hunter2}}";
        let policy = "
            kind: DeschedulerPolicy
            metricsProviders:
            - source: Prometheus
              prometheus: {url: 'https://me:hunter2@example.com', authToken: {secretReference: {name: hunter2}}}";
        let args = json!({"resources": [null], "hardPodAffinityWeight": 5});
        let profile =
            json!({"schedulerName": "1.10", "pluginConfig": [{"name": "Own", "args": args}]});
        for (flag, text, expected) in [
            (
                "scheduler-config-file",
                scheduler,
                json!({"kind": "KubeSchedulerConfiguration", "profiles": [profile], "extenders": [{}]}),
            ),
            (
                "policy-config-file",
                policy,
                json!({"kind": "DeschedulerPolicy", "metricsProviders": [{"source": "Prometheus"}]}),
            ),
        ] {
            let kept = apply(flag, &Document::parse("test", text).unwrap());
            assert_eq!(serde_json::from_str::<serde_json::Value>(&kept).unwrap(), expected);
        }
    }

    #[test]
    fn every_field_of_a_config_is_published() {
        let schema = serde_json::json!(schemars::schema_for!(crate::config::ConfigFile));
        let fields = schema["properties"].as_object().unwrap().keys();
        // That one has no effect.
        let missing: Vec<_> = fields.filter(|it| !CONFIG.contains(&it.as_str())).collect();
        assert_eq!(missing, ["scaleUp"]);
    }
}
