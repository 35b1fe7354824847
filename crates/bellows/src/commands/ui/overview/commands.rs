//! What is being added and removed, and what the plan would begin.

use std::collections::HashSet;

use bellows_core::Sym;
use bellows_descheduler::Descheduling;
use bellows_planner::{Cleanup, GroupReport, Plan, ScaleUp, Stage};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Node, NodeState};
use bellows_inspect::report::counted;

const PLANNED: &str = "Planned";

/// One step of scaling or descheduling.
#[derive(Serialize, JsonSchema)]
pub struct Command {
    /// `node/NAME`, `group/NAME` or `pod/NAMESPACE/NAME`.
    pub subject: String,
    /// `Waiting`, `Launching`, `Ready`, `Draining`, or `Planned` if this plan would begin it.
    /// More values may be added.
    pub stage: String,
    pub message: String,
}

impl Command {
    fn new(subject: String, stage: &str, message: String) -> Self {
        Self { subject, stage: stage.to_owned(), message }
    }

    /// Whether it has yet to begin.
    pub fn is_planned(&self) -> bool {
        self.stage == PLANNED
    }
}

pub fn list(plan: &Plan, pass: Option<&Descheduling>, nodes: &[Node]) -> Vec<Command> {
    let mut commands: Vec<_> = plan.groups.iter().filter_map(launch).collect();
    commands.extend(plan.scale_ups.iter().map(scale_up));
    commands.extend(plan.cleanups.iter().map(cleanup));
    commands.extend(of_nodes(plan, nodes));
    for it in pass.iter().flat_map(|pass| &pass.evictions) {
        let message = format!("evict it for the descheduler's {}: {}", it.plugin, it.reason);
        commands.push(Command::new(format!("pod/{}", it.pod), PLANNED, message));
    }
    commands.sort_by_key(|it| (it.is_planned(), it.stage == name_of(Stage::Waiting)));
    commands
}

fn launch(group: &GroupReport) -> Option<Command> {
    let message = format!("waiting for {}", counted(group.upcoming as usize, "new node"));
    let subject = format!("group/{}", group.id);
    (group.upcoming > 0).then(|| Command::new(subject, name_of(Stage::Launching), message))
}

fn scale_up(it: &ScaleUp) -> Command {
    let purpose = match (&it.pods[..], it.owners.first()) {
        ([pod], _) => format!("for {pod}"),
        ([pod, rest @ ..], _) => format!("for {pod} and {}", counted(rest.len(), "more pod")),
        (_, Some(owner)) => format!("for {} {}", owner.key.kind.name, owner.key.name),
        _ if it.for_minimum > 0 => "to reach its minimum".to_owned(),
        _ => "to replace other nodes".to_owned(),
    };
    let to = counted((it.from + it.count) as usize, "node");
    let message = format!("scale up from {} to {to} {purpose}", it.from);
    Command::new(format!("group/{}", it.group), PLANNED, message)
}

fn cleanup(it: &Cleanup) -> Command {
    let instances = counted(it.action.count() as usize, "instance");
    let message = format!("give up {instances} that will never become a node");
    Command::new(format!("group/{}", it.group), PLANNED, message)
}

fn of_nodes(plan: &Plan, nodes: &[Node]) -> Vec<Command> {
    let Some(scale_down) = &plan.scale_down else { return Vec::new() };
    let removed = scale_down.removals.iter().map(|it| &it.node);
    let replaced = scale_down.replacements.iter().flat_map(|it| &it.nodes);
    let planned: HashSet<&str> = removed.chain(replaced).map(|it| it.name.as_str()).collect();
    let mut begun: Vec<_> = scale_down.commands.iter().collect();
    begun.retain(|it| !planned.contains(it.node.name.as_str()));
    begun.sort_by_key(|it| &it.node.name);
    let told: HashSet<_> = begun.iter().map(|it| Sym::as_str(&it.node.name)).collect();
    let others =
        nodes.iter().filter(|it| it.state == NodeState::Leaving && !told.contains(&*it.name));
    let others = others.map(|it| {
        let stage = if planned.contains(&*it.name) { PLANNED } else { name_of(Stage::Draining) };
        Command::new(format!("node/{}", it.name), stage, it.message.clone())
    });
    let begun = begun.iter().map(|it| {
        Command::new(format!("node/{}", it.node.name), name_of(it.stage), it.to_string())
    });
    begun.chain(others).collect()
}

fn name_of(stage: Stage) -> &'static str {
    match stage {
        Stage::Waiting => "Waiting",
        Stage::Launching => "Launching",
        Stage::Ready => "Ready",
        Stage::Draining => "Draining",
    }
}
