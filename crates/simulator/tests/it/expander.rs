//! The gRPC expander's part in a purchase.

use std::sync::Arc;

use async_trait::async_trait;
use bellows_controller::ExternalExpander;
use bellows_core::provider::GroupId;
use bellows_planner::ExpanderOption;

use crate::support::{Run, expanders, simulation};

struct Keeps(&'static [&'static str]);

#[async_trait]
impl ExternalExpander for Keeps {
    async fn best_options(&self, _: Vec<ExpanderOption>) -> Option<Vec<GroupId>> {
        Some(self.0.iter().map(|name| GroupId::from(*name)).collect())
    }
}

/// A second replica needs a node. The first runs in `a`, whose nodes would waste more.
fn second_replica(fields: &str, kept: &'static [&'static str]) -> Run {
    let simulation = simulation(&format!(
        "
        duration: 4m
        nodeGroups:
          - {{name: a, capacity: {{cpu: 5, memory: 20Gi}}, zone: a, size: 1}}
          - {{name: b, SMALL, zone: b}}
        workloads: [{{name: web, replicas: 2, requests: {{cpu: 3}}, {fields}}}]"
    ));
    Run::rewired(&simulation, |it| {
        expanders("grpc")(&mut it.settings.planner);
        it.expander = Some(Arc::new(Keeps(kept)));
    })
}

#[test]
fn its_choice_is_obeyed() {
    second_replica("", &["a"]).ends_at(&[2, 0]);
    assert_eq!(second_replica("", &[]).bought(), []);
}

#[test]
fn another_group_is_bought_when_other_pods_keep_the_pod_off_its_choice() {
    let run = second_replica("onePer: topology.kubernetes.io/zone", &["a"]);
    assert_eq!(run.bought(), [("b", 1)]);
    run.ends_at(&[1, 1]);
}
