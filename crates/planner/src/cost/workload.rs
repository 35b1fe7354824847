//! The object that an operator would name as a pod's workload.

use std::fmt;

use bellows_core::pod::Owner;
use bellows_core::{Kind, Pod, Sym, keys};
use bellows_scheduling::Snapshot;

/// A Job of a CronJob is taken to make its pods within this many minutes of its scheduled time.
const MINUTES_IN_A_MONTH: u64 = 31 * 24 * 60;

/// The controller of a pod's controller if there is one, or else its controller, or else the pod.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    /// Its namespace.
    pub namespace: Sym,
    /// Its kind. That of the kubelet's own pods is `StaticPod`.
    pub kind: Sym,
    /// Its name.
    pub name: Sym,
    /// Whether the kind is a custom resource's, which may share its name with a built-in one.
    pub is_custom: bool,
}

impl Workload {
    /// The workload of a pod.
    pub fn of(pod: &Pod, snapshot: &Snapshot) -> Self {
        let namespace = pod.namespace();
        let built_in = |kind: &str, name: &str| Self {
            namespace: namespace.clone(),
            kind: kind.into(),
            name: name.into(),
            is_custom: false,
        };
        if pod.class.is_static {
            // The kubelet adds the node's name.
            let stem = pod.node.as_ref().and_then(|node| pod.name.strip_suffix(node.as_str()));
            let stem = stem.and_then(|stem| stem.strip_suffix('-'));
            return built_in("StaticPod", stem.unwrap_or(&pod.name));
        }
        let Some(controller) = pod.class.controller() else {
            return built_in(Kind::POD.name, &pod.name);
        };
        let parent = snapshot.workload(namespace, controller).and_then(|it| it.owner.as_ref());
        if let Some((kind, name)) = likely_parent(pod, controller).filter(|_| parent.is_none()) {
            return built_in(kind, name);
        }
        let top = parent.unwrap_or(controller);
        Self {
            namespace: namespace.clone(),
            kind: top.kind.clone(),
            name: top.name.clone(),
            is_custom: top.group().contains('.'),
        }
    }
}

/// A dump may lack ReplicaSets and Jobs, but their names tell who made them: a Deployment adds the
/// hash of the pod template, and a CronJob the scheduled time in Unix minutes.
fn likely_parent<'a>(pod: &Pod, controller: &'a Owner) -> Option<(&'static str, &'a str)> {
    let (stem, suffix) = controller.name.rsplit_once('-')?;
    let is_recent = |minute: i64| minute.abs_diff(pod.created.seconds() / 60) < MINUTES_IN_A_MONTH;
    match (controller.group(), controller.kind.as_str()) {
        ("apps", "ReplicaSet") if pod.class.labels.get(keys::POD_TEMPLATE_HASH) == Some(suffix) => {
            Some((Kind::DEPLOYMENT.name, stem))
        }
        ("batch", "Job") if suffix.len() >= 8 && suffix.parse().is_ok_and(is_recent) => {
            Some(("CronJob", stem))
        }
        _ => None,
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
