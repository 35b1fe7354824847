//! What the controller pays for random workloads in the simulator, against the worth of their requests.

use anyhow::{Result, ensure};
use bellows_simulator::{Scenario, Simulation};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::{Scale, figures};

const APPS: usize = 24;
const POD_CORES: [f64; 11] = [0.5, 0.75, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 5.0, 7.0, 11.0];
const POD_GIB_PER_CORE: [f64; 7] = [1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 9.0];
const NODE_CORES: [f64; 3] = [4.0, 16.0, 48.0];
const NODE_GIB_PER_CORE: [f64; 3] = [2.0, 4.0, 8.0];

#[derive(Default)]
struct Totals {
    over_floor: f64,
    pods: u32,
    evictions: u32,
}

pub fn cost(scale: Scale) -> Result<()> {
    let (runs, apps) = (scale.of(16), scale.of(APPS).min(APPS));
    for (expander, consolidates) in [("least-waste", false), ("price", false), ("price", true)] {
        let with = if consolidates { " with consolidation" } else { "" };
        figures::heading(format!("cost: {expander}{with}, {runs} clusters"));
        let mut totals = Totals::default();
        for seed in 0..runs {
            play(seed as u64, apps, expander, consolidates, &mut totals)?;
        }
        figures::ratio("price over the floor, mean", totals.over_floor / runs as f64);
        figures::count("pods, mean", totals.pods as usize / runs);
        figures::count("evictions, mean", totals.evictions as usize / runs);
    }
    Ok(())
}

fn play(
    seed: u64,
    apps: usize,
    expander: &str,
    consolidates: bool,
    totals: &mut Totals,
) -> Result<()> {
    let mut random = StdRng::seed_from_u64(seed);
    let (mut workloads, mut floor) = (Vec::new(), 0.0);
    for app in 0..apps {
        let mut pick = |choices: &[f64]| choices.choose(&mut random).copied().unwrap_or(1.0);
        let cores = pick(&POD_CORES);
        let gib = (cores * pick(&POD_GIB_PER_CORE)).ceil();
        let replicas: u32 = random.random_range(2..if cores < 5.0 { 35 } else { 10 });
        let requests = json!({"cpu": cores, "memory": format!("{gib}Gi")});
        workloads.push(
            json!({"name": format!("app-{app}"), "replicas": replicas, "requests": requests}),
        );
        floor += price(cores, gib) * f64::from(replicas);
        totals.pods += replicas;
    }
    let shapes =
        NODE_GIB_PER_CORE.iter().flat_map(|ratio| NODE_CORES.map(|cores| (cores, cores * ratio)));
    let shapes: Vec<(f64, f64)> = shapes.collect();
    let group = |(cores, gib): &(f64, f64)| {
        let capacity = json!({"cpu": cores, "memory": format!("{gib}Gi")});
        let name = format!("c{cores}-m{gib}");
        json!({"name": name, "capacity": capacity, "price": price(*cores, *gib), "max": 500, "bootJitter": "30s"})
    };
    let groups: Vec<_> = shapes.iter().map(group).collect();
    let scenario = json!({
        "apiVersion": "bellows/v1", "kind": "Scenario", "duration": if consolidates { "6h" } else { "40m" },
        "nodeGroups": groups, "workloads": workloads,
    });
    let mut simulation = Simulation::new(Scenario::parse("cost", scenario.to_string().as_bytes())?);
    simulation.settings.planner.scale_up.expanders = expander.parse()?;
    simulation.settings.planner.consolidation.enabled = consolidates;

    let report = simulation.run()?;
    ensure!(report.violations.is_empty(), "seed {seed} breaks a rule: {:?}", report.violations);
    ensure!(report.summary.pending_pods == 0, "seed {seed} ends with pending pods");
    let paid = report.groups.iter().zip(&shapes);
    let paid: f64 =
        paid.map(|(group, (cores, gib))| price(*cores, *gib) * f64::from(group.size)).sum();
    totals.over_floor += paid / floor;
    totals.evictions += report.summary.evictions;
    Ok(())
}

/// One linear tariff for machines and pods, so that a cluster with no room to spare costs the floor.
fn price(cores: f64, gib: f64) -> f64 {
    0.033 * cores + 0.0045 * gib
}
