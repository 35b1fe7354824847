//! Serves the page and its status. No request changes anything or waits for a plan.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::uri::Authority;
use http::{HeaderValue, StatusCode, header};

use super::board::Board;
use super::options::Options;
use super::page;
use crate::commands::{tell, warn};
use crate::server::Address;

const HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];
const UNKNOWN_HOST: &str = "bellows ui does not answer to this host name. \
    Use localhost or an IP address, or start it with --allowed-host=NAME.\n";

struct Guard {
    allowed_hosts: Vec<String>,
    policy: HeaderValue,
}

pub fn listen(address: &Address) -> Result<TcpListener> {
    address
        .bind()
        .with_context(|| format!("cannot listen on {address}, so choose another --listen"))
}

/// Serves from a thread of its own, for as long as the process runs.
pub fn start(listener: TcpListener, options: &Options, board: Arc<Board>) -> Result<()> {
    let guard = Guard {
        allowed_hosts: [&options.allowed_hosts[..], &[options.listen.host().to_owned()]].concat(),
        policy: format!("{}; frame-ancestors 'none'", page::shell().policy()).try_into()?,
    };
    let routes = Router::new()
        .route("/", get(async |State(board): State<Arc<Board>>| Html(board.page())))
        .route("/status", get(async |State(board): State<Arc<Board>>| Json(board.status())))
        .layer(middleware::from_fn_with_state(Arc::new(guard), guarded))
        .with_state(board);
    let address = listener.local_addr()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _runtime = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, routes).into_future()));
    announce(address);
    Ok(())
}

fn announce(mut address: SocketAddr) {
    if !address.ip().to_canonical().is_loopback() {
        warn(format!(
            "the page has no login, so whoever can reach {address} sees the cluster's names, \
             labels and costs; leave out --listen to keep it to this machine"
        ));
    }
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    tell(&format!("The page is at http://{address}/ until you press Ctrl-C."));
}

async fn guarded(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|it| it.to_str().ok());
    let mut response = match host.is_some_and(|host| guard.allows(host)) {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, UNKNOWN_HOST).into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, guard.policy.clone());
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Guard {
    /// Another site can point its own name at this port and then read the page (DNS rebinding).
    /// It cannot do so with an IP address or with localhost.
    fn allows(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let mut names = self.allowed_hosts.iter().map(String::as_str).chain(["localhost"]);
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || names.any(|it| it.eq_ignore_ascii_case(name))
    }
}
