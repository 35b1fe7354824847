//! The planner's view of the cloud: the last good reading of each group, with our own writes on top.
//!
//! A reading that overlapped a write to a group may show it or not, so it is not used for that group.

mod asking;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{
    Discovery, Drift, ErrorKind, GroupId, NodeGroup, Provider, ProviderError,
};
use bellows_core::{Node, Sym, Time, Uid};
use bellows_planner::{Cleanup, Cloud, Expander, Group, Plan, PlannerState, Settings};
use bellows_scheduling::Snapshot;
use futures::FutureExt;
use futures::future::BoxFuture;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::Semaphore;

use super::beliefs::{Beliefs, Increases, take_back};
use super::reading::{Answer, Began, Description, Membership, Reading};
use super::{Outage, Writer};

/// Calls about slow groups get only this many of the provider's workers, which serve the others too.
const CONCURRENT_SLOW_CALLS: usize = 4;
const DRIFT_INTERVAL: Duration = Duration::from_secs(60);
/// Drift that cannot be read again is believed no longer than this: the cloud may have begun a rollout.
const DRIFT_LIFETIME: Duration = Duration::from_secs(5 * 60);
const NOT_ANSWERED: &str = "it has not answered yet";

pub(crate) struct NodeGroupCache {
    provider: Provider,
    writer: Arc<Writer>,
    cloud: Cloud,
    /// `None` until the first reading.
    last_result: Option<Result<(), String>>,
    has_been_read: bool,
    notes: BTreeMap<GroupId, Notes>,
    /// By node, with the provider id that was asked about.
    memberships: FxHashMap<Uid, (Sym, Membership)>,
    slow_calls: Arc<Semaphore>,
    provision_time: Duration,
    /// Whether a purchase depends on prices.
    needs_prices: bool,
    /// When to ask about drift. `None` if it is off, or is being asked about.
    drift_due: Option<Time>,
    /// The optional reads that are failing, which have been logged.
    failing: FxHashSet<(&'static str, GroupId)>,
    /// The groups whose increases never showed, until that has been told.
    pub(crate) lost_increases: Vec<(GroupId, ProviderError)>,
}

#[derive(Default)]
struct Notes {
    described_at: Option<Time>,
    drift_read_at: Time,
    expected_node: Option<Arc<Node>>,
    /// When the reading in use began.
    began: Option<Began>,
    beliefs: Beliefs,
    /// Whether the provider reads it by itself.
    is_read_alone: bool,
    /// Whether it has nodes on their way.
    is_growing: bool,
    is_slow: bool,
    /// Whether it has been asked again since it turned slow.
    was_retried: bool,
    /// How many calls about it are under way outside a full reading.
    calls: usize,
}

impl NodeGroupCache {
    pub(crate) fn new(provider: Provider, writer: Arc<Writer>, settings: &Settings) -> Self {
        let (cloud, last_result, has_been_read, notes, memberships) = Default::default();
        Self {
            provider,
            writer,
            cloud,
            last_result,
            has_been_read,
            notes,
            memberships,
            slow_calls: Arc::new(Semaphore::new(CONCURRENT_SLOW_CALLS)),
            provision_time: settings.group_defaults.max_provision_time,
            needs_prices: settings.scale_up.expanders.contains(Expander::Price)
                || settings.scale_up.balance_similar_groups
                || settings.consolidation.enabled,
            drift_due: settings.drift.then(Time::default),
            failing: FxHashSet::default(),
            lost_increases: Vec::new(),
        }
    }

    pub(crate) fn has_been_read(&self) -> bool {
        self.has_been_read
    }

    /// Why the cloud is out of sight, if it is.
    pub(crate) fn problem(&self) -> Option<String> {
        self.last_result
            .clone()
            .map_or(Some("the cloud has not answered yet".to_owned()), Result::err)
    }

