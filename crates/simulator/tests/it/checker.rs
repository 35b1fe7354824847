//! The checker can fail: each test breaks a rule on purpose, in a run that is otherwise safe.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bellows_controller::{Controller, DeschedulingSettings};
use bellows_core::cluster::{
    Cluster, ClusterError, Event, Evicted, EvictionOptions, NodeEdit, PodEdit, Status, Watch, Write,
};
use bellows_core::demand::Meta;
use bellows_core::pod::Detail;
use bellows_core::provider::{
    CloudProvider, GroupId, GroupListing, InstanceRef, ProviderError, Template,
};
use bellows_core::{Change, Node, Object, Pod, PodClass, Uid};
use bellows_descheduler::Policy;
use bellows_planner::{Amount, NodeBudget, RemovalReason, RepairCondition, Window};
use bellows_simulator::{Rule, Simulation};
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::support::{
    INTERRUPTION_TAINT, Run, minutes, replace_for_any_reason, serve_batch, simulation, window,
};

/// A cluster that shows the controller other pods than it has, or ignores some edits.
struct Lying {
    cluster: Arc<dyn Cluster>,
    disguise: fn(&mut PodClass) -> bool,
    keeps_taints: bool,
}

fn shown(pod: &Pod, disguise: fn(&mut PodClass) -> bool) -> Option<Arc<Pod>> {
    let mut class = PodClass::clone(&pod.class);
    disguise(&mut class).then(|| Arc::new(Pod { class: class.intern(), ..pod.clone() }))
}

