//! Kubernetes' in-tree volume sources, which CSI drivers have taken over.

use std::borrow::Cow;

use bellows_core::pod::{Disk, DiskKind};
use bellows_core::{Labels, NodeSelector, NodeSelectorTerm, Operator, Requirement, Sym, keys};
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
pub(crate) fn attached_by(disk: &Disk) -> Option<(&'static str, Cow<'_, str>)> {
    let source = MIGRATED.iter().find(|it| it.kind == disk.kind)?;
    Some((source.driver, source.handle(&disk.id, None)))
}

impl InTree {
    /// The in-tree source of a volume, and its handle.
    pub fn of_volume(spec: &Value, labels: &Labels) -> Option<(&'static Self, Sym)> {
        let zones = labels.get(keys::BETA_ZONE).or(labels.get(keys::ZONE));
        MIGRATED.iter().find_map(|it| {
            let id = text(&spec[it.source.0][it.source.1])?;
            Some((it, Sym::new(&it.handle(&id, zones))))
        })
    }

    fn handle<'a>(&self, id: &'a str, zones: Option<&str>) -> Cow<'a, str> {
        match (self.kind, id.rsplit_once('/')) {
            // The ID may be written as a URL, with the zone before it.
            (DiskKind::AwsElasticBlockStore, Some((_, id))) => id.into(),
            // A disk's name is its own only within its zone, or its region if it spans zones.
            (DiskKind::GcePersistentDisk, _) => match zones.map(|it| (it, it.split_once("__"))) {
                None => format!("projects/UNSPECIFIED/zones/UNSPECIFIED/disks/{id}").into(),
                Some((zone, None)) => {
                    format!("projects/UNSPECIFIED/zones/{zone}/disks/{id}").into()
                }
                Some((_, Some((zone, _)))) => {
                    let region = zone.rsplit_once('-').map_or(zone, |(region, _)| region);
                    format!("projects/UNSPECIFIED/regions/{region}/disks/{id}").into()
                }
            },
            _ => id.into(),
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
        let label = |key: &str| labels.iter().find(|(known, _)| *known == key);
        let Some(old_key) = required.or(zone_keys.into_iter().find(|key| label(key).is_some()))
        else {
            return affinity.clone();
        };
        let names_zones = requirements().any(|it| it.key == old_key && !it.values.is_empty());
        let added = (label(old_key).filter(|_| !names_zones))
            .map(|(_, zones)| Requirement::new(zone_key.into(), Operator::In, zones.clone()));
        let rename = |it: &Requirement| match it.key.as_str() {
            key if key == old_key && names_zones => {
                Requirement { key: zone_key.into(), ..it.clone() }
            }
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
