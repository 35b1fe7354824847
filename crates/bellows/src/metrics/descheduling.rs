//! The `descheduler_*` metrics.

use std::time::Duration;

use bellows_core::Pod;
use bellows_descheduler::{Answer, Descheduling, Eviction, Obstacle};
use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, Result, TextEncoder,
};

const BUCKETS: [f64; 15] =
    [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 500.0];

/// Each series is kept under its name and under its older one.
pub struct DeschedulingMetrics {
    registry: Registry,
    evicted: [IntCounterVec; 2],
    passes: [HistogramVec; 2],
    strategies: [HistogramVec; 2],
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> Result<C> {
    registry.register(Box::new(collector.clone())).map(|()| collector)
}

impl DeschedulingMetrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new_custom(Some("descheduler".to_owned()), None)?;
        let counter = |name| {
            let labels = ["result", "strategy", "profile", "namespace", "node"];
            let options = Opts::new(name, "Evictions, by how they turned out.");
            register(&registry, IntCounterVec::new(options, &labels)?)
        };
        let histograms = |name: &str, help, buckets: &[f64], labels: &[&str]| -> Result<_> {
            let one = |name: &str| {
                let options = HistogramOpts::new(name, help).buckets(buckets.to_vec());
                register(&registry, HistogramVec::new(options, labels)?)
            };
            Ok([one(name)?, one(&format!("descheduler_{name}"))?])
        };
        Ok(Self {
            evicted: [counter("pods_evicted_total")?, counter("pods_evicted")?],
            passes: histograms("loop_duration_seconds", "How long a pass takes.", &BUCKETS, &[])?,
            strategies: histograms(
                "strategy_duration_seconds",
                "How long a strategy takes to plan.",
                &BUCKETS[..13],
                &["strategy", "profile"],
            )?,
            registry,
        })
    }

    pub fn with_build_info(self) -> Result<Self> {
        let labels = ["GoVersion", "AppVersion", "DeschedulerVersion", "GitBranch", "GitSha1"];
        let gauge = IntGaugeVec::new(Opts::new("build_info", "The version."), &labels)?;
        let version = env!("CARGO_PKG_VERSION");
        register(&self.registry, gauge)?.with_label_values(&["", version, version, "", ""]).set(1);
        Ok(self)
    }

    #[cfg(test)]
    pub fn collectors(&self) -> Vec<&dyn Collector> {
        let histograms = self.passes.iter().chain(&self.strategies).map(|it| it as &dyn Collector);
        histograms.chain(self.evicted.iter().map(|it| it as _)).collect()
    }

    pub fn render(&self) -> Result<String> {
        TextEncoder.encode_to_string(&self.registry.gather())
    }

    /// Counts the evictions that a limit kept from happening.
    pub fn planned(&self, pass: &Descheduling) {
        for spared in &pass.spared {
            if let Obstacle::Limit(limit) = spared.obstacle {
                self.count(&limit.to_string(), spared.plugin, &spared.profile, &spared.pod);
            }
        }
    }

    pub fn answered(&self, eviction: &Eviction, answer: &Answer) {
        let result = match answer {
            Answer::Evicted => "success",
            Answer::InBackground => "background",
            Answer::Failed(_) => "error",
        };
        self.count(result, eviction.plugin, &eviction.profile, &eviction.pod);
    }

    fn count(&self, result: &str, plugin: &str, profile: &str, pod: &Pod) {
        let labels = [result, plugin, profile, pod.namespace(), pod.node.as_deref().unwrap_or("")];
        self.evicted.iter().for_each(|counter| counter.with_label_values(&labels).inc());
    }

    pub fn pass_took(&self, took: Duration) {
        observe(&self.passes, &[], took);
    }

    pub fn strategy_took(&self, plugin: &str, profile: &str, took: Duration) {
        observe(&self.strategies, &[plugin, profile], took);
    }
}

fn observe(histograms: &[HistogramVec], labels: &[&str], took: Duration) {
    histograms.iter().for_each(|it| it.with_label_values(labels).observe(took.as_secs_f64()));
}
