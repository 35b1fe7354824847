//! The extender client, with a real API server and extenders that the test serves.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bellows_cluster::{Connection, ExtenderClient, Kubernetes, Reporting};
use bellows_core::extender::{Extenders, Question, Verdict};
use bellows_core::pod::Detail;
use bellows_core::{Node, Pod};
use bellows_scheduling::Profiles;
use bellows_testkit::ControlPlane;
use bellows_testkit::objects::{self, With};
use parking_lot::Mutex;
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

type Calls = Arc<Mutex<Vec<(String, Value)>>>;

/// Each verb is an extender of its own.
async fn serve(
    State(calls): State<Calls>,
    Path(verb): Path<String>,
    Json(call): Json<Value>,
) -> (StatusCode, Json<Value>) {
    calls.lock().push((verb.clone(), call.clone()));
    let nodes = call["Nodes"]["items"].as_array().into_iter().flatten();
    let wanted = |node: &&Value| {
        node["metadata"]["labels"]["pool"] == call["Pod"]["metadata"]["annotations"]["wants"]
    };
    let reply = match verb.as_str() {
        "pools" => json!({"nodes": {"items": nodes.filter(wanted).collect::<Vec<_>>()},
            "failedNodes": {"blue": "wrong\npool"}, "FailedAndUnresolvableNodes": {"new-blue": "never"}}),
        "all" => json!({"Nodes": call["Nodes"], "Error": ""}),
        "cached" => json!({"NodeNames": ["blue"]}),
        "inventive" => json!({"NodeNames": ["green"]}),
        "failing" => json!({"Error": "out of order"}),
        "garbled" => json!({"Nodes": 3}),
        "silent" => std::future::pending().await,
        _ => return (StatusCode::BAD_GATEWAY, Json(json!({}))),
    };
    (StatusCode::OK, Json(reply))
}

struct Bench {
    plane: ControlPlane,
    cluster: Kubernetes,
    address: std::net::SocketAddr,
    calls: Calls,
    nodes: Arc<[Arc<Node>]>,
    templates: Arc<[Arc<Node>]>,
}

impl Bench {
    async fn start() -> Self {
        let plane = ControlPlane::start().await.unwrap();
        let kubeconfig = Some(plane.kubeconfig().to_owned());
        let connection = Connection { kubeconfig, qps: 0.0, ..Connection::default() };
        let cluster = Kubernetes::connect(&connection, Reporting::default()).unwrap();
        let (listener, calls) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Calls::default());
        let address = listener.local_addr().unwrap();
        let routes = Router::new()
            .route("/ask/{verb}", axum::routing::post(serve))
            .with_state(calls.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());

        let (mut nodes, mut templates) = (Vec::new(), Vec::new());
        for pool in ["red", "blue"] {
            let node = |name: &str| {
                objects::node(name, "4", "8Gi").with(json!({
                "metadata": {"labels": {"pool": pool}}, "status": {"nodeInfo": {"kernelVersion": "6.1"}},
            }))
            };
            nodes.push(Arc::new(Node::from_json(&plane.api().create(&node(pool)).await.unwrap())));
            templates.push(Arc::new(Node::from_json(&node(&format!("new-{pool}")))));
        }
        Self { plane, cluster, address, calls, nodes: nodes.into(), templates: templates.into() }
    }

    fn client(&self, extenders: &[Value]) -> ExtenderClient {
        let defaults =
            json!({"urlPrefix": format!("http://{}/ask/", self.address), "httpTimeout": "5m"});
        let extenders: Vec<_> =
            extenders.iter().map(|it| defaults.clone().with(it.clone())).collect();
        let config = json!({"apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration", "extenders": extenders});
        let profiles = Profiles::parse(&[("test".to_owned(), config.to_string())], &[]).unwrap();
        ExtenderClient::new(&self.cluster, profiles)
    }

    /// Stores a pod that wants a pool, with a token volume of its own.
    async fn question(&self, name: &str, wants: &str, spec: Value) -> Question {
        let token = format!("kube-api-access-{name}");
        let mut pod = objects::pod(name, "1", "1Gi").with(json!({
            "metadata": {"annotations": {"wants": wants}},
            "spec": {"volumes": [{"name": token, "projected": {"sources": []}}]},
        }));
        pod["metadata"]["labels"] = json!({"app": "twin"});
        pod["spec"]["containers"][0]["volumeMounts"] =
            json!([{"name": token, "mountPath": "/token"}]);
        let stored = self.plane.api().create(&pod.with(json!({"spec": spec}))).await.unwrap();
        let pod = Arc::new(Pod::from_json(&stored, Detail::Compact));
        Question { pod, nodes: self.nodes.clone(), templates: self.templates.clone() }
    }

    async fn ask(&self, extenders: &[Value], question: &Question) -> String {
        describe(&self.client(extenders).ask(vec![question.clone()]).await[&question.pod.uid])
    }

    fn take_calls(&self) -> Vec<(String, Value)> {
        std::mem::take(&mut self.calls.lock())
    }
}

