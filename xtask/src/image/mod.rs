//! `cargo xtask image`. It needs no daemon and pulls no base image.

mod archive;
mod files;
mod oci;

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::audit;
use crate::workspace::{self, BINARY, Workspace, sha256};

#[derive(clap::Args)]
pub struct Args {
    /// The providers and plugins to compile in, such as aws
    #[arg(long, value_delimiter = ',', required = true)]
    features: Vec<String>,
    /// Cargo's profile
    #[arg(long, default_value = "release")]
    profile: String,
}

pub fn run(workspace: &Workspace, args: &Args) -> Result<()> {
    let features = workspace.known_features(&args.features)?;
    ensure!(!features.is_empty(), "--features: name a provider, such as aws");
    println!("{}", build(workspace, &features, &args.profile)?.display());
    Ok(())
}

/// Writes the image for this machine's architecture, its SBOM and their checksums. Returns the
/// image's path.
pub fn build(workspace: &Workspace, features: &[&str], profile: &str) -> Result<PathBuf> {
    let architecture = match (OS, ARCH) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        _ => bail!("images are built on Linux, on x86-64 or Arm64; use a virtual machine"),
    };
    let binary = static_binary(workspace, features, profile)?;
    let version = workspace.member(BINARY)?.version.to_string();
    let suffix = if profile == "release" { String::new() } else { format!("-{profile}") };
    let tag = format!("{version}-{}{suffix}", features.join("-"));
    let layer = files::layer(&binary, &workspace::read(&workspace.root().join("LICENSE"))?)?;
    let image = oci::archive(&layer, architecture, &version, &tag)?;
    let sbom = audit::sbom(workspace, features, None)?;

    let (folder, stem) =
        (workspace.target().join("image"), format!("bellows-{tag}-{architecture}"));
    let mut checksums = String::new();
    for (extension, bytes) in [("tar", &image[..]), ("cdx.json", sbom.as_bytes())] {
        workspace::write(&folder.join(format!("{stem}.{extension}")), bytes)?;
        checksums += &format!("{}  {stem}.{extension}\n", sha256(bytes));
    }
    workspace::write(&folder.join(format!("{stem}.sha256")), checksums)?;
    Ok(folder.join(format!("{stem}.tar")))
}

/// Only the last step differs from a usual build, so both have the same code and allocator.
fn static_binary(workspace: &Workspace, features: &[&str], profile: &str) -> Result<Vec<u8>> {
    let (features, profile) =
        (format!("--features={}", features.join(",")), format!("--profile={profile}"));
    let selection =
        ["--package", BINARY, "--bin", BINARY, "--no-default-features", &features, &profile];
    let path = workspace
        .build("rustc", &[&selection[..], &["--", "-Ctarget-feature=+crt-static"]].concat())?;
    fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
}
