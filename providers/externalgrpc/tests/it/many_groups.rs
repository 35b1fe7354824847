//! How many calls a reading takes, and what a group that hangs does to the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bellows_core::provider::GroupId;
use bellows_testkit::fake_server::skip_time;
use parking_lot::Mutex;
use tonic::Status;

use crate::cloud::node;
use crate::fields::{Fields, message};
use crate::protocol::plain;
use crate::server::{HANG, Server};

fn groups(count: usize) -> Fields {
    message().with_all(1, (0..count).map(|n| message().with(1, format!("g{n}")).with_int(3, 9)))
}

#[tokio::test]
async fn a_steady_group_takes_two_calls_and_a_missing_method_is_asked_again_later() {
    let calls = Arc::new(Mutex::new(BTreeMap::<String, usize>::new()));
    let log = calls.clone();
    let server = Server::start(move |method, request| {
        *log.lock().entry(method.to_owned()).or_default() += 1;
        match method {
            "NodeGroups" => Ok(groups(1000)),
            "NodeGroupGetOptions" => Err(Status::unimplemented("")),
            _ => plain(method, request),
        }
    });
    let server = server.await;
    let provider = server.provider().await.cloud;
    let read = async || {
        assert_eq!(provider.groups().await.unwrap().groups.len(), 1000);
        std::mem::take(&mut *calls.lock())
    };
    assert!(!read().await.contains_key("NodeGroupNodes"), "groups at size zero delay the start");
    skip_time(Duration::from_secs(61)).await;
    assert_eq!(read().await["NodeGroupGetOptions"], 1000, "each group is asked once");
    skip_time(Duration::from_secs(61)).await;
    let steady = [("NodeGroupNodes", 1000), ("NodeGroupTargetSize", 1000)];
    let steady = steady.into_iter().chain([("NodeGroups", 1), ("Refresh", 1)]);
    assert_eq!(read().await, steady.map(|(method, count)| (method.to_owned(), count)).collect());
    skip_time(Duration::from_secs(301)).await;
    assert!(read().await.contains_key("NodeGroupGetOptions"));
}

#[tokio::test]
async fn a_group_without_a_template_does_not_hide_that_of_another() {
    let server = Server::start(|method, request| match method {
        "NodeGroupTemplateNodeInfo" if request.text(1) == "g0" => Err(Status::unimplemented("")),
        _ => Ok(message().with(2, node("4"))),
    });
    let server = server.await;
    let provider = server.provider().await.cloud;
    assert_eq!(provider.template(&GroupId::new("g0")).await, Ok(None));
    assert!(provider.template(&GroupId::new("g1")).await.unwrap().is_some());
}

#[tokio::test]
async fn a_group_without_options_does_not_hide_those_of_a_later_one() {
    let server = Server::start(|method, request| match method {
        "NodeGroups" => Ok(groups(2)),
        "NodeGroupGetOptions" if request.text(1) == "g0" => Err(Status::unimplemented("")),
        "NodeGroupGetOptions" => Ok(message().with(1, message().with_double(1, 0.125))),
        _ => plain(method, request),
    });
    let server = server.await;
    let provider = server.provider().await.cloud;
    provider.discover().await.unwrap();
    let threshold = async |id: &str| {
        provider.group(&GroupId::new(id)).await.unwrap().options.utilization_threshold
    };
    assert_eq!(threshold("g0").await, None);
    threshold("g1").await;
    skip_time(Duration::from_secs(61)).await;
    assert_eq!((threshold("g0").await, threshold("g1").await), (None, Some(0.125)));
}

#[tokio::test]
async fn groups_that_hang_block_neither_a_read_nor_an_increase_of_another() {
    let server = Server::start(|method, request| match method {
        "NodeGroups" => Ok(groups(300)),
        "NodeGroupTargetSize" if request.text(1) != "g99" => Err(Status::unknown(HANG)),
        _ => plain(method, request),
    });
    let server = server.await;
    let provider = server.provider().await.cloud;
    let mut hanging = provider.discover().await.unwrap().unread;
    let healthy = hanging.pop().unwrap();
    let hung = futures::future::select_all(hanging.iter().map(|id| provider.group(id)));
    let others = async {
        provider.group(&healthy).await.unwrap();
        provider.increase_size(&healthy, 1).await.unwrap();
    };
    tokio::select! {
        biased;
        (ended, ..) = hung => panic!("the healthy group waited for {ended:?}"),
        () = others => {}
    }
}
