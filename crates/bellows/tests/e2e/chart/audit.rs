//! The API server's record of the requests that the chart's service account makes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{NAMESPACE, RELEASE};

/// A role's resource as `kubectl` writes it, such as `jobs.batch/status`.
pub fn resource(group: &str, resource: &str) -> String {
    let (plural, subresource) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
    format!("{plural}{}{group}{subresource}", if group.is_empty() { "" } else { "." })
}

pub struct Audit {
    log: PathBuf,
    /// The length of the part that is no longer of interest.
    start: usize,
}

impl Audit {
    /// It also gives the API server's flags.
    pub fn new(folder: &Path) -> (Self, [String; 2]) {
        let (policy, log) = (folder.join("policy"), folder.join("audit"));
        let rule = json!({"level": "Metadata", "users": [format!("system:serviceaccount:{NAMESPACE}:{RELEASE}")]});
        let rules = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]});
        std::fs::write(&policy, rules.to_string()).unwrap();
        let flags = [("policy-file", &policy), ("log-path", &log)];
        let flags = flags.map(|(flag, path)| format!("--audit-{flag}={}", path.display()));
        (Self { log, start: 0 }, flags)
    }

    pub fn forget(&mut self) {
        self.start = std::fs::read(&self.log).unwrap().len();
    }

    /// The requests that were given this decision, such as `create pods/eviction`.
    pub fn requests(&self, decision: &str) -> BTreeSet<String> {
        let log = std::fs::read(&self.log).unwrap();
        let lines = log[self.start..].split(|byte| *byte == b'\n');
        let events = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        let describe = |event: Value| {
            let field = |name| event["objectRef"][name].as_str().unwrap_or_default();
            let name = format!("{}/{}", field("resource"), field("subresource"));
            let verb = event["verb"].as_str().unwrap();
            format!("{verb} {}", resource(field("apiGroup"), name.trim_end_matches('/')))
        };
        events
            .filter(|it| it["annotations"]["authorization.k8s.io/decision"] == decision)
            .map(describe)
            .collect()
    }
}