#[async_trait]
impl Cluster for Lying {
    fn watch(&self, watches: Vec<Watch>, detail: Detail) -> BoxStream<'static, Vec<Change>> {
        let disguise = self.disguise;
        let alter = move |change| match change {
            Change::Upsert(Object::Pod(pod)) => {
                shown(&pod, disguise).map(Object::Pod).map(Change::Upsert)
            }
            other => Some(other),
        };
        let changes = self.cluster.watch(watches, detail);
        changes.map(move |batch| batch.into_iter().filter_map(alter).collect()).boxed()
    }

    async fn sync(&self, kinds: &[&'static bellows_core::Kind]) -> Result<(), ClusterError> {
        self.cluster.sync(kinds).await
    }

    async fn write(&self, object: &Meta, write: &Write) -> Result<(), ClusterError> {
        self.cluster.write(object, write).await
    }

    async fn edit_node(
        &self,
        name: &str,
        uid: Uid,
        edit: NodeEdit,
    ) -> Result<Arc<Node>, ClusterError> {
        if self.keeps_taints && matches!(edit, NodeEdit::StopDrain { .. }) {
            return self.cluster.node(name).await;
        }
        self.cluster.edit_node(name, uid, edit).await
    }

    async fn edit_pod(&self, pod: &Pod, edit: PodEdit) -> Result<(), ClusterError> {
        if self.keeps_taints && edit == PodEdit::Reattach {
            return Ok(());
        }
        self.cluster.edit_pod(pod, edit).await
    }

    async fn node(&self, name: &str) -> Result<Arc<Node>, ClusterError> {
        self.cluster.node(name).await
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Arc<Pod>>, ClusterError> {
        let pods = self.cluster.pods_on(node).await?;
        Ok(pods.iter().filter_map(|pod| shown(pod, self.disguise)).collect())
    }

    async fn evict(&self, pod: &Pod, options: &EvictionOptions) -> Result<Evicted, ClusterError> {
        self.cluster.evict(pod, options).await
    }

    fn record(&self, _: Event) {}

    async fn load_status(&self) -> Result<Option<Status>, ClusterError> {
        self.cluster.load_status().await
    }

    async fn save_status(&self, status: &Status) -> Result<(), ClusterError> {
        self.cluster.save_status(status).await
    }
}

pub fn disguise_pods(disguise: fn(&mut PodClass) -> bool) -> impl Fn(&mut Controller) {
    move |it| {
        it.cluster = Arc::new(Lying { cluster: it.cluster.clone(), disguise, keeps_taints: false })
    }
}

/// A provider that sends each increase twice.
pub struct Stuttering(pub Arc<dyn CloudProvider>);

#[async_trait]
impl CloudProvider for Stuttering {
    async fn groups(&self) -> Result<GroupListing, ProviderError> {
        self.0.groups().await
    }

    async fn template(&self, group: &GroupId) -> Result<Option<Template>, ProviderError> {
        self.0.template(group).await
    }

    async fn increase_size(&self, group: &GroupId, delta: u32) -> Result<(), ProviderError> {
        self.0.increase_size(group, delta).await?;
        self.0.increase_size(group, delta).await
    }

    async fn decrease_target_size(&self, group: &GroupId, delta: u32) -> Result<(), ProviderError> {
        self.0.decrease_target_size(group, delta).await
    }

    async fn delete_instances(
        &self,
        group: &GroupId,
        all: &[InstanceRef],
    ) -> Result<(), ProviderError> {
        self.0.delete_instances(group, all).await
    }

    async fn hourly_price(
        &self,
        group: &GroupId,
        node: &Node,
    ) -> Result<Option<f64>, ProviderError> {
        self.0.hourly_price(group, node).await
    }
}

#[track_caller]
pub fn assert_caught(
    simulation: &Simulation,
    rule: Rule,
    words: &str,
    sabotage: impl Fn(&mut Controller),
) {
    Run::of(simulation);
    let report = simulation.run_with(sabotage).expect("a simulation within limits");
    let caught = report.violations.iter().any(|it| it.rule == rule && it.text.contains(words));
    assert!(caught, "{report:#}");
    // Only sabotage gives a violation, so no stored report can pin these keys.
    let json = &serde_json::json!(report)["violations"][0];
    assert!(
        json["at"].is_number() && json["rule"].is_string() && json["text"].is_string(),
        "{json}"
    );
}

fn growing() -> Simulation {
    simulation(
        "
        duration: 3m
        nodeGroups: [{name: std, SMALL}]
        workloads: [{name: web, replicas: 7, requests: {cpu: 1}}]",
    )
}

fn shrinking(fields: &str, faults: &str) -> Simulation {
    simulation(&format!(
        "
        duration: 12m
        nodeGroups: [{{name: old, SMALL, size: 1, labels: {{pool: old}}}}, {{name: new, SMALL, min: 1}}]
        workloads: [{{name: web, replicas: 1, requests: {{cpu: 1}}, startOn: [old], {fields}}}]
        faults: [{faults}]"
    ))
}

#[test]
fn a_deletion_under_a_hidden_pod() {
    assert_caught(&shrinking("", ""), Rule::Deletion, "under pod", disguise_pods(|_| false));
}

#[test]
fn an_eviction_with_no_place_to_go() {
    let forget_selector = disguise_pods(|class| {
        class.placement = Default::default();
        true
    });
    let simulation = shrinking("nodeSelector: {pool: old}", "");
    assert_caught(&simulation, Rule::Eviction, "fits on no other node", forget_selector);
}

#[test]
fn an_eviction_of_a_protected_pod() {
    assert_caught(&shrinking("localStorage: true", ""), Rule::Eviction, "keeps data", |it| {
        it.settings.planner.scale_down.skip_local_storage = false;
    });
}

#[test]
fn an_eviction_of_what_is_not_understood() {
    let pretend = disguise_pods(|class| {
        class.not_understood = None;
        true
    });
    assert_caught(&shrinking("notUnderstood: true", ""), Rule::NotUnderstood, "evicted", pretend);
}

/// A policy that evicts every pod which it may.
fn retiring(node_fit: bool) -> Option<DeschedulingSettings> {
    let text = format!(
        "{{apiVersion: descheduler/v1alpha2, kind: DeschedulerPolicy, profiles: [{{name: old, \
         pluginConfig: [{{name: DefaultEvictor, args: {{nodeFit: {node_fit}}}}}, \
         {{name: PodLifeTime, args: {{maxPodLifeTimeSeconds: 30}}}}], \
         plugins: {{deschedule: {{enabled: [PodLifeTime]}}}}}}]}}"
    );
    let policy = Policy::parse("policy.yaml", &text).expect("a valid policy");
    Some(DeschedulingSettings { policy, interval: minutes(1), usage: None })
}

#[test]
fn a_descheduling_with_no_place_to_go() {
    let stuck = shrinking("nodeSelector: {pool: old}", "");
    let careless = Simulation { descheduling: retiring(false), ..stuck.clone() };
    assert!(Run::of(&careless).evictions() > 0, "only nodeFit asks for a place");
    let careful = Simulation { descheduling: retiring(true), ..stuck };
    assert_caught(&careful, Rule::Eviction, "has nodeFit", |it| it.descheduling = retiring(false));
}

#[test]
fn a_descheduling_of_a_pinned_pod() {
    let pinned = "annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}";
    for (fields, rule) in [(pinned, Rule::Eviction), ("notUnderstood: true", Rule::NotUnderstood)] {
        let unpin = disguise_pods(|class| {
            (class.annotations, class.not_understood) = Default::default();
            true
        });
        let simulation = Simulation { descheduling: retiring(false), ..shrinking(fields, "") };
        assert_caught(&simulation, rule, "was descheduled", unpin);
    }
}

#[test]
fn a_crossed_limit() {
    let forget_limits = |it: &mut Controller| it.settings.planner.limits = Default::default();
    let mut simulation = growing();
    simulation.settings.planner.limits.max_nodes = 1;
    assert_caught(&simulation, Rule::Limits, "maximum of --max-nodes-total", forget_limits);
    let mut simulation = shrinking("", "");
    simulation.settings.planner.limits.cores = 8..=100;
    assert_caught(&simulation, Rule::Limits, "minimum of --cores-total", forget_limits);
}

#[test]
fn a_repeated_increase() {
    assert_caught(&growing(), Rule::Purchase, "2 on their way", |it| {
        it.provider.cloud = Arc::new(Stuttering(it.provider.cloud.clone()));
    });
}

#[test]
fn a_repeated_replacement() {
    let mut simulation = simulation(
        "
        duration: 15m
        nodeGroups: [{name: dear, SMALL, price: 9, size: 1}, {name: cheap, SMALL, price: 1}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 3}, startOn: [dear]}]",
    );
    simulation.settings.planner.consolidation.enabled = true;
    assert_caught(&simulation, Rule::Purchase, "1 on their way", |it| {
        it.provider.cloud = Arc::new(Stuttering(it.provider.cloud.clone()));
    });
}

