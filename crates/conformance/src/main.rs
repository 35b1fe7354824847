//! Runs the comparison, and prints its figures.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bellows_conformance::{Case, Disagreement, Lab, Report, generate, generate_devices, shrink};
use clap::Parser;

/// Compares Bellows' model of the scheduler with a real kube-scheduler.
///
/// KUBEBUILDER_ASSETS names the folder with etcd, kube-apiserver and kube-scheduler.
/// `cargo xtask conformance` installs them and sets it.
#[derive(Parser)]
struct Options {
    /// Go on until this many (pod, node) verdicts have been compared
    #[arg(long, default_value_t = 100_000)]
    verdicts: u64,
    /// The seed of the first cluster; each further cluster takes the next
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// Make clusters in which pods ask for devices; needs Kubernetes 1.34
    #[arg(long)]
    devices: bool,
    /// Compare with this scheduler binary
    #[arg(long, value_name = "PATH")]
    scheduler: Option<PathBuf>,
    /// Run this saved case, and no random ones
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seed", "verdicts", "devices"])]
    replay: Option<PathBuf>,
    /// Treat a pick outside our top-scored nodes as a disagreement
    #[arg(long)]
    exact_scores: bool,
    /// Go on after a disagreement, and save its case whole
    #[arg(long)]
    keep_going: bool,
    /// Where to save the case of a disagreement
    #[arg(long, value_name = "FOLDER", default_value = "crates/conformance/fixtures")]
    fixtures: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let replayed = options.replay.as_deref().map(Case::load).transpose()?;
    let mut lab = Lab::start(options.scheduler.clone()).await?;
    println!("{}", lab.scheduler_version());

    let mut report = Report::default();
    let agreed = match replayed {
        Some(case) => run(&mut lab, &case, &options, &mut report).await?.is_none(),
        None => explore(&mut lab, &options, &mut report).await?,
    };
    println!("{report}");
    Ok(if agreed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs seed after seed, and says whether the sides always agreed.
async fn explore(lab: &mut Lab, options: &Options, report: &mut Report) -> Result<bool> {
    let (mut seed, mut agreed) = (u64::from(options.seed), true);
    while report.verdicts() < options.verdicts && (agreed || options.keep_going) {
        let mut case = if options.devices { generate_devices(seed) } else { generate(seed) };
        if let Some(fault) = run(lab, &case, options, report).await? {
            agreed = false;
            if !options.keep_going {
                eprintln!("shrinking the first disagreement, which can take minutes");
                case = shrink(lab, &case, &fault).await;
            }
            let path = options.fixtures.join(format!("seed-{seed}.json"));
            case.save(&path)?;
            println!("saved the case as {}; run it again with --replay", path.display());
        }
        eprintln!("seed {seed}: {} verdicts so far", report.verdicts());
        seed += 1;
    }
    Ok(agreed)
}

/// Prints one disagreement for each pod that has any, and returns the first.
async fn run(
    lab: &mut Lab,
    case: &Case,
    options: &Options,
    report: &mut Report,
) -> Result<Option<Disagreement>> {
    let (verdicts, picks) = (report.disagreements.len(), report.missed_picks.len());
    lab.run(case, report).await?;
    let missed = report.missed_picks[picks..].iter().filter(|_| options.exact_scores);
    let mut faults: Vec<_> = report.disagreements[verdicts..].iter().chain(missed).collect();
    faults.dedup_by_key(|fault| &fault.pod);
    faults.iter().for_each(|fault| println!("{fault}"));
    Ok(faults.first().copied().cloned())
}

#[test]
fn the_manuals_comparisons_are_valid() {
    let page = include_str!("../../../docs/performance.md");
    // xtask takes the version, which here stands in for the program's name.
    let lines =
        page.lines().filter_map(|it| it.strip_prefix("cargo xtask conformance --kubernetes "));
    let parsed: Result<Vec<_>, _> =
        lines.map(|it| Options::try_parse_from(it.split(' '))).collect();
    assert!(!parsed.unwrap().is_empty());
}
