//! Calls to the management cluster.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{ErrorKind, ProviderError};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::autoscaling::v1::{Scale, ScaleSpec};
use kube::api::{
    ApiResource, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams, PostParams,
};
use kube::core::GroupVersionKind;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use crate::object::is_name;

const TIMEOUT: Duration = Duration::from_secs(30);
const DISCOVERY_LIFETIME: Duration = Duration::from_secs(5 * 60);
const REVIEW_LIFETIME: Duration = Duration::from_secs(5 * 60);
const PAGE_SIZE: u32 = 500;
const RETRIES: u32 = 3;
/// Doubles with each retry.
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// The kinds of an API group in every version, the preferred one first.
type Served = Arc<[ApiResource]>;

pub(crate) struct Management {
    client: Client,
    discovered: Mutex<HashMap<String, (Instant, Served)>>,
    reviewed: Mutex<HashMap<Right, (Instant, bool)>>,
}

/// A right in RBAC's terms.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Right {
    /// Any one of them will do.
    pub verbs: &'static [&'static str],
    pub group: String,
    pub resource: String,
    pub subresource: Option<&'static str>,
    pub namespace: String,
    pub name: Option<String>,
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}.{}", self.verbs.join(" or "), self.resource, self.group)?;
        self.subresource.iter().try_for_each(|part| write!(f, "/{part}"))?;
        self.name.iter().try_for_each(|name| write!(f, " {name}"))?;
        write!(f, " in {}", self.namespace)
    }
}

/// When a call that failed is sent again.
#[derive(Clone, Copy, PartialEq)]
enum Repeat {
    AfterAnyPassingError,
    /// For a call that must not take effect twice.
    IfNotApplied,
}

/// Why a write failed.
pub(crate) enum WriteError {
    /// The object changed after it was read. Nothing was written.
    Outdated,
    /// Cluster API has yet to act on an earlier change. Nothing was written.
    Early(ProviderError),
    Other(ProviderError),
}

/// For what fails before the write is sent, and so leaves no doubt about its outcome.
impl From<ProviderError> for WriteError {
    fn from(error: ProviderError) -> Self {
        Self::Other(error.before_write())
    }
}

impl Management {
    pub fn new(client: Client) -> Self {
        Self { client, discovered: Mutex::default(), reviewed: Mutex::default() }
    }

    /// How a kind is served, if it is: in this version, or else in the best one that has it.
    pub async fn resource(
        &self,
        group: &str,
        version: Option<&str>,
        kind: &str,
    ) -> Result<Option<ApiResource>, ProviderError> {
        let fresh = |(at, _): &(Instant, _)| at.elapsed() < DISCOVERY_LIFETIME;
        let known = self.discovered.lock().get(group).cloned().filter(fresh);
        let served = match known {
            Some((_, served)) => served,
            None => self.discover(group).await?,
        };
        let mut versions = served.iter().filter(|resource| resource.kind == kind);
        Ok(versions.find(|it| version.is_none_or(|version| it.version == version)).cloned())
    }

    async fn discover(&self, group: &str) -> Result<Served, ProviderError> {
        let action = format!("discover {group}");
        let groups = self.read(&action, || self.client.list_api_groups()).await?.groups;
        let Some(mut found) = groups.into_iter().find(|found| found.name == group) else {
            return Ok(Served::default());
        };
        found.versions.sort_by_key(|version| Some(version) != found.preferred_version.as_ref());
        let mut served = Vec::new();
        for version in &found.versions {
            let call = || self.client.list_api_group_resources(&version.group_version);
            let resources = self.read(&action, call).await?.resources;
            served.extend(resources.iter().filter(|it| !it.name.contains('/')).map(|it| {
                let kind = GroupVersionKind::gvk(group, &version.version, &it.kind);
                ApiResource::from_gvk_with_plural(&kind, &it.name)
            }));
        }
        let served = Served::from(served);
        self.discovered.lock().insert(group.to_owned(), (Instant::now(), served.clone()));
        Ok(served)
    }

    /// Reads past the server's cache, so that every earlier write shows.
    pub async fn list(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<Vec<DynamicObject>, ProviderError> {
        let (api, action) = self.listing(resource, namespace);
        let mut params = ListParams::default().labels(selector).limit(PAGE_SIZE);
        let mut objects = Vec::new();
        loop {
            let page = self.read(&action, || api.list(&params)).await?;
            objects.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(objects);
            }
        }
    }

