//! Reads the events that EventBridge puts on the queue.

use std::time::Duration;

use bellows_core::Time;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

const WARNING_PERIOD: Duration = Duration::from_secs(2 * 60);
/// An instance that outlives its deadline by this much was spared, or has been started again.
const LAPSES_AFTER: Duration = Duration::from_secs(60 * 60);
/// Maintenance is announced days ahead. It is an interruption only this long before it starts.
const MAINTENANCE_LEAD: Duration = Duration::from_secs(60 * 60);
/// The words in the codes of the scheduled changes that take an instance down.
const OUTAGES: [&str; 5] = ["RETIREMENT", "STOP", "TERMINATION", "REBOOT", "MAINTENANCE"];

/// Of several for one instance, the first in this order counts. A shutdown comes after the warnings,
/// because their replacement has been bought by then.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    SpotReclaimed,
    ReservationReclaimed,
    Maintenance,
    ShuttingDown,
    AtRisk,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Notice {
    pub cause: Cause,
    /// When the instance goes. For one that is only at risk, when that was said.
    pub time: Time,
    pub sent: Time,
}

impl Notice {
    pub fn has_lapsed(&self) -> bool {
        self.time + LAPSES_AFTER < time(Timestamp::now())
    }

    pub fn is_far_off(&self) -> bool {
        self.cause == Cause::Maintenance && time(Timestamp::now()) + MAINTENANCE_LEAD < self.time
    }
}

/// What a message says of one EC2 instance.
pub(super) struct Report {
    pub instance: String,
    /// The ARN that all updates of one Health event share. Other events have no updates.
    pub event: Option<String>,
    /// `None` withdraws the event's notices.
    pub notice: Option<Notice>,
}

pub(super) fn read(body: &str) -> Option<Vec<Report>> {
    let event: Value = serde_json::from_str(body).ok()?;
    let (detail, sent) = (&event["detail"], time(event["time"].as_str()?.parse().ok()?));
    let (cause, time) = match (event["source"].as_str()?, event["detail-type"].as_str()?) {
        ("aws.ec2", "EC2 Spot Instance Interruption Warning") => {
            (Cause::SpotReclaimed, sent + WARNING_PERIOD)
        }
        ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning") => {
            (Cause::ReservationReclaimed, sent + WARNING_PERIOD)
        }
        ("aws.ec2", "EC2 Instance Rebalance Recommendation") => (Cause::AtRisk, sent),
        // A stop says nothing: each instance of a warm pool is stopped, and later serves.
        ("aws.ec2", "EC2 Instance State-change Notification")
            if detail["state"] == "shutting-down" || detail["state"] == "terminated" =>
        {
            (Cause::ShuttingDown, sent)
        }
        ("aws.health", "AWS Health Event") => return maintenance(detail, sent),
        _ => return None,
    };
    let instance = detail["instance-id"].as_str()?.to_owned();
    Some(vec![Report { instance, event: None, notice: Some(Notice { cause, time, sent }) }])
}

fn maintenance(detail: &Value, sent: Time) -> Option<Vec<Report>> {
    let code = detail["eventTypeCode"].as_str()?;
    let is_outage = detail["service"] == "EC2"
        && detail["eventTypeCategory"] == "scheduledChange"
        && OUTAGES.iter().any(|word| code.contains(word));
    // AWS Health's schema requires the ARN. Other accounts may share it, but no instance of theirs.
    let event = detail["eventArn"].as_str().unwrap_or(code);
    let parser = DateTimeParser::new().relaxed_weekday(true);
    let start = detail["startTime"].as_str().and_then(|it| parser.parse_timestamp(it).ok());
    let report = |entity: &Value| {
        // An entity is an id, or an ARN that ends in one.
        let instance = entity["entityValue"].as_str()?.rsplit('/').next()?.to_owned();
        let notice = if detail["statusCode"] == "closed" || entity["status"] == "RESOLVED" {
            None
        } else {
            Some(Notice { cause: Cause::Maintenance, time: time(start?), sent })
        };
        Some(Report { instance, event: Some(event.to_owned()), notice })
    };
    let entities = detail["affectedEntities"].as_array()?;
    is_outage.then(|| entities.iter().filter_map(report).collect())
}

fn time(timestamp: Timestamp) -> Time {
    Time::from_millis(timestamp.as_millisecond())
}