/// The accepted nodes, or why there is no answer.
fn describe(verdict: &Verdict) -> String {
    match verdict {
        Verdict::Unavailable(why) => why.to_string(),
        Verdict::Nodes(nodes) => {
            let mut accepted: Vec<_> =
                nodes.iter().filter(|it| it.1.is_ok()).map(|it| it.0.as_str()).collect();
            accepted.sort();
            accepted.join(" ")
        }
    }
}

fn verb(name: &str) -> Value {
    json!({"filterVerb": name})
}

#[tokio::test]
async fn extenders_are_called_as_the_scheduler_calls_them() {
    let bench = Bench::start().await;
    let red = bench.question("one", "red", json!({})).await;
    a_chain_gets_whole_objects_and_narrows_the_nodes(&bench, &red).await;
    only_pods_that_are_alike_share_a_call(&bench).await;
    a_cache_of_nodes_is_asked_only_about_those_that_exist(&bench, &red).await;
    a_failure_is_named_unless_it_is_ignorable(&bench, &red).await;
    a_silent_extender_affects_only_its_own_pods(&bench, &red).await;
    tls_follows_the_configuration(&bench, &red).await;

    bench.plane.api().delete("/api/v1/namespaces/default/pods/one").await.unwrap();
    bench.question("one", "red", json!({})).await;
    assert!(bench.ask(&[verb("all")], &red).await.contains("deleted"), "a namesake is another pod");
}

async fn a_chain_gets_whole_objects_and_narrows_the_nodes(bench: &Bench, red: &Question) {
    let verdicts = bench.client(&[verb("pools"), verb("all")]).ask(vec![red.clone()]).await;
    let expected = [
        ("red", Ok(())),
        ("new-red", Ok(())),
        ("blue", Err("wrong pool")),
        ("new-blue", Err("never")),
    ];
    let expected = expected.map(|(node, verdict)| (node.into(), verdict.map_err(Into::into)));
    assert_eq!(*verdicts[&red.pod.uid], Verdict::Nodes(expected.into_iter().collect()));

    let [(_, first), (_, second)] = &bench.take_calls()[..] else { panic!("expected two calls") };
    assert_eq!(first["Pod"]["spec"]["containers"][0]["volumeMounts"][0]["mountPath"], "/token");
    assert_eq!(first["Nodes"]["items"][0]["status"]["nodeInfo"]["kernelVersion"], "6.1");
    assert_eq!(second["Nodes"]["items"].as_array().unwrap().len(), 2);
}

async fn only_pods_that_are_alike_share_a_call(bench: &Bench) {
    let mut questions = Vec::new();
    for number in 0..12 {
        let spec = json!({"nodeName": (number % 4 == 0).then_some("blue")});
        let mut question =
            bench.question(&format!("twin-{number}"), ["red", "blue"][number / 6], spec).await;
        // Pending pods and running ones are listed in different ways.
        Arc::make_mut(&mut question.pod).unschedulable = number % 2 == 1;
        questions.push(question);
    }
    let verdicts = bench.client(&[verb("pools")]).ask(questions.clone()).await;
    for (pods, accepted) in questions.chunks(6).zip(["new-red red", "blue new-blue"]) {
        let first = &verdicts[&pods[0].pod.uid];
        assert_eq!(describe(first), accepted);
        assert!(pods.iter().all(|it| Arc::ptr_eq(&verdicts[&it.pod.uid], first)));
    }
    let calls = bench.take_calls();
    assert_eq!(calls.len(), 2);
    assert!(calls.iter().all(|(_, call)| call["Pod"]["spec"]["nodeName"].is_null()));

    // A verdict is kept for the nodes that it is about, and no others.
    let client = bench.client(&[verb("pools")]);
    let fewer = Question { templates: [].into(), ..questions[0].clone() };
    client.ask(vec![questions[0].clone()]).await;
    assert_eq!(describe(&client.ask(vec![fewer.clone()]).await[&fewer.pod.uid]), "red");
    bench.take_calls();
}

