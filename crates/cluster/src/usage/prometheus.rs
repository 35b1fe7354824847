//! The share of each node that is in use, from a Prometheus query.
//!
//! In a cluster, an `https` Prometheus must have a certificate from the cluster's authority. The
//! service account's token is never sent over `http`.

use std::error::Error;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bellows_core::usage::{Prometheus, SecretReference};
use bellows_core::{Kind, Sym};
use http::Request;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, Limited};
use kube::Config;
use rustc_hash::FxHashMap;
use serde_json::Value;
use url::Url;

use crate::api::{Api, escape, path};

const TOKEN_KEY: &str = "prometheusAuthToken";
const LONGEST_REPLY: usize = 64 << 20;

pub(super) async fn shares(
    api: &Api,
    server: &Prometheus,
    query: &str,
) -> Result<FxHashMap<Sym, f64>, String> {
    let url = Url::parse(&server.url).map_err(|error| format!("its url is not valid: {error}"))?;
    let client = client(api, server, &url).await?;
    let request = Request::post(format!("{}/api/v1/query", url.path().trim_end_matches('/')))
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(format!("query={}", escape(query)).into_bytes().into());
    let call = async {
        let response = client.send(request?).await?;
        let status = response.status();
        let body = Limited::new(response.into_body(), LONGEST_REPLY).collect().await?.to_bytes();
        Ok::<_, Box<dyn Error + Send + Sync>>((status, body))
    };
    let reply = tokio::time::timeout(api.timeout, call).await.map_err(|_| "it did not answer")?;
    let (status, body) = reply.map_err(|error| {
        let causes = std::iter::successors(Some(&*error as &dyn Error), |&error| error.source());
        format!("it did not answer: {}", causes.last().unwrap_or(&*error))
    })?;
    let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
    if !status.is_success() {
        return Err(format!(
            "it answered {status} {}",
            reply["error"].as_str().unwrap_or_default()
        ));
    }
    let (shares, faults) = read_vector(&reply["data"])?;
    if let Some(first) = faults.first() {
        tracing::warn!(
            query,
            "ignoring {} of the samples from Prometheus: {first}; correct the policy's query",
            faults.len()
        );
    }
    Ok(shares)
}

/// Made anew each time, so that a rotated token is read.
async fn client(api: &Api, server: &Prometheus, url: &Url) -> Result<kube::Client, String> {
    let origin = url.origin().ascii_serialization().parse().map_err(|_| "its host is not valid")?;
    let mut config = Config::new(origin);
    config.default_retry = false;
    if url.scheme() == "http" {
        // Without this kube would look for the system's roots, which a small image lacks.
        config.root_cert = Some(Vec::new());
    } else if let Ok(own) = Config::incluster() {
        config.root_cert = own.root_cert;
        config.auth_info.token_file = own.auth_info.token_file.filter(|_| server.token.is_none());
    }
    if let Some(reference) = &server.token {
        config.auth_info.token = Some(token(api, reference).await?.into());
    }
    kube::Client::try_from(config).map_err(|error| error.to_string())
}

async fn token(
    api: &Api,
    SecretReference { namespace, name }: &SecretReference,
) -> Result<String, String> {
    let secret = api.get(&path(&Kind::SECRET, namespace, name)).await;
    let secret = secret.map_err(|error| error.during("get", "secrets").to_string())?;
    let bytes = secret["data"][TOKEN_KEY].as_str().and_then(|text| STANDARD.decode(text).ok());
    let token = bytes.and_then(|bytes| Some(std::str::from_utf8(&bytes).ok()?.trim().to_owned()));
    let token = token.filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_graphic()));
    token.ok_or_else(|| format!("the Secret {namespace}/{name} has no token under {TOKEN_KEY}"))
}

/// The shares, and what is wrong with each sample that gives none. One node that has just started,
/// and so divides by zero, must not stop the others from being balanced.
fn read_vector(data: &Value) -> Result<(FxHashMap<Sym, f64>, Vec<String>), String> {
    let samples = data["result"].as_array().filter(|_| data["resultType"] == "vector");
    let (mut shares, mut faults) = (FxHashMap::default(), Vec::new());
    for sample in samples.ok_or("the result must be an instant vector")? {
        match read_sample(sample) {
            Ok((node, share)) => _ = shares.insert(node, share),
            Err(fault) => faults.push(fault),
        }
    }
    Ok((shares, faults))
}

fn read_sample(sample: &Value) -> Result<(Sym, f64), String> {
    let node = sample["metric"]["instance"].as_str();
    let node = node.ok_or("each sample must name its node in the label `instance`")?;
    let share = sample["value"][1].as_str().and_then(|text| text.parse().ok());
    let share = share.filter(|share| (0.0..=1.0).contains(share));
    let share = share.ok_or_else(|| format!("the value for {node} is not from 0 to 1"))?;
    Ok((Sym::new(node), share))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_sample_costs_only_its_own_node() {
        let sample = |node, value| json!({"metric": {"instance": node}, "value": [0, value]});
        let result = [
            sample("new", "NaN"),
            sample("busy", "0.9"),
            sample("over", "1.02"),
            json!({"metric": {}, "value": [0, "0.5"]}),
            json!({"metric": {"instance": "mute"}}),
            sample("idle", "0"),
        ];
        let (shares, faults) =
            read_vector(&json!({"resultType": "vector", "result": result})).unwrap();
        assert_eq!(shares, [("busy".into(), 0.9), ("idle".into(), 0.0)].into_iter().collect());
        assert_eq!((faults.len(), &*faults[0]), (4, "the value for new is not from 0 to 1"));
        assert!(read_vector(&json!({"resultType": "matrix", "result": result})).is_err());
    }
}
