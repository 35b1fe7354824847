//! The workspace around the current folder, and how to run programs in it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{Message, Metadata, MetadataCommand, Package};
use sha2::{Digest, Sha256};

/// The package of the binary.
pub const BINARY: &str = "bellows";
/// The one package that may depend on a provider.
pub const BUILDER: &str = "bellows-builder";

pub struct Workspace(Metadata);

impl Workspace {
    pub fn load() -> Result<Self> {
        Ok(Self(MetadataCommand::new().no_deps().exec().context("cannot read the workspace")?))
    }

    pub fn root(&self) -> &Path {
        self.0.workspace_root.as_std_path()
    }

    pub fn target(&self) -> &Path {
        self.0.target_directory.as_std_path()
    }

    pub fn members(&self) -> &[Package] {
        &self.0.packages
    }

    pub fn member(&self, name: &str) -> Result<&Package> {
        let found = self.members().iter().find(|member| member.name.as_str() == name);
        found.with_context(|| format!("the workspace has no package {name}"))
    }

    /// Each crate under `providers/`, after its feature, which has the name of its folder.
    pub fn providers(&self) -> impl Iterator<Item = (&str, &Package)> {
        let providers = self.0.workspace_root.join("providers");
        self.members().iter().filter_map(move |member| {
            Some((member.manifest_path.strip_prefix(&providers).ok()?.iter().next()?, member))
        })
    }

    /// The binary's features, but for `default`.
    pub fn features(&self) -> Result<Vec<&str>> {
        let names = self.member(BINARY)?.features.keys().map(String::as_str);
        Ok(names.filter(|name| *name != "default").collect())
    }

    /// The names in a `--features`, which must be the binary's.
    pub fn known_features<'a>(&self, chosen: &'a [String]) -> Result<Vec<&'a str>> {
        let chosen: Vec<_> =
            chosen.iter().map(String::as_str).filter(|it| !it.is_empty()).collect();
        let known = self.features()?;
        if let Some(name) = chosen.iter().find(|name| !known.contains(name)) {
            bail!("--features: {name:?} is not one of {}", known.join(", "));
        }
        Ok(chosen)
    }

    /// Runs a cargo command that builds the binary, and returns where that is.
    pub fn build(&self, subcommand: &str, arguments: &[&str]) -> Result<PathBuf> {
        let mut build = self.cargo();
        build.args([subcommand, "--locked", "--message-format=json-render-diagnostics"]);
        let messages = build.args(arguments).read()?;
        let built = Message::parse_stream(messages.as_bytes()).find_map(|message| match message {
            Ok(Message::CompilerArtifact(built))
                if built.target.name == BINARY && !built.profile.test =>
            {
                built.executable
            }
            _ => None,
        });
        Ok(built.context("cargo built no bellows binary")?.into())
    }

    pub fn cargo(&self) -> Command {
        self.command(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
    }

    /// A command in the root, without the variables that `cargo run` set for xtask itself.
    /// ring's build script watches those, so they would rebuild all that uses TLS.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.root());
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                command.env_remove(&name);
            }
        }
        command
    }
}

/// Runs a command to its end, and fails if it does.
pub trait Run {
    fn run(&mut self) -> Result<()>;
    /// Returns its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start `{}`", words(self)))?;
        ensure!(status.success(), "`{}` failed ({status})", words(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start `{}`", words(self)))?;
        ensure!(output.status.success(), "`{}` failed ({})", words(self), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn words(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}

pub fn folder_of(package: &Package) -> PathBuf {
    package.manifest_path.with_file_name("").into()
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Creates the file's folder too.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder
        .and_then(|()| fs::write(path, contents))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