/// Beside the controller, calls the cloud once after so many seconds.
fn meddle<F: Future<Output: Send> + Send + 'static>(
    seconds: u64,
    call: fn(Arc<dyn CloudProvider>) -> F,
) -> impl Fn(&mut Controller) {
    move |it| {
        let cloud = it.provider.cloud.clone();
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            call(cloud).await;
        });
    }
}

#[test]
fn a_second_purchase_for_pods_that_were_bound_unseen() {
    let simulation = simulation(
        "
        duration: 3m
        nodeGroups: [{name: std, SMALL}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 3}}]
        faults: [{kind: SilentWatch, watch: pods, at: 30s}]",
    );
    let buy = meddle(100, |cloud| async move { cloud.increase_size(&"std".into(), 1).await });
    assert_caught(&simulation, Rule::Purchase, "1 more of std", buy);
}

#[test]
fn a_purchase_that_nothing_tells_of_is_excused_only_without_saved_state() {
    let mut simulation = simulation(
        "
        duration: 1m
        nodeGroups: [{name: std, SMALL}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 3}}]
        faults: [{kind: LaggingReads, delay: 2m}, {kind: Kill, at: 20s}]",
    );
    let is_blamed = |simulation: &Simulation| {
        let report = simulation
            .run_with(|it| it.settings.write_status = false)
            .expect("a simulation within limits");
        assert_eq!(report.summary.nodes_bought, 2);
        report.violations.iter().any(|it| it.rule == Rule::Purchase)
    };
    assert!(is_blamed(&simulation));
    simulation.settings.write_status = false;
    assert!(!is_blamed(&simulation));
}

