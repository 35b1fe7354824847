//! Writes objects straight to etcd, which takes seconds where the API server takes many minutes.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use http::uri::PathAndQuery;
use prost::Message;
use serde_json::Value;
use tonic::transport::Endpoint;
use tonic_prost::ProstCodec;

/// etcd allows 128.
const PUTS_PER_TRANSACTION: usize = 120;

#[derive(Message)]
struct Transaction {
    #[prost(message, repeated, tag = 2)]
    operations: Vec<Operation>,
}

#[derive(Message)]
struct Operation {
    #[prost(message, required, tag = 2)]
    put: Put,
}

#[derive(Message)]
struct Put {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(string, tag = 2)]
    value: String,
}

/// Stores nodes, pods and ReplicaSets where the API server looks for them.
pub async fn store(url: &str, objects: impl Iterator<Item = Value>) -> Result<()> {
    let channel = Endpoint::from_shared(url.to_owned())?.connect().await?;
    let send = async |objects: Vec<Value>| {
        let operations = objects.iter().map(|object| Operation { put: put(object) }).collect();
        let request = tonic::Request::new(Transaction { operations });
        let path = PathAndQuery::from_static("/etcdserverpb.KV/Txn");
        let mut client = tonic::client::Grpc::new(channel.clone());
        client.ready().await?;
        client.unary(request, path, ProstCodec::<Transaction, ()>::default()).await?;
        anyhow::Ok(())
    };
    let batches = futures::stream::iter(objects).chunks(PUTS_PER_TRANSACTION);
    batches.map(Ok).try_for_each_concurrent(4, &send).await.context("cannot write to etcd")
}

fn put(object: &Value) -> Put {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let key = match object["kind"].as_str().unwrap_or_default() {
        "Node" => format!("/registry/minions/{name}"),
        kind => format!("/registry/{}s/default/{name}", kind.to_lowercase()),
    };
    Put { key, value: object.to_string() }
}
