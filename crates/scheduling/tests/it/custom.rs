//! Custom filters.

use std::collections::BTreeMap;

use bellows_core::{Change, Filter, Kind, Node, ObjectKey, Pod};
use bellows_scheduling::Snapshot;
use serde_json::Value;

use crate::fixture::{Cluster, node, profiles};

const QUOTA: Kind = Kind { group: "test.io", version: "v1", name: "Quota", plural: "quotas" };

/// Refuses every pod, with all that it has been told.
#[derive(Default)]
struct Witness {
    limit: Option<Value>,
    pods: BTreeMap<String, i32>,
}

impl Witness {
    fn count(&mut self, pod: &Pod, node: Option<&Node>, change: i32) {
        let place = node.map_or("waiting", |node| node.labels.get("zone").unwrap_or("nowhere"));
        *self.pods.entry(format!("{} {place}", pod.name)).or_default() += change;
        self.pods.retain(|_, count| *count != 0);
    }
}

impl Filter for Witness {
    fn name(&self) -> &'static str {
        "Quota"
    }

    fn watches(&self) -> &'static [&'static Kind] {
        &[&QUOTA]
    }

    fn object_changed(&mut self, _: &ObjectKey, object: Option<&Value>) {
        self.limit = object.map(|it| it["limit"].clone());
    }

    fn pod_added(&mut self, pod: &Pod, node: Option<&Node>) {
        self.count(pod, node, 1);
    }

    fn pod_removed(&mut self, pod: &Pod, node: Option<&Node>) {
        self.count(pod, node, -1);
    }

    fn check(&self, _: &Pod, _: &Node) -> Result<(), String> {
        let pods = self.pods.iter().map(|(pod, count)| format!("{count} {pod}"));
        Err(pods.chain(self.limit.iter().map(Value::to_string)).collect::<Vec<_>>().join(", "))
    }
}

#[test]
fn a_custom_filter_sees_objects_pods_and_trials_and_judges_its_own_profile() {
    let config = "profiles: [{schedulerName: mine, plugins: {filter: {enabled: [{name: Quota}]}}}]";
    let filters: Vec<Box<dyn Filter>> = vec![Box::<Witness>::default()];
    let mut cluster = Cluster(Snapshot::new(profiles(config).unwrap(), filters));
    let told = |cluster: &mut Cluster| cluster.why("spec: {schedulerName: mine}", "n1");
    assert!(cluster.0.watches().contains(&&QUOTA));
    let old = cluster.run("old", "n1", "");
    let new = cluster.run("new", "", "");
    cluster.add(&Kind::NODE, "n1", "labels: {zone: a}, status: {capacity: {pods: 9}}");
    cluster.add(&QUOTA, "q", "limit: 7");
    let reality = "Quota: Quota: 1 new waiting, 1 old a, 7";
    assert_eq!(told(&mut cluster), reality);
    assert_eq!(cluster.fits(""), "n1");

    let (id, mark) = (cluster.id("n1"), cluster.0.mark());
    cluster.0.place(&new, id);
    cluster.0.unplace(&old, id);
    cluster.0.replace_node(id, node("n1", "labels: {zone: b}"));
    assert_eq!(told(&mut cluster), "Quota: Quota: 1 new b, 7");
    cluster.0.rollback(mark);
    assert_eq!(told(&mut cluster), reality);

    cluster.0.apply(Change::ListStarted(&QUOTA));
    cluster.0.apply(Change::ListEnded(&QUOTA));
    assert_eq!(told(&mut cluster), "Quota: Quota: 1 new waiting, 1 old a");
}

#[test]
fn a_filter_that_no_profile_enables_watches_nothing() {
    let snapshot = Snapshot::new(profiles("").unwrap(), vec![Box::<Witness>::default()]);
    assert!(!snapshot.watches().contains(&&QUOTA));
}