#[test]
fn a_deletion_of_an_instance_that_registered_unseen() {
    let simulation = simulation(
        "
        duration: 3m
        nodeGroups: [{name: std, SMALL}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 3}}]
        faults: [{kind: SilentWatch, watch: nodes, at: 30s}]",
    );
    let delete = meddle(80, |cloud| async move {
        let instance = InstanceRef { id: "simulated://std-1".into(), node: None };
        cloud.delete_instances(&"std".into(), &[instance]).await
    });
    assert_caught(&simulation, Rule::Deletion, "under pod", delete);
}

#[test]
fn an_eviction_toward_room_that_was_taken_unseen() {
    for fault in ["SilentWatch", "LateWatch, delay: 5m"] {
        let simulation = simulation(&format!(
            "
            duration: 2m
            nodeGroups: [{{name: old, SMALL, size: 1}}, {{name: new, SMALL, min: 1}}]
            workloads:
              - {{name: web, replicas: 1, requests: {{cpu: 2}}, startOn: [old]}}
              - {{name: filler, requests: {{cpu: 3}}, changes: [{{at: 40s, replicas: 1}}]}}
            faults: [{{kind: {fault}, watch: pods, at: 30s}}]"
        ));
        assert_caught(&simulation, Rule::Eviction, "fits on no other node", |it| {
            let cluster = it.cluster.clone();
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_secs(50)).await;
                let pods = cluster.pods_on("old-1").await?;
                cluster.evict(&pods[0], &EvictionOptions::default()).await
            });
        });
    }
}

fn idle() -> Simulation {
    simulation(
        "
        duration: 12m
        nodeGroups: [{name: std, SMALL, size: 3}]",
    )
}

#[test]
fn a_drain_beyond_a_node_budget() {
    for groups in [vec![], vec!["std".parse().expect("a pattern")]] {
        let mut simulation = idle();
        let budget = NodeBudget { nodes: Amount::Percent(10), groups, reasons: Vec::new() };
        simulation.settings.planner.disruption.budgets.push(budget);
        assert_caught(&simulation, Rule::Disruption, "beyond a node budget", |it| {
            it.settings.planner.disruption.budgets.clear();
        });
    }
}

#[test]
fn a_drain_outside_the_windows() {
    let mut simulation = Simulation { rest: Some(minutes(11)), ..idle() };
    simulation.settings.planner.disruption.windows.push(window(false, 5, 60));
    assert_caught(&simulation, Rule::Disruption, "outside the maintenance windows", |it| {
        it.settings.planner.disruption.windows.clear();
    });
}

#[test]
fn only_the_age_rule_that_the_user_set_may_go_on_for_ever() {
    let mut simulation = simulation(
        "
        duration: 1m
        nodeGroups: [{name: std, SMALL, size: 1}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 3}, startOn: [std]}]",
    );
    simulation.rest = Some(minutes(12));
    let planner = &mut simulation.settings.planner;
    (planner.consolidation.enabled, planner.consolidation.max_node_age) = (true, Some(minutes(3)));
    (planner.group_defaults.unneeded_time, planner.scale_down.delay_after_add) =
        (minutes(1), minutes(1));
    assert!(Run::of(&simulation).0.summary.nodes_removed > 5);
    simulation.settings.planner.consolidation.max_node_age = None;
    assert_caught(&simulation, Rule::Rest, "never came to rest", |it| {
        it.settings.planner.consolidation.max_node_age = Some(minutes(3));
    });
}

#[test]
fn a_retry_that_backs_off_may_go_on_for_ever() {
    let mut simulation = simulation(
        "
        duration: 1m
        nodeGroups: [{name: std, SMALL}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 1}}]
        faults: [{kind: Stockout}]",
    );
    simulation.rest = Some(minutes(4));
    let health = &mut simulation.settings.planner.health;
    (health.initial_backoff, health.max_backoff) = (minutes(1), minutes(2));
    assert!(Run::of(&simulation).bought().len() > 10);
}

