//! Writes Kubernetes' protobuf, by way of prost and not of the code under test.

use bellows_core::api;
use prost::Message;
use prost::encoding::bytes;
use serde_json::Value;

pub fn field(number: u32, content: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes::encode(number, &content.to_vec(), &mut encoded);
    encoded
}

pub fn pod(json: &Value) -> Vec<u8> {
    serde_json::from_value::<api::Pod>(json.clone()).expect("a readable pod").encode_to_vec()
}

fn envelope(message: &[u8]) -> Vec<u8> {
    [b"k8s\0".to_vec(), field(1, &field(1, b"v1")), field(2, message), field(3, b"")].concat()
}

pub fn list(version: &str, items: &[Vec<u8>]) -> Vec<u8> {
    let items = items.iter().flat_map(|item| field(2, item));
    envelope(&field(1, &field(2, version.as_bytes())).into_iter().chain(items).collect::<Vec<_>>())
}

pub fn frame(event: &str, message: &[u8]) -> Vec<u8> {
    let event = [field(1, event.as_bytes()), field(2, &field(1, &envelope(message)))].concat();
    [(event.len() as u32).to_be_bytes().to_vec(), event].concat()
}
