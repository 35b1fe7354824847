//! Logs decisions at the usual level, and why no more is done at debug.

use bellows_planner::{Notice, Plan};

use crate::journal::{Entry, EntryKind, counted};

pub(crate) fn entry(entry: &Entry) {
    let Entry { kind, message, groups, nodes, .. } = entry;
    let only = |names: &'_ [bellows_core::Sym]| (names.len() == 1).then(|| names[0].to_string());
    let (group, node) = (only(groups), only(nodes));
    match (&entry.outcome, &entry.wait) {
        (Some(outcome), _) if outcome.failed => {
            tracing::warn!(group, node, "{message}: {}", outcome.message);
        }
        (_, Some(_)) => tracing::info!(group, "{message}: {}", entry.details().join("; ")),
        _ if matches!(kind, EntryKind::ScaleUpFailed | EntryKind::CloudOutage) => {
            tracing::warn!(group, node, "{message}");
        }
        _ => tracing::info!(group, node, "{message}"),
    }
}

/// All of a plan but its decisions.
pub(crate) fn findings(plan: &Plan) {
    for notice in &plan.notices {
        match notice {
            Notice::InvalidPriorities(why) => tracing::warn!(
                "the priority expander treats all groups alike, since its ConfigMap cannot be \
                 used: {why}; correct the ConfigMap"
            ),
            Notice::UnknownScheduler(name) => tracing::warn!(
                "the pods of scheduler {name} get the default filters, since no profile has that \
                 name; give its configuration with --scheduler-config-file"
            ),
            _ => {}
        }
    }
    let Some(scale_down) = &plan.scale_down else { return };
    if !plan.cluster.healthy {
        tracing::warn!("{}", unhealthy(plan));
    }
    for pending in &plan.pending {
        let (pod, like_it) = (&pending.pods[0], pending.pods.len() - 1);
        tracing::debug!("pod {pod} is pending, with {like_it} like it: {}", pending.status);
    }
    for it in &plan.demands {
        tracing::debug!(
            "{} asks for room for {}: {}",
            it.object,
            counted(it.pods, "pod"),
            it.message
        );
    }
    for (node, why) in &scale_down.kept {
        if why.is_unneeded() {
            tracing::debug!("node {} stays: {why}", node.name);
        } else {
            tracing::trace!("node {} stays: {why}", node.name);
        }
    }
}

pub(crate) fn unhealthy(plan: &Plan) -> String {
    let nodes = plan.cluster.nodes;
    format!(
        "too many nodes are unready ({} of {}), so none is removed and only healthy groups may \
         grow; repair the nodes, or raise --max-total-unready-percentage",
        nodes.unready,
        nodes.registered()
    )
}
