//! `bellows history`: what the autoscaler decided, why, and how that turned out.

mod document;
mod filter;
mod times;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use bellows_cluster::Kubernetes;
use bellows_controller::journal::Journal;
use bellows_core::pod::Detail;
use bellows_core::{Clock, Time};
use bellows_inspect::World;
use jiff::tz::TimeZone;

pub(super) use document::HistoryDocument;
use filter::Filter;

use super::status::{self, Place};
use super::{print, to_json, warn};
use crate::config::{Name, cluster_flags};
use crate::flags::Kind::Text;
use crate::flags::{Action, Table, push, set, topic, wants_help};
use crate::process::SystemClock;

const USAGE: &str = "Usage: bellows history [KIND/[NAMESPACE/]NAME] [-f FILE]... [FLAGS]\n\n\
    Shows what the autoscaler decided, why, and how that turned out, oldest first.\n\
    KIND is node, group, pod, or a kind of workload such as deployment.\n\n\
    \x20 bellows history node/general-7 --since 03:00 --until 03:30\n\
    \x20 bellows history pod/shop/web-5d9c7-x2x4v\n\n\
    A pod's wait is split into deciding (no node was on its way for it), the cloud (until the\n\
    instance ran), booting (until the node could run pods) and scheduling. Pods of one workload\n\
    that waited alike share an entry, which names 10 of them and gives the longest wait.\n\n\
    The journal is in the status ConfigMap, and holds 256 KiB. When it is full, like entries of a\n\
    burst are merged, and those older than a day are dropped. A dry run keeps none.\n";

#[derive(Default)]
struct Options {
    connection: bellows_cluster::Connection,
    place: Place,
    files: Vec<PathBuf>,
    filter: Filter,
    since: Option<String>,
    until: Option<String>,
    json: bool,
}

type Target = Options;

fn table() -> Table<Options> {
    let filters = topic! { "Which entries":
        "node" = "", set!(filter.node), "Those about this node.";
        "group" = "", set!(filter.group), "Those about this node group.";
        "pod" = "", set!(filter.pod), "Those about this pod, as `[NAMESPACE/]NAME`.";
        "workload" = "", set!(filter.workload), "Those about the pods of this workload, as `[NAMESPACE/]NAME`.";
        "n" = "", set!(filter.namespace), "The namespace of that pod or workload. By itself, all of its pods.";
        "since" = "", set!(since),
            "From this time on: `2h` or `3d` ago, `03:12`, `yesterday 3pm`, `2030-01-31 03:12` or RFC 3339. Times are local (`$TZ`); for a snapshot, now is when it was taken.";
        "until" = "", set!(until), "Up to this time, likewise.";
    };
    let input = topic! { "Input and output":
        "filename" = "", push!(files),
            "A snapshot, or a dump that holds the status ConfigMap; - for standard input. Without one, the cluster is read.";
        "f" = "", push!(files), "Short for --filename.";
        "output" = "text", Action::parsed(Text, output), "text or json.";
        "o" = "", Action::parsed(Text, output), "Short for --output.";
        "namespace" = "", Action::with(|it: &mut Options, Name(name)| it.place.namespace = Some(name)),
            "The autoscaler's namespace. By default kube-system, or else wherever its status ConfigMap is found.";
        "status-config-map-name" = "cluster-autoscaler-status",
            Action::with(|it: &mut Options, Name(name)| it.place.name = name), "The name of the status ConfigMap.";
    };
    Table::new(vec![filters, input, cluster_flags().within(|it: &mut Options| &mut it.connection)])
}

fn output(options: &mut Options, text: &str) -> Result<(), String> {
    super::wants_json(text).map(|json| options.json = json)
}

pub fn completions() -> Vec<clap::Arg> {
    table().completions()
}

pub fn main(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&table().help(USAGE));
    }
    let mut options = Options::default();
    let given = table().parse(arguments, &mut options)?;
    options.connection.follow_kubectl();
    options.filter.add_subject(&given.operands)?;
    let zone = TimeZone::system();
    let span = |now| times::span(options.since.as_deref(), options.until.as_deref(), now, &zone);
    // A slip is reported before a large dump is read.
    times::check(options.since.as_deref(), options.until.as_deref())?;
    let (journal, now) = match &options.files[..] {
        [] => (read_cluster(&options)?, SystemClock.now()),
        files => read_files(files)?,
    };
    let document = HistoryDocument::new(&journal, options.filter.select(&journal, span(now)?));
    print(&if options.json { to_json(&document)? } else { document.text(&zone) })
}

fn read_cluster(options: &Options) -> Result<Journal> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let found = runtime.block_on(async {
        let cluster = Kubernetes::connect(&options.connection, options.place.reporting())
            .context("with no -f FILE, a cluster is read")?;
        status::find(&cluster, &options.place, options.filter.namespace.as_deref())
            .await
            .map_err(|why| anyhow!("there is no journal: {why}"))
    });
    runtime.shutdown_background();
    let found = found?;
    anyhow::ensure!(
        !found.status.history.is_empty(),
        "{found} has no journal: the autoscaler that writes it is not Bellows, or is an older release"
    );
    found.staleness(SystemClock.now()).iter().for_each(warn);
    Journal::load(&found.status.history).with_context(|| format!("cannot read {found}"))
}

fn read_files(files: &[PathBuf]) -> Result<(Journal, Time)> {
    let mut world = World::new(Vec::new(), Detail::Compact, false);
    world.progress = Some(std::sync::Arc::new(super::progress::Progress::of_reading()));
    world.read_files(files, false)?;
    let now = world.recording.as_ref().map_or_else(|| SystemClock.now(), |it| it.time);
    let unreadable = world.warnings.iter().find(|it| it.contains(World::NO_JOURNAL)).cloned();
    let absent = "the files hold no journal: give a snapshot of a cluster in which Bellows runs, or \
        the output of `kubectl -n kube-system get configmap cluster-autoscaler-status -o yaml`";
    Ok((world.journal.with_context(|| unreadable.unwrap_or_else(|| absent.to_owned()))?, now))
}
