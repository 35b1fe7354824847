//! Leader election on a Lease, by client-go's rules, so that Bellows and Cluster Autoscaler can
//! contend for the same one.
//!
//! Clocks of other machines are never trusted. A lease has expired once this process has seen it
//! stay unchanged for the duration that its holder wrote into it.

use std::time::Duration;

use bellows_core::Kind;
use bellows_core::cluster::ClusterError;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use crate::api::{Api, CONFLICT_TRIES, collection, path, set};
use crate::error::ApiError;
use crate::{ConnectError, Connection};

const JITTER: f64 = 1.2;
/// The part of its lease that a leader counts on, since clocks run at slightly different rates.
const TRUSTED_PART: f64 = 0.95;

/// Which lease, and its timing.
#[derive(Debug, Clone)]
pub struct LeaseSettings {
    /// The Lease's namespace.
    pub namespace: String,
    /// The Lease's name.
    pub name: String,
    /// This process. No other may have the same identity.
    pub identity: String,
    /// How long others wait after the last renewal that they saw.
    pub duration: Duration,
    /// How long the leader tries to renew before it gives up.
    pub renew_deadline: Duration,
    /// The time between tries.
    pub retry_period: Duration,
}

/// The three durations of an election do not fit together.
#[derive(Debug, thiserror::Error)]
#[error(
    "--leader-elect-lease-duration must exceed --leader-elect-renew-deadline, which must exceed \
     1.2 times --leader-elect-retry-period, which must exceed 0; the defaults are 15s, 10s and 2s"
)]
pub struct InvalidTiming;

/// This process is no longer the leader, and must stop writing at once.
#[derive(Debug, thiserror::Error)]
#[error("lost the leader lease: {0}")]
pub struct LeaseLost(String);

impl LeaseSettings {
    /// Checks that a leader would give up before another could take over.
    pub fn check(&self) -> Result<(), InvalidTiming> {
        let valid = self.duration > self.renew_deadline
            && self.renew_deadline > self.retry_period.mul_f64(JITTER)
            && !self.retry_period.is_zero();
        valid.then_some(()).ok_or(InvalidTiming)
    }
}

/// One candidate in an election.
pub struct Elector {
    api: Api,
    settings: LeaseSettings,
    /// The Lease's spec, and when it was first seen to be so.
    observed: (Value, Instant),
    /// When the last successful write was begun.
    renewed: Instant,
}

enum Attempt {
    Leading,
    HeldBy(String),
    /// Someone wrote between our read and our write.
    Raced,
}

impl Elector {
    /// A candidate with connections of its own, on the current Tokio runtime. No rate limit applies.
    pub fn new(connection: &Connection, settings: LeaseSettings) -> Result<Self, ConnectError> {
        let mut api = Api::new(connection)?;
        // One call that hangs must leave time for another.
        api.timeout = (settings.renew_deadline / 2).max(Duration::from_secs(1));
        let now = Instant::now();
        Ok(Self { api, settings, observed: (Value::Null, now), renewed: now })
    }

    /// Waits until this process leads.
    pub async fn acquire(&mut self) {
        let (mut holder, mut failure) = (None, None);
        loop {
            match self.attempt().await {
                Ok(Attempt::Leading) => return,
                Ok(Attempt::HeldBy(other)) if holder.as_ref() != Some(&other) => {
                    tracing::info!("standing by: {other} holds the leader lease");
                    (holder, failure) = (Some(other), None);
                }
                Err(error) if failure.as_ref() != Some(&error) => {
                    tracing::warn!(
                        "could not take the leader lease, and will keep trying: {error}"
                    );
                    (holder, failure) = (None, Some(error));
                }
                _ => {}
            }
            sleep(self.settings.retry_period.mul_f64(1.0 + rand::random_range(0.0..JITTER))).await;
        }
    }

    /// Keeps the lease renewed, and returns only if it is lost.
    pub async fn hold(&mut self) -> LeaseLost {
        let LeaseSettings { duration, renew_deadline, retry_period, .. } = self.settings;
        loop {
            let patience = (retry_period + renew_deadline).min(duration.mul_f64(TRUSTED_PART));
            let mut cause = "it was not renewed in time".to_owned();
            match timeout_at(self.renewed + patience, self.renew(&mut cause)).await {
                Ok(Ok(())) => {}
                Ok(Err(lost)) => return lost,
                Err(_) => return LeaseLost(cause),
            }
        }
    }

