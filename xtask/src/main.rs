//! Project tasks: tests, audits and the feature matrix. Run them as `cargo xtask TASK`.

mod audit;
mod bench;
mod conformance;
mod demo;
mod image;
#[cfg(test)]
mod manual;
mod matrix;
mod provider;
mod test;
mod tools;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::workspace::Workspace;

/// Project tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install what the tests need, and run every test
    Test(test::Args),
    /// Run Bellows on a local control plane, until Ctrl-C
    Demo,
    /// Build an OCI image, with its SBOM and checksums, under target/image
    Image(image::Args),
    /// Install a pinned program under target/tools, and print its folder
    Tools(tools::Args),
    /// Compare the scheduling model with a real kube-scheduler
    #[command(disable_help_flag = true)]
    Conformance(conformance::Args),
    /// Measure time and memory
    #[command(disable_help_flag = true)]
    Bench(bench::Args),
    /// Prove that each build holds only the providers that it asked for
    Audit(audit::Args),
    /// Lint the binary and the builder in every feature combination
    Matrix(matrix::Args),
    /// Create a provider crate, and register it
    NewProvider {
        /// Its feature and its --cloud-provider value
        name: String,
    },
    /// Delete a provider crate, and its registration
    RemoveProvider {
        /// Its folder in providers/
        name: String,
    },
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    let workspace = Workspace::load()?;
    match task {
        Task::Test(args) => test::run(&workspace, &args),
        Task::Demo => demo::run(&workspace),
        Task::Image(args) => image::run(&workspace, &args),
        Task::Tools(args) => tools::run(&workspace, &args),
        Task::Conformance(args) => conformance::run(&workspace, &args),
        Task::Bench(args) => bench::run(&workspace, &args),
        Task::Audit(args) => audit::run(&workspace, &args),
        Task::Matrix(args) => matrix::run(&workspace, &args),
        Task::NewProvider { name } => provider::add(&workspace, &name),
        Task::RemoveProvider { name } => provider::remove(&workspace, &name),
    }
}
