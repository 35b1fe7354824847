//! Bellows, a Kubernetes node autoscaler.
#![deny(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a closed pipe")]

mod commands;
mod config;
mod election;
mod expander;
mod flags;
#[cfg(test)]
mod generated_page;
mod health;
mod last_plan;
mod logging;
mod metrics;
mod process;
mod publishing;
mod server;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use flags::UsageError;

fn main() -> ExitCode {
    install_tls_backend();
    let run = if is_kubectl_plugin() { commands::plugin::main } else { commands::dispatch };
    let Err(error) = arguments().and_then(|arguments| run(&arguments)) else {
        return ExitCode::SUCCESS;
    };
    if error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    commands::tell(&format!("error: {error:#}"));
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}

#[expect(deprecated, reason = "ring is the one TLS backend of this workspace")]
fn install_tls_backend() {
    // The error only says that one is installed already.
    drop(rustls::crypto::ring::default_provider().install_default());
}

fn is_kubectl_plugin() -> bool {
    let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    program.file_stem().is_some_and(|name| name == "kubectl-bellows")
}

fn arguments() -> anyhow::Result<Vec<String>> {
    let text = |word: std::ffi::OsString| {
        word.into_string().map_err(|word| UsageError(format!("{word:?} is not UTF-8 text")).into())
    };
    std::env::args_os().skip(1).map(text).collect()
}
