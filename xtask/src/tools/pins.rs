//! The version of every program that the tasks install.

use super::Tool;
use super::conda::Package;

pub const KUBERNETES_PROGRAMS: &[&str] =
    &["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

#[derive(Debug)]
pub enum Source {
    Conda(&'static [Package]),
    /// The system's version, which cannot be pinned.
    Debian {
        packages: &'static [&'static str],
        program: &'static str,
    },
    Crate(&'static str),
    Python(&'static str),
    /// One file of a Python package, of which no code is run.
    PythonFile {
        requirement: &'static str,
        path: &'static str,
    },
}

const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    programs: &["etcd"],
};

pub fn source(tool: Tool) -> Source {
    match tool {
        Tool::Kubernetes133 => Source::Conda(&[
            ETCD,
            Package {
                file: "kubernetes-server-1.33.4-hc050d84_0.conda",
                sha256: "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
                programs: KUBERNETES_PROGRAMS,
            },
        ]),
        Tool::Kubernetes134 => Source::Conda(&[
            ETCD,
            Package {
                file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
                sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
                programs: KUBERNETES_PROGRAMS,
            },
        ]),
        Tool::Helm => Source::Conda(&[Package {
            file: "kubernetes-helm-3.19.0-h519d9b9_0.conda",
            sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
            programs: &["helm"],
        }]),
        Tool::Crane => Source::Conda(&[Package {
            file: "crane-0.21.6-hfc2019e_0.conda",
            sha256: "9ea6c7b64f5599813539a0c28f8a1359efe8fc05ac32fdc30793e0d5927d6ae9",
            programs: &["crane"],
        }]),
        Tool::Kubectl => Source::Conda(&[Package {
            file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
            sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
            programs: &["kubectl"],
        }]),
        Tool::Prometheus => Source::Conda(&[Package {
            file: "prometheus-2.34.0-ha8f183a_0.tar.bz2",
            sha256: "8fa3d0b91d722c2e98ce9f74f497f9e5a7134f60cd9454766a84bd887b948954",
            programs: &["prometheus"],
        }]),
        // Debian 12 has it in the server's package.
        Tool::Promtool => {
            Source::Debian { packages: &["promtool", "prometheus"], program: "promtool" }
        }
        Tool::CargoDeny => Source::Conda(&[Package {
            file: "cargo-deny-0.19.0-hb17b654_0.conda",
            sha256: "2fde7b941f0dbffabd1bbf73bd28bc7f68b122b3aa096fb8da26feca76000ce8",
            programs: &["cargo-deny"],
        }]),
        Tool::Actionlint => Source::Conda(&[Package {
            file: "actionlint-1.7.12-h8bc977c_0.conda",
            sha256: "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
            programs: &["actionlint"],
        }]),
        Tool::Shellcheck => Source::Conda(&[Package {
            file: "shellcheck-0.11.0-ha770c72_1.conda",
            sha256: "09335c4ce927c3c47ffbe4f13c18b21cc0bf7b661dba8f7caba699f9e9f26bf3",
            programs: &["shellcheck"],
        }]),
        Tool::Deno => Source::Conda(&[Package {
            file: "deno-2.8.0-h6046fbb_0.conda",
            sha256: "5cc38f3033cf3e470f50b9e1c8233bf6cc4719502b65dcccf0bafa5be4ba5648",
            programs: &["deno"],
        }]),
        Tool::CargoHack => Source::Crate("cargo-hack@0.6.46"),
        Tool::Moto => Source::Python("moto[server]==5.2.1"),
        // It must describe the `$apiVersion` that google-cloud-compute-v1 sends.
        Tool::GceDiscovery => Source::PythonFile {
            requirement: "google-api-python-client==2.201.0",
            path: "googleapiclient/discovery_cache/documents/compute.v1.json",
        },
    }
}
