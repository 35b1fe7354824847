//! The flags of `bellows ui`: those of `plan`, and a few of its own.

use std::path::PathBuf;
use std::time::Duration;

use crate::commands::inspect;
use crate::flags::Kind::Text;
use crate::flags::{Action, Topic, UsageError, push, set, topic};
use crate::server::Address;

const USAGE: &str = "Usage: bellows ui [-f FILE]... [FLAGS]\n\n\
    Serves one read-only page: nodes by group and zone, pending pods, commands under way, cost,\n\
    recommendations and the timeline. Select a node, pod or group to have it explained.\n\n\
    It follows a cluster through watches, so it needs the right to watch what `plan` lists. It plans\n\
    only while the page is open, and ends the watches 5 minutes after that. Files are read again when\n\
    they change. With both --live and files, the cluster is listed again once a minute at most.\n\
    Recommendations take longer, so they are worked out apart, with six times the pause.\n\
    The page has no login: whoever can reach --listen sees every name, label and cost.\n";
const SHORTEST_REFRESH: Duration = Duration::from_secs(1);
const LONGEST_REFRESH: Duration = Duration::from_secs(86_400);

#[derive(Default)]
pub struct Options {
    pub listen: Address,
    pub allowed_hosts: Vec<String>,
    pub refresh: Duration,
    /// Without one, the page is served.
    pub output: Option<Output>,
    arguments: Vec<String>,
}

pub enum Output {
    Json,
    File(PathBuf),
}

type Target = Options;

fn own_flags() -> Topic<Options> {
    topic! { "The page":
        "listen" = "127.0.0.1:8086", set!(listen), "Where to serve it, as HOST:PORT. Port 0 picks a free one.";
        "allowed-host" = "", push!(allowed_hosts),
            "A host name that browsers reach it by. IP addresses and localhost need none.";
        "refresh" = "10s", set!(refresh),
            "The pause between plans, from 1s to 24h. It is at least three times what a plan takes.";
        "output" = "", Action::parsed(Text, output),
            "Serve nothing. A name that ends in .html gets the page as one file; json prints its data.";
        "o" = "", Action::parsed(Text, output), "Short for --output.";
    }
}

fn output(options: &mut Options, text: &str) -> Result<(), String> {
    options.output = Some(match text {
        "json" => Output::Json,
        _ if text.to_lowercase().ends_with(".html") => Output::File(text.into()),
        _ => return Err(format!("give json or a file such as report.html, not {text:?}")),
    });
    Ok(())
}

pub fn help() -> String {
    inspect::help_with(USAGE, own_flags())
}

pub fn completions() -> Vec<clap::Arg> {
    inspect::completions_with(own_flags())
}

impl Options {
    pub fn parse(arguments: &[String]) -> Result<Self, UsageError> {
        let (study, own) = inspect::Options::parse_with(arguments, own_flags())?;
        study.given.without_operands()?;
        if !(SHORTEST_REFRESH..=LONGEST_REFRESH).contains(&own.refresh) {
            return Err(UsageError("--refresh must be from 1s to 24h".into()));
        }
        Ok(Self { arguments: arguments.to_vec(), ..own })
    }

    /// The flags of `plan`, afresh for each study.
    pub fn for_study(&self) -> Result<inspect::Options, UsageError> {
        Ok(inspect::Options::parse_with(&self.arguments, own_flags())?.0)
    }
}
