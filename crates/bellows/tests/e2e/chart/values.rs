//! What values mean. Those that Cluster Autoscaler's chart has too mean what they do there.

use bellows_testkit::objects::With;
use serde_json::{Value, json};

use super::{CHART, ODD, Objects, Pod, kwok_values, render};

/// The pod, whose arguments after the provider and the namespace must be these.
#[track_caller]
fn pod_with(objects: &Objects, arguments: &[&str]) -> Pod {
    let pod = Pod::of(objects);
    assert_eq!(pod.arguments[2..], *arguments);
    pod
}

/// The arguments pass `bellows check` without a warning, or else this build lacks their provider.
#[track_caller]
fn assert_valid(pod: &Pod, is_compiled_in: bool) {
    let outcome = pod.check(None);
    assert_eq!(outcome.is_ok(), is_compiled_in, "{outcome:?}");
    assert!(!outcome.unwrap_or_default().contains("warning"));
}

fn with_kwok(values: Value) -> Objects {
    render(kwok_values().with(values)).unwrap()
}

#[test]
fn aws() {
    let objects = render(
        r#"
        awsRegion: us-east-2
        autoDiscovery: {clusterName: shop}
        autoscalingGroups: [{name: gpu, minSize: 0, maxSize: 1000000}]
        extraArgs: {expander: "least-waste,priority", scale-down-enabled: false}
        expanderPriorities: {50: ['\d+-spot$'], -1: [".*"]}
        rbac:
          serviceAccount: {name: scaler, annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::1:role/{{ .Release.Name }}"}}
        "#,
    )
    .unwrap();
    let discovery = "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/shop";
    let flags = ["--expander=least-waste,priority", "--scale-down-enabled=false"];
    let pod = pod_with(&objects, &["--nodes=0:1000000:gpu", discovery, flags[0], flags[1]]);
    assert_eq!(pod.arguments[..2], ["--cloud-provider=aws", "--namespace=kube-system"]);
    assert_eq!(json!(pod.env), json!({"AWS_REGION": "us-east-2"}));
    assert_valid(&pod, cfg!(feature = "aws"));
    let image = concat!("bellows:", env!("CARGO_PKG_VERSION"), "-aws");
    assert_eq!(pod.spec["containers"][0]["image"], image);

    let account = &objects.one("ServiceAccount")["metadata"];
    assert_eq!(
        account["annotations"],
        json!({"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/trial"})
    );
    let bound =
        ["ClusterRoleBinding", "RoleBinding"].map(|kind| &objects.one(kind)["subjects"][0]["name"]);
    assert_eq!(
        [&account["name"], &pod.spec["serviceAccountName"], bound[0], bound[1]],
        ["scaler"; 4]
    );
    let priorities = objects.named("ConfigMap", &json!("cluster-autoscaler-priority-expander"));
    assert_eq!(priorities.unwrap()["data"]["priorities"], "-1: [\".*\"]\n50: [\"\\\\d+-spot$\"]\n");
}

#[test]
fn azure_with_credentials_that_stay_out_of_the_deployment() {
    let values = json!({
        "cloudProvider": "azure", "autoDiscovery": {"clusterName": "shop"}, "azureResourceGroup": "nodes",
        "azureTenantID": "tenant", "azureClientID": "client", "azureClientSecret": "hush$(A)", "azureEnableForceDelete": true,
    });
    let objects = render(&values).unwrap();
    let discovery = "--node-group-auto-discovery=label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=shop";
    let pod = pod_with(&objects, &[discovery]);
    let env = json!({"ARM_RESOURCE_GROUP": "nodes", "ARM_TENANT_ID": "tenant", "ARM_CLIENT_ID": "client",
        "ARM_CLIENT_SECRET": "hush$(A)", "AZURE_ENABLE_FORCE_DELETE": "true"});
    assert_eq!(json!(pod.env), env);
    assert!(!objects.one("Deployment").to_string().contains("hush"));
    assert_valid(&pod, cfg!(feature = "azure"));

    let objects = render(values.with(json!({"secretKeyRefNameOverride": "own"}))).unwrap();
    assert_eq!(objects.all("Secret").count(), 0);
    let source = json!({"secretKeyRef": {"name": "own", "key": "ClientID", "optional": true}});
    assert_eq!(
        Pod::of(&objects).spec["containers"][0]["env"][0],
        json!({"name": "ARM_CLIENT_ID", "valueFrom": source})
    );
}

#[test]
fn gce() {
    let groups = json!([{"name": "web", "minSize": 1, "maxSize": "9"}]);
    let values = json!({"cloudProvider": "gce", "autoDiscovery": {"clusterName": "any"}, "autoscalingGroupsnamePrefix": groups});
    let pod = pod_with(
        &render(values).unwrap(),
        &["--node-group-auto-discovery=mig:namePrefix=web,min=1,max=9"],
    );
    assert_valid(&pod, cfg!(feature = "gce"));
}

#[test]
fn cluster_api() {
    let discovery = json!({"clusterName": "shop", "namespace": "fleet", "labels": [{"team": "red"}, {"tier": 1}]});
    let values = json!({"cloudProvider": "clusterapi", "autoDiscovery": discovery});
    let discovery =
        "--node-group-auto-discovery=clusterapi:clusterName=shop,namespace=fleet,team=red,tier=1";
    assert_valid(&pod_with(&render(&values).unwrap(), &[discovery]), cfg!(feature = "clusterapi"));

    let (workload, management) =
        ("--kubeconfig=/etc/kubernetes/value", "--cloud-config=/etc/kubernetes/mgmt-kubeconfig");
    for (mode, arguments) in [
        ("incluster-kubeconfig", &[discovery, management][..]),
        ("kubeconfig-incluster", &[discovery, workload, "--clusterapi-cloud-config-authoritative"]),
        ("kubeconfig-kubeconfig", &[discovery, workload, management]),
        ("single-kubeconfig", &[discovery, workload]),
    ] {
        let more = json!({"clusterAPIMode": mode, "clusterAPIKubeconfigSecret": "shop-kubeconfig"});
        let pod = pod_with(&render(values.clone().with(more)).unwrap(), arguments);
        assert_eq!(pod.spec["containers"][0]["volumeMounts"][1]["mountPath"], "/etc/kubernetes");
        assert_eq!(pod.spec["volumes"][1]["secret"], json!({"secretName": "shop-kubeconfig"}));
    }
}

#[test]
fn arguments_and_variables_keep_their_text() {
    let flags = json!({
        "balancing-ignore-label_1": "a", "balancing-ignore-label_2": "b", "cluster-name": ODD, "dry-run": null, "v": null,
        "max-nodes-total": 12_000_000, "scale-down-utilization-threshold": 0.25, "startup-taint": ["c", "d"],
    });
    let env =
        json!({"ODD": ODD, "LARGE": 12_000_000, "OFF": false, "KWOK_PROVIDER_CONFIGMAP": "no"});
    let values = json!({"cloudProvider": "kwok", "extraArgs": flags, "customArgs": ["--v", "2"], "extraEnv": env});
    let arguments = [
        "--balancing-ignore-label=a",
        "--balancing-ignore-label=b",
        &format!("--cluster-name={ODD}"),
        "--dry-run",
        "--max-nodes-total=12000000",
        "--scale-down-utilization-threshold=0.25",
        "--startup-taint=c",
        "--startup-taint=d",
        "--v",
        "2",
    ];
    let pod = pod_with(&render(values).unwrap(), &arguments);
    assert_eq!(json!(pod.env), env.with(json!({"LARGE": "12000000", "OFF": "false"})));
    assert_valid(&pod, true);
}

#[test]
fn arguments_and_variables_can_refer_to_variables() {
    let values = json!({
        "autoDiscovery": {"clusterName": "$(CLUSTER)"}, "awsAccessKeyID": "key",
        "extraArgs": {"cluster-name": "$(CLUSTER) $(HOME) $"},
        "extraEnv": {"A": "$(AWS_ACCESS_KEY_ID)", "CLUSTER": "$(A)-shop"},
    });
    let pod = Pod::of(&render(values).unwrap());
    // The kubelet knows more variables than the values name, so any other reference is escaped.
    assert_eq!(pod.spec["containers"][0]["args"][3], "--cluster-name=$(CLUSTER) $$(HOME) $$");
    assert!(pod.arguments[2].ends_with("cluster-autoscaler/key-shop"), "{:?}", pod.arguments);
    assert_eq!(pod.arguments[3], "--cluster-name=key-shop $(HOME) $");

    // The chart cannot see which variables a Secret holds.
    let objects = with_kwok(json!({"envFromSecret": "own", "customArgs": ["--v=$(LEVEL)"]}));
    assert!(objects.one("Deployment").to_string().contains("--v=$(LEVEL)"));
}

#[test]
fn the_service_monitor_finds_the_service() {
    let relabeling = json!({"targetLabel": "release", "replacement": "{{ .Release.Name }}"});
    let objects = with_kwok(
        json!({"service": {"portName": "metrics"}, "serviceMonitor": {"enabled": true, "relabelings": [relabeling]}}),
    );
    let (monitor, service) = (objects.one("ServiceMonitor"), objects.one("Service"));
    assert_eq!(monitor["metadata"]["namespace"], "monitoring");
    assert_eq!(monitor["metadata"]["labels"]["release"], "prometheus-operator");
    assert_eq!(
        monitor["spec"]["namespaceSelector"]["matchNames"],
        json!([service["metadata"]["namespace"]])
    );
    assert_eq!(monitor["spec"]["selector"]["matchLabels"], service["metadata"]["labels"]);
    let endpoint = json!({"port": service["spec"]["ports"][0]["name"], "path": "/metrics", "interval": "10s",
        "honorLabels": true, "relabelings": [relabeling.with(json!({"replacement": "trial"}))]});
    assert_eq!(monitor["spec"]["endpoints"], json!([endpoint]));
}

#[test]
fn the_budget_has_one_limit() {
    for (given, expected) in [
        (json!({}), json!([null, 1])),
        (json!({"maxUnavailable": 0}), json!([null, 0])),
        (json!({"minAvailable": "50%"}), json!(["50%", null])),
        (json!({"minAvailable": 1, "maxUnavailable": null}), json!([1, null])),
    ] {
        let objects = with_kwok(json!({"podDisruptionBudget": given}));
        let spec = &objects.one("PodDisruptionBudget")["spec"];
        assert_eq!(json!([spec["minAvailable"], spec["maxUnavailable"]]), expected);
    }
    assert_eq!(
        with_kwok(json!({"podDisruptionBudget": null})).all("PodDisruptionBudget").count(),
        0
    );
}

#[test]
fn a_mistake_is_refused_by_name() {
    for (values, error) in [
        (json!({"awsregion": "a"}), "'awsregion' not allowed"),
        (json!({"rbac": {"serviceAccount": {"annotation": {}}}}), "'annotation' not allowed"),
        (json!({"autoscalingGroups": [{"name": "a", "minSize": 0}]}), "maxSize"),
        (json!({"expanderPriorities": {"high": ["a"]}}), "high"),
        (json!({"extraArgs": {"--v": 4}}), "--v"),
        (json!({"customArgs": ["--address=:80"]}), "remove --address"),
        (json!({"cloudProvider": "aws"}), "set autoDiscovery.clusterName or autoscalingGroups"),
        (json!({"cloudConfigSecret": "a", "cloudConfigPath": "/b"}), "remove one"),
        (json!({"podDisruptionBudget": {"minAvailable": 1, "maxUnavailable": 1}}), "remove one"),
        (json!({"prometheusRule": {"enabled": true, "disabledAlerts": ["Typo"]}}), "no alert Typo"),
        (
            json!({"provider": "aws", "replicas": 2}),
            "provider is now cloudProvider\n  replicas is now replicaCount",
        ),
    ] {
        let found = render(kwok_values().with(values.clone())).err();
        assert!(found.as_ref().is_some_and(|it| it.contains(error)), "{values}: {found:?}");
    }
}

#[test]
fn values_yaml_documents_every_key_of_the_schema() {
    let read = |name| -> Value {
        let path = std::path::Path::new(CHART).join(name);
        bellows_files::Document::read(&path).unwrap().decode().unwrap()
    };
    let (values, schema) = (read("values.yaml"), read("values.schema.json"));
    for (key, rule) in schema["properties"].as_object().unwrap() {
        let is_hidden = key == "global" || rule["$ref"] == "#/definitions/renamed";
        assert_eq!(values.get(key).is_none(), is_hidden, "{key}");
    }
}
