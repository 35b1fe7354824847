//! Takes self-contained programs out of conda-forge's packages. It solves no environment.

use std::io::{Cursor, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};

use crate::workspace::sha256;

/// One file of the channel's `linux-64` folder.
#[derive(Debug)]
pub struct Package {
    pub file: &'static str,
    pub sha256: &'static str,
    /// What to take from its `bin/`.
    pub programs: &'static [&'static str],
}

pub fn install(package: &Package, bin: &Path) -> Result<()> {
    ensure!(
        Subdir::current() == Some(Subdir::Linux64),
        "{} is pinned for x86-64 Linux only: install it another way",
        package.programs.join(", ")
    );
    let channel =
        Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(bin.into()));
    let url = channel.platform_url(Subdir::Linux64).join(package.file)?;
    let bytes = download(url.as_str()).with_context(|| format!("cannot download {url}"))?;
    unpack(package, &bytes, bin).with_context(|| format!("cannot unpack {}", package.file))
}

#[tokio::main(flavor = "current_thread")]
async fn download(url: &str) -> Result<Vec<u8>> {
    // Fails only when one is installed already.
    #[expect(deprecated, reason = "ring is the one TLS backend of this workspace")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let patience = Duration::from_secs(120);
    let client =
        reqwest::Client::builder().connect_timeout(patience).read_timeout(patience).build()?;
    let fetch = async || client.get(url).send().await?.error_for_status()?.bytes().await;
    for pause in [2, 10] {
        match fetch().await {
            Ok(bytes) => return Ok(bytes.into()),
            Err(error) if error.status().is_some_and(|status| status.is_client_error()) => {
                return Err(error.into());
            }
            Err(error) => eprintln!("{error}; trying again in {pause} s"),
        }
        tokio::time::sleep(Duration::from_secs(pause)).await;
    }
    Ok(fetch().await?.into())
}

fn unpack(package: &Package, bytes: &[u8], bin: &Path) -> Result<()> {
    let digest = sha256(bytes);
    ensure!(digest == package.sha256, "its SHA-256 is {digest}, not the pinned {}", package.sha256);
    match package.file.strip_suffix(".conda") {
        Some(stem) => {
            let mut outer = zip::ZipArchive::new(Cursor::new(bytes))?;
            let inner = outer.by_name(&format!("pkg-{stem}.tar.zst"))?;
            take_programs(zstd::Decoder::new(inner)?, package.programs, bin)
        }
        None => take_programs(bzip2::read::MultiBzDecoder::new(bytes), package.programs, bin),
    }
}

fn take_programs(tar: impl Read, programs: &[&str], bin: &Path) -> Result<()> {
    let mut missing = programs.to_vec();
    let mut archive = tar::Archive::new(tar);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let Some(index) = missing.iter().position(|name| path == Path::new("bin").join(name)) {
            entry.unpack(bin.join(missing.swap_remove(index)))?;
        }
        if missing.is_empty() {
            break;
        }
    }
    ensure!(missing.is_empty(), "it has no {}", missing.join(", "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_that_is_not_the_pinned_one_is_refused() {
        let package = Package { file: "a.conda", sha256: "00", programs: &["a"] };
        let error = unpack(&package, b"abc", Path::new("unused")).unwrap_err().to_string();
        assert!(error.starts_with("its SHA-256 is ba7816bf8f01cfea"), "{error}");
    }

    #[test]
    fn only_the_named_programs_are_taken_and_all_must_be_there() {
        let mut tar = tar::Builder::new(Vec::new());
        for path in ["bin/other", "share/etcd", "bin/etcd"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(path.len() as u64);
            header.set_mode(0o755);
            tar.append_data(&mut header, path, path.as_bytes()).unwrap();
        }
        let (tar, bin) = (tar.into_inner().unwrap(), tempfile::tempdir().unwrap());
        let error = take_programs(&tar[..], &["etcd", "absent"], bin.path()).unwrap_err();
        assert_eq!(error.to_string(), "it has no absent");
        assert_eq!(std::fs::read_to_string(bin.path().join("etcd")).unwrap(), "bin/etcd");
        assert_eq!(bin.path().read_dir().unwrap().count(), 1);
    }
}
