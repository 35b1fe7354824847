//! The node groups as the controller publishes them: as in a snapshot, but with each instance that
//! has a node cut down to a short hash, so that 5,000 of them take 50 KB.

use std::collections::BTreeMap;

use bellows_core::provider::{Instance, InstanceState, Provider};
use bellows_core::{Sym, Time, Uid};
use bellows_planner::{Cloud, Settings};
use bellows_scheduling::Snapshot;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::cloud::SavedCloud;

const VERSION: u32 = 1;
const HASH_LENGTH: usize = 10;

#[derive(Serialize, Deserialize)]
struct Published {
    version: u32,
    cloud: SavedCloud,
    /// By group: the hashes of its nodes' provider ids, one after the other.
    nodes: BTreeMap<Sym, String>,
}

fn hash(provider_id: &str) -> String {
    let mut whole = Uid::new(provider_id).to_string();
    whole.split_off(whole.len() - HASH_LENGTH)
}

/// The text to publish.
pub fn publish_groups(cloud: &Cloud, provider: &Provider, snapshot: &Snapshot) -> String {
    let ids = snapshot.nodes().map(|id| &snapshot.node(id).provider_id);
    let registered: FxHashMap<_, _> = ids.map(|id| ((provider.instance_key)(id), id)).collect();
    let (mut cloud, mut nodes) = (cloud.clone(), BTreeMap::<_, String>::new());
    for spec in cloud.groups.iter_mut().map(|it| &mut it.spec) {
        let hashes = nodes.entry(spec.id.clone()).or_default();
        spec.instances.retain(|it| {
            let id = registered.get(&*(provider.instance_key)(&it.id));
            let id = id.filter(|_| it.state == InstanceState::Running);
            hashes.extend(id.map(|id| hash(id)));
            id.is_none()
        });
    }
    let cloud = SavedCloud::new(&cloud, provider, snapshot);
    serde_json::to_string(&Published { version: VERSION, cloud, nodes }).unwrap_or_default()
}

/// Reads that text, for a cluster whose nodes have these provider ids.
pub(crate) fn restore_groups<'a>(
    text: &str,
    provider_ids: impl Iterator<Item = &'a Sym>,
    settings: &Settings,
    now: Time,
) -> Result<Cloud, String> {
    let published: Published = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if published.version != VERSION {
        return Err(format!(
            "they have version {}, which needs a later release",
            published.version
        ));
    }
    let ids: FxHashMap<_, _> = provider_ids.map(|id| (hash(id).into_bytes(), id)).collect();
    let mut cloud = published.cloud.restore(now, settings);
    cloud.groups.sort_by(|a, b| a.spec.id.cmp(&b.spec.id));
    for spec in cloud.groups.iter_mut().map(|it| &mut it.spec) {
        let hashes = published.nodes.get(&spec.id).map_or(&[][..], |it| it.as_bytes());
        for hash in hashes.chunks(HASH_LENGTH) {
            match ids.get(hash) {
                Some(id) => {
                    spec.instances.push(Instance::new((*id).clone(), InstanceState::Running))
                }
                // The node has gone since, and must not pass for one that is on its way.
                None => spec.target_size = spec.target_size.saturating_sub(1),
            }
        }
    }
    Ok(cloud)
}
