//! Nothing registers itself at link time, or runs before `main`.

use std::path::Path;

use anyhow::{Result, anyhow};
use proc_macro2::{TokenStream, TokenTree};

use super::graph::Graph;
use crate::workspace::{self, Workspace, folder_of};

/// Crates that exist to do that. deny.toml bans the same.
const CRATES: [&str; 7] =
    ["ctor", "inventory", "linkme", "small_ctor", "startup", "static_init", "typetag"];
/// The ways to reach an init section from Rust, and from native code that a build script compiles.
const RUST_WORDS: [&str; 2] = ["link_section", "global_asm"];
const NATIVE_WORDS: [&str; 4] = ["constructor", "init_array", ".ctors", "__mod_init_func"];

pub fn in_build(graph: &Graph) -> Vec<String> {
    let found = CRATES.iter().flat_map(|name| graph.find(name));
    found.map(|found| format!("code can run before main: {}", found.describe_route())).collect()
}

pub fn in_workspace(workspace: &Workspace) -> Result<Vec<String>> {
    let mut violations = Vec::new();
    for member in workspace.members() {
        for dependency in
            member.dependencies.iter().filter(|one| CRATES.contains(&one.name.as_str()))
        {
            violations.push(format!(
                "{} depends on {}, which runs code before main",
                member.name, dependency.name
            ));
        }
        scan(&folder_of(member), &mut violations)?;
    }
    violations.sort();
    Ok(violations)
}

fn scan(path: &Path, violations: &mut Vec<String>) -> Result<()> {
    if path.is_dir() {
        return path.read_dir()?.try_for_each(|entry| scan(&entry?.path(), violations));
    }
    let word = match path.extension().and_then(|extension| extension.to_str()) {
        Some("rs") => {
            let tokens = workspace::read(path)?.parse();
            find_word(tokens.map_err(|error| anyhow!("{} is not Rust: {error}", path.display()))?)
        }
        Some("c" | "cc" | "cpp" | "h" | "s" | "S") => {
            let text = workspace::read(path)?;
            NATIVE_WORDS.into_iter().find(|word| text.contains(word))
        }
        _ => None,
    };
    violations.extend(
        word.map(|word| format!("{} uses {word}, which can run code before main", path.display())),
    );
    Ok(())
}

/// Looks at identifiers only, so comments and strings may speak of these things.
fn find_word(tokens: TokenStream) -> Option<&'static str> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Group(group) => find_word(group.stream()),
        TokenTree::Ident(name) => {
            RUST_WORDS.into_iter().find(|word| name.to_string().trim_start_matches("r#") == *word)
        }
        _ => None,
    })
}
