//! `bellows ui`: its data, its server, and its page in a real browser.

mod live;
mod page;
mod server;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use bellows_testkit::Process;
use bellows_testkit::objects::{self, With};
use serde_json::{Value, json};

use crate::browser::word_after;
use crate::{bellows, recorded};

const AT: &str = "--at=2030-01-31T12:00:00Z";

/// A node of 4 CPUs and 16Gi, in the group and zone that its name, `GROUP-ZONE-N`, begins with.
fn node(name: &str) -> Value {
    let mut parts = name.split('-');
    let labels = json!({"pool": parts.next(), "topology.kubernetes.io/zone": parts.next()});
    let spec = json!({"providerID": format!("test://{name}")});
    objects::node(name, "4", "16Gi").with(json!({"metadata": {"labels": labels}, "spec": spec}))
}

/// A running pod with no controller, which therefore keeps its node.
fn running(name: &str, node: &str, cpu: &str) -> Value {
    objects::pod(name, cpu, "4Gi").with(json!({
        "metadata": {"uid": name}, "spec": {"nodeName": node}, "status": {"phase": "Running"},
    }))
}

fn groups(names: &[&str]) -> Value {
    let group = |name| json!({"name": name, "labels": {"pool": name}, "price": 0.2, "max": 9000});
    let groups: Vec<_> = names.iter().map(group).collect();
    json!({"apiVersion": "bellows/v1", "kind": "NodeGroups", "nodeGroups": groups})
}

/// The status ConfigMap, whose journal has a failed purchase and then a drain of this node.
fn journal(node: &str) -> Value {
    let refusal = json!({"time": "2030-01-31T10:00:02Z", "failed": true, "message": "sold out"});
    let entries = json!([
        {"time": "2030-01-31T10:00:00Z", "kind": "ScaleUp", "message": "scaling up web", "outcome": refusal},
        {"time": "2030-01-31T11:59:50Z", "kind": "ScaleDown", "message": format!("removing {node}"), "nodes": [node]},
    ]);
    let history = json!({"version": 1, "entries": entries}).to_string();
    objects::config_map("cluster-autoscaler-status", json!({"bellows-history": history}))
        .with(json!({"metadata": {"namespace": "kube-system"}}))
}

/// A node in each state, a pod that gets a new node and some that get none.
fn cluster() -> Vec<Value> {
    let taint = json!({"key": "ToBeDeletedByClusterAutoscaler", "value": "1896091190", "effect": "NoSchedule"});
    let down = json!({"type": "Ready", "status": "False"});
    let wants_batch = json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "batch"}}}}});
    vec![
        groups(&["batch", "web"]),
        journal("web-b-1"),
        node("batch-a-1"),
        node("web-a-1"),
        node("web-a-2"),
        node("web-b-1").with(json!({"spec": {"taints": [taint]}})),
        node("web-b-2"),
        node("other-a-1"),
        node("other-a-2").with(json!({"status": {"conditions": [down]}})),
        running("cruncher", "batch-a-1", "3"),
        running("shop", "web-a-1", "3"),
        running("debug", "web-a-2", "1"),
        objects::deployment("report", 1, "2", "1Gi").with(wants_batch),
        objects::deployment("huge", 5, "64", "1Gi"),
    ]
}

/// Replaces the file in one step, so that a server never reads half of it.
fn write(folder: &Path, objects: &[Value]) -> Result<PathBuf> {
    let (draft, path) = (folder.join("draft"), folder.join("cluster.yaml"));
    std::fs::write(&draft, objects.iter().map(|it| format!("{it}\n---\n")).collect::<String>())?;
    std::fs::rename(draft, &path)?;
    Ok(path)
}

/// Runs `bellows ui` on these objects, and gives what it prints.
fn ui(folder: &Path, objects: &[Value], flags: &[&str]) -> Result<String> {
    write(folder, objects)?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_bellows"));
    let output =
        command.args(["ui", "-f=cluster.yaml", AT]).args(flags).current_dir(folder).output()?;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Serves a page on a free port, and gives its address.
async fn serve(folder: &Path, flags: &[&str]) -> Result<(Process, String)> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bellows"));
    command.env_clear().args(["ui", "--listen=127.0.0.1:0", "--refresh=1s"]).args(flags);
    let mut process = Process::spawn(command.current_dir(folder), &folder.join("ui.log"))?;
    let url = word_after(&mut process, "The page is at ").await?;
    Ok((process, url))
}

#[test]
fn the_data_is_as_recorded() -> Result<()> {
    let folder = tempfile::tempdir()?;
    recorded("ui/overview.json", &ui(folder.path(), &cluster(), &["-o", "json"])?);
    Ok(())
}

#[test]
fn bad_flags_and_files_are_refused_before_anything_is_served() {
    for (flag, fix) in [
        ("--output=yaml", "give json or a file such as report.html"),
        ("--refresh=0s", "from 1s to 24h"),
        ("--listen=8086", "is not HOST:PORT"),
        ("report.html", "unexpected argument"),
        ("--refresh=1s", "absent.yaml"),
    ] {
        let error = bellows(&["ui", "--listen=127.0.0.1:0", "-f=absent.yaml", flag]).unwrap_err();
        assert!(error.contains(fix), "{error}");
    }
}
