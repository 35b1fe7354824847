//! Machines that differ from their template, and how they are replaced.

use bellows_core::provider::GroupId;
use serde_json::json;

use crate::controllers::up_to_date;
use crate::management::{DEPLOYMENT, Namespace, SET, running};
use crate::resizing::{assert_refused, delete, holds, survivors};

async fn drifted(ns: &Namespace<'_>, id: &GroupId) -> Vec<String> {
    let provider = ns.provider().await.cloud;
    provider.groups().await.unwrap();
    let drifts = provider.drifted(id).await.unwrap();
    drifts.iter().map(|drift| drift.instance.replace("metal://rack/", "")).collect()
}

pub async fn on_delete_loses_its_oldest_machines_first(ns: &Namespace<'_>) {
    let (id, provider) = (ns.web(2).await, ns.provider().await.cloud);
    ns.change_template("web", 2).await;
    provider.increase_size(&id, 1).await.unwrap();
    let middle = survivors(ns).await.pop().unwrap();
    assert_eq!(drifted(ns, &id).await, ["m0", "m1"]);

    ns.change_template("web", 3).await;
    assert_eq!(drifted(ns, &id).await, ["m0", "m1", &middle]);
    let why = "Cluster API would delete a Machine of the older MachineSet web";
    assert_eq!(holds(ns, &id).await, [format!("{middle}: {why}")]);
    assert_refused(delete(ns, &id, &middle).await, why);
    delete(ns, &id, "m0").await.unwrap();
    assert_eq!(survivors(ns).await, ["m1", &middle]);
    delete(ns, &id, "m1").await.unwrap();
    assert_eq!(survivors(ns).await, [middle.as_str()]);
    assert_eq!(holds(ns, &id).await, [""; 0]);
}

pub async fn on_delete_takes_no_running_machine_for_an_unmade_one(ns: &Namespace<'_>) {
    let (id, provider) = (ns.web(2).await, ns.provider().await.cloud);
    ns.change_template("web", 2).await;
    provider.increase_size(&id, 1).await.unwrap();
    ns.patch(SET, "web-2", json!({"spec": {"replicas": 1}})).await;
    assert_refused(provider.decrease_target_size(&id, 1).await, "rolling out");

    let new = survivors(ns).await.pop().unwrap();
    ns.linger(&new).await;
    assert_refused(delete(ns, &id, "m0").await, "do not match its replicas");
    assert_eq!(survivors(ns).await, ["m0", "m1", &new]);
}

pub async fn what_cluster_api_replaces_itself_is_left_alone(ns: &Namespace<'_>) {
    let id = ns.web(3).await;
    ns.change_template("web", 2).await;
    ns.patch("Machine", "m1", up_to_date("False", "Updating")).await;
    let older = json!({"conditions": null, "v1beta2": up_to_date("True", "UpToDate")["status"]});
    ns.patch("Machine", "m2", json!({"status": older})).await;
    for (paused, newer, older, expected) in [
        (false, Some("OnDelete"), None, &["m0"][..]),
        (false, None, Some("OnDelete"), &["m0"]),
        (true, Some("OnDelete"), None, &[]),
        (false, Some("RollingUpdate"), None, &[]),
    ] {
        let rollout = json!({"strategy": {"type": newer}});
        let spec = json!({"paused": paused, "rollout": rollout, "strategy": {"type": older}});
        ns.patch(DEPLOYMENT, "web", json!({"spec": spec})).await;
        assert_eq!(drifted(ns, &id).await, expected, "{spec}");
    }
}

pub async fn a_lone_set_drifts_by_version(ns: &Namespace<'_>) {
    let template = json!({"spec": {"template": {"spec": {"version": "v1.34.1"}}}});
    let id = ns.group(SET, "web", 3, template).await;
    for (name, version) in [("new", Some("v1.34.1")), ("old", Some("v1.33.0")), ("unsure", None)] {
        ns.machine(SET, "web", name, running(name)).await;
        ns.patch("Machine", name, json!({"spec": {"version": version}})).await;
    }
    assert_eq!(drifted(ns, &id).await, ["old"]);
}
