//! One managed instance group, and what is remembered of it between readings.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{
    ErrorKind, Failure, GroupOptions, Instance, InstanceState, ProviderError,
};
use google_cloud_compute_v1::model::{InstanceGroupManager, InstanceGroupManagerActionsSummary};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::resize_requests::ResizeRequests;
use crate::api::Api;
use crate::instance;
use crate::names::Zonal;
use crate::selection::Limits;

/// How long the instances of a stable group are trusted.
const STABLE_TTL: Duration = Duration::from_secs(60);
const REFUSAL_HOLDS_FOR: Duration = Duration::from_secs(30 * 60);

pub struct Group {
    pub name: Zonal,
    pub limits: Limits,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Reads that began before this are stale.
    changed: Option<Instant>,
    listed: Option<Listed>,
    options: Option<GroupOptions>,
    warnings: Vec<String>,
    /// When a deletion was last refused, and why.
    refused: Option<(Instant, String)>,
    dismissed: HashSet<String>,
}

/// A list of instances, when it began, and what the group looked like then.
struct Listed {
    members: Arc<Members>,
    at: Instant,
    size: u32,
    actions: Option<InstanceGroupManagerActionsSummary>,
}

/// A group's instances, and the resize requests that some of them may wait for.
pub struct Members {
    pub instances: Vec<Instance>,
    pub requests: ResizeRequests,
}

impl Group {
    pub fn new(name: Zonal, limits: Limits) -> Self {
        Self { name, limits, state: Mutex::default() }
    }

    /// Suspended instances keep their nodes, and so count.
    pub fn size(&self, manager: &InstanceGroupManager) -> Result<u32, ProviderError> {
        let suspended = manager.target_suspended_size.unwrap_or(0);
        let size =
            manager.target_size.and_then(|size| size.checked_add(suspended)?.try_into().ok());
        size.ok_or_else(|| {
            ProviderError::unavailable(format!("GCE gave no target size for {}", self.name.name))
        })
    }

    /// Whether a write has ended since then.
    pub fn changed_since(&self, then: Instant) -> bool {
        self.state.lock().changed.is_some_and(|changed| changed >= then)
    }

    /// The instances, listed anew if the group has changed or the last list is too old.
    pub async fn members(
        &self,
        api: &Api,
        manager: &InstanceGroupManager,
        min_wait: Duration,
    ) -> Result<Arc<Members>, ProviderError> {
        let size = self.size(manager)?;
        let recent = self.state.lock().listed.as_ref().and_then(|listed| {
            let stable = manager.status.as_ref().is_some_and(|s| s.is_stable == Some(true))
                && listed.actions == manager.current_actions
                && listed.members.instances.len() == size as usize
                && listed.members.instances.iter().all(|one| one.state == InstanceState::Running);
            let ttl = if stable { STABLE_TTL.max(min_wait) } else { min_wait };
            (listed.size == size && listed.at.elapsed() < ttl)
                .then(|| (listed.at, listed.members.clone()))
        });
        match recent {
            Some((at, members)) if !self.changed_since(at) => Ok(members),
            _ => self.list(api, manager).await,
        }
    }

    pub async fn list(
        &self,
        api: &Api,
        manager: &InstanceGroupManager,
    ) -> Result<Arc<Members>, ProviderError> {
        let (at, size) = (Instant::now(), self.size(manager)?);
        let requests = ResizeRequests::read(api, &self.name, manager).await;
        let all = api.instances(&self.name).await?;
        let members = all.iter().filter(|listed| !instance::is_standby(listed));
        let instances: Option<Vec<_>> =
            members.map(|listed| instance::read(listed, &self.name.zone)).collect();
        let mut instances = instances.ok_or_else(|| {
            ProviderError::unavailable(format!("an instance of {} has no name", self.name.name))
        })?;
        if requests.may_wait() {
            // A request is meant to wait through a stockout or a lack of quota.
            let failed =
                instances.iter_mut().filter(|it| matches!(it.state, InstanceState::Failed(_)));
            failed.for_each(|it| it.state = InstanceState::Creating);
        }
        let (members, actions) =
            (Arc::new(Members { instances, requests }), manager.current_actions.clone());
        self.state.lock().listed = Some(Listed { members: members.clone(), at, size, actions });
        Ok(members)
    }

    /// Whether the last list had this instance.
    pub fn had(&self, id: &str) -> bool {
        let state = self.state.lock();
        state
            .listed
            .iter()
            .flat_map(|listed| listed.members.instances.iter())
            .any(|one| one.id == id)
    }

    pub fn last_options(&self) -> Option<GroupOptions> {
        self.state.lock().options.clone()
    }

    /// Keeps the options, and logs the warnings unless they are the same as last time.
    pub fn note_options(&self, options: Option<GroupOptions>, warnings: Vec<String>) {
        let mut state = self.state.lock();
        state.options = options;
        if state.warnings != warnings {
            warnings.iter().for_each(|why| {
                tracing::warn!("the kube-env of instance group {}: {why}", self.name.name)
            });
            state.warnings = warnings;
        }
    }

    /// Why Compute Engine would refuse to delete an instance now.
    pub fn hold(&self, manager: &InstanceGroupManager, members: &Members) -> Option<String> {
        let bulk = manager.status.as_ref().and_then(|it| it.bulk_instance_operation.as_ref());
        if bulk.is_some_and(|bulk| bulk.in_progress == Some(true)) {
            return Some("the group is creating its instances in bulk".to_owned());
        } else if members.requests.any_waits() {
            return Some("the group's size cannot change while a resize request waits".to_owned());
        }
        let (at, why) = self.state.lock().refused.clone()?;
        (at.elapsed() < REFUSAL_HOLDS_FOR).then_some(why)
    }

    /// A deletion that was refused, as for lack of a right, would be for the next node too.
    pub fn note_deletion(&self, result: &Result<(), ProviderError>) {
        let refusal = result.as_ref().err().filter(|error| error.kind == ErrorKind::Refused);
        let why = refusal.map(|error| format!("the last deletion was refused: {error}"));
        self.state.lock().refused = why.map(|why| (Instant::now(), why));
    }

    pub fn failure(&self, members: &Members) -> Option<Failure> {
        members.requests.failure(&self.state.lock().dismissed)
    }

    /// These resize requests are no longer news, even if they cannot be deleted.
    pub fn dismiss(&self, requests: impl IntoIterator<Item = String>) {
        self.state.lock().dismissed.extend(requests);
    }

    /// Makes all earlier reads stale.
    pub fn note_change(&self) {
        self.state.lock().changed = Some(Instant::now());
    }
}
