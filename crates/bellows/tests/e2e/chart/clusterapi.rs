//! The chart's rights for Cluster API, whose controllers the test stands in for.

use bellows_testkit::objects::{self, With};
use bellows_testkit::path_of;
use serde_json::{Value, json};

use super::rights::{define, granted};
use super::{Pod, deploy, kwok_values};
use crate::cluster::{Cluster, expect};
use crate::rights::MISSING;

const GROUP: &str = "cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

fn object(group: &str, kind: &str, owner: Option<&Value>, fields: Value) -> Value {
    let owners = owner.map(|it| json!([{"apiVersion": it["apiVersion"], "kind": it["kind"], "name": "web", "uid": it["metadata"]["uid"]}]));
    let metadata = json!({"name": "web", "namespace": "default", "labels": {"group": "web"}, "ownerReferences": owners});
    json!({"apiVersion": format!("{group}/v1beta1"), "kind": kind, "metadata": metadata})
        .with(fields)
}

#[tokio::test]
async fn a_group_grows_from_zero_and_shrinks_with_rights_in_its_namespace_alone() {
    let cluster = Cluster::start().await;
    let api = cluster.api();
    let kinds = ["MachineDeployment", "MachineSet", "Machine"].map(|kind| (GROUP, kind));
    for (group, kind) in kinds.into_iter().chain([(INFRASTRUCTURE, "MetalMachineTemplate")]) {
        define(api, group, kind, &format!("{}s", kind.to_lowercase()), "Namespaced").await;
    }
    let capacity = json!({"status": {"capacity": {"cpu": "4", "memory": "16Gi"}}});
    let template = object(INFRASTRUCTURE, "MetalMachineTemplate", None, capacity);
    let reference =
        json!({"apiVersion": template["apiVersion"], "kind": template["kind"], "name": "web"});
    let size = format!("{GROUP}/cluster-api-autoscaler-node-group");
    let fields = json!({
        "metadata": {"annotations": {format!("{size}-min-size"): "0", format!("{size}-max-size"): "3"}},
        "spec": {"replicas": 0, "selector": {"matchLabels": {"group": "web"}},
            "template": {"spec": {"infrastructureRef": reference}}},
    });
    api.create(&template).await.unwrap();
    let group =
        api.create(&object(GROUP, "MachineDeployment", None, fields.clone())).await.unwrap();
    let set = api.create(&object(GROUP, "MachineSet", Some(&group), fields)).await.unwrap();

    let values = json!({"cloudProvider": "clusterapi", "autoDiscovery": {"namespace": "default"}});
    let objects = deploy(&cluster.plane, &kwok_values().with(values)).await;
    let mut rights = granted(&objects).into_iter().filter(|right| right.contains(GROUP));
    assert!(rights.all(|right| right.ends_with(" (default/)")));
    let mut bellows = Pod::of(&objects).start(&cluster.plane).await;
    let read = async |object| api.get(&path_of(object).unwrap()).await.unwrap();
    cluster.deploy_web(1, 0).await;
    expect(&mut bellows, "a replica", async || read(&group).await["spec"]["replicas"] == 1).await;

    let id = json!({"spec": {"providerID": "metal://rack/web"}});
    let running = id.clone().with(json!({"status": {"nodeRef": {"name": "web"}}}));
    let machine = api.create(&object(GROUP, "Machine", Some(&set), running)).await.unwrap();
    api.create(&objects::node("web", "4", "16Gi").with(id)).await.unwrap();
    cluster.wait_for_serving(&mut bellows, 1).await;
    cluster.scale("web", 0).await;
    expect(&mut bellows, "no replica", async || read(&group).await["spec"]["replicas"] == 0).await;
    assert_eq!(
        read(&machine).await["metadata"]["annotations"][format!("{GROUP}/delete-machine")],
        "bellows"
    );
    assert!(!bellows.log().contains(MISSING), "{}", bellows.log());
}
