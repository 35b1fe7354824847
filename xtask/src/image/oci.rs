//! Wraps one layer as an OCI image layout in a tar file, as `docker save` does.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use oci_spec::image::{
    ANNOTATION_LICENSES, ANNOTATION_REF_NAME, ANNOTATION_TITLE, ANNOTATION_VERSION, Config,
    ConfigBuilder, Descriptor, Digest, ImageConfigurationBuilder, ImageIndexBuilder,
    ImageManifestBuilder, MediaType, OciLayoutBuilder, Os, PlatformBuilder, RootFsBuilder,
    SCHEMA_VERSION,
};
use serde::Serialize;
use serde_json::json;

use super::archive::Archive;
use super::files::{BINARY_PATH, CERTIFICATES_PATH, USER};
use crate::workspace::sha256;

pub fn archive(layer: &[u8], architecture: &str, version: &str, tag: &str) -> Result<Vec<u8>> {
    let mut archive = Archive::new();
    let files = RootFsBuilder::default().diff_ids([format!("sha256:{}", sha256(layer))]).build()?;
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(layer)?;
    let layer = add_blob(&mut archive, MediaType::ImageLayerGzip, &gzip.finish()?)?;
    let config = ImageConfigurationBuilder::default()
        .os(Os::Linux)
        .architecture(architecture)
        .config(process(version)?)
        .rootfs(files)
        .build()?;
    let config = add_blob(&mut archive, MediaType::ImageConfig, &to_json(config)?)?;
    // What `docker load` and `crane push` read.
    let dockers = json!([{"Config": path(&config), "Layers": [path(&layer)], "RepoTags": [format!("bellows:{tag}")]}]);

    let manifest = ImageManifestBuilder::default()
        .schema_version(SCHEMA_VERSION)
        .media_type(MediaType::ImageManifest)
        .config(config)
        .layers([layer])
        .build()?;
    let mut manifest = add_blob(&mut archive, MediaType::ImageManifest, &to_json(manifest)?)?;
    manifest.set_platform(Some(
        PlatformBuilder::default().os(Os::Linux).architecture(architecture).build()?,
    ));
    manifest.set_annotations(Some(strings([(ANNOTATION_REF_NAME, &format!("bellows:{tag}"))])));
    let index = ImageIndexBuilder::default()
        .schema_version(SCHEMA_VERSION)
        .media_type(MediaType::ImageIndex)
        .manifests([manifest])
        .build()?;
    let layout = OciLayoutBuilder::default().image_layout_version("1.0.0").build()?;
    archive.file("index.json", 0o644, &to_json(index)?)?;
    archive.file("oci-layout", 0o644, &to_json(layout)?)?;
    archive.file("manifest.json", 0o644, &to_json(dockers)?)?;
    Ok(archive.finish()?)
}

fn process(version: &str) -> Result<Config> {
    let labels = [
        (ANNOTATION_TITLE, "Bellows"),
        (ANNOTATION_VERSION, version),
        (ANNOTATION_LICENSES, "Apache-2.0"),
    ];
    Ok(ConfigBuilder::default()
        .user(format!("{USER}:{USER}"))
        .entrypoint([BINARY_PATH.to_owned()])
        .working_dir("/")
        .env(["PATH=/".to_owned(), format!("SSL_CERT_FILE={CERTIFICATES_PATH}")])
        .exposed_ports(["8085/tcp".to_owned()])
        .labels(strings(labels))
        .build()?)
}

fn add_blob(archive: &mut Archive, kind: MediaType, bytes: &[u8]) -> Result<Descriptor> {
    let digest: Digest = format!("sha256:{}", sha256(bytes)).parse()?;
    let descriptor = Descriptor::new(kind, bytes.len() as u64, digest);
    archive.file(&path(&descriptor), 0o644, bytes)?;
    Ok(descriptor)
}

fn path(blob: &Descriptor) -> String {
    format!("blobs/sha256/{}", blob.digest().digest())
}

fn strings<const N: usize>(pairs: [(&str, &str); N]) -> HashMap<String, String> {
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

/// With sorted keys, so that the same binary gives the same digest.
fn to_json(document: impl Serialize) -> Result<Vec<u8>> {
    let mut document = serde_json::to_value(document)?;
    document.sort_all_objects();
    Ok(serde_json::to_vec(&document)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::files::layer;

    #[test]
    fn the_same_binary_gives_the_same_image() {
        let build = |binary| archive(&layer(binary, "").unwrap(), "arm64", "1.0", "a").unwrap();
        assert!(build(b"one") == build(b"one") && build(b"one") != build(b"two"));
    }
}
