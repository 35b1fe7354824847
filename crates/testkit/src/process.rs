//! A child process that cannot outlive the test that started it.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::wait::Deadline;

/// A running program, with its output in a log file. It is killed on drop, and when the test is killed.
#[must_use = "the program is killed when this is dropped"]
#[derive(Debug)]
pub struct Process {
    child: Child,
    watchdog: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, sending both of its output streams to the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let output =
            File::create(log).with_context(|| format!("cannot create {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        match watch(&child) {
            Ok(watchdog) => Ok(Self { child, watchdog, log: log.to_owned() }),
            Err(error) => {
                stop(&mut child);
                Err(error).context("cannot start sh")
            }
        }
    }

    /// Its process ID.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Waits until the log holds `text`. Fails early if the program exits without writing it.
    pub async fn wait_for_log(&mut self, text: &str) -> Result<()> {
        let deadline = Deadline::new(format!("{text:?} in {}", self.log.display()));
        loop {
            let running = self.ensure_running();
            if self.log().contains(text) {
                return Ok(());
            }
            running?;
            deadline.pause().await?;
        }
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            // The process ID is free for reuse now, so nothing may signal it any more.
            stop(&mut self.watchdog);
        }
        Ok(status)
    }

    /// Fails with the end of the log if the program has exited.
    pub fn ensure_running(&mut self) -> Result<()> {
        let Some(status) = self.exit_status()? else { return Ok(()) };
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(20)..].join("\n");
        bail!("the program ended ({status}); {} ends with:\n{tail}", self.log.display())
    }

    /// Waits for it to end by itself.
    pub async fn wait(&mut self) -> Result<ExitStatus> {
        let deadline = Deadline::new(format!("the writer of {} to exit", self.log.display()));
        loop {
            if let Some(status) = self.exit_status()? {
                return Ok(status);
            }
            deadline.pause().await?;
        }
    }

    /// Sends SIGTERM and waits for it to end.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        self.ensure_running()?;
        let sent = shell(r#"kill -TERM "$1""#, &self.child).status()?;
        ensure!(sent.success(), "cannot send SIGTERM to process {}", self.child.id());
        self.wait().await
    }

    /// Sends SIGKILL and waits for it to end.
    pub fn kill(&mut self) {
        stop(&mut self.watchdog);
        stop(&mut self.child);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The shell's `read` returns when our end of its pipe closes, which happens however we die.
/// Its own process group keeps it clear of a Ctrl-C meant for us.
fn watch(child: &Child) -> std::io::Result<Child> {
    shell(r#"read -r _; kill -KILL "$1""#, child)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
}

fn shell(script: &str, target: &Child) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh", &target.id().to_string()]);
    command
}

fn stop(child: &mut Child) {
    // Both fail only when it is already gone.
    let _ = child.kill();
    let _ = child.wait();
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn spawn(folder: &tempfile::TempDir, program: &str, argument: &str) -> Process {
        Process::spawn(Command::new(program).arg(argument), &folder.path().join("log")).unwrap()
    }

    #[tokio::test]
    async fn dies_when_the_parents_files_close() {
        let folder = tempfile::tempdir().unwrap();
        let mut process = spawn(&folder, "sleep", "3600");
        drop(process.watchdog.stdin.take());
        assert_eq!(process.wait().await.unwrap().signal(), Some(9));
    }

    #[tokio::test]
    async fn terminate_sends_sigterm() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(spawn(&folder, "sleep", "3600").terminate().await.unwrap().signal(), Some(15));
    }

    #[tokio::test]
    async fn an_early_exit_is_reported_with_the_log() {
        let folder = tempfile::tempdir().unwrap();
        let error = spawn(&folder, "echo", "last words").wait_for_log("ready").await.unwrap_err();
        assert!(error.to_string().ends_with("last words"), "{error}");
    }
}
