//! Sends events in the background, without repeats, from a bounded queue.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bellows_core::cluster::{Event, NOT_SCALED_DOWN, Subject};
use bellows_core::{Kind, Uid};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use crate::Reporting;
use crate::api::{Api, collection, path};

const NEWER_EVENT: Kind = Kind { group: "events.k8s.io", ..Kind::EVENT };
const LONGEST_NOTE: usize = 1024;
const QUEUE_LENGTH: usize = 1000;
const LONGEST_MESSAGE: usize = 2048;
/// Leaves room for a suffix within the 253 bytes of a name.
const LONGEST_NAME_PREFIX: usize = 230;
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Recorder {
    shared: Arc<Shared>,
    sender: AbortHandle,
}

struct Shared {
    queue: Mutex<Queue>,
    /// How many events are queued or on their way.
    unsent: watch::Sender<usize>,
}

impl Recorder {
    pub fn start(api: Api, reporting: Reporting) -> Self {
        let queue = Mutex::new(Queue::new(reporting.event_interval));
        let shared = Arc::new(Shared { queue, unsent: watch::Sender::new(0) });
        let sender = tokio::spawn(send_all(api, reporting, shared.clone())).abort_handle();
        Self { shared, sender }
    }

    pub fn record(&self, event: Event) {
        let mut queue = self.shared.queue.lock();
        if queue.push(event, Instant::now()) {
            self.shared.unsent.send_modify(|count| *count += 1);
        }
    }

    pub async fn drained(&self) {
        self.shared.wait_for(|unsent| *unsent == 0).await;
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.sender.abort();
    }
}

impl Shared {
    async fn wait_for(&self, holds: fn(&usize) -> bool) {
        // The wait fails only when the sender is gone, and `self` holds it.
        drop(self.unsent.subscribe().wait_for(holds).await);
    }
}

struct Queue {
    /// Events about pods come by the thousand, so they wait apart and go last.
    about_pods: VecDeque<Event>,
    /// Why nodes stay is the least urgent of all.
    about_staying: VecDeque<Event>,
    others: VecDeque<Event>,
    interval: Duration,
    queued_at: HashMap<(Uid, &'static str), Instant>,
    swept: Instant,
}

impl Queue {
    fn new(interval: Duration) -> Self {
        Self {
            about_pods: VecDeque::new(),
            about_staying: VecDeque::new(),
            others: VecDeque::new(),
            interval,
            queued_at: HashMap::new(),
            swept: Instant::now(),
        }
    }

    /// Takes the event, unless it is a repeat or there is no room.
    fn push(&mut self, event: Event, now: Instant) -> bool {
        if event.reason == NOT_SCALED_DOWN {
            let has_room = self.about_staying.len() < QUEUE_LENGTH;
            self.about_staying.extend(has_room.then_some(event));
            return has_room;
        }
        let is_recent = |then: &Instant| now.duration_since(*then) < self.interval;
        if !is_recent(&self.swept) {
            self.queued_at.retain(|_, then| is_recent(then));
            self.swept = now;
        }
        let (line, uid) = match &event.subject {
            Subject::Pod(pod) => (&mut self.about_pods, pod.uid),
            Subject::Node(node) => (&mut self.others, node.uid),
            Subject::Object(object) => (&mut self.about_pods, object.uid),
            Subject::Status => (&mut self.others, Uid::default()),
            Subject::ConfigMap(name) => (&mut self.others, Uid::new(name)),
        };
        let key = (uid, event.reason);
        if line.len() >= QUEUE_LENGTH || self.queued_at.get(&key).is_some_and(is_recent) {
            return false;
        }
        self.queued_at.insert(key, now);
        line.push_back(event);
        true
    }