    /// What the latest readings failed to read, if anything.
    pub(crate) fn outage(&self) -> Option<Outage> {
        if let Some(Err(why)) = &self.last_result {
            return Some(Outage { groups: None, why: why.clone() });
        }
        let failed = self.cloud.groups.iter().filter_map(|it| {
            Some((it.spec.id.clone(), it.unreadable.as_ref().filter(|why| **why != NOT_ANSWERED)?))
        });
        let (groups, reasons): (Vec<_>, Vec<_>) = failed.unzip();
        let why = reasons.first()?.to_string();
        Some(Outage { groups: Some(groups).filter(|it| it.len() < self.cloud.groups.len()), why })
    }

    /// The cloud as the last [`view`](Self::view) or reading left it.
    pub(crate) fn last_view(&self) -> &Cloud {
        &self.cloud
    }

    /// The cloud as it is believed to be. It drops the increases that reads have shown, or that have timed out.
    pub(crate) fn view(&mut self, state: &mut PlannerState, settings: &Settings) -> &Cloud {
        let mut lost = Vec::new();
        for group in &mut self.cloud.groups {
            let (id, notes) =
                (group.spec.id.clone(), self.notes.entry(group.spec.id.clone()).or_default());
            let is_written =
                self.writer.has_written_since(&id, notes.began.map_or(0, |it| it.writes));
            let timeout = group.spec.options.max_provision_time.unwrap_or(self.provision_time);
            let size = state.unconfirmed_increases.get_mut(&id).and_then(|increase| {
                let size = notes.beliefs.believed_size(&group.spec, group.read_at, increase)?;
                let is_lost = !is_written && group.read_at.since(increase.since) >= timeout;
                lost.extend(is_lost.then(|| (id.clone(), group.read_at)));
                (!is_lost).then_some(size)
            });
            if size.is_none() {
                state.unconfirmed_increases.remove(&id);
            }
            group.spec.target_size = size.unwrap_or(notes.beliefs.read_size);
            group.changing = is_written || size.is_some() || notes.beliefs.is_too_high(&group.spec);
        }
        for (id, at) in lost {
            let error = ProviderError::unavailable(
                "an increase did not show within --max-node-provision-time",
            );
            state.scale_up_failed(&id, &error, at, settings);
            self.lost_increases.push((id, error));
        }
        if !self.cloud.groups.is_empty() {
            state.unconfirmed_increases.retain(|id, _| self.cloud.position(id).is_some());
        }
        &self.cloud
    }

    /// Whether a reading has yet to look for this node's group.
    pub(crate) fn is_newcomer(&self, node: &Node) -> bool {
        self.memberships.get(&node.uid).is_none_or(|(asked, _)| *asked != node.provider_id)
    }

    pub(crate) fn node_appeared(&mut self) {
        self.cloud.has_unexamined_nodes = true;
    }

    /// Takes in a reading, and returns the calls that go on after it.
    pub(crate) fn adopt(
        &mut self,
        reading: Reading,
        snapshot: &Snapshot,
        now: Time,
    ) -> Vec<BoxFuture<'static, Reading>> {
        let (is_full, mut calls) = (reading.is_full(), Vec::new());
        match reading.discovery {
            Some((began, Ok(discovery))) => {
                self.drift_due.take_if(|due| *due <= began.at);
                self.discovered(discovery, began);
                calls = self.ask_slow_groups(now);
            }
            Some((_, Err(error))) => {
                tracing::debug!("could not read the node groups: {error}");
                self.cloud
                    .groups
                    .iter_mut()
                    .for_each(|it| it.unreadable = Some(Sym::new(&error.message)));
                self.last_result = Some(Err(error.message));
            }
            None => {}
        }
        let mut has_memberships = is_full;
        for answer in reading.answers {
            if let Answer::Group(id, ..) | Answer::Description(id, _) = &answer
                && let Some(notes) = self.notes.get_mut(id).filter(|_| !is_full)
            {
                notes.calls = notes.calls.saturating_sub(1);
            }
            match answer {
                Answer::Group(id, began, result) => self.group_was_read(&id, began, result),
                Answer::Description(id, description) => self.describe(&id, description),
                Answer::Drift(at, groups) => {
                    self.drift_due = Some(at + DRIFT_INTERVAL);
                    groups.into_iter().for_each(|(id, drifted)| self.note_drift(&id, at, drifted));
                }
                Answer::Interruptions(notices) => {
                    if let Some(notices) =
                        self.optional("the notices of interruptions", &GroupId::default(), notices)
                    {
                        self.cloud.interruptions =
                            notices.into_iter().map(|it| (it.instance.clone(), it)).collect();
                    }
                }
                Answer::Membership(node, membership) => {
                    has_memberships = true;
                    self.memberships
                        .extend(membership.map(|it| (node.uid, (node.provider_id.clone(), it))));
                }
            }
        }
        if let Some(notes) = reading.was_quick.and_then(|id| self.notes.get_mut(&id)) {
            (notes.is_slow, notes.was_retried) = (false, false);
        }
        for (group, call) in reading.late {
            if let Some(notes) = group.and_then(|id| self.notes.get_mut(&id)) {
                (notes.is_slow, notes.calls) = (true, notes.calls + 1);
            }
            calls.push(Reading::of(call).boxed());
        }
        if has_memberships {
            self.match_memberships(snapshot);
        }
        calls
    }

