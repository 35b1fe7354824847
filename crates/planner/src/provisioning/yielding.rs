//! Pods come before spare room under any limit. If the nodes that only buffers keep are what stands
//! in their way, the buffers let those go.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::{Node, Pod, Time};

use super::purchase::{Occasion, Purchase};
use super::{Provisioner, equivalence};
use crate::cluster_state::{Member, NodeState, is_removable};
use crate::settings::Expander;

/// How long buffers go on giving way after the pods' next try.
const YIELD_FOR: Duration = Duration::from_secs(30);

impl Provisioner<'_, '_, '_> {
    pub(super) fn ask_buffers_to_yield(
        &mut self,
        pods: Vec<Arc<Pod>>,
        all_or_nothing: bool,
        next_try: Time,
    ) {
        let (cluster, start, mut orders) =
            (self.cluster, self.placer.checkpoint(), self.orders.clone());
        let state = &mut self.decision.observed;
        let mut staying = cluster.least_usage();
        let mut may_go = |node: &Node| {
            let may_go = cluster.input.settings.scale_down.enabled
                && is_removable(node).is_ok()
                && staying.check_removing(node, &mut Err).is_ok();
            staying.add(node, -i64::from(may_go));
            may_go
        };
        for (index, group) in cluster.groups.iter().enumerate() {
            let would_go = |it: &&Member<'_>| {
                it.is_idle(&self.placer)
                    || it.state == NodeState::Leaving
                    || state.unneeded_since.contains_key(&it.node.name)
                    || state.scratch.holding_room.contains(&it.node.name)
            };
            let spare = group.cloud.spec.target_size.saturating_sub(group.cloud.spec.min_size);
            for member in Vec::from_iter(
                cluster
                    .members_of(index)
                    .filter(would_go)
                    .take(spare as usize)
                    .filter(|it| may_go(&it.node)),
            ) {
                orders.release(&member.node);
                self.placer.close(member.id);
            }
        }
        let (pods, before) =
            (equivalence::group(pods, &mut self.placer, |_, _| {}), orders.clone());
        let mut purchase =
            Purchase::new(&mut self.placer, cluster, &mut orders, Occasion::Moving, pods, 0);
        purchase.use_existing_room(None);
        let options = purchase.options();
        purchase.buy(options, &[Expander::LeastWaste], state);
        let is_enough = !all_or_nothing || !purchase.has_pods_left();
        if is_enough && !orders.since(&before).0.is_empty() {
            let until = &mut state.scratch.buffers_yield_until;
            *until = (*until).max(Some(next_try + YIELD_FOR));
        }
        self.placer.rollback(start);
    }
}
