//! A build's crates in CycloneDX 1.5. It has no time stamp, so the same build gives the same file.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toml_edit::{ArrayOfTables, DocumentMut};

use super::graph::{Crate, CrateId, Graph};

pub fn document(graph: &Graph, features: &[&str], lockfile: &str) -> Result<Value> {
    let lockfile: DocumentMut = lockfile.parse().context("cannot read Cargo.lock")?;
    let locked = lockfile.get("package").and_then(|packages| packages.as_array_of_tables());
    let locked = locked.context("Cargo.lock lists no packages")?;
    let (mut binary, mut libraries, mut dependencies) = (Value::Null, Vec::new(), Vec::new());
    for (id, details) in &graph.0 {
        let needs: Vec<_> = details.dependencies.iter().map(purl).collect();
        dependencies.push(json!({"ref": purl(id), "dependsOn": needs}));
        if details.route.len() == 1 {
            binary = component("application", id, details, locked);
        } else {
            libraries.push(component("library", id, details, locked));
        }
    }
    Ok(json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": binary, "properties": [{"name": "bellows:features", "value": features.join(",")}]},
        "components": libraries,
        "dependencies": dependencies,
    }))
}

fn component(kind: &str, id: &CrateId, details: &Crate, locked: &ArrayOfTables) -> Value {
    let mut component = json!({"type": kind, "bom-ref": purl(id), "purl": purl(id), "name": id.name, "version": id.version});
    if !details.license.is_empty() {
        // Old crates write `MIT/Apache-2.0`, which is not SPDX.
        let choices: Vec<_> = details.license.split('/').map(str::trim).collect();
        component["licenses"] = json!([{"expression": choices.join(" OR ")}]);
    }
    let checksum = locked.iter().find_map(|package| {
        let field = |name| package.get(name)?.as_str();
        field("checksum")
            .filter(|_| field("name") == Some(&id.name) && field("version") == Some(&id.version))
    });
    if let Some(checksum) = checksum {
        component["hashes"] = json!([{"alg": "SHA-256", "content": checksum}]);
    }
    component
}

fn purl(id: &CrateId) -> String {
    format!("pkg:cargo/{}@{}", id.name, id.version.replace('+', "%2B"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_crate_has_its_checksum_and_an_spdx_licence() {
        let id = CrateId { name: "zstd-sys".into(), version: "2.0.0+zstd.1".into() };
        let details = Crate { license: "MIT / Apache-2.0".into(), ..Crate::default() };
        let lockfile = r#"
            [[package]]
            name = "zstd-sys"
            version = "1.0.0"
            checksum = "aa"
            [[package]]
            name = "zstd-sys"
            version = "2.0.0+zstd.1"
            checksum = "bb"
        "#;
        let document = document(&Graph([(id, details)].into()), &[], lockfile).unwrap();
        let component = &document["components"][0];
        assert_eq!(component["purl"], "pkg:cargo/zstd-sys@2.0.0%2Bzstd.1");
        assert_eq!(component["licenses"][0]["expression"], "MIT OR Apache-2.0");
        assert_eq!(component["hashes"][0]["content"], "bb");
    }
}
