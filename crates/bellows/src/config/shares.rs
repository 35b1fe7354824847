//! Warns of a percentage where a share from 0 to 1 is taken, and of the reverse.

use super::Config;

pub(super) fn warnings(config: &Config) -> Vec<String> {
    let (planner, ratios) = (&config.controller.planner, &config.provider.balancing);
    let defaults = &planner.group_defaults;
    let shares = [
        ("--scale-down-utilization-threshold", defaults.utilization_threshold),
        ("--scale-down-gpu-utilization-threshold", defaults.gpu_utilization_threshold),
        ("--memory-difference-ratio", ratios.memory_ratio),
        ("--max-allocatable-difference-ratio", ratios.allocatable_ratio),
        ("--max-free-difference-ratio", ratios.free_ratio),
    ];
    let percentages = [
        ("--max-total-unready-percentage", planner.health.max_unready_percentage),
        ("--config: consolidation.minSavingPercent", planner.consolidation.min_saving * 100.0),
    ];
    let too_large = shares.into_iter().filter(|(_, share)| *share > 1.0).map(|(name, share)| {
        let (percent, meant) = (tidy(share * 100.0), tidy(share / 100.0));
        format!("{name} is a share from 0 to 1, so {share} means {percent}%; did you mean {meant}?")
    });
    let too_small =
        percentages.into_iter().filter(|(_, it)| 0.0 < *it && *it < 1.0).map(|(name, it)| {
            let (percent, meant) = (tidy(it), tidy(it * 100.0));
            format!("{name} is a percentage, so {percent} means {percent}%; did you mean {meant}?")
        });
    too_large.chain(too_small).collect()
}

/// Drops the digits that only binary fractions add.
fn tidy(number: f64) -> f64 {
    (number * 1e9).round() / 1e9
}
