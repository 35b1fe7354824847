//! Takes a closer look at parts of a plan, for people. The controller never does.

use std::sync::Arc;

use bellows_core::{Pod, Uid};
use bellows_scheduling::{Availability, Mismatch, NodeId, Placer, Snapshot};
use rustc_hash::FxHashSet;

use crate::cluster_state::{ClusterState, GroupState};
use crate::input::Input;
use crate::plan::{Diagnosis, Fit, GroupDiagnosis, GroupFit, Obstacle, Plan, ScaleUpStatus};
use crate::provisioning::Orders;
use crate::state::{Decision, PlannerState};
use crate::{disruption, objections};

/// What to look at.
#[derive(Debug, Clone, Default)]
pub struct Questions {
    /// Nodes, for what keeps each.
    pub nodes: Vec<NodeId>,
    /// Pending pods, for how each would fit each group.
    pub pods: FxHashSet<Uid>,
}

impl Questions {
    /// Every node and every pending pod.
    pub fn everything(snapshot: &Snapshot) -> Self {
        let pods = snapshot.unbound_pods().map(|pod| pod.uid).collect();
        Self { nodes: snapshot.nodes().collect(), pods }
    }
}

/// Runs the planner's checks without stopping at the first that fails. `plan` must have been made
/// from the same snapshot, state and input.
pub fn diagnose(
    snapshot: &mut Snapshot,
    state: &PlannerState,
    input: &Input<'_>,
    plan: &Plan,
    questions: &Questions,
) -> Diagnosis {
    let (scale_ups, held) = (plan.growth().to_vec(), plan.held.clone());
    let scratch = Plan { time: input.now, scale_ups, held, ..Plan::default() };
    let mut decision = Decision { plan: scratch, observed: state.clone(), intents: Vec::new() };
    let cluster = ClusterState::new(snapshot, &mut decision.observed, input, &mut decision.plan);
    let mut diagnosis = Diagnosis { groups: groups(&cluster, plan), ..Diagnosis::default() };
    if let Some(result) = plan.scale_down.as_ref().filter(|_| !questions.nodes.is_empty()) {
        diagnosis.nodes =
            disruption::diagnose(snapshot, &cluster, &mut decision, result, &questions.nodes);
    }
    let asked = plan.pending.iter().enumerate().filter(|it| !it.1.status.has_room());
    let asked: Vec<_> = asked
        .filter_map(|(at, it)| {
            Some((at, it.pods.iter().find(|pod| questions.pods.contains(&pod.uid))?))
        })
        .collect();
    if !asked.is_empty() {
        let mut placer = cluster.placer(snapshot, |_| 0);
        for (at, pod) in asked {
            let status = &plan.pending[at].status;
            let fits = fits(pod, status, &mut placer, &cluster, &diagnosis.groups);
            diagnosis.pending.insert(at, fits);
        }
    }
    diagnosis
}

fn groups(cluster: &ClusterState<'_>, plan: &Plan) -> Vec<GroupDiagnosis> {
    let mut orders = Orders::new(cluster);
    for scale_up in &plan.scale_ups {
        if let Some(index) = cluster.input.cloud.position(&scale_up.group) {
            orders.add(index, scale_up.count);
        }
    }
    let diagnose = |index: usize| GroupDiagnosis {
        obstacles: objections::all(|mut it| orders.check_step(index, &mut it)).0,
        next_node: cluster.groups[index]
            .template
            .as_ref()
            .map(|it| (it.node.clone(), it.free.clone())),
        members: cluster.members_of(index).map(|it| it.node.name.clone()).collect(),
    };
    (0..cluster.groups.len()).map(diagnose).collect()
}

/// How a pod would fit each group, the nearest miss first.
fn fits(
    pod: &Arc<Pod>,
    status: &ScaleUpStatus,
    placer: &mut Placer<'_>,
    cluster: &ClusterState<'_>,
    groups: &[GroupDiagnosis],
) -> Vec<GroupFit> {
    let query = placer.request(pod).query;
    let try_group = |(index, group): (usize, &GroupState<'_>)| {
        let fit = group.template.as_ref().map(|template| {
            let start = placer.checkpoint();
            let at = template.open(placer, Availability::New(index));
            let mismatches = placer.mismatches(&query, placer.targets()[at].id);
            placer.rollback(start);
            Fit { node: template.node.clone(), mismatches }
        });
        let obstacles = groups[index].obstacles.clone();
        let mut found = GroupFit { group: group.id().clone(), fit, obstacles };
        if let ScaleUpStatus::NoGroupHelps(planned) = status
            && let Some((_, planned)) = planned.get(index)
        {
            defer_to_plan(&mut found, planned);
        }
        found
    };
    let mut fits: Vec<_> = cluster.groups.iter().enumerate().map(try_group).collect();
    let distance = |it: &GroupFit| it.fit.as_ref().map_or(f64::INFINITY, Fit::distance);
    fits.sort_by(|a, b| {
        distance(a).total_cmp(&distance(b)).then(a.obstacles.len().cmp(&b.obstacles.len()))
    });
    fits
}

/// The plan judged the pod beside the others that it had placed, which can meet or break a rule.
fn defer_to_plan(found: &mut GroupFit, planned: &Obstacle) {
    match (planned, &mut found.fit) {
        (Obstacle::Refused(refusal), Some(Fit { mismatches, .. })) => {
            if mismatches.iter().all(|it| it.refusal != *refusal) {
                mismatches.push(Mismatch { refusal: refusal.clone(), gap: None });
            }
        }
        (_, fit) => {
            fit.iter_mut().for_each(|it| it.mismatches.clear());
            if !found.obstacles.contains(planned) {
                found.obstacles.insert(0, planned.clone());
            }
        }
    }
}
