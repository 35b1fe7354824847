//! ProvisioningRequests, with the test in the part of Kueue's admission check.

use bellows_core::{Kind, keys};
use bellows_testkit::objects::{self, With};
use bellows_testkit::{JsonApi, Process, path_of};
use serde_json::{Value, json};

use crate::chart;
use crate::cluster::{Cluster, condition, expect, let_scans_pass};
use crate::rights::MISSING;

const CLASS: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
const WORKLOAD: Kind = Kind { group: "kueue.x-k8s.io", version: "v1beta1", ..Kind::WORKLOAD };

/// A name, a count, and the CPU of each pod.
type PodSet = (&'static str, u32, &'static str);

#[derive(Debug, PartialEq)]
enum Check {
    Unanswered,
    /// With the message that the workload shows.
    Pending(String),
    Ready,
    Retry,
    Rejected,
}

/// Kueue goes by the type of a condition, never by its reason, and the first that is true wins.
fn check(request: &Value) -> Check {
    let holds = |kind| condition(request, kind)["status"] == "True";
    let message = condition(request, "Provisioned")["message"].as_str().unwrap_or_default();
    match ["Failed", "CapacityRevoked", "BookingExpired", "Provisioned", "Accepted"]
        .into_iter()
        .find(|it| holds(it))
    {
        Some("Failed" | "BookingExpired") => Check::Retry,
        Some("CapacityRevoked") => Check::Rejected,
        Some("Provisioned") => Check::Ready,
        Some(_) => Check::Pending(message.to_owned()),
        None => Check::Unanswered,
    }
}

struct Workload<'a> {
    api: &'a JsonApi,
    object: Value,
    request: String,
    sets: &'a [PodSet],
}

impl<'a> Workload<'a> {
    async fn new(api: &'a JsonApi, name: &str, sets: &'a [PodSet]) -> Self {
        let object = json!({"apiVersion": WORKLOAD.api_version(), "kind": WORKLOAD.name,
            "metadata": {"name": name, "namespace": "default"}});
        Self {
            api,
            object: api.create(&object).await.unwrap(),
            request: format!("{name}-capacity-1"),
            sets,
        }
    }

    fn owned(&self, kind: &Kind, name: &str) -> Value {
        let Value::Object(metadata) = &self.object["metadata"] else { panic!("no metadata") };
        let owner = json!({"apiVersion": WORKLOAD.api_version(), "kind": WORKLOAD.name, "name": metadata["name"],
            "uid": metadata["uid"], "controller": true, "blockOwnerDeletion": true});
        json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": {"name": name, "namespace": "default",
            "labels": {"kueue.x-k8s.io/managed": "true"}, "ownerReferences": [owner]}})
    }

    fn template_name(&self, set: &str) -> String {
        format!("ppt-{}-{set}", self.request)
    }

    async fn create_templates(&self) {
        for (set, _, cpu) in self.sets {
            let template = self.owned(&Kind::POD_TEMPLATE, &self.template_name(set));
            self.api
                .create(&template.with(json!({"template": {"spec": pod(set, cpu)["spec"]}})))
                .await
                .unwrap();
        }
    }

    async fn create_request(&self) {
        let set = |(name, count, _): &PodSet| json!({"podTemplateRef": {"name": self.template_name(name)}, "count": count});
        let spec = json!({"provisioningClassName": CLASS, "podSets": Value::from_iter(self.sets.iter().map(set))});
        let request = self.owned(&Kind::PROVISIONING_REQUEST, &self.request);
        self.api.create(&request.with(json!({"spec": spec}))).await.unwrap();
    }

    async fn create_pods(&self) {
        let annotations =
            json!({keys::CONSUMED_REQUEST[0]: self.request, keys::REQUEST_CLASS[0]: CLASS});
        for (set, count, cpu) in self.sets {
            for index in 0..*count {
                let pod = pod(&format!("{}-{set}-{index}", self.request), cpu);
                self.api
                    .create(&pod.with(json!({"metadata": {"annotations": annotations}})))
                    .await
                    .unwrap();
            }
        }
    }

    async fn read_request(&self) -> Value {
        let path = path_of(&self.owned(&Kind::PROVISIONING_REQUEST, &self.request)).unwrap();
        self.api.get(&path).await.unwrap()
    }

    /// Waits until the check is in another state than these, and returns it.
    async fn check_after(&self, bellows: &mut Process, earlier: &[Check]) -> Check {
        let what = format!("an answer to {}", self.request);
        expect(bellows, &what, async || !earlier.contains(&check(&self.read_request().await)))
            .await;
        check(&self.read_request().await)
    }
}

/// With the node selector of its flavor.
fn pod(name: &str, cpu: &str) -> Value {
    objects::pod(name, cpu, "1Gi").with(json!({"spec": {"nodeSelector": {"pool": "small"}}}))
}

#[tokio::test]
async fn workloads_are_admitted_once_their_nodes_are_ready() {
    let cluster = Cluster::start().await;
    let api = cluster.api();
    api.define(&Kind::PROVISIONING_REQUEST, "Namespaced").await.unwrap();
    api.define(&WORKLOAD, "Namespaced").await.unwrap();
    let mut bellows =
        chart::install(&cluster.plane, json!({"enable-provisioning-requests": true})).await;
    let waiting = [Check::Unanswered, Check::Pending(String::new())];

    let train = Workload::new(api, "train", &[("driver", 1, "3"), ("workers", 2, "1900m")]).await;
    train.create_templates().await;
    train.create_request().await;
    assert_eq!(train.check_after(&mut bellows, &waiting).await, Check::Ready);
    assert_eq!(cluster.nodes().await.len(), 2);

    // Older releases of Kueue create the request first.
    let tune = Workload::new(api, "tune", &[("main", 1, "3")]).await;
    tune.create_request().await;
    assert_eq!(tune.check_after(&mut bellows, &[Check::Unanswered]).await, waiting[1]);
    tune.create_templates().await;
    assert_eq!(tune.check_after(&mut bellows, &waiting).await, Check::Ready);
    let nodes = cluster.nodes().await;
    assert_eq!(nodes.len(), 3, "the first booking is not given to the second");

    let huge = Workload::new(api, "huge", &[("small", 2, "3"), ("large", 1, "100")]).await;
    huge.create_templates().await;
    huge.create_request().await;
    let refusal = huge.check_after(&mut bellows, &waiting).await;
    let why = "2 of its 3 pods could get room, and no more: small: insufficient cpu";
    assert_eq!(refusal, Check::Pending(why.to_owned()));
    let_scans_pass().await;
    assert_eq!(cluster.nodes().await, nodes, "bookings keep their nodes, and a refusal buys none");

    // The large pods go first, so that the scheduler does not spread the small ones in their way.
    tune.create_pods().await;
    train.create_pods().await;
    cluster.wait_for_serving(&mut bellows, 4).await;
    for workload in [&train, &tune] {
        // Kueue passes over the end of a booking once the workload is admitted.
        workload.check_after(&mut bellows, &[Check::Ready]).await;
        let request = workload.read_request().await;
        assert_eq!(condition(&request, "BookingExpired")["reason"], "CapacityBookingConsumed");
        assert_eq!(condition(&request, "Provisioned")["reason"], "CapacityIsProvisioned");
        assert_eq!(*condition(&request, "Failed"), Value::Null);
    }
    let_scans_pass().await;
    assert_eq!(cluster.nodes().await, nodes);
    let log = bellows.log();
    assert!(log.matches("scaling up ").count() == 2 && !log.contains(MISSING), "{log}");
}
