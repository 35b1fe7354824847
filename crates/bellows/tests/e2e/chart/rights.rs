//! Each feature gets the rights that `bellows check --live` asks for, no others, and runs with them.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::path::Path;

use bellows_core::Kind;
use bellows_testkit::objects::{self, With};
use bellows_testkit::{ControlPlane, JsonApi, Kubelet, wait_until};
use serde_json::{Value, json};

use super::audit::{Audit, resource};
use super::pod::items;
use super::{NAMESPACE, Objects, Pod, deploy, kwok_values, render};
use crate::cluster::expect;
use crate::rights::MISSING;

/// Each is written as `check --live` writes it, such as `get configmaps (kube-system/name)`.
type Rights = BTreeSet<String>;

pub fn granted(objects: &Objects) -> Rights {
    let mut rights = Rights::new();
    for role in objects.all("ClusterRole").chain(objects.all("Role")) {
        let namespace = role["metadata"]["namespace"].as_str();
        for rule in items(&role["rules"]) {
            let words = |field| items(&rule[field]).map(|word| word.as_str().unwrap());
            let names = words("resourceNames").chain(rule["resourceNames"].is_null().then_some(""));
            let places = names.map(|name| namespace.map(|it| format!(" ({it}/{name})")));
            for place in places.map(Option::unwrap_or_default) {
                for (group, name) in words("apiGroups")
                    .flat_map(|group| words("resources").map(move |name| (group, name)))
                {
                    let object = resource(group, name);
                    rights.extend(words("verbs").map(|verb| format!("{verb} {object}{place}")));
                }
            }
        }
    }
    rights
}

/// The rights that a report of `check --live` finds missing in Kubernetes.
fn missing(report: &str) -> Rights {
    let lines = report.lines().skip_while(|line| !line.starts_with("Kubernetes:")).skip(1);
    let findings = lines.take_while(|line| line.starts_with(' '));
    let mut rights = Rights::new();
    for (_, finding) in findings.filter_map(|line| line.split_once(MISSING)) {
        let finding = finding.trim().replace(", ", ",");
        let (verbs, object) = finding.split_once(' ').unwrap();
        rights.extend(verbs.split(',').map(|verb| match object.rsplit_once('/') {
            // The right to create cannot be limited to a name.
            Some((place, _)) if verb == "create" && object.ends_with(')') => {
                format!("create {place}/)")
            }
            _ => format!("{verb} {object}"),
        }));
    }
    rights
}

/// What the check cannot ask for: kinds that this cluster does not serve, and the provider's needs.
fn unchecked(is_dry_run: bool) -> Rights {
    let unserved = Kind::GANGS.into_iter().chain([&Kind::DEVICE_TAINT_RULE]);
    let reads =
        unserved.flat_map(|kind| ["list", "watch"].map(|it| format!("{it} {}", kind.resource())));
    let settings = ["config", "templates"]
        .map(|it| format!("get configmaps ({NAMESPACE}/kwok-provider-{it})"));
    let machines = ["create nodes", "delete nodes"].into_iter().filter(|_| !is_dry_run);
    reads.chain(settings).chain(machines.map(str::to_owned)).collect()
}

/// Serves a kind with any fields, and a scale.
pub async fn define(api: &JsonApi, group: &str, kind: &str, plural: &str, scope: &str) {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let scale =
        json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1beta1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": schema}, "subresources": {"scale": scale}}]},
    });
    api.create(&definition).await.unwrap();
    let path = format!("/apis/{group}/v1beta1/{plural}");
    wait_until(plural, async || Ok(api.list(&path).await.is_ok())).await.unwrap();
}

async fn prepare(api: &JsonApi) {
    for (kind, scope) in [
        (&Kind::PROVISIONING_REQUEST, "Namespaced"),
        (&Kind::CAPACITY_BUFFER, "Namespaced"),
        (&Kind::CAPACITY_QUOTA, "Cluster"),
    ] {
        api.define(kind, scope).await.unwrap();
    }
    define(api, "metrics.k8s.io", "NodeMetrics", "nodes", "Cluster").await;
    define(api, "metrics.k8s.io", "PodMetrics", "pods", "Namespaced").await;
    let sample =
        objects::node("a", "4", "16Gi").with(json!({"metadata": {"labels": {"pool": "a"}}}));
    let token = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token", "namespace": "default"},
        "stringData": {"prometheusAuthToken": "test"}});
    for object in objects::kwok_settings("pool", &[sample]).iter().chain([&token]) {
        api.create(object).await.unwrap();
    }
    api.create(&objects::deployment("old", 1, "10m", "1Mi")).await.unwrap();
}

fn flags(flags: Value) -> Value {
    json!({"extraArgs": flags})
}

