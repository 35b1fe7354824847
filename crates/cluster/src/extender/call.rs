//! One extender's filter verb: the request, and what its reply means.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use bellows_core::{Sym, api, duration};
use bellows_scheduling::ExtenderConfig;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use super::transport::Transport;

/// How many calls are made to one extender at once.
const SLOTS: usize = 16;
/// A call with many node objects takes several slots, which bounds the memory in flight.
const NODE_OBJECTS_PER_SLOT: usize = 250;
const MESSAGE_CHARS: usize = 300;

/// A node on offer.
pub(super) struct Candidate {
    pub name: Sym,
    /// The whole object, for an extender that has no cache of nodes.
    pub object: Option<Arc<RawValue>>,
}

/// An extender, for one round of questions.
pub(super) struct Extender<'a> {
    pub config: &'a ExtenderConfig,
    transport: Result<Transport, String>,
    slots: Semaphore,
    /// Set by the first timeout, so that calls still in line do not each wait out their own.
    silent: OnceLock<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Arguments<'a> {
    pod: &'a RawValue,
    nodes: Option<List<&'a RawValue>>,
    node_names: Option<Vec<&'a Sym>>,
}

#[derive(Serialize, Deserialize)]
struct List<T> {
    #[serde(alias = "Items")]
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct Named {
    metadata: api::ObjectMeta,
}

impl<'a> Extender<'a> {
    pub fn new(config: &'a ExtenderConfig) -> Self {
        let transport = Transport::new(config);
        Self { config, transport, slots: Semaphore::new(SLOTS), silent: OnceLock::new() }
    }

    /// The nodes that it refuses, each with a message, or why it gave no answer.
    pub async fn filter(
        &self,
        pod: &RawValue,
        candidates: &[Candidate],
    ) -> Result<Vec<(Sym, Sym)>, String> {
        let transport = self.transport.as_ref()?;
        let reply = self.call(transport, pod, candidates).await;
        reply
            .and_then(|reply| refusals(&reply, candidates, self.config.node_cache_capable))
            .map_err(|why| format!("the extender at {} {why}", transport.address))
    }

    async fn call(
        &self,
        transport: &Transport,
        pod: &RawValue,
        candidates: &[Candidate],
    ) -> Result<bytes::Bytes, String> {
        let objects: Vec<&RawValue> =
            candidates.iter().filter_map(|it| it.object.as_deref()).collect();
        let slots = (objects.len() / NODE_OBJECTS_PER_SLOT).clamp(1, SLOTS);
        let _slots = self.slots.acquire_many(slots as u32).await;
        if let Some(why) = self.silent.get() {
            return Err(why.clone());
        }
        let by_name = self.config.node_cache_capable;
        let arguments = Arguments {
            pod,
            nodes: (!by_name).then_some(List { items: Some(objects) }),
            node_names: by_name.then(|| candidates.iter().map(|it| &it.name).collect()),
        };
        let body = serde_json::to_vec(&arguments).map_err(|error| error.to_string())?;
        let limit = self.config.timeout;
        tokio::time::timeout(limit, transport.post(body)).await.unwrap_or_else(|_| {
            let why = || format!("did not answer within {}", duration::format(limit));
            Err(self.silent.get_or_init(why).clone())
        })
    }
}

/// A JSON object, read as Go reads one: the case of its keys does not matter.
struct Reply<'a>(BTreeMap<String, &'a RawValue>);

impl Reply<'_> {
    fn field<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, String> {
        let text = self.0.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        serde_json::from_str(text.map_or("null", |(_, text)| text.get()))
            .map_err(|_| format!("gave a reply with a malformed {name}"))
    }
}

fn refusals(
    reply: &[u8],
    candidates: &[Candidate],
    by_name: bool,
) -> Result<Vec<(Sym, Sym)>, String> {
    let reply =
        Reply(serde_json::from_slice(reply).map_err(|_| "gave a reply that is not a JSON object")?);
    if let Some(error) = reply.field::<String>("Error")?.filter(|error| !error.is_empty()) {
        return Err(format!("reported an error: {}", shorten(&error)));
    }
    let accepted: HashSet<Sym> = match reply.field::<HashSet<Sym>>("NodeNames")? {
        Some(names) if by_name => {
            if candidates.iter().filter(|it| names.contains(&it.name)).count() < names.len() {
                return Err("accepted a node that it was not offered".to_owned());
            }
            names
        }
        _ => {
            let nodes = reply.field::<List<Named>>("Nodes")?.and_then(|list| list.items);
            nodes.into_iter().flatten().map(|node| node.metadata.name.into()).collect()
        }
    };
    let mut messages: api::StringMap = reply.field("FailedNodes")?.unwrap_or_default();
    messages
        .extend(reply.field::<api::StringMap>("FailedAndUnresolvableNodes")?.unwrap_or_default());
    let refusal = |Candidate { name, .. }: &Candidate| {
        let message = messages.get(name.as_str()).filter(|message| !message.is_empty());
        (
            name.clone(),
            message.map_or_else(|| "no reason given".to_owned(), |it| shorten(it)).into(),
        )
    };
    Ok(candidates.iter().filter(|it| !accepted.contains(&it.name)).map(refusal).collect())
}

/// An extender's words end up in events and logs.
fn shorten(message: &str) -> String {
    message.chars().take(MESSAGE_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
