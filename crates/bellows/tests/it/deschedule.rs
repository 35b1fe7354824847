//! `bellows deschedule` on a real API server, with only the rights of the descheduler's chart.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use bellows_testkit::fake_server::{Fake, FakeServer, Reply, Request};
use bellows_testkit::objects::{With, node, pod};
use bellows_testkit::{ControlPlane, JsonApi, Process, free_port, wait_until};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_bellows");
const QUERY: &str = "load{kind=~\"a&b\"} + 0";

fn policy(fields: Value) -> String {
    json!({"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"})
        .with(fields)
        .to_string()
}

fn profile(point: &str, plugin: &str, args: Value, env: &str) -> Value {
    let evictor = json!({"namespaceLabelSelector": {"matchLabels": {"env": env}}});
    json!({
        "name": env,
        "pluginConfig": [{"name": "DefaultEvictor", "args": evictor}, {"name": plugin, "args": args}],
        "plugins": {point: {"enabled": [plugin]}},
    })
}

struct Site {
    plane: ControlPlane,
    kubeconfig: PathBuf,
}

impl Site {
    async fn new() -> Result<Self> {
        let plane = ControlPlane::start().await?;
        let kubeconfig = plane.service_account("kube-system", "descheduler").await?;
        let rule = |group, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
        let read = &["get", "watch", "list"];
        let rules = [
            rule("events.k8s.io", &["events"], &["create", "update"]),
            rule("", &["nodes", "namespaces", "pods", "persistentvolumeclaims"], read),
            rule("", &["pods/eviction"], &["create"]),
            rule("scheduling.k8s.io", &["priorityclasses"], read),
            rule("policy", &["poddisruptionbudgets"], read),
            rule("coordination.k8s.io", &["leases"], &["create", "update", "get"]),
            rule("metrics.k8s.io", &["pods", "nodes"], &["get", "list"]),
            rule("", &["secrets"], &["get"]).with(json!({"resourceNames": ["prometheus"]})),
        ];
        let rbac = |kind| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "descheduler"}});
        plane.api().create(&rbac("ClusterRole").with(json!({"rules": rules}))).await?;
        let binding = json!({
            "roleRef": {"kind": "ClusterRole", "name": "descheduler"},
            "subjects": [{"kind": "ServiceAccount", "name": "descheduler", "namespace": "kube-system"}],
        });
        plane.api().create(&rbac("ClusterRoleBinding").with(binding)).await?;
        for name in ["busy", "idle"] {
            plane.api().create(&node(name, "10", "10Gi")).await?;
        }
        Ok(Self { plane, kubeconfig })
    }

    fn api(&self) -> &JsonApi {
        self.plane.api()
    }

    /// A namespace labelled with its own name, with replicas on the node `busy`.
    async fn workload(&self, namespace: &str, replicas: u32) -> Result<()> {
        let metadata = json!({"name": namespace, "labels": {"env": namespace}});
        self.api().post("/api/v1/namespaces", &json!({"metadata": metadata})).await?;
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true});
        for number in 0..replicas {
            let metadata = json!({"name": format!("web-{number}"), "namespace": namespace, "ownerReferences": [owner]});
            let placed = json!({"metadata": metadata, "spec": {"nodeName": "busy"}});
            self.api().create(&pod("web", "100m", "100Mi").with(placed)).await?;
        }
        Ok(())
    }

    /// With no kubelet, an evicted pod stays terminating.
    async fn evicted(&self, namespace: &str) -> Result<Vec<String>> {
        let pods = self.api().list(&format!("/api/v1/namespaces/{namespace}/pods")).await?;
        let going = pods
            .iter()
            .map(|pod| &pod["metadata"])
            .filter(|it| it["deletionTimestamp"].is_string());
        Ok(going.map(|it| it["name"].as_str().unwrap().to_owned()).collect())
    }

    fn start(&self, fields: Value, flags: &[&str]) -> Result<Process> {
        let mut command = Command::new(BINARY);
        command.env_clear().args(["deschedule", "--bind-address=127.0.0.1", "--secure-port=0"]);
        command.arg("--kubeconfig").arg(&self.kubeconfig);
        command.arg("--policy-config-file").arg(self.plane.write("policy.json", &policy(fields))?);
        self.plane.spawn("deschedule", command.args(flags))
    }

    async fn run_once(&self, fields: Value, flags: &[&str]) -> Result<String> {
        let mut process = self.start(fields, flags)?;
        assert!(process.wait().await?.success(), "{}", process.log());
        Ok(process.log())
    }
}

#[tokio::test]
async fn it_evicts_and_reports_with_the_charts_rights() -> Result<()> {
    let site = Site::new().await?;
    once_after_a_dry_run(&site).await?;
    at_an_interval_as_leader(&site).await?;
    by_prometheus(&site).await?;
    #[cfg(feature = "kwok")]
    inside_the_autoscaler(&site).await?;
    by_the_metrics_api(&site).await
}

