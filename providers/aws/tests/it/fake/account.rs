//! Auto Scaling's state, and how it moves.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bellows_testkit::conformance::Fault;
use jiff::Timestamp;

use super::prices::Prices;
use super::queue::Queue;
use super::wire::{Reply, error, origin, success};
use crate::support::ZONE;

#[derive(Clone, Default)]
pub struct Account {
    pub groups: BTreeMap<String, Group>,
    pub fault: Option<Fault>,
    /// The actions that the role has no right to.
    pub denied: Vec<&'static str>,
    pub prices: Prices,
    pub queue: Queue,
    /// The scheduled events that EC2 lists: an instance, a description and a start.
    pub events: Vec<(String, &'static str, Timestamp)>,
}

#[derive(Clone, Default)]
pub struct Group {
    pub min: u32,
    pub desired: u32,
    pub max: u32,
    pub zones: Vec<&'static str>,
    /// Ids and lifecycle states, oldest first.
    pub instances: Vec<(String, &'static str)>,
    /// By instance: the elements that say how it was launched.
    pub origins: BTreeMap<String, String>,
    /// By instance: the image that EC2 says it runs.
    pub images: BTreeMap<String, String>,
    pub template: Template,
    /// The status of each instance refresh.
    pub refreshes: Vec<&'static str>,
    pub warm_pool: Vec<String>,
    pub tags: Vec<(String, String)>,
    /// Oldest first.
    pub activities: Vec<Activity>,
    /// More elements for its description.
    pub extra: String,
    /// Instances that Auto Scaling itself chose to terminate.
    pub casualties: Vec<String>,
}

/// A group's own launch template.
#[derive(Clone, Default)]
pub struct Template {
    /// Empty if it has none.
    pub id: String,
    /// As the group names it, which may be not at all.
    pub version: &'static str,
    pub default: u32,
    pub latest: u32,
    /// What its image stands for, if that is a Systems Manager parameter.
    pub parameter: Option<&'static str>,
    /// More elements for each version's data.
    pub data: String,
}

impl Template {
    pub fn number(&self, version: &str) -> u32 {
        match version {
            "" | "$Default" => self.default,
            "$Latest" => self.latest,
            number => number.parse().unwrap(),
        }
    }
}

#[derive(Clone)]
pub struct Activity {
    pub status: &'static str,
    pub description: String,
    pub start: Timestamp,
}

impl Account {
    pub fn create(&mut self, name: &str, min: u32, desired: u32, max: u32) -> &mut Group {
        let template =
            Template { id: format!("lt-{name}"), default: 1, latest: 1, ..<_>::default() };
        let mut group =
            Group { min, desired, max, template, zones: vec![ZONE], ..Group::default() };
        (0..desired).for_each(|_| drop(group.launch()));
        self.groups.entry(name.to_owned()).or_insert(group)
    }

    pub fn web(&mut self) -> &mut Group {
        self.groups.get_mut("web").unwrap()
    }

    /// Brings each group to its desired capacity. A surplus is taken from the oldest instances.
    pub fn settle(&mut self) {
        for group in self.groups.values_mut() {
            group.instances.retain(|(_, state)| !state.starts_with("Terminating"));
            while group.instances.len() > group.desired as usize {
                group.casualties.push(group.instances.remove(0).0);
            }
            for _ in group.instances.len()..group.desired as usize {
                match self.fault {
                    Some(Fault::Stall) => {}
                    Some(Fault::Stockout) => group.record("Failed", "Launching a new EC2 instance"),
                    _ => drop(group.launch()),
                }
            }
        }
    }

    pub(super) fn resize(&mut self, name: &str, size: u32) -> Reply {
        match self.groups.get_mut(name) {
            Some(group) if (group.min..=group.max).contains(&size) => {
                group.desired = size;
                success(super::RESIZE, "")
            }
            _ => error(400, "ValidationError", "no such group, or a size outside its limits"),
        }
    }

    /// As the worst case, it lowers the size again for an instance that is already terminating.
    pub(super) fn terminate(&mut self, id: &str, decrement: bool) -> Reply {
        for group in self.groups.values_mut() {
            let Some(instance) = group.instances.iter_mut().find(|it| it.0 == id) else { continue };
            if decrement && group.desired == group.min {
                return error(400, "ValidationError", "desiredSize equals minSize");
            }
            instance.1 = "Terminating";
            group.desired -= u32::from(decrement);
            return success(super::TERMINATE, "");
        }
        error(400, "ValidationError", "Instance Id not found")
    }
}

impl Group {
    pub fn launch(&mut self) -> String {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let id = format!("i-{:017x}", SERIAL.fetch_add(1, Ordering::Relaxed));
        self.instances.push((id.clone(), "InService"));
        let version = self.template.number(self.template.version).to_string();
        self.origins.insert(id.clone(), origin("m5.large", &self.template.id, &version));
        self.record("Successful", &format!("Launching a new EC2 instance: {id}"));
        id
    }

    pub fn record(&mut self, status: &'static str, description: &str) {
        let after_last = self.activities.last().map(|last| last.start + Duration::from_millis(1));
        let start = after_last.unwrap_or_default().max(Timestamp::now());
        self.activities.push(Activity { status, description: description.to_owned(), start });
    }

    pub fn tag(&mut self, key: &str, value: &str) -> &mut Self {
        self.tags.push((key.to_owned(), value.to_owned()));
        self
    }

    pub fn ids(&self) -> Vec<String> {
        self.instances.iter().map(|(id, _)| id.clone()).collect()
    }
}
