//! The cloud's API. This one lives in memory: replace it with calls to the real cloud.

use std::collections::BTreeMap;
use std::sync::Arc;

use bellows_core::provider::{GroupSpec, ProviderError};
use bellows_core::{Resources, Sym};
use parking_lot::Mutex;

use crate::NAME;

/// A connection to the cloud. Clones see the same machines.
#[derive(Clone, Default)]
pub struct Client(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    groups: BTreeMap<String, Vec<Sym>>,
    started: u64,
}

impl State {
    fn start(&mut self, group: &str, count: u32) {
        let machines = self.groups.entry(group.to_owned()).or_default();
        for _ in 0..count {
            self.started += 1;
            machines.push(format!("{NAME}://{group}/{}", self.started).into());
        }
    }
}

impl Client {
    /// Makes a group of its minimum size.
    pub fn create_group(&self, spec: &GroupSpec) {
        self.0.lock().start(&spec.name, spec.min_size);
    }

    /// The `spec.providerID` of each machine in the group.
    pub(crate) async fn machines(&self, group: &str) -> Result<Vec<Sym>, ProviderError> {
        let machines = self.0.lock().groups.get(group).cloned();
        machines.ok_or_else(|| ProviderError::refused(format!("the cloud has no group {group}")))
    }

    pub(crate) async fn machine_size(&self, _group: &str) -> Result<Resources, ProviderError> {
        let mut size = Resources::default();
        (size.cpu, size.memory, size.pods) = (4000, 16 << 30, 110);
        Ok(size)
    }

    pub(crate) async fn start(&self, group: &str, count: u32) -> Result<(), ProviderError> {
        self.0.lock().start(group, count);
        Ok(())
    }

    pub(crate) async fn delete(&self, group: &str, machine: &Sym) -> Result<(), ProviderError> {
        if let Some(machines) = self.0.lock().groups.get_mut(group) {
            machines.retain(|id| id != machine);
        }
        Ok(())
    }
}