    /// Finds out whether a list would work.
    pub async fn try_list(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
    ) -> Result<(), ProviderError> {
        let (api, action) = self.listing(resource, namespace);
        let params = ListParams::default().limit(1);
        self.read(&action, || api.list(&params)).await.map(drop)
    }

    fn listing(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
    ) -> (Api<DynamicObject>, String) {
        let api = match namespace {
            Some(namespace) => self.api(resource, namespace),
            None => Api::all_with(self.client.clone(), resource),
        };
        (api, format!("list {} in {}", resource.plural, namespace.unwrap_or("all namespaces")))
    }

    /// Falls back to a list, since Cluster Autoscaler watches these objects and needs no `get`.
    pub async fn get(
        &self,
        resource: &ApiResource,
        namespace: &str,
        name: &str,
    ) -> Result<DynamicObject, ProviderError> {
        let action = format!("get {} {namespace}/{name}", resource.plural);
        if !is_name(namespace) || !is_name(name) {
            return Err(ProviderError::refused(format!("cannot {action}: that is not a name")));
        }
        let api = self.api(resource, namespace);
        let params = ListParams::default().fields(&format!("metadata.name={name}"));
        let request = || async {
            match api.get(name).await {
                Err(error) if is_forbidden(&error) => Ok(api.list(&params).await?.items.pop()),
                answer => answer.map(Some),
            }
        };
        let found = self.read(&action, request).await?;
        found.ok_or_else(|| ProviderError::refused(format!("cannot {action}: not found")))
    }

    /// Replaces an object, unless it has changed since it was read.
    pub async fn update(
        &self,
        resource: &ApiResource,
        object: &DynamicObject,
    ) -> Result<(), WriteError> {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        let (api, params) = (self.api(resource, &namespace), PostParams::default());
        let action = format!("update {} {namespace}/{name}", resource.plural);
        self.write(&action, Repeat::AfterAnyPassingError, || api.replace(&name, &params, object))
            .await
    }

