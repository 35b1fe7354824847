//! The kinds that are read only from files, for the pods that they would cause.

use bellows_core::Kind;
use bellows_core::pod::Owner;

pub(super) const CRON_JOB: Kind = Kind { name: "CronJob", plural: "cronjobs", ..Kind::JOB };
pub(super) const ROLLOUT: Kind =
    Kind { group: "argoproj.io", version: "v1alpha1", name: "Rollout", plural: "rollouts" };
pub(super) const POD_AUTOSCALER: Kind = Kind {
    group: "autoscaling",
    version: "v2",
    name: "HorizontalPodAutoscaler",
    plural: "horizontalpodautoscalers",
};
pub(super) const SCALED_OBJECT: Kind =
    Kind { group: "keda.sh", version: "v1alpha1", name: "ScaledObject", plural: "scaledobjects" };

pub(super) const OF_FILES: [&Kind; 4] = [&CRON_JOB, &ROLLOUT, &POD_AUTOSCALER, &SCALED_OBJECT];
/// The kinds that make their pods through ReplicaSets.
pub(super) const WITH_REPLICA_SETS: [&Kind; 2] = [&Kind::DEPLOYMENT, &ROLLOUT];

pub(super) fn is_workload(kind: &Kind) -> bool {
    *kind == CRON_JOB || WITH_REPLICA_SETS.contains(&kind) || Kind::WORKLOADS.contains(&kind)
}

/// The field that holds a workload's template, and says how many pods it wants.
pub(super) fn spec_field(kind: &Kind) -> &'static str {
    if *kind == CRON_JOB { "spec.jobTemplate.spec" } else { "spec" }
}

/// A custom kind may share the name of a built-in one, as Volcano's Job does, but its group has a dot.
pub(super) fn is_of_kind(owner: &Owner, kind: &Kind) -> bool {
    owner.kind == kind.name && owner.api_version.contains('.') == kind.group.contains('.')
}
