//! Takes a program that conda-forge lacks out of a package of Debian or Ubuntu.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace::Run;

/// Unpacks the first of `packages` that the system's sources have. Installing it would need root,
/// and could start a service.
pub fn install(packages: &[&str], program: &str, bin: &Path) -> Result<()> {
    if let Some(own) = super::on_path(program) {
        return Ok(fs::copy(own, bin.join(program)).map(drop)?);
    }
    let scratch = bin.with_file_name("scratch");
    fs::create_dir_all(scratch.join("lists/partial"))?;
    let apt = |words: &[&str]| {
        let mut apt = Command::new("apt-get");
        apt.current_dir(&scratch).stdout(std::io::stderr()).arg("-qq");
        for (option, folder) in [("Dir::State::Lists", "lists"), ("Dir::Cache", "")] {
            apt.arg(format!("--option={option}={}", scratch.join(folder).display()));
        }
        apt.args(words).run()
    };
    let advice = || format!("put {program} on PATH");
    apt(&["update"]).with_context(advice)?;
    packages.iter().find(|package| apt(&["download", package]).is_ok()).with_context(advice)?;
    let mut files = scratch.read_dir()?.filter_map(|entry| Some(entry.ok()?.path()));
    let archive = files.find(|path| path.extension().is_some_and(|it| it == "deb"));
    let archive = archive.context("apt-get downloaded nothing")?;
    Command::new("dpkg-deb").arg("--extract").arg(archive).arg(&scratch).run()?;
    fs::rename(scratch.join("usr/bin").join(program), bin.join(program)).with_context(advice)?;
    Ok(fs::remove_dir_all(scratch)?)
}
