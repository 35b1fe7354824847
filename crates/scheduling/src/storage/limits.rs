//! NodeVolumeLimits: how many volumes a CSI driver can attach to a node.

use std::borrow::Cow;
use std::sync::Arc;

use bellows_core::pod::VolumeClaim as Mount;
use bellows_core::{Pod, Sym};
use rustc_hash::FxHashSet;

use super::{Storage, claim_key, migration};
use crate::nodes::NodeState;

/// What tells one volume of a driver from another.
#[derive(PartialEq, Eq, Hash)]
enum Handle<'a> {
    Volume(Cow<'a, str>),
    /// The volume that this namespace's claim has yet to get.
    Awaited(&'a Sym, &'a Mount),
}

impl Storage {
    /// A driver that could not attach the pod's volumes beside those of its neighbours.
    pub fn exhausted_driver<'a>(
        &'a self,
        pod: &'a Pod,
        state: &'a NodeState,
        neighbours: impl Iterator<Item = &'a Arc<Pod>> + Clone,
    ) -> Option<&'a Sym> {
        let declared = || Some(&state.expected.as_ref()?.volume_limits).filter(|it| !it.is_empty());
        let limits = self.csi_node(state).map(|it| &it.limits).or_else(declared)?;
        let attachments = self.attachments_by_node.get(&state.node.name);
        let most = |pod: &Pod| pod.volume_claims().len() + pod.class.disks.len();
        let at_most =
            most(pod) + attachments.len() + neighbours.clone().map(|it| most(it)).sum::<usize>();
        let is_exhausted = |(driver, limit): &&(Sym, usize)| {
            let mut wanted: FxHashSet<_> = self.handles(pod, driver).collect();
            if wanted.is_empty() {
                return false;
            }
            let mut held: FxHashSet<_> =
                neighbours.clone().flat_map(|pod| self.handles(pod, driver)).collect();
            wanted.retain(|handle| !held.contains(handle));
            // A volume that is attached without a pod counts, even against the pod that wants it.
            held.extend(attachments.iter().filter(|it| it.driver == *driver).filter_map(|it| {
                let volume = self.volumes.get(&it.volume).filter(|it| it.migrated.is_none())?;
                Some(Handle::Volume(volume.attached_by.as_ref()?.1.as_str().into()))
            }));
            !wanted.is_empty() && held.len() + wanted.len() > *limit
        };
        limits.iter().filter(|(_, limit)| at_most > *limit).find(is_exhausted).map(|(it, _)| it)
    }

    fn handles<'a>(&'a self, pod: &'a Pod, driver: &Sym) -> impl Iterator<Item = Handle<'a>> {
        let claimed = pod.volume_claims().iter().filter_map(move |mount| {
            let claim = self.claims.get(&claim_key(pod, mount))?;
            let bound = claim.volume.as_ref().filter(|_| !mount.to_be_created);
            match bound.and_then(|volume| self.volumes.get(volume)) {
                Some(volume) => {
                    let (by, handle) = volume.attached_by.as_ref()?;
                    (by == driver).then_some(Handle::Volume(handle.as_str().into()))
                }
                None => (self.class(claim)?.driver == *driver)
                    .then_some(Handle::Awaited(pod.namespace(), mount)),
            }
        });
        let disks = pod.class.disks.iter().filter_map(migration::attached_by);
        claimed.chain(disks.filter(|(by, _)| *driver == *by).map(|(_, it)| Handle::Volume(it)))
    }
}
