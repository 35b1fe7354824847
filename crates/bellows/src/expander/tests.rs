//! The client against a TLS server on loopback.

use std::collections::BTreeMap;
use std::convert::Infallible;

use bellows_core::{Node, Pod, api};
use prost::Message;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic::{Response, Status};

use super::*;

/// The request as an older server reads it, with nodes and pods as messages.
#[derive(Clone, PartialEq, Message)]
struct OlderRequest {
    #[prost(message, repeated, tag = 1)]
    options: Vec<OlderOffer>,
    #[prost(btree_map = "string, message", tag = 2)]
    nodes: BTreeMap<String, api::Node>,
}

#[derive(Clone, PartialEq, Message)]
struct OlderOffer {
    #[prost(message, repeated, tag = 4)]
    pods: Vec<api::Pod>,
}

fn options(groups: &str) -> Vec<ExpanderOption> {
    let spec = json!({"nodeSelector": {"disk": "ssd"}, "containers": [{"resources": {"requests": {"cpu": "2"}}}]});
    let pod =
        Pod::from_json(&json!({"metadata": {"name": "web"}, "spec": spec}), Default::default());
    let option = |group: &str| ExpanderOption {
        group: group.into(),
        template: Arc::new(Node { name: group.into(), ..Default::default() }),
        node_count: 1,
        pods: vec![Arc::new(pod.clone())],
    };
    groups.split(' ').map(option).collect()
}

/// Answers by the name of the first group.
async fn answer(request: tonic::Request<wire::Request>) -> Result<Response<wire::Reply>, Status> {
    let chosen: &[&str] = match request.get_ref().options[0].group.as_str() {
        "failing" => return Err(Status::internal("broken")),
        "unwanted" => &[],
        _ => &["b", "unknown"],
    };
    let options = chosen.iter().map(|group| wire::Choice { group: (*group).to_owned() }).collect();
    Ok(Response::new(wire::Reply { options }))
}

async fn client(identity: Identity, trusted: &str) -> GrpcExpander {
    crate::install_tls_backend();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let service = tower::service_fn(async |request: http::Request<tonic::body::Body>| {
        assert_eq!(request.uri().path(), "/grpcplugin.Expander/BestOptions");
        let mut grpc = tonic::server::Grpc::new(ProstCodec::default());
        Ok::<_, Infallible>(grpc.unary(tower::service_fn(answer), request).await)
    });
    let server = Server::builder().tls_config(ServerTlsConfig::new().identity(identity)).unwrap();
    tokio::spawn(server.serve_with_incoming(service, TcpListenerStream::new(listener)));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, trusted).unwrap();
    GrpcExpander::new(&address, file.path()).unwrap()
}

fn authority(host: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::new([host.to_owned()]).unwrap();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

#[test]
fn both_generations_find_the_same_nodes_and_pods() {
    let request = wire::Request::of(&options("a"));
    let older = OlderRequest::decode(&*request.encode_to_vec()).unwrap();
    assert_eq!(older.nodes["a"], api::Node::decode(&*request.nodes["a"]).unwrap());
    assert_eq!(older.nodes["a"].metadata.name, "a");
    let pod = &older.options[0].pods[0];
    assert_eq!(*pod, api::Pod::decode(&*request.options[0].pods[0]).unwrap());
    let (sent, read) =
        (&options("a")[0].pods[0].class, Pod::from_api(pod, Default::default()).class);
    assert_eq!((&read.requests, &read.placement), (&sent.requests, &sent.placement));
}

#[tokio::test]
async fn an_empty_reply_keeps_no_group_and_a_useless_one_keeps_all() {
    let (authority, key) = (authority("authority"), KeyPair::generate().unwrap());
    let parameters = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let certificate = parameters.signed_by(&key, &authority).unwrap();
    let identity = Identity::from_pem(certificate.pem(), key.serialize_pem());
    let expander = client(identity, &authority.pem()).await;
    assert_eq!(expander.best_options(options("a b")).await, Some(vec!["b".into()]));
    assert_eq!(expander.best_options(options("unwanted b")).await, Some(vec![]));
    assert_eq!(expander.best_options(options("a c")).await, None);
    assert_eq!(expander.best_options(options("failing b")).await, None);
}

#[tokio::test]
async fn a_self_signed_server_is_trusted_only_if_listed_and_rightly_named() {
    let (own, other, misnamed) =
        (authority("127.0.0.1"), authority("127.0.0.1"), authority("elsewhere"));
    for (server, listed, trusted) in
        [(&own, &own, true), (&own, &other, false), (&misnamed, &misnamed, false)]
    {
        let identity = Identity::from_pem(server.pem(), server.key().serialize_pem());
        let answer = client(identity, &listed.pem()).await.best_options(options("b")).await;
        assert_eq!(answer.is_some(), trusted);
    }
}