    fn discovered(&mut self, Discovery { listing, unread, .. }: Discovery, began: Began) {
        let mut known: FxHashMap<GroupId, Group> =
            self.cloud.groups.drain(..).map(|it| (it.spec.id.clone(), it)).collect();
        let read =
            listing.groups.iter().map(|it| &it.id).chain(listing.unreadable.iter().map(|it| &it.0));
        let mut ids: Vec<_> = read.chain(&unread).collect();
        ids.sort();
        ids.dedup();
        let unread: FxHashSet<_> = unread.iter().collect();
        for id in ids {
            self.notes.entry(id.clone()).or_default().is_read_alone = unread.contains(id);
            self.cloud.groups.push(known.remove(id).unwrap_or_else(|| Group {
                spec: NodeGroup { id: id.clone(), ..NodeGroup::default() },
                unreadable: Some(NOT_ANSWERED.into()),
                ..Group::default()
            }));
        }
        self.notes.retain(|id, _| !known.contains_key(id));
        self.cloud.gpu_label = listing.gpu_label;
        (self.last_result, self.has_been_read) = (Some(Ok(())), true);
        listing
            .groups
            .into_iter()
            .for_each(|spec| self.group_was_read(&spec.id.clone(), began, Ok(spec)));
        listing
            .unreadable
            .into_iter()
            .for_each(|(id, error)| self.group_was_read(&id, began, Err(error)));
    }

    fn group_was_read(
        &mut self,
        id: &GroupId,
        began: Began,
        result: Result<NodeGroup, ProviderError>,
    ) {
        let (overlapped, timeout) =
            (self.writer.has_written_since(id, began.writes), self.provision_time);
        let Some((group, notes)) = self.group(id).filter(|(group, _)| group.read_at <= began.at)
        else {
            return;
        };
        match result {
            Ok(_) if overlapped && notes.began.is_some() => group.unreadable = None,
            Ok(spec) => {
                notes.beliefs.read(notes.began.and(Some(&group.spec)), &spec, began.at, timeout);
                (notes.began, group.read_at, group.unreadable) = (Some(began), began.at, None);
                group.spec = NodeGroup { id: id.clone(), ..spec };
            }
            Err(error) => {
                tracing::debug!("could not read node group {id}: {error}");
                group.unreadable = Some(error.message.into());
            }
        }
    }

    /// What could not be read keeps its old value. A template is then asked for again next time.
    fn describe(&mut self, id: &GroupId, Description { at, template, price }: Description) {
        let price = price.map(|price| self.optional("the price", id, price));
        let Some((group, notes)) = self.group(id) else { return };
        notes.described_at = (template.is_ok() && price.is_some()).then_some(at);
        group.price = price.flatten().unwrap_or(group.price);
        match template {
            Ok(template) => group.declared = template.map(Arc::new),
            Err(error) => {
                tracing::warn!(group = %id, "could not read what a new node of {id} looks like, so what was last known stays in use: {error}")
            }
        }
    }