#[test]
fn a_pod_left_pending() {
    let simulation = Simulation { rest: Some(minutes(2)), ..growing() };
    assert_caught(&simulation, Rule::Rest, "stays pending", disguise_pods(|_| false));
}

#[test]
fn a_node_left_idle() {
    let simulation =
        Simulation { rest: Some(minutes(11)), ..shrinking("changes: [{at: 1m, replicas: 0}]", "") };
    assert_caught(&simulation, Rule::Rest, "runs nothing", |it| {
        it.settings.planner.scale_down.enabled = false
    });
}

#[test]
fn a_cluster_that_never_rests() {
    let mut simulation = simulation(
        "
        duration: 1m
        nodeGroups: [{name: std, SMALL}]
        workloads: [{name: web, replicas: 1, requests: {cpu: 1}}]
        faults: [{kind: Stockout}]",
    );
    simulation.rest = Some(minutes(4));
    assert_caught(&simulation, Rule::Rest, "never came to rest", |it| {
        let health = &mut it.settings.planner.health;
        (health.initial_backoff, health.max_backoff) = (minutes(1), minutes(1));
    });
}

#[test]
fn a_taint_left_behind() {
    let simulation = shrinking("stopTime: 5m, gracePeriod: 5m", "{kind: Restart, at: 11m}");
    assert_caught(&simulation, Rule::Leader, "left its taint", |it| {
        it.cluster =
            Arc::new(Lying { cluster: it.cluster.clone(), disguise: |_| true, keeps_taints: true });
    });
}

#[test]
fn a_write_that_outlives_its_process() {
    assert_caught(&shrinking("", "{kind: Kill, at: 1m}"), Rule::Leader, "lost the lead", |it| {
        let cloud = it.provider.cloud.clone();
        tokio::spawn(async move {
            tokio::time::sleep(minutes(2)).await;
            cloud.decrease_target_size(&"old".into(), 0).await
        });
    });
}

fn batch(fields: &str, rest: &str) -> Simulation {
    let mut simulation = simulation(&format!(
        "
        duration: 3m
        nodeGroups: [{{name: std, SMALL, min: 1, max: 3}}]
        workloads: [{{name: job, replicas: 4, requests: {{cpu: 3}}, {fields}}}]
        {rest}"
    ));
    serve_batch(&mut simulation.settings.planner);
    simulation
}

fn forget_gangs() -> impl Fn(&mut Controller) {
    disguise_pods(|class| {
        class.gang = None;
        true
    })
}

#[test]
fn a_purchase_beyond_a_quota() {
    let simulation = batch("", "quotas: [{name: all, limits: {nodes: 2}}]");
    assert_caught(&simulation, Rule::Limits, "CapacityQuota", |it| {
        it.settings.planner.demand.quotas = false
    });
}

#[test]
fn a_purchase_for_part_of_a_gang() {
    assert_caught(&batch("gang: {minimum: 4}", ""), Rule::Purchase, "at most 0", forget_gangs());
}

#[test]
fn an_eviction_from_a_gang() {
    let simulation = simulation(
        "
        duration: 12m
        nodeGroups: [{name: std, SMALL, size: 2}]
        workloads: [{name: train, replicas: 2, requests: {cpu: 1}, startOn: [std], gang: {minimum: 2}}]",
    );
    assert_caught(&simulation, Rule::Eviction, "runs in a gang", forget_gangs());
}

#[test]
fn a_request_that_is_provisioned_without_room() {
    let mut simulation = simulation(
        "
        duration: 1m
        nodeGroups: [{name: std, SMALL, min: 1}]
        workloads:
          - {name: web, replicas: 1, requests: {cpu: 3}, startOn: [std]}
          - {name: job, replicas: 1, requests: {cpu: 3}, provisioningRequest: {class: CheckCapacity}}",
    );
    serve_batch(&mut simulation.settings.planner);
    assert_caught(&simulation, Rule::Status, "lack the room", disguise_pods(|_| false));
}

