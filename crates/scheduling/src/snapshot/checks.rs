//! Readies pods, and runs the scheduler's filters on them.

use std::sync::Arc;

use bellows_core::{Pod, Selector};

use super::Snapshot;
use crate::filters::{
    Check, Query, Refuse, Rules, Verdict, affinity, devices, exclusive, node, resources, spread,
    volumes,
};
use crate::index::{Index, World};
use crate::profiles::Plugin;
use crate::storage::Trials;
use crate::{NodeId, Refusal};

/// The rules that the pods of a class share.
#[derive(Default)]
pub(super) struct SharedRules {
    rules: Option<Arc<Rules>>,
    /// The version of the cluster's selectors that they were last checked against.
    selectors_version: u64,
}

impl Snapshot {
    /// Readies a pod to be checked by its own scheduler profile. Cheap when repeated for a class.
    pub fn prepare(&mut self, pod: &Arc<Pod>) -> Query {
        let world = World { nodes: &self.nodes, namespaces: &self.objects.namespaces };
        let index = self.index.get_or_insert_with(|| {
            self.index_epoch += 1;
            self.rules.clear();
            Index::build(world)
        });
        let class = index.class_id(&pod.class, world);
        let version = self.objects.selectors_version;
        let entry = self.rules.entry(class).or_default();
        if std::mem::replace(&mut entry.selectors_version, version) != version {
            let is_outdated =
                |it: &Selector| *it != self.objects.default_spread_selector(&pod.class);
            entry
                .rules
                .take_if(|rules| rules.spread.default_selector.as_ref().is_some_and(is_outdated));
        }
        let cached = entry.rules.as_ref().filter(|rules| rules.are_shared_by(pod));
        let rules = cached.cloned().unwrap_or_else(|| {
            let profile = self.profiles.of(&pod.class);
            let mut rules =
                Rules::new(pod, profile, self.profiles.release, index, world, &self.objects);
            for (name, _) in pod.class.requests.extended() {
                if self.devices.classes.behind(name).is_some()
                    && profile.filters(Plugin::DynamicResources)
                {
                    rules.requests.set(name, 0);
                }
            }
            let custom = self.custom_filters.iter().enumerate();
            let enabled = custom.filter(|(_, filter)| profile.enables(filter.name()));
            rules.custom_filters = enabled.map(|(at, _)| at).collect();
            let rules = Arc::new(rules);
            if rules.are_shared_by(pod) {
                entry.rules = Some(rules.clone());
            }
            rules
        });
        let needs = resources::needs(rules.refusal.is_none().then_some(&rules.requests));
        let devices =
            self.devices.needs(pod).filter(|_| rules.profile.filters(Plugin::DynamicResources));
        let devices = devices.map(Arc::new);
        Query { needs, pod: pod.clone(), class, rules, devices, index_epoch: self.index_epoch }
    }

    /// The index that a query was made with, unless the query has outlived it.
    #[inline]
    pub(crate) fn index_of(&self, query: &Query) -> Option<&Index> {
        self.index.as_ref().filter(|_| query.index_epoch == self.index_epoch)
    }

    /// Whether every filter of the pod's profile lets it onto the node.
    #[inline]
    pub fn check(&self, query: &Query, id: NodeId) -> Result<(), Refusal> {
        self.check_each(query, id, &mut Err)
    }

    #[inline]
    pub(super) fn check_each(
        &self,
        query: &Query,
        id: NodeId,
        refuse: &mut impl Refuse,
    ) -> Verdict {
        resources::check_common(&query.needs, self.nodes.free(id), refuse)?;
        self.check_rest(query, id, refuse)
    }

    /// Whether the node suits the pod in all that no other pod can change: cordon, taints, node
    /// affinity, the topology of volumes and the presence of topology keys. Not resources or devices.
    pub fn check_static(&self, query: &Query, id: NodeId) -> Result<(), Refusal> {
        let check = self.start(query, id, &[])?;
        node::check(&check, &mut Err)?;
        spread::check_keys(&check)?;
        affinity::check_keys(&check)?;
        volumes::check_topology(&check, &self.storage, Trials::Ignore, &mut Err)
    }

    /// Whether the node's cordon, taints and labels suit the pod.
    pub(crate) fn check_node(&self, query: &Query, id: NodeId) -> Verdict {
        node::check(&self.start(query, id, &[])?, &mut Err)
    }

    /// Whether spread constraints and inter-pod affinity let the pod onto the node.
    pub(crate) fn check_other_pods(&self, query: &Query, id: NodeId) -> Verdict {
        let check = self.start(query, id, &[])?;
        spread::check(&check)?;
        affinity::check(&check)
    }

    /// Whether the node has devices for the pod.
    pub(crate) fn check_devices(&self, query: &Query, id: NodeId) -> Verdict {
        devices::check(&self.start(query, id, &[])?, &self.devices)
    }

    fn check_rest(&self, query: &Query, id: NodeId, refuse: &mut impl Refuse) -> Verdict {
        let node = &self.nodes[id].node;
        let nominated = self.waiting.ahead_of(&query.pod, node);
        let check = self.start(query, id, &nominated)?;
        node::check(&check, refuse)?;
        resources::check_rest(&check, self.nodes.free(id), refuse)?;
        exclusive::check_ports(&check).or_else(&mut *refuse)?;
        exclusive::check_disks(&check).or_else(&mut *refuse)?;
        volumes::check(&check, &self.storage, refuse)?;
        spread::check(&check).or_else(&mut *refuse)?;
        affinity::check(&check).or_else(&mut *refuse)?;
        devices::check(&check, &self.devices).or_else(&mut *refuse)?;
        query.rules.custom_filters.iter().try_for_each(|at| {
            let filter = &self.custom_filters[*at];
            filter.check(&query.pod, node).or_else(|why| {
                refuse(Refusal::Custom { filter: filter.name(), message: why.into() })
            })
        })
    }

    #[inline]
    fn start<'a>(
        &'a self,
        query: &'a Query,
        id: NodeId,
        nominated: &'a [&'a Arc<Pod>],
    ) -> Result<Check<'a>, Refusal> {
        let state = &self.nodes[id];
        if let Some(refusal) = &query.rules.refusal {
            return Err(refusal.clone());
        }
        if let Some(why) = &state.node.not_understood {
            return Err(Refusal::NodeNotUnderstood(why.clone()));
        }
        let Some(index) = self.index_of(query) else { return Err(Refusal::Outdated) };
        Ok(Check { query, id, state, index, namespaces: &self.objects.namespaces, nominated })
    }
}
