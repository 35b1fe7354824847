//! The list-then-watch loop of one kind.
//!
//! A kind whose list is refused, or whose connection breaks or goes silent, counts as out of date
//! and never as empty. A kind that the cluster does not serve is tried in its older versions, then
//! counts as empty and is tried again later; pods, nodes and budgets are never taken to be absent.
//! After a garbled protobuf reply, the kind is read as JSON.

use std::time::Duration;

use bellows_core::cluster::Watch;
use bellows_core::pod::Detail;
use bellows_core::{Change, Kind};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::SyncRequest;
use super::freshness::Latest;
use super::reply::Reply;
use crate::Kubernetes;
use crate::api::{Api, collection, escape};
use crate::decode::{Format, Frame, Items, JSON, List, PROTOBUF_OR_JSON};
use crate::error::ApiError;
use crate::versions::newest_served;

const BATCH: usize = 512;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// Short, because nothing is scaled while a kind is not current.
const LONGEST_BACKOFF: Duration = Duration::from_secs(3);
/// A watch that lasted this long was no failure, however it ended.
const STEADY: Duration = Duration::from_secs(2);
/// A resumed watch first replays what was missed. It has caught up once it pauses for this long.
const CAUGHT_UP: Duration = Duration::from_millis(200);
/// The server sends a bookmark two seconds before a watch ends, so one this long soon gets it.
const SYNC_WATCH_SECONDS: u64 = 3;
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

/// Every cluster serves Kubernetes' basic groups, and to take a stray 404 for an empty list of one of
/// their kinds would be ruinous.
pub(crate) fn may_be_unserved(kind: &Kind) -> bool {
    !["", "apps", "batch", "policy"].contains(&kind.group)
}

/// How old a list may be.
#[derive(PartialEq)]
enum Freshness {
    /// Whatever the server has cached, which is cheapest. Only while nothing has been seen.
    Any,
    /// No older than what has been seen.
    Seen,
    Latest,
}

pub(super) struct Watcher {
    api: Api,
    /// For the small reads that prove freshness, which no other call's rate limit may hold up. Like
    /// lists and watches they are sent once, so that a throttled kind never passes for current.
    probe: Api,
    watch: Watch,
    /// The kind, in the version that was last listed.
    served: Kind,
    detail: Detail,
    protobuf: bool,
    may_write: bool,
    output: mpsc::Sender<Vec<Change>>,
    batch: Vec<Change>,
    /// The resource version up to which changes were passed on.
    version: String,
    /// Set while a list is due.
    relist: Option<Freshness>,
    requests: mpsc::UnboundedReceiver<SyncRequest>,
    /// The requests that are being served.
    syncing: Vec<SyncRequest>,
    /// The version that will answer them.
    sync_version: Option<u64>,
    /// What the reader was last told; `None` before it has been told anything.
    current: Option<bool>,
    unserved: bool,
    backoff: Duration,
    complaint: Option<(String, Instant)>,
}

impl Watcher {
    pub fn new(
        cluster: &Kubernetes,
        watch: Watch,
        detail: Detail,
        output: mpsc::Sender<Vec<Change>>,
        requests: mpsc::UnboundedReceiver<SyncRequest>,
    ) -> Self {
        // A lagging cache would hide what the last leader did, and it would be done again.
        let is_decisive = matches!(*watch.kind, Kind::POD | Kind::NODE);
        Self {
            api: cluster.api.clone(),
            probe: cluster.api.without_limit().without_repeats(),
            protobuf: cluster.protobuf && is_decisive,
            may_write: !cluster.reporting.dry_run,
            served: Kind { ..*watch.kind },
            watch,
            detail,
            output,
            batch: Vec::new(),
            version: String::new(),
            relist: Some(if is_decisive { Freshness::Latest } else { Freshness::Any }),
            requests,
            syncing: Vec::new(),
            sync_version: None,
            current: None,
            unserved: false,
            backoff: FIRST_BACKOFF,
            complaint: None,
        }
    }

