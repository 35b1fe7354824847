//! HTTPS: `/metrics` and `/healthz`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::get;
use axum::serve::Listener;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::flags::{Kind, Value};
use crate::metrics::{self, DeschedulingMetrics};
use crate::process::Process;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);

/// The flags that say how to serve.
#[derive(Debug, Clone, Default)]
pub struct Serving {
    pub address: Option<IpAddr>,
    pub port: u16,
    pub without_metrics: bool,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub folder: PathBuf,
    pub only_tls13: bool,
    pub http2: bool,
}

impl Value for IpAddr {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| format!("{text:?} is not an IP address"))
    }
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Serving {
    /// The identity on disk, if there is meant to be one.
    fn stored_identity(&self) -> Result<Option<Identity>> {
        let in_folder = (self.folder.join("apiserver.crt"), self.folder.join("apiserver.key"));
        let (certificate, key) = match self.certificate.clone().zip(self.key.clone()) {
            Some(named) => named,
            None if in_folder.0.exists() => in_folder,
            None => return Ok(None),
        };
        let chain = CertificateDer::pem_file_iter(&certificate).and_then(Iterator::collect);
        let chain = chain.with_context(|| format!("cannot read {certificate:?} as PEM"))?;
        // The parser's message may quote the file.
        let secret = PrivateKeyDer::from_pem_file(&key).ok();
        Ok(Some((chain, secret.with_context(|| format!("cannot read a key in PEM from {key:?}"))?)))
    }

    fn acceptor(&self, (chain, key): Identity) -> Result<TlsAcceptor> {
        let versions =
            if self.only_tls13 { &[&rustls::version::TLS13] } else { rustls::ALL_VERSIONS };
        let backend = CryptoProvider::get_default().context("no TLS backend is installed")?;
        let mut config = ServerConfig::builder_with_provider(backend.clone())
            .with_protocol_versions(versions)?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .context("the certificate and key to serve with do not work together")?;
        config.alpn_protocols.extend(self.http2.then(|| b"h2".to_vec()));
        config.alpn_protocols.push(b"http/1.1".to_vec());
        Ok(Arc::new(config).into())
    }

    fn bind(&self) -> std::io::Result<tokio::net::TcpListener> {
        let listener = match self.address.filter(|address| !address.is_unspecified()) {
            Some(address) => TcpListener::bind((address, self.port))?,
            None => TcpListener::bind((Ipv6Addr::UNSPECIFIED, self.port))
                .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, self.port)))?,
        };
        listener.set_nonblocking(true)?;
        listener.try_into()
    }
}

fn self_signed() -> Result<Identity> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    Ok((
        vec![made.cert.der().clone()],
        PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into()),
    ))
}

/// Serves from the background thread, for as long as the process runs.
pub fn serve(
    process: &Process,
    serving: &Serving,
    metrics: Arc<DeschedulingMetrics>,
) -> Result<()> {
    if serving.port == 0 {
        return Ok(());
    }
    let mut routes = Router::new().route("/healthz", get(async || "ok"));
    if !serving.without_metrics {
        let render = async move || {
            let page = metrics.render().and_then(|own| Ok(own + &metrics::process::render()?));
            let page = page.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
            page.map(|text| ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
        };
        routes = routes.route("/metrics", get(render));
    }
    let mut acceptor =
        serving.acceptor(serving.stored_identity()?.map_or_else(self_signed, Ok)?)?;
    let _runtime = process.background.enter();
    let mut listener = serving.bind().with_context(|| {
        format!("cannot listen on port {}; choose another --secure-port, or 0", serving.port)
    })?;
    tracing::info!("serving HTTPS on {}", listener.local_addr()?);
    let serving = serving.clone();
    process.background.spawn(async move {
        loop {
            let (stream, _) = Listener::accept(&mut listener).await;
            // Certificates are rotated on disk. One that is half written leaves the last in use.
            if let Ok(Some(identity)) = serving.stored_identity() {
                acceptor = serving.acceptor(identity).unwrap_or(acceptor);
            }
            tokio::spawn(converse(acceptor.clone(), stream, routes.clone(), serving.http2));
        }
    });
    Ok(())
}

async fn converse(acceptor: TlsAcceptor, stream: TcpStream, routes: Router, http2: bool) {
    let Ok(Ok(stream)) = timeout(HANDSHAKE_LIMIT, acceptor.accept(stream)).await else { return };
    let builder = Builder::new(TokioExecutor::new());
    let builder = if http2 { builder } else { builder.http1_only() };
    let service = TowerToHyperService::new(routes);
    if let Err(error) = builder.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!("an HTTPS connection broke: {error}");
    }
}
