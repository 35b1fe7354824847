//! Finds a browser for the test of the HTML report. conda-forge has no Chromium to pin.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::on_path;
use crate::workspace::Run;

const NAMES: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];

/// The user's own, or else Debian's if we may install it. Without one, that test fails and says so.
pub fn browser() -> Result<Option<PathBuf>> {
    let find = || NAMES.into_iter().find_map(on_path);
    if let Some(path) = super::preinstalled("BELLOWS_BROWSER")?.or_else(find) {
        return Ok(Some(path));
    }
    let is_root = || Command::new("id").arg("-u").read().is_ok_and(|id| id.trim() == "0");
    if on_path("apt-get").is_some() && is_root() {
        eprintln!("installing the package chromium");
        let steps = [&["update"][..], &["install", "--yes", "--no-install-recommends", "chromium"]];
        let apt = |words: &[&str]| {
            Command::new("apt-get")
                .arg("-qq")
                .args(words)
                .env("DEBIAN_FRONTEND", "noninteractive")
                .run()
        };
        if let Err(error) = steps.into_iter().try_for_each(apt) {
            eprintln!("warning: {error:#}");
        }
    }
    Ok(find())
}