async fn once_after_a_dry_run(site: &Site) -> Result<()> {
    site.workload("copies", 4).await?;
    let profiles = [profile("balance", "RemoveDuplicates", json!({}), "copies")];
    let fields = json!({"profiles": profiles, "gracePeriodSeconds": 7});
    let log = site.run_once(fields.clone(), &["--dry-run"]).await?;
    assert_eq!(log.matches("should land on idle").count(), 2, "{log}");
    assert!(log.contains("may not watch services"), "{log}");
    assert!(!log.contains("podgroups"), "{log}");
    assert!(site.evicted("copies").await?.is_empty());

    site.run_once(fields, &[]).await?;
    let evicted = site.evicted("copies").await?;
    assert_eq!(evicted.len(), 2);
    let pod = site.api().get(&format!("/api/v1/namespaces/copies/pods/{}", evicted[0])).await?;
    assert_eq!(pod["metadata"]["deletionGracePeriodSeconds"], 7);
    let events = site.api().list("/apis/events.k8s.io/v1/namespaces/copies/events").await?;
    let kinds: Vec<_> = events.iter().map(|it| json!([it["reason"], it["action"]])).collect();
    assert_eq!(kinds, vec![json!(["RemoveDuplicates", "Descheduled"]); 2]);
    Ok(())
}

async fn at_an_interval_as_leader(site: &Site) -> Result<()> {
    for namespace in ["prod", "dev", "test"] {
        site.workload(namespace, 1).await?;
    }
    let pending = |env| profile("deschedule", "PodLifeTime", json!({"states": ["Pending"]}), env);
    let port = free_port()?;
    let flags =
        ["--descheduling-interval=100ms", "--leader-elect", &format!("--secure-port={port}")];
    let mut process = site.start(json!({"profiles": [pending("prod"), pending("dev")]}), &flags)?;
    let is_evicted = async |namespace| anyhow::Ok(!site.evicted(namespace).await?.is_empty());
    wait_until("both profiles", async || Ok(is_evicted("prod").await? && is_evicted("dev").await?))
        .await?;
    assert!(!is_evicted("test").await?);
    let relabel = json!({"metadata": {"labels": {"env": "dev"}}});
    site.api().patch("/api/v1/namespaces/test", &relabel).await?;
    process.wait_for_log("test/web-0").await?;
    assert!(is_evicted("test").await?);

    let client =
        reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build()?;
    let fetch = async |path| {
        client.get(format!("https://127.0.0.1:{port}{path}")).send().await?.text().await
    };
    assert_eq!(fetch("/healthz").await?, "ok");
    let metrics = fetch("/metrics").await?;
    let counted = r#"descheduler_pods_evicted_total{namespace="test",node="busy",profile="dev",result="success",strategy="PodLifeTime"} 1"#;
    assert!(
        metrics.contains(counted) && metrics.contains("descheduler_loop_duration_seconds_count"),
        "{metrics}"
    );
    assert_eq!(metrics.contains("\nprocess_resident_memory_bytes "), cfg!(target_os = "linux"));
    site.api()
        .get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/descheduler")
        .await?;
    assert!(process.terminate().await?.success());
    Ok(())
}

#[cfg(feature = "kwok")]
async fn inside_the_autoscaler(site: &Site) -> Result<()> {
    site.workload("shared", 2).await?;
    let pin = json!({"metadata": {"annotations": {bellows_core::keys::SAFE_TO_EVICT: "false"}}});
    site.api().patch("/api/v1/namespaces/shared/pods/web-0", &pin).await?;
    let data = json!({"config": "{readNodesFrom: cluster, nodegroups: {fromNodeLabelKey: pool}}"});
    let config = json!({"metadata": {"name": "kwok-provider-config"}, "data": data});
    site.api().post("/api/v1/namespaces/kube-system/configmaps", &config).await?;
    let profiles = [profile("deschedule", "PodLifeTime", json!({"states": ["Pending"]}), "shared")];
    let file = site.plane.write("policy.json", &policy(json!({"profiles": profiles})))?;
    let mut command = site.plane.bellows_from(BINARY.as_ref(), site.plane.kubeconfig());
    command.args(["--cloud-provider=kwok", "--policy-config-file"]).arg(file);
    let mut process = site.plane.spawn("bellows", command.env("POD_NAMESPACE", "kube-system"))?;
    process.wait_for_log("shared/web-1").await?;
    assert!(process.terminate().await?.success());
    assert_eq!(site.evicted("shared").await?, ["web-1"]);
    Ok(())
}

fn low_utilization(env: &str, resource: &str, metrics: Value, provider: Value) -> Value {
    let args = json!({"thresholds": {resource: 20}, "targetThresholds": {resource: 60}, "metricsUtilization": metrics});
    json!({"metricsProviders": [provider], "profiles": [profile("balance", "LowNodeUtilization", args, env)]})
}

struct Prometheus {
    busy: &'static str,
}

