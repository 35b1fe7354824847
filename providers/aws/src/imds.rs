//! Falls back to version 1 of the instance metadata service, as Cluster Autoscaler's SDK does.
//!
//! With a hop limit of 1, a pod never gets the token that version 2 starts with. The Rust SDK then
//! gives up. So it is handed a placeholder, which is taken off the requests that it makes with it.

use aws_smithy_runtime_api::client::connector_metadata::ConnectorMetadata;
use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient,
    SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_runtime_api::http::StatusCode;

const TOKEN_HEADER: &str = "x-aws-ec2-metadata-token";
const LIFETIME_HEADER: &str = "x-aws-ec2-metadata-token-ttl-seconds";
const PLACEHOLDER: &str = "no-token";
/// The answers of a service or a proxy that has only version 1.
const NO_VERSION_2: [u16; 3] = [403, 404, 405];

pub(crate) fn with_fallback(client: SharedHttpClient) -> SharedHttpClient {
    SharedHttpClient::new(Fallback(client))
}

#[derive(Debug)]
struct Fallback<T>(T);

impl HttpClient for Fallback<SharedHttpClient> {
    fn http_connector(
        &self,
        settings: &HttpConnectorSettings,
        components: &RuntimeComponents,
    ) -> SharedHttpConnector {
        SharedHttpConnector::new(Fallback(self.0.http_connector(settings, components)))
    }

    fn connector_metadata(&self) -> Option<ConnectorMetadata> {
        self.0.connector_metadata()
    }
}

impl HttpConnector for Fallback<SharedHttpConnector> {
    fn call(&self, mut request: HttpRequest) -> HttpConnectorFuture {
        if request.headers().get(TOKEN_HEADER) == Some(PLACEHOLDER) {
            request.headers_mut().remove(TOKEN_HEADER);
        }
        let asks_for_token = request.headers().contains_key(LIFETIME_HEADER);
        let answer = self.0.call(request);
        if !asks_for_token {
            return answer;
        }
        HttpConnectorFuture::new(async move {
            match answer.await {
                Ok(reply) if !NO_VERSION_2.contains(&reply.status().as_u16()) => Ok(reply),
                failure => placeholder().map_or(failure, Ok),
            }
        })
    }
}

/// It expires at once, so that one slow answer does not keep version 2 from being tried again.
fn placeholder() -> Option<HttpResponse> {
    let mut reply = HttpResponse::new(StatusCode::try_from(200).ok()?, PLACEHOLDER.into());
    reply.headers_mut().insert(LIFETIME_HEADER, "1");
    Some(reply)
}