    fn pop(&mut self) -> Option<Event> {
        [&mut self.others, &mut self.about_pods, &mut self.about_staying]
            .into_iter()
            .find_map(VecDeque::pop_front)
    }
}

async fn send_all(api: Api, reporting: Reporting, shared: Arc<Shared>) {
    let mut complained: Option<Instant> = None;
    loop {
        shared.wait_for(|unsent| *unsent > 0).await;
        let Some(event) = shared.queue.lock().pop() else { continue };
        let subject = reference(&api, &reporting, &event.subject).await;
        let namespace = subject["namespace"].as_str().unwrap_or("default");
        let body = body(&event, &subject, &reporting.event_source);
        let (kind, body) = match reporting.event_action {
            Some(action) => (NEWER_EVENT, newer_body(&body, &event.message, action)),
            None => (Kind::EVENT, body),
        };
        if let Err(error) = api.post(&collection(&kind, namespace), &body).await
            && complained.is_none_or(|then| then.elapsed() > COMPLAINT_INTERVAL)
        {
            complained = Some(Instant::now());
            tracing::warn!(
                "dropped a {} event, and perhaps others: {}",
                event.reason,
                error.during("create", "events")
            );
        }
        shared.unsent.send_modify(|count| *count -= 1);
    }
}

async fn reference(api: &Api, reporting: &Reporting, subject: &Subject) -> Value {
    let name = match subject {
        Subject::Pod(pod) => {
            return json!({"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace(),
                "name": pod.name, "uid": pod.uid});
        }
        Subject::Node(node) => {
            return json!({"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid});
        }
        Subject::Object(it) => {
            let namespace = Some(&it.key.namespace).filter(|it| !it.is_empty());
            return json!({"apiVersion": it.api_version, "kind": it.key.kind.name, "namespace": namespace,
                "name": it.key.name, "uid": it.uid});
        }
        Subject::Status => reporting.status_name.as_str(),
        Subject::ConfigMap(name) => name,
    };
    // `kubectl describe` finds events by UID. One without it still shows in `kubectl get events`.
    let may_exist = reporting.write_status || name != reporting.status_name;
    let path = path(&Kind::CONFIG_MAP, &reporting.namespace, name);
    let map = if may_exist { api.get(&path).await.ok() } else { None };
    json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": reporting.namespace, "name": name,
        "uid": map.unwrap_or_default()["metadata"]["uid"]})
}

fn body(event: &Event, subject: &Value, source: &str) -> Value {
    let now = jiff::Timestamp::now();
    let name = subject["name"].as_str().unwrap_or_default();
    let prefix = name[..name.floor_char_boundary(LONGEST_NAME_PREFIX)].trim_end_matches(['-', '.']);
    let timestamp = format!("{now:.0}");
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("{prefix}.{:x}", now.as_nanosecond())},
        "involvedObject": subject,
        "type": if event.warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.message[..event.message.floor_char_boundary(LONGEST_MESSAGE)],
        "source": {"component": source},
        "reportingComponent": source,
        "firstTimestamp": timestamp,
        "lastTimestamp": timestamp,
        "count": 1,
    })
}

/// The same event in the fields of `events.k8s.io`.
fn newer_body(older: &Value, message: &str, action: &str) -> Value {
    json!({
        "apiVersion": NEWER_EVENT.api_version(),
        "kind": "Event",
        "metadata": older["metadata"],
        "regarding": older["involvedObject"],
        "type": older["type"],
        "reason": older["reason"],
        "action": action,
        "note": message[..message.floor_char_boundary(LONGEST_NOTE)],
        "reportingController": older["reportingComponent"],
        "reportingInstance": older["reportingComponent"],
        "eventTime": format!("{:.6}", jiff::Timestamp::now()),
    })
}

#[cfg(test)]
mod tests {
    use bellows_core::Pod;
    use bellows_core::pod::Detail;

    use super::*;

    const INTERVAL: Duration = Duration::from_secs(300);

    fn about(subject: Subject, reason: &'static str) -> Event {
        Event { subject, warning: false, reason, message: String::new() }
    }

    fn pod(number: usize) -> Subject {
        let json = json!({"metadata": {"name": format!("pod-{number}")}});
        Subject::Pod(Arc::new(Pod::from_json(&json, Detail::Compact)))
    }

    #[test]
    fn one_event_an_interval_passes_for_each_object_and_reason() {
        let mut queue = Queue::new(INTERVAL);
        let now = Instant::now();
        assert!(queue.push(about(pod(1), "A"), now));
        assert!(queue.push(about(pod(1), "B"), now));
        assert!(queue.push(about(pod(2), "A"), now));
        assert!(!queue.push(about(pod(1), "A"), now + INTERVAL / 2));
        assert!(queue.push(about(pod(1), "A"), now + INTERVAL));
        assert_eq!(queue.queued_at.len(), 1, "old entries are forgotten");
    }

    #[test]
    fn each_new_reason_why_a_node_stays_passes_and_goes_last() {
        let (mut queue, now) = (Queue::new(INTERVAL), Instant::now());
        let stays = about(Subject::Node(Arc::default()), NOT_SCALED_DOWN);
        assert!(queue.push(stays.clone(), now) && queue.push(stays, now));
        assert!(queue.push(about(pod(1), "A"), now));
        let reasons: Vec<_> = std::iter::from_fn(|| queue.pop()).map(|it| it.reason).collect();
        assert_eq!(reasons, ["A", NOT_SCALED_DOWN, NOT_SCALED_DOWN]);
    }

    #[test]
    fn a_flood_about_pods_is_bounded_and_holds_up_nothing_else() {
        let mut queue = Queue::new(INTERVAL);
        let now = Instant::now();
        let taken = (0..3000).filter(|number| queue.push(about(pod(*number), "A"), now)).count();
        assert_eq!(taken, QUEUE_LENGTH);
        assert!(queue.push(about(Subject::Status, "A"), now));
        assert_eq!(queue.pop().unwrap().subject, Subject::Status);
        queue.pop();
        assert!(queue.push(about(pod(2999), "A"), now), "a dropped event is not a repeat");
    }
}
