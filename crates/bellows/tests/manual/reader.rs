//! Types a page's commands into a shell, as its reader would.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use bellows_testkit::{Process, installed, wait_until};
use tempfile::TempDir;

use crate::demo::{Demo, quoted};
use crate::{BINARY, has_provider, repository};

/// Commands that build something, or need a registry, and the tests that cover them.
const TESTED_ELSEWHERE: [(&str, &str); 3] = [
    ("cargo xtask ", "xtask/src/manual.rs"),
    ("cargo install ", "xtask/src/manual.rs"),
    ("target/tools/crane/bin/crane push ", "crates/bellows/tests/e2e/image.rs"),
];

/// A folder that looks like a checkout, and a shell in it that knows only the demo's cluster.
pub struct Reader<'a> {
    demo: &'a Demo,
    folder: TempDir,
    /// The commands so far that changed the shell itself.
    profile: String,
}

impl<'a> Reader<'a> {
    /// One who has started the demo, but not yet pointed a shell at it.
    pub fn new(demo: &'a Demo) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for name in ["deploy", "examples"] {
            symlink(repository().join(name), folder.path().join(name)).unwrap();
        }
        let env = demo.write_env(&folder.path().join("target/demo")).unwrap();
        symlink(installed("BELLOWS_HELM").unwrap(), env.with_file_name("bin/helm")).unwrap();
        std::fs::create_dir_all(folder.path().join(".cargo/bin")).unwrap();
        Self { demo, folder, profile: String::new() }
    }

    pub fn save(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path
    }

    /// Runs a command of the manual, and returns what it printed.
    pub async fn run(&mut self, typed: &str) -> Result<String, String> {
        if let Some((_, test)) = TESTED_ELSEWHERE.iter().find(|it| typed.starts_with(it.0)) {
            eprintln!("left to {test}: {typed}");
            return repository()
                .join(test)
                .is_file()
                .then(String::new)
                .ok_or(format!("{test} is gone"));
        }
        let command = without_container_or_cargo(typed);
        if let Some(provider) = cloud_of(&command) {
            return self.check_only(&command, provider).await;
        }
        if let Some((flag, sign)) = endless(&command) {
            return self.start_and_stop(&format!("exec {command} {flag}"), sign).await;
        }
        let output = self.finish(&command).await?;
        if command.starts_with("source ") || command.starts_with("export ") {
            self.profile += &format!("{command}\n");
        }
        Ok(output)
    }

    /// No test may reach a cloud, so the command's flags and files go through `bellows check`.
    async fn check_only(&self, command: &str, provider: &str) -> Result<String, String> {
        let (variables, rest) = command.split_once("bellows ").ok_or("this needs a cloud")?;
        let flags = rest.trim_start_matches(char::is_alphabetic).replace(" --live", "");
        let outcome = self.finish(&format!("{variables}bellows check {flags}")).await;
        if has_provider(provider) {
            return outcome;
        }
        eprintln!("not checked, since this build lacks {provider}: {command}");
        outcome.err().ok_or(format!("{provider} is not built, yet its flags were accepted"))
    }

    async fn finish(&self, command: &str) -> Result<String, String> {
        let mut shell = self.shell(command);
        if shell.wait().await.unwrap().success() { Ok(shell.log()) } else { Err(shell.log()) }
    }

    async fn start_and_stop(&self, command: &str, sign: &str) -> Result<String, String> {
        let mut shell = self.shell(command);
        let started = wait_until(sign, async || {
            shell.ensure_running()?;
            Ok(shell.log().contains(sign))
        });
        started.await.map_err(|error| format!("{error:#}"))?;
        Ok(shell.log())
    }

    fn shell(&self, command: &str) -> Process {
        let script = format!("set -eo pipefail\n{}{command}", self.profile);
        let mut bash = Command::new("bash");
        // With no other variable and no other home, it cannot find a developer's cluster or cloud.
        bash.env_clear().env("HOME", self.folder.path()).env("PATH", "/usr/bin:/bin");
        bash.env("KUBECONFIG", self.folder.path().join("no-cluster"));
        bash.current_dir(self.folder.path()).arg("-c").arg(script);
        self.demo.plane.spawn("bash", &mut bash).unwrap()
    }
}

/// Runs the binary under test in place of one that is built, or that is in a pod.
fn without_container_or_cargo(command: &str) -> String {
    let Some((wrapper, inner)) = command.split_once(" -- ") else { return command.to_owned() };
    if wrapper.starts_with("cargo run ") {
        format!("{} {inner}", quoted(Path::new(BINARY)).unwrap())
    } else if wrapper.starts_with("kubectl exec ") {
        inner.to_owned()
    } else {
        command.to_owned()
    }
}

fn cloud_of(command: &str) -> Option<&str> {
    let (_, rest) = command.split_once("--cloud-provider")?;
    rest[1..].split_whitespace().next().filter(|provider| *provider != "kwok")
}

/// For a command that runs until Ctrl-C: a flag that gives it a free port, and what it says once it works.
fn endless(command: &str) -> Option<(&'static str, &'static str)> {
    if command.starts_with("kubectl ") && command.contains("--watch") {
        Some(("", "NAME"))
    } else if command.starts_with("bellows ui") && !command.contains("--output") {
        Some(("--listen=127.0.0.1:0", "http://127.0.0.1:"))
    } else if command.starts_with("bellows --") {
        Some(("--address=127.0.0.1:0", "127.0.0.1:"))
    } else {
        None
    }
}
