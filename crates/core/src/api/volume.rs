//! A pod's volumes, as far as they bear on scheduling and draining.

#[derive(Clone, PartialEq, prost::Message, serde::Serialize, serde::Deserialize)]
pub struct Volume {
    #[prost(string, tag = 1)]
    #[serde(default, deserialize_with = "super::or_default")]
    pub name: String,
    #[prost(message, required, tag = 2)]
    #[serde(flatten)]
    pub source: VolumeSource,
}

messages! {
    struct VolumeSource {
        host_path: Option<Present> = [message, optional, tag = 1],
        empty_dir: Option<EmptyDir> = [message, optional, tag = 2],
        gce_persistent_disk: Option<Box<PersistentDisk>> = [message, optional, boxed, tag = 3],
        aws_elastic_block_store: Option<Box<BlockVolume>> = [message, optional, boxed, tag = 4],
        iscsi: Option<Box<Iscsi>> = [message, optional, boxed, tag = 8],
        persistent_volume_claim: Option<ClaimVolume> = [message, optional, tag = 10],
        rbd: Option<Box<Rbd>> = [message, optional, boxed, tag = 11],
        cinder: Option<Box<BlockVolume>> = [message, optional, boxed, tag = 13],
        azure_disk: Option<Box<DiskByUri>> = [message, optional, boxed, tag = 22],
        portworx_volume: Option<Box<BlockVolume>> = [message, optional, boxed, tag = 24],
        ephemeral: Option<Present> = [message, optional, tag = 29],
    }

    struct Present {
    }

    struct EmptyDir {
        medium: String = [string, tag = 1],
    }

    struct ClaimVolume {
        claim_name: String = [string, tag = 1],
    }

    struct PersistentDisk {
        pd_name: String = [string, tag = 1],
        read_only: bool = [bool, tag = 4],
    }

    struct BlockVolume {
        #[serde(rename = "volumeID")]
        volume_id: String = [string, tag = 1],
    }

    struct DiskByUri {
        #[serde(rename = "diskURI")]
        disk_uri: String = [string, tag = 2],
    }

    struct Iscsi {
        iqn: String = [string, tag = 2],
        read_only: bool = [bool, tag = 6],
    }

    struct Rbd {
        monitors: Vec<String> = [string, repeated, tag = 1],
        image: String = [string, tag = 2],
        pool: String = [string, tag = 4],
        read_only: bool = [bool, tag = 8],
    }
}
