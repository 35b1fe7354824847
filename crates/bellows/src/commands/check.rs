//! `bellows check`: everything that start-up would refuse, found without connecting to anything.
//! With `--live`, also the rights that are missing.

mod live;
mod needs;

use anyhow::Result;
use bellows_descheduler::Policy;

use super::{print, warn};
use crate::config::{self, Config};
use crate::flags::{Table, Topic, set, topic, wants_help};

const USAGE: &str = "Usage: bellows check [--live] [FLAGS]\n\n\
    Validates the autoscaler's flags and the files that they name. Without --live, it connects to nothing.\n\
    With no provider's flag, it validates --config, --policy-config-file or --scheduler-config-file alone.\n\
    `bellows --help` lists the autoscaler's flags.\n";

#[derive(Default)]
pub struct Options {
    config: Config,
    live: bool,
}

type Target = Options;

fn own_flags() -> Topic<Options> {
    topic! { "Check":
        "live" = "false", set!(live),
            "Also name each right that is missing in Kubernetes or the cloud. It changes nothing.";
    }
}

pub fn table() -> Table<Options> {
    let within = |topic: Topic<Config>| topic.within(|options: &mut Options| &mut options.config);
    Table::new([own_flags()].into_iter().chain(config::topics().into_iter().map(within)).collect())
}

pub fn main(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&Table::new(vec![own_flags()]).help(USAGE));
    }
    let mut options = Options::default();
    let mut given = table().parse(arguments, &mut options)?;
    let Options { mut config, live } = options;
    if live {
        config.connection.follow_kubectl();
    }
    config.complete(&mut given)?;
    given.without_operands()?;
    given.warnings.iter().for_each(warn);
    let loaded = config.load()?;
    let is_alone =
        config::FILE_FLAGS.iter().any(|flag| given.has(flag)) && !config.mentions_provider(&given);
    let factory = if is_alone { None } else { Some(config.provider_factory()?) };
    let verdict = match factory {
        None => "the flags and their files are valid; no provider was checked".to_owned(),
        Some(factory) => format!("the flags are valid for the provider {}", factory.name()),
    };
    loaded.policy.iter().try_for_each(describe)?;
    print(&format!("ok: {verdict}\n"))?;
    if live { live::check(&config, loaded, factory) } else { Ok(()) }
}

fn describe(policy: &Policy) -> Result<()> {
    policy.warnings().iter().for_each(warn);
    let line = |(name, plugins): (&str, Vec<&str>)| format!("  {name:?}: {}\n", plugins.join(", "));
    print(&format!("ok: the policy is valid\n{}", policy.profiles().map(line).collect::<String>()))
}
