use bellows_testkit::objects::{self, With};
use bellows_testkit::{ControlPlane, JsonApi, STOP_SECONDS, connect, path_of, wait_until};
use serde_json::json;

#[tokio::test]
async fn a_workload_runs_is_evicted_and_stops() {
    let plane = ControlPlane::start_cluster().await.unwrap();
    let api = plane.api();
    let running = async || api.list("/api/v1/pods?fieldSelector=status.phase=Running").await;
    let slow = json!({"metadata": {"annotations": {STOP_SECONDS: "3600"}}, "spec": {"terminationGracePeriodSeconds": 3600}});
    let web = objects::deployment("web", 1, "1", "1Gi").with(json!({"spec": {"template": slow}}));
    let node = api.create(&objects::node("a", "4", "16Gi")).await.unwrap();
    api.create(&web).await.unwrap();
    wait_until("a running pod", async || Ok(running().await?.len() == 1)).await.unwrap();

    let name = running().await.unwrap()[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let pod = format!("/api/v1/namespaces/default/pods/{name}");
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    api.post(&format!("{pod}/eviction"), &eviction).await.unwrap();
    wait_until("a replacement beside the slow pod", async || Ok(running().await?.len() == 2))
        .await
        .unwrap();
    api.patch(&pod, &json!({"metadata": {"annotations": {STOP_SECONDS: "0"}}})).await.unwrap();
    wait_until("the evicted pod to stop", async || Ok(api.find(&pod).await?.is_none()))
        .await
        .unwrap();

    let kubeconfig = plane.service_account("default", "nobody").await.unwrap();
    let nobody = JsonApi::new(connect(&kubeconfig).await.unwrap());
    let refusal = format!("{:#}", nobody.get(&path_of(&node).unwrap()).await.unwrap_err());
    assert!(refusal.contains("system:serviceaccount:default:nobody"), "{refusal}");

    let api = api.clone();
    drop(plane);
    assert!(!kubeconfig.exists());
    assert!(api.get("/readyz").await.is_err());
}
