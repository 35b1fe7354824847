//! The state of each node, each group and the cluster, as one plan sees it.

mod devices;
pub(crate) mod eligibility;
mod gangs;
mod health;
mod instances;
mod interruptions;
mod learning;
mod limits;
mod members;
mod prices;
mod priorities;
mod queues;
mod quotas;
mod readiness;
mod report;
mod room;
mod similar;
mod templates;

use std::rc::Rc;
use std::sync::Arc;

use bellows_core::demand::CapacityQuota;
use bellows_core::provider::GroupId;
use bellows_core::{Sym, Time};
use bellows_scheduling::Snapshot;
use rustc_hash::FxHashSet;

pub(crate) use devices::capacity_with_devices;
pub(crate) use gangs::{Gang, Gangs};
pub(crate) use limits::{MAX_NODES_FLAG, Usage};
pub(crate) use members::{Member, check_removable, is_removable};
pub(crate) use prices::ResourceWeights;
pub use priorities::PRIORITY_CONFIG_MAP;
pub(crate) use readiness::NodeState;
pub(crate) use room::is_ready;
pub(crate) use templates::NodeTemplate;

use crate::input::{Group, Input};
use crate::plan::{BackoffReport, NodeCounts, Notice, Plan, Price, ScaleUp, UnremovableReason};
use crate::settings::GroupSettings;
use crate::state::{Coming, PlannerState};

pub(crate) struct ClusterState<'a> {
    pub(crate) input: &'a Input<'a>,
    /// Every real node.
    pub(crate) members: Vec<Member<'a>>,
    pub(crate) groups: Vec<GroupState<'a>>,
    /// What was on its way in the groups that are no longer listed.
    unlisted: Vec<Coming>,
    pub(crate) gangs: Gangs,
    quotas: Rc<[Arc<CapacityQuota>]>,
    pub(crate) healthy: bool,
    /// How many pods are running or waiting to.
    pub(crate) pods: usize,
    /// What is wrong with the priority expander's ConfigMap, to report if a purchase needs it.
    pub(crate) priority_notices: Vec<Notice>,
}

pub(crate) struct GroupState<'a> {
    pub(crate) cloud: &'a Group,
    pub(crate) settings: GroupSettings,
    /// Indexes into [`ClusterState::members`].
    pub(crate) members: Vec<usize>,
    pub(crate) counts: NodeCounts,
    /// Nodes that are expected and have not registered.
    pub(crate) awaited: u32,
    /// The part of the target size that has no node, expected or not.
    pub(crate) without_node: u32,
    /// The target size, less what is leaving or will never be a node.
    pub(crate) lasting_size: u32,
    pub(crate) healthy: bool,
    /// Whether its health and the cluster's let it grow.
    pub(crate) may_grow: bool,
    /// Whether it has had an interruption lately, so that other groups are tried first.
    pub(crate) is_avoided: bool,
    pub(crate) backoff: Option<BackoffReport>,
    pub(crate) template: Option<NodeTemplate>,
    pub(crate) price: Option<Price>,
    /// By the priority expander.
    pub(crate) priority: i64,
    /// The index of the first of the groups that it is kept level with, which may be itself.
    pub(crate) similar: usize,
}

impl<'a> ClusterState<'a> {
    /// Also writes the plan's reports and cleanups.
    pub(crate) fn new(
        snapshot: &mut Snapshot,
        state: &mut PlannerState,
        input: &'a Input<'a>,
        plan: &mut Plan,
    ) -> Self {
        let mut cluster = Self::of_nodes(snapshot, state, input);
        instances::reconcile(&mut cluster, state, plan);
        templates::assign(&mut cluster, snapshot, state);
        let priorities =
            priorities::of(&cluster.groups, snapshot, input, &mut cluster.priority_notices);
        let prices = &input.settings.prices;
        for (group, priority) in cluster.groups.iter_mut().zip(priorities) {
            (group.price, group.priority) = (group.find_price(prices), priority);
            for index in &group.members {
                let member = &mut cluster.members[*index];
                (member.hourly, member.is_priced_like_its_group) =
                    group.hourly_of(&member.node, prices);
            }
        }
        similar::assign(&mut cluster.groups, input);
        cluster.unlisted = instances::of_unlisted_groups(&cluster, state);
        cluster.report(plan);
        cluster.report_quotas(plan);
        cluster
    }

