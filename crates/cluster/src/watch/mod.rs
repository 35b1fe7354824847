//! Keeps each kind listed and watched, through every failure.

mod progress;
mod reply;
mod watcher;

pub(crate) use progress::{Predecessor, Progress};
pub(crate) use watcher::may_be_unserved;

use bellows_core::cluster::Watch;
use bellows_core::pod::Detail;
use bellows_core::{Change, Kind};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::{Kubernetes, status};
use watcher::Watcher;

/// Batches that may wait for the reader. When it falls behind, the server's sending stalls.
const WAITING_BATCHES: usize = 4;

pub(crate) fn start(
    cluster: &Kubernetes,
    watches: Vec<Watch>,
    detail: Detail,
) -> BoxStream<'static, Vec<Change>> {
    let (sender, receiver) = mpsc::channel(WAITING_BATCHES);
    let mut tasks = JoinSet::new();
    for watch in watches {
        let is_of_all_pods = watch == Watch::from(&Kind::POD);
        let api = cluster.api.clone();
        let watcher = Watcher::new(api.clone(), watch, detail, cluster.protobuf, sender.clone());
        if is_of_all_pods {
            let (reporting, progress) = (cluster.reporting.clone(), cluster.pods_seen.clone());
            tasks.spawn(async move {
                watcher.after(status::predecessor(&api, &reporting).await, progress).run().await
            });
        } else {
            tasks.spawn(watcher.run());
        }
    }
    futures::stream::unfold((receiver, tasks), |(mut receiver, mut tasks)| async move {
        let batch = tokio::select! {
            biased;
            // A kind that silently stopped would pass for current, so its panic is the reader's.
            Some(Err(error)) = tasks.join_next() => {
                std::panic::resume_unwind(error.try_into_panic().ok()?)
            }
            batch = receiver.recv() => batch?,
        };
        Some((batch, (receiver, tasks)))
    })
    .boxed()
}