    fn note_drift(&mut self, id: &GroupId, at: Time, drifted: Result<Vec<Drift>, ProviderError>) {
        let drifted = self.optional("the drift", id, drifted);
        let Some((group, notes)) = self.group(id) else { return };
        if let Some(drifted) = drifted {
            group.drifted = drifted.into_iter().map(|it| (it.instance, it.why)).collect();
            notes.drift_read_at = at;
        } else if at.since(notes.drift_read_at) >= DRIFT_LIFETIME {
            group.drifted.clear();
        }
    }

    /// The answer to a read that scaling can do without. A failure is logged once, until it has passed.
    fn optional<T>(
        &mut self,
        what: &'static str,
        id: &GroupId,
        result: Result<T, ProviderError>,
    ) -> Option<T> {
        match &result {
            Ok(_) => _ = self.failing.remove(&(what, id.clone())),
            Err(error) if self.failing.insert((what, id.clone())) => {
                let of = if id.is_empty() { "" } else { " of node group " };
                tracing::warn!(
                    "could not read {what}{of}{id}, and scaling goes on without: {error}"
                )
            }
            Err(_) => {}
        }
        result.ok()
    }

    fn match_memberships(&mut self, snapshot: &Snapshot) {
        self.cloud.claimed_nodes.clear();
        self.cloud.has_unexamined_nodes = false;
        let mut examined = Vec::with_capacity(self.memberships.len());
        for node in snapshot.nodes().map(|id| snapshot.node(id)) {
            let known = self.memberships.get(&node.uid);
            let Some((_, membership)) = known.filter(|(asked, _)| *asked == node.provider_id)
            else {
                self.cloud.has_unexamined_nodes = true;
                continue;
            };
            if let Membership::Claimed(group) = membership {
                self.cloud.claimed_nodes.insert(node.name.clone(), group.clone());
            }
            examined.push(node.uid);
        }
        if examined.len() < self.memberships.len() {
            let kept = examined.iter().filter_map(|uid| self.memberships.remove_entry(uid));
            self.memberships = kept.collect();
        }
    }

    /// Notes which groups are growing, and the node to ask each one's price by.
    pub(crate) fn learn_from(&mut self, plan: &Plan) {
        for group in &plan.groups {
            let notes = self.notes.entry(group.id.clone()).or_default();
            (notes.expected_node, notes.is_growing) = (group.template.clone(), group.upcoming > 0);
        }
    }

    pub(crate) fn increase_began(
        &mut self,
        id: &GroupId,
        count: u32,
        increases: &mut Increases,
        now: Time,
    ) {
        if let Some((group, notes)) = self.group(id) {
            group.spec.failure = None;
            increases.insert(id.clone(), notes.beliefs.increase(&group.spec, count, now));
        }
    }

    /// An increase whose answer was lost may have been made, so only a refusal takes it back.
    pub(crate) fn increase_failed(
        &mut self,
        id: &GroupId,
        count: u32,
        error: &ProviderError,
        increases: &mut Increases,
    ) {
        if let Some(increase) =
            increases.get_mut(id).filter(|_| error.kind != ErrorKind::Unavailable)
        {
            take_back(increase, count);
        }
    }

    /// The cloud has accepted the deletion of an instance, or may have.
    pub(crate) fn deleted(
        &mut self,
        id: &GroupId,
        instance: &Sym,
        increases: &mut Increases,
        now: Time,
    ) {
        if let Some((_, notes)) = self.group(id) {
            notes.beliefs.deleted(instance, increases.get_mut(id), now);
        }
    }

    pub(crate) fn cleaned_up(&mut self, cleanup: &Cleanup, increases: &mut Increases, now: Time) {
        if let Some((_, notes)) = self.group(&cleanup.group) {
            notes.beliefs.cleaned_up(&cleanup.action, increases.get_mut(&cleanup.group), now);
        }
    }

    fn group(&mut self, id: &GroupId) -> Option<(&mut Group, &mut Notes)> {
        let position = self.cloud.position(id)?;
        Some((&mut self.cloud.groups[position], self.notes.entry(id.clone()).or_default()))
    }
}