    async fn renew(&mut self, cause: &mut String) -> Result<(), LeaseLost> {
        loop {
            sleep(self.settings.retry_period).await;
            match self.attempt().await {
                Ok(Attempt::Leading) => return Ok(()),
                Ok(Attempt::HeldBy(other)) => return Err(LeaseLost(format!("{other} holds it"))),
                Ok(Attempt::Raced) => {}
                Err(error) => {
                    tracing::warn!(
                        "could not renew the leader lease, and will exit at --leader-elect-renew-deadline: {error}"
                    );
                    *cause = error.to_string();
                }
            }
        }
    }

    /// Gives the lease up, if this process holds it, so that a standby need not wait for it to expire.
    pub async fn release(self) -> Result<(), ClusterError> {
        let mut tries = 0;
        loop {
            let is_ours = |lease: &Value| lease["spec"]["holderIdentity"] == self.settings.identity;
            let Some(mut lease) = self.read().await?.filter(is_ours) else { return Ok(()) };
            set(&mut lease, &["spec", "holderIdentity"], "".into());
            set(&mut lease, &["spec", "leaseDurationSeconds"], 1.into());
            set(&mut lease, &["spec", "renewTime"], micro_time());
            tries += 1;
            match self.api.put(&self.path(), &lease).await {
                // A renewal that was cut short may have landed meanwhile.
                Err(error) if error.code() == Some(409) && tries < CONFLICT_TRIES => {}
                written => return written.map(drop).map_err(|error| self.failed(error, "update")),
            }
        }
    }

    async fn attempt(&mut self) -> Result<Attempt, ClusterError> {
        let began = Instant::now();
        let (verb, written) = match self.read().await? {
            Some(lease) => match self.live_rival(&lease["spec"]) {
                Some(other) => return Ok(Attempt::HeldBy(other)),
                None => ("update", self.api.put(&self.path(), &self.claim(lease)).await),
            },
            None => {
                let lease = json!({"apiVersion": Kind::LEASE.api_version(), "kind": Kind::LEASE.name,
                    "metadata": {"name": self.settings.name}});
                let leases = collection(&Kind::LEASE, &self.settings.namespace);
                ("create", self.api.post(&leases, &self.claim(lease)).await)
            }
        };
        match written {
            Ok(_) => {
                self.renewed = began;
                Ok(Attempt::Leading)
            }
            Err(error) if error.code() == Some(409) => Ok(Attempt::Raced),
            Err(error) => Err(self.failed(error, verb)),
        }
    }

    /// Notes what the lease says, and names its holder if that is another whose time is not up.
    fn live_rival(&mut self, spec: &Value) -> Option<String> {
        if self.observed.0 != *spec {
            self.observed = (spec.clone(), Instant::now());
        }
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        let seconds = spec["leaseDurationSeconds"].as_u64();
        let duration = seconds.map_or(self.settings.duration, Duration::from_secs);
        let is_rival = !holder.is_empty() && holder != self.settings.identity;
        (is_rival && self.observed.1.elapsed() < duration).then(|| holder.to_owned())
    }

    fn claim(&self, mut lease: Value) -> Value {
        let identity = self.settings.identity.as_str();
        if lease["spec"]["holderIdentity"] != identity {
            let transitions = lease["spec"]["leaseTransitions"].as_i64();
            let transitions = transitions.map_or(0, |count| count.saturating_add(1));
            set(&mut lease, &["spec", "holderIdentity"], identity.into());
            set(&mut lease, &["spec", "acquireTime"], micro_time());
            set(&mut lease, &["spec", "leaseTransitions"], transitions.into());
        }
        let seconds = self.settings.duration.as_secs_f64().ceil() as i32;
        set(&mut lease, &["spec", "leaseDurationSeconds"], seconds.into());
        set(&mut lease, &["spec", "renewTime"], micro_time());
        lease
    }

    async fn read(&self) -> Result<Option<Value>, ClusterError> {
        self.api.find(&self.path()).await.map_err(|error| self.failed(error, "get"))
    }

    fn path(&self) -> String {
        path(&Kind::LEASE, &self.settings.namespace, &self.settings.name)
    }

    fn failed(&self, error: ApiError, verb: &str) -> ClusterError {
        let LeaseSettings { namespace, name, .. } = &self.settings;
        error.during(verb, &format!("leases.coordination.k8s.io ({namespace}/{name})"))
    }
}

fn micro_time() -> Value {
    format!("{:.6}", jiff::Timestamp::now()).into()
}
