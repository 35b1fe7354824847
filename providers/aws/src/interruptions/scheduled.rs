//! Asks EC2 for scheduled maintenance, which can be announced longer ahead than SQS keeps a message.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_ec2::types::{EventCode, Filter, InstanceStatusEvent};
use bellows_core::Time;
use bellows_core::provider::{ErrorKind, ProviderError};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::events::{Cause, Notice};
use super::inbox::Inbox;
use crate::sdk::{Sdk, pages, send};

pub(crate) const STATUS: &str = "ec2:DescribeInstanceStatus";
pub(crate) const FORGOTTEN: &str =
    "after a restart, maintenance is missed if its message has expired from the interruption queue";
const INTERVAL: Duration = Duration::from_secs(5 * 60);
const PAGE_SIZE: i32 = 1000;
/// An event is listed for up to a week after it is over. Only its description's start says so.
const OVER: [&str; 2] = ["[Completed]", "[Canceled]"];

pub(super) async fn follow(sdk: Arc<Sdk>, inbox: Arc<Mutex<Inbox>>) {
    loop {
        match sdk.scheduled_maintenance().await {
            Ok(starts) => {
                let notice = |time| Notice { cause: Cause::Maintenance, time, sent: time };
                let notices = starts.into_iter().map(|(id, start)| (id, notice(start)));
                inbox.lock().scheduled = notices.collect();
            }
            Err(error) if error.kind == ErrorKind::Refused => {
                sdk.warnings.lost(FORGOTTEN, &error);
                // It would never be heard that these were called off.
                inbox.lock().scheduled.clear();
            }
            Err(error) => tracing::debug!("keeping the last list of maintenance: {error}"),
        }
        sleep(INTERVAL).await;
    }
}

impl Sdk {
    /// By EC2 instance, of the whole region: when its next maintenance may start.
    pub async fn scheduled_maintenance(&self) -> Result<BTreeMap<String, Time>, ProviderError> {
        let statuses = pages(|token| async move {
            let codes = EventCode::values().iter().map(ToString::to_string).collect();
            let with_events = Filter::builder().name("event.code").set_values(Some(codes)).build();
            let call = self.ec2.describe_instance_status().filters(with_events);
            let call = call.max_results(PAGE_SIZE).set_next_token(token).send();
            let page = send(STATUS, &self.region, call).await?;
            Ok((page.instance_statuses, page.next_token))
        });
        let starts = statuses.await?.into_iter().filter_map(|status| {
            let start = status.events().iter().filter_map(start).min()?;
            Some((status.instance_id?, start))
        });
        Ok(starts.collect())
    }
}

fn start(event: &InstanceStatusEvent) -> Option<Time> {
    let description = event.description().unwrap_or_default();
    let start =
        event.not_before().filter(|_| !OVER.iter().any(|it| description.starts_with(it)))?;
    start.to_millis().ok().map(Time::from_millis)
}
