//! `bellows recommend`: changes that would save money, each proved by the planner.

use anyhow::Result;
use bellows_inspect::recommend::{Basis, RecommendationsDocument};

use super::inspect::{Options, Study, completions_with, help_with};
use super::print;
use crate::flags::{Action, Kind, Topic, topic, wants_help};

const USAGE: &str = "Usage: bellows recommend [-f FILE]... [FLAGS]\n\n\
    Ranks changes by the money that they save. Each comes with its evictions, its risk, and\n\
    the exact kubectl command, flag or YAML. It tries:\n\n\
    \x20 - freeing the nodes that disruption budgets, annotations or local volumes pin\n\
    \x20 - lowering the minimum size of a group\n\
    \x20 - turning consolidation or scale-down on\n\
    \x20 - a new group of another machine shape, whose price is an estimate (not for GPUs)\n\n\
    To prove a change, it plans and acts in memory until the cluster comes to rest, past timers\n\
    and maintenance windows, once with the change and once without. The saving and the\n\
    evictions are the difference. The real scheduler breaks ties at random, so a real cluster\n\
    may end a few nodes apart. One change can make another worth while, so run it again\n\
    afterwards. In a large cluster it cuts trials short and leaves some untried, and says so.\n\n";

#[derive(Default)]
struct Own {
    effort: f64,
}

fn flags() -> Topic<Own> {
    topic! { "Search":
        "effort" = "1", Action::parsed(Kind::Number, effort),
            "Allow this many times the work, to try more changes and follow each further. 0.5 is half.";
    }
}

fn effort(own: &mut Own, text: &str) -> Result<(), String> {
    let effort = text.parse().ok().filter(|effort: &f64| effort.is_finite() && *effort > 0.0);
    own.effort = effort.ok_or_else(|| format!("{text:?} is not a number above 0"))?;
    Ok(())
}

pub fn completions() -> Vec<clap::Arg> {
    completions_with(flags())
}

pub fn main(arguments: &[String]) -> Result<()> {
    if wants_help(arguments) {
        return print(&help_with(USAGE, flags()));
    }
    let (options, own) = Options::parse_with(arguments, flags())?;
    options.given.without_operands()?;
    let study = Study::make(options, false)?;
    print(&study.options.render(&document(&study, own.effort))?)
}

pub fn document(study: &Study, effort: f64) -> RecommendationsDocument {
    let settings = &study.options.config.controller;
    let basis = Basis {
        snapshot: &study.snapshot,
        cloud: &study.cloud,
        plan: &study.plan,
        settings: &settings.planner,
        copy: &|| study.preview(&study.world, settings),
        assumptions: &study.world.assumptions,
    };
    RecommendationsDocument::new(&basis, effort)
}
