//! What becomes of a node, and all that keeps it.

use bellows_planner::{NodeDiagnosis, NotWorthReplacing, UnremovableReason};
use bellows_scheduling::NodeId;

use super::{Blocker, Explainer, Explanation, quantities};
use crate::report::KeptReason;
use crate::report::obstacles::describe;
use crate::report::remedies::remedy;

impl Explainer<'_> {
    /// Explains a node.
    pub fn node(&self, id: NodeId) -> Explanation {
        let name = &self.snapshot.node(id).name;
        let about = |reason: &str, message: String| Explanation {
            command: self.command_of(name),
            requests: quantities(self.snapshot.requested(id)),
            ..self.about(format!("node/{name}"), reason, message)
        };
        if let Some(removal) = self.removals.get(name.as_str()) {
            return about("Removed", format!("is removed: {}", removal.describe()));
        }
        if let Some(swap) = self.replacements.get(name.as_str()) {
            return about("Replaced", format!("is replaced {}", swap.describe()));
        }
        let Some(diagnosis) = self.diagnosis.nodes.get(name) else {
            return about("NotExamined", "was not examined".into());
        };
        let mut blockers: Vec<_> =
            diagnosis.blockers.iter().map(|it| Blocker::new(it, diagnosis)).collect();
        let mut not_replaced = diagnosis.not_replaced.as_ref().map(ToString::to_string);
        let (Some(first), Some(why)) = (blockers.first_mut(), diagnosis.blockers.first()) else {
            return about("NotExamined", "was not examined".into());
        };
        let is_replaceable = matches!(
            why,
            UnremovableReason::ReplaceableUntil(_) | UnremovableReason::ReplacementWaits(_)
        );
        if is_replaceable && diagnosis.not_replaced == Some(NotWorthReplacing::Unconfirmed) {
            // No wait will change that.
            let (reason, message) =
                (KeptReason("NoPlace"), not_replaced.take().unwrap_or_default());
            *first = Blocker {
                reason,
                message,
                pod: None,
                details: Vec::new(),
                until: None,
                remedy: None,
            };
        }
        let verb = match why {
            UnremovableReason::Leaving => "is leaving",
            _ if self.commands.contains_key(name.as_str()) => "stays for now",
            _ if why.is_unneeded() => "is unneeded, but stays",
            _ => "stays",
        };
        let explanation = about(first.reason.0, format!("{verb}: {}", first.message));
        let (remedy, partial) = (first.remedy.clone(), diagnosis.is_partial);
        Explanation { remedy, blockers, not_replaced, partial, ..explanation }
    }
}

impl Blocker {
    pub(super) fn new(why: &UnremovableReason, diagnosis: &NodeDiagnosis) -> Self {
        Self {
            reason: why.into(),
            message: why.to_string(),
            pod: why.pod().map(ToString::to_string),
            details: details(why, diagnosis),
            until: why.until().map(|it| it.to_string()),
            remedy: remedy(why),
        }
    }
}

fn details(why: &UnremovableReason, diagnosis: &NodeDiagnosis) -> Vec<String> {
    let UnremovableReason::NoPlace(pod) = why else { return Vec::new() };
    let line = match diagnosis.nearest.get(&pod.uid) {
        None if diagnosis.is_partial => return Vec::new(),
        None => "there is room for it, but that is needed to remove other nodes first".to_owned(),
        Some(None) => "no other node is ready to take pods".to_owned(),
        Some(Some(fit)) if fit.mismatches.is_empty() => format!(
            "{} has room, but the pod may not get it: smaller pods may land first, an extender may \
             refuse, or it may tolerate the drain's taint and come back",
            fit.node.name
        ),
        Some(Some(fit)) => {
            let first = format!("the nearest miss is node {}", fit.node.name);
            let rest = fit.mismatches.iter().map(|it| describe(it, &fit.node, &fit.node.name));
            return [first].into_iter().chain(rest).collect();
        }
    };
    vec![line]
}
