//! What a command that makes study after study keeps from one to the next.

use std::sync::Arc;

use bellows_cluster::{ConnectError, Connection, Kubernetes, Reporting};
use bellows_core::cluster::Watch;
use bellows_core::pod::Detail;
use bellows_core::provider::Provider;
use bellows_core::{Kind, Object};
use bellows_inspect::World;

#[derive(Default)]
pub struct Reused {
    pub cluster: Option<Arc<Kubernetes>>,
    /// What the last study read of the cluster.
    pub needs: Needs,
    /// All of that as it is now, which spares the next study its lists.
    pub objects: Option<Vec<Object>>,
    /// The kinds that `objects` lack for want of a right.
    pub forbidden: Vec<&'static Kind>,
    /// The rights that were missing when it was listed.
    pub(super) warnings: Vec<String>,
    /// It keeps credentials, prices and machine types that are slow to fetch.
    pub(super) provider: Option<Provider>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Needs {
    pub watches: Vec<Watch>,
    pub detail: Detail,
}

impl Reused {
    pub(super) fn connect(
        &mut self,
        connection: &Connection,
        reporting: Reporting,
    ) -> Result<Arc<Kubernetes>, ConnectError> {
        if let Some(cluster) = &self.cluster {
            return Ok(cluster.clone());
        }
        // Otherwise a watch may write to a pod, to prove itself current.
        let reporting = Reporting { dry_run: true, ..reporting };
        let cluster = Kubernetes::connect(connection, reporting)?;
        Ok(self.cluster.insert(Arc::new(cluster)).clone())
    }

    /// Fills the world from the objects at hand if they are the ones needed, and says whether it did.
    pub(super) fn fill(&mut self, world: &mut World, needs: Needs) -> bool {
        let objects = self.objects.take().filter(|_| needs == self.needs);
        self.needs = needs;
        let Some(objects) = objects else {
            self.warnings.clear();
            return false;
        };
        objects.into_iter().for_each(|object| world.add_watched(object));
        self.forbidden.iter().for_each(|kind| world.forbid(kind));
        world.warnings.extend(self.warnings.clone());
        true
    }
}