/// Values for a policy with one plugin. Scale-down is off, so that only the policy evicts.
fn descheduling(point: &str, config: Value, providers: Value) -> Value {
    let plugins = json!({point: {"enabled": [config[0]["name"]]}});
    let profile = json!({"name": "only", "pluginConfig": config, "plugins": plugins});
    flags(json!({"scale-down-enabled": false, "descheduling-interval": "1s"})).with(json!({"deschedulerPolicy": {
        "apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "metricsProviders": providers, "profiles": [profile],
    }}))
}

fn by_usage(resource: &str, usage: Value, provider: Value) -> Value {
    let args = json!({"thresholds": {resource: 10}, "targetThresholds": {resource: 90}, "metricsUtilization": usage});
    descheduling(
        "balance",
        json!([{"name": "LowNodeUtilization", "args": args}]),
        json!([provider]),
    )
}

/// Each feature's values, and requests that it must be seen to make. Those that write to requests,
/// buffers and quotas, and those that surge, have tests of their own with the chart's rights.
fn features(prometheus: &str) -> Vec<(Value, &'static [&'static str])> {
    let by_age = json!([
        {"name": "PodLifeTime", "args": {"maxPodLifeTimeSeconds": 1, "labelSelector": {"matchLabels": {"app": "old"}}}},
        {"name": "DefaultEvictor", "args": {"priorityThreshold": {"name": "system-cluster-critical"}}},
    ]);
    let metrics_api = json!({"source": "KubernetesMetrics"});
    let query = json!({"source": "Prometheus", "prometheus": {"query": "up"}});
    let token = json!({"secretReference": {"namespace": "default", "name": "token"}});
    let server =
        json!({"source": "Prometheus", "prometheus": {"url": prometheus, "authToken": token}});
    let surge = json!({"config": {"apiVersion": "bellows/v1", "kind": "Config", "surge": {"enabled": true}}});
    let all_demand = json!({"enable-provisioning-requests": true, "capacity-quotas-enabled": true,
        "capacity-buffer-controller-enabled": true, "dry-run": true});
    vec![
        (flags(all_demand).with(surge.clone()), &["get configmaps", "watch resourcequotas"]),
        (json!({}), &["create leases.coordination.k8s.io", "create configmaps", "create events"]),
        (
            flags(
                json!({"leader-elect": false, "write-status-configmap": false, "scale-down-enabled": false}),
            ),
            &[],
        ),
        (
            flags(
                json!({"expander": "priority", "leader-elect-resource-name": "own", "status-config-map-name": "own"}),
            ),
            &["watch configmaps", "update leases.coordination.k8s.io", "update configmaps"],
        ),
        (
            flags(json!({"enable-provisioning-requests": true})),
            &["watch provisioningrequests.autoscaling.x-k8s.io"],
        ),
        (
            flags(json!({"capacity-buffer-pod-injection-enabled": true})),
            &["watch capacitybuffers.autoscaling.x-k8s.io"],
        ),
        (flags(json!({"capacity-buffer-controller-enabled": true})), &["watch resourcequotas"]),
        (
            flags(json!({"capacity-quotas-enabled": true})),
            &["watch capacityquotas.autoscaling.x-k8s.io"],
        ),
        (surge, &["watch deployments.apps"]),
        (
            descheduling("deschedule", by_age, json!([])),
            &["watch priorityclasses.scheduling.k8s.io", "create pods/eviction"],
        ),
        (by_usage("cpu", metrics_api.clone(), metrics_api), &["list nodes.metrics.k8s.io"]),
        (by_usage("MetricResource", query, server), &["get secrets"]),
    ]
}

/// Installs the values, and compares the rights with those that an account without any lacks.
async fn deploy_with_exact_rights(plane: &ControlPlane, nobody: &Path, values: &Value) -> Pod {
    let objects = deploy(plane, values).await;
    let pod = Pod::of(&objects);
    let is_dry_run = values["extraArgs"]["dry-run"] == true;
    let needed = &missing(&pod.check(Some(nobody)).unwrap_err()) | &unchecked(is_dry_run);
    let (granted, none) = (granted(&objects), Rights::new());
    assert_eq!((&granted - &needed, &needed - &granted), (none.clone(), none), "{values}");

    let kubeconfig = pod.kubeconfig(plane).await;
    let passes = async || Ok(pod.check(Some(&kubeconfig)).is_ok_and(|it| !it.contains(MISSING)));
    wait_until("the API server to apply the roles", passes).await.unwrap();
    pod
}

