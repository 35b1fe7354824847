//! `kubectl bellows`, through the real kubectl.

use std::fs;
use std::process::Command;

use bellows_testkit::objects::{self, With};
use bellows_testkit::{ControlPlane, installed};
use serde_json::json;
use tempfile::TempDir;

/// A home with the plugin on its PATH, and two kubeconfigs. The current context leads nowhere.
struct Shell {
    home: TempDir,
    kubeconfigs: String,
}

impl Shell {
    fn new(plane: &ControlPlane) -> Self {
        let home = TempDir::new().unwrap();
        std::os::unix::fs::symlink(
            env!("CARGO_BIN_EXE_bellows"),
            home.path().join("kubectl-bellows"),
        )
        .unwrap();
        let other = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "other",
            "contexts": [
                {"name": "other", "context": {"cluster": "absent", "user": "test"}},
                {"name": "shop", "context": {"cluster": "test", "user": "test", "namespace": "shop"}},
            ],
        });
        fs::write(home.path().join("other"), other.to_string()).unwrap();
        Self { home, kubeconfigs: format!("missing:other:{}", plane.kubeconfig().display()) }
    }

    async fn kubectl(&self, line: &str) -> Result<String, String> {
        let mut command = Command::new(installed("BELLOWS_KUBECTL").unwrap());
        command.env_clear().current_dir(&self.home).args(line.split(' '));
        command.envs([("PATH", self.home.path()), ("HOME", self.home.path())]);
        command.env("KUBECONFIG", &self.kubeconfigs);
        let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }
}

#[tokio::test]
async fn the_plugin_follows_kubectls_files_context_and_namespace() {
    let plane = ControlPlane::start().await.unwrap();
    let (api, mut shell) = (plane.api(), Shell::new(&plane));
    api.create(&objects::node("worker", "4", "16Gi")).await.unwrap();
    for namespace in ["shop", "blog"] {
        let object =
            |kind, name| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
        api.create(&object("Namespace", namespace)).await.unwrap();
        let within = json!({"metadata": {"namespace": namespace}});
        api.create(&object("ServiceAccount", "default").with(within.clone())).await.unwrap();
        api.create(&objects::pod("web", "1", "1Gi").with(within)).await.unwrap();
    }
    let manifest = objects::pod("new", "1", "1Gi").with(json!({"metadata": {"namespace": null}}));
    fs::write(shell.home.path().join("new.json"), manifest.to_string()).unwrap();

    for (line, words) in [
        ("bellows explain pod/web --context test -n shop", "shop/web"),
        ("bellows --context=test -n blog explain pod web", "blog/web"),
        ("bellows explain pod/web --context test --namespace blog", "blog/web"),
        ("bellows explain pod/web --context shop", "shop/web"),
        ("bellows explain pod/new --context test -n blog --live -f new.json", "blog/new"),
        ("bellows replace worker --context test --dry-run", "node/worker: replacement requested"),
        ("bellows", "Usage: kubectl bellows COMMAND"),
        ("bellows --context test help plan", "Usage: bellows plan"),
    ] {
        let output = shell.kubectl(line).await.unwrap();
        assert!(output.contains(words), "{line}: {output}");
    }
    for (line, words) in [
        ("bellows plan", "absent"),
        ("bellows plan --context tset", "other, shop, test"),
        ("bellows --context test --cloud-provider=kwok", "name a command"),
    ] {
        let error = shell.kubectl(line).await.unwrap_err();
        assert!(error.contains(words), "{line}: {error}");
    }

    shell.kubeconfigs = ":missing".to_owned();
    let error = shell.kubectl("bellows plan").await.unwrap_err();
    assert!(error.contains(r#"the kubeconfig "missing""#), "{error}");

    shell.kubeconfigs.clear();
    fs::create_dir(shell.home.path().join(".kube")).unwrap();
    fs::copy(plane.kubeconfig(), shell.home.path().join(".kube/config")).unwrap();
    assert!(shell.kubectl("bellows explain node/worker").await.unwrap().contains("worker"));
}
