//! The autoscaler's command line: its flags, what they must have in common, and the files they name.

mod allow_list;
pub mod file;
mod process;
mod recorded;
mod scaling;
mod shares;
#[cfg(test)]
mod tests;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bellows_cluster::{Connection, Reporting};
use bellows_controller::{DrainSettings, Settings};
use bellows_core::Filter;
use bellows_core::provider::{
    FlagKind, GenericComparator, LabelComparator, NodeGroupSetComparator, ProviderFactory,
    ProviderSettings,
};
use bellows_descheduler::Policy;
use bellows_planner::Expander;
use bellows_scheduling::Profiles;

pub use file::ConfigFile;
pub use process::{cluster_flags, set_burst, set_qps};
pub use recorded::is_outside;
pub use values::Name;

use crate::election::Election;
use crate::expander::GrpcExpander;
use crate::flags::{Action, Flag, Given, Kind, Table, Topic, UsageError, ignored, spelled};
use crate::health::Patience;
use crate::logging::{self, Logging};
use crate::server::Address;

/// The flags that choose a provider and its groups.
pub const PROVIDER_FLAGS: [&str; 4] =
    ["cloud-provider", "cloud-config", "nodes", "node-group-auto-discovery"];
/// The flags whose files mean the same to every provider. Each may be `-`.
pub const FILE_FLAGS: [&str; 3] = ["config", "scheduler-config-file", "policy-config-file"];

/// Everything that the autoscaler's flags say.
#[derive(Debug, Default)]
pub struct Config {
    pub controller: Settings,
    pub connection: Connection,
    pub reporting: Reporting,
    pub provider: ProviderSettings,
    pub balancing_labels: Vec<String>,
    pub election: Election,
    pub logging: Logging,
    pub address: Address,
    pub health: Patience,
    pub group_metrics: bool,
    pub cost_labels: Vec<String>,
    pub removal_latency: bool,
    pub serve_last_plan: bool,
    config_file: Option<PathBuf>,
    pub scheduler_files: Vec<PathBuf>,
    pub descheduling_interval: Duration,
    policy_file: Option<PathBuf>,
    recorded: recorded::RecordedFiles,
    provider_name: Option<String>,
    expander_url: Option<String>,
    expander_certificate: Option<PathBuf>,
}

/// What the flags refer to, found and validated.
pub struct Loaded {
    pub profiles: Profiles,
    pub filters: Vec<Box<dyn Filter>>,
    pub expander: Option<GrpcExpander>,
    pub policy: Option<Policy>,
}

pub fn table() -> Table<Config> {
    Table::new(topics())
}

/// The flags, for a command that takes some of its own as well.
pub fn topics() -> Vec<Topic<Config>> {
    let mut topics = common_topics();
    topics.push(provider_topic());
    topics
}

/// The names of the flags that a plan depends on.
pub fn deciding_flags() -> Vec<&'static str> {
    let flags = scaling::topics().into_iter().flat_map(|topic| topic.flags);
    flags.map(|flag| flag.name).chain(["namespace", "policy-config-file"]).collect()
}

/// The flags that are the same in every build.
fn common_topics() -> Vec<Topic<Config>> {
    let mut topics = process::topics();
    topics.extend(scaling::topics());
    topics.push(logging::flags().within(|config: &mut Config| &mut config.logging));
    topics
}

fn provider_topic() -> Topic<Config> {
    let flags =
        bellows_builder::flags().into_iter().map(|bellows_builder::Flag { flag, .. }| {
            let kind = match flag.kind {
                FlagKind::Bool => Kind::Bool,
                FlagKind::Integer => Kind::Integer,
                FlagKind::Duration => Kind::Duration,
                FlagKind::Text => Kind::Text,
            };
            let store = move |config: &mut Config, value: &str| {
                config.provider.flags.insert(flag.name.to_owned(), value.to_owned());
                Ok(())
            };
            let action = if flag.implemented { Action::parsed(kind, store) } else { ignored(kind) };
            Flag { name: flag.name, default: flag.default, action, help: flag.help }
        });
    Topic { title: "For one provider", flags: flags.collect() }
}

impl Config {
    pub fn parse(arguments: &[String]) -> Result<(Self, Given)> {
        let mut config = Self::default();
        let mut given = table().parse(arguments, &mut config)?;
        config.complete(&mut given)?;
        Ok((config, given))
    }