async fn a_cache_of_nodes_is_asked_only_about_those_that_exist(bench: &Bench, red: &Question) {
    let cached = json!({"filterVerb": "cached", "nodeCacheCapable": true});
    assert_eq!(bench.ask(&[cached], red).await, "blue new-blue new-red");
    let (_, call) = &bench.take_calls()[0];
    assert_eq!((&call["NodeNames"], &call["Nodes"]), (&json!(["red", "blue"]), &Value::Null));
}

async fn a_failure_is_named_unless_it_is_ignorable(bench: &Bench, red: &Question) {
    let secret = format!("http://user:secret@{}/ask", bench.address);
    for (extender, cause) in [
        (verb("failing"), "out of order"),
        (verb("garbled"), "malformed Nodes"),
        (json!({"filterVerb": "absent", "urlPrefix": secret}), "502"),
        (json!({"filterVerb": "inventive", "nodeCacheCapable": true}), "not offered"),
    ] {
        let why = bench.ask(&[extender.clone(), verb("pools")], red).await;
        assert!(why.contains(cause) && !why.contains("secret"), "{why}");
        let ignorable = extender.with(json!({"ignorable": true}));
        assert_eq!(bench.ask(&[ignorable, verb("pools")], red).await, "new-red red");
    }
    bench.take_calls();
}

async fn a_silent_extender_affects_only_its_own_pods(bench: &Bench, red: &Question) {
    let silent = json!({"filterVerb": "silent", "httpTimeout": "300ms",
        "managedResources": [{"name": "example.com/dongle"}]});
    let dongle = json!({"initContainers": [{"name": "plug", "image": "pause",
        "resources": {"limits": {"example.com/dongle": "1"}}}]});
    let mut questions = vec![red.clone()];
    for number in 0..40 {
        questions.push(
            bench.question(&format!("plug-{number}"), &number.to_string(), dongle.clone()).await,
        );
    }
    let verdicts = bench.client(&[silent, verb("pools")]).ask(questions.clone()).await;
    assert_eq!(describe(&verdicts[&red.pod.uid]), "new-red red");
    for question in &questions[1..] {
        assert!(describe(&verdicts[&question.pod.uid]).contains("did not answer within"));
    }
    let waited_for = bench.take_calls().iter().filter(|(verb, _)| verb == "silent").count();
    assert!(waited_for <= 16, "{waited_for} calls waited, so some waited after the first timeout");
}

async fn tls_follows_the_configuration(bench: &Bench, red: &Question) {
    let [server, client] = ["extender.test", "scheduler.test"]
        .map(|name| rcgen::generate_simple_self_signed([name.to_owned()]).unwrap());
    let mut clients = rustls::RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let key = PrivateKeyDer::Pkcs8(server.signing_key.serialize_der().into());
    #[expect(deprecated, reason = "ring is the one TLS backend of this workspace")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), ring.clone());
    let config = rustls::ServerConfig::builder_with_provider(ring)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![server.cert.der().clone()], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let (listener, plain) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), bench.address);
    let url = format!("https://{}/ask", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut outer) = acceptor.accept(stream).await else { continue };
            let mut inner = TcpStream::connect(plain).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut outer, &mut inner).await },
            );
        }
    });

    let sound = json!({"filterVerb": "pools", "urlPrefix": url, "enableHTTPS": true, "tlsConfig": {
        "serverName": "extender.test",
        "caFile": bench.plane.write("ca.pem", &server.cert.pem()).unwrap(),
        "certData": STANDARD.encode(client.cert.pem()),
        "keyData": STANDARD.encode(client.signing_key.serialize_pem()),
    }});
    let missing = bench.plane.kubeconfig().with_file_name("missing.pem");
    for (tls, expected) in [
        (json!({}), "new-red red"),
        (json!({"caFile": "", "serverName": ""}), "new-red red"),
        (json!({"serverName": "other.test"}), "certificate"),
        (json!({"caData": STANDARD.encode(client.cert.pem())}), "certificate"),
        (json!({"certData": "", "keyData": ""}), "did not answer"),
        (json!({"caFile": missing}), "mount it"),
    ] {
        let answer = bench.ask(&[sound.clone().with(json!({"tlsConfig": tls}))], red).await;
        assert!(answer.contains(expected), "{tls}: {answer}");
    }
}
