//! Plain HTTP: `/metrics` and `/health-check`.

use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::sync::Arc;
use std::time::Instant;
use std::{fmt, io};

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;

use crate::flags::{Kind, Value};
use crate::health::Health;
use crate::metrics::Metrics;
use crate::process::Process;

/// Where to listen, as Go writes it: with no host, that is every address.
#[derive(Debug, Clone, Default)]
pub struct Address {
    host: String,
    port: u16,
}

impl Value for Address {
    const KIND: Kind = Kind::Text;

    fn read(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = parts.ok_or_else(|| format!("{text:?} is not HOST:PORT or :PORT"))?;
        Ok(Self { host: host.to_owned(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl Address {
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The listener is ready to be handed to Tokio.
    pub fn bind(&self) -> io::Result<TcpListener> {
        let listener = match self.host.trim_matches(['[', ']']) {
            "" => TcpListener::bind((Ipv6Addr::UNSPECIFIED, self.port))
                .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, self.port)))?,
            host => TcpListener::bind((host, self.port))?,
        };
        listener.set_nonblocking(true)?;
        Ok(listener)
    }
}

pub fn routes(metrics: Arc<Metrics>, health: Arc<Health>) -> Router {
    let metrics = async move || match metrics.render() {
        Ok(text) => Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    };
    let health = async move || match health.verdict(Instant::now()) {
        Ok(()) => (StatusCode::OK, "OK".to_owned()),
        Err(why) => (StatusCode::INTERNAL_SERVER_ERROR, format!("Error: {why}")),
    };
    Router::new().route("/metrics", get(metrics)).route("/health-check", get(health))
}

/// Serves from the background thread, for as long as the process runs.
pub fn serve(process: &Process, address: &Address, routes: Router) -> Result<()> {
    let _runtime = process.background.enter();
    let listener = address
        .bind()
        .and_then(tokio::net::TcpListener::from_std)
        .with_context(|| format!("cannot listen on {address}, so choose another --address"))?;
    tracing::info!("serving HTTP on {}", listener.local_addr()?);
    process.background.spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
