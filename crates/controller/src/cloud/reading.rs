//! One look at the cloud: its groups, and the details that are not yet known or have grown old.
//!
//! A reading does not wait for a call that hangs. It hands that call back, to end in its own time.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{
    Discovery, Drift, GroupId, Interruption, NodeGroup, Provider, ProviderError, Template,
};
use bellows_core::{Node, Time};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::Semaphore;
use tokio::time::timeout;

const CONCURRENT_CALLS: usize = 16;
const CONCURRENT_DRIFT_CALLS: usize = 4;
/// After this long a call lets another start beside it.
const PROMPT: Duration = Duration::from_millis(250);
/// After this much longer, the reading goes on without it.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) type Call = BoxFuture<'static, Answer>;

/// When a reading began.
#[derive(Clone, Copy)]
pub(super) struct Began {
    pub(super) at: Time,
    /// The writer's count.
    pub(super) writes: u64,
}

/// What to find out besides the groups.
pub(super) struct Agenda {
    pub(super) began: Began,
    /// Groups whose template and price are recent enough.
    pub(super) described: FxHashSet<GroupId>,
    /// Groups that are known to be slow, and are read apart.
    pub(super) slow: FxHashSet<GroupId>,
    /// Nodes to ask the price of, for groups that have no template of the provider's.
    pub(super) expected_nodes: FxHashMap<GroupId, Arc<Node>>,
    /// Whether prices can wait for the next reading.
    pub(super) skips_prices: bool,
    pub(super) asks_for_drift: bool,
    /// Nodes whose group is not known yet.
    pub(super) newcomers: Vec<Arc<Node>>,
}

#[derive(Default)]
pub(crate) struct Reading {
    /// `None` if it is only about some groups.
    pub(super) discovery: Option<(Began, Result<Discovery, ProviderError>)>,
    pub(super) answers: Vec<Answer>,
    /// Calls that are still under way, each with the group that it is about.
    pub(super) late: Vec<(Option<GroupId>, Call)>,
    /// A slow group that has answered promptly this time.
    pub(super) was_quick: Option<GroupId>,
}

impl Reading {
    /// Whether it looked for all groups.
    pub(crate) fn is_full(&self) -> bool {
        self.discovery.is_some()
    }

    pub(super) async fn of(call: impl Future<Output = Answer>) -> Self {
        Self { answers: vec![call.await], ..Self::default() }
    }
}

pub(super) enum Answer {
    Group(GroupId, Began, Result<NodeGroup, ProviderError>),
    Description(GroupId, Description),
    Drift(Time, Vec<(GroupId, Result<Vec<Drift>, ProviderError>)>),
    Interruptions(Result<Vec<Interruption>, ProviderError>),
    /// `None` if the provider could not be asked.
    Membership(Arc<Node>, Option<Membership>),
}

