//! Cuts a case down to what its disagreement needs.

use std::mem::discriminant;

use serde_json::Value;

use crate::case::{is_probe, name};
use crate::{Case, Disagreement, Lab, Report};

/// Each attempt starts a scheduler.
const ATTEMPTS: usize = 400;

/// Without these, an object is refused or plays another part in the case.
const ESSENTIAL: [&str; 9] = [
    "apiVersion",
    "kind",
    "name",
    "namespace",
    "image",
    "nodeName",
    "schedulerName",
    "priority",
    "key",
];

/// Drops objects, and then fields, for as long as the sides still differ in the same way on the same pod.
pub async fn shrink(lab: &mut Lab, case: &Case, disagreement: &Disagreement) -> Case {
    let objects = case.objects.clone();
    let mut shrinker = Shrinker { lab, disagreement, objects, attempts: ATTEMPTS };
    shrinker.drop_objects().await;
    shrinker.drop_fields().await;
    // A dropped field may have been the last use of an object.
    shrinker.drop_objects().await;
    Case::new(shrinker.objects)
}

struct Shrinker<'a> {
    lab: &'a mut Lab,
    disagreement: &'a Disagreement,
    objects: Vec<Value>,
    attempts: usize,
}

impl Shrinker<'_> {
    /// Takes the candidate if it still disagrees. One that the API server refuses does not.
    async fn attempt(&mut self, candidate: Vec<Value>) -> bool {
        if self.attempts == 0 || candidate == self.objects {
            return false;
        }
        self.attempts -= 1;
        let (case, mut report) = (Case::new(candidate), Report::default());
        let is_the_same = |found: &Disagreement| {
            found.pod == self.disagreement.pod
                && discriminant(&found.difference) == discriminant(&self.disagreement.difference)
        };
        let disagrees = self.lab.run(&case, &mut report).await.is_ok()
            && report.disagreements.iter().chain(&report.missed_picks).any(is_the_same);
        if disagrees {
            self.objects = case.objects;
        }
        disagrees
    }

    async fn attempt_without(&mut self, dropped: impl Fn(usize, &Value) -> bool) -> bool {
        let Disagreement { pod, node, .. } = self.disagreement;
        let disputed = |it: &Value| name(it) == pod || (it["kind"] == "Node" && name(it) == node);
        let kept =
            self.objects.iter().enumerate().filter(|(at, it)| disputed(it) || !dropped(*at, it));
        self.attempt(kept.map(|(_, object)| object.clone()).collect()).await
    }

    async fn drop_objects(&mut self) {
        self.attempt_without(|_, object| is_probe(object)).await;
        self.objects.sort_by_key(|object| object["kind"].to_string());
        let mut run = self.objects.len();
        while run > 1 {
            run = run.div_ceil(2);
            for start in (0..self.objects.len()).step_by(run).rev() {
                self.attempt_without(|at, _| (start..start + run).contains(&at)).await;
            }
        }
    }

    /// Goes from the largest fields to the smallest.
    async fn drop_fields(&mut self) {
        let mut fields: Vec<String> = (0..self.objects.len()).map(|at| format!("/{at}")).collect();
        while !fields.is_empty() {
            let mut inner = Vec::new();
            for parent in fields {
                self.drop_children(&parent).await;
                let children = children(&Value::from(self.objects.clone()), &parent);
                inner.extend(children.iter().map(|child| format!("{parent}/{}", escape(child))));
            }
            fields = inner;
        }
    }

    async fn drop_children(&mut self, parent: &str) {
        // Last first, so that dropping an item moves none that is still to be tried.
        for child in children(&Value::from(self.objects.clone()), parent).into_iter().rev() {
            let mut objects = Value::from(self.objects.clone());
            match (objects.pointer_mut(parent), child.parse()) {
                (Some(Value::Array(items)), Ok(at)) if items.len() > 1 => drop(items.remove(at)),
                (Some(Value::Object(fields)), _) if fields.len() > 1 => drop(fields.remove(&child)),
                _ => continue,
            }
            if let Value::Array(objects) = objects {
                self.attempt(objects).await;
            }
        }
    }
}

fn children(root: &Value, pointer: &str) -> Vec<String> {
    match root.pointer(pointer) {
        Some(Value::Array(items)) => (0..items.len()).map(|at| at.to_string()).collect(),
        Some(Value::Object(fields)) => {
            fields.keys().filter(|key| !ESSENTIAL.contains(&key.as_str())).cloned().collect()
        }
        _ => Vec::new(),
    }
}

fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
