//! A loopback HTTP server to build a fake cloud on. It records requests and takes scripted faults.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::Query;
use axum::response::Response;
use http::request::Parts;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

/// A request that the server got.
#[derive(Debug, Clone)]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// The path, as sent.
    pub path: String,
    /// The decoded query.
    pub query: BTreeMap<String, String>,
    /// The headers.
    pub headers: http::HeaderMap,
    /// The body.
    pub body: String,
}

impl Request {
    /// A header's value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// A query parameter's value, or nothing.
    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    fn matches(&self, method: &str, path_end: &str) -> bool {
        self.method == method && self.path.ends_with(path_end)
    }
}

/// An answer. A JSON string is sent as bare text.
#[derive(Debug, Clone)]
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// The headers.
    pub headers: Vec<(&'static str, String)>,
    /// The body.
    pub body: Value,
}

impl Reply {
    /// An answer without headers.
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

/// The state of a fake, and how it answers.
pub trait Fake: Send + 'static {
    /// Answers one request.
    fn answer(&mut self, request: &Request) -> Reply;
}

/// Stands in for [`Fake::answer`] once. `None` never answers.
type Script<F> = Box<dyn FnOnce(&mut F, &Request) -> Option<Reply> + Send>;

struct Shared<F> {
    fake: F,
    scripts: Vec<(&'static str, String, Script<F>)>,
    exchanges: Vec<(Request, Option<Reply>)>,
}

/// Serves a [`Fake`] on a free loopback port until it is dropped.
pub struct FakeServer<F> {
    url: String,
    shared: Arc<Mutex<Shared<F>>>,
    task: JoinHandle<()>,
}

impl<F: Fake> FakeServer<F> {
    /// Starts it as a task of the current runtime.
    pub async fn start(fake: F) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let shared = Shared { fake, scripts: Vec::new(), exchanges: Vec::new() };
        let shared = Arc::new(Mutex::new(shared));
        let state = shared.clone();
        let router = axum::Router::new().fallback(move |parts, body| serve(state, parts, body));
        let task = tokio::spawn(async move { drop(axum::serve(listener, router).await) });
        Ok(Self { url, shared, task })
    }

    /// Such as `http://127.0.0.1:1234`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The fake, to read or change. No request is answered while this is held.
    pub fn state(&self) -> MappedMutexGuard<'_, F> {
        MutexGuard::map(self.shared.lock(), |shared| &mut shared.fake)
    }

    /// Has `script` answer the next such request in the fake's place. With `None` it hangs.
    pub fn intercept(
        &self,
        method: &'static str,
        path_end: &str,
        script: impl FnOnce(&mut F, &Request) -> Option<Reply> + Send + 'static,
    ) {
        self.shared.lock().scripts.push((method, path_end.to_owned(), Box::new(script)));
    }

    /// Gives this reply to the next such request, which the fake never sees.
    pub fn reply_once(&self, method: &'static str, path_end: &str, reply: Reply) {
        self.intercept(method, path_end, |_, _| Some(reply));
    }

    /// The requests so far with this method and end of path.
    pub fn requests(&self, method: &str, path_end: &str) -> Vec<Request> {
        let all = self.exchanges().into_iter().map(|(request, _)| request);
        all.filter(|request| request.matches(method, path_end)).collect()
    }

    /// Every request so far, and its reply.
    pub fn exchanges(&self) -> Vec<(Request, Option<Reply>)> {
        self.shared.lock().exchanges.clone()
    }
}

impl<F> Drop for FakeServer<F> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve<F: Fake>(shared: Arc<Mutex<Shared<F>>>, parts: Parts, body: Bytes) -> Response {
    let request = Request {
        method: parts.method.to_string(),
        path: parts.uri.path().to_owned(),
        query: Query::try_from_uri(&parts.uri).map(|query| query.0).unwrap_or_default(),
        headers: parts.headers,
        body: String::from_utf8_lossy(&body).into_owned(),
    };
    let reply = {
        let Shared { fake, scripts, exchanges } = &mut *shared.lock();
        let reply = match scripts.iter().position(|(method, end, _)| request.matches(method, end)) {
            Some(index) => scripts.remove(index).2(fake, &request),
            None => Some(fake.answer(&request)),
        };
        exchanges.push((request, reply.clone()));
        reply
    };
    let Some(Reply { status, headers, body }) = reply else { return std::future::pending().await };
    let response = Response::builder().status(status).header("content-type", "application/json");
    let response = headers.iter().fold(response, |all, (name, value)| all.header(*name, value));
    let text = body.as_str().map_or_else(|| body.to_string(), str::to_owned);
    response.body(text.into()).expect("a fake's reply is valid HTTP")
}

/// Moves Tokio's clock on, so that caches and timeouts lapse. It needs a current-thread runtime.
pub async fn skip_time(duration: Duration) {
    tokio::time::pause();
    tokio::time::advance(duration).await;
    tokio::time::resume();
}
