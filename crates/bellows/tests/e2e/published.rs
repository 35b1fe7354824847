//! What the running autoscaler tells of itself, to a user who has only a kubeconfig.

use bellows_testkit::objects;
use serde_json::{Value, json};

use crate::cluster::{Cluster, ENDLESS_LEASE, expect};
use crate::rights::MISSING;

const STATUS: &str = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status";
const CONFIG: &str =
    "{apiVersion: bellows/v1, kind: Config, prices: {groups: {small: 0.25}}} # hunter2";
const SCHEDULER: &str = "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration,
    extenders: [{urlPrefix: 'http://me:hunter2@127.0.0.1:1', filterVerb: filter, managedResources: [{name: example.com/unused}]}]}";

async fn ask(cluster: &Cluster, words: &[&str]) -> Value {
    let text = cluster.command(&[words, &["-o=json"]].concat()).await.unwrap_or_default();
    // Warnings follow the document.
    serde_json::Deserializer::from_str(&text).into_iter().next().map_or(Value::Null, Result::unwrap)
}

async fn told(cluster: &Cluster, words: &str) -> usize {
    let events =
        cluster.api().list("/api/v1/events?fieldSelector=reason=NotScaledDown").await.unwrap();
    events.iter().filter(|it| it["message"].as_str().unwrap().contains(words)).count()
}

#[tokio::test]
async fn commands_follow_its_settings_and_read_its_journal() {
    let (cluster, folder) = (Cluster::start().await, tempfile::tempdir().unwrap());
    let [config, scheduler] =
        [("config", CONFIG), ("scheduler-config-file", SCHEDULER)].map(|(flag, text)| {
            std::fs::write(folder.path().join(flag), text).unwrap();
            format!("--{flag}={}", folder.path().join(flag).display())
        });
    let plan = cluster.command(&["plan"]).await.unwrap();
    assert!(plan.contains("settings cannot be read") && plan.contains("does not exist"), "{plan}");

    let flags = [&ENDLESS_LEASE[..], &[&config, &scheduler, "--scale-down-enabled=false"]].concat();
    let mut bellows = cluster.bellows(&flags);
    cluster.deploy_web(1, 0).await;
    cluster.wait_for_serving(&mut bellows, 1).await;
    let (pod, node) =
        (cluster.serving().await.pop_first().unwrap(), cluster.nodes().await.pop_first().unwrap());
    let (pod, node) = (format!("pod/default/{pod}"), format!("node/{node}"));
    expect(&mut bellows, "the wait to be in the journal", async || {
        ask(&cluster, &["history", &pod, "--since=1h"]).await["entries"][1]["kind"] == "Wait"
    })
    .await;
    cluster.scale("web", 0).await;
    expect(&mut bellows, "the node to be told why it stays", async || {
        told(&cluster, "--scale-down-enabled").await == 1 && cluster.pods().await.is_empty()
    })
    .await;

    let mut plan = Value::Null;
    expect(&mut bellows, "the node to be in its published group", async || {
        plan = ask(&cluster, &["plan"]).await;
        plan["kept"][0]["reason"] == "DisabledByFlag"
    })
    .await;
    let assumed = plan["assumptions"].to_string();
    for words in ["--scale-down-enabled=false", "last read them", "extenders are not asked"] {
        assert!(assumed.contains(words), "{assumed}");
    }
    assert_eq!((&plan["groups"][0]["name"], &plan["cost"]["now"]), (&json!("small"), &json!(0.25)));
    let overruled = ["plan", "--scale-down-enabled", "--scale-down-unneeded-time=0s"];
    assert_eq!(ask(&cluster, &overruled).await["removals"][0]["reason"], "Empty");
    let snapshot = folder.path().join("snapshot").display().to_string();
    std::fs::write(&snapshot, ask(&cluster, &["snapshot"]).await.to_string()).unwrap();
    assert_eq!(ask(&cluster, &["plan", "-f", &snapshot]).await["cost"], plan["cost"]);
    assert!(!cluster.api().get(STATUS).await.unwrap().to_string().contains("hunter2"));

    assert!(bellows.terminate().await.unwrap().success());
    let mut bellows = cluster.bellows(&ENDLESS_LEASE);
    expect(&mut bellows, "the removal to be in the journal", async || {
        ask(&cluster, &["history", &node]).await["entries"][1]["outcome"]["failed"] == false
    })
    .await;
    let history = cluster.command(&["history"]).await.unwrap();
    for words in [
        "scaling up small from 0 to 1 node for 1 pod of default/web",
        "stopped",
        "removing empty node",
    ] {
        assert!(history.contains(words), "{history}");
    }
    assert!(bellows.log().contains("removing empty node") && !bellows.log().contains(MISSING));
    assert_eq!(told(&cluster, "--scale-down-enabled").await, 1);
    assert!(bellows.terminate().await.unwrap().success());

    // A provider that cannot be read does not keep a command from answering.
    let provider = "/api/v1/namespaces/kube-system/configmaps/kwok-provider-config";
    cluster.api().delete(provider).await.unwrap();
    let group =
        cluster.command(&["explain", "group/small", "--cloud-provider=kwok"]).await.unwrap();
    assert!(group.contains("provider could not be read") && group.contains("last read"), "{group}");

    // Settings that are old, and name a file that exists, are not taken at their word.
    let settings = json!({"version": 1, "release": "0", "time": "2020-01-01T00:00:00Z",
        "staleAt": "2020-01-01T00:02:00Z", "flags": [&config[2..], "cloud-provider=kwok", "expander=grpc"]});
    let data = json!({"data": {"bellows-settings": settings.to_string(), "bellows-groups": "{"}});
    cluster.api().patch(STATUS, &data).await.unwrap();
    cluster.api().create(&objects::node("other", "4", "16Gi")).await.unwrap();
    let plan = cluster.command(&["plan"]).await.unwrap();
    for words in [
        "are stale",
        "--config cannot be taken",
        "--cloud-provider cannot be taken",
        "gRPC",
        "cannot be read",
    ] {
        assert!(plan.contains(words), "{plan}");
    }
}

#[tokio::test]
async fn the_namespace_of_the_subject_chooses_between_two_autoscalers() {
    let cluster = Cluster::start().await;
    for name in ["one", "two"] {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        cluster.api().post("/api/v1/namespaces", &namespace).await.unwrap();
        let mut status =
            objects::config_map("cluster-autoscaler-status", json!({"bellows-state": "{}"}));
        status["metadata"]["namespace"] = json!(name);
        cluster.api().create(&status).await.unwrap();
    }
    for (namespace, words) in [("two", "ConfigMap two/"), ("default", "runs in one and two")] {
        let assumed = ask(&cluster, &["plan", "-n", namespace]).await["assumptions"].to_string();
        assert!(assumed.contains(words), "{assumed}");
    }
}
