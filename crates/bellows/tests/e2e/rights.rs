//! No more rights than Cluster Autoscaler's Helm chart grants. Above all, nodes cannot be patched.

use bellows_testkit::objects::With;
use bellows_testkit::{JsonApi, path_of};
use serde_json::{Value, json};

use crate::cluster::{Cluster, ENDLESS_LEASE};

pub const ACCOUNT: &str = "bellows";
/// How the log introduces a right that is missing.
pub const MISSING: &str = "missing right:";

/// Verbs, API group, resources, and the one object that the rule is limited to, if any.
type Rule = (&'static str, &'static str, &'static str, &'static str);

const READ: &str = "get list watch";
const EVERYWHERE: [Rule; 13] = [
    (READ, "", "configmaps namespaces nodes pods replicationcontrollers services", ""),
    (READ, "", "persistentvolumeclaims persistentvolumes", ""),
    (READ, "apps", "daemonsets deployments replicasets statefulsets", ""),
    (READ, "batch", "cronjobs jobs", ""),
    (READ, "storage.k8s.io", "csidrivers csinodes csistoragecapacities", ""),
    (READ, "storage.k8s.io", "storageclasses volumeattachments", ""),
    ("list watch", "policy", "poddisruptionbudgets", ""),
    ("update", "", "nodes pods/status", ""),
    ("create", "", "pods/eviction", ""),
    ("create patch", "", "events", ""),
    ("create", "coordination.k8s.io", "leases", ""),
    ("get update", "coordination.k8s.io", "leases", "cluster-autoscaler"),
    // For the kwok provider, whose machines are Node objects.
    ("create delete", "", "nodes", ""),
];
const IN_OWN_NAMESPACE: [Rule; 2] = [
    ("create", "", "configmaps", ""),
    ("get update delete", "", "configmaps", "cluster-autoscaler-status"),
];

/// Gives the account all of these rights but those on the resource `except`, in place of any before.
pub async fn grant(api: &JsonApi, except: Option<&str>) {
    for (kind, namespace, rules) in
        [("ClusterRole", None, &EVERYWHERE[..]), ("Role", Some("kube-system"), &IN_OWN_NAMESPACE)]
    {
        let rules: Vec<_> =
            rules.iter().filter(|rule| Some(rule.2) != except).map(to_json).collect();
        let common = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "metadata": {"name": ACCOUNT, "namespace": namespace},
        });
        let role = common.clone().with(json!({"kind": kind, "rules": rules}));
        let path = path_of(&role).unwrap();
        if api.find(&path).await.unwrap().is_some() {
            api.patch(&path, &role).await.unwrap();
            continue;
        }
        let binding = common.with(json!({
            "kind": format!("{kind}Binding"),
            "roleRef": {"kind": kind, "name": ACCOUNT},
            "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": ACCOUNT}],
        }));
        api.create(&role).await.unwrap();
        api.create(&binding).await.unwrap();
    }
}

fn to_json(&(verbs, group, resources, name): &Rule) -> Value {
    let words = |text: &'static str| Vec::from_iter(text.split_whitespace());
    json!({"verbs": words(verbs), "apiGroups": [group], "resources": words(resources), "resourceNames": words(name)})
}

#[tokio::test]
async fn a_missing_right_is_named_and_granting_it_needs_no_restart() {
    let cluster = Cluster::start().await;
    grant(cluster.api(), Some("poddisruptionbudgets")).await;
    let mut bellows = cluster.bellows(&ENDLESS_LEASE);
    bellows.wait_for_log(&format!("{MISSING} list poddisruptionbudgets.policy")).await.unwrap();

    grant(cluster.api(), Some("pods/eviction")).await;
    cluster.deploy_web(1, 0).await;
    cluster.wait_for_serving(&mut bellows, 1).await;
    let (nodes, pods) = (cluster.nodes().await, cluster.serving().await);
    cluster.add_spare_node().await;
    bellows.wait_for_log(&format!("{MISSING} create pods/eviction")).await.unwrap();
    assert_eq!((cluster.nodes().await, cluster.serving().await), (nodes, pods));
}
