//! `cargo xtask audit`. It compiles nothing.

mod before_main;
mod graph;
mod isolation;
mod sbom;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};

use self::graph::Graph;
use self::isolation::Part;
use crate::workspace::{self, Workspace};

#[derive(clap::Args)]
pub struct Args {
    /// Audit only the build with exactly these features [default: every combination]
    #[arg(long, value_delimiter = ',')]
    features: Option<Vec<String>>,
    /// Then write that build's crates as a CycloneDX file (all features, unless --features is given)
    #[arg(long, value_name = "FILE")]
    sbom: Option<PathBuf>,
    /// The target of the SBOM [default: this machine]
    #[arg(long, value_name = "TRIPLE", requires = "sbom")]
    target: Option<String>,
}

pub fn run(workspace: &Workspace, args: &Args) -> Result<()> {
    let (features, builds) = match &args.features {
        Some(chosen) => {
            let chosen = workspace.known_features(chosen)?;
            (chosen.clone(), vec![chosen])
        }
        None => (workspace.features()?, power_set(&workspace.features()?)),
    };

    let parts = Part::all(workspace)?;
    let mut violations = isolation::in_manifests(workspace)?;
    violations.extend(before_main::in_workspace(workspace)?);
    // The smallest build that shows a fault is the one to report.
    let mut seen = BTreeSet::new();
    for (build, graph) in builds.iter().zip(resolve_all(workspace, &builds)?) {
        let found = isolation::in_build(&parts, build, &graph)
            .into_iter()
            .chain(before_main::in_build(&graph));
        let new = found.filter(|violation| seen.insert(violation.clone()));
        violations.extend(
            new.map(|violation| format!("with features [{}], {violation}", build.join(","))),
        );
    }
    if !violations.is_empty() {
        bail!("the audit failed:\n- {}", violations.join("\n- "));
    }
    println!("the audit passed; feature combinations checked: {}", builds.len());

    if let Some(path) = &args.sbom {
        workspace::write(path, sbom(workspace, &features, args.target.as_deref())?)?;
        println!("wrote {}", path.display());
    }
    Ok(())
}

/// The crates of the build with these features, as a CycloneDX file.
pub fn sbom(workspace: &Workspace, features: &[&str], target: Option<&str>) -> Result<String> {
    let graph = Graph::resolve(workspace, features, target)?;
    let lockfile = workspace::read(&workspace.root().join("Cargo.lock"))?;
    Ok(format!("{:#}\n", sbom::document(&graph, features, &lockfile)?))
}

/// Smallest first.
fn power_set<'a>(features: &[&'a str]) -> Vec<Vec<&'a str>> {
    let mut sets = vec![Vec::new()];
    for &feature in features {
        sets.extend(sets.clone().into_iter().map(|set| [set, vec![feature]].concat()));
    }
    sets.sort_by_key(Vec::len);
    sets
}

fn resolve_all(workspace: &Workspace, builds: &[Vec<&str>]) -> Result<Vec<Graph>> {
    builds.iter().map(|build| Graph::resolve(workspace, build, Some("all"))).collect()
}
