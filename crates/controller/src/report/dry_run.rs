//! Logs what a dry run would do. A decision that is never carried out recurs in every plan, so each
//! is logged only when it appears.

use std::collections::BTreeMap;

use bellows_core::cluster::Write;
use bellows_core::demand::Meta;
use bellows_core::json::items;
use bellows_planner::{DemandReport, DemandState, Plan, Settings};
use serde_json::Value;

use super::{logs, sentences};

/// Each decision in short, with its whole sentence, whose times and prices may change from scan to scan.
type Decisions = BTreeMap<String, String>;

#[derive(Default)]
pub(crate) struct DryRunLog {
    resizes: Decisions,
    demands: Decisions,
    /// Kept apart, because only some plans look at scale-down.
    removals: Decisions,
    evictions: Decisions,
}

impl DryRunLog {
    pub(crate) fn log(&mut self, plan: &Plan, settings: &Settings) {
        logs::findings(plan);
        let failures =
            plan.notices.iter().filter_map(|it| sentences::scale_up_failed(it, plan.time));
        failures.for_each(|it| logs::entry(&it));
        // A plan that waits for the expander has not changed its mind.
        if plan.expander_question.is_none() {
            let scale_ups = plan.growth().iter().map(|it| {
                let sentence = sentences::scale_up(it, plan, settings).message;
                let short =
                    format!("scale up {} from {} to {}", it.group, it.from, it.from + it.count);
                (short, sentence.replacen("scaling", "scale", 1))
            });
            let cleanups =
                plan.cleanups.iter().map(|it| format!("remove {}", sentences::instances(it)));
            log_new(&mut self.resizes, scale_ups.chain(cleanups.map(whole)).collect());
            let demands = plan.demands.iter().filter_map(demand);
            log_new(
                &mut self.demands,
                demands.chain(plan.writes.iter().map(write)).map(whole).collect(),
            );
        }
        if let Some(scale_down) = &plan.scale_down {
            let removals = scale_down.removals.iter().map(|it| {
                let sentence =
                    sentences::removal(it, plan).message.replacen("removing", "remove", 1);
                (format!("remove node {} of {}", it.node.name, it.group), sentence)
            });
            let replacements = scale_down.replacements.iter().map(|it| {
                let sentence = sentences::replacement(it, plan).message;
                whole(sentence.replacen("replacing", "replace", 1))
            });
            log_new(&mut self.removals, removals.chain(replacements).collect());
        }
    }

    pub(crate) fn pass(&mut self, pass: &bellows_descheduler::Descheduling) {
        let evictions =
            pass.evictions.iter().map(|it| format!("evict pod {} for {}", it.pod, it.plugin));
        log_new(&mut self.evictions, evictions.map(whole).collect());
    }
}

/// The message is left out, since it may name a time and would then be logged again and again.
fn demand(DemandReport { object, state, .. }: &DemandReport) -> Option<String> {
    match state {
        DemandState::HasRoom => Some(format!("keep room for {object}")),
        DemandState::NoRoom => Some(format!("find too little room for {object}")),
        DemandState::Invalid => Some(format!("refuse {object} as invalid")),
        _ => None,
    }
}

fn write((object, write): &(Meta, Write)) -> String {
    match write {
        Write::Status(status) => {
            let condition =
                |it: &Value| Some(format!("{}={}", it["type"].as_str()?, it["status"].as_str()?));
            let conditions: Vec<_> =
                items(&status["conditions"]).iter().filter_map(condition).collect();
            format!("write the status of {object} ({})", conditions.join(", "))
        }
        Write::Delete => format!("delete {object}"),
        Write::PodTemplate { name, .. } => format!("write PodTemplate {name} for {object}"),
    }
}

fn whole(sentence: String) -> (String, String) {
    (sentence.clone(), sentence)
}

fn log_new(known: &mut Decisions, decisions: Decisions) {
    for (_, sentence) in decisions.iter().filter(|(it, _)| !known.contains_key(*it)) {
        tracing::info!("dry run: would {sentence}");
    }
    for short in known.keys().filter(|it| !decisions.contains_key(*it)) {
        tracing::info!("dry run: would no longer {short}");
    }
    *known = decisions;
}
