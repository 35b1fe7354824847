//! One look at the cloud: its groups, and the details that are not yet known or have grown old.

use std::sync::Arc;

use bellows_core::provider::{GroupId, GroupListing, Provider, ProviderError, Template};
use bellows_core::{Node, Time};
use futures::{StreamExt, stream};
use rustc_hash::{FxHashMap, FxHashSet};

const CONCURRENT_CALLS: usize = 8;

/// What to find out besides the groups.
pub(super) struct Agenda {
    pub(super) began: Time,
    /// The writer's count when the reading began.
    pub(super) writes: u64,
    /// Groups whose template and price are recent enough.
    pub(super) described: FxHashSet<GroupId>,
    /// Nodes to ask the price of, for groups that have no template of the provider's.
    pub(super) expected_nodes: FxHashMap<GroupId, Arc<Node>>,
    /// Nodes whose group is not known yet.
    pub(super) newcomers: Vec<Arc<Node>>,
}

pub(crate) struct Reading {
    pub(super) began: Time,
    pub(super) writes: u64,
    pub(super) listing: Result<GroupListing, ProviderError>,
    pub(super) descriptions: Vec<(GroupId, Description)>,
    pub(super) memberships: Vec<(Arc<Node>, Membership)>,
}

pub(super) struct Description {
    pub(super) template: Result<Option<Template>, ProviderError>,
    pub(super) price: Result<Option<f64>, ProviderError>,
    /// Whether there was a node to ask the price of.
    pub(super) is_priced: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Membership {
    Listed,
    Claimed(GroupId),
    /// The provider knows nothing of it, for now.
    None,
}

pub(super) async fn take(provider: Provider, agenda: Agenda) -> Reading {
    let Agenda { began, writes, .. } = agenda;
    let listing = provider.cloud.groups().await;
    let Ok(GroupListing { groups, .. }) = &listing else {
        return Reading {
            began,
            writes,
            listing,
            descriptions: Vec::new(),
            memberships: Vec::new(),
        };
    };

    let undescribed = groups.iter().filter(|group| !agenda.described.contains(&group.id));
    let descriptions: Vec<_> = undescribed
        .map(|group| describe(&provider, group.id.clone(), agenda.expected_nodes.get(&group.id)))
        .collect();
    let descriptions = stream::iter(descriptions).buffered(CONCURRENT_CALLS).collect().await;

    let mut memberships = Vec::new();
    let mut unlisted = Vec::new();
    if !agenda.newcomers.is_empty() {
        let key_of = provider.instance_key;
        let listed: FxHashSet<_> = groups
            .iter()
            .flat_map(|group| &group.instances)
            .map(|instance| key_of(&instance.id))
            .collect();
        for node in agenda.newcomers {
            if listed.contains(&key_of(&node.provider_id)) {
                memberships.push((node, Membership::Listed));
            } else {
                unlisted.push(ask_group(&provider, node));
            }
        }
    }
    let answers: Vec<_> = stream::iter(unlisted).buffered(CONCURRENT_CALLS).collect().await;
    memberships.extend(answers.into_iter().flatten());
    Reading { began, writes, listing, descriptions, memberships }
}

async fn describe(
    provider: &Provider,
    group: GroupId,
    expected: Option<&Arc<Node>>,
) -> (GroupId, Description) {
    let template = provider.cloud.template(&group).await;
    let declared = template.as_ref().ok().and_then(Option::as_ref).map(|template| &template.node);
    let node = declared.or(expected.map(Arc::as_ref));
    let price = match node {
        Some(node) => provider.cloud.hourly_price(&group, node).await,
        None => Ok(None),
    };
    let is_priced = node.is_some();
    (group, Description { template, price, is_priced })
}

async fn ask_group(provider: &Provider, node: Arc<Node>) -> Option<(Arc<Node>, Membership)> {
    match provider.cloud.group_of(&node).await {
        Ok(group) => Some((node, group.map_or(Membership::None, Membership::Claimed))),
        Err(error) => {
            tracing::debug!(node = %node.name, %error, "could not ask the provider for the node's group");
            None
        }
    }
}