impl Fake for Prometheus {
    fn answer(&mut self, _: &Request) -> Reply {
        let sample = |node, value| json!({"metric": {"instance": node}, "value": [0, value]});
        let result = [sample("busy", self.busy), sample("idle", "0.1")];
        Reply::new(
            200,
            json!({"status": "success", "data": {"resultType": "vector", "result": result}}),
        )
    }
}

async fn by_prometheus(site: &Site) -> Result<()> {
    site.workload("queried", 2).await?;
    let secret = json!({"metadata": {"name": "prometheus"}, "stringData": {"prometheusAuthToken": "s3cret"}});
    site.api().post("/api/v1/namespaces/kube-system/secrets", &secret).await?;
    let server = FakeServer::start(Prometheus { busy: "NaN" }).await?;
    let token = json!({"secretReference": {"namespace": "kube-system", "name": "prometheus"}});
    let source = |settings| json!({"source": "Prometheus", "prometheus": settings});
    let provider = source(json!({"url": format!("{}/prefix/", server.url()), "authToken": token}));
    let fields =
        low_utilization("queried", "MetricResource", source(json!({"query": QUERY})), provider);

    let log = site.run_once(fields.clone(), &["-v=9"]).await?;
    assert!(
        log.contains("the value for busy is not from 0 to 1") && !log.contains("s3cret"),
        "{log}"
    );
    assert!(site.evicted("queried").await?.is_empty());
    server.state().busy = "0.9";
    site.run_once(fields, &[]).await?;
    assert_eq!(site.evicted("queried").await?.len(), 1);
    let request = server.requests("POST", "/prefix/api/v1/query").pop().context("no query came")?;
    assert_eq!(request.header("authorization"), "Bearer s3cret");
    assert_eq!(request.body, "query=load%7Bkind%3D%7E%22a%26b%22%7D+%2B+0");
    Ok(())
}

/// Custom resources stand in for the metrics server, under the same paths.
async fn by_the_metrics_api(site: &Site) -> Result<()> {
    site.workload("measured", 3).await?;
    let source = json!({"source": "KubernetesMetrics"});
    let fields = low_utilization("measured", "cpu", source.clone(), source);
    assert!(
        site.run_once(fields.clone(), &[]).await?.contains("could not list nodes.metrics.k8s.io")
    );

    for (plural, kind, scope) in
        [("nodes", "NodeMetrics", "Cluster"), ("pods", "PodMetrics", "Namespaced")]
    {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "metadata": {"name": format!("{plural}.metrics.k8s.io"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {"group": "metrics.k8s.io", "scope": scope, "names": {"plural": plural, "kind": kind},
                "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}]},
        });
        site.api()
            .post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition)
            .await?;
    }
    let usage = |cpu| json!({"usage": {"cpu": cpu, "memory": "1024Ki"}});
    let readings = [
        ("nodes", "NodeMetrics", "busy", usage("9000000000n")),
        ("nodes", "NodeMetrics", "idle", usage("0")),
        (
            "namespaces/measured/pods",
            "PodMetrics",
            "web-1",
            json!({"containers": [usage("2"), usage("1500m")]}),
        ),
    ];
    for (path, kind, name, reading) in readings {
        let head = json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": kind, "metadata": {"name": name}});
        let path = format!("/apis/metrics.k8s.io/v1beta1/{path}");
        wait_until("the kind", async || Ok(site.api().list(&path).await.is_ok())).await?;
        site.api().post(&path, &head.with(reading)).await?;
    }
    site.run_once(fields, &[]).await?;
    assert_eq!(site.evicted("measured").await?, ["web-1"]);
    Ok(())
}

#[test]
fn a_policy_is_checked_without_a_provider_and_before_connecting() -> Result<()> {
    let folder = tempfile::TempDir::new()?;
    let run = |command: &str, args: Value| {
        let path = folder.path().join("policy.json");
        let profiles = [profile("deschedule", "PodLifeTime", args, "night")];
        std::fs::write(&path, policy(json!({"profiles": profiles, "colour": 1})))?;
        let mut process = Command::new(BINARY);
        let ended =
            process.env_clear().args([command, "--policy-config-file"]).arg(path).output()?;
        anyhow::Ok((ended.status.code(), String::from_utf8([ended.stdout, ended.stderr].concat())?))
    };
    let (code, text) = run("check", json!({"maxPodLifeTimeSeconds": 1}))?;
    assert_eq!(code, Some(0), "{text}");
    assert!(
        text.contains("\"night\": PodLifeTime") && text.contains("colour: unknown field"),
        "{text}"
    );
    for command in ["check", "deschedule"] {
        let (code, text) = run(command, json!({"maxLife": 1}))?;
        assert_eq!(code, Some(1));
        assert!(
            text.contains("policy.json:1: profile \"night\": PodLifeTime.args.maxLife"),
            "{text}"
        );
    }
    Ok(())
}