    /// Sets an object's replicas, unless it has changed since it was read. Roles that were written
    /// for Cluster Autoscaler grant `patch` or `update` for that, depending on its version.
    pub async fn scale(
        &self,
        resource: &ApiResource,
        object: &DynamicObject,
        replicas: u32,
    ) -> Result<(), WriteError> {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        let (api, params) = (self.api(resource, &namespace), PatchParams::default());
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": object.metadata.resource_version},
            "spec": {"replicas": replicas},
        }));
        let scale = Scale {
            metadata: ObjectMeta {
                name: object.metadata.name.clone(),
                namespace: object.metadata.namespace.clone(),
                resource_version: object.metadata.resource_version.clone(),
                ..ObjectMeta::default()
            },
            spec: Some(ScaleSpec { replicas: Some(replicas.try_into().unwrap_or(i32::MAX)) }),
            status: None,
        };
        let request = || async {
            match api.patch_scale(&name, &params, &patch).await {
                Err(error) if is_forbidden(&error) => {
                    api.replace_scale(&name, &PostParams::default(), &scale).await
                }
                answer => answer,
            }
        };
        let action = format!("patch or update {}/scale {namespace}/{name}", resource.plural);
        self.write(&action, Repeat::IfNotApplied, request).await
    }

    /// Asks the server whether it grants a right. Every account may ask that.
    pub async fn has(&self, right: &Right) -> Result<bool, ProviderError> {
        let known = self.reviewed.lock().get(right).copied();
        if let Some((_, allowed)) = known.filter(|(at, _)| at.elapsed() < REVIEW_LIFETIME) {
            return Ok(allowed);
        }
        let api = Api::<SelfSubjectAccessReview>::all(self.client.clone());
        let (params, mut allowed) = (PostParams::default(), false);
        for verb in right.verbs {
            let resource_attributes = Some(ResourceAttributes {
                verb: Some((*verb).to_owned()),
                group: Some(right.group.clone()),
                resource: Some(right.resource.clone()),
                subresource: right.subresource.map(str::to_owned),
                namespace: Some(right.namespace.clone()),
                name: right.name.clone(),
                ..ResourceAttributes::default()
            });
            let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..<_>::default() };
            let review = SelfSubjectAccessReview { spec, ..<_>::default() };
            let answer = self.read("review a right", || api.create(&params, &review)).await?;
            allowed = answer.status.is_some_and(|status| status.allowed);
            if allowed {
                break;
            }
        }
        let mut reviewed = self.reviewed.lock();
        reviewed.retain(|_, (at, _)| at.elapsed() < REVIEW_LIFETIME);
        reviewed.insert(right.clone(), (Instant::now(), allowed));
        Ok(allowed)
    }

    fn api(&self, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, resource)
    }

    async fn read<T, F: Future<Output = kube::Result<T>>>(
        &self,
        action: &str,
        request: impl Fn() -> F,
    ) -> Result<T, ProviderError> {
        self.call(action, Repeat::AfterAnyPassingError, request).await.map_err(|it| match it {
            WriteError::Outdated => ProviderError::unavailable(format!(
                "cannot {action}: someone else keeps changing it"
            )),
            WriteError::Early(error) | WriteError::Other(error) => error,
        })
    }

    async fn write<T, F: Future<Output = kube::Result<T>>>(
        &self,
        action: &str,
        repeat: Repeat,
        request: impl Fn() -> F,
    ) -> Result<(), WriteError> {
        let outcome = self.call(action, repeat, request).await.map(drop);
        if matches!(&outcome, Err(WriteError::Other(error)) if error.kind == ErrorKind::Refused) {
            // The role may have changed.
            self.reviewed.lock().clear();
        }
        outcome
    }

    async fn call<T, F: Future<Output = kube::Result<T>>>(
        &self,
        action: &str,
        repeat: Repeat,
        request: impl Fn() -> F,
    ) -> Result<T, WriteError> {
        let (deadline, mut retries) = (Instant::now() + TIMEOUT, 0);
        let outcome = loop {
            let outcome = tokio::time::timeout_at(deadline, request()).await;
            let pause = match &outcome {
                Ok(Err(error)) if retries < RETRIES => pause_after(error, repeat, retries),
                _ => None,
            };
            match pause.filter(|pause| Instant::now() + *pause < deadline) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => break outcome,
            }
            retries += 1;
        };
        let (kind, cause) = match outcome {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(kube::Error::Api(status))) => {
                if status.code == 404 {
                    // An upgrade may have withdrawn the version.
                    self.discovered.lock().clear();
                }
                let kind = match status.code {
                    409 => return Err(WriteError::Outdated),
                    429 => ErrorKind::Throttled,
                    408 | 410 => ErrorKind::Unavailable,
                    400..500 => ErrorKind::Refused,
                    _ => ErrorKind::Unavailable,
                };
                (kind, status.message)
            }
            Ok(Err(error)) if was_never_sent(&error) => {
                (ErrorKind::Unreachable, public_cause(&error))
            }
            Ok(Err(error)) => (ErrorKind::Unavailable, public_cause(&error)),
            Err(_) => (ErrorKind::Unavailable, format!("no answer in {TIMEOUT:?}")),
        };
        Err(WriteError::Other(ProviderError::new(kind, format!("cannot {action}: {cause}"))))
    }
}

/// How long to wait before the call is sent again, if it should be.
fn pause_after(error: &kube::Error, repeat: Repeat, retries: u32) -> Option<Duration> {
    let (backoff, may_repeat) = (FIRST_PAUSE * (1 << retries), repeat != Repeat::IfNotApplied);
    let kube::Error::Api(status) = error else {
        let is_transport = matches!(error, kube::Error::HyperError(_) | kube::Error::Service(_));
        return (is_transport && (may_repeat || was_never_sent(error))).then_some(backoff);
    };
    let asked = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
    match status.code {
        // Priority and fairness gives its delay only in a header, which kube drops. It starts at 1.
        429 => Some(Duration::from_secs(asked.max(1 << retries).into())),
        408 | 500 | 502..=504 if may_repeat => Some(backoff.max(Duration::from_secs(asked.into()))),
        _ => None,
    }
}

fn is_forbidden(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 403)
}

fn was_never_sent(error: &kube::Error) -> bool {
    let first: &(dyn std::error::Error + 'static) = error;
    std::iter::successors(Some(first), |&error| error.source()).any(|cause| {
        let io = cause.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
        cause.is::<kube::client::AuthError>() || io == Some(std::io::ErrorKind::ConnectionRefused)
    })
}

/// A credential plugin's failure quotes its output, which may be a credential.
fn public_cause(error: &kube::Error) -> String {
    let first: &(dyn std::error::Error + 'static) = error;
    let chain = std::iter::successors(Some(first), |&error| error.source());
    if chain.clone().any(|cause| cause.is::<kube::client::AuthError>()) {
        return "could not get the kubeconfig's credentials".to_owned();
    }
    chain.last().unwrap_or(first).to_string()
}
