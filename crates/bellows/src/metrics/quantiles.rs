//! `function_duration_quantile_seconds`: a summary, a type that the `prometheus` crate lacks.

use std::collections::{BTreeMap, VecDeque};

const NAME: &str = "cluster_autoscaler_function_duration_quantile_seconds";
const QUANTILES: [f64; 3] = [0.5, 0.9, 0.99];
/// An hour of scans at the default interval.
const WINDOW: usize = 360;

#[derive(Default)]
pub struct Quantiles(BTreeMap<&'static str, Samples>);

#[derive(Default)]
struct Samples {
    recent: VecDeque<f64>,
    sum: f64,
    count: u64,
}

impl Quantiles {
    pub fn observe(&mut self, function: &'static str, seconds: f64) {
        let samples = self.0.entry(function).or_default();
        if samples.recent.len() == WINDOW {
            samples.recent.pop_front();
        }
        samples.recent.push_back(seconds);
        samples.sum += seconds;
        samples.count += 1;
    }

    pub fn render(&self) -> String {
        let mut text =
            format!("# HELP {NAME} How long recent plans took.\n# TYPE {NAME} summary\n");
        for (function, Samples { recent, sum, count }) in &self.0 {
            let mut sorted = Vec::from(recent.clone());
            sorted.sort_by(f64::total_cmp);
            let label = format!("function=\"{function}\"");
            for quantile in QUANTILES {
                let value = sorted[(sorted.len() as f64 * quantile).ceil() as usize - 1];
                text += &format!("{NAME}{{{label},quantile=\"{quantile}\"}} {value}\n");
            }
            text += &format!("{NAME}_sum{{{label}}} {sum}\n{NAME}_count{{{label}}} {count}\n");
        }
        text
    }
}
