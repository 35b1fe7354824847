//! Whole Node objects, which hold more than the records that planning keeps.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::{Kind, Node, Sym};
use futures::future::try_join_all;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::call::Candidate;
use super::pods::{WORTH_A_LIST, each_listed};
use crate::api::{Api, collection, path};

/// A node whose record changes is read again at once. This bounds the age of its other fields.
const MAX_AGE: Duration = Duration::from_secs(60);

pub(super) struct NodeObjects {
    api: Api,
    /// Locked while reading, so that calls which need the same nodes read them once.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    known: HashMap<Sym, Known>,
    /// The last failure to read, so that calls in line do not each repeat it.
    failure: Option<(Instant, String)>,
}

struct Known {
    record: Arc<Node>,
    object: Arc<RawValue>,
    at: Instant,
}

impl NodeObjects {
    pub fn new(api: Api) -> Self {
        Self { api, state: Mutex::default() }
    }

    pub async fn fetch(&self, nodes: Vec<&Arc<Node>>) -> Result<Vec<Candidate>, String> {
        let State { known, failure } = &mut *self.state.lock().await;
        known.retain(|_, it| it.at.elapsed() < MAX_AGE);
        let is_stale =
            |node: &&Arc<Node>| known.get(&node.name).is_none_or(|it| it.record != **node);
        let stale: Vec<_> = nodes.iter().copied().filter(is_stale).collect();
        if !stale.is_empty() {
            if let Some((_, why)) = failure.as_ref().filter(|(at, _)| at.elapsed() < super::BRIEFLY)
            {
                return Err(why.clone());
            }
            let read = self.read(&stale).await;
            let mut objects =
                read.inspect_err(|why| *failure = Some((Instant::now(), why.clone())))?;
            for node in stale {
                let object = objects.remove(&node.name).unwrap_or_else(|| raw(&node.to_api()));
                known.insert(
                    node.name.clone(),
                    Known { record: node.clone(), object, at: Instant::now() },
                );
            }
        }
        let candidate = |node: &Arc<Node>| Candidate {
            name: node.name.clone(),
            object: known.get(&node.name).map(|it| it.object.clone()),
        };
        Ok(nodes.into_iter().map(candidate).collect())
    }

    async fn read(&self, nodes: &[&Arc<Node>]) -> Result<HashMap<Sym, Arc<RawValue>>, String> {
        let mut objects = HashMap::new();
        let keep = |node: Value| {
            objects
                .insert(node["metadata"]["name"].as_str().unwrap_or_default().into(), raw(&node));
        };
        if nodes.len() < WORTH_A_LIST {
            let paths: Vec<_> =
                nodes.iter().map(|node| path(&Kind::NODE, "", &node.name)).collect();
            let found = try_join_all(paths.iter().map(|path| self.api.find(path))).await;
            let found = found.map_err(|error| error.during("get", "nodes").to_string())?;
            found.into_iter().flatten().for_each(keep);
        } else {
            let listed = each_listed(&self.api, &collection(&Kind::NODE, ""), "", keep).await;
            listed.map_err(|error| error.during("list", "nodes").to_string())?;
        }
        Ok(objects)
    }
}

/// A node that has no object.
pub(super) fn imagined(node: &Node) -> Candidate {
    Candidate { name: node.name.clone(), object: Some(raw(&node.to_api())) }
}

/// Nothing that is written here can fail to be JSON.
pub(super) fn raw(object: &impl Serialize) -> Arc<RawValue> {
    to_raw_value(object).unwrap_or_default().into()
}
