//! The connection to an extender. Its TLS settings are those of a Kubernetes client, so kube makes it.

use std::error::Error;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bellows_scheduling::{ExtenderConfig, ExtenderTls};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::Config;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::{Position, Url};

use crate::decode::JSON;

/// A reply holds the nodes of its request, and a message for each.
const REPLY_ALLOWANCE: usize = 16 << 20;

pub(super) struct Transport {
    client: kube::Client,
    /// The scheme, host and port. The rest of a URL may be secret.
    pub address: String,
    path: String,
}

impl Transport {
    pub fn new(extender: &ExtenderConfig) -> Result<Self, String> {
        let url = format!("{}/{}", extender.url_prefix.trim_end_matches('/'), extender.filter_verb);
        let url = (Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https")))
            .ok_or("an extender's urlPrefix is not an http or https URL")?;
        let address = url.origin().ascii_serialization();
        let client = client(&url, &address, extender)
            .map_err(|why| format!("the extender at {address} cannot be called: {why}"))?;
        Ok(Self {
            client,
            address,
            path: url[Position::BeforePath..Position::AfterQuery].to_owned(),
        })
    }

    /// The body of a successful reply, or what completes "the extender ...".
    pub async fn post(&self, body: Vec<u8>) -> Result<Bytes, String> {
        let limit = 2 * body.len() + REPLY_ALLOWANCE;
        let request = Request::post(&self.path).header(CONTENT_TYPE, JSON).body(body.into());
        let request = request.map_err(|error| unanswered(&error))?;
        let response = self.client.send(request).await.map_err(|error| unanswered(&error))?;
        if response.status() != StatusCode::OK {
            return Err(format!("answered {}", response.status()));
        }
        let body = Limited::new(response.into_body(), limit).collect().await;
        Ok(body.map_err(|error| unanswered(&*error))?.to_bytes())
    }
}

fn unanswered(error: &dyn Error) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last();
    format!("did not answer: {}", root.unwrap_or(error))
}

fn client(url: &Url, address: &str, extender: &ExtenderConfig) -> Result<kube::Client, String> {
    let mut config = Config::new(address.parse().map_err(|_| "its host is not valid")?);
    config.default_retry = false;
    if !url.username().is_empty() {
        let decode =
            |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        config.auth_info.username = Some(decode(url.username()));
        config.auth_info.password = Some(decode(url.password().unwrap_or_default()).into());
    }
    if url.scheme() == "https" {
        secure(&mut config, &extender.tls.clone().unwrap_or_default(), extender.enable_https)?;
    }
    // Without this kube would look for the system's roots, which a small image lacks.
    if url.scheme() == "http" || config.accept_invalid_certs {
        config.root_cert = Some(Vec::new());
    }
    kube::Client::try_from(config).map_err(|error| format!("{error}; check its tlsConfig"))
}

fn secure(config: &mut Config, tls: &ExtenderTls, enable_https: bool) -> Result<(), String> {
    let authority = pem(&tls.ca_data, &tls.ca_file)?;
    // As in the scheduler, enableHTTPS without an authority means that nothing is verified.
    config.accept_invalid_certs = tls.insecure || (enable_https && authority.is_none());
    config.tls_server_name = Some(tls.server_name.clone()).filter(|name| !name.is_empty());
    if let Some(authority) = authority {
        let roots = CertificateDer::pem_slice_iter(&authority).map(|it| it.map(|it| it.to_vec()));
        let roots: Result<_, _> = roots.collect();
        config.root_cert = Some(roots.map_err(|_| "the authority in its tlsConfig is not PEM")?);
    }
    let encode = |pem: Vec<u8>| STANDARD.encode(pem);
    config.auth_info.client_certificate_data = pem(&tls.cert_data, &tls.cert_file)?.map(encode);
    config.auth_info.client_key_data =
        pem(&tls.key_data, &tls.key_file)?.map(|it| encode(it).into());
    Ok(())
}

fn pem(data: &str, file: &str) -> Result<Option<Vec<u8>>, String> {
    match (data, file) {
        ("", "") => Ok(None),
        ("", file) => std::fs::read(file).map(Some).map_err(|error| {
            format!("cannot read {file}: {error}; mount it at the path that the scheduler uses")
        }),
        (data, _) => STANDARD
            .decode(data.replace(['\r', '\n'], ""))
            .map(Some)
            .map_err(|_| "the data in its tlsConfig is not base64".to_owned()),
    }
}
