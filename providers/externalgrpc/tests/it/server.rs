//! A tonic server that hands each call to a function.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::{GroupOptions, Provider, ProviderFactory, ProviderSettings};
use bellows_provider_externalgrpc::Factory;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::transport::ServerTlsConfig;
use tonic::{Request, Response, Status};
use tower::service_fn;

use crate::fields::{Fields, Raw};

const PREFIX: &str = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/";

/// A status with this message is never sent: the call hangs instead.
pub const HANG: &str = "hang";

pub type Reply = Result<Fields, Status>;

pub struct Server {
    pub address: SocketAddr,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Server {
    pub async fn start(handler: impl Fn(&str, Fields) -> Reply + Send + Sync + 'static) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").await.unwrap(), None, handler)
    }

    pub fn on(
        listener: TcpListener,
        tls: Option<ServerTlsConfig>,
        handler: impl Fn(&str, Fields) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let handler = Arc::new(handler);
        let service = service_fn(move |request: http::Request<tonic::body::Body>| {
            let method = request.uri().path().strip_prefix(PREFIX).unwrap().to_owned();
            let handler = handler.clone();
            let unary = service_fn(move |request: Request<Fields>| {
                let reply = handler(&method, request.into_inner());
                async move {
                    if reply.as_ref().is_err_and(|status| status.message() == HANG) {
                        std::future::pending::<()>().await;
                    }
                    reply.map(Response::new)
                }
            });
            async { Ok::<_, Infallible>(tonic::server::Grpc::new(Raw).unary(unary, request).await) }
        });
        let mut builder = tonic::transport::Server::builder();
        if let Some(tls) = tls {
            builder = builder.tls_config(tls).unwrap();
        }
        let address = listener.local_addr().unwrap();
        let (stop, stopped) = oneshot::channel();
        let incoming = TcpListenerStream::new(listener);
        let serving = builder.serve_with_incoming_shutdown(service, incoming, async {
            stopped.await.ok();
        });
        Self { address, stop, task: tokio::spawn(async { serving.await.unwrap() }) }
    }

    pub async fn stop(self) {
        self.stop.send(()).unwrap();
        self.task.await.unwrap();
    }

    pub async fn provider(&self) -> Provider {
        provider(&format!("address: {}\ngrpc_timeout: 1m", self.address)).await
    }
}

/// The settings for a config file with this text, which lasts as long as the handle.
pub fn settings(config: &str) -> (ProviderSettings, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    let settings = ProviderSettings {
        cloud_config: Some(file.path().to_owned()),
        default_options: default_options(),
        ..ProviderSettings::default()
    };
    (settings, file)
}

pub fn default_options() -> GroupOptions {
    GroupOptions {
        utilization_threshold: Some(0.5),
        gpu_utilization_threshold: Some(0.25),
        unneeded_time: Some(Duration::from_millis(600_500)),
        unready_time: Some(Duration::from_secs(1200)),
        max_provision_time: Some(Duration::from_secs(900)),
        ignore_daemon_sets_utilization: Some(true),
        ..GroupOptions::default()
    }
}

pub async fn provider(config: &str) -> Provider {
    let (settings, _file) = settings(config);
    Factory.build(&settings).await.unwrap()
}
