//! Follows a write that Azure has accepted to its end.

use std::time::Duration;

use reqwest::Method;
use tokio::time::{sleep, timeout};
use url::Url;

use super::Arm;
use super::http::Reply;
use super::model::{Operation, Status};

const PATIENCE: Duration = Duration::from_secs(30 * 60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const DEFAULT_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A write that Azure has taken on. Even with status 200 it may yet fail.
pub struct Accepted {
    operation: Option<Url>,
    pause: Duration,
}

pub enum Outcome {
    Succeeded,
    /// A later write took its place.
    Superseded,
    Failed(Status),
    /// There was nothing to follow, or it did not end in time.
    Unknown,
}

impl From<&Reply> for Accepted {
    fn from(reply: &Reply) -> Self {
        let operation = reply.header("azure-asyncoperation").and_then(|link| link.parse().ok());
        Self { operation, pause: pause_after(reply) }
    }
}

fn pause_after(reply: &Reply) -> Duration {
    reply.retry_after().unwrap_or(DEFAULT_PAUSE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

impl Arm {
    pub async fn outcome(&self, accepted: Accepted) -> Outcome {
        let Accepted { operation: Some(link), mut pause } = accepted else {
            return Outcome::Unknown;
        };
        let poll = async {
            loop {
                sleep(pause).await;
                let reply = self.send(self.server.request(Method::GET, &link)).await;
                pause = reply.as_ref().map_or(DEFAULT_PAUSE, pause_after);
                match reply.and_then(|reply| reply.json()).map(ending) {
                    Ok(Some(outcome)) => return outcome,
                    Ok(None) => {}
                    Err(error) => tracing::debug!("polling an operation: {}", error.message),
                }
            }
        };
        timeout(PATIENCE, poll).await.unwrap_or(Outcome::Unknown)
    }
}

fn ending(operation: Operation) -> Option<Outcome> {
    match operation.status.to_lowercase().as_str() {
        "succeeded" => Some(Outcome::Succeeded),
        "canceled" => Some(Outcome::Superseded),
        "failed" if operation.error.code == "OperationPreempted" => Some(Outcome::Superseded),
        "failed" => Some(Outcome::Failed(operation.error)),
        _ => None,
    }
}
