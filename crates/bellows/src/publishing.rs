//! Publishes the settings that decide and the node groups, so that commands plan as the autoscaler does.

use std::sync::Arc;
use std::time::Duration;

use bellows_controller::Publisher;
use bellows_core::provider::{GroupId, GroupOptions, Hold, Provider, Template};
use bellows_core::{Sym, Time};
use bellows_planner::{Cloud, Group, Plan};
use bellows_scheduling::Snapshot;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::flags::Given;

const VERSION: u32 = 1;
/// Settings are stale once this long has passed, and as many scans.
const STALE_AFTER: (Duration, u32) = (Duration::from_secs(120), 5);
/// They are written with every scan, so more would burden the API server.
const MOST_GROUP_BYTES: usize = 128 << 10;
/// More could not fit in that.
const MOST_GROUPS: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PublishedSettings {
    version: u32,
    /// The autoscaler's release.
    pub release: String,
    /// When they were last written.
    pub time: Time,
    /// By when a running autoscaler will have written them again.
    pub stale_at: Time,
    /// As a snapshot records them.
    pub flags: Vec<String>,
}

impl PublishedSettings {
    /// The error says what the ConfigMap has instead.
    pub fn load(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("has no settings".to_owned());
        }
        let corrupt = |error| format!("has corrupt settings ({error})");
        let json: serde_json::Value = serde_json::from_str(text).map_err(corrupt)?;
        match json["version"].as_u64() {
            Some(version) if version > VERSION.into() => {
                Err(format!("has settings of version {version}, which need a later release"))
            }
            _ => serde_json::from_value(json).map_err(corrupt),
        }
    }
}

pub struct Publishing {
    flags: Vec<String>,
    lasts: Duration,
    published: Option<(Vec<Outline>, Vec<Vec<Sym>>, usize)>,
}

/// Enough of a group to tell cheaply that it has changed.
#[derive(PartialEq)]
struct Outline {
    id: GroupId,
    sizes: [u32; 3],
    counts: [usize; 2],
    is_failing: [bool; 2],
    price: Option<f64>,
    options: GroupOptions,
    holds: Vec<Hold>,
    template: Option<Arc<Template>>,
}

impl Outline {
    fn new(Group { spec, unreadable, declared, price, drifted, .. }: &Group) -> Self {
        Self {
            id: spec.id.clone(),
            sizes: [spec.min_size, spec.max_size, spec.target_size],
            counts: [spec.instances.len(), drifted.len()],
            is_failing: [unreadable.is_some(), spec.failure.is_some()],
            price: *price,
            options: spec.options.clone(),
            holds: spec.holds.clone(),
            template: declared.clone(),
        }
    }
}

impl Publishing {
    /// Call it when the files are loaded: they may change later, and the autoscaler would not follow.
    pub fn new(config: &Config, given: &Given) -> Self {
        let lasts =
            STALE_AFTER.0.max(config.controller.scan_interval.saturating_mul(STALE_AFTER.1));
        Self { flags: config.to_publish(given), lasts, published: None }
    }
}

impl Publisher for Publishing {
    fn settings(&self, time: Time) -> String {
        let (release, flags) = (env!("CARGO_PKG_VERSION").to_owned(), self.flags.clone());
        let settings = PublishedSettings {
            version: VERSION,
            release,
            time,
            stale_at: time + self.lasts,
            flags,
        };
        serde_json::to_string(&settings).unwrap_or_default()
    }

    fn changed_groups(
        &mut self,
        cloud: &Cloud,
        plan: &Plan,
        provider: &Provider,
        snapshot: &Snapshot,
    ) -> Option<String> {
        if cloud.groups.len() > MOST_GROUPS {
            self.published = None;
            return Some(String::new());
        }
        let outlines: Vec<_> = cloud.groups.iter().map(Outline::new).collect();
        let (members, notices) =
            (plan.groups.iter().map(|it| &it.members), cloud.interruptions.len());
        let is_same =
            |it: &(_, Vec<_>, _)| it.0 == outlines && members.clone().eq(&it.1) && it.2 == notices;
        if self.published.as_ref().is_some_and(is_same) {
            return None;
        }
        self.published = Some((outlines, members.cloned().collect(), notices));
        let text = bellows_inspect::publish_groups(cloud, provider, snapshot);
        Some(if text.len() <= MOST_GROUP_BYTES { text } else { String::new() })
    }
}