    /// Nodes, their states and health, without templates, prices or unregistered instances.
    pub(crate) fn of_nodes(
        snapshot: &Snapshot,
        state: &mut PlannerState,
        input: &'a Input<'a>,
    ) -> Self {
        forget_what_is_gone(snapshot, state, input);
        let group = |(index, cloud)| GroupState::new(index, cloud, input);
        let mut groups: Vec<_> = input.cloud.groups.iter().enumerate().map(group).collect();
        let mut members = members::match_instances(snapshot, state, input);
        interruptions::find(&mut members, &mut groups, state, input);
        readiness::classify(&mut members, &groups, snapshot, state, input);
        for (index, member) in members.iter().enumerate() {
            if let Some(group) = member.group.map(|group| &mut groups[group]) {
                group.members.push(index);
                member.state.count_in(&mut group.counts);
                if member.state == NodeState::Leaving && member.counts_toward_target() {
                    group.lasting_size = group.lasting_size.saturating_sub(1);
                }
            }
        }
        let healthy = health::judge(&members, &mut groups, &input.settings.health);
        let bound: usize = members.iter().map(|it| snapshot.pods_on(it.id).len()).sum();
        let pods = (bound + snapshot.unbound_pods().count())
            .saturating_sub(snapshot.terminating_pods().count());
        let quotas = snapshot.demand().quotas.values().filter(|_| input.settings.demand.quotas);
        let (gangs, quotas) = (Gangs::new(snapshot, input), quotas.cloned().collect());
        Self {
            input,
            members,
            groups,
            unlisted: Vec::new(),
            gangs,
            quotas,
            healthy,
            pods,
            priority_notices: Vec::new(),
        }
    }

    /// All that exists or has been asked for, to hold against the cluster's maximums.
    pub(crate) fn most_usage(&self) -> Usage<'a> {
        let mut usage = self.no_usage();
        for member in self.members.iter().filter(|member| member.state != NodeState::Gone) {
            // A node may not show its GPUs, while it starts or if their driver has failed.
            // An old one may be larger than the next.
            // A young one may have yet to get the labels that a quota selects it by.
            let may_lack_labels = !self.quotas.is_empty()
                && self.input.now.since(member.node.created) < readiness::LABEL_AND_TAINT_PATIENCE;
            let may_hide_some = |it: &&NodeTemplate| {
                member.state != NodeState::Ready
                    || (may_lack_labels && learning::is_same_machine(&member.node, &it.node))
                    || (member.node.devices.len() < it.node.devices.len()
                        && learning::is_same_machine(&member.node, &it.node))
            };
            match self.template_of(member).filter(may_hide_some) {
                Some(template) => usage.add(&template.at_least(&member.node), 1),
                None => usage.add(&member.node, 1),
            }
        }
        for Coming { template, count, .. } in
            self.groups.iter().map(|it| it.coming(self.input.now)).chain(self.unlisted.clone())
        {
            match template {
                Some(node) => usage.add(&node, count.into()),
                None => usage.add_unknown(count),
            }
        }
        usage
    }

    /// Counts a plan's purchases as on their way, in case their group is never listed again.
    pub(crate) fn expect(&self, scale_ups: &[ScaleUp], state: &mut PlannerState) {
        for scale_up in scale_ups {
            let Some(index) = self.input.cloud.position(&scale_up.group) else { continue };
            let coming = state.scratch.coming.entry(scale_up.group.clone());
            coming.or_insert_with(|| self.groups[index].coming(self.input.now)).count +=
                scale_up.count;
        }
    }

    /// All that exists and is staying, to hold against the cluster's minimums.
    pub(crate) fn least_usage(&self) -> Usage<'a> {
        let mut usage = self.no_usage();
        // A node that is down and has no instance may have no machine either.
        let stays = |it: &&Member<'_>| {
            !matches!(it.state, NodeState::Leaving | NodeState::Gone)
                && (it.node.ready || it.instance.is_some())
        };
        // Nodes with one provider id are one machine.
        let mut shared = FxHashSet::default();
        let is_first = |it: &&Member<'_>| {
            it.shares_instance_with.is_none()
                || shared
                    .insert((self.input.provider.instance_key)(&it.node.provider_id).into_owned())
        };
        self.members
            .iter()
            .filter(stays)
            .filter(is_first)
            .for_each(|member| usage.add(&member.node, 1));
        usage
    }

    fn no_usage(&self) -> Usage<'a> {
        Usage::new(
            &self.input.settings.limits,
            self.input.cloud.gpu_label.as_ref(),
            quotas::QuotaUsage::new(self.quotas.clone()),
        )
    }

    pub(crate) fn template_of(&self, member: &Member<'_>) -> Option<&NodeTemplate> {
        self.groups[member.group?].template.as_ref()
    }

    pub(crate) fn members_of(&self, group: usize) -> impl Iterator<Item = &Member<'a>> + Clone {
        self.groups[group].members.iter().map(|index| &self.members[*index])
    }

    pub(crate) fn members_in(&self, state: NodeState) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(move |member| member.state == state)
    }

    /// Values devices that are wanted or scarce, as well as CPU, memory and GPUs.
    pub(crate) fn weights(&self, is_wanted: impl Fn(&Sym) -> bool) -> ResourceWeights {
        let machines =
            self.groups.iter().filter_map(|group| Some(&group.template.as_ref()?.capacity));
        ResourceWeights::for_machines(machines, is_wanted)
    }
}