    pub async fn run(mut self) {
        // Where the server's cache is provably current, it serves the first list many times faster.
        if self.watch == Watch::from(&Kind::POD)
            && let Ok(Some(latest)) = Latest::read(&self.probe, &Kind::POD).await
            && let Some(version) =
                latest.version_in_cache(&self.probe, &Kind::POD, self.may_write).await
        {
            (self.version, self.relist) = (version.to_string(), Some(Freshness::Seen));
        }
        loop {
            if self.relist.is_some() {
                match self.list().await {
                    Ok(()) => {}
                    Err(error) if self.is_unserved(&error) => {
                        self.wait_until_served(error).await;
                        continue;
                    }
                    Err(error) => {
                        if matches!(error.code(), Some(410 | 504)) {
                            // The version is too old or, after a restore from backup, too new.
                            self.relist = Some(Freshness::Latest);
                        }
                        if self.unserved && self.watch.optional {
                            // Scaling goes on without this kind, so a failed poll changes nothing.
                            sleep(self.api.timeout).await;
                        } else {
                            self.recover(error, "list").await;
                        }
                        continue;
                    }
                }
            }
            let began = Instant::now();
            let ended = self.follow().await;
            let steady = began.elapsed() >= STEADY;
            if steady {
                self.backoff = FIRST_BACKOFF;
            }
            match ended {
                // A new watch has not reached the version either, so the cache is not to be trusted.
                _ if self.sync_version.take().is_some() => self.relist = Some(Freshness::Latest),
                Ok(()) if !self.syncing.is_empty() => self.begin_sync().await,
                Ok(()) if steady => {}
                Ok(()) => self.back_off().await,
                // A role may allow the list but not the watch. The list is then repeated.
                Err(error) if error.code() == Some(403) && self.watch.optional => {
                    self.complain(error.during("watch", &self.watch.kind.resource()).to_string());
                    self.relist = Some(Freshness::Seen);
                    if self.current == Some(true) {
                        sleep(self.api.timeout).await;
                    }
                }
                Err(error) => {
                    if needs_list(&error) || self.is_unserved(&error) {
                        self.relist = Some(Freshness::Seen);
                    }
                    self.recover(error, "watch").await;
                }
            }
        }
    }

    /// Chooses how to answer the requests: at once, by a new watch, or by a consistent list.
    async fn begin_sync(&mut self) {
        self.syncing.extend(std::iter::from_fn(|| self.requests.try_recv().ok()));
        let kind = self.watch.kind;
        match Latest::read(&self.probe, kind).await {
            Ok(Some(latest)) if self.version.parse() == Ok(latest.version) => {
                return self.end_sync().await;
            }
            // The server is behind us, as after a restore from backup, so what we hold is wrong.
            Ok(Some(latest)) if self.has_reached(latest.version) => {}
            Ok(Some(latest)) => {
                self.sync_version = latest.version_in_cache(&self.probe, kind, self.may_write).await
            }
            Ok(None) => {}
            Err(error) => return self.recover(error, "list").await,
        }
        if self.sync_version.is_none() {
            self.relist = Some(Freshness::Latest);
        }
    }

    async fn end_sync(&mut self) {
        if self.current != Some(true) {
            self.become_current(Change::Resumed(self.watch.kind)).await;
        }
        self.sync_version = None;
        self.syncing.drain(..).for_each(|request| _ = request.send(()));
    }

    fn has_reached(&self, version: u64) -> bool {
        self.version.parse().is_ok_and(|own: u64| own >= version)
    }

