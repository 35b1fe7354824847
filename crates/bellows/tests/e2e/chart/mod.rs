//! The Helm chart: rendering it, installing it and running its pod.

mod audit;
#[cfg(feature = "clusterapi")]
mod clusterapi;
mod pod;
mod rights;
mod running;
mod values;

use std::process::Command;

use bellows_testkit::objects::With;
use bellows_testkit::{ControlPlane, Process, installed};
use serde_json::{Value, json};

pub use self::pod::Pod;
use crate::cluster::QUICK_SCALE_DOWN;

const RELEASE: &str = "trial";
const NAMESPACE: &str = "kube-system";
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/helm/bellows");
/// Text that YAML, a template or the kubelet would each take for something else.
const ODD: &str = "a: b # \"{{ .Release.Name }}\" $(HOME) $$ '";

/// The least that runs here. There are no replicas, since the test runs the pod itself.
pub fn kwok_values() -> Value {
    let flags = QUICK_SCALE_DOWN.iter().filter_map(|flag| flag[2..].split_once('='));
    json!({"cloudProvider": "kwok", "replicaCount": 0, "extraArgs": Value::from_iter(flags)})
}

/// The same, with a file of each kind and some awkward text.
fn values() -> Value {
    let evictor = json!({"name": "DefaultEvictor", "args": {"priorityThreshold": {"name": "system-cluster-critical"}}});
    kwok_values().with(json!({
        "extraArgs": {"expander": "priority,least-waste", "status-config-map-name": "trial-status", "cluster-name": ODD},
        "config": {"apiVersion": "bellows/v1", "kind": "Config", "prices": {"groups": {ODD: 1}}},
        "schedulerConfigs": {"stock": "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"},
        "deschedulerPolicy": {
            "apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy",
            "profiles": [{"name": "none", "pluginConfig": [evictor]}],
        },
    }))
}

/// Runs Helm on the chart, with values in YAML or JSON. It gives the output, or else the error.
fn helm(words: &[&str], values: &str) -> Result<String, String> {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("values.yaml");
    std::fs::write(&file, values).unwrap();
    let mut command = Command::new(installed("BELLOWS_HELM").unwrap());
    command.env_clear().env("HOME", home.path()).args(words);
    command.args([CHART, "--namespace", NAMESPACE, "--values"]).arg(file);
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(text(output.stdout))
    } else {
        Err(text(output.stderr) + &text(output.stdout))
    }
}

/// The objects of a release.
pub struct Objects(Vec<Value>);

impl Objects {
    fn parse(manifest: &str) -> Self {
        let documents = bellows_files::parse_objects("the manifest", manifest).unwrap();
        Self(documents.iter().map(|document| document.decode().unwrap()).collect())
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    /// The only object of this kind.
    pub fn one(&self, kind: &str) -> &Value {
        let [object] = Vec::from_iter(self.all(kind))[..] else { panic!("not just one {kind}") };
        object
    }

    fn named(&self, kind: &str, name: &Value) -> Option<&Value> {
        self.all(kind).find(|object| object["metadata"]["name"] == *name)
    }
}

/// What `helm template` makes of these values, or else its error.
pub fn render(values: impl ToString) -> Result<Objects, String> {
    helm(&["template", RELEASE], &values.to_string()).map(|manifest| Objects::parse(&manifest))
}

/// Installs or upgrades the release, with just these values.
pub async fn deploy(plane: &ControlPlane, values: &Value) -> Objects {
    let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig().display());
    let values = values.to_string();
    let words = move || helm(&["upgrade", "--install", RELEASE, "-ojson", &kubeconfig], &values);
    let release = tokio::task::spawn_blocking(words).await.unwrap().unwrap();
    Objects::parse(serde_json::from_str::<Value>(&release).unwrap()["manifest"].as_str().unwrap())
}

/// Installs the chart with more flags, and runs its pod.
pub async fn install(plane: &ControlPlane, flags: Value) -> Process {
    release(plane, json!({"extraArgs": flags})).await
}

/// Installs or upgrades the chart with more values, and runs its pod.
pub async fn release(plane: &ControlPlane, more: Value) -> Process {
    Pod::of(&deploy(plane, &values().with(more)).await).start(plane).await
}