    /// Follows parsing: hands on what several parts need, and checks flags against each other.
    pub fn complete(&mut self, given: &mut Given) -> Result<(), UsageError> {
        check_standard_input(given)?;
        let Settings { namespace, write_status, planner, .. } = &self.controller;
        self.reporting.namespace.clone_from(namespace);
        self.reporting.write_status = *write_status;
        self.election.lease.namespace.clone_from(namespace);
        self.provider.namespace.clone_from(namespace);
        self.provider.kubeconfig.clone_from(&self.connection.kubeconfig);
        self.provider.more_kubeconfigs.clone_from(&self.connection.more_kubeconfigs);
        self.provider.context.clone_from(&self.connection.context);
        self.provider.user_agent.clone_from(&self.connection.user_agent);
        self.provider.default_options = planner.group_defaults.as_options();
        self.provider.flags.retain(|name, _| given.has(name));
        self.provider.env = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        if let Some(path) = &self.config_file {
            file::apply(path, &mut self.controller.planner)
                .map_err(|error| UsageError(format!("--config: {error}")))?;
        }
        self.election.enabled &= !self.controller.dry_run;
        self.warn(given);
        self.check().map_err(UsageError)
    }

    fn uses_grpc_expander(&self) -> bool {
        self.controller.planner.scale_up.expanders.contains(Expander::Grpc)
    }

    fn warn(&self, given: &mut Given) {
        given.warnings.extend(self.logging.warning().map(str::to_owned));
        if !self.uses_grpc_expander() && self.expander_url.is_some() {
            given.warnings.push("--grpc-expander-url has no effect without --expander=grpc".into());
        }
        let consolidation = &self.controller.planner.consolidation;
        if consolidation.max_node_age.is_some() && !consolidation.enabled {
            given.warnings.push("maxNodeAge has no effect without --consolidation=true".into());
        }
        given.warnings.extend(shares::warnings(self));
        // Whoever reads these files in earnest reports what is wrong with them.
        if let Ok(profiles) = load_profiles(&self.scheduler_files, &bellows_builder::filters()) {
            given.warnings.extend(profiles.warnings());
        }
        let Ok(chosen) = bellows_builder::select(self.provider_name.as_deref()) else { return };
        for bellows_builder::Flag { provider, flag } in bellows_builder::flags() {
            if flag.implemented && provider != chosen.name() && given.has(flag.name) {
                let name = flag.name;
                given.warnings.push(format!("--{name} has no effect. Only {provider} reads it."));
            }
        }
    }

