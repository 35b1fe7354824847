//! Finds a browser for the tests of the HTML pages. conda-forge has no Chromium to pin.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::on_path;
use crate::workspace::Run;

/// For each program: the variable that names it, what it is called, and Debian's package.
const PROGRAMS: [(&str, &[&str], &str); 2] = [
    ("BELLOWS_BROWSER", &["chromium", "chromium-browser", "google-chrome"], "chromium"),
    ("BELLOWS_BROWSER_DRIVER", &["chromedriver"], "chromium-driver"),
];

/// The variables for the browser and its WebDriver: the user's own, or else Debian's if we may
/// install them. Without one, the tests that need it fail and say so.
pub fn browser() -> Result<Vec<(&'static str, PathBuf)>> {
    let mut variables = Vec::new();
    for (variable, names, package) in PROGRAMS {
        let find = || names.iter().copied().find_map(on_path);
        let path = super::preinstalled(variable)?.or_else(find).or_else(|| {
            install(package);
            find()
        });
        variables.extend(path.map(|path| (variable, path)));
    }
    Ok(variables)
}

fn install(package: &str) {
    let is_root = || Command::new("id").arg("-u").read().is_ok_and(|id| id.trim() == "0");
    if on_path("apt-get").is_none() || !is_root() {
        return;
    }
    eprintln!("installing the package {package}");
    let steps = [&["update"][..], &["install", "--yes", "--no-install-recommends", package]];
    let apt = |words: &[&str]| {
        let mut apt = Command::new("apt-get");
        apt.arg("-qq").args(words).env("DEBIAN_FRONTEND", "noninteractive").run()
    };
    if let Err(error) = steps.into_iter().try_for_each(apt) {
        eprintln!("warning: {error:#}");
    }
}
