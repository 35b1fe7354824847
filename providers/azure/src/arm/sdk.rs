//! Has `azure_mgmt_compute` write each request, and keeps everything else from it.
//!
//! Its `azure_core` 0.21 logs every request's `Authorization` header (RUSTSEC-2026-0275), so it is
//! only ever given a placeholder token. It also repeats writes, never polls, and rejects replies
//! with values that it does not know. So its transport hands the finished request back, to be
//! signed and sent below all of that.

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use azure_core_legacy::auth::{AccessToken, TokenCredential};
use azure_core_legacy::error::{Error, ErrorKind};
use azure_core_legacy::headers::{AUTHORIZATION, USER_AGENT};
use azure_core_legacy::{
    Body, ClientOptions, HttpClient, Request, Response, RetryOptions, TransportOptions,
};
use azure_mgmt_compute::Client;
use reqwest::{Method, RequestBuilder};

use super::ArmError;
use super::http::Server;

pub fn client(server: &Server) -> Client {
    let transport = TransportOptions::new(Arc::new(HandBack));
    let options = ClientOptions::new(transport).retry(RetryOptions::none());
    Client::new(server.url.clone(), Arc::new(Placeholder), Vec::new(), options)
}

/// The request behind the outcome of a call on [`client`], without a token.
pub fn request<T>(
    server: &Server,
    outcome: Option<azure_core_legacy::Result<T>>,
) -> Result<RequestBuilder, ArmError> {
    let unusable = || ArmError::unavailable(&std::io::Error::other("the SDK wrote no request"));
    let error = outcome.and_then(Result::err).ok_or_else(unusable)?;
    let Some(Written(written)) = error.downcast_ref() else {
        return Err(ArmError::unavailable(&error));
    };
    let method =
        Method::from_bytes(written.method().as_ref().as_bytes()).map_err(|_| unusable())?;
    let Body::Bytes(body) = written.body() else { return Err(unusable()) };
    let mut request = server.request(method, written.url()).body(body.clone());
    for (name, value) in written.headers().iter() {
        if ![AUTHORIZATION, USER_AGENT].contains(name) {
            request = request.header(name.as_str(), value.as_str());
        }
    }
    Ok(request)
}

#[derive(Debug)]
struct Placeholder;

#[async_trait]
impl TokenCredential for Placeholder {
    async fn get_token(&self, _scopes: &[&str]) -> azure_core_legacy::Result<AccessToken> {
        Ok(AccessToken::new("placeholder", SystemTime::UNIX_EPOCH.into()))
    }

    async fn clear_cache(&self) -> azure_core_legacy::Result<()> {
        Ok(())
    }
}

#[derive(Debug)]
struct HandBack;

/// A request on its way back up. Only an error passes through the SDK untouched.
#[derive(Debug, thiserror::Error)]
#[error("the request is ready to send")]
struct Written(Request);

#[async_trait]
impl HttpClient for HandBack {
    async fn execute_request(&self, request: &Request) -> azure_core_legacy::Result<Response> {
        Err(Error::new(ErrorKind::Other, Written(request.clone())))
    }
}
