//! Pods that fit by the default filters, and that their scheduler refuses all the same.

use std::path::Path;

use axum::{Json, Router};
use bellows_testkit::objects::{self, With};
use bellows_testkit::{ControlPlane, JsonApi, Kubelet, Process, wait_until};
use serde_json::{Value, json};

use crate::cluster::expect;

/// A node with room for every pod, an empty group of spot nodes that each hold two, and the stock
/// scheduler with one extender.
struct Cluster {
    _programs: (Kubelet, [Process; 2]),
    extender: Value,
    plane: ControlPlane,
}

impl Cluster {
    /// `wants_spot` is told whether a spot node is on offer, and says which kind the pod must have.
    async fn start<F: Future<Output = bool> + Send>(
        wants_spot: impl Fn(JsonApi, Value, bool) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let plane = ControlPlane::start().await.unwrap();
        let api = plane.api().clone();
        let sample = objects::node("sample", "4", "16Gi")
            .with(json!({"metadata": {"labels": {"pool": "spot"}}}));
        for map in objects::kwok_settings("pool", &[sample]) {
            api.create(&map).await.unwrap();
        }
        api.create(&objects::node("regular", "64", "256Gi")).await.unwrap();

        let filter = async move |Json(call): Json<Value>| {
            let is_spot = |node: &Value| node["metadata"]["labels"]["pool"] == "spot";
            let mut nodes = call["Nodes"]["items"].as_array().unwrap().clone();
            let spot = wants_spot(api, call["Pod"].clone(), nodes.iter().any(is_spot)).await;
            nodes.retain(|node| is_spot(node) == spot);
            Json(json!({"Nodes": {"items": nodes}}))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = Router::new().route("/filter", axum::routing::post(filter));
        tokio::spawn(axum::serve(listener, routes).into_future());

        let extender = json!({"urlPrefix": url, "filterVerb": "filter", "httpTimeout": "5m"});
        let scheduler = plane.spawn_scheduler(json!({"extenders": [extender]})).unwrap();
        let programs = [scheduler, plane.spawn_controllers().unwrap()];
        Self { _programs: (Kubelet::start(plane.api().clone()), programs), extender, plane }
    }

    /// Runs Bellows until all of `web` runs. Returns how many pods and nodes are then spot.
    async fn run(&self, config: Value, web: Value) -> (usize, usize) {
        let config = config.with(json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        }));
        let api = self.plane.api();
        let count = async |path: &str| api.list(path).await.unwrap().len();
        let replicas = api.create(&web).await.unwrap()["spec"]["replicas"].take();
        let created = async || Ok(replicas == count("/api/v1/pods").await);
        wait_until("every pod to be created", created).await.unwrap();

        let binary = Path::new(env!("CARGO_BIN_EXE_bellows"));
        let mut command = self.plane.bellows_from(binary, self.plane.kubeconfig());
        command.args(["--cloud-provider=kwok", "--scan-interval=1s", "--scheduler-config-file"]);
        command.arg(self.plane.write("profiles.json", &config.to_string()).unwrap());
        let mut bellows = self.plane.spawn("bellows", &mut command).unwrap();
        let running =
            async || replicas == count("/api/v1/pods?fieldSelector=status.phase=Running").await;
        expect(&mut bellows, "every pod to run", running).await;
        (
            count("/api/v1/pods?fieldSelector=spec.nodeName!=regular").await,
            count("/api/v1/nodes?labelSelector=pool=spot").await,
        )
    }
}

#[tokio::test]
async fn a_configured_extender_is_asked_about_the_real_pod() {
    let wants_spot = async |_, pod: Value, _| pod["spec"]["containers"][0]["image"] == "pause";
    let cluster = Cluster::start(wants_spot).await;
    let web = objects::deployment("web", 3, "1500m", "1Gi");
    assert_eq!(cluster.run(json!({"extenders": [cluster.extender]}), web).await, (3, 2));
}

/// The stock scheduler lacks the plugin, so an extender that Bellows is not told of stands in for it.
#[cfg(feature = "placement-policy")]
#[tokio::test]
async fn a_strict_placement_policy_grows_the_spot_group() {
    const GROUP: &str = "placement-policy.scheduling.x-k8s.io";
    // Binding lags behind filtering, so the extender keeps its own count.
    let on_spot = std::sync::Arc::new(parking_lot::Mutex::new(std::collections::HashSet::new()));
    let cluster = Cluster::start(move |api: JsonApi, pod: Value, spot_is_offered| {
        let on_spot = on_spot.clone();
        async move {
            let target = api.list("/api/v1/pods").await.unwrap().len() * 40 / 100;
            let (name, mut on_spot) = (pod["metadata"]["name"].to_string(), on_spot.lock());
            on_spot.remove(&name);
            let wants_spot = on_spot.len() < target;
            on_spot.extend((wants_spot && spot_is_offered).then_some(name));
            wants_spot
        }
    })
    .await;

    let api = cluster.plane.api();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("placementpolicies.{GROUP}")},
        "spec": {
            "group": GROUP, "scope": "Namespaced",
            "names": {"kind": "PlacementPolicy", "plural": "placementpolicies"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    });
    api.create(&definition).await.unwrap();
    let policy = json!({
        "apiVersion": format!("{GROUP}/v1alpha1"), "kind": "PlacementPolicy",
        "metadata": {"namespace": "default", "name": "two-fifths"},
        "spec": {
            "enforcementMode": "Strict",
            "podSelector": {"matchLabels": {"app": "web"}},
            "nodeSelector": {"matchLabels": {"pool": "spot"}},
            "policy": {"action": "Must", "targetSize": "40%"},
        },
    });
    let served = async || Ok(api.create(&policy).await.is_ok());
    wait_until("the new kind to be served", served).await.unwrap();

    let profile = json!({"plugins": {"filter": {"enabled": [{"name": "placementpolicy"}]}}});
    let web = objects::deployment("web", 10, "1500m", "1Gi");
    assert_eq!(cluster.run(json!({"profiles": [profile]}), web).await, (4, 2));
}
