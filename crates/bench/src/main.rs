//! Measures the planner in process, and whole autoscalers on a real API server.

mod figures;
mod in_process;
mod objects;
mod usage;
#[cfg(feature = "whole-process")]
mod whole_process;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

/// Runs benchmarks, and prints one line for each figure. It needs Linux.
///
/// `cargo xtask bench --in-process` builds and runs only those that need no control plane.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// The benchmarks to run [default: all]
    names: Vec<Benchmark>,
    /// Multiplies the numbers of nodes and pods
    #[arg(long, default_value = "1", value_parser = Scale::parse)]
    scale: Scale,
    /// The Bellows binary [default: a release build with externalgrpc alone]
    #[arg(long, value_name = "PATH")]
    bin: Option<PathBuf>,
    /// Another autoscaler with externalgrpc, to measure on the same work
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// In process: 30,000 pending pods in 3,000 classes, on 5,000 full nodes in 100 groups
    Plan,
    /// In process: 5,000 half-empty nodes with 150,000 pods
    ScaleDown,
    /// In process: 2,000 pods with resource claims on 500 nodes of 8 devices, pending and then running
    Devices,
    /// In process: a million pods come and go, under ever-new names and labels
    Turnover,
    /// In process: plan and scale-down at 500, 5,000 and 50,000 nodes
    Growth,
    /// In process: what random workloads cost in the simulator, by expander and with consolidation
    Cost,
    /// Whole process: 30,000 pending pods need 1,000 nodes
    #[cfg(feature = "whole-process")]
    Burst,
    /// Whole process: 3,000 pending pods with anti-affinity and spread, on 1,000 full nodes
    #[cfg(feature = "whole-process")]
    Constrained,
    /// Whole process: 5,000 nodes and 150,000 pods; start, rest, reaction, pod changes and a relist
    #[cfg(feature = "whole-process")]
    #[value(name = "steady-5000")]
    Steady5000,
}

/// How much larger or smaller than its description a benchmark is.
#[derive(Clone, Copy)]
struct Scale(f64);

impl Scale {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let factor = text.parse().ok().filter(|factor| *factor > 0.0 && *factor <= 100.0);
        factor.map(Self).ok_or("give a number above 0 and up to 100, such as 0.1")
    }

    fn of(self, count: usize) -> usize {
        ((count as f64 * self.0).round() as usize).max(1)
    }
}

fn main() -> ExitCode {
    if let Err(error) = run(&Args::parse()) {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(args: &Args) -> Result<()> {
    for binary in args.bin.iter().chain(&args.peer) {
        ensure!(binary.is_file(), "{} is not a file: give a program's path", binary.display());
    }
    match args.names.as_slice() {
        [] => Benchmark::value_variants().iter().try_for_each(|it| it.run_apart(args, args.scale)),
        [only] => only.run(args),
        several => several.iter().try_for_each(|it| it.run_apart(args, args.scale)),
    }
}

impl Benchmark {
    fn run(self, args: &Args) -> Result<()> {
        match self {
            Self::Plan => in_process::plan(args.scale),
            Self::ScaleDown => in_process::scale_down(args.scale),
            Self::Devices => in_process::devices(args.scale),
            Self::Turnover => in_process::turnover(args.scale),
            Self::Cost => in_process::cost(args.scale),
            Self::Growth => [Self::Plan, Self::ScaleDown].iter().try_for_each(|benchmark| {
                let scales = [0.1, 1.0, 10.0].map(|step| Scale(args.scale.0 * step));
                scales.into_iter().try_for_each(|scale| benchmark.run_apart(args, scale))
            }),
            #[cfg(feature = "whole-process")]
            Self::Burst => whole_process::measure(args, whole_process::burst),
            #[cfg(feature = "whole-process")]
            Self::Constrained => whole_process::measure(args, whole_process::constrained),
            #[cfg(feature = "whole-process")]
            Self::Steady5000 => whole_process::measure(args, whole_process::steady),
        }
    }

    /// Runs it in a new process, so that the memory it reports is its own.
    fn run_apart(self, args: &Args, scale: Scale) -> Result<()> {
        let name = self.to_possible_value().context("a benchmark has no name")?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(name.get_name()).arg(format!("--scale={}", scale.0));
        for (flag, path) in [("--bin", &args.bin), ("--peer", &args.peer)] {
            if let Some(path) = path {
                command.arg(flag).arg(path);
            }
        }
        let status = command.status().context("cannot start a benchmark's process")?;
        ensure!(status.success(), "{} failed ({status})", name.get_name());
        Ok(())
    }
}

#[cfg(feature = "whole-process")]
#[test]
fn the_manuals_benchmarks_exist() {
    let page = include_str!("../../../docs/performance.md");
    let lines = page.lines().filter(|line| line.starts_with("cargo xtask bench "));
    let parse = |line: &str| {
        Args::try_parse_from(line.split(' ').skip(2).filter(|word| *word != "--in-process"))
    };
    let parsed: Result<Vec<_>, _> = lines.map(parse).collect();
    assert!(!parsed.unwrap().is_empty());
}