    async fn list(&mut self) -> Result<(), ApiError> {
        let query = match self.relist {
            Some(Freshness::Any) => "resourceVersion=0".to_owned(),
            Some(Freshness::Seen) => {
                format!(
                    "resourceVersion={}&resourceVersionMatch=NotOlderThan",
                    escape(&self.version)
                )
            }
            _ => "resourceVersion=".to_owned(),
        };
        // A server may encode the whole of a large list before it sends the first byte.
        let (kind, patience) = (self.watch.kind, self.api.timeout * 4);
        let (served, mut reply) = newest_served(kind, |it| self.open(it, &query, patience)).await?;
        if served != self.served {
            tracing::info!(
                "reading {} in version {}, the newest that the cluster serves",
                kind.resource(),
                served.version
            );
            self.served = served;
        }
        // If this list breaks off, the next must not be older than the part that was passed on.
        self.relist = Some(Freshness::Latest);
        self.unserved = false;
        self.batch.push(Change::ListStarted(kind));
        let mut list = List::new(reply.format);
        let (mut items, mut count) = (Items::new(reply.format, kind, self.detail), 0);
        while reply.read_more_in_bulk().await? {
            while let Some(item) = list.next_item(&mut reply.buffer)? {
                match items.decode(&item) {
                    Some(object) => self.push(Change::Upsert(object)).await,
                    None => tracing::warn!(
                        "ignoring a {} from the API server, since it has no name",
                        kind.name
                    ),
                }
                count += 1;
            }
        }
        self.version = list.finish()?;
        self.relist = None;
        tracing::debug!("listed {count} {} as {:?}", kind.plural, reply.format);
        self.become_current(Change::ListEnded(kind)).await;
        self.end_sync().await;
        Ok(())
    }