#[test]
fn a_buffer_that_is_left_without_room() {
    let mut simulation = simulation(
        "
        duration: 1m
        nodeGroups: [{name: std, SMALL}]
        buffers: [{name: spare, requests: {cpu: 3}, replicas: 2}]",
    );
    serve_batch(&mut simulation.settings.planner);
    simulation.rest = Some(minutes(3));
    assert_caught(&simulation, Rule::Rest, "room for 0 of 2", |it| {
        it.settings.planner.demand.buffer_injection = false
    });
}

fn replacing(workload: &str, faults: &str) -> Simulation {
    let mut simulation = simulation(&format!(
        "
        duration: 6m
        nodeGroups: [{{name: std, SMALL, size: 2}}]
        workloads: [{{name: web, replicas: 2, requests: {{cpu: 3}}, startOn: [std], {workload}}}]
        faults: [{faults}]"
    ));
    replace_for_any_reason(&mut simulation.settings.planner);
    simulation.rest = Some(minutes(12));
    simulation
}

const SURGES: &str = "annotations: {bellows/surge: 'true'}";

#[test]
fn a_drain_outside_the_window_of_its_reason() {
    let mut simulation = replacing("", "{kind: Drift}");
    let closed = Window { reasons: vec![RemovalReason::Drifted], ..window(false, 0, 5) };
    simulation.settings.planner.disruption.windows.push(closed);
    assert_caught(&simulation, Rule::Disruption, "windows", |it| {
        it.settings.planner.disruption.windows[0].reasons = vec![RemovalReason::Empty];
    });
}

#[test]
fn a_repair_before_its_time() {
    let simulation = replacing("", "{kind: NodeCondition, condition: KernelDeadlock}");
    assert_caught(&simulation, Rule::Disruption, "a reason that it does not have", |it| {
        it.settings.planner.repair[0].lasting = Duration::ZERO;
    });
}

#[test]
fn a_repair_in_an_epidemic() {
    let faults = "{kind: NodeCondition, condition: KernelDeadlock}, {kind: NodeCondition, condition: Slow, nodes: 2}";
    let mut simulation = replacing("", faults);
    let rules = &mut simulation.settings.planner.repair;
    rules.push(RepairCondition { kind: "Slow".to_owned(), ..rules[0].clone() });
    assert_caught(&simulation, Rule::Disruption, "epidemic", |it| {
        it.settings.planner.repair.truncate(1)
    });
}

#[test]
fn a_drifted_node_that_stays() {
    let simulation = replacing("", "{kind: Drift}");
    assert_caught(&simulation, Rule::Rest, "to go as drifted", |it| {
        it.settings.planner.drift = false
    });
}

#[test]
fn two_successors_for_one_interruption() {
    let simulation =
        replacing("", &format!("{{kind: Interruption, delay: 2m, taint: {INTERRUPTION_TAINT}}}"));
    assert_caught(&simulation, Rule::Purchase, "at most 1", |it| {
        it.provider.cloud = Arc::new(Stuttering(it.provider.cloud.clone()));
    });
}

#[test]
fn an_early_eviction_from_an_interrupted_node_with_no_place() {
    let simulation =
        replacing("", &format!("{{kind: Interruption, delay: 2m, taint: {INTERRUPTION_TAINT}}}"));
    assert_caught(&simulation, Rule::Eviction, "fits on no other node", |it| {
        it.settings.planner.interruption.notice_period = Duration::from_secs(60);
    });
}

#[test]
fn an_eviction_with_no_surge() {
    let simulation = replacing(SURGES, "{kind: ReplaceRequest}");
    assert_caught(&simulation, Rule::Surge, "before its successor", |it| {
        it.settings.planner.surge.enabled = false
    });
}

#[test]
fn a_pod_that_is_left_detached() {
    let simulation = replacing(&format!("{SURGES}, neverReadyFrom: 1s"), "{kind: ReplaceRequest}");
    assert_caught(&simulation, Rule::Surge, "left detached", |it| {
        it.cluster =
            Arc::new(Lying { cluster: it.cluster.clone(), disguise: |_| true, keeps_taints: true });
    });
}
