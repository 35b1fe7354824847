//! `cargo xtask new-provider` and `remove-provider`.
//!
//! Both work out every edit before they make one, so that a refusal changes nothing.

mod registration;

use std::fs;

use anyhow::{Context, Result, bail, ensure};

use self::registration::Registration;
use crate::workspace::{self, Run, Workspace, folder_of};

const TEMPLATES: [(&str, &str); 5] = [
    ("Cargo.toml", include_str!("../../templates/provider/manifest.toml")),
    ("src/lib.rs", include_str!("../../templates/provider/src/lib.rs")),
    ("src/client.rs", include_str!("../../templates/provider/src/client.rs")),
    ("src/groups.rs", include_str!("../../templates/provider/src/groups.rs")),
    ("tests/@crate@_conformance.rs", include_str!("../../templates/provider/tests/conformance.rs")),
];

pub fn add(workspace: &Workspace, name: &str) -> Result<()> {
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9'));
    ensure!(
        name.len() <= 30 && name.starts_with(char::is_alphabetic) && name.split('-').all(is_word),
        "{name:?} is no provider name: use up to 30 lower-case letters, digits and dashes, as in acme-cloud"
    );
    let folder = workspace.root().join("providers").join(name);
    ensure!(!folder.exists(), "{} exists already: choose another name", folder.display());
    let taken = name == "default" || workspace.features()?.contains(&name);
    ensure!(!taken, "{name} is a feature of the binary already: choose another name");

    let package = format!("bellows-provider-{name}");
    let mut registration = Registration::read(workspace)?;
    registration.add(name, &package)?;
    let fill =
        |text: &str| text.replace("@name@", name).replace("@crate@", &name.replace('-', "_"));
    for (path, text) in TEMPLATES {
        workspace::write(&folder.join(fill(path)), fill(text))?;
    }
    registration.write()?;
    update_lockfile(workspace)?;
    println!("created providers/{name}; test it with `cargo test --package {package}`");
    Ok(())
}

pub fn remove(workspace: &Workspace, name: &str) -> Result<()> {
    let Some((_, package)) = workspace.providers().find(|(feature, _)| *feature == name) else {
        let names: Vec<_> = workspace.providers().map(|(feature, _)| feature).collect();
        bail!("there is no provider {name:?}; there are: {}", names.join(", "));
    };
    let mut registration = Registration::read(workspace)?;
    registration.remove(name, &package.name)?;
    registration.write()?;
    let folder = folder_of(package);
    fs::remove_dir_all(&folder).with_context(|| format!("cannot delete {}", folder.display()))?;
    update_lockfile(workspace)?;
    println!("removed providers/{name}");
    Ok(())
}

/// Moves no other crate's version.
fn update_lockfile(workspace: &Workspace) -> Result<()> {
    workspace.cargo().args(["update", "--quiet", "--workspace"]).run()
}
