//! The HTTP client under both generations of the SDK.

use std::time::Duration;

use bellows_core::provider::ProviderError;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, StatusCode, redirect};
use serde::de::DeserializeOwned;
use url::Url;

use super::ArmError;

/// The limit on one request, and on getting a token.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// A client that talks to one server only. No link or redirect takes a secret elsewhere.
#[derive(Debug, Clone)]
pub struct Server {
    client: reqwest::Client,
    pub url: Url,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Server {
    pub fn new(url: &Url, user_agent: &str) -> Result<Self, ProviderError> {
        // It fails only if one is installed already.
        #[expect(deprecated, reason = "ring is the one TLS backend of this workspace")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .timeout(TIMEOUT)
            .redirect(redirect::Policy::none())
            // The HTTP/2 library traces what it encodes.
            .http1_only()
            .user_agent(user_agent);
        // Plain HTTP is the metadata service, which no proxy may see. It needs no trust store.
        if url.scheme() == "http" {
            builder = builder.no_proxy().tls_certs_only([]);
        }
        let client = builder.build().map_err(|error| {
            let why = ArmError::unavailable(&error).message;
            ProviderError::config(format!("making an HTTP client for Azure: {why}"))
        })?;
        Ok(Self { client, url: url.clone() })
    }

    /// A request for the link's path and query, on this server whatever host the link names.
    pub fn request(&self, method: Method, link: &Url) -> RequestBuilder {
        let mut url = self.url.clone();
        url.set_path(link.path());
        url.set_query(link.query());
        self.client.request(method, url)
    }
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        Ok(Self { status, headers, body: response.bytes().await?.into() })
    }

    pub fn successful(self) -> Result<Self, ArmError> {
        if self.status.is_success() {
            Ok(self)
        } else {
            Err(ArmError::from_reply(self.status, &self.body))
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.header("retry-after")?.trim().parse().ok().map(Duration::from_secs)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ArmError> {
        serde_json::from_slice(&self.body).map_err(|error| ArmError::unavailable(&error))
    }
}
