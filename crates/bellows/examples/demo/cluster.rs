//! The demo's cluster. The tests run the manual's examples on the same one.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bellows_testkit::objects::{self, With};
use bellows_testkit::{ControlPlane, Process, installed, wait_until};
use serde_json::json;

const FLAGS: [&str; 5] = [
    "--cloud-provider=kwok",
    "--scan-interval=2s",
    "--scale-down-unneeded-time=20s",
    "--scale-down-delay-after-add=20s",
    "--unremovable-node-recheck-timeout=10s",
];

/// Bellows on a local control plane, with two kwok groups and the Deployment `web`.
pub struct Demo {
    pub bellows: Process,
    pub plane: ControlPlane,
    binary: PathBuf,
}

impl Demo {
    /// Returns once `web` runs on the first node.
    pub async fn start(binary: &Path) -> Result<Self> {
        let plane = ControlPlane::start_cluster().await?;
        let api = plane.api();
        let samples = [("small", "2", "8Gi"), ("large", "8", "32Gi")].map(|(pool, cpu, memory)| {
            objects::node(pool, cpu, memory).with(json!({"metadata": {"labels": {"pool": pool}}}))
        });
        for map in objects::kwok_settings("pool", &samples) {
            api.create(&map).await?;
        }
        api.create(&objects::deployment("web", 3, "500m", "512Mi")).await?;
        let mut command = plane.bellows_from(binary, plane.kubeconfig());
        let mut bellows = plane.spawn("bellows", command.args(FLAGS))?;
        wait_until("web to run", async || {
            bellows.ensure_running()?;
            Ok(api.list("/api/v1/pods?fieldSelector=status.phase=Running").await?.len() == 3)
        })
        .await?;
        Ok(Self { bellows, plane, binary: binary.to_owned() })
    }

    /// Writes `env` into an absolute `folder`, and returns its path. A shell that sources that file
    /// talks to this cluster, and has `bellows` and `kubectl`.
    pub fn write_env(&self, folder: &Path) -> Result<PathBuf> {
        let bin = folder.join("bin");
        if bin.exists() {
            std::fs::remove_dir_all(&bin)?;
        }
        std::fs::create_dir_all(&bin)?;
        symlink(&self.binary, bin.join("bellows"))?;
        symlink(&self.binary, bin.join("kubectl-bellows"))?;
        symlink(installed("BELLOWS_KUBECTL")?, bin.join("kubectl"))?;
        let (bin, kubeconfig) = (quoted(&bin)?, quoted(self.plane.kubeconfig())?);
        let env = folder.join("env");
        std::fs::write(&env, format!("export KUBECONFIG={kubeconfig}\nexport PATH={bin}:$PATH\n"))?;
        Ok(env)
    }
}

/// A path as one word of a shell.
pub fn quoted(path: &Path) -> Result<String> {
    let text = path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?;
    Ok(shlex::try_quote(text)?.into_owned())
}
