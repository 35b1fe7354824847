//! A cloud behind the externalgrpc protocol. It accepts increases and boots nothing, so that only
//! decisions are timed.

use std::convert::Infallible;
use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use bellows_core::api;
use parking_lot::Mutex;
use prost::Message;
use tokio::net::TcpListener;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::body::Body;
use tonic::{Response, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::wire::{self, List, Number, Text};
use crate::objects::Machine;

pub struct Cloud {
    /// Each group, with how many nodes it runs.
    groups: Vec<(Machine, usize)>,
    purchases: Mutex<Vec<Purchase>>,
}

struct Purchase {
    time: Instant,
    group: String,
    count: usize,
}

impl Cloud {
    /// Serves on loopback for as long as the runtime lasts.
    pub async fn start(groups: Vec<(Machine, usize)>) -> Result<(Arc<Self>, SocketAddr)> {
        let cloud = Arc::new(Self { groups, purchases: Mutex::default() });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let served = cloud.clone();
        let service = service_fn(move |call| {
            let cloud = served.clone();
            async move { Ok::<_, Infallible>(cloud.answer(call).await) }
        });
        // Otherwise each reply may wait 40 ms for a delayed acknowledgement.
        let incoming = futures::TryStreamExt::inspect_ok(TcpListenerStream::new(listener), |it| {
            it.set_nodelay(true).ok();
        });
        tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));
        Ok((cloud, address))
    }

    /// How many nodes have been asked for.
    pub fn bought(&self) -> usize {
        self.purchases.lock().iter().map(|purchase| purchase.count).sum()
    }

    /// When that number reached `total`.
    pub fn reached(&self, total: usize) -> Option<Instant> {
        let mut sum = 0;
        self.purchases.lock().iter().find_map(|purchase| {
            sum += purchase.count;
            (sum >= total).then_some(purchase.time)
        })
    }

    async fn answer(&self, call: http::Request<Body>) -> http::Response<Body> {
        let method = call.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
        match method.as_str() {
            "Refresh" | "Cleanup" | "GetAvailableGPUTypes" => unary(call, |()| Ok(())).await,
            "GPULabel" => unary(call, |()| Ok(Text { text: "example.com/gpu".to_owned() })).await,
            "NodeGroups" => unary(call, |()| Ok(self.describe(|_| true))).await,
            "NodeGroupForNode" => unary(call, |nodes| Ok(self.owner(&nodes))).await,
            "NodeGroupNodes" => unary(call, |id: Text| self.instances(&id.text)).await,
            "NodeGroupTargetSize" => unary(call, |id: Text| self.size(&id.text)).await,
            "NodeGroupTemplateNodeInfo" => unary(call, |id: Text| self.template(&id.text)).await,
            "NodeGroupIncreaseSize" => unary(call, |increase| self.increase(increase)).await,
            _ => Status::unimplemented(method).into_http(),
        }
    }

    fn group(&self, name: &str) -> Result<&(Machine, usize), Status> {
        let found = self.groups.iter().find(|(machine, _)| machine.group == name);
        found.ok_or_else(|| Status::not_found(format!("no group {name}")))
    }

    fn describe(&self, wanted: impl Fn(&Machine) -> bool) -> List<wire::NodeGroup> {
        let machines = self.groups.iter().map(|(machine, _)| machine).filter(|it| wanted(it));
        let groups =
            machines.map(|it| wire::NodeGroup { name: it.group.clone(), maximum: 500_000 });
        List { items: groups.collect() }
    }

    fn owner(&self, nodes: &List<Text>) -> List<wire::NodeGroup> {
        let group = nodes.items.first().and_then(|provider_id| provider_id.text.rsplit('/').nth(1));
        self.describe(|machine| group == Some(&machine.group))
    }

    fn size(&self, name: &str) -> Result<Number, Status> {
        let purchases = self.purchases.lock();
        let bought: usize = purchases.iter().filter(|it| it.group == name).map(|it| it.count).sum();
        Ok(Number { number: (self.group(name)?.1 + bought) as i32 })
    }

    fn instances(&self, name: &str) -> Result<List<wire::Instance>, Status> {
        let (machine, running) = self.group(name)?;
        let instance = |index| {
            let number = if index < *running { wire::STATE_RUNNING } else { wire::STATE_CREATING };
            wire::Instance { provider_id: machine.instance(index), state: Number { number } }
        };
        Ok(List { items: (0..self.size(name)?.number as usize).map(instance).collect() })
    }

    fn template(&self, name: &str) -> Result<wire::Template, Status> {
        let node: api::Node = serde_json::from_value(self.group(name)?.0.node(0))
            .map_err(|error| Status::internal(error.to_string()))?;
        Ok(wire::Template { before_1_35: node.clone(), since_1_35: node })
    }

    fn increase(&self, wire::Increase { count, group }: wire::Increase) -> Result<(), Status> {
        self.group(&group)?;
        self.purchases.lock().push(Purchase { time: Instant::now(), group, count: count as usize });
        Ok(())
    }
}

async fn unary<Asked: Message + Default + 'static, Reply: Message + 'static>(
    call: http::Request<Body>,
    handle: impl Fn(Asked) -> Result<Reply, Status>,
) -> http::Response<Body> {
    let service = service_fn(|request: tonic::Request<Asked>| {
        ready(handle(request.into_inner()).map(Response::new))
    });
    tonic::server::Grpc::new(ProstCodec::<Reply, Asked>::default()).unary(service, call).await
}
