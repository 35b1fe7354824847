//! The stored form of the notices that the cloud will take machines away.

use std::collections::BTreeMap;

use bellows_core::provider::{Interruption, Provider};
use bellows_core::{Sym, Time};
use bellows_planner::{Cloud, InterruptionSettings};
use bellows_scheduling::Snapshot;
use serde::{Deserialize, Serialize};

/// Each by its instance, as the node spells that.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SavedInterruptions {
    /// What the cloud said.
    notices: BTreeMap<Sym, SavedNotice>,
    /// What the provider's code reads from nodes. A replay may lack that code.
    signals: BTreeMap<Sym, SavedNotice>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedNotice {
    why: Sym,
    deadline: Option<Time>,
    #[serde(default)]
    replaced_by_cloud: bool,
}

impl SavedInterruptions {
    pub(super) fn new(
        cloud: &Cloud,
        provider: &Provider,
        snapshot: &Snapshot,
        spelled: impl Fn(&Sym) -> Sym,
    ) -> Self {
        let save = |it: &Interruption| SavedNotice {
            why: it.why.clone(),
            deadline: it.deadline,
            replaced_by_cloud: it.is_replaced_by_cloud,
        };
        let nodes = snapshot.nodes().map(|id| snapshot.node(id));
        let signals = nodes.filter_map(|node| {
            Some((node.provider_id.clone(), save(&(provider.interruption_of)(node)?)))
        });
        let notices = cloud.interruptions.iter().map(|(id, it)| (spelled(id), save(it)));
        Self { notices: notices.collect(), signals: signals.collect() }
    }

    /// Those that count under these settings. A notice follows the signal that it overrules.
    pub(super) fn restore(
        &self,
        settings: &InterruptionSettings,
    ) -> impl Iterator<Item = (Sym, Interruption)> {
        let signals = self.signals.iter().filter(|_| settings.cloud_signals);
        signals.chain(&self.notices).map(|(id, saved)| {
            let mut notice = Interruption::new(id.clone(), saved.deadline, saved.why.clone());
            notice.is_replaced_by_cloud = saved.replaced_by_cloud;
            (id.clone(), notice)
        })
    }
}
