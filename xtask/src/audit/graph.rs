//! The crates that one build of the binary compiles.
//!
//! They come from `cargo tree`, which resolves features as a build does. `cargo metadata` would
//! merge the features of every member of the workspace.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use crate::workspace::{BINARY, Run, Workspace};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CrateId {
    pub name: String,
    pub version: String,
}

#[derive(Default)]
pub struct Crate {
    pub license: String,
    pub dependencies: BTreeSet<CrateId>,
    /// The crates through which it was first reached, from the binary down to itself.
    pub route: Vec<CrateId>,
}

pub struct Graph(pub BTreeMap<CrateId, Crate>);

impl Graph {
    /// `target` is a triple, `all`, or `None` for this machine. Build dependencies count.
    pub fn resolve(workspace: &Workspace, features: &[&str], target: Option<&str>) -> Result<Self> {
        let mut tree = workspace.cargo();
        tree.env("CARGO_RESOLVER_FEATURE_UNIFICATION", "selected");
        tree.args(["tree", "--quiet", "--locked", "--color=never", "--package", BINARY]);
        tree.args(["--edges=normal,build", "--prefix=depth", "--format= {p}\t{l}\t"]);
        tree.args(["--no-default-features", "--features", &features.join(",")]);
        Self::parse(&tree.args(target.map(|target| format!("--target={target}"))).read()?)
    }

    fn parse(tree: &str) -> Result<Self> {
        let mut crates = BTreeMap::<CrateId, Crate>::new();
        let mut route: Vec<CrateId> = Vec::new();
        for line in tree.lines() {
            let (depth, id, license) = parse_line(line)
                .with_context(|| format!("cargo tree printed an unknown line: {line:?}"))?;
            route.truncate(depth);
            if let Some(parent) = route.last().and_then(|parent| crates.get_mut(parent)) {
                parent.dependencies.insert(id.clone());
            }
            route.push(id.clone());
            crates.entry(id).or_insert_with(|| Crate {
                license: license.into(),
                route: route.clone(),
                ..Crate::default()
            });
        }
        Ok(Self(crates))
    }

    /// The crates of a name, which may end in `*`.
    pub fn find(&self, pattern: &str) -> impl Iterator<Item = &Crate> {
        let matches = move |name: &str| {
            pattern.strip_suffix('*').map_or(name == pattern, |stem| name.starts_with(stem))
        };
        self.0.iter().filter(move |(id, _)| matches(&id.name)).map(|(_, found)| found)
    }
}

impl Crate {
    pub fn describe_route(&self) -> String {
        self.route.iter().map(|id| id.name.as_str()).collect::<Vec<_>>().join(" -> ")
    }
}

fn parse_line(line: &str) -> Option<(usize, CrateId, &str)> {
    let mut columns = line.split('\t');
    let mut words = columns.next()?.split(' ');
    let depth = words.next()?.parse().ok()?;
    let id =
        CrateId { name: words.next()?.into(), version: words.next()?.strip_prefix('v')?.into() };
    Some((depth, id, columns.next()?))
}
