//! The buffer controller: works out what pod a CapacityBuffer keeps room for, and how many.
//!
//! The pod is that of its PodTemplate, or the newest pod of its `scalableRef`. The replicas of a
//! custom kind are those of the ReplicaSets or StatefulSets that it owns, or else its pods.
//! ResourceQuotas with a scope on priority, deadline or affinity are passed over.

use std::cell::OnceCell;
use std::sync::Arc;

use bellows_core::demand::{BufferSpec, CapacityBuffer, ScalableRef};
use bellows_core::devices::Amount;
use bellows_core::pod::Owner;
use bellows_core::{Kind, ObjectKey, Pod, Resources, Sym, Workload};
use bellows_scheduling::Snapshot;
use rustc_hash::{FxHashMap, FxHashSet};

/// A namespace, an API group, a kind and a name.
type Name<'a> = [&'a str; 4];
/// A pod to copy, and the object that has it.
type Model = (Arc<Pod>, ObjectKey);

pub(super) struct Size {
    /// As it would be created.
    pub(super) pod: Arc<Pod>,
    /// The PodTemplate that shows it, and the object to copy into that if it is the buffer's own.
    pub(super) template: (Sym, Option<ObjectKey>),
    pub(super) count: u64,
    /// The ResourceQuota that has lowered the count.
    pub(super) limited_by: Option<Sym>,
}

/// What a controller has, itself or through its ReplicaSets and the like.
#[derive(Default)]
struct Family<'a> {
    newest: Option<&'a Arc<Pod>>,
    pods: u64,
    /// The replicas of the workloads that it owns.
    replicas: Option<u64>,
}

pub(super) struct Sizer<'a> {
    snapshot: &'a Snapshot,
    families: OnceCell<FxHashMap<Name<'a>, Family<'a>>>,
    /// What earlier buffers have been given, by namespace.
    given: FxHashMap<Sym, Resources>,
}

