//! Single requests to the API server: their paths, rate limit, timeout, repeats and errors.

use std::sync::Arc;
use std::time::Duration;

use bellows_core::Kind;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, Response};
use kube::client::Body;
use leaky_bucket::RateLimiter;
use serde_json::Value;
use tokio::time::Instant;

use crate::decode::{self, JSON};
use crate::error::ApiError;
use crate::{ConnectError, Connection, retry_after};

/// How often a write is tried when others keep changing the object.
pub(crate) const CONFLICT_TRIES: u32 = 10;
/// Spares both sides the encoding of a large object that the caller has.
const ONLY_METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// Escapes text for a path segment or a query value.
pub(crate) fn escape(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// The path of a kind's objects, in one namespace or, if that is empty, in all.
pub(crate) fn collection(kind: &Kind, namespace: &str) -> String {
    let root = if kind.group.is_empty() { "api" } else { "apis" };
    let (version, plural) = (kind.api_version(), kind.plural);
    match namespace {
        "" => format!("/{root}/{version}/{plural}"),
        _ => format!("/{root}/{version}/namespaces/{}/{plural}", escape(namespace)),
    }
}

/// The path of one object.
pub(crate) fn path(kind: &Kind, namespace: &str, name: &str) -> String {
    format!("{}/{}", collection(kind, namespace), escape(name))
}

/// Sets a field of a JSON object, making whatever leads to it an object first.
pub(crate) fn set(json: &mut Value, fields: &[&str], value: Value) {
    let place = fields.iter().fold(json, |json, field| {
        if !json.is_object() {
            *json = Value::Null;
        }
        &mut json[field]
    });
    *place = value;
}

/// Gives up on a server that says nothing for `limit`.
pub(crate) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| {
        let limit = bellows_core::duration::format(limit);
        Err(ApiError::NoAnswer(format!("the API server was silent for {limit}")))
    })
}

/// A token bucket that serves callers in order, unless `qps` asks for none.
fn limiter(qps: f64, burst: u32) -> Option<RateLimiter> {
    let qps = (qps > 0.0).then(|| qps.clamp(0.001, 1e6))?;
    // The bucket counts whole milliseconds, so a high rate gets several tokens at a time.
    let refill = (qps / 20.0).ceil();
    let (interval, refill) = (Duration::from_secs_f64(refill / qps), refill as usize);
    let burst = refill.max(burst as usize);
    Some(RateLimiter::builder().initial(burst).max(burst).refill(refill).interval(interval).build())
}

#[derive(Clone)]
pub(crate) struct Api {
    client: kube::Client,
    limiter: Option<Arc<RateLimiter>>,
    /// Whether a call is repeated when the server asks for that.
    repeats: bool,
    accept: &'static str,
    pub timeout: Duration,
}

impl Api {
    /// A client with connections of its own and no rate limit.
    pub fn new(connection: &Connection) -> Result<Self, ConnectError> {
        let (client, timeout) = (connection.client()?, connection.timeout);
        Ok(Self { client, limiter: None, repeats: true, accept: JSON, timeout })
    }

    /// The same client with a new allowance of calls.
    pub fn with_limit(&self, connection: &Connection) -> Self {
        let limiter = limiter(connection.qps, connection.burst).map(Arc::new);
        Self { limiter, ..self.clone() }
    }

    /// The same client with no rate limit.
    pub fn without_limit(&self) -> Self {
        Self { limiter: None, ..self.clone() }
    }

    /// The same client, for a caller that waits out an [`ApiError::Busy`] by itself.
    pub fn without_repeats(&self) -> Self {
        Self { repeats: false, ..self.clone() }
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    pub async fn get(&self, path: &str) -> Result<Value, ApiError> {
        self.call(Method::GET, path, None).await
    }

    pub async fn put(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        self.call(Method::PUT, path, Some(object)).await
    }

    /// As [`put`](Self::put), but only the reply's `metadata` may be relied on.
    pub async fn put_for_metadata(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        Self { accept: ONLY_METADATA, ..self.clone() }.put(path, object).await
    }

    pub async fn post(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        self.call(Method::POST, path, Some(object)).await
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Value, ApiError> {
        self.call(Method::PATCH, path, Some(patch)).await
    }

    /// Reads an object that need not exist.
    pub async fn find(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.get(path).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, ApiError> {
        let reply = self.call_for_bytes(method, path, body).await?;
        let object = serde_json::from_slice(&reply).ok().filter(Value::is_object);
        object.ok_or(ApiError::Malformed("it is not a JSON object"))
    }

    pub async fn call_for_bytes(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Bytes, ApiError> {
        let (mut first_sent, mut repeats) = (None, 0);
        loop {
            if let Some(limiter) = &self.limiter {
                limiter.acquire_one().await;
            }
            let first_sent = *first_sent.get_or_insert_with(Instant::now);
            let attempt = within(self.timeout, async {
                let response = self.send(method.clone(), path, self.accept, body).await?;
                response.into_body().collect_bytes().await.map_err(ApiError::transport)
            });
            match attempt.await {
                Err(ApiError::Busy { code, message, retry_after: pause }) if self.repeats => {
                    let patience = retry_after::patience(&method, path, self.timeout);
                    if repeats == retry_after::MOST_REPEATS
                        || first_sent.elapsed() + pause > patience
                    {
                        return Err(ApiError::Status { code, message });
                    }
                    tracing::debug!(
                        "repeating {method} {path} in {pause:?}, since the API server answered {code}"
                    );
                    tokio::time::sleep(pause).await;
                    repeats += 1;
                }
                answer => return answer,
            }
        }
    }

    /// Starts a request once, outside the rate limit and with no timeout. Only a success is returned.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<&Value>,
    ) -> Result<Response<Body>, ApiError> {
        let request = Request::builder().method(&method).uri(path).header(ACCEPT, accept);
        let request = match body {
            Some(body) => {
                let format = if method == Method::PATCH { MERGE_PATCH } else { JSON };
                request.header(CONTENT_TYPE, format).body(body.to_string().into_bytes().into())
            }
            None => request.body(Body::empty()),
        };
        let request = request.map_err(|error| ApiError::NoAnswer(error.to_string()))?;
        let response = self.client.send(request).await.map_err(ApiError::transport)?;
        let code = response.status();
        tracing::trace!("{method} {path}: {code}");
        if code.is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let reply = body.collect_bytes().await.unwrap_or_default();
        let (code, message) = (code.as_u16(), decode::failure_message(&reply));
        Err(match retry_after::asked_for(&head, &reply) {
            Some(retry_after) => ApiError::Busy { code, message, retry_after },
            None => ApiError::Status { code, message },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_at_once_and_the_rest_at_the_rate() {
        let limiter = limiter(5.0, 10).unwrap();
        for _ in 0..2 {
            let began = Instant::now();
            for call in 1..=20u64 {
                limiter.acquire_one().await;
                assert_eq!(began.elapsed(), Duration::from_millis(call.saturating_sub(10) * 200));
            }
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
    }

    #[test]
    fn any_rate_is_accepted() {
        for (qps, is_limited) in [(f64::NAN, false), (0.0, false), (1e-30, true), (1e30, true)] {
            assert_eq!(limiter(qps, 0).is_some(), is_limited, "{qps}");
        }
    }
}
