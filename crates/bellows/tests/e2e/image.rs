//! The image of `cargo xtask image`. crane judges its format, and `unshare` stands in for a
//! container runtime: the binary sees the image's files and no others.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use bellows_testkit::objects::With;
use bellows_testkit::{ControlPlane, free_port, installed, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::chart::{self, Pod};
use crate::cluster::{Cluster, expect};

/// Gives the root in `$0` the devices that every runtime does, and runs the rest of the arguments.
const MOUNTS: &str = r#"/bin/mkdir -p "$0/dev"
for device in /dev/random /dev/urandom; do : >>"$0$device"; /bin/mount --bind $device "$0$device"; done
exec "$@""#;

struct Image {
    folder: TempDir,
    /// The `config` of the image's configuration.
    config: Value,
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn crane(folder: &Path) -> Command {
    let mut command = Command::new(installed("BELLOWS_CRANE").unwrap());
    command.env_clear().env("HOME", folder).current_dir(folder);
    command
}

fn untar(archive: &Path, folder: &Path) {
    fs::create_dir(folder).unwrap();
    output(Command::new("tar").arg("-xpf").arg(archive).arg("-C").arg(folder));
}

impl Image {
    /// Pushes it to a registry, as an OCI layout and as Docker's archive, and unpacks it from there.
    async fn pull(plane: &ControlPlane) -> Self {
        let (archive, folder) = (installed("BELLOWS_IMAGE").unwrap(), TempDir::new().unwrap());
        let (at, address) = (folder.path(), format!("127.0.0.1:{}", free_port().unwrap()));
        let mut serve = crane(at);
        let _registry = plane
            .spawn("registry", serve.args(["registry", "serve", "--address", &address]))
            .unwrap();
        let is_up = async || Ok(tokio::net::TcpStream::connect(&address).await.is_ok());
        wait_until("the registry", is_up).await.unwrap();

        let name = format!("{address}/bellows");
        untar(&archive, &at.join("layout"));
        output(crane(at).args(["push", "layout", &name]));
        output(crane(at).args(["validate", "--remote", &name]));
        output(crane(at).args(["validate", "--tarball"]).arg(&archive));
        output(crane(at).args(["export", &name, "root.tar"]));
        untar(&at.join("root.tar"), &at.join("root"));
        let mut config: Value =
            serde_json::from_str(&output(crane(at).args(["config", &name]))).unwrap();
        assert_eq!(config["os"], "linux");
        Self { config: config["config"].take(), folder }
    }

    fn root(&self) -> PathBuf {
        self.folder.path().join("root")
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
    }

    /// Runs a program of the image as its user, in its folder and with its variables.
    fn command(&self, program: &str) -> Command {
        let (user, group) = self.config["User"].as_str().unwrap().split_once(':').unwrap();
        let mut command = Command::new("/usr/bin/unshare");
        // Without root's rights, mounts and the image's user can be had only in user namespaces.
        let (as_root, identity) = match self.root().metadata().unwrap().uid() {
            0 => (None, ["--setuid", user, "--setgid", group]),
            _ => (Some("--map-root-user"), ["--map-user", user, "--map-group", group]),
        };
        command.args(as_root).args(["--mount", "/bin/sh", "-ec", MOUNTS]).arg(self.root());
        command.arg("/usr/bin/unshare").args(identity);
        let variables = self.config["Env"].as_array().unwrap().iter();
        command.env_clear().envs(variables.map(|it| it.as_str().unwrap().split_once('=').unwrap()));
        command.arg("--root").arg(self.root());
        command.args(["--wd", self.config["WorkingDir"].as_str().unwrap(), program]);
        command
    }

    /// Gives the container what a kubelet would, and returns the variables that go with that.
    async fn mount(&self, pod: &Pod, plane: &ControlPlane) -> [(&'static str, String); 2] {
        let kubeconfig = fs::read_to_string(pod.kubeconfig(plane).await).unwrap();
        let kubeconfig: Value = serde_json::from_str(&kubeconfig).unwrap();
        let cluster = &kubeconfig["clusters"][0]["cluster"];
        let authority =
            fs::read_to_string(cluster["certificate-authority"].as_str().unwrap()).unwrap();
        let token = kubeconfig["users"][0]["user"]["token"].as_str().unwrap();
        for (name, text) in [("token", token), ("ca.crt", &authority), ("namespace", "kube-system")]
        {
            self.write(&format!("var/run/secrets/kubernetes.io/serviceaccount/{name}"), text);
        }
        self.write("etc/hosts", "127.0.0.1 api.test\n");
        pod.write_files(&self.root());
        let port = cluster["server"].as_str().unwrap().rsplit_once(':').unwrap().1;
        [
            ("KUBERNETES_SERVICE_HOST", "127.0.0.1".to_owned()),
            ("KUBERNETES_SERVICE_PORT", port.to_owned()),
        ]
    }
}

#[tokio::test]
async fn the_image_scales_up_and_down_with_the_charts_arguments_and_account() {
    let cluster = Cluster::start().await;
    let (plane, image) = (&cluster.plane, Image::pull(&cluster.plane).await);
    let certificates = fs::read_to_string(image.root().join("etc/ssl/certs/ca-certificates.crt"));
    assert!(certificates.unwrap().matches("-----BEGIN CERTIFICATE-----").count() > 50);
    // Cluster Autoscaler's chart runs this path.
    assert!(output(image.command("./cluster-autoscaler").arg("providers")).contains("kwok"));

    // The window needs the image's time zones. It holds for no group of this cluster.
    let window = json!({"effect": "forbid", "groups": ["other"], "timeZone": "Europe/Paris"});
    let values = chart::kwok_values().with(json!({
        "config": {"apiVersion": "bellows/v1", "kind": "Config", "disruption": {"windows": [window]}},
    }));
    let pod = Pod::of(&chart::deploy(plane, &values).await);
    assert!(pod.spec["containers"][0]["command"].is_null(), "the chart runs the entry point");
    let mut command = image.command(image.config["Entrypoint"][0].as_str().unwrap());
    let service = image.mount(&pod, plane).await;
    command.envs(service.clone()).envs(&pod.env).args(&pod.arguments);
    // The container shares this machine's ports.
    command.arg("--address=127.0.0.1:0");
    let mut bellows = plane.spawn("bellows", &mut command).unwrap();

    // A static binary must still resolve names. The API server's certificate lacks this one.
    let mut by_name = image.command("bellows");
    by_name.arg("plan").envs(service).env("KUBERNETES_SERVICE_HOST", "api.test");
    let error = String::from_utf8(by_name.output().unwrap().stderr).unwrap();
    assert!(error.contains("certificate not valid for name"), "{error}");

    cluster.deploy_web(2, 0).await;
    cluster.wait_for_serving(&mut bellows, 2).await;
    let process = PathBuf::from(format!("/proc/{}", bellows.id()));
    let user = process.metadata().unwrap().uid();
    let mapping = fs::read_to_string(process.join("uid_map")).unwrap();
    assert!(user == 65532 || mapping.trim().starts_with("65532 "), "{user}, {mapping}");

    cluster.scale("web", 0).await;
    expect(&mut bellows, "the node to go", async || cluster.nodes().await.is_empty()).await;
    assert!(bellows.terminate().await.unwrap().success());
    assert!(!bellows.log().contains("missing right"), "{}", bellows.log());
}

#[test]
fn the_image_has_an_sbom_and_checksums() {
    let archive = installed("BELLOWS_IMAGE").unwrap();
    let mut check = Command::new("sha256sum");
    check
        .current_dir(archive.parent().unwrap())
        .arg("--check")
        .arg(archive.with_extension("sha256"));
    assert_eq!(output(&mut check).lines().count(), 2);
    let sbom = fs::read_to_string(archive.with_extension("cdx.json")).unwrap();
    assert!(sbom.contains("bellows-provider-kwok") && !sbom.contains("bellows-provider-aws"));
}