pub(super) struct Description {
    pub(super) at: Time,
    pub(super) template: Result<Option<Template>, ProviderError>,
    /// `None` if it was not asked for.
    pub(super) price: Option<Result<Option<f64>, ProviderError>>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Membership {
    Listed,
    Claimed(GroupId),
    /// The provider knows nothing of it, for now.
    None,
}

pub(super) async fn take(provider: Provider, agenda: Agenda) -> Reading {
    let (discovery, mut reading) = (provider.cloud.discover().await, Reading::default());
    if let Ok(Discovery { listing, unread, .. }) = &discovery {
        let prompt = |id: &&GroupId| !agenda.slow.contains(*id);
        let reads = unread
            .iter()
            .filter(prompt)
            .map(|id| (Some(id.clone()), group(&provider, id, agenda.began)));
        let ids = listing.groups.iter().map(|group| &group.id).chain(unread);
        let undescribed = ids.filter(prompt).filter(|id| !agenda.described.contains(*id));
        let descriptions =
            undescribed.map(|id| (Some(id.clone()), describe(&provider, id, &agenda)));
        if agenda.asks_for_drift {
            let ids = listing.groups.iter().map(|group| &group.id).chain(unread);
            reading.late.push((None, drift(&provider, ids.cloned().collect(), agenda.began.at)));
        }
        let cloud = provider.cloud.clone();
        let notices = async move { Answer::Interruptions(cloud.interruptions().await) }.boxed();
        reading.ask(reads.chain([(None, notices)]).chain(descriptions).collect()).await;

        let (mut listed, mut unlisted) = (Vec::new(), Vec::new());
        if !agenda.newcomers.is_empty() {
            let read = reading
                .answers
                .iter()
                .filter_map(|it| if let Answer::Group(.., Ok(it)) = it { Some(it) } else { None });
            let instances = listing.groups.iter().chain(read).flat_map(|group| &group.instances);
            let keys: FxHashSet<_> = instances.map(|it| (provider.instance_key)(&it.id)).collect();
            let is_listed =
                |node: &Arc<Node>| keys.contains(&(provider.instance_key)(&node.provider_id));
            (listed, unlisted) = agenda.newcomers.into_iter().partition(is_listed);
        }
        reading
            .answers
            .extend(listed.into_iter().map(|it| Answer::Membership(it, Some(Membership::Listed))));
        reading
            .ask(unlisted.into_iter().map(|node| (None, membership(&provider, node))).collect())
            .await;
    }
    Reading { discovery: Some((agenda.began, discovery)), ..reading }
}

impl Reading {
    async fn ask(&mut self, calls: Vec<(Option<GroupId>, Call)>) {
        let slots = &Semaphore::new(CONCURRENT_CALLS);
        let attempt = async |(group, mut call): (_, Call)| {
            let slot = slots.acquire().await;
            if let Ok(answer) = timeout(PROMPT, &mut call).await {
                return Ok(answer);
            }
            drop(slot);
            timeout(PATIENCE, &mut call).await.map_err(|_| (group, call))
        };
        let mut attempts = FuturesUnordered::new();
        for call in calls {
            attempts.push(attempt(call));
        }
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(answer) => self.answers.push(answer),
                Err(late) => self.late.push(late),
            }
        }
    }
}

pub(super) fn group(provider: &Provider, id: &GroupId, began: Began) -> Call {
    let (cloud, id) = (provider.cloud.clone(), id.clone());
    async move { Answer::Group(id.clone(), began, cloud.group(&id).await) }.boxed()
}

fn describe(provider: &Provider, id: &GroupId, agenda: &Agenda) -> Call {
    description(
        provider,
        id,
        agenda.expected_nodes.get(id).cloned(),
        agenda.skips_prices,
        agenda.began.at,
    )
}

pub(super) fn description(
    provider: &Provider,
    id: &GroupId,
    expected: Option<Arc<Node>>,
    skips_price: bool,
    at: Time,
) -> Call {
    let (cloud, id) = (provider.cloud.clone(), id.clone());
    let call = async move {
        let template = cloud.template(&id).await;
        let declared = template.as_ref().ok().and_then(Option::as_ref).map(|it| &it.node);
        let price = match declared.or(expected.as_deref()).filter(|_| !skips_price) {
            Some(node) => Some(cloud.hourly_price(&id, node).await),
            None => None,
        };
        Answer::Description(id, Description { at, template, price })
    };
    call.boxed()
}

/// Nothing waits for this call, and it makes no group count as slow.
fn drift(provider: &Provider, groups: Vec<GroupId>, at: Time) -> Call {
    let cloud = provider.cloud.clone();
    let ask = move |id: GroupId| {
        let cloud = cloud.clone();
        async move { (id.clone(), cloud.drifted(&id).await) }
    };
    let answers = futures::stream::iter(groups).map(ask).buffered(CONCURRENT_DRIFT_CALLS).collect();
    answers.map(move |answers| Answer::Drift(at, answers)).boxed()
}

fn membership(provider: &Provider, node: Arc<Node>) -> Call {
    let cloud = provider.cloud.clone();
    let call = async move {
        let group = cloud.group_of(&node).await.inspect_err(|error| {
            tracing::debug!(
                "could not ask the provider for the group of node {}: {error}",
                node.name
            );
        });
        Answer::Membership(
            node,
            group.ok().map(|it| it.map_or(Membership::None, Membership::Claimed)),
        )
    };
    call.boxed()
}