#[tokio::test]
async fn each_feature_runs_with_exactly_the_rights_that_it_needs() {
    let folder = tempfile::tempdir().unwrap();
    let (mut audit, flags) = Audit::new(folder.path());
    let plane = ControlPlane::start_with(&flags).await.unwrap();
    let api = plane.api();
    let _components =
        [plane.spawn_scheduler(json!({})).unwrap(), plane.spawn_controllers().unwrap()];
    let _kubelet = Kubelet::start(api.clone());
    prepare(api).await;
    let nobody = plane.service_account("default", "nobody").await.unwrap();
    // It never answers: the token is read before the query is sent.
    let prometheus = TcpListener::bind("127.0.0.1:0").unwrap();
    let features = features(&format!("http://{}", prometheus.local_addr().unwrap()));

    for (index, (values, expected)) in features.into_iter().enumerate() {
        let values = kwok_values().with(values);
        let pod = deploy_with_exact_rights(&plane, &nobody, &values).await;
        audit.forget();
        // It takes a node of its own, and keeps it.
        api.create(&objects::pod(&format!("large-{index}"), "3", "1Gi")).await.unwrap();
        let mut bellows = pod.start(&plane).await;
        expect(&mut bellows, &format!("a scale-up and {expected:?}"), async || {
            let made = audit.requests("allow");
            let pending = api.list("/api/v1/pods?fieldSelector=spec.nodeName=").await.unwrap();
            expected.iter().all(|request| made.contains(*request))
                && (pending.is_empty() || values["extraArgs"]["dry-run"] == true)
        })
        .await;
        assert!(bellows.terminate().await.unwrap().success(), "{}", bellows.log());
        let mut refused = audit.requests("forbid");
        // A filter that is compiled in looks for its kind, though no scheduler's profile names it.
        refused.retain(|request| !request.contains("placementpolicies"));
        assert_eq!(refused, BTreeSet::new(), "{values}");
    }
}

#[test]
fn flags_and_files_count_however_they_are_written() {
    const QUOTAS: &str = "list capacityquotas.autoscaling.x-k8s.io";
    const CLASSES: &str = "list priorityclasses.scheduling.k8s.io";
    const POLICIES: &str = "list placementpolicies.placement-policy.scheduling.x-k8s.io";
    let evictor = |threshold| {
        format!("profiles: [{{pluginConfig: [{{args: {{priorityThreshold: {threshold}}}}}]}}]")
    };
    for (values, right, is_granted) in [
        (flags(json!({"capacity-quotas-enabled": "True"})), QUOTAS, true),
        (flags(json!({"capacity-quotas-enabled": null})), QUOTAS, true),
        (flags(json!({"capacity-quotas-enabled": [true, false]})), QUOTAS, false),
        (json!({"customArgs": ["--capacity_quotas_enabled", "false"]}), QUOTAS, true),
        (
            json!({"customArgs": ["--status-config-map-name", "own"]}),
            "update configmaps (kube-system/own)",
            true,
        ),
        (json!({"config": "surge:\n  enabled: true\n"}), "update pods", true),
        (
            json!({"config": "# surge: {enabled: true}\nsurge:\ndrift: {enabled: true}\n"}),
            "update pods",
            false,
        ),
        (json!({"config": {"surge": {"enabled": "Yes"}}}), "update pods", true),
        (json!({"config": {"surge": {"enabled": "false"}}}), "update pods", false),
        (json!({"deschedulerPolicy": evictor("{name: high}")}), CLASSES, true),
        (json!({"deschedulerPolicy": evictor("{value: 9}")}), CLASSES, false),
        (
            json!({"schedulerConfigs": {"own": "enabled: [{name: placementpolicy}]"}}),
            POLICIES,
            true,
        ),
        (json!({"cloudProvider": "externalgrpc"}), "delete nodes", false),
        (json!({"rbac": {"create": false}}), "list pods", false),
        (
            json!({"rbac": {"additionalRules": [{"apiGroups": ["a.b"], "resources": ["c"], "verbs": ["get"]}]}}),
            "get c.a.b",
            true,
        ),
    ] {
        let rights = granted(&render(kwok_values().with(values.clone())).unwrap());
        assert_eq!(rights.contains(right), is_granted, "{right} with {values}");
    }
}

#[test]
fn cluster_api_gets_rights_only_in_the_clusters_that_it_reaches_from_inside() {
    for (mode, is_workload, is_management) in [
        ("incluster-incluster", true, true),
        ("incluster-kubeconfig", true, false),
        ("kubeconfig-incluster", false, true),
        ("kubeconfig-kubeconfig", false, false),
        ("single-kubeconfig", false, false),
    ] {
        let rights = granted(
            &render(json!({"cloudProvider": "clusterapi", "clusterAPIMode": mode})).unwrap(),
        );
        let found =
            ["update nodes", "update machines.cluster.x-k8s.io"].map(|it| rights.contains(it));
        assert_eq!(found, [is_workload, is_management], "{mode}");
    }
}
