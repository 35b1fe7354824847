//! The part of a plan that is about one ProvisioningRequest, pod group, CapacityBuffer or CapacityQuota.

use std::collections::BTreeMap;

use bellows_core::Kind;
use bellows_core::demand::Meta;
use bellows_scheduling::Snapshot;

use super::subject::nearest;
use super::{ExplainError, Explainer, Explanation};
use crate::report::{ObjectName, flag_for};

/// Each kind that can be explained, with its short names.
const KINDS: [(&Kind, &[&str]); 7] = [
    (&Kind::PROVISIONING_REQUEST, &["provreq", "provreqs"]),
    (&Kind::CAPACITY_BUFFER, &["cb"]),
    (&Kind::CAPACITY_QUOTA, &["cq"]),
    (&Kind::VOLCANO_POD_GROUP, &["pg"]),
    (&Kind::COSCHEDULING_POD_GROUP, &["pg", "pgs"]),
    (&Kind::POD_GROUP, &["pg"]),
    (&Kind::WORKLOAD, &[]),
];

/// The kinds that a word such as `pg` or `podgroups.scheduling.volcano.sh` may mean, as in kubectl.
pub(super) fn kinds_named(word: &str) -> Vec<&'static Kind> {
    let (word, group) = word.split_once('.').map_or((word, None), |(a, b)| (a, Some(b)));
    let named = KINDS.into_iter().filter(|(kind, short)| {
        (kind.name.eq_ignore_ascii_case(word) || kind.plural == word || short.contains(&word))
            && group.is_none_or(|it| it == kind.group)
    });
    named.map(|(kind, _)| kind).collect()
}

impl Explainer<'_> {
    pub(super) fn object(&self, meta: &Meta) -> Explanation {
        let (kind, object) = (meta.key.kind, ObjectName::new(meta));
        let subject = format!("{}/{}", kind.name.to_lowercase(), object.name);
        let about = |reason, message| self.about(subject, reason, message);
        let quota = self
            .plan
            .quotas
            .iter()
            .find(|it| *kind == Kind::CAPACITY_QUOTA && it.name == object.name);
        if let Some(quota) = quota {
            let reason = if quota.invalid.is_some() { "Invalid" } else { "Enforced" };
            return Explanation {
                quota: quota.resources.clone(),
                ..about(reason, quota.describe())
            };
        }
        // A Workload has one for each of its groups.
        let demands: Vec<_> = self.plan.demands.iter().filter(|it| it.object == object).collect();
        match (demands.first(), flag_for(kind)) {
            (Some(first), _) => about(
                first.reason.0,
                Vec::from_iter(demands.iter().map(|it| it.describe())).join("; "),
            ),
            (None, Some(flag)) => {
                let why = "or it is being deleted, or is for another controller";
                about("NotServed", format!("is not served: it needs {flag}, {why}"))
            }
            (None, None) => {
                let why = "it has started, or needs only one member, or none of its members waits";
                about("NotPending", format!("asks for no room as a gang: {why}"))
            }
        }
    }
}

pub(super) fn find<'a>(
    kinds: &[&Kind],
    namespace: Option<&str>,
    name: &str,
    snapshot: &'a Snapshot,
) -> Result<&'a Meta, ExplainError> {
    let objects = snapshot.demand();
    let all = (objects.requests.values().map(|it| &it.meta))
        .chain(objects.buffers.values().map(|it| &it.meta))
        .chain(objects.quotas.values().map(|it| &it.meta))
        .chain(objects.pod_groups().map(|it| &it.meta));
    let within: BTreeMap<_, _> = all
        .filter(|it| {
            kinds.contains(&it.key.kind)
                && namespace
                    .is_none_or(|own| it.key.namespace == own || it.key.namespace.is_empty())
        })
        .map(|it| (&it.key, it))
        .collect();
    let what = kinds.first().map(|kind| kind.name.to_lowercase()).unwrap_or_default();
    let mut found = within.values().copied().filter(|it| *it.key.name == *name);
    match (found.next(), found.next()) {
        (Some(object), None) => Ok(object),
        (Some(a), Some(b)) => {
            let [a, b] = [a, b].map(|it| {
                let group = (a.key.kind != b.key.kind).then(|| format!(".{}", it.key.kind.group));
                format!("{what}{}/{}", group.unwrap_or_default(), ObjectName::new(it).name)
            });
            Err(ExplainError(format!("several {what}s are named {name:?}: say {a} or {b}")))
        }
        (None, _) => {
            let hint = match kinds.first().and_then(|kind| flag_for(kind)) {
                Some(flag) if within.is_empty() => {
                    format!("; a cluster's are read only with {flag}")
                }
                _ => nearest(name, within.keys().map(|key| &*key.name)),
            };
            Err(ExplainError(format!("there is no {what} {name:?}{hint}")))
        }
    }
}
