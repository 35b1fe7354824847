//! No container runs here, so this does for the chart's pod what a kubelet would.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use bellows_testkit::{ControlPlane, Process};
use serde_json::Value;

use super::{NAMESPACE, Objects};

const BINARY: &str = env!("CARGO_BIN_EXE_bellows");

type Variables = BTreeMap<String, String>;

pub struct Pod {
    /// The Deployment's pod spec.
    pub spec: Value,
    /// As the process gets them.
    pub arguments: Vec<String>,
    /// The variables whose values the release holds.
    pub env: Variables,
    /// The text of each file that a ConfigMap provides, by its path in the container.
    files: BTreeMap<String, String>,
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// Reads `$$` and `$(NAME)` as the kubelet does.
fn expand(text: &Value, env: &Variables) -> String {
    let expand_part = |part: &str| {
        let mut pieces = part.split("$(");
        let start = pieces.next().unwrap().to_owned();
        pieces.map(|it| it.split_once(')').unwrap()).fold(start, |expanded, (name, rest)| {
            expanded + env.get(name).unwrap_or(&format!("$({name})")) + rest
        })
    };
    Vec::from_iter(text.as_str().unwrap().split("$$").map(expand_part)).join("$")
}

fn variable(objects: &Objects, variable: &Value, earlier: &Variables) -> Option<(String, String)> {
    let name = variable["name"].as_str().unwrap().to_owned();
    if variable["value"].is_string() {
        return Some((name, expand(&variable["value"], earlier)));
    }
    let source = &variable["valueFrom"]["secretKeyRef"];
    let secret = objects.named("Secret", &source["name"])?;
    let encoded = secret["data"][source["key"].as_str().unwrap()].as_str().unwrap();
    Some((name, String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()))
}

impl Pod {
    pub fn of(objects: &Objects) -> Self {
        let spec = objects.one("Deployment")["spec"]["template"]["spec"].clone();
        let container = &spec["containers"][0];
        let mut files = BTreeMap::new();
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&spec["volumes"]).find(|it| it["name"] == mount["name"]).unwrap();
            let map = objects.named("ConfigMap", &volume["configMap"]["name"]);
            for (name, text) in map.and_then(|map| map["data"].as_object()).into_iter().flatten() {
                let path = format!("{}/{name}", mount["mountPath"].as_str().unwrap());
                files.insert(path, text.as_str().unwrap().to_owned());
            }
        }
        let mut env = Variables::new();
        for it in items(&container["env"]) {
            env.extend(variable(objects, it, &env));
        }
        let arguments = items(&container["args"]).map(|it| expand(it, &env)).collect();
        Self { spec, arguments, env, files }
    }

    /// Writes the mounted files, as if `root` were the container's `/`.
    pub fn write_files(&self, root: &Path) {
        for (path, text) in &self.files {
            let path = root.join(path.trim_start_matches('/'));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
    }

    /// Gives a command the pod's variables and arguments, with its files under `root`.
    pub fn configure(&self, command: &mut Command, root: &Path) {
        self.write_files(root);
        let relocate = |word: &String| match word.split_once('=') {
            Some((flag, path)) if self.files.contains_key(path) => {
                format!("{flag}={}{path}", root.display())
            }
            _ => word.clone(),
        };
        command.envs(&self.env).args(self.arguments.iter().map(relocate));
    }

    /// A kubeconfig for the pod's service account.
    pub async fn kubeconfig(&self, plane: &ControlPlane) -> PathBuf {
        let account = self.spec["serviceAccountName"].as_str().unwrap();
        plane.kubeconfig_of(NAMESPACE, account).await.unwrap()
    }

    /// Runs the binary as the pod would.
    pub async fn start(&self, plane: &ControlPlane) -> Process {
        let mut command = plane.bellows_from(Path::new(BINARY), &self.kubeconfig(plane).await);
        self.configure(&mut command, &plane.write("root", "").unwrap().with_extension("d"));
        plane.spawn("bellows", &mut command).unwrap()
    }

    /// Runs `bellows check` on the pod's arguments, live if there is a kubeconfig. It gives the
    /// output and then the warnings, as an error if the check failed.
    pub fn check(&self, kubeconfig: Option<&Path>) -> Result<String, String> {
        let (root, mut command) = (tempfile::tempdir().unwrap(), Command::new(BINARY));
        self.configure(command.env_clear().arg("check"), root.path());
        if let Some(kubeconfig) = kubeconfig {
            command.args(["--live", "--kubeconfig"]).arg(kubeconfig);
        }
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }
}