    /// Follows one watch request to its end, or until it is asked to prove itself current.
    async fn follow(&mut self) -> Result<(), ApiError> {
        // The server ends each watch on time, so a longer silence means a dead connection.
        let (length, margin) = match self.sync_version {
            Some(_) => (SYNC_WATCH_SECONDS, STEADY),
            None => {
                let length = self.api.timeout.mul_f64(rand::random_range(1.0..2.0));
                (length.as_secs().max(1), self.api.timeout / 3)
            }
        };
        let query = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={length}&resourceVersion={}",
            escape(&self.version)
        );
        let longest_silence = Duration::from_secs(length) + margin;
        let opening = self.open(&self.served, &query, longest_silence);
        let mut reply = tokio::select! {
            reply = opening => reply?,
            // A watch can be silent before its first byte, too.
            Some(request) = self.requests.recv(), if self.syncing.is_empty() => {
                self.syncing.push(request);
                return Ok(());
            }
        };
        let opened = Instant::now();
        loop {
            let more = if self.sync_version.is_some() {
                opened.elapsed() < longest_silence && reply.read_more().await?
            } else if self.current == Some(true) {
                tokio::select! {
                    more = reply.read_more() => more?,
                    Some(request) = self.requests.recv() => {
                        self.syncing.push(request);
                        false
                    }
                }
            } else if opened.elapsed() < STEADY
                && let Ok(more) = timeout(CAUGHT_UP, reply.read_more()).await
            {
                more?
            } else {
                self.become_current(Change::Resumed(self.watch.kind)).await;
                continue;
            };
            if !more {
                return Ok(());
            }
            while let Some(frame) = reply.format.next_frame(&mut reply.buffer)? {
                self.accept(reply.format, frame).await?;
            }
            self.flush().await;
            if self.sync_version.is_some_and(|version| self.has_reached(version)) {
                self.end_sync().await;
            }
        }
    }

    async fn accept(&mut self, format: Format, frame: Frame) -> Result<(), ApiError> {
        let version = match frame.event.as_str() {
            "BOOKMARK" => format.version(&frame.object),
            "ERROR" => return Err(format.failure(&frame.object)),
            event @ ("ADDED" | "MODIFIED" | "DELETED") => {
                let (object, version) = format
                    .object(self.watch.kind, &frame.object, self.detail)
                    .ok_or(ApiError::Malformed("an object has no name"))?;
                let gone = event == "DELETED";
                let change =
                    if gone { Change::Remove(object.key()) } else { Change::Upsert(object) };
                self.push(change).await;
                version
            }
            other => {
                tracing::debug!("ignoring a watch event of the unknown type {other:?}");
                return Ok(());
            }
        };
        if !version.is_empty() {
            self.version = version;
        }
        Ok(())
    }

    fn open(
        &self,
        kind: &Kind,
        query: &str,
        longest_silence: Duration,
    ) -> impl Future<Output = Result<Reply, ApiError>> + use<> {
        let path = match &self.watch.only {
            None => format!("{}?{query}", collection(kind, "")),
            Some((namespace, name)) => {
                let selector = escape(&format!("metadata.name={name}"));
                let objects = collection(kind, namespace);
                format!("{objects}?{query}&fieldSelector={selector}")
            }
        };
        let accept = if self.protobuf { PROTOBUF_OR_JSON } else { JSON };
        let api = self.api.clone();
        async move { Reply::open(&api, &path, accept, longest_silence).await }
    }

    fn is_unserved(&self, error: &ApiError) -> bool {
        match error.code() {
            Some(404) => may_be_unserved(self.watch.kind),
            Some(403) => self.watch.optional,
            _ => false,
        }
    }

    async fn wait_until_served(&mut self, error: ApiError) {
        let kind = self.watch.kind;
        if !self.unserved || self.current != Some(true) {
            let resource = kind.resource();
            if error.code() == Some(403) {
                let loss = kind.if_unreadable().unwrap_or("there are taken to be none");
                tracing::info!(
                    "going on without {resource}: the service account may not list them, so {loss}"
                );
            } else {
                tracing::info!("the cluster does not serve {resource}, so there are none");
            }
            self.unserved = true;
            self.batch.push(Change::ListStarted(kind));
            self.batch.extend((error.code() == Some(403)).then_some(Change::Forbidden(kind)));
            self.become_current(Change::ListEnded(kind)).await;
        }
        // A poll that tries several versions is made that much less often.
        let older = if error.code() == Some(404) { kind.older_versions().len() } else { 0 };
        sleep(self.api.timeout * (1 + older as u32)).await;
    }

    async fn become_current(&mut self, change: Change) {
        self.current = Some(true);
        self.batch.push(change);
        self.flush().await;
    }

    async fn recover(&mut self, error: ApiError, verb: &str) {
        let kind = self.watch.kind;
        self.syncing.clear();
        while self.requests.try_recv().is_ok() {}
        if self.current.replace(false) != Some(false) {
            self.batch.push(Change::Interrupted(kind));
        }
        self.flush().await;
        let asked = match error {
            ApiError::Busy { retry_after, .. } => retry_after.min(self.api.timeout),
            _ => Duration::ZERO,
        };
        if self.protobuf && (error.code() == Some(406) || matches!(error, ApiError::Malformed(_))) {
            tracing::warn!("reading {} as JSON from now on: {error}", kind.plural);
            self.protobuf = false;
        } else if error.code() == Some(410) {
            tracing::debug!("the watch of {} has expired, so they are listed again", kind.plural);
        } else {
            self.complain(error.during(verb, &kind.resource()).to_string());
        }
        tokio::join!(sleep(asked), self.back_off());
    }

    fn complain(&mut self, message: String) {
        let is_repeat = |(last, then): &(String, Instant)| {
            *last == message && then.elapsed() < COMPLAINT_INTERVAL
        };
        if !self.complaint.as_ref().is_some_and(is_repeat) {
            tracing::warn!("{message}");
            self.complaint = Some((message, Instant::now()));
        }
    }

    async fn back_off(&mut self) {
        sleep(self.backoff.mul_f64(rand::random_range(0.5..1.0))).await;
        self.backoff = (self.backoff * 2).min(LONGEST_BACKOFF);
    }

    async fn push(&mut self, change: Change) {
        self.batch.push(change);
        if self.batch.len() >= BATCH {
            self.flush().await;
        }
    }

    async fn flush(&mut self) {
        if !self.batch.is_empty() {
            // Sending fails only once the reader is gone, and that also ends this task.
            drop(self.output.send(std::mem::take(&mut self.batch)).await);
        }
    }
}

/// Whether a watch that failed so cannot go on from where it was.
fn needs_list(error: &ApiError) -> bool {
    match error {
        ApiError::NoAnswer(_) => false,
        ApiError::Status { code, .. } | ApiError::Busy { code, .. } => {
            !matches!(code, 401 | 403 | 429 | 502 | 503)
        }
        ApiError::Malformed(_) => true,
    }
}