impl<'a> GroupState<'a> {
    fn new(index: usize, cloud: &'a Group, input: &Input<'_>) -> Self {
        Self {
            cloud,
            settings: input.settings.group_defaults.overridden_by(&cloud.spec.options),
            members: Vec::new(),
            counts: NodeCounts::default(),
            awaited: 0,
            without_node: 0,
            lasting_size: cloud.spec.target_size,
            healthy: true,
            may_grow: true,
            is_avoided: false,
            backoff: None,
            template: None,
            price: None,
            priority: 0,
            similar: index,
        }
    }

    pub(crate) fn id(&self) -> &'a GroupId {
        &self.cloud.spec.id
    }

    /// Nodes that are on their way, registered or not.
    pub(crate) fn upcoming(&self) -> u32 {
        self.awaited + self.counts.not_started
    }

    fn coming(&self, now: Time) -> Coming {
        Coming {
            template: self.template.as_ref().map(|it| it.node.clone()),
            count: self.without_node,
            seen: now,
        }
    }

    /// Why the provider would not delete this node's instance now, if it would not.
    pub(crate) fn hold_on(&self, member: &Member<'_>) -> Result<(), UnremovableReason> {
        let hold = self.hold_on_instance(member.instance_id());
        hold.map_or(Ok(()), |why| Err(UnremovableReason::HeldByProvider(why.clone())))
    }

    fn hold_on_instance(&self, id: &Sym) -> Option<&Sym> {
        let mut holds = self.cloud.spec.holds.iter();
        holds.find(|it| it.instance.as_ref().is_none_or(|it| it == id)).map(|it| &it.why)
    }

    pub(crate) fn is_zero_or_max(&self) -> bool {
        self.cloud.spec.options.zero_or_max
    }
}

fn forget_what_is_gone(snapshot: &Snapshot, state: &mut PlannerState, input: &Input<'_>) {
    let node = |name: &Sym| snapshot.node_id(name).map(|id| snapshot.node(id));
    // A cloud that has not carried out a deletion in the time that it takes to make a node never will.
    let patience = input.settings.group_defaults.max_provision_time;
    state.deleted.retain(|name, at| {
        node(name).is_some_and(|node| node.created <= *at) && input.now.since(*at) < patience
    });
    state.failed_drains.retain(|name, _| node(name).is_some());
    state.failed_moves.forget_old(input.now);
    state.scratch.unremovable.retain(|_, (until, ..)| input.now < *until);
    if !input.cloud.groups.is_empty() {
        state.groups.retain(|id, _| input.cloud.position(id).is_some());
    }
}
