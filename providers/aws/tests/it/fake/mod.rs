//! AWS on loopback, with what moto hides: slow launches, failures, limits and throttling.

mod account;
mod prices;
mod queue;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use bellows_core::Sym;
use bellows_core::provider::{GroupId, GroupSpec, Provider, ProviderSettings};
use bellows_testkit::conformance::{self, Ability, Cloud, Fault, Notice};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde_json::Value;

pub use self::account::{Account, Group};
pub use self::queue::{QUEUE, QUEUE_URL, event, spot_warning};
pub use self::wire::{Reply, ec2_reply, error, json_error, mixed_policy, origin};
use crate::support::{build, settings, with_queue};

pub const DESCRIBE: &str = "DescribeAutoScalingGroups";
pub const ACTIVITIES: &str = "DescribeScalingActivities";
pub const RESIZE: &str = "SetDesiredCapacity";
pub const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";
pub const REFRESHES: &str = "DescribeInstanceRefreshes";
pub const VERSIONS: &str = "DescribeLaunchTemplateVersions";
pub const INSTANCES: &str = "DescribeInstances";
pub const STATUS: &str = "DescribeInstanceStatus";
/// Not an action of its own: EC2 needs this right to resolve a launch template's image.
pub const PARAMETERS: &str = "GetParameters";
pub const PRODUCTS: &str = "GetProducts";
pub const SPOT_HISTORY: &str = "DescribeSpotPriceHistory";
pub const RECEIVE: &str = "ReceiveMessage";

#[derive(Clone)]
pub struct Call {
    /// The `Action` or the operation, or the path of a request that names neither.
    pub action: String,
    pub fields: BTreeMap<String, String>,
    pub json: Value,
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
        self.on_every_or_never(action, move |call| Some(handler(call)));
    }

    pub fn on_every_or_never(
        &self,
        action: &str,
        mut handler: impl FnMut(&Call) -> Option<Reply> + Send + 'static,
    ) {
        let handler: Handler = Box::new(move |_, call| handler(call));
        self.server.lock().always.insert(action.to_owned(), handler);
    }
}

async fn serve(
    State(server): State<Arc<Mutex<Server>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, HeaderMap, String) {
    let json: Value = serde_json::from_str(&body).unwrap_or_default();
    let form = format!("/?{}", if json.is_null() { &body } else { "" }).parse().unwrap();
    let Query::<BTreeMap<String, String>>(fields) = Query::try_from_uri(&form).unwrap();
    let target = headers.get("x-amz-target").and_then(|it| it.to_str().ok()?.rsplit('.').next());
    let action =
        fields.get("Action").map(String::as_str).or(target).unwrap_or(uri.path()).to_owned();
    // Instance metadata says how long its token lasts by repeating what was asked for.
    let lifetime = headers.iter().filter(|(name, _)| name.as_str().ends_with("-token-ttl-seconds"));
    let repeated = lifetime.map(|(name, value)| (name.clone(), value.clone())).collect();
    let reply = server.lock().answer(&Call { action, fields, json, headers });
    match reply {
        Some((status, body)) => (StatusCode::from_u16(status).unwrap(), repeated, body),
        None => std::future::pending().await,
    }
}

impl Server {
    fn answer(&mut self, call: &Call) -> Option<Reply> {
        self.calls.push(call.clone());
        if self.account.denied.contains(&call.action.as_str()) {
            return Some(call.denial());
        }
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
        build(&self.url, ProviderSettings { groups: groups.to_vec(), ..with_queue(QUEUE, &[]) })
            .await
    }

    async fn settle(&self) {
        self.account().settle();
    }

    async fn inject(&self, fault: Option<Fault>) {
        self.account().fault = fault;
    }

    async fn listed_price(&self, _: &GroupId) -> Option<f64> {
        Some(self.account().prices.on_demand[0].1)
    }

    async fn change_template(&self, group: &GroupId) -> bool {
        self.account().groups.get_mut(group.as_str()).unwrap().template.default += 1;
        true
    }

    async fn interrupt(&self, _: &GroupId, instance: &Sym) -> Option<Notice> {
        self.account().queue.send(spot_warning(instance.rsplit('/').next()?));
        Some(Notice::Sent)
    }
}

#[tokio::test]
async fn conforms() {
    conformance::run(&Fake::start().await).await;
}
