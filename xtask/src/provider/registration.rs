//! The four files that name a provider: three manifests, and the builder's list.

use std::path::PathBuf;

use anyhow::{Context, Result};
use toml_edit::{Array, DocumentMut, InlineTable, Item, TableLike, Value, value};

use crate::workspace::{self, BINARY, BUILDER, Workspace, folder_of};

const LIST: &str = "pub const PROVIDERS: &[&dyn ProviderFactory] = &[";

pub struct Registration {
    root: Manifest,
    builder: Manifest,
    binary: Manifest,
    source_path: PathBuf,
    source: String,
}

impl Registration {
    pub fn read(workspace: &Workspace) -> Result<Self> {
        let source_path = folder_of(workspace.member(BUILDER)?).join("src/lib.rs");
        Ok(Self {
            root: Manifest::read(workspace.root().into())?,
            builder: Manifest::read(folder_of(workspace.member(BUILDER)?))?,
            binary: Manifest::read(folder_of(workspace.member(BINARY)?))?,
            source: workspace::read(&source_path)?,
            source_path,
        })
    }

    pub fn add(&mut self, name: &str, package: &str) -> Result<()> {
        let version =
            self.root.table(&["workspace", "package"])?.get("version").and_then(Item::as_str);
        let version = version.context("the workspace has no version")?.to_owned();
        let location =
            InlineTable::from_iter([("path", format!("providers/{name}")), ("version", version)]);
        self.root.table(&["workspace", "dependencies"])?.insert(package, value(location));

        let optional = InlineTable::from_iter([("workspace", true), ("optional", true)]);
        self.builder.table(&["dependencies"])?.insert(package, value(optional));
        self.builder
            .table(&["features"])?
            .insert(name, value(Array::from_iter([format!("dep:{package}")])));
        self.binary
            .table(&["features"])?
            .insert(name, value(Array::from_iter([format!("{BUILDER}/{name}")])));
        if let Some(defaults) = self.binary.default_features() {
            defaults.push(name);
        }

        let start = self.source.find(LIST).with_context(|| self.cannot_find(LIST))? + LIST.len();
        let end =
            start + self.source[start..].find("];").with_context(|| self.cannot_find("];"))?;
        let entries = format!("{}\n{}", self.source[start..end].trim_end(), entry(name, package));
        self.source.replace_range(start..end, &entries);
        Ok(())
    }

    pub fn remove(&mut self, name: &str, package: &str) -> Result<()> {
        self.root.table(&["workspace", "dependencies"])?.remove(package);
        self.builder.table(&["dependencies"])?.remove(package);
        for manifest in [&mut self.builder, &mut self.binary] {
            manifest.table(&["features"])?.remove(name);
            if let Some(defaults) = manifest.default_features() {
                defaults.retain(|feature: &Value| feature.as_str() != Some(name));
                defaults.fmt();
            }
        }

        // The factory's own name is the provider's choice, so only the start of its line is known.
        let entry = entry(name, package);
        let known = entry.trim_end_matches("Factory,\n");
        let start = self.source.find(known).with_context(|| self.cannot_find(known))?;
        let end =
            start + self.source[start..].find(",\n").with_context(|| self.cannot_find(&entry))?;
        self.source.replace_range(start..end + ",\n".len(), "");
        Ok(())
    }

    pub fn write(&self) -> Result<()> {
        for Manifest { path, document } in [&self.root, &self.builder, &self.binary] {
            workspace::write(path, document.to_string())?;
        }
        workspace::write(&self.source_path, &self.source)
    }

    fn cannot_find(&self, text: &str) -> String {
        format!(
            "{} does not have this, so make the change by hand:\n{text}",
            self.source_path.display()
        )
    }
}

fn entry(name: &str, package: &str) -> String {
    format!("    #[cfg(feature = \"{name}\")]\n    &{}::Factory,\n", package.replace('-', "_"))
}

struct Manifest {
    path: PathBuf,
    document: DocumentMut,
}

impl Manifest {
    fn read(folder: PathBuf) -> Result<Self> {
        let path = folder.join("Cargo.toml");
        Ok(Self { document: workspace::read(&path)?.parse()?, path })
    }

    fn table(&mut self, keys: &[&str]) -> Result<&mut dyn TableLike> {
        let item = keys.iter().try_fold(self.document.as_item_mut(), |item, key| item.get_mut(key));
        let table = item.and_then(Item::as_table_like_mut);
        table.with_context(|| format!("{} has no [{}]", self.path.display(), keys.join(".")))
    }

    fn default_features(&mut self) -> Option<&mut Array> {
        self.table(&["features"]).ok()?.get_mut("default")?.as_array_mut()
    }
}
