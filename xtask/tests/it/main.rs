//! The tasks, run as a user runs them, on generated workspaces and on a copy of this one.

mod audit;
mod forking;
mod install;

use std::path::Path;
use std::process::Command;

/// A command in `folder` that neither reaches a registry nor sees the variables of this package.
fn command(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env("CARGO_NET_OFFLINE", "true");
    for (name, _) in std::env::vars() {
        // ring's build script watches these, and would rebuild all that uses TLS.
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

/// The standard output of a command that succeeds, or else all that it printed.
fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().expect("the program starts");
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if output.status.success() { Ok(stdout.into()) } else { Err(format!("{stdout}{stderr}")) }
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    match outcome(command) {
        Ok(stdout) => stdout,
        Err(output) => panic!("{command:?} failed:\n{output}"),
    }
}

fn xtask(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = command(env!("CARGO_BIN_EXE_xtask"), folder);
    command.args(arguments);
    command
}

fn write(path: &Path, contents: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().expect("a folder")).expect("a writable folder");
    std::fs::write(path, contents).expect("a writable file");
}
