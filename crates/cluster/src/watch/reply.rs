//! A reply that is read as it arrives.

use std::time::Duration;

use bytes::BytesMut;
use http::Method;
use http_body_util::BodyExt;
use kube::client::Body;

use crate::api::{Api, ApiError, within};
use crate::decode::Format;

pub(super) struct Reply {
    pub format: Format,
    /// What has arrived and is not yet decoded.
    pub buffer: BytesMut,
    body: Body,
    longest_silence: Duration,
}

impl Reply {
    pub async fn open(
        api: &Api,
        path: &str,
        accept: &str,
        longest_silence: Duration,
    ) -> Result<Self, ApiError> {
        let response = within(longest_silence, api.send(Method::GET, path, accept, None)).await?;
        let format = Format::of(response.headers());
        Ok(Self { format, buffer: BytesMut::new(), body: response.into_body(), longest_silence })
    }

    /// Adds to the buffer, and returns false at the end of the reply. Cancelling it loses nothing.
    pub async fn read_more(&mut self) -> Result<bool, ApiError> {
        let next = async { self.body.frame().await.transpose().map_err(ApiError::transport) };
        let Some(frame) = within(self.longest_silence, next).await? else { return Ok(false) };
        if let Some(data) = frame.data_ref() {
            self.buffer.extend_from_slice(data);
        }
        Ok(true)
    }
}
