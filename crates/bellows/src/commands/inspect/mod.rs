//! `bellows plan`, `explain` and `snapshot`: three views of one plan. They write nothing.

mod objects;
mod options;
mod replan;
mod reused;
mod running;
mod study;
mod what_if;

use std::io::{self, BufWriter};

use anyhow::Result;
use bellows_inspect::report::{Explainer, Subject};
use bellows_planner::Questions;

use super::print;
use crate::flags::{UsageError, wants_help};
pub(super) use options::{Options, completions_with, help_with};
pub(super) use reused::Reused;
pub(super) use study::Study;

const PLAN: &str = "Usage: bellows plan [-f FILE]... [FLAGS]\n\n\
    Shows what the autoscaler would add, remove, replace and evict now, why, and the cost.\n\
    Given a cluster (a dump, a snapshot or --live) and further files with manifests or NodeGroups,\n\
    it also shows what those files change. A file that holds a Node or a running pod is the cluster's.\n";
const EXPLAIN: &str = "Usage: bellows explain KIND/[NAMESPACE/]NAME [-f FILE]... [FLAGS]\n\n\
    Shows all that stands between a pod and a new node, or all that keeps a node, and what to do.\n\
    KIND is one of these, its plural, or kubectl's short name for it:\n  \
    pod         each group's objections, the nearest miss first; or why it keeps its node\n  \
    node        every blocker, and why consolidation does not replace it\n  \
    deployment  what becomes of its pods. Likewise statefulset, replicaset, daemonset, job,\n              \
    cronjob, replicationcontroller, and any other kind that owns pods, such as rollout\n  \
    group       what keeps a node group from growing and shrinking, and its next node\n  \
    provisioningrequest, podgroup, capacitybuffer, capacityquota\n\
    A node is judged as if no other node went. Times are in UTC.\n";
const SNAPSHOT: &str = "Usage: bellows snapshot [-f FILE]... [FLAGS] > FILE\n\n\
    Saves all that a plan depends on, as JSON, for `plan` and `simulate` to replay.\n\
    It holds no environment values, commands or secrets.\n";

pub fn completions() -> Vec<clap::Arg> {
    options::table().completions()
}

pub fn plan(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&options::help(PLAN));
    }
    let mut options = Options::parse(arguments)?;
    options.given.without_operands()?;
    options.shows_difference = true;
    let mut study = Study::make(options, false)?;
    let mut document = study.document();
    if study.plan.pending.iter().any(|it| !it.status.has_room()) {
        let pods = Questions { nodes: Vec::new(), ..Questions::everything(&study.snapshot) };
        document.add_nearest_misses(&study.diagnose(&pods));
    }
    if let Some(unchanged) = study.unchanged.take() {
        document.compare_with(unchanged.plan, unchanged.files);
    }
    let text = study.options.render(&document)?;
    // The process is about to end, and freeing a large cluster piece by piece takes long.
    std::mem::forget(study);
    print(&text)
}

pub fn explain(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&options::help(EXPLAIN));
    }
    let options = Options::parse(arguments)?;
    let subject = options.given.operands.join("/");
    let (kind, name) = subject.split_once('/').filter(|it| !it.1.is_empty()).ok_or_else(|| {
        UsageError(
            "say what to explain, as KIND/NAME or KIND/NAMESPACE/NAME: a pod, node, deployment or \
             group, for example. `bellows explain --help` lists the kinds"
                .into(),
        )
    })?;
    let mut study = Study::make(options, false)?;
    let find = |namespace| Subject::find(kind, name, namespace, &study.snapshot, &study.plan);
    // Without -n, a name that the context's namespace lacks is looked for in all.
    let usual = study.options.default_namespace();
    let subject =
        find(usual.as_deref()).or_else(|_| find(study.options.subject_namespace.as_deref()))?;
    let (diagnosis, document) =
        (study.diagnose(&subject.questions(&study.snapshot)), study.document());
    let explanation = Explainer::new(&document, &study.snapshot, &diagnosis).explain(&subject);
    print(&study.options.render(&explanation)?)
}

pub fn snapshot(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&options::help(SNAPSHOT));
    }
    let options = Options::parse(arguments)?;
    options.given.without_operands()?;
    let Study { recording, world, .. } = Study::make(options, true)?;
    Ok(world.save(recording, &mut BufWriter::new(io::stdout().lock()))?)
}
