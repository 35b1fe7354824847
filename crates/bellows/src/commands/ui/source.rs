//! Where each new study comes from: watches, a new list, or files that have changed.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bellows_core::Change;
use bellows_core::cluster::Cluster;
use futures::StreamExt;
use futures::stream::BoxStream;

use super::mirror::Mirror;
use super::options::Options;
use crate::commands::inspect::{Reused, Study};

const RELIST_PAUSE: Duration = Duration::from_secs(60);

pub struct Source<'a> {
    options: &'a Options,
    reused: Reused,
    input: Input,
}

enum Input {
    /// The watches run only while someone looks at the page.
    Cluster(Option<(Mirror, BoxStream<'static, Vec<Change>>)>),
    /// Manifests are applied to the text of the cluster's objects, which watches do not keep.
    ClusterAndFiles,
    /// The paths, and how they were when they were last read well.
    Files(Vec<PathBuf>, Vec<Stamp>),
    /// It can be read only once.
    Pipe,
}

type Stamp = (PathBuf, Option<(u64, SystemTime)>);

pub enum Reading {
    New(Box<Study>),
    Unchanged,
    NotYet,
}

impl<'a> Source<'a> {
    /// Makes the first study as `plan` does, with the same errors and warnings.
    pub async fn open(options: &'a Options) -> Result<(Self, Study)> {
        let first = options.for_study()?;
        first.config.logging.install()?;
        let input = match (&first.files[..], first.is_live()) {
            ([], _) => Input::Cluster(None),
            (files, _) if files.iter().any(|it| is_pipe(it)) => Input::Pipe,
            (_, true) => Input::ClusterAndFiles,
            (files, false) => Input::Files(files.to_vec(), stamps(files)),
        };
        let mut reused = Reused::default();
        let study = Study::gather(first, false, &mut reused).await?;
        study.print_warnings();
        Ok((Self { options, reused, input }, study))
    }

    pub fn can_change(&self) -> bool {
        !matches!(self.input, Input::Pipe)
    }

    pub fn shortest_pause(&self) -> Duration {
        if matches!(self.input, Input::ClusterAndFiles) { RELIST_PAUSE } else { Duration::ZERO }
    }

    /// Takes in what the watches report, until it is cancelled.
    pub async fn follow(&mut self) {
        if let Input::Cluster(Some((mirror, changes))) = &mut self.input {
            while let Some(batch) = changes.next().await {
                batch.into_iter().for_each(|change| mirror.apply(change));
            }
        }
        std::future::pending().await
    }

    /// Ends the watches, until the next reading.
    pub fn rest(&mut self) {
        if let Input::Cluster(watched) = &mut self.input {
            *watched = None;
        }
    }

    pub async fn read(&mut self) -> Result<Reading> {
        let mut seen = Vec::new();
        match &mut self.input {
            Input::Cluster(watched) => {
                let Reused { cluster, needs, objects, forbidden, .. } = &mut self.reused;
                let cluster = cluster.as_ref().context("there is no connection to the cluster")?;
                let (mirror, _) = watched.get_or_insert_with(|| {
                    let kinds = needs.watches.iter().map(|watch| watch.kind);
                    (Mirror::new(kinds), cluster.watch(needs.watches.clone(), needs.detail))
                });
                (*objects, *forbidden) = (mirror.objects()?, mirror.forbidden());
                if objects.is_none() {
                    return Ok(Reading::NotYet);
                }
            }
            Input::Files(paths, last) => {
                seen = stamps(paths);
                if seen == *last {
                    return Ok(Reading::Unchanged);
                }
            }
            Input::ClusterAndFiles => {}
            Input::Pipe => return Ok(Reading::Unchanged),
        }
        let needs = self.reused.needs.clone();
        let study = Study::gather(self.options.for_study()?, false, &mut self.reused).await?;
        match &mut self.input {
            Input::Files(_, last) => *last = seen,
            // The controller's settings have changed, and call for other kinds.
            _ if needs != self.reused.needs => self.rest(),
            _ => {}
        }
        Ok(Reading::New(Box::new(study)))
    }
}

fn is_pipe(path: &Path) -> bool {
    path == "-" || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

/// The size and time of each file, and of all that is in each folder.
fn stamps(paths: &[PathBuf]) -> Vec<Stamp> {
    let (mut stamps, mut open) = (Vec::new(), paths.to_vec());
    while let Some(path) = open.pop() {
        // A link may lead in a circle.
        if !path.is_symlink() || paths.contains(&path) {
            let inside = path.read_dir().into_iter().flatten().flatten();
            let read = inside.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
            open.extend(read.map(|it| it.path()));
        }
        let stamp = path.metadata().and_then(|it| Ok((it.len(), it.modified()?)));
        stamps.push((path, stamp.ok()));
    }
    stamps.sort();
    stamps
}
