//! The writes to one group.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{ErrorKind, Instance, InstanceRef, InstanceState, ProviderError};
use futures::future::join_all;
use google_cloud_compute_v1::model::InstanceGroupManager;
use tokio::time::timeout;
use uuid::Uuid;

use super::group::{Group, Members};
use super::resize_requests::new_request_name;
use crate::api::{Api, during};
use crate::names::Zonal;
use crate::selection::Limits;

/// How long a write waits for ended resize requests to be deleted. The next one tries again.
const TIDY_TIMEOUT: Duration = Duration::from_secs(5);

/// The group as it is now, which every write starts from.
pub struct Live {
    pub manager: InstanceGroupManager,
    size: u32,
    pub members: Arc<Members>,
}

/// Makes earlier reads stale however a write ends: one that failed or was dropped may have landed.
pub struct Writing<'a>(&'a Group);

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.note_change();
    }
}

impl Group {
    pub async fn begin_write(&self, api: &Api) -> Result<(Writing<'_>, Live), ProviderError> {
        let manager = api.manager(&self.name).await.map_err(ProviderError::before_write)?;
        let members = self.list(api, &manager).await.map_err(ProviderError::before_write)?;
        Ok((Writing(self), Live { size: self.size(&manager)?, manager, members }))
    }
}

