//! Kubernetes' in-tree volume sources, which CSI drivers have taken over.

use bellows_core::pod::{Disk, DiskKind};
use bellows_core::{NodeSelector, NodeSelectorTerm, Operator, Requirement, Sym, keys};
use serde_json::Value;

use super::records::text;

pub(super) struct InTree {
    kind: DiskKind,
    /// The field of a volume's spec, and the field in that which names the disk.
    source: (&'static str, &'static str),
    pub plugin: &'static str,
    pub driver: &'static str,
    /// The node label that the driver uses in place of the zone.
    zone_key: Option<&'static str>,
}

static MIGRATED: [InTree; 5] = [
    InTree {
        kind: DiskKind::AwsElasticBlockStore,
        source: ("awsElasticBlockStore", "volumeID"),
        plugin: "kubernetes.io/aws-ebs",
        driver: "ebs.csi.aws.com",
        zone_key: Some("topology.ebs.csi.aws.com/zone"),
    },
    InTree {
        kind: DiskKind::GcePersistentDisk,
        source: ("gcePersistentDisk", "pdName"),
        plugin: "kubernetes.io/gce-pd",
        driver: "pd.csi.storage.gke.io",
        zone_key: Some("topology.gke.io/zone"),
    },
    InTree {
        kind: DiskKind::AzureDisk,
        source: ("azureDisk", "diskURI"),
        plugin: "kubernetes.io/azure-disk",
        driver: "disk.csi.azure.com",
        zone_key: None,
    },
    InTree {
        kind: DiskKind::Cinder,
        source: ("cinder", "volumeID"),
        plugin: "kubernetes.io/cinder",
        driver: "cinder.csi.openstack.org",
        zone_key: Some("topology.cinder.csi.openstack.org/zone"),
    },
    InTree {
        kind: DiskKind::Portworx,
        source: ("portworxVolume", "volumeID"),
        plugin: "kubernetes.io/portworx-volume",
        driver: "pxd.portworx.com",
        zone_key: None,
    },
];

/// The CSI driver that stands behind a provisioner.
pub(super) fn driver_of(provisioner: &str) -> &str {
    MIGRATED.iter().find(|it| it.plugin == provisioner).map_or(provisioner, |it| it.driver)
}

/// The driver and handle of a disk that a pod names itself.
pub(crate) fn attached_by(disk: &Disk) -> Option<(&'static str, &str)> {
    let source = MIGRATED.iter().find(|it| it.kind == disk.kind)?;
    Some((source.driver, source.handle(&disk.id)))
}

impl InTree {
    /// The in-tree source of a volume, and its handle.
    pub fn of_volume(spec: &Value) -> Option<(&'static Self, Sym)> {
        MIGRATED.iter().find_map(|it| {
            let id = text(&spec[it.source.0][it.source.1])?;
            Some((it, it.handle(&id).into()))
        })
    }

    fn handle<'a>(&self, id: &'a str) -> &'a str {
        match (self.kind, id.rsplit_once('/')) {
            // The ID may be written as a URL, with the zone before it.
            (DiskKind::AwsElasticBlockStore, Some((_, id))) => id,
            _ => id,
        }
    }

    /// A volume's node affinity in the driver's terms. Without a zone there, its labels supply one.
    pub fn affinity(
        &self,
        affinity: &Option<NodeSelector>,
        labels: &[(Sym, Vec<Sym>)],
    ) -> Option<NodeSelector> {
        let Some(zone_key) = self.zone_key else { return affinity.clone() };
        let mut terms = affinity.clone().unwrap_or_default().0;
        let zone_keys = [keys::ZONE, keys::BETA_ZONE];
        let requirements = || terms.iter().flat_map(|term| term.labels.requirements());
        let required = zone_keys.into_iter().find(|key| requirements().any(|it| it.key == *key));
        let labelled = labels.iter().find(|(key, _)| zone_keys.contains(&key.as_str()));
        let Some(old_key) = required.or(labelled.map(|(key, _)| key.as_str())) else {
            return affinity.clone();
        };
        let added = (labelled.filter(|_| required.is_none()))
            .map(|(_, zones)| Requirement::new(zone_key.into(), Operator::In, zones.clone()));
        let rename = |it: &Requirement| match it.key.as_str() {
            key if key == old_key => Requirement { key: zone_key.into(), ..it.clone() },
            keys::BETA_REGION if old_key == keys::BETA_ZONE => {
                Requirement { key: keys::REGION.into(), ..it.clone() }
            }
            _ => it.clone(),
        };
        if terms.is_empty() {
            terms.push(NodeSelectorTerm::default());
        }
        for term in &mut terms {
            let renamed = term.labels.requirements().iter().map(rename);
            term.labels = renamed.chain(added.clone()).collect();
        }
        Some(NodeSelector(terms))
    }
}
