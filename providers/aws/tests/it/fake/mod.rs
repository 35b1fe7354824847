//! AWS on loopback, with what moto hides: slow launches, failures, limits and throttling.

mod account;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use axum::extract::{Form, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use bellows_core::provider::{GroupId, GroupSpec, Provider, ProviderSettings};
use bellows_testkit::conformance::{self, Ability, Cloud, Fault};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

pub use self::account::{Account, Group};
pub use self::wire::{Reply, ec2_reply, error};
use crate::support::{build, settings};

pub const DESCRIBE: &str = "DescribeAutoScalingGroups";
pub const ACTIVITIES: &str = "DescribeScalingActivities";
pub const RESIZE: &str = "SetDesiredCapacity";
pub const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";

#[derive(Clone)]
pub struct Call {
    /// The `Action`, or the path of a request that has none.
    pub action: String,
    pub fields: BTreeMap<String, String>,
    pub headers: HeaderMap,
}

/// Answers in the account's place. `None` is silence for ever.
type Handler = Box<dyn FnMut(&mut Account, &Call) -> Option<Reply> + Send>;

#[derive(Default)]
struct Server {
    account: Account,
    calls: Vec<Call>,
    next: Vec<(String, Handler)>,
    always: BTreeMap<String, Handler>,
}

pub struct Fake {
    pub url: String,
    server: Arc<Mutex<Server>>,
}

impl Fake {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Arc::<Mutex<Server>>::default();
        let router = axum::Router::new().fallback(serve).with_state(server.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { url, server }
    }

    /// With one group, `web`, of 0 to 10 instances, and a provider of it.
    pub async fn with_web(size: u32) -> (Self, Provider) {
        let fake = Self::start().await;
        fake.account().create("web", 0, size, 10);
        let provider = fake.connect(&["0:10:web"]).await;
        (fake, provider)
    }

    pub async fn connect(&self, selection: &[&str]) -> Provider {
        build(&self.url, settings(selection)).await
    }

    pub fn account(&self) -> MappedMutexGuard<'_, Account> {
        MutexGuard::map(self.server.lock(), |server| &mut server.account)
    }

    pub fn web(&self) -> MappedMutexGuard<'_, Group> {
        MappedMutexGuard::map(self.account(), Account::web)
    }

    pub fn calls(&self, action: &str) -> Vec<Call> {
        self.server.lock().calls.iter().filter(|call| call.action == action).cloned().collect()
    }

    /// Takes over one call, after those that were taken over before.
    pub fn on_next(
        &self,
        action: &str,
        handler: impl FnMut(&mut Account, &Call) -> Option<Reply> + Send + 'static,
    ) {
        self.server.lock().next.push((action.to_owned(), Box::new(handler)));
    }

    pub fn fail_next(&self, action: &str, status: u16, code: &'static str) {
        self.on_next(action, move |_, _| Some(error(status, code, "injected")));
    }

    pub fn on_every(&self, action: &str, mut handler: impl FnMut(&Call) -> Reply + Send + 'static) {
        let handler: Handler = Box::new(move |_, call| Some(handler(call)));
        self.server.lock().always.insert(action.to_owned(), handler);
    }
}

async fn serve(
    State(server): State<Arc<Mutex<Server>>>,
    uri: Uri,
    headers: HeaderMap,
    Form(fields): Form<BTreeMap<String, String>>,
) -> (StatusCode, String) {
    let action = fields.get("Action").map_or(uri.path(), String::as_str).to_owned();
    let reply = server.lock().answer(&Call { action, fields, headers });
    match reply {
        Some((status, body)) => (StatusCode::from_u16(status).unwrap(), body),
        None => std::future::pending().await,
    }
}

impl Server {
    fn answer(&mut self, call: &Call) -> Option<Reply> {
        self.calls.push(call.clone());
        if let Some(at) = self.next.iter().position(|(action, _)| *action == call.action) {
            return self.next.remove(at).1(&mut self.account, call);
        }
        match self.always.get_mut(&call.action) {
            Some(handler) => handler(&mut self.account, call),
            None => Some(self.account.answer(call)),
        }
    }
}

#[async_trait]
impl Cloud for Fake {
    fn lacks(&self) -> &[Ability] {
        &[]
    }

    async fn create_group(&self, spec: &GroupSpec) -> GroupId {
        self.account().create(&spec.name, spec.min_size, spec.min_size, spec.max_size);
        spec.name.as_str().into()
    }

    async fn provider(&self, groups: &[GroupSpec]) -> Provider {
        build(&self.url, ProviderSettings { groups: groups.to_vec(), ..settings(&[]) }).await
    }

    async fn settle(&self) {
        self.account().settle();
    }

    async fn inject(&self, fault: Option<Fault>) {
        self.account().fault = fault;
    }
}

#[tokio::test]
async fn conforms() {
    conformance::run(&Fake::start().await).await;
}