impl<'a> Sizer<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, families: OnceCell::new(), given: FxHashMap::default() }
    }

    pub(super) fn size(&mut self, buffer: &CapacityBuffer) -> Result<Size, String> {
        let spec = buffer.spec.as_ref().map_err(|why| format!("it cannot be read: {why}"))?;
        let namespace = &buffer.meta.key.namespace;
        let template =
            |name: &Sym| self.snapshot.demand().templates.get(&(namespace.clone(), name.clone()));
        let (like, template, replicas) = match (&spec.pod_template_ref, &spec.scalable_ref) {
            (Some(it), None) => {
                let found = template(&it.name)
                    .ok_or_else(|| format!("PodTemplate {} does not exist", it.name))?;
                (found.pod.clone(), (it.name.clone(), None), None)
            }
            (None, Some(scalable)) => {
                let name =
                    Sym::from(format!("capacitybuffer-{}-pod-template", buffer.meta.key.name));
                let (replicas, model) = self.scalable(namespace, scalable)?;
                let copy = template(&name).map(|it| it.pod.clone());
                let (like, from) = match (model, copy) {
                    (Some((pod, _)), Some(copy)) if has_same_shape(&pod, &copy) => (pod, None),
                    (Some((pod, from)), _) => (pod, Some(from)),
                    (None, Some(copy)) => (copy, None),
                    (None, None) => {
                        return Err(format!(
                            "{} {} has no pod to copy",
                            scalable.kind, scalable.name
                        ));
                    }
                };
                (like, (name, from), Some(replicas))
            }
            _ => return Err("it needs either podTemplateRef or scalableRef".to_owned()),
        };
        if let Some(why) = &like.class.not_understood {
            return Err(format!("its pod is not understood: {why}"));
        }
        let pod = self.snapshot.stand_in(&like, &buffer.meta);
        let wanted = wanted(spec, replicas, &pod.class.requests)?;
        let limit = self.quota_room(namespace, &pod).filter(|(_, room)| *room < wanted);
        let count = limit.as_ref().map_or(wanted, |it| it.1);
        let times = i64::try_from(count).unwrap_or(i64::MAX);
        self.given.entry(namespace.clone()).or_default().add_times(&pod.class.requests, times);
        Ok(Size { pod, template, count, limited_by: limit.map(|it| it.0) })
    }

    /// Its replicas, and its newest pod or else its template.
    fn scalable(&self, namespace: &Sym, it: &ScalableRef) -> Result<(u64, Option<Model>), String> {
        let is = |kind: &Kind| it.kind == kind.name && it.api_group == kind.group;
        let own = if is(&Kind::DEPLOYMENT) {
            let found =
                self.snapshot.demand().deployments.get(&(namespace.clone(), it.name.clone()));
            found.map(|it| (&Kind::DEPLOYMENT, Some(it.replicas), Some(it.pod.clone())))
        } else {
            let owner = Owner {
                api_version: "v1".into(),
                kind: it.kind.clone(),
                name: it.name.clone(),
                controller: true,
            };
            let found = self.snapshot.workload(namespace, &owner).filter(|it| is(it.kind));
            found.map(|it| (it.kind, replicas_of(it), it.template.clone()))
        };
        let family =
            self.families().get(&[namespace, &it.api_group, &it.kind, &it.name].map(Sym::as_str));
        if own.is_none() && family.is_none() {
            return Err(format!("{} {} does not exist, or has no pods", it.kind, it.name));
        }
        let replicas =
            own.as_ref().and_then(|it| it.1).or(family.map(|it| it.replicas.unwrap_or(it.pods)));
        let newest = family
            .and_then(|it| it.newest)
            .map(|pod| (pod.clone(), ObjectKey::new(&Kind::POD, namespace, &pod.name)));
        let template =
            own.and_then(|(kind, _, pod)| Some((pod?, ObjectKey::new(kind, namespace, &it.name))));
        Ok((replicas.unwrap_or(0), newest.or(template)))
    }

    fn families(&self) -> &FxHashMap<Name<'a>, Family<'a>> {
        self.families.get_or_init(|| {
            let (snapshot, mut families) =
                (self.snapshot, FxHashMap::<Name<'a>, Family<'a>>::default());
            let namespaces: FxHashSet<_> =
                snapshot.demand().buffers.keys().map(|it| &it.0).collect();
            let workloads = Kind::WORKLOADS.into_iter().flat_map(|kind| snapshot.workloads(kind));
            for workload in workloads.filter(|it| namespaces.contains(&it.namespace)) {
                if let Some((owner, replicas)) = workload.owner.as_ref().zip(replicas_of(workload))
                {
                    let family = families.entry(name_of(&workload.namespace, owner)).or_default();
                    *family.replicas.get_or_insert(0) += replicas;
                }
            }
            for pod in snapshot.pods().filter(|it| namespaces.contains(it.namespace())) {
                let Some(owner) =
                    pod.class.controller().filter(|_| !(pod.is_finished() || pod.is_terminating()))
                else {
                    continue;
                };
                let above =
                    snapshot.workload(pod.namespace(), owner).and_then(|it| it.owner.as_ref());
                for owner in above.into_iter().chain([owner]) {
                    let family = families.entry(name_of(pod.namespace(), owner)).or_default();
                    family.pods += 1;
                    family.newest = family
                        .newest
                        .into_iter()
                        .chain([pod])
                        .max_by_key(|it| (it.created, it.uid));
                }
            }
            families
        })
    }

    /// The ResourceQuota that has room for the fewest such pods, and for how many.
    fn quota_room(&self, namespace: &Sym, pod: &Pod) -> Option<(Sym, u64)> {
        let (requests, given) = (&pod.class.requests, self.given.get(namespace));
        let is_best_effort = requests.cpu == 0 && requests.memory == 0;
        // Other scopes go by what a pod's record does not keep.
        let applies = |scope: &Sym| match scope.as_str() {
            "BestEffort" => is_best_effort,
            "NotBestEffort" => !is_best_effort,
            other => other == "NotTerminating",
        };
        let quotas =
            self.snapshot.demand().resource_quotas.range((namespace.clone(), Sym::default())..);
        let quotas = quotas
            .take_while(|(key, _)| key.0 == *namespace)
            .filter(|(_, it)| it.scopes.iter().all(applies));
        let rooms = quotas.flat_map(|((_, quota), it)| {
            it.left.iter().filter_map(move |(name, left)| {
                let taken = Amount::of_resource(name, given.map_or(0, |it| it.get(name)));
                Some((
                    quota.clone(),
                    times_within(Amount(left.0.saturating_sub(taken.0)), name, requests)?,
                ))
            })
        });
        rooms.min_by_key(|it| it.1)
    }
}

fn name_of<'a>(namespace: &'a str, owner: &'a Owner) -> Name<'a> {
    [namespace, owner.group(), &owner.kind, &owner.name]
}

fn replicas_of(workload: &Workload) -> Option<u64> {
    workload.replicas.map(|it| it.clamp(0, i32::MAX.into()).unsigned_abs())
}

/// The larger of `replicas` and `percentage` rounded up, within `limits`. Those alone are filled.
fn wanted(spec: &BufferSpec, replicas: Option<u64>, requests: &Resources) -> Result<u64, String> {
    let share =
        spec.percentage.zip(replicas).map(|(percent, of)| percent.saturating_mul(of).div_ceil(100));
    let most =
        spec.limits.iter().filter_map(|(name, limit)| times_within(*limit, name, requests)).min();
    if most.is_none() && !spec.limits.is_empty() {
        return Err("its limits name no resource that its pod requests".to_owned());
    }
    let counts = spec.replicas.max(share).into_iter().chain(most);
    counts
        .min()
        .ok_or_else(|| "it needs replicas, limits, or a percentage of a scalableRef".to_owned())
}

/// How many times a pod's request for a resource fits in an amount, if it has such a request.
fn times_within(amount: Amount, resource: &str, requests: &Resources) -> Option<u64> {
    let each =
        Some(Amount::of_resource(resource, requests.get(resource)).0).filter(|it| *it > 0)?;
    Some((amount.0.max(0) / each).unsigned_abs())
}

fn has_same_shape(a: &Pod, b: &Pod) -> bool {
    let shape = |it: &Pod| {
        (
            it.class.requests.clone(),
            it.class.placement.node_selector.clone(),
            it.class.labels.clone(),
        )
    };
    shape(a) == shape(b)
}
