//! One API server, on which case after case is put to a scheduler.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use bellows_core::Change;
use bellows_scheduling::{Profiles, Snapshot};
use bellows_testkit::objects::With;
use bellows_testkit::{ControlPlane, installed, wait_until};
use serde_json::{Value, json};

use crate::compare::compare;
use crate::generate::NAMESPACES;
use crate::recorder::{FIRST, LAST, Observed, Recorder};
use crate::store::Store;
use crate::{Case, Report, profiles};

const APISERVER_FLAGS: [&str; 4] = [
    // A scheduler that lists from the watch cache could miss the last writes.
    "--watch-cache=false",
    // Cases set priorities and overheads themselves, and no controller runs to remove finalizers.
    "--disable-admission-plugins=Priority,RuntimeClass,StorageObjectInUseProtection",
    "--enable-garbage-collector=false",
    "--service-cluster-ip-range=10.0.0.0/24",
];

/// A control plane, and the scheduler to compare with.
pub struct Lab {
    plane: ControlPlane,
    store: Store,
    scheduler: PathBuf,
    version: String,
    reader: PathBuf,
}

impl Lab {
    /// Starts the control plane in `KUBEBUILDER_ASSETS`. The scheduler is its own, unless one is given.
    pub async fn start(scheduler: Option<PathBuf>) -> Result<Self> {
        let scheduler =
            scheduler.unwrap_or(installed("KUBEBUILDER_ASSETS")?.join("kube-scheduler"));
        let output = Command::new(&scheduler).arg("--version").output();
        let output = output.with_context(|| format!("cannot run {}", scheduler.display()))?;
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        let plane = ControlPlane::start_with(&APISERVER_FLAGS.map(String::from)).await?;
        for (name, team) in NAMESPACES {
            let metadata = json!({"name": name, "labels": {"team": team}});
            plane.api().post("/api/v1/namespaces", &json!({"metadata": metadata})).await?;
        }
        let reader = reader(&plane).await?;
        let store = Store::new(plane.api().clone());
        Ok(Self { plane, store, scheduler, version, reader })
    }

    /// What the scheduler says that it is, such as `Kubernetes v1.34.3`.
    pub fn scheduler_version(&self) -> &str {
        &self.version
    }

    /// Puts a case to both sides, and adds the outcome to the report.
    pub async fn run(&mut self, case: &Case, report: &mut Report) -> Result<()> {
        let mut objects = case.objects.clone();
        objects.extend([marker(FIRST, 1_000_000), marker(LAST, -1_000_000)]);
        self.store.hold(&objects).await?;
        let (observed, snapshot) = tokio::try_join!(self.observe(), self.snapshot())?;
        compare(snapshot, &observed, report)
    }

    /// A fresh scheduler has listed everything before it tries a pod, so no informer lags another.
    async fn observe(&self) -> Result<Observed> {
        let recorder = Recorder::start().await?;
        let config = profiles::configuration().with(json!({
            "clientConnection": {"kubeconfig": self.reader, "qps": 10_000, "burst": 10_000},
            "leaderElection": {"leaderElect": false},
            "podInitialBackoffSeconds": 3600,
            "podMaxBackoffSeconds": 3600,
            "extenders": [recorder.extender()],
        }));
        let mut command = Command::new(&self.scheduler);
        command.args(["--secure-port=0", "--config"]);
        command.arg(self.plane.write("scheduler.json", &config.to_string())?);
        let mut scheduler = self.plane.spawn("kube-scheduler", &mut command)?;
        wait_until("the scheduler to try every pod", async || {
            scheduler.ensure_running()?;
            Ok(recorder.is_complete())
        })
        .await
        .inspect_err(|_| self.plane.keep_logs())?;
        Ok(recorder.finish())
    }

    async fn snapshot(&self) -> Result<Snapshot> {
        let file = ("the conformance profiles".to_owned(), profiles::configuration().to_string());
        let mut snapshot =
            Snapshot::new(Profiles::parse(&[file], &[])?.for_version(&self.version), Vec::new());
        for kind in snapshot.watches() {
            snapshot.apply(Change::ListStarted(kind));
            for object in self.store.read(kind).await? {
                snapshot.apply(Change::Upsert(object));
            }
            snapshot.apply(Change::ListEnded(kind));
        }
        Ok(snapshot)
    }
}

/// An identity that may only read, so that the scheduler cannot alter a case.
async fn reader(plane: &ControlPlane) -> Result<PathBuf> {
    let rbac = |kind: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "reader"}});
    let rule = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]});
    plane.api().create(&rbac("ClusterRole").with(json!({"rules": [rule]}))).await?;
    let binding = rbac("ClusterRoleBinding").with(json!({
        "roleRef": {"kind": "ClusterRole", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "reader"}],
    }));
    plane.api().create(&binding).await?;
    plane.service_account("default", "reader").await
}

fn marker(name: &str, priority: i32) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "default", "name": name},
        "spec": {"schedulerName": profiles::UNFILTERED, "priority": priority,
            "containers": [{"name": "main", "image": "pause"}]}})
}
