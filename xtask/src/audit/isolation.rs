//! A build holds the providers that it asked for, and nothing of the others.

use anyhow::{Context, Result};
use cargo_metadata::{DependencyKind, Package};
use serde::Deserialize;

use super::graph::Graph;
use crate::workspace::{BUILDER, Workspace};

const PLANNER: &str = "bellows-planner";

/// A crate that one feature turns on: a provider, or a plugin of the builder's.
pub struct Part {
    feature: String,
    package: String,
    /// Names of crates that only it may bring in. Each may end in `*`.
    sdk: Vec<String>,
}

impl Part {
    pub fn all(workspace: &Workspace) -> Result<Vec<Self>> {
        let mut parts = Vec::new();
        for (feature, package) in workspace.providers() {
            // Derived from the graph, an SDK would stop counting as one the moment that it leaked.
            let sdk = Vec::deserialize(&package.metadata["bellows"]["sdk"]).ok().with_context(|| {
                format!(
                    "{} must list the crates that are its alone, if any: add `sdk = [\"cloud-sdk-*\"]` or \
                     `sdk = []` under [package.metadata.bellows]",
                    package.manifest_path
                )
            })?;
            parts.push(Self { feature: feature.into(), package: package.name.to_string(), sdk });
        }
        for (feature, enables) in &workspace.member(BUILDER)?.features {
            for package in enables.iter().filter_map(|entry| entry.strip_prefix("dep:")) {
                if workspace.member(package).is_ok()
                    && parts.iter().all(|part| part.package != package)
                {
                    parts.push(Self {
                        feature: feature.clone(),
                        package: package.into(),
                        sdk: Vec::new(),
                    });
                }
            }
        }
        Ok(parts)
    }
}

/// Faults in who depends on whom. Development and build dependencies count too.
pub fn in_manifests(workspace: &Workspace) -> Result<Vec<String>> {
    let mut violations = Vec::new();
    let features = workspace.features()?;
    for (feature, provider) in workspace.providers() {
        let name = provider.name.as_str();
        if !features.contains(&feature) {
            violations.push(format!("the binary has no feature {feature} for {name}"));
        }
        for member in workspace.members().iter().filter(|member| member.name.as_str() != name) {
            for dependency in
                member.dependencies.iter().filter(|dependency| dependency.name == name)
            {
                if member.name.as_str() != BUILDER {
                    violations
                        .push(format!("{} depends on {name}; only {BUILDER} may", member.name));
                } else if !dependency.optional {
                    violations.push(format!("{BUILDER}'s dependency on {name} must be optional"));
                }
            }
        }
        if reaches(workspace, provider, PLANNER) {
            violations.push(format!(
                "{name} depends on {PLANNER}; a provider uses only the core and helpers"
            ));
        }
    }
    Ok(violations)
}

fn reaches(workspace: &Workspace, from: &Package, to: &str) -> bool {
    let mut found = vec![from];
    let mut next = 0;
    while let Some(package) = found.get(next).copied() {
        for dependency in
            package.dependencies.iter().filter(|one| one.kind == DependencyKind::Normal)
        {
            found.extend(
                workspace.member(&dependency.name).ok().filter(|member| !found.contains(member)),
            );
        }
        next += 1;
    }
    found.iter().any(|package| package.name.as_str() == to)
}

/// Faults in one build.
pub fn in_build(parts: &[Part], features: &[&str], graph: &Graph) -> Vec<String> {
    let mut violations = Vec::new();
    for Part { feature, package, sdk } in parts {
        for pattern in std::iter::once(package).chain(sdk) {
            let nearest = graph.find(pattern).min_by_key(|found| found.route.len());
            match (features.contains(&feature.as_str()), nearest) {
                (false, Some(found)) => {
                    violations.push(format!(
                        "{feature} is off, but {pattern} is built: {}",
                        found.describe_route()
                    ));
                }
                // A misspelt name in `sdk` would guard nothing.
                (true, None) => {
                    violations.push(format!("{feature} is on, but {pattern} is not built"))
                }
                _ => {}
            }
        }
    }
    violations
}