impl Writing<'_> {
    fn refusal(&self, why: String) -> ProviderError {
        ProviderError::refused(format!("instance group {}: {why}", self.0.name.name))
    }

    /// Adds instances, all at once if `by_request` and Compute Engine takes a resize request.
    pub async fn increase(
        &self,
        api: &Api,
        live: &Live,
        delta: u32,
        by_request: bool,
    ) -> Result<(), ProviderError> {
        let Group { name: group, limits: Limits { max, .. }, .. } = self.0;
        let fits = live.size.checked_add(delta).is_some_and(|size| size <= *max);
        let Some(count) = i32::try_from(delta).ok().filter(|count| *count > 0 && fits) else {
            let why =
                format!("cannot grow by {delta}: its size is {} and its maximum {max}", live.size);
            return Err(self.refusal(why));
        };
        // A failed request is the record of its failure until now.
        let mut ended = live.members.requests.ended();
        self.0.dismiss(live.members.requests.failed());

        let request = by_request.then(new_request_name);
        let mut result = match &request {
            Some(name) => api.request_resize(group, name, count).await,
            None => self.create(api, live, delta).await,
        };
        if let (Some(name), Err(error)) = (request, &result)
            && error.kind != ErrorKind::Unavailable
        {
            // An operation that fails may leave its request behind.
            self.0.dismiss([name.clone()]);
            ended.push(name);
            if error.kind == ErrorKind::Refused {
                tracing::warn!(
                    "the resize request was refused, so the instances are added in the usual way \
                     and only some may come: {error}"
                );
                result = self.create(api, live, delta).await;
            }
        }
        self.tidy(api, &ended).await;
        result
    }

    /// Adds instances by name. Unlike a resize, that cannot undo someone else's change.
    async fn create(&self, api: &Api, live: &Live, delta: u32) -> Result<(), ProviderError> {
        let group = &self.0.name;
        let base = live.manager.base_instance_name.as_deref().unwrap_or(&group.name);
        let names = new_names(base, &live.members.instances, delta as usize)
            .ok_or_else(|| self.refusal(format!("could not find {delta} unused instance names")))?;
        let created = api.create(group, &names).await;
        created
            .map_err(|error| during(format!("adding {delta} instances to {}", group.name), error))
    }

    pub async fn decrease(&self, api: &Api, live: &Live, delta: u32) -> Result<(), ProviderError> {
        let staying =
            live.members.instances.iter().filter(|one| one.state != InstanceState::Deleting);
        let unmade = live.size.saturating_sub(staying.count() as u32);
        let size = live.manager.target_size.and_then(|size| size.checked_sub_unsigned(delta));
        let Some(size) = size.filter(|size| *size >= 0 && (1..=unmade).contains(&delta)) else {
            return Err(
                self.refusal(format!("cannot lower its target size by {delta}: only {unmade} instances are yet to be created"))
            );
        };
        let resized = api.resize(&self.0.name, size).await;
        resized.map_err(|error| {
            during(format!("lowering the target size of {} to {size}", self.0.name.name), error)
        })
    }

    /// Deletes those of the named instances that are members, and not yet going.
    pub async fn delete(
        &self,
        api: &Api,
        live: &Live,
        named: &[InstanceRef],
    ) -> Result<(), ProviderError> {
        let Group { name: group, limits: Limits { min, .. }, .. } = self.0;
        let Members { instances, requests } = &*live.members;
        let ids: HashSet<_> = named.iter().map(|it| it.id.as_str()).collect();
        let with_node: HashSet<_> =
            named.iter().filter(|it| it.node.is_some()).map(|it| it.id.as_str()).collect();
        let meant =
            |one: &&Instance| one.state != InstanceState::Deleting && ids.contains(&*one.id);
        let doomed: Vec<_> = instances.iter().filter(meant).collect();

        // For an instance with no node, the caller has applied the minimum or been told not to.
        let counts = |one: &&Instance| {
            with_node.contains(&*one.id) && !matches!(one.state, InstanceState::Failed(_))
        };
        let left = live.size.saturating_sub(doomed.len() as u32);
        if left < *min && doomed.iter().any(counts) {
            return Err(
                self.refusal(format!("{left} instances would be below the minimum of {min}"))
            );
        }

        let is_unmade = |one: &Instance| one.state == InstanceState::Creating;
        let unmade = instances.iter().filter(|one| is_unmade(one)).count();
        let given_up = doomed.iter().filter(|one| is_unmade(one) && !with_node.contains(&*one.id));
        let withdrawal = requests.withdrawal(given_up.count(), unmade)?;
        for (done, name) in withdrawal.cancel.iter().enumerate() {
            let partly = |error: ProviderError| match done {
                0 => error,
                _ => ProviderError::unavailable(error.message),
            };
            api.cancel_request(group, name).await.map_err(partly)?;
            self.0.dismiss([name.clone()]);
        }

        let mut result = Ok(());
        if doomed.len() > withdrawal.instances {
            let names: Vec<_> =
                doomed.iter().filter_map(|one| Zonal::from_provider_id(&one.id)).collect();
            let deleted = api.delete(group, &names).await;
            result = deleted
                .map_err(|error| during(format!("deleting instances of {}", group.name), error));
            if withdrawal.cancel.is_empty() {
                self.0.note_deletion(&result);
            } else {
                result = result.map_err(|error| ProviderError::unavailable(error.message));
            }
        }
        self.tidy(api, &[withdrawal.cancel, requests.succeeded()].concat()).await;
        result
    }

    /// Deletes resize requests that have ended. One that stays holds no instance and costs nothing.
    async fn tidy(&self, api: &Api, requests: &[String]) {
        let deletions = requests.iter().map(|name| api.delete_request(&self.0.name, name));
        let results = timeout(TIDY_TIMEOUT, join_all(deletions)).await.unwrap_or_default();
        results.into_iter().filter_map(Result::err).for_each(|error| tracing::debug!("{error}"));
    }
}

/// Names like Compute Engine's own: the base and four random letters or digits.
fn new_names(base: &str, existing: &[Instance], count: usize) -> Option<Vec<String>> {
    // A base may end in a pattern for serial numbers, such as `-###`, which no name may hold.
    let base = base.split_once("-#").map_or(base, |(stem, _)| stem);
    let taken = existing.iter().map(|one| crate::names::last_segment(&one.id).to_owned());
    let mut taken: HashSet<_> = taken.collect();
    let candidates = std::iter::repeat_with(|| {
        let random = Uuid::new_v4().into_bytes();
        let suffix =
            random[..4].iter().filter_map(|byte| char::from_digit(u32::from(byte % 36), 36));
        format!("{base}-{}", suffix.collect::<String>())
    });
    let tries = count.saturating_mul(2).clamp(100, 100_000);
    let names = candidates.take(tries).filter(|name| taken.insert(name.clone())).take(count);
    Some(names.collect::<Vec<_>>()).filter(|names| names.len() == count)
}
