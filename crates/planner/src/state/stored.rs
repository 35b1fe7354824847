//! The stored form of the planner's state: versioned JSON of bounded size.
//!
//! Past the bound, the parts that are easiest to rebuild are left out. Version 1 is migrated. State
//! that is lost, corrupt or of a later version is rebuilt, which restarts the timers.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{GroupHistory, PlannerState};

const VERSION: u32 = 2;
/// Half of what a ConfigMap holds; the status takes the rest.
const MAX_BYTES: usize = 512 << 10;

/// Saved state that cannot be used. The planner then starts afresh.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StateError {
    /// It is not what was saved.
    #[error("the saved state is corrupt: {0}")]
    Corrupt(#[from] serde_json::Error),
    /// A later release wrote it.
    #[error("the saved state has version {0}, and this release reads versions up to {VERSION}")]
    UnknownVersion(u32),
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    memory: T,
}

impl PlannerState {
    /// Reads what [`save`](Self::save) wrote, in this release or an earlier one.
    pub fn load(text: &str) -> Result<Self, StateError> {
        let Stored { version, memory } = serde_json::from_str::<Stored<Value>>(text)?;
        match version {
            1 => Ok(serde_json::from_value(from_version_1(memory))?),
            VERSION => Ok(serde_json::from_value(memory)?),
            other => Err(StateError::UnknownVersion(other)),
        }
    }

    /// Writes at most 512 KiB. To stay within that it leaves parts out, the easiest to rebuild first.
    pub fn save(&self) -> String {
        fn each_group(state: &mut PlannerState, cut: impl Fn(&mut GroupHistory)) {
            state.groups.values_mut().for_each(cut);
        }
        let cuts: [fn(&mut Self); 9] = [
            |state| {
                state.mispredictions.retain(|_, it| it.pause.is_some() || it.wasted > 0);
                state.demands.retain(|_, it| it.bought.is_some() || it.pause.is_some());
            },
            |state| state.demands.retain(|_, it| it.bought.is_some()),
            |state| each_group(state, |group| group.unregistered.clear()),
            |state| {
                // The groups that have nodes were all seen last, and can be learned from again.
                let seen = state.groups.values().filter_map(|it| Some(it.template.as_ref()?.seen));
                let latest = seen.max();
                each_group(state, |group| _ = group.template.take_if(|it| Some(it.seen) == latest));
            },
            |state| each_group(state, |it| (it.template, it.provisional_template) = (None, None)),
            |state| {
                (state.unneeded_since, state.replaceable_since, state.sick) = Default::default()
            },
            |state| each_group(state, |group| group.in_flight.clear()),
            |state| {
                let unconfirmed_increases = std::mem::take(&mut state.unconfirmed_increases);
                *state = Self { unconfirmed_increases, ..Self::default() };
            },
            |state| *state = Self::default(),
        ];
        let (mut state, mut text) = (self.clone(), String::new());
        for cut in cuts {
            cut(&mut state);
            state.groups.retain(|_, it| serde_json::to_string(it).is_ok_and(|text| text != "{}"));
            let stored = Stored { version: VERSION, memory: &state };
            text = serde_json::to_string(&stored).unwrap_or_default();
            if text.len() <= MAX_BYTES {
                break;
            }
        }
        text
    }
}

/// Version 1 had other names, a single replacement, and hashes that cannot be computed again. A
/// template adopts the provider's present one, and a scale-up in flight stands for any workload.
fn from_version_1(mut state: Value) -> Value {
    fn rename(object: &mut Value, old: &str, new: &str) {
        if let Some(value) = object.get_mut(old).map(Value::take) {
            object[new] = value;
        }
    }
    let groups = state.get_mut("groups").and_then(Value::as_object_mut);
    for group in groups.into_iter().flat_map(|groups| groups.values_mut()) {
        rename(group, "strays", "unregistered");
        rename(group, "promises", "inFlight");
        rename(group, "glimpse", "provisionalTemplate");
        for hash in ["/template/declared", "/provisionalTemplate/declared"] {
            group.pointer_mut(hash).map(Value::take);
        }
    }
    rename(&mut state, "disputes", "mispredictions");
    let swap = state["swap"].clone();
    if let (Some(groups), Some(nodes)) = (swap["groups"].as_array(), swap["nodes"].as_object()) {
        let bought: Value = groups.iter().filter_map(|it| Some((it.as_str()?, 1))).collect();
        let command = |(name, node): (&String, &Value)| {
            let (since, reason, saving) = (&swap["since"], &node["reason"], &node["saving"]);
            json!({"since": since, "reason": reason, "saving": saving, "bought": bought, "nodes": [name]})
        };
        state["replacing"] = nodes.iter().map(command).collect();
    }
    state
}

pub(super) mod node {
    use std::sync::Arc;

    use bellows_core::{Node, api};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(node: &Node, serializer: S) -> Result<S::Ok, S::Error> {
        node.to_api().serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Arc<Node>, D::Error> {
        api::Node::deserialize(deserializer).map(|node| Arc::new(Node::from_api(&node)))
    }
}

pub(super) mod resources {
    use bellows_core::{Resources, api};
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub(crate) fn serialize<S: Serializer>(
        resources: &Resources,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        resources.to_api().serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Resources, D::Error> {
        Resources::from_api(&api::ResourceList::deserialize(deserializer)?)
            .map_err(de::Error::custom)
    }
}
