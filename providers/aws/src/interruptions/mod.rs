//! Notices that AWS will take an instance away.

mod events;
mod inbox;
mod queue;
mod scheduled;

use std::sync::Arc;

use bellows_core::Node;
use bellows_core::provider::{Interruption, ProviderError};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

use self::events::{Cause, Notice};
use self::inbox::Inbox;
pub(crate) use self::queue::RECEIVE;
pub(crate) use self::scheduled::{FORGOTTEN, STATUS};
use crate::config::Queue;
use crate::eks::CAPACITY_TYPE_LABEL;
use crate::group::{Group, instance_id};
use crate::sdk::Sdk;

const SPOT_TAINT: &str = "aws-node-termination-handler/spot-itn";
const MAINTENANCE_TAINT: &str = "aws-node-termination-handler/scheduled-maintenance";

pub(crate) struct Interruptions {
    pub queue: Queue,
    inbox: Arc<Mutex<Inbox>>,
    /// Begins with the first question, and ends when this is dropped.
    reader: Mutex<JoinSet<()>>,
}

impl Interruptions {
    pub fn new(queue: Queue) -> Self {
        Self { queue, inbox: Arc::default(), reader: Mutex::default() }
    }

    /// `reading` is the latest of the groups, and when it began.
    pub fn in_force(
        &self,
        sdk: &Arc<Sdk>,
        reading: Option<(&[Arc<Group>], Instant)>,
    ) -> Result<Vec<Interruption>, ProviderError> {
        let mut reader = self.reader.lock();
        if reader.is_empty() {
            reader.spawn(inbox::follow(sdk.clone(), self.queue.clone(), self.inbox.clone()));
            reader.spawn(scheduled::follow(sdk.clone(), self.inbox.clone()));
        }
        let (mut inbox, mut found) = (self.inbox.lock(), Vec::new());
        if let Some((groups, read_at)) = reading {
            let instances = groups.iter().flat_map(|group| &group.instances);
            let ids = instances.filter_map(|it| instance_id(&it.id)).map(str::to_owned);
            inbox.set_members(ids.collect(), read_at);
            found.extend(groups.iter().flat_map(|group| of_group(group, &inbox)));
        }
        inbox.failure.clone().filter(|_| found.is_empty()).map_or(Ok(found), Err)
    }

    /// Whether there is a notice for an instance of some group, which is then about to change.
    pub fn concern_a_member(&self) -> bool {
        self.inbox.lock().concerns_a_member()
    }

    /// Says when AWS will take this EC2 instance down for maintenance, if it is going to.
    pub fn maintenance_of(&self, instance: &str) -> Option<String> {
        let inbox = self.inbox.lock();
        let notice =
            inbox.notices_for(instance).filter(|it| it.cause == Cause::Maintenance).min()?;
        let start = Timestamp::from_second(notice.time.seconds()).ok()?;
        Some(format!("AWS has scheduled maintenance of the instance for {start}"))
    }

    pub fn stop(&self) {
        self.reader.lock().abort_all();
    }
}

fn of_group(group: &Group, inbox: &Inbox) -> Vec<Interruption> {
    let noticed = group.instances.iter().filter_map(|instance| {
        let notice = inbox.notice_for(instance_id(&instance.id)?)?;
        group.is_live(&instance.id).then_some((notice, &instance.id))
    });
    let mut noticed: Vec<_> = noticed.collect();
    noticed.sort_by_key(|(notice, _)| *notice);

    let launches = !group.suspends("Launch");
    let rebalances = launches && group.source.capacity_rebalance == Some(true);
    let heals = launches && !group.suspends("HealthCheck") && !group.suspends("ReplaceUnhealthy");
    let mut spares = group.live().saturating_sub(group.desired);
    let interruptions = noticed.into_iter().filter_map(|(Notice { cause, time, .. }, id)| {
        let (why, is_replaced_by_cloud) = match cause {
            Cause::SpotReclaimed => ("the spot instance is being reclaimed", rebalances),
            Cause::ReservationReclaimed => ("its capacity reservation is being reclaimed", false),
            Cause::Maintenance => ("AWS has scheduled maintenance of the instance", false),
            Cause::ShuttingDown => ("the instance is shutting down", heals),
            // The group acts on a risk only if it finds a safer instance, which then shows as a spare.
            Cause::AtRisk if rebalances && spares > 0 => {
                ("the spot instance is at risk, and its group has launched a replacement", true)
            }
            Cause::AtRisk => return None,
        };
        spares = spares.saturating_sub(is_replaced_by_cloud.into());
        let deadline = (cause != Cause::AtRisk).then_some(time);
        let mut interruption = Interruption::new(id.clone(), deadline, why.into());
        interruption.is_replaced_by_cloud = is_replaced_by_cloud;
        Some(interruption)
    });
    interruptions.collect()
}

/// Reads the taints of AWS Node Termination Handler.
pub(crate) fn on_node(node: &Node) -> Option<Interruption> {
    let key = [SPOT_TAINT, MAINTENANCE_TAINT].into_iter().find(|key| node.taint(key).is_some())?;
    let why = format!("it has the taint {key}");
    let mut interruption = Interruption::new(node.provider_id.clone(), None, why.into());
    // EKS turns Capacity Rebalancing on in its spot groups.
    interruption.is_replaced_by_cloud =
        key == SPOT_TAINT && node.labels.get(CAPACITY_TYPE_LABEL) == Some("SPOT");
    Some(interruption)
}