    fn check(&self) -> Result<(), String> {
        let Settings { planner, drain, scan_interval, .. } = &self.controller;
        let (pods, defaults, ratios) =
            (&planner.pods, &planner.group_defaults, &self.provider.balancing);
        let amounts = [
            ("scale-down-utilization-threshold", defaults.utilization_threshold),
            ("scale-down-gpu-utilization-threshold", defaults.gpu_utilization_threshold),
            ("max-total-unready-percentage", planner.health.max_unready_percentage),
            ("memory-difference-ratio", ratios.memory_ratio),
            ("max-allocatable-difference-ratio", ratios.allocatable_ratio),
            ("max-free-difference-ratio", ratios.free_ratio),
            ("max-graceful-termination-sec", drain.max_grace_seconds as f64),
        ];
        if let Some((flag, amount)) = amounts.iter().find(|(_, amount)| *amount < 0.0) {
            return Err(format!("--{flag}: {amount} is negative; give 0 or more"));
        }
        let steps = &drain.priority_steps;
        let repeats = |step: &(i32, i64)| steps.iter().filter(|it| it.0 == step.0).count() > 1;
        let is_allowed = |name| pods.allowed_schedulers.contains(name);
        let conflicts = [
            (scan_interval.is_zero(), "--scan-interval must be above 0, such as 10s"),
            (
                steps.iter().any(repeats),
                "--drain-priority-config has a priority twice; give each once",
            ),
            (
                !steps.is_empty()
                    && drain.max_grace_seconds != DrainSettings::default().max_grace_seconds,
                "--drain-priority-config replaces --max-graceful-termination-sec; give only one",
            ),
            (
                !pods.allowed_schedulers.is_empty()
                    && !pods.bypassed_schedulers.iter().all(is_allowed),
                "each of --bypassed-scheduler-names must also be in --allowed-scheduler-names",
            ),
        ];
        if let Some((_, message)) = conflicts.iter().find(|(holds, _)| *holds) {
            return Err((*message).to_owned());
        }
        if self.election.enabled {
            self.election.lease.check().map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    /// Reads and validates every file that the flags name, but the provider's. It connects to nothing.
    pub fn load(&self) -> Result<Loaded> {
        self.connection.check()?;
        let filters = bellows_builder::filters();
        let profiles = self.profiles(&filters)?;
        let expander = self.grpc_expander()?;
        let policy = self.policy()?;
        Ok(Loaded { profiles, filters, expander, policy })
    }

    pub fn policy(&self) -> Result<Option<Policy>> {
        self.policy_file
            .as_deref()
            .map_or_else(|| self.recorded.policy(), |it| load_policy(it).map(Some))
    }

    pub fn profiles(&self, filters: &[Box<dyn Filter>]) -> Result<Profiles> {
        self.recorded.profiles().unwrap_or_else(|| load_profiles(&self.scheduler_files, filters))
    }

    pub fn grpc_expander(&self) -> Result<Option<GrpcExpander>> {
        Ok(match (&self.expander_url, &self.expander_certificate) {
            _ if !self.uses_grpc_expander() => None,
            (Some(url), Some(certificate)) => Some(GrpcExpander::new(url, certificate)?),
            _ => {
                anyhow::bail!("--expander=grpc needs --grpc-expander-url and --grpc-expander-cert")
            }
        })
    }

    /// Whether a provider was named, or only one could be meant.
    pub fn has_provider(&self) -> bool {
        self.provider_name.is_some() || bellows_builder::PROVIDERS.len() == 1
    }

    /// The chosen provider, with its settings checked.
    pub fn provider_factory(&self) -> Result<&'static dyn ProviderFactory> {
        let factory = bellows_builder::select(self.provider_name.as_deref())?;
        factory.check(&self.provider)?;
        Ok(factory)
    }

    /// Which groups are alike, where no provider says.
    pub fn generic_comparator(&self) -> Arc<dyn NodeGroupSetComparator> {
        if self.balancing_labels.is_empty() {
            Arc::new(GenericComparator::new(&self.provider.balancing, &[]))
        } else {
            Arc::new(LabelComparator(self.balancing_labels.clone()))
        }
    }

    /// Whether any flag speaks of a provider.
    pub fn mentions_provider(&self, given: &Given) -> bool {
        PROVIDER_FLAGS.iter().any(|flag| given.has(flag)) || !self.provider.flags.is_empty()
    }
}

/// Refuses `-` for more than one input.
pub fn check_standard_input(given: &Given) -> Result<(), UsageError> {
    let is_input = |name| FILE_FLAGS.contains(&name) || ["filename", "f"].contains(&name);
    let flags = given.values.iter().filter(|(name, value)| is_input(*name) && value == "-");
    let operands = given.operands.iter().filter(|word| *word == "-");
    let mut readers =
        operands.map(|_| "the argument -".to_owned()).chain(flags.map(|(name, _)| spelled(name)));
    match (readers.next(), readers.next()) {
        (Some(first), Some(second)) => Err(UsageError(format!(
            "{first} and {second} cannot both read standard input; give one of them a file"
        ))),
        _ => Ok(()),
    }
}

/// Reads `--policy-config-file`.
pub fn load_policy(path: &Path) -> Result<Policy> {
    let text = bellows_files::read_text(path).context("cannot use --policy-config-file")?;
    Ok(Policy::parse(&path.display().to_string(), &text)?)
}

/// Reads each `--scheduler-config-file`.
pub fn load_profiles(paths: &[PathBuf], filters: &[Box<dyn Filter>]) -> Result<Profiles> {
    let read = |path: &PathBuf| {
        let text = bellows_files::read_text(path);
        let text = text.context("cannot read --scheduler-config-file")?;
        Ok((path.display().to_string(), text))
    };
    let files = paths.iter().map(read).collect::<Result<Vec<_>>>()?;
    let names: Vec<_> = filters.iter().map(|filter| filter.name()).collect();
    Ok(Profiles::parse(&files, &names)?)
}
