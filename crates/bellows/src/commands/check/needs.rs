//! The rights in Kubernetes that a configuration needs, and what is lost without each.

use bellows_cluster::Right;
use bellows_core::Kind;
use bellows_core::cluster::Watch;
use bellows_descheduler::Policy;
use bellows_planner::{Expander, PRIORITY_CONFIG_MAP};
use bellows_scheduling::Snapshot;

use crate::config::{Config, Loaded};

const NODE_METRICS: Kind =
    Kind { group: "metrics.k8s.io", version: "v1beta1", name: "NodeMetrics", plural: "nodes" };
const POD_METRICS: Kind = Kind { name: "PodMetrics", plural: "pods", ..NODE_METRICS };

/// Rights on one resource that serve one purpose.
pub struct Need {
    pub kind: &'static Kind,
    verbs: &'static [&'static str],
    subresource: &'static str,
    only: Option<(String, String)>,
    /// What is lost without them. `None` if Bellows cannot do its job.
    pub if_missing: Option<&'static str>,
    /// Whether the user asked for this kind, and should be told if the cluster does not serve it.
    pub is_asked_for: bool,
}

impl Need {
    fn to(verbs: &'static [&'static str], kind: &'static Kind) -> Self {
        Self { kind, verbs, subresource: "", only: None, if_missing: None, is_asked_for: false }
    }

    fn to_watch(kind: &'static Kind) -> Self {
        Self { if_missing: kind.if_unreadable(), ..Self::to(&["list", "watch"], kind) }
    }

    fn subresource(self, subresource: &'static str) -> Self {
        Self { subresource, ..self }
    }

    fn named(self, namespace: &str, name: &str) -> Self {
        Self { only: Some((namespace.to_owned(), name.to_owned())), ..self }
    }

    fn or_else(self, loss: &'static str) -> Self {
        Self { if_missing: Some(loss), ..self }
    }

    fn asked_for(self) -> Self {
        Self { is_asked_for: true, ..self }
    }

    pub fn rights(&self) -> Vec<Right> {
        let Self { kind, subresource, only, .. } = self;
        self.verbs
            .iter()
            .map(|verb| Right { verb, kind, subresource, only: only.clone() })
            .collect()
    }
}

pub fn of(config: &Config, loaded: Loaded) -> Vec<Need> {
    let Loaded { profiles, filters, policy, .. } = loaded;
    let mut needs = reads(config, &Snapshot::new(profiles, filters), policy.as_ref());
    if !config.controller.dry_run {
        needs.extend(writes(config, policy.is_some()));
        needs.extend(writes_for_demands(config));
    } else if config.reporting.write_status {
        let (namespace, name) = (&config.reporting.namespace, &config.reporting.status_name);
        let status = Need::to(&["get"], &Kind::CONFIG_MAP).named(namespace, name);
        needs.push(status.or_else("a dry run starts without the saved timers and backoffs"));
    }
    needs
}

fn reads(config: &Config, snapshot: &Snapshot, policy: Option<&Policy>) -> Vec<Need> {
    let planner = &config.controller.planner;
    let mut kinds = snapshot.watches();
    policy.iter().for_each(|policy| policy.add_watches(&mut kinds));
    let to_watch = |kind| {
        let is_required = policy.is_some() && !Watch::for_descheduling(kind).optional;
        let need = Need::to_watch(kind);
        Need { if_missing: need.if_missing.filter(|_| !is_required), ..need }
    };
    let mut needs: Vec<_> = kinds.into_iter().map(to_watch).collect();
    needs.extend(planner.watches().into_iter().map(|kind| Need::to_watch(kind).asked_for()));
    if planner.scale_up.expanders.contains(Expander::Priority) {
        let namespace = &config.controller.namespace;
        needs.push(Need::to_watch(&Kind::CONFIG_MAP).named(namespace, PRIORITY_CONFIG_MAP));
    }
    let unmeasured = "the descheduling plugins that go by real usage evict nothing";
    if policy.is_some_and(|policy| policy.usage_needs().metrics_api) {
        let list = |kind| Need::to(&["list"], kind).or_else(unmeasured).asked_for();
        needs.extend([list(&NODE_METRICS), list(&POD_METRICS)]);
    }
    if let Some(token) = policy.and_then(|policy| policy.prometheus()?.token.as_ref()) {
        let secret = Need::to(&["get"], &Kind::SECRET).named(&token.namespace, &token.name);
        needs.push(secret.or_else(unmeasured));
    }
    needs
}

/// The writes, with the reads that only they depend on.
fn writes(config: &Config, deschedules: bool) -> Vec<Need> {
    let Config { controller, election, reporting, .. } = config;
    let mut needs = vec![
        Need::to(&["get", "update"], &Kind::NODE),
        Need::to(&["create"], &Kind::POD).subresource("eviction"),
        Need::to(&["get"], &Kind::POD).or_else("a drain pauses at a pod that has gone already"),
        Need::to(&["update"], &Kind::POD).subresource("status").or_else(
            "with an old etcd, a drain in a large cluster may wait for a list of all pods",
        ),
        Need::to(&["create"], &Kind::EVENT).or_else("no events are recorded"),
    ];
    if !controller.planner.scale_down.enabled && !deschedules {
        needs.retain(|need| need.subresource != "eviction");
        needs[0].if_missing = Some("the taints of an earlier scale-down stay");
    }
    if controller.planner.surge.enabled {
        needs.push(Need::to(&["update"], &Kind::POD).or_else("no pod surges"));
    }
    if controller.planner.scale_up.expanders.contains(Expander::Priority) {
        let priorities =
            Need::to(&["get"], &Kind::CONFIG_MAP).named(&controller.namespace, PRIORITY_CONFIG_MAP);
        needs.push(priorities.or_else("`kubectl describe` shows no events about the priorities"));
    }
    let own =
        |kind, namespace, name| Need::to(&["get", "create", "update"], kind).named(namespace, name);
    if election.enabled {
        needs.push(own(&Kind::LEASE, &election.lease.namespace, &election.lease.name));
    }
    if reporting.write_status {
        let status = own(&Kind::CONFIG_MAP, &reporting.namespace, &reporting.status_name);
        needs
            .push(status.or_else("there is no status, and no timer or backoff survives a restart"));
    }
    needs
}

fn writes_for_demands(config: &Config) -> Vec<Need> {
    let demand = &config.controller.planner.demand;
    let status = |kind, loss| Need::to(&["patch"], kind).subresource("status").or_else(loss);
    let mut needs = Vec::new();
    if demand.requests {
        let kind = &Kind::PROVISIONING_REQUEST;
        needs.push(status(kind, "ProvisioningRequests get no answer"));
        needs.push(Need::to(&["delete"], kind).or_else("old ProvisioningRequests stay"));
    }
    if demand.buffer_controller || demand.buffer_injection {
        needs.push(status(&Kind::CAPACITY_BUFFER, "CapacityBuffers get no status"));
    }
    if demand.buffer_controller {
        let loss = "a CapacityBuffer with a scalableRef may get no PodTemplate";
        needs.push(Need::to(&["get", "create", "update"], &Kind::POD_TEMPLATE).or_else(loss));
        let workloads = [
            &Kind::DEPLOYMENT,
            &Kind::REPLICA_SET,
            &Kind::STATEFUL_SET,
            &Kind::REPLICATION_CONTROLLER,
        ];
        needs.extend(workloads.map(|kind| Need::to(&["get"], kind).or_else(loss)));
    }
    if demand.quotas {
        needs.push(status(&Kind::CAPACITY_QUOTA, "CapacityQuotas get no status"));
    }
    needs
}
