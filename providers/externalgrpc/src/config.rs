//! The file that `--cloud-config` names.

use std::path::Path;
use std::time::Duration;

use bellows_core::duration;
use bellows_core::provider::{ProviderError, ProviderSettings};
use bellows_files::{Document, Error, read_named_file};
use http::uri::Authority;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

const EXPECTED: &str = "expected a YAML map with `address: HOST:PORT`";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// A field, and what is wrong with it.
type Fault = (&'static str, String);

/// Go matches keys in any case, so the likely spellings are taken too.
#[derive(Default, Deserialize)]
struct File {
    #[serde(alias = "Address")]
    address: Option<String>,
    #[serde(alias = "Cert")]
    cert: Option<String>,
    #[serde(alias = "Key")]
    key: Option<String>,
    #[serde(alias = "Cacert", alias = "caCert", alias = "CaCert", alias = "CACert")]
    cacert: Option<String>,
    grpc_timeout: Option<String>,
}

/// Where the server is, and how long to wait for it.
pub struct Config {
    pub endpoint: Endpoint,
    pub timeout: Duration,
}

impl Config {
    pub fn load(settings: &ProviderSettings) -> Result<Self, ProviderError> {
        let path = settings.cloud_config.as_deref().ok_or_else(|| {
            ProviderError::config(
                "externalgrpc needs --cloud-config: a YAML file with `address: HOST:PORT`",
            )
        })?;
        Self::read(path).map_err(|error| ProviderError::config(format!("--cloud-config {error}")))
    }

    fn read(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let text = read_named_file(path)?;
        let document = Document::parse(&name, &text).map_err(|error| Error {
            message: format!("{}; {EXPECTED}", error.message),
            ..error
        })?;
        // An error of type would quote the file, which by mistake may be one that holds a key.
        if document.root().entries().is_empty() {
            return Err(document.error("", EXPECTED));
        }
        let file: File = document.pick("")?.unwrap_or_default();
        Self::new(&file).map_err(|(field, problem)| document.error(field, problem))
    }

    fn new(file: &File) -> Result<Self, Fault> {
        let timeout = match given(&file.grpc_timeout).map(duration::parse) {
            None => DEFAULT_TIMEOUT,
            Some(Ok(Duration::ZERO)) => return Err(("grpc_timeout", "must be above 0".to_owned())),
            Some(parsed) => parsed.map_err(|error| ("grpc_timeout", error.to_string()))?,
        };
        // Connecting gives up before the call does, so that a write is known not to have been sent.
        let endpoint = file.endpoint()?.connect_timeout(timeout / 2);
        Ok(Self { endpoint, timeout })
    }
}

impl File {
    fn endpoint(&self) -> Result<Endpoint, Fault> {
        let address =
            given(&self.address).ok_or_else(|| ("address", format!("is missing; {EXPECTED}")))?;
        if let Some(path) = socket_path(address) {
            if given(&self.cert).is_some() {
                return Err(("cert", "cannot be used with a Unix socket: remove it".to_owned()));
            }
            return Endpoint::from_shared(format!("unix://{path}"))
                .map_err(|error| ("address", error.to_string()));
        }
        let authority = authority(address)?;
        let tls = self.tls(authority.host())?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let endpoint = Endpoint::from_shared(format!("{scheme}://{authority}"))
            .map_err(|error| ("address", error.to_string()))?;
        let Some(tls) = tls else { return Ok(endpoint) };
        endpoint.tls_config(tls).map_err(|error| {
            let cause = crate::cause::root_cause(&error);
            ("cert", format!("cannot be used with this key and cacert: {cause}"))
        })
    }

    fn tls(&self, host: &str) -> Result<Option<ClientTlsConfig>, Fault> {
        if given(&self.cert).is_none() {
            if given(&self.key).or(given(&self.cacert)).is_some() {
                tracing::warn!(
                    "the connection to the gRPC server is plaintext: for TLS, set cert, key and cacert in --cloud-config"
                );
            }
            return Ok(None);
        }
        let cert = read_pem::<CertificateDer>("cert", &self.cert, "certificate")?;
        let key = read_pem::<PrivateKeyDer>("key", &self.key, "private key")?;
        let authority = read_pem::<CertificateDer>("cacert", &self.cacert, "certificate")?;
        let tls = ClientTlsConfig::new()
            .domain_name(host.trim_matches(['[', ']']))
            .identity(Identity::from_pem(cert, key))
            .ca_certificate(Certificate::from_pem(authority));
        Ok(Some(tls))
    }
}

/// The Unix socket that one of gRPC's target names stands for. An abstract one begins with a NUL.
fn socket_path(address: &str) -> Option<String> {
    match address.split_once(':').filter(|(_, rest)| !rest.is_empty())? {
        ("unix", path) => Some(path.strip_prefix("//").unwrap_or(path).to_owned()),
        ("unix-abstract", name) => Some(format!("\0{name}")),
        _ => None,
    }
}

fn authority(address: &str) -> Result<Authority, Fault> {
    let target = address.strip_prefix("dns:///");
    let address = target.unwrap_or(address);
    let host = if address.starts_with(':') { "localhost" } else { "" };
    let port = if target.is_some() && !address.contains(':') { ":443" } else { "" };
    let authority = format!("{host}{address}{port}").parse::<Authority>().ok();
    authority.filter(|it| it.port_u16().is_some() && !address.contains('@')).ok_or_else(|| {
        ("address", "is not HOST:PORT, such as provider.kube-system:8086, or unix:PATH".to_owned())
    })
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

fn read_pem<T: PemObject>(
    key: &'static str,
    path: &Option<String>,
    what: &str,
) -> Result<Vec<u8>, Fault> {
    let path = given(path).ok_or_else(|| (key, "must be set, since `cert` is".to_owned()))?;
    if path.contains("-----BEGIN") {
        return Err((key, "must be the path of a file, not its contents".to_owned()));
    }
    let pem = std::fs::read(path).map_err(|error| (key, format!("{path}: {error}")))?;
    T::from_pem_slice(&pem).map_err(|_| (key, format!("{path} holds no PEM {what}")))?;
    Ok(pem)
}
