//! Times passes of 100 profiles, each with a namespace selector of its own, over 10,000 namespaces
//! of one pod each. Run it with `cargo run --release -p bellows-descheduler --example selector_benchmark`.

use std::error::Error;
use std::time::Instant;

use bellows_core::pod::Detail;
use bellows_core::{Change, Kind, Object, Time};
use bellows_descheduler::{Descheduler, Input, Policy};
use bellows_scheduling::{Profiles, Snapshot};
use serde_json::{Value, json};

const PROFILES: usize = 100;
const NAMESPACES: usize = 10_000;
const NODES: usize = 100;

fn add(snapshot: &mut Snapshot, kind: &'static Kind, object: Value) {
    snapshot.apply(Change::Upsert(Object::from_json(kind, object, Detail::Full)));
}

fn label(snapshot: &mut Snapshot, namespace: usize, team: usize) {
    let labels = json!({"team": format!("team-{team}"), "env": "prod"});
    let metadata = json!({"name": format!("ns-{namespace}"), "labels": labels});
    add(snapshot, &Kind::NAMESPACE, json!({"metadata": metadata}));
}

fn cluster() -> Snapshot {
    let mut snapshot = Snapshot::new(Profiles::default(), Vec::new());
    for node in 0..NODES {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let node = json!({"metadata": {"name": format!("node-{node}")}, "status": status});
        add(&mut snapshot, &Kind::NODE, node);
    }
    for number in 0..NAMESPACES {
        label(&mut snapshot, number, number % PROFILES);
        let owners = json!([{"kind": "Job", "name": "job"}]);
        let pod = json!({
            "metadata": {"name": "pod", "namespace": format!("ns-{number}"), "ownerReferences": owners},
            "spec": {"nodeName": format!("node-{}", number % NODES)},
            "status": {"phase": "Failed"},
        });
        add(&mut snapshot, &Kind::POD, pod);
    }
    snapshot
}

fn policy() -> String {
    let profile = |team| {
        let selector = json!({"matchLabels": {"team": format!("team-{team}"), "env": "prod"}});
        json!({
            "name": format!("team-{team}"),
            "pluginConfig": [
                {"name": "DefaultEvictor", "args": {"namespaceLabelSelector": selector}},
                {"name": "RemoveFailedPods"},
            ],
            "plugins": {"deschedule": {"enabled": ["RemoveFailedPods"]}},
        })
    };
    let profiles: Vec<_> = (0..PROFILES).map(profile).collect();
    json!({"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": profiles})
        .to_string()
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut snapshot = cluster();
    let mut descheduler = Descheduler::new(Policy::parse("benchmark", &policy())?);
    let input = Input {
        now: Time::from_seconds(86_400),
        verdicts: &Default::default(),
        usage: &Default::default(),
        autoscaler: None,
        background_evictions: false,
    };
    let mut time = |title: &str, snapshot: &mut Snapshot| {
        let start = Instant::now();
        let evictions = descheduler.plan(snapshot, &input).evictions.len();
        println!("{title}: {:.1?}, {evictions} evictions", start.elapsed());
    };
    time("first pass, which builds the index", &mut snapshot);
    time("unchanged", &mut snapshot);
    (0..100).for_each(|namespace| label(&mut snapshot, namespace, PROFILES));
    time("100 namespaces relabelled", &mut snapshot);
    Ok(())
}
